"""Counts, scores and events: their likelihoods against SciPy, their simulation against theory, and their checks."""

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive
from pytest import approx
from scipy import integrate, optimize, special, stats

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.core.streams import Streams
from bootwise.nlme.model.definition import BINOMIAL, NEGATIVE_BINOMIAL, ORDINAL, POISSON
from bootwise.nlme.simulation.events import EventTimes
from bootwise.nlme.simulation.responses import discrete_responses
from bootwise.pk.checks.survival import kaplan_meier, mean_events

ID, X = np.repeat(np.arange(20), 3), np.tile([0.0, 1, 2], 20)
LINE = {"a": -0.3, "b": 0.4}
WEIBULL = "DV ~ event(shape / scale * (TIME / scale)^(shape - 1))"
ORAL = "d/dt(gut) = -gut\nd/dt(body) = gut - k * body\n"


def ordinal(y, z):
    return np.log(-np.diff([0 * z + 1, special.expit(z), special.expit(z - 1.5), 0 * z], axis=0)[y, np.arange(len(y))])


FAMILIES = {
    "bernoulli(expit(z))": (2, lambda y, z: stats.bernoulli.logpmf(y, special.expit(z))),
    "binomial(5, 1 - exp(-exp(z - 2)))": (6, lambda y, z: stats.binom.logpmf(y, 5, -np.expm1(-np.exp(z - 2)))),
    "poisson(exp(z))": (6, lambda y, z: stats.poisson.logpmf(y, np.exp(z))),
    "negative_binomial(30 * exp(z), 3)": (90, lambda y, z: stats.nbinom.logpmf(y, 3, 1 / (1 + 10 * np.exp(z)))),
    "ordinal(expit(z), expit(z - 1.5))": (3, ordinal),
}


def evaluated(equations, parameters, data, random="", **options):
    return bw.fit(pd.DataFrame(data), pk_model(equations, parameters, random, evaluate=True, **options))


def one_subject(**columns):
    return pd.DataFrame({"ID": 1, **columns})


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_has_its_marginal_likelihood(family):
    values, density = FAMILIES[family]
    y, (nodes, weights) = np.random.default_rng(1).integers(values, size=60), special.roots_hermitenorm(120)
    logs = [density(y, -0.3 + 0.4 * X + node * 0.2**0.5).reshape(20, 3).sum(axis=1) for node in nodes[25:-25]]
    expected = -2 * special.logsumexp(logs, b=weights[25:-25, None] / weights.sum(), axis=0).sum()
    data = {"ID": ID, "X": X, "DV": y}
    for method, tolerance in (("imp", 0.01), ("laplace", 0.5), ("focei", 3)):
        found = evaluated(f"z = a + b * X + eta\nDV ~ {family}", LINE, data, "eta = 0.2", method=method)
        assert found.fit.ofv == approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("line", "x", "y", "expected"),
    [
        ("bernoulli(expit(a * X))", [40, -40, 40], [0, 1, 1], 160),
        ("binomial(3, 1 / (1 + exp(-a * X)))", [40, -40], [0, 3], 480),
        ("ordinal(expit(a * X), expit(a * X - 1))", [40], [1], -2 * np.log(np.exp(-39) - np.exp(-40))),
        ("ordinal(expit(a * X), expit(a * X - 1))", [-40, 40], [2, 0], 162),
        ("bernoulli(a * X)", [0, 1], [0, 1], 0),
        ("poisson(a * X)", [0, 2], [0, 0], 4),
        ("negative_binomial(a * X, 1e14)", [0, 50], [0, 60], -2 * stats.poisson.logpmf(60, 50)),
    ],
)
def test_the_tails_are_exact(line, x, y, expected):
    found = evaluated(f"DV ~ {line}", {"a": 1}, one_subject(X=x, DV=y))
    assert found.fit.ofv == approx(expected, abs=1e-8)


def test_a_negative_binomials_size_is_fitted_as_by_scipy():
    y = np.random.default_rng(2).negative_binomial(2, 0.06, 60)
    best = optimize.minimize_scalar(lambda k: -stats.nbinom.logpmf(y, k, k / (k + y.mean())).sum(), bounds=(0.1, 20))
    found = bw.fit(pd.DataFrame({"ID": ID, "DV": y}), pk_model("DV ~ negative_binomial(m, k)", positive(m=9, k=1)))
    assert [found.estimates["m"], found.estimates["k"]] == approx([y.mean(), best.x], rel=1e-3)


@pytest.mark.parametrize("shape", [0.5, 1, 2.5])
def test_a_hazard_is_summed_from_time_zero(shape):
    times = np.array([4.0, 9, 16])
    found = evaluated(WEIBULL, positive(scale=10, shape=shape), one_subject(TIME=times, DV=[1, 1, 0]))
    law = stats.weibull_min(shape, scale=10)
    assert found.fit.ofv == approx(-2 * ((law.logpdf(times) - law.logsf(times))[:2].sum() + law.logsf(16)), abs=1e-3)


def test_events_beside_concentrations_and_trials_with_a_dose_before_time_zero():
    def body(t):
        return 10 / 0.8 * (np.exp(-0.2 * (t + 1)) - np.exp(-(t + 1)))

    equations = ORAL + (
        "DV ~ normal(body, 1) if DVID == 1\nDV ~ event(h * exp(0.2 * body)) if DVID == 2\n"
        "DV ~ event(h * W) if DVID == 3\nDV ~ binomial(N, 0.3)"
    )
    data = one_subject(
        TIME=[-1, 1, 2, 3, 4, 5, 6], AMT=[10] + [0] * 6, DVID=[0, 1, 2, 3, 4, 2, 3], DV=[None, 6, 1, 0, 2, 0, 1]
    ).assign(N=[None] * 4 + [7] + [None] * 2, W=[1, 1, 1, 1, 2, 2, 2])
    first = np.log(0.1) + 0.2 * body(2) - integrate.quad(lambda t: 0.1 * np.exp(0.2 * body(t)), 0, 5)[0]
    second = np.log(0.2) - 0.1 * (3 + 2 * 3)
    expected = (6 - body(1)) ** 2 - 2 * (first + second + stats.binom.logpmf(2, 7, 0.3))
    assert evaluated(equations, positive(k=0.2, h=0.1), data).fit.ofv == approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("line", "columns", "message"),
    [
        ("bernoulli(a)", {"DV": [0, 2]}, "one trial is 0 or 1"),
        ("binomial(X, a)", {"DV": [0, 3]}, "n, which is 2 here"),
        ("binomial(X / 4, a)", {}, "whole number of trials"),
        ("binomial(a, 0.5)", {}, "number of trials comes first"),
        ("poisson(a)", {"DV": [0, 1.5]}, "a count is a whole number"),
        ("poisson(a)", {"CENS": [0, 1]}, "CENS marks a count"),
        ("poisson(-a)", {}, "The mean is -0.5"),
        ("poisson(a * (2 - X))", {}, "a DV of 1 cannot occur"),
        ("bernoulli(4 * a)", {}, "A probability is 2"),
        ("ordinal(a, a / 2)", {"DV": [1, 3]}, "categories 0 to 2"),
        ("ordinal(a / 2, a)", {}, "they must fall"),
        ("event(a)", {"DV": [0, 2]}, "1 for an event"),
        ("event(a)", {"TIME": [-1, 2]}, "TIME is negative"),
        ("event(-a)", {}, "The hazard sums to -0.5"),
        ("event(a)", {"EVID": [3, 0]}, "a reset"),
    ],
)
def test_what_a_family_cannot_have_is_refused(line, columns, message):
    with pytest.raises(InputError, match=message):
        evaluated(f"DV ~ {line}", positive(a=0.5), one_subject(**{"TIME": [1, 2], "X": [1, 2], "DV": [0, 1]} | columns))


@pytest.mark.parametrize(
    ("family", "arguments", "chances"),
    [
        (BINOMIAL, [0.3, 0.7, 4, 1], stats.binom.pmf(range(3), 4, 0.3)),
        (BINOMIAL, [0.3, 0.7, 1, 1], [0.7, 0.3, 0]),
        (POISSON, [1.5, 1], stats.poisson.pmf(range(3), 1.5)),
        (NEGATIVE_BINOMIAL, [3, 2], stats.nbinom.pmf(range(3), 2, 0.4)),
        (ORDINAL, [0.6, 0.4, 0.1, 0.9, 0, 1], [0.4, 0.5, 0.1]),
    ],
)
def test_simulated_values_have_the_familys_shares(family, arguments, chances):
    errors = special.ndtri((np.arange(2000) + 0.5) / 2000)
    y = discrete_responses(family, np.tile(np.array(arguments, float), (2000, 1)), errors)
    assert np.bincount(y.astype(int), minlength=3)[:3] / 2000 == approx(chances, abs=1e-3)


@pytest.fixture(scope="module")
def survival():
    """One event each, with a follow-up that is uniform from 5 to 15."""
    rng = np.random.default_rng(3)
    event, end = 10 * rng.weibull(0.7, 150), rng.uniform(5, 15, 150)
    data = pd.DataFrame({"ID": range(150), "TIME": np.minimum(event, end), "DV": (event < end) * 1})
    return data, bw.bootstrap(data, pk_model(WEIBULL, positive(scale=8, shape=1)), replicates=0)


def test_a_weibull_fit_is_scipys(survival):
    data, run = survival
    shape, _, scale = stats.weibull_min.fit(stats.CensoredData.right_censored(data.TIME, data.DV == 0), floc=0)
    assert [run.analysis.fitted.found.estimates["shape"], run.analysis.fitted.found.estimates["scale"]] == approx(
        [shape, scale], rel=2e-3
    )


def test_simulated_events_come_at_their_true_times_within_a_follow_up_like_the_studys(survival):
    (data, run), streams = survival, Streams(1, range(4))
    fitted = run.analysis.fitted
    law = stats.weibull_min(fitted.found.estimates["shape"], scale=fitted.found.estimates["scale"])
    true_times, drawn_ends = law.isf(streams.of("events 0").of("counts").uniform(150)), []
    for study, true in zip(fitted.simulate("parametric", streams), true_times):
        own = study.on(fitted.problem).records
        rows = pd.DataFrame({"ID": own.subject[own.observed], "TIME": own.time[own.observed], "DV": study.measured})
        last = rows.groupby("ID").last()
        assert last.DV.sum() == rows.DV.sum()
        assert last.TIME[last.DV == 1].to_numpy() == approx(true[last.DV == 1], rel=1e-3)
        assert (true > last.TIME)[last.DV == 0].all()
        assert (last.TIME == data.TIME)[(last.DV == 0) & (data.DV == 0)].all()
        drawn_ends += last.TIME[(last.DV == 0) & (data.DV == 1)].tolist()
        assert (last.TIME >= data.TIME)[last.DV == 0].all()
    assert set(drawn_ends) <= {*data.TIME[data.DV == 0], data.TIME.max()} and 8.5 < np.mean(drawn_ends) < 11


def test_a_parametric_replicate_is_the_fit_of_its_own_records(survival):
    fitted = survival[1].analysis.fitted
    studies = fitted.simulate("parametric", Streams(2, range(1)))
    own = studies[0].on(fitted.problem).records
    data = pd.DataFrame({"ID": own.subject[own.observed], "TIME": own.time[own.observed], "DV": studies[0].measured})
    last = data.groupby("ID").last()
    shape, _, scale = stats.weibull_min.fit(stats.CensoredData.right_censored(last.TIME, last.DV == 0), floc=0)
    refit = fitted.refitter.refit(np.ones((1, 150)), studies)
    assert refit.values[0] == approx([scale, shape], rel=2e-3)


def test_the_event_curves_are_scipys():
    rng, times = np.random.default_rng(4), np.arange(12.0)
    ends, happened = rng.integers(1, 11, 60).astype(float), rng.random(60) < 0.6
    history = EventTimes(np.flatnonzero(happened), ends[happened], ends)
    expected = stats.ecdf(stats.CensoredData.right_censored(ends, ~happened)).sf.evaluate(times)
    assert kaplan_meier(history, np.ones(60, bool), times) == approx(expected)
    twice = EventTimes(np.array([0, 0, 1]), np.array([1.0, 4, 2]), np.array([5.0, 3]))
    assert mean_events(twice, np.ones(2, bool), np.array([1.0, 3, 5])) == approx([0.5, 1, 2])


def test_the_predictive_check_finds_a_hazard_of_the_wrong_shape(survival):
    data, right = survival
    wrong = bw.bootstrap(data, pk_model("DV ~ event(h * TIME)", positive(h=0.02)), replicates=0)
    assert wrong.vpc(simulations=100, seed=1).summary()["p"] < 0.05 < right.vpc(simulations=100, seed=1).summary()["p"]


def test_a_design_gets_repeated_events_at_the_rate_of_the_covariate_in_force():
    data = pd.DataFrame({"ID": ID, "TIME": X + 1, "W": 1, "DV": np.tile([1, 1, 0], 20)})
    run = bw.bootstrap(data, pk_model("DV ~ event(h * W)", positive(h=1)), replicates=0)
    design = pd.DataFrame({"ID": ID, "TIME": 3 * X + 3, "W": np.tile([1, 0, 4], 20)})
    found = run.simulate(design=design, simulations=10, seed=1).table("simulated")
    events = found[found.DV == 1]
    assert np.histogram(events.TIME, [0, 3, 6, 9])[0] / 200 == approx([2, 0, 8], rel=0.12)
    assert (np.where(events.TIME > 6, 4, 1) == events.W).all()
    assert (found.groupby(["simulation", "ID"]).TIME.last() == 9).all()
    with pytest.raises(InputError, match="no compartment to dose"):
        run.simulate(regimen="100", of="at(h, 1)")


def test_every_check_runs_on_a_study_of_all_three_kinds():
    rng, kinds = np.random.default_rng(5), np.tile([1, 1, 2, 2, 3], 20)
    effect = np.repeat(rng.normal(0, 0.5, 20), 5)
    y = np.choose(kinds - 1, [rng.normal(effect, 0.3), rng.poisson(2 * np.exp(effect)), rng.integers(2, size=100)])
    data = pd.DataFrame({"ID": np.repeat(range(20), 5), "TIME": np.tile(range(1, 6), 20), "DVID": kinds, "DV": y})
    lines = "DV ~ normal(eta, sd) if DVID == 1\nDV ~ poisson(m * exp(eta)) if DVID == 2\nDV ~ event(h) if DVID == 3"
    model = pk_model(lines, positive(sd=0.3, m=2, h=0.1), "eta = 0.2", method="laplace")
    run = bw.bootstrap(data, model, replicates=8, scheme="parametric", seed=1, workers=1)
    assert run.summary()["replicates"]["valid"] == 8
    checked = run.check(simulations=100, seed=1)
    assert {"shares", "events"} <= set(checked.summary()["vpc"])
    residuals = checked.tables["residuals"].groupby("endpoint")[["IWRES", "CWRES", "NPD", "NPDE"]].count()
    assert residuals.to_numpy().tolist() == [[40, 40, 40, 40], [40, 0, 40, 0], [0, 0, 0, 0]]
    shares = run.vpc(simulations=40, seed=1).table("shares")
    assert shares.groupby("from")["observed"].sum().to_numpy() == approx(1)
    with pytest.raises(InputError, match="no residuals to draw"):
        bw.bootstrap(data, model, replicates=8, scheme="residual")


@pytest.mark.parametrize("line", ["bernoulli(expit(a * BEFORE))", "event(a * (1 + SO_FAR))", "event(a * (9 - LAST))"])
def test_a_model_that_reads_earlier_responses_is_not_simulated(line):
    data = pd.DataFrame({"ID": ID, "TIME": X + 1, "DV": np.random.default_rng(6).integers(2, size=60)})
    data["BEFORE"], data["SO_FAR"] = data.groupby("ID").DV.shift(fill_value=0), data.groupby("ID").DV.cumsum() - data.DV
    data["LAST"] = (data.TIME * data.DV).groupby(ID).shift(fill_value=0).groupby(ID).cummax()
    with pytest.raises(InputError, match="follows from each subject's earlier DV"):
        bw.bootstrap(data, pk_model(f"DV ~ {line}", positive(a=0.5)), replicates=2, scheme="parametric")


def test_event_times_follow_a_hazard_through_many_doses():
    def summed(t):
        return 0.02 * (1 - np.exp(-3 * np.maximum(t[:, None] - np.arange(300), 0))).sum(axis=1) / 3

    data = pd.DataFrame({"ID": ID // 2, "TIME": 0.0, "AMT": 1, "ADDL": 299, "II": 1, "DV": None}).iloc[::3].copy()
    data.iloc[1::2, 1:] = [300, 0, 0, 0, 0]
    model = pk_model("d/dt(body) = -3 * body\nDV ~ event(h * body)", positive(h=0.02), evaluate=True)
    fitted, streams = bw.bootstrap(data, model, replicates=0).analysis.fitted, Streams(7, range(1))
    study = fitted.simulate("parametric", streams)[0]
    levels = -np.log(streams.of("events 0").of("counts").uniform(10)[0])
    times = study.timetable.time[study.timetable.observed][study.measured == 1]
    assert len(times) > 5 and summed(times) == approx(levels[levels < 2], abs=1e-7)


def test_a_density_and_a_probability_are_not_compared():
    data = pd.DataFrame({"ID": ID, "DV": np.random.default_rng(8).poisson(3, 60)})
    runs = [
        bw.bootstrap(data, pk_model(f"DV ~ {f}", positive(m=2)), replicates=0) for f in ("poisson(m)", "normal(m, 2)")
    ]
    with pytest.raises(InputError, match="data|observations"):
        bw.compare(*runs)
