"""The table of a PK model's parameters, with its covariate equations, as a paper gives it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bootwise.core.errors import counted
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, is_model_value, leaves, walk
from bootwise.nlme.model.definition import Block, Model, eta, theta
from bootwise.nlme.model.roles import is_lognormal
from bootwise.pk.checks.words import in_words
from bootwise.pk.estimator import PKModel
from bootwise.pk.fitted import PKFit
from bootwise.pk.selection.fitted import SelectionFit
from bootwise.pk.selection.structures.space import in_prose
from bootwise.pk.summary import METHOD_NAMES
from bootwise.report.view import has_failed
from bootwise.tools.table.contents import ESTIMATE, INTERVAL, MEDIAN, NAIVE, RSE, Contents, TableEntry
from bootwise.tools.table.formulas import written
from bootwise.tools.table.layout import RunTable
from bootwise.tools.table.pk.correlations import correlate
from bootwise.tools.table.pk.residual import ResidualError
from bootwise.tools.table.pk.roles import Roles
from bootwise.tools.table.pk.searches import search_notes
from bootwise.tools.table.pk.symbols import symbol_of

_FIXED, _EFFECTS, _RESIDUAL = "Fixed effects", "Covariate effects", "Residual variability"
_SUBJECTS, _OCCASIONS = "Between-subject variability", "Between-occasion variability"
_ORDER = (_FIXED, _EFFECTS, _SUBJECTS, _OCCASIONS, _RESIDUAL)
_SHRINKAGE = "Shrinkage (%)"
_ERRORS = {
    "additive": ("Additive error", "SD"),
    "proportional": ("Proportional error", "CV"),
    "log": ("Log-scale error", "SD"),
}


def contents(fitted: PKFit | SelectionFit, table: RunTable) -> Contents:
    if isinstance(fitted, PKFit):
        estimator = table.result.analysis.plan.estimator
        assert isinstance(estimator, PKModel)
        return _Parameters(table, fitted, estimator, {}).contents()
    names = dict(zip((estimate.name for estimate in fitted.chosen.estimates), fitted.chosen_names))
    own = _Parameters(table, fitted.chosen, fitted.final_model, names)
    found = own.contents()
    structure = [f"The model had {in_prose(fitted.final.state)}."] if "search" in table.summary else []
    notes = [*structure, *found.notes, *search_notes(table.summary, own.symbol)]
    others = [name for name in fitted.searched if name not in fitted.chosen_names]
    title = found.title if "selection" in table.summary else "Population parameter estimates of the final model"
    return replace(found, title=title, columns=(ESTIMATE, RSE, INTERVAL, NAIVE), notes=notes, left_out=others)


@dataclass(eq=False)
class _Parameters:
    table: RunTable
    fitted: PKFit
    source: PKModel
    names: dict[str, str]
    """The run's name for each estimate, where that is not the model's."""
    meanings: dict[str, str] = field(default_factory=dict)
    """Of the symbols that have been used."""

    def contents(self) -> Contents:
        problem, fit = self.fitted.problem, self.table.summary["fit"]
        spreads = [entry for block in self._model.omega for entry in self._random(block)]
        errors = [entry for block in self._model.sigma for entry in self._errors(block)]
        entries = sorted([*self._thetas.values(), *spreads, *errors], key=lambda entry: _ORDER.index(entry.section))
        equations = list(self._equations())
        if any(entry.unit == "%" for entry in entries):
            self.meanings["CV"] = "coefficient of variation"
        if any("SD" in entry.label.split() for entry in entries):
            self.meanings["SD"] = "standard deviation"
        return Contents(
            "Population parameter estimates" + (f": {self.fitted.title}" if self._has_a_caption else ""),
            "Parameter",
            _told_apart(entries),
            (ESTIMATE, RSE, MEDIAN, INTERVAL),
            notes=[] if has_failed(fit) else list(self._notes(entries, equations)),
            abbreviations=self.meanings,
            equations=equations,
            sample=f"{counted(len(problem.responses), 'observation')} from {counted(problem.subjects, 'subject')}",
        )

    def symbol(self, name: str) -> str:
        """The meanings are those of a model with compartments."""
        name = re.sub(r"(?i)^tv_?(?=[a-z])", "", name) if name in self._roles.quantities else name
        symbol, meaning = symbol_of(name, self._is_oral)
        if meaning and self._model.compartments:
            self.meanings[symbol] = meaning
        return symbol if self._model.compartments or not meaning else name

    @property
    def _has_a_caption(self) -> bool:
        """A stream's $PROBLEM is a modeller's note, and a file's name stands in where there is no title."""
        return not self.source.stream and self.fitted.title != self.source.model.path.stem

    @cached_property
    def _model(self) -> Model:
        return self.source.form

    @cached_property
    def _roles(self) -> Roles:
        units = {**self._model.units, **self.table.result.settings.unit_of}
        return Roles(self._model, self.fitted.problem.records, units)

    @cached_property
    def _values(self) -> dict[Node, float]:
        found = self.fitted.found.estimates
        values = {theta(k): found.get(each.name, each.start) for k, each in enumerate(self._model.parameters)}
        for block in (block for block in self._model.sigma if block.fixed):
            for copy in block.effects:
                values |= {Node("sigma", value=(i, i)): block.start[k, k] ** 0.5 for k, i in enumerate(copy)}
        return values

    @cached_property
    def _residual(self) -> ResidualError:
        return ResidualError(self.fitted.problem, self._values, self._roles.covariates)

    @cached_property
    def _is_oral(self) -> bool:
        """Whether every dose is absorbed, with a bioavailability that the model takes as 1."""
        problem = self.fitted.problem
        model, records = problem.model, problem.records
        names = {name.lower().removeprefix("tv") for name in (*model.variables, *problem.layout.names)}
        if not model.compartments or "ka" not in names:
            return False
        places = records.compartment(model)
        for k in np.unique(places[records.dosed]).tolist():
            part = model.compartments[k]
            if k in leaves([model.observation.mean], "amount") or leaves([part.slope], "amount") != [k]:
                return False
            known = {node: self._values.get(node, 0.0) for node in walk([part.bioavailability]) if is_model_value(node)}
            shares = evaluate_by_row(part.bioavailability, records, known)[records.dosed & (places == k)]
            if not np.isin(shares, (0, 1)).any():  # it is 0 for a dose that a transit delivers
                return False
        return bool(records.dosed.any())

    def _name(self, name: str) -> str:
        return self.names.get(name, name)

    def _given(self, label: str | None) -> str:
        """A model file's label is meant for a table. A stream's comment, or a search's mark, is only a last resort."""
        return "" if label is None or self.source.stream or "~" in label else label

    @cached_property
    def _thetas(self) -> dict[int, TableEntry]:
        found, used = {}, leaves(self._model.roots(), "theta")
        for k, parameter in enumerate(self._model.parameters):
            if parameter.fixed and k not in used:
                continue
            given, fixed = self._given(parameter.label), parameter.start if parameter.fixed else None
            if self.source.stream:
                label = _without_marks(parameter.label, k)
            else:
                label = self.symbol(re.sub(r"^tv_?(?=.)", "", parameter.name)).replace("_", " ")
            entry = TableEntry(self._name(parameter.name), given or label, _FIXED, unit=parameter.unit, fixed=fixed)
            is_error = k in self._residual.parameters
            found[k] = self._as_error(entry, theta(k), given) if is_error else self._role(entry, k, given)
        return found

    def _role(self, entry: TableEntry, k: int, given: str) -> TableEntry:
        """`given` is its user's label. That is of the parameter as it is, which is then not back-transformed."""
        if theta(k) in self._model.mixture:
            return replace(entry, label=given or f"Share of subpopulation {self._model.mixture.index(theta(k)) + 1}")
        typical = self._roles.typical.get(k)
        if slopes := [] if typical else self._roles.slopes(k):
            on, causes = _and(self.symbol(each.quantity) for each in slopes), _and(each.cause for each in slopes)
            form = slopes[0].form if len({each.form for each in slopes}) == 1 else ""
            own = form or self._roles.alias(k) or entry.label or f"θ{k + 1}"
            return replace(entry, label=given or f"{causes} on {on}, {own}", section=_EFFECTS)
        if typical is None:
            holders = _and(map(self.symbol, self._roles.holders(theta(k))))
            return replace(entry, label=entry.label or f"θ{k + 1}" + (f" in {holders}" if holders else ""))
        symbol, link = self.symbol(typical.quantity), "identity" if given else typical.link
        label = symbol + "".join(f" per unit of {column}" for column in typical.per)
        label += f" where {typical.whose}" if typical.whose else ""
        if given:
            says_all = link != typical.link or symbol.casefold() in re.findall(r"[\w/]+", given.casefold())
            label = given if says_all else f"{given}, {label}"
        unit = entry.unit or (None if typical.per or link != typical.link else self._roles.units.get(typical.quantity))
        return replace(entry, label=label, link=link, unit=unit)

    def _as_error(self, entry: TableEntry, leaf: Node, given: str = "") -> TableEntry:
        """An error is shown as an SD, or a CV. A stream's SIGMA is a variance, though its leaf is the SD."""
        term, is_sigma = self._residual.term(leaf), leaf.op == "sigma"
        entry = replace(entry, section=_RESIDUAL, link="sqrt" if is_sigma else "identity")
        if term is None or term.is_variance and is_sigma:
            label = f"{entry.label or f'ε{leaf.value[0] + 1}'}, SD" if is_sigma else entry.label or f"θ{leaf.value + 1}"
            return replace(entry, label=label)
        kind, measure = _ERRORS[term.kind]
        label = given or kind + (f" where {term.whose}" if term.whose else "")
        entry = replace(entry, label=f"{label}, {measure}", factor=math.copysign(1, self._values.get(leaf, 1)), least=0)
        if term.is_variance:
            entry = replace(entry, link="sqrt", unit=None)
        if term.kind == "proportional":
            return replace(entry, factor=100 * entry.factor, unit="%")
        return replace(entry, unit=None if term.kind == "log" else entry.unit or term.unit)

    def _errors(self, block: Block) -> Iterator[TableEntry]:
        """An error whose variance is fixed at 1 only carries an SD that other parameters give."""
        labels = {}
        for i, k in enumerate(block.effects[0]):
            name, fixed = block.names[i, i], block.start[i, i] if block.fixed else None
            if fixed not in (0, 1):
                entry = TableEntry(self._name(name), _without_marks(block.labels.get(name), k), fixed=fixed)
                yield (entry := self._as_error(entry, Node("sigma", value=(k, k))))
                labels[i] = entry.label.rpartition(", ")[0].lower()
        yield from self._correlations(block, labels, _RESIDUAL)

    def _random(self, block: Block) -> Iterator[TableEntry]:
        section, labels = _OCCASIONS if block.per or len(block.effects) > 1 else _SUBJECTS, {}
        shrinkage = self.table.summary["fit"]["shrinkage"]
        for i, k in enumerate(block.effects[0]):
            name, fixed = block.names[i, i], block.start[i, i] if block.fixed else None
            if fixed == 0:
                continue
            labels[i] = self._given(block.labels.get(name)) or self._varying(k, block.labels.get(name))
            shares = [shrinkage.get(self._model.effect_names[copy[i]]) for copy in block.effects]
            more = {_SHRINKAGE: ", ".join(f"{round(100 * share)}" for share in shares if share is not None)}
            entry = TableEntry(self._name(name), "", section, link="sqrt", fixed=fixed, more=more)
            entry = replace(entry, mention=f"{section.lower()} in {labels[i]}")
            if is_lognormal(self._model, k):
                yield replace(entry, label=f"{labels[i]}, CV", unit="%", factor=100)
            else:
                yield replace(entry, label=f"{labels[i]}, SD of η")
        yield from self._correlations(block, labels, section)

    def _varying(self, k: int, comment: str | None) -> str:
        """What a random effect acts on."""
        model, observation = self._model, self._model.observation
        if k in leaves([observation.variance], "eta") and k not in leaves([*model.dynamics(), observation.mean], "eta"):
            return "Residual error"
        own = _without_marks(comment, k) if self.source.stream else re.sub("^eta_?", "", model.effect_names[k])
        own = own if own.strip("0123456789") else f"η{k + 1}"
        holders = self._roles.holders(eta(k))
        occasional = any(k in block.effects[0] and len(block.effects) > 1 for block in model.omega)
        whose = self._roles.whose(eta(k), holders[0]) if len(holders) == 1 and not occasional else ""
        return (_and(map(self.symbol, holders)) or self.symbol(own)) + (f" where {whose}" if whose else "")

    def _correlations(self, block: Block, labels: dict[int, str], section: str) -> Iterator[TableEntry]:
        for (i, j), name in block.names.items():
            if i != j and {i, j} <= labels.keys() and (block.start[i, j] or not block.fixed):
                entry = TableEntry(self._name(name), f"Correlation of {labels[j]} and {labels[i]}", section, decimals=2)
                if block.fixed:
                    given = block.start[i, j] / math.sqrt(block.start[i, i] * block.start[j, j])
                    entry = replace(entry, fixed=round(given, 2))
                else:
                    own = [name, block.names[j, j], block.names[i, i]]
                    correlate(self.table, self.fitted, own, list(map(self._name, own)))
                yield entry

    def _equations(self) -> Iterator[str]:
        if has_failed(self.table.summary["fit"]):
            return
        results, spelled = self.table.results, dict[Node, str]()
        for k, entry in self._thetas.items():
            spelled[theta(k)] = results.estimate(replace(entry, link="identity", factor=1))
            if entry.link in ("exp", "expit"):
                spelled[Node(entry.link, theta(k))] = results.estimate(entry)

        def spelling(node: Node) -> str | None:
            symbol = self.symbol(node.value) if node.op == "quantity" else None
            return f"({symbol})" if symbol and "/" in symbol else symbol or spelled.get(node)

        unexplained = {
            k for k, entry in self._thetas.items() if k not in self._roles.typical and entry.section != _RESIDUAL
        }
        for quantity, node in self._roles.equations(unexplained):
            own = [each.references for each in self._roles.typical.values() if each.quantity == quantity]
            references = dict.fromkeys(text for each in own for text in each or ()) if None not in own else {}
            reference = f". Reference: {'; '.join(references)}." if references else ""
            yield f"{self.symbol(quantity)} = {written(node, spelling)}{reference}"

    def _notes(self, entries: Sequence[TableEntry], equations: Sequence[str]) -> Iterator[str]:
        fit = self.table.summary["fit"]
        if equations:
            yield "The equations give typical values, at random effects of zero."
        if any("[" in equation for equation in equations):
            yield "A test in square brackets is 1 if it holds, and otherwise 0."
        said = " ".join(equations)
        read = [column for column in self._roles.acting if not re.search(rf"(?<!\w){re.escape(column)}(?!\w)", said)]
        if read:
            yield f"The model also depends on {', '.join(read)}."
        if any(entry.link in ("exp", "expit") for entry in entries):
            yield "Values that were estimated as logarithms or logits are back-transformed."
        if any(entry.factor == 100 and entry.section != _RESIDUAL for entry in entries):
            yield "The CV of a log-normal random effect η is 100 ω, where ω² is its variance."
        if shrinkage := "".join(entry.more.get(_SHRINKAGE, "") for entry in entries):
            yield f"Shrinkage is 1 − SD(η)/ω{', by occasion' if ',' in shrinkage else ''}."
        if (share := fit["shrinkage"].get("residual")) is not None:
            yield f"Residual shrinkage, 1 − SD(IWRES), was {round(100 * share)}%."
            self.meanings["IWRES"] = "individual weighted residual"
        how = "evaluated at the given values" if fit.get("evaluated_only") else "fitted"
        condition = f"; condition number {number:,.0f}" if (number := fit.get("condition_number")) else ""
        priors = ", with priors" if fit.get("priors") else ""
        objective = f"objective function value {fit['ofv']:.2f}{condition}"
        yield f"The model was {how} by {METHOD_NAMES[fit['method']]}{priors} ({objective})."


def _without_marks(comment: str | None, index: int) -> str:
    """A stream's comment on a value, less what stands beside the name, as in '6 POP_CL ()' or 'CL (TH6)'."""
    number = rf"(?:th(?:eta)?|om(?:ega)?|sig(?:ma)?)? ?{index + 1}(?![0-9])"
    text = re.sub(rf"(?i)^(?:{number}[.:]?)?\s*(?:pop_)?|\s*\((?:{number})?\)$", "", comment or "").strip("[] ")
    return re.sub(r"^(\w+) ?~ ?(\w+)$", r"\2 on \1", text)


def _and(words: Iterable[str]) -> str:
    return in_words(dict.fromkeys(words))


def _told_apart(entries: Sequence[TableEntry]) -> list[TableEntry]:
    """Rows that would read alike are numbered."""
    counts, seen, found = Counter((e.section, e.label) for e in entries), Counter[tuple[str, str]](), []
    for entry in entries:
        seen[key := (entry.section, entry.label)] += 1
        found.append(replace(entry, label=f"{entry.label} [{seen[key]}]") if counts[key] > 1 else entry)
    return found
