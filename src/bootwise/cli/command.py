"""How every command reads its words, lays out its help, and loads its libraries."""

import gc
import glob
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperGroup

from bootwise.core.errors import InputError
from bootwise.core.options import DRAWN, OWN, READING, REPORTED, RUNNING
from bootwise.core.shell import continuation

_HEADINGS = ("Arguments", OWN, DRAWN, REPORTED, READING, RUNNING)
_NAME_WIDTH = 12
_CLOSING = (
    "The examples run in this order, in an empty folder. pheno and search are the run folders "
    "that pk and covariates write. For a command's options, use bootwise COMMAND --help."
)
_RUNNER = "bootwise.runs.execution"


class Command(TyperCommand):
    """Refuses a second use of an option that would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = _spread(
            args, [flag for each in self.params if str(each.metavar).endswith("FILE...") for flag in each.opts]
        )
        uses = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        rest = super().parse_args(ctx, args)
        for option, count in uses.items():
            if count > 1 and not option.multiple:
                names = " or ".join([*option.opts, *option.secondary_opts])
                raise InputError(f"{names} is given {count} times, and only one can count. Give it once.")
        return rest

    def format_options(self, ctx: Any, formatter: Any) -> None:
        write_example_and_options(self, ctx, formatter)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """The example has been written already, before the options."""


def _spread(args: list[str], flags: list[str]) -> list[str]:
    """After the command's argument, `--design a b` stands for `--design a --design b`, as a shell's * gives it."""
    if not flags or not args or args[0].startswith("-"):
        return args
    words: list[str] = []
    for word in args:
        follows = len(words) > 1 and words[-2] in flags and not word.startswith("-")
        words += [words[-2], word] if follows else [word]
    return words


def from_home(command: Callable[..., None]) -> Callable[..., None]:
    """Expand ~ in the command's paths, and * in a list of them, where the shell has not. None on Windows does."""

    @wraps(command)
    def expanding(**given: Any) -> None:
        command(**{name: _expanded(value) for name, value in given.items()})

    return expanding


def _expanded(value: Any) -> Any:
    if isinstance(value, list):
        return [found for each in map(_expanded, value) for found in _matches(each)]
    return Path(os.path.expanduser(value)) if isinstance(value, Path) else value


def _matches(value: Any) -> list[Any]:
    if not isinstance(value, Path) or os.path.exists(value):
        return [value]
    return sorted(map(Path, glob.glob(str(value)))) or [value]


class Questions(TyperGroup):
    """Lists the commands under the question that each answers."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        asked = None
        for name, command in self.commands.items():
            if (question := vars(command)["rich_help_panel"]) != asked:
                formatter.write(f"\n{question}\n")
                asked = question
            formatter.write(f"  {name:<{_NAME_WIDTH}}{command.short_help}\n")
            formatter.write(_example(str(command.epilog).splitlines()[-1], _NAME_WIDTH + 4, formatter.width))
        _write_options(self, ctx, formatter, OWN)
        formatter.write_paragraph()
        formatter.write_text(_CLOSING)


def write_example_and_options(command: Any, ctx: Any, formatter: Any) -> None:
    """Write what follows a command's description. Its `epilog` has a line for each step of its example."""
    with formatter.section("Example"):
        for step in command.epilog.splitlines():
            formatter.write(_example(step, 2, formatter.width))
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


def load_libraries() -> None:
    """Import what every analysis needs. It lives until the end, so the garbage collector is kept from scanning it."""
    if _RUNNER in sys.modules:
        return
    gc.disable()
    try:
        import_module(_RUNNER)
        gc.freeze()
    finally:
        gc.enable()
