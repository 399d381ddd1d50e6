"""The command line: options in, a plan out. Heavy libraries are imported only when a command needs them."""

import atexit
import gc
import io
import sys

import typer

from bootwise.cli.command import Command, from_home
from bootwise.cli.help import Questions
from bootwise.cli.registry import QUESTIONS
from bootwise.core.errors import InputError, Unfinished
from bootwise.core.symbols import SPELLED_OUT

app = typer.Typer(
    help="Bootstrap uncertainty that a scientist can defend.",
    cls=Questions,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _question, _entries in QUESTIONS.items():
    for _command, _summary, _example in _entries:
        _whole = f"bootwise {_command.__name__} {_example}"
        app.command(cls=Command, short_help=_summary, epilog=_whole, rich_help_panel=_question)(from_home(_command))


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bootwise {version('bootwise')}")
        raise typer.Exit


@app.callback()
def _top(
    version: bool = typer.Option(False, "--version", callback=_version, help="Show the version and exit."),
) -> None:
    """Takes the options that come before a command."""


def main() -> None:
    """Run the command. Bad input ends it with status 2, and a failure of the machine with status 3."""
    # Left alone, the collector scans the libraries' objects for about a second, as they load and again at the end.
    gc.set_threshold(100_000, 50, 50)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a file or a pipe its local code page, which lacks ≥ and most of the world's letters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors=SPELLED_OUT)
    try:
        # On Windows, Typer would take the * of --features "f*" for file names, and expand what looks like a variable.
        app(prog_name="bootwise", windows_expand_args=False)
    except (InputError, Unfinished) as error:
        from bootwise.report.terminal import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
