"""What a stream's run writes for xpose and PsN, and what it reads from NONMEM's printed output."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, memory_file
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.nlme.formats.nonmem.output import NonmemResult
from bootwise.nlme.formats.nonmem.values import label_and_unit, psn_label

BOLUS = """$PROB
$INPUT ID TIME AMT CONC=DV MDV
$DATA data.csv
$SUB ADVAN1 TRANS2
$PK
CL = THETA(1)*EXP(ETA(2))
V = THETA(2)*EXP(ETA(1))
S1 = V
IF (AMT.GT.0) TDOS = TIME
TAD = TIME - TDOS
$ERROR
LEFT = A(1)
IPRED = F
TYPICAL = 0
IF (COMACT.EQ.1) TYPICAL = F
Y = F + EPS(1)
$THETA 2 ; CL ; L/h
 10 ; V (L)
$OMEGA 0 FIX 0.1
$SIGMA 0.25
$EST METHOD=1 MAXEVAL=0
"""
ROWS = "1,0,100,0,1\n1,1,0,9,0\n1,2,50,0,1\n1,3,0,7,101\n1,4,0,9,0\n7,0,100,0,1\n1234567,1,100,0,1\n1234567,3,0,5,0\n"
TABLES = """$TABLE ID TIME MDV TAD CL LEFT IPRED ETAS(1:LAST) CWRES CPRED OWN=CIWRES PRED EWRES TYPICAL
  NOPRINT FILE=sdtab
$TABLE ID ETA(2) FIRSTONLY NOAPPEND NOTITLE FORMAT=,F8.2 FILE=../../up.csv
$TABLE ID TIME LASTONLY NOAPPEND NOHEADER FILE="C:\\a b\\UP.csv"
$TABLE TIME EXCLUDE_BY MDV NOAPPEND NOLABEL FILE=..
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables") / "run"
    model = bw.PKModel(memory_file(BOLUS + TABLES, "run.mod"))
    bw.bootstrap(memory_file(ROWS), model, replicates=0, out=folder, report=False)
    return folder


def test_a_table_has_every_record_with_the_closed_forms_values(run):
    rows = pd.read_csv(run / "tables/sdtab", sep=r"\s+", skiprows=1)
    assert " ".join(rows) == "ID TIME MDV TAD CL LEFT IPRED ETA1 ETA2 CWRES CPRED OWN EWRES TYPICAL CONC PRED RES WRES"
    assert rows.ID.tolist() == [1] * 5 + [7] + [1234567] * 2 and rows.TAD.tolist() == [0, 1, 0, 1, 2, 0, 0, 2]

    def amounts(cl):
        since = rows.TIME - (rows.ID > 7)
        return 100 * np.exp(-cl / 10 * since) + 50 * np.exp(-cl / 10 * (since - 2)) * (rows.ID == 1) * (since >= 2)

    slope = (amounts(rows.CL * 1.0001) - amounts(rows.CL / 1.0001)) / 2e-3
    assert rows.CL.tolist() == approx((2 * np.exp(rows.ETA2)).tolist(), rel=1e-4)
    assert rows.LEFT.tolist() == approx(amounts(rows.CL).tolist(), rel=1e-4)
    assert rows.PRED.tolist() == approx((amounts(2) / 10).tolist(), rel=1e-4)
    assert rows.CPRED.tolist() == approx((rows.IPRED - slope * rows.ETA2).tolist(), rel=1e-3)
    assert rows.OWN.tolist() == approx(((rows.CONC - rows.IPRED) * 2 * (rows.MDV == 0)).tolist(), abs=1e-3)
    assert rows.WRES[7] == approx(rows.RES[7] / np.sqrt(0.25 + 0.1 * (0.4 * rows.PRED[7]) ** 2), rel=1e-3)
    assert not rows.ETA1.any() and rows.ETA2[5] == 0 and not rows.query("MDV > 0")[["RES", "CWRES"]].any().any()


def test_what_cannot_be_computed_is_nan_with_a_note(run):
    rows = pd.read_csv(run / "tables/sdtab", sep=r"\s+", skiprows=1)
    assert rows[["EWRES", "TYPICAL"]].isna().all().all() and "EWRES, TYPICAL" in (run / "tables_notes.txt").read_text()


def test_tables_follow_their_options_and_stay_in_their_folder(run):
    files = {path.name: path.read_text().splitlines() for path in (run / "tables").iterdir()}
    assert set(files) == {"sdtab", "up.csv", "_UP.csv", "table"} and not list(run.parent.glob("up*"))
    assert files["up.csv"][::2] == ["ID,ETA2", "7.00,0.00"]
    assert files["_UP.csv"] == ["1.00,4.00", "7.00,0.00", "1234567.00,3.00"]
    assert files["table"] == ["TABLE NO.  4", "1.00", "4.00", "3.00"]


def test_wres_allows_for_the_product_of_eta_and_epsilon(tmp_path):
    code = "$PRED\nY = THETA(1)*EXP(ETA(1))*(1 + EPS(1))\n$THETA 10\n$OMEGA 0.2\n$SIGMA 0.1\n$EST METH=1 INTER MAX=0"
    text = f"$PROB\n$INPUT ID DV\n$DATA x\n{code}\n$TABLE ETA1 NPD NWRES CWRESI FORMAT=s1PE16.9 FILE=tab"
    bw.bootstrap(memory_file("1,14\n2,9\n"), bw.PKModel.from_text(text), replicates=0, out=tmp_path / "a", report=False)
    row = pd.read_csv(tmp_path / "a/tables/tab", sep=r"\s+", skiprows=1).iloc[0]
    slope, at_zero = 10 * np.exp(row.ETA1), 10 * np.exp(row.ETA1) * (1 - row.ETA1)
    conditional = (14 - at_zero) / np.sqrt(0.2 * 1.1 * slope**2 + 0.1 * at_zero**2)
    expected = [4 / np.sqrt(20 + 10), 4 / np.sqrt(20 + 10 + 2), conditional]
    assert row[["NWRES", "WRES", "CWRESI"]].tolist() == approx(expected, rel=1e-5)
    eta, error = np.random.default_rng(1).normal(size=(2, 100_000))
    below = np.mean(10 * np.exp(0.2**0.5 * eta) * (1 + 0.1**0.5 * error) < 14)
    assert abs(stats.norm.cdf(row.NPD) - below) < 0.08  # Three standard errors of 300 simulations.


def listing(stream, ofv, thetas, omega, sigma):
    def matrix(rows):
        return "".join(f" ETA{i}\n+   {'  '.join(f'{v:.2E}' for v in row)}\n" for i, row in enumerate(rows, 1))

    return (
        f"Mon Jan 1\n{stream}\nNM-TRAN MESSAGES\n $ is text\n1NONLINEAR MIXED EFFECTS MODEL PROGRAM (NONMEM)\n"
        f" #METH: First Order Conditional Estimation\n #OBJV:{'*' * 30}   {ofv}   {'*' * 30}\n"
        f" {'*' * 20} FINAL PARAMETER ESTIMATE {'*' * 20}\n THETA - VECTOR OF FIXED EFFECTS PARAMETERS *****\n"
        f"  TH 1  TH 2\n {'  '.join(f'{v:.2E}' for v in thetas)}\n OMEGA - COV MATRIX *****\n{matrix(omega)}"
        f" SIGMA - COV MATRIX *****\n{matrix(sigma)}1\n OMEGA - CORR MATRIX *****\n{matrix([[0.5]])}"
    )


@pytest.mark.parametrize("model, ofv, warned", [("run1.mod", 116.803, False), ("run1.LST", 120.0, True)])
def test_the_printed_output_gives_the_starts_and_can_be_the_model(cli, model, ofv, warned):
    text = (EXAMPLES / "theophylline.mod").read_text()
    shutil.copy(EXAMPLES / "theophylline.csv", ".")
    Path("run1.mod").write_text(text)
    printed = listing(text, ofv, [1.5902, 2.7516, 31.809], [[0.4024], [0, 0.0691], [0, 0, 0.01916]], [[0.48219]])
    Path("run1.LST").write_text(printed, newline="\r\n")
    done = cli("pk", model, "--evaluate", "--no-report")
    assert "objective 116.80" in done.out and ("WARNING" in done.out) == warned
    Path("run1.ext").write_text("")
    assert bw.PKModel.read(model).nonmem_output.path.name == "run1.ext"


def test_a_listing_with_no_theta_gives_its_variances():
    printed = re.sub(r" THETA - VECTOR.*\n.*\n.*\n", "", listing(BOLUS, 1.0, [], [[0.25], [0, 0.5]], [[2]]))
    found = NonmemResult.read(memory_file(printed), 1)
    assert found.estimates == {"OMEGA(1,1)": 0.25, "OMEGA(2,1)": 0, "OMEGA(2,2)": 0.5, "SIGMA(1,1)": 2}


def test_a_matrix_that_rounding_made_indefinite_still_gives_starts():
    text = BOLUS.replace("0 FIX 0.1", "BLOCK(2) 0.1 0.01 0.1")
    result = NonmemResult.read(memory_file(listing(text, 1.0, [2, 10], [[0.1004], [0.1006, 0.1014]], [[1]])), 1)
    starts = result.starts(bw.PKModel.from_text(text).form)
    assert starts["OMEGA(2,1)"] == approx(0.1006, abs=5e-4)
    assert starts["OMEGA(2,1)"] ** 2 < starts["OMEGA(1,1)"] * starts["OMEGA(2,2)"]


@pytest.mark.parametrize(
    "comment, label, unit, heading",
    [
        ("CL ; L/h", "CL", "L/h", "CL"),
        ("CL (L/h/70kg)", "CL", "L/h/70kg", "CL (L/h/70kg)"),
        ("[1/h] KA", "KA", "1/h", "[1/h] KA"),
        ("3 ; V ; (mL)", "V", "mL", "3"),
        ("CL (adults) ; log", "CL (adults)", None, "CL (adults)"),
        ("THETA(1)", "THETA(1)", None, "THETA(1)"),
    ],
)
def test_a_comment_gives_a_label_and_a_unit(comment, label, unit, heading):
    assert label_and_unit(comment) == (label, unit) and psn_label(comment)[0] == heading


def test_bootstrap_results_summarises_the_replicates(cli):
    Path("run.mod").write_text((EXAMPLES / "theophylline.mod").read_text().replace("TVCL\n", "TVCL ; L/h\n"))
    cli("pk", "run.mod", "--data", EXAMPLES / "theophylline.csv", "-B", 39, "--seed", 1, "--out", "a", "--no-report")
    first, *drawn = pd.read_csv("a/raw_results_run.csv").TVCL
    found, rows = {}, list(csv.reader(Path("a/bootstrap_results.csv").read_text().splitlines()))
    for row in rows[3:]:
        if len(row) == 1:
            section = row[0]
        else:
            found[section, row[0].strip()] = row[[cell.strip() for cell in rows[4]].index("TVCL")].strip()
    se = np.std(drawn, ddof=1)
    expected = {
        ("bias", ""): np.mean(drawn) - first,
        ("medians", ""): np.median(drawn),
        ("standard.errors", ""): se,
        ("standard.error.confidence.intervals", "2.5%"): first - 1.959964 * se,
        ("percentile.confidence.intervals", "95%"): sorted(drawn)[37],
    }
    assert {key: float(found[key]) for key in expected} == approx(expected, rel=1e-5)
    assert found["percentile.confidence.intervals", "0.5%"] == "NA"
