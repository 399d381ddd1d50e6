"""Cox's proportional hazards, with Efron's ties: its risk sets, its baseline hazard and the test of its assumption."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from bootwise.core.groups import Groups
from bootwise.core.streams import Streams
from bootwise.regression.likelihood import FAMILIES, Maximum, RegressionModel, orthonormal
from bootwise.regression.model_matrix import ModelMatrix
from bootwise.regression.newton import Risk, cox_derivatives
from bootwise.resampling.survival import KaplanMeier


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxModel(RegressionModel):
    """`y` is 1 for an event. Only differences within a risk set count, so the basis is centred within strata.

    Each row is compared with its *anchor*: the last event that came no later than it, in its stratum. A row is
    separated if its risk can fall ever further below its anchor's.
    """

    time: np.ndarray
    stratum: np.ndarray

    @classmethod
    def of_times(cls, matrix: ModelMatrix, time: np.ndarray, y: np.ndarray, stratum: np.ndarray) -> Self:
        first = np.full(stratum.max() + 1, np.inf)
        np.minimum.at(first, stratum[y > 0], time[y > 0])
        at_risk = time >= first[stratum]
        sums = np.array([np.bincount(stratum, column * at_risk) for column in matrix.columns.T]).T
        means = sums / np.maximum(np.bincount(stratum, at_risk), 1)[:, None]
        basis, back, collinear = orthonormal((matrix.columns - means[stratum]) * at_risk[:, None], matrix.columns)
        matrix, risk = replace(matrix, offset=matrix.offset - matrix.offset.mean()), _risk(time, y, stratum)
        return cls(FAMILIES["cox"], matrix, y, basis, back, collinear, risk, time=time, stratum=stratum)

    def deviance(self, points: np.ndarray, separated: np.ndarray | None = None) -> np.ndarray:
        own = self if separated is None else self._parted(separated, np.ones(len(self.y), bool))
        return np.array([2 * own._derivatives(point, self.basis[:0])[0] for point in points])

    def root(self, point: np.ndarray, span: np.ndarray, separated: np.ndarray) -> np.ndarray:
        own = self._parted(separated, np.ones(len(self.y), bool))
        return np.asarray(np.linalg.cholesky(own._derivatives(point, span @ self.basis)[2]).T)

    def limiting(self, found: Maximum) -> tuple["CoxModel", np.ndarray, np.ndarray]:
        kept = np.ones(len(self.y), bool)
        limit = self.of_times(self.matrix, self.time, self.y, self._parted(found.separated, kept).stratum)
        return limit, kept, limit.basis @ (found.point @ self.basis)

    def hazards(self, eta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Give each event's step of Breslow's baseline hazard, and 0 for each censored row."""
        order, times, strata, _ = self.risk
        totals = np.append(0, np.cumsum((weights * np.exp(eta))[order]))
        at_risk, steps = (
            totals[np.searchsorted(times, times, "right")] - totals[np.searchsorted(strata, strata)],
            0 * eta,
        )
        steps[order] = np.divide((weights * self.y)[order], at_risk, out=np.zeros(len(eta)), where=at_risk > 0)
        return steps

    def simulated(self, point: np.ndarray, streams: Streams) -> np.ndarray:
        """Give new times and events (Davison and Hinkley 1997, algorithm 7.3), with a hazard that has no steps.

        A censored row keeps its end of follow-up. Any other draws one from the censoring that came after its event.
        """
        eta, count = self.predictors(point), len(self.y)
        steps, censoring = self.hazards(eta, np.ones(count)), KaplanMeier(self.time, 1 - self.y)
        shares = streams.of("censoring").uniform(count) * censoring.at(self.time, before=True)
        drawn = np.append(censoring.times, self.time.max())[np.searchsorted(-censoring.curve, -shares)]
        ends, wanted = np.where(self.y > 0, drawn, self.time), -np.log(streams.uniform(count)) / np.exp(eta)
        events, strata = np.empty(wanted.shape), Groups.of(self.stratum)
        for rows in np.split(strata.members, strata.starts[1:-1]):
            failed = rows[self.y[rows] > 0]
            times, place = np.unique(self.time[failed], return_inverse=True)
            hazard = np.append(0, np.cumsum(np.bincount(place, steps[failed])))
            events[:, rows] = np.interp(wanted[:, rows], hazard, np.append(0, times), right=np.inf)
        return np.stack([np.minimum(events, ends), events <= ends], axis=1)

    def with_responses(self, responses: np.ndarray) -> "CoxModel":
        time, y = np.ascontiguousarray(responses)
        return self.of_times(self.matrix, time, y, self.stratum)

    def proportionality(self, point: np.ndarray) -> dict[str, float]:
        """Give each term's p for an effect that changes with time, on the Kaplan-Meier scale.

        It is the score test of Grambsch and Therneau (1994), as R's cox.zph makes it.
        """
        elapsed, found = 1 - KaplanMeier(self.time, self.y).at(self.time, before=True), {}
        plain, (_, score, mixed), squared = (self._derivatives(point, self.basis, elapsed**k) for k in range(3))
        variance, terms = squared[2] - mixed @ np.linalg.solve(plain[2], mixed), np.array(self.matrix.terms)
        for term in dict.fromkeys(terms[~self.collinear].tolist()):
            along = np.linalg.qr(self.basis @ self.matrix.columns[:, (terms == term) & ~self.collinear])[0]
            sizes, axes = np.linalg.eigh(along.T @ variance @ along)
            if (varies := sizes > 1e-9 * np.trace(plain[2])).any():
                found[term] = float(chdtrc(varies.sum(), ((score @ along @ axes)[varies] ** 2 / sizes[varies]).sum()))
        return found

    def _derivatives(
        self, point: np.ndarray, columns: np.ndarray, emphasis: np.ndarray | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Give minus the log likelihood, and the score and the information of these columns."""
        order = self.risk.order
        x, emphasis = columns.take(order, axis=1), np.ones(len(order)) if emphasis is None else emphasis[order]
        loss, residuals, lower = cox_derivatives(x, self.y[order], self.predictors(point)[order], emphasis, self.risk)
        return loss, x @ residuals, np.tril(lower) + np.tril(lower, -1).T

    def _anchors(self, drawn: np.ndarray) -> np.ndarray:
        """Give each drawn row's anchor among the drawn rows. One that has none is its own."""
        rows, anchors = self.risk.order[::-1], np.arange(len(drawn))
        rows = rows[drawn[rows]]
        last = np.maximum.accumulate(np.where(self.y[rows] > 0, np.arange(len(rows)), -1))[:-1]
        known = (last >= 0) & (self.stratum[rows[last]] == self.stratum[rows[1:]])
        anchors[rows[1:][known]] = rows[last[known]]
        return anchors

    def _pulls(self, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        anchors = self._anchors(drawn)
        pulls = (self.basis[:, anchors] - self.basis).T
        pulls[np.linalg.norm(pulls, axis=1) < 1e-12] = 0  # equal rows can be rounded differently in the basis
        return pulls, (self.y > 0) & (self.time == self.time[anchors])

    def _parted(self, separated: np.ndarray, drawn: np.ndarray) -> "CoxModel":
        """In the limit, a separated row is in no risk set with its anchor. So the strata fall apart there."""
        if not separated.any():
            return self
        rows = np.arange(len(drawn))
        links = coo_array((np.ones(len(rows)), (rows, np.where(separated, rows, self._anchors(drawn)))), 2 * rows.shape)
        stratum = connected_components(links, directed=False)[1].astype(np.int64)
        return replace(self, stratum=stratum, risk=_risk(self.time, self.y, stratum)._replace(copies=self.risk.copies))

    def _fit_in_limit(self, columns: np.ndarray, weights: np.ndarray, separated: np.ndarray) -> np.ndarray:
        return self.family.fit(columns, self.y, self.matrix.offset, weights, self._parted(separated, weights > 0).risk)


def _risk(time: np.ndarray, y: np.ndarray, stratum: np.ndarray) -> Risk:
    """Those who are censored at a time are still at risk of its events."""
    order = np.lexsort((y, -time, stratum))
    changes = (np.diff(time[order], prepend=-1) != 0) | (np.diff(stratum[order], prepend=-1) != 0)
    return Risk(order, np.cumsum(changes), stratum[order].astype(np.int64))
