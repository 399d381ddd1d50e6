"""The table of a noncompartmental analysis: each group's means, and any ratios between treatments."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from bootwise.core.errors import counted
from bootwise.pk.nca.fitted import NCAFit
from bootwise.pk.nca.groups import DOSING
from bootwise.tools.table.contents import Contents, TableEntry, group_title
from bootwise.tools.table.layout import RunTable

_PARAMETERS = {
    "cmax": ("Cmax", "maximum concentration", "{DV}"),
    "tmax": ("Tmax", "time of the maximum concentration", "{TIME}"),
    "auc_last": ("AUClast", "area under the curve to the last measurable concentration", "{TIME}·{DV}"),
    "auc_all": ("AUCall", "area under the curve to the last sample", "{TIME}·{DV}"),
    "auc_inf": ("AUCinf", "area under the curve extrapolated to infinity", "{TIME}·{DV}"),
    "auc_tau": ("AUCτ", "area under the curve over the dosing interval", "{TIME}·{DV}"),
    "ctrough": ("Ctrough", "trough concentration", "{DV}"),
    "cavg": ("Cavg", "average concentration over the dosing interval", "{DV}"),
    "lambda_z": ("λz", "terminal rate constant", "1/{TIME}"),
    "half_life": ("t½", "terminal half-life", "{TIME}"),
    "cl": ("CL", "clearance", "{volume}/{TIME}"),
    "vz": ("Vz", "terminal volume of distribution", "{volume}"),
    "vss": ("Vss", "volume of distribution at steady state", "{volume}"),
}
"""Each one's symbol, meaning and unit."""
_REGULATORS = "90% CI, ANOVA"


def contents(fitted: NCAFit, table: RunTable) -> Contents:
    study, arms, units = fitted.study, fitted.study.arms, _units(table.result.settings.unit_of)
    titles = {}
    for prefix, own in arms.split(arms.every_column):
        labels = arms.labels.loc[own.index[0]]
        parts = [f"{labels[c]} dose" if c == DOSING else group_title(c, labels[c]) for c in arms.every_column]
        titles[prefix] = f"{', '.join(parts)} (n = {own.unit.nunique():,})" if parts else ""
    entries, abbreviations = [], {}
    several = len({each.comparison for each in fitted.compared}) > 1
    for each in sorted(fitted.reported, key=lambda each: bool(each.comparison)):
        symbol, meaning, _ = _PARAMETERS[each.parameter]
        if each.parameter in ("cl", "vz") and not arms.profiles.intravenous.all():
            symbol, meaning = f"{symbol}/F", f"apparent {meaning}"
        abbreviations[symbol], unit = meaning, units.get(each.parameter)
        if not each.comparison:
            entries.append(TableEntry(each.name, symbol, group=titles[each.prefix], unit=unit))
            continue
        limits = "{:.2f} to {:.2f}".format(*100 * each.regulators_limits)
        more = {} if np.isnan(each.regulators_limits).any() else {"90% CI, t" if study.sparse else _REGULATORS: limits}
        group = f"Ratio (%), {each.comparison}" if several else "Ratio (%)"
        entries.append(TableEntry(each.name, symbol, "", group, "%", factor=100, decimals=1, more=more))
    notes = [fitted.procedure.replace("tmax", "Tmax")]
    if fitted.compared and not several:
        notes.append(f"Ratios are of {fitted.compared[0].comparison}.")
    if fitted.compared:
        judged = "t interval" if study.sparse else "ANOVA interval"
        other = " The other CIs are the bootstrap's." if table.results.bootstrapped else ""
        notes.append(f"The limits of 80% to 125% are judged by the {judged}.{other}")
    samples = study.profiles.samples
    return Contents(
        "Noncompartmental pharmacokinetic parameters",
        "Parameter",
        entries,
        notes=notes,
        abbreviations=abbreviations,
        sample=f"{counted(len(samples), 'sample')} from {counted(samples.subject.nunique(), 'subject')}",
    )


def _units(given: Mapping[str, str]) -> dict[str, str]:
    """From those of the time, the concentration and the dose. A volume needs the same mass in the last two."""
    known = {key.upper(): unit for key, unit in given.items()}
    mass, _, volume = known.get("DV", "").partition("/")
    known |= {"volume": volume} if volume and mass == known.get("AMT") else {}
    found = {}
    for parameter, (_, _, unit) in _PARAMETERS.items():
        with suppress(KeyError):
            found[parameter] = unit.format(**known)
    return found | {key: unit for key, unit in given.items() if key in _PARAMETERS}
