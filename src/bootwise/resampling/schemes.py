"""The schemes: from a replicate's number to its draw."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bootwise.resampling.design import Design
from bootwise.resampling.draws import Draws
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.streams import Streams

SchemeName = Literal["case"]


@dataclass(frozen=True, eq=False)
class Scheme:
    name: str
    design: Design
    seed: int
    replicates: int
    given: np.ndarray | None = None
    """The picks from --resamples."""

    def draw(self, replicates: range, fitted: Fitted) -> Draws:
        if self.given is not None:
            return Draws(self.design, self.given[replicates.start : replicates.stop])
        streams = Streams(self.seed, replicates)
        return Draws(self.design, streams.with_replacement(self.design.strata))
