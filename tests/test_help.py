"""The help is whole, fits a narrow terminal, and has examples that run."""

import re
import shlex
from pathlib import Path
from typing import get_args

import pytest
from helpers import EXAMPLES, contents

import bootwise as bw
from bootwise.cli.registry import ENTRIES, QUESTIONS
from bootwise.resampling.intervals.methods import Method
from bootwise.resampling.sampling.schemes import SchemeName
from bootwise.statistics.summaries import SUMMARIES


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def examples(text):
    return [shlex.split(line) for line in re.findall(r"^ +bootwise (.*)", text.replace("\\\n", ""), re.MULTILINE)]


def test_the_commands_are_listed_whole_under_their_questions(cli):
    lines = cli("--help").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert [line for line in lines if line.endswith("?")] == list(QUESTIONS)
    assert all(f"  {name:<12}{entry.summary}" in lines for name, entry in ENTRIES.items())


def test_the_examples_run_in_order_as_they_are_printed(cli):
    printed = examples(cli("--help").out)
    assert [words[0] for words in printed] == list(ENTRIES)
    for words in printed:
        done = cli(*words)
        assert done.status == 0 and done.out, f"{words}: {done.err}"


@pytest.mark.parametrize("name", ENTRIES)
def test_a_commands_help_has_its_example_before_its_options(cli, name):
    text = cli(name, "--help").out
    assert max(map(len, text.splitlines())) <= 80
    steps = examples(re.split("Arguments:|Options:|Output,", text)[0])
    assert steps[-1] == [name, *shlex.split(ENTRIES[name].example)]
    written = set()
    for command, *words in steps:
        out = words.pop(words.index("--out") + 1) if "--out" in words else command
        assert {word.partition("/")[0] for word in words} & {"examples", "pheno", "search"} <= written
        written.add(out)


def test_the_example_files_are_written_and_none_is_overwritten(cli, caplog):
    assert "bootwise examples" in cli("pk", "examples/theophylline.toml").err
    assert cli("examples").status == 0 and not caplog.text
    shipped = {name: content for name, content in contents(EXAMPLES).items() if ".py" not in name}
    assert contents("examples") == shipped
    Path("examples/trial.csv").write_bytes(b"mine")
    Path("examples/growth.csv").unlink()
    assert contents(bw.examples()) == shipped | {"trial.csv": b"mine"} and "Your own trial.csv in" in caplog.text


def test_a_commands_own_options_come_before_the_shared_ones(cli):
    text = cli("curve", "--help").out
    order = ["Options:", "--weights", "What is drawn:", "--strata", "What is reported:", "--level", "--workers"]
    assert sorted(order, key=text.index) == order


def test_the_help_names_every_statistic_interval_and_scheme(cli):
    words = set(re.findall(r"[\w-]+", re.sub(r"-\n +", "-", cli("stat", "--help").out)))
    assert {*SUMMARIES, *get_args(Method), *get_args(SchemeName)} <= words
