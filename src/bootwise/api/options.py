"""The options that every analysis shares, for `bootstrap` and for the commands. `Settings` checks their values."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, Union

from bootwise.core.options import DRAWN, PYTHON, READING, REPORTED, Option, Place
from bootwise.tools.options import REPLICATES, Client, Columns, RuleOptions, Scheduler, Seed, Units, Workers

if TYPE_CHECKING:
    from bootwise.resampling.estimator import Estimator

Statistic: TypeAlias = Union["Estimator", Callable[..., Any], Sequence[str]]
Data = Annotated[
    Any,
    Option(
        "",
        "A path, a pandas or polars table, a mapping of columns or a sequence. For a PK model, None means the data "
        "that it names.",
        PYTHON,
    ),
]
Where = Annotated[
    Sequence[str] | None,
    Option("EXPRESSION", 'Keep only these rows, as in "DV > 0". Repeat it for further tests.', READING),
]
Decimal = Annotated[
    str | None, Option("point|comma", "The data's decimal mark, where numbers such as 1,234 leave it open.", READING)
]
Sheet = Annotated[
    str | int | None,
    Option("NAME", "A workbook's sheet, by name or number. The default is the one with the columns.", READING),
]
Encoding = Annotated[
    str | None,
    Option("NAME", "The data's encoding, such as cp1251, if it is not Unicode or Western European.", READING),
]
Simulator = Annotated[
    Callable[..., Any] | None,
    Option("", "For the parametric scheme: from the data and a NumPy generator, a new data set.", PYTHON),
]
Out = Annotated[Place | None, Option("", "The run folder to write. By default there is none.", PYTHON)]
Report = Annotated[bool, Option("", "Whether the run folder gets its HTML report and figures.", PYTHON)]


def _drawn(metavar: str, text: str) -> Option:
    return Option(metavar, text, DRAWN)


def _reported(metavar: str, text: str) -> Option:
    return Option(metavar, text, REPORTED)


@dataclass(eq=False, repr=False)
class AnalysisOptions(RuleOptions):
    data: Data
    statistic: Annotated[
        Statistic,
        Option(
            "",
            'A built-in one such as "median", expressions such as "mean(y) / sd(y)", any function of the data, or an '
            "Agreement, Curve, Regression, NCA, PKModel, Covariates or Search.",
            PYTHON,
        ),
    ]
    _: KW_ONLY
    unit: Annotated[
        str | None, _drawn("COLUMN", "Rows with one value of this column are drawn together. 'row' says each is alone.")
    ] = None
    cluster: Annotated[str | None, _drawn("COLUMN", "Draw whole clusters of units.")] = None
    strata: Annotated[
        Sequence[str] | None,
        _drawn("COLUMN", "Draw within strata, keeping each one's size. Repeat it to cross columns."),
    ] = None
    by: Annotated[
        str | None,
        _drawn("COLUMN", "Give every result for each group of this column, as LEVEL:NAME. Not for PK models."),
    ] = None
    block: Annotated[
        int | str | None, _drawn("N|auto", "For a series: draw circular blocks of N consecutive units.")
    ] = None
    independent: Annotated[bool | None, _drawn("", "Each column is a sample of its own.")] = None
    paired: Annotated[bool | None, Option("", "The members of a tuple are drawn together.", PYTHON)] = None
    where: Where = None
    replicates: Annotated[
        int | None,
        Option(
            "N",
            "How many replicates. 0 fits the original data only. The default is 9,999 for stat and agree, 200 for "
            "covariates and search, and 1,999 for the other models and for agree --occasion.",
            DRAWN,
            REPLICATES,
        ),
    ] = None
    seed: Seed = None
    scheme: Annotated[
        str | None,
        _drawn(
            "NAME",
            "case, balanced, bayesian, two-stage, parametric, residual or wild. The default is case. Under "
            "--interval auto, a regression or a curve has one that keeps its design: wild, bayesian or residual.",
        ),
    ] = None
    simulate: Simulator = None
    resamples: Annotated[
        Place | None, _drawn("FILE", "Use these draws: a line per replicate, with unit labels between commas.")
    ] = None
    permute: Annotated[
        str | None, _reported("COLUMN", "Give permutation p-values, by shuffling this column among the units.")
    ] = None
    inner: Annotated[int | None, _drawn("N", "The inner replicates of --interval double. The default is 199.")] = None
    exclude: Annotated[
        Sequence[str] | None, _reported("FLAG", "Count replicates flagged at_boundary, restarted or stalled as failed.")
    ] = None
    derive: Annotated[
        Sequence[str] | None, _reported("'NAME = EXPRESSION'", "A further result, computed from the others.")
    ] = None
    unit_of: Annotated[
        Units | None,
        _reported("NAME=TEXT", "The unit of measurement of a result or, for PK, of TIME, DV, a column or a variable."),
    ] = None
    column: Columns = None
    decimal: Decimal = None
    sheet: Sheet = None
    encoding: Encoding = None
    out: Out = None
    report: Report = True
    workers: Workers = None
    scheduler: Scheduler = None
    client: Client = None
