"""--by: each group as it would be alone, and contrasts that keep any pairing."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import bootwise as bw

LINE = bw.Curve("y ~ a + b * x")


def run(data, statistic, **options):
    return bw.bootstrap(data, statistic, **{"seed": 1, "replicates": 399, "workers": 1} | options)


@pytest.fixture(scope="module")
def arms():
    rng, sizes = np.random.default_rng(1), [6, 14, 25]
    x = rng.uniform(0, 10, sum(sizes))
    table = pd.DataFrame({"arm": np.repeat(["a", "b", "c"], sizes), "x": x, "y": 1 + x + rng.gamma(2, size=len(x))})
    table["event"] = (table.y > 7) * (table.arm != "a") * 1
    return table.sample(frac=1, random_state=1).reset_index(drop=True)


def draws_file(path, draws):
    path.write_text("".join(",".join(map(str, row + 1)) + "\n" for row in draws))
    return path


@pytest.mark.parametrize(
    "statistic, interval",
    [
        (["m = mean(y)", "s = sd(y)", "q = median(y)"], "auto"),
        (bw.Agreement("x", "y"), "auto"),
        (LINE, "auto"),
        (LINE, "studentized"),
        (bw.Regression("y ~ x", validate=True), "auto"),
        (bw.Regression("floor(y) ~ x", "poisson"), "percentile"),
        (lambda rows: {"m": rows["y"].to_numpy().mean()}, "auto"),
    ],
)
def test_on_the_same_draws_a_group_has_the_intervals_that_it_has_alone(arms, tmp_path, statistic, interval):
    rng, rows = np.random.default_rng(2), [np.flatnonzero(arms.arm == level) for level in "abc"]
    picks = [rng.integers(len(own), size=(99, len(own))) for own in rows]
    whole = draws_file(tmp_path / "all.txt", np.hstack([own[pick] for own, pick in zip(rows, picks)]))
    options = {"replicates": None, "interval": interval}
    grouped = run(arms, statistic, by="arm", resamples=whole, **options)
    alone = run(arms.iloc[rows[1]], statistic, resamples=draws_file(tmp_path / "b.txt", picks[1]), **options)
    for name, row in alone.table().iterrows():
        pd.testing.assert_series_equal(grouped.table().loc[f"b:{name}"], row, check_names=False, rtol=1e-6)
    for measure, entry in alone.summary().get("validation", {}).items():
        assert grouped.summary()["validation"][f"b:{measure}"] == approx(entry)
    if statistic is LINE:
        bands = grouped.predict({"arm": ["b", "b"], "x": [2, 5]}, interval="auto").drop(columns="arm")
        assert bands.to_numpy() == approx(alone.predict([2, 5], interval="auto").to_numpy(), rel=1e-6)


def test_a_group_with_no_events_has_an_upper_limit(arms):
    row = run(arms, "p = mean(event)", by="arm").table().loc["a:p"]
    assert row.estimate == 0 and row.upper > 0.3


def test_a_contrast_of_lines_has_welchs_error(arms):
    result = run(arms, LINE, by="arm", derive="gap = `b:b` - `c:b`")
    fits = [stats.linregress(own.x, own.y) for own in (arms[arms.arm == level] for level in "bc")]
    gap = result.summary()["estimates"]["gap"]
    assert gap["estimate"] == approx(fits[0].slope - fits[1].slope)
    assert gap["asymptotic"]["se"] == approx(np.hypot(fits[0].stderr, fits[1].stderr))


@pytest.mark.parametrize("scheme", ["case", "bayesian", "balanced"])
def test_a_crossover_keeps_its_pairing(scheme):
    rng = np.random.default_rng(3)
    before, change = rng.normal(0, 10, 40), rng.normal(1, 1, 40)
    table = {"subject": [*range(40)] * 2, "visit": [1] * 40 + [2] * 40, "y": [*before, *before + change]}
    result = run(table, "m = mean(y)", by="visit", unit="subject", scheme=scheme, derive="d = `2:m` - `1:m`")
    assert result.table().se["d"] == approx(stats.sem(change), rel=0.12)


def test_simulated_responses_are_refused_where_units_span_groups(arms):
    with pytest.raises(bw.InputError, match="wild scheme .* pairing"):
        run(arms.assign(subject=np.arange(len(arms)) // 3), LINE, by="arm", unit="subject", scheme="wild")


@pytest.mark.parametrize("scheme", ["residual", "parametric", "wild"])
def test_simulated_responses_follow_each_groups_own_scatter(arms, scheme):
    table = arms.assign(y=arms.y * np.where(arms.arm == "c", 100, 1))
    found = run(table, LINE, by="arm", scheme=scheme).table().se
    for level in "bc":
        alone = run(table[table.arm == level], LINE, scheme=scheme).table().se
        assert found[f"{level}:b"] == approx(alone["b"], rel=0.2)


def test_a_small_group_spoils_no_other(arms):
    table = pd.concat([arms, pd.DataFrame({"arm": ["d", None], "x": [1, 2], "y": [3, 4]})])
    for statistic, name, why in ((LINE, "b", "more points than"), ("b = mean(y)", "b", "only one unit")):
        summary = run(table, statistic, by="arm", derive="gap = `d:b` - `c:b`").summary()
        rows = summary["estimates"]
        assert rows[f"c:{name}"]["status"] == "ok" and rows["d:b"]["lower"] is rows["gap"]["lower"] is None
        assert why in " ".join(rows["d:b"]["notes"])
        assert summary["design"]["rows_left_out"]["missing arm"] == 1


def test_a_group_without_the_reference_level_is_set_aside(arms):
    stage = np.where(arms.arm == "b", 2 + np.arange(len(arms)) % 2, 1 + np.arange(len(arms)) % 3)
    table = arms.assign(stage=stage)[arms.arm != "a"]
    rows = run(table, bw.Regression("y ~ stage", categorical="stage"), by="arm", replicates=0).summary()["estimates"]
    assert rows["c:stage[3]"]["estimate"] is not None and rows["b:stage[3]"]["estimate"] is None
    assert "stage = 2 where others have" in " ".join(rows["b:stage[3]"]["notes"])


def test_a_bad_cell_is_refused_and_not_passed_over_with_its_group(arms):
    with pytest.raises(bw.InputError, match="not a number"):
        run(arms.assign(y=["oops", *arms.y[1:]]), "mean(y)", by="arm")


def test_the_groups_fits_add_up_for_compare(arms):
    fits = [run(arms, LINE, replicates=0, by=by) for by in (None, "arm")]
    alone = [run(own, LINE, replicates=0).summary()["fit"]["ofv"] for _, own in arms.groupby("arm")]
    larger = bw.compare(*fits, nested=True).summary()["models"][1]
    assert (larger["ofv"], larger["test"]["df"]) == (approx(sum(alone)), 4)


def test_a_saved_run_loads_replays_extends_and_numbers_its_subjects(arms, tmp_path):
    table = arms.assign(patient=arms.arm.map({"a": "Alder", "b": "Birch", "c": "Cedar"})).drop(columns="arm")
    options = {"by": "patient", "unit": "row", "derive": "gap = `Birch:b` - `Cedar:b`"}
    result = run(table, LINE, out=tmp_path / "run", replicates=99, report=False, **options)
    pd.testing.assert_frame_equal(bw.load(result.folder).table(), result.table())
    assert list(pd.read_csv(result.folder / "bands.csv"))[:3] == ["patient", "x", "fit"]
    assert bw.replay(result.folder, workers=1).summary()["outcome"] == "identical"
    longer = bw.resume(result.folder, replicates=199, out=tmp_path / "longer", workers=1)
    pd.testing.assert_frame_equal(longer.table(), run(table, LINE, replicates=199, **options).table())
    assert result.figures()[0].name == "groups"
    numbering = result.numbering()
    shown = repr([*map(numbering.section, result.sections()), *map(numbering.figure, result.figures())])
    assert "#B:b" in shown and not any(name in shown + result.methods() for name in set(table.patient))


def test_a_pk_model_refuses_groups():
    with pytest.raises(bw.InputError, match="no --by"):
        run(None, bw.PKModel.read("examples/theophylline.toml"), by="ID")


def test_each_group_is_a_series_of_its_own():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"site": ["a", "b"] * 300, "y": np.repeat(rng.normal(size=100), 6)})
    grouped = run(table, "m = mean(y)", by="site", block=15).table()
    assert grouped.se["b:m"] == approx(run(table[1::2], "m = mean(y)", block=15).table().se["m"], rel=0.15)


def test_many_groups_keep_only_the_deletions_that_a_contrast_needs():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.arange(4000) // 5, "y": rng.lognormal(size=4000)})
    options = {"by": "g", "derive": "gap = `3:m` - `700:m`", "replicates": 39, "seed": 1, "workers": 1}
    many, two = (bw.bootstrap(rows, "m = mean(y)", **options) for rows in (data, data[data.g.isin([3, 700])]))
    assert many.distribution.jackknife.values.shape == (10, 801)
    z = np.array([-1.96, 1.96])
    assert many.distribution.reference(800).limits(z) == approx(two.distribution.reference(2).limits(z))


def test_a_wild_bootstrap_by_groups_has_each_groups_robust_errors():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.repeat(["a", "b"], 30), "x": rng.normal(size=60), "y": rng.normal(size=60)})
    found = bw.bootstrap(data, bw.Regression("y ~ x"), by="g", scheme="wild", replicates=1999, seed=1).table()
    for level, own in data.groupby("g"):
        x = np.column_stack([np.ones(30), own.x])
        pull, hat = np.linalg.pinv(x), x @ np.linalg.pinv(x)
        errors = np.sqrt(pull**2 @ ((own.y - hat @ own.y) ** 2 / (1 - np.diag(hat))))
        assert found.se[[f"{level}:intercept", f"{level}:x"]].tolist() == pytest.approx(errors, rel=0.06)
