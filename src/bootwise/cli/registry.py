"""The commands, under the question that each answers. A tool brings its own entry."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import typer

from bootwise.cli import agree, analyses, nca, regress, saved_runs, searches
from bootwise.cli.command import Command, Questions, from_home
from bootwise.cli.tools import command_of
from bootwise.tools.registry import TOOLS
from bootwise.tools.tool import DOSES, PAPER, PARAMETERS, TRUST, Tool


class Listed(NamedTuple):
    source: Callable[..., None] | type[Tool[Any]]
    summary: str
    """One line of at most 64 characters, for `bootwise --help`."""
    example: str
    """The words after the command's name. The tests run all the examples in order, in an empty folder."""

    @property
    def name(self) -> str:
        return getattr(self.source, "name", self.source.__name__)

    @property
    def command(self) -> Callable[..., None]:
        return command_of(self.source) if isinstance(self.source, type) else self.source

    @property
    def line(self) -> str:
        return f"bootwise {self.name} {self.example}".rstrip()

    @property
    def steps(self) -> list[str]:
        """Give the example, after those that write what it reads."""
        read = {word.partition("/")[0] for word in self.example.split()}
        makers = [ENTRIES[name] for folder, name in _WRITTEN_BY.items() if folder in read and name != self.name]
        return list(dict.fromkeys([*(line for maker in makers for line in maker.steps), self.line]))


def _tools(question: str) -> list[Listed]:
    return [Listed(tool, tool.summary, tool.example) for tool in TOOLS.values() if tool.question == question]


QUESTIONS = {
    "What can I try it on?": [Listed(analyses.examples, "Write the data and models that these examples read.", "")],
    "What do my PK data show, with no model?": [
        Listed(
            nca.nca, "Look at a study: NCA, bioequivalence and sparse AUCs.", "examples/theophylline.csv --route oral"
        ),
    ],
    PARAMETERS: [
        Listed(
            searches.search,
            "Find a PK model from the data alone, and bootstrap that choice.",
            "examples/theophylline.csv --try elimination=linear -B 0",
        ),
        Listed(analyses.new, "Write a commented model file to start from.", "my-model --oral --compartments 2"),
        Listed(
            analyses.pk,
            "Fit a population PK model, and bootstrap its subjects.",
            "examples/phenobarbital.toml -B 199 --out pheno",
        ),
        *_tools(PARAMETERS),
    ],
    DOSES: [
        Listed(
            searches.covariates,
            "Choose covariates stepwise, and see how stable the choice is.",
            'examples/phenobarbital.toml --test "cl ~ APGR" -B 40 --out search',
        ),
        *_tools(DOSES),
    ],
    TRUST: _tools(TRUST),
    "How certain is a statistic, a regression, a curve or an agreement?": [
        Listed(analyses.stat, "Bootstrap any statistic.", 'examples/trial.csv --of "median(y)" --by arm'),
        Listed(
            regress.regress, "Bootstrap a linear, logistic, Poisson or Cox regression.", 'examples/trial.csv "y ~ arm"'
        ),
        Listed(analyses.curve, "Fit a curve, with its bands.", 'examples/growth.csv "y ~ a * x^2 + b"'),
        Listed(
            agree.agree,
            "Measure agreement between methods, raters or occasions.",
            "examples/retest.csv --pair scan1 scan2",
        ),
    ],
    PAPER: [
        *_tools(PAPER),
        Listed(
            saved_runs.report,
            "Summarise a run with another interval or level, with no refit.",
            "pheno --interval percentile --level 0.9",
        ),
    ],
    "How do I repeat a run, or go on with one?": [
        Listed(saved_runs.replay, "Run again from the folder alone, and compare the results.", "pheno"),
        Listed(saved_runs.resume, "Finish an interrupted run, or extend a finished one.", "pheno -B 299 --out longer"),
        Listed(analyses.run, "Run an analysis that a plan file describes.", "pheno/plan.toml --no-report"),
    ],
}
ENTRIES = {entry.name: entry for entries in QUESTIONS.values() for entry in entries}
_WRITTEN_BY = {"examples": "examples", "pheno": "pk", "search": "covariates"}
"""The folders that examples read, and the command whose example writes each."""


def application(wanted: Collection[str]) -> typer.Typer:
    """List every command, but make only those that are wanted, since their options take most of a start's time."""
    app = typer.Typer(
        help="Bootstrap uncertainty that a scientist can defend.",
        callback=_top,
        cls=Questions,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for question, entries in QUESTIONS.items():
        for entry in entries:
            steps = "\n".join(entry.steps)
            add = app.command(entry.name, cls=Command, short_help=entry.summary, epilog=steps, rich_help_panel=question)
            add(from_home(entry.command) if entry.name in wanted else lambda: None)
    return app


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bootwise {version('bootwise')}")
        raise typer.Exit


def _top(
    version: bool = typer.Option(False, "--version", callback=_version, help="Show the version and exit."),
) -> None:
    """Takes the options that come before a command."""
