"""The floors in the default interval, and the notes where coverage is short."""

import numpy as np
import pytest
from helpers import pk_model, positive
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.pk.spreads import _linearised_variance
from bootwise.resampling.spreads import Spread

LIGHT = np.linspace(0, 1, 12)


def test_replicates_that_vary_as_normal_theory_expects_give_the_textbook_limit():
    replicates = 4 * (1 + np.array([-1, 1]) * (2 / 11) ** 0.5)
    assert Spread.of_sample(11, 1).upper_limit(4, replicates, 12, 0.025)[0] == approx(
        4 * 11 / stats.chi2.ppf(0.025, 11)
    )


def test_only_a_spreads_upper_limit_moves_and_a_variance_agrees_with_its_root():
    result = bw.bootstrap(LIGHT, ["var", "sd", "mean"], seed=1)
    raised, plain = result.table(), result.table(interval="expanded-bca")
    assert raised.method.tolist() == ["expanded-bca-chi2", "expanded-bca-chi2", "expanded-bca"]
    assert raised.lower.tolist() == approx(plain.lower.tolist()) and (raised.upper > plain.upper).tolist() == [
        True,
        True,
        False,
    ]
    assert raised.upper["sd"] ** 2 == approx(raised.upper["var"])
    assert result.table(side="upper", level=0.975).upper.tolist() == approx(raised.upper.tolist())


def test_normal_theory_fades_as_units_are_added():
    result = bw.bootstrap(np.linspace(0, 1, 3000), "sd", seed=1)
    raised, plain = (result.table(interval=method).iloc[0] for method in (None, "expanded-bca"))
    assert raised.upper - raised.lower == approx(plain.upper - plain.lower, rel=0.04)


def test_the_default_covers_a_normal_sd_from_twelve_values():
    rng = np.random.default_rng(5)
    tables = [bw.bootstrap(rng.normal(size=12), "sd", replicates=499, seed=i, workers=1).table() for i in range(300)]
    assert np.mean([table.lower.iloc[0] < 1 < table.upper.iloc[0] for table in tables]) == approx(0.955, abs=0.03)


@pytest.mark.parametrize("between", [1.0, 0.0])
def test_a_random_effects_limit_is_that_of_the_one_way_analysis_of_variance(between):
    """A subject's mean has variance ω² + σ²/m, whose estimate is chi-square on n - 1. At 0, the fit is on its bound."""
    n, m, rng = 10, 30, np.random.default_rng(2)
    noise = rng.normal(size=(n, m))
    y = noise - noise.mean(axis=1, keepdims=True) + np.linspace(-1, 1, n)[:, None] * (between + 0.01)
    model = pk_model("DV ~ normal(mu + eta, s)", {"mu": "{ start = 0.1 }", **positive(s=1)}, "eta = 0.3")
    result = bw.bootstrap({"ID": np.repeat(range(n), m), "DV": y.ravel()}, model, replicates=199, seed=1)
    s, omega = result.table().estimate[["s", "var(eta)"]]
    spread, total = result.analysis.estimates[2].spread, omega + s**2 / m
    assert (spread.freedom, spread.offset) == approx((n - 1, s**2 / m), rel=0.02)
    assert _linearised_variance(result.analysis.fitted.diagnostics, [0]) == approx(2 * total**2 / n)
    exact = total * n / stats.chi2.ppf(0.025, n - 1) - s**2 / m
    assert 0.7 * exact < result.table().upper["var(eta)"] <= exact and result.analysis.estimates[0].spread is None


@pytest.mark.parametrize(
    "values, statistic, options, phrase",
    [
        (LIGHT, "mean", {}, None),
        (np.exp(5 * LIGHT), "mean", {}, "skewed"),
        (LIGHT, "mean", {"interval": "percentile"}, "default interval does better"),
        (LIGHT, "sd", {}, "heavier than normal"),
        (LIGHT, "2 * sd(x)", {}, "computed from a spread"),
        (np.linspace(0, 1, 60), "sd", {}, None),
    ],
)
def test_the_output_says_where_coverage_is_short(values, statistic, options, phrase):
    notes = bw.bootstrap(values, statistic, seed=1, **options).summary()["estimates"][statistic]["notes"]
    short = [note for note in notes if note.startswith("Coverage may be short")]
    assert [phrase in note for note in short] == [True] * bool(phrase)


def test_a_difference_of_very_small_groups_has_welchs_interval():
    a, b = np.array([1.0, 7, 13, 19]), np.linspace(0, 3, 8)
    data, effect = {"y": [*a, *b], "g": [1] * 4 + [0] * 8}, "mean(y[g == 1]) - mean(y[g == 0])"
    result = bw.bootstrap(data, effect, strata="g", replicates=99_999, seed=1)
    row, welch = result.summary()["estimates"][effect], stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert [row["lower"], row["upper"]] == approx(welch, abs=0.1)
    assert (row["method"], row["tail_limited"]) == ("expanded-bca-t", False) and "Student's t" in result.methods()
    assert result.table(side="lower", level=0.975).lower.item() == approx(row["lower"])
    assert result.table(interval="expanded-bca").lower.item() > row["lower"] + 2


def test_a_difference_of_larger_groups_has_no_floor():
    data = {"y": np.arange(16.0), "g": [0, 1] * 8}
    result = bw.bootstrap(data, "mean(y[g == 1]) - mean(y[g == 0])", strata="g", seed=1)
    assert result.table().equals(result.table(interval="expanded-bca"))


def test_a_large_study_is_warned_only_where_few_units_decide():
    def notes(data, statistic, **options):
        return " ".join(bw.bootstrap(data, f"x = {statistic}", seed=1, **options).summary()["estimates"]["x"]["notes"])

    shares = (np.arange(60) + 0.5) / 60
    data = {"light": stats.norm.ppf(shares), "heavy": stats.lognorm.ppf(shares, 1), "g": np.arange(60) % 20 == 0}
    assert "Coverage" not in notes(data, "sd(light)") and "few large values" in notes(data, "sd(heavy)")
    assert "very small group" in notes(data, "median(light[g == 1]) - median(light[g == 0])", strata="g")
