"""`gather` puts all that a folder holds on one page, says what it lacks, and trusts none of it."""

import base64
import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, ROOT, THEOPHYLLINE, contents, theophylline_data

import bootwise as bw
from bootwise.report.sections import Grid, Section
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.runs.folders.enclosure import Enclosure
from bootwise.runs.folders.pages import Page

MARKUP = "<script>alert(1)</script>"


def gathered(cli, *words):
    done = cli("gather", *words, "--json")
    assert done.status == 0, done.err
    summary = json.loads(done.out)
    return summary, Path(summary["folder"], "report.html").read_text(encoding="utf-8")


def images(page):
    return re.findall('base64,([^"]*)', page)


def text(page):
    """With that of the figures."""
    return html.unescape(re.sub('base64,([^"]*)', lambda image: base64.b64decode(image[1]).decode(), page))


@pytest.fixture
def run(cli):
    assert cli("stat", EXAMPLES / "trial.csv", "--of", "mean(y)", "-B", 199, "--seed", 1, "--out", "run").status == 0
    return Path("run")


def test_every_part_of_a_pk_run_is_there_as_on_its_own_page(cli, gallery):
    data = theophylline_data()
    data.assign(ID=7700400 + 13 * data.ID).to_csv("data.csv", index=False)
    options = ("--data", "data.csv", "--where", "ID != 7700439", "--seed", 1, "--show-labels")
    cli("pk", THEOPHYLLINE, *options, "-B", 39, "--out", "run")
    for words in (
        ("check", "--seeds", 0, "--simulations", 40, "--show-labels"),
        ("profile", "--of", "tvka"),
        ("simulate", "--regimen", "300", "--target", "safe = peak(conc, 0, 12) < 9", "--subjects", 20),
        ("table", "--format", "docx"),
    ):
        assert cli(words[0], "run", *words[1:]).status == 0
    with gallery.afresh():
        summary, page = gathered(cli, "run", "--show-labels")
    assert [part["kind"] for part in summary["runs"][0]["parts"]] == ["check", "profile", "simulate", "table"]
    assert summary["not_done"] == ["seeds", "coverage", "forest", "replay"]
    for name in (
        "report.html",
        "checks/check.html",
        "follow-ups/profile/report.html",
        "follow-ups/simulate/report.html",
    ):
        own = Path("run", name).read_text(encoding="utf-8")
        assert images(own) and set(images(own)) <= set(images(page))
        assert set(re.findall("<(?:p|li|td|tr)[> ].*", own)) <= set(re.findall("<(?:p|li|td|tr)[> ].*", page))
    opening = text(page.partition('id="chapter-1"')[0])
    assert "on the target 'safe' is" in opening and "checks of the model against the data" in opening
    assert page.count("<tr><td>tvka (1/h)</td><td>1.") == opening.count("<tr><td>tvka (1/h)</td>") == 1
    assert "<td>Fixed effects</td>" in page and "ID != 7700439" in text(page)
    numbered = text(gathered(cli, "run")[1])
    assert "ID != #C" in numbered and not [n for n in range(1, 13) if str(7700400 + 13 * n) in numbered]


def test_what_was_not_done_shrinks_and_nothing_earlier_changes(cli, run):
    assert gathered(cli, run)[0]["not_done"] == ["check", "table", "replay"]
    for words in (("check", "--seeds", 1), ("table",), ("replay",), ("report", "--level", 0.8)):
        cli(words[0], run, *words[1:])
    before = contents(run)
    summary, page = gathered(cli, run)
    assert summary["not_done"] == [] and Path(summary["folder"]) == run / "follow-ups/gather-2"
    assert before.items() <= contents(run).items()
    assert "1 replay: 1 identical" in page and "<td>summarised</td>" in page and "Limits that differ" not in page
    cells = re.findall(r"<tr><td>mean\(y\).*", (run / "reports/report/report.html").read_text())
    assert "80% interval" in page and cells[0] in page
    links, targets = re.findall('href="(.*?)"', page), re.findall(' id="(.*?)"', page)
    assert links == [f"#{target}" for target in targets]


def test_earlier_runs_come_first_and_those_left_out_are_named(cli, run):
    cli("stat", EXAMPLES / "trial.csv", "--of", "median(y)", "-B", 99, "--out", "hidden")
    cli("curve", EXAMPLES / "growth.csv", "y ~ a * x^2 + b", "-B", 99, "--out", "curve")
    cli("coverage", "curve", "--studies", 3)
    found = bw.load(run).gather(bw.load("curve"))
    assert [each["run"] for each in found.summary()["runs"]] == ["curve", "run"]
    assert found.table().part.tolist() == [
        "The run",
        "Coverage",
        "History",
        "The run",
        "History",
    ]
    assert found.summary()["notes"] == [
        "Chapter 1 is of another data file than chapter 2, and numbers its own units.",
        "The audit log has 1 further run of these data, not shown: hidden.",
    ]
    assert (
        bw.load("curve").methods() in found.methods() and "If the fitted model is true" in found.save(run).read_text()
    )
    assert "given twice" in cli("gather", run, "./run").err and "not a run folder" in cli("gather", run, ".").err
    with pytest.raises(bw.InputError, match="Save it first"):
        bw.bootstrap([1, 4, 2, 8], "mean", replicates=9).gather()


@pytest.mark.parametrize("name", [f"format_{n}/{kind}" for n in (1, 2) for kind in ("stat", "agree", "curve", "pk")])
def test_a_folder_of_an_earlier_format_is_gathered(cli, name):
    shutil.copytree(ROOT / "tests" / name, "run")
    summary, page = gathered(cli, "run")
    assert "check" in summary["not_done"] and ("vpc" in summary["not_done"]) == name.endswith("pk")
    assert images(page) and bw.load("run").methods() in text(page) and "No bootwise-audit.jsonl" in page


def test_stored_pages_are_never_used_and_stored_text_stays_text(cli, run):
    cli("check", run, "--seeds", 0)
    for path in [*run.rglob("*.html"), *run.rglob("*.svg")]:
        path.write_text("<p>planted</p>")
    figures = [
        Figure(MARKUP, MARKUP, MARKUP, [Panel(MARKUP, "", [Layer("points", [1, 2], [3, np.inf])])]),
        Figure("odd", "Odd", "", [Panel("", "", [Layer("points", [1, 2], [1, 2, 3])])]),
    ]
    section = Section(MARKUP, {MARKUP: MARKUP}, Grid([MARKUP], [[MARKUP]]), [MARKUP], [MARKUP], figures, MARKUP)
    Enclosure(run).write(Page(MARKUP, [replace(section, code=[MARKUP])]).files("checks/check.html"))
    log = Path("bootwise-audit.jsonl")
    line = json.loads(log.read_text().splitlines()[-1]) | {"event": "replayed", "outcome": MARKUP}
    log.write_text(f"[1]\n{{\n{json.dumps(line)}\n")
    page = gathered(cli, run)[1]
    drawings = "".join(base64.b64decode(image).decode() for image in images(page))
    assert "planted" not in text(page) and "<script" not in page + drawings and "&lt;script" in drawings
    assert f"1 replay: 1 {html.escape(MARKUP)}" in page and "“Odd” is left out" in page


def test_a_part_that_is_old_damaged_or_linked_is_said_to_be(cli, run):
    for _ in range(3):
        cli("check", run, "--seeds", 0)
    (run / "checks/state/check.npz").unlink()
    (run / "checks/state/check-2.npz").write_bytes(b"cut short")
    Enclosure(Path("outside")).write(Page("", [Section("secret")]).files("report.html") | {"summary.json": "{}"})
    (run / "follow-ups").mkdir()
    (run / "follow-ups/table").symlink_to(Path("outside").resolve())
    summary, page = gathered(cli, run)
    assert [part["whole"] for part in summary["runs"][0]["parts"]] == [False, False, True, False]
    assert "table" in summary["not_done"] and "secret" not in page
    old, damaged, linked = summary["notes"]
    assert "earlier release" in old and "check-2 is left out" in damaged and "follow-ups/table is left out" in linked
    verdict = json.loads((run / "checks/check.json").read_text())["verdicts"]["influence"]
    assert text(page).count(verdict) == 2


def test_a_later_summary_that_was_edited_is_not_believed(cli, run):
    cli("report", run, "--level", 0.8)
    path = run / "reports/report/summary.json"
    saved = json.loads(path.read_text())
    saved["estimates"]["mean(y)"]["lower"] = 123456
    path.write_text(json.dumps(saved))
    page = gathered(cli, run)[1]
    assert "The limits of mean(y) are not those in the saved" in page and "123456" not in page


def test_a_run_of_a_python_function_is_gathered_without_it(tmp_path):
    data = pd.DataFrame({"y": np.arange(12.0) ** 2})
    bw.bootstrap(data, lambda rows: rows.y.mean(), replicates=99, seed=1, out=tmp_path / "run")
    assert "<td>42.2</td>" in bw.load(tmp_path / "run").gather().save(tmp_path / "run").read_text()
