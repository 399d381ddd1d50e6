"""From a run to its table: each fit's contents, joined over any groups, and laid out in rows and columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT, percent
from bootwise.expressions.nodes import Node, leaves
from bootwise.report.manuscript import Line, Manuscript
from bootwise.report.notes import worded
from bootwise.report.sections import Summary
from bootwise.report.view import without_failed_fits
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.subgroups.fits import MOST_SHOWN, GroupedFit
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.table import fold
from bootwise.tools.table import footnotes
from bootwise.tools.table.cells import NULL, PERMUTATION_P, P, Results
from bootwise.tools.table.contents import (
    ESTIMATE,
    INTERVAL,
    MEDIAN,
    NAIVE,
    NOT_REACHED,
    RSE,
    SE,
    Contents,
    TableEntry,
    group_title,
    plain,
)
from bootwise.tools.table.formulas import is_short, written

_KINDS = {"pk": "pk.parameters", "covariates": "pk.parameters", "search": "pk.parameters"}
_KINDS |= {"stat": "statistics", "regress": "regression", "curve": "curves", "agree": "agreement", "nca": "nca"}
"""The module whose `contents` labels each kind of analysis. Any other kind is shown by its results' names."""
_MOST_ACROSS = 4
_DERIVED = "Derived quantities"
_MEANINGS = {INTERVAL: ("CI", "confidence interval"), SE: ("SE", "standard error")}
_MEANINGS |= {RSE: ("RSE", "relative standard error")}


@dataclass(frozen=True, eq=False)
class RunTable:
    """A run under one rule for intervals."""

    result: Outcome
    rule: Mapping[str, Any]

    @cached_property
    def summary(self) -> Summary:
        return without_failed_fits(self.result.summary(**self.rule))

    @cached_property
    def results(self) -> Results:
        return Results.of(self.summary, self.result.findings(**self.rule), self._own_notes())

    @cached_property
    def hidden(self) -> set[str]:
        """The columns that have labels which pages hide, as `fold` spells them."""
        return set(map(fold, self.result.numbering(False).columns))

    def _own_notes(self) -> dict[str, Note]:
        """A folder keeps the notes on its estimates as words, and its fit has them as they were given."""
        estimates = self.result.analysis.estimates if self.result.has_fit else ()
        return {worded(note): note for estimate in estimates for note in estimate.notes}

    def manuscript(self, by_name: bool = False) -> Manuscript:
        """With `by_name`, each result of a group of --by has a row of its own, under the name that the run gives it."""
        if not self.summary["estimates"]:
            raise InputError("This run has no results to put in a table. Its report says why.")
        by_name = by_name and "groups" in self.summary
        contents, shown = self._contents, [entry for entry in self._entries if not entry.aside]
        cells = [self.results.cells(entry, MEDIAN in contents.columns) for entry in shown]
        nulls = list(dict.fromkeys(own[NULL] for own in cells if own.get(P)))
        tests = [key for key in (P, PERMUTATION_P) if any(own.get(key) for own in cells)]
        lines = None if by_name or tests else self._side_by_side(shown, cells)
        columns = [ESTIMATE, INTERVAL] if lines else [*contents.columns, *[NULL] * (len(nulls) > 1), *tests]
        used = [key for key in columns if any(own.get(key, ABSENT) != ABSENT for own in cells)]
        legend = f"Values are {self._heading(ESTIMATE).lower()}s ({self._heading(INTERVAL)})."
        notes = [legend if lines and INTERVAL in used else "", *contents.notes, *self._asides()]
        methods = [
            footnotes.on_data(self.summary, contents.sample),
            footnotes.on_intervals(self.summary, [self.results.rows[e.name] for e in shown if e.fixed is None]),
            footnotes.on_tests(self.summary, nulls, P in tests),
        ]
        meanings = dict(_MEANINGS[key] for key in used if key in _MEANINGS) | dict(contents.abbreviations)
        if any(NOT_REACHED in text.split() for own in cells for text in own.values()):
            meanings[NOT_REACHED] = "not reached"
        abbreviations = "; ".join(f"{key}, {meanings[key]}" for key in sorted(meanings, key=str.casefold))
        beneath = [_joined(notes), _joined(methods), _joined(self._cautions()), abbreviations and f"{abbreviations}."]
        down = "Group" if "groups" in self.summary else "Feature"
        stub = contents.stub if not lines or lines[0].label == self._label(shown[0]) else down
        lines = lines or list(self._one_by_one(shown, cells, columns, by_name))
        return Manuscript.of(contents.title, stub, lines, beneath, [*contents.equations, *self._definitions()])

    @cached_property
    def _contents(self) -> Contents:
        kind = _KINDS.get(self.summary["analysis"])
        if kind is None or not self.result.has_fit:
            return Contents(self.summary["title"], "Quantity", [], (ESTIMATE, SE, INTERVAL))
        of: Callable[[Fitted, RunTable], Contents] = import_module(f"{__package__}.{kind}").contents
        fitted = self.result.analysis.fitted
        if not isinstance(fitted, GroupedFit):
            return of(fitted, self)
        column, own = fitted.split.column, {group.level: of(group.fitted, self) for group in fitted.groups}
        first, entries, left_out = next(iter(own.values())), list[TableEntry](), list[str]()
        for level in fitted.split.levels:
            for entry in own.get(level, first).entries:
                group = ", ".join(filter(None, [group_title(column, level), entry.group]))
                entries.append(replace(entry, name=f"{level}:{entry.name}", group=group))
            left_out += [f"{level}:{name}" for name in own.get(level, first).left_out]
        common = [note for note in first.notes if all(note in each.notes for each in own.values())]
        apart = [
            f"{group_title(column, level)}: {_joined(notes)}"
            for level, each in own.items()
            if len(own) <= MOST_SHOWN and (notes := [note for note in each.notes if note not in common])
        ]
        title = f"{first.title}, by {column}"
        return replace(first, title=title, entries=entries, notes=[*common, *apart], left_out=left_out, sample="")

    @cached_property
    def _entries(self) -> list[TableEntry]:
        """Those of the analysis, and then the rest of the run's results under their own names."""
        contents, rows = self._contents, self.results.rows
        entries = [entry for entry in contents.entries if entry.name in rows or entry.fixed is not None]
        taken = {*(entry.name for entry in entries), *contents.left_out}
        groups = self.summary.get("groups", {})
        levels, apart = set(groups.get("levels", ())), bool(contents.entries) and contents.measure != ESTIMATE
        apart |= any(entry.section for entry in entries)
        for name in (name for name in rows if name not in taken):
            cut = max((at for at, mark in enumerate(name) if mark == ":" and name[:at] in levels), default=-1)
            group = group_title(groups["column"], name[:cut]) if cut >= 0 else ""
            entries.append(TableEntry(name, plain(name[cut + 1 :]), _DERIVED if apart else "", group))
        if contents.measure != ESTIMATE and any(entry.section for entry in entries):
            return [replace(entry, section=entry.section or contents.measure) for entry in entries]
        return entries

    def _heading(self, column: str) -> str:
        interval = f"{percent(self.summary['interval']['level'])} CI"
        mixed = any(entry.section for entry in self._entries)
        headings = {ESTIMATE: ESTIMATE if mixed else self._contents.measure, INTERVAL: interval}
        return (headings | {NAIVE: f"{interval}, model fixed"}).get(column, column)

    def _label(self, entry: TableEntry, label: str = "") -> str:
        """A unit that was given for a result is of the scale on which it was estimated."""
        own = self.results.rows.get(entry.name, {}).get("unit") if entry.is_as_estimated else None
        return (label or entry.label) + (f" ({unit})" if (unit := own or entry.unit) else "")

    def _one_by_one(
        self, entries: Sequence[TableEntry], cells: Sequence[Mapping[str, str]], columns: Sequence[str], by_name: bool
    ) -> Iterator[Line]:
        headings, grouped = {key: self._heading(key) for key in columns}, any(entry.group for entry in entries)
        for entry, own in zip(entries, cells):
            label, section = self._label(entry), ": ".join(filter(None, [entry.group, entry.section]))
            if by_name and entry.group:
                label, section = self._label(entry, entry.name), ""
            elif grouped and not by_name:
                section = section or "All groups"
            shown = {heading: own.get(key, "") for key, heading in headings.items()}
            yield Line(label, shown | dict(entry.more), section, [entry.name])

    def _side_by_side(self, entries: Sequence[TableEntry], cells: Sequence[Mapping[str, str]]) -> list[Line] | None:
        """A column for each group, or else for each quantity, if there are groups and either are few."""
        groups = dict.fromkeys(entry.group or "All groups" for entry in entries)
        quantities = {(entry.section, entry.label): self._label(entry) for entry in reversed(entries)}
        if len(groups) < 2 or min(len(groups), len(quantities)) > _MOST_ACROSS:
            return None
        across = len(groups) <= _MOST_ACROSS and len(quantities) > 1
        lines: dict[tuple[str, str], Line] = {}
        for entry, own in zip(entries, cells):
            label, group = quantities[entry.section, entry.label], entry.group or "All groups"
            interval = own.get(INTERVAL, ABSENT)
            key = (entry.section, label) if across else ("", group)
            line = lines.setdefault(key, Line(key[1], dict.fromkeys(groups if across else (), ""), key[0]))
            cell = own[ESTIMATE] + ("" if interval == ABSENT else f" ({interval})")
            more = {heading if across else f"{label}: {heading}": text for heading, text in entry.more.items()}
            shown = {**line.cells, group if across else label: cell, **more}
            lines[key] = replace(line, cells=shown, names=[*line.names, entry.name])
        return list(lines.values())

    def _asides(self) -> Iterator[str]:
        asides = [entry for entry in self._entries if entry.aside]
        for entry in asides if len(asides) <= MOST_SHOWN else ():
            own = self.results.cells(entry)
            interval = "" if own.get(INTERVAL, ABSENT) == ABSENT else f" ({self._heading(INTERVAL)} {own[INTERVAL]})"
            yield f"{entry.in_full}: {own[ESTIMATE]}{interval}."

    def _cautions(self) -> list[str]:
        labels = {entry.name: entry.in_full for entry in self._entries}
        own = footnotes.on_results(self.summary, self.results, self._entries)
        return [*footnotes.on_run(self.result, self.summary, labels), *own]

    def _definitions(self) -> Iterator[str]:
        """Each derived quantity's formula, where all that it reads is in the table as it was estimated."""
        same = {e.name: e.in_full for e in self._entries if e.is_as_estimated}

        def spelling(node: Node) -> str | None:
            if node.op != "name":
                return None
            return f"[{text}]" if " " in (text := same[node.value]) else text

        derived = self.result.analysis.bootstrap.derived.definitions if self.result.has_fit else {}
        for name, formula in list(derived.items())[:MOST_SHOWN]:
            if is_short(formula) and same.keys() >= {name, *leaves([formula], "name")}:
                yield f"{same[name]} = {written(formula, spelling)}"


def _joined(sentences: Sequence[str]) -> str:
    return " ".join(filter(None, sentences))
