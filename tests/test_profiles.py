"""Likelihood intervals, against closed forms, SciPy and fits with the value fixed."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.resampling.intervals.likelihood import Axis, Held
from bootwise.resampling.intervals.profile import find_limit

RISE = stats.chi2.ppf(0.95, 1)
X = np.array([-1.5, -0.5, 0.5, 1.5])
LINES = """correlated = [["a", "b"]]
model = "DV ~ normal(mu + a + b * X, sd)"
[parameters]
mu = { start = 5 }
sd = { start = 1, lower = 0 }
[random]
a = 0.5
b = 0.5
"""


def walk(rise, sign=1, converged=lambda value: True, least=-math.inf, se=1.0):
    def hold(value, near):
        return Held(rise(value), converged(value), np.array([value]))

    return find_limit(Axis(1.0, se, least, math.inf, hold), sign, RISE)


@pytest.mark.parametrize("se", [1e-9, 0.1, 1e4, math.nan])
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_limit_does_not_hang_on_the_first_step(se, sign):
    side = walk(lambda x: (math.log(x) / 0.8) ** 2 if x > 0 else math.inf, sign, least=0, se=se)
    assert side.ending == "closed" and side.limit == approx(math.exp(sign * 0.8 * RISE**0.5), rel=2e-3)


def test_a_fit_that_fails_is_never_a_rise():
    side = walk(lambda x: 50.0 if x > 2 else (x - 1) ** 2, converged=lambda x: x <= 2)
    assert side.ending == "failed" and math.isnan(side.limit) and 1.5 < side.reached <= 2 and side.failures


def test_a_side_can_stay_open_stop_at_a_bound_or_jump():
    assert walk(lambda x: 3 * (1 - 1 / x) ** 2).limit == math.inf
    assert walk(lambda x: (x - 1) ** 2 if x else math.inf, -1, least=0).ending == "bound"
    side = walk(lambda x: 9.0 if x > 2 else (x - 1) ** 2)
    assert side.ending == "jump" and side.limit == approx(2, abs=1e-3)


def test_a_poor_local_minimum_is_not_a_limit():
    def hold(value, near):
        return Held((value - 1) ** 2 * (1 if near is None else 2), True, np.array([value]))

    assert find_limit(Axis(1.0, 1.0, -math.inf, math.inf, hold), 1, RISE).limit == approx(1 + RISE**0.5, abs=2e-3)


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_a_straight_line_has_its_closed_form(level):
    x = np.arange(12.0)
    y = 1 + 2 * x + np.random.default_rng(1).normal(size=12)
    run, line = (
        bw.bootstrap({"x": x, "y": y}, bw.Curve("y ~ a + b * x"), replicates=399, seed=1),
        stats.linregress(x, y),
    )
    found = run.profile("b", level=level, workers=1).summary()["profiles"]["b"]
    half = line.stderr * math.sqrt(10 * math.expm1(stats.chi2.ppf(level, 1) / 12))
    assert [found["lower"], found["upper"]] == approx([line.slope - half, line.slope + half], abs=2e-3 * half)
    assert found["bootstrap"]["upper"] == run.table(level=level).upper["b"]


def test_a_plateau_that_is_not_reached_is_unbounded(cli):
    x = np.arange(1.0, 11)
    data = {"x": x, "y": 100 * x / (60 + x) + np.random.default_rng(1).normal(0, 1.2, 10)}
    bw.bootstrap(data, bw.Curve("y ~ top * x / (k + x)"), replicates=0).save("run", report=False)
    found = json.loads(cli("profile", "run", "--of", "top", "--json", "--workers", 1).out)
    top = found["profiles"]["top"]
    assert top["upper"] is None and top["unbounded"] == ["upper"] and 0 < top["lower"] < top["estimate"]
    assert pd.read_csv(f"{found['folder']}/intervals.csv").upper[0] == math.inf


def test_a_lower_optimum_on_the_way_comes_first():
    x = np.arange(8.0)
    run = bw.bootstrap({"x": x, "y": x + np.cos(3 * x)}, bw.Curve("y ~ b * x"), replicates=0)
    solution = run.analysis.fitted.solution
    vars(solution)["rss"] *= 1.5
    found = run.profile(workers=1)
    assert found.summary()["lower_optimum"] and "NOT AT ITS OPTIMUM" in found.sections()[0].lead


def test_limits_match_fits_with_the_value_fixed(theophylline):
    best = bw.fit(None, theophylline.analysis.plan.estimator)
    for name, found in theophylline.profile(["tvv", "add_sd", "var(eta_v)"], workers=1).summary()["profiles"].items():
        for side in ("lower", "upper"):
            assert bw.fit(None, best.model.holding({name: found[side]})).ofv - best.ofv == approx(RISE, abs=0.01)


@pytest.mark.parametrize(("seed", "slope_sd"), [(1, 0.7), (4, 0.0)])
def test_each_entry_of_a_block_is_held_with_the_rest_free(seed, slope_sd):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(25, 1))
    y = 5 + a + slope_sd * (0.6 * a + rng.normal(size=(25, 1))) * X + rng.normal(size=(25, 4))
    data = {"ID": np.repeat(np.arange(25), 4) + 1, "X": np.tile(X, 25), "DV": y.ravel()}
    run = bw.bootstrap(data, bw.PKModel.from_text(LINES), replicates=0)
    design = np.column_stack([np.ones(4), X])

    def objective(free, name, value):
        mu, sd, first, second, angle = free
        if name.startswith("cov"):
            factor = [[first, 0], [value / first, second]]
        else:
            first, second = (value**0.5, second) if name == "var(a)" else (first, value**0.5)
            factor = [[first, 0], [second * np.cos(angle), second * np.sin(angle)]]
        covariance = design @ factor @ (design @ factor).T + sd**2 * np.eye(4)
        return 25 * np.linalg.slogdet(covariance)[1] + ((y - mu) @ np.linalg.inv(covariance) * (y - mu)).sum()

    summary = run.profile(["var(a)", "var(b)", "cov(a,b)"], workers=1).summary()
    assert summary["profiles"]["var(b)"]["at_bound"] == ["lower"] * (slope_sd == 0)
    for name, found in summary["profiles"].items():
        for side in {"lower", "upper"} - set(found["at_bound"]):
            least = optimize.minimize(objective, [5, 1, 1, 0.5, 1], (name, found[side])).fun
            assert least - summary["ofv"] == approx(RISE, abs=0.01), (name, side)


def test_what_has_no_profile_is_refused(theophylline):
    with pytest.raises(InputError, match="tvka"):
        theophylline.profile("tvk")
    with pytest.raises(InputError, match="no likelihood"):
        bw.bootstrap(np.arange(9.0), np.mean, replicates=9).profile()
