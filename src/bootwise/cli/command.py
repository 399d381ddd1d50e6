"""How every command reads its words."""

import glob
import os
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from bootwise.cli.help import write_example_and_options
from bootwise.core.errors import InputError


class Command(TyperCommand):
    """Refuses a second use of an option that would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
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
