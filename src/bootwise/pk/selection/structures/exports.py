"""The final model at its estimates, as a model file and as a control stream, each with data that it reads as fitted."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
from scipy.special import gammainccinv

from bootwise.nlme.data.conventions import infusions
from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Relation
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.formats.relations import with_method, with_relations
from bootwise.nlme.formats.spec_text import stream_effects, stream_of
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.structure import Structure
from bootwise.pk.fitted import PKFit
from bootwise.pk.selection.fits import WrittenCandidate
from bootwise.pk.selection.structures.space import DATA, ModelSpace
from bootwise.pk.selection.structures.study import given_doses
from bootwise.tables.frames import frame_text

_STREAM_DATA, _MISSING = "final-nonmem.csv", -99.0
_OPTIONAL = ("ADDL", "II", "SS", "RATE", "CENS")
_RESERVED = re.compile(r"|[A-Z][0-9]*|(ALAG|DAT|XVID|T?DOS)[0-9]+|K[0-9T]+|SC|FO|SO|DATE|CONT|CALL|PCMT|PRED|W?RES")
"""Names that NONMEM or the stream's own code would take for something else."""
_MOST_DOSES = 15
"""That a stream's data describe on each row, for a transit. NONMEM reads 50 columns."""


def final_files(space: ModelSpace, final: WrittenCandidate[Structure], chosen: PKFit) -> dict[str, str]:
    """There is no stream for the data that `stream_obstacle` names."""
    text, table = final.text, space.table_for(final.state)
    files = {
        "final.toml": text.written(text.model.starting_at(chosen.found.estimates)),
        DATA: frame_text(table.frame(["ID"])),
    }
    return files if stream_obstacle(final, chosen) else files | _stream_files(space, final, chosen)


def stream_obstacle(final: WrittenCandidate[Structure], chosen: PKFit) -> str | None:
    """The column whose meaning the stream could not keep, if there is one."""
    problem = chosen.problem
    if np.isfinite(problem.limits).any():
        return "LIMIT"
    if final.state.absorption != "transit":
        return None
    if problem.records.item("SS").any():
        return "SS"
    return "ADDL" if len(_earlier_doses(chosen)) > 2 * _MOST_DOSES else None


def _stream_files(space: ModelSpace, final: WrittenCandidate[Structure], chosen: PKFit) -> dict[str, str]:
    model, records = final.state, chosen.problem.records
    spec, doses = space.spec(model), _earlier_doses(chosen) if model.absorption == "transit" else {}
    columns = _items(chosen.problem) | doses
    taken = {*re.findall(r"\w+", stream_of(spec, "", list(columns), "", len(doses) // 2)), "T", "F", "L1", "L2", "MDV"}
    names, relations = dict[str, str](), []
    for relation in space.relations_of(model):
        name = names[relation.column] = names.get(relation.column) or _unused(relation.column, taken)
        columns[name], own = _as_numbers(records, relation)
        relations.append(replace(own, variable=relation.variable.upper(), column=name))
    title = "The final model" + (
        ", for log DV: its objective lacks 2 sum(log DV)" if model.error == "lognormal" else ""
    )
    related = with_relations(
        ModelText.of(stream_of(spec, title, list(columns), _STREAM_DATA, len(doses) // 2)), relations
    )
    text = with_method(related.text, space.method) if space.method else related.text
    theirs = {p.name: f"THETA{k}" for k, p in enumerate(spec.parameters, 1)} | dict(related.names)
    effects = {effect: k for k, effect in enumerate(stream_effects(spec), 1)}
    starts = {}
    for name, value in zip(final.names, chosen.found.estimates.values()):
        places = [effects[effect] for effect in re.findall(r"eta_\w+", name)] if name not in theirs else []
        starts[f"OMEGA({max(places)},{min(places)})" if places else theirs[name]] = value
    return {
        "final.mod": text.written(text.model.starting_at(_inside(text, starts))),
        _STREAM_DATA: frame_text(_with_resets(pd.DataFrame(columns), records)),
    }


def _inside(text: ModelText, starts: Mapping[str, float]) -> dict[str, float]:
    """NONMEM cannot start a value at zero or at its bound, and would hold a variance or a covariance of zero."""
    found = {name: value or 1e-8 for name, value in starts.items()}
    for p in text.model.parameters:
        if found[p.name] in (p.lower, p.upper):
            found[p.name] += 1e-6 * (p.start - found[p.name])
    return found


def _with_resets(rows: pd.DataFrame, records: Records) -> pd.DataFrame:
    """With a row of EVID 3 wherever the records begin afresh without one, as at a new occasion."""
    implied = rows[records.resets & ~rows.EVID.isin((3, 4))]
    resets = implied.assign(EVID=3, **{item: 0 for item in ("AMT", "DV", *_OPTIONAL) if item in rows})
    return pd.concat([resets, rows]).sort_index(kind="stable")


def _items(problem: Problem) -> dict[str, np.ndarray]:
    """NONMEM's own columns, which say all that a model file takes from other conventions."""
    records, table = problem.records, problem.records.table
    labels = pd.to_numeric(pd.Series(records.subject_labels), errors="coerce")
    usable = labels.notna().all() and labels.is_unique and (labels % 1 == 0).all() and labels.between(0, 1e13).all()
    responses, event = np.zeros(len(table)), records.event
    responses[records.observed] = problem.responses
    columns = {
        "ID": labels.to_numpy(float)[records.subject] if usable else records.subject + 1.0,
        "TIME": records.time,
        "EVID": np.where((event == 0) & ~records.is_observed, 2, event),
        "AMT": records.item("AMT") * records.dosed,
        "DV": responses,
    }
    optional = {name: records.item(name) * records.dosed for name in ("ADDL", "II", "SS")}
    optional |= {"RATE": infusions(problem.model, records)[0] * records.dosed, "CENS": records.censoring}
    return columns | {name: values for name, values in optional.items() if values.any()}


def _earlier_doses(chosen: PKFit) -> dict[str, np.ndarray]:
    """By record, the times and sizes of the doses that are still in transit at the record before, the latest first."""
    records, values = chosen.problem.records, chosen.found.estimates
    slowest = values["tvmtt"] * np.exp(4 * values.get("var(eta_mtt)", 0) ** 0.5)
    horizon = 2 * (slowest * gammainccinv(values["tvn"] + 1, 1e-9) / (values["tvn"] + 1) + values.get("tvtlag", 0))
    time, doses, found = records.time, given_doses(records), list[list[tuple[float, float]]]()
    sizes, more, gaps = (records.item(name) for name in ("AMT", "ADDL", "II"))
    given: list[tuple[float, float]] = []
    for row, fresh in enumerate(records.first | records.resets):
        given = [] if fresh else [dose for dose in given if dose[0] > time[row - 1] - horizon]
        found.append(sorted((dose for dose in given if dose[0] < time[row]), reverse=True))
        if doses[row]:
            given += [(time[row] + k * gaps[row], sizes[row]) for k in range(int(more[row]) + 1)]
    return {
        f"{name}{k + 1}": np.array([own[k][part] if k < len(own) else 0.0 for own in found])
        for k in range(min(max(map(len, found)), _MOST_DOSES + 1))
        for part, name in enumerate(("TDOS", "DOS"))
    }


def _unused(column: str, taken: set[str]) -> str:
    stem = re.sub(r"[^A-Z0-9]", "", column.upper()).lstrip("0123456789")[:8]
    reserved = _RESERVED.fullmatch(stem)
    candidates = (f"{stem}_COV{k}" if k or reserved else stem for k in count())
    found = next(name for name in (each.lstrip("_") for each in candidates) if name not in taken)
    taken.add(found)
    return found


def _as_numbers(records: Records, relation: Relation) -> tuple[np.ndarray, Relation]:
    """A stream reads no text and no gaps, so labels are numbered from the reference, and a gap is PsN's -99."""
    if isinstance(relation.centre, str):
        codes = {level: float(k) for k, level in enumerate((relation.centre, *relation.levels))}
        values = np.array([codes.get(cell, _MISSING) for cell in records.labels(relation.column)])
        return values, replace(relation, centre=0.0, levels=tuple(codes.values())[1:], gaps=False)
    values = np.nan_to_num(records.numbers(relation.column), nan=_MISSING)
    return values, replace(relation, gaps=False, codes=(_MISSING,) if relation.gaps or relation.codes else ())
