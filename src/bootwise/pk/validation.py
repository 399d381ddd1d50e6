"""Refuse data that a model cannot be fitted to, naming the row."""

import numpy as np
import pandas as pd

from bootwise.errors import InputError, suggestion
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import ZERO, leaves
from bootwise.pk.model import Model
from bootwise.pk.records import Records

MAX_DOSES = 100_000


def validate(model: Model, records: Records) -> None:
    if model.compartments:
        records.table.column("TIME")
    _check_columns(model, records)
    _check_observations(model, records)
    if model.compartments:
        _check_times(records)
        _check_doses(model, records)


def _check_columns(model: Model, records: Records) -> None:
    known = [*records.table.names, *model.variables, *model.effect_names, *(p.name for p in model.parameters)]
    for name, place in model.mentions.items():
        if not records.provides(name):
            raise InputError(
                f"{place}: '{name}' is not defined in the model, and is not a column of {records.table.source}. "
                + suggestion(name, [*filter(None, known), *(part.name for part in model.compartments)])
            )
    everywhere = leaves([*model.dynamics(), *model.carried], "name") + [b.per for b in model.omega if b.per]
    observed = np.isin(np.arange(len(records.table)), records.observed)
    for name in everywhere + leaves([*model.outputs(), model.observation.endpoint], "name"):
        records.refuse(
            records.missing(name) & (observed | (name in everywhere)),
            f"{name} is missing, and the model needs it here. Fill it in: a missing covariate is never taken as 0.",
        )


def _check_observations(model: Model, records: Records) -> None:
    observed = np.isin(np.arange(len(records.table)), records.observed)
    records.refuse(~np.isin(records.event, range(5)), "EVID must be 0, 1, 2, 3 or 4. Correct it.")
    records.refuse(
        observed & (evaluate(model.observation.endpoint, records) < 0),
        "this observation passes the test of no DV line. Add a line for it, or leave it out with --where.",
    )
    records.refuse(~np.isin(records.censoring, (-1, 0, 1)), "CENS must be 0, 1 (below DV) or -1 (above). Correct it.")
    logged = (evaluate(model.observation.logged, records) != 0) & observed
    records.refuse(
        np.isin(np.arange(len(logged)), records.observed[records.table.take(records.observed).numbers("DV") <= 0])
        & logged,
        'DV is not positive, as a lognormal one must be. Use normal, mark it in CENS, or add --where "DV > 0".',
    )


def _check_times(records: Records) -> None:
    time = records.time
    records.refuse(np.isnan(time), "TIME is missing. Fill it in, or delete the row.")
    records.refuse(
        (np.diff(time, prepend=time[0]) < 0) & ~records.first & ~records.resets,
        lambda row: (
            f"TIME falls from {time[row - 1]:g} to {time[row]:g} within one subject. Sort each subject's "
            "rows by TIME, or begin a new period with a reset (EVID 3 or 4)."
        ),
    )


def _check_doses(model: Model, records: Records) -> None:
    dosed, refuse = records.dosed, records.refuse
    size, rate, more, gap, steady = (records.item(name) for name in ("AMT", "RATE", "ADDL", "II", "SS"))
    if dosed.any():
        records.table.column("AMT")
        refuse(dosed & records.table.missing("AMT") & (steady == 0), "this dose has no AMT. Fill it in.")
    refuse(size < 0, "AMT is negative. A dose must be 0 or more.")
    refuse(~dosed & (size > 0), "this row has an AMT, but its EVID is not a dose's. Set EVID to 1, or AMT to 0.")
    refuse(dosed & (rate < 0) & ~np.isin(rate, (-1, -2)), "RATE must be 0, positive, -1 or -2. Correct it.")
    refuse(dosed & ((more < 0) | (more % 1 != 0)), "ADDL must be a whole number, 0 or more. Correct it.")
    refuse(dosed & (more > 0) & (gap <= 0), "ADDL needs a positive II, the time between doses. Add it.")
    refuse(dosed & ~np.isin(steady, range(3)), "SS must be 0, 1 or 2. Correct it.")
    constant = dosed & (steady > 0) & (size == 0)
    refuse(constant & ((rate == -2) | (more > 0)), "a constant infusion (SS with no AMT) needs a RATE, and no ADDL.")
    refuse(dosed & (steady > 0) & (size > 0) & (gap <= 0), "SS needs a positive II, the time between doses. Add it.")
    given = pd.Series(dosed * (1 + more)).groupby(records.subject).cumsum().to_numpy()
    refuse(
        given > MAX_DOSES, f"this subject has more than the limit of {MAX_DOSES:,} doses. Use SS for a long regimen."
    )
    target = records.compartment(model)
    for code, needed in ((-1, "rate"), (-2, "duration")):
        lacking = [i for i, part in enumerate(model.compartments) if getattr(part, needed) is ZERO]
        refuse(
            dosed & (rate == code) & np.isin(target, lacking),
            f"RATE is {code}, but the model gives no {needed} for this dose's compartment. Add it to the model.",
        )
