"""Cox regression, the restricted mean and the Kaplan-Meier figure, against slow plain versions."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from helpers import write_draws
from pytest import approx
from scipy import optimize, stats

import bootwise as bw

FORMULA = "survival(time, dead) ~ x + arm"


def trial(rows=60, seed=0, ties=True):
    rng = np.random.default_rng(seed)
    x, arm, site = rng.normal(size=rows), np.arange(rows) % 2, rng.integers(0, 2, rows)
    event, end = rng.exponential(np.exp(-0.5 * x - 0.7 * arm + site)), rng.exponential(3, rows)
    time = np.minimum(event, end)
    columns = {"time": np.ceil(4 * time) if ties else time, "dead": 1 * (event < end), "x": x, "arm": arm}
    return pd.DataFrame(columns | {"site": site, "pair": np.arange(rows) // 2})


def run(data, formula=FORMULA, replicates=0, validate=False, **options):
    model = bw.Regression(formula, "cox", validate=validate)
    return bw.bootstrap(data, model, replicates=replicates, seed=1, workers=1, **options)


def efron(data, predictor, weights=None, strata=None):
    """Minus the log partial likelihood. `predictor` gives every row's at a time."""
    time, dead, total = data.time.to_numpy(), data.dead.to_numpy() > 0, 0.0
    w, strata = np.ones(len(data)) if weights is None else weights, np.zeros(len(data)) if strata is None else strata
    for t, stratum in set(zip(time[dead], strata[dead])):
        eta, at_risk = predictor(t), (time >= t) & (strata == stratum)
        failed, risk = at_risk & dead & (time == t), w * np.exp(eta)
        left = risk[at_risk].sum() - np.arange(failed.sum()) / failed.sum() * risk[failed].sum()
        total += w[failed].mean() * np.log(left).sum() - (w * eta)[failed].sum()
    return total


def plain_fit(data, terms=("x", "arm"), offset=0.0, **options):
    x = data[list(terms)].to_numpy(float)
    return optimize.minimize(
        lambda b: efron(data, lambda t: x @ b + offset, **options), np.zeros(len(terms)), jac="3-point"
    )


@pytest.mark.parametrize("ties", [True, False])
def test_strata_and_offsets_equal_the_plain_likelihood(ties):
    data = trial(ties=ties)
    result = run(data, FORMULA + " + strata(site) + offset(pair / 30)")
    plain = plain_fit(data, offset=data.pair.to_numpy() / 30, strata=data.site.to_numpy())
    assert result.table().estimate.tolist() == approx([*plain.x, *np.exp(plain.x)], abs=1e-4)
    assert result.summary()["fit"]["ofv"] == approx(2 * plain.fun)
    assert list(result) == ["x", "arm", "hazard_ratio(x)", "hazard_ratio(arm)"]


def test_drawn_rows_are_copies_and_dirichlet_weights_are_weights(tmp_path):
    data, drawn = trial(), np.random.default_rng(1).integers(0, 60, (2, 60))
    result = run(data, replicates=2, resamples=write_draws(tmp_path / "draws.csv", drawn + 1))
    for rows, found in zip(drawn, result.replicates[["x", "arm"]].to_numpy()):
        assert found == approx(plain_fit(data.iloc[rows]).x, abs=1e-4)
    result = run(data, replicates=1)
    weights = result.analysis.bootstrap.scheme.draw(range(1), None).row_weights[0]
    assert result.replicates[["x", "arm"]].to_numpy()[0] == approx(plain_fit(data, weights=weights).x, abs=1e-4)


def test_the_profile_ends_where_the_plain_likelihood_has_risen_and_the_default_spans_it():
    data = trial()
    result = run(data, replicates=199)
    found = result.profile("arm").summary()["profiles"]["arm"]
    for side in ("lower", "upper"):
        held = plain_fit(data, ["x"], offset=found[side] * data.arm.to_numpy())
        assert 2 * (held.fun - plain_fit(data).fun) == approx(3.841, abs=0.01)
    assert result["arm"].lower < found["lower"] + 0.01 and result["arm"].upper > found["upper"] - 0.01


def test_a_level_with_no_events_runs_off_and_leaves_the_rest_as_if_it_were_absent():
    data = trial().assign(spared=lambda frame: (frame.dead == 0) & (frame.pair % 2 == 0))
    result = run(data, FORMULA + " + spared", replicates=99)
    assert [result["x"].estimate, result["arm"].estimate] == approx(plain_fit(data[~data.spared]).x, abs=1e-4)
    assert result["x"].valid == 99 and result["spared"].status == "not_run"
    assert "spared (tends to -∞)" in result.summary()["notes"][0]


def test_an_arm_that_all_fails_first_becomes_a_stratum():
    data = trial(ties=False).assign(time=lambda frame: frame.time + 100 * frame.arm)
    result = run(data)
    assert result["x"].estimate == approx(plain_fit(data, ["x"], strata=data.arm.to_numpy()).x[0], abs=1e-4)
    assert np.isnan(result["arm"].estimate)


def test_a_second_copy_of_each_patient_adds_nothing_once_it_is_drawn_with_the_first():
    data = trial(120, ties=False).assign(person=range(120))
    once, twice = run(data, replicates=399)["arm"], run(pd.concat([data, data]), replicates=399, unit="person")["arm"]
    assert twice.upper - twice.lower == approx(once.upper - once.lower, rel=0.1)
    lone = run(data.assign(centre=data.pair % 6), FORMULA + " + I(centre == 0)", 99, unit="centre")
    assert (lone["arm"].status, lone["I(centre == 0)"].status) == ("ok", "withheld")


def test_the_test_of_proportional_hazards_is_the_score_test():
    data = trial()
    curve, x = stats.ecdf(stats.CensoredData.right_censored(data.time, 1 - data.dead)).sf, data[["x", "arm"]].to_numpy()

    def loss(b):
        return efron(data, lambda t: x @ b[:2] + b[2] * x[:, 0] * (1 - curve.evaluate(t - 0.5)))

    def score(b):
        return np.array([loss(b + step) - loss(b - step) for step in 1e-3 * np.eye(3)]) / 2e-3

    at = np.append(plain_fit(data).x, 0)
    statistic = score(at) @ np.linalg.solve(
        [(score(at + h) - score(at - h)) / 2e-3 for h in 1e-3 * np.eye(3)], score(at)
    )
    assert run(data).summary()["fit"]["proportional_hazards"]["x"] == approx(stats.chi2.sf(statistic, 1), rel=1e-3)


def test_crossing_hazards_are_named():
    data = trial(300, ties=False)
    crossing = data.assign(time=data.time ** np.where(data.arm, 3, 1))
    assert "not proportional in arm," in run(crossing).summary()["notes"][0]
    assert not run(data, FORMULA + " + strata(site)").summary()["notes"]


def test_the_c_index_counts_pairs_within_strata_and_noise_is_corrected_to_chance():
    data = trial()
    result = run(data, FORMULA + " + strata(site)", 20, validate=True)
    rows = data.assign(risk=data.x * result["x"].estimate + data.arm * result["arm"].estimate).itertuples()
    pairs = [
        a.risk > b.risk
        for a, b in permutations(rows, 2)
        if a.site == b.site and a.dead and (b.time > a.time or b.time == a.time and not b.dead)
    ]
    assert result.summary()["validation"]["c_index"]["apparent"] == approx(np.mean(pairs))
    noise = {f"n{k}": column for k, column in enumerate(np.random.default_rng(2).normal(size=(10, 100)))}
    found = run(trial(100).assign(**noise), f"survival(time, dead) ~ {' + '.join(noise)}", 99, True).summary()[
        "validation"
    ]
    assert found["c_index"]["optimism"] > 0.04 and found["slope"]["corrected"] < 0.7


def test_simulated_studies_have_the_fits_effects_and_censoring():
    from bootwise.core.streams import Streams

    data = trial(400, ties=False)
    fitted = run(data, FORMULA + " + strata(site)").analysis.fitted
    studies = [fitted.problem.with_responses(y) for y in fitted.simulate("parametric", Streams(1, range(40)))]
    found = np.mean([study.carefully(np.ones(400)).coefficients for study in studies], axis=0)
    assert found == approx(fitted.solution.coefficients, abs=0.05)
    assert np.mean([study.y.mean() for study in studies]) == approx(data.dead.mean(), abs=0.02)


@pytest.mark.parametrize(
    "formula, words",
    [
        ("survival(time, dead + 1) ~ x", "1 for censored and 2 for dead"),
        ("survival(time - 2, dead) ~ x", "cannot be negative"),
        ("survival(time, dead * 0) ~ x", "No row has an event"),
        ("survival(x, time, dead) ~ arm", "starts late"),
        ("time ~ x", "--family cox"),
        ("survival(time, dead) ~ x + cluster(pair)", "--unit pair"),
        ("survival(time, dead) ~ site + strata(site)", "No term varies"),
        ("survival(time, dead) ~ strata(site)", "needs a term"),
    ],
)
def test_refusals(formula, words):
    with pytest.raises(bw.InputError) as error:
        run(trial(), formula)
    assert words in str(error.value)


def area(data, tau):
    curve = stats.ecdf(stats.CensoredData.right_censored(data.time, 1 - data.dead)).sf
    edges = np.minimum(np.concatenate([[0], curve.quantiles, [tau]]), tau)
    return np.diff(edges) @ np.append(1, curve.probabilities)


def test_the_restricted_mean_is_the_area_under_scipys_curve(tmp_path):
    data, drawn = trial(), np.random.default_rng(1).integers(0, 60, (3, 60))
    draws = write_draws(tmp_path / "draws.csv", drawn + 1)
    result = bw.bootstrap(data, "m = restricted_mean(time, dead, 6.5)", resamples=draws)
    assert [result["m"].estimate, *result.replicates.m] == approx(
        [area(data.iloc[r], 6.5) for r in (range(60), *drawn)]
    )


def test_a_restricted_mean_with_no_event_is_not_certain_and_one_past_the_follow_up_is_unknown():
    data = {"time": np.arange(11, 31), "dead": np.arange(20) == 5}
    result = bw.bootstrap(data, ["a = restricted_mean(time, dead, 10)", "b = restricted_mean(time, dead, 40)"], seed=1)
    assert (result["a"].estimate, result["a"].upper) == (10, 10) and 8 < result["a"].lower < 9
    assert result["b"].status == "not_run"


def test_each_way_to_name_the_arms_gives_their_numbers_at_risk():
    data = trial()
    by_subset = [f"median_survival(time[arm == {arm}], dead)" for arm in (0, 1)]
    results = [
        run(data),
        bw.bootstrap(data, by_subset, replicates=0),
        bw.bootstrap(data, "survival(time, dead, 3)", by="arm", replicates=0),
    ]
    for result in results:
        table = next(figure for figure in result.figures() if figure.name == "kaplan-meier").panels[0].beneath
        expected = [[np.sum(data.time[data.arm == arm] >= t) for t in table.layers[0].x] for arm in (1, 0)]
        assert table.layers[0].y == expected and [label[-1] for label in table.row_labels] == ["1", "0"]
    assert len(results[0].plot().axes) == 2
