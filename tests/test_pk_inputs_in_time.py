"""Inputs that start from rest, switch between two samples, or last only a moment."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, typical_predictions
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, special, stats

from bootwise.expressions.bounds import bounds_of
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import name
from bootwise.expressions.parser import FUNCTIONS, parse


def samples(times, dose=0, at=0, **columns):
    rows = [{"TIME": at, "AMT": dose, "EVID": 1 if dose else 2}] + [{"TIME": t, "DV": 1.0, "EVID": 0} for t in times]
    return pd.DataFrame(rows).assign(ID=1, **columns)


SHAPES = {
    "window": ("(1 if TIME > {c} and TIME <= {c} + {w} else 0)", lambda t, c, w: 1.0 * (c < t <= c + w)),
    "curved window": ("(1 if (TIME - {c})^2 < {w}^2 else 0)", lambda t, c, w: 1.0 * (abs(t - c) < w)),
    "triangle": ("max(0, 1 - abs(TIME - {c}) / {w})", lambda t, c, w: max(0, 1 - abs(t - c) / w)),
    "bell": ("exp(-((TIME - {c}) / {w})^2)", lambda t, c, w: np.exp(-(((t - c) / w) ** 2))),
    "surge": ("1 / (1 + ((TIME - {c}) / {w})^4)", lambda t, c, w: 1 / (1 + ((t - c) / w) ** 4)),
    "two steps": (
        "expit(8 * (TIME - {c}) / {w}) + 0 * x - 1 / (1 + exp(8 - 8 * (TIME - {c}) / {w}))",
        lambda t, c, w: special.expit(8 * (t - c) / w) - special.expit(8 * (t - c) / w - 8),
    ),
    "gamma": (
        "(exp(6 * log(6 * (TIME - {c}) / {w}) - 6 * (TIME - {c}) / {w}) / 116 if TIME > {c} else 0)",
        lambda t, c, w: (6 * (t - c) / w) ** 6 * np.exp(-6 * (t - c) / w) / 116 if t > c else 0,
    ),
    "fading": ("(exp(({c} - TIME) / {w}) if TIME >= {c} else 0)", lambda t, c, w: np.exp((c - t) / w) if t >= c else 0),
}


def by_short_steps(slopes, start, times, marks):
    """SciPy, restarted at every mark, with at least 20 steps from one to the next."""
    x, found = np.array(start, float), {}
    for a, b in pairwise(sorted({0, *times, *(mark for mark in marks if 0 < mark < max(times))})):
        inside = lambda t, x: slopes(min(max(t, a + 1e-11), b - 1e-11), x)  # noqa: B023, E731
        x = found[b] = integrate.solve_ivp(inside, (a, b), x, "LSODA", max_step=(b - a) / 20, rtol=1e-10, atol=1e-14).y[
            :, -1
        ]
    return np.array([found[time] for time in times])


@pytest.mark.parametrize("seed", range(32))
def test_random_systems_with_switches_pulses_and_late_starts_equal_scipy(seed):
    rng = np.random.default_rng(seed)
    (feed, feeding), (drain, draining) = (SHAPES[str(key)] for key in (list(SHAPES)[seed % 8], rng.choice([*SHAPES])))
    late = rng.choice([0, 200])
    centres, widths = late + np.sort(rng.uniform(5, 40, 2)), 10 ** rng.uniform(-2, 0.5, 2)
    ka, k, half, dose = 10 ** rng.choice([0, 0, 3.5]), rng.uniform(0.01, 0.05), rng.uniform(1, 50), rng.choice([0, 3])
    feed, drain = (text.format(c=c, w=w) for text, c, w in zip((feed, drain), centres, widths))
    text = f"""
    d/dt(x) = ({feed}) * 10 / {widths[0]} - {ka} * s * x
    d/dt(y) = {ka} * x - {k} * y * {half} / ({half} + y) - ({drain}) * y / {widths[1]}
    DV ~ normal(y, 1)
    """

    def slopes(t, a):
        fed, drained = feeding(t, centres[0], widths[0]), draining(t, centres[1], widths[1])
        lost = k * a[1] * half / (half + a[1]) + drained * a[1] / widths[1]
        return [10 * fed / widths[0] - ka * a[0], ka * a[0] - lost]

    times = late + np.array([45.0, 60.0])
    marks = (centres + widths * np.array([-30, -5, -1, 0, 1, 5, 30])[:, None]).ravel()
    expected = by_short_steps(slopes, [dose, 0], times, marks)[:, 1]
    assert typical_predictions(samples(times, dose), text, {"s": 1}) == approx(expected, rel=5e-5)


@pytest.mark.parametrize("n, mtt, dosed", [(1, 2, 0), (2.5, 1, 0), (10, 3, 0), (0.3, 0.5, 500), (60, 0.1, 24)])
@pytest.mark.parametrize("guard", ["", " if TIME > WHEN else 0"])
def test_a_gamma_density_from_rest_gives_the_gamma_distribution(n, mtt, dosed, guard):
    text = f"""
    spent = (n + 1) / {mtt} * (TIME - WHEN)
    d/dt(x) = (n + 1) / {mtt} * exp(n * log(spent) - spent - {special.gammaln(n + 1)}){guard}
    DV ~ normal(x, 1)
    """
    for after in ([0.2 * mtt, mtt, 48], [48]):
        found = typical_predictions(samples(dosed + np.array(after), at=dosed, WHEN=dosed), text, {"n": n})
        assert found == approx(stats.gamma(n + 1, scale=mtt / (n + 1)).cdf(after), rel=2e-5)


@pytest.mark.parametrize("shape, start", [(0.3, 0), (0.6, 0), (1, 0), (1.3, 0), (4, 0), (0.6, 168), (2.2, 168)])
def test_a_weibull_hazard_gives_its_cumulative_hazard(shape, start):
    text = f"d/dt(x) = 1e-4 * s * (TIME - {start})^(s - 1)\nDV ~ normal(x, 1)"
    found = typical_predictions(samples([start + 0.5, start + 300], at=start), text, {"s": shape})
    assert found == approx(1e-4 * np.array([0.5, 300]) ** shape, rel=2e-5)


def test_a_switch_that_recurs_every_day_is_followed_for_a_month():
    text = "d/dt(x) = s if sin(2 * pi * TIME / 24) > 0.999 else 0\nDV ~ normal(x, 1)"
    assert typical_predictions(samples([720]), text, {"s": 1}) == approx([30 * 24 * np.arccos(0.999) / np.pi])


def test_a_window_in_an_amount_that_keeps_time_is_not_stepped_over():
    text = "d/dt(age) = s\nd/dt(x) = 1 if age > 30 and age < 30.5 else 0\nDV ~ normal(x, 1)"
    assert typical_predictions(samples([10, 100]), text, {"s": 1}) == approx([0, 0.5], rel=1e-3)


@pytest.mark.parametrize("times", [[24, 48], [24, 30, 33, 48], [31, 48]], ids=["between", "on samples", "across"])
@pytest.mark.parametrize("test", ["TIME > on and TIME < on + hours", "abs(TIME - on - hours / 2)^3 < hours^3 / 8"])
def test_derivatives_across_switches_that_move_equal_the_closed_form(times, test):
    text = f"on = start * exp(eta)\nd/dt(x) = -(0.01 + (extra if {test} else 0)) * x\nDV ~ normal(x, 1)"
    model = pk_model(text, {"start": 30, "hours": 3, "extra": 0.2}, "eta = 1e-12", evaluate=True)
    line = fitted(samples(times, 100), model).diagnostics.typical
    last = 100 * np.exp(-0.48 - 0.6)
    assert line.mean[-1] == approx(last, rel=1e-5)
    assert line.mean_slopes[-1] == approx([0, 0, -0.2 * last, -3 * last], rel=1e-5, abs=2e-4)
    if times[0] == 31:
        inside = 100 * np.exp(-0.31 - 0.2)
        assert line.mean_slopes[0] == approx([6 * inside, 0.2 * inside, 0, -inside], rel=1e-5, abs=1e-6)


def test_a_lag_written_as_a_test_on_time_fits_as_a_lag_does():
    rng, times = np.random.default_rng(1), np.array([1.5, 2, 3, 6, 12])
    data = pd.concat([samples(times, 10).assign(ID=i) for i in range(6)], ignore_index=True)
    data.loc[data.EVID == 0, "DV"] = (-10 * np.expm1(-0.5 * (times - rng.lognormal(-0.5, 0.3, (6, 1))))).ravel()
    data["DV"] += rng.normal(0, 0.1, len(data))
    rest = "d/dt(gut) = -flow\nd/dt(x) = flow\nDV ~ normal(x, sd)"
    texts = "flow = ka * gut if TIME > wait * exp(eta) else 0", "flow = ka * gut\nlag(gut) = wait * exp(eta)"
    tested, lagged = (
        fitted(data, pk_model(f"{text}\n{rest}", {"ka": 0.4, "wait": 0.5, "sd": 0.2}, "eta = 0.1")) for text in texts
    )
    assert tested.fit["ofv"] == approx(lagged.fit["ofv"], abs=1e-3)
    assert [e.value for e in tested.estimates] == approx([e.value for e in lagged.estimates], rel=2e-3)


LEAVES = st.sampled_from(["t", "t", "2", "-3", "0.5"])
FORMULAS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.builds("({}) {} ({})".format, inner, st.sampled_from([*"+-*/^<", ">=", "==", "and", "or"]), inner),
        st.builds("{}({})".format, st.sampled_from([f for f, n in FUNCTIONS.items() if n[0] == 1]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("({}) if ({}) else ({})".format, inner, inner, inner),
    ),
    max_leaves=6,
)


@given(FORMULAS, st.floats(-8, 8), st.floats(0, 5))
def test_bounds_hold_every_value_between_the_ends(formula, low, width):
    root, ends = parse(formula), {name("low"): np.float64(low), name("high"): np.float64(low + width)}
    least, most = (evaluate(bound, known=ends) for bound in bounds_of([root], name("t"), tuple(ends))[0])
    values = np.atleast_1d(evaluate(root, known={name("t"): np.linspace(low, low + width, 50)}))
    if np.isfinite(values).all():
        slack = 1e-9 * (1 + np.abs(values))
        assert not (values + slack < least).any() and not (values - slack > most).any()
