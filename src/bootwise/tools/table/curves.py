"""The table of a curve's parameters, and of the unknowns that were read from it."""

from collections.abc import Mapping

from bootwise.core.numbers import two_digits
from bootwise.curves.fitted import CurveFit
from bootwise.curves.named import CURVE_FUNCTIONS, NAMED
from bootwise.curves.readings import result_names
from bootwise.expressions.nodes import Node, name, substitute
from bootwise.expressions.parser import parse
from bootwise.report.numbering import RARE, UNKNOWNS
from bootwise.tools.table.contents import ESTIMATE, INTERVAL, SE, Contents, TableEntry, group_title
from bootwise.tools.table.formulas import is_short, written
from bootwise.tools.table.layout import RunTable

_SYMBOLS = {"ec50": "EC50", "e0": "E0", "vmax": "Vmax", "km": "Km"}
_WORDS = {"hill": "Hill slope"}


def contents(fitted: CurveFit, table: RunTable) -> Contents:
    layout, wording, fit = fitted.layout, fitted.wording, fitted.fit
    named = {key for call in wording.calls for key in call.curve.parameters}
    symbols = {key: _SYMBOLS.get(key, key.capitalize()) for key in named}
    units = table.result.settings.unit_of
    unit_of = dict.fromkeys({"bottom", "top", "e0", "emax", "vmax", "initial", "plateau"}, units.get(wording.response))
    unit_of |= dict.fromkeys(("ec50", "km"), units.get(layout.lone or "") if _reads_a_column(fitted) else None)
    entries = []
    for key in [*fitted.shape.parameters, *wording.fixed]:
        level, _, own = key.rpartition(":") if layout.by else ("", "", key)
        label, unit = (_WORDS.get(own, symbols[own]), unit_of.get(own)) if own in named else (own, None)
        group = group_title(str(layout.by), level) if level else ""
        entries.append(TableEntry(key, label, group=group, unit=unit, fixed=wording.fixed.get(key)))
    if fitted.unknowns is not None:
        samples, what = fitted.unknowns.samples, UNKNOWNS.removesuffix(RARE).capitalize()
        for key, level, sample in zip(
            result_names(fitted.unknowns, bool(layout.by)), samples["level"], samples["sample"]
        ):
            group = group_title(layout.by, level) if layout.by else ""
            section, unit = f"{layout.lone} read from the curve", units.get(layout.lone or "")
            entries.append(TableEntry(key, f"{what} {sample}", section, group, unit))
    notes = [f"The curve was fitted by {wording.method(fitted.weighting)}."]
    if fit["converged"]:
        notes.append(f"The residual SD was {two_digits(fit['residual_sd'])}, on {fit['degrees_of_freedom']:,} df.")
    title = f"Parameters of the curve for {wording.response}" + (f", by {layout.by}" if layout.by else "")
    return Contents(
        title, "Parameter", entries, (ESTIMATE, SE, INTERVAL), notes=notes, equations=_equations(fitted, symbols)
    )


def _reads_a_column(fitted: CurveFit) -> bool:
    return all(call.argument.op == "name" for call in fitted.wording.calls)


def _equations(fitted: CurveFit, symbols: Mapping[str, str]) -> list[str]:
    """A named curve is written out. A Python function has no formula."""
    wording = fitted.wording
    if "~" not in wording.formula:
        return []

    def spelled(op: str, *args: Node) -> Node:
        return substitute(parse(NAMED[op].formula), {name("x"): args[0]}) if op in NAMED else Node(op, *args)

    curve = substitute(parse(wording.formula.partition("~")[2], CURVE_FUNCTIONS), {}, spelled)
    text = (
        written(curve, lambda node: symbols.get(node.value) if node.op == "name" else None) if is_short(curve) else ""
    )
    return [f"{wording.response} = {text}" if text else wording.formula]
