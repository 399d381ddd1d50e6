"""Unknowns on a standard curve, against the algebraic inverse and Fieller's limits."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES
from pytest import approx
from scipy import stats

import bootwise as bw

X = np.repeat(np.arange(1.0, 11), 4)
LINE = {"x": X, "y": 2 + 3 * X + np.tile([-0.6, 0.2, -0.2, 0.6], 10)}
"""It has one spread at every x, as Fieller's limits assume."""
STANDARDS = pd.read_csv(EXAMPLES / "standards.csv")


def read(data, formula, unknowns, weights=None, **options):
    curve = bw.Curve(formula, weights=weights, unknowns=unknowns)
    return bw.bootstrap(data, curve, **{"seed": 1, "replicates": 199} | options)


def fieller(response, wells):
    line = stats.linregress(X, LINE["y"])
    k = stats.t.ppf(0.975, 38) ** 2 * np.sum((LINE["y"] - line.intercept - line.slope * X) ** 2) / 38
    gap = response - LINE["y"].mean()
    terms = [line.slope**2 - k / np.sum((X - 5.5) ** 2), -2 * gap * line.slope, gap**2 - k * (1 / wells + 1 / 40)]
    return 5.5 + np.sort(np.roots(terms))


@pytest.mark.parametrize("scheme", ["case", "residual", "parametric", "wild", "bayesian"])
def test_the_limits_on_a_line_are_fiellers(scheme):
    unknowns = {"sample": ["one", "four", "four", "four", "four"], "y": [9, 24.8, 25.2, 25.3, 24.7]}
    table = read(LINE, "y ~ a + b * x", unknowns, scheme=scheme, replicates=4999).table()
    for name, limits in (("x:one", fieller(9, 1)), ("x:four", fieller(25, 4))):
        assert [table.lower[name], table.upper[name]] == approx(limits, abs=0.06 * np.ptp(limits))


def test_a_ratio_of_unknowns_has_both_their_errors():
    unknowns = {"sample": ["a", "b"], "y": [20, 20]}
    table = read(LINE, "y ~ a + b * x", unknowns, derive="gap = `x:a` - `x:b`", replicates=1999).table()
    assert table.se["gap"] == approx(2**0.5 * table.se["x:a"], rel=0.06)


@pytest.mark.parametrize("sign", [1, -1])
def test_readings_are_the_algebraic_inverse_or_else_unbounded(sign):
    od = sign * np.array([0.1, 0.5, 1.5, 2.2, 9, -1])
    result = read(STANDARDS.assign(od=sign * STANDARDS.od), "od ~ logistic4(conc)", {"od": od}, weights="1 / fit^2")
    table, rows = result.table(), result.summary()["estimates"]
    bottom, top, ec50, hill, *found = table.estimate
    assert found[:4] == approx(ec50 * ((od[:4] - bottom) / (top - od[:4])) ** (1 / hill), rel=1e-9)
    assert list(table.loc["x:5", ["estimate", "lower", "upper"]]) == [math.inf, 2000, math.inf]
    assert list(table.loc["x:6", ["estimate", "lower", "upper"]]) == [-math.inf, -math.inf, 8.2]
    assert [(rows[n]["estimate"], rows[n]["unbounded"]) for n in ("x:5", "x:6")] == [
        (None, ["upper"]),
        (None, ["lower"]),
    ]


def test_a_line_is_followed_only_a_little_beyond_its_standards():
    rows = read(LINE, "y ~ a + b * x", {"y": [35, 300]}).summary()["estimates"]
    assert rows["x:1"]["estimate"] == approx(11, abs=0.1) and "outside the standards" in rows["x:1"]["notes"][0]
    assert rows["x:2"]["estimate"] is None and rows["x:2"]["unbounded"] == ["upper"]


def test_wells_are_averaged_on_the_scale_of_the_response_and_a_python_function_serves():
    def curve(x, a, b):
        return np.array([a + b * math.log(value) for value in x])

    table = read(LINE, "log(y) ~ a + b * log(x)", {"sample": ["s", "s"], "y": [8, 18]}).table().estimate
    assert table["x:s"] == approx(math.exp((math.log(12) - table["a"]) / table["b"]))
    logged = {"x": X, "y": np.log(LINE["y"])}
    assert read(logged, curve, {"y": [math.log(12)]}, replicates=0).table().estimate["x:1"] == approx(table["x:s"])


@pytest.mark.parametrize("share", [(), "b"])
def test_each_plate_reads_its_own_unknowns(cli, share):
    plates = pd.concat([pd.DataFrame(LINE).assign(plate=1), pd.DataFrame({"x": X, "y": LINE["y"] + 6, "plate": 2})])
    plates.to_csv("plates.csv", index=False)
    Path("u.csv").write_text("Sample;plate;y\ns;1;20,0\ns;2;20,0\nt;2;NA\nt;2;26,0\n")
    words = ["curve", "plates.csv", "y ~ a + b * x", "--unknowns", "u.csv", "-B", 59, "--no-report"]
    done = cli(*words, "--by", "plate", *["--share", share] * bool(share), "--out", "run")
    assert "1 (missing y)" in " ".join(done.out.split())
    table = pd.read_csv("run/unknowns.csv")
    assert list(table.plate) == [1, 2, 2] and list(table.estimate) == approx([6, 4, 6], abs=0.1)
    Path("u.csv").unlink()
    assert json.loads(cli("replay", "run", "--json").out)["outcome"] == "identical"
    assert list(bw.load("run").table().upper.filter(like="x:")) == approx(table.upper)


def test_where_chooses_the_unknowns_of_the_same_plate():
    data = pd.DataFrame(LINE).assign(plate=np.arange(40) % 2)
    table = read(
        data, "y ~ a + b * x", {"sample": ["s", "s"], "plate": [0, 1], "y": [8, 20]}, where="plate == 1"
    ).table()
    assert table.estimate["x:s"] == approx((20 - 2.4) / 3)  # that plate reads 0.4 high


def test_simulated_studies_measure_the_unknown_again():
    found = read(LINE, "y ~ a + b * x", {"y": [20]}).coverage(studies=80, replicates=99, seed=1, workers=1).summary()
    assert 0.85 < found["coverage"]["auto"]["x:1"] < 1


@pytest.mark.parametrize(
    "formula, unknowns, options, message",
    [
        ("y ~ a + b * x", {"od": [1]}, {}, "no column 'y'"),
        ("y ~ a + b * x", {"sample": ["", "s"], "y": [1, 2]}, {}, "sample is empty"),
        ("y ~ a + b * x + c * g", {"y": [9]}, {}, "one numeric column"),
        ("y ~ a + b * (x - 4)^2", {"y": [9]}, {}, "does not keep rising"),
        ("y ~ a + b * x", {"y": [9]}, {"interval": "double"}, "an unknown.s or"),
        ("y ~ a + b * x", {"y": [9], "g": [7]}, {"by": "g"}, "has no standards"),
    ],
)
def test_what_has_no_one_reading_is_refused(formula, unknowns, options, message):
    with pytest.raises(bw.InputError, match=message):
        read(LINE | {"g": np.arange(40) % 2}, formula, unknowns, **options)


def test_wells_that_disagree_are_noted():
    rows = read(LINE, "y ~ a + b * x", {"sample": list("aabb"), "y": [10, 10.5, 10, 16]}).summary()["estimates"]
    assert [any("differ far more" in note for note in rows[name]["notes"]) for name in ("x:a", "x:b")] == [False, True]


def test_what_is_derived_from_a_sample_beyond_the_curve_has_no_number():
    derive = ["neat = 20 * `x:1`", "inverse = 1 / `x:1`", "ratio = `x:2` / `x:1`"]
    table = read(LINE, "y ~ a + b * x", {"y": [300, 20]}, derive=derive).table()
    assert list(table.loc["neat", ["estimate", "lower", "upper"]]) == [math.inf, 200, math.inf]
    assert table.loc[["inverse", "ratio"], ["estimate", "lower", "upper"]].isna().all(axis=None)
