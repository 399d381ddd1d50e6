"""The summary of the checks: what each looked at, what it found, and what to do."""

from collections.abc import Sequence
from typing import NamedTuple

from bootwise.core.errors import counted, listing
from bootwise.report.sections import Grid, Section
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Figure


class _Guide(NamedTuple):
    name: str
    looks_at: str
    remedy: str = ""
    clear: str = "no fault seen"
    of_model: bool = True
    """Whether it tests the model against the data. The others test how steady the results are."""


_GUIDES = {
    "vpc": _Guide(
        "VPC",
        "the data against simulated studies",
        "See in the VPC where the data leave the bands. If the median does, try another structure (bootwise search). "
        "If the outer percentiles do, try other random effects or another residual error.",
    ),
    "npde": _Guide(
        "NPDE",
        "the errors' mean, spread and trends",
        "See the NPDE against time and prediction. A trend points to the structure (bootwise search), and a wrong "
        "spread to the residual error or the random effects.",
    ),
    "ppc": _Guide(
        "Predictive check",
        "the exposures that the model simulates",
        "Do not use the model to predict an exposure that it does not reproduce.",
    ),
    "prediction_error": _Guide(
        "Prediction error",
        "the typical prediction, over time",
        "Do not rely on predictions at the times where the typical one is off.",
    ),
    "outliers": _Guide(
        "Goodness of fit",
        "outlying observations",
        "Check the outlying lines against the source records. Leave one out only for a reason, and say so.",
    ),
    "random_effects": _Guide(
        "Random effects",
        "their trends with the covariates",
        "Test the covariates that go with a random effect (bootwise covariates).",
    ),
    "individual_fits": _Guide("Individual fits", "the shape of subjects' curves"),
    "dofv": _Guide(
        "dOFV",
        "the replicates' spread",
        "Set the intervals beside the likelihood's (bootwise profile), and do not quote the asymptotic ones.",
        "it agrees with the likelihood",
        False,
    ),
    "influence": _Guide(
        "Influence",
        "the results with each unit left out",
        "Check the records of each influential unit. If they are right, report the results with and without it.",
        "none moves a result by a standard error",
        False,
    ),
    "seeds": _Guide(
        "Seed sensitivity",
        "how far the limits move by chance",
        "Run more replicates before you quote the limits (bootwise resume, with a larger -B).",
        "the limits move little",
        False,
    ),
}
_NO_PROOF = "which does not show that it is right: they can miss a fault, above all in a small study."


def overview(title: str, checks: Sequence[Check], has_model: bool) -> Section:
    """`has_model` says whether the run fitted one, though it may have no checks of its own."""
    listed = [each for each in in_order(checks) if each.key != "skipped"]
    rows = [[_guide(each).name, _guide(each).looks_at, _found(each)] for each in listed]
    steps = [_guide(each).remedy for each in listed if each.concern and _guide(each).remedy]
    steps += [each.verdict for each in checks if each.key == "skipped"]
    if _of_model(listed):
        steps.append("Look at the figures yourself, and try the model on new subjects (bootwise validate --data).")
    elif has_model:
        steps.append("Judge the model by its figures, and against its rivals (bootwise compare).")
    return Section(
        title,
        grid=Grid(["Check", "Looked at", "Found"], rows),
        steps=steps,
        lead=_verdict(listed, has_model),
    )


def in_order(checks: Sequence[Check]) -> list[Check]:
    """Those of the model come first, the most telling of them before the rest."""
    places = {key: place for place, key in enumerate(_GUIDES)}
    return sorted(checks, key=lambda each: places.get(each.key, len(places) if each.key == "skipped" else -1))


def main_figure(checks: Sequence[Check]) -> Figure | None:
    """That of the most telling check that found a fault in the model, or else that of the most telling."""
    drawn = [each for each in in_order(checks) if each.figures]
    return min(drawn, key=lambda each: not (each.concern and _guide(each).of_model)).figures[0] if drawn else None


def _guide(check: Check) -> _Guide:
    return _GUIDES.get(check.key, _Guide(check.title, ""))


def _found(check: Check) -> str:
    if check.concern is None:
        return "not judged: see the figures" if check.figures else "could not be judged"
    return f"CONCERN: {check.concern}" if check.concern else _guide(check).clear


def _of_model(checks: Sequence[Check]) -> list[Check]:
    return [each for each in checks if each.concern is not None and _guide(each).of_model]


def _verdict(checks: Sequence[Check], has_model: bool) -> str:
    of_model = _of_model(checks)
    others = [each for each in checks if each.concern is not None and not _guide(each).of_model]
    faults, doubts = ([_guide(each).name for each in own if each.concern] for own in (of_model, others))
    if not of_model:
        found = "No concern was raised over how steady the results are." if others else "Nothing could be judged."
        if doubts:
            concerns = "; and ".join(each.concern for each in others if each.concern)
            found = f"There is a concern over how steady the results are: {concerns}."
        untested = "the model fits the data" if has_model else "the data are right, or the statistic suits them"
        return f"{found} Nothing here tests whether {untested}."
    tried = f"{counted(len(of_model), 'check')} of the model against the data"
    unsteady = f" The estimates and intervals raise {counted(len(doubts), 'concern')} of their own." if doubts else ""
    if faults:
        return f"Of {tried}, {len(faults)} found a fault: {listing(faults, 8)}.{unsteady}"
    return f"No fault was seen in {tried}, {_NO_PROOF}{unsteady}"
