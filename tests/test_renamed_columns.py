"""--column, text in DVID, and time that starts again at each occasion: raw PK data with no editing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, THEOPHYLLINE, memory_file, pk_model, read_table, theophylline_data
from pytest import approx

import bootwise as bw

ONE = "d/dt(central) = -k * central\nDV ~ normal(central, 1)"


def evaluated(text, **options):
    data = memory_file(text.replace(" / ", "\n"))
    return bw.bootstrap(data, pk_model(ONE, {"k": 0.1}, evaluate=True), replicates=0, **options)


def test_a_column_answers_to_both_names_and_displaces_the_one_that_had_the_new():
    table = read_table("A title\nID,Subject,t\n1,a,5\n2,b,6\n", "ID", columns={"ID": "subject", "TIME": "t"})
    table = pickle.loads(pickle.dumps(table))
    assert [table.labels(name).tolist() for name in ("ID", "Subject", "ID_data")] == [["a", "b"]] * 2 + [["1", "2"]]
    assert table.numbers("TIME").tolist() == [5, 6]
    swapped = read_table("a,b\n1,2\n", columns={"a": "b", "b": "a"})
    assert [swapped.numbers(name)[0] for name in "ab"] == [2, 1]


def test_a_renamed_file_gives_the_same_fit_and_replays(cli):
    theophylline_data().rename(columns={"ID": "Subject", "DV": "conc (mg/L)"}).to_csv("raw.csv", index=False)
    assert "--column ID=NAME" in cli("pk", THEOPHYLLINE, "--data", "raw.csv").err
    names = ["--column", "ID=Subject", "--column", "DV=conc (mg/L)"]
    assert not cli("pk", THEOPHYLLINE, "--data", "raw.csv", *names, "-B", 0, "--no-report", "--out", "run").status
    model = bw.PKModel.read(THEOPHYLLINE)
    assert bw.load("run").summary()["fit"]["ofv"] == bw.fit(None, model).ofv
    assert bw.fit("raw.csv", model, column={"ID": "Subject", "DV": "conc (mg/L)"}).ofv == bw.fit(None, model).ofv
    assert not cli("replay", "run").status


def test_a_wrong_column_is_named_and_a_stream_takes_none():
    with pytest.raises(bw.InputError, match="--column: .* no column 'Wtt'. Did you mean 'WT'"):
        bw.fit(None, bw.PKModel.read(THEOPHYLLINE), column="W=Wtt")
    with pytest.raises(bw.InputError, match="by position"):
        bw.fit(None, bw.PKModel.read(EXAMPLES / "theophylline.mod"), column="W=WT")


@pytest.mark.parametrize(
    "text, options",
    [
        ("ID,OCC,TIME,AMT,DV / 1,1,0,100, / 1,1,2,,5 / 1,2,0,50, / 1,2,1,,5", {}),
        ("ID,Period,TIME,AMT,DV / 1,,0,100, / 1,a,2,,5 / 1,,0,50, / 1,b,1,,5", {}),
        ("ID,visit,TIME,AMT,DV / 1,1,0,100, / 1,,2,,5 / 1,2,0,50, / 1,,1,,5", {"column": "OCC=visit"}),
        ("ID,OCC,TIME,AMT,DV / 1,1,0,100, / 1,1,2,,5 / 1,2,0,9, / 1,3,0,50, / 1,3,1,,5", {}),
        ("ID,OCC,TIME,AMT,DV,DVID / 1,1,0,100,, / 1,1,2,,5,cp / 1,2,0,,9,pca / 1,2,0,50,, / 1,2,1,,5,cp", {}),
    ],
)
def test_an_occasion_whose_time_starts_again_begins_empty(text, options):
    result = evaluated(text, **options, where='DVID == "cp"' if "DVID" in text else None)
    assert result.predictions.PRED.tolist() == approx([100 * np.exp(-0.2), 50 * np.exp(-0.1)])
    assert "TIME starts again" in result.summary()["notes"][0]


def test_a_predose_sample_can_begin_the_occasion_and_time_that_runs_on_resets_nothing():
    again = evaluated("ID,OCC,TIME,AMT,DV / 1,1,0,100, / 1,1,2,,5 / 1,2,-1,,0 / 1,2,0,50, / 1,2,1,,5")
    assert again.predictions.PRED.tolist()[1:] == approx([0, 50 * np.exp(-0.1)])
    on = evaluated("ID,OCC,TIME,AMT,DV / 1,1,0,100, / 1,1,2,,5 / 1,2,2,50, / 1,2,3,,5")
    assert on.predictions.PRED[1] == approx(100 * np.exp(-0.3) + 50 * np.exp(-0.1))
    with pytest.raises(bw.InputError, match="line 4: TIME falls"):
        evaluated("ID,OCC,TIME,AMT,DV / 1,1,0,100, / 1,1,2,,5 / 1,1,1,,5")


def test_a_categorical_column_keeps_its_order_under_another_name():
    data = pd.DataFrame({"g": pd.Categorical(list("abab"), ["b", "a"]), "y": [1.0, 2, 3, 5]})
    assert list(bw.bootstrap(data, bw.Regression("y ~ arm"), column="arm=g", replicates=0))[1] == "arm[a]"
