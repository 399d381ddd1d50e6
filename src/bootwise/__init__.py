"""Bootstrap uncertainty that a scientist can defend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bootwise.agreement.estimator import Agreement
    from bootwise.core.errors import InputError, Unfinished
    from bootwise.curves.estimator import Curve
    from bootwise.pk.estimator import PKModel
    from bootwise.pk.selection.estimator import Covariates
    from bootwise.pk.single import fit
    from bootwise.regression.estimator import Regression
    from bootwise.runs.api import bootstrap, replay, resume, run
    from bootwise.runs.comparison import compare
    from bootwise.runs.results.loading import load
    from bootwise.runs.results.result import Result

__all__ = [
    "Agreement",
    "Covariates",
    "Curve",
    "InputError",
    "PKModel",
    "Regression",
    "Result",
    "Unfinished",
    "bootstrap",
    "compare",
    "fit",
    "load",
    "replay",
    "resume",
    "run",
]

_HOMES = {
    "Agreement": "agreement.estimator",
    "Covariates": "pk.selection.estimator",
    "Curve": "curves.estimator",
    "InputError": "core.errors",
    "PKModel": "pk.estimator",
    "Regression": "regression.estimator",
    "Result": "runs.results.result",
    "Unfinished": "core.errors",
    "bootstrap": "runs.api",
    "compare": "runs.comparison",
    "fit": "pk.single",
    "load": "runs.results.loading",
    "replay": "runs.api",
    "resume": "runs.api",
    "run": "runs.api",
}


def __getattr__(name: str) -> Any:
    """Import each public name on first use, so that the command starts quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("bootwise")
    if name not in _HOMES:
        raise AttributeError(f"module 'bootwise' has no attribute '{name}'")
    return getattr(import_module(f"bootwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
