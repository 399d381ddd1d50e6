import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE, pk_model, positive
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.pk.checks.arrangement import edges_for, members, without_zigzags
from bootwise.pk.checks.bands import Misses, SimulatedBand
from bootwise.pk.checks.words import ordinal, positional

BOLUS = "cl = tvcl * exp(eta)\nconc = central / 10\nd/dt(central) = -cl * conc\n"
TIMES = [1.0, 2, 4, 8]


def study(subjects=24, second_dose=False):
    """Doses of 10 and 100, a clearance of 2 and a volume of 10."""
    rng, rows = np.random.default_rng(1), []
    for subject in range(subjects):
        dose, rate = (10, 100)[subject % 2], 0.2 * np.exp(rng.normal(0, 0.3))
        for start in (0, 100)[: 1 + second_dose]:
            rows.append((subject + 1, start, dose, np.nan, dose))
            rows += [(subject + 1, start + t, 0, dose / 10 * np.exp(rng.normal(-rate * t, 0.2)), dose) for t in TIMES]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "DOSE"])


def run(data, error="DV ~ lognormal(conc, sd)", replicates=0, evaluate=None, **options):
    model = pk_model(BOLUS + error, positive(tvcl=2, sd=0.2), "eta = 0.09")
    return bw.bootstrap(data, replace(model, evaluate=evaluate), replicates=replicates, seed=1, **options)


@pytest.fixture(scope="module")
def repeated():
    return run(study(second_dose=True))


def test_bins_find_the_nominal_times_under_jitter():
    rng, nominal = np.random.default_rng(1), np.repeat([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48], 15)
    x = nominal * np.exp(rng.normal(0, 0.03, len(nominal)))
    assert [set(nominal[part]) for part in members(x, edges_for(x))] == [{time} for time in np.unique(nominal)]


@pytest.mark.parametrize("seed", range(12))
def test_bins_hold_every_value_once_and_number_as_asked(seed):
    rng = np.random.default_rng(seed)
    x = np.round(rng.lognormal(size=rng.integers(1, 300)) - seed % 3, seed % 4) * 10.0 ** rng.integers(-6, 7)
    for count in (None, 1, 7):
        parts = members(x, edges_for(x, count))
        assert sorted(np.concatenate(parts)) == list(range(len(x))) and all(map(len, parts))
        assert count is None or len(parts) == min(count, len(set(x)))


def test_a_zigzag_is_joined_and_a_peak_is_kept():
    edges = without_zigzags(np.arange(8.0), np.arange(7.0), np.array([1.0, 9, 7, 3, 4, 2, 1]))
    assert edges.tolist() == [0, 1, 2, 3, 5, 6, 7]


def test_each_row_is_judged_by_the_band_of_all_the_others():
    values = np.round(np.random.default_rng(1).normal(size=(61, 9)), 1)
    for row, found in enumerate(SimulatedBand(None, values).outside):
        lower, upper = np.quantile(np.delete(values, row, axis=0), [0.025, 0.975], axis=0)
        assert found.tolist() == ((values[row] < lower - 1e-12) | (values[row] > upper + 1e-12)).tolist()


def test_the_right_model_is_blamed_at_most_one_time_in_twenty_though_its_bins_are_correlated():
    rng = np.random.default_rng(1)
    found = [
        Misses.of([SimulatedBand(None, rng.normal(size=(100, 1)) + rng.normal(size=(100, 20)))]) for _ in range(1000)
    ]
    assert 0.025 < np.mean([each.matter for each in found]) < 0.065
    assert all(each.matter == (each.p <= 0.05) for each in found)


def test_the_table_follows_from_the_data_and_the_simulated_values(repeated):
    found = repeated.vpc(x="tad", edges=[1, 4, 8], by="DOSE", correct=False, percentiles=[5, 50], seed=1)
    observed, simulated = study(second_dose=True).dropna().assign(TAD=lambda d: d.TIME % 100), found.table("simulated")
    assert len(found.table()) == 8 and found.summary()["left_out"] == 48
    for row in found.table().rename(columns={"from": "start"}).itertuples():
        own, theirs = (
            d[(d.DOSE.astype(str) == row.group) & (row.start <= d.TAD) & (row.to > d.TAD)]
            for d in (observed, simulated)
        )
        assert (row.count, row.observed) == (len(own), approx(own.DV.quantile(row.percentile / 100)))
        limits = theirs.groupby("sim").DV.quantile(row.percentile / 100).quantile([0.025, 0.5, 0.975])
        assert [row.lower, row.median, row.upper] == approx(limits.tolist())


def test_the_defaults_suit_the_design_and_are_those_of_check(repeated):
    found, checked = repeated.vpc(seed=1).summary(), repeated.check(seed=1).summary()
    assert found["panels"][0]["x"] == "tad" and [each["time"] for each in found["bins"]] == TIMES
    assert found["prediction_corrected"] and not repeated.vpc(by="DOSE").summary()["prediction_corrected"]
    assert all(found[key] == value for key, value in checked["vpc"].items())
    assert checked["skipped"] == ["ppc", "dofv", "influence", "seeds"] and "-B" in checked["verdicts"]["skipped"]


@pytest.mark.parametrize("function, base", [("log", np.e), ("log10", 10)])
def test_one_model_on_two_scales_has_the_same_checks(function, base):
    data, factor = study(), float(np.log(base))
    logged = run(data.assign(DV=np.log(data.DV) / factor), f"DV ~ normal({function}(conc), sd / {factor})", 10)
    one, two = (each.check(seed=1, seeds=0, simulations=40).summary() for each in (run(data, replicates=10), logged))
    assert list(one["ppc"]) == list(two["ppc"]) and "auc(0,8)" in one["ppc"]
    for key in ("observed", "lower"):
        assert [e[key] for e in two["ppc"].values()] == approx([e[key] for e in one["ppc"].values()], rel=1e-3)
    percents = [[each["percent"] for each in found["prediction_error"]] for found in (one, two)]
    assert percents[0] == approx(percents[1], abs=0.1)
    # The middle of a bin of two doses is their mean on one scale, and their geometric mean on the other.
    natural, powers = (np.array([each["observed"] for each in found["vpc"]["bins"]]) for found in (one, two))
    assert base**powers / natural == approx(np.sqrt(1000) / 55, rel=0.02)
    assert not re.search(r"\de[+-]\d|at most", " ".join(two["verdicts"].values()))


def test_endpoints_are_apart_and_a_baseline_gives_no_area_from_zero():
    data = study()
    effect = data.dropna().assign(DV=lambda rows: 50 + rows.DV + np.sin(rows.index), DVID=2)
    data = pd.concat([data.assign(DVID=1), effect]).sort_values(["ID", "TIME"], kind="stable")
    result = run(data, "DV ~ lognormal(conc, sd) if DVID == 1\nDV ~ normal(50 + conc, 1) if DVID == 2", 5)
    rows = result.vpc(correct=False, bins=1, percentiles=50, simulations=40).table()
    assert rows.observed.tolist() == approx(data.groupby("DVID").DV.median().tolist())
    found = result.check(seed=1, seeds=0, simulations=40).summary()["ppc"]
    assert [name for name in found if "auc" in name] == ["auc(0,8)", "auc(1,8) of DVID 2"]
    with pytest.raises(bw.InputError, match=r"auc\(0,3\)"):
        result.check(seeds=0, simulations=40, ppc="auc(0,3)")


def test_the_share_censored_is_the_one_that_theory_gives():
    data = study().query("DOSE == 10")
    data = data.assign(CENS=1 * (data.DV < 0.3), DV=data.DV.clip(lower=0.3))
    result = run(data)
    found, (cl, sd, variance) = result.vpc(seed=1, simulations=1000), result.table().estimate
    last, effects = found.table("censored").iloc[-1], stats.norm.ppf((np.arange(999) + 0.5) / 999) * np.sqrt(variance)
    chance = stats.norm.cdf((np.log(0.3) + 0.8 * cl * np.exp(effects)) / sd).mean()
    assert last.observed == approx(data.query("TIME == 8").CENS.mean()) and last["median"] == approx(chance, abs=1 / 12)
    assert (found.table("simulated").query("TIME == 8").DV < 0.3).mean() == approx(chance, abs=0.015)
    assert found.table().query("percentile == 10").observed.isna().tolist()[::3] == [False, True]
    assert [axes.get_ylabel() for axes in found.plot().axes] == ["conc", "Censored, %"]


def test_simulations_that_cannot_be_solved_are_counted():
    result = run(study(), "DV ~ lognormal(conc + 1e-9 * sqrt(0.8 - eta), sd)")
    found = result.vpc(seed=1, simulations=400).summary()
    chance = 1 - stats.norm.cdf(0.8 / np.sqrt(result.table().estimate.iloc[-1])) ** 24
    assert found["failed"] == approx(400 * chance, abs=3 * np.sqrt(400 * chance)) and found["failed"] > 0
    assert found["failed"] + found["simulations"] == 400 and "could not be solved" in found["notes"][0]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"bins": 3, "edges": "0,1"}, "cannot go with"),
        ({"edges": "2,1"}, "rise"),
        ({"edges": "0;1"}, "not a list"),
        ({"edges": [500, 600]}, "from 1 to 8"),
        ({"percentiles": "0.05,0.5,0.95"}, "in percent"),
        ({"percentiles": [50, 100]}, "between 0 and 100"),
        ({"by": "DOES"}, "no column"),
        ({"x": "weight"}, "no column"),
    ],
)
def test_bad_options_are_refused(repeated, options, message):
    with pytest.raises(bw.InputError, match=message):
        repeated.vpc(**options)


def test_the_command_saves_what_python_gives_on_any_number_of_workers(cli):
    cli("pk", THEOPHYLLINE, "-B", 0, "--out", "run", "--no-report")
    words = ["--seed", 1, "--simulations", 40, "--log-y", "--unit-of", "TIME=h", "--workers", 2, "--json"]
    folder = Path(json.loads(cli("vpc", "run", *words).out)["folder"])
    found, saved = bw.load("run").vpc(seed=1, simulations=40, workers=1), pd.read_csv(folder / "simulated.csv")
    assert saved.to_numpy(float) == approx(found.table("simulated").to_numpy(float), rel=1e-5)
    assert (
        " ".join(pd.read_csv(folder / "vpc.csv"))
        == "endpoint group from to count percentile observed lower median upper"
    )
    assert "Time (h)" in (folder / "figures/vpc.svg").read_text()


def test_only_a_pk_model_has_one():
    with pytest.raises(bw.InputError, match="PK model"):
        bw.bootstrap([1, 2, 3], "mean").vpc()


def test_numbers_are_written_without_exponents():
    assert list(map(positional, (3111.1, -0.00004, 2.0, 12345678))) == ["3,110", "-0.00004", "2", "12,300,000"]
    assert list(map(ordinal, (1, 2.5, 12, 22, 97.5))) == ["1st", "2.5th", "12th", "22nd", "97.5th"]


M3 = """$PROBLEM censored
$INPUT ID TIME AMT DV
$DATA data.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$PK
  CL = THETA(1) * EXP(ETA(1))
  V = 10
$ERROR
  IPRED = LOG(A(1) / V)
  Y = IPRED + THETA(2) * EPS(1)
  F_FLAG = 0
  IF (DV .LT. -1.2) THEN
    F_FLAG = 1
    Y = PHI((-1.2 - IPRED) / THETA(2))
  ENDIF
$THETA (0, 2) (0, 0.2)
$OMEGA 0.09
$SIGMA 1 FIX
$ESTIMATION METHOD=1 LAPLACIAN INTERACTION
"""


def test_a_streams_m3_likelihood_is_simulated_as_censoring_and_no_other_is(cli):
    data = study().drop(columns="DOSE").assign(DV=lambda rows: np.log(rows.DV))
    data.assign(DV=data.DV.mask(data.DV < -1.2, -9)).to_csv("data.csv", index=False, na_rep=".")
    for name, text in (("m3", M3), ("other", M3.replace("PHI((-1.2 - IPRED)", "PHI(0.8 * (-1.2 - IPRED)"))):
        Path(f"{name}.mod").write_text(text)
        cli("pk", f"{name}.mod", "-B", 0, "--evaluate", "--no-report", "--out", name)
    data = data.assign(CENS=1 * (data.DV < -1.2), DV=data.DV.clip(lower=-1.2))
    own, stream = run(data, "DV ~ normal(log(conc), sd)", evaluate=True).vpc(seed=1), bw.load("m3").vpc(seed=1)
    for name in ("vpc", "censored"):
        pd.testing.assert_frame_equal(stream.table(name), own.table(name))
    assert "cannot be simulated" in cli("vpc", "other").err
