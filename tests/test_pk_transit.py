"""The functions of a model's doses, against the gamma distribution and explicit chains, and the starter models."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, memory_file, pk_model, positive, typical_predictions
from pytest import approx
from scipy import special, stats

import bootwise as bw
from bootwise.nlme.formats.starter import Starter
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.simulation.simulate import simulate
from bootwise.tables.source import Source

ARRIVED = "d/dt(body) = transit(body, mtt, n)\nDV ~ normal(body, 1)"
ORAL = "d/dt(central) = ka * depot - k * central\nlag(depot) = delay\nbioavailability(depot) = 0.8\n"
ORAL += "DV ~ normal(central, 1)"
TRANSIT = "d/dt(depot) = transit(depot, mtt, 2) - ka * depot\n" + ORAL
CHAIN = """
d/dt(a) = -3 / mtt * a
d/dt(b) = 3 / mtt * (a - b)
d/dt(c) = 3 / mtt * (b - c)
d/dt(depot) = 3 / mtt * c - ka * depot
""" + ORAL.replace("(depot)", "(a)")


def table(text, header="TIME,AMT,ADDL,II,SS,EVID"):
    rows = pd.read_csv(io.StringIO(header + "\n" + text.replace(" / ", "\n"))).fillna(0)
    return rows.assign(ID=1, DV=1.0 * (rows.AMT == 0))


def arrived(times, mtt, n):
    return stats.gamma.cdf(times, n + 1, scale=mtt / (n + 1))


@pytest.mark.parametrize("mtt, n", [(6, 0), (6, 0.3), (6, 2.5), (40, 12.7), (0.05, 150), (2, 2000)])
def test_every_dose_arrives_as_a_gamma_density(mtt, n):
    times = np.array([1, 9, 30, 500])
    found = typical_predictions(table("0,100,2,4,0,1 / 1 / 9 / 30 / 500"), ARRIVED, {"mtt": mtt, "n": n})
    assert found == approx(100 * arrived(times[:, None] - [0, 4, 8], mtt, n).sum(axis=1), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    "rows",
    [
        "0,100,300,12,0,1 / 3 / 1000 / 3603",
        "0,100,0,0,0,1 / 2 / 2,50,0,0,0,4 / 4 / 4,0,0,0,0,3 / 6",
        "0,30,0,0,0,1 / 1,100,1,4,1,1 / 1 / 3 / 9 / 30",
        "0,100,0,12,1,1 / 2,50,0,1,2,1 / 2 / 7",
    ],
)
@pytest.mark.parametrize("delay", [0, 1.5])
def test_a_whole_n_is_an_explicit_chain(rows, delay):
    values = {"mtt": 5, "ka": 1.3, "k": 0.2, "delay": delay}
    found, expected = (typical_predictions(table(rows), model, values) for model in (TRANSIT, CHAIN))
    assert found == approx(expected, rel=2e-5, abs=1e-9)


def test_slopes_by_mtt_n_and_the_lag():
    values, times = {"mtt": 6, "n": 2.5, "delay": 0.7}, np.array([3, 9])[:, None] - [0, 4]
    model = pk_model(ARRIVED + "\nlag(body) = delay", values, evaluate=True)
    found = fitted(table("0,100,1,4,0,1 / 3 / 9"), model).diagnostics.typical.mean_slopes.T

    def total(mtt, n, delay):
        return 100 * arrived(times - delay, mtt, n).sum(axis=1)

    at = np.array([*values.values()])
    assert found == approx(np.array([total(*at + e) - total(*at - e) for e in 1e-5 * np.eye(3)]) / 2e-5, rel=1e-4)


def test_a_dose_keeps_the_mtt_with_which_it_set_out_and_may_take_two_routes():
    equations = "d/dt(mouth) = 0\nd/dt(body) = 0.3 * transit(mouth, mtt * X, 1.5) + 0.7 * transit(mouth, 9, 4)\n"
    data = table("0,100,1 / 1,0,2 / 2,100,2 / 5,0,3", "TIME,AMT,X")
    found = typical_predictions(data, equations + "DV ~ normal(body + mouth, 1)", {"mtt": 3})
    expected = 30 * (arrived(5, 3, 1.5) + arrived(3, 6, 1.5)) + 70 * arrived([5, 3], 9, 4).sum()
    assert found[1] == approx(expected, rel=1e-5)


def test_the_last_dose_is_as_the_data_give_it():
    rows = table("0 / 2,100,2,4,0,1 / 5 / 6 / 13 / 14,30,0,0,0,1 / 15 / 16,0,0,0,0,3 / 17 / 20,7,0,5,1,1 / 22")
    body = "d/dt(a) = -k * a\nlag(a) = 1.5\nbioavailability(a) = 0.5\nd/dt(other) = 0\nDV ~ normal({}, 1 + a)"
    for observed, expected in {
        "time_since_dose(a)": [0, 3, 0, 3, 1, 0, 2],
        "last_dose(a)": [0, 100, 100, 100, 30, 0, 7],
        "last_dose(other) + time_since_dose(other)": [0] * 7,
    }.items():
        assert typical_predictions(rows, body.format(observed), {"k": 1}) == approx(expected)


def test_the_last_dose_in_a_rate():
    rate = "d/dt(a) = -k * a + (last_dose(a) / 2 if time_since_dose(a) < 2 else 0)\nbioavailability(a) = 0\n"
    rows = table("0,100,2,6,1,1 / 1 / 9 / 20")
    expected = typical_predictions(rows.assign(RATE=rows.AMT / 2), "d/dt(a) = -k * a\nDV ~ normal(a, 1)", {"k": 0.2})
    assert typical_predictions(rows, rate + "DV ~ normal(a, 1)", {"k": 0.2}) == approx(expected, rel=1e-5)
    summed = "d/dt(a) = 0\nd/dt(b) = k * last_dose(a)\nDV ~ normal(b, 1)"
    assert typical_predictions(table("0 / 1,3,0,0,0,1 / 2,5,0,0,0,1 / 4"), summed, {"k": 1}) == approx([0, 13])


def test_lgamma_and_floor():
    equations = "d/dt(a) = floor(TIME - k)\nDV ~ normal(a + lgamma(k) + floor(-k), 1)"
    assert typical_predictions(table("0 / 4"), equations, {"k": 1.5})[1] == approx(special.gammaln(1.5) - 2)


@pytest.mark.parametrize(
    "equations, rate, message",
    [
        (ARRIVED, 10, r"transit\(\) cannot take an infusion"),
        (ARRIVED.replace("(body, mtt,", "(n, mtt,"), 0, "begins with a compartment"),
        (ARRIVED.replace("mtt,", "mtt * body,"), 0, "depends on an amount"),
        (ARRIVED.replace(" n)", " -n)"), 0, "n at least 0"),
        (ARRIVED + "\nlag(body) = last_dose(body)", 0, "depends on an amount or a dose"),
    ],
)
def test_what_cannot_be_done_is_named(equations, rate, message):
    with pytest.raises(bw.InputError, match=message):
        typical_predictions(table(f"0,100,{rate} / 1", "TIME,AMT,RATE"), equations, positive(mtt=1, n=1))


@pytest.mark.parametrize("kind", ["transit", "tmdd", "turnover", "event"])
def test_a_starter_describes_what_was_simulated_from_it(kind):
    written = Starter(**{kind: True}).text('"starter"')
    times = [0.5, 1, 2, 4, 8, 16, 30]
    rows = [(0, 200, 1)] + [(time, 0, 1) for time in times] + [(time, 0, 2) for time in times] * (kind == "turnover")
    design = pd.DataFrame([(i, *row) for i in range(12) for row in sorted(rows)], columns=["ID", "TIME", "AMT", "DVID"])
    text = ModelText.of(written.replace("event(hazard)", "normal(hazard, 1)"))
    drawn = simulate(text.model, text.design(Source(memory_file(design.to_csv(index=False)))), [{}], 1)
    design.loc[drawn.rows, "DV"] = drawn.responses[0]
    if kind == "event":
        ends = pd.DataFrame({"ID": range(12), "TIME": 30, "AMT": 0, "DVID": 2, "DV": [0, 1] * 6})
        design = pd.concat([design, ends]).sort_values("ID", kind="stable")
    model = bw.PKModel(memory_file(written, "model.toml"), evaluate=kind != "turnover")
    found = fitted(design, model).diagnostics
    estimates = dict(zip(found.problem.layout.names, found.point.natural))
    assert np.isfinite(found.point.ofv)
    assert (estimates["tvcl"], estimates["prop_sd"]) == approx((5, 0.2), rel=0.35)
    assert found.predictions.IWRES.std() == approx(0.85, abs=0.25)


def test_regimens_go_through_transit_as_through_a_chain():
    data = pd.concat([table("0,100,0,0,0,1 / 1 / 3 / 9").assign(ID=i) for i in range(3)])
    regimens = ["100", "100 every 12 ss", "100 every 6 x 20", "100 every 12 ss; 50 every 12 ss at 3"]
    of = ["area = auc(central, 0, 1000)", "top = peak(central, 0, 1000)", "early = at(central, 7)"]
    found = []
    for equations in (TRANSIT, CHAIN):
        model = pk_model(equations, {"mtt": 5, "ka": 1.3, "k": 0.2, "delay": 0.5}, evaluate=True)
        run = bw.bootstrap(data, model, replicates=0)
        found.append([row["estimate"] for row in run.simulate(regimens, of=of, subjects=10).summary()["results"]])
    assert found[0] == approx(found[1], rel=1e-4)


def test_the_curves_of_the_functions_themselves():
    equations = "rate = transit(a, mtt, 30)\nd/dt(a) = rate - a\nsince = time_since_dose(a) * last_dose(a)\n"
    model = pk_model(equations + "DV ~ normal(a, 1)", {"mtt": 0.1}, evaluate=True)
    run = bw.bootstrap(table("0,100,0,0,0,1 / 1"), model, replicates=0)
    found = run.simulate("10 every 100 x 3", of=["x = auc(rate, 0, 1000)", "y = auc(since, 0, 400)"], subjects=10)
    typical = [row["estimate"] for row in found.summary()["results"] if row["summary"] == "typical"]
    assert typical == approx([30, 10 * (100**2 + 200**2 / 2)], rel=1e-5)
    with pytest.raises(bw.InputError, match="cannot take an infusion"):
        run.simulate("10 over 2", of="x = auc(a, 0, 9)")
