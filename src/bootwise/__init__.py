"""Bootstrap uncertainty that a scientist can defend.

The examples in the docstrings read these files and this run:

    import bootwise as bw

    bw.examples()
    bw.bootstrap(None, bw.PKModel.read("examples/phenobarbital.toml"), replicates=199, seed=1, out="pheno")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bootwise.agreement.estimator import Agreement
    from bootwise.api.analyses import (
        bootstrap,
        compare,
        forecast,
        forest,
        load,
        power,
        replay,
        resume,
        run,
        simulate,
        validate,
    )
    from bootwise.api.examples import examples
    from bootwise.api.fit import ModelFit, fit
    from bootwise.api.result import Result
    from bootwise.core.errors import InputError, Unfinished
    from bootwise.curves.estimator import Curve
    from bootwise.pk.estimator import PKModel
    from bootwise.pk.nca.estimator import NCA
    from bootwise.pk.selection.covariates.estimator import Covariates
    from bootwise.pk.selection.structures.estimator import Search
    from bootwise.regression.estimator import Regression
    from bootwise.runs.results.outcome import Finding
    from bootwise.runs.results.supplement import Supplement
    from bootwise.tools.follow_up import FollowUp

    __version__: str

__all__ = [
    "Agreement",
    "Covariates",
    "Search",
    "Curve",
    "Finding",
    "FollowUp",
    "InputError",
    "ModelFit",
    "NCA",
    "PKModel",
    "Regression",
    "Result",
    "Supplement",
    "Unfinished",
    "bootstrap",
    "compare",
    "examples",
    "fit",
    "forecast",
    "forest",
    "load",
    "power",
    "replay",
    "resume",
    "run",
    "simulate",
    "validate",
]

_HOMES = {
    "Agreement": "agreement.estimator",
    "Search": "pk.selection.structures.estimator",
    "Covariates": "pk.selection.covariates.estimator",
    "Curve": "curves.estimator",
    "Finding": "runs.results.outcome",
    "FollowUp": "tools.follow_up",
    "InputError": "core.errors",
    "ModelFit": "api.fit",
    "NCA": "pk.nca.estimator",
    "PKModel": "pk.estimator",
    "Regression": "regression.estimator",
    "Result": "api.result",
    "Supplement": "runs.results.supplement",
    "Unfinished": "core.errors",
    "examples": "api.examples",
    "fit": "api.fit",
} | dict.fromkeys(
    ("bootstrap", "compare", "forecast", "forest", "load", "power", "replay", "resume", "run", "simulate", "validate"),
    "api.analyses",
)


def _imported(name: str) -> Any:
    """Import each public name on first use, so that the command starts quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("bootwise")
    if name not in _HOMES:
        raise AttributeError(f"module 'bootwise' has no attribute '{name}'")
    return getattr(import_module(f"bootwise.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # A type checker would take it to mean that any name exists.
    __getattr__ = _imported


def __dir__() -> list[str]:
    return list(__all__)
