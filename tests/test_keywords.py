"""Each option of a command is a keyword of its Python twin, and takes the same values."""

import inspect
import json
import re
from dataclasses import fields
from functools import partial
from pathlib import Path

import pytest
from helpers import EXAMPLES, THEOPHYLLINE
from typer.main import get_command

import bootwise as bw
from bootwise.cli.registry import QUESTIONS, application
from bootwise.runs.plans.estimators import ESTIMATORS, estimator_class
from bootwise.runs.plans.settings import Settings
from bootwise.runs.results.outcome import RuleKeywords

COMMANDS = get_command(application([entry.name for entries in QUESTIONS.values() for entry in entries])).commands
MACHINE = {"workers", "scheduler"}
SHARED = {*Settings.model_fields, "resamples", "out", "report", *MACHINE} - {"paired"}
ON_A_RUN = [name for name in COMMANDS if hasattr(bw.Result, name) and name != "report"]
PYTHON_ONLY = {
    "pk": {"model", "nonmem_output"},
    "nca": set(),
    "covariates": {"model", "scm"},
    "search": {"tries"},
    "agree": {"first", "second", "metrics"},
    "curve": {"formula", "x", "y"},
    "regress": {"formula"},
}
"""What the command takes as an argument, or has no use for."""
RETEST, GROWTH, CURVE = EXAMPLES / "retest.csv", EXAMPLES / "growth.csv", "y ~ a * x^2 + b"


def options(name):
    """By their flags, as Python spells them. The place of --json is taken by summary()."""
    flags = [each.opts[-1] for each in COMMANDS[name].params if each.param_type_name == "option"]
    return {flag.removeprefix("--").removeprefix("no-").replace("-", "_") for flag in flags} - {"json"}


def keywords(twin):
    named = inspect.signature(twin).parameters.values()
    return {each.name for each in named if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)} - {"client"}


@pytest.fixture(scope="module")
def saved(theophylline, tmp_path_factory):
    return bw.load(theophylline.save(tmp_path_factory.mktemp("keywords") / "run", report=False))


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name in COMMANDS])
def test_an_analysis_has_the_keywords_of_its_estimator_and_the_shared_ones(name):
    own = {each.name for each in fields(estimator_class(name))} - PYTHON_ONLY.get(name, set())
    spelt_otherwise = {"agree": {"pair", "metric"}, "search": {"try"}}.get(name, set())
    assert options(name) - {"data"} == own | SHARED | spelt_otherwise
    assert keywords(bw.bootstrap) == SHARED | {"data", "statistic", "paired", "simulate"}


@pytest.mark.parametrize("name", ON_A_RUN)
def test_a_command_on_a_run_has_the_keywords_of_its_method(saved, name):
    own = keywords(getattr(saved, name))
    if name == "forecast":  # Python reserves `from`, and the patients are the command's second argument.
        own = own - {"start", "patients"} | {"from"}
    assert options(name) == own
    with pytest.raises(bw.InputError, match="Did you mean 'seed'"):
        getattr(saved, name)(sead=1)


def test_the_other_commands_have_the_keywords_of_their_functions():
    assert options("report") == RuleKeywords.__optional_keys__
    for name in ("run", "replay", "resume"):
        assert options(name) == keywords(getattr(bw, name)) - {"plan", "folder", "data", "statistic", "simulate"}


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"examples", "new", "report", "run", "replay", "resume"}))
def test_a_command_takes_json_a_seed_and_a_machine(name):
    assert {"json", "seed", *MACHINE} <= {each.name for each in COMMANDS[name].params}


def test_a_table_takes_the_seed_and_the_machine_in_python_too(saved):
    assert saved.table("csv", seed=1, workers=1) == saved.table("csv")


def test_agreement_is_the_same_from_the_command_and_from_a_plan(cli):
    done = cli("agree", RETEST, "--pair", "scan1", "scan2", "--metric", "bias", "-B", 0, "--no-report", "--json")
    Path("plan.toml").write_text(f"data = '{RETEST}'\n[agree]\nfirst = 'scan1'\nsecond = 'scan2'\nmetrics = 'bias'\n")
    planned = bw.run("plan.toml", out="planned", report=False)
    assert list(planned.table().index) == list(json.loads(done.out)["estimates"]) == ["bias"]
    assert planned.table().estimate["bias"] == json.loads(done.out)["estimates"]["bias"]["estimate"]
    assert bw.replay("planned").content["outcome"] == "identical"


def test_name_value_words_mean_what_a_mapping_does():
    assert bw.Curve(CURVE, start="a=1", fix=["b = 2"]) == bw.Curve(CURVE, start={"a": 1}, fix={"b": 2})
    assert bw.PKModel.read(THEOPHYLLINE, start="tvka=2").start == {"tvka": 2}
    assert bw.bootstrap([1, 2, 4], "m = mean", unit_of="m=mg", replicates=0).settings.unit_of == {"m": "mg"}


def test_one_fit_takes_several_tests_for_where():
    model = bw.PKModel.read(THEOPHYLLINE, evaluate=True)
    assert len(bw.fit(None, model, where=["ID > 2", "ID < 7"]).individuals) == 4


def test_a_vpc_shows_labels_when_asked(saved):
    assert saved.vpc(simulations=40, unit_of="TIME=h").numbering().labels["ID"][0] == "1"
    assert not saved.vpc(simulations=40, show_labels=True).numbering().labels


def test_coverage_takes_a_level_and_an_interval():
    result = bw.bootstrap(GROWTH, bw.Curve(CURVE), replicates=99, seed=1)
    covered = result.coverage(studies=2, level=0.8, interval="basic", seed=1).summary()
    assert covered["level"] == 0.8 and "basic" in covered["verdict"]
    with pytest.raises(bw.InputError, match="double"):
        result.coverage(studies=2, interval="double")


def test_a_longer_run_can_skip_its_report(cli):
    bw.bootstrap([1, 2, 4, 8], "mean", replicates=99, out="first")
    assert cli("resume", "first", "-B", 199, "--out", "longer", "--no-report").status == 0
    assert Path("first/report.html").exists() and not Path("longer/report.html").exists()
    assert "Leave out --no-report" in cli("resume", "first", "--no-report").err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(bw.Curve, CURVE, weight="x"), "'weight' is not an option of Curve. Did you mean 'weights'?"),
        (partial(bw.Regression, "y ~ x", seed=1), "go to bw.bootstrap"),
        (partial(bw.PKModel.read, THEOPHYLLINE, methods="fo"), "Did you mean 'method'?"),
        (partial(bw.PKModel, "model.toml"), "Give a path to PKModel.read"),
        (partial(bw.Covariates.read, THEOPHYLLINE, "cl ~ WT", forms="power"), "Did you mean 'form'?"),
        (partial(bw.Agreement, pair=("a", "b")), "The choices are: first, second"),
        (partial(bw.Agreement, "a", "b", metric="ccc"), "Did you mean 'metrics'?"),
        (partial(bw.Curve, CURVE, start="a"), "NAME=VALUE"),
        (partial(bw.Curve, CURVE, share=3), "Give a text, or a list"),
        (partial(bw.bootstrap, [1, 2], "mean", worker=1), "Did you mean 'workers'?"),
        (partial(bw.bootstrap, [1, 2], "mean", no_report=True), "write report=False"),
        (partial(bw.run, "plan.toml", seed=1), "'seed' is not a known setting of run"),
    ],
)
def test_a_wrong_keyword_is_refused_with_its_remedy(call, message):
    with pytest.raises(bw.InputError, match=re.escape(message)):
        call()
