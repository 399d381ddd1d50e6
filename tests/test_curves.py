from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES
from pytest import approx
from scipy import optimize, stats

import bootwise as bw
from bootwise.curves.shapes import Expression, Opaque

GROWTH, DOSES = (pd.read_csv(EXAMPLES / f"{name}.csv") for name in ("growth", "dose_response"))
DESIGN = np.column_stack([GROWTH.x**2, np.ones(50)])
SQUARE = bw.Curve("y ~ a * x^2 + b")
LINE = bw.Curve("y ~ a * x + b")
HILL = "response ~ e0 + emax * dose^n / (ec50^n + dose^n)"


def hill(dose, e0, emax, n, ec50):
    return e0 + emax * dose**n / (ec50**n + dose**n)


def picks(result):
    return result.analysis.bootstrap.scheme.draw(range(len(result.replicates)), None).picks


def test_a_hill_curve_and_its_replicates_equal_curve_fit():
    result = bw.bootstrap(DOSES, bw.Curve(HILL), replicates=20, seed=1, scheme="case")
    x, y, tight = DOSES.dose.to_numpy(float), DOSES.response.to_numpy(), {"xtol": 1e-14, "ftol": 1e-14}
    best, covariance = optimize.curve_fit(hill, x, y, [5, 90, 1, 50], **tight)
    rows = result.summary()["estimates"].values()
    assert [row["estimate"] for row in rows] == approx(best, rel=1e-6)
    assert [row["asymptotic"]["se"] for row in rows] == approx(np.sqrt(np.diag(covariance)), rel=1e-4)
    expected = [optimize.curve_fit(hill, x[d], y[d], best, **tight)[0] for d in picks(result)]
    assert result.replicates.iloc[:, 3:].to_numpy() == approx(np.array(expected), rel=1e-4)


@pytest.mark.parametrize("x_scale, y_scale", [(1e-9, 1), (1e6, 1e-12), (1, -1e9)])
def test_starts_are_found_on_any_scale(x_scale, y_scale):
    scaled = DOSES.assign(dose=DOSES.dose * x_scale, response=DOSES.response * y_scale)
    plain, found = (bw.bootstrap(data, bw.Curve(HILL), replicates=0).table().estimate for data in (DOSES, scaled))
    assert found.tolist() == approx(plain * [y_scale, y_scale, 1, x_scale], rel=1e-6, abs=0)


def test_a_poor_start_is_replaced_and_the_note_says_so():
    x = np.linspace(0, 10, 60)
    data = {"x": x, "y": np.sin(2 * x) + np.random.default_rng(1).normal(0, 0.1, 60)}
    result = bw.bootstrap(data, bw.Curve("y ~ a * sin(w * x)", {"a": 1, "w": 4.5}), replicates=0)
    assert result.table().estimate.abs().tolist() == approx([1, 2], rel=0.05) and "found a better fit" in repr(result)


def test_a_function_is_compiled_if_it_can_be_and_gives_the_same_either_way():
    def looping(dose, e0, emax, n, ec50):
        return np.array([hill(each, e0, emax, n, ec50) for each in dose])

    start = {"e0": 0, "emax": 100, "n": 1, "ec50": 30}
    curves = [bw.Curve(HILL), *(bw.Curve(f, start, x="dose", y="response") for f in (hill, looping))]
    formula, traced, opaque = (bw.bootstrap(DOSES, curve, replicates=5, seed=1) for curve in curves)
    assert [type(r.analysis.fitted.shape) for r in (traced, opaque)] == [Expression, Opaque]
    for other in (traced, opaque):
        assert other.replicates.ec50.tolist() == approx(formula.replicates.ec50.tolist(), rel=1e-4)


def test_weights_bounds_and_a_transformed_response():
    curve = bw.Curve("log(y + 9) ~ a * x + b", upper={"b": 2}, weights="1 / x")
    result = bw.bootstrap(GROWTH, curve, replicates=99, seed=1, scheme="case")
    x, y = GROWTH.x, np.log(GROWTH.y + 9)
    assert result.table().estimate.tolist() == approx([(y - 2).sum() / x.sum(), 2])
    assert result.summary()["replicates"]["flagged"]["at_boundary"] > 80


def test_several_predictors_with_a_text_column():
    data = GROWTH.assign(arm=["a", "b"] * 25, z=np.arange(50) % 7)
    result = bw.bootstrap(data, bw.Curve('y ~ a * x^2 + b + c * z + d * (arm == "b")'), replicates=99, seed=1)
    best = np.linalg.lstsq(np.column_stack([DESIGN, data.z, data.arm == "b"]), data.y)[0]
    assert result.table().estimate.tolist() == approx(best)
    assert result.predict({"x": [2], "z": [1], "arm": ["b"]}).fit[0] == approx(best @ [4, 1, 1, 1])


@pytest.mark.parametrize("scheme", ["parametric", "residual"])
def test_bands_of_a_linear_model_are_those_of_theory(scheme):
    """The weights state that the spread is constant."""
    result = bw.bootstrap(GROWTH.assign(w=1), replace(SQUARE, weights="w"), scheme=scheme, replicates=9999, seed=1)
    band, s = result.predict([1, 5.5, 10]), result.summary()["fit"]["residual_sd"]
    at = np.column_stack([band.x**2, np.ones(3)])
    leverage, t = ((at @ np.linalg.inv(DESIGN.T @ DESIGN)) * at).sum(axis=1), stats.t.ppf(0.975, 48)
    assert (band.upper - band.lower).tolist() == approx(2 * t * s * np.sqrt(leverage), rel=0.04)
    assert (band.prediction_upper - band.prediction_lower).tolist() == approx(
        2 * t * s * np.sqrt(1 + leverage), rel=0.03
    )
    stretch = (band.simultaneous_upper - band.simultaneous_lower) / (band.upper - band.lower)
    assert stretch.between(1.12, np.sqrt(2 * stats.f.ppf(0.95, 2, 48)) / t).all()  # Scheffé's is for all x


@pytest.mark.parametrize("interval", ["bca", "studentized", "double"])
def test_the_pointwise_band_is_the_interval_of_the_curve_at_that_x(interval):
    result = bw.bootstrap(
        GROWTH, SQUARE, replicates=199, seed=1, interval=interval, inner=49, derive="at5 = 25 * a + b"
    )
    band = result.analysis.fitted.tables(result.findings())["bands"].set_index("x")
    assert band.loc[5.0, ["lower", "upper"]].tolist() == approx(result.table().loc["at5", ["lower", "upper"]].tolist())


def test_the_wild_scheme_gives_one_sign_to_a_unit():
    result = bw.bootstrap(GROWTH.assign(culture=np.tile(range(5), 10)), SQUARE, unit="culture", scheme="wild", seed=1)
    assert result.replicates.a.round(9).nunique() == 2**5 - 1  # all + and all - both give the fit itself
    with pytest.raises(bw.InputError, match="Use wild or case"):
        bw.bootstrap(GROWTH, SQUARE, unit="x", scheme="residual")


def test_a_resample_of_one_x_is_not_identified_and_is_counted():
    data = {"x": [1, 1, 2, 2], "y": [1, 2, 4, 3]}
    result = bw.bootstrap(data, bw.Curve("y ~ a * x + b"), scheme="case", replicates=400, seed=1)
    assert result.summary()["replicates"]["failed"] == {
        "not_identified": (np.ptp(picks(result) // 2, axis=1) == 0).sum()
    }


def test_bands_within_strata_of_two_are_as_wide_as_least_squares_and_no_wider_than_needed():
    x, rng, ratios = np.repeat(np.arange(1.0, 7), 2), np.random.default_rng(1), []
    for seed in range(9):
        result = bw.bootstrap({"x": x, "y": rng.normal(x)}, LINE, strata="x", replicates=199, seed=seed)
        band = result.predict([1, 3.5, 6])
        se = result.summary()["fit"]["residual_sd"] * np.sqrt(1 / 12 + (band.x - 3.5) ** 2 / 35)
        pointwise, whole = band.upper - band.lower, band.simultaneous_upper - band.simultaneous_lower
        ratios.append([pointwise / stats.t.ppf(0.975, 10) / se, whole / np.sqrt(2 * stats.f.ppf(0.95, 2, 10)) / se])
    assert np.median(ratios, axis=0) / 2 == approx(np.full((2, 3), 1.07), abs=0.13)


@pytest.mark.parametrize("weights", ["1 / y^2", "1 / sd^2", "1 / x^2", None])
def test_the_prediction_band_follows_the_spread(weights):
    x = np.repeat([1.0, 2, 5, 10, 20], 80)
    data = {"x": x, "y": np.random.default_rng(2).normal(3 * x, 0.15 * x), "sd": 0.15 * x}
    band = bw.bootstrap(data, replace(LINE, weights=weights), replicates=99, seed=1).predict([1, 7, 20])
    assert (band.prediction_upper - band.prediction_lower).tolist() == approx(2 * 1.96 * 0.15 * band.x, rel=0.15)


def test_units_measured_at_every_x_have_the_errors_of_their_own_fits():
    x, rng = np.arange(6.0), np.random.default_rng(3)
    y = rng.normal(x + rng.normal(0, 3, (7, 1)))
    data = {"x": np.tile(x, 7), "y": y.ravel(), "plate": np.arange(7).repeat(6)}
    linear = bw.bootstrap(data, LINE, unit="plate", replicates=0).analysis.fitted.linear
    errors = stats.sem(np.polyfit(x, y.T, 1), axis=1)
    assert np.array(linear.errors(linear.directions)) == approx(np.array([errors, [6, 6]]))


def test_replicates_that_overflow_leave_the_bands_unbounded_only_there():
    data = {"x": np.arange(18.0), "y": np.tile([4, 6, 5.5, 5.5, 6, 4], 3)}
    band = bw.bootstrap(data, bw.Curve("y ~ a * exp(k * x)"), replicates=199, seed=1).predict([5, 1e6])
    assert np.isfinite(band.iloc[0]).all() and np.isposinf(band.iloc[1].filter(like="upper")).all()


@pytest.mark.parametrize("strata", [[], ["dose"]])
def test_one_row_at_each_dose_draws_residuals_unless_told_otherwise(strata, tmp_path):
    data = {"dose": np.logspace(-3, 1.5, 10), "y": [98.3, 99.1, 98.6, 74.9, 49.0, 28.0, 5.5, 1.9, 4.5, 2.6]}
    curve = bw.Curve("y ~ low + (top - low) / (1 + (dose / half)^h)", {"low": 0, "top": 100, "half": 0.1, "h": 1})
    result = bw.bootstrap(data, curve, strata=strata, replicates=399, seed=1, out=tmp_path / "run", report=False)
    assert result.table().loc["low", ["lower", "upper"]].tolist() == approx([-4.4, 7.7], abs=2)  # least squares
    assert 'scheme = "residual"' in (tmp_path / "run/plan.toml").read_text() and "different optimum" not in repr(result)
    for told in ({"scheme": "case"}, {"interval": "percentile"}):
        assert bw.bootstrap(data, curve, replicates=0, **told).summary()["design"]["scheme"] == "case"


def test_another_optimum_is_named_only_if_the_data_cannot_rule_it_out():
    x, curve = np.linspace(0, 10, 41), bw.Curve("y ~ a * exp(-(x - m)^2)")
    for second, named in ((0.98, True), (0.4, False)):
        y = np.exp(-((x - 2.5) ** 2)) + second * np.exp(-((x - 7.5) ** 2))
        assert (
            "different optimum" in " ".join(repr(bw.bootstrap({"x": x, "y": y}, curve, replicates=0)).split())
        ) == named


def test_a_derived_quantity_has_the_delta_methods_error():
    rows = bw.bootstrap(DOSES, bw.Curve(HILL), replicates=0, derive="p = log10(ec50)").summary()["estimates"]
    assert rows["p"]["asymptotic"]["se"] == approx(
        rows["ec50"]["asymptotic"]["se"] / rows["ec50"]["estimate"] / np.log(10)
    )


def test_lack_of_fit_compares_with_a_mean_at_each_x():
    result = bw.bootstrap(GROWTH, bw.Curve("y ~ a * x + b"), replicates=0)
    pure, rss = GROWTH.groupby("x").y.var().sum() * 4, result.summary()["fit"]["rss"]
    assert result.summary()["fit"]["lack_of_fit"]["f"] == approx((rss - pure) / 8 / (pure / 40))
    assert "formula may be wrong" in " ".join(repr(result).split())


@pytest.mark.parametrize(
    "formula, message",
    [
        ("response ~ a * dose + b * dsoe2 + c * tmie", "'tmie' .* unused column 'time'"),
        ("response ~ a * dos / (b + dos)", "unused column 'dose'"),
        ("response ~ a * X + b", "no predictor"),
        ("respons ~ a * dose", "Did you mean 'response'"),
        ("response = a * dose", "needs a response"),
        ("log(response - 50) ~ a * dose", "row 1: .* undefined"),
    ],
)
def test_a_slip_in_the_formula_is_refused(formula, message):
    with pytest.raises(bw.InputError, match=message):
        bw.bootstrap(DOSES.assign(time=1, x=2), bw.Curve(formula))


def test_a_start_or_another_case_makes_a_name_a_parameter():
    data = GROWTH.assign(B=1, slope=7)
    table = bw.bootstrap(data, bw.Curve("y ~ slope * x^2 + b", {"slope": 1}), replicates=0).table()
    assert table.estimate.to_dict() == approx(dict(zip(["slope", "b"], np.linalg.lstsq(DESIGN, GROWTH.y)[0])))


def test_curves_that_cannot_be_fitted_say_why(cli):
    with pytest.raises(bw.InputError, match="more points than parameters"):
        bw.bootstrap(GROWTH[:2], SQUARE)
    done = cli("curve", EXAMPLES / "growth.csv", "y ~ a * b * x + c")
    assert done.status == 1 and "not identified" in done.out and "least about a, b" in done.out


def test_no_default_limit_passes_a_bound(tmp_path):
    result = bw.bootstrap(GROWTH, replace(SQUARE, lower={"b": 2}), replicates=199, seed=1)
    saved = bw.load(result.save(tmp_path / "run", report=False))
    assert result.table().lower["b"] == saved.table().lower["b"] == 2 < result.table().estimate["b"]
