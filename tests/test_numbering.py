"""Pages and figures name no patient, and the terminal and the tables do."""

import base64
import html
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE, pk_model, theophylline_data

import bootwise as bw
from bootwise.report.numbering import RARE, Numbering
from bootwise.resampling.figures import Panel

KINDS = [lambda i: f"MRN-77{i}", lambda i: str(7700400 + 13 * i), lambda i: "Zyx" + "abcdefghijklmnop"[i]]


def pages(folder):
    """All their text, with that of the figures within them."""
    text = " ".join(path.read_text() for path in Path(folder).rglob("*") if path.suffix in (".html", ".svg"))
    return html.unescape(
        re.sub('base64,([^"]*)', lambda image: base64.b64decode(image[1]).decode(errors="ignore"), text)
    )


def test_a_pk_run_and_its_checks_name_no_subject(cli):
    data = theophylline_data()
    data.loc[data.index[data.ID == 5][6], "DV"] = 30
    data.assign(ID=data.ID.map(KINDS[1])).to_csv("data.csv", index=False)
    labels = [KINDS[1](i) for i in range(1, 13)]
    options = ("--where", f"ID != {labels[2]}", "--strata", "ID", "--scheme", "parametric")
    assert labels[0] not in cli("pk", THEOPHYLLINE, "--data", "data.csv", *options, "-B", 39, "--out", "run").err
    assert labels[4] in cli("check", "run", "--seeds", 0, "--simulations", 40).out
    text = pages("run")
    assert "ID != #C" in text and "<td>#E</td>" in text and not [label for label in labels if label in text]
    assert pd.read_csv("run/units.csv", dtype=str).label.tolist() == labels


@pytest.mark.parametrize("label, grouping", list(zip(KINDS, ["unit", "cluster", "unit"])))
def test_failures_errors_tests_and_influence_name_no_unit(tmp_path, label, grouping):
    labels = [label(i) for i in range(12)]
    data = pd.DataFrame({"who": labels * 2, "y": np.tile(np.arange(12.0) ** 4, 2)})

    def mean(rows):
        if not (rows.y == 1).any():
            raise KeyError(labels[1])
        return rows.y.mean()

    options = {grouping: "who", "where": f'who != "{labels[3]}"', "replicates": 199, "seed": 1, "min_valid": 0.1}
    result = bw.bootstrap(data, mean, out=tmp_path / "run", **options)
    result.check(seeds=0).save(result.folder)
    text = pages(result.folder) + result._repr_html_() + result.methods() + bw.load(result.folder).methods()
    assert not [each for each in labels if each in text]
    assert all(phrase in text for phrase in ("that drew who #B", "who != #D", "first with: "))
    assert labels[1] in repr(result) and labels[1] in (result.folder / "jackknife.csv").read_text()
    assert labels[3] in bw.load(result.folder).methods(show_labels=True)
    assert labels[11] in result.check(seeds=0, show_labels=True)._repr_html_()


def test_labels_are_shown_on_request_and_a_row_for_each_patient_needs_no_unit(tmp_path):
    data = {"hospital no": [KINDS[1](i) for i in range(9)], "y": np.arange(9.0) ** 2}
    result = bw.bootstrap(data, "mean(y)", where="`hospital no` != 7700413", replicates=99, out=tmp_path / "run")
    assert "7700413" not in pages(tmp_path)
    assert "7700413" in result.report(show_labels=True).page.read_text()


def test_a_measurement_that_differs_in_every_row_is_no_label():
    data = {"dose": [0, 10, 30, 100, 300], "cost": [51000, 62000, 73000, 84000, 95000]}
    result = bw.bootstrap(data, "mean(dose)", where="dose != 0 and cost > 62000", replicates=99)
    assert "dose != 0 and cost > 62000" in result.methods()


@pytest.mark.parametrize(
    "text, shown",
    [
        ("The mode of ID 12, 101 and 3 more is flat.", "The mode of ID #B, #A and 3 more is flat."),
        ("Leaving out ID 12 (its fit failed), a moves", "Leaving out ID #B (its fit failed), #C moves"),
        ("12 units (ID; 101 rows) in a fit at 12.5", "12 units (ID; 101 rows) in a fit at 12.5"),
        ("id!=12.0 and 101 != `ID` and WT > 12 and ID != 7", "id!=#B and #A != `ID` and WT > 12 and ID != #?"),
        ("IGNORE=(ID.EQ.101), DVID == 12", "IGNORE=(ID.EQ.#A), DVID == 12"),
        ("rows['ID'] != 101, of P-004.csv but not P-0041", "rows['ID'] != #A, of #D.csv but not P-0041"),
        ("Raised in 12 of them, first with: no 101 at 12.5", "Raised in 12 of them, first with: no #A at 12.5"),
        ("abs(ID - 12) > 0 and (ID) != (101) and ID < 50", "abs(ID - #B) > 0 and (ID) != (#A) and ID < 50"),
    ],
)
def test_a_label_is_replaced_and_a_like_number_is_not(text, shown):
    assert Numbering({"ID": ["101", "12", "a", "P-004"]}).text(text) == shown


def newborns():
    """Two are twins, one is alone on a ward, and each has a record number, a name and a date of birth in two forms."""
    rng, k = np.random.default_rng(1), np.repeat(np.arange(24), 4)
    born = pd.Timestamp("2019-03-01") + pd.to_timedelta(np.maximum(k * 7 % 24, 1), unit="D")
    data = pd.DataFrame({"ID": 7730000 + 13 * k, "TIME": np.tile([1.0, 2, 4, 8], 24), "GEB": born.strftime("%Y-%m-%d")})
    data = data.assign(
        DAY=born.strftime("%Y%m%d").astype(int), WHO=["zq" + "abcdefghijklmnopqrstuvwx"[i] * 2 for i in k]
    )
    data = data.assign(WARD=np.where(k == 5, "zqward", np.where(k % 2, "north", "south")), WT=2500 + 50 * k)
    return data.assign(DV=10 + data.TIME + rng.normal(size=24)[k] + rng.normal(0, 0.3, 96))


def leaks(folder):
    text = re.sub(r' (d|x|y|id|transform|clip-path|xlink:href)="[^"]*"', "", pages(folder))
    text += " ".join(path.read_text() for path in Path(folder).rglob("table.md"))
    return re.findall(r".{0,30}(?:zq[a-z]{2}|2019-?03-?\d\d|773\d{4}|,730,|20,190,).{0,10}", text)


def test_twins_make_no_date_of_birth_a_level_and_a_shared_level_is_shown(cli):
    model = pk_model("DV ~ normal(a + TIME + eta, sd)", {"a": 10, "sd": 0.3}, "eta = 1")
    where = 'GEB != "2019-03-08" and DAY != 20190315 and WHO != "zqdd"'
    bw.bootstrap(newborns(), model, replicates=0, where=where, strata="WARD", seed=1, out="run")
    for column in ("GEB", "DAY", "ID", "WT"):
        assert cli("vpc", "run", "--by", column, "--bins", 1, "--simulations", 40, "--seed", 1).status == 0
    assert "identifies subjects" in cli("vpc", "run", "--x", "DAY").err
    for words in (["check", "run", "--simulations", 40, "--seed", 1], ["table", "run"], ["gather", "run"]):
        assert cli(*words).status == 0
    text, key = pages("run"), pd.read_csv("run/units.csv", dtype=str).set_index(["column", "label"]).shown
    assert not leaks("run") and "north" in text and "WT ≥ 3,350" in text
    assert f"GEB != {key['GEB', '2019-03-08']} and" in text


@pytest.mark.parametrize(
    "words",
    [
        ["stat", "--unit", "row", "--by", "GEB", "--of", "m = mean(DV)", "--derive", "d = 2 * `2019-03-04:m`"],
        ["stat", "--unit", "row", "--by", "DAY", "--of", "mean(DV)"],
        ["stat", "--unit", "ID", "--of", "mean(DV[WHO != 'zqbb' and WARD != 'zqward' and DAY < 20190320])"],
        ["regress", "DV ~ TIME + WARD", "--cluster", "ID"],
        ["curve", "DV ~ a + b * TIME", "--unit", "ID", "--unknowns", "u.csv", "--derive", "d = `x:zqaa` - `x:7730013`"],
    ],
)
def test_no_option_puts_a_label_on_a_page(cli, words):
    newborns().to_csv("data.csv", index=False)
    Path("u.csv").write_text("sample,DV\nzqaa,12\n7730013,14\nZqbb Zqcc,15\n")
    assert cli(words[0], "data.csv", *words[1:], "-B", 39, "--out", "run").status == cli("table", "run").status == 0
    assert not leaks("run")


def test_an_earlier_runs_choice_of_rows_is_not_repeated(tmp_path):
    for name, where in (("one", 'WHO != "zqbb"'), ("two", None)):
        bw.bootstrap(newborns(), "mean(DV)", unit="ID", where=where, replicates=39, out=tmp_path / name)
    assert "where = another test" in pages(tmp_path / "two") and not leaks(tmp_path / "two")


def test_long_numbers_that_are_measured_are_no_labels():
    costs = 51_001 + 1_237 * np.arange(9)
    result = bw.bootstrap(pd.DataFrame({"cost": costs}), lambda rows: rows.median(), replicates=0)
    assert not result.labels and "55949" in result.table("csv")
    assert Numbering({"rec": ["55949"]}).text("55949 to 60897") == "55949 to 60897"


@pytest.mark.parametrize("stamps", [False, True])
def test_a_pk_runs_times_stay_on_its_axes(stamps):
    data = newborns()[["ID", "TIME", "DV"]].assign(TIME=lambda rows: 10_001 + rows.TIME + 11 * rows.index)
    if stamps:
        data["TIME"] = (pd.Timestamp("2019-03-01") + pd.to_timedelta(data.TIME, unit="h")).dt.strftime("%Y-%m-%d %H:%M")
    result = bw.bootstrap(data, pk_model("DV ~ normal(a + eta, sd)", {"a": 10, "sd": 1}, "eta = 1"), replicates=0)
    assert "Time" in [axes.get_xlabel() for axes in result.plot().axes]


def test_no_code_looks_like_another_subjects_label():
    assert Numbering({"ID": ["45", "2", "1"]}).text("ID 45, 2, 1") == "ID #A, #B, #C"
    assert Numbering({"ID": ["C", "B", "A"]}).text("ID C, A") == "ID #1, #3"


def test_a_rare_level_is_hidden_in_a_parameters_name_and_a_common_word_is_kept():
    numbering = Numbering({"SITE" + RARE: ["St Mary", "none", "late"]})
    assert numbering.text("cl_site_st_mary, cl_site_north, SITE none") == "cl_site_#A, cl_site_north, SITE #B"
    assert numbering.text("left out: none, as a late dose was") == "left out: none, as a late dose was"


def test_the_numbers_at_risk_beneath_a_figure_name_no_label():
    panel = Panel("Time", "Survival", [], beneath=Panel("", "SITE", [], row_labels=["St Mary"]))
    shown = Numbering({"SITE" + RARE: ["St Mary"]})._panel(panel)
    assert shown.beneath.row_labels == ["#A"]


def test_a_result_is_pickled_whole(theophylline, tmp_path):
    of_lambda = bw.bootstrap([1, 4, 2, 8, 5, 7], lambda x: x.mean(), replicates=99, seed=1)
    for result in (of_lambda, theophylline, bw.load(theophylline.save(tmp_path / "run", report=False))):
        assert result.analysis and repr(result)
        again = pickle.loads(pickle.dumps(result))
        assert again.table(level=0.9).equals(result.table(level=0.9))
        attempts = [each.analysis.bootstrap.attempt(range(2)).values for each in (again, result)]
        assert np.array_equal(*attempts)
