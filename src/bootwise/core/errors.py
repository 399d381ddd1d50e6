"""The errors that users see, and help in wording them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The data, model or settings are wrong. The message gives the place, the cause and the remedy.

    Example:
        try:
            bw.bootstrap([1, 2, 4], "mean", level=95)
        except bw.InputError as error:
            print(error)
    """


class RowError(InputError):
    """One row of the data is at fault, and the message names it."""


class Unfinished(RuntimeError):
    """The machine, and not the input, stopped the work: a full disk, or a cluster that was lost.

    Example:
        try:
            bw.bootstrap([1, 2, 4], "mean", out="small", report=False)
        except bw.Unfinished:
            bw.resume("small")
    """


@contextmanager
def as_unfinished() -> Iterator[None]:
    """Word a failure of the machine that nothing nearer to it has explained."""
    try:
        yield
    except MemoryError as error:
        raise Unfinished("The memory ran out. Use fewer --workers, or a machine with more memory.") from error
    except OSError as error:
        place = f"Cannot use {error.filename}" if error.filename else "The system refused"
        raise Unfinished(f"{place}: {error.strerror or error}. Check the disk and the permissions.") from error


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a file, line or option in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def near_miss(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a slip for."""
    folded = {other.casefold(): other for other in known}
    matches = get_close_matches(name.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the name that was meant, or else lists the choices."""
    choices = list(known)
    meant = near_miss(name, choices)
    return f"Did you mean '{meant}'?" if meant else f"The choices are: {listing(choices, 20) or 'none'}."


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, between commas."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def counted(number: int, noun: str) -> str:
    """Write a count with its noun, such as '1 row' or '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
