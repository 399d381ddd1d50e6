"""The form in which a run folder keeps what a fit found."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict

from bootwise.core.reasons import Reason

ReasonCode = Annotated[int, AfterValidator(lambda code: Reason(code).value)]


class Saved(BaseModel):
    """Numbers, text and arrays of floats. They are checked when read, since a folder may come from anyone."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, revalidate_instances="always", defer_build=True
    )


def shaped(array: np.ndarray, *shape: int) -> np.ndarray:
    """Give a saved array if it has this shape. Kernels do not check their indices, so none may get another."""
    if array.shape != shape:
        raise ValueError(f"an array has the shape {array.shape}, where the model and its data need {shape}")
    return array
