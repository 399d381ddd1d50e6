"""A model with no data as the source, and the amount that reaches a target. The oracles are closed forms."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, pk_model, positive
from pytest import approx
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

import bootwise as bw

BOLUS = "d/dt(central) = -cl / v * central\nconc = central / v\nDV ~ lognormal(conc, sd)"
MODEL = pk_model(f"cl = tvcl * exp(eta)\n{BOLUS}", positive(tvcl=3, v=30, sd=0.2), "eta = 0.25")
SIZED = pk_model(f'cl = tvcl * WT / 70 * (1 + (SEX == "f"))\n{BOLUS}', positive(tvcl=3, v=30, sd=0.2))
AREA = "area = auc(conc, 0, 3000)"
STREAM = """$PROBLEM
$INPUT ID TIME AMT RATE CMT DV LOQ BLQ
$DATA none IGNORE=@
$SUBROUTINES ADVAN2 TRANS2
$PK
CL = THETA(1) * EXP(ETA(1))
V = THETA(2)
KA = 1
S2 = V
{pk}
$ERROR
{error}
$THETA (0,3) (0,30)
$OMEGA 0.25
$SIGMA 1 FIX
$ESTIMATION METHOD=1 LAPLACIAN INTERACTION MAXEVAL=0
"""


def stream(pk="", error="Y = F + EPS(1)"):
    return bw.PKModel.from_text(STREAM.format(pk=pk, error=error))


def found(summary, result):
    return result.table().query("summary == @summary").estimate.tolist()


def test_a_model_takes_its_covariates_from_set_and_from_a_population():
    result = bw.simulate(SIZED, "90", of=AREA, set={"WT": [35, 70], "SEX": "m"}, subjects=10)
    assert found("median", result) == approx([60, 30])
    assert result.table().lower.isna().all() and "any label but f" in str(result)
    people = {"wt": [35, 70, 70, 70], "SEX": ["f", "m", "f", "f"]}
    result = bw.simulate(SIZED, "90", target="auc(conc, 0, 3000) > 20", population=people, subjects=100)
    assert found("share", result) == [0.5]
    assert bw.forest(SIZED, "cl", set={"WT": 70, "SEX": "m"}, vary={"SEX": ["f"]}).table().estimate[0] == approx(2)


def test_a_population_takes_the_place_of_a_runs_subjects():
    fit = bw.fit(None, bw.PKModel.read(EXAMPLES / "phenobarbital.toml", evaluate=True))
    result = fit.simulate("20", of="cl", population={"ID": [7, 7], "WT": [5.2, 6], "APGR": [8, 8]}, subjects=10)
    assert found("typical", result) == approx([0.006 * 4]) and "WT = 5.2 is an extrapolation" in str(result)


def test_a_stream_with_no_data_doses_as_its_code_provides():
    infused = bw.simulate(stream("D1 = 2"), "100", of="at(A(1), 2)", subjects=10)
    assert found("typical", infused) == approx([50 * (1 - np.exp(-2))])
    with pytest.raises(bw.InputError, match="Say where each goes"):
        bw.simulate(stream("F1 = 0.4\nF2 = 0.6"), "100", of="at(F, 2)")
    by_endpoint = stream(error="C = F\nIF (CMT.EQ.2) C = 2 * F\nY = C + EPS(1)")
    with pytest.raises(bw.InputError, match="--set CMT"):
        bw.simulate(by_endpoint, "100", of="at(C, 2)")
    both = bw.simulate(by_endpoint, "100", of="at(C, 2) / at(F, 2)", set={"CMT": 2}, subjects=10)
    assert found("typical", both) == approx([2])


def test_a_model_saves_in_a_folder_of_its_own(cli):
    Path("m.toml").write_text(MODEL.text())
    summary = json.loads(cli("simulate", "m.toml", "--of", "cl", "--subjects", 10, "--json").out)
    assert Path(summary["folder"]) == Path("bootwise-runs/m-simulate") and summary["values"]["tvcl"] == 3


def test_the_least_amount_for_each_mic_reaches_the_share():
    result = bw.simulate(MODEL, "?", set={"MIC": [0.5, 2]}, of=AREA, target="area / MIC > 100", reach=0.8, seed=1)
    assert found("dose", result) == approx(np.array([150, 600]) * np.exp(0.5 * ndtri(0.8)), rel=3e-3)
    assert found("share", result) == approx([0.8, 0.8])
    curve = result.table("amounts").query("group == '2'")
    assert curve.share.tolist() == approx(ndtr(np.log(curve.amount / 600) / 0.5).tolist(), abs=2e-3)


@pytest.mark.parametrize(
    "target, amount", [("area > 50 and area < 200", 300), ("area < 100", 300 * np.exp(-0.5 * ndtri(0.9)))]
)
def test_a_window_takes_the_best_amount_and_a_ceiling_the_greatest(target, amount):
    assert found("dose", bw.simulate(MODEL, "?", of=AREA, target=target, seed=1)) == approx([amount], rel=5e-3)


def test_an_amount_is_found_where_exposure_is_not_linear_in_it():
    above = bw.simulate(MODEL, "?", target="time_above(conc, 2, 0, 24) > 12", seed=1)
    assert found("dose", above) == approx([60 * np.exp(1.2 * np.exp(0.5 * ndtri(0.9)))], rel=0.01)
    equations = "conc = central / 40\nd/dt(central) = -vmax * conc / (4 + conc)\nDV ~ normal(conc, 1)"
    saturable = bw.simulate(
        pk_model(equations, positive(vmax=20)), "? over 24 every 24 ss", target="at(conc, 24) > 15", subjects=10
    )
    assert found("dose", saturable) == approx([brentq(lambda d: 4 * d / (480 - d) - 15, 0, 479)], rel=0.02)


def test_an_amount_has_the_interval_of_what_it_follows(theophylline):
    asked = {"of": "area = auc(conc, 0, 500)", "subjects": 48, "seed": 1, "interval": "percentile"}
    rows = theophylline.simulate("?", target="area > 100", reach=0.5, **asked).table().set_index("summary")
    ratio = rows.loc["dose", ["lower", "upper"]] / rows.estimate["dose"]
    assert ratio.tolist() == approx((rows.estimate["median"] / rows.loc["median", ["upper", "lower"]]).tolist(), 0.02)


@pytest.mark.parametrize(
    "model, regimen, options, words",
    [
        (MODEL, "min(?, 10)", {"target": "at(conc, 1) > 5"}, "No amount"),
        (MODEL, "?", {"of": "cl"}, "found from a target"),
        (MODEL, "100", {"target": "cl > 1", "reach": 0.9}, "amount to find"),
        (MODEL, "?", {"target": "cl > 1", "reach": 90}, "between 0 and 1"),
        (MODEL, "100", {"of": "cl", "set": {"MIC": 1}}, "no --of or --target reads"),
        (MODEL, "100", {"of": "cl", "set": {"cl": 1}}, "the model computes cl"),
        (SIZED, "100", {"of": "cl", "set": {"SEX": "f"}}, "--set WT"),
        (SIZED, "100", {"of": "cl", "set": {"WT": 70, "SEX": "F"}}, "Did you mean 'f'"),
    ],
)
def test_refusals(model, regimen, options, words):
    with pytest.raises(bw.InputError, match=words):
        bw.simulate(model, regimen, subjects=10, **options)


def test_a_designs_limit_censors_each_row():
    design = pd.DataFrame({"ID": 1, "TIME": [0, 5, 5], "AMT": [100, 0, 0], "LLOQ": [np.nan, 0.01, 2]})
    rows = bw.simulate(MODEL, design=design, simulations=50, seed=1).table().query("TIME > 0")
    assert (rows.DV >= rows.LLOQ).all() and ((rows.DV == rows.LLOQ) == rows.CENS).all() and 10 < rows.CENS.sum() < 40


def test_the_limit_that_m3_code_reads_censors_a_design():
    m3 = "IF (BLQ.EQ.1) THEN\nF_FLAG = 1\nY = PHI((LOG(LOQ) - LOG(F)) / 0.3)\nELSE\nY = LOG(F) + 0.3 * EPS(1)\nENDIF"
    rows = [
        (k, *row, 0.2 * k, b)
        for k in (1, 2)
        for *row, b in [(0, 100, 0, 1, 0, 0), (4, 0, 0, 2, 1, 0), (24, 0, 0, 2, 0, 1)]
    ]
    data = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "RATE", "CMT", "DV", "LOQ", "BLQ"])
    found = bw.fit(data, stream(error=m3)).simulate(design=data.assign(BLQ=0, LOQ=1.5), simulations=5, seed=1).table()
    assert found.CENS.any() and found.DV[found.CENS == 1].tolist() == approx([np.log(1.5)] * found.CENS.sum())


def test_an_amount_that_some_replicates_cannot_find_has_no_upper_limit(theophylline):
    asked = {"target": "auc(conc, 0, 500) > 100", "subjects": 12, "reach": 0.5, "seed": 1, "workers": 1}
    (free,) = found("dose", theophylline.simulate("?", **asked))
    row = theophylline.simulate(f"min(?, {1.1 * free})", **asked).table().iloc[0]
    assert row.lower < row.estimate == approx(free, rel=0.01) and row.upper == np.inf and not row.failed
