"""Which results are spreads, and how well the design measures each if the model is right."""

import numpy as np

from bootwise.pk.diagnostics import Diagnostics
from bootwise.pk.model import NORMAL
from bootwise.resampling.spreads import Spread


def spreads(diagnostics: Diagnostics, covariance: np.ndarray | None) -> list[Spread | None]:
    """For the variances, and for the parameters that move only the residual variance.

    The curvature gives no standard error on a boundary. There, a random effect's comes from the linearised model.
    """
    problem, at_modes = diagnostics.problem, diagnostics.individual
    layout, values = problem.layout, problem.layout.results(diagnostics.point.natural)
    variances = np.zeros(len(values)) if covariance is None else np.nan_to_num(np.diag(covariance))
    found = []
    for k, value in enumerate(values.tolist()):
        variance = variances[k]
        if k < len(layout.parameters):
            column = problem.effects + k
            is_spread = not at_modes.mean_slopes[:, column].any() and layout.parameters[k].lower >= 0
        else:
            entry = layout.entries[k - len(layout.parameters)]
            is_spread = entry.row == entry.column
            if is_spread and k >= layout.thetas and not variance > 0:
                variance = _linearised_variance(diagnostics, [copy[entry.row] for copy in entry.block.effects])
        found.append(Spread.by_likelihood(value, max(variance, 0) ** 0.5, problem.subjects) if is_spread else None)
    return found


@np.errstate(all="ignore")
def _linearised_variance(diagnostics: Diagnostics, effects: list[int]) -> float:
    """Of the variance that these effects share: 2 / Σ P², where P = G'C⁻¹G = (I + MΩ)⁻¹ M and M = G'R⁻¹G."""
    problem, at_modes = diagnostics.problem, diagnostics.individual
    slopes = at_modes.mean_slopes[:, : problem.effects] / np.sqrt(at_modes.variance[:, None])
    slopes = np.where((at_modes.kind == NORMAL)[:, None] & np.isfinite(slopes), slopes, 0)
    m = np.array([rows.T @ rows for rows in np.split(slopes, problem.observation_starts[1:-1])])
    p = np.linalg.solve(np.eye(problem.effects) + m @ diagnostics.factor @ diagnostics.factor.T, m)
    return float(2 / (p[:, effects][:, :, effects] ** 2).sum())
