"""Plates as readers save them, and what a standard curve can quantify."""

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, memory_file
from pytest import approx

import bootwise as bw

PLATE, LAYOUT, FORMULA = EXAMPLES / "plate.csv", EXAMPLES / "layout.csv", "od ~ logistic4(conc)"
READINGS = PLATE.read_text()


def run(data=PLATE, layout=LAYOUT, replicates=0, **options):
    data = memory_file(data, "plate.txt") if isinstance(data, str) else data
    return bw.bootstrap(
        data, bw.Curve(FORMULA, weights="1 / fit^2", layout=layout), replicates=replicates, seed=1, **options
    )


def estimates(result):
    return result.table().estimate.to_dict()


@pytest.fixture(scope="module")
def expected():
    curve = bw.Curve(FORMULA, weights="1 / fit^2", unknowns=EXAMPLES / "unknowns.csv")
    return approx(estimates(bw.bootstrap(EXAMPLES / "standards.csv", curve, replicates=0)), rel=1e-6)


def indented(text, before, after=""):
    return "".join(f"{before}{line}{after}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        READINGS,
        "Reader,Infinite 200\nWavelength,450,nm\n\n<>" + READINGS + "\nEnd Time:,12:01\n",
        READINGS.replace(",", ";").replace(".", ","),
        indented(READINGS, ",", ",450").replace(",", "\t"),
        READINGS[1:],
        "".join(line.partition(",")[2] + "\n" for line in READINGS.splitlines()),
        READINGS.replace("\n", "\n\n").lower(),
    ],
    ids=["plain", "notes", "commas", "margins", "R", "no letters", "spaced"],
)
def test_a_grid_gives_what_two_long_files_give(text, expected):
    assert estimates(run(text)) == expected


def test_one_workbook_or_text_can_hold_both_grids(tmp_path, expected):
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        for path in (LAYOUT, PLATE):
            pd.read_csv(path, index_col=0).to_excel(book, sheet_name=path.stem, startrow=3, startcol=1)
    (tmp_path / "both.csv").write_text(f"Layout\n{LAYOUT.read_text()}\nResults\n{READINGS}")
    for path in (tmp_path / "both.xlsx", tmp_path / "both.csv"):
        assert estimates(run(path, path)) == expected


def test_tables_in_memory_are_saved_and_replayed_with_numbered_samples(tmp_path, expected):
    plate, layout = (pd.read_csv(path, index_col=0) for path in (PLATE, LAYOUT))
    result = run(plate, layout.replace("S1", "Okafor"), 99, out=tmp_path / "run")
    assert "Okafor" not in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert estimates(bw.load(tmp_path / "run")) == estimates(result)
    assert bw.replay(tmp_path / "run").summary()["outcome"] == "identical"
    assert estimates(run(plate, layout)) == expected
    with pytest.raises(bw.InputError, match="reset_index"):
        run(plate[1:])


def test_one_long_table_can_hold_standards_and_unknowns(expected):
    both = pd.concat([pd.read_csv(EXAMPLES / name) for name in ("standards.csv", "unknowns.csv")])
    assert (
        estimates(bw.bootstrap(both, bw.Curve(FORMULA, weights="1 / fit^2", unknowns=both), replicates=0)) == expected
    )


def test_several_grids_are_never_pooled(expected):
    with pytest.raises(bw.InputError, match="2 grids"):
        run(READINGS + READINGS)
    assert estimates(run(READINGS + READINGS, where="plate == 2")) == expected
    both = estimates(run(READINGS + "\n" + READINGS, by="plate"))
    assert {name[2:]: value for name, value in both.items() if name.startswith("1:")} == expected


def test_a_saturated_well_is_named_and_can_be_left_out():
    first = READINGS.splitlines()[1].split(",")[1]
    with pytest.raises(bw.InputError, match="well A1: od holds 'OVRFLW'"):
        run(READINGS.replace(first, "OVRFLW", 1))
    assert run(READINGS.replace(first, "OVRFLW", 1), where='well != "A1"').summary()["design"]["rows"] == 15


def test_recovery_and_the_limit_of_quantification_of_a_line_follow_the_textbook():
    x = np.repeat([0.5, 1, 2, 4, 8, 16, 32], 3)
    y = 1 + 2 * x + np.random.default_rng(1).normal(0, 1, len(x))
    curve = bw.Curve("y ~ a + b * x", weights="1 + 0 * x", unknowns={"sample": ["low", "high"], "y": [3, 30]})
    result = bw.bootstrap({"x": x, "y": y}, curve, replicates=0)
    (b, a), tables = np.polyfit(x, y, 1), result.analysis.fitted.tables(result.findings())
    assert tables["standards"].recovery_percent.tolist() == approx(
        100 * (y.reshape(-1, 3).mean(1) - a) / b / x[::3], rel=1e-5
    )
    (found,) = result.summary()["fit"]["quantifiable"]
    spread = np.sqrt(1 + 1 / len(x) + (found["lower"] - x.mean()) ** 2 / (len(x) * x.var()))
    assert np.std(y - a - b * x, ddof=2) / b * spread / found["lower"] == approx(0.2, rel=0.03)
    assert found["upper"] == approx(32) and tables["unknowns"].quantifiable.tolist() == [False, True]


def test_leaving_out_a_standard_by_its_value_keeps_the_chosen_plates_unknowns():
    found = estimates(run(READINGS + READINGS, where="plate == 2 and conc != 320"))
    assert found == approx(estimates(run(where='well != "C2" and well != "D2"')))
    assert "x:S1" in found


def test_standards_and_unknowns_can_be_two_sheets_of_one_workbook(tmp_path, expected):
    with pd.ExcelWriter(path := tmp_path / "both.xlsx") as book:
        for name in ("standards", "unknowns"):
            pd.read_csv(EXAMPLES / f"{name}.csv").to_excel(book, sheet_name=name, index=False)
    assert (
        estimates(bw.bootstrap(path, bw.Curve(FORMULA, weights="1 / fit^2", unknowns=path), replicates=0)) == expected
    )


@pytest.mark.parametrize(
    "right, wrong, words",
    [(",1,", ",?,", "no column number"), (",2,", ",,", "no column number"), ("\nC,", "\n,", "no row letter")],
)
def test_a_damaged_layout_never_loses_wells_in_silence(right, wrong, words):
    with pytest.raises(bw.InputError, match=words):
        run(layout=memory_file(LAYOUT.read_text().replace(right, wrong, 1)))
