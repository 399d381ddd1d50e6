import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import Rule, interval
from bootwise.resampling.intervals.sample import Sample, quantiles
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.jackknife import Jackknife

X = np.random.default_rng(0).lognormal(size=20)


def row(estimate, values, left_out, rule, stratum=None):
    stratum = np.zeros(len(left_out), int) if stratum is None else stratum
    ledger, jackknife = Ledger.of(np.array(values, float)[:, None]), Jackknife(np.array(left_out)[:, None], stratum)
    return Distribution([Estimate("t", estimate)], ledger, jackknife, "case", np.bincount(stratum)).rows(rule)["t"]


@given(st.integers(1, 300), st.floats(0, 1))
def test_quantiles_equal_numpys_weibull_rule(count, level):
    values = np.sort(np.random.default_rng(count).normal(size=count))
    assert quantiles(values, np.array([level])) == approx([np.quantile(values, level, method="weibull")])


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_intervals_equal_scipys_on_its_own_replicates(method):
    theirs = stats.bootstrap((X,), np.mean, n_resamples=49_999, method=method, rng=1)
    ours = row(X.mean(), theirs.bootstrap_distribution, (X.sum() - X) / 19, Rule(method))
    assert [ours["lower"], ours["upper"]] == approx(theirs.confidence_interval, rel=2e-3)
    assert ours["se"] == approx(theirs.standard_error)


def test_bias_correction_moves_the_ranks_to_73_and_993():
    found = interval(Sample(600.5, np.arange(1.0, 1001)), Rule("bc"))
    assert found.limits == approx([73, 993], abs=1.2)


def test_the_expanded_interval_of_a_normal_mean_is_students():
    n, replicates = 8, stats.norm.ppf(np.arange(1, 100_000) / 100_000)
    ours = row(0.0, replicates * np.sqrt((n - 1) / n), np.arange(n), Rule("expanded-percentile"))
    assert ours["upper"] == approx(stats.t.ppf(0.975, n - 1), rel=1e-4)


def test_the_expanded_interval_of_two_unequal_groups_is_welchs():
    a, b = X[:5] * 3, X[5:]
    left_out = np.append((a.sum() - a) / 4 - b.mean(), a.mean() - (b.sum() - b) / 14)
    spread = np.sqrt(a.var() / 5 + b.var() / 15)
    replicates = a.mean() - b.mean() + spread * stats.norm.ppf(np.arange(1, 400_000) / 400_000)
    ours = row(a.mean() - b.mean(), replicates, left_out, Rule("expanded-percentile"), np.repeat([0, 1], [5, 15]))
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert [ours["lower"], ours["upper"]] == approx(welch, rel=1e-3)


def test_the_monte_carlo_error_of_a_limit_is_its_spread_over_seeds():
    found = [interval(Sample(0.0, z), Rule("percentile")) for z in np.random.default_rng(2).normal(size=(400, 999))]
    assert np.mean([each.errors[0] for each in found]) == approx(np.std([each.limits[0] for each in found]), rel=0.12)


def test_39_replicates_are_the_fewest_and_their_limits_are_extreme():
    few, enough = (row(0.0, np.linspace(-1, 1, count), X, Rule("percentile")) for count in (38, 39))
    assert (few["status"], enough["status"], enough["tail_limited"]) == ("withheld", "ok", True)
    assert (enough["lower"], np.isnan(enough["monte_carlo_error"]["lower"])) == (approx(-1), True)


def test_an_interval_is_withheld_below_the_valid_share():
    values = np.append(np.linspace(-1, 1, 790), np.full(210, np.nan))
    found = row(0.0, values, X, Rule())
    assert (found["status"], found["failed"], found["conditional"]) == ("withheld", {"non_finite": 210}, True)
    assert row(0.0, values, X, Rule(min_valid=0.79))["status"] == "ok"


def test_a_failed_jackknife_fit_gives_the_matching_percentile_interval():
    found = row(0.0, np.linspace(-1, 2, 999), np.append(X, np.nan), Rule("expanded-bca"))
    assert (
        found["method"] == "expanded-percentile" and found["notes"][0]["obstacle"].code == "intervals.no_acceleration"
    )
