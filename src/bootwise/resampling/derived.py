"""Quantities that are computed from the results, replicate by replicate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bootwise.core.errors import InputError, located, suggestion
from bootwise.core.reasons import Reason
from bootwise.expressions.algebra import derivative
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node, leaves, name, number, substitute
from bootwise.expressions.parsing import parse, split_definition
from bootwise.resampling.capabilities import Modelled
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.asymptotic import Asymptotic
from bootwise.resampling.intervals.estimate import Estimate, Reading
from bootwise.resampling.ledger import Ledger


@dataclass(frozen=True, eq=False)
class Derived:
    """The user's --derive definitions. A derived quantity is invalid wherever a result that it uses is."""

    names: Sequence[str]
    """The estimator's own results."""
    definitions: dict[str, Node]

    @classmethod
    def read(cls, texts: Sequence[str], fitted: Fitted) -> "Derived":
        """Parse and check the definitions, each of which may use the results, the fixed values and those before it."""
        names = [estimate.name for estimate in fitted.estimates]
        fixed = fitted.fit.get("fixed", {}) if isinstance(fitted, Modelled) else {}
        known = {name(key): number(value) for key, value in fixed.items()}
        definitions: dict[str, Node] = {}
        for text in texts:
            with located(f"--derive '{text[:60]}'"):
                target, source = split_definition(text)
                if target is None or target in (*names, *fixed, *definitions):
                    raise InputError('Give the quantity a new name of its own, as in "half_life = log(2) / k".')
                node = substitute(parse(_quoted(source, [*names, *fixed])), known)
                if unknown := [used for used in leaves([node], "name") if used not in names]:
                    raise InputError(
                        f"'{unknown[0]}' is not a result. {suggestion(unknown[0], [*names, *definitions])}"
                    )
                evaluate(node, known={name(key): np.float64(1) for key in leaves([node], "name")})
                definitions[target] = known[name(target)] = node
        return cls(names, definitions)

    def estimates(self, fitted: Fitted) -> list[Estimate]:
        """The estimator's own, and then the derived ones, with asymptotic intervals by the delta method."""
        own = fitted.estimates
        values = np.array([[estimate.value for estimate in own]])
        ledger = self.extended(Ledger.of(values, np.array([estimate.reason for estimate in own])))
        found = list(own)
        covariance, model_covariance = (
            (fitted.covariance, fitted.model_covariance) if isinstance(fitted, Modelled) else (None, None)
        )
        for k, (target, node) in enumerate(self.definitions.items(), len(own)):
            used, value, asymptotic, pooled = self._used(node), float(ledger.values[0, k]), None, None
            if covariance is not None and used and (first := own[used[0]].asymptotic):
                asymptotic = Asymptotic.wald(value, self._error(node, values, covariance), first.freedom)
            if model_covariance is not None and used and (model := own[used[0]].pooled):
                se = self._error(node, values, model_covariance)
                pooled = (se, model[1]) if np.isfinite(se) else None
            estimate = Estimate(target, value, int(ledger.reasons[0, k]), asymptotic=asymptotic, pooled=pooled)
            estimate = replace(
                estimate, censored=any(own[i].censored for i in used), noisy=any(own[i].noisy for i in used)
            )
            if any(own[i].reading and np.isinf(own[i].value) for i in used):
                estimate = self._beyond_a_curve(estimate, node, own)
            found.append(self._selectable(estimate, node, own) if any(own[i].selectable for i in used) else estimate)
        return found

    def _beyond_a_curve(self, estimate: Estimate, node: Node, own: Sequence[Estimate]) -> Estimate:
        """An unknown beyond its curve has no number. Only a function of it alone that grows with it is known at all."""
        first, *others = self._used(node)
        if (reading := own[first].reading) and not others and np.isinf(estimate.value):
            nearest = reading.standards[own[first].value > 0]
            passed = float(self._values(node, np.full((1, len(own)), nearest))[0])
            return replace(estimate, reading=Reading([passed, passed]), notes=own[first].notes)
        note = "It rests on an unknown that is beyond the curve's range."
        return Estimate(estimate.name, np.nan, Reason.non_finite, notes=[note])

    @np.errstate(all="ignore")
    def _selectable(self, estimate: Estimate, node: Node, own: Sequence[Estimate]) -> Estimate:
        """A function of one effect of a search takes on that effect's floor, by the delta method."""
        first, *others = self._used(node)
        if not others and (included := own[first].included):
            values = np.full((1, len(own)), included[0])
            value, se = self._values(node, values)[0], self._error(node, values, np.eye(len(own)) * included[1] ** 2)
            if np.isfinite(value + se):
                return replace(estimate, selectable=True, included=(float(value), se, included[2]))
        note = "It follows from an effect that a search can set to zero. If that is weak, the interval is too narrow."
        return replace(estimate, selectable=True, notes=[note])

    @np.errstate(all="ignore")
    def _error(self, node: Node, values: np.ndarray, covariance: np.ndarray) -> float:
        used = self._used(node)
        slopes = self.slopes(node, values)[used]
        return float(np.sqrt(slopes @ covariance[np.ix_(used, used)] @ slopes))

    def slopes(self, node: Node, values: np.ndarray) -> np.ndarray:
        """Give a definition's derivative by each of the estimator's results, at one row of their values."""
        slopes = np.zeros(len(self.names))
        for i in self._used(node):
            slopes[i] = self._values(derivative(node, name(self.names[i])), values)[0]
        return slopes

    def extended(self, ledger: Ledger) -> Ledger:
        """Add a column to the ledger for each derived quantity."""
        if not self.definitions:
            return ledger
        nodes = self.definitions.values()
        values = np.column_stack([ledger.values, *(self._values(node, ledger.values) for node in nodes)])
        reasons = [ledger.reasons[:, self._used(node)].max(axis=1, initial=0) for node in nodes]
        return Ledger.of(values, np.column_stack([ledger.reasons, *reasons]), ledger.flags, **ledger.extras)

    def _used(self, node: Node) -> list[int]:
        return [self.names.index(used) for used in leaves([node], "name")]

    def _values(self, node: Node, values: np.ndarray) -> np.ndarray:
        known = {name(self.names[i]): np.ascontiguousarray(values[:, i]) for i in self._used(node)}
        return np.broadcast_to(evaluate(node, known=known), len(values))


def _quoted(source: str, names: Sequence[str]) -> str:
    """Put backticks round names such as var(eta_cl) and THETA(1), so that the user need not."""

    def replacement(match: re.Match[str]) -> str:
        tight = "".join(match[0].split())
        return next((f"`{key}`" for key in (tight, re.sub(r"[()]", "", tight)) if key in names), match[0])

    return re.sub(r"`[^`]*`|\w+\s*\([\w\s,]*\)", replacement, source)
