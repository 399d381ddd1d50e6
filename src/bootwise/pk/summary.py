"""A fit as the summary's `fit` entry, and as lines for people."""

from typing import Any, NotRequired

import numpy as np

from bootwise.core.errors import listing
from bootwise.nlme.engine.optimiser.objective import COARSE
from bootwise.nlme.engine.subject.points import is_quadrature, sampling_points
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.strategy import FULL
from bootwise.nlme.model.definition import Matrix
from bootwise.nlme.model.edits import held_values
from bootwise.pk import priors
from bootwise.resampling.estimator import FitSummary

METHOD_NAMES = {"fo": "FO", "foce": "FOCE", "focei": "FOCE-I", "laplace": "Laplace", "imp": "importance sampling"}


class PKSummary(FitSummary):
    """What a PK model adds to the summary's `fit`."""

    stalled: bool
    at_boundary: bool
    subjects: int
    shrinkage: dict[str, float]
    condition_number: float | None
    """The greatest eigenvalue of the estimates' asymptotic correlation matrix, over the least."""
    solver: NotRequired[dict[str, float | None]]
    """The solver's tolerance, and how far a finer solution moves the objective."""
    ofv_error: NotRequired[float]
    points: NotRequired[int]
    """Under the marginal likelihood: the objective's sampling error, and how many points each subject has."""
    priors: NotRequired[dict[str, str]]
    """The prior of each estimate that has one."""
    nonmem: NotRequired[dict[str, Any]]
    """NONMEM's objective beside ours, where its output was found."""


@np.errstate(all="ignore")
def summary_of(fit: Fit, matrix: Matrix) -> PKSummary:
    problem = fit.problem
    summary: PKSummary = {
        "method": str(problem.method),
        "ofv": fit.ofv,
        "converged": fit.converged,
        "stalled": fit.converged and fit.optimum.stalled,
        "at_boundary": bool(fit.on_boundary.any()),
        "evaluated_only": fit.evaluated,
        "subjects": problem.subjects,
        "observations": len(problem.responses),
        "observations_sha256": problem.sha256(),
        "parameters": len(fit.estimates),
        "fixed": held_values(problem.model),
        "solver": {
            "tolerance": problem.solver.tolerance * (COARSE if problem.solver.coarse else 1),
            "difference": fit.solver_difference,
        },
        "shrinkage": fit.diagnostics.shrinkage(),
        "condition_number": None if _lacks_subjects(fit, matrix) else _condition_number(fit.covariance(matrix)),
        "convergence": "A fit has converged when the predicted fall in the objective is under "
        f"{FULL.tolerance(problem):g}, no value on a boundary does better inside it, and no subject has a better mode "
        "when sought again from zero. One that predicts a larger fall, where no step along the search or in any "
        "single parameter finds it, is accepted and flagged as stalled.",
    }
    if fit.solver_difference is None:
        del summary["solver"]
    if fit.ofv_error is not None:
        summary["ofv_error"] = fit.ofv_error
        summary["points"] = sampling_points(problem.effects, problem.sampling)[1].shape[1]
    if problem.priors:
        summary["priors"], summary["prior_sha256"] = priors.described(fit), priors.prior_sha256(fit)
    return summary


def _lacks_subjects(fit: Fit, matrix: Matrix) -> bool:
    """The subjects' scores add up to zero, so a matrix made from them is singular unless they outnumber the values."""
    free = np.count_nonzero(~fit.on_boundary)
    return matrix != "R" and not fit.problem.priors and bool(np.count_nonzero(fit.problem.weights) <= free)


def _condition_number(covariance: np.ndarray | None) -> float | None:
    """Values on a boundary have no variance, and are left out. There is none for a matrix that is singular."""
    if covariance is None or not np.isfinite(covariance).all() or not (varying := np.diag(covariance) > 0).any():
        return None
    errors = np.sqrt(np.diag(covariance)[varying])
    sizes = np.linalg.eigvalsh(covariance[np.ix_(varying, varying)] / np.outer(errors, errors))
    return float(sizes[-1] / sizes[0]) if sizes[0] > 1e-13 * sizes[-1] else None


def facts_of(summary: PKSummary) -> dict[str, str]:
    state = "converged" if summary["converged"] else "NOT converged"
    state = "not fitted, only evaluated" if summary["evaluated_only"] else state
    shrinkage = {name: share for name, share in summary["shrinkage"].items() if np.isfinite(share)}
    condition, method = summary["condition_number"], METHOD_NAMES[summary["method"]]
    facts = {
        "Fit": f"{method[0].upper()}{method[1:]} on {summary['observations']:,} observations, "
        f"objective {summary['ofv']:.3f}, {state}" + (f"; condition number {condition:,.0f}" if condition else ""),
        "Sampling": _sampling(summary),
        "Held fixed": ", ".join(f"{name} = {value:g}" for name, value in summary["fixed"].items()),
        "Priors": listing((f"{name} ~ {text}" for name, text in summary.get("priors", {}).items()), 12),
        "Shrinkage": listing((f"{name} {round(100 * share)}%" for name, share in shrinkage.items()), 12),
    }
    return {heading: text for heading, text in facts.items() if text}


def _sampling(summary: PKSummary) -> str:
    if summary.get("points", 1) == 1:
        return ""
    return (
        f"{summary['points']:,} fixed points round each mode; the objective's error is about {summary['ofv_error']:.2g}"
    )


def objective_of(fit: Fit, before: float | None = None) -> str:
    """A bracket for the methods paragraph. The value at which a fit failed is no result."""
    start = "" if before is None else f", from {before:.2f}"
    return f" (objective function value {fit.ofv:.2f}{start})" if fit.converged or fit.evaluated else ""


def procedure_of(fit: Fit) -> str:
    points = "Gauss-Hermite" if is_quadrature(fit.problem.effects) else "scrambled Sobol"
    sampled = f" That is the marginal likelihood itself, from fixed {points} points round each subject's mode."
    return (
        f"The nonlinear mixed-effects model was {'evaluated' if fit.evaluated else 'fitted'} by "
        f"{METHOD_NAMES[str(fit.problem.method)]} on {len(fit.problem.responses):,} observations{objective_of(fit)}."
    ) + (sampled if fit.problem.method.sampled else "")
