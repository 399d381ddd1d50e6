"""The command line: options in, a plan out. Heavy libraries are imported only when a command needs them."""

import atexit
import gc
import io
import sys

from bootwise.core.errors import InputError, Unfinished
from bootwise.core.symbols import SPELLED_OUT


def main() -> None:
    """Run the command. Bad input ends it with status 2, and a failure of the machine with status 3."""
    # Left alone, the collector scans the libraries' objects for about a second, as they load and again at the end.
    gc.set_threshold(100_000, 50, 50)
    atexit.register(gc.freeze)
    from bootwise.cli.registry import application

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a file or a pipe its local code page, which lacks ≥ and most of the world's letters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors=SPELLED_OUT)
    try:
        # On Windows, Typer would take the * of --features "f*" for file names, and expand what looks like a variable.
        application(sys.argv[1:])(prog_name="bootwise", windows_expand_args=False)
    except (InputError, Unfinished) as error:
        from bootwise.report.terminal import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
