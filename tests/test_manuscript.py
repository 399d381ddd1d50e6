"""The manuscript's table: its numbers, and users' text in each format."""

import csv
import io
import json
import re
from pathlib import Path

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import EXAMPLES, ROOT, THEOPHYLLINE, pk_model, positive, theophylline_data

import bootwise as bw
from bootwise.core.numbers import with_limits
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


def numbers(row, *headings):
    return [float(text) for heading in headings for text in row[heading].split(" to ")]


def test_a_pk_table_holds_the_runs_own_numbers(theophylline):
    rows, summary = cells(theophylline), theophylline.summary()
    own, row = summary["estimates"]["var(eta_cl)"], rows["CL/F, CV (%)"]
    drawn = 100 * theophylline.replicates["var(eta_cl)"] ** 0.5
    estimate, lower, upper = 100 * np.sqrt([own["estimate"], own["lower"], own["upper"]])
    expected = [estimate, drawn.median(), lower, upper]
    assert numbers(row, "Estimate", "Bootstrap median", "95% CI") == pytest.approx(expected, rel=0.005)
    assert float(row["RSE (%)"]) == pytest.approx(100 * drawn.std() / estimate, abs=0.5)
    assert int(row["Shrinkage (%)"]) == round(100 * summary["fit"]["shrinkage"]["eta_cl"])
    assert list(rows).index("Residual variability") + 1 == list(rows).index("Additive error, SD (mg/L)")
    volume = cells(theophylline, level=0.9)["V/F (L)"]
    assert f"{volume['Estimate']} ({volume['90% CI']})" == with_limits(theophylline.findings(level=0.9).rows["tvv"])


def test_a_covariance_has_one_row_with_the_interval_of_its_correlation(correlated):
    rows, derived = cells(correlated), correlated.table().loc["r"]
    (row,) = (row for name, row in rows.items() if name.startswith("Correlation of CL/F and V/F") and row["Estimate"])
    assert (row["Estimate"], row["95% CI"]) == (
        f"{derived.estimate:.2f}",
        f"{derived.lower:.2f} to {derived.upper:.2f}",
    )
    assert rows["Additive error, SD (mg/L)"]["Estimate"] == "0.7 (fixed)"


def infants():
    data = pd.read_csv(EXAMPLES / "phenobarbital.csv", na_values=".").query("ID <= 20")
    return data.assign(SEX=data.ID % 2, SITE=data.ID % 3 + 1)


def evaluated_stream(code, thetas, error="Y = F * (1 + EPS(1))", sigma="0.04"):
    text = f"""$PROBLEM\n$INPUT {" ".join(infants())}\n$DATA x IGNORE=@\n$SUBROUTINES ADVAN1 TRANS2\n$PK\n{code}
    V = 1.3 * EXP(ETA(2))\nS1 = V\n$ERROR\n{error}\n$THETA {thetas}\n$OMEGA 0.09 0.04\n$SIGMA {sigma}\n$EST METHOD=1"""
    return bw.bootstrap(infants(), bw.PKModel.from_text(text, evaluate=True))


def value_of(equation, columns):
    """Read a printed equation as Python."""
    signs = ["×", "−", "^", "; otherwise", ";", " = ", "≠", "≥", "≤", "[", "]"]
    for old, new in zip(signs, ["*", "-", "**", "else", "else", "==", "!=", ">=", "<=", "(", ")"]):
        equation = equation.replace(old, f" {new} ")
    return eval(equation, {"exp": np.exp, "ln": np.log}, dict(columns))


@pytest.mark.parametrize(
    "code, thetas, labels, reference",
    [
        (
            "CL = THETA(1) * (WT/1.3)**THETA(2) * THETA(3)**SEX * EXP(ETA(1))",
            "0.006 -0.75 1.2",
            ["CL", "WT on CL, exponent", "SEX on CL, ratio"],
            {"WT": 1.3, "SEX": 0},
        ),
        (
            "CLWT = LOG(WT/1.5) * THETA(2)\nMU_1 = THETA(1) + CLWT + THETA(3) * (APGR - 7)\nCL = EXP(MU_1 + ETA(1))",
            "-5 0.9 -0.02",
            ["CL", "WT on CL, exponent", "APGR on CL, log scale"],
            {"WT": 1.5, "APGR": 7},
        ),
        (
            "IF (SITE.EQ.1) G = 1\nIF (SITE.EQ.2) G = 1 + THETA(2)\nIF (SITE.EQ.3) G = 1 + THETA(3)\n"
            "TVCL = THETA(1) * G\nIF (WT.NE.-99) TVCL = TVCL * WT / 2\nCL = TVCL * EXP(ETA(1))",
            "0.009 -0.25 0.5",
            ["CL", "SITE = 2 on CL, fractional change", "SITE = 3 on CL, fractional change"],
            {"SITE": 1, "WT": 2},
        ),
        (
            "TVCL = THETA(1) + THETA(2) * (WT - 1.2)\nCL = TVCL * EXP(ETA(1))",
            "0.006 0.002",
            ["CL", "WT on CL, additive"],
            {"WT": 1.2},
        ),
        (
            "TVCL = THETA(1) * WT\nIF (APGR.LT.5) TVCL = THETA(2) * WT\nCL = TVCL * EXP(ETA(1))",
            "0.005 0.004",
            ["CL per unit of WT where APGR ≥ 5", "CL per unit of WT where APGR < 5"],
            {},
        ),
    ],
)
def test_a_printed_equation_gives_the_models_own_values(code, thetas, labels, reference):
    result = evaluated_stream(code, thetas)
    rows = cells(result)
    fixed = [name for name, row in rows.items() if row["Estimate"]][: len(labels)]
    (line,) = (name for name in rows if name.startswith("CL = "))
    equation, _, stated = line.removeprefix("CL = ").partition(". Reference: ")
    own, subjects = result.individuals.set_index("ID"), infants().groupby("ID").first()
    printed = [value_of(equation, row) for _, row in subjects.iterrows()]
    assert fixed == labels and printed == pytest.approx((own.CL / np.exp(own.ETA1)).tolist(), rel=0.005)
    assert stated.removesuffix(".") == "; ".join(f"{column} = {value}" for column, value in reference.items())
    assert not reference or value_of(equation, reference) == pytest.approx(float(rows["CL"]["Estimate"]))


@pytest.mark.parametrize(
    "error, thetas, sigma, expected",
    [
        ("Y = F * (1 + EPS(1)) + EPS(2)", "", "0.04 4", {"Proportional error, CV (%)": 20, "Additive error, SD": 2}),
        ("Y = F + F * THETA(2) * EPS(1)", "-0.15", "1 FIX", {"Proportional error, CV (%)": 15}),
        ("Y = F + SQRT(THETA(2)) * EPS(1)", "9", "1 FIX", {"Additive error, SD": 3}),
        ("Y = F + F**THETA(2) * EPS(1)", "0.5", "0.25", {"θ2": 0.5, "ε1, SD": 0.5}),
        (
            "Y = F + EPS(1) * SEX + EPS(2) * (1 - SEX)",
            "",
            "4 9",
            {"Additive error where SEX = 1, SD": 2, "Additive error where SEX = 0, SD": 3},
        ),
    ],
)
def test_a_residual_error_is_named_for_what_it_does(error, thetas, sigma, expected):
    rows = list(cells(evaluated_stream("CL = THETA(1) * EXP(ETA(1))", f"0.006 {thetas}", error, sigma)).items())
    below = rows[[name for name, _ in rows].index("Residual variability") :]
    assert {name: float(row["Estimate"]) for name, row in below if row["Estimate"]} == pytest.approx(expected)


def test_a_logistic_table_has_odds_ratios_alone_and_gives_no_advice():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"arm": np.repeat(["drug", "none", "rare"], [40, 40, 3]), "age": rng.normal(size=83)})
    data["y"] = np.append(rng.random(80) < 0.4, [0] * 3)
    model = bw.Regression("y ~ arm + age", family="logistic", reference={"arm": "none"})
    result = bw.bootstrap(data, model, replicates=99, seed=1, null=0)
    rows, text = cells(result), result.table("markdown")
    assert [name for name, row in rows.items() if row["Odds ratio"]] == [
        "arm (drug vs none)",
        "arm (rare vs none)",
        "age",
    ]
    own = result["odds_ratio(arm[drug])"]
    shown = numbers(rows["arm (drug vs none)"], "Odds ratio", "95% CI", "P")
    assert shown == pytest.approx([own.estimate, own.lower, own.upper, own.p], rel=0.05)
    assert list(rows["age"]) == ["Variable", "Odds ratio", "95% CI", "P"]
    assert "quasi-complete separation" in text and "Intercept (log odds)" in text and "Remove" not in text


def test_a_rare_level_is_hidden_in_labels_and_definitions():
    data = pd.DataFrame({"y": np.arange(20.0) ** 0.5, "doc": ["Ann"] * 9 + ["Bob"] * 9 + ["Zed"] * 2})
    for analysis in (bw.Regression("y ~ doc"), ['mean(y["Zed" == doc])', 'rest = mean(y[doc != "Zed"])']):
        result = bw.bootstrap(data, analysis, replicates=0)
        assert "Zed" not in result.table("latex") and "Zed" in result.table("latex", show_labels=True)


def test_a_result_is_rounded_to_its_interval_where_its_standard_error_says_little():
    row = {"estimate": 19.8, "se": 0.07, "lower": 18.529, "upper": 21.071, "status": "ok"}
    assert with_limits(row) == with_limits(row | {"se": np.inf}) == "19.80 (18.53 to 21.07)"


def test_groups_stand_side_by_side():
    result = bw.bootstrap({"x": np.arange(12.0) ** 2, "g": list("ab" * 6)}, ["mean(x)", "sd(x)"], by="g", seed=1)
    own, text = result.findings().rows, result.table("markdown")
    assert "| Statistic | g = a | g = b |" in text
    assert f"| SD of x | {with_limits(own['a:sd(x)'])} | {with_limits(own['b:sd(x)'])} |" in text


@pytest.mark.parametrize(
    "folder", sorted(ROOT.glob("tests/format_[12]/*/summary.json")), ids=lambda path: "-".join(path.parts[-3:-1])
)
def test_an_earlier_format_gives_a_table_with_no_codes_or_advice(folder):
    text = bw.load(folder.parent).table("csv")
    assert "95% CI" in text and not re.search(r"--\w|expanded|non_finite|var\(|~|\b(Use|Give|Try|Raise) ", text)


def test_the_condition_number_is_that_of_the_correlation_matrix(theophylline):
    covariance = bw.fit(None, bw.PKModel.read(THEOPHYLLINE)).covariance.to_numpy()
    errors = np.sqrt(np.diag(covariance))
    expected = np.linalg.cond(covariance / np.outer(errors, errors))
    assert theophylline.summary()["fit"]["condition_number"] == pytest.approx(expected, rel=1e-6)
    as_many_as_values = bw.bootstrap(None, bw.PKModel.read(THEOPHYLLINE), where="ID > 5", replicates=0)
    assert as_many_as_values.summary()["fit"]["condition_number"] is None


def test_a_users_text_stays_text_in_every_format(correlated):
    title = f"{AWKWARD}, CL/F (L/h)"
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
        ("a * exp((exp(eta)^a - 1) / a)", False),
    ],
)
def test_only_an_effect_that_multiplies_has_a_cv(variable, expected):
    model = pk_model(f"DV ~ normal({variable}, 1)", positive(a=1), "eta = 0.1")
    assert is_lognormal(model.form, 0) == expected


def test_the_command_writes_any_analysis_and_replaces_nothing(cli):
    bw.bootstrap([4.1, 5.3, 2.2, 6.8, 5.0, 3.9, 7.4, 4.6], "mean", replicates=199, seed=1).save("run", report=False)
    printed = cli("table", "run").out
    assert "| 4.91 |" in printed and "199 bootstrap resamples" in printed
    found = json.loads(cli("table", "run", "--to", "paper.tex", "--json").out)
    assert (Path(found["folder"]) / "table.tex").read_text() == Path("paper.tex").read_text()
    Path("paper.tex").write_text("edited")
    for words, cause in (("--to paper.tex", "already exists"), ("--to a.pdf", ".docx"), ("--format word", "docx")):
        done = cli("table", "run", *words.split())
        assert done.status == 2 and cause in done.err
    assert Path("paper.tex").read_text() == "edited"
