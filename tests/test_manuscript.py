"""The manuscript's table: its numbers, and users' text in each format."""

import csv
import io
import json
from pathlib import Path

import docx
import numpy as np
import openpyxl
import pytest
from helpers import THEOPHYLLINE, pk_model, positive, theophylline_data

import bootwise as bw
from bootwise.nlme.model.roles import is_lognormal

AWKWARD = r"=1+1 & 50% <b>|*x*|</b> \input{f} $_#"


def cells(result, **rule):
    rows = list(csv.DictReader(io.StringIO(result.table("csv", **rule))))
    return {row[next(iter(row))]: row for row in rows}


@pytest.fixture(scope="module")
def correlated():
    text = THEOPHYLLINE.read_text().replace('model = """', 'correlated = [["eta_cl", "eta_v"]]\nmodel = """')
    text = text.replace('unit = "L/h" }', f"unit = \"L/h\", label = '{AWKWARD}' }}")
    text = text.replace('start = 0.7, lower = 0, unit = "mg/L"', 'start = 0.7, fixed = true, unit = "mg/L"')
    formula = "r = cov(eta_cl,eta_v) / sqrt(var(eta_cl) * var(eta_v))"
    return bw.bootstrap(theophylline_data(), bw.PKModel.from_text(text), replicates=99, seed=1, derive=formula)


def test_a_pk_table_holds_the_runs_own_numbers(theophylline):
    rows, summary = cells(theophylline), theophylline.summary()
    own, row = summary["estimates"]["var(eta_cl)"], rows["var(eta_cl)"]
    shown = [row["Estimate"], row["Bootstrap median"], *row["95% interval"].split(" to ")]
    expected = [own["estimate"], theophylline.replicates["var(eta_cl)"].median(), own["lower"], own["upper"]]
    assert list(map(float, shown)) == pytest.approx(expected, rel=0.01)
    assert float(row["%RSE"]) == pytest.approx(100 * own["se"] / own["estimate"], abs=0.5)
    assert row["CV% or SD"] == f"{100 * own['estimate'] ** 0.5:.1f}%"
    assert int(row["Shrinkage %"]) == round(100 * summary["fit"]["shrinkage"]["eta_cl"])
    assert list(rows).index("Residual error") + 1 == list(rows).index("add_sd (mg/L)")
    assert "90% interval" in cells(theophylline, level=0.9)["tvv (L)"]


def test_a_correlation_has_the_interval_of_its_formula(correlated):
    rows, derived = cells(correlated), correlated.table().loc["r"]
    row = next(row for name, row in rows.items() if "as a correlation" in name)
    assert (row["Estimate"], row["95% interval"]) == (
        f"{derived.estimate:.2f}",
        f"{derived.lower:.2f} to {derived.upper:.2f}",
    )
    assert rows["add_sd (mg/L)"]["Estimate"] == "0.7 (fixed)"


def test_the_condition_number_is_that_of_the_correlation_matrix(theophylline):
    covariance = bw.fit(None, bw.PKModel.read(THEOPHYLLINE)).covariance.to_numpy()
    errors = np.sqrt(np.diag(covariance))
    expected = np.linalg.cond(covariance / np.outer(errors, errors))
    assert theophylline.summary()["fit"]["condition_number"] == pytest.approx(expected, rel=1e-6)


def test_a_users_text_stays_text_in_every_format(correlated):
    title = f"{AWKWARD}, tvcl (L/h)"
    assert f"'{title}" in cells(correlated)
    assert title in [
        cell.text for cell in docx.Document(io.BytesIO(correlated.table("docx"))).tables[0].column_cells(0)
    ]
    sheet = openpyxl.load_workbook(io.BytesIO(correlated.table("xlsx"))).active
    (row,) = (row for row in sheet.iter_rows() if row[0].value == title)
    assert (row[0].data_type, row[1].data_type) == ("s", "n")
    assert r"=1+1 \& 50% \<b\>\|\*x\*\|\</b\> \\input{f} \$\_\#" in correlated.table("markdown")
    latex = correlated.table("latex")
    assert r"=1+1 \& 50\% \textless{}b" in latex and r"\textbackslash{}input\{f\} \$\_\#" in latex


@pytest.mark.parametrize(
    "variable, expected",
    [
        ("a * exp(eta)", True),
        ("exp(log(a) + eta + X)", True),
        ("a * exp(X * eta)", True),
        ("a + eta", False),
        ("a * (1 + eta)", False),
        ("a * exp(2 * eta)", False),
        ("exp(a * eta)", False),
        ("exp(a + eta) / (1 + exp(a + eta))", False),
        ("expit(a + eta)", False),
    ],
)
def test_only_an_effect_that_multiplies_has_a_cv(variable, expected):
    model = pk_model(f"DV ~ normal({variable}, 1)", positive(a=1), "eta = 0.1")
    assert is_lognormal(model.form, 0) == expected


def test_the_command_writes_any_analysis_and_replaces_nothing(cli):
    bw.bootstrap([4.1, 5.3, 2.2, 6.8, 5.0, 3.9, 7.4, 4.6], "mean", replicates=199, seed=1).save("run", report=False)
    printed = cli("table", "run").out
    assert "| 4.91 |" in printed and "199 bootstrap replicates" in printed
    found = json.loads(cli("table", "run", "--to", "paper.tex", "--json").out)
    assert (Path(found["folder"]) / "table.tex").read_text() == Path("paper.tex").read_text()
    Path("paper.tex").write_text("edited")
    for words, cause in (("--to paper.tex", "already exists"), ("--to a.pdf", ".docx"), ("--format word", "docx")):
        done = cli("table", "run", *words.split())
        assert done.status == 2 and cause in done.err
    assert Path("paper.tex").read_text() == "edited"
