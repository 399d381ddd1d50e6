"""The built-in statistics as an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, listing, located
from bootwise.core.keywords import listed
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.expressions.evaluation import columns_read, evaluate, refuse_absent_texts
from bootwise.expressions.nodes import ONE, Node, walk, words_in
from bootwise.expressions.parser import split_definition
from bootwise.resampling.estimator import Estimator, Fitted, Request, Study
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.design import ROW, Grouping
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.survival import KaplanMeier, kaplan_meier_figure
from bootwise.statistics.codings import with_categories_numbered
from bootwise.statistics.columns import Values
from bootwise.statistics.formulas import Call, call_of, gaps_of, is_summary, lacking, parse_statistic, usable
from bootwise.statistics.functions import SCHEME_HINTS
from bootwise.statistics.opaque import Probes
from bootwise.statistics.prepared import Prepared, cautions, possible_range
from bootwise.statistics.references import Operand, formula_reference, in_variances
from bootwise.statistics.samples import study_of_calls
from bootwise.statistics.summaries import SUMMARIES
from bootwise.tables.source import Source
from bootwise.tables.table import Table


@dataclass(frozen=True)
class Statistics(Estimator):
    """Each of `of` is an expression or, where the data have just its columns, a bare name such as "median"."""

    of: str | Sequence[str]

    kind = "stat"
    scheme_hints = SCHEME_HINTS
    takes_samples = True

    def __post_init__(self) -> None:
        self._read_options(listed, "of")

    def plan(self) -> dict[str, Any]:
        return {"of": list(self.of)}

    def study(self, request: Request) -> Study:
        study = self._study(request)
        with located("--of"):
            refuse_absent_texts(self._formulas(study.table).values(), study.table)
        return study

    def _study(self, request: Request) -> Study:
        selection = request.select(words_in(self._formulas(None).values()))
        calls = _calls(self._formulas(selection.table)).values()
        if request.grouping.independent:
            return study_of_calls(selection.table, request.grouping, calls)
        return request.study(usable(selection, calls))

    def fit(self, study: Study) -> "StatisticsFit":
        return StatisticsFit(self._formulas(study.table), study, self.of)

    def on_rows(self, data: Any) -> dict[str, float]:
        """The statistics as a plain function of a data set, which may be a resample that lacks some label."""
        fitted = self.fit(self._study(Request(Source(data), Grouping(ROW))))
        return {estimate.name: estimate.value for estimate in fitted.estimates}

    def _formulas(self, table: Table | None) -> dict[str, Node]:
        """Parse the statistics, by name. With no table, the bare names are passed over."""
        formulas: dict[str, Node] = {}
        named: dict[str, Node] = {}
        if not self.of:
            raise InputError('There is no statistic. Give one, such as --of "mean(x)".')
        for text in self.of:
            target, source = split_definition(text)
            with located(f"--of '{text[:60]}'"):
                if source.strip() in SUMMARIES:
                    if table is None:
                        continue
                    source = _of_every_column(source.strip(), table)
                if (target or text) in formulas:
                    raise InputError("Two statistics have this name. Rename or remove one.")
                formulas[target or text] = parse_statistic(source, named)
                if table is not None:
                    formulas[target or text] = with_categories_numbered(formulas[target or text], table)
                named |= {target: formulas[target]} if target else {}
        return formulas


class StatisticsFit(Fitted):
    """The statistics of one study. They are computed from the weights, so no row is copied."""

    batch_cells = 1_600_000

    def __init__(self, formulas: dict[str, Node], study: Study, texts: Sequence[str]) -> None:
        self.formulas, self.study, self.table = formulas, study, study.table
        self.calls = _calls(formulas)
        self.lacks = {node: lacking(call, self.table) for node, call in self.calls.items()}
        self.prepared = {node: self._prepare(node, {}) for node, call in self.calls.items() if not call.inner}
        self.used = [[part for part in walk([node]) if part in self.calls] for node in formulas.values()]
        self.title = f"Bootstrap of {listing(formulas, 3)}"
        self.procedure = f"The analysis estimated {listing(texts, 8)}."
        if any(lacks.any() for lacks in self.lacks.values()) and not study.design.grouping.independent:
            self.procedure += " Each statistic used the rows that had its own values."
        self.has_figures = bool(self._survival_curves)
        original = self.refit(Draws.original(study.design))
        self.estimates = [
            Estimate(
                key,
                value,
                reason,
                notes=self._notes(used),
                bounds=possible_range(formulas[key], self.prepared),
                is_spread=all(node.op in ("var", "sd", "cv") for node in used),
            )
            for key, value, reason, used in zip(
                formulas, original.valid_values()[0].tolist(), original.reasons[0].tolist(), self.used
            )
        ]

    def refit(self, draws: Draws) -> Ledger:
        values: dict[Node, np.ndarray] = {}
        reasons: dict[Node, np.ndarray] = {}
        for node in self.calls:
            if node in self.prepared:
                values[node], reasons[node] = self.prepared[node](draws)
            else:
                values[node], reasons[node] = self._one_by_one(node, draws, values)
        return Ledger.of(
            np.column_stack([evaluate(node, known=values) for node in self.formulas.values()]),
            np.column_stack([np.max([reasons[part] for part in used], axis=0) for used in self.used]),
        )

    def _prepare(self, node: Node, known: dict[Node, Any]) -> Prepared:
        return Prepared.of(self.calls[node], self.study, self.lacks[node], known)

    def _one_by_one(self, node: Node, draws: Draws, values: dict[Node, np.ndarray]) -> Values:
        parts = []
        for row in range(len(draws)):
            prepared = self._prepare(node, {inner: values[inner][row] for inner in self.calls[node].inner})
            parts.append(prepared(draws.one(row)))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def references(self, run: Distribution) -> list[Reference | None]:
        """A summary with another inside it has other columns in each replicate, so no theory of its own."""
        probes, parts, found = Probes(self, self.study.design, run), dict[Node, Operand](), []
        for k, (estimate, formula, used) in enumerate(zip(self.estimates, self.formulas.values(), self.used)):
            if estimate.reason != Reason.ok or not set(used) <= self.prepared.keys():
                found.append(probes.reference(k) if estimate.reason == Reason.ok else None)
                continue
            formula, own = in_variances(formula), {}
            for node in used:
                for op in {"sd": ["var"], "cv": ["var", "mean"]}.get(node.op, [node.op]):
                    summary, prepared = Node(op, *node.args), self.prepared[node]
                    if op != node.op:
                        prepared = replace(prepared, call=replace(prepared.call, op=op))
                    known = run.jackknife.of(k) if summary is formula else None
                    own[summary] = parts.setdefault(summary, Operand(prepared, self.table, known))
            found.append(formula_reference(formula, own, estimate.range))
        return found

    def figures(self, findings: Findings) -> list[Figure]:
        return self._survival_figure(self._survival_curves)

    def figures_of_groups(self, column: str, groups: Mapping[str, tuple[Any, Findings]]) -> list[Figure]:
        curves = {
            f"{column} {level}" + (f", {label}" if len(fit._survival_curves) > 1 else ""): curve
            for level, (fit, _) in groups.items()
            for label, curve in fit._survival_curves.items()
        }
        return self._survival_figure(curves)

    def _survival_figure(self, curves: Mapping[str, KaplanMeier]) -> list[Figure]:
        times = [call.columns[0] for call in self.calls.values() if SUMMARIES[call.op].outcome == "event"]
        return [kaplan_meier_figure(curves, ", ".join(dict.fromkeys(map(_in_words, times))))] if curves else []

    @cached_property
    def _survival_curves(self) -> dict[str, KaplanMeier]:
        """A curve for each subset and outcome that a survival statistic reads, named for what tells them apart."""
        found = {
            (own.call.test, *own.call.columns): own
            for own in self.prepared.values()
            if SUMMARIES[own.call.op].outcome == "event" and own.kept.any() and own.undefined_row is None
        }
        curves: dict[str, KaplanMeier] = {}
        for (test, *columns), own in found.items():
            words = [] if test is ONE else [_in_words(test)]
            words += [_in_words(node) for k, node in enumerate(columns, 1) if len({key[k] for key in found}) > 1]
            label = ", ".join(words) or "All"
            label += f" ({len(curves) + 1})" if label in curves else ""
            curves[label] = KaplanMeier(own.columns[0].x, own.columns[1].x)
        return curves

    def _notes(self, used: list[Node]) -> list[Note]:
        notes = list(dict.fromkeys(filter(None, map(self._note_on_missing, used))))
        for prepared in (self.prepared[node] for node in used if node in self.prepared):
            if prepared.undefined_row is not None:
                notes.append(
                    Note("statistics.undefined", op=prepared.call.op, place=self.table.place(prepared.undefined_row))
                )
            elif prepared.kept.any():
                notes += cautions(prepared.call, prepared.columns, prepared.value)
            if not len(prepared.columns[0].x) and prepared.call.test != ONE:
                labels = columns_read([prepared.call.test])[1]
                found = [Note("statistics.holds", column=n, labels=dict.fromkeys(self.table.labels(n))) for n in labels]
                notes.append(Note("statistics.empty_subset", op=prepared.call.op, columns=found))
        return notes

    def _note_on_missing(self, node: Node) -> Note | None:
        """Counts the rows that this summary goes without, though they stay in the study for another."""
        call, rows = self.calls[node], self.lacks[node]
        if rows.any() and not call.inner:
            rows = rows & (evaluate(call.test, self.table) != 0)
        if not rows.any() or self.study.design.grouping.independent:
            return None
        columns = [column for column, gaps in gaps_of([call], self.table).items() if gaps[rows].any()]
        used = Note("statistics.uses", rows=len(self.prepared[node].columns[0].x)) if node in self.prepared else ""
        return Note("statistics.leaves_out", op=call.op, rows=rows.sum(), columns=columns, used=used)


def _calls(formulas: dict[str, Node]) -> dict[Node, Call]:
    return {node: call_of(node) for node in walk(formulas.values()) if is_summary(node)}


def _of_every_column(summary: str, table: Table) -> str:
    if len(table.names) != SUMMARIES[summary].columns:
        raise InputError(f"The data have the columns {listing(table.names)}. Say which, as in {summary}(x).")
    return f"{summary}({', '.join(f'`{column}`' for column in table.names)})"


def _in_words(root: Node) -> str:
    """Write a short expression for a legend."""
    texts: dict[Node, str] = {}
    for node in walk([root]):
        parts = [f"({texts[arg]})" if arg.args and node.op not in ("and", "or") else texts[arg] for arg in node.args]
        if not node.args:
            texts[node] = f"{node.value:g}" if node.op == "number" else str(node.value)
        elif len(parts) == 2 and node.op not in ("min", "max"):
            texts[node] = f" {'=' if node.op == '==' else node.op} ".join(parts)[:200]
        else:
            texts[node] = f"{node.op}({', '.join(texts[arg] for arg in node.args)})"[:200]
    return texts[root]
