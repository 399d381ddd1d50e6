"""The checks of a run: the estimator's own, each unit's influence, and other seeds."""

from collections.abc import Sequence
from dataclasses import replace

from bootwise.core.errors import InputError
from bootwise.core.progress import progress_bar
from bootwise.core.streams import Streams
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.checks import Check, CheckRequest, exclusion, how_to_exclude, influence, seed_sensitivity
from bootwise.resampling.figures import Figure
from bootwise.runs.results.outcome import Outcome
from bootwise.runs.results.supplement import Supplement
from bootwise.tools.check import Checks
from bootwise.tools.check.overview import in_order, main_figure, overview
from bootwise.tools.fits import final_distribution, searched


def check(result: Outcome, options: Checks) -> Supplement:
    """Run the estimator's own checks, and then those of influence and of the seed."""
    distribution = result.distribution
    search, final = searched(result), final_distribution(result)
    request = CheckRequest(final, options.chosen_seed, options.simulations, options.ppc, result.settings.where)
    checks = (search.chosen if search else result.analysis.fitted).checks(request) if result.has_fit else []
    if options.ppc and not checks:
        raise InputError("--ppc is for PK models. Leave it out.")
    if len(distribution.jackknife.values):
        checks.append(_influence(result))
    if len(distribution.ledger) and options.seeds and result.has_fit:
        checks.append(_seeds(result, options))
    if not checks:
        raise InputError("This run has no replicates, so there is nothing to check. Run it again without -B 0.")
    content = {"seed": options.chosen_seed, **{each.key: each.content for each in checks}}
    content |= {key: item for each in checks for key, item in each.more.items()}
    content["verdicts"] = {each.key: each.verdict for each in checks}
    title = f"Checks of {result.description['title']}"
    opening = replace(overview(title, checks, "fit" in result.description), facts={"Seed": str(options.seed)})
    content |= {"verdict": opening.lead, "concerns": {each.key: each.concern for each in checks if each.concern}}
    parts = [_section(each, main_figure(checks)) for each in in_order(checks)]
    tables = {name: table for each in checks for name, table in each.tables.items()}
    return Supplement("check", title, content, [opening, *parts], result.numbering(options.show_labels), tables)


def _section(check: Check, main: Figure | None) -> Section:
    figures = [replace(figure, leading=figure is main) for figure in check.figures]
    return Section(check.title, {}, Grid.of(check.rows), all_worded(check.remarks), (), figures, check.verdict)


def _influence(result: Outcome) -> Check:
    design, labels = result.description["design"], result.distribution.jackknife.labels
    column = "stretch" if "block" in design else design["cluster"] or design["unit"]
    grouped = len(labels) < sum(size for size in result.distribution.stratum_sizes if size > 1)
    covariance = result.analysis.fitted.influence_covariance if result.has_fit else None
    found, flagged = influence(result.distribution, covariance, "random" if grouped else column)
    if grouped or not flagged or design.keys() & {"block", "samples"} or column == "row" and not result.has_fit:
        return found
    names: Sequence[str] = [labels[i] for i in flagged[:20]]
    if column == "row":
        column, names, labels = "line", [str(result.analysis.study.table.line(int(name) - 1)) for name in names], ()
    where = exclusion(column, names, result.settings.where, labels)
    return replace(
        found,
        remarks=[*found.remarks, how_to_exclude(where)],
        more={"influence_where": where},
    )


def _seeds(result: Outcome, options: Checks) -> Check:
    bootstrap, findings = result.analysis.bootstrap, result.findings()
    runs = [findings.rows]
    total = options.seeds * bootstrap.scheme.replicates
    with options.machine.pool(result.analysis.holds_gil) as pool, progress_bar("Further seeds", total) as advance:
        for seed in Streams(options.chosen_seed, range(1), "seeds").raw(options.seeds)[0].tolist():
            again = replace(bootstrap, scheme=replace(bootstrap.scheme, seed=seed, given=None))
            runs.append(again.run(pool, keep=lambda batch: advance(len(batch))).rows(findings.rule))
    return seed_sensitivity(runs, result.distribution.ledger)
