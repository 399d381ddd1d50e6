"""A simulated subject is dosed and observed as the study's were. The right values are closed forms."""

import _thread
import io
import threading

import numpy as np
import pandas as pd
import pytest
from helpers import memory_file, pk_model, typical_predictions, wait_for
from pytest import approx

import bootwise as bw
from bootwise.compiled import halting

ORAL = """d/dt(depot) = -depot
d/dt(central) = depot - 0.1 * central
conc = central / 20
DV ~ normal(conc, exp(eta))
"""
"""Its clearance is 2, so an area is half of the amount that enters."""
ADVAN2 = "$SUBROUTINES ADVAN2 TRANS2\n$PK\nCL = 2 * EXP(ETA(1))\nV = THETA(1)\nKA = 1\nS2 = V\n"
PLAIN = "$ERROR\nY = F + EPS(1)"
PARALLEL = """$SUBROUTINES ADVAN5
$MODEL COMP=(FAST) COMP=(CENTRAL) COMP=(THIRD)
$PK
K12 = 1
K20 = 0.1 * EXP(ETA(1))
S2 = THETA(1)
"""


def table(header, *subjects):
    """Each subject is its rows, parted by semicolons. There are three copies of each."""
    rows = [f"{k} {row}" for k, own in enumerate(subjects * 3, 1) for row in own.split(";")]
    return pd.read_csv(io.StringIO("\n".join([f"ID {header}", *rows])), sep=r"\s+", na_values=".")


def from_file(equations, data):
    return bw.bootstrap(
        data, pk_model(equations, {"one": "{ start = 1, fixed = true }"}, "eta = 0.1", evaluate=True), replicates=0
    )


def from_stream(code, data):
    text = f"$PROBLEM\n$INPUT {' '.join(data)}\n$DATA none IGNORE=@\n{code}\n$THETA 20\n$OMEGA 0.1\n$SIGMA 1\n"
    return bw.bootstrap(data, bw.PKModel(memory_file(text + "$ESTIMATION METHOD=1 MAXEVAL=0", "m.mod")), replicates=0)


def typical(run, regimen, *of, **options):
    found = run.simulate(regimen, of=list(of), subjects=10, seed=1, **options).table()
    return found.query("summary == 'typical'").estimate.tolist()


def notes(run, regimen, of, **options):
    return " ".join(run.simulate(regimen, of=of, subjects=10, **options).summary()["notes"])


def area(run, regimen, curve="F", end=900, **options):
    (found,) = typical(run, regimen, f"auc({curve}, 0, {end})", **options)
    return found


def test_a_dose_that_the_study_splits_is_given_whole():
    data = table("TIME AMT RATE CMT DV", "0 100 0 1 0; 0 100 -2 2 0; 1 0 0 2 2; 5 0 0 2 3")
    run = from_stream(f"{ADVAN2}F1 = 0.3\nF2 = 0.7\nD2 = 4\n{PLAIN}", data)
    assert [area(run, "100"), area(run, "100 every 12 x 3"), area(run, "100 every 12 ss", end=12)] == approx(
        [50, 150, 50]
    )
    by_one = 30 / 0.9 * (np.exp(-0.1) - np.exp(-1)) + 70 / 4 / 0.1 * (1 - np.exp(-0.1))
    assert typical(run, "100", "at(A(2), 1)") == approx([by_one])
    assert area(run, "100 into 1; 100 into 2") == approx(50)
    assert "leaves out a share" in notes(run, "100 into 1", "at(F, 1)")


@pytest.mark.parametrize("amounts", [(30, 70), (50, 50)])
def test_doses_that_the_data_divide_need_a_part_each(amounts):
    run = from_file(ORAL, table("TIME AMT CMT DV", "0 {} 1 .; 0 {} 2 .; 1 0 2 2".format(*amounts)))
    with pytest.raises(bw.InputError, match="depot.*central at the same time"):
        area(run, "100", "conc")
    assert area(run, "30 into depot; 70 into central", "conc") == approx(50)


def test_a_dose_that_sets_a_baseline_is_given_too():
    data = table("TIME AMT CMT DV", "0 1 3 0; 0 100 1 0; 1 0 2 2; 5 0 3 3")
    run = from_stream(f"{PARALLEL}K30 = 0\nF3 = 7\n{PLAIN}", data)
    assert typical(run, "100", "auc(F, 0, 900)", "at(A(3), 5)") == approx([50, 7])


def test_a_dose_that_cannot_reach_what_is_asked_is_refused():
    data = table("TIME AMT CMT DV", "0 5 3 0; 1 5 3 0; 2 100 1 0; 3 0 2 2; 5 0 3 3")
    with pytest.raises(bw.InputError, match="100 into FAST"):
        area(from_stream(f"{PARALLEL}K30 = 1\n{PLAIN}", data), "100", "A(2)")


def test_a_streams_curve_is_of_an_observed_compartment_and_another_can_be_set():
    code = f"{PARALLEL}K23 = 0.1\nK30 = 1\n$ERROR\nIPRED = A(3)\nIF (CMT.EQ.2) IPRED = A(2)\nY = IPRED + F * EPS(1)"
    run = from_stream(code, table("TIME AMT CMT DV", "0 100 1 0; 1 0 3 2; 1 0 2 3"))
    assert [area(run, "100 every 9 x 2", "IPRED"), area(run, "100", "IPRED", set={"CMT": 3})] == approx([1000, 50])
    assert "CMT is 2 here" in notes(run, "100", "at(IPRED, 1)")


@pytest.mark.parametrize("flag", ["DVID", "FLAG"])
def test_an_endpoints_flag_is_an_observations_and_brings_its_compartment(flag):
    code = f"{PARALLEL}K23 = 0.1\nK30 = 1\n$ERROR\nIPRED = {flag} * F\nY = IPRED + EPS(1)"
    run = from_stream(code, table(f"TIME AMT CMT DV {flag}", "0 100 1 0 0; 1 0 2 2 1; 1 0 3 3 2"))
    assert [area(run, "100", "IPRED"), area(run, "100", "IPRED", set={flag: 2})] == approx([25, 100])


def test_a_compartment_that_is_named_in_the_data_is_named_in_the_simulation():
    equations = ORAL + 'seen = conc if CMT == "central" else 0\nbioavailability(depot) = 0.5 if CMT == "depot" else 9'
    run = from_file(equations, table("TIME AMT CMT DV", "0 100 depot .; 1 0 central 2"))
    assert area(run, "100 every 12 x 2", "seen") == approx(50)


@pytest.mark.parametrize("unit", [1, 60])
def test_time_after_dose_runs_from_each_dose(unit):
    data = table("TIME AMT DV TAD", f"0 100 0 0; 1 0 2 {unit}; 12 100 0 0; 15 0 2 {3 * unit}")
    rising = f"late = TAD / {unit}\nd/dt(c) = -0.02 * late * c\nDV ~ normal(c, exp(eta))"
    run = from_file(rising, data.assign(DV=data.DV.where(data.AMT == 0)))
    assert typical(run, "100 every 10 x 2", "auc(late, 0, 20)", "at(c, 13)") == approx(
        [100, 100 * (1 + np.exp(-1)) * np.exp(-0.09)], rel=1e-4
    )
    assert typical(run, "100 every 10 ss", "at(c, 10)") == approx([100 / (np.e - 1)], rel=1e-4)
    run = from_stream(f"{ADVAN2}$ERROR\nLATE = TAD / {unit}\nY = F * LATE + EPS(1)", data)
    assert area(run, "100 every 10 x 2; 5 into 2 at 5", "LATE", 20) == approx(75)


def test_a_clock_with_no_known_rule_needs_its_formula():
    data = table("TIME AMT DV DAY", "0 100 . 1;" + ";".join(f"{24 * k + 5} 0 1 {k + 1}" for k in range(8)))
    run = from_file(ORAL.replace("conc, exp", "conc * DAY, exp") + "day = DAY", data)
    with pytest.raises(bw.InputError, match="DAY, which ran with time"):
        area(run, "100", "day")
    assert area(run, "100", "day", 48, set={"DAY": "floor(TIME / 24) + 1"}) == approx(72, rel=1e-3)
    assert area(run, "100", "day", 48, set={"DAY": 3}) == approx(144)


def dose_ranging(column, value):
    """Three doses, of 1, 2 and 4 mg/kg. The column holds `value(amount, weight)`."""
    sizes = [(50, 50), (120, 60), (280, 70)]
    rows = [f"0 {amount} 12 1 0 {wt} {value(amount, wt)}; 5 0 0 0 2 {wt} {value(amount, wt)}" for amount, wt in sizes]
    return table(f"TIME AMT II ADDL DV WT {column}", *rows)


@pytest.mark.parametrize(
    "column, value",
    [
        ("DOSE", lambda amount, wt: amount),
        ("TRT", lambda amount, wt: amount),
        ("DOSE", lambda amount, wt: amount / 1000),
        ("DOSEKG", lambda amount, wt: amount / wt),
        ("TDD", lambda amount, wt: 2 * amount),
    ],
)
def test_a_column_of_doses_follows_the_regimen(column, value):
    run = from_stream(f"{ADVAN2}F1 = {column}\n{PLAIN}", dose_ranging(column, value))
    expected = [amount * value(amount, 60) for amount in (10, 30)]
    found = [area(run, f"{amount} every 12 x 2", set={"WT": 60}) for amount in (10, 30)]
    assert found == approx(expected) and area(run, "10 every 12 x 2", set={column: 3}) == approx(30)
    assert typical(run, "10 every 12 x 2", "F1", set={"WT": 60}) == approx([value(10, 60)])
    assert len(run.forest("F1").table()) > 1


@pytest.mark.parametrize("column", ["LDOSE", "COHORT"])
def test_a_column_that_goes_with_the_dose_by_no_known_rule_needs_its_formula(column):
    run = from_stream(f"{ADVAN2}F1 = {column}\n{PLAIN}", dose_ranging(column, lambda amount, wt: np.log(amount)))
    with pytest.raises(bw.InputError, match=f"{column}, which went with the doses"):
        area(run, "10")
    assert area(run, "10", set={column: "log(AMT)"}) == approx(5 * np.log(10))
    assert area(run, "10", set={column: column}) == approx(5 * np.log(120))


def test_a_weight_that_set_the_dose_stays_a_covariate():
    data = table("TIME AMT DV WT", *(f"0 {wt} 0 {wt}; 5 0 2 {wt}" for wt in (50, 60, 60, 70)))
    assert area(from_stream(f"{ADVAN2}F1 = WT / 60\n{PLAIN}", data), "10") == approx(5)


def test_a_column_that_only_doses_have_is_on_the_doses():
    data = table("TIME AMT DV FORM", *(f"0 0 1 .; 1 100 . {form}; 5 0 2 ." for form in (1, 2, 2)))
    stream = from_stream(f"{ADVAN2}F1 = 1\nIF (FORM.EQ.2) F1 = 0.5\nIF (FORM.EQ.2) CL = 99\n{PLAIN}", data)
    file = from_file(f"{ORAL}F1 = 0.5 if FORM == 2 else 1\nF = conc\nbioavailability(depot) = F1\nlag(depot) = 1", data)
    for run in stream, file:
        assert [area(run, "100 every 12 x 2"), area(run, "100", set={"FORM": 1})] == approx([50, 50])
        assert run.forest("F1").table().set_index("value").estimate.to_dict() == approx({1: 2, 2: 1})


def test_a_column_of_routes_follows_each_dose():
    data = table(
        "TIME AMT CMT DV ROUTE", "0 100 1 . po; 5 0 2 2 po", "0 100 1 . po; 5 0 2 2 po", "0 50 2 . iv; 5 0 2 2 iv"
    )
    shared = 'f = 0.5 if ROUTE == "po" else 1\nbioavailability(depot) = f\nbioavailability(central) = f'
    run = from_file(ORAL + shared, data)
    assert [area(run, regimen, "conc") for regimen in ("100", "100 into central")] == approx([25, 50])


@pytest.mark.parametrize("column, level", [("INH", 1), ("INH", 0.5), ("INHDOSE", 3)])
@pytest.mark.parametrize("place", ["bioavailability(depot) = {0}\nseen = conc", "seen = conc * {0}"])
def test_a_second_periods_inhibitor_is_a_covariate(column, level, place):
    data = table(f"TIME AMT EVID DV {column}", f"0 100 1 . 0; 4 0 0 2 0; 0 100 4 . {level}; 4 0 0 3 {level}")
    lines = place.format(f"(1 + {column})") + "\nDV ~ normal(seen, exp(eta))"
    if place.startswith("bio"):
        lines += f" if {column} == 0\nDV ~ normal(seen, 2)"
    run = from_file(ORAL.rpartition("DV")[0] + lines, data)
    found = run.forest("auc(seen, 0, 900)", regimen="100").table()
    assert found.estimate.tolist() == approx([1, 1 + level])


def test_what_depends_on_an_observed_value_or_on_no_dose_is_refused():
    code = f"{ADVAN2}IF (TIME.EQ.0) BASE = DV\nIF (AMT.GT.0) D = AMT\n$ERROR\nE = BASE + F * D\nY = E + EPS(1)"
    run = from_stream(code, table("TIME AMT DV", "0 0 5; 1 100 0; 2 0 3"))
    with pytest.raises(bw.InputError, match="depends on DV"):
        area(run, "100", "E")
    with pytest.raises(bw.InputError, match="depends on AMT"):
        run.simulate(of="D")
    assert area(run, "100") == approx(50)


def entered(rows, properties, header="TIME AMT ADDL II DV"):
    """The amount in a compartment that loses nothing, at each observation."""
    found = typical_predictions(table(header, rows), f"d/dt(c) = 0\n{properties}\nDV ~ normal(c, sd)", {"sd": 1})
    return found[: len(found) // 3]


def test_bioavailability_reads_its_own_dose_however_late_that_enters():
    saturable = "bioavailability(c) = 100 / (AMT + 100)"
    assert entered("0 100 0 0 .; 1 300 0 0 .; 2.5 0 0 0 1; 9 0 0 0 1", f"{saturable}\nlag(c) = 2") == approx([50, 125])
    assert entered("0 100 1 24 .; 12 300 1 24 .; 30 0 0 0 1; 40 0 0 0 1", saturable) == approx([175, 250])
    by_both = "bioavailability(c) = X * FORM\nlag(c) = 2"
    assert entered("0 100 . 2 3; 5 0 1 . 5", by_both, "TIME AMT DV FORM X") == approx([1000])


def test_an_infusions_rate_and_duration_read_its_own_dose():
    rows, header = "0 100 1 10 {0} .; 1 0 0 0 0 1; 11 0 0 0 0 1", "TIME AMT ADDL II RATE DV"
    assert entered(rows.format(-1), "rate(c) = AMT / 4", header) == approx([25, 125])
    assert entered(rows.format(-2), "duration(c) = AMT / 25", header) == approx([25, 125])


def test_a_steady_state_and_a_transit_read_their_own_dose():
    data = table("TIME AMT SS II DV", "0 100 1 12 .; 11 0 0 0 1")
    equations = "d/dt(c) = -0.1 * c\nbioavailability(c) = AMT / 200\nlag(c) = 1\nDV ~ normal(c, sd)"
    assert typical_predictions(data, equations, {"sd": 1})[0] == approx(50 * np.exp(-1) / (1 - np.exp(-1.2)))
    equations = "d/dt(c) = transit(c, AMT / 10, 0)\nlag(c) = 1\nDV ~ normal(c, sd)"
    assert typical_predictions(data.assign(SS=0), equations, {"sd": 1})[0] == approx(100 * (1 - np.exp(-1)), rel=1e-4)


def test_a_rate_of_change_cannot_read_the_amount_of_a_past_dose():
    data = table("TIME AMT DV FORM", "0 100 . 2; 5 0 2 0")
    with pytest.raises(bw.InputError, match="last_dose"):
        from_file(ORAL.replace("0.1 *", "AMT *"), data)
    assert "reads FORM, which only doses have" in str(from_file(ORAL.replace("0.1 *", "FORM *"), data).summary())


def test_a_saturable_bioavailability_is_estimated_from_lagged_doses():
    rows = [f"0 {dose} .; 2 0 {dose * 200 / (dose + 200) + error}" for dose in (100, 400) for error in (-1, 1)]
    equations = "d/dt(c) = 0\nbioavailability(c) = d50 / (AMT + d50)\nlag(c) = 1\nDV ~ normal(c, sd)"
    found = bw.fit(table("TIME AMT DV", *rows), pk_model(equations, {"d50": 90, "sd": 3}))
    assert np.abs([*found.estimates.values()]) == approx([200, 1], rel=1e-3)


def test_a_stream_keeps_nonmems_late_doses_and_warns():
    run = from_stream(f"{ADVAN2}F1 = 100 / (AMT + 100)\nALAG1 = 1\n{PLAIN}", table("TIME AMT DV", "0 100 0; 5 0 2"))
    assert "takes it from the next record" in str(run.summary())
    assert area(run, "100 every 12 x 2") == approx(100)


def test_a_run_on_one_patient_says_that_the_levels_are_ignored():
    run = from_file(ORAL, table("TIME AMT DV", "0 100 .; 5 0 2").query("ID == 1"))
    assert "ignores that patient's levels" in notes(run, "100", "at(conc, 1)")


def test_an_impossible_size_is_refused_and_a_long_one_can_be_interrupted():
    run = from_file(ORAL, table("TIME AMT DV", "0 100 .; 5 0 2"))
    long = {"regimen": "1 every 1 x 90000", "of": "auc(conc, 0, 90000)"}
    with pytest.raises(bw.InputError, match="at most 1,111 subjects"):
        run.simulate(**long, subjects=5000)
    threading.Thread(target=lambda: (wait_for(lambda: halting._running), _thread.interrupt_main())).start()
    with pytest.raises(KeyboardInterrupt):
        run.simulate(**long, subjects=1000)
    assert not halting._running and area(run, "100", "conc") == approx(50)
