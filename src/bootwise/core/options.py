"""An option is declared once, as an annotation. The command, the Python signature and its docstring follow from it."""

import inspect
import os
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NamedTuple, ParamSpec, TypeVar, get_args, get_origin

from bootwise.core.errors import InputError, suggestion

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Place = str | os.PathLike[str]

OWN = "Options"
DRAWN = "What is drawn"
REPORTED = "What is reported"
READING = "Reading the data"
RUNNING = "Output, and where it runs"
PYTHON = "Only in Python"

_COMMAND_ONLY = {
    "B": "write replicates=",
    "no_report": "write report=False",
    "json": "call summary() on the result",
    "of": "give the statistics as the second argument",
}


class Option(NamedTuple):
    """What a type does not say, as in `bins: Annotated[int, Option("N", "How many bins.", limits=(1, 100))] = 8`."""

    metavar: str
    help: str
    heading: str = OWN
    flags: tuple[str, ...] = ()
    """By default, its name with hyphens."""
    read: Callable[[str, Any], Any] | None = None
    """From its flag and what was given, its one form. `core/keywords.py` has the usual readers."""
    limits: tuple[int, int] | None = None


class Declared(NamedTuple):
    name: str
    type: Any
    default: Any
    option: Option

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def help(self) -> str:
        return self.option.help + (f" The default is {self.default:,}." if type(self.default) is int else "")


def declared(owner: Callable[..., Any]) -> list[Declared]:
    """List the options of a dataclass or a function."""
    parameters = inspect.signature(owner).parameters.values()
    return [
        Declared(each.name, get_args(each.annotation)[0], each.default, get_args(each.annotation)[1])
        for each in parameters
        if get_origin(each.annotation) is Annotated
    ]


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse an unknown keyword as bad input, and list the declared options in the docstring, before its example."""
    signature = inspect.signature(function)
    known = [name for name, each in signature.parameters.items() if each.kind is not each.VAR_POSITIONAL]

    @wraps(function)
    def checking(*arguments: P.args, **keywords: P.kwargs) -> R:
        for key in keywords:
            if key in known:
                continue
            if key in _COMMAND_ONLY and (key != "of" or "statistic" in known):
                raise InputError(f"'{key}' is the command's spelling. In Python, {_COMMAND_ONLY[key]}.")
            choices = [name for name in known if name not in ("self", "cls")]
            raise InputError(f"'{key}' is not a known setting of {function.__name__}. {suggestion(key, choices)}")
        return function(*arguments, **keywords)

    if options := {each.name: each for each in declared(function)}:
        text, heading, example = (inspect.getdoc(function) or "").partition("\n\nExample:")
        lines = [f"    {name}: {each.help}" for name, each in options.items()]
        listed = "\n".join(
            line if len(line) < 116 else textwrap.fill(line, 116, subsequent_indent=" " * 8) for line in lines
        )
        checking.__doc__ = f"{text}\n\nArgs:\n{listed}{heading}{example}"
        bare = [p.replace(annotation=options[n].type) if n in options else p for n, p in signature.parameters.items()]
        vars(checking)["__signature__"] = signature.replace(parameters=bare)
    return checking


def taking(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Make a function of a dataclass of options into a public one that takes its fields."""

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        @wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> R:
            return function(options(*arguments, **keywords))

        returned = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = inspect.signature(options).replace(return_annotation=returned)
        return public(call)

    return decorate
