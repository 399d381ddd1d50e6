"""Which values of a study's data are kept off its pages: all but measurements, and levels that subjects share."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.report.numbering import RARE, UNKNOWNS, aliases
from bootwise.resampling.estimator import Study
from bootwise.resampling.sampling.design import ROW
from bootwise.runs.plans.plan import Plan
from bootwise.tables.numbers import MISSING, read_number
from bootwise.tables.source import Source
from bootwise.tables.table import CENSORED, Table

Labels = Mapping[str, Sequence[str]]
"""By column, the labels to hide, in the order of the whole data file. `Numbering.labels` explains the keys."""
SEVERAL = 3
"""A level is shown if this many subjects have it."""
_MANY, _NEARLY_ALL = 8, 0.8
_PERSONAL = re.compile(
    r"(u?subj(ect)?|pat(ient)?|pt|participant|person|volunteer|donor|animal|mrn|nhs|ssn)"
    r"[\W_]*(id|no|nr|num|number|code|name|initials)?|(p|case|record|study)?[\W_]*id|(sur|first|last|full)?[\W_]*name"
    r"|(hospital|screening|record|chart)[\W_]*(no|nr|num|number)|initials",
    re.IGNORECASE,
)
_BIRTH = re.compile(r"dob|born|brthdtc?|birth[\W_]*(day|date)|date[\W_]*of[\W_]*birth", re.IGNORECASE)
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_OF_THE_MODEL = ("CMT", "DVID", "SUBJECT LABEL")
"""These name parts of a PK model, however few the subjects are, and the last is its own copy of ID."""
_MEASURED_ITEMS = "TIME DV AMT RATE DUR II TAD LIMIT LLOQ ULOQ"
"""A PK model computes with these, though it need not name them."""
_EQUALS = r"(?:[=!/]=|\.(?:EQ|NE)N?\.)"
_EQUALITY_TEST = re.compile(rf"""(?i)\b\w+[`'"\]]*\s*(?:{_EQUALS}|\.isin)|(?<=\d)\s*{_EQUALS}\s*`?\w+""")
_NOT_CODE = re.compile(r"^\s*\$(INP|DAT|TAB).*?(?=^\s*\$|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
"""The records of a control stream that name columns and compute nothing."""


def identifies(column: str) -> bool:
    """Say whether a column's name alone shows that it identifies people or animals."""
    return bool(_PERSONAL.fullmatch(column.strip()) or _BIRTH.fullmatch(column.strip()))


def identifying_labels(plan: Plan, study: Study) -> dict[str, list[str]]:
    """List what is hidden of the units, the clusters, every other column that a page can show, and any unknowns."""
    table, grouping = study.table, study.design.grouping
    labels = {name: table.levels(name) for name in (grouping.unit, grouping.cluster) if name and name != ROW}
    if grouping.unit != ROW:
        unit = str(grouping.unit)
        labels[unit] = list(dict.fromkeys([*labels[unit], *map(str, study.design.unit_labels)]))
    census, drawn = _Census(plan, study), set(map(table.find, labels))
    for name in census.reachable:
        labels |= {} if name in drawn else census.hidden(name)
    return labels | _unknowns(plan, table)


def key_table(labels: Labels) -> pd.DataFrame:
    """Give the table of units.csv, which has the label for each code on a page."""
    rows = [
        (key.removesuffix(RARE), number, label, shown)
        for key, own in labels.items()
        for number, (label, shown) in enumerate(zip(own, aliases(key, own) or own), 1)
    ]
    return pd.DataFrame(rows, columns=["column", "number", "label", "shown"])


@dataclass(frozen=True, eq=False)
class _Census:
    """Counts the subjects that have each value, in the whole file, since --where can name one that it leaves out."""

    plan: Plan
    study: Study

    @cached_property
    def reachable(self) -> list[str]:
        """The columns that the analysis names or, if it or a later command can read any, all of them."""
        counts = pd.Series(self._table.names).value_counts(sort=False)
        names = [str(name) for name in counts.index[counts == 1] if name]
        if self.plan.estimator.reads_every_column:
            return names
        settings = self.plan.settings
        text = repr([self.plan.estimator.plan(), settings.where, settings.by, settings.strata, settings.permute])
        words = _words(text)
        return [name for name in names if _words(name) <= words]

    def hidden(self, name: str) -> dict[str, list[str]]:
        """Where most of many levels are rare, the column tells subjects apart, and twins make no level safe."""
        table = self._table
        if name.upper() in _OF_THE_MODEL:
            return {}
        if identifies(name):
            return {name: table.levels(name)}
        numbers = table.parsed(table.names.index(name))
        if numbers is not None and not self._are_codes(name, numbers):
            return {}
        codes, levels = pd.factorize(table.cells(name))
        values = np.array([read_number(level, table.decimal or ".") for level in levels], float)
        labels = np.array([level not in MISSING and not CENSORED.fullmatch(level) for level in levels])
        if numbers is None and not self._are_codes(name, values[codes]):
            labels &= np.isnan(values)
        if not labels.any():
            return {}
        sharing = np.bincount(pd.unique(self._subjects * len(levels) + codes) % len(levels))
        # Two plates that each hold every drug say nothing of either plate.
        crossed = self._subjects.max() > 0 and len(levels) > 1 and (sharing > self._subjects.max()).all()
        rare = labels & (sharing < SEVERAL) & (not crossed)
        if rare.sum() >= _MANY and rare.sum() > sharing[labels & ~rare].sum():
            return {name + RARE if _words(name) <= _words(self._formulas) else name: levels[labels].tolist()}
        return {name + RARE: levels[rare].tolist()} if rare.any() else {}

    def _are_codes(self, name: str, numbers: np.ndarray) -> bool:
        """Whether numbers are labels, as record numbers and dates are. Doses are round, and weights are short."""
        given = numbers > 0
        if not given.any() or (numbers[given] % 1).any():
            return False
        values, grouping = pd.unique(numbers[given]), name in self._grouping
        if all(_DATE.fullmatch(f"{value:.0f}") for value in values):
            return True
        if not grouping and (_words(name) <= self._computed_with or np.mean(values % 5 == 0) > 0.5):
            return False
        if "source" in self.plan.estimator.plan() and not grouping and not _words(name) <= self._tested:
            return False  # A Python function may compute with any column.
        if values.min() >= 10_000 and np.mean(values % 100 == 0) < 0.5:
            return True
        pairs = pd.DataFrame({"subject": self._subjects[given], "value": numbers[given]}).drop_duplicates()
        if not (pairs.subject.is_unique and len(values) >= _NEARLY_ALL * len(pairs)):
            return False
        serial = (np.diff(values) > 0).all() or len(values) >= _NEARLY_ALL * (np.ptp(values) + 1)
        return bool(grouping or values.min() >= 1000 or len(values) >= _MANY and serial)

    @cached_property
    def _computed_with(self) -> set[str]:
        """The words that a formula or the model uses otherwise than to pick out rows."""
        return _words(_EQUALITY_TEST.sub(" ", self._formulas))

    @cached_property
    def _tested(self) -> set[str]:
        """The words that are tested for equality, as a label is."""
        text = f"{self._formulas} {self.plan.settings.where}"
        return _words(" ".join(match[0] for match in _EQUALITY_TEST.finditer(text)))

    @cached_property
    def _formulas(self) -> str:
        files = self.plan.other_inputs()
        options = [str(option) for key, option in self.plan.estimator.plan().items() if key not in files]
        texts = [files[key].content.decode(errors="replace") for key in ("model", "scm") if key in files]
        return "\n".join([*options, _MEASURED_ITEMS if texts else "", *(_NOT_CODE.sub("", text) for text in texts)])

    @cached_property
    def _grouping(self) -> set[str | None]:
        """The columns whose values the analysis takes as levels."""
        settings, options = self.plan.settings, self.plan.estimator.plan()
        names = [settings.by, *settings.strata, *(options.get("categorical") or ())]
        return {self._table.find(name) for name in names if name}

    @cached_property
    def _table(self) -> Table:
        return replace(self.study.table, rows=np.arange(len(self.study.table.lines)))

    @cached_property
    def _subjects(self) -> np.ndarray:
        """Each row's subject. Clusters may be the subjects, and so may a column that is named for them."""
        table, grouping = self._table, self.study.design.grouping
        unit, cluster = None if grouping.unit == ROW else grouping.unit, grouping.cluster
        of_people = cluster and (identifies(cluster) or self.study.design.blocks >= _MANY)
        if column := cluster if of_people and not (unit and identifies(unit)) else unit:
            return np.asarray(pd.factorize(table.cells(column))[0])
        named = [name for name in table.names if _PERSONAL.fullmatch(name.strip()) and table.names.count(name) == 1]
        found = [codes for name in named if (codes := pd.factorize(table.cells(name))[0]).max() + 1 >= _MANY]
        return np.asarray(max(found, key=np.max, default=np.arange(len(table))))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _unknowns(plan: Plan, standards: Table) -> dict[str, list[str]]:
    """Each sample that is read from a standard curve is one person's."""
    if "layout" in plan.other_inputs():
        return {UNKNOWNS: names} if (names := standards.levels("sample")) else {}
    if file := plan.other_inputs().get("unknowns"):
        source = Source(file, plan.source.decimal)
        source = replace(source, encoding=plan.source.encoding if source.kind == "text" else None)
        with suppress(InputError):
            return {UNKNOWNS: source.table(["sample", *standards.names]).levels("sample")}
    return {}
