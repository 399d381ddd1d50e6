"""What `simulate`, `forest` and `forecast` share: they carry a PK run's uncertainty into doses and covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from bootwise.core.keywords import listed, named
from bootwise.core.options import Option, Place
from bootwise.tools.options import Columns, Interval, Level, ShowLabels, Units
from bootwise.tools.tool import DOSES, PK_RUNS, Tool

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp  # noqa: F401

REGIMEN = "'[NAME:] AMOUNT [into COMPARTMENT] [over DURATION] [every II (x DOSES | ss)] [at TIME]', parted by ;."
USUAL_RANGE = (0.8, 1.25)
Exposures = Annotated[
    Sequence[str],
    Option(
        "'NAME = EXPRESSION'",
        "A parameter or an exposure: auc(X, FROM, TO), peak(X, FROM, TO), trough(X, FROM, TO), at(X, TIME) or "
        "time_above(X, LEVEL, FROM, TO).",
        read=listed,
    ),
]
Regimens = Annotated[
    Sequence[str], Option("TEXT", f"{REGIMEN} Repeat it to compare. An amount of ? is found.", read=listed)
]
Targets = Annotated[Sequence[str], Option("'NAME = TEST'", "A test that a subject on target passes.", read=listed)]
Reach = Annotated[
    float | None, Option("SHARE", "The share on target that an amount of ? must reach. The default is 0.9.")
]


@dataclass(kw_only=True, eq=False, repr=False)
class Dosing(Tool["FollowUp"]):
    of: Exposures = ()
    set: Annotated[
        Mapping[str, str | float | Sequence[str | float]] | Sequence[str],
        Option("NAME=VALUE", "A covariate for every subject, or a number that a target reads.", read=named),
    ] = ()
    unit_of: Annotated[
        Units, Option("NAME=TEXT", "The unit of a variable, a column, TIME or an --of, for the figures.", read=named)
    ] = ()
    column: Columns = None
    interval: Interval = None
    level: Level = None

    question, analyses, takes_model = DOSES, PK_RUNS, True


@dataclass(kw_only=True, eq=False, repr=False)
class PopulationDosing(Dosing):
    population: Annotated[
        Place | Any, Option("FILE", "A table of subjects, whose covariates take the place of the study's.")
    ] = None
    show_labels: ShowLabels = None

    def plan(self) -> dict[str, Any]:
        return {key: value for key, value in super().plan().items() if key != "population"}
