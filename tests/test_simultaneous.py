"""--simultaneous against Šidák's level, the multivariate normal, and its own p-values."""

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES
from pytest import approx
from scipy import optimize, stats

import bootwise as bw


def means(columns, **options):
    data = {f"x{k}": column for k, column in enumerate(columns)}
    settings = {"replicates": 999, "seed": 1, "workers": 1, "simultaneous": True} | options
    return bw.bootstrap(data, [f"mean({name})" for name in data], **settings)


def level_of_each(result, **rule):
    return result.summary(**rule)["interval"]["simultaneous"]["level_of_each"]


@pytest.mark.parametrize("side", ["both", "lower"])
@pytest.mark.parametrize("shared", [0, 0.5, 0.9])
def test_the_level_is_that_of_equally_correlated_normals(shared, side):
    noise = np.linalg.qr(np.random.default_rng(1).normal(size=(400, 11)))[0].T
    found = level_of_each(means(shared**0.5 * noise[0] + (1 - shared) ** 0.5 * noise[1:], side=side))
    common, weights = np.polynomial.hermite_e.hermegauss(100)

    def inside(c):
        below = stats.norm.cdf((np.array([[c], [-c]]) - shared**0.5 * common) / (1 - shared) ** 0.5)
        return (below[0] - (below[1] if side == "both" else 0)) ** 10 @ weights / weights.sum()

    tail = stats.norm.sf(optimize.brentq(lambda c: inside(c) - 0.95, 1, 5))
    assert 1 - found == approx(tail * (2 if side == "both" else 1), rel=0.07)


def test_many_independent_results_of_few_units_are_not_taken_for_correlated_ones():
    result = means(np.random.default_rng(2).normal(size=(300, 12)))
    assert 1 - level_of_each(result) == approx(1 - 0.95 ** (1 / 300), rel=0.1)
    assert set(result.table().status) == {"ok"} and "far into tails" in result.summary()["notes"][0]
    assert set(result.table(interval="percentile").status) == {"withheld"}


def test_one_result_and_functions_of_it_cost_nothing():
    result = means(np.random.default_rng(3).normal(size=(1, 30)), derive=["a = exp(`mean(x0)`)", "b = -`mean(x0)`"])
    assert level_of_each(result) == approx(0.95)
    assert result.table().lower.tolist() == approx(result.table(simultaneous=False).lower.tolist())


def test_a_p_value_is_the_level_at_which_its_interval_reaches_the_null_and_none_is_narrower():
    result = means(np.random.default_rng(4).normal(size=(6, 40)) + np.linspace(0.2, 0.6, 6)[:, None], null=0)
    together, alone = result.table(), result.table(simultaneous=False)
    assert (together.lower < alone.lower).all() and (together.upper > alone.upper).all()
    assert ((alone.p < together.p) & (together.p <= 6.01 * alone.p)).all()
    assert (together.p < 0.05).tolist() == (together.lower > 0).tolist()
    for name, p in together.p[together.p.between(0.01, 0.5)].items():
        assert result.table(level=1 - p).lower[name] == approx(0, abs=0.01)


def test_groups_share_one_level_in_every_view_of_a_saved_run(tmp_path):
    model, options = bw.Agreement(occasion="visit", metrics="ccc"), {"unit": "subject", "replicates": 299, "seed": 1}
    data = pd.read_csv(EXAMPLES / "features.csv")
    data["site"] = pd.factorize(data.subject)[0] % 2
    bw.bootstrap(data, model, by="site", simultaneous=True, out=tmp_path / "run", report=False, **options)
    loaded, features = bw.load(tmp_path / "run"), pd.read_csv(tmp_path / "run" / "features.csv")
    assert features.ccc_lower.tolist() == approx(
        [loaded[f"{r.site}:{r.feature}:ccc"].lower for r in features.itertuples()]
    )
    assert level_of_each(loaded) > 0.99 and "simultaneous for" in loaded.methods()
    assert "simultaneous" not in loaded.methods(simultaneous=False)
