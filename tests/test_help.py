"""The help is whole, fits a narrow terminal, and has examples that run."""

import re
import shlex
import shutil
from typing import get_args

import pytest
from helpers import EXAMPLES

from bootwise.cli.registry import QUESTIONS
from bootwise.resampling.intervals.methods import Method
from bootwise.resampling.sampling.schemes import SchemeName
from bootwise.statistics.summaries import SUMMARIES

ENTRIES = {entry.name: entry for entries in QUESTIONS.values() for entry in entries}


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
    shutil.copytree(EXAMPLES, "examples")
    printed = examples(cli("--help").out)
    assert [words[0] for words in printed] == list(ENTRIES)
    for words in printed:
        done = cli(*words)
        assert done.status == 0 and done.out, f"{words}: {done.err}"


@pytest.mark.parametrize("name", ENTRIES)
def test_a_commands_help_has_its_example_before_its_options(cli, name):
    text = cli(name, "--help").out
    assert max(map(len, text.splitlines())) <= 80
    assert examples(text.partition("Arguments:")[0]) == [[name, *shlex.split(ENTRIES[name].example)]]


def test_a_commands_own_options_come_before_the_shared_ones(cli):
    text = cli("curve", "--help").out
    order = ["Options:", "--weights", "What is drawn:", "--strata", "What is reported:", "--level", "--workers"]
    assert sorted(order, key=text.index) == order


def test_the_help_names_every_statistic_interval_and_scheme(cli):
    words = set(re.findall(r"[\w-]+", re.sub(r"-\n +", "-", cli("stat", "--help").out)))
    assert {*SUMMARIES, *get_args(Method), *get_args(SchemeName)} <= words
