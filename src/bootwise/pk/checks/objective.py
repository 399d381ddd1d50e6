"""dOFV: the original data's objective at each replicate's estimates (Dosne et al. 2016)."""

import numpy as np
from scipy.special import chdtri

from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.fitting import Point, evaluate_at
from bootwise.resampling.checking import Check
from bootwise.resampling.figures import Figure, Layer, Panel


def objective_check(space: Workspace, optimum: Point, naturals: np.ndarray) -> Check:
    """If the replicates describe the uncertainty, it follows chi-square on the number of parameters."""
    ofvs = [evaluate_at(space, optimum.coordinates.x(natural), optimum).ofv for natural in naturals]
    rises, freedom = np.sort(ofvs) - optimum.ofv, len(optimum.x)
    shares = (np.arange(len(rises)) + 0.5) / len(rises)
    median, expected = float(np.median(rises)), float(chdtri(freedom, 0.5))
    beyond = float(np.mean(rises > chdtri(freedom, 0.05)))
    alike = 0.015 <= beyond <= 0.15 and 2 / 3 <= median / expected <= 3 / 2
    verdict = (
        f"The bootstrap and the likelihood {'agree' if alike else 'disagree'} on the uncertainty. At the replicates' "
        f"estimates the objective rises by a median of {median:,.1f}, where chi-square expects {expected:.1f}, and "
        f"{beyond:.0%} of them pass its 95th percentile."
    )
    shown = shares <= 0.975
    layers = [
        Layer("line", shares[shown], chdtri(freedom, 1 - shares[shown]), "reference", f"Chi-square, {freedom} df"),
        Layer("line", shares[shown], rises[shown], "fit", "Replicates"),
    ]
    caption = (
        "A curve well above chi-square is usual with few subjects, or with a model that misdescribes their spread."
    )
    figure = Figure("dofv", "dOFV", caption, [Panel("Share of replicates", "dOFV", layers)])
    content = {
        "median": median,
        "expected_median": expected,
        "beyond_95": beyond,
        "df": freedom,
        "replicates": len(rises),
    }
    return Check("dofv", "dOFV", content, verdict, figures=[figure])
