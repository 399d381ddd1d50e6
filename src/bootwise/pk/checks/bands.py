"""Any statistic of each bin, set against its simulations: the bands, what lies outside them, and their marks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.pk.checks.arrangement import Facet
from bootwise.pk.checks.words import positional
from bootwise.resampling.figures import Figure, Layer, Panel, Role

_TAIL = 0.025
_PANELS_IN_A_FIGURE = 9


@dataclass(frozen=True, eq=False)
class SimulatedBand:
    """One statistic along the bins of one facet."""

    facet: Facet
    values: np.ndarray
    """A column for each bin. The first row is observed, and the others are simulated."""

    @property
    def observed(self) -> np.ndarray:
        return np.asarray(self.values[0])

    @cached_property
    def limits(self) -> np.ndarray:
        """The lower limit, the median and the upper limit of the simulations."""
        return np.asarray(np.quantile(self.values[1:], [_TAIL, 0.5, 1 - _TAIL], axis=0))

    @cached_property
    def outside(self) -> np.ndarray:
        """Whether each value lies outside the band of all the other rows, so that all rows are judged alike."""
        return np.asarray(_below_the_others(self.values) | _below_the_others(-self.values))

    def cells(self, k: int) -> dict[str, Any]:
        """Bin k's observed value and limits, for a table."""
        return dict(zip(("observed", "lower", "median", "upper"), (self.observed[k], *self.limits[:, k])))

    def row(self, k: int, **statistic: Any) -> dict[str, Any]:
        part = self.facet.bins[k]
        place = {"from": part.start, "to": part.end, "count": len(part.rows)}
        return self.facet.names | place | statistic | self.cells(k)

    def area(self, role: Role, label: str, log_y: bool = False) -> Layer:
        limits = self.limits[[0, 2]]
        return Layer("band", *spread(self.facet, np.where(log_y & (limits <= 0), -np.inf, limits)), role, label)

    def misses(self, known: np.ndarray | bool = True) -> Layer:
        shown = np.where(self.outside[0] & known, self.observed, np.nan)
        return Layer("estimates", self.facet.centres, shown, "failure", "Observed, outside its interval")


@dataclass(frozen=True)
class Misses:
    """How many observed statistics lie outside their bands, and whether the model's own simulations do as badly."""

    count: int
    total: int
    usual: int
    """The count that 95% of the simulations do not pass."""
    p: float

    @classmethod
    def of(cls, bands: Sequence[SimulatedBand]) -> "Misses":
        counts = np.sum([band.outside.sum(axis=1) for band in bands], axis=0)
        total, usual = sum(len(band.observed) for band in bands), np.quantile(counts, 0.95, method="inverted_cdf")
        return cls(int(counts[0]), total, int(usual), float(np.mean(counts >= counts[0])))

    @property
    def matter(self) -> bool:
        return self.count > self.usual

    def concern(self, statistics: str) -> str:
        return f"{self.count:,} of {self.total:,} {statistics} lie outside their bands" if self.matter else ""

    def content(self) -> dict[str, float]:
        return {"outside": self.count / self.total, "outside_by_chance": self.usual / self.total, "p": self.p}

    def row(self) -> dict[str, str]:
        outside = f"{self.count} of {self.total}"
        return {"Outside": outside, "By chance, up to": str(self.usual), "p": positional(self.p, 2)}

    def sentences(self, statistics: str) -> str:
        if not self.count:
            return f"None of the {self.total:,} observed {statistics} lies outside its simulated 95% interval."
        return (
            f"{self.count:,} of the {self.total:,} observed {statistics} ({self.count / self.total:.0%}) "
            f"{'lies outside its' if self.count == 1 else 'lie outside their'} simulated 95% "
            f"interval{'s' if self.count > 1 else ''}. "
            + ("That is more than chance explains" if self.matter else "Chance can explain that")
            + f": 95% of the model's own simulations have {self.usual:,} or fewer outside "
            f"(p = {positional(self.p, 2)})."
        )


def spread(facet: Facet, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x and y for a line or an area through the bins' centres. A lone bin is drawn across its width."""
    if len(facet.bins) > 1:
        return facet.centres, y
    return np.array([facet.bins[0].start, facet.bins[0].end]), np.repeat(y, 2, axis=-1)


def x_scale(facet: Facet) -> dict[str, Any]:
    """A panel's `log_x` and `root_x`, where most bins would crowd into the first tenth of a linear axis.

    The scale is logarithmic if that spreads them evenly, and else the square root.
    """
    centres = facet.centres
    crowded = bool(centres[0] >= 0 and np.median(centres) < 0.1 * centres[-1])
    steps = np.diff(np.log(centres)) if crowded and centres[0] > 0 else np.ones(1)
    even = bool(steps.max() < steps.sum() / 3)
    return {"log_x": even, "root_x": crowded and not even}


def paged(name: str, title: str, caption: str, panels: Sequence[Panel]) -> list[Figure]:
    """As many figures as the panels need."""
    return [
        Figure(name + (f"-{serial}" if serial > 1 else ""), title, caption, panels[start : start + _PANELS_IN_A_FIGURE])
        for serial, start in enumerate(range(0, len(panels), _PANELS_IN_A_FIGURE), 1)
    ]


def _below_the_others(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values, axis=0)
    rank, fraction = divmod(_TAIL * (len(values) - 2), 1)
    low, high = (np.where(values <= ordered[k], ordered[k + 1], ordered[k]) for k in (int(rank), int(rank) + 1))
    return np.asarray(values < low + fraction * (high - low))
