"""NONMEM's rules for control streams, each against a value worked out by hand or published."""

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, fitted, memory_file
from pytest import approx
from scipy import stats

import bootwise as bw

BOLUS = "$SUB ADVAN1\n$PK\nK = THETA(1)/10\n{}\n$ERROR\n{}\nY = F + EPS(1)"
LAPLACE = "$THETA 1\n$SIGMA 1\n$EST METH=1 LAPLACE INTER MAXEVAL=0"


def model(code, columns, tail="$THETA 1\n$SIGMA 1\n$EST MAXEVAL=0", data="", **options):
    return bw.PKModel(memory_file(f"$PROB\n$INPUT ID {columns}\n$DATA x {data}\n{code}\n{tail}", "run.mod"), **options)


def run(code, columns, rows, *more, **options):
    """Rows are parted by semicolons, and are all of subject 1."""
    return fitted(memory_file("\n".join(f"1 {row}" for row in rows.split(";"))), model(code, columns, *more, **options))


def predicted(*arguments, **options):
    return run(*arguments, **options).diagnostics.predictions.PRED.tolist()


@pytest.mark.parametrize("method, ofv", [("0", 57.321), ("1 INTERACTION", 92.831), ("1 INTERACTION LAPLACIAN", 93.559)])
def test_theophylline_gives_nonmems_published_objectives(method, ofv):
    rows = pd.read_csv(EXAMPLES / "theophylline.csv", na_values=".").query("EVID == 0")[["ID", "TIME", "DV"]]
    code = """$PRED
    KA = THETA(1)*EXP(ETA(1))\nV = THETA(2)*EXP(ETA(2))\nK = THETA(3)*EXP(ETA(3))
    F = 320/V*KA/(KA - K)*(EXP(-K*TIME) - EXP(-KA*TIME))\nY = F + F*EPS(1) + EPS(2)"""
    tail = "$THETA (0,2) (0,50) (0,0.1)\n$OMEGA BLOCK(3) 0.2 0.1 0.2 0.1 0.1 0.2\n$SIGMA 0.1 0.1\n$EST METHOD="
    fit = fitted(memory_file(rows.to_csv(index=False, header=False)), model(code, "TIME DV", tail + method))
    assert fit.fit["ofv"] == approx(ofv, abs=0.002)


def test_f_flag_is_zero_on_a_record_that_does_not_set_it():
    code = "$PRED\nY = THETA(1) + EPS(1)\nIF (LOW.EQ.1) F_FLAG = 1\nIF (LOW.EQ.1) Y = PHI(DV - THETA(1))"
    assert run(code, "LOW DV", "1 0; 0 3", LAPLACE).fit["ofv"] == approx(4 - 2 * stats.norm.logcdf(-1))


@pytest.mark.parametrize("keep", ["OLD = H*TIME", "IF (DV.EQ.1) OLD = H*TIME"])
def test_a_random_variable_is_carried_with_its_derivatives(keep):
    def objective(step):
        code = f"$PRED\nH = THETA(1)*EXP(ETA(1))\nIF (NEWIND.NE.2) OLD = 0\n{step}\nY = EXP(-GAP)*H**DV"
        tail = "$THETA 0.2\n$OMEGA 0.3\n$EST METH=1 LAPLACE LIKE MAXEVAL=0"
        return run(code, "TIME DV", "3 1; 7 1; 20 0", tail).fit["ofv"]

    assert objective(f"GAP = H*TIME - OLD\n{keep}") == approx(objective("GAP = H*(TIME - OLD)\nOLD = TIME"), abs=1e-6)


@pytest.mark.parametrize(
    "pk, error, expected",
    [
        ("", "", [2, 4, 5]),
        ("CALLFL = 0", "", [1, 2, 3]),
        ("(NEW EVENT TIME)", "", [1, 2, 3]),
        ("(COMRES=-1; CALLFL=1)", "", [1, 1, 1]),
        ("(ONCE PER INDIVIDUAL RECORD)", "(OBS ONLY)", [101, 201, 301]),
        ("(EVERY EVENT)", "CALLFL = -1", [202, 404, 505]),
    ],
)
def test_code_runs_on_the_records_that_callfl_names(pk, error, expected):
    counting = f"{error}\nM = M + 100" if error else "M = 0"
    code = f"$SUB ADVAN1\n$PK {pk}\nK = THETA(1)\nN = N + 1\n$ERROR {counting}\nY = N + M + EPS(1)"
    assert predicted(code, "TIME AMT DV", "0 1 0; 0 0 0; 1 1 0; 1 0 0; 2 0 0") == expected


def test_pk_that_runs_at_new_times_reads_the_first_record_of_each():
    code = "$SUB ADVAN1\n$PK CALLFL=0\nK = THETA(1)\nZ = X\n$ERROR\nY = Z + EPS(1)"
    assert predicted(code, "TIME X DV", "0 1 0; 0 2 0; 1 3 0; 1 4 0") == [1, 1, 3, 3]


def test_error_that_runs_once_keeps_its_first_weights():
    code = "$SUB ADVAN1\n$PK\nK = THETA(1)\n$ERROR (ONCE PER IND)\nY = F + W*EPS(1)"
    assert run(code, "TIME W DV", "0 2 0; 1 5 0").fit["ofv"] == approx(2 * np.log(4))


def test_pk_runs_at_additional_doses():
    pk = "CALLFL = -2\nIF (AMT.GT.0) N = N + 1\nF1 = N*X\nIF (AMT.GT.0) LAST = TIME\nIF (DOSTIM.GT.0) LAST = DOSTIM"
    code = BOLUS.format(pk, "M = M + 1").replace("Y = F", "Y = 1000*M + 100*LAST + F")
    found = predicted(code, "TIME AMT ADDL II X DV", "0 1 5 2 1 0; 3 0 0 0 2 0; 4 0 0 0 3 0")
    at_3 = np.exp(-0.3) + 4 * np.exp(-0.1)
    assert found == approx([2200 + at_3, 3400 + at_3 * np.exp(-0.1) + 9], abs=1e-8)
    with pytest.raises(bw.InputError, match="CALLFL=-2 is not supported with a lag"):
        predicted(BOLUS.format(pk + "\nALAG1 = 1", ""), "TIME AMT X DV", "0 1 1 0; 3 0 1 0")


def test_mdv_and_pred_ignore_data_take_rows_out():
    rows = "0 100 0 1 1 0; 5 100 0 1 101 0; 6 0 1 0 100 0; 7 100 0 1 1 1; 10 0 3 0 0 0"
    choice = "IF (PRED_IGNORE_DATA_TEST.EQ.1) THEN\nIF (BAD.EQ.1) PRED_IGNORE_DATA = 1\nRETURN\nENDIF"
    for code in (BOLUS.format(choice, ""), f"$INFN\n{choice}\n" + BOLUS.format("", "")):
        assert predicted(code, "TIME AMT DV EVID MDV BAD", rows) == approx([100 / np.e])


def test_compartments_by_cmt_100_and_pcmt():
    code = BOLUS.format("", "").replace("Y = F", "Y = CMT + LAST + F") + "\nLAST = F"
    rows = "0 100 0 1 1 0; 0 0 0 2 100 0; 5 1 0 1 1 1000; 5 0 0 0 100 0"
    assert predicted(code, "TIME AMT DV EVID CMT PCMT", rows) == approx([100 + 200 * (1 - np.exp(-0.5))])
    with pytest.raises(bw.InputError, match="line 2: the model has no compartment 7"):
        predicted(code, "TIME AMT DV CMT", "0 100 0 1; 5 0 0 7")


def test_a_modelled_rate_changes_during_its_infusion():
    code = "$SUB ADVAN1\n$PK\nK = 0*THETA(1)\nR1 = SPEED\n$ERROR\nY = F + EPS(1)"
    rows = "0 100 -1 10 0; 2 0 0 10 0; 3 0 0 40 0; 9 0 0 40 0"
    assert predicted(code, "TIME AMT RATE SPEED DV", rows) == approx([20, 60, 100])


def test_a_model_time_switches_a_parameter():
    code = "$SUB ADVAN1\n$PK\nMTIME(1) = 2*THETA(1)\nK = 0.1 + 0.2*MPAST(1)\n$ERROR\nY = F + EPS(1)"
    assert predicted(code, "TIME AMT DV", "0 1 0; 1 0 0; 5 0 0") == approx(np.exp([-0.1, -1.1]), rel=1e-4)


def test_an_initialisation_block_runs_on_the_first_record():
    code = BOLUS.format("IF (A_0FLG.EQ.1) THEN\nBASE = X\nA_0(1) = X\nENDIF", "").replace("Y = F", "Y = BASE + F")
    assert predicted(code, "TIME X DV", "0 2 0; 10 7 0") == approx([4, 2 + 2 / np.e])


@pytest.mark.parametrize(
    "limits, likelihood",
    [
        ("YLO = 0", stats.norm.pdf(1) * np.sqrt(2 * np.pi) / stats.norm.sf(-1)),
        ("YLO = 1.5\nYUP = 0", stats.norm.pdf(1) * np.sqrt(2 * np.pi) / (stats.norm.cdf(-1) + stats.norm.sf(0.5))),
        ("CTLO = DV - 1\nCTUP = DV + 1", stats.norm.cdf(2) - 0.5),
        ("CTLO = 11", stats.norm.sf(10)),
        ("YLO = 0\nCTLO = 0\nCTUP = DV", (stats.norm.cdf(1) - stats.norm.cdf(-1)) / stats.norm.sf(-1)),
    ],
)
def test_truncated_and_interval_observations(limits, likelihood):
    fit = run(f"$PRED\n{limits}\nY = THETA(1) + EPS(1)", "DV", "2", LAPLACE)
    assert fit.fit["ofv"] == approx(-2 * np.log(likelihood))


@pytest.mark.parametrize(
    "before, code, expected",
    [
        ("$ABBR PROTECT", "Z = SQRT(-X) + EXP(LOG(X - X)) + (-X)**2 + 0/(X - X)", 9),
        ("$ABBR DECLARE INTEGER I, DOWHILE J", "I = X/2\nJ = X/2\nZ = I + J", 2.5),
        ("", "Z = 0\nI = 1\nDO WHILE (I.LE.4)\nZ = Z + I*X\nI = I + 1\nENDDO", 30),
        ("$THETA NAMES(P,Q) 2 5", "Z = THETA(Q)", 5),
        ("$OMEGA BLOCK(2) NAMES(P,Q) VALUES(0.3,0.1) FIX", "Z = ETA(Q) + OMEGA(2,1) + SIGMA(1)", 1.1),
        ("$INFN\nIF (ICALL.EQ.1) C = 4", "Z = C + NDREC + LIREC", 6),
        ("", 'Z = X\nD = 0\n"LAST\n" D = HH(1,2) ! for a table\n" WRITE (50,*) D', 3),
        ("", '"FIRST\n" USE PRDATA, ONLY: MXSTP01\n" MXSTP01=2147483647\ninclude nonmem_reserved_general\nZ = X', 3),
    ],
)
def test_other_abbreviated_code(before, code, expected):
    assert predicted(f"{before}\n$PRED\n{code}\nY = Z*1 + EPS(1)", "X DV", "3 0") == approx([expected])


@pytest.mark.parametrize("option, expected", [("TIME/24", 0.04), ("TIME/24.000", 0.042), ("TIME/0.7/10", 1.4285714286)])
def test_translate_keeps_the_decimals_that_it_names(option, expected):
    code = "$PRED\nY = THETA(1)*TIME + EPS(1)"
    assert predicted(code, "TIME DV", "1 0", data=f"TRANSLATE=({option})") == approx([expected], abs=1e-12)


@pytest.mark.parametrize(
    "records, method, evaluates",
    [
        ("METH=1 INTER ETADER=3 FORMAT=,1PE15.8 PRINT 5 NOTBT", "laplace", False),
        ("METH=1 INTER\n$EST LAPLACE MAXEVAL=0", "focei", False),
        ("COND\n$EST METH=IMP EONLY=1 ISAMPLE=300", "imp", False),
        ("METH=0 MAXEVAL=0\n$EST METH=1", "foce", True),
    ],
)
def test_the_last_estimation_that_fits_decides(records, method, evaluates):
    read = model("$PRED\nY = THETA(1) + ETA(1) + EPS(1)", "DV", f"$THETA 1\n$OMEGA 1\n$SIGMA 1\n$EST {records}")
    assert (read.form.method, read.stream.estimation.evaluates) == (method, evaluates)


DES = "$SUB ADVAN13\n$MODEL COMP=ONE\n$PK\nK = THETA(1)\n{}\n$DES\n{}\nDADT(1) = -K*X*A(1)\n$ERROR\nY = F + EPS(1)"


def test_des_may_assign_a_variable_in_ifs_that_cover_every_time():
    code = DES.format("", "IF (T.LE.K) X = 0\nIF (T.GT.K.AND.T.LT.2) X = 1\nIF (T.GE.2) X = 0.5")
    assert predicted(code, "TIME AMT DV", "0 1 0; 1 0 0; 2 0 0; 4 0 0") == approx(np.exp([0, -1, -2]), rel=1e-4)


@pytest.mark.parametrize(
    "code, message",
    [
        (DES.format("", "IF (T.LT.3) X = A(1)*0 + T"), r"line 10: X, which \$DES keeps"),
        (DES.format("X = 0", "IF (A(1).GT.X) X = A(1)"), r"X, which \$DES keeps"),
        (BOLUS.format("IF (ICALL.EQ.1) THEN\nDOWHILE(DATA)\nDV = LOG(DV)\nENDDO\nENDIF", ""), "line 9: .* item DV"),
        (BOLUS.format("IF (ICALL.EQ.1) Z = THETA(1)\nS1 = Z", ""), "Z starts from a value"),
        (BOLUS.format("TSCALE = 2", ""), "line 7: .* TSCALE"),
        (BOLUS.format("", "CORRL2(1,1) = 0.5"), "CORRL2"),
        (BOLUS.format("", "MDVI1 = 1"), "MDVI1"),
        (BOLUS.format("", "YLO = 0"), "YLO.* LAPLACIAN"),
        (BOLUS.format("(SOMETIMES)", ""), "SOMETIMES"),
        (BOLUS.format('" K = 2*K', ""), "line 7: verbatim"),
        (BOLUS.format("", '" HH(1,1) = 2'), "verbatim"),
        (BOLUS.format("", '" Z = MINE(F)'), "verbatim"),
        (BOLUS.format("", "") + "\n$TABLE ID\nINCLUDE more.txt", "INCLUDE"),
        (BOLUS.format("", "") + "\n$ABBR NEWER", "NEWER"),
        (BOLUS.format("", "") + "\n$EST NEWER=1", "NEWER"),
        (BOLUS.format("", "") + "\n$EST FNLETA=2", "FNLETA"),
        (BOLUS.format("", "") + "*F\n$EST METH=0 INTER", "METHOD=0 INTERACTION"),
    ],
)
def test_what_is_not_followed_is_refused(code, message):
    with pytest.raises(bw.InputError, match=message):
        model(code, "TIME AMT DV")


def test_a_value_that_nonmem_would_take_from_another_subject_gets_a_warning():
    def notes(start):
        code = f"$PRED\n{start}\nIF (X.GT.0) LAST = X\nY = THETA(1)*LAST + EPS(1)"
        return " ".join(bw.bootstrap(memory_file("1 3 0\n2 0 0\n2 4 0"), model(code, "X DV")).summary()["notes"])

    assert "LAST (run.mod, line 6) is used at" in notes("") and "LAST" not in notes("IF (NEWIND.NE.2) LAST = 0")
    with pytest.raises(bw.InputError, match="first subject alone"):
        fitted(memory_file("1 0\n2 0"), model("$PRED\nIF (NEWIND.EQ.0) C = 2\nY = THETA(1)*C + EPS(1)", "DV"))


@pytest.mark.parametrize("omega", ["", "$OMEGA 0 FIX"])
def test_a_likelihood_with_no_random_effect_needs_no_method(omega):
    fit = run("$PRED\nY = THETA(1)**DV*EXP(-THETA(1))", "DV", "1;4;2", f"$THETA (0,1)\n{omega}\n$EST METHOD=0 LIKE")
    assert fit.found.estimates["THETA1"] == approx(7 / 3, rel=1e-4)
    assert fit.fit["ofv"] == approx(14 - 14 * np.log(7 / 3))


@pytest.mark.parametrize("option", ['IGNORE="', "IGNORE='\"'", 'IGN=" IGNORE=(X.EQ."9")', "IGNORE='"])
def test_a_quotation_mark_can_be_what_ignore_names(option):
    data = memory_file(("'" if option.endswith("='") else '"') + 'ID","X","DV"\n1,2,0\n1,3,0\n')
    found = fitted(data, model("$PRED\nY = THETA(1)*X + EPS(1)", "X DV", data=option))
    assert found.diagnostics.predictions.PRED.tolist() == [2, 3]


@pytest.mark.parametrize("option", ["SUBROUTINES=D", "SUBROUTINES=DOUBLE", "SUB=DP", "SUBROUTINES D", "DP"])
def test_double_precision_is_no_subroutine_of_the_users(option):
    code = BOLUS.format("", "").replace("ADVAN1", f"ADVAN1 {option}")
    assert predicted(code, "TIME AMT DV", "0 10 0;1 0 0") == approx([10 * np.exp(-0.1)])
    assert predicted(f"$SUB {option}\n$PRED\nY = THETA(1) + EPS(1)", "DV", "0") == [1]
    with pytest.raises(bw.InputError, match="subroutine of your own"):
        model(code.replace(option, "SUBROUTINES=mine.f90"), "TIME AMT DV")


@pytest.mark.parametrize(
    "options, said",
    [
        ("ADVAN6 TOL=3", True),
        ("ADVAN13 TOL 4", True),
        ("ADVAN6 TOL3", True),
        ("ADVAN9\n$TOL NRD(1)=3", True),
        ("ADVAN13 TOL=6 ATOL=3", False),
    ],
)
def test_a_loose_tolerance_is_noted(options, said):
    code = f"$SUB {options}\n$MODEL COMP=(BODY)\n$PK\nK = THETA(1)\n$DES\nDADT(1) = -K*A(1)\n$ERROR\nY = F + EPS(1)"
    result = bw.bootstrap(memory_file("1 0 10 0\n1 1 0 3"), model(code, "TIME AMT DV"), replicates=0)
    assert ("TOL=9" in str(result)) == said
