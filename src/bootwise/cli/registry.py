"""The commands, under the question that each answers. To add one, write its function and add its entry here."""

from collections.abc import Callable
from typing import NamedTuple

from bootwise.cli import agree, analyses, covariates, dosing, follow_ups, gather, manuscript, regress


class Entry(NamedTuple):
    command: Callable[..., None]
    summary: str
    """One line of at most 64 characters, for `bootwise --help`."""
    example: str
    """The words after the command's name. The tests run all the examples in order, beside examples/."""


QUESTIONS = {
    "What are my PK model's parameters, and how certain are they?": [
        Entry(analyses.new, "Write a commented model file to start from.", "my-model --oral --compartments 2"),
        Entry(
            analyses.pk,
            "Fit a population PK model, and bootstrap its subjects.",
            "examples/phenobarbital.toml -B 199 --out pheno",
        ),
        Entry(follow_ups.profile, "Set likelihood intervals beside the bootstrap's.", "pheno --of tvcl"),
    ],
    "Which covariates matter, and which dose should I give?": [
        Entry(
            covariates.covariates,
            "Choose covariates stepwise, and see how stable the choice is.",
            'examples/phenobarbital.toml --test "cl ~ APGR" -B 40 --out search',
        ),
        Entry(dosing.forest, "Show each covariate's effect on a parameter or an exposure.", "pheno --of cl --of v"),
        Entry(
            dosing.simulate,
            "Predict exposures and target attainment under new regimens.",
            'pheno --regimen "20*WT" --target "reached = peak(conc, 0, 12) > 15" --subjects 200',
        ),
    ],
    "Can I trust the model?": [
        Entry(follow_ups.check, "Check the fit, the influence of each unit, and the seed.", "pheno --seeds 1"),
        Entry(follow_ups.vpc, "Draw a visual predictive check.", "pheno --x tad --bins 5"),
        Entry(follow_ups.compare, "Compare models of one data set by their objective values.", "pheno search"),
        Entry(
            follow_ups.coverage,
            "See how often the intervals cover the truth in your design.",
            "pheno --studies 10 -B 99",
        ),
    ],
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
    "What do I put in the paper, or send to a reviewer?": [
        Entry(manuscript.table, "Write the table for a manuscript.", "pheno --to table-2.docx"),
        Entry(gather.gather, "Put a run and all that followed from it on one page.", "pheno search"),
        Entry(
            follow_ups.report,
            "Summarise a run with another interval or level, with no refit.",
            "pheno --interval percentile --level 0.9",
        ),
    ],
    "How do I repeat a run, or go on with one?": [
        Entry(follow_ups.replay, "Run again from the folder alone, and compare the results.", "pheno"),
        Entry(follow_ups.resume, "Finish an interrupted run, or extend a finished one.", "pheno -B 299 --out longer"),
        Entry(analyses.run, "Run an analysis that a plan file describes.", "pheno/plan.toml --no-report"),
    ],
}
