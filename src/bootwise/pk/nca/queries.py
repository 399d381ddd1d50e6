"""What looks like a mistake in a study's data. Nothing is changed for it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bootwise.pk.nca.groups import Arms
from bootwise.pk.nca.profiles import DoseProfiles

_JUMP = 4
"""A level is odd if it is this many times both of its neighbours, or so small a part of both."""
_FAR = 8
"""A dose or an exposure is odd if it is this many times the usual one, as after a slip of the decimal point."""
_LEAST_COPIED = 4


def queries(profiles: DoseProfiles, arms: Arms) -> pd.Series:
    """The kind of each query, by the row of the data."""
    found = [pd.Series(kind, pd.unique(np.asarray(rows, int)), dtype=object) for kind, rows in _found(profiles)]
    if "cmax" in (own := arms.profiles):
        scaled = own.cmax.where(own.cmax > 0) / own.amount.where(own.amount > 0).fillna(1)
        found.append(pd.Series("far_exposure", own.row[_is_far(scaled, arms.names)].to_numpy(), dtype=object))
    return pd.concat(found).sort_index(kind="stable")


def _found(profiles: DoseProfiles) -> Iterator[tuple[str, pd.Series | pd.Index | list[int]]]:
    rows, doses, samples = profiles.events.rows, profiles.events.doses, profiles.samples
    steady = samples.next.isin(doses.index[doses.steady])
    yield "before_dose", samples.row[(samples.dose < 0) & (samples.level > 0) & ~steady]
    yield (
        "same_time",
        samples.row[samples.sort_values("row").duplicated(["occasion", "channel", "time", "dose"]).sort_index()],
    )
    in_file = rows[rows.sampled]
    falls = in_file.time.groupby([in_file.occasion, in_file.channel]).diff() < 0
    # A file in another order altogether is no mistake.
    yield "out_of_order", in_file.index[falls] if falls.mean() < 0.05 or falls.sum() < 3 else []
    yield "negative", rows.index[rows.negative & rows.sampled]
    yield "above_limit", rows.index[rows.above & rows.chosen]
    yield "no_time", rows.index[rows.untimed & rows.chosen]
    yield "doses_together", doses.row[doses.boluses > 1]
    yield "odd_dose", doses.row[_is_far(doses.amount.where(doses.amount > 0), doses.clock) & _is_rare(doses.amount)]
    yield "no_samples", rows.index[rows.dosed & rows.unsampled & ~rows.clock.isin(samples.clock)]
    after = samples[(samples.dose >= 0) & (samples.level > 0)]
    levels = after.level.groupby([after.dose, after.channel])
    before, following = levels.shift(), levels.shift(-1)
    past_peak = levels.cummax().groupby([after.dose, after.channel]).shift() > _JUMP * before
    spike = past_peak & (after.level > _JUMP * np.maximum(before, following))
    yield "jump", after.row[spike | (_JUMP * after.level < np.minimum(before, following))]
    shapes = pd.Series([c.levels.tobytes() if len(set(c.levels)) >= _LEAST_COPIED else None for c in profiles.courses])
    yield "copied", profiles.about.row[shapes.notna() & shapes.duplicated(keep=False)]


def _is_far(values: pd.Series, groups: pd.Series) -> pd.Series:
    usual = values.groupby(groups).transform("median")
    return (values > _FAR * usual) | (_FAR * values < usual)


def _is_rare(amounts: pd.Series) -> pd.Series:
    """Whether few doses are of about this size, as a loading dose would be."""
    sizes = np.log2(amounts.where(amounts > 0)).round()
    return sizes.map(sizes.value_counts()) <= 2
