"""The list of estimators. To add one, write its package and add its line here."""

from importlib import import_module

from bootwise.resampling.estimator import Estimator

ESTIMATORS = {
    "pk": "bootwise.pk.estimator:PKModel",
    "covariates": "bootwise.pk.selection.covariates.estimator:Covariates",
    "search": "bootwise.pk.selection.structures.estimator:Search",
    "nca": "bootwise.pk.nca.estimator:NCA",
    "stat": "bootwise.statistics.estimator:Statistics",
    "agree": "bootwise.agreement.estimator:Agreement",
    "curve": "bootwise.curves.estimator:Curve",
    "regress": "bootwise.regression.estimator:Regression",
    "function": "bootwise.statistics.functions:PythonFunction",
}
"""Where to find each, by its `kind`. They are named and not imported, so that a run loads only its own."""


def estimator_class(kind: str) -> type[Estimator]:
    """Import the estimator of this kind."""
    module, name = ESTIMATORS[kind].split(":")
    return getattr(import_module(module), name)
