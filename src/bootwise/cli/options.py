"""The options that several commands share, and how a declared option becomes one of Typer's."""

import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from typer import Argument, Option

from bootwise.api.options import AnalysisOptions
from bootwise.core.options import OWN, PYTHON, RUNNING, Declared, declared
from bootwise.tools.options import RuleOptions

Command = Callable[..., None]


def option(kind: Any, metavar: str, text: str, *flags: str, heading: str = OWN) -> Any:
    """Declare an option that has no default of its own. The help lists it under `heading`."""
    declared = Option(*flags, metavar=metavar or None, help=text, show_default=False, rich_help_panel=heading)
    return Annotated[kind | None, declared]


def options_of(owner: Callable[..., Any]) -> dict[str, Any]:
    """Give a dataclass's declared options in Typer's form. Their defaults are left to it."""
    return {each.name: _for_typer(each) for each in declared(owner) if each.option.heading != PYTHON}


def _for_typer(each: Declared) -> Any:
    members = get_args(each.type) if get_origin(each.type) in (Union, UnionType) else (each.type,)
    kinds = {Sequence[str]: list[str], Sequence[float]: str, os.PathLike[str]: Path, str: str}
    kind = next((kinds[member] for member in kinds if member in members), members[0])
    return option(kind, each.option.metavar, each.help, *each.option.flags or [each.flag], heading=each.option.heading)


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
NoReport = option(bool, "", "Skip the HTML report and the figures.", "--no-report", heading=RUNNING)

ANALYSIS, RULE = options_of(AnalysisOptions), options_of(RuleOptions)
MACHINE = {name: ANALYSIS[name] for name in ("workers", "scheduler")}
OUTPUT = {
    "out": option(Path, "DIR", "The run folder. The default is a new one under bootwise-runs/.", heading=RUNNING),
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
