"""`ModelSelection`: what the searches share as estimators."""

from bootwise.pk.estimator import PKModel
from bootwise.resampling.estimator import Estimator


class ModelSelection(Estimator):
    """It draws subjects and fails as a `PKModel` does, but has no one model from which to simulate."""

    block_refusal = PKModel.block_refusal
    permute_refusal = PKModel.permute_refusal
    reasons = PKModel.reasons
    reads_every_column = True
    scheme_hints = dict.fromkeys(("parametric", "residual"), "Data made from the final model would favour that model.")
