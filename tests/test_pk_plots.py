"""The standard plots, NPDE and the table of predictions, against theory and plain versions."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, memory_file, pk_model
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.nlme.estimation.curves import Curves
from bootwise.nlme.simulation.npde import discrepancies
from bootwise.pk.checks.npde import npde_check
from bootwise.pk.checks.plotted import plotted_checks
from bootwise.pk.plots.effects import baseline_covariates
from bootwise.pk.plots.panels import local_line
from bootwise.pk.plots.sheet import Sheet

TWO_ENDPOINTS = """
d/dt(central) = -k * exp(eta) * central
conc = central / 10
effect = 100 - 5 * conc
DV ~ lognormal(conc, 0.1) if DVID == 1
DV ~ normal(effect, 2) if DVID == 2
"""
LEVEL = "DV ~ normal(mu + eta, sd)"


def study():
    """Doses of 100 at 0 and 12, and a rate that rises with WT, which the model lacks."""
    rng, rows = np.random.default_rng(1), []
    for subject in range(20):
        weight = 50.5 + 7 * subject % 20
        own = {"ID": f"MRN-{700 + subject}", "WT": weight, "SEX": "FM"[subject % 2], "NAME": f"Name{subject}x"}
        rows.append(own | {"TIME": 0, "AMT": 100, "ADDL": 1, "II": 12, "DVID": 1})
        for time in (1, 6, 13, 20):
            conc = bolus(time, 0.1 * np.exp((weight - 60) / 20))
            rows.append(own | {"TIME": time, "DV": conc * rng.lognormal(0, 0.1), "DVID": 1})
            rows.append(own | {"TIME": time, "DV": rng.normal(100 - 5 * conc, 2), "DVID": 2})
    return pd.DataFrame(rows).assign(TAD="theirs", SITE="007", AGE=40)


def bolus(time, rate):
    return 10 * (np.exp(-rate * time) + (time > 12) * np.exp(-rate * (time - 12)))


def sheet_of(fit):
    return Sheet(fit.diagnostics, fit.design, {})


def levels(values, sd=1, **columns):
    """A one-way layout with a row of values for each subject, at mean 0 and a variance of 1 between subjects."""
    subjects, each = values.shape
    data = {"ID": np.arange(subjects).repeat(each), "TIME": np.tile(np.arange(each), subjects), "DV": values.ravel()}
    return fitted(data | columns, pk_model(LEVEL, {"mu": 0, "sd": sd}, "eta = 1", evaluate=True))


def one_way(rng, subjects, each):
    return rng.normal(size=(subjects, 1)) + rng.normal(size=(subjects, each))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    model = pk_model(TWO_ENDPOINTS, {"k": 0.1}, 'eta = 0.09\n[units]\nconc = "mg/L"', evaluate=True)
    data, folder = memory_file(study().to_csv(index=False)), tmp_path_factory.mktemp("plots") / "run"
    return bw.bootstrap(data, model, replicates=0, unit_of={"TIME": "h", "effect": "%"}, out=folder, report=False)


def test_predictions_join_back_to_the_data(run):
    rows = pd.read_csv(run.folder / "predictions.csv", dtype={"SITE": str})
    source = study().iloc[rows.line - 2].reset_index()
    assert rows.DV.tolist() == approx(source.DV.tolist())
    assert all(rows[name].equals(source[name]) for name in ("ID", "WT", "AGE", "SEX", "SITE", "DVID"))
    assert rows.TAD.tolist() == approx((rows.TIME % 12).tolist()) and set(rows.TAD_data) == {"theirs"}
    assert rows.endpoint.tolist() == [f"DVID {each}" for each in source.DVID]


def test_each_endpoint_has_its_own_shrinkage_figure_and_unit(run):
    rows, shrinkage = pd.read_csv(run.folder / "predictions.csv"), run.summary()["fit"]["shrinkage"]
    assert shrinkage["residual"] == approx(1 - rows.IWRES.std())
    assert shrinkage["residual (DVID 2)"] == approx(1 - rows.query("DVID == 2").IWRES.std())
    first, second = bw.load(run.folder).figures()
    assert [f.panels[0].y_label for f in (first, second)] == ["Observed conc (mg/L)", "Observed effect (%)"]
    assert [panel.x_label for panel in first.panels[3:5]] == ["Time (h)", "Time after dose (h)"]
    assert second.panels[0].layers[1].y == approx(rows.query("DVID == 2").DV.tolist())


def test_a_follow_up_has_the_runs_units_unless_it_is_given_others(run):
    for given, unit in (({}, "h"), ({"unit_of": "TIME=days"}, "days")):
        vpc = bw.load(run.folder).vpc(simulations=40, x="TIME", seed=1, **given)
        assert any(axes.get_xlabel().endswith(f"({unit})") for axes in vpc.plot().axes)


def test_a_unit_for_nothing_is_refused():
    with pytest.raises(bw.InputError, match="'TIEM', which is not a result, a column or a variable.*TIME"):
        fitted(study(), pk_model(TWO_ENDPOINTS, {"k": 0.1}, "eta = 0.09", evaluate=True), unit_of={"TIEM": "h"})


def test_individual_curves_are_the_closed_form_for_each_endpoint(run):
    sheet = sheet_of(run.analysis.fitted)
    rate = 0.1 * np.exp(sheet.diagnostics.effects[7, 0])
    (conc,), (effect,) = (Curves(sheet.diagnostics, each.rows).of(7) for each in sheet.endpoints)
    assert conc.traced and len(conc.times) > 200
    assert conc.individual == approx(bolus(conc.times, rate)) and conc.typical == approx(bolus(conc.times, 0.1))
    assert effect.individual == approx(100 - 5 * bolus(effect.times, rate))


def test_a_curve_starts_again_at_a_reset():
    data = "ID,TIME,AMT,EVID,DV\n1,0,10,1,.\n1,5,0,0,6\n1,0,20,4,.\n1,3,0,0,15\n"
    model = pk_model("d/dt(a) = -k * a\nDV ~ normal(a, 1)", {"k": 0.1}, evaluate=True)
    curves = Curves(fitted(memory_file(data), model).diagnostics, np.arange(2)).of(0)
    assert [curve.times[-1] for curve in curves] == [5, 3]
    assert all(c.individual == approx(dose * np.exp(-0.1 * c.times)) for c, dose in zip(curves, (10, 20)))


def test_check_finds_the_missing_covariate_and_its_figures_name_nobody(run):
    sheet = sheet_of(run.analysis.fitted)
    assert list(baseline_covariates(sheet)) == ["WT", "SEX"]
    checks = {each.key: each for each in plotted_checks(sheet, None)}
    weight, sex = checks["random_effects"].content["covariates"]
    subjects, effects = study().groupby("ID").first(), sheet.diagnostics.effects[:, 0]
    assert (weight["r"], weight["p"]) == approx(tuple(stats.spearmanr(subjects.WT, effects)))
    assert sex["p"] == approx(stats.kruskal(effects[::2], effects[1::2]).pvalue)
    assert checks["random_effects"].verdict.endswith("eta with WT.")
    figure = checks["individual_fits"].figures[0]
    worst = (sheet.table.query("endpoint == 'DVID 1'").set_index("ID").IWRES ** 2).groupby("ID").mean().idxmax()
    assert len(figure.panels) == 12 and figure.panels[-1].title == f"ID {worst} (rank 20 of 20)"
    assert all(re.match(r"ID #[A-Z]+ \(", panel.title) for panel in run.numbering().figure(figure).panels)


def test_npde_approach_the_exactly_decorrelated_residuals():
    values = one_way(np.random.default_rng(2), 30, 4)
    table = npde_check(sheet_of(levels(values)), 1, 5000).tables["residuals"]
    exact = np.linalg.solve(np.linalg.cholesky(1 + np.eye(4)), values.T).T.ravel()
    assert np.abs(table.NPDE - exact).mean() < 0.04 and np.abs(table.NPD - values.ravel() / 2**0.5).mean() < 0.04


def test_npde_of_a_long_series_are_independent_and_need_little_memory():
    rng = np.random.default_rng(3)
    problem, simulated = levels(2 + rng.normal(size=(1, 3000))).problem, one_way(rng, 100, 3000)
    tracemalloc.start()
    found = discrepancies(problem, simulated, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.npd.mean() > 1 and stats.kstest(found.npde, "norm").pvalue > 0.001 and peak < 3e6


def test_npde_stay_normal_when_a_third_is_censored_and_when_all_are_tied():
    values = one_way(np.random.default_rng(4), 200, 5)
    fit = levels(np.maximum(values, -0.6), CENS=(values.ravel() < -0.6) * 1)
    check = npde_check(sheet_of(fit), 1, 200)
    assert stats.kstest(check.tables["residuals"].NPDE, "norm").pvalue > 0.01 and "no misfit" in check.verdict
    tied = discrepancies(levels(np.ones((100, 5))).problem, np.ones((50, 500)), 1)
    assert stats.kstest(tied.npde, "norm").pvalue > 0.01


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda y: y + 1.5, "too low overall"), (lambda y: 2 * y, "vary more"), (lambda y: y + [1, 0, -1], "the time")],
)
def test_the_verdict_names_the_misfit(change, words):
    assert words in npde_check(sheet_of(levels(change(one_way(np.random.default_rng(5), 80, 3)))), 1, 200).verdict


def test_the_smoother_is_weighted_least_squares():
    x, noise = np.random.default_rng(6).uniform(size=(2, 500))
    y = np.sin(4 * x) + noise
    at, height = (part[0] for part in local_line(x, y))
    weights = (1 - np.minimum(np.abs(x - at) / np.sort(np.abs(x - at))[300], 1) ** 3) ** 3
    assert height == approx(np.polyfit(x - at, y, 1, w=weights**0.5)[1], abs=1e-3)


def test_each_check_saves_its_own_residuals(run, monkeypatch):
    monkeypatch.setattr("bootwise.report.plots.as_svg", lambda figure: b"")
    for seed in (1, 1, 2):
        run.check(seed=seed, simulations=40).save(run.folder)
    first, same, other = (pd.read_csv(run.folder / f"checks/residuals{end}.csv") for end in ("", "-2", "-3"))
    assert first.line.equals(pd.read_csv(run.folder / "predictions.csv").line)
    assert first.equals(same) and not first.NPDE.equals(other.NPDE)
