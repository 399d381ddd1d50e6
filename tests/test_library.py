"""The mixed-effects library on its own: fits, edits, text and simulation, with no bootstrap."""

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, THEOPHYLLINE, copied, theophylline_data
from pytest import approx

import bootwise as bw
from bootwise.nlme.estimation.fit import fit
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.edits import held_values, values_of
from bootwise.nlme.simulation.simulate import simulate
from bootwise.tables.source import Source

MODEL = bw.PKModel.read(THEOPHYLLINE)
BOLUS = '''
correlated = [["eta_cl", "eta_v"]]  # They share the weight.
model = """
v = tvv * exp(eta_v)
d/dt(x) = -tvcl * exp(eta_cl) / v * x
DV ~ lognormal(x / v, sd)
"""
[parameters]
tvcl = 2  # L/h
tvv = { start = 10, lower = 0 }
sd = 0.1
[random]
eta_cl = 0.09
eta_v = 0.04
'''
STREAM = """$PROBLEM Bolus
$INPUT ID TIME AMT DV
$DATA none IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$PK
CL = THETA(CL) * EXP(ETA(1) + ETA(3) + ETA(4)) ; per hour
V = THETA(2) * EXP(ETA(2))
S1 = V
$ERROR
Y = F + EPS(1)
$THETA CL=(0, 2) (-INF, 10, 99) ; volume
; from the first study
$OMEGA BLOCK(2) SD CORRELATION 0.3 0.5 0.2
$OMEGA BLOCK(1) 0.01 ; occasions
$OMEGA BLOCK(1) SAME
$SIGMA 0.25 FIX
$ESTIMATION METHOD=1
"""


def test_a_fit_has_the_bootstraps_estimates(theophylline):
    found, summary = bw.fit(None, MODEL), theophylline.summary()
    assert found.converged and found.ofv == summary["fit"]["ofv"] and "converged" in repr(found)
    assert found.estimates == theophylline.table().estimate.to_dict()
    assert found.table().se["tvcl"] == approx(summary["estimates"]["tvcl"]["asymptotic"]["se"])
    assert (len(found.predictions), len(found.individuals)) == (132, 12)


def test_weights_count_a_subject_as_copies_do():
    data, ids = theophylline_data(), [1, 1, 1, 2, 4, 5, 5, 7, 8, 10, 11, 12]
    weighted = bw.fit(data, MODEL, weights={i: ids.count(i) for i in range(1, 13)})
    plain = bw.fit(copied(data, ids), MODEL)
    assert weighted.ofv == approx(plain.ofv, abs=1e-3)
    assert weighted.table().to_numpy() == approx(plain.table().to_numpy(), rel=1e-2)
    for wrong, message in (([1] * 11, "12 weights"), ({1: 1}, "ID 2 has no weight"), ([-1] * 12, "0 or more")):
        with pytest.raises(bw.InputError, match=message):
            bw.fit(data, MODEL, weights=wrong)


def test_holding_a_value_one_standard_error_away_raises_the_objective_by_about_one():
    best = bw.fit(None, MODEL)
    index = list(best.estimates).index("tvv")
    error = best.fit.covariance("R")[index, index] ** 0.5
    held, opposite = ({"tvv": best.estimates["tvv"] + side * error} for side in (1, -1))
    by_text, by_library = bw.fit(None, best.model.holding(held)), fit(best.fit.problem, held=held)
    mean_rise = (by_text.ofv + fit(best.fit.problem, held=opposite).ofv) / 2 - best.ofv
    assert mean_rise == approx(1, abs=0.1) and "tvv" not in by_text.estimates
    assert by_library.ofv == approx(by_text.ofv, abs=1e-4)
    assert bw.fit(None, by_text.model.freeing("tvv")).ofv == approx(best.ofv, abs=1e-4)


@pytest.mark.parametrize("text", [BOLUS, STREAM, *(path.read_text() for path in sorted(EXAMPLES.glob("*.[mt]o[dm]*")))])
def test_a_model_is_written_back_with_its_edits_and_its_comments(text):
    model = bw.PKModel.from_text(text)
    assert model.text() == text
    moved = {name: value * 1.1 + 0.001 * name.startswith("cov") for name, value in values_of(model.form).items()}
    moved = {name: value for name, value in moved.items() if name not in held_values(model.form)}
    first = next(iter(moved))
    again = bw.PKModel.from_text(model.starting_at(moved).holding({first: moved[first]}).text())
    assert values_of(again.form) == approx(values_of(model.form) | moved, rel=1e-14)
    assert held_values(again.form).keys() == {first, *held_values(model.form)}
    assert again.form.roots() == model.form.roots()
    assert [p.upper for p in again.form.parameters] == [p.upper for p in model.form.parameters]
    remarks = ("They share", "L/h", "per hour", "volume", "from the first study", "occasions")
    assert [remark in again.text() for remark in remarks] == [remark in text for remark in remarks]


@pytest.mark.parametrize("values, message", [({"tvk": 1}, "no parameter 'tvk'"), ({"var(eta_v)": 1}, "together")])
def test_what_cannot_be_held_is_refused(values, message):
    with pytest.raises(bw.InputError, match=message):
        bw.PKModel.from_text(BOLUS).holding(values)


def test_a_model_from_text_is_saved_with_its_edits(tmp_path):
    model = bw.PKModel.from_text(THEOPHYLLINE.read_text()).holding({"tvka": 1.5})
    folder = bw.bootstrap(theophylline_data(), model, replicates=9, seed=1).save(tmp_path / "run", report=False)
    assert bw.load(folder).analysis.fitted.problem.model.parameters == model.form.parameters


@pytest.mark.parametrize("text, name", [(BOLUS, "tvcl"), (STREAM, "THETA1")])
def test_a_design_with_no_observations_is_simulated_as_theory_says(text, name):
    written, count = ModelText.of(text), 3000
    table = pd.DataFrame({"ID": np.repeat(range(count), 3), "TIME": [0, 0, 5] * count, "AMT": [100, 0, 0] * count})
    found = simulate(written.model, written.design(Source(table)), [{}, {name: 4}], seed=1)
    assert found.rows[:4].tolist() == [1, 2, 4, 5]
    assert found.typical[:, :2] == approx(10 * np.exp([[0, -1], [0, -2]]))
    assert np.log(found.individual[0, ::2]) == approx(np.log(10) - found.effects[0, :, 1])
    assert found.effects[0].std(axis=0)[:2] == approx([0.3, 0.2], rel=0.05)
    errors = (
        np.log(found.responses / found.individual) / 0.1
        if text is BOLUS
        else (found.responses - found.individual) / 0.5
    )
    assert errors.std() == approx(1, rel=0.03)
    assert np.array_equal(
        simulate(written.model, written.design(Source(table)), [{}], 1).responses[0], found.responses[0]
    )
