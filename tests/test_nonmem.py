import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, fitted, memory_file
from pytest import approx
from scipy import stats
from slow_pk import amounts_by_scipy

import bootwise as bw

TEXT = (EXAMPLES / "theophylline.mod").read_text()
DATA = EXAMPLES / "theophylline.csv"


def stream(text, **options):
    return bw.PKModel(memory_file(text, "run.mod"), **options)


def changed(*pairs):
    text = TEXT
    for old, new in zip(pairs[::2], pairs[1::2]):
        assert old in text
        text = text.replace(old, new)
    return text


def objective(text, data=DATA):
    return fitted(data, stream(text, evaluate=True)).fit["ofv"]


def predictions(code, columns, rows):
    text = f"$PROB\n$INPUT {columns}\n$DATA x\n{code}\n$THETA 1\n$SIGMA 1\n$EST MAXEVAL=0"
    return fitted(memory_file(rows), stream(text)).diagnostics.predictions.PRED.tolist()


def test_a_stream_gives_the_result_of_the_same_model_file(theophylline):
    result = bw.bootstrap(None, bw.PKModel.read(EXAMPLES / "theophylline.mod"), replicates=199, seed=1)
    ours, theirs = result.replicates, theophylline.replicates
    assert ours.ofv.tolist() == approx(theirs.ofv.tolist(), abs=1e-4)
    assert ours["SIGMA(1,1)"].tolist() == approx((theirs.add_sd**2).tolist(), rel=1e-3)
    assert result.summary()["estimates"]["THETA2"]["label"] == "TVCL"


DES = "$MODEL COMP=(GUT DEFDOSE) COMP(CENTRAL)\n$DES\nDADT(1)=-KA*A(GUT)\nDADT(2)=KA*A(1)-CL/V*A(2)\n$ERROR"
SAME_MEANING = {
    "lower case and CRLF": TEXT.lower().replace("\n", "\r\n"),
    "abbreviations": changed(
        "$SUBROUTINES ADVAN2 TRANS2",
        "$SUB\tADVAN=ADVAN2,TRANS=TRANS2",
        "$ESTIMATION METHOD=1 INTERACTION",
        "$EST METH=COND INTER SIG=3 NOABORT",
    ),
    "code on the record's line": changed("$ERROR\n", "$ERR "),
    "continuation": changed("THETA(2) * EXP", "THETA(2) * &  ; and\n  DEXP"),
    "mu referencing": changed("KA = THETA(1) * EXP(ETA(1))", "MU_1 = LOG(THETA(1))\nKA = EXP(MU_1 + ETA(1))"),
    "blocks": changed(
        "S2 = V", "IF (WT.GT.1.D3.OR.WT<1.) THEN\nS2=0\nELSE IF (.NOT.WT/=0) THEN\nS2=1\nELSE\nS2=V\nEND IF"
    ),
    "two one-line IFs": changed("S2 = V", "IF (WT.LT.70) S2 = V\nIF (WT.GE.70) S2 = V"),
    "table-only code": changed(
        "Y = F", "X = MYFUNC(F) + OMEGA(1,1)\nWRITE (50,*) X\nIF (ICALL.EQ.4) THEN\nCALL RANDOM(2,R)\nENDIF\nY = F"
    ),
    "second problem": TEXT + "$TABLE ID X FILE=t\n$PROBLEM again\n$SIMULATION (1)",
    "replace": changed("$PK", "$ABBR REPLACE THETA(KA,CL)=THETA(1 TO 2)\n$PK", "THETA(2) *", "THETA(CL) *"),
    "standard deviations": changed("$OMEGA 0.6 ", "$OMEGA (0.7745966692414834 SD) "),
    "a diagonal block": changed("0.3       ; IIV CL\n$OMEGA", "BLOCK(2) 0.3 0"),
    "an effect fixed at zero": changed("S2 = V", "S2 = V*EXP(ETA(4))", "$SIGMA", "$OMEGA 0 FIX\n$SIGMA"),
    "ADVAN5": changed("ADVAN2 TRANS2", "ADVAN5\n$MODEL COMP=DEPOT COMP=CENTRAL", "S2 = V", "S2=V\nK1T2=KA\nK20=CL/V"),
    "ADVAN13": changed("ADVAN2 TRANS2", "ADVAN13 TOL=9", "$ERROR", DES),
    "two EPS": changed("EPS(1)", "EPS(1) + ERR(2)", "$SIGMA 0.5", "$SIGMA BLOCK(2) 0.2 0.05 0.2"),
    "named values": changed("$THETA (0, 2.7)", "$THETA TVC=(0, 2.7)", "THETA(2)", "THETA(TVC)"),
    "a synonym": changed("TIME AMT DV", "TIME DOSE=AMT CONC = DV"),
}


@pytest.mark.parametrize("form", SAME_MEANING)
def test_other_ways_to_write_a_stream_give_its_objective(form):
    assert objective(SAME_MEANING[form]) == approx(objective(TEXT), abs=1e-7)


def test_initial_values_in_every_form():
    values = """$THETA (0,1.5,1E6) (0 2.7)x2 (-INF,,INF)x0 (1,,3) (4 FIX) 5 FIXED
    $OMEGA BLOCK(2) CORRELATION 4 0.5 9\n$OMEGA BLOCK(2) SAME(2)\n$OMEGA BLOCK(2) VALUES(0.3,0.1) FIX\n$SIGMA 1"""
    model = stream(TEXT[: TEXT.index("$THETA")] + values).form
    assert [(p.start, p.fixed) for p in model.parameters] == [(1.5, 0), (2.7, 0), (2.7, 0), (2, 0), (4, 1), (5, 1)]
    assert [block.start.tolist() for block in model.omega] == [[[4, 3], [3, 9]], [[0.3, 0.1], [0.1, 0.3]]]
    assert (len(model.omega[0].effects), model.omega[1].fixed, model.parameters[0].upper) == (3, True, np.inf)


TWO, THREE = np.array([[-0.8, 0.2], [0.5, -0.2]]), np.array([[-1.2, 0.2, 0.05], [0.5, -0.2, 0], [0.4, 0, -0.05]])
RATES2, RATES3 = (np.sort(-np.linalg.eigvals(matrix).real)[::-1] for matrix in (TWO, THREE))


@pytest.mark.parametrize(
    "advan, matrix, values",
    [
        ("3 TRANS1", TWO, {"K": 0.3, "K12": 0.5, "K21": 0.2}),
        ("3 TRANS3", TWO, {"CL": 3, "V": 10, "Q": 5, "VSS": 35}),
        ("3 TRANS4", TWO, {"CL": 3, "V1": 10, "Q": 5, "V2": 25}),
        ("3 TRANS5", TWO, {"ALPHA": RATES2[0], "BETA": RATES2[1], "AOB": (RATES2[0] - 0.2) / (0.2 - RATES2[1])}),
        ("4 TRANS6", TWO, {"ALPHA": RATES2[0], "BETA": RATES2[1], "K32": 0.2, "KA": 1}),
        ("11 TRANS1", THREE, {"K": 0.3, "K12": 0.5, "K21": 0.2, "K13": 0.4, "K31": 0.05}),
        ("11 TRANS6", THREE, dict(zip(["ALPHA", "BETA", "GAMMA"], RATES3), K21=0.2, K31=0.05)),
        ("12 TRANS4", THREE, {"CL": 3, "V2": 10, "Q3": 5, "V3": 25, "Q4": 4, "V4": 80, "KA": 1}),
        ("10", [[-0.3]], {"VM": 3e8, "KM": 1e9}),
    ],
)
def test_the_library_models_equal_scipy(advan, matrix, values):
    code = (
        f"$SUB ADVAN{advan}\n$PK\n"
        + "\n".join(f"{k} = {v}" for k, v in values.items())
        + "\n$ERROR\nY = THETA(1)*F + EPS(1)"
    )
    central = 1 + ("KA" in values)
    found = predictions(code, "ID TIME AMT DV CMT", f"1,0,10,.,{central}\n1,1,.,1,0\n1,9,.,1,0")
    assert found == approx(
        amounts_by_scipy(lambda t, x: matrix @ x, len(matrix), [(0, 0, 10, 0)], [1, 9])[:, 0], rel=1e-5
    )


def test_a_urine_collection_uses_the_output_compartment():
    code = "$SUB ADVAN1\n$PK\nK = THETA(1)/10\nF0 = 0.5\nS2 = 2\n$ERROR\nY = F + EPS(1)"
    rows = "1 0 100 0 1 1\n1 1 0 0 2 2\n1 3 0 1 0 -2\n1 3 0 1 0 1"
    assert predictions(code, "ID TIME AMT DV EVID CMT", rows) == approx(
        [25 * (np.exp(-0.1) - np.exp(-0.3)), 100 * np.exp(-0.3)]
    )


def test_a_variable_keeps_its_value_unless_it_is_random():
    code = "$PRED\nIF (NEWIND.NE.2) N = 0\nN = N + 1\nIF (X.GT.0) LAST = X\nIF (X.GT.0) R = 100 + ETA(1)\n"
    code += "Y = THETA(1)*(10*LAST + N + R) + EPS(1)\n$OMEGA 1"
    assert predictions(code, "ID X DV", "1 3 0\n1 0 0\n1 5 0\n2 1 0") == [131, 32, 153, 111]


def test_a_likelihood_of_the_users_own():
    text = "$PROB\n$INPUT ID DV\n$DATA x\n$PRED\nL = THETA(1)\nY = -2*(DV*LOG(L) - L - GAMLN(DV + 1))\n"
    text += "$THETA (0,1)\n$EST METH=1 LAPLACE -2LL"
    fit = fitted(memory_file("1 2\n1 0\n2 5\n3 3"), stream(text))
    assert (fit.estimates[0].value, fit.fit["ofv"]) == (
        approx(2.5, rel=1e-3),
        approx(-2 * stats.poisson(2.5).logpmf([2, 0, 5, 3]).sum()),
    )


@pytest.mark.parametrize(
    "options, kept",
    [
        ("IGNORE=@", [1, 2, 300, 0, 5]),
        ("IGN=I IGNORE=(FLAG.EQ.1)", [2, 300, 0, 5]),
        ("IGNORE='I' IGNORE=(FLAG.EQN.1,NOTE=bad)", [0, 5]),
        ("IGNORE @ ACCEPT=(X.GT.2 X<1)", [300, 0, 5]),
        ("IGNORE=@ RECORDS=2", [1, 2]),
    ],
)
def test_the_rules_for_data_files(options, kept):
    rows = "ID,X,FLAG,NOTE,DV\n# remark\n1,1,1,ok,0,surplus\n1\t2\t1.0\tok\t0\n\n 2  3D2 , 0 bad 0\n2,,0,ok\n1,5,0,ok,."
    text = (
        f"$PROB\n$INPUT ID X FLAG NOTE=DROP DV\n$DATA x {options}\n$PRED\nY = THETA(1)*X + EPS(1)\n$THETA 1\n$SIGMA 1"
    )
    result = bw.bootstrap(memory_file(rows), stream(text, evaluate=True))
    assert result.analysis.fitted.diagnostics.predictions.PRED.tolist() == kept
    if options == "IGNORE=@":
        assert result.summary()["provenance"]["unit_order"] == ["1", "2", "1#2"]
        assert "X is empty in 1 row" in result.summary()["notes"][0]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("$PK", "$PRIOR TNPRI\n$PK", r"line 7: TNPRI in \$PRIOR"),
        ("$PK", "$MIX\n$PK", r"\$MIX"),
        ("$SIGMA", "$THETAP 1\n$SIGMA", r"\$THETAP"),
        ("$COVARIANCE", "$SIM (1)", r"\$SIM"),
        ("S2 = V", '"  S2 = V', "line 11: verbatim"),
        ("TRANS2", "TRANS2 OTHER=mine.f90", "OTHER"),
        ("EVID WT", "EVID CONT", "CONT"),
        ("METHOD=1", "METHOD=BAYES", "BAYES.*--method imp"),
        ("INTERACTION", "CENTERING", "CENTERING"),
        ("S2 = V", "S2 = V * FUNCA(V)", "FUNCA"),
        ("S2 = V", "S2 = V * (1 + MPAST(1))", "MPAST"),
        ("S2 = V", "S2 = VV", "VV is not in"),
        ("S2 = V", "S2 = V\nDO WHILE (S2.LT.9)\nS2 = 2*S2\nENDDO", "DO WHILE"),
        ("S2 = V", "CALL MINE(S2)", "CALL MINE"),
        ("ETA(3))", "ETA(4))", r"ETA\(4\) is not declared"),
        ("V  = ", "VOL = ", "needs V"),
    ],
)
def test_what_is_not_supported_is_refused_by_name_and_line(old, new, message):
    with pytest.raises(bw.InputError, match=message):
        stream(changed(old, new))


@pytest.mark.parametrize("ofv, warned", [(116.803, False), (120, True)])
def test_nonmems_output_gives_the_starts_and_a_cross_check(cli, ofv, warned):
    shutil.copy(DATA, "THEOPHYLLINE.CSV")
    Path("run1.MOD").write_text(changed("theophylline.csv", r"C:\old\place\theophylline.csv"))
    header = "ITERATION THETA1 THETA2 THETA3 SIGMA(1,1) OMEGA(1,1) OMEGA(2,2) OMEGA(3,3) OBJ"
    row = f"-1000000000 1.5902 2.7516 31.809 0.48219 0.4024 0.0691 0.01916 {ofv}"
    Path("run1.ext").write_text(
        f"TABLE NO. 1: First Order Conditional Estimation: Problem=1 Subproblem=0\n{header}\n{row}\n"
    )
    done = cli("pk", "run1.MOD", "--evaluate", "--no-report")
    assert "objective 116.803, not fitted" in done.out and ("WARNING" in done.out) == warned


def test_psns_files_are_written_and_its_draws_can_be_used_again(cli):
    words = ("pk", EXAMPLES / "theophylline.mod", "--no-report")
    cli(*words, "-B", 5, "--out", "a")
    cli(*words, "--resamples", "a/included_individuals1.csv", "--out", "b")
    raw, ours = pd.read_csv("a/raw_results_theophylline.csv"), pd.read_csv("b/replicates.csv")
    assert list(raw.columns[19:27]) == ["ofv", "TVKA", "TVCL", "TVV", "IIV KA", "IIV CL", "IIV V", "ADDITIVE"]
    assert raw.model.tolist() == list(range(6)) and raw.TVCL[1:].tolist() == ours.THETA2.tolist()
    assert raw.seTVCL.notna().tolist() == [True] + [False] * 5


def test_a_mutated_stream_ends_in_a_model_or_an_input_error():
    rng = np.random.default_rng(1)
    seeds = [re.findall(r"\w+|\s+|.", text) for text in SAME_MEANING.values()]
    words = sorted(
        {word for tokens in seeds for word in tokens} | {"999999999", "1E999", "(" * 900, '"', "x", "\0", "²", "SAME"}
    )
    accepted = 0
    for _ in range(1500):
        tokens = list(seeds[rng.integers(len(seeds))])
        for at in rng.integers(len(tokens), size=rng.integers(1, 4)):
            tokens[at : at + rng.integers(3)] = [words[i] for i in rng.integers(len(words), size=rng.integers(3))]
        try:
            accepted += bool(stream("".join(tokens)).form.roots())
        except bw.InputError:
            continue
    assert 200 < accepted < 1300
