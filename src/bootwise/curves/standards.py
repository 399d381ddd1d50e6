"""How good a standard curve is: each standard's recovery, and the range in which a reading can be quantified."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.curves.layout import spans_decades
from bootwise.curves.linear import Linearised, curves_at
from bootwise.curves.readings import GREATEST_CV, Readings
from bootwise.curves.unknowns import Unknowns
from bootwise.resampling.figures import SERIES, Figure, Layer, Panel

_RECOVERED = (80, 120)
_POINTS = 120


@dataclass(frozen=True, eq=False)
class StandardCurve:
    """A fit of one predictor, or one for each group. The standards are read back just as the unknowns are."""

    linear: Linearised
    unknowns: Unknowns | None

    @cached_property
    def recoveries(self) -> pd.DataFrame:
        """A row for each standard: its mean response, the x that is read from that, and how its rows scatter."""
        rows = self._rows.assign(response=self.linear.problem.responses)
        each = rows.assign(read=self._read(rows.assign(rows=1)).x).groupby(["level", "nominal"])
        table = each.agg(rows=("response", "size"), response=("response", "mean")).reset_index()
        with np.errstate(all="ignore"):
            scatter = each["read"].std().to_numpy() / np.abs(each["read"].mean().to_numpy())
        read, nominal = self._read(table).x, table["nominal"].where(table["nominal"] != 0)
        return table.assign(
            read=read, recovery_percent=100 * read / nominal, cv_percent=np.where(nominal.isna(), np.nan, 100 * scatter)
        )

    @cached_property
    def precision(self) -> pd.DataFrame:
        """The CV of a sample's x along each curve, between its least and greatest standards that are not blanks."""
        layout, parts = self.linear.layout, []
        for level, x in self._rows.query("nominal > 0").groupby("level")["nominal"]:
            grid = np.geomspace(x.min(), x.max(), _POINTS)
            parts.append(pd.DataFrame({"level": level, "x": grid, "rows": self._usual_rows}))
        table = pd.concat(parts, ignore_index=True)
        points = pd.DataFrame({layout.lone: table["x"]} | ({layout.by: table["level"]} if layout.by else {}))
        responses = curves_at(self.linear.problem.shape, self.linear.x[None], points)[0]
        return table.assign(cv=self._read(table.assign(response=responses)).cvs)

    @cached_property
    def ranges(self) -> list[dict[str, Any]]:
        """Each curve's limits of quantification: the stretch around its best precision. They are NaN if it has none."""
        found = []
        for level, own in self.precision.groupby("level"):
            x, cv = own["x"].to_numpy(), np.nan_to_num(own["cv"].to_numpy(), nan=1e9, posinf=1e9)
            best, ends = int(cv.argmin()), []
            for outward in (slice(best, None, -1), slice(best, None)):
                ends.append(np.interp(GREATEST_CV, np.maximum.accumulate(cv[outward]), x[outward], left=np.nan))
            group = {"level": level} if self.linear.layout.by else {}
            found.append(group | {"lower": ends[0], "upper": ends[1], "rows": self._usual_rows})
        return found

    def table(self) -> pd.DataFrame:
        by = self.linear.layout.by
        return (
            self.recoveries.rename(columns={"level": f"{by} (group)"}) if by else self.recoveries.drop(columns="level")
        )

    def facts(self) -> dict[str, str]:
        spans = [
            (f"{own['level']}: " if "level" in own else "")
            + ("nowhere" if np.isnan(own["lower"]) else f"{_brief(own['lower'])} to {_brief(own['upper'])}")
            for own in self.ranges
        ]
        shares, rows = self.recoveries["recovery_percent"].dropna(), counted(self._usual_rows, "replicate")
        return {
            "Recovery": f"{shares.between(*_RECOVERED).sum()} of {counted(len(shares), 'standard')} within "
            f"{_RECOVERED[0]} to {_RECOVERED[1]}% (standards.csv)",
            "Quantifiable": f"{self.linear.layout.lone} {listing(spans)}, where the mean of {rows} "
            f"has a CV of {GREATEST_CV}% or less",
        }

    def notes(self) -> list[Note]:
        """A standard that is not recovered, where readings are precise, shows that the curve is off there."""
        table, missed = self.recoveries, []
        for own in self.ranges:
            inside = (table["level"] == own.get("level", "")) & table["nominal"].between(own["lower"], own["upper"])
            wrong = table[inside & ~table["recovery_percent"].between(*_RECOVERED)]
            missed += [f"{x:g} ({share:.0f}%)" for x, share in zip(wrong["nominal"], wrong["recovery_percent"])]
        return [Note("curves.not_recovered", standards=missed)] if missed else []

    def figure(self) -> Figure:
        recovery = [Layer("strip", y=_RECOVERED, role="reference")]
        precision = [Layer("horizontal", y=[GREATEST_CV], role="reference")]
        by, standards = self.linear.layout.by, self.recoveries.query("nominal > 0")
        for series, (level, own) in enumerate(list(self.precision.groupby("level"))[:SERIES]):
            label, read = f"{by} {level}" if by else None, standards[standards["level"] == level]
            shares = read["recovery_percent"].to_numpy()
            shares = np.where(np.abs(shares - 100) > 100, np.copysign(np.inf, shares - 100), shares)
            recovery.append(Layer("estimates", read["nominal"].to_numpy(), shares, series=series))
            cv = own["cv"].where(own["cv"] < 3 * GREATEST_CV).to_numpy()
            precision.append(Layer("line", own["x"].to_numpy(), cv, label=label, series=series))
        x, name = standards["nominal"].to_numpy(), str(self.linear.layout.lone)
        panels = [
            Panel(name, title, layers, log_x=spans_decades(x), x_range=[x.min(), x.max()], y_range=reach)
            for title, layers, reach in (
                ("Recovery, %", recovery, [60, 140]),
                ("CV of a reading, %", precision, [0, 30]),
            )
        ]
        caption = (
            "On the left, each standard as it is read back from the curve, in percent of its true value. On the right, "
            f"the precision of a sample that has {counted(self._usual_rows, 'replicate')}. It can be quantified where "
            "that is below the line."
        )
        return Figure("standards", "Recovery and precision", caption, panels, leading=True)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        layout = self.linear.layout
        return pd.DataFrame(
            {"level": layout.columns[layout.by] if layout.by else "", "nominal": layout.columns[str(layout.lone)]}
        )

    @cached_property
    def _usual_rows(self) -> int:
        """How often most unknowns were measured or, if there are none, most standards."""
        return int((self.unknowns.samples["rows"] if self.unknowns else self.recoveries["rows"]).mode().min())

    def _read(self, samples: pd.DataFrame) -> Readings:
        return Readings(Unknowns(samples.assign(sample="", squares=0.0)), self.linear)


def _brief(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"
