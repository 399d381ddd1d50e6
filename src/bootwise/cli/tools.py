"""A tool's command, made from its declaration."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bootwise.cli.command import load_libraries
from bootwise.cli.options import Command, Json, Run, options_of, sharing
from bootwise.cli.output import present_saved
from bootwise.core.options import declared
from bootwise.tools.tool import SOURCE, Tool, outcome_of


def command_of(tool: type[Tool[Any]]) -> Command:
    def one(run: Run, **given: Any) -> None:
        _carry_out(tool, [run], given)

    def source(source: Annotated[Path, Argument(help=SOURCE)], **given: Any) -> None:
        _carry_out(tool, [source], given)

    def several(runs: Annotated[list[Path], Argument(help=tool.several)], **given: Any) -> None:
        _carry_out(tool, runs, given)

    command: Command = several if tool.several else source if tool.takes_model else one
    command.__name__, command.__doc__ = tool.name, inspect.cleandoc(tool.__doc__ or "").partition("\n\n")[0]
    own = (each for each in declared(tool) if each.name in tool.arguments)
    files = {each.name: Annotated[Path, Argument(help=each.help)] for each in own}
    command = sharing({"json": Json}, options_of(tool) | files)(command)
    signature = inspect.signature(command)
    needed = (
        each.replace(default=each.empty) if each.name in files else each for each in signature.parameters.values()
    )
    vars(command)["__signature__"] = signature.replace(parameters=list(needed))
    return command


def _carry_out(tool: type[Tool[Any]], runs: list[Path], given: dict[str, Any]) -> None:
    as_json = bool(given.pop("json"))
    options = tool.read(given)
    load_libraries()
    if hasattr(tool.work(), "command"):
        tool.work().command(outcome_of(runs[0]), options, as_json)
    else:
        from bootwise.runs.folders.enclosure import DEFAULT_HOME

        found = options.on(*runs)
        present_saved(found, DEFAULT_HOME if getattr(found, "apart", "") else runs[tool.saved_under], as_json)
