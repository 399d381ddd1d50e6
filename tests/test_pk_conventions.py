"""Data as nlmixr2, Monolix and NONMEM write them, under a model file."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, memory_file, pk_model, positive
from pytest import approx

import bootwise as bw

ONE = "d/dt(central) = -k * central\nDV ~ normal(central, 1)"
TWO = "d/dt(depot) = -depot\nd/dt(central) = depot - k * central\nDV ~ normal(central, 1)"
BOLUS = 100 * np.exp(-0.1)


def evaluated(text, equations=ONE):
    data = memory_file(text.replace(" / ", "\n"))
    return bw.bootstrap(data, pk_model(equations, {"k": 0.1}, evaluate=True), replicates=0)


def predicted(text, equations=ONE):
    return evaluated(text, equations).analysis.fitted.diagnostics.predictions.PRED.tolist()


def infused(time, duration):
    return 1000 / duration * (1 - np.exp(-0.1 * min(time, duration))) * np.exp(-0.1 * max(time - duration, 0))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("ID,TIME,AMT,DV,DUR / 1,0,100,,2 / 1,1,,5,", infused(1, 2)),
        ("id,time,amt,dv,tinf / 1,0,100,.,1:30 / 1,1,.,5,.", infused(1, 1.5)),
        ("ID,TIME,AMT,DV,DUR,RATE / 1,0,100,,3,33.3 / 1,1,,5,,", infused(1, 100 / 33.3)),
        ("ID,TIME,AMT,DV,DUR,ADDL,II / 1,0,100,,2,1,4 / 1,5,,5,,,", infused(5, 2) + infused(1, 2)),
        ("ID,TIME,AMT,DV,DUR,SS,II / 1,0,100,,2,1,8 / 1,1,,5,,,", sum(infused(1 + 8 * k, 2) for k in range(99))),
        ("ID,TIME,AMT,DV,DUR / 1,0,100,,0 / 1,1,,5,0", BOLUS),
        ("ID,TIME,AMT,DV,EVID / 1,0,100,0,101 / 1,1,0,5,0", BOLUS),
        ("ID,TIME,AMT,DV,CMT / 1,0,100,,(default) / 1,1,0,5,(obs)", BOLUS),
        ("ID,TIME,AMT,DV,EVID,CMT / 1,0,100,,1, / 1,0.5,,,2,-central / 1,1,,5,0,", 0),
        ("ID,TIME,AMT,DV,MDV / 1,0,100,,1 / 1,0.2,100,,101 / 1,0.5,,7,2 / 1,1,,5,0", BOLUS),
        ("C,ID,TIME,AMT,DV / .,1,0,100, / C,1,0.5,100, / C,1,0.1,,BLQ / .,1,1,,5", BOLUS),
        ("ID,TIME,AMT,DV,C / 1,0,100,, / 1,0.5,100,,C / 1,1,,5,", BOLUS),
        ("C,ID,TIME,AMT,DV / A,1,0,100, / C,1,1,,5", BOLUS),
        ("ID,TIME,AMT,DV,IGNORED_LINE / 1,0,100,,0 / 1,0.5,100,,1 / 1,1,,5,0", BOLUS),
        ("ID,TIME,AMT,DV,DOSE,DURATION,ADM,BLQ,L2 / 1,0,100,0,100,9,2,0,1 / 1,1,,5,100,9,,0,2", BOLUS),
        ("ID,TIME,AMT,DV,DATE / 1,0,100,,2024-01-01 / 1,1,,5,2024-01-02", BOLUS),
    ],
)
def test_what_is_followed(text, expected):
    assert predicted(text) == approx([expected])


@pytest.mark.parametrize("more, doses", [("0,1", (0, 8)), ("1,1", range(8, -800, -8))])
def test_bioavailability_scales_the_rate_of_a_dose_with_dur(more, doses):
    text = f"ID,TIME,AMT,DV,DUR,II,SS,ADDL / 1,0,100,,2,8,{more} / 1,10,,5,,,,"
    found = predicted(text, f"{ONE}\nbioavailability(central) = 4 * k\nlag(central) = 0.5")
    assert found == approx([0.4 * sum(infused(9.5 - time, 2) for time in doses)])


def test_a_classic_evid_names_its_compartment():
    assert predicted("ID,TIME,AMT,DV,EVID / 1,0,100,0,201 / 1,1,0,5,0", TWO) == approx([BOLUS])


@pytest.mark.parametrize("code, line", [(-1, "rate(central) = 50"), (-2, "duration(central) = 2")])
def test_a_negative_dur_asks_the_model(code, line):
    assert predicted(f"ID,TIME,AMT,DV,DUR / 1,0,100,,{code} / 1,1,,5,", f"{ONE}\n{line}") == approx([infused(1, 2)])


def test_a_covariate_may_have_an_item_s_name():
    text = "ID,TIME,AMT,DV,DUR,LIMIT,ADM / 1,0,100,,2,6,1 / 1,0,0,,2,6,2 / 1,1,,5,2,6,1"
    result = evaluated(text, ONE.replace("-k", "-k * DUR * LIMIT / 12"))
    assert result.summary()["fit"]["ofv"] == approx((BOLUS - 5) ** 2)
    assert "DUR is a covariate" in repr(result) and "LIMIT is a covariate" in repr(result)
    modelled = predicted("ID,TIME,AMT,DV,DUR,RATE / 1,0,100,,2,-2 / 1,1,,5,2,", f"{ONE}\nduration(central) = DUR")
    assert modelled == approx([infused(1, 2)])


def test_endpoints_may_be_told_apart_by_another_column():
    text = "ID,TIME,AMT,DV,DVID,WHAT / 1,0,100,,0, / 1,1,,5,1,drug / 1,1,,5,2,half"
    assert predicted(text, ONE + ' if WHAT == "drug"\nDV ~ normal(central / 2, 1)') == approx([BOLUS, BOLUS / 2])


@pytest.mark.parametrize(
    "more, dose, sample, message",
    [
        ("DUR,RATE", "2,10", ",", "line 2: DUR and the dose's RATE"),
        ("DUR", "-3", "", "line 2: DUR must be"),
        ("DUR", "-2", "", "line 2: DUR is -2, but the model gives no duration"),
        ("EVID", "5", "0", "line 2: rxode2's EVID 5 replaces"),
        ("EVID", "10101", "0", "line 2: EVID 10101 is one of rxode2's classic"),
        ("EVID", "301", "0", "line 2: EVID 301 .* compartment 3"),
        ("MDV", "7", "0", "line 2: MDV must be"),
        ("Infusion Duration", "2", "", "line 2: .* seems to be DUR"),
        ("DURATION", "2", "0", "line 2: .* seems to be DUR"),
        ("steady_state,II", "1,12", ",", "line 2: .* seems to be SS"),
        ("IGNORED OBSERVATION", "0", "1", "line 3: .* seems to be MDV"),
        ("BLQ", "0", "1", "line 3: .* seems to be CENS"),
        ("CONT", "1", "0", "line 2: NONMEM's CONT"),
        ("CENS,LIMIT", ",", "1,5", "line 3: .* no room"),
        ("RATE", "1e300", "", "line 2: RATE is 1e.300"),
        ("RATE", "1e-300", "", "line 2: RATE is 1e-300"),
        ("DUR", "1e300", "", "line 2: DUR is 1e.300"),
        ("RATE,SS,II", "0.01,1,1", ",,", "line 2: .* limit of 1,000 infusions"),
        ("DUR,ADDL,II", "5,5000,0.0001", ",,", "line 2: .* limit of 1,000 infusions"),
    ],
)
def test_a_column_that_is_refused(more, dose, sample, message):
    with pytest.raises(bw.InputError, match=message):
        evaluated(f"ID,TIME,AMT,DV,{more} / 1,0,100,,{dose} / 1,1,,5,{sample}")


@pytest.mark.parametrize(
    "text, message",
    [
        ("ID,TIME,AMT,DV / 1,0,100,3 / 1,1,,5", "line 2: this row has both a dose and a DV"),
        ("ID,TIME,AMOUNT,DV / 1,0,100, / 1,1,,5", "line 2: .* seems to be AMT"),
        ("ID,TIME,AMT,DV,YTYPE / 1,0,100,, / 1,1,,5,1 / 1,1,,50,2", r"line 4: YTYPE takes several values \(1, 2\)"),
        ("ID,TIME,AMT,DV,ADM / 1,0,100,,1 / 1,1,100,,2 / 1,2,,5,", "line 3: ADM takes several"),
        ("ID,TIME,AMT,DV,CENS / 1,0,100,,0 / 1,1,,5,0 / 1,9,,,1", "line 4: .* has no DV"),
        ("ID,TIME,AMT,DV,LIMIT / 1,0,100,,0 / 1,1,,5,0 / 1,9,,-1,0", "line 4: DV is below its LIMIT"),
        ("ID,TIME,AMT,DV / 1,0,100, / 1,1,,5 / #1,2,,5", "line 4: .* commented out"),
        ("ID,TIME,AMT,DV,DATE / 1,8,100,,2024-01-01 / 1,9.5,,5,2024-01-03", "line 3: DATE changes"),
    ],
)
def test_rows_that_are_refused(text, message):
    with pytest.raises(bw.InputError, match=message):
        evaluated(text)


def test_as_many_infusions_as_the_limit_allows():
    found = predicted("ID,TIME,AMT,DV,DUR,ADDL,II / 1,0,100,,10,1500,0.01 / 1,12,,5,,,")
    assert found == approx([sum(infused(12 - 0.01 * k, 10) for k in range(1200))])


@pytest.mark.parametrize("value", [1e300, np.inf])
@pytest.mark.parametrize("column", ["DV", "AMT", "TIME", "WT"])
def test_an_absurd_value_is_blamed_on_its_own_row(column, value):
    data = pd.DataFrame({"ID": 1, "TIME": [0.0, 1, 2, 3], "AMT": [9.0, 0, 9, 0], "DV": [0.0, 5, 0, 5], "WT": 1.0})
    row = 2 if column == "AMT" else 1
    data.loc[row, column] = value
    with pytest.raises(bw.InputError, match=f"row {row + 1}: {column} is (1e.300|infinite)"):
        fitted(data, pk_model(ONE.replace("-k", "-k * WT"), {"k": 0.1}))


def test_a_text_is_judged_on_the_whole_file():
    data = pd.DataFrame({"ID": [1, 2], "DV": [1, 2], "GFR": ["< 50", ">= 50"]})
    with pytest.raises(bw.InputError, match="No row has GFR '<50'. Its values are '< 50', '>= 50'"):
        fitted(data, pk_model('DV ~ normal(k + (GFR == "<50"), 1)', {"k": 0}))
    model = pk_model('DV ~ normal(k + (GFR == "< 50"), 1)', {"k": 0}, evaluate=True)
    assert fitted(data, model, where="ID == 2").fit["ofv"] == approx(4)


def test_clock_times_start_again_at_a_reset_under_a_control_stream():
    code = "$PROB\n$INPUT ID TIME AMT DV EVID\n$DATA d\n$SUB ADVAN1\n$PK\nK=THETA(1)*EXP(ETA(1))\n"
    code += "$ERROR\nY=TIME+EPS(1)+F\n"
    model = bw.PKModel(memory_file(code + "$THETA 1\n$OMEGA 1\n$SIGMA 1\n$EST MAXEVAL=0", "run.mod"))
    data = memory_file("1,8:00,0,0,2\n1,9:00,0,1,0\n1,14:00,0,0,3\n1,14:30,0,1,0")
    assert fitted(data, model).diagnostics.predictions.PRED.tolist() == approx([1, 0.5])


@pytest.mark.parametrize("kind", ["xport TIME8.", "xport HHMM5.", "sav TIME8", "sav DTIME11", "dta %tcHH:MM"])
def test_elapsed_times_in_a_statistical_package_s_file_pass_24_hours(kind, tmp_path):
    pyreadstat, (kind, shown) = pytest.importorskip("pyreadstat"), kind.split()
    time = np.array([-0.5, 2, 28]) * 3600 * (1000 if kind == "dta" else 1)
    data = pd.DataFrame({"ID": 1.0, "TIME": time, "AMT": [100.0, 0, 0], "DV": [np.nan, 8, 1]})
    getattr(pyreadstat, f"write_{kind}")(data, str(tmp_path / "pk"), variable_format={"TIME": shown})
    found = fitted(tmp_path / "pk", pk_model(ONE, {"k": 0.1}, evaluate=True)).diagnostics.predictions
    assert found.TIME.tolist() == approx([2.5, 28.5])


@pytest.mark.parametrize("shown", ["h:mm", "[h]:mm", "parquet"])
def test_elapsed_times_in_a_workbook_or_parquet_pass_24_hours(shown):
    hours, saved = np.array([0, 2, 24, 28, 2000]), io.BytesIO()
    if shown == "parquet":
        pytest.importorskip("pyarrow")
        pd.DataFrame({"ID": 1, "TIME": pd.to_timedelta(hours, unit="h"), "DV": 1}).to_parquet(saved)
    else:
        book = pytest.importorskip("openpyxl").Workbook()
        book.active.append(["ID", "TIME", "DV"])
        for row, hour in enumerate(hours, 2):
            book.active.append([1, hour / 24, 1])
            book.active.cell(row, 2).number_format = shown
        book.save(saved)
    found = fitted(memory_file(saved.getvalue()), pk_model(ONE, {"k": 0.1}, evaluate=True)).diagnostics.predictions
    assert found.TIME.tolist() == approx(hours)


def test_a_steady_state_dose_into_a_compartment_that_nothing_reads_changes_nothing():
    equations = "d/dt(a) = -k * a\nd/dt(other) = -other\nDV ~ normal(a, 1)"
    data = pd.DataFrame(
        {"ID": 1, "TIME": [0, 0, 2], "AMT": [5, 1, 0], "CMT": [2, 1, 1], "SS": [1, 0, 0], "II": [6, 0, 0]}
    )
    found = bw.fit(data.assign(DV=[np.nan, np.nan, 1]), pk_model(equations, positive(k=0.5), evaluate=True))
    assert found.predictions.PRED.tolist() == pytest.approx([np.exp(-1)])
