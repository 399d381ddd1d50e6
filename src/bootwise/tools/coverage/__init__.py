"""`coverage`: how often the intervals hold the truth, in studies that are simulated from the fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from bootwise.core.options import Option
from bootwise.tools.options import REPLICATES, Interval, Level
from bootwise.tools.tool import TRUST, Tool

if TYPE_CHECKING:
    from bootwise.runs.results.supplement import Supplement  # noqa: F401


@dataclass(kw_only=True, eq=False, repr=False)
class Coverage(Tool["Supplement"]):
    """Do the intervals cover the truth, in this design?

    Example:
        print(bw.load("pheno").coverage(studies=2, replicates=99, seed=1))
    """

    studies: Annotated[int, Option("N", "How many to simulate.", limits=(1, 100_000))] = 200
    replicates: Annotated[
        int | None,
        Option("N", "The replicates of each study. The default is the run's.", flags=REPLICATES, limits=(1, 100_000)),
    ] = None
    interval: Interval = None
    level: Level = None

    name, question, example = "coverage", TRUST, "pheno --studies 10 -B 99"
    summary = "See how often the intervals cover the truth in your design."
    title, omitted = "Coverage", "The intervals' coverage in this design was not measured (bootwise coverage)."
    analyses, suits_groups = ("pk", "curve", "regress"), False
