"""A plan: the data, the estimator and every setting. With its inputs, it is enough to run again elsewhere."""

import os
import secrets
from collections.abc import Callable, Collection, Mapping, Sized
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args

import tomli_w

from bootwise.core.errors import InputError, listing, located
from bootwise.resampling.estimator import Estimator
from bootwise.runs.plans.estimators import ESTIMATORS, estimator_class
from bootwise.runs.plans.settings import Settings
from bootwise.tables.documents import built, checked, read_toml
from bootwise.tables.files import InputFile
from bootwise.tables.frames import is_samples
from bootwise.tables.source import Source

FORMAT = 3
_SHARED_FILES = ("resamples", "categories")
"""The files besides the data that any plan may name."""


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a run's numbers. A run folder keeps it as plan.toml."""

    source: Source
    estimator: Estimator
    settings: Settings
    resamples: InputFile | None = None
    stated: Collection[str] = ()
    """The estimator's options that a written plan gives."""

    @classmethod
    def of(cls, data: Any, estimator: Estimator, options: Mapping[str, Any]) -> "Plan":
        """Make a plan from Python or the command line.

        `options` are the shared settings, and any of the estimator's own. None stands for the default.
        """
        given = {key: value for key, value in options.items() if value is not None}
        own = {field.name: given.pop(field.name) for field in fields(estimator) if field.name in given}  # type: ignore[arg-type]
        estimator = replace(estimator, **own) if own else estimator  # type: ignore[type-var]
        files = {key: InputFile.read(given.pop(key)) for key in _SHARED_FILES if key in given}
        if given.get("paired") and given.get("independent"):
            raise InputError("Samples cannot be both paired and independent. Leave one of the two out.")
        if is_samples(data) and given.get("paired"):
            if len(lengths := dict.fromkeys(len(member) if isinstance(member, Sized) else 1 for member in data)) > 1:
                raise InputError(f"Paired samples need one length, and these have {listing(map(str, lengths))} values.")
        elif is_samples(data) and not given.setdefault("independent", True):
            raise InputError("A tuple's members are independent samples. If they are pairs, give paired=True.")
        settings = checked(Settings, {"seed": secrets.randbits(32), "level": estimator.default_level, **given})
        data = estimator.default_data() if data is None else data
        if data is None:
            raise InputError('There are no data. Give --data FILE, or put data = "FILE" in the model file.')
        decimal = {"point": ".", "comma": ",", None: None}[settings.decimal]
        independent = bool(settings.independent)
        source = Source(data, decimal, settings.sheet, settings.encoding, independent, files.get("categories"))
        source = estimator.source(replace(source, columns=settings.column or {}))
        return cls(source, estimator, settings, files.get("resamples"))

    @classmethod
    def read(
        cls,
        path: Path,
        data: Any = None,
        estimator: Estimator | None = None,
        place: Callable[[str], Path] | None = None,
    ) -> "Plan":
        """Paths in a plan are relative to it, but a saved run gives `place`, which keeps them within its folder.

        `data` and `estimator` stand in for its own, as a function must.
        """
        options = read_toml(InputFile.read(path).text(), path)
        with located(str(path)):
            refuse_newer(options.pop("format", FORMAT))
            kinds = [kind for kind in ESTIMATORS if isinstance(options.get(kind), dict)]
            if len(kinds) != 1:
                raise InputError(f"A plan needs exactly one of the tables {', '.join(f'[{k}]' for k in ESTIMATORS)}.")
            if of_function(options[kinds[0]]) and estimator is None:
                raise InputError(
                    "This run was of a Python function, and stored code is never run. Its source is in the plan. In "
                    "Python, give the data and the function again, as in bw.replay(folder, data, function)."
                )
            own, estimator_type = options.pop(kinds[0]), estimator_class(kinds[0])
            own_files = _file_options(estimator_type)
            if misplaced := sorted(options.keys() & set(own_files)):
                raise InputError(f"'{misplaced[0]}' belongs in the table [{kinds[0]}]. Move it there.")
            for table, keys in ((options, ("data", *_SHARED_FILES)), (own, own_files)):
                table |= {key: _input(str(table[key]), path, place) for key in keys if key in table}
            named = options.pop("data", None)
            if place is not None and named is None:
                raise InputError("'data' is missing. Restore it, as the name of the copy in inputs/.")
            stated = [*own, *options.keys() - Settings.model_fields.keys() - set(_SHARED_FILES)]
            plan = cls.of(named if data is None else data, estimator or built(estimator_type, own), options)
            return replace(plan, stated=stated)

    def with_settings(self, **changes: Any) -> "Plan":
        return replace(self, settings=checked(Settings, self.settings.model_dump() | changes))

    def other_inputs(self) -> dict[str, InputFile]:
        """The files that the plan reads besides the data, by their keys in it."""
        entries = {"resamples": self.resamples, "categories": self.source.categories_file, **self.estimator.plan()}
        return {key: entry for key, entry in entries.items() if isinstance(entry, InputFile)}

    def files(self) -> dict[str, bytes]:
        """The copies of the inputs, and last plan.toml, by their paths in a run folder."""
        inputs = {"data": self.source.file} | self.other_inputs()
        names = [file.path.name.casefold() for file in inputs.values()]
        distinct = len(set(names)) == len(names)
        paths = {key: f"inputs/{'' if distinct else key + '-'}{file.path.name}" for key, file in inputs.items()}
        own = {key: paths.get(key, entry) for key, entry in self.estimator.plan().items() if entry is not None}
        shared: dict[str, Any] = {key: paths[key] for key in ("data", *_SHARED_FILES) if key in paths}
        content = {**self.settings.model_dump(exclude_none=True), self.estimator.kind: own}
        return {paths[key]: file.content for key, file in inputs.items()} | {
            "plan.toml": tomli_w.dumps({"format": FORMAT} | shared | content).encode()
        }


def _input(name: str, plan: Path, place: Callable[[str], Path] | None) -> Path:
    if place is None:
        return plan.parent / os.path.expanduser(name)
    if not name.startswith("inputs/"):
        raise InputError(
            f"A saved run reads only its copies in inputs/, and {name[:200]!r} is not one. Restore the name."
        )
    return place(name)


def _file_options(estimator: type[Estimator]) -> list[str]:
    """Name the estimator's options that are files."""
    return [each.name for each in fields(estimator) if InputFile in (each.type, *get_args(each.type))]  # type: ignore[arg-type]


def of_function(own: Mapping[str, Any]) -> bool:
    """Whether an estimator's options record a user's Python function."""
    return "source" in own


def refuse_newer(version: Any) -> None:
    """Raise an error for a format that this release cannot read."""
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"This is of format {version}, and this release reads formats up to {FORMAT}. Upgrade bootwise."
        )
