"""`validate`: how well a PK model predicts subjects that it was not fitted to."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from bootwise.core.keywords import named
from bootwise.core.options import Option, Place
from bootwise.tools.options import REPLICATES, Columns, Interval, Level, ShowLabels, Units
from bootwise.tools.tool import PK_RUNS, TRUST, Tool

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp  # noqa: F401


@dataclass(eq=False, repr=False)
class Validate(Tool["FollowUp"]):
    """How well does the model predict new subjects, before any level and from their earlier levels?

    Example:
        print(bw.validate("pheno", replicates=199, seed=1).table())
    """

    data: Annotated[
        Place | Any, Option("FILE", "New subjects. By default, the run's are scored by replicates that lack them.")
    ] = None
    _: KW_ONLY
    replicates: Annotated[
        int, Option("N", "Resamples of the subjects, for the intervals.", flags=REPLICATES, limits=(0, 100_000))
    ] = 1999
    simulations: Annotated[int, Option("N", "For the NPDE and the VPC of new data.", limits=(40, 10_000))] = 250
    unit_of: Annotated[Units, Option("NAME=TEXT", "The unit of TIME, DV, a variable or a column.", read=named)] = ()
    column: Columns = None
    show_labels: ShowLabels = None
    interval: Interval = None
    level: Level = None

    name, question, example, takes_model = "validate", TRUST, "pheno -B 199", True
    summary = "Score the model's predictions of subjects that it has not seen."
    title, analyses = "Validation", PK_RUNS

    def plan(self) -> dict[str, Any]:
        return {key: value for key, value in super().plan().items() if key != "data"}
