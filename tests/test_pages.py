"""Every page opens with its verdict, its warnings, one table and the main figure."""

import re
from dataclasses import replace

import numpy as np
import pytest

import bootwise as bw
from bootwise.report.arrangement import ArrangedPage
from bootwise.report.run_page import run_sections
from bootwise.report.sections import Grid, Section
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Figure
from bootwise.tools.check.overview import overview
from bootwise.tools.dosing.verdicts import of_effects

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=60)
DATA = {"x": X, "noise": RANDOM.normal(size=60), "y": 2 * X + RANDOM.normal(size=60), "arm": ["a", "b", "c"] * 20}
DATA |= {"sick": (DATA["y"] + RANDOM.normal(size=60) > 0).astype(int), "again": X + 5 + 0.1 * DATA["noise"]}


def page_of(estimator, data=DATA, **options):
    result = bw.bootstrap(data, estimator, replicates=199, seed=1, **options)
    sections = run_sections(result.summary(), result.figures(), result.distribution.reasons)
    return result, ArrangedPage.of("", sections)


def test_everything_is_given_once_and_in_its_place():
    figures = [Figure(name, "", "", []) for name in "abc"]
    sections = [
        Section("Title", {"Seed": "1"}, notes=["An aside."], figures=figures[:1], lead="The verdict."),
        Section("Log", paragraphs=["Bookkeeping."], role="record"),
        Section("Other", grid=Grid(["x"], [["1"]]), notes=["x: WARNING: beware."]),
        Section("Doses", grid=Grid(["y"], [["2"]]), figures=figures[1:], lead="A key.", role="answer"),
    ]
    page = ArrangedPage.of("Title", sections)
    assert page.answer == Section(
        "Doses", {}, sections[3].grid, ["An aside."], ["A key."], figures[1:2], "The verdict."
    )
    assert page.warnings == ["WARNING: x: beware."]
    assert page.details == [
        Section("More figures", notes=(), figures=figures[::-2]),
        replace(sections[2], notes=[], figures=[]),
    ]
    assert [each.heading for each in page.records] == ["What was done", "Log"]


@pytest.mark.parametrize(
    "estimator, options, verdict, figure",
    [
        ("mean(y)", {}, r"mean\(y\) is \S+ \(95% interval \S+ to \S+\)\.$", "replicates"),
        ("mean(again)", {"null": 0}, r"mean\(again\) is .*, which rules out 0\.$", "replicates"),
        ("mean(y)", {"by": "arm"}, r"Over 3 groups, mean\(y\) runs from .* for arm \w, to .* for arm \w\.$", "groups"),
        (
            bw.Regression("y ~ x + noise"),
            {},
            "The 95% interval lies above zero for x. For noise it holds",
            "replicates",
        ),
        (
            bw.Regression("sick ~ x + noise", family="logistic"),
            {},
            ".* of the odds ratio lies above 1 for x. ",
            "ratios",
        ),
        (bw.Regression("y ~ x"), {"derive": ["half = x / 2"]}, r"half is \S+ \(95% interval", "replicates"),
        (bw.Agreement("x", "again"), {}, r"The mean difference, again less x, is (4\.9|5\.0)", "bland-altman"),
    ],
)
def test_a_run_opens_with_its_finding_and_gives_each_estimate_once(estimator, options, verdict, figure):
    result, page = page_of(estimator, **options)
    assert re.match(verdict, page.answer.lead) and [each.name for each in page.answer.figures] == [figure]
    rows = [row for each in (page.answer, *page.details) if each.grid for row in each.grid.rows]
    assert len(rows) == len(list(result)) and not any(
        "Estimate" in each.grid.header for each in page.records if each.grid
    )


def test_failures_and_a_missing_limit_are_warned_of_above_the_table():
    data = {"y": np.arange(1.0, 13), "rare": [1, 1] + [0] * 10}
    result, page = page_of(
        ["a = mean(y[rare == 1])", "b = mean(y) / mean(rare)"], data, min_valid=0.5, interval="percentile"
    )
    assert "WARNING: this run has no upper limit for b." in page.warnings
    assert f"WARNING: {199 - result['a'].valid} of the 199 replicates failed for a, so" in " ".join(page.warnings)


def test_the_summary_of_checks_never_takes_a_pass_for_proof():
    passed = [Check(key, key, {}, "", concern="") for key in ("seeds", "npde", "vpc")]
    summary = overview("", [*passed, Check("outliers", "", {}, "")], True)
    assert "2 checks" in summary.lead and "does not show that it is right" in summary.lead
    assert [row[2] for row in summary.grid.rows][:3] == ["no fault seen", "no fault seen", "could not be judged"]
    failed = overview("", [*passed[:2], replace(passed[2], concern="9 of 30 lie outside")], True)
    assert "1 found a fault: VPC" in failed.lead and failed.grid.rows[0][2] == "CONCERN: 9 of 30 lie outside"
    assert "VPC" in failed.steps[0] and len(failed.steps) == len(summary.steps) + 1
    assert "Nothing here tests whether the model fits" in overview("", passed[:1], True).lead


def test_an_effect_is_judged_by_its_whole_interval():
    effects = {"a": (0.5, 0.4, 0.7), "b": (1.5, 1.1, 1.9), "c": (1, 0.9, 1.1)}
    rows = {name: dict(zip(("estimate", "lower", "upper"), own), status="ok") for name, own in effects.items()}
    assert of_effects(rows, (0.8, 1.25)) == (
        "The largest effect is on a, a ratio of 0.500 (0.400 to 0.700). The interval lies wholly outside 0.8 to 1.25 "
        "for a, and wholly inside that range for 1 of 3, and leaves 1 undecided."
    )


def test_a_warning_on_one_of_many_groups_is_not_lost_in_their_tally():
    data = {"arm": np.repeat(np.arange(14), 4), "y": np.append(X[:52], [2.0] * 4)}
    assert "further warnings, on 13:mean(y)." in " ".join(page_of("mean(y)", data, by="arm")[1].warnings)
