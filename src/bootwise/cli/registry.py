"""The commands, under the question that each answers. A tool brings its own entry."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bootwise.cli import agree, analyses, covariates, regress, saved_runs
from bootwise.cli.tools import command_of
from bootwise.tools.gather import Gather
from bootwise.tools.registry import TOOLS
from bootwise.tools.tool import DOSES, PAPER, PARAMETERS, TRUST, Tool


class Entry(NamedTuple):
    command: Callable[..., None]
    summary: str
    """One line of at most 64 characters, for `bootwise --help`."""
    example: str
    """The words after the command's name. The tests run all the examples in order, beside examples/."""


def _tools(question: str) -> list[Entry]:
    tools: list[type[Tool[Any]]] = [*TOOLS.values(), Gather]
    return [Entry(command_of(tool), tool.summary, tool.example) for tool in tools if tool.question == question]


QUESTIONS = {
    PARAMETERS: [
        Entry(analyses.new, "Write a commented model file to start from.", "my-model --oral --compartments 2"),
        Entry(
            analyses.pk,
            "Fit a population PK model, and bootstrap its subjects.",
            "examples/phenobarbital.toml -B 199 --out pheno",
        ),
        *_tools(PARAMETERS),
    ],
    DOSES: [
        Entry(
            covariates.covariates,
            "Choose covariates stepwise, and see how stable the choice is.",
            'examples/phenobarbital.toml --test "cl ~ APGR" -B 40 --out search',
        ),
        *_tools(DOSES),
    ],
    TRUST: _tools(TRUST),
    "How certain is a statistic, a regression, a curve or an agreement?": [
        Entry(analyses.stat, "Bootstrap any statistic.", 'examples/trial.csv --of "median(y)" --by arm'),
        Entry(regress.regress, "Bootstrap a linear, logistic or Poisson regression.", 'examples/trial.csv "y ~ arm"'),
        Entry(analyses.curve, "Fit a curve, with its bands.", 'examples/growth.csv "y ~ a * x^2 + b"'),
        Entry(
            agree.agree,
            "Measure agreement between methods, raters or occasions.",
            "examples/retest.csv --pair scan1 scan2",
        ),
    ],
    PAPER: [
        *_tools(PAPER),
        Entry(
            saved_runs.report,
            "Summarise a run with another interval or level, with no refit.",
            "pheno --interval percentile --level 0.9",
        ),
    ],
    "How do I repeat a run, or go on with one?": [
        Entry(saved_runs.replay, "Run again from the folder alone, and compare the results.", "pheno"),
        Entry(saved_runs.resume, "Finish an interrupted run, or extend a finished one.", "pheno -B 299 --out longer"),
        Entry(analyses.run, "Run an analysis that a plan file describes.", "pheno/plan.toml --no-report"),
    ],
}
