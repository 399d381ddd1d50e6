"""The models that a search may visit: the first, each one's neighbours at each stage, and each bound to the study."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import Any, get_args

import numpy as np

from bootwise.core.errors import InputError, counted, suggestion
from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Relation
from bootwise.nlme.data.validation import validate
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.formats.relations import with_relations
from bootwise.nlme.formats.spec_text import model_file_of
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.methods import MethodName
from bootwise.nlme.model.spec import Spec
from bootwise.nlme.model.structure import MAX_COMPARTMENTS, Absorption, Elimination, Error, Structure
from bootwise.pk.selection.fits import ModelCache, WrittenCandidate, prepared
from bootwise.pk.selection.structures.starts import guesses, tissue_orders
from bootwise.pk.selection.structures.study import Scales, with_modelled_durations
from bootwise.tables.table import Table

QUANTITIES = Structure(MAX_COMPARTMENTS, "transit", True, "both").quantities + ("dur",)
FEATURES: dict[str, Sequence[Any]] = {
    "compartments": range(1, MAX_COMPARTMENTS + 1),
    "absorption": get_args(Absorption),
    "lag": (False, True),
    "elimination": get_args(Elimination),
    "error": sorted(get_args(Error), key=lambda error: error != "combined"),
    "random": [quantity for quantity in QUANTITIES if quantity != "n"],
    "correlated": (False, True),
}
"""The values that each is tried at. The search begins with the first of them that is allowed."""
Allowed = Mapping[str, Sequence[Any]]
STAGES = (("compartments", "absorption", "variability", "correlation"), ("transit", "elimination"), ("covariates",))
"""The search goes back to the first group after any change, so the slow models are tried only beside a settled one."""
DATA = "final-data.csv"
_VARYING_AT_FIRST = ("cl", "vmax", "v", "ka", "dur")
_MOST_TRANSITS, _FAR = 100, 300


def word(value: Any) -> str:
    """A feature's value as the user writes it."""
    return str(value).lower()


def read_features(tries: Sequence[str]) -> dict[str, list[Any]]:
    """The values of each feature that --try names."""
    found: dict[str, list[Any]] = {}
    for text in tries:
        feature, _, listed = (part.strip().lower() for part in text.partition("="))
        if feature not in FEATURES:
            raise InputError(f"--try: '{feature[:40]}' is not a feature. {suggestion(feature, FEATURES)}")
        known, given = list(map(word, FEATURES[feature])), [each.strip() for each in listed.split(",")]
        for each in given:
            if each not in known:
                raise InputError(
                    f"--try: {feature} cannot be '{each[:40]}'. Give {feature}= and any of {', '.join(known)}."
                )
        given += map(word, found.get(feature, ()))
        found[feature] = [value for value in FEATURES[feature] if word(value) in given]
    return found


def described(model: Structure) -> str:
    """In words, which no other model has."""
    parts = [f"{model.compartments} compartment{'s' if model.compartments > 1 else ''}"]
    if model.absorption:
        parts.append(f"{model.absorption}{' with lag' if model.lag else ''}")
    parts += [f"{'linear and saturable' if model.elimination == 'both' else model.elimination} elimination"]
    blocks = [next(("+".join(own) for own in model.correlated if q in own), q) for q in model.random]
    parts += [f"{model.error} error", f"random {' '.join(dict.fromkeys(blocks))}"]
    return "; ".join([*parts, *(f"{quantity}~{column}" for quantity, column in model.covariates)])


def in_prose(model: Structure) -> str:
    """For a paper: what follows 'The model had'."""
    absorption = "sequential zero- and first-order" if model.absorption == "sequential" else model.absorption
    parts = [counted(model.compartments, "compartment")]
    parts += [f"{absorption} absorption{' with a lag' if model.lag else ''}"] if absorption else []
    parts += [f"{'linear and saturable' if model.elimination == 'both' else model.elimination} elimination"]
    return f"{', '.join(parts)} and {model.error} residual error"


@dataclass(frozen=True, eq=False)
class ModelSpace(ModelCache[Structure]):
    table: Table
    allowed: Allowed
    relations: Mapping[str, Relation]
    """For each column that is tried, its relation to the volume, which stands for that to any quantity."""
    method: MethodName | None = None

    def by(self, method: MethodName | None) -> "ModelSpace":
        return self if method == self.method else replace(self, method=method)

    @cached_property
    def scales(self) -> Scales:
        return Scales.of(self.records)

    @cached_property
    def records(self) -> Records:
        return Records(self.table)

    @cached_property
    def has_zeros(self) -> bool:
        """Whether a concentration is zero or less, and is not marked as censored."""
        return bool(((self.records.measured <= 0) & (self.records.censoring == 0)).any())

    @property
    def least_error(self) -> float:
        """A zero stands for anything under the least value. Predicted exactly, it would draw the error to nothing."""
        return _rounded(self.scales.least / 4) if self.has_zeros else 0.0

    @cached_property
    def first(self) -> Structure:
        features: dict[str, Any] = {
            key: self.allowed[key][0] for key in FEATURES if key not in ("random", "correlated")
        }
        model = replace(Structure(**features), error=self.errors[0])
        possible = [q for q in model.quantities if q in self.allowed["random"]]
        usual = [q for q in possible if q in _VARYING_AT_FIRST and not (q == "dur" and "ka" in possible)]
        if not possible:
            raise InputError(f"--try random= names none of {', '.join(model.quantities)}, which the first model has.")
        return model.edited(random=tuple(usual or possible))

    @cached_property
    def errors(self) -> list[Error]:
        """A zero has no logarithm, and under a proportional error it would have an infinite likelihood."""
        found = [error for error in self.allowed["error"] if not self.has_zeros or error in ("additive", "combined")]
        if not found:
            raise InputError(
                'A concentration is zero or less, which only an additive or a combined error allows. Give --where "DV '
                '> 0", or mark such samples as censored with CENS.'
            )
        return found

    def neighbours(self, model: Structure, stage: str) -> list[Structure]:
        edits: dict[str, Callable[[Structure], Iterator[Structure]]] = {
            "compartments": self._compartments,
            "absorption": lambda own: (each for each in self._absorption(own) if each.absorption != "transit"),
            "transit": lambda own: (each for each in self._absorption(own) if each.absorption == "transit"),
            "elimination": lambda own: (own.edited(elimination=each) for each in self.allowed["elimination"]),
            "variability": self._variability,
            "correlation": self._correlation,
            "covariates": self._covariates,
        }
        allowed = self.allowed["random"]
        found = (each.edited(random=tuple(q for q in each.random if q in allowed)) for each in edits[stage](model))
        return [each for each in dict.fromkeys(found) if each != model and each.random]

    def _compartments(self, model: Structure) -> Iterator[Structure]:
        counts = self.allowed["compartments"]
        at = counts.index(model.compartments)
        for count in [*counts[max(at - 1, 0) : at], *counts[at + 1 : at + 2]]:
            yield from (model.with_tissues(order)[0] for order in tissue_orders(model, count))

    def _absorption(self, model: Structure) -> Iterator[Structure]:
        """A transit is itself a delay, so it has a lag only where every model must."""
        for absorption, lag in product(self.allowed["absorption"], self.allowed["lag"]):
            if absorption != "transit" or lag == self.allowed["lag"][0]:
                yield model.edited(absorption=absorption, lag=lag)

    def _variability(self, model: Structure) -> Iterator[Structure]:
        yield from (model.edited(random=tuple({*model.random} ^ {quantity})) for quantity in model.quantities)
        yield from (model.edited(error=error) for error in self.errors)

    def _correlation(self, model: Structure) -> Iterator[Structure]:
        """Two blocks join, or one effect leaves its block."""
        together = {quantity for block in model.correlated for quantity in block}
        blocks = [*model.correlated, *((quantity,) for quantity in model.random if quantity not in together)]
        for one, other in combinations(blocks, 2) if True in self.allowed["correlated"] else ():
            yield model.edited(correlated=(one + other, *(block for block in blocks if block not in (one, other))))
        for leaving in (quantity for quantity in model.random if quantity in together):
            yield model.edited(correlated=tuple(tuple(q for q in block if q != leaving) for block in blocks))

    def _covariates(self, model: Structure) -> Iterator[Structure]:
        """They may act on the clearance, on the volume, and on whatever varies between subjects."""
        quantities = [q for q in model.quantities if q in (*model.random, model.quantities[0], "v")]
        for pair in (*product(quantities, self.relations), *model.covariates):
            yield model.edited(covariates=tuple({*model.covariates} ^ {pair}))

    def spec(self, model: Structure) -> Spec:
        """The bounds stop a value that is running off, far beyond where the data can tell it."""
        scales, spec = self.scales, model.spec(guesses(self.scales))
        lower = {"tvkm": scales.low / _FAR, "add_sd": self.least_error}
        upper = {"tvkm": _FAR * scales.high, "tvka": _FAR / scales.early, "tvn": _MOST_TRANSITS}
        bounded = [
            replace(p, lower=_rounded(lower.get(p.name, 0)), upper=_rounded(upper.get(p.name, p.upper)))
            for p in spec.parameters
        ]
        return replace(spec, parameters=tuple(bounded))

    def relations_of(self, model: Structure) -> list[Relation]:
        return [self.relations[column].on(quantity) for quantity, column in model.covariates]

    @cached_property
    def terms(self) -> dict[str, np.ndarray]:
        """What each effect multiplies at each observation, by the part of its name that follows the quantity's."""
        return {
            p.name.removeprefix(relation.variable): term[self.records.observed]
            for relation in self.relations.values()
            for p, term in zip(relation.parameters, relation.terms(self.records))
        }

    def parameters_of(self, model: Structure) -> list[str]:
        """The names of its results, with no need to compile it."""
        names = [*(f"tv{quantity}" for quantity in model.quantities), *model.errors]
        names += [p.name for relation in self.relations_of(model) for p in relation.parameters]
        names += [f"var(eta_{quantity})" for quantity in model.random]
        return names + [f"cov(eta_{a},eta_{b})" for block in model.correlated for a, b in combinations(block, 2)]

    def table_for(self, model: Structure) -> Table:
        return self._infused if model.infused else self.table

    @cached_property
    def _infused(self) -> Table:
        return with_modelled_durations(self.table)

    def _candidate(self, state: Structure) -> WrittenCandidate[Structure]:
        head = [
            'title = "The final model"',
            f'data = "{DATA}"',
            *([f'method = "{self.method}"'] if self.method else []),
        ]
        related = with_relations(ModelText.of(model_file_of(self.spec(state), head)), self.relations_of(state))
        problem = bind(related.text.model, Records(self.table_for(state)), None)
        results = {own: name for name, own in related.names.items()}
        return WrittenCandidate(
            state, prepared(problem), [results.get(n, n) for n in problem.layout.names], related.text
        )

    def check(self) -> None:
        """Refuse data that the models cannot take."""
        first = model_file_of(self.first.spec(dict.fromkeys([*QUANTITIES, *self.first.errors], 1.0)), [])
        validate(ModelText.of(first).model, Records(self.table_for(self.first)))


def _rounded(bound: float) -> float:
    return float(f"{bound:.2g}")
