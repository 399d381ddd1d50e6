"""Reports, replay, plans and the audit log."""

import base64
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, ROOT, THEOPHYLLINE, contents
from pytest import approx

import bootwise as bw
from bootwise.core.numbers import rounded
from bootwise.core.reasons import Reason
from bootwise.pk.estimator import PKModel
from bootwise.resampling.failures import _regions
from bootwise.resampling.ledger import Ledger

MEAN = ("stat", EXAMPLES / "trial.csv", "--of", "mean(y)", "-B", 199)
SAVED = sorted(path for path in ROOT.glob("tests/format_*/*") if path.is_dir())


def test_the_report_has_its_sections_in_order_and_the_runs_own_numbers(cli):
    cli("pk", THEOPHYLLINE, "-B", 250, "--seed", 7, "--where", "ID != 3", "--out", "run")
    page, result = Path("run/report.html").read_text(), bw.load("run")
    headings = [heading.split()[-1] for heading in re.findall("<h2>(.*)</h2>", page)]
    assert " ".join(headings) == "results figures show Methods done failures intervals Provenance"
    opening = re.findall('class="(verdict|grid)"|<(figure)>', page.partition("<h2>")[0])
    assert list(map("".join, opening)) == ["verdict", "grid", "figure"] and page.count("<details>") == 4
    for phrase in ("FOCE-I on 121 observations", "250 bootstrap replicates", "seed 7", "11 whole subjects", "ID != 3"):
        assert phrase in result.methods() and phrase in page
    assert not re.search("(src|href)=.(?!data:)", page)


@pytest.mark.parametrize(
    "number, error, text",
    [(3412.3, 6.8e5, "3410"), (2.7512, 0.2, "2.75"), (1e-17, 0.3, "0"), (10.04321, 0.002, "10.0432")],
)
def test_a_number_keeps_three_digits_however_large_its_error(number, error, text):
    assert rounded(number, error) == text


def test_a_label_stays_text_everywhere(cli):
    name = "=cmd|<script>$x$\x1b[31m"
    table = pd.DataFrame({"id": [f"@{i}" for i in range(9)] * 2, "visit": [1] * 9 + [2] * 9, name: np.arange(18) % 7})
    table.assign(other=np.arange(18) % 5).to_csv("data.csv", index=False)
    done = cli("agree", "data.csv", "--unit", "id", "--occasion", "visit", "-B", 99, "--out", "run")
    page = Path("run/report.html").read_text()
    assert done.status == 0 and "\x1b" not in done.out and "<script" not in page and "&lt;script" in page
    drawn = [ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall('base64,([^"]*)', page)]
    assert any("<script>$x$" in "".join(svg.itertext()) for svg in drawn)
    for path in Path("run").glob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False).to_numpy().ravel()
        assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_failures_are_traced_to_the_unit_whose_absence_causes_them():
    data = {"id": list("abcdefghijkl"), "y": np.arange(12.0), "rare": [0] * 5 + [1] + [0] * 6}
    result = bw.bootstrap(data, "mean(y[rare == 1]) - mean(y)", unit="id", replicates=999, seed=1)
    assert result.summary()["failure_patterns"]["units"] == [{"unit": "id f", "failed_with": 0, "failed_without": 1}]
    assert "that drew id f" in repr(result)


def test_failures_that_follow_no_unit_are_not_put_down_to_one():
    def sometimes(x):
        return np.nan if int(x.sum() * 1e6) % 5 == 0 else x.mean()

    values = np.random.default_rng(3).normal(size=30)
    summary = bw.bootstrap(values, sometimes, replicates=1999, seed=1).summary()
    assert summary["failure_patterns"]["failures"] > 300 and summary["failure_patterns"]["units"] == []


def test_failures_are_placed_among_the_parameters():
    result = bw.bootstrap(None, bw.PKModel.read(THEOPHYLLINE), replicates=999, seed=1, exclude="at_boundary")
    assert {"result": "var(eta_v)", "side": "below"}.items() <= result.summary()["failure_patterns"]["regions"][
        0
    ].items()
    assert result.plot("failures").axes[0].get_ylabel() == "var(eta_v)"


def test_failures_are_not_placed_where_the_other_replicates_ran_off_too():
    rng = np.random.default_rng(1)
    values, reasons = rng.normal(size=(400, 2)), np.zeros((400, 2), np.uint8)
    values[::2, 1], reasons[::2, 1] = 1e6 + values[::2, 1], Reason.ran_off
    failed = rng.random(400) < 0.5
    assert _regions(Ledger(values, reasons, np.zeros(400, np.uint8)), failed, ["a", "b"]) == []


def test_a_new_summary_refits_nothing_and_overwrites_nothing(cli, monkeypatch):
    cli("pk", THEOPHYLLINE, "-B", 99, "--out", "run", "--no-report")
    before = contents("run")
    monkeypatch.delattr(PKModel, "fit")
    again = json.loads(cli("report", "run", "--interval", "percentile", "--level", 0.8, "--json").out)
    expected = np.quantile(pd.read_csv("run/replicates.csv").tvcl, 0.1, method="weibull")
    assert again["estimates"]["tvcl"]["lower"] == approx(expected)
    assert "another interval method, level" in Path("run/reports/report/report.html").read_text()
    assert Path("run/reports/report/figures/goodness-of-fit.svg").exists()
    assert "report-2" in cli("report", "run").out and before.items() <= contents("run").items()


def test_a_new_summary_of_a_curve_has_bands_at_its_own_level(cli):
    cli("curve", EXAMPLES / "growth.csv", "y ~ a * x^2 + b", "--out", "run", "--no-report")
    cli("report", "run", "--level", 0.5)
    wide, narrow = (pd.read_csv(f"{run}/bands.csv").eval("upper - lower") for run in ("run", "run/reports/report"))
    assert (narrow / wide).to_numpy() == approx(0.674 / 1.96, rel=0.25)


def test_the_log_only_grows_and_a_second_try_is_named(cli):
    assert "before" not in cli(*MEAN, "--seed", 1, "--out", "runs/a", "--no-report").out
    first = Path("runs/bootwise-audit.jsonl").read_text()
    assert "before" not in cli(*MEAN, "--seed", 1, "--out", "runs/b", "--no-report").out
    assert "before" not in cli(*MEAN, "--of", "sd(y)", "--out", "runs/c", "--no-report").out
    with open("runs/bootwise-audit.jsonl", "a") as log:
        log.write('{"cut sho')
    cli(*MEAN, "--seed", 2, "--min-valid", 0.5, "--out", "runs/d")
    assert "2 times before, with another seed, gate" in Path("runs/d/report.html").read_text()
    log = Path("runs/bootwise-audit.jsonl").read_text()
    assert log.startswith(first) and [json.loads(line)["event"] for line in log.splitlines()[-2:]] == [
        "started",
        "finished",
    ]


def test_a_written_plan_gives_what_the_command_gives(cli):
    shutil.copy(EXAMPLES / "trial.csv", ".")
    Path("plan.toml").write_text('data = "trial.csv"\nseed = 4\nreplicates = 199\n[stat]\nof = ["mean(y)"]\n')
    planned = json.loads(cli("run", "plan.toml", "--json", "--no-report").out)
    assert planned["estimates"] == json.loads(cli(*MEAN, "--seed", 4, "--json", "--no-report").out)["estimates"]
    assert planned["provenance"]["written_plan"]["name"] == "plan.toml"
    Path("plan.toml").write_text('data = "trial.csv"\nreplicate = 199\n[stat]\nof = ["mean(y)"]\n')
    assert "Did you mean 'replicates'" in cli("run", "plan.toml").err


def nudge(path, by):
    table = pd.read_csv(path)
    table.iloc[5, -1] += by
    table.to_csv(path, index=False)


def rewrite(path, old, new):
    Path(path).write_bytes(Path(path).read_bytes().replace(old, new))


@pytest.mark.parametrize(
    "change, outcome, named",
    [
        (lambda: None, "identical", ""),
        (lambda: rewrite("run/inputs/trial.csv", b"\n", b"\r\n"), "identical", "trial.csv"),
        (lambda: nudge("run/replicates.csv", 1e-9), "rounding", ""),
        (lambda: nudge("run/replicates.csv", 0.5), "different", ""),
        (lambda: nudge("run/inputs/trial.csv", 1e-9), "different", "trial.csv"),
        (lambda: rewrite("run/inputs/trial.csv", b",y", b",z"), "different", "trial.csv"),
        (lambda: rewrite("run/plan.toml", b"seed = 1", b"seed = 2"), "different", "seed (from 1 to 2)"),
        (lambda: rewrite("run/plan.toml", b"0.95", b"0.9"), "different", "level"),
        (lambda: rewrite("run/summary.json", b'"numpy": "', b'"numpy": "0.'), "identical", "numpy"),
    ],
)
def test_a_replay_says_how_it_compares_and_what_changed(cli, change, outcome, named):
    cli(*MEAN, "--seed", 1, "--out", "run", "--no-report")
    change()
    done = cli("replay", "run", "--json")
    found = json.loads(done.out)
    assert (found["outcome"], done.status) == (outcome, outcome == "different")
    assert named in " ".join(found["changed"]) and bool(named) == bool(found["changed"])


def test_a_function_is_recorded_and_never_run_from_its_folder(cli):
    def spread(x):
        Path("called").touch()
        return np.ptp(x)

    values = [1.5, 2, 4, 8, 9.25]
    bw.bootstrap(values, spread, replicates=49, out="run")
    Path("called").unlink()
    assert "return np.ptp(x)" in Path("run/report.html").read_text()
    assert cli("report", "run").status == 0 and "never run" in cli("replay", "run").err
    assert not Path("called").exists()
    assert bw.replay("run", values, spread).summary()["outcome"] == "identical"


def test_a_damaged_or_newer_folder_is_named(cli):
    cli(*MEAN, "--out", "run", "--no-report")
    Path("run/state/replicates.npy").write_text("2\n")
    assert "damaged: state/replicates.npy" in cli("report", "run").err
    rewrite("run/summary.json", b'"format": 3', b'"format": 4')
    assert "Upgrade" in cli("report", "run").err


@pytest.mark.parametrize(
    ("key", "earlier", "outcome"),
    [("upper", True, "revised"), ("se", True, "different"), ("upper", False, "different")],
)
def test_only_the_limits_of_an_earlier_default_may_move_in_a_replay(tmp_path, key, earlier, outcome):
    folder = bw.bootstrap(range(12), "mean", replicates=99, seed=1).save(tmp_path / "run", report=False)
    summary = json.loads((folder / "summary.json").read_text())
    summary["estimates"]["mean"][key] += 1
    if earlier:
        summary["format"] = 2
    (folder / "summary.json").write_text(json.dumps(summary))
    assert bw.replay(folder).summary()["outcome"] == outcome


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_folder_of_each_format_opens_whole(cli, saved):
    shutil.copytree(saved, "run")
    if (saved / "summary.json").exists():
        reported = pd.DataFrame(json.loads((saved / "summary.json").read_text())["estimates"]).T
        columns = ["estimate", "se", "lower", "upper"]
        assert bw.load("run").table().loc[reported.index, columns].to_numpy() == approx(
            reported[columns].to_numpy(float), rel=1e-12, nan_ok=True
        )
        assert cli("report", "run", "--level", 0.9).status == 0
    else:
        assert cli("resume", "run").status == 0
    assert cli("replay", "run").status == 0
