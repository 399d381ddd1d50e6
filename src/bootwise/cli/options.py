"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bootwise.core.errors import InputError

Command = Callable[..., None]


def option(kind: Any, metavar: str, text: str, *flags: str) -> Any:
    return Annotated[kind | None, Option(*flags, metavar=metavar, help=text, show_default=False)]


Starts = option(list[str], "NAME=VALUE", "A starting value. Repeat it for others.")
DataFile = Annotated[Path, Argument(help="The table of data, or - for standard input.")]
Run = Annotated[Path, Argument(help="A run folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Seed = option(int, "N", "The seed. By default one is chosen, printed and stored.")
ShowLabels = Annotated[
    bool | None, Option("--show-labels", help="Give the units' labels in pages and figures, in place of numbers.")
]

DESIGN = {
    "unit": option(str, "COLUMN", "Rows with one value of this column are drawn together. 'row' says each is alone."),
    "cluster": option(str, "COLUMN", "Draw whole clusters of units."),
    "strata": option(list[str], "COLUMN", "Draw within strata, keeping each one's size. Repeat it to cross columns."),
    "by": option(str, "COLUMN", "Give every result for each group of this column, as LEVEL:NAME. Not for PK models."),
    "block": option(str, "N|auto", "For a series: draw circular blocks of N consecutive units."),
    "independent": Annotated[bool | None, Option("--independent", help="Each column is a sample of its own.")],
    "where": option(list[str], "EXPRESSION", 'Keep only these rows, as in "DV > 0". Repeat it for further tests.'),
    "replicates": option(int, "N", "How many replicates. 0 fits the original data only.", "-B", "--replicates"),
    "seed": Seed,
    "scheme": option(
        str,
        "S",
        "case, balanced, bayesian, two-stage, parametric, residual or wild. The default is case, or residual for a "
        "curve that cannot spare a row.",
    ),
    "resamples": option(Path, "FILE", "Use these draws: a line per replicate, with unit labels between commas."),
    "permute": option(str, "COLUMN", "Give permutation p-values, by shuffling this column among the units."),
    "inner": option(int, "N", "The inner replicates of the double bootstrap. The default is 199."),
    "exclude": option(list[str], "FLAG", "Count replicates flagged at_boundary, restarted or stalled as failed."),
    "derive": option(list[str], "'NAME = EXPRESSION'", "A further result, computed from the others."),
    "unit_of": option(list[str], "NAME=TEXT", "The unit of a result or, for PK, of TIME, DV, a column or a variable."),
    "decimal": option(str, "point|comma", "The data's decimal mark, where numbers such as 1,234 leave it open."),
    "sheet": option(str, "NAME", "A workbook's sheet, by name or number. The default is the one with the columns."),
    "encoding": option(str, "NAME", "The data's encoding, such as cp1251, if it is not Unicode or Western European."),
}
RULE = {
    "interval": option(
        str,
        "M",
        "expanded-bca, bca, bc, percentile, expanded-percentile, basic, normal, studentized or double. The default, "
        "auto, is expanded-bca, made wider for spreads and for differences between very small groups.",
    ),
    "level": option(float, "L", "The intervals' level. The default is 0.95."),
    "side": option(str, "both|lower|upper", "Give only a lower or an upper limit."),
    "null": option(list[str], "[NAME=]VALUE", "Give p-values against this value. Repeat it with names for others."),
    "min_valid": option(float, "F", "Withhold an interval when a smaller share is valid. The default is 0.8."),
    "show_labels": ShowLabels,
}
MACHINE = {
    "workers": option(int, "N", "How many cores to use. The default is all."),
    "scheduler": option(str, "ADDRESS", "Run on the Dask cluster whose scheduler is here."),
}
FOLLOW_UP = {"interval": RULE["interval"], "level": RULE["level"], "seed": Seed, **MACHINE}
OUTPUT = {
    "out": option(Path, "DIR", "The run folder. The default is a new one under bootwise-runs/."),
    "no_report": Annotated[bool | None, Option("--no-report", help="Skip the HTML report and the figures.")],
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


def pairs(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    """Read the NAME=VALUE words of a repeated option."""
    found = {}
    for text in texts or ():
        name, equals, value = text.rpartition("=")
        if not equals or not name.strip():
            raise InputError(f"{flag} '{text}' is not of the form NAME=VALUE. Write it so.")
        if name.strip() in found:
            raise InputError(f"{flag} is given twice for {name.strip()}, and only one can count. Give it once.")
        found[name.strip()] = value.strip()
    return found


def numbers(flag: str, texts: Iterable[str] | None) -> dict[str, float]:
    """Read NAME=VALUE words whose values are numbers."""
    found = {}
    for name, text in pairs(flag, texts).items():
        try:
            found[name] = float(text)
        except ValueError:
            raise InputError(f"{flag} {name}: '{text}' is not a number. Write it as in {name}=1.5.") from None
    return found
