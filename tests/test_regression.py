"""Regression, against closed forms, a plain fit of the copied rows, and a linear programme for separation."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import write_draws
from pytest import approx
from scipy import optimize, special, stats

import bootwise as bw
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.sampling.draws import Draws

MEANS = {"linear": lambda eta: eta, "logistic": special.expit, "poisson": np.exp}


def study(family, rows=80):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(1, 3, rows), "arm": np.resize(["b", "a"], rows)})
    data = data.assign(site=np.resize([10, 9, 2], rows), time=rng.uniform(1, 2, rows))
    mean = MEANS[family](0.5 * data.x - 0.6 * (data.arm == "b") - 0.5)
    draw = {"linear": rng.normal, "logistic": lambda p: rng.binomial(1, p), "poisson": rng.poisson}[family]
    return data.assign(y=draw(mean))


def plain_fit(family, x, y, offset=0):
    found = optimize.root(lambda b: x.T @ (y - MEANS[family](x @ b + offset)), np.zeros(x.shape[1]), tol=1e-12)
    return found.x


def run(data, formula, family="linear", replicates=0, categorical=(), validate=False, **options):
    model = bw.Regression(formula, family, categorical, validate)
    return bw.bootstrap(data, model, replicates=replicates, seed=1, workers=1, **options)


def refitted(result, weights):
    design = result.analysis.study.design
    return result.analysis.fitted.refit(Draws(design, given_weights=np.array(weights, float)))


@pytest.mark.parametrize("family", MEANS)
def test_each_replicate_is_the_fit_of_its_units_rows(family):
    data = study(family).assign(patient=np.arange(80) // 2)
    result = run(data, "y ~ log(x) * arm + offset(log(time))", family, unit="patient")
    counts = np.random.default_rng(2).multinomial(40, np.full(40, 1 / 40), 6)
    values = refitted(result, counts).values
    for own, got in zip(counts, values):
        rows = data.loc[data.index.repeat(own.repeat(2))]
        x = np.column_stack([np.ones(80), np.log(rows.x), rows.arm == "b", np.log(rows.x) * (rows.arm == "b")])
        assert got[:4] == approx(plain_fit(family, x, rows.y.to_numpy(), np.log(rows.time.to_numpy())), abs=1e-7)
        assert np.array_equal(refitted(result, [own]).values[0], got)


@pytest.mark.parametrize(
    "terms, names",
    [
        ("site:x + site", "intercept site[9] site[10] site[2]:x site[9]:x site[10]:x"),
        ("arm * site - 1", "arm[a] arm[b] site[9] site[10] arm[b]:site[9] arm[b]:site[10]"),
        ("site + arm:site", "intercept site[9] site[10] site[2]:arm[b] site[9]:arm[b] site[10]:arm[b]"),
        (
            "0 + (x + time + site)^2 - x:site - site:time - site + I(x^2) + site",
            "x time I(x^2) site[2] site[9] site[10] x:time",
        ),
    ],
)
def test_terms_are_named_and_coded_as_in_r(terms, names):
    assert list(run(study("linear"), f"y ~ {terms}", categorical="site").table().index) == names.split()


@pytest.mark.parametrize("method", ["auto", "normal", "basic"])
def test_an_odds_ratio_is_the_tables_and_takes_its_coefficients_limits(method):
    data = study("logistic")
    cells = pd.crosstab(data.arm, data.y).to_numpy()
    rows = run(data, "y ~ arm", "logistic", 199, interval=method).summary()["estimates"]
    ratio, coefficient = rows["odds_ratio(arm[b])"], rows["arm[b]"]
    assert ratio["estimate"] == approx(cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0])
    assert coefficient["asymptotic"]["se"] == approx(np.sqrt((1 / cells).sum()))
    for side in ("lower", "upper"):
        assert ratio[side] == approx(np.exp(coefficient[side]), rel=1e-12)
        assert ratio["asymptotic"][side] == approx(np.exp(coefficient["asymptotic"][side]))


def test_a_ratio_is_tested_as_its_coefficient_is():
    rows = run(study("logistic"), "y ~ arm", "logistic", 199, null=0).summary()["estimates"]
    assert rows["odds_ratio(arm[b])"]["null"] == 1
    assert rows["odds_ratio(arm[b])"]["p"] == approx(rows["arm[b]"]["p"], rel=1e-4)


def test_a_lost_or_separated_level_spoils_only_what_needs_it():
    data = study("logistic")
    result = run(data, "y ~ x + factor(site)", "logistic")
    kept = [data.site != 10, data.site != 2, (data.site != 9) | (data.y == 1), (data.x > 2) == data.y]
    ledger, lost = refitted(result, kept), Reason.lost_level
    assert ledger.reasons[:3].tolist() == [[0, 0, 0, lost, 0, 0, lost], [lost, 0, lost, lost, 0, lost, lost], [0] * 7]
    rest = data[data.site != 9]
    expected = plain_fit("logistic", np.column_stack([np.ones(len(rest)), rest.x, rest.site == 10]), rest.y.to_numpy())
    assert ledger.values[2, :4] == approx([*expected[:2], np.inf, expected[2]])
    assert ledger.values[3, :2].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_infinite_coefficients_are_those_that_a_linear_programme_finds(family):
    rng, seen = np.random.default_rng(3), set()
    x = np.column_stack([np.ones(12), rng.normal(size=12), rng.integers(0, 2, 12), rng.integers(0, 3, 12)])
    y = np.resize([0, 0, 1], 12)
    result = run({"y": y, "a": x[:, 1], "b": x[:, 2], "c": x[:, 3]}, "y ~ a + b + c", family)
    counts = [own for own in rng.multinomial(12, np.full(12, 1 / 12), 30) if np.linalg.matrix_rank(x[own > 0]) == 4]
    for own in counts:
        got = result.analysis.fitted.problem.carefully(own.astype(float)).coefficients
        limits = (x * (1 - 2 * y)[:, None])[own > 0]
        if family == "poisson":
            limits = np.vstack([limits, x[(own > 0) & (y > 0)]])
        for k, unit in enumerate(np.eye(4)):
            moves = [optimize.linprog(-s * unit, limits, 0 * limits[:, 0], bounds=(-1, 1)).fun < -1e-7 for s in (1, -1)]
            expected = {(1, 1): "nan", (1, 0): "inf", (0, 1): "-inf", (0, 0): "finite"}[tuple(moves)]
            assert ("finite" if np.isfinite(got[k]) else str(got[k])) == expected
            seen.add(expected)
    assert len(seen) == 4


def test_the_datas_own_separation_and_collinearity_get_no_number():
    data = study("logistic")
    data = data.assign(y=data.y * (data.site != 9), twice=2 * data.time)
    summary = run(data, "y ~ x + factor(site) + time + twice", "logistic", 39).summary()
    absent = [name for name, row in summary["estimates"].items() if row["estimate"] is None]
    assert absent[:3] == ["site[9]", "time", "twice"] and len(absent) == 6
    assert summary["estimates"]["x"]["status"] == "ok"
    assert all(
        words in " ".join(summary["notes"]) for words in ("quasi-complete", "site[9] (tends to -∞)", "time, twice")
    )


@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_optimism_is_harrells(family, tmp_path):
    data, draws = study(family), np.random.default_rng(4).integers(80, size=(20, 80))
    x, y = np.column_stack([np.ones(80), data.x, data.time]), data.y.to_numpy()

    def scores(eta, y):
        slope = plain_fit(family, np.column_stack([np.ones(80), eta]), y)[1]
        if family == "linear":
            return np.array([1 - np.mean((y - eta) ** 2) / y.var(), slope])
        return np.array([stats.mannwhitneyu(eta[y == 1], eta[y == 0]).statistic / y.sum() / (1 - y).sum(), slope])

    fits = [x @ plain_fit(family, x[drawn], y[drawn]) for drawn in draws]
    optimism = np.mean([scores(eta[drawn], y[drawn]) - scores(eta, y) for eta, drawn in zip(fits, draws)], axis=0)
    path = write_draws(tmp_path / "draws.csv", draws + 1)
    found = run(data, "y ~ x + time", family, None, validate=True, resamples=path).summary()["validation"]
    expected = scores(x @ plain_fit(family, x, y), y) - optimism
    assert [entry["corrected"] for entry in found.values()] == approx(expected)


def test_a_saved_run_replays_and_is_compared(cli):
    data = study("linear")
    data.to_csv("data.csv", index=False)
    common = ("-B", 39, "--workers", 1, "--no-report")
    done = cli("regress", "data.csv", "y ~ x + site", "--categorical", "site", "--validate", "--out", "large", *common)
    assert "corrected for optimism" in done.out and "site = 2" in done.out
    assert cli("regress", "data.csv", "y ~ 1", "--out", "small", *common).status == 0
    assert cli("replay", "large", "--workers", 1).status == 0
    test = json.loads(cli("compare", "small", "large", "--nested", "--json").out)["models"][1]["test"]
    r2 = bw.load("large").summary()["validation"]["r2"]["apparent"]
    assert (test["df"], test["fall"]) == (3, approx(-80 * np.log(1 - r2)))


@pytest.mark.parametrize(
    "formula, family, words",
    [
        ("y ~ x^2", "linear", r"I\(x\^2\)"),
        ("y ~ open(x)", "linear", "not a function"),
        ("y ~ x +", "linear", "ends too soon"),
        ("y ~ x + (1 | site)", "linear", "Cannot read"),
        ("y ~ log(x - 2)", "linear", "undefined"),
        ("y ~ factor(x)", "linear", "80 levels"),
        ("y ~ y + x", "linear", "not also a term"),
        ("y ~ slipped", "linear", "not a number.*--categorical"),
        ("x > 0 ~ arm", "logistic", "both outcomes"),
        ("site ~ x", "logistic", "0 or 1"),
        ("x ~ arm", "poisson", "a count"),
        ("y ~ x", "binomial", "Write logistic"),
    ],
)
def test_bad_input_is_refused(formula, family, words):
    data = study("linear").assign(slipped=["1o", *map(str, range(79))])
    with pytest.raises(bw.InputError, match=words):
        run(data, formula, family)


def test_spaces_and_brackets_within_quotes_are_kept():
    data = study("linear")
    odd = data.rename(columns={"x": "dose  (mg"}).assign(group=np.where(data.x > 2, ")  high", "low"))
    found = run(odd, 'y ~ `dose  (mg` + I(group == ")  high")', "linear").table().estimate
    expected = np.linalg.lstsq(np.c_[np.ones(len(data)), data.x, data.x > 2], data.y)[0]
    assert found.to_numpy() == approx(expected)


DOSES = pd.DataFrame({"dose": [1, 2, 4, 8, 16, 32], "dead": [1, 4, 9, 13, 18, 12], "n": [20, 20, 19, 20, 21, 12]})


@pytest.mark.parametrize("options", [{}, {"unit": "dose"}, {"scheme": "case"}])
def test_trials_give_what_a_row_for_each_trial_gives(options):
    each = DOSES.loc[DOSES.index.repeat(DOSES.n)]
    each = each.assign(dead=1 * (each.groupby("dose").cumcount() < each.dead))
    grouped, long = (
        bw.bootstrap(data, bw.Regression("dead ~ log(dose)", "logistic", trials=n), replicates=99, seed=1, **options)
        for data, n in ((DOSES, "n"), (each, None))
    )
    numbers = ["estimate", "se", "lower", "upper"]
    assert grouped.table()[numbers].to_numpy() == approx(long.table()[numbers].to_numpy(), rel=1e-6)
    assert "112 trials" in grouped.methods()


def test_trials_that_are_impossible_absent_or_unlike_each_other_are_said_to_be():
    def fit(**changes):
        model = bw.Regression("dead ~ log(dose)", "logistic", trials="n")
        return bw.bootstrap(DOSES.assign(**changes), model, replicates=0).summary()

    for changes in ({"dead": DOSES.dead / DOSES.n}, {"n": DOSES.dead - 1 + (DOSES.dose == 1)}, {"n": DOSES.n + 0.5}):
        with pytest.raises(bw.InputError, match="whole numbers"):
            fit(**changes)
    with pytest.raises(bw.InputError, match="the limit is"):
        fit(n=1e12)
    assert fit(n=[0, np.nan, 19, 20, 21, 12])["design"]["rows_left_out"] == {"missing n": 1, "n is 0": 1}
    assert not fit()["notes"] and "--unit line" in fit(dead=[1, 15, 2, 19, 5, 12])["notes"][0]


def test_a_reference_level_is_chosen_by_its_label_or_its_number():
    data = pd.DataFrame({"y": [1.0, 2, 4, 5, 9, 11], "arm": list("aabbcc"), "dose": [1.0, 1, 2, 2, 3, 3]})

    def fit(formula, reference):
        return bw.bootstrap(data, bw.Regression(formula, reference=reference), replicates=0).table().estimate.to_dict()

    assert fit("y ~ arm", "ARM=B") == approx({"intercept": 4.5, "arm[a]": -3, "arm[c]": 5.5})
    assert fit("y ~ factor(dose)", {"dose": 3.0}) == approx({"intercept": 10, "dose[1]": -8.5, "dose[2]": -5.5})
    for formula, reference, words in (("y ~ arm", "arm=d", "a, b, c"), ("y ~ dose", "dose=3", "factor")):
        with pytest.raises(bw.InputError, match=words):
            fit(formula, reference)


def test_a_linear_profile_is_the_textbooks_and_is_refused_for_rows_that_go_together():
    result = bw.bootstrap(DOSES, bw.Regression("dead ~ dose"), replicates=0)
    line, found = stats.linregress(DOSES.dose, DOSES.dead), result.profile("dose").summary()["profiles"]["dose"]
    reach = line.stderr * np.sqrt(4 * np.expm1(stats.chi2.ppf(0.95, 1) / 6))
    assert [found["lower"], found["upper"]] == approx([line.slope - reach, line.slope + reach], abs=1e-3)
    with pytest.raises(bw.InputError, match="drawn together"):
        bw.bootstrap(DOSES, bw.Regression("dead ~ dose"), replicates=0, unit="n").profile()


@pytest.mark.parametrize("model", [{}, {"family": "poisson"}, {"family": "logistic", "trials": "n"}])
def test_simulated_responses_have_the_fits_means_and_variances(model):
    result = bw.bootstrap(DOSES, bw.Regression("dead ~ log(dose)", **model), replicates=0)
    fitted = result.analysis.fitted
    responses, eta = fitted.simulate("parametric", Streams(1, range(4000))), fitted.errors.fitted
    variances = fitted.problem.family.variance(eta) * (1 if model else fitted.fit["deviance"] / 4)
    standardised = (responses - fitted.problem.family.mean(eta)) / np.sqrt(variances)
    assert [standardised.mean(), standardised.std()] == approx([0, 1], abs=0.02)
    assert result.coverage(studies=3, replicates=39, seed=1).summary()["intervals"]["auto"]["intercept"] == 3


def test_a_calibrated_test_of_a_linear_model_is_the_f_test():
    small, large = (bw.bootstrap(DOSES, bw.Regression(f), replicates=0) for f in ("dead ~ 1", "dead ~ dose"))
    test = bw.compare(small, large, nested=True, calibrate=499, seed=1).summary()["models"][1]["test"]
    assert test["p_calibrated"] == approx(stats.linregress(DOSES.dose, DOSES.dead).pvalue, abs=0.05)
