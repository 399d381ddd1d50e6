"""The calibrated likelihood-ratio test, against the F test and against each study fitted from scratch."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.intervals.likelihood import Objectives

DESIGN = pd.DataFrame({"ID": np.repeat(np.arange(20), 4) + 1, "X": np.tile([-1.5, -0.5, 0.5, 1.5], 20)})


def model(family, slope=False):
    return bw.PKModel.from_text(
        f'model = "DV ~ {family}(mu * exp(eta{" + slope * X" * slope}), sd)"\n'
        "[parameters]\nmu = { start = 5, lower = 0 }\nsd = { start = 0.3, lower = 0 }\n"
        "[random]\neta = 0.1\n" + "slope = 0.01\n" * slope
    )


def study(seed, sd=0.2):
    rng = np.random.default_rng(seed)
    return DESIGN.assign(DV=5 * np.exp(np.repeat(rng.normal(0, 0.2, 20), 4) + rng.normal(0, sd, 80)))


def fitted(data, estimator):
    return bw.bootstrap(data, estimator, replicates=0)


def calibrate(*runs, count, **options):
    return bw.compare(*runs, nested=True, calibrate=count, seed=1, **({"workers": 1} | options)).summary()


@pytest.fixture(scope="module")
def polynomials():
    x = np.linspace(0, 1, 8)
    data = {"x": x, "y": 1 + x + np.random.default_rng(2).normal(0, 0.5, 8)}
    return [fitted(data, bw.Curve(f"y ~ {terms}")) for terms in ("a + b * x + c * x^2", "a", "u + v * x")]


def test_linear_curves_give_the_f_test_pair_by_pair(polynomials):
    models = calibrate(*polynomials, count=400)["models"]
    for test, freedom in (models[0]["test"], 5), (models[2]["test"], 6):
        found, exact = test["calibration"], stats.f.sf(freedom * np.expm1(test["fall"] / 8), 1, freedom)
        assert found["valid"] == 400 and test["p_calibrated"] == (1 + found["as_large"]) / 401
        assert test["p_calibrated"] == approx(exact, abs=3 * (exact * (1 - exact) / 400) ** 0.5 + 1 / 401)
        assert stats.f.sf(freedom * np.expm1(found["critical_fall"] / 8), 1, freedom) == approx(0.05, abs=0.033)


@pytest.mark.parametrize(
    ("small", "large", "limit"), [("lognormal", "lognormal", 0), ("lognormal", "normal", 4), ("normal", "lognormal", 4)]
)
def test_each_study_has_the_objectives_of_fits_from_scratch(small, large, limit):
    data = study(3)
    data = data.assign(DV=data.DV.clip(limit), CENS=(limit > data.DV).astype(int))
    models = model(small), model(large, slope=True)
    smaller, larger = (fitted(data, each).analysis.fitted for each in models)
    responses = smaller.simulate("parametric", Streams(1, range(4)))
    found = larger.likelihood.paired_with(smaller.likelihood)(responses)
    for i, (y, censored) in enumerate(responses):
        again = DESIGN.assign(DV=np.exp(y) if small == "lognormal" else y, CENS=censored.astype(int))
        assert [each.ofv[i] for each in found] == approx([bw.fit(again, each).ofv for each in models], abs=0.01)


def test_a_variance_leaves_zero_and_no_result_hangs_on_the_workers():
    runs = [fitted(study(2), model("lognormal", slope)) for slope in (False, True)]
    assert runs[1].table().estimate["var(slope)"] == 0
    found = calibrate(*runs, count=150)
    test = found["models"][1]["test"]
    assert test["p_calibrated"] == 1 and 1.2 < test["calibration"]["critical_fall"] < 3.84
    assert test["calibration"]["valid"] == 150 and not test["calibration"]["larger_fits_worse"]
    assert calibrate(*runs, count=150, workers=2) == found


def test_studies_that_fail_are_counted():
    data = study(1, sd=0.5)
    found = calibrate(fitted(data, model("normal")), fitted(data, model("lognormal", slope=True)), count=20)
    details = found["models"][1]["test"]["calibration"]
    assert details["failed"]["larger"]["non_finite"] == 20 - details["valid"] > 0
    assert any("studies failed" in note for note in found["notes"])


def test_a_minimum_above_a_failed_attempt_is_a_failure():
    failed = Objectives(np.array([1.0, 5.0, np.nan]), np.full(3, Reason.not_converged))
    best = Objectives.lowest(failed, Objectives(np.full(3, 5.0), np.zeros(3, int)))
    assert best.reasons.tolist() == [Reason.not_converged, Reason.ok, Reason.ok]


def test_it_needs_nested_models_and_a_count(polynomials):
    with pytest.raises(InputError, match="--nested"):
        bw.compare(*polynomials, calibrate=10)
    with pytest.raises(InputError, match="calibrate"):
        calibrate(*polynomials, count=0)
