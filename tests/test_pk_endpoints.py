"""Time after dose, and what each endpoint is."""

import math

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive, read_table

from bootwise.nlme.data.doses import time_after_dose
from bootwise.nlme.data.records import Records
from bootwise.pk.endpoints import endpoints_of
from bootwise.tables.frames import frame_table


def test_time_after_dose_counts_additional_doses_and_starts_again_at_a_reset():
    rows = {
        "1,-1,0,0,0,0": -1,
        "1,0,1,5,2,12": 0,
        "1,11,0,0,0,0": 11,
        "1,13,0,0,0,0": 1,
        "1,14,1,5,0,0": 0,
        "1,20,0,0,0,0": 6,
        "1,50,0,0,0,0": 26,
        "1,0,4,5,9,1": 0,
        "1,2.5,0,0,0,0": 0.5,
        "1,3,3,0,0,0": 0,
        "1,5,0,0,0,0": 2,
        "2,4,0,0,0,0": 0,
        "2,9,0,0,0,0": 5,
    }
    table = read_table("ID,TIME,EVID,AMT,ADDL,II\n" + "\n".join(rows))
    assert time_after_dose(Records(table)).tolist() == list(rows.values())


def test_time_after_dose_is_the_same_with_the_additional_doses_written_out():
    rng = np.random.default_rng(1)
    doses = pd.DataFrame({"TIME": rng.uniform(0, 50, 6), "AMT": 1, "ADDL": rng.integers(0, 9, 6), "II": 7.3})
    samples = pd.DataFrame({"TIME": rng.uniform(0, 120, 60), "AMT": 0})
    spelt = pd.DataFrame({"TIME": [d.TIME + k * d.II for d in doses.itertuples() for k in range(d.ADDL + 1)], "AMT": 1})
    found = []
    for given in (doses, spelt):
        rows = pd.concat([given, samples]).sort_values("TIME").assign(ID=1)
        found.append(time_after_dose(Records(frame_table(rows)))[rows.AMT == 0])
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize(
    "response, base",
    [
        ("normal(conc, sd)", None),
        ("lognormal(conc, sd)", None),
        ("normal(log(conc), sd)", math.e),
        ("normal(log(central) - log(v), sd)", math.e),
        ("normal(log(conc) if conc > 0 else -25, sd)", math.e),
        ("normal(log10(conc + 1e-9), sd)", 10),
        ("normal(log(conc) / log(10), sd)", 10),
        ("normal(conc + log(WT), sd)", None),
        ("normal(v * log(conc), sd)", None),
        ("normal((WT > 9) * log(conc) + (WT < 9) * conc, sd)", None),
    ],
)
def test_a_logarithmic_dv_is_told_from_the_model(response, base):
    model = pk_model(f"d/dt(central) = -central\nconc = central / v\nDV ~ {response}", positive(v=1, sd=1))
    data = pd.DataFrame({"ID": 1, "TIME": [0, 1], "AMT": [1, 0], "DV": [np.nan, 1], "WT": 3})
    (endpoint,) = endpoints_of(model.problem(frame_table(data)), {"DV": "mg/L"})
    assert endpoint.log_base == pytest.approx(base)
    assert endpoint.axis("PRED") == ("PRED (log, mg/L)" if base else "PRED (mg/L)")


def test_each_endpoint_has_its_own_name_and_unit():
    equations = "d/dt(a) = -a\nconc = a / v\nDV ~ normal(log(conc), sd) if DVID == 1\nDV ~ normal(a, sd) if DVID == 2"
    data = pd.DataFrame({"ID": 1, "TIME": [0, 1, 1, 2], "AMT": [1, 0, 0, 0], "DV": [np.nan, 1, 1, 1]})
    problem = pk_model(equations, positive(v=1, sd=1)).problem(frame_table(data.assign(DVID=[0, 2, 1, 2])))
    found = [(e.title, e.rows.tolist(), e.axis()) for e in endpoints_of(problem, {"conc": "mg/L", "DVID 2": "mg"})]
    assert found == [("conc (DVID 1)", [1], "DV (log, mg/L)"), ("a (DVID 2)", [0, 2], "DV (mg)")]
