"""The chi-square limits of a spread."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.resampling.intervals.spreads import Spread

LIGHT = np.linspace(0, 1, 12)
Z = stats.norm.ppf([0.025, 0.975])


def test_data_that_vary_as_normal_theory_expects_give_the_textbook_limits():
    found = Spread.of_sample(11, 1).reference(4, 16 * 2 / 11, 12, 0)
    assert found.limits(Z) == approx(4 * 11 / stats.chi2.ppf([0.975, 0.025], 11))


def test_a_variance_agrees_with_its_root():
    result = bw.bootstrap(LIGHT, ["var", "sd"], seed=1)
    table = result.table()
    assert table.method.tolist() == ["expanded-bc-chi2"] * 2
    assert table.loc["sd", ["lower", "upper"]].pow(2).tolist() == approx([table.lower["var"], table.upper["var"]])
    assert result.table(side="upper", level=0.975).upper.tolist() == approx(table.upper.tolist())


def test_normal_theory_fades_as_units_are_added():
    """A uniform variance has a relative variance of 0.8 / n, where a normal one has 2 / n."""
    x = np.linspace(0, 1, 1000)
    width = np.ptp(bw.bootstrap(x, "var", seed=1, replicates=99).distribution.reference(0).limits(Z))
    assert width == approx(np.ptp(Z) * x.var() * (0.8 / 1000) ** 0.5, rel=0.03)


def test_the_default_covers_a_normal_sd_from_twelve_values():
    rng = np.random.default_rng(5)
    tables = [bw.bootstrap(rng.normal(size=12), "sd", replicates=499, seed=i, workers=1).table() for i in range(300)]
    assert np.mean([table.lower.iloc[0] < 1 < table.upper.iloc[0] for table in tables]) == approx(0.955, abs=0.03)


@pytest.mark.parametrize("estimate, offset, count", [(2.0, 0.5, 12), (0.0, 0.5, 12), (2.0, 0.0, 100)])
@pytest.mark.parametrize("ratio", [0.7, 1.5, 4.0])
def test_one_reading_of_a_chi_squares_profile_gives_it_back(estimate, offset, count, ratio):
    total = estimate + offset
    rise = -2 * np.diff(stats.gamma.logpdf(total, count / 2, scale=2 * total * np.array([1, ratio]) / count)).item()
    spread = Spread.by_profile(estimate, total * (ratio - 1), rise, 12)
    assert (spread.divisor, spread.offset) == approx((count, offset), abs=1e-9)


def test_limits_stay_within_the_models_bounds():
    spread = Spread(5, 6, power=2, least=0.9, most=1.2, below=(5, 6, 0))
    assert spread.reference(1, 0.4, 6, 0).limits(Z).tolist() == [0.9, 1.2]
