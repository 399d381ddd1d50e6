"""The visual predictive check, with prediction correction (Bergstrand et al. 2011) for a continuous response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.notes import Note
from bootwise.core.pool import Pool
from bootwise.nlme.model.definition import ABOVE, BELOW
from bootwise.pk.checks.arrangement import Arrangement, Bin, Facet
from bootwise.pk.checks.bands import Misses, SimulatedBand, paged, spread, x_scale
from bootwise.pk.checks.shares import ShareCheck
from bootwise.pk.checks.simulated import Simulated, simulate_study
from bootwise.pk.checks.survival import EventCheck
from bootwise.pk.checks.words import in_words, ordinal, percentiles_in_words
from bootwise.pk.endpoints import Endpoint
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Layer, Panel

_WIDE_RANGE = 20
_USUAL_LIMIT = 0.1
"""A limit of quantification is drawn if this share of a panel's observations have it."""
TITLE = "Visual predictive check"
_SIDES = {BELOW: "below", ABOVE: "above"}
_RICH_BIN = 100
_WORTH_CORRECTING, _MUCH_CENSORED = 0.1, 0.05


@dataclass(frozen=True, eq=False)
class Compared:
    """One facet's percentiles and censored shares, each set against its simulations."""

    facet: Facet
    percentiles: list[SimulatedBand]
    known: np.ndarray
    """By percentile and bin, whether the observed one is clear of the censored values."""
    shares: dict[int, SimulatedBand]
    """The share that is censored, on each side where the endpoint has any."""
    points: np.ndarray
    """x and y of the observations that are not censored."""


@dataclass(frozen=True, eq=False)
class VisualCheck:
    """What the user leaves open is chosen from the design."""

    arrangement: Arrangement
    simulated: Simulated
    given_percentiles: Sequence[float] = ()
    correct: bool | None = None
    log_y: bool | None = None

    @cached_property
    def percentiles(self) -> list[float]:
        """The 5th and 95th only where the bins are full enough to estimate them."""
        sizes = [len(each.rows) for facet in self.arrangement.facets for each in facet.bins]
        return sorted(set(self.given_percentiles)) or ([5, 50, 95] if np.median(sizes) >= _RICH_BIN else [10, 50, 90])

    @cached_property
    def corrections(self) -> dict[Endpoint, str | None]:
        """Each endpoint's correction: it multiplies, or adds where DV is a logarithm or can be negative."""
        found: dict[Endpoint, str | None] = {}
        for endpoint in dict.fromkeys(facet.endpoint for facet in self.arrangement.facets):
            lowest = min(each[endpoint.rows].min() for each in (self.arrangement.typical, self._measured))
            kind = "additive" if endpoint.log_base or lowest < 0 else "proportional"
            found[endpoint] = (
                kind if (self._needs_correction(endpoint) if self.correct is None else self.correct) else None
            )
        return found

    def table(self) -> pd.DataFrame:
        """A row for each bin and percentile. An observed percentile among the censored values is empty."""
        return pd.DataFrame(
            band.row(k, percentile=percentile) | ({} if known[k] else {"observed": np.nan})
            for each in self._compared
            for k in range(len(each.facet.bins))
            for percentile, band, known in zip(self.percentiles, each.percentiles, each.known)
        )

    def censored_table(self) -> pd.DataFrame:
        """A row for each bin and limit, with the share of values beyond it."""
        return pd.DataFrame(
            band.row(k, side=_SIDES[side])
            for each in self._compared
            for side, band in each.shares.items()
            for k in range(len(each.facet.bins))
        )

    def check(self) -> Check:
        misses = Misses.of([band for each in self._compared for band in each.percentiles])
        verdict, concern = misses.sentences("percentiles"), misses.concern("percentiles")
        content: dict[str, Any] = {**misses.content(), **self._settings(), "censored": None}
        if shares := [band for each in self._compared for band in each.shares.values()]:
            content["censored"] = Misses.of(shares).content()
            verdict += " " + Misses.of(shares).sentences("shares of censored values")
            concern = concern or Misses.of(shares).concern("shares of censored values")
        apart = [(each.facet, Misses.of(each.percentiles)) for each in self._compared]
        if not misses.matter and (poor := [facet.title for facet, own in apart if own.p * len(apart) <= 0.05]):
            verdict += (
                f" But taken alone, there are more misses than chance explains among the observations of {poor[0]}."
            )
            concern = concern or f"too many percentiles lie outside their bands among the observations of {poor[0]}"
        content["panels"] = [facet.names | {"x": facet.axis.key} | own.content() for facet, own in apart]
        rows = (
            [{"Panel": facet.title, **own.row()} for facet, own in apart] if len(apart) > 1 else self._by_percentile()
        )
        figures = paged("vpc", TITLE, self._caption(), list(map(self._panel, self._compared)))
        return Check("vpc", TITLE, content, verdict, rows, figures, self._notes(), concern=concern)

    def _by_percentile(self) -> list[dict[str, str]]:
        """Count the misses of a lone panel on each side."""
        rows = []
        for percentile, band in zip(self.percentiles, self._compared[0].percentiles):
            missed, high = band.outside[0], band.observed > band.limits[1]
            counts = {
                "Bins": len(missed),
                "Data below the band": sum(missed & ~high),
                "Data above it": sum(missed & high),
            }
            rows.append({"Percentile": ordinal(percentile)} | {key: str(count) for key, count in counts.items()})
        return rows

    def description(self) -> str:
        """What was compared, as a sentence for a caption or a paper."""
        axes = in_words(dict.fromkeys(facet.axis.in_a_sentence for facet in self.arrangement.facets))
        text = (
            f"The observed {percentiles_in_words(self.percentiles)} in bins of {axes} were compared with their 95% "
            f"intervals in {len(self.simulated.values):,} simulations of the study from the estimates."
        )
        if corrected := [endpoint.title for endpoint, kind in self.corrections.items() if kind]:
            which = f" of {in_words(corrected)}" if len(corrected) < len(self.corrections) else ""
            text += f" Values{which} were prediction-corrected (Bergstrand et al. 2011)."
        if np.isfinite(self.simulated.limits).any():
            text += " Each simulated value was censored at its own row's limit of quantification."
        return text

    @property
    def _measured(self) -> np.ndarray:
        return self.simulated.problem.measured

    def _needs_correction(self, endpoint: Endpoint) -> bool:
        """Whether doses and covariates make much of the spread within bins. A corrected limit would hide censoring."""
        facets = [facet for facet in self.arrangement.facets if facet.endpoint is endpoint]
        if np.mean(self.simulated.problem.censoring[endpoint.rows] != 0) > _MUCH_CENSORED:
            return False
        bins = [each.rows for facet in facets for each in facet.bins]
        shares = [
            min(1, self.arrangement.typical[rows].var() / (self._measured[rows].var() or np.inf)) for rows in bins
        ]
        return facets[0].axis.key != "pred" and np.average(shares, weights=list(map(len, bins))) > _WORTH_CORRECTING

    def _values(self, facet: Facet, part: Bin) -> np.ndarray:
        """No factor can correct a value whose typical prediction is zero, so that is left as it is."""
        values, typical = self.simulated.with_observed(part.rows), self.arrangement.typical[part.rows]
        kind, middle = self.corrections[facet.endpoint], np.median(typical)
        if kind == "additive":
            values += middle - typical
        elif kind and middle > 0:
            values *= middle / np.where(typical > 0, typical, middle)
        return values

    @cached_property
    def _compared(self) -> list[Compared]:
        return list(map(self._compare, self.arrangement.facets))

    def _compare(self, facet: Facet) -> Compared:
        censoring, found, known, points = self.simulated.problem.censoring, [], [], []
        for part in facet.bins:
            values, sides = self._values(facet, part), censoring[part.rows]
            found.append(np.percentile(values, self.percentiles, axis=1))
            # A percentile is known if it stays where it is when the censored values move far past their limits.
            moved = np.percentile(values[0] - sides * (1 + np.ptp(values[0])), self.percentiles)
            known.append(moved == found[-1][:, 0])
            points.append(np.array([facet.axis.values[part.rows], values[0]])[:, sides == 0])
        shares = {
            side: SimulatedBand(
                facet, np.array([self.simulated.censored(e.rows, side).mean(axis=1) for e in facet.bins]).T
            )
            for side in _SIDES
            if side in censoring[facet.endpoint.rows]
        }
        bands = [SimulatedBand(facet, values) for values in np.stack(found, axis=-1)]
        return Compared(facet, bands, np.array(known).T, shares, np.hstack(points))

    def _settings(self) -> dict[str, Any]:
        bins = [
            each.facet.names
            | {"time": part.centre, "from": part.start, "to": part.end, "observations": len(part.rows)}
            | {"observed": [b.observed[k] if known[k] else None for b, known in zip(each.percentiles, each.known)]}
            | {key: [band.limits[at, k] for band in each.percentiles] for key, at in (("lower", 0), ("upper", 2))}
            for each in self._compared
            for k, part in enumerate(each.facet.bins)
        ]
        return {
            "prediction_corrected": any(self.corrections.values()),
            "corrections": {endpoint.label: kind for endpoint, kind in self.corrections.items()},
            "percentiles": self.percentiles,
            "simulations": len(self.simulated.values),
            "failed": self.simulated.failed,
            "left_out": self.arrangement.left_out,
            "bins": bins,
        }

    def _notes(self) -> list[Note]:
        notes = self.simulated.notes() + self.arrangement.notes()
        if self.log_y and any(endpoint.log_base for endpoint in self.corrections):
            notes.append(Note("pk_checks.linear_axis"))
        logged = [each for each in self._compared if self._logged[each.facet.endpoint]]
        if hidden := sum(int((each.points[1] <= 0).sum()) for each in logged):
            notes.append(Note("pk_checks.off_the_scale", count=hidden))
        return notes

    def _caption(self) -> str:
        caption = f"{self.description()} Points are observations, and any arrowhead is one beyond the axis."
        beneath = " Beneath is the share of censored values. A percentile that falls among them is not drawn."
        return caption + beneath if any(each.shares for each in self._compared) else caption

    @cached_property
    def _logged(self) -> dict[Endpoint, bool]:
        """By default the scale is logarithmic where the percentiles are positive and span a wide range."""
        found = {}
        for endpoint in self.corrections:
            bands = self._bands(endpoint)
            levels = np.concatenate([band.observed for band in bands])
            wide = 0 < _WIDE_RANGE * levels.min() < levels.max() and all(band.limits.min() > 0 for band in bands)
            wanted = wide if self.log_y is None else self.log_y and levels.max() > 0
            found[endpoint] = bool(wanted and not endpoint.log_base)
        return found

    def _bands(self, endpoint: Endpoint) -> list[SimulatedBand]:
        return [band for each in self._compared if each.facet.endpoint is endpoint for band in each.percentiles]

    def _y_range(self, endpoint: Endpoint) -> list[float]:
        """What all of an endpoint's bands span, so that its groups can be compared by eye."""
        levels = np.concatenate([band.limits.ravel() for band in self._bands(endpoint)])
        levels = levels[levels > 0] if self._logged[endpoint] else levels
        return [levels.min(), levels.max()] if len(levels) else []

    def _panel(self, compared: Compared) -> Panel:
        facet, log_y, scale = compared.facet, self._logged[compared.facet.endpoint], x_scale(compared.facet)
        corrected = self.corrections[facet.endpoint]
        outer = percentiles_in_words([each for each in self.percentiles if each != 50])
        (x, y), log_x = compared.points, scale["log_x"]
        drawn = np.concatenate([np.ravel([band.observed, *band.limits]) for band in compared.percentiles])
        kept = (~np.array(log_x) | (x > 0)) & (~np.array(log_y) | (y > 0))
        x, y = _within_reach(x[kept], facet.centres, log_x), _within_reach(y[kept], drawn, log_y)
        lines, areas = [], []
        each_percentile = zip(self.percentiles, compared.percentiles, compared.known)
        for percentile, band, known in sorted(each_percentile, key=lambda each: each[0] != 50):
            middle, observed = percentile == 50, spread(facet, np.where(known, band.observed, np.nan))
            name = "median" if middle else outer
            lines.append(Layer("line" if middle else "dashes", *observed, "data", f"Observed {name}"))
            areas.append(band.area("interval" if middle else "fit", f"Simulated {name}, 95% interval", log_y))
        layers = [
            Layer("specks", x, y, "reference"),
            *lines,
            *areas,
            *(b.misses(k) for b, k in zip(compared.percentiles, compared.known)),
        ]
        for side, limits in zip((BELOW, ABOVE), self.simulated.limits):
            if side in compared.shares and not corrected:
                rows = np.concatenate([part.rows for part in facet.bins])
                own, counts = np.unique(limits[rows], return_counts=True)
                usual = own[np.isfinite(own) & (counts >= _USUAL_LIMIT * len(rows)) & (~np.array(log_y) | (own > 0))]
                layers += [Layer("horizontal", y=[y], role="second", label="Limit of quantification") for y in usual]
        name = facet.endpoint.variable or "DV"
        y_label = facet.endpoint.axis(f"Prediction-corrected {name}" if corrected else name)
        return Panel(
            facet.axis.title,
            y_label,
            layers,
            facet.title,
            log_y=log_y,
            y_range=self._y_range(facet.endpoint),
            beneath=_beneath(compared),
            **scale,
        )


@dataclass(frozen=True, eq=False)
class VisualChecks:
    simulated: Simulated
    parts: dict[str, VisualCheck | ShareCheck | EventCheck]
    """Those that the study has, among `percentiles`, `shares` and `events`."""

    @classmethod
    def of(
        cls, arrangement: Arrangement, natural: np.ndarray, seed: int, count: int, pool: Pool, **choices: Any
    ) -> "VisualChecks":
        """The `choices` are those of a `VisualCheck`."""
        simulated = simulate_study(arrangement.problem, np.tile(natural, (count, 1)), seed, "vpc", pool)
        parts: dict[str, VisualCheck | ShareCheck | EventCheck] = {}
        if (own := arrangement.of("measured")).endpoints:
            parts["percentiles"] = VisualCheck(own, simulated, **choices)
        if (own := arrangement.of("counted")).endpoints:
            parts["shares"] = ShareCheck(own, simulated)
        if (own := arrangement.of("event")).endpoints:
            parts["events"] = EventCheck.of(own, natural, seed, count, pool)
        return cls(simulated, parts)

    def description(self) -> str:
        return " ".join(part.description() for part in self.parts.values())

    def check(self) -> Check:
        """Its content is the first part's, with each further one under its name."""
        checks = {name: part.check() for name, part in self.parts.items()}
        first = next(iter(checks.values()))
        return replace(
            first,
            title=TITLE,
            content=first.content | {name: each.content for name, each in checks.items() if each is not first},
            verdict=" ".join(each.verdict for each in checks.values()),
            concern="; ".join(each.concern for each in checks.values() if each.concern),
            figures=[figure for each in checks.values() for figure in each.figures],
            remarks=list(dict.fromkeys(note for each in checks.values() for note in each.remarks)),
        )


def _beneath(compared: Compared) -> Panel | None:
    layers = []
    for share in compared.shares.values():
        band = SimulatedBand(compared.facet, 100 * share.values)
        layers += [band.area("second", "Simulated share censored, 95% interval"), band.misses()]
        layers.append(Layer("line", *spread(compared.facet, band.observed)))
    panel = Panel(compared.facet.axis.title, "Censored, %", layers, y_range=[0], **x_scale(compared.facet))
    return panel if layers else None


def _within_reach(points: np.ndarray, drawn: np.ndarray, logged: bool) -> np.ndarray:
    """A few points far beyond the bands would crush them, so those become arrowheads at the edge."""
    with np.errstate(all="ignore"):
        own, ends = (np.log(each) if logged else each for each in (points, drawn))
    ends = ends[np.isfinite(ends)]
    if not len(ends) or not np.ptp(ends):
        return points
    side = np.sign(own - np.clip(own, ends.min() - np.ptp(ends) / 2, ends.max() + np.ptp(ends) / 2))
    return points if np.count_nonzero(side) > 0.05 * len(side) else np.where(side, np.copysign(np.inf, side), points)
