"""A folder that was edited or damaged gives the true numbers, or a message that names the file."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, ROOT, THEOPHYLLINE, contents
from pytest import approx

import bootwise as bw
from bootwise.core.errors import InputError

FORMAT_1 = ROOT / "tests/format_1"
MEAN = ("stat", EXAMPLES / "trial.csv", "--of", "mean(y)", "--seed", 1, "--no-report")


def damages(content, rng):
    """None stands for a file that is gone."""
    at = rng.randrange(len(content))
    yield from (None, b"", b"{}", b"[]", content[: rng.randrange(len(content))], rng.randbytes(200))
    yield content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :]
    digits = [match.start() for match in re.finditer(rb"(?<![\d.])[1-8]", content)]
    for at in rng.sample(digits, min(3, len(digits))):
        yield content[:at] + bytes([content[at] + 1]) + content[at + 1 :]


def each_damage(source, run):
    """Leaves a damaged copy at `run`, and gives the file's name."""
    rng = random.Random(1)
    for name, content in sorted(contents(source).items()):
        for damaged in damages(content, rng):
            shutil.rmtree(run, ignore_errors=True)
            shutil.copytree(source, run)
            Path(run, name).unlink() if damaged is None else Path(run, name).write_bytes(damaged)
            yield Path(name).name


def numbers(result):
    return result.table()[["estimate", "se", "bias", "lower", "upper"]].to_numpy()


def extended(run):
    return numbers(bw.resume(run, replicates=120, out=run / "longer", workers=1))


def loaded(run):
    return numbers(bw.load(run))


def with_its_fit(run):
    result = bw.load(run)
    return np.append(numbers(result), [estimate.value for estimate in result.analysis.estimates])


@pytest.mark.parametrize(
    "sample, use",
    [
        ("format_3/curve", with_its_fit),
        ("format_3/unfinished", lambda run: numbers(bw.resume(run, workers=1))),
        ("format_2/stat", extended),
        ("format_2/curve", with_its_fit),
        ("format_2/pk", loaded),
        ("format_2/unfinished", lambda run: numbers(bw.resume(run, workers=1))),
        ("format_1/stat", loaded),
        ("format_1/agree", with_its_fit),
        ("format_1/unfinished", lambda run: numbers(bw.resume(run, workers=1))),
    ],
)
def test_each_file_damaged_in_turn_gives_the_truth_or_is_named(tmp_path, monkeypatch, sample, use):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("bootwise.runs.folders.folder._SETTLING_SECONDS", 0)
    truth, run, outcomes = use(shutil.copytree(ROOT / "tests" / sample, tmp_path / "whole")), tmp_path / "run", set()
    for name in each_damage(ROOT / "tests" / sample, run):
        try:
            found = use(run)
        except InputError as error:
            assert name in str(error) or name == "summary.json" and "did not finish" in str(error)
            outcomes.add("named")
        else:
            # Format 1 cannot tell a change in a table's last digits from a spreadsheet's rounding.
            rounding = 1e-4 * np.nanmin(loaded(run)[:, 1]) * (sample.startswith("format_1") and name.endswith(".csv"))
            np.testing.assert_allclose(found, truth, 0, rounding, err_msg=name)
            outcomes.add("true")
    assert outcomes == {"named", "true"}


def as_a_spreadsheet(path, **options):
    """Sorted, with another column, the columns moved, ten digits, and a byte order mark."""
    table = pd.read_csv(path)
    table = table.assign(mine=1.5).sort_values(table.columns[-1]).iloc[:, ::-1]
    table.to_csv(path, index=False, float_format="%.10g", encoding="utf-8-sig", lineterminator="\r\n", **options)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("sample", ["format_1/pk", "format_1/stat", "format_1/curve", "format_2/pk"])
def test_tables_that_a_spreadsheet_saved_still_serve(tmp_path, sample, options):
    run = shutil.copytree(ROOT / "tests" / sample, tmp_path / "run")
    truth = loaded(run)
    for name in ("replicates.csv", "jackknife.csv"):
        as_a_spreadsheet(run / name, **options)
    assert loaded(run) == approx(truth, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("name", ["replicates.csv", "jackknife.csv"])
def test_edited_values_of_format_1_are_named(tmp_path, name):
    run = shutil.copytree(FORMAT_1 / "pk", tmp_path / "run")
    table = pd.read_csv(run / name)
    table.loc[3, "tvcl"] *= 1.2
    table.to_csv(run / name, index=False)
    with pytest.raises(InputError, match=name):
        bw.load(run)


def test_edited_values_do_not_flow_into_a_longer_run(cli, caplog):
    cli(*MEAN, "-B", 99, "--out", "run")
    cli(*MEAN, "-B", 199, "--out", "long")
    table = pd.read_csv("run/replicates.csv")
    table.iloc[:50, -1] *= 2
    table.to_csv("run/replicates.csv", index=False)
    assert cli("resume", "run", "-B", 199, "--out", "longer").status == 0 and "replicates.csv" in caplog.text
    assert contents("longer")["replicates.csv"] == contents("long")["replicates.csv"]


def test_a_block_that_is_whole_but_not_this_runs_is_fitted_again(tmp_path):
    runs = [shutil.copytree(ROOT / "tests/format_2/unfinished", tmp_path / name) for name in "ab"]
    block = runs[0] / "state/blocks/00000001.npz"
    with np.load(block) as stored:
        arrays = dict(stored)
    arrays["values"][0] += 100
    np.savez(block, **arrays)
    assert bw.resume(runs[0]).replicates.equals(bw.resume(runs[1]).replicates)


@pytest.mark.parametrize("old, new", [("[pk]", '[pk]\nmethod = "fo"'), ("seed = 1", 'seed = 1\nmethod = "fo"')])
def test_an_option_added_to_the_plan_is_not_checked_as_the_run(cli, old, new):
    cli("pk", THEOPHYLLINE, "-B", 0, "--seed", 1, "--out", "run", "--no-report")
    Path("run/plan.toml").write_text(Path("run/plan.toml").read_text().replace(old, new))
    assert "plan.toml has changed in method" in cli("check", "run").err


@pytest.mark.parametrize("left", [(), ("state/start.json",), ("state/start.json", "inputs/trial.csv")])
def test_a_folder_left_before_its_plan_is_used_again(cli, left):
    cli(*MEAN, "--out", "whole")
    Path("run/inputs").mkdir(parents=True)
    for name in left:
        Path("run", name).parent.mkdir(exist_ok=True)
        shutil.copy(Path("whole", name), Path("run", name))
    Path("run/.plan.toml.1.partial").touch()
    os.utime("run/inputs", (0, 0))
    assert "first command" in cli("resume", "run").err
    assert cli(*MEAN, "--out", "run").status == 0 and contents("run").keys() == contents("whole").keys()


def test_a_users_own_inputs_folder_is_not_taken_for_one_left_behind(cli):
    Path("run/inputs").mkdir(parents=True)
    Path("run/inputs/mine.csv").write_text("mine")
    assert "never overwrites" in cli(*MEAN, "--out", "run").err and contents("run") == {"inputs/mine.csv": b"mine"}


@pytest.mark.parametrize("name", ["../../../../mine", "/mine", "a/../../b"])
def test_a_figures_name_leads_nowhere(cli, name):
    figures = shutil.copytree(FORMAT_1 / "pk", Path("run")) / "state/figures.json"
    figures.write_text(figures.read_text().replace('"goodness-of-fit"', json.dumps(name)))
    before = contents(".")
    assert "figures.json" in cli("report", "run").err and contents(".") == before


@pytest.mark.parametrize(
    "link, words",
    [
        ("reports", ["report"]),
        ("checks", ["check", "--seeds", 0]),
        ("checks/figures", ["check", "--seeds", 0]),
        ("state", ["report"]),
        ("inputs", ["replay"]),
        ("inputs/trial.csv", ["resume", "-B", 200]),
        ("plan.toml", ["replay"]),
        ("summary.json", ["report"]),
    ],
)
def test_no_link_is_followed(cli, link, words):
    cli(*MEAN, "-B", 99, "--out", "run")
    inside, outside = Path("run", link), Path("outside/it").absolute()
    outside.parent.mkdir()
    inside.parent.mkdir(exist_ok=True)
    inside.rename(outside) if inside.exists() else outside.mkdir()
    inside.symlink_to(outside)
    before = contents("outside")
    assert f"{inside} is a link" in cli(words[0], "run", *words[1:]).err and contents("outside") == before


def test_a_link_is_not_saved_resumed_or_logged_through(cli):
    Path("outside/blocks").mkdir(parents=True)
    Path("outside/private").write_text("private")
    Path("bootwise-audit.jsonl").symlink_to("outside/private")
    cli(*MEAN, "-B", 99, "--out", "run")
    Path("run/notes.txt").symlink_to("../outside/private")
    with pytest.raises(InputError, match="notes.txt is a link"):
        bw.load("run").save("copy")
    shutil.copytree(FORMAT_1 / "unfinished", "cut", ignore=shutil.ignore_patterns("blocks"))
    Path("cut/state/blocks").symlink_to("../../outside")
    assert "is a link" in cli("resume", "cut").err
    assert contents("outside") == {"private": b"private"} and not Path("copy").exists()


@pytest.mark.parametrize("line", ['data = "../private.csv"', 'data = "inputs/../../private.csv"', 'data = "~/x"', ""])
def test_a_saved_plan_reads_only_its_own_copies(cli, line):
    cli(*MEAN, "-B", 99, "--out", "run")
    shutil.copy(EXAMPLES / "trial.csv", "private.csv")
    Path("run/plan.toml").write_text(re.sub("data = .*", line, Path("run/plan.toml").read_text()))
    for words in (["replay"], ["resume", "-B", 200], ["check"]):
        done = cli(words[0], "run", *words[1:])
        assert done.status == 2 and "plan.toml" in done.err
    assert (cli("run", "run/plan.toml", "--no-report").status == 0) == ("private" in line)


def test_a_tilde_is_the_home_folder(cli, monkeypatch):
    home = Path("home").absolute()
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    (home / "data.csv").write_text("x\n1\n2\n4\n")
    (home / "draws.csv").write_text("1,1,2\n2,3,3\n")
    (home / "plan.toml").write_text('data = "~/data.csv"\nresamples = "~/draws.csv"\n[stat]\nof = ["mean(x)"]\n')
    bw.run("~/plan.toml", out="~/run", report=False)
    assert bw.load("~/run").save("~/copy") == home / "copy" and not Path("~").exists()
    assert bw.load("~/copy").replicates["mean(x)"].tolist() == approx([4 / 3, 10 / 3])
    with pytest.raises(InputError, match="never overwrites"):
        bw.load("~/run").save("~/copy")
