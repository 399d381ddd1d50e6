"""Covariate relations: their forms, the text that holds them, and PsN's .scm files."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, fitted, memory_file
from pytest import approx
from scipy.special import logit

import bootwise as bw
from bootwise.core.errors import InputError
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node
from bootwise.nlme.formats.relations import relation_of, with_data, with_relations
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import eta, theta
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.pk.selection.covariates.scm import read_scm
from bootwise.report.notes import all_worded
from bootwise.tables.source import Source

WEIGHTS = np.array([40, 40, 50, 70, 80, 80, 110, 110.0])
"""Two rows for each subject, whose medians are 40, 60, 80 and 110."""
FACTORS = {
    "linear": lambda x, a, b: 1 + a * (x - 70),
    "hockey-stick": lambda x, a, b: 1 + np.where(x <= 70, a, b) * (x - 70),
    "power": lambda x, a, b: (x / 70) ** a,
    "exponential": lambda x, a, b: np.exp(a * (x - 70)),
}
SEX = np.array([0, 0, 1, 1, 1, 1, 1, 1])


def stream(code="CL = THETA(1)*EXP(ETA(1))\nY = CL + EPS(1)", columns="WT SEX"):
    return ModelText.of(
        f"$PROB x\n$INPUT ID DV {columns}\n$DATA d.csv IGNORE=@\n$PRED {code}\n$THETA 2 ; first\n$OMEGA 1\n$SIGMA 1\n"
    )


def model_file(equations="cl = tvcl * exp(eta)\nDV ~ normal(cl, 1)"):
    return ModelText.of(f"model = '''\n{equations}\n'''\n[parameters]\ntvcl = 2 # first\n[random]\neta = 1\n")


def records_of(text, **columns):
    data = pd.DataFrame({"ID": np.repeat([1, 2, 3, 4], 2), "DV": 1.0, "WT": WEIGHTS, "SEX": SEX} | columns)
    source = Source(memory_file(data.to_csv(index=False)))
    return text.records(text.select(source, None, list(data)).table)


def predicted(text, relations, values, **columns):
    """The typical prediction, with these values for the new parameters."""
    related = with_relations(text, relations).text
    known = {theta(i): value for i, value in enumerate([2, *values])} | {eta(0): 0.0, Node("carried", value=0): 0}
    return evaluate(related.model.observation.mean, records_of(related, **columns), known)


both_formats = pytest.mark.parametrize("text", [stream(), model_file()], ids=["stream", "model file"])


@both_formats
@pytest.mark.parametrize("form", FACTORS)
def test_each_form_is_its_formula_and_a_missing_value_has_the_factor_one(text, form):
    for weights in WEIGHTS, np.array([40, np.nan, 50, 70, -99, 80, 110, 110]):
        relation = relation_of(text, records_of(text, WT=weights), "cl", "wt", form)
        assert (relation.centre, relation.extent, relation.df) == (70, (40, 110), 1 + (form == "hockey-stick"))
        expected = 2 * FACTORS[form](np.where(weights > 0, weights, 70), 0.01, -0.02)
        assert predicted(text, [relation], [0.01, -0.02], WT=weights) == approx(expected)
    assert all_worded(relation.notes) == ["WT is missing in 2 rows of 2 subjects, where its factor is 1."]
    assert {pickle.loads(pickle.dumps(relation))} == {relation}


@pytest.mark.parametrize("form", FACTORS)
def test_a_factor_starts_near_one_and_stays_positive_in_any_unit(form):
    rng, text = np.random.default_rng(1), model_file()
    for scale in 1e-5, 1, 1e7:
        weights = scale * rng.lognormal(size=8)
        relation = relation_of(text, records_of(text, WT=weights), "cl", "WT", form)
        starts, *bounds = zip(*((p.start, p.lower, p.upper) for p in relation.parameters))
        assert predicted(text, [relation], starts, WT=weights) == approx(2, rel=0.01)
        for values in bounds if form != "power" else ():
            assert predicted(text, [relation], values, WT=weights).min() > 0


@both_formats
def test_the_reference_level_is_the_one_that_most_subjects_have(text):
    levels = [3, 3, 1, 2, 2, -99, np.nan, 2]
    relation = relation_of(text, records_of(text, SEX=levels), "CL", "SEX", "linear", categorical=True)
    assert relation.centre == 2 and [p.name[2:] for p in relation.parameters] == ["~SEX[1]", "~SEX[3]"]
    assert predicted(text, [relation], [0.5, 1], SEX=levels) == approx([4, 4, 3, 2, 2, 2, 2, 2])


@both_formats
def test_an_additive_relation_adds_and_a_reference_is_where_it_adds_nothing(text):
    records = records_of(text)
    weight = relation_of(text, records, "CL", "WT", "additive", reference="50")
    sex = relation_of(text, records, "CL", "SEX", "additive", categorical=True, reference="0")
    assert predicted(text, [weight, sex], [0.1, -3]) == approx(2 + 0.1 * (WEIGHTS - 50) - 3 * SEX)
    power = relation_of(text, records, "CL", "WT", reference="100")
    assert predicted(text, [power], [0.75]) == approx(2 * (WEIGHTS / 100) ** 0.75)
    for column, form, reference, message in [
        ("WT", "power", "0", "above 0"),
        ("WT", "linear", "heavy", "not a number"),
        ("SEX", "categorical", "2", "Give one of 0, 1"),
        ("WT", "logit", None, "starts at 2"),
    ]:
        with pytest.raises(InputError, match=message):
            relation_of(text, records, "CL", column, form, reference=reference)


@pytest.mark.parametrize(
    "text", [stream("P = THETA(1)/8\nY = P + ETA(1) + EPS(1)"), model_file("p = tvcl / 8\nDV ~ normal(p + eta, 1)")]
)
def test_a_logit_relation_is_linear_in_the_log_odds(text):
    relation = relation_of(text, records_of(text), "P", "WT", "logit")
    assert logit(predicted(text, [relation], [0.05])) == approx(logit(0.25) + 0.05 * (WEIGHTS - 70))


def test_labels_stay_text_in_a_model_file():
    text, columns = model_file(), {"my arm": ["z", "z", 'a"""#\\', "b') + (", "z", None, "NA", "z"]}
    relation = relation_of(text, records_of(text, **columns), "cl", "my arm")
    assert predicted(text, [relation], [0.5, 1], **columns) == approx([2, 2, 3, 4, 2, 2, 2, 2])
    assert relation.notes[0]["rows"] == 2


def test_the_default_form_is_power_only_for_a_positive_column():
    records = records_of(stream())
    assert [relation_of(stream(), records, "CL", column).form for column in ("WT", "SEX")] == ["power", "exponential"]


def test_an_empty_cell_is_zero_only_in_a_streams_flag():
    flag = np.where(SEX, 1, np.nan)
    relation = relation_of(stream(), records_of(stream(), SEX=flag), "CL", "SEX", "categorical")
    assert relation.levels == (0,) and "count as 0" in all_worded(relation.notes)[0]


@pytest.mark.parametrize(
    "code",
    [
        "TVCL = THETA(1)\nMU_1 = LOG(TVCL)\nCL = EXP(MU_1 + ETA(1))\nY = CL + EPS(1)",
        "TVCL = THETA(1)\nY = TVCL + EPS(1)",
        "CL = THETA(1) + & ; goes on\n\n  SEX\nY = CL + EPS(1)",
        "IF (SEX.EQ.0) CL = THETA(1)\nIF (SEX.EQ.1) CL = 3\nY = CL + EPS(1)",
        "CL = THETA(1)\nIF (SEX.EQ.1) CL = CL + 1\nIF (CL.LT.2.5) CL = 2.5\nY = CL + EPS(1)",
        "IF (SEX.EQ.0) THEN\nCL = THETA(1)\nELSE\nCL = 3\nENDIF\nCL = CL + 1\nY = CL + EPS(1)",
        "IF (SEX.EQ.0) THEN\nCL = THETA(1)\nK = CL/2\nELSE\nCL = 3\nK = CL\nENDIF\nY = K + EPS(1)",
        "CL = THETA(1)\nK = CL\nCL = 3*CL\nCL_BY_WT = 7\nY = CL_BY_WT*K + CL + EPS(1)",
        "cl = tvcl * exp(eta) + ( # goes on\n  SEX)\n# next\ncl = cl + 1\nDV ~ normal(cl, 1)",
        "cl = tvcl * exp(eta)\ncl_wt = 7 * cl\ncl = 3 * cl\nDV ~ normal(cl + cl_wt, 1)",
    ],
)
def test_every_use_of_the_variable_is_multiplied_once(code):
    text = stream(code) if "EPS" in code else model_file(code)
    relation = relation_of(text, records_of(text), "CL", "WT", "power")
    assert predicted(text, [relation], [0.75]) == approx(predicted(text, [], []) * (WEIGHTS / 70) ** 0.75)


def test_a_value_kept_between_records_is_not_multiplied_again():
    text = stream("IF (NEWIND.LT.2) CL = THETA(1)\nY = CL + ETA(1) + EPS(1)")
    related = with_relations(text, [relation_of(text, records_of(text), "CL", "WT", "power")])
    model = bw.PKModel(related.text.file, start={"THETA2": 1}, evaluate=True)
    data = pd.DataFrame({"ID": [1, 1, 1], "DV": 1.0, "WT": 140, "SEX": 0})
    assert fitted(data, model).diagnostics.predictions.PRED.to_numpy() == approx(4)


def test_a_parameter_or_a_typical_value_can_be_named():
    text = model_file("DV ~ normal(tvcl + eta + 1, 1) # tvcl stays")
    relation = relation_of(text, records_of(text), "tvcl", "WT")
    assert predicted(text, [relation], [1]) == approx(2 * WEIGHTS / 70 + 1)
    assert "# tvcl stays" in with_relations(text, [relation]).text.file.text()
    text = stream("TVCL = THETA(1)\nCL = TVCL + 1\nY = CL + EPS(1)")
    for typical, expected in (True, 2 * WEIGHTS / 70 + 1), (False, 3 * WEIGHTS / 70):
        relation = relation_of(text, records_of(text), "CL", "WT", typical=typical)
        assert predicted(text, [relation], [1]) == approx(expected)


@pytest.mark.parametrize("columns", ["WT=DROP SEX", "SKIP=WT SEX", "KG=WT SEX"])
def test_a_dropped_column_or_a_synonym_can_be_tested(columns):
    text = stream(columns=columns)
    assert predicted(text, [relation_of(text, records_of(text), "CL", "WT")], [1]) == approx(2 * WEIGHTS / 70)


@pytest.mark.parametrize(
    "text, asked, columns, message",
    [
        (stream(), ("CLL", "WT"), {}, "Did you mean 'CL'"),
        (stream(), ("CL", "WGT"), {}, "no column 'WGT'"),
        (stream(), ("CL", "DV"), {}, "cannot be a covariate"),
        (stream(), ("CL", "WT", "cubic"), {}, "not a form"),
        (stream(), ("CL", "SEX", "power"), {}, "line 2: SEX is 0"),
        (stream(), ("CL", "SEX", "hockey-stick"), {}, "no value above"),
        (stream(), ("CL", "WT"), {"WT": [70] * 7 + [-99]}, "70 in every row"),
        (stream(), ("CL", "WT"), {"WT": ["NA", *WEIGHTS[1:]]}, "only numbers"),
        (stream(), ("CL", "SEX"), {"SEX": [np.nan, *SEX[1:]]}, "reads both as 0"),
        (stream("CL = THETA(1)\nCOPY = CL\nY = CL + EPS(1)"), ("COPY", "WT"), {}, "No prediction depends"),
        (stream("CL = THETA(1)\nK = CL\nCL = CL + 1\nY = CL*K + EPS(1)"), ("CL", "WT"), {}, "no one place"),
        (model_file("cl = tvcl + eta\nhalf = cl / 2\nDV ~ normal(cl, 1)"), ("half", "WT"), {}, "No prediction"),
        (model_file(), ("cl", "WT"), {"WT": ["70kg", *WEIGHTS[1:]]}, "not a number"),
        (model_file(), ("cl", "SEX"), {"SEX": ["a"] * 7 + ["b\nc"]}, "line break"),
    ],
)
def test_a_relation_that_cannot_be_fitted_is_refused(text, asked, columns, message):
    with pytest.raises(InputError, match=message):
        relation_of(text, records_of(text, **columns), *asked)


def test_a_missing_value_is_refused_wherever_the_model_still_reads_it():
    text = model_file("cl = tvcl * (70 if missing(WT) else WT) + eta\nDV ~ normal(cl + WT, 1)")
    with pytest.raises(InputError, match="WT is missing"):
        records_of(text, WT=[np.nan, *WEIGHTS[1:]])


@both_formats
def test_a_missing_code_is_not_lent_to_simulated_subjects(text):
    weights = [-99, -99, *WEIGHTS[2:]]
    related = with_relations(text, [relation_of(text, records_of(text, WT=weights), "CL", "WT")]).text
    assert min(StudyCovariates(related.model, records_of(related, WT=weights)).extremes("WT")) >= 50


@both_formats
def test_the_final_text_keeps_its_comments_and_names_its_data(text):
    related = with_relations(text, [relation_of(text, records_of(text), "CL", "WT")])
    (own,) = related.names.values()
    written = related.text.written(related.text.model.starting_at({own: 0.75}))
    final = with_data(ModelText.of(written), "inputs/my data.csv")
    assert final.model.parameters[1].start == 0.75 and final.model.parameters[1].label.upper() == "CL~WT"
    assert final.data_path.as_posix() == "inputs/my data.csv" and " first\n" in final.file.text()


def test_new_values_in_a_stream_stand_beside_their_whole_comments():
    values = "$THETA ; all\n1 ; 1 ; CL (L/h) ; from the first study\n; between\n2 ; V\n"
    values += "$OMEGA BLOCK(2) ; both\n1 ; a\n0.1 1 ; b"
    text = ModelText.of(stream().file.text().replace("$THETA 2 ; first\n$OMEGA 1", values))
    written = text.written(text.model.starting_at({"THETA1": 3, "OMEGA(1,1)": 2}))
    assert re.findall(";.*", written) == re.findall(";.*", values)
    assert "3.0 ; 1 ; CL" in written and "2.0 ; a" in written


def test_linear_relations_reach_the_objective_in_a_log_of_psn():
    text = ModelText.of(
        "$PROB pheno\n$INPUT ID TIME AMT WGT APGR DV\n$DATA d.csv IGNORE=@\n$SUBROUTINES ADVAN1 TRANS2\n$PK\n"
        "CL = THETA(1)*EXP(ETA(1))\nV = THETA(2)*EXP(ETA(2))\nS1 = V\n$ERROR\nY = F + EPS(1)\n"
        "$THETA (0,0.01) (0,1)\n$OMEGA 0.3 0.3\n$SIGMA 4\n$ESTIMATION METHOD=CONDITIONAL\n"
    )
    data = pd.read_csv(EXAMPLES / "phenobarbital.csv", na_values=".")[["ID", "TIME", "AMT", "WT", "APGR", "DV"]]
    records = text.records(text.select(Source(data)).table)
    relations = [relation_of(text, records, variable, "WGT", "linear") for variable in ("CL", "V")]
    model = bw.PKModel(with_relations(text, relations).text.file)
    assert model.fitted(model.problem(records.table)).ofv == approx(590.060, abs=0.01)


SCM = """; a search
model = runs\\base.mod
search_direction=both
p_value=0.1
p_backward=0.001 ; strict
threads=4
linearize=0
continuous_covariates=WT,\\
  AGE
categorical_covariates=SEX
[test_relations]
CL,V=WT,SEX
[valid_states]
continuous=1,5,3
[included_relations]
CL=WT-5,SEX
V=WT-1
[code]
[lower_bounds]
CL:WT-5=0.5
*:*-5=-2
[upper_bounds]
*:WT-3=1/(median-minimum),2
"""


def test_a_scm_file_is_followed():
    scm = read_scm(memory_file(SCM, "here/search.scm"))
    assert scm.model.as_posix() == "here/runs/base.mod"
    assert list(scm.states) == [("CL", "WT"), ("CL", "SEX"), ("V", "WT"), ("V", "SEX")]
    assert (scm.direction, scm.p_forward, scm.p_backward, scm.parallel_states) == ("both", 0.1, 0.001, False)
    assert scm.states["V", "WT"] == ("power", "hockey-stick") and scm.states["V", "SEX"] == ("categorical",)
    assert scm.included == {("CL", "WT"): "power", ("CL", "SEX"): "categorical"}
    records = records_of(stream())
    (power,) = scm.relation(stream(), records, "CL", "WT", "power").parameters
    assert power.lower == 0.5 < power.start
    assert [p.upper for p in scm.relation(stream(), records, "CL", "WT", "hockey-stick").parameters] == [1 / 30, 2]
    assert replace(scm, missing_data_token=110).relation(stream(), records, "CL", "WT", "linear").centre == 60


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("[code]", "[code]\nCL:WT-2=CLWT=1", r"line 19: \[code\]"),
        ("[code]", "[ofv_backward]\n1=10", "ofv_backward"),
        ("[code]", "p_forward=0.1", "above the first section"),
        ("linearize=0", "linearize=1\nlogit=CL", "(?s)linearize.*logit"),
        ("threads=4", "gof=ofv", "gof"),
        ("threads=4", "max_steps=1", "max_steps"),
        ("threads=4", "time_varying=WT", "time_varying"),
        ("threads=4", "p_forwards=0.1", "Did you mean 'p_forward'"),
        ("threads=4", "p_value=0.2", "twice"),
        ("p_value=0.1", "p_value=5", "from 0 to 1"),
        ("1,5,3", "1,5,6", "states"),
        ("CL=WT-5", "CL=WT-4", "valid_states"),
        ("CL,V=WT,SEX", "CL,V=WT,SEX,HT", "HT is in neither"),
        ("median-", "mean-", "'mean' is not supported"),
    ],
)
def test_what_a_scm_file_asks_beyond_that_is_refused_by_name(old, new, message):
    with pytest.raises(InputError, match=message):
        read_scm(memory_file(SCM.replace(old, new), "search.scm"))
