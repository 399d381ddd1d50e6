"""Missing numbers: how they are written, which rows each statistic uses, and what only looks missing."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from helpers import memory_file, read_table
from pytest import approx

import bootwise as bw


def summary(data, *of):
    return bw.bootstrap(data, list(of), replicates=0).summary()


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("marker", ["NaN", "nan", "N/A", "n/a", "NULL"])
@pytest.mark.parametrize("repeats", [1, 80])
def test_what_programs_write_for_a_missing_number(marker, repeats):
    table = read_table("x;y;arm\n" + f"{marker};1,5;{marker}\n2;{marker};a\n" * repeats, "x", "y")
    assert table.numbers("x") == approx([np.nan, 2] * repeats, nan_ok=True)
    assert table.numbers("y") == approx([1.5, np.nan] * repeats, nan_ok=True)
    assert table.labels("arm")[0] == marker


def test_each_statistic_has_its_own_rows_and_counts_the_rest():
    file = memory_file("control,drug,note\n1,3,\n2,4,\n3,5,\n9,,\n10,,\n,,lost\n")
    found = summary(file, "apart = mean(drug) - mean(control)", "paired = mean(drug - control)", "c = mean(control)")
    assert [each["estimate"] for each in found["estimates"].values()] == approx([-1, 2, 5])
    assert (found["design"]["rows"], found["design"]["rows_left_out"]) == (5, {"missing drug": 1})
    assert "mean() leaves out 2 rows with no drug, and uses 3." in found["estimates"]["apart"]["notes"]
    assert not any("leaves out" in note for note in found["estimates"]["c"]["notes"])


def test_replicates_with_missing_values_are_those_of_pandas():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(40, 3)), columns=["a", "b", "c"]).mask(rng.random((40, 3)) < [0.3, 0.2, 0])
    plain = {
        "mean(a) - median(b)": lambda d: d.a.mean() - d.b.median(),
        "cor(a, b)": lambda d: d.a.corr(d.b),
        "sd(c[a > 0])": lambda d: d.c[d.a > 0].std(),
        "mean(abs(a - median(b)))": lambda d: (d.a - d.b.median()).abs().mean(),
        "mean(a if c > 0 else b)": lambda d: d.a.where(d.c > 0, d.b).mean(),
        "max(c)": lambda d: d.c.max(),
    }
    options = {"replicates": 30, "seed": 1, "interval": "percentile"}
    ours = bw.bootstrap(data, list(plain), **options).replicates
    theirs = bw.bootstrap(data, lambda d: {key: f(d) for key, f in plain.items()}, **options).replicates
    assert ours[list(plain)].to_numpy() == approx(theirs[list(plain)].to_numpy())


def test_an_undefined_value_is_not_taken_for_a_missing_one():
    data = {"a": [-1, 2, 3, 4], "b": [np.nan, 1, 2, 3]}
    found = summary(data, "m = mean(log(a) if a < 3 else b)", "mean(a)")["estimates"]["m"]
    assert found["estimate"] is None and "undefined" in " ".join(found["notes"])


def test_an_xls_shows_its_errors_and_hidden_rows():
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([["x", "y"], [1, 5], [2, 7], [4]]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    sheet.row(3).set_cell_error(1, "#DIV/0!")
    sheet.row(2).hidden = True
    table = read_table(saved(book), "x", "y")
    assert table.numbers("x").tolist() == [1, 2, 4] and table.notes[0]["rows"] == (3,)
    with pytest.raises(bw.InputError, match="row 4: y holds '#DIV/0!'"):
        table.numbers("y")


def with_formula(stored):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")
    for row in [["x", "y"], [1, 5], [2, "=A3*2"], [4, 7]]:
        sheet.append(row)
    sheet.row_dimensions[4].hidden = True
    with zipfile.ZipFile(io.BytesIO(saved(book))) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        for name in old.namelist():
            part = old.read(name).replace(b"<v></v>", b"<v />")
            new.writestr(name, part.replace(b"><f>A3*2</f><v />", stored))
    return read_table(content.getvalue(), "x", "y")


@pytest.mark.parametrize("stored", [b"><f>A3*2</f><v />", b"><f>A3*2</f>", b"><f>A3*2</f><v>0</v>"])
def test_a_formula_that_was_never_calculated_is_refused(stored):
    table = with_formula(stored)
    assert table.numbers("x").tolist() == [1, 2, 4] and table.notes[0]["rows"] == (4,)
    for read in (table.numbers, table.labels):
        with pytest.raises(bw.InputError, match="row 3: y holds .*no stored value"):
            read("y")


@pytest.mark.parametrize("stored, value", [(b"><f>A3*2</f><v>4</v>", 4), (b' t="str"><f>""</f><v></v>', np.nan)])
def test_a_calculated_formula_gives_its_value(stored, value):
    assert with_formula(stored).numbers("y") == approx([5, value, 7], nan_ok=True)
