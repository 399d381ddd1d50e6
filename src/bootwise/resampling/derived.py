"""Quantities that are computed from the results, replicate by replicate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bootwise.core.errors import InputError, located, suggestion
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.expressions.algebra import derivative
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node, leaves, name, number, substitute
from bootwise.expressions.parser import parse, split_definition
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.distribution import Distribution, Following
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import Ledger


@dataclass(frozen=True, eq=False)
class Derived:
    """The user's --derive definitions. A derived quantity is invalid wherever a result that it uses is."""

    names: Sequence[str]
    """The estimator's own results."""
    definitions: dict[str, Node]

    @classmethod
    def read(cls, texts: Sequence[str], names: Sequence[str], fixed: Mapping[str, float]) -> "Derived":
        """Parse and check the definitions, each of which may use the results, the fixed values and those before it."""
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
        found, covariance = list(own), fitted.covariance
        for k, (target, node) in enumerate(self.definitions.items(), len(own)):
            used = [own[i] for i in self._used(node)]
            estimate = Estimate(
                target,
                float(ledger.values[0, k]),
                int(ledger.reasons[0, k]),
                is_spread=len(used) == 1 and used[0].is_spread,
                selectable=any(each.selectable for each in used),
                noisy=any(each.noisy for each in used),
            )
            if np.isnan(estimate.value) and any(each.approach for each in used):
                estimate = self._in_the_limit(estimate, node, own)
            if covariance is not None and used and (first := used[0].asymptotic):
                se = self._error(node, values, covariance)
                estimate = replace(estimate, asymptotic=Asymptotic.wald(estimate.value, se, first.freedom))
            if estimate.selectable and len(used) > 1:
                estimate = replace(estimate, notes=[Note("resampling.selected")])
            if any(each.standards and np.isinf(each.value) for each in used):
                estimate = self._beyond_a_curve(estimate, node, used)
            found.append(estimate)
        return found

    def references(self, fitted: Fitted, run: Distribution) -> list[Reference | Following | None]:
        """The estimator's own, and then the derived ones'."""
        found: list[Reference | Following | None] = [*fitted.references(run), *[None] * len(self.definitions)]
        for k in range(len(self.names), len(found)):
            found[k] = self.reference(k, fitted, replace(run, references=found))
        return found

    def reference(self, result: int, fitted: Fitted, run: Distribution) -> Reference | Following | None:
        """Give a derived quantity's reference, or the one result that it follows, which may be derived too."""
        definitions, own = list(self.definitions.values()), len(self.names)
        formula = definitions[result - own]
        if run.estimates[result].reason != Reason.ok or not self._used(formula):
            return None
        for k in self._used(formula):
            if (offset := run.estimates[k].exponential_of) is not None:
                formula = substitute(formula, {name(self.names[k]): Node("exp", name(self.names[k + offset]))})
        if len(used := self._used(formula)) == 1:
            return Following(used[0], formula)
        for k, earlier in enumerate(definitions[: result - own], own):
            outer = substitute(definitions[result - own], {earlier: name("")})
            if leaves([outer], "name") == [""]:
                return Following(k, outer)
        return fitted.reference_of(formula, {name(self.names[k]): k for k in used}, run)

    def _in_the_limit(self, estimate: Estimate, node: Node, own: Sequence[Estimate]) -> Estimate:
        """A formula of values that run off together, such as vmax / km, may settle all the same."""
        near, far = self._values(node, np.array([each.approach or [each.value] * 2 for each in own]).T).tolist()
        return replace(estimate, value=far, reason=Reason.ok) if abs(far - near) < 0.01 * abs(far) else estimate

    def _beyond_a_curve(self, estimate: Estimate, node: Node, used: Sequence[Estimate]) -> Estimate:
        """An unknown beyond its curve has no number. Only a function of it alone that grows with it is known at all."""
        first, *others = used
        if first.standards and not others and np.isinf(estimate.value):
            nearest = first.standards[first.value > 0]
            passed = float(self._values(node, np.full((1, len(self.names)), nearest))[0])
            return replace(estimate, standards=[passed, passed], notes=first.notes)
        return Estimate(estimate.name, np.nan, Reason.non_finite, notes=[Note("resampling.beyond_curve")])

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
