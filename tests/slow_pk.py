"""Plain, slow versions of the PK calculations, written from their definitions with SciPy."""

import numpy as np
from scipy import optimize
from scipy.integrate import solve_ivp


def amounts_by_scipy(slopes, size, doses, times, start=None):
    """`doses` are (time, compartment, amount, duration). A dose at an observation's time has entered."""
    edges = sorted({0, *times, *(d[0] for d in doses), *(d[0] + d[3] for d in doses)})
    x, found = np.zeros(size) if start is None else np.array(start, float), {}
    for now, then in zip(edges, [*edges[1:], None]):
        inflow = np.zeros(size)
        for time, compartment, amount, duration in doses:
            if duration == 0 and time == now:
                x[compartment] += amount
            elif time <= now < time + duration:
                inflow[compartment] += amount / duration
        found[now] = x.copy()
        if then is not None:
            solved = solve_ivp(lambda t, y, b=inflow: slopes(t, y) + b, (now, then), x, "LSODA", rtol=1e-11, atol=1e-14)
            x = solved.y[:, -1].copy()
    return np.array([found[time] for time in times])


def slopes_of(function, at, step=1e-5):
    return np.array([(function(at + e) - function(at - e)) / (2 * step) for e in step * np.eye(len(at))]).T


def subject_objective(method, y, mean, variance, omega):
    """`mean` and `variance` are functions of η. Wang 2007."""
    zero, precision = np.zeros(len(omega)), np.linalg.inv(omega)
    spread = variance if method in ("focei", "laplace") else lambda eta: variance(zero)

    def inner(eta):
        return np.sum(np.log(spread(eta)) + (y - mean(eta)) ** 2 / spread(eta)) + eta @ precision @ eta

    mode = zero
    if method != "fo":
        mode = optimize.minimize(inner, zero, jac=lambda eta: slopes_of(inner, eta), tol=1e-10).x
    g, r, own = slopes_of(mean, mode), slopes_of(spread, mode), spread(mode)
    if method in ("fo", "foce"):
        covariance, errors = g @ omega @ g.T + np.diag(own), y - mean(mode) + g @ mode
        return np.linalg.slogdet(covariance)[1] + errors @ np.linalg.solve(covariance, errors)
    hessian = precision + (g.T / own) @ g + (r.T / own**2) @ r / 2
    if method == "laplace":
        hessian = slopes_of(lambda eta: slopes_of(inner, eta, 1e-4), mode, 1e-4) / 2
    return inner(mode) + np.linalg.slogdet(omega)[1] + np.linalg.slogdet(hessian)[1]
