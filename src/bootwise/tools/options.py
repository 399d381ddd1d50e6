"""The options that tools share with each other, and with the analyses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from bootwise.core.keywords import named
from bootwise.core.options import DRAWN, PYTHON, READING, REPORTED, RUNNING, Option

Seed = Annotated[
    int | None, Option("N", "The seed. By default one is chosen, printed and stored.", DRAWN, limits=(0, 2**63 - 1))
]
Workers = Annotated[int | None, Option("N", "How many cores to use. The default is all.", RUNNING)]
Scheduler = Annotated[str | None, Option("ADDRESS", "Run on the Dask cluster whose scheduler is here.", RUNNING)]
Client = Annotated[Any, Option("", "Run on the cluster of this Dask client.", PYTHON)]
ShowLabels = Annotated[
    bool | None, Option("", "Give the units' labels in pages and figures, in place of codes.", REPORTED)
]
Interval = Annotated[
    str | None,
    Option(
        "NAME",
        "auto, expanded-bca, bca, bc, percentile, expanded-percentile, basic, normal, studentized or double. Each "
        "limit of auto is the farther of the expanded bias-corrected one and that of small-sample theory. The default "
        "is auto, or that of a saved run.",
        REPORTED,
    ),
]
Level = Annotated[
    float | None,
    Option("L", "The intervals' level. The default is 0.95, 0.9 for nca --compare, or that of a saved run.", REPORTED),
]
Units = Mapping[str, str] | Sequence[str]
"""A mapping, or words of the form NAME=TEXT."""
Columns = Annotated[
    Mapping[str, str] | Sequence[str] | None,
    Option(
        "NAME=COLUMN", "Read a column under another name, as in ID=Subject. Repeat it for others.", READING, read=named
    ),
]
REPLICATES = ("-B", "--replicates")


@dataclass(kw_only=True, eq=False, repr=False)
class RuleOptions:
    """How replicates become intervals. Any of these can be changed after a run."""

    interval: Interval = None
    level: Level = None
    side: Annotated[str | None, Option("both|lower|upper", "Give only a lower or an upper limit.", REPORTED)] = None
    null: Annotated[
        float | Mapping[str, float] | Sequence[str] | None,
        Option("[NAME=]VALUE", "Give p-values against this value. Repeat it with names for others.", REPORTED),
    ] = None
    simultaneous: Annotated[
        bool | None, Option("", "Give intervals and p-values that hold for all the results at once.", REPORTED)
    ] = None
    min_valid: Annotated[
        float | None,
        Option("SHARE", "Withhold an interval if a smaller share of attempts is valid. The default is 0.8.", REPORTED),
    ] = None
    show_labels: ShowLabels = None
