"""`power`: the precision and the power of a planned study, by simulating and fitting many like it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from bootwise.core.keywords import NamedNumbers, listed, named, named_numbers, numbers
from bootwise.core.options import Option, Place
from bootwise.tools.options import Columns
from bootwise.tools.tool import DOSES, Tool

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp  # noqa: F401


def _tables(flag: str, given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


@dataclass(eq=False, repr=False)
class Power(Tool["FollowUp"]):
    """How many subjects, and which samples? Simulate each design, and fit every study.

    Example:
        found = bw.load("pheno").power("examples/two_samples.csv", subjects=40, studies=20, seed=1)
        print(found.table("precision"))
    """

    design: Annotated[
        Sequence[str] | Any,
        Option(
            "FILE...", "The doses and sampling times of one or more subjects. Give several to compare.", read=_tables
        ),
    ] = ()
    _: KW_ONLY
    subjects: Annotated[
        Sequence[float] | int,
        Option(
            "N,N,...", "The sizes to try. A design's subjects are used in turn. The default is each once.", read=numbers
        ),
    ] = ()
    test: Annotated[
        NamedNumbers,
        Option("NAME=VALUE", "Give the power to reject this value. Repeat it for a joint test.", read=named_numbers),
    ] = ()
    studies: Annotated[int, Option("N", "How many of each design and size.", limits=(2, 100_000))] = 500
    derive: Annotated[
        Sequence[str], Option("'NAME = EXPRESSION'", "A further result, computed from the estimates.", read=listed)
    ] = ()
    fix: Annotated[Sequence[str], Option("NAME", "Hold this at its value in the fits.", read=listed)] = ()
    method: Annotated[str | None, Option("NAME", "fo, foce, focei, laplace or imp, in place of the model's.")] = None
    set: Annotated[
        Mapping[str, str | float] | Sequence[str], Option("NAME=VALUE", "A covariate for every subject.", read=named)
    ] = ()
    population: Annotated[
        Place | Any, Option("FILE", "Subjects who lend the covariates that a design lacks, in place of the run's.")
    ] = None
    column: Columns = None

    name, question, takes_model = "power", DOSES, True
    example = "pheno --design examples/two_samples.csv --subjects 20,40 --studies 20"
    summary = "Plan a study: its precision, its power and its size."
    title, analyses = "Planned studies", ("pk",)

    def plan(self) -> dict[str, Any]:
        return {key: value for key, value in super().plan().items() if key not in ("design", "population")}
