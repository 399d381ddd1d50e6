"""How the help is laid out: commands under their questions, options under headings, and examples that can be pasted."""

import re
from typing import Any

from typer.core import TyperGroup

from bootwise.core.options import DRAWN, OWN, READING, REPORTED, RUNNING
from bootwise.core.shell import continuation

_HEADINGS = ("Arguments", OWN, DRAWN, REPORTED, READING, RUNNING)
_NAME_WIDTH = 12
_CLOSING = (
    "The examples run in this order, in a folder that holds bootwise's examples/. pheno and search are the run "
    "folders that pk and covariates write. For a command's options, use bootwise COMMAND --help."
)


class Questions(TyperGroup):
    """Lists the commands under the question that each answers."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        asked = None
        for name, command in self.commands.items():
            if (question := vars(command)["rich_help_panel"]) != asked:
                formatter.write(f"\n{question}\n")
                asked = question
            formatter.write(f"  {name:<{_NAME_WIDTH}}{command.short_help}\n")
            formatter.write(_example(str(command.epilog), _NAME_WIDTH + 4, formatter.width))
        _write_options(self, ctx, formatter, OWN)
        formatter.write_paragraph()
        formatter.write_text(_CLOSING)


def write_example_and_options(command: Any, ctx: Any, formatter: Any) -> None:
    """Write what follows a command's description. Its example is its `epilog`."""
    with formatter.section("Example"):
        formatter.write(_example(command.epilog, 2, formatter.width))
    _write_options(command, ctx, formatter, RUNNING)


def _write_options(command: Any, ctx: Any, formatter: Any, heading_of_help: str) -> None:
    rows: dict[str, list[tuple[str, str]]] = {heading: [] for heading in _HEADINGS}
    for parameter in command.get_params(ctx):
        own = "Arguments" if parameter.param_type_name == "argument" else OWN
        heading = heading_of_help if "--help" in parameter.opts else parameter.rich_help_panel or own
        rows[heading].append(parameter.get_help_record(ctx))
    for heading, listed in rows.items():
        if listed:
            with formatter.section(heading):
                formatter.write_dl(listed, col_max=24)


def _example(text: str, indent: int, width: int) -> str:
    """Break a long command before an option, as a shell would continue it."""
    first, *options = re.split(r" (?=--?[A-Za-z])", text)
    lines = [" " * indent + first]
    for words in options:
        if len(f"{lines[-1]} {words} \\") <= width + 2:
            lines[-1] += f" {words}"
        else:
            lines.append(" " * (indent + 2) + words)
    return f" {continuation()}\n".join(lines) + "\n"
