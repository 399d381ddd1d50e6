"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bootwise.cli.help import DRAWN, OWN, READING, REPORTED, RUNNING

Command = Callable[..., None]


def option(kind: Any, metavar: str, text: str, *flags: str, heading: str = OWN) -> Any:
    """Declare an option that has no default of its own. The help lists it under `heading`."""
    declared = Option(*flags, metavar=metavar, help=text, show_default=False, rich_help_panel=heading)
    return Annotated[kind | None, declared]


def switch(flag: str, text: str, heading: str = OWN) -> Any:
    return Annotated[bool | None, Option(flag, help=text, rich_help_panel=heading)]


_drawn, _reported, _reading, _running = (partial(option, heading=each) for each in (DRAWN, REPORTED, READING, RUNNING))

DataFile = Annotated[Path, Argument(help="The table of data, or - for standard input.")]
Run = Annotated[Path, Argument(help="A run folder, as an analysis such as pk wrote it.")]
Starts = option(list[str], "NAME=VALUE", "A starting value. Repeat it for others.")
Data = option(Path, "FILE", "The data, in place of those that the model names.")
Method = option(str, "NAME", "fo, foce, focei, laplace or imp, in place of the model's method.")
Categorical = option(list[str], "COLUMN", "A column whose numbers are labels. One of text always is.")
TimeLimit = option(
    float,
    "SECONDS",
    "Stop the original fit after this many seconds. It then ends as not converged, with the best values so far.",
)
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else.", rich_help_panel=RUNNING)]
Seed = _drawn(int, "N", "The seed. By default one is chosen, printed and stored.")
ShowLabels = switch("--show-labels", "Give the units' labels in pages and figures, in place of codes.", REPORTED)
NoReport = switch("--no-report", "Skip the HTML report and the figures.", RUNNING)

DESIGN = {
    "unit": _drawn(str, "COLUMN", "Rows with one value of this column are drawn together. 'row' says each is alone."),
    "cluster": _drawn(str, "COLUMN", "Draw whole clusters of units."),
    "strata": _drawn(list[str], "COLUMN", "Draw within strata, keeping each one's size. Repeat it to cross columns."),
    "by": _drawn(str, "COLUMN", "Give every result for each group of this column, as LEVEL:NAME. Not for PK models."),
    "block": _drawn(str, "N|auto", "For a series: draw circular blocks of N consecutive units."),
    "independent": switch("--independent", "Each column is a sample of its own.", DRAWN),
    "where": _reading(list[str], "EXPRESSION", 'Keep only these rows, as in "DV > 0". Repeat it for further tests.'),
    "replicates": _drawn(
        int,
        "N",
        "How many replicates. 0 fits the original data only. The default is 9,999 for stat and agree, 200 for "
        "covariates, and 1,999 for the other models and for agree --occasion.",
        "-B",
        "--replicates",
    ),
    "seed": Seed,
    "scheme": _drawn(
        str,
        "NAME",
        "case, balanced, bayesian, two-stage, parametric, residual or wild. The default is case, or residual for a "
        "curve that cannot spare a row.",
    ),
    "resamples": _drawn(Path, "FILE", "Use these draws: a line per replicate, with unit labels between commas."),
    "permute": _reported(str, "COLUMN", "Give permutation p-values, by shuffling this column among the units."),
    "inner": _drawn(int, "N", "The inner replicates of --interval double. The default is 199."),
    "exclude": _reported(list[str], "FLAG", "Count replicates flagged at_boundary, restarted or stalled as failed."),
    "derive": _reported(list[str], "'NAME = EXPRESSION'", "A further result, computed from the others."),
    "unit_of": _reported(
        list[str], "NAME=TEXT", "The unit of measurement of a result or, for PK, of TIME, DV, a column or a variable."
    ),
    "decimal": _reading(str, "point|comma", "The data's decimal mark, where numbers such as 1,234 leave it open."),
    "sheet": _reading(str, "NAME", "A workbook's sheet, by name or number. The default is the one with the columns."),
    "encoding": _reading(str, "NAME", "The data's encoding, such as cp1251, if it is not Unicode or Western European."),
}
RULE = {
    "interval": _reported(
        str,
        "NAME",
        "auto, expanded-bca, bca, bc, percentile, expanded-percentile, basic, normal, studentized or double. auto is "
        "expanded-bca, widened where resamples are known to vary too little, as for variances, skewed means, far "
        "quantiles and very small samples. The default is auto, or that of a saved run.",
    ),
    "level": _reported(float, "L", "The intervals' level. The default is 0.95, or that of a saved run."),
    "side": _reported(str, "both|lower|upper", "Give only a lower or an upper limit."),
    "null": _reported(list[str], "[NAME=]VALUE", "Give p-values against this value. Repeat it with names for others."),
    "min_valid": _reported(
        float, "SHARE", "Withhold an interval when a smaller share of the replicates is valid. The default is 0.8."
    ),
    "show_labels": ShowLabels,
}
MACHINE = {
    "workers": _running(int, "N", "How many cores to use. The default is all."),
    "scheduler": _running(str, "ADDRESS", "Run on the Dask cluster whose scheduler is here."),
}
FOLLOW_UP = {"interval": RULE["interval"], "level": RULE["level"], "seed": Seed, **MACHINE}
OUTPUT = {
    "out": _running(Path, "DIR", "The run folder. The default is a new one under bootwise-runs/."),
    "no_report": NoReport,
    "json": Json,
}


def sharing(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these options too. It receives them in its `**options`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        shared = {name: annotation for group in groups for name, annotation in group.items()}
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in shared.items()]
        vars(command)["__signature__"] = signature.replace(parameters=own + added)
        return command

    return decorate


def take(options: dict[str, Any], group: dict[str, Any]) -> dict[str, Any]:
    """Remove a group's options from those given, and give them."""
    return {name: options.pop(name) for name in group}
