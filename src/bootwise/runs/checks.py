"""`check` and `coverage`: can the model, and the bootstrap itself, be trusted?"""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import Field

from bootwise.errors import InputError, listing
from bootwise.report.numbers import ABSENT, percent
from bootwise.report.terminal import progress_bar
from bootwise.report.view import Grid, Section
from bootwise.resampling.checking import Check, exclusion, influence, seed_sensitivity
from bootwise.resampling.coverage import Studies
from bootwise.resampling.estimator import CheckRequest
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.runner import in_batches
from bootwise.resampling.streams import Streams
from bootwise.runs.machine import Machine
from bootwise.runs.settings import Texts
from bootwise.runs.summary import has_estimate
from bootwise.runs.supplement import Supplement
from bootwise.tables.documents import Schema, checked

if TYPE_CHECKING:
    from bootwise.runs.result import Result

_STABILITY = (
    "A narrow bootstrap shows that the estimates are stable. Only these checks bear on whether the model is right."
)


class _Options(Schema):
    seed: int = Field(default_factory=lambda: secrets.randbits(32), ge=0, lt=2**63)


class _CheckOptions(_Options):
    ppc: Texts = []
    simulations: int = Field(250, ge=40, le=10_000)
    seeds: int = Field(3, ge=0, le=100)


class _CoverageOptions(_Options):
    studies: int = Field(200, ge=1, le=100_000)
    replicates: int | None = Field(None, ge=1, le=100_000)


def check(result: "Result", machine: Machine, given: dict[str, Any]) -> Supplement:
    options, distribution = checked(_CheckOptions, _stated(result, given)), result.distribution
    request = CheckRequest(distribution, options.seed, options.simulations, options.ppc, result.settings.where)
    checks = result.analysis.fitted.checks(request) if result.has_fit else []
    if options.ppc and not checks:
        raise InputError("--ppc is for PK models. Leave it out.")
    if len(distribution.jackknife.values):
        checks.append(_influence(result))
    if len(distribution.ledger) and options.seeds and result.has_fit:
        checks.append(_seeds(result, machine, options))
    if not checks:
        raise InputError("This run has no replicates, so there is nothing to check. Run it again without -B 0.")
    content = {"seed": options.seed, **{each.key: each.content for each in checks}}
    content |= {key: item for each in checks for key, item in each.more.items()}
    content["verdicts"] = {each.key: each.verdict for each in checks}
    title = f"Checks of {result.description['title']}"
    parts = [Section(c.title, grid=Grid.of(c.rows), lead=c.verdict, notes=c.remarks, figures=c.figures) for c in checks]
    return Supplement("check", title, content, [Section("About", {"Seed": str(options.seed)}, lead=_STABILITY), *parts])


def coverage(result: "Result", machine: Machine, given: dict[str, Any]) -> Supplement:
    options, settings, bootstrap = (
        checked(_CoverageOptions, _stated(result, given)),
        result.settings,
        result.analysis.bootstrap,
    )
    if obstacle := bootstrap.fitted.simulation_obstacle():
        raise InputError(f"{obstacle} Coverage needs a PK model, or a curve with independent rows.")
    scheme = replace(bootstrap.scheme, replicates=options.replicates or settings.replicates or 399, given=None)
    studies, outcomes = Studies(replace(bootstrap, scheme=scheme), settings.rule, options.seed), []
    with machine.pool(bootstrap.fitted.holds_gil) as pool, progress_bar("Studies", options.studies) as advance:
        for batch in in_batches(studies.run, range(options.studies), pool, 50):
            outcomes += batch
            advance(len(batch))
    content = studies.summary(outcomes)
    section = _coverage_section(content, settings.interval)
    return Supplement(
        "coverage", f"Coverage for {result.description['title']}", content | {"verdict": section.lead}, [section]
    )


def _stated(result: "Result", given: dict[str, Any]) -> dict[str, Any]:
    if not has_estimate(result.distribution):
        raise InputError("This run has no estimate, so there is nothing to check. Get the original fit to converge.")
    return {key: value for key, value in given.items() if value is not None}


def _influence(result: "Result") -> Check:
    design, labels = result.description["design"], result.distribution.jackknife.labels
    column, grouped = (
        design["cluster"] or design["unit"],
        labels[0].startswith("group ") and len(labels) < design["units"],
    )
    covariance = result.analysis.fitted.model_covariance if result.has_fit else None
    found, flagged = influence(result.distribution, covariance, "random" if grouped else column)
    if grouped or not flagged or column == "row" and not result.has_fit:
        return found
    names: Sequence[str] = [labels[i] for i in flagged[:20]]
    if column == "row":
        column, names = "line", [str(result.analysis.study.table.line(int(name) - 1)) for name in names]
    where = exclusion(column, names, result.settings.where)
    return replace(
        found,
        remarks=[f"Nothing is left out. To run again without them, give: --where '{where}'"],
        more={"influence_where": where},
    )


def _seeds(result: "Result", machine: Machine, options: _CheckOptions) -> Check:
    bootstrap, findings = result.analysis.bootstrap, result.findings()
    runs = [findings.rows]
    total = options.seeds * bootstrap.scheme.replicates
    with machine.pool(bootstrap.fitted.holds_gil) as pool, progress_bar("Further seeds", total) as advance:
        for seed in Streams(options.seed, range(1), "seeds").raw(options.seeds)[0].tolist():
            again = replace(bootstrap, scheme=replace(bootstrap.scheme, seed=seed, given=None))
            runs.append(again.run(pool, keep=lambda batch: advance(len(batch))).rows(findings.rule))
    return seed_sensitivity(runs, bootstrap.scheme.replicates)


def _coverage_section(content: dict[str, Any], own: str) -> Section:
    shares, errors, level = content["coverage"], content["error"][own], content["level"]
    failed, names = content["failed_studies"], list(errors)
    rows = [
        {
            "Result": name,
            **{m: f"{100 * shares[m][name]:.0f}" if content["intervals"][m][name] else ABSENT for m in shares},
        }
        for name in names
    ]
    error = (level * (1 - level) / content["studies"]) ** 0.5
    short = [f"{name} ({shares[own][name]:.0%})" for name in names if shares[own][name] < level - 2 * error]
    verdict = (
        f"If the fitted model is true, {own} intervals in this design cover less often than {percent(level)} for "
        f"{listing(short, 12)}."
    )
    if not short:
        verdict = (
            f"If the fitted model is true, no {own} interval in this design was seen to cover less often than "
            f"{percent(level)}."
        )
    facts = {
        "Studies": (
            f"{content['studies']:,} simulated, with {content['replicates']:,} replicates each; seed {content['seed']}"
        ),
        "Failed fits": ", ".join(f"{count} {reason}" for reason, count in failed.items()) or "none",
        "Table": f"percent of intervals that held the truth; simulation error about ±{100 * error:.1f}",
    }
    lacking = content["studies"] - sum(failed.values()) - min(content["intervals"][own].values())
    notes = [f"In up to {lacking} more studies an interval was withheld. The shares leave those out."] * bool(lacking)
    values = [100 * shares[own][name] for name in names[::-1]]
    reach = [[value + sign * 200 * errors[name] for value, name in zip(values, names[::-1])] for sign in (-1, 1)]
    layers = [
        Layer("ranges", reach, range(len(names)), "faint"),
        Layer("points", values, range(len(names)), "fit", own),
    ]
    layers.append(
        Layer(
            "points",
            [100 * shares["asymptotic"][name] for name in names[::-1]],
            range(len(names)),
            "second",
            "asymptotic",
        )
    )
    panel = Panel(
        "Coverage, %", "", [*layers, Layer("vertical", [100 * level], role="reference")], row_labels=names[::-1]
    )
    figure = Figure("coverage", "Coverage", "The bars are two simulation errors each way.", [panel])
    return Section("Coverage", facts, Grid.of(rows), notes, figures=[figure], lead=verdict)
