"""A tool's command, made from its declaration."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bootwise.cli.options import Command, Json, Run, options_of, sharing
from bootwise.cli.output import present_saved
from bootwise.tools.tool import Tool, outcome_of


def command_of(tool: type[Tool[Any]]) -> Command:
    def one(run: Run, **given: Any) -> None:
        _carry_out(tool, [run], given)

    def several(runs: Annotated[list[Path], Argument(help=tool.several)], **given: Any) -> None:
        _carry_out(tool, runs, given)

    command: Command = several if tool.several else one
    command.__name__, command.__doc__ = tool.name, inspect.cleandoc(tool.__doc__ or "").partition("\n\n")[0]
    return sharing({"json": Json}, options_of(tool))(command)


def _carry_out(tool: type[Tool[Any]], runs: list[Path], given: dict[str, Any]) -> None:
    as_json = bool(given.pop("json"))
    options = tool.read(given)
    if hasattr(tool.work(), "command"):
        tool.work().command(outcome_of(runs[0]), options, as_json)
    else:
        present_saved(options.on(*runs), runs[tool.saved_under], as_json)
