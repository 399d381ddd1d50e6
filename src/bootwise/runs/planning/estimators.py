"""The list of estimators. To add one, write its package and add its line here."""

from importlib import import_module

from bootwise.resampling.estimator import Estimator

ESTIMATORS = {
    "pk": "bootwise.pk.estimator:PKModel",
    "covariates": "bootwise.pk.selection.estimator:Covariates",
    "stat": "bootwise.statistics.estimator:Statistics",
    "agree": "bootwise.agreement.estimator:Agreement",
    "curve": "bootwise.curves.estimator:Curve",
    "regress": "bootwise.regression.estimator:Regression",
    "function": "bootwise.statistics.functions:PythonFunction",
}
"""Where to find each, by its `kind`. They are named and not imported, so that a run loads only its own."""

WHO_HAS = {
    "checks": "--ppc is for PK models.",
    "bands": "Only a curve has bands to predict.",
    "objective": "Only fitted PK models, curves and regressions can be compared.",
    "subjects": "This command needs the run of a PK model.",
    "studies": "Coverage needs a PK model, or a curve with independent rows and no --by.",
}
"""For a user who asks an analysis for what it cannot do, a sentence on which ones can."""


def estimator_class(kind: str) -> type[Estimator]:
    """Import the estimator of this kind."""
    module, name = ESTIMATORS[kind].split(":")
    return getattr(import_module(module), name)
