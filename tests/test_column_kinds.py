"""Columns that are neither plain numbers nor plain labels: declared categories, TRUE and FALSE, and quantities."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import THEOPHYLLINE, theophylline_data
from pytest import approx

import bootwise as bw

DIED = np.array([1] * 3 + [0] * 9 + [1] * 8 + [0] * 4)
TREATED = np.repeat([1, 0], 12)
LOG_ODDS_RATIO = np.log((3 / 9) / (8 / 4))
OUTCOMES, ARMS = ["survived", "dead"], ["placebo", "unused", "drug"]
PLAIN = {"outcome": np.where(DIED, "dead", "survived"), "arm": np.where(TREATED, "drug", "placebo")}
DEATH = bw.Regression("outcome ~ arm", family="logistic")


def estimates(data, estimator, **options):
    result = bw.bootstrap(data, estimator, replicates=0, **options)
    return {name: row["estimate"] for name, row in result.summary()["estimates"].items()}


def declared():
    return {"outcome": pd.Categorical(PLAIN["outcome"], OUTCOMES), "arm": pd.Categorical(PLAIN["arm"], ARMS)}


def enumerated():
    return pl.DataFrame(PLAIN).cast({"outcome": pl.Enum(OUTCOMES), "arm": pl.Enum(ARMS)})


def written(tmp_path, **columns):
    pd.DataFrame(columns).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.parametrize(
    "make", [declared, lambda: pd.DataFrame(declared()), enumerated, lambda: enumerated().to_dict()]
)
def test_declared_categories_keep_their_order(make):
    assert estimates(make(), DEATH)["arm[drug]"] == approx(LOG_ODDS_RATIO)


def test_parquet_keeps_a_declared_order_and_not_that_of_the_rows(tmp_path):
    pd.DataFrame(declared()).to_parquet(tmp_path / "pandas.parquet")
    enumerated().write_parquet(tmp_path / "enum.parquet")
    pl.DataFrame(PLAIN).reverse().cast(pl.Categorical).write_parquet(tmp_path / "unordered.parquet")
    for name in "pandas", "enum":
        assert estimates(tmp_path / f"{name}.parquet", DEATH)["arm[drug]"] == approx(LOG_ODDS_RATIO)
    assert estimates(tmp_path / "unordered.parquet", DEATH) == approx(estimates(PLAIN, DEATH))


def test_a_saved_run_keeps_the_order(tmp_path):
    bw.bootstrap(pd.DataFrame(declared()), DEATH, replicates=49, seed=1).save(tmp_path / "run")
    assert bw.replay(tmp_path / "run").summary()["outcome"] == "identical"
    kept = tmp_path / "run/inputs/categories.toml"
    kept.write_text(kept.read_text().replace("survived", "x").replace("dead", "survived"))
    assert "categories.toml" in bw.replay(tmp_path / "run").summary()["changed"][0]


def test_declared_numbers_are_categories():
    data = pd.DataFrame({"y": [1, 3, 10, 12, 4, 6], "site": pd.Categorical([1, 1, 2, 2, 3, 3], [3, 1, 2])})
    assert estimates(data, bw.Regression("y ~ site")) == approx({"intercept": 5, "site[1]": -3, "site[2]": 6})


def test_agreement_takes_its_occasions_in_the_declared_order():
    visit = pd.Categorical(["pre", "post"] * 4, ["pre", "post"])
    data = pd.DataFrame({"id": np.repeat([1, 2, 3, 4], 2), "visit": visit, "y": [1, 3, 4, 5, 7, 10, 2, 4]})
    ordered = bw.Agreement(occasion="visit", occasions=["pre", "post"])
    assert estimates(data, bw.Agreement(occasion="visit"), unit="id") == estimates(data, ordered, unit="id")


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("True", "False"), ("true", "false"), ("T", "F")])
def test_true_and_false_are_one_and_zero(tmp_path, words):
    flags = [*np.where(DIED, *words), "NA"]
    data = written(tmp_path, died=flags, treated=[*np.where(TREATED, *words), words[0]], score=[*TREATED, 1])
    expected = {
        "mean(died)": 11 / 24,
        "mean(died == TRUE)": 11 / 24,
        f'mean(died != "{words[0]}")': 13 / 24,
        "mean(died[treated])": 3 / 12,
        "mean(died[treated == FALSE])": 8 / 12,
        "roc_auc(score, died)": (3 * 4 + (3 * 9 + 8 * 4) / 2) / (11 * 13),
        "survival(score, died, 0)": 16 / 24,
        "kappa(died, score)": (7 / 24 - 0.5) / 0.5,
    }
    assert estimates(data, list(expected)) == approx(expected)
    assert estimates(data, "mean(died)", where="not treated") == approx({"mean(died)": 8 / 12})
    assert list(estimates(data, lambda rows: rows.died[rows.treated].mean()).values()) == approx([3 / 12])
    line = estimates(data, bw.Curve("died ~ a + b * (treated == TRUE)"))
    assert line == approx({"a": 8 / 12, "b": 3 / 12 - 8 / 12})
    term = f"treated[{words[0]}]"
    assert estimates(data, bw.Regression("died ~ treated"))[term] == approx(3 / 12 - 8 / 12)
    assert estimates(data, bw.Regression("died ~ treated", family="logistic"))[term] == approx(LOG_ODDS_RATIO)


def test_a_column_named_true_is_that_column():
    assert estimates({"true": [2, 3, 4, 5], "guess": [2, 3, 4, 1]}, "a = mean(guess == TRUE)") == {"a": 0.75}


@pytest.mark.parametrize("cells", [["F", "F", "F"], ["1.5", "TRUE", "2"]])
def test_a_sex_or_a_stray_word_is_not_a_truth_value(tmp_path, cells):
    with pytest.raises(bw.InputError, match="not a number"):
        estimates(written(tmp_path, x=cells), "mean(x)")


@pytest.mark.parametrize("form", ["{} kg", "{}kg", "{},5 kg", "{}%", "${}", "<{}", "19{}-01-05", "1:{}", "1{}/80"])
def test_measurements_with_text_are_not_taken_for_categories(form):
    data = {"y": np.arange(40.0) % 7, "weight": [form.format(50 + k // 4) for k in range(40)]}
    with pytest.raises(bw.InputError, match="look like measurements.*--categorical weight"):
        estimates(data, bw.Regression("y ~ weight"))
    assert len(estimates(data, bw.Regression("y ~ factor(weight)"))) == 10


def test_a_search_for_covariates_refuses_measurements_with_text(cli, tmp_path):
    data = theophylline_data()
    weighed = written(tmp_path, **data.assign(SIZE=data.WT.astype(str) + " kg"))
    done = cli("covariates", THEOPHYLLINE, "--data", weighed, "--test", "cl ~ SIZE", "-B", 0)
    assert done.status == 2 and "look like measurements" in done.err


@pytest.mark.parametrize(
    "levels", [["10 mg", "20 mg", "40 mg", "placebo"], [f"{k}0-{k}9" for k in range(1, 9)], [f"S{k}" for k in range(9)]]
)
def test_arms_bands_and_sites_are_categories(levels):
    data = {"y": np.arange(4.0 * len(levels)) % 7, "group": levels * 4}
    assert len(estimates(data, bw.Regression("y ~ group"))) == len(levels)


def test_times_that_differ_by_rounding_are_tied():
    rng = np.random.default_rng(1)
    entry, tenths, died = rng.integers(400, 800, 60), rng.integers(0, 13, 60), rng.integers(0, 2, 60)
    data = {"entry": entry / 10, "exit": (entry + tenths) / 10, "tenths": tenths, "died": died}
    of = {k: f"survival(exit + 0.1 - entry - 0.1, died, {k / 10})" for k in range(13)}
    found = estimates(data, [*of.values(), "m = median_survival(exit - entry, died)"])
    curve = np.cumprod([1 - died[tenths == k].sum() / (tenths >= k).sum() for k in range(13)])
    assert [found[text] for text in of.values()] == approx(curve)
    assert found["m"] == approx((curve < 0.5).argmax() / 10)
