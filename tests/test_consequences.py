"""Results that follow from a fit, and the variances' limits that the default interval carries into them."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.special import ndtr

import bootwise as bw
from bootwise.core.reasons import Reason
from bootwise.resampling.consequences import Consequence, extended
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import Rule
from bootwise.resampling.intervals.propagation import Scale, carried
from bootwise.resampling.intervals.reference import student
from bootwise.resampling.ledger import Ledger
from bootwise.runs.plans.machine import Machine

MODEL = '''
model = """
conc = central / (tvv * exp(eta_v))
d/dt(central) = -tvcl * exp(eta_cl) * conc
DV ~ lognormal(conc, log_sd)
"""
correlated = [["eta_cl", "eta_v"]]
[parameters]
tvcl = { start = 2, lower = 0 }
tvv = { start = 20, lower = 0 }
log_sd = { start = 0.1, lower = 0 }
[random]
eta_cl = 0.09
eta_v = 0.06
'''
CL, VARIANCE, OTHER, COVARIANCE = "tvcl", "var(eta_cl)", "var(eta_v)", "cov(eta_cl,eta_v)"
FREE = (None, None)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng, time = np.random.default_rng(3), np.array([0, 0.5, 3, 8, 24])
    shared = rng.normal(0, 0.2, (12, 1))
    cl, v = (typical * rng.lognormal(shared, 0.2) for typical in (2, 20))
    seen = np.where(time, 100 / v * np.exp(-cl / v * time) * rng.lognormal(0, 0.1, (12, 5)), np.nan).ravel()
    data = {"ID": np.repeat(range(12), 5), "TIME": np.tile(time, 12), "AMT": np.tile(100 * (time == 0), 12), "DV": seen}
    (path := tmp_path_factory.mktemp("consequences") / "model.toml").write_text(MODEL)
    return bw.bootstrap(data, bw.PKModel.read(path), replicates=199, seed=1, workers=1)


def follow(run, function, *used, bounds=FREE):
    """Extend the run by one function of the named results."""
    names = [estimate.name for estimate in run.distribution.estimates]
    places = [names.index(name) for name in used]
    consequence = Consequence(
        [Estimate("new", np.nan, bounds=bounds)],
        lambda values: Ledger.of(function(*values.T[places])[:, None], np.zeros((len(values), 1), np.uint8)),
        np.isin(names, used),
        largest_batch=64,
        shares={0: 1000} if bounds == (0, 1) else {},
        covariances=[tuple(map(names.index, (COVARIANCE, VARIANCE, OTHER)))],
    )
    with Machine(workers=1).pool(holds_gil=False) as pool:
        return extended(run.analysis.bootstrap, run.distribution, consequence, pool, "Following")


def limits(found, *rule, **options):
    (row,) = found.rows(Rule(*rule, **options))
    return np.array([row["lower"], row["upper"]])


def high_area(cl, variance):
    return 100 / cl * np.exp(1.645 * np.sqrt(variance))


def own(run, name, method="auto"):
    row = run.distribution.rows(Rule(method))[name]
    return np.array([row["lower"], row["upper"]])


def test_the_percentile_interval_is_that_of_the_replicates(run):
    found = follow(run, high_area, CL, VARIANCE)
    names = [estimate.name for estimate in run.distribution.estimates]
    values = high_area(*run.distribution.ledger.valid_values().T[[names.index(CL), names.index(VARIANCE)]])
    assert limits(found, "percentile") == approx(np.nanquantile(values, [0.025, 0.975], method="weibull"))


def test_a_monotone_function_of_one_parameter_keeps_its_limits(run):
    assert limits(follow(run, lambda cl: 100 / cl, CL)) == approx(100 / own(run, CL)[::-1], rel=1e-3)
    fold = follow(run, lambda variance: np.exp(-np.sqrt(variance)), VARIANCE)
    assert limits(fold) == approx(np.exp(-np.sqrt(own(run, VARIANCE)))[::-1], rel=2e-3)


def test_a_result_of_typical_values_is_not_widened(run):
    found = follow(run, np.divide, CL, "tvv")
    assert found.rows(Rule())[0]["method"] == "expanded-bc-jackknife"
    assert limits(found) == approx(limits(found, "expanded-bca"), rel=0.05)


def test_a_percentile_of_subjects_gains_what_the_reference_adds_to_its_variance(run):
    found = follow(run, high_area, CL, VARIANCE)
    (row,) = found.rows(Rule())
    sd = np.sqrt(run.distribution.rows(Rule())[VARIANCE]["estimate"])
    after, before = (
        1.645 * (np.sqrt(own(run, VARIANCE, method)[1]) - sd) for method in ("auto", "expanded-percentile")
    )
    logs = np.log(found.distribution.jackknife.values[:, -1])
    reach = stats.t.ppf(0.975, 11) * np.sqrt(11 * logs.var()) + 1.5 * 8.68 * max(-stats.skew(logs), 0) / 6 * np.sqrt(
        11 * logs.var() / 12
    )
    assert after > before and row["method"].endswith("-mover")
    assert np.log(row["upper"] / row["estimate"]) == approx(np.sqrt(reach**2 + after**2 - before**2), rel=1e-3)


def test_a_one_sided_limit_is_that_of_the_interval_with_its_tail(run):
    found = follow(run, high_area, CL, VARIANCE)
    assert limits(found, level=0.95, side="upper") == approx([np.nan, limits(found, level=0.9)[1]], nan_ok=True)


def test_a_share_and_its_complement_agree(run):
    def share(sign):
        return lambda cl, variance: ndtr(sign * np.log(3 / cl) / np.sqrt(variance + 1e-12))

    on, off = (limits(follow(run, share(sign), CL, VARIANCE, bounds=(0, 1))) for sign in (1, -1))
    assert on == approx(1 - off[::-1]) and 0 <= on[0] < on[1] <= 1


def test_a_variance_moves_with_its_correlations_held(run):
    seen = []

    def correlation(covariance, first, second):
        seen.append(covariance / np.sqrt(first * second))
        return seen[-1]

    (row,) = follow(run, correlation, COVARIANCE, VARIANCE, OTHER).rows(Rule())
    assert seen[-1] == approx([row["estimate"]] * 8) and "mover" not in row["method"]


def test_replicates_with_no_value_are_counted(run):
    edge = own(run, CL, "percentile")[1]
    found = follow(run, lambda cl: np.where(cl > edge, np.nan, cl), CL)
    (row,) = found.rows(Rule())
    lost = np.count_nonzero(found.ledger.reasons == Reason.non_finite)
    assert lost in (4, 5) and row["failed"]["non_finite"] == lost and row["conditional"]


def test_no_value_at_a_variances_limit_is_said(run):
    edge = 0.999 * own(run, VARIANCE)[1]
    found = follow(run, lambda cl, variance: np.where(variance > edge, np.nan, high_area(cl, variance)), CL, VARIANCE)
    assert any(note.code == "resampling.no_value_at_limit" for note in found.rows(Rule())[0]["notes"])


@pytest.mark.parametrize("least", [-3, 0, 0.01])
def test_carrying_never_narrows_and_keeps_a_sign(least):
    rng = np.random.default_rng(1)
    for _ in range(100):
        estimate, moved = rng.uniform(1, 5), np.maximum(rng.uniform(-3, 8, (3, 2, 2)), least)
        found = []
        for sign, own in ((1, moved[:0]), (1, moved), (-1, -moved)):
            scale = Scale.of(sign * np.append(estimate, moved), None)
            plain = student(float(scale.forward(np.array(sign * estimate))), 0.2, 10)
            found.append(carried(plain, scale, own, 1.96, np.full(2, np.nan)).limits(np.array([-1.96, 1.96])))
        assert found[1][0] <= found[0][0] and found[1][1] >= found[0][1] and (least < 0 or found[1][0] >= 0)
        assert found[2] == approx(-found[1][::-1])


def test_a_share_at_its_end_keeps_the_error_that_its_replicates_show():
    scale, moved = Scale.of(np.ones(1), 100), np.array([[[1, 0.98], [1, 0.93]]])
    centre, own, replicates, default = stats.norm.ppf([0.995, 0.95, 0.98, 0.93])
    found = carried(student(centre, 0, 10), scale, moved, 1.96, np.array([0.95, 1])).values
    reach = np.sqrt((centre - own) ** 2 + (centre - default) ** 2 - (centre - replicates) ** 2)
    assert found == approx([ndtr(centre - reach), 1])
