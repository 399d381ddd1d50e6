"""Groups that share some parameters, as one least-squares problem. The rest are named LEVEL:NAME."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bootwise.core.errors import InputError, counted, suggestion
from bootwise.core.reasons import Reason
from bootwise.curves.least_squares import LeastSquares
from bootwise.curves.search import CurveSolution, best_fit
from bootwise.curves.shapes import MAX_PARAMETERS, Expression, Shape, parameter
from bootwise.expressions.nodes import Node, name, substitute
from bootwise.tables.table import Table, natural


@dataclass(frozen=True, eq=False)
class SharedParameters:
    """Which of a curve's parameters the groups of a column have in common."""

    shape: Expression
    shared: np.ndarray
    by: str
    levels: Sequence[str]

    @classmethod
    def of(cls, shape: Shape, share: Sequence[str], by: str, table: Table) -> "SharedParameters":
        if not isinstance(shape, Expression):
            raise InputError(
                "--share needs a curve that can be compiled, and this function cannot. Write it as a formula."
            )
        if unknown := [key for key in share if key not in shape.parameters]:
            hint = "Repeat --share for each one." if "," in unknown[0] else suggestion(unknown[0], shape.parameters)
            raise InputError(f"--share names '{unknown[0]}', which is not a parameter. {hint}")
        if by in shape.predictors:
            raise InputError(f"The formula reads {by}, which is also the column of --by. Take it out of one of them.")
        levels = sorted(set(table.labels(by)), key=natural)
        sharing = cls(shape, np.isin(shape.parameters, share), by, levels)
        if (count := sharing.places.max() + 1) > MAX_PARAMETERS:
            raise InputError(
                f"With --share, the {counted(len(levels), 'group')} are one fit of {count:,} parameters, and the limit "
                f"is {MAX_PARAMETERS}. Choose fewer groups with --where, or give the common value with --fix."
            )
        return sharing

    @property
    def places(self) -> np.ndarray:
        """Where each group's parameters lie among all, with a row for each group. The shared ones come last."""
        own, groups = np.count_nonzero(~self.shared), len(self.levels)
        places = np.empty((groups, len(self.shared)), int)
        places[:, ~self.shared] = np.arange(groups * own).reshape(groups, own)
        places[:, self.shared] = groups * own + np.arange(len(self.shared) - own)
        return places

    @property
    def names(self) -> list[str]:
        pairs = list(zip(self.shape.parameters, self.shared))
        names = [[plain if shared else f"{level}:{plain}" for plain, shared in pairs] for level in self.levels]
        return list(self.joined(np.array(names, dtype=object)))

    def joined(self, values: np.ndarray) -> np.ndarray:
        """Lay out one row of parameters, or a row for each group, as those of the joint fit."""
        found = np.empty(self.places.max() + 1, values.dtype)
        found[self.places] = values
        return found

    def joint(self, pooled: LeastSquares) -> LeastSquares:
        """Give the problem in which each row takes its own group's parameters."""
        chosen = {parameter(k): self._by_group(places) for k, places in enumerate(self.places.T.tolist())}
        shape = Expression(
            self.names,
            [self.by, *self.shape.predictors],
            substitute(self.shape.node, chosen),
            of_dose=self.shape.of_dose,
        )
        bounds = map(self.joined, (pooled.lower, pooled.upper))
        return LeastSquares(shape, pooled.table, pooled.responses, pooled.weights, *bounds)

    def best_fit(self, pooled: LeastSquares, start: np.ndarray) -> tuple[LeastSquares, CurveSolution]:
        """Start the shared values at the median of the groups' own, and again at those of one curve for all."""
        joint, groups, whole = self.joint(pooled), self._groups(pooled), best_fit(pooled, start)
        alone = [best_fit(group, start) for group in groups.values() if group.freedom > 0]
        valid = [solution.x for solution in alone if solution.reason == Reason.ok]
        starts = [self.joined(whole.x)]
        for common in [np.median(valid, axis=0), whole.x] if valid else [whole.x]:
            own = [solution.x for solution in self._given(groups, common, start).values()]
            starts.append(self.joined(np.array(own)))
        fits = joint.solve(np.array(starts), 1e-18, 3000)
        lowest = np.nan_to_num(fits.rss, nan=np.inf)
        best = np.lexsort((lowest, fits.reasons != Reason.ok, lowest > lowest.min() * (1 + 4 / joint.freedom)))[0]
        return joint, CurveSolution(fits.x[best], fits.rss[best], fits.reasons[best])

    def unfit(self, pooled: LeastSquares, ended: CurveSolution, start: np.ndarray) -> list[str]:
        """Find the groups whose own parameters have no valid fit, even with the shared ones given."""
        found = self._given(self._groups(pooled), ended.x[self.places[0]], start)
        return [level for level, solution in found.items() if solution.reason != Reason.ok]

    def _given(
        self, groups: Mapping[str, LeastSquares], common: np.ndarray, start: np.ndarray
    ) -> dict[str, CurveSolution]:
        """Fit each group's own parameters, with the shared ones held at those of `common`."""
        return {
            level: best_fit(replace(group, held=self.shared), np.where(self.shared, common, start))
            for level, group in groups.items()
        }

    def _groups(self, pooled: LeastSquares) -> dict[str, LeastSquares]:
        labels = pooled.table.labels(self.by)
        return {level: pooled.take(np.flatnonzero(labels == level)) for level in self.levels}

    def _by_group(self, places: Sequence[int]) -> Node:
        chosen = parameter(places[-1])
        for level, place in zip(self.levels, places):
            if place != places[-1]:
                chosen = Node("if", _is(self.by, level), parameter(place), chosen)
        return chosen


def within(joint: Shape, by: str | None, level: str) -> Shape:
    """Give one group's curve, as a function of all the joint fit's parameters."""
    if by is None or not isinstance(joint, Expression):
        return joint

    def build(op: str, *arguments: Node) -> Node:
        if op == "if" and name(by) in arguments[0].args:
            return arguments[1 if arguments[0] is _is(by, level) else 2]
        return Node(op, *arguments)

    return replace(joint, predictors=joint.predictors[1:], node=substitute(joint.node, {}, build))


def _is(by: str, level: str) -> Node:
    return Node("==", name(by), Node("text", value=level))
