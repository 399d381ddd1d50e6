"""The sections of a run's report, in the order that a reviewer needs them."""

from collections.abc import Sequence
from dataclasses import replace

from bootwise.report.view import Section, Summary, overview
from bootwise.resampling.figures import Figure


def run_sections(summary: Summary, figures: Sequence[Figure]) -> list[Section]:
    return [replace(overview(summary), heading="What was found"), Section("Figures", figures=figures)]
