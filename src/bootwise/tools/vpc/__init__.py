"""`vpc`: the visual predictive check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from bootwise.core.keywords import listed, named, numbers
from bootwise.core.options import Option
from bootwise.tools.options import ShowLabels, Units
from bootwise.tools.tool import PK_RUNS, TRUST, Tool

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp  # noqa: F401

MOST_BINS = 100


@dataclass(kw_only=True, eq=False, repr=False)
class VPC(Tool["FollowUp"]):
    """Do the model's simulations look like the data? What you leave open is chosen to suit the design.

    Example:
        bw.load("pheno").vpc(x="tad", bins=5, seed=1).plot()
    """

    x: Annotated[str | None, Option("AXIS", "time, tad (after dose), tfd (after the first), pred or a column.")] = None
    bins: Annotated[int | None, Option("N", "How many bins.", limits=(1, MOST_BINS))] = None
    edges: Annotated[Sequence[float], Option("A,B,...", "The edges of bins, closed on the left.", read=numbers)] = ()
    by: Annotated[Sequence[str], Option("COLUMN", "A panel for each level. Repeat to cross.", read=listed)] = ()
    percentiles: Annotated[Sequence[float], Option("A,B,C", "Such as 5,50,95.", read=numbers)] = ()
    correct: Annotated[bool | None, Option("", "Prediction correction.", flags=("--correct/--no-correct",))] = None
    log_y: Annotated[bool | None, Option("", "A logarithmic scale.", flags=("--log-y/--no-log-y",))] = None
    simulations: Annotated[int, Option("N", "How many studies to simulate.", limits=(40, 10_000))] = 250
    unit_of: Annotated[Units, Option("NAME=TEXT", "The unit of TIME, DV, a variable or a column.", read=named)] = ()
    show_labels: ShowLabels = None

    name, question, example = "vpc", TRUST, "pheno --x tad --bins 5"
    summary = "Draw a visual predictive check."
    title, omitted = "Visual predictive check", "No visual predictive check was made (bootwise vpc)."
    analyses = PK_RUNS
