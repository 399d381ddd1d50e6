"""The options that every analysis shares."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bootwise.core.errors import InputError, suggestion
from bootwise.core.keywords import all_of, named
from bootwise.resampling.intervals.methods import DEFAULT, Method, Rule, Side
from bootwise.resampling.sampling.design import Grouping
from bootwise.resampling.sampling.schemes import SchemeName
from bootwise.tables.documents import Schema, checked

_RULE_OPTIONS = ("interval", "level", "side", "null", "simultaneous", "min_valid", "show_labels")
Null = float | dict[str, float] | None
OTHERS = "*"
"""In a mapping, it stands for every result that is not named."""


def read_null(given: Any) -> Null:
    """Read a number, a mapping, or the command's words: VALUE and NAME=VALUE."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        pairs: list[Sequence[Any]] = list(given.items())
    else:
        words = given if isinstance(given, list | tuple) else [given]
        pairs = [word.rsplit("=", 1) if isinstance(word, str) and "=" in word else (OTHERS, word) for word in words]
    found: dict[str, float] = {}
    for key, value in pairs:
        name = str(key).strip()
        if name in found:
            whom = "every result" if name == OTHERS else name
            raise InputError(f"--null is given twice for {whom}. Give it once, or name each result, as in ratio=1.")
        found[name] = _number(value)
    return found[OTHERS] if list(found) == [OTHERS] else found or None


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"null cannot be {str(value)[:60]!r}. Give a finite number, as in --null 0 or --null ratio=1.")
    return number


def nulls_of(null: Null, names: Sequence[str]) -> dict[str, float]:
    """Give each tested result's null value. A NAME that is no result itself stands for every LEVEL:NAME."""
    if not isinstance(null, dict):
        return {} if null is None else dict.fromkeys(names, null)
    found, known = dict.fromkeys(names, null[OTHERS]) if OTHERS in null else {}, set(names)
    for key in (key for key in null if key not in known and key != OTHERS):
        in_groups = [name for name in names if key and name.partition(":")[2] == key]
        if not in_groups:
            raise InputError(f"--null names '{key}', which is not a result. {suggestion(key, names)}")
        found |= dict.fromkeys(in_groups, null[key])
    return found | {key: value for key, value in null.items() if key in known}


def _one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _block_length(given: Any) -> Any:
    if given is None or given == "auto":
        return given
    if not str(given).isdecimal() or not 0 < float(given) < 1e15:
        raise InputError(f"--block is '{str(given)[:60]}'. Give a whole number of units, from 1, or auto.")
    return int(given)


Texts = Annotated[list[str], BeforeValidator(_one_or_many)]
UnitsOf = Annotated[dict[str, str], BeforeValidator(partial(named, "--unit-of"))]


class Settings(Schema):
    """The shared options, checked. docs/options.md describes each."""

    unit: str | None = None
    cluster: str | None = None
    strata: Texts = []
    by: str | None = None
    block: Annotated[int | Literal["auto"] | None, BeforeValidator(_block_length)] = None
    independent: bool | None = None
    paired: bool | None = None
    where: Annotated[str | None, BeforeValidator(all_of)] = None
    replicates: int | None = Field(None, ge=0)
    seed: int | None = Field(None, ge=0, lt=2**63)
    scheme: SchemeName | None = None
    """None leaves it to the estimator, whose choice is then recorded here."""
    interval: Method = DEFAULT
    level: float = Field(0.95, ge=0.5, lt=1)
    side: Side = "both"
    null: Annotated[Null, BeforeValidator(read_null)] = None
    simultaneous: bool | None = None
    permute: str | None = None
    inner: int = Field(199, ge=19, le=100_000)
    min_valid: float = Field(0.8, ge=0, le=1)
    exclude: Annotated[list[Literal["at_boundary", "restarted", "stalled"]], BeforeValidator(_one_or_many)] = []
    derive: Texts = []
    unit_of: UnitsOf = {}
    column: Annotated[dict[str, str] | None, BeforeValidator(lambda given: named("--column", given) or None)] = None
    decimal: Literal["point", "comma"] | None = None
    sheet: str | None = Field(None, coerce_numbers_to_str=True)
    encoding: str | None = None
    show_labels: bool = False
    """Whether pages and figures give the units' labels, where they would otherwise number them."""

    def under(self, rule: Mapping[str, Any]) -> "Settings":
        """Give these settings with another rule for intervals. None leaves an option as it is."""
        if fixed := [key for key in rule if key not in _RULE_OPTIONS]:
            raise InputError(f"'{fixed[0]}' cannot be changed after a run. {suggestion(fixed[0], _RULE_OPTIONS)}")
        changes = {key: value for key, value in rule.items() if value is not None}
        return checked(Settings, self.model_dump() | changes) if changes else self

    @property
    def grouping(self) -> Grouping:
        block = None if self.block == "auto" else self.block
        return Grouping(self.unit, self.cluster, self.strata, block, bool(self.independent), by=self.by)

    @property
    def rule(self) -> Rule:
        return Rule(self.interval, self.level, self.side, self.min_valid)
