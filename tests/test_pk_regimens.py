"""What `simulate` and `forest` read, what they refuse, and what they do with covariates and designs."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, ROOT, memory_file, pk_model, positive
from pytest import approx

import bootwise as bw
from bootwise.expressions.evaluation import evaluate
from bootwise.nlme.simulation.regimens import Regimen

AREA = "area = auc(conc, 0, 12)"
DESIGN = "ID,TIME,AMT,WT,SEX\n1,0,100,70,f\n1,2,,70,f\n1,6,,70,f\n"
EXPECTED = 10 * np.exp([np.nan, -0.4, -1.2])


@pytest.fixture(scope="module")
def study():
    """Its clearance is 2 at 70 kg, and 1.5 times that in men. One subject has no AGE."""
    rows = pd.DataFrame({"TIME": [0, 1, 2], "DV": [np.nan, 3, 2]})
    data = pd.concat(
        rows.assign(ID=k, AMT=[10 * k, 0, 0], WT=40 + 5 * k, SEX="mff"[k % 3], AGE=k if k > 1 else np.nan, ILL=0)
        for k in range(1, 16)
    )
    equations = """cl = tvcl * WT / 70 * (1.5 if SEX == "m" else 1) * (1 + ILL) * exp(eta)
d/dt(central) = -cl / 10 * central
conc = central / 10
DV ~ normal(conc, 0.5)"""
    return bw.bootstrap(data, pk_model(equations, positive(tvcl=2), "eta = 0.1", evaluate=True), replicates=0)


def typical(found):
    return found.table().query("summary == 'typical'").estimate.tolist()


@pytest.mark.parametrize(
    "text, expected",
    [
        ("300", (300, None, None, 0, 1, 0)),
        ("300 every 12x4", (300, None, None, 12, 4, 0)),
        ("300 EVERY 12 × 4;", (300, None, None, 12, 4, 0)),
        ("a: 2*max(7,50) every 7*24 x 3 at 1e2", (100, None, None, 168, 3, 100)),
        ("300 at 2 every 12ss over 1/2 into gut", (300, "gut", 0.5, 12, np.inf, 2)),
    ],
)
def test_a_regimen_is_read(text, expected):
    (part,) = Regimen.read(text).parts
    assert (evaluate(part.amount), part.compartment, part.duration, part.interval, part.doses, part.time) == expected


@pytest.mark.parametrize(
    "text",
    ["300 mg every 12 h", "300 q12h", "", "300 every 12", "300 every 0 ss", "300 every 12 x 2.5", "300 at 8:30"]
    + ["300 at -1", "over 1", "300 over 1 h", "1,000", "300 at 1 at 2", "300 every 12 x 1e9", "300 at 1/0"],
)
def test_a_regimen_that_cannot_be_read_is_quoted_with_an_example(text):
    with pytest.raises(bw.InputError, match="every 12 ss") as error:
        Regimen.read(text)
    assert f"'{text}'" in str(error.value)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"regimen": "300 into liver"}, "no compartment 'liver'"),
        ({"regimen": "-300"}, "negative"),
        ({"regimen": "3 * HEIGHT"}, "HEIGHT"),
        ({"regimen": "3 * SEX"}, "SEX"),
        ({"regimen": "3 * AMT"}, "not a covariate"),
        ({"regimen": ["a: 1", "a: 2"]}, "Two regimens"),
        ({"regimen": "1 every 1e-9 ss"}, "too many doses"),
        ({"regimen": ()}, "Give --regimen"),
        ({"of": "auc(conk, 0, 12)"}, "conc"),
        ({"of": "auc(conc, 12, 0)"}, "FROM must come before TO"),
        ({"of": "auc(conc, 0, WT)"}, "plain number"),
        ({"of": "auc(conc, 12)"}, "auc"),
        ({"of": "auc(DV, 0, 12)"}, "residual error"),
        ({"of": "auc(peak(conc, 0, 1), 0, 12)"}, "another exposure"),
        ({"of": "3"}, "nothing of the model"),
        ({"of": "SEX"}, "SEX"),
        ({"of": 'cl * "a"'}, "not a number"),
        ({"of": 'cl == "a"'}, "column"),
        ({"of": 'auc(conc * ("a" == "b"), 0, 1)'}, "column"),
        ({"of": ()}, "Say what to compute"),
        ({"target": "enough = area"}, "passes or fails"),
        ({"set": {"WT": "heavy"}}, "holds numbers"),
        ({"set": {"SEX": "x"}}, "No row has SEX"),
        ({"set": {"TIME": 1}}, "not a covariate"),
        ({"set": {"WT": 70}, "by": "WT"}, "is set"),
        ({"by": "ID"}, "ID"),
        ({"subjects": 0}, "subjects"),
        ({"design": pd.DataFrame({"ID": [1]})}, "cannot go with"),
    ],
)
def test_bad_input_is_named(study, options, words):
    with pytest.raises(bw.InputError, match=words):
        study.simulate(**{"regimen": "300", "of": AREA, "subjects": 10} | options)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"vary": "WT=a"}, "holds numbers"),
        ({"vary": "WT="}, "holds numbers"),
        ({"vary": "HEIGHT=1"}, "HEIGHT"),
        ({"vary": "AMT=1"}, "not a covariate"),
        ({"range": (2, 1)}, "the lower first"),
    ],
)
def test_a_forests_bad_input_is_named(study, options, words):
    with pytest.raises(bw.InputError, match=words):
        study.forest("cl", **options)


def test_a_run_of_another_kind_is_refused():
    with pytest.raises(bw.InputError, match="bootwise pk"):
        bw.bootstrap(np.arange(9.0), np.mean, replicates=99).simulate("300", of=AREA)


def test_each_group_has_its_own_typical_subject(study):
    found = study.simulate("2 * WT every 12 ss", of=AREA, by="SEX", subjects=10)
    assert typical(found) == approx([70, 70 / 1.5])
    assert found.table().lower.isna().all()
    assert [note for note in found.summary()["notes"] if "no replicates" in note]
    assert not [note for note in found.summary()["notes"] if "go with the dose" in note and "ILL" in note]


def test_a_covariate_is_set_and_an_extrapolation_is_said(study):
    found = study.simulate("300 every 12 ss", of=AREA, set={"wt": 140, "SEX": "m"}, by="AGE", subjects=10)
    assert typical(found) == approx([50] * 4)
    notes = " ".join(found.summary()["notes"])
    assert "WT = 140 is an extrapolation" in notes and "1 subject of the study lacked" in notes


def test_a_target_that_is_undefined_is_not_a_miss(study):
    found = study.simulate("300", target="log(at(conc, 1) - 25) > 0", subjects=50, seed=1)
    assert found.table().estimate.isna().all()


def test_a_forest_takes_every_covariate_that_varies(study):
    found = study.forest(["cl", AREA], regimen="300 every 12 ss").table()
    ratios = {(row.name, row.column, row.value): row.estimate for row in found.itertuples()}
    clearance = {("WT", 48.5): 48.5 / 80, ("WT", 111.5): 111.5 / 80, ("SEX", "f"): 1, ("SEX", "m"): 1.5}
    expected = {(name, *key): r**power for name, power in (("cl", 1), ("area", -1)) for key, r in clearance.items()}
    assert ratios == approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        DESIGN,
        "\ufeff" + DESIGN.replace("\n", "\r\n") + ",,,,\r\n",
        DESIGN.replace(",", ";").replace(";70;", ";70,0;"),
        DESIGN.lower(),
        "ID,TIME,AMT,WT,SEX\nA,8:30,100,70,f\nA,10:30,.,70,f\nA,14:30,.,70,f\n",
        "ID,TIME,AMT,DV,WT,SEX\n1,0,100,0,70,f\n1,2,0,.,70,f\n1,6,0,BLQ,70,f\n",
        "ID,TIME,AMT,DV,MDV,CENS,LIMIT,WT,SEX\n1,0,100,,1,0,,70,f\n1,2,0,1,0,1,0,70,f\n1,6,0,2,0,0,,70,f\n",
    ],
)
def test_a_design_is_read_as_people_save_it(study, tmp_path, text):
    header, *rows = text.splitlines(keepends=True)
    mark = ";" if ";" in header else ","
    rows = [row.replace(f"{mark}f", f"{mark}f{mark}0") if "f" in row else "," + row for row in rows]
    (path := tmp_path / "design.csv").write_bytes("".join([header.rstrip(), mark, "ILL\n", *rows]).encode())
    found = study.simulate(design=path, simulations=2).table()
    assert found.PRED.tolist() == approx([*EXPECTED, *EXPECTED], nan_ok=True)


def test_a_design_has_both_kinds_of_variation(study):
    design = pd.DataFrame({"ID": 1, "TIME": [0, 1, 5], "AMT": [100, 0, 0], "MDV": [1, 1, 0], "WT": 70, "ILL": 0})
    found = study.simulate(design=design.assign(SEX="m"), simulations=2000, seed=1).table().dropna(subset="DV")
    assert set(found.TIME) == {5}
    assert np.log(np.log(10 / found.IPRED) / 1.5).var() == approx(0.1, rel=0.1)
    assert (found.DV - found.IPRED).std() == approx(0.5, rel=0.05)
    for spoilt in (design, design.assign(SEX="male"), design.assign(SEX=[None, "m", "m"])):
        with pytest.raises(bw.InputError, match="SEX"):
            study.simulate(design=spoilt)


def test_a_stream_that_remembers_its_doses_agrees_with_its_design():
    stream = """$PROBLEM
$INPUT ID TIME AMT DV
$DATA none IGNORE=@
$SUBROUTINES ADVAN13 TOL=9
$MODEL COMP=(CENTRAL,DEFDOSE,DEFOBS)
$PK
IF (AMT.GT.0) TDOS = TIME
IF (AMT.GT.0) PD = AMT
K = THETA(1) * EXP(ETA(1))
F1 = 0
$DES
DADT(1) = PD * (T - TDOS) * EXP(TDOS - T) - K * A(1)
$ERROR
IPRED = A(1) / 10
Y = IPRED + EPS(1)
$THETA (0, 0.2)
$OMEGA 0.1
$SIGMA 1
$ESTIMATION METHOD=1 MAXEVAL=0
"""
    rows = pd.DataFrame({"TIME": [0, 1, 2], "AMT": [100, 0, 0], "DV": [0, 3, 2]})
    data = pd.concat(rows.assign(ID=k) for k in (1, 2, 3))[["ID", *rows]]
    result = bw.bootstrap(data, bw.PKModel(memory_file(stream, "run.mod")), replicates=0)
    times = np.arange(0, 36.01, 0.05).round(2)
    design = pd.DataFrame({"ID": 1, "TIME": np.r_[times, 0, 12, 24], "AMT": np.r_[0 * times, 200, 50, 50]})
    curve = result.simulate(design=design.sort_values("TIME", kind="stable"), simulations=1).table().query("AMT == 0")
    found = result.simulate("200; 50 every 12 x 2 at 12", of=["auc(IPRED, 0, 36)", "at(ipred, 36)"], subjects=10)
    assert typical(found) == approx([np.trapezoid(curve.PRED, curve.TIME), curve.PRED.iloc[-1]], rel=1e-4)


def test_a_streams_occasions_and_urine():
    stream = """$PROBLEM
$INPUT ID TIME AMT DV EVID CMT OCC
$DATA none IGNORE=@
$SUBROUTINES ADVAN1
$PK
K = THETA(1) * EXP(ETA(1) + ETA(2) * (2 - OCC) + ETA(3) * (OCC - 1))
$ERROR
Y = F + EPS(1)
$THETA (0, 1)
$OMEGA 0.1
$OMEGA BLOCK(1) 0.3
$OMEGA BLOCK(1) SAME
$SIGMA 1
$ESTIMATION METHOD=1 MAXEVAL=0
"""
    data = "ID,TIME,AMT,DV,EVID,CMT,OCC\n" + "".join(
        f"{k},0,0,0,2,2,2\n{k},0,9,0,1,1,2\n{k},1,0,3,0,1,2\n{k},2,0,7,0,2,1\n" for k in (1, 2, 3)
    )
    result = bw.bootstrap(pd.read_csv(io.StringIO(data)), bw.PKModel(memory_file(stream, "run.mod")), replicates=0)
    found = result.simulate("100", of="log(K)", subjects=4000, seed=1)
    assert found.table().estimate.iloc[-1] == approx(1.645 * 0.4**0.5, rel=0.04)
    assert "OUTPUT stays off" in " ".join(found.summary()["notes"])
    urine = result.simulate("100; 0 into 2 at 1", of="at(A(2), 50)", subjects=10)
    assert typical(urine) == approx([100 / np.e])


def test_a_model_with_no_compartments_takes_no_regimen():
    data = pd.DataFrame({"ID": np.repeat([1, 2, 3], 2), "TIME": [0, 1] * 3, "DV": [1, 2] * 3})
    model = pk_model("size = a * exp(eta) * TIME\nDV ~ normal(size, 1)", positive(a=2), "eta = 0.1", evaluate=True)
    result = bw.bootstrap(data, model, replicates=0)
    assert typical(result.simulate(of=["at(size, 3)", "auc(size, 1, 3)"], subjects=10)) == approx([6, 8])
    with pytest.raises(bw.InputError, match="no compartment to dose"):
        result.simulate("100", of="at(size, 3)")


def test_a_model_that_reads_id_reads_the_studys():
    data = pd.DataFrame({"id": [1, 2, 3, 501], "DV": 1.0})
    equations = "size = a * exp(eta) + 100 * (ID > 500)\nDV ~ normal(size, 1)"
    model = pk_model(equations, {"a": 1}, "eta = 0.1", evaluate=True)
    found = bw.bootstrap(data, model, replicates=0).simulate(target="size > 50", subjects=100)
    assert found.table().estimate.tolist() == [0.25]


def test_a_design_with_no_dose_is_pointed_out(study):
    design = pd.DataFrame({"ID": [1], "TIME": 1, "DOSE": 100, "WT": 70, "ILL": 0, "SEX": "f"})
    assert "gives no dose" in study.simulate(design=design, simulations=1).summary()["notes"][0]


def test_a_streams_prediction_is_f():
    result = bw.bootstrap(None, bw.PKModel.read(EXAMPLES / "theophylline.mod", evaluate=True), replicates=0)
    area, clearance = typical(result.simulate("300 every 12 ss", of=["auc(F, 0, 12)", "CL"], subjects=10))
    assert area == approx(300 / clearance, rel=1e-5)


def test_a_released_folder_is_simulated(cli):
    shutil.copytree(ROOT / "tests/format_1/pk", "old")
    assert cli("simulate", "old", "--regimen", "300", "--of", "peak(A(1), 0, 12)", "--subjects", 10).status == 0
