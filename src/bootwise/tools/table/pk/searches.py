"""The footnotes of a model that a search chose."""

from collections.abc import Callable, Iterator

from bootwise.report.sections import Summary


def search_notes(summary: Summary, symbol: Callable[[str], str]) -> Iterator[str]:
    """`symbol` gives the table's name for a variable of the model."""

    def shares(chosen: Summary, names: list[str]) -> str:
        relations = (name.partition("~") for name in names if chosen[name] is not None)
        return ", ".join(f"{column} on {symbol(own)} {chosen[f'{own}~{column}']:.0%}" for own, _, column in relations)

    if selection := summary.get("selection"):
        yield "Covariates were chosen stepwise, by likelihood-ratio tests."
        inclusion, final = selection["inclusion"], selection["final"]
        repeated, absent = selection["searches"], "An effect counts as zero where it was not chosen."
    else:
        yield "The model was chosen by a stepwise search, by the mixed-effects BIC."
        search = summary["search"]
        inclusion, final = search["frequencies"].get("covariates", {}), search["final"]["covariates"]
        repeated, absent = search["searches"], "A parameter's CI is from the resamples whose model had it."
    if not repeated:
        yield "The CIs take the final model as given."
        return
    yield f"The search was repeated in each resample, so the first CI allows for the choice of model. {absent}"
    if kept := shares(inclusion, [name for name in inclusion if name in final]):
        yield f"Share of resamples that chose each effect: {kept}."
    if others := shares(inclusion, [name for name in inclusion if name not in final]):
        yield f"Not in the final model: {others}."
