"""A distribution and its fit as files, and back.

replicates.csv and jackknife.csv are for people, who may do as they like with them. `state/` holds the same values, and
the rest of what an interval needs. state/fit.json holds whatever the estimator saves, and says where its arrays lie in
state/fit.npy. Nothing is pickled, so opening a run cannot run code.
"""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from bootwise.core.notes import Note, verbatim
from bootwise.core.reasons import SHARED_REASONS, Reason, Reasons
from bootwise.expressions.nodes import flattened, rebuilt
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Following, Subgroup
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import FLAGS, Ledger
from bootwise.resampling.sampling.jackknife import Jackknife
from bootwise.resampling.saved_fits import StoredFit
from bootwise.runs.folders import format_2
from bootwise.runs.folders.folder import SUMMARY, RunFolder
from bootwise.runs.plans.analysis import Analysis, prepare
from bootwise.runs.plans.estimators import ESTIMATORS, estimator_class
from bootwise.runs.plans.plan import Plan
from bootwise.runs.records.labels import Labels
from bootwise.runs.records.summary import plain
from bootwise.tables.files import InputFile
from bootwise.tables.output import csv_text, defused

WIDEST_CSV = 500
REPLICATES, JACKKNIFE = "replicates.csv", "jackknife.csv"
ESTIMATES, LEDGER = "state/estimates.json", "state/ledger.npz"
_FIGURES, _LABELS = "state/figures.json", "state/labels.json"
_VALUES, _WIDE_VALUES, _LEFT_OUT = "state/replicates.npy", "replicates.npy", "state/jackknife.npy"
FIT, FIT_ARRAYS = "state/fit.json", "state/fit.npy"


def replicates_frame(distribution: Distribution, values: bool = True) -> pd.DataFrame:
    """Give the table of replicates.csv, with a row per attempt."""
    ledger = distribution.ledger
    flags = [" ".join(flag for flag, bit in FLAGS.items() if bits & bit) for bits in range(2 ** len(FLAGS))]
    names = {code: cause.name for code, cause in distribution.reasons.items()}
    columns = {
        "replicate": np.arange(1, len(ledger) + 1),
        "status": np.array([names.get(code) for code in range(max(names) + 1)], dtype=object)[ledger.statuses()],
        "flags": np.array(flags, dtype=object)[ledger.flags],
    }
    if "ofv" in ledger.extras:
        columns["ofv"] = np.where(ledger.statuses() == Reason.ok, ledger.extras["ofv"], np.nan)
    if "model" in ledger.extras:
        columns["model"] = ledger.extras["model"].astype(object)
    return _beside(columns, distribution, ledger.valid_values()) if values else pd.DataFrame(columns)


def distribution_files(distribution: Distribution) -> dict[str, str | bytes]:
    """Give the contents of every file that holds the distribution, by name."""
    ledger, jackknife = distribution.ledger, distribution.jackknife
    narrow = len(distribution.estimates) <= WIDEST_CSV
    arrays = {name: array for name, array in ledger.arrays().items() if name != "values"}
    arrays |= {"last_values": ledger.values[ledger.reasons != Reason.ok], "deletion_stratum": jackknife.stratum}
    state = {
        name: getattr(distribution, name)
        for name in ("scheme", "stratum_sizes", "parameters", "standard_errors", "unbiased")
    }
    state |= {
        "estimates": [asdict(e) | {"notes": e.notes} for e in distribution.estimates],
        "left_out": jackknife.labels,
    }
    state["references"] = [_reference_entry(each) for each in distribution.references]
    if groups := distribution.subgroups:
        state["subgroups"] = [vars(group) | {"jackknife": group.jackknife.stratum} for group in groups]
        arrays["subgroups_left_out"] = np.concatenate([group.jackknife.values.ravel() for group in groups])
    left_out = {"left_out": jackknife.labels}
    # Among many groups, nearly every value of a deletion is only the estimate again.
    shown = _beside(left_out, distribution, jackknife.values) if narrow or not groups else pd.DataFrame(left_out)
    return {
        REPLICATES: csv_text(replicates_frame(distribution, values=narrow)),
        JACKKNIFE: csv_text(shown),
        _VALUES if narrow else _WIDE_VALUES: _npy_bytes(ledger.valid_values()),
        _LEFT_OUT: _npy_bytes(jackknife.values),
        LEDGER: _npz_bytes(arrays),
        ESTIMATES: json.dumps(plain(_with_infinities_named(state))),
    }


def read_distribution(folder: RunFolder) -> Distribution:
    """Read the distribution from `state/`, refusing any file that has changed."""
    state = json.loads(folder.stored(ESTIMATES))
    state = state if "references" in state else format_2.upgraded(state)
    names = (_VALUES if len(state["estimates"]) <= WIDEST_CSV else _WIDE_VALUES, _LEFT_OUT)
    values, left_out = (np.load(io.BytesIO(folder.stored(name))) for name in names)
    return assembled(folder, state, read_arrays(folder), values, left_out)


def read_arrays(folder: RunFolder) -> dict[str, np.ndarray]:
    """Read the ledger's reasons, flags and further arrays."""
    with folder.reading(LEDGER):
        return dict(np.load(io.BytesIO(folder.stored(LEDGER))))


def read_estimates(state: dict[str, Any]) -> list[Estimate]:
    """Make the estimates from the content of state/estimates.json."""
    return [_estimate(**entry) for entry in state["estimates"]]


def assembled(
    folder: RunFolder, state: dict[str, Any], arrays: dict[str, np.ndarray], values: np.ndarray, left_out: np.ndarray
) -> Distribution:
    """Build it from the contents of the state's files, the replicates' valid values and the leave-one-out values."""
    values[arrays["reasons"] != Reason.ok] = arrays.pop("last_values")
    jackknife, errors = Jackknife(left_out, arrays.pop("deletion_stratum"), state["left_out"]), state["standard_errors"]
    estimates, failed = read_estimates(state), arrays["reasons"][arrays["reasons"] != Reason.ok]
    codes = {*np.unique(failed).tolist(), *(estimate.reason for estimate in estimates)}
    subgroups = _subgroups(state.get("subgroups", ()), arrays.pop("subgroups_left_out", np.empty(0)))
    return Distribution(
        estimates,
        Ledger.from_arrays(arrays | {"values": values}),
        jackknife,
        state["scheme"],
        state["stratum_sizes"],
        state["parameters"],
        None if errors is None else np.array(errors, dtype=float),
        [_reference(entry) for entry in state["references"]],
        _reasons(folder, codes),
        subgroups=subgroups,
        unbiased=state["unbiased"],
    )


def _subgroups(entries: Sequence[dict[str, Any]], left_out: np.ndarray) -> list[Subgroup]:
    """`left_out` holds each group's leave-one-out values in turn."""
    groups, start = [], 0
    for entry in entries:
        stratum, results = np.array(entry["jackknife"], dtype=int), len(entry["results"])
        values = left_out[start : start + len(stratum) * results].reshape(len(stratum), results)
        groups.append(replace(Subgroup(**entry), jackknife=Jackknife(values, stratum)))
        start += values.size
    return groups


def _reasons(folder: RunFolder, codes: set[int]) -> Reasons:
    """The estimator is imported only if the run has a reason that is its own, since that takes time."""
    if codes <= SHARED_REASONS.keys():
        return SHARED_REASONS
    with folder.reading(SUMMARY):
        kind = folder.summary()["analysis"]
        reasons = estimator_class(kind).reasons if kind in ESTIMATORS else SHARED_REASONS
    if unknown := codes - reasons.keys():
        raise folder.damaged(f"{LEDGER} or {ESTIMATES} has reason {min(unknown)}, which this analysis cannot give")
    return reasons


def replicates_file(estimates: Sequence[Estimate]) -> str:
    """The file that shows people the replicates' values."""
    return REPLICATES if len(estimates) <= WIDEST_CSV else _WIDE_VALUES


def shown_replicates(folder: RunFolder, estimates: Sequence[Estimate], count: int) -> np.ndarray:
    """Read the replicates' values from the file for people, as it now stands."""
    with folder.reading(name := replicates_file(estimates)):
        if name == _WIDE_VALUES:
            return np.array(np.load(io.BytesIO(folder.read(name))), dtype=float)
        return _by_name(folder, name, "replicate", [str(i + 1) for i in range(count)], estimates)


def shown_jackknife(folder: RunFolder, estimates: Sequence[Estimate], labels: Sequence[str]) -> np.ndarray:
    """Read the leave-one-out values from jackknife.csv, as it now stands."""
    with folder.reading(JACKKNIFE):
        return _by_name(folder, JACKKNIFE, "left_out", labels, estimates)


def figure_files(figures: Sequence[Figure]) -> dict[str, str]:
    """Give the file that keeps an estimator's figures, so that a loaded run needs no fit to draw them."""
    return {_FIGURES: json.dumps(plain([asdict(figure) for figure in figures]))}


def read_figures(folder: RunFolder) -> list[Figure] | None:
    """Read and check the saved figures. Give None if the run kept none."""
    if not folder.has(_FIGURES) and _FIGURES not in (folder.checksums or ()):
        return None
    with folder.reading(_FIGURES):
        figures = TypeAdapter(list[Figure]).validate_python(json.loads(folder.stored(_FIGURES)))
        if not all(re.fullmatch(r"[\w-]+", figure.name) for figure in figures):
            raise ValueError("a figure's name is not a plain word")
        for layer in (layer for figure in figures for panel in figure.panels for layer in panel.layers):
            x, y = (np.array(values, dtype=float) for values in (layer.x, layer.y))
            if layer.kind in ("points", "line") and x.shape != y.shape:
                raise ValueError("a figure's x and y do not pair up")
    return figures


def label_files(labels: Labels) -> dict[str, str]:
    """Give the file that keeps the units' labels."""
    return {_LABELS: json.dumps(labels)}


def read_labels(folder: RunFolder) -> Labels:
    """Read the units' labels, by column."""
    return dict(json.loads(folder.stored(_LABELS)))


def _npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array))
    return buffer.getvalue()


def _npz_bytes(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _beside(columns: dict[str, Any], distribution: Distribution, values: np.ndarray) -> pd.DataFrame:
    """A result that has the name of one of the first columns is told apart from it."""
    names = [e.name + (" (result)" if e.name in columns else "") for e in distribution.estimates]
    return pd.concat([pd.DataFrame(columns), pd.DataFrame(values, columns=names)], axis=1)


def _by_name(folder: RunFolder, name: str, key: str, keys: Sequence[str], estimates: Sequence[Estimate]) -> np.ndarray:
    """A table's results, whatever columns were added or moved, and however its rows were sorted."""
    text = InputFile(folder.place(name), folder.read(name)).text()
    separator = max(",;\t", key=lambda mark: key in text.partition("\n")[0].replace('"', "").strip().split(mark))
    header, *rows = (row for row in csv.reader(io.StringIO(text), delimiter=separator) if any(row))
    cells = np.array(rows, dtype=object).reshape(len(rows), len(header))
    if len(rows) != len(keys):
        raise ValueError(
            f"it has {len(rows):,} rows, and {ESTIMATES if key == 'left_out' else LEDGER} has {len(keys):,}"
        )
    places = {label: i for i, label in enumerate(cells[:, header.index(key)])}
    order = [places.get(defused(label), places.get(label)) for label in keys]
    if None in order and key == "replicate":
        raise ValueError("its replicates are not numbered as they were")
    positions = {_heading(heading): i for i, heading in reversed(list(enumerate(header)))}
    names = [_heading(estimate.name) for estimate in estimates]
    chosen = cells[:, [positions[f"{n} (result)" if f"{n} (result)" in positions else n] for n in names]]
    values = [float(cell.replace(",", ".")) if cell not in ("", "NA") else np.nan for cell in chosen.ravel()]
    # A spreadsheet respells labels such as 007, and then the rows are taken as they come.
    return np.array(values).reshape(chosen.shape)[slice(None) if None in order else np.array(order, dtype=int)]


def _heading(name: str) -> str:
    return unicodedata.normalize("NFC", name).removeprefix("'")


def _with_infinities_named(content: Any) -> Any:
    """JSON has no infinity, and `float` reads its name."""
    if isinstance(content, dict):
        return {key: _with_infinities_named(item) for key, item in content.items()}
    if isinstance(content, list | tuple):
        return [_with_infinities_named(item) for item in content]
    return str(float(content)) if isinstance(content, float) and math.isinf(content) else content


def _reference_entry(own: Reference | Following | None) -> dict[str, Any] | None:
    if isinstance(own, Following):
        return {"follows": own.result, "formula": flattened(own.formula)}
    if own is None:
        return None
    return vars(own) | {key: np.asarray(getattr(own, key)).tolist() for key in ("pivots", "values")}


def _reference(entry: dict[str, Any] | None) -> Reference | Following | None:
    if entry is None:
        return None
    if "follows" in entry:
        rows = [(op, args, float(value) if op == "number" else value) for op, args, value in entry["formula"]]
        return Following(entry["follows"], rebuilt(rows))
    numbers: dict[str, Any] = {key: np.array(entry[key], dtype=float) for key in ("pivots", "values", "bounds")}
    return replace(Reference(**entry | numbers), freedom=float(entry["freedom"]))


def _estimate(
    value: float | str | None, asymptotic: Any, notes: Sequence[str], bounds: Any = (None, None), **rest: Any
) -> Estimate:
    if asymptotic is not None:
        asymptotic["coefficients"] = np.array(asymptotic["coefficients"], dtype=float).tolist()
    return Estimate(
        value=np.nan if value is None else float(value),
        asymptotic=asymptotic and Asymptotic(**asymptotic),
        bounds=[None if end is None else float(end) for end in bounds],
        notes=list(map(verbatim, notes)),
        **rest,
    )


def fit_files(analysis: Analysis) -> dict[str, bytes]:
    """Give the files by name. There are none for an estimator that needs no search."""
    saved = analysis.fitted.to_save()
    if saved is None:
        return {}
    numbers = _Numbers()
    content = numbers.packed({"fit": saved.model_dump(), "notes": list(map(asdict, analysis.notes))})
    arrays = np.concatenate([np.zeros(0), *numbers.arrays]).astype("<f8")
    return {FIT_ARRAYS: _npy_bytes(arrays), FIT: json.dumps(content, allow_nan=False).encode()}


def has_fit_files(folder: RunFolder) -> bool:
    """Whether a finished run saved its fit. One that has lost the files is damaged, and did."""
    return not {FIT, FIT_ARRAYS}.isdisjoint(folder.checksums or ())


def restored(folder: RunFolder, plan: Plan, read: Callable[[str], bytes]) -> Analysis:
    """The plan's analysis at the fit in the folder. `read` gives a file, once it is known to be as it was saved."""
    with folder.reading(FIT_ARRAYS):
        numbers = np.load(io.BytesIO(read(FIT_ARRAYS)), allow_pickle=False).astype(float, casting="equiv")
    with folder.reading(FIT):
        content = json.loads(read(FIT), object_hook=lambda entry: _unpacked(entry, numbers))
        notes = TypeAdapter(list[Note]).validate_python(content["notes"])
        analysis = prepare(plan, StoredFit(content["fit"]))
    return replace(analysis, improvements=folder.start().improvements, notes=notes)


class _Numbers:
    """Takes the arrays out of what is saved, and leaves strict JSON."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.count = 0

    def packed(self, content: Any) -> Any:
        if isinstance(content, np.ndarray):
            self.arrays.append(content.ravel())
            self.count += content.size
            return {"$start": self.count - content.size, "$shape": content.shape}
        if isinstance(content, Mapping):
            return {key: self.packed(item) for key, item in content.items()}
        if isinstance(content, Sequence) and not isinstance(content, str):
            return [self.packed(item) for item in content]
        content = content.item() if isinstance(content, np.generic) else content
        return {"$number": str(content)} if isinstance(content, float) and not math.isfinite(content) else content


def _unpacked(entry: dict[str, Any], numbers: np.ndarray) -> Any:
    if entry.keys() == {"$start", "$shape"}:
        start, shape = entry["$start"], entry["$shape"]
        return numbers[start : start + math.prod(shape)].reshape(shape).copy()
    return float(entry["$number"]) if entry.keys() == {"$number"} else entry
