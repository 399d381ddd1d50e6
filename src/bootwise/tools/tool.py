"""`Tool`: a command on a run. Its declaration imports nothing heavy, since every start of the command reads it.

For the same reason, the dataclasses of options ask for no more than `__init__`.
"""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Concatenate,
    Generic,
    Protocol,
    Self,
    TypeVar,
    cast,
    overload,
)

from bootwise.core.errors import InputError
from bootwise.core.options import Option, P, Place, R, declared, public
from bootwise.tools.options import Client, Scheduler, Seed, Workers

if TYPE_CHECKING:
    from bootwise.pk.estimator import PKModel
    from bootwise.runs.plans.machine import Machine
    from bootwise.runs.results.outcome import Outcome
    from bootwise.tables.documents import Schema

PARAMETERS = "What are my PK model's parameters, and how certain are they?"
DOSES = "Which covariates matter, and which dose should I give?"
TRUST = "Can I trust the model?"
PK_RUNS = ("pk", "covariates", "search")
SOURCE = "A run, or a model or control stream, which stands for its own values and needs no data."
PAPER = "What do I put in the paper, or send to a reviewer?"


class Run(Protocol):
    """A result of `bootstrap`, `load` or `fit`."""

    @property
    def outcome(self) -> "Outcome": ...


Given = Run | Place
Found = TypeVar("Found", covariant=True)


@dataclass(kw_only=True, eq=False, repr=False)
class Tool(Generic[R]):
    """A tool's options are its fields, and `R` is what it gives. Its docstring is the help, with a Python example.

    The work is done by NAME(result, options) in tools/NAME/NAME.py, which is imported when it is needed. The command
    saves and prints what that gives, unless the module has a `command(result, options, as_json)` to do otherwise.
    """

    seed: Seed = None
    workers: Workers = None
    scheduler: Scheduler = None
    client: Client = None
    stated: Collection[str] = field(default=(), init=False)
    """The options that were given, and not left to their defaults."""

    name: ClassVar[str]
    question: ClassVar[str]
    summary: ClassVar[str]
    example: ClassVar[str]
    """With `question` and `summary`, its entry in `bootwise --help`."""
    several: ClassVar[str] = ""
    """If it takes a list of runs or folders in place of one run, the help for them."""
    saved_under: ClassVar[int] = 0
    """Which of several runs keeps the result."""
    needs_estimate: ClassVar[bool] = True
    takes_model: ClassVar[bool] = False
    """Whether a PK model with no data can stand for the run. The work is then given `Fits`, for either."""
    arguments: ClassVar[tuple[str, ...]] = ()
    """The fields that the command takes as files after the run, and not as options."""

    title: ClassVar[str] = ""
    """Its heading on the page of `gather`, which the rest of these are for."""
    omitted: ClassVar[str] = ""
    """The sentence for a run that it suits, and that it was not used on."""
    analyses: ClassVar[Collection[str]] = ()
    """The kinds of run that it suits, if not all."""
    suits_groups: ClassVar[bool] = True
    covers: ClassVar[Mapping[str, str]] = {}
    """For a key of its JSON, what else counts as done if that key holds something."""
    saves_json: ClassVar[bool] = True

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        """Check the options, and put each in its one form. None, or an empty list, stands for the default."""
        from bootwise.tables.documents import checked

        stated = {key: value for key, value in given.items() if not _is_absent(value)}
        options = cls(**dict(checked(_schema(cast(Any, cls)), {"seed": int.from_bytes(os.urandom(4)), **stated})))
        options.stated = list(stated)
        _ = options.machine  # A wrong one is refused even where nothing is refitted.
        return options

    @classmethod
    def work(cls) -> ModuleType:
        return import_module(f"{cls.__module__}.{cls.name}")

    @classmethod
    def omissions(cls, run: Mapping[str, Any], done: Collection[str]) -> dict[str, str]:
        """Give a sentence for each thing that it could do with the run of this summary, for when it has not."""
        if cls.analyses and run["analysis"] not in cls.analyses or "groups" in run and not cls.suits_groups:
            return {}
        return {cls.name: cls.omitted} if cls.omitted else {}

    def on(self, *runs: Any) -> R:
        """Do the work."""
        from bootwise.runs.records.summary import has_estimate

        work: Callable[..., R] = getattr(self.work(), self.name)
        if self.several:
            return work(runs, self)
        if self.takes_model:
            from bootwise.tools.fits import Fits

            if Fits.is_model(runs[0]):
                return work(Fits.of(runs[0]), self)
        result = outcome_of(runs[0])
        if self.needs_estimate and not has_estimate(result.distribution):
            raise InputError("This run has no estimate to go on from. Get the original fit to converge.")
        return work(Fits.of(result) if self.takes_model else result, self)

    def __getstate__(self) -> dict[str, Any]:
        """Work that is sent to a cluster may hold its options, but cannot hold the cluster's client."""
        return vars(self) | {"client": None}

    @property
    def machine(self) -> "Machine":
        from bootwise.runs.plans.machine import Machine

        return Machine(self.workers, self.scheduler, self.client)

    @property
    def chosen_seed(self) -> int:
        """The seed that was given, or else the one that `read` chose."""
        assert self.seed is not None
        return self.seed

    def plan(self) -> dict[str, Any]:
        """Give the options that decide the result."""
        names = [each.name for each in declared(type(self))]
        return {name: getattr(self, name) for name in names if name not in ("workers", "scheduler", "client")}

    def record(self) -> dict[str, Any]:
        """What it takes, beside the run, to make the same again."""
        from bootwise.core.build import code_sha256, release

        return {"seed": self.seed, "options": self.plan(), "version": release(), "code_sha256": code_sha256()}


@cache
def _schema(tool: Callable[..., Any]) -> "type[Schema]":
    from pydantic import BeforeValidator, Field, create_model

    from bootwise.tables.documents import Schema

    members: dict[str, Any] = {}
    for each in declared(tool):
        kind, (least, most) = each.type, each.option.limits or (None, None)
        if each.option.read:
            kind = Annotated[kind, BeforeValidator(partial(each.option.read, each.flag))]
        members[each.name] = (kind, Field(each.default, ge=least, le=most, validate_default=True))
    return create_model(tool.__name__, __base__=Schema, **members)


def _is_absent(value: Any) -> bool:
    return value is None or isinstance(value, list | tuple) and not value


def outcome_of(run: Given) -> "Outcome":
    """Give the run that a result, a fit or a folder stands for."""
    from bootwise.runs.results.outcome import Outcome
    from bootwise.runs.results.saved import opened

    if isinstance(run, str | os.PathLike):
        return opened(Outcome, run)
    if not hasattr(type(run), "outcome"):
        raise InputError(f"A {type(run).__name__} is not a run. Give each result or folder as an argument of its own.")
    return run.outcome


def method(options: Callable[P, Tool[R]]) -> "Callable[Concatenate[Given | PKModel, P], R]":
    """Make a tool's method, whose arguments are its fields. It is also a function, of a folder or a model."""
    tool, signature = cast(type[Tool[R]], options), inspect.signature(options)

    def call(self: "Given | PKModel", /, *arguments: P.args, **keywords: P.kwargs) -> R:
        return tool.read(signature.bind(*arguments, **keywords).arguments).on(self)

    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    source = first.replace(name="source", annotation=Annotated[Any, Option("", SOURCE)])
    return _twin(tool, call, source if tool.takes_model else first)


class OnSeveral(Protocol[P, Found]):
    """Python's types cannot join `*runs` to a class's fields, so the keywords are checked for the usual counts."""

    @overload
    def __call__(self, *none: P.args, **options: P.kwargs) -> Found: ...
    @overload
    def __call__(self, a: Given, /, *none: P.args, **options: P.kwargs) -> Found: ...
    @overload
    def __call__(self, a: Given, b: Given, /, *none: P.args, **options: P.kwargs) -> Found: ...
    @overload
    def __call__(self, a: Given, b: Given, c: Given, /, *more: Given, **options: Any) -> Found: ...


def method_of_several(options: Callable[P, Tool[R]]) -> OnSeveral[P, R]:
    """Make the method, and the function, of a tool that takes `several` runs."""
    tool = cast(type[Tool[R]], options)
    runs = inspect.Parameter(
        "runs", inspect.Parameter.VAR_POSITIONAL, annotation=Annotated[Given, Option("", tool.several)]
    )
    return cast(OnSeveral[P, R], _twin(tool, lambda *runs, **keywords: tool.read(keywords).on(*runs), runs))


def _twin(tool: type[Tool[Any]], function: Callable[P, R], first: inspect.Parameter) -> Callable[P, R]:
    """Give a function the tool's name, docstring and signature."""
    own = sorted(inspect.signature(tool).parameters.values(), key=lambda each: (each.kind, each.name in vars(Tool)))
    function.__name__ = function.__qualname__ = tool.name
    function.__doc__ = tool.__doc__
    vars(function).update(tool=tool, __signature__=inspect.Signature([first, *own]))
    return public(function)
