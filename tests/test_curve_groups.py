"""Named curves, weights by the fit, and groups that share parameters, against SciPy's fits and the textbook F test."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES
from pytest import approx
from scipy import optimize, stats

import bootwise as bw

DOSES = np.repeat([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10], 3)
POTENCY = pd.read_csv(EXAMPLES / "potency.csv")
PARALLEL = bw.Curve("response ~ logistic4(dose)", share=["bottom", "top", "hill"])


@np.errstate(divide="ignore")
def logistic5(x, bottom, top, ec50, hill, asymmetry):
    return bottom + (top - bottom) / (1 + (2 ** (1 / asymmetry) - 1) * (ec50 / x) ** hill) ** asymmetry


def logistic4(x, bottom, top, ec50, hill):
    return logistic5(x, bottom, top, ec50, hill, 1)


def emax(x, e0, emax, ec50):
    return e0 + emax * x / (ec50 + x)


def michaelis_menten(x, vmax, km):
    return vmax * x / (km + x)


def decay(x, initial, plateau, rate):
    return plateau + (initial - plateau) * np.exp(-rate * x)


def fit(data, curve, **options):
    return bw.bootstrap(data, curve, **{"replicates": 0, "seed": 1} | options)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e5])
@pytest.mark.parametrize(
    "function, truth",
    [
        (logistic4, [5, 90, 0.2, 1.3]),
        (logistic4, [5, 90, 0.2, -1.3]),
        (logistic5, [5, 90, 0.2, 1.5, 0.6]),
        (logistic5, [5, 90, 0.2, -1.2, 2]),
        (emax, [80, -60, 0.4]),
        (michaelis_menten, [70, 0.5]),
        (decay, [90, 10, 1.5]),
    ],
)
def test_a_named_curve_is_scipys_fit_in_any_unit_of_x(function, truth, unit):
    y = function(DOSES, *truth) + np.random.default_rng(1).normal(0, 0.5, len(DOSES))
    expected = optimize.curve_fit(function, DOSES, y, truth)[0]
    found = fit({"x": DOSES * unit, "y": y, "top": y}, bw.Curve(f"y ~ {function.__name__}(x)")).table().estimate
    assert list(found.index) == list(
        getattr(function, "__wrapped__", function).__code__.co_varnames[1 : len(truth) + 1]
    )
    powers = [{"ec50": 1, "km": 1, "rate": -1}.get(name, 0) for name in found.index]
    assert list(found / float(unit) ** np.array(powers)) == approx(expected, rel=2e-4)


@pytest.mark.parametrize("hill", [-1.5, 1.5])
@pytest.mark.parametrize(
    ("options", "bounds"),
    [
        ({"lower": {"bottom": 0}}, (0, np.inf)),
        ({"lower": {"bottom": 15}}, (15, np.inf)),
        ({"upper": {"top": 85}}, (-np.inf, 85)),
        ({"start": {"hill": 1}}, (-np.inf, np.inf)),
    ],
)
def test_the_plateaus_do_not_change_places_for_a_bound_or_a_start(hill, options, bounds):
    y = logistic4(DOSES, 10, 90, 0.3, hill) + np.random.default_rng(1).normal(0, 2, len(DOSES))
    limits = [bounds[0], -np.inf, 0, -np.inf], [np.inf, bounds[1], np.inf, np.inf]
    expected = optimize.curve_fit(logistic4, DOSES, y, [20, 80, 0.3, hill], bounds=limits)[0]
    summary = fit({"x": DOSES, "y": y}, bw.Curve("y ~ logistic4(x)", **options)).summary()
    assert [row["estimate"] for row in summary["estimates"].values()] == approx(expected, rel=1e-3)
    assert not any("start" in note or "changed places" in note for note in summary["notes"])


@pytest.mark.parametrize(
    ("options", "by"), [({"fix": {"hill": -1}}, None), ({"fix": {"hill": -1}, "share": "top"}, "batch")]
)
def test_plateaus_that_had_to_change_places_are_noted(options, by):
    summary = fit(POTENCY, bw.Curve("response ~ logistic4(dose)", **options), by=by).summary()
    assert any("bottom above top" in note for note in summary["notes"])


def test_a_list_given_to_share_is_explained():
    with pytest.raises(bw.InputError, match="Repeat --share"):
        fit(POTENCY, bw.Curve("response ~ logistic4(dose)", share="top,bottom"), by="batch")


def test_a_fixed_value_is_held_and_can_be_used():
    rows = POTENCY.query("batch == 'test'")
    expected = optimize.curve_fit(lambda x, *p: logistic4(x, 0, *p), rows.dose, rows.response, [90, 50, 1])[0]
    result = fit(rows, bw.Curve("response ~ logistic4(dose)", fix={"bottom": 0}), derive="span = top - bottom")
    assert list(result.table().estimate) == approx([*expected, expected[0]], rel=1e-5)
    assert "bottom fixed at 0" in result.methods()


def test_every_replicate_settles_its_own_weights(tmp_path):
    rng = np.random.default_rng(2)
    y = logistic4(DOSES, 5, 90, 0.2, 1.3) * rng.normal(1, 0.1, len(DOSES))
    draws = np.vstack([np.arange(24), np.arange(24) // 3 * 3 + rng.integers(0, 3, (3, 24))])
    np.savetxt(tmp_path / "draws.csv", draws + 1, "%d", ",")
    curve = bw.Curve("y ~ logistic4(x)", weights="1 / fit^2")
    result = bw.bootstrap({"x": DOSES, "y": y}, curve, resamples=tmp_path / "draws.csv")
    for rows, found in zip(draws, result.replicates[["bottom", "top", "ec50", "hill"]].to_numpy()):
        values = [5, 90, 0.2, 1.3]
        for _ in range(25):
            values = optimize.curve_fit(logistic4, DOSES[rows], y[rows], values, logistic4(DOSES[rows], *values))[0]
        assert found == approx(values, rel=2e-4)


def test_the_prediction_band_follows_weights_by_the_fit():
    x = np.linspace(1, 20, 400)
    y = 3 * x * np.random.default_rng(3).normal(1, 0.1, 400)
    band = fit({"x": x, "y": y}, bw.Curve("y ~ b * x", weights="1 / fit^2"), replicates=99).predict([2, 20])
    assert list(band.prediction_upper / band.fit) == approx([1.196] * 2, abs=0.015)


def test_a_column_named_fit_is_the_column():
    data = {"x": [1, 2, 3, 4], "y": [1.0, 3, 2, 6], "fit": [1, 1, 5, 2]}
    expected = np.polyfit(data["x"], data["y"], 1, w=np.sqrt(data["fit"]))[::-1]
    assert list(fit(data, bw.Curve("y ~ a + b * x", weights="fit")).table().estimate) == approx(expected)


def test_shared_parameters_are_one_joint_fit_and_are_tested_by_f():
    def joint(x, first, second, bottom, top, hill):
        return logistic4(x, bottom, top, np.where(POTENCY.batch == "test", second, first), hill)

    expected, covariance = optimize.curve_fit(joint, POTENCY.dose, POTENCY.response, [40, 60, 5, 95, 1])
    shared = fit(POTENCY, PARALLEL, by="batch", derive="ratio = `reference:ec50` / `test:ec50`", replicates=199)
    rows = shared.summary()["estimates"]
    assert list(rows) == ["reference:ec50", "test:ec50", "bottom", "top", "hill", "ratio"]
    assert [row["estimate"] for row in rows.values()] == approx([*expected, expected[0] / expected[1]], rel=1e-5)
    assert rows["hill"]["asymptotic"]["se"] == approx(covariance[4, 4] ** 0.5, rel=1e-3)
    assert shared.summary()["design"]["strata"] == {"reference": 24, "test": 24}
    assert list(shared.predict([50]).fit) == approx(
        [logistic4(50, *expected[2:4], e, expected[4]) for e in expected[:2]]
    )

    full = 0
    for _, own in POTENCY.groupby("batch"):
        values = optimize.curve_fit(logistic4, own.dose, own.response, [5, 95, 50, 1])[0]
        full += ((own.response - logistic4(own.dose, *values)) ** 2).sum()
    f = (((POTENCY.response - joint(POTENCY.dose, *expected)) ** 2).sum() - full) / 3 / (full / 40)
    apart = fit(POTENCY, bw.Curve("response ~ logistic4(dose)"), by="batch")
    test = bw.compare(apart, shared, nested=True).summary()["models"][0]["test"]
    assert (test["df"], test["residual_df"], test["f"], test["p"]) == approx((3, 40, f, stats.f.sf(f, 3, 40)), rel=1e-4)


def test_the_f_test_takes_the_larger_models_weights_for_both():
    x = np.linspace(1, 9, 20)
    y = (2 + x + 0.05 * x**2) * np.random.default_rng(4).normal(1, 0.05, 20)
    line, bent = (
        fit({"x": x, "y": y}, bw.Curve(f"y ~ a + b * x{more}", weights="1 / fit^2")) for more in ("", "+ c * x^2")
    )
    roots = 1 / np.polyval(bent.table().estimate[::-1], x)
    small, large = (np.polyfit(x, y, degree, w=roots, full=True)[1][0] for degree in (1, 2))
    assert bw.compare(line, bent, nested=True).summary()["models"][1]["test"]["f"] == approx((small / large - 1) * 17)


@pytest.mark.parametrize("curve", [PARALLEL, bw.Curve("response ~ logistic4(dose)")])
def test_a_bad_curve_spoils_no_other(curve):
    bad = pd.DataFrame({"batch": "void", "dose": 0.0, "response": [5.0, 6, 4, 5, 7, 5]})
    clean, mixed = (fit(data, curve, by="batch", replicates=99) for data in (POTENCY, pd.concat([POTENCY, bad])))
    assert mixed.table().loc[clean.table().index].equals(clean.table())
    assert "void" in str(mixed)


def test_many_groups_get_a_row_each_and_one_figure(cli):
    rng = np.random.default_rng(5)
    parts = [
        pd.DataFrame(
            {"compound": f"c:{k}", "x": DOSES, "y": logistic4(DOSES, 0, 90, 0.1 + k / 200, 1) + rng.normal(0, 2, 24)}
        )
        for k in range(126)
    ]
    pd.concat([*parts, parts[0][:3].assign(compound="short")]).to_csv("screen.csv", index=False)
    done = cli("curve", "screen.csv", "y ~ logistic4(x)", "--by", "compound", "-B", 39, "--no-report", "--out", "run")
    assert "first 40 of 127 groups" in done.out and "1 has no valid fit" in " ".join(done.out.split())
    table, run = pd.read_csv("run/groups.csv").set_index("compound"), bw.load("run")
    assert list(table.ec50[:126]) == approx([0.1 + k / 200 for k in range(126)], rel=0.35)
    assert np.isnan(table.ec50["short"]) and "more points" in table.notes["short"]
    assert table.ec50_upper["c:7"] == approx(run.table().upper["c:7:ec50"]) == run.groups().ec50_upper[7]
    assert pd.read_csv("run/bands.csv").groupby("compound").size().eq(8).all()


def test_a_shared_run_replays_and_draws_each_group(cli):
    words = ["curve", EXAMPLES / "potency.csv", "response ~ logistic4(dose)", "--by", "batch", "--share", "hill"]
    assert cli(*words, "--fix", "bottom=5", "-B", 49, "--no-report", "--out", "run").status == 0
    assert json.loads(cli("replay", "run", "--json").out)["outcome"] == "identical"
    axes = bw.load("run").plot("curves").axes[0]
    assert axes.get_xscale() == "log" and axes.get_legend_handles_labels()[1] == ["batch reference", "batch test"]


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("response ~ logistic4(dose)", {"share": "hill"}, "--by"),
        ("response ~ logistic4(dose)", {"share": "hil", "by": "batch"}, "Did you mean 'hill'"),
        ("response ~ logistic4(log(dose) - 1)", {}, r"logistic4\(10\^x\)"),
        ("response ~ logistic(dose)", {}, "Did you mean 'logistic"),
        ("response ~ emax(dose)", {"fix": {"top": 1}}, "--fix names 'top'"),
        ("response ~ michaelis_menten(dose - 1)", {"weights": "1 / fit"}, "the fit is 0 there"),
        ("response - 50 ~ logistic4(dose)", {"weights": "1 / fit^2"}, "infinite at zero"),
        ("response ~ logistic4(dose)", {"share": "hill", "by": "response"}, "the limit is 100"),
    ],
)
def test_what_cannot_be_meant_is_refused(formula, options, message):
    own = {key: value for key, value in options.items() if key != "by"}
    with pytest.raises(bw.InputError, match=message):
        fit(POTENCY, bw.Curve(formula, **own), by=options.get("by"))
