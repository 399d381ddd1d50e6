"""What a run records of its inputs, settings and software, and what of that has changed since."""

import hashlib
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from llvmlite.binding import get_host_cpu_name

from bootwise.core.build import code_sha256, release
from bootwise.core.streams import GENERATOR
from bootwise.runs.plans.analysis import Analysis
from bootwise.runs.plans.plan import Plan
from bootwise.runs.plans.settings import Settings
from bootwise.runs.records.summary import plain

Provenance = Mapping[str, Any]
_LISTED_UNITS = 2000


def provenance(analysis: Analysis, saved: bool) -> dict[str, Any]:
    """Record what a replay needs. Data in memory have a file, and so a file's hash, only if the run is `saved`."""
    plan, design = analysis.plan, analysis.study.design
    labels = design.unit_labels
    listed = design.grouping.unit != "row" and len(labels) <= _LISTED_UNITS
    packages = ("numpy", "scipy", "pandas", "numba", "llvmlite")
    record = {
        "seed": plan.settings.seed,
        "generator": GENERATOR,
        "data_sha256": plan.source.file.sha256 if saved or plan.source.is_file else None,
        **{f"{key}_sha256": file.sha256 for key, file in plan.other_inputs().items()},
        "rows_sha256": analysis.study.table.sha256(),
        "unit_order": list(map(str, labels)) if listed else "as in the data, by first appearance",
        "settings": plan.settings.model_dump(),
        "estimator": _estimator(plan),
        "versions": {"bootwise": release(), "python": platform.python_version()}
        | {name: import_module(name).__version__ for name in packages},
        "code_sha256": code_sha256(),
        "platform": f"{platform.system()} {platform.machine()} ({get_host_cpu_name()})",
        "started": now(),
    }
    return dict(plain(record))


def now() -> str:
    """Give the time in UTC, to the second."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def changed_files(plan: Plan, before: Provenance) -> list[str]:
    """Name the input files whose hashes are not those recorded."""
    files = {"data": plan.source.file} | plan.other_inputs()
    if plan.source.categories is None and "categories_sha256" not in before:
        files.pop("categories", None)  # data given again in memory, for a run that kept no order
    return [f"the file {file.path}" for key, file in files.items() if file.sha256 != before.get(f"{key}_sha256")]


def changed_plan(plan: Plan, before: Provenance) -> list[str]:
    """The options of a saved run's plan that were changed, added or taken away."""
    files, now = plan.other_inputs(), plain({"settings": plan.settings.model_dump(), "estimator": _estimator(plan)})
    then = {"settings": plain(Settings(**before["settings"]).model_dump()), "estimator": before["estimator"]}
    added = [f"{key} (added)" for key in plan.stated if key not in files and key not in before["estimator"]]
    hashed = {key.removesuffix("_sha256") for key in before if key.endswith("_sha256")} - {"data", "rows", "code"}
    return changed_settings(then, now) + added + [f"{key} (taken away)" for key in sorted(hashed - files.keys())]


def changed_settings(before: Provenance, after: Provenance) -> list[str]:
    """Name the options that differ between two records, with both values."""
    return _changed(before["settings"] | before["estimator"], after["settings"] | after["estimator"])


def changed_software(before: Provenance, after: Provenance) -> list[str]:
    """Name the versions, code, platform or generator that differ between two records."""
    return _changed(_software(before), _software(after))


def _software(record: Provenance) -> dict[str, str]:
    """Releases before 0.3 recorded no hash of their code."""
    code = {"code_sha256": record["code_sha256"][:12]} if "code_sha256" in record else {}
    return {key: record[key] for key in ("generator", "platform")} | record["versions"] | code


def estimator_sha256(record: Provenance) -> str:
    """Hash what is estimated, whatever the method and the starting values."""
    what = {key: entry for key, entry in record["estimator"].items() if key not in ("method", "start", "evaluate")}
    return hashlib.sha256(repr((sorted(what.items()), record.get("model_sha256"))).encode()).hexdigest()


def _estimator(plan: Plan) -> dict[str, Any]:
    files = plan.other_inputs()
    own = {key: entry for key, entry in plan.estimator.plan().items() if key not in files and entry is not None}
    return {"kind": plan.estimator.kind} | own


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """A setting that a later release added is not a change."""
    return [
        f"{key} (from {str(entry)[:60]} to {str(after.get(key))[:60]})"
        for key, entry in before.items()
        if after.get(key) != entry
    ]
