"""Each kind of result's reference, against the textbook interval that it stands for."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special, stats

import bootwise as bw
from bootwise.resampling.intervals.sandwich import Sandwich

Z = stats.norm.ppf([0.025, 0.975])
GAP, RATIO = (f"mean(y[g == 0]) {op} mean(y[g == 1])" for op in "-/")


def run(data, statistic, **options):
    return bw.bootstrap(data, statistic, **{"seed": 1, "replicates": 199, "workers": 1} | options)


def reference(result, name, deviates=Z):
    return result.distribution.reference(list(result.table().index).index(name)).limits(deviates)


def limits(result, name):
    return result.table().loc[name, ["lower", "upper"]].to_numpy(float)


def arms(a, b):
    return {"y": np.r_[a, b], "g": np.repeat([0, 1], [len(a), len(b)])}


def evenly(n):
    return stats.norm.ppf((np.arange(n) + 0.5) / n)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.9731])
def test_a_difference_of_symmetric_arms_has_welchs_limits(level):
    a, b = 6 * evenly(4), evenly(9)
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval(level)
    found = reference(run(arms(a, b), GAP, strata="g"), GAP, stats.norm.interval(level) * np.ones(2))
    assert found == approx(tuple(welch))


def test_skew_moves_only_the_limit_on_the_long_side():
    x = np.exp(evenly(20))
    lower, upper = stats.ttest_1samp(x, 0).confidence_interval()
    johnson = stats.sem(x) * stats.skew(x) / 6 / 20**0.5 * (2 * Z[1] ** 2 + 1)
    assert reference(run(x, "mean"), "mean") == approx([lower, upper + 1.5 * johnson])


def test_one_misplaced_value_does_not_put_a_clear_correlation_in_doubt():
    x = stats.norm.ppf((np.arange(180) + 0.5) / 180)
    y = x + 0.15 * np.random.default_rng(1).normal(size=180)
    y[60] += 8
    r, left_out = np.corrcoef(x, y)[0, 1], [np.corrcoef(np.delete([x, y], k, 1))[0, 1] for k in range(180)]
    expected = np.tanh(np.arctanh(r) - stats.t.ppf(0.975, 179) * np.sqrt(179 * np.var(left_out)) / (1 - r**2))
    assert 0 < expected == approx(limits(run({"x": x, "y": y}, "r = cor(x, y)"), "r")[0])


def test_a_small_subset_has_its_own_degrees_of_freedom():
    result = run(arms(evenly(4), evenly(96)), "m = mean(y[g == 0])")
    assert result.distribution.reference(0).freedom == 3


def test_many_strata_of_two_keep_most_of_their_degrees_of_freedom():
    data = {"y": np.random.default_rng(1).normal(size=200), "pair": np.arange(200) // 2}
    assert 75 < run(data, "mean(y)", strata="pair").distribution.reference(0).freedom <= 100


def test_a_ratio_of_means_of_either_sign_has_fiellers_limits():
    a, b = 2 + 3 * evenly(12), 3 + 2 * evenly(12)
    found = run(arms(a, b), RATIO, strata="g").distribution.reference(0)
    q = stats.t.ppf(0.975, found.freedom)
    roots = np.roots([9 - (q * stats.sem(b)) ** 2, -12, 4 - (q * stats.sem(a)) ** 2])
    assert found.limits(Z) == approx(np.sort(roots), rel=5e-3)
    assert limits(run(arms(a, b - 2.5), RATIO, strata="g"), RATIO).tolist() == [-np.inf, np.inf]


def test_a_ratio_of_positive_means_stays_positive_and_finite():
    a, b = np.exp(2 * evenly(6)), np.exp(2 * evenly(7))
    lower, upper = reference(run(arms(a, b), RATIO, strata="g"), RATIO)
    assert 0 < lower < upper < np.inf
    assert reference(run(arms(b, a), RATIO, strata="g"), RATIO) == approx([1 / upper, 1 / lower], rel=1e-6)


@pytest.mark.parametrize("events, n", [(0, 40), (1, 30), (7, 19), (25, 25), (300, 1000)])
def test_a_proportion_has_the_mid_p_limits(events, n):
    def tail(p, goal):
        return stats.binom.sf(events, n, p) + stats.binom.pmf(events, n, p) / 2 - goal

    lower = optimize.brentq(tail, 0, 1, args=0.025) if events else 0
    upper = optimize.brentq(tail, 0, 1, args=0.975) if events < n else 1
    result = run(
        {"x": np.arange(n)}, [f"p = mean(x < {events})", f"k = sum(x < {events})", f"c = mean(100 * (x >= {events}))"]
    )
    assert limits(result, "p") == approx([lower, upper], abs=0.002 * (upper - lower))
    assert limits(result, "k") == approx(n * limits(result, "p"))
    assert limits(result, "c") == approx(100 - 100 * limits(result, "p")[::-1])


def test_a_risk_ratio_is_unbounded_only_with_no_event_beneath():
    few, none = (limits(run(arms(np.arange(40) < 8, np.arange(40) < k), RATIO, strata="g"), RATIO) for k in (2, 0))
    assert few[0] == approx(1.04, abs=0.1) and 16.1 < few[1] < 40  # Koopman's limits are 1.04 and 16.1.
    assert 1.5 < none[0] < 3.5 and none[1] == np.inf


def test_a_part_of_a_count_stays_within_the_whole():
    data = {"test": np.arange(40) < 12, "ill": np.arange(40) < 14}
    assert 0.6 < limits(run(data, "ppv = sum(test and ill) / sum(test)"), "ppv")[0] < 0.9
    assert limits(run(data, "ppv = sum(test and ill) / sum(test)"), "ppv")[1] == 1


@pytest.mark.parametrize("share, n", [(0.5, 9), (0.5, 400), (0.25, 30), (0.9, 60), (0.5, 20_000)])
def test_a_quantile_lies_within_one_rank_of_the_exact_limits(share, n):
    exact = np.array(stats.quantile_test(np.arange(n), p=share).confidence_interval())
    inward = (exact - reference(run(np.arange(n), f"q = quantile(x, {share})"), "q")) * [-1, 1]
    assert (inward > -0.01).all() and (inward < 1).all()


def test_rows_that_repeat_their_unit_add_nothing_to_a_quantile():
    x = evenly(60)
    single = reference(run(x, "m = median(x)"), "m")
    repeated = reference(run({"x": x.repeat(7), "unit": np.arange(60).repeat(7)}, "m = median(x)", unit="unit"), "m")
    assert repeated == approx(single, rel=0.15)


def test_a_median_that_is_not_reached_passes_the_last_follow_up():
    time = np.r_[np.arange(1.0, 41), np.arange(1.0, 41) / 2]
    data = {"t": time, "died": np.r_[np.arange(40) < 3, np.ones(40)], "g": np.repeat([0, 1], 40)}
    texts = [f"m{g} = median_survival(t[g == {g}], died[g == {g}])" for g in (0, 1)]
    result = run(data, [*texts, "gain = m0 - m1"], strata="g")
    assert limits(result, "m0").tolist() == [40, np.inf]
    assert limits(result, "gain") == approx([40 - reference(result, "m1")[1], np.inf])
    assert reference(result, "m1") == approx(tuple(stats.quantile_test(time[40:]).confidence_interval()), abs=0.5)


def plain_cr2(x, y, block):
    """Bell and McCaffrey's standard errors and degrees of freedom, by whole matrices."""
    solve = np.linalg.pinv(x)
    rest, errors, freedom = np.eye(len(y)) - x @ solve, [], []
    for row in solve:
        columns = []
        for own in (block == each for each in np.unique(block)):
            sizes, axes = np.linalg.eigh(rest[np.ix_(own, own)])
            root = axes * np.where(sizes > 1e-9, np.maximum(sizes, 1e-9) ** -0.5, 0) @ axes.T
            columns.append(rest[:, own] @ root @ row[own])
        sizes = np.linalg.eigvalsh(np.array(columns) @ np.array(columns).T)
        errors.append(np.linalg.norm(np.array(columns) @ y))
        freedom.append(sizes.sum() ** 2 / (sizes**2).sum())
    return np.array(errors), np.array(freedom)


@pytest.mark.parametrize("sizes", [[1] * 14, [1, 2, 3, 5, 8, 4]])
def test_a_linear_model_has_bell_and_mccaffreys_limits(sizes):
    rng, block = np.random.default_rng(2), np.repeat(range(len(sizes)), sizes)
    x = np.column_stack([np.ones(len(block)), rng.lognormal(size=(len(block), 2))])
    y = rng.normal(size=len(block)) * x[:, 1]
    errors, freedom = plain_cr2(x, y, block)
    result = run(
        {"y": y, "a": x[:, 1], "b": x[:, 2], "who": block}, bw.Regression("y ~ a + b"), unit="who", replicates=9999
    )
    found = [reference(result, name) - result.table().estimate[name] for name in ("intercept", "a", "b")]
    assert np.array(found) == approx(np.outer(errors * stats.t.ppf(0.975, freedom), [-1, 1]))
    assert result.settings.scheme == "wild" and result.table().se.to_numpy() == approx(errors, rel=0.03)


def test_a_direction_that_one_block_decides_is_known():
    basis = np.linalg.qr(np.column_stack([np.arange(8) < 2, (np.arange(8) > 1) * np.arange(8.0)]))[0]
    assert np.abs(Sandwich(basis, np.zeros(8), np.arange(8) // 2).lone) == approx(np.array([[1, 0]]))


def test_subject_effects_cost_a_crossover_nothing_and_have_no_interval():
    rng, who, drug = np.random.default_rng(3), np.arange(24) // 2, np.arange(24) % 2
    y = 5 * rng.normal(size=12)[who] + rng.normal(size=24)
    result = run({"y": y, "drug": drug, "who": who}, bw.Regression("y ~ drug + factor(who)"), unit="who")
    assert reference(result, "drug") == approx(tuple(stats.ttest_rel(y[1::2], y[::2]).confidence_interval()))
    row = result.summary()["estimates"]["who[3]"]
    assert row["status"] == "withheld" and "one unit or cluster alone" in row["notes"][0]


def test_a_level_of_one_row_has_the_pooled_variance():
    y = np.r_[evenly(20), 3]
    lower, upper = reference(run({"y": y, "g": np.arange(21) == 20}, bw.Regression("y ~ g")), "g")
    assert (upper - lower) / 2 == approx(stats.t.ppf(0.975, 19) * y[:20].std(ddof=1) * 1.05**0.5, rel=0.02)


def binary_study():
    rng = np.random.default_rng(4)
    x, g = rng.normal(size=60), 1.0 * (np.arange(60) < 9)
    return {"x": x, "g": g, "y": rng.binomial(1, special.expit(x + g - 0.5))}


@pytest.mark.parametrize("deviate", [-2.576, -1.96, 1.0, 1.96])
def test_a_logistic_coefficient_has_its_profile(deviate):
    data = binary_study()

    def least(held):
        def deviance(b):
            eta = b[0] + b[1] * data["x"] + held * data["g"]
            return 2 * np.logaddexp(0, (1 - 2 * data["y"]) * eta).sum()

        return optimize.minimize(deviance, [0, 0]).fun

    result = run(data, bw.Regression("y ~ x + g", "logistic"))
    (limit,) = reference(result, "g", np.array([deviate]))
    assert (least(limit) - least(result.table().estimate["g"])) ** 0.5 == approx(abs(deviate), rel=0.02)
    assert result.settings.scheme == "bayesian" and limits(result, "odds_ratio(g)") == approx(
        np.exp(limits(result, "g"))
    )


def test_sites_with_no_events_leave_the_other_coefficients_as_they_are():
    data = pd.DataFrame(binary_study()).assign(site=np.arange(60) % 2)
    both = pd.concat([data, data.head(20).assign(y=0, site=lambda rows: 2 + rows.site)])
    model = bw.Regression("y ~ x + factor(site)", "logistic")
    whole, rest = run(both, model), run(data, model)
    assert whole.table().status["site[2]"] == "not_run" and whole.table().valid["x"] == 199
    assert reference(whole, "x") == approx(reference(rest, "x"), rel=1e-4)


def test_a_ratio_of_coefficients_has_fiellers_limits():
    result = run(binary_study(), bw.Regression("y ~ x", "logistic"), derive="ld50 = -intercept / x")
    (a, b), v = result.table().estimate[:2], result.analysis.fitted.covariance[:2, :2] * Z[1] ** 2
    assert reference(result, "ld50") == approx(
        np.sort(np.roots([b * b - v[1, 1], 2 * (a * b - v[0, 1]), a * a - v[0, 0]])), abs=3e-3
    )


def saturating(half, noise=0.03):
    x = np.repeat([0.5, 1, 2, 4, 8, 16], 2)
    return {"x": x, "y": (half + 16) / 16 * x / (half + x) + noise * np.tile([1, -1], 6)}


def test_a_curves_parameter_has_its_profile():
    data = saturating(12)
    result = run(data, bw.Curve("y ~ michaelis_menten(x)"))
    trace, rss = result.analysis.fitted.profiles.traces[1].parameter, result.summary()["fit"]["rss"]
    for km in reference(result, "km"):
        held = np.linalg.lstsq((data["x"] / (km + data["x"]))[:, None], data["y"])[1].item()
        assert ((held - rss) / (rss / 10)) ** 0.5 == approx(trace.scale * stats.t.ppf(0.975, trace.freedom), rel=0.02)
    assert trace.scale == approx(1, abs=0.05) and 7 < trace.freedom <= 10


@pytest.mark.parametrize("weights", [None, "1 / (fit + 0.5)"])
def test_a_curve_with_no_plateau_has_one_limit_for_it_and_reads_its_samples(weights):
    x = saturating(1)["x"]
    data = {"x": x, "y": x / 16 + (x / 60) ** 2 + 0.03 * np.tile([1, -1], 6)}
    curve = bw.Curve("y ~ michaelis_menten(x)", weights=weights, unknowns={"sample": ["a"], "y": [0.4]})
    result = run(data, curve, derive=["slope = vmax / km", "scaled = 2 * km"])
    table, slope = result.table(), np.linalg.lstsq(x[:, None], data["y"])[0].item()
    assert table.estimate["km"] == table.upper["km"] == np.inf and 30 < table.lower["km"] < 1000
    assert table.lower["scaled"] == approx(2 * table.lower["km"])
    assert table.estimate["x:a"] == approx(0.4 / slope, rel=0.02) and np.isfinite(limits(result, "x:a")).all()
    assert table.estimate["slope"] == approx(slope, rel=0.02) and limits(result, "slope") == approx(
        [slope] * 2, rel=0.25
    )
    assert result.predict([4]).fit.item() == approx(4 * slope, rel=0.02)
    assert any("as vmax, km go to infinity" in note for note in result.summary()["notes"])


def test_parameters_that_no_data_could_separate_are_not_at_a_limit():
    result = run(saturating(2), bw.Curve("y ~ a * b * x"))
    assert result.table().status.tolist() == ["not_run"] * 2


def test_deming_is_weighted_where_the_cv_is_constant():
    rng = np.random.default_rng(5)
    true = rng.lognormal(4, 1, 60)
    x, y = true * rng.normal(1, 0.05, (2, 60)) * [[1], [1.2]]
    slope, intercept = 1.0, 0.0
    for _ in range(50):
        gap = (y - intercept - slope * x) / (1 + slope**2)
        weights = (x + slope * gap + y - gap) ** -2.0
        axis = np.linalg.eigh(np.cov(x, y, aweights=weights))[1][:, 1]
        slope = axis[1] / axis[0]
        intercept = np.average(y - slope * x, weights=weights)
    metrics = ["deming_slope", "deming_intercept"]
    weighted, equal = (
        run({"x": x, "y": y}, bw.Agreement("x", "y", metrics=metrics, deming_weights=w)) for w in (None, "equal")
    )
    assert weighted.table().estimate.tolist() == approx([slope, intercept], rel=1e-6)
    assert "constant CV" in weighted.summary()["facts"]["Deming"] and "CV" not in equal.summary()["facts"]["Deming"]
    even = run(
        {"x": true + rng.normal(size=60), "y": true + rng.normal(size=60)}, bw.Agreement("x", "y", metrics=metrics)
    )
    assert "CV" not in even.summary()["facts"]["Deming"]


def test_a_profile_is_not_cut_short_by_a_fit_that_started_far_away():
    # The five lowest standards of run 3 in DNase, from R's datasets (Davidian and Giltinan 1995).
    x = np.repeat([0.04882812, 0.1953125, 0.390625, 0.78125, 1.5625], 2)
    y = np.array([0.07, 0.068, 0.173, 0.165, 0.277, 0.248, 0.434, 0.426, 0.703, 0.689])
    result = run({"x": x, "y": y}, bw.Curve("y ~ logistic4(x)"))

    def least(bottom):
        def residuals(p):
            return bottom + p[0] * x ** p[2] / (1 + p[1] * x ** p[2]) - y

        return optimize.least_squares(residuals, [1, 0.1, 0.8], bounds=(0, np.inf), xtol=1e-12, ftol=1e-12).cost

    rises = [6 * (least(limit) / least(result.table().estimate.iloc[0]) - 1) for limit in reference(result, "bottom")]
    assert np.sqrt(rises) == approx(stats.t.ppf(0.975, 6), rel=0.02)


def test_no_replicate_has_its_plateaus_the_other_way_up():
    x = np.repeat(10.0 ** np.arange(-2, 2.1, 0.5), 2)
    data = {"x": x, "y": 5 * x / (x + 1) + np.random.default_rng(1).normal(0, 3, 18)}
    bottom, top = run(data, bw.Curve("y ~ logistic4(x)"), replicates=999).distribution.ledger.valid_values().T[:2]
    assert (bottom < top).sum() > 200 and not (bottom > top).any()


@pytest.mark.parametrize("shift", [0, -4])
def test_a_reciprocal_has_the_reciprocals_of_a_skewed_means_limits(shift):
    x = np.array([3.0, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]) + shift
    result = run({"x": x}, ["m = mean(x)", "rate = 1 / mean(x)"])
    assert reference(result, "rate") == approx(1 / reference(result, "m")[::-1])


def test_the_reciprocal_of_a_mean_of_positive_values_is_never_negative():
    result = run({"x": [1.0, 2, 3, 60]}, ["m = mean(x)", "rate = 1 / mean(x)"], derive="again = 1 / m")
    lower, upper = limits(result, "m")
    assert lower < 0 and limits(result, "rate") == approx([1 / upper, np.inf])
    assert limits(result, "again") == approx(limits(result, "rate"))


@pytest.mark.parametrize("units", [5, 6, 9, 15])
def test_units_whose_rows_are_alike_limit_a_median_as_single_values_do(units):
    data = {
        "y": np.repeat(np.arange(units), 4) + np.tile([0, 1e-3, 2e-3, 3e-3], units),
        "who": np.repeat(range(units), 4),
    }
    lower, upper = reference(run(data, "m = median(y)", unit="who"), "m")
    exact = np.nan_to_num(stats.quantile_test(np.arange(units, dtype=float)).confidence_interval().low, nan=-np.inf)
    assert exact <= lower <= exact + 1.01 and upper == approx(units - 1 + 3e-3 - lower)
