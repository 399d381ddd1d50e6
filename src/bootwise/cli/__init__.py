"""The command line: options in, a plan out. Heavy libraries are imported only when a command needs them."""

import atexit
import gc
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from bootwise.cli.streams import Outlet
from bootwise.core.errors import InputError, Unfinished, as_unfinished


def main() -> None:
    """Run the command. Bad input ends it with status 2, and a failure of the machine with status 3."""
    # Left alone, the collector scans the libraries' objects for about a second, as they load and again at the end.
    gc.set_threshold(100_000, 50, 50)
    atexit.register(gc.freeze)
    output: Any = Outlet(sys.stdout)
    errors: Any = Outlet(sys.stderr)
    with redirect_stdout(output), redirect_stderr(errors):
        try:
            _run(output)
        except (InputError, Unfinished) as error:
            from bootwise.report.terminal import printable

            print(f"Error: {printable(str(error))}", file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 3)
        finally:
            errors.flush()


def _run(output: Outlet) -> None:
    from bootwise.cli.registry import application

    try:
        with as_unfinished():
            # On Windows, Typer would take the * of --features "f*" for file names, and expand what looks like a
            # variable.
            application(sys.argv[1:])(prog_name="bootwise", windows_expand_args=False)
    except SystemExit:
        output.flush()
        if output.failure:
            raise Unfinished(
                f"Cannot print the output: {output.failure.strerror}. Send it elsewhere. What was saved is whole."
            ) from None
        raise
    finally:
        output.flush()
