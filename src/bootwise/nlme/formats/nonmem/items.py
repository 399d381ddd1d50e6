"""What a control stream asks of its records: the columns that NONMEM supplies, and the rows that it cannot take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bootwise.core.notes import Note
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import ZERO, Node, depending, leaves, walk
from bootwise.nlme.data.clock import DATE_ORDERS
from bootwise.nlme.data.doses import describes_dose
from bootwise.nlme.data.records import AT_FIRST, Records
from bootwise.nlme.formats.nonmem.carried import reading
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.nlme.model.definition import DOSING_PROPERTIES, Model
from bootwise.tables.frames import label
from bootwise.tables.table import Table

AT_NEW_TIME = "new time's "
"""Before a column's name, means its value on the first of the records that share a time."""
NEW_TIME, CHANGES = "is a new time", "changes in "
"""Whether a record is the first at its time, and, before a column's name, whether it differs from the record before."""
COUNTERS = ("NIREC", "NDREC", "LIREC")
_MAX_ADDED = 1_000_000


@dataclass(frozen=True)
class Obstacle:
    """Something that is not supported, and that matters only on the records where a test holds."""

    test: Node
    message: str


def supply(records: Records, roots: Iterable[Node]) -> Records:
    """Add the columns that the expressions read, and that are not in the data."""
    for name in (name.removeprefix(AT_FIRST) for name in leaves(roots, "name")):
        if not records.table.find(name) and (column := _supplied(records, name)) is not None:
            records.derived[name] = column
    return records


def _supplied(records: Records, name: str) -> np.ndarray | None:
    rows, subject = np.arange(len(records.table)), records.subject
    if name.startswith((AT_NEW_TIME, CHANGES)):
        inner = name.removeprefix(AT_NEW_TIME).removeprefix(CHANGES)
        values = supply(records, [Node("name", value=inner)]).numbers(inner)
        if name.startswith(CHANGES):
            return np.asarray((values != np.roll(values, 1)) & ~records.first)
        return np.asarray(values[np.maximum.accumulate(np.where(_new_times(records), rows, 0))])
    if name.endswith(AS_WRITTEN):
        return records.numbers(name.removesuffix(AS_WRITTEN))
    if name == "DOSTIM":
        return np.zeros(len(rows))
    if name == NEW_TIME:
        return _new_times(records)
    if name == "A_0FLG":
        return np.asarray(records.first | records.resets)
    counters = (subject + 1, rows - records.starts[subject] + 1, np.diff(records.starts)[subject])
    return dict(zip(COUNTERS, counters)).get(name)


def _new_times(records: Records) -> np.ndarray:
    return np.asarray(records.first | records.resets | (records.time != np.roll(records.time, 1)))


def borrowed(model: Model, records: Records, places: Mapping[str, str]) -> list[Note]:
    """Warnings of the carried variables that a subject reads before it has assigned them.

    NONMEM then has whatever its last call left, which can be another subject's value. `places` is in their order.
    """
    live = depending(model.roots(), lambda node: not node.args and node.op not in ("number", "name"))
    plain = set(walk(model.roots())) - live
    observed = np.isin(np.arange(len(records.table)), records.observed)
    uses = [(model.outputs(), observed)]
    if model.compartments:
        dosing = [getattr(part, key) for part in model.compartments for key in DOSING_PROPERTIES if key != "initial"]
        uses += [([part.slope for part in model.compartments], _new_times(records) & ~records.first & ~records.resets)]
        uses += [(dosing, records.dosed), ([part.initial for part in model.compartments], records.first)]
    notes = []
    for index, (key, place) in enumerate(places.items()):
        leaf, final = Node("carried", value=index), model.carried[index]
        kept = _known(reading([final], leaf, plain), records) == 1
        if (kept | (_known(final, records) == 0)).all() and not any(
            leaf in n.args for n in walk([final]) if n.op != "if"
        ):
            continue
        unassigned = pd.Series(~kept).groupby(records.subject).cumsum().to_numpy() == ~kept
        read = np.any([rows & (_known(reading(roots, leaf, plain), records) == 1) for roots, rows in uses], axis=0)
        wrong = unassigned & read
        if "NEWIND" in leaves([final], "name") and kept[records.subject > 0].all():
            records.refuse(
                wrong & (records.subject > 0),
                f"{key} ({place}) is assigned for the first subject alone, and subjects are drawn apart. Assign it "
                "where NEWIND.NE.2.",
            )
        if wrong.any():
            row = records.table.place(int(wrong.argmax()))
            notes.append(Note("formats.borrowed", variable=key, place=place, row=row))
    return notes


def late_doses(model: Model, records: Records) -> list[Note]:
    """Warnings of the doses that enter after their record, when F or D is computed from another record's columns."""
    notes, dosed = [], np.flatnonzero(records.dosed)
    for i, part in enumerate(model.compartments):
        late = (records.compartment(model)[dosed] == i) & ((records.item("ADDL")[dosed] > 0) | (part.lag is not ZERO))
        roots = [part.bioavailability, part.rate, part.duration]
        if not late.any() or leaves(roots, "carried"):
            continue
        if own := [
            used.removesuffix(AS_WRITTEN) for used in leaves(roots, "name") if _lost_after(records, used, dosed[late])
        ]:
            row = records.table.place(int(dosed[late.argmax()]))
            notes.append(Note("formats.late_dose", compartment=i + 1, columns=own, row=row))
    return notes


def _lost_after(records: Records, used: str, doses: np.ndarray) -> bool:
    """Whether a column describes these doses, and the record after one of them has another value."""
    if not describes_dose(records, used.removesuffix(AS_WRITTEN)):
        return False
    values, followed = records.numbers(used), doses[~np.append(records.first[1:], True)[doses]]
    return bool((values[followed] != values[followed + 1]).any())


def _known(root: Node, records: Records) -> np.ndarray:
    """By record, with NaN where the data alone do not settle it."""
    unknown = {node: np.nan for node in walk([root]) if not node.args and node.op not in ("number", "name")}
    return evaluate_by_row(root, records, unknown)


def with_repeats(records: Records, own: list[str]) -> Table:
    """Each takes the columns in `own` from its dose's row, and the others from the next row, as NONMEM does.

    Code reads TIME, ADDL and SS as they were written there, and the dose's time as DOSTIM. The table stays as it is if
    its times are not plain numbers, or its ADDL cannot be right.
    """
    table, more, gap = records.table, records.item("ADDL") * records.dosed, records.item("II")
    plain = (
        table.find("TIME") is not None and table.share_of_numbers("TIME") == 1 and not any(map(table.find, DATE_ORDERS))
    )
    wrong = (more < 0) | (more % 1 != 0) | (more > 0) & (gap <= 0)
    if not plain or records.dialect.divisors or wrong.any() or not 0 < more.sum() <= _MAX_ADDED:
        return table
    time, count = records.time, len(table)
    clearing = np.append(np.flatnonzero(records.first | records.resets | (records.item("SS") == 1)), count)
    doses, nexts, times = [np.arange(count)], [np.arange(count)], [time]
    for row in np.flatnonzero(more):
        end = clearing[np.searchsorted(clearing, row, "right")]
        end += end < count and not (records.first[end] or records.resets[end])
        due = time[row] + gap[row] * np.arange(1, more[row] + 1)
        following = row + 1 + np.searchsorted(time[row + 1 : end], due - 1e-13 * np.abs(due))
        given = following < end
        doses.append(np.full(given.sum(), row))
        nexts.append(following[given])
        times.append(np.minimum(due[given], time[following[given]]))
    dose, following, when = map(np.concatenate, (doses, nexts, times))
    order = np.lexsort((when, np.arange(len(when)) < count, following))
    dose, following, when, added = dose[order], following[order], when[order], order >= count

    columns: dict[str, tuple[np.ndarray | None, np.ndarray]] = {}
    for position, name in enumerate(table.names):
        rows, parsed = table.rows[dose if name.removesuffix(AS_WRITTEN) in own else following], table.parsed(position)
        columns[name] = None if parsed is None else parsed[rows], table.text(position)[rows]
    changed = {"TIME": when, "ADDL": np.zeros(len(when)), "SS": records.item("SS")[dose] * ~added}
    for name, values in (changed | {"DOSTIM": when * added}).items():
        if name in columns:
            columns[name + AS_WRITTEN] = columns[name]
        columns[name] = values, np.array([label(value) for value in values], dtype=object)
    numbers, texts = map(list, zip(*columns.values()))
    lines = table.lines[table.rows[dose]]
    return replace(
        table,
        names=list(columns),
        parsed=numbers.__getitem__,
        text=texts.__getitem__,
        lines=lines,
        rows=np.arange(len(lines)),
        vetted=set(),
    )
