"""What `simulate` and `forest` share: they carry a PK run's uncertainty into doses and covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from bootwise.core.keywords import listed, named
from bootwise.core.options import Option
from bootwise.tools.options import Interval, Level, ShowLabels, Units
from bootwise.tools.tool import DOSES, Tool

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


@dataclass(kw_only=True, eq=False, repr=False)
class Dosing(Tool["FollowUp"]):
    of: Exposures = ()
    set: Annotated[
        Mapping[str, str | float] | Sequence[str],
        Option("COLUMN=VALUE", "Give every simulated subject this covariate.", read=named),
    ] = ()
    unit_of: Annotated[
        Units, Option("NAME=TEXT", "The unit of a variable, a column, TIME or an --of, for the figures.", read=named)
    ] = ()
    show_labels: ShowLabels = None
    interval: Interval = None
    level: Level = None

    question, analyses = DOSES, ("pk",)
