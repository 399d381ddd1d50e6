"""Each covariate's effect on a parameter or an exposure, as a ratio to the typical subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT
from bootwise.core.pool import Pool
from bootwise.nlme.simulation.quantities import Quantity
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.trial import quantity_values
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.intervals.distribution import Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.tools.dosing import USUAL_RANGE, wording
from bootwise.tools.dosing.columns import columns_read, lent_covariates
from bootwise.tools.dosing.figures import forest_figure
from bootwise.tools.dosing.predictors import Summarised, checked_trial, predicted
from bootwise.tools.dosing.source import ModelSource

MAX_VALUES = 200


@dataclass(frozen=True, eq=False)
class _Ratios:
    """Divides the other subjects' quantities by the first one's."""

    quantities: Sequence[Quantity]

    def __call__(self, measured: np.ndarray) -> np.ndarray:
        values = [quantity_values(quantity.node, measured) for quantity in self.quantities]
        return np.hstack([each[:, 1:] / each[:, :1] for each in values])


@dataclass(frozen=True, eq=False)
class Effects:
    """The effects, with what they are relative to."""

    source: ModelSource
    quantities: Sequence[Quantity]
    regimen: Regimen
    reference: Mapping[str, Any]
    bounds: Sequence[float]
    entries: Sequence[Row]

    @classmethod
    def of(
        cls,
        source: ModelSource,
        regimen: Regimen,
        varied: Mapping[str, Sequence[Any]],
        bounds: Sequence[float],
        pool: Pool,
    ) -> "Effects":
        reference = source.population.typical(lent_covariates(source, columns_read(source, [regimen], varied)))
        listed = [quantity for quantity in source.quantities.listed if not quantity.is_target]
        changes = [(column, value) for column, values in varied.items() for value in values]
        subjects = source.typical([reference, *({**reference, column: value} for column, value in changes)])

        def ratios(own: ModelSource) -> Summarised:
            trial = checked_trial(own, own.quantities.measures, regimen, subjects, pool)
            return Summarised(trial, _Ratios(own.quantities.listed[: len(listed)]))

        keys = [{"name": q.name, "column": column, "value": value} for q, (column, value) in product(listed, changes)]
        found = predicted(source, ratios, [Estimate(key["name"], np.nan) for key in keys], pool)
        entries = list(map(wording.entry, keys, found.rows(source.rule)))
        for each, drawn in zip(entries, found.ledger.valid_values().T):
            drawn = drawn[~np.isnan(drawn)]
            inside = (drawn >= bounds[0] * (1 - 1e-9)) & (drawn <= bounds[1] * (1 + 1e-9))
            each["inside"] = float(inside.mean()) if each["status"] == "ok" else np.nan
        return cls(source, listed, regimen, reference, bounds, entries)

    @classmethod
    def of_what_matters(cls, source: ModelSource, regimen: Regimen, by: Sequence[str], pool: Pool) -> "Effects | None":
        """The effects of the covariates that these quantities depend on and that are not set, if there are any."""
        if any(
            source.scheduler.following.obstacle(column, bool(regimen.parts))
            for column in by
            if column in source.covariates.acting
        ):
            return None
        read = set(columns_read(source, [regimen])) - set(source.set.first)
        varied = {column: values for column, values in every_covariate(source, regimen).items() if column in read}
        if not varied or not source.options.of or sum(map(len, varied.values())) > MAX_VALUES:
            return None
        return cls.of(source, regimen, varied, USUAL_RANGE, pool)

    @property
    def named(self) -> dict[str, Row]:
        """The effects that are more than a ratio of 1 by definition."""
        return {f"{each['name']} at {self._label(each)}": each for each in self.entries if not _is_one(each)}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"effects": wording.entry_table(self.entries)}

    def sections(self, answer: str = "") -> list[Section]:
        """Give one for each quantity. That of the name `answer` opens the page."""
        sections, heading = [], f"Replicates within {self.bounds[0]:g} to {self.bounds[1]:g}"
        under = f" under {self.regimen.name}" if self.regimen.parts else ""
        for k, quantity in enumerate(self.quantities, 1):
            own = [each for each in self.entries if each["name"] == quantity.name]
            moving = {each["column"] for each in own if not _is_one(each)} or {each["column"] for each in own}
            rows = {self._label(each): each for each in own if each["column"] in moving}
            cells = [
                {"Covariate": label, "Ratio": wording.with_interval(each), heading: _share(each["inside"])}
                for label, each in rows.items()
            ]
            still = dict.fromkeys(each["column"] for each in own if each["column"] not in moving)
            reference = wording.described(self.source, self.reference)
            figure = forest_figure(f"forest-{k}", quantity.name, rows, self.bounds, reference, self.source.rule.level)
            sections.append(
                Section(
                    f"Effects of covariates on {wording.defined(quantity)}{under}",
                    grid=Grid.of(cells),
                    notes=all_worded([Note("simulation.not_acting", columns=still)] if still else []),
                    figures=[figure],
                    role="answer" if quantity.name == answer else "detail",
                )
            )
        return sections

    def sentences(self) -> list[str]:
        under = f" under “{self.regimen.written}”" if self.regimen.parts else ""
        return [
            f"The effects of covariates on {'; '.join(map(wording.defined, self.quantities))}{under} are ratios to a "
            f"subject with {wording.described(self.source, self.reference)} and random effects of zero, with one "
            f"covariate changed at a time. They are shown against {self.bounds[0]:g} to {self.bounds[1]:g}."
        ]

    def _label(self, effect: Row) -> str:
        column, value = effect["column"], effect["value"]
        return wording.described(self.source, {column: value}) + (
            " (reference)" if value == self.reference[column] else ""
        )


def every_covariate(source: ModelSource, regimen: Regimen) -> dict[str, list[Any]]:
    """A column that follows the regimen or the clock is none."""
    following, dosed = source.scheduler.following, bool(regimen.parts)
    labels = source.fits.run.labels if source.fits.run else ()
    columns = [column for column in source.acting if column not in (*labels, source.column("ID"))]
    columns = [c for c in columns if following.rule(c, dosed) is None and not following.obstacle(c, dosed)]
    return {column: values for column in columns if len(values := source.population.extremes(column)) > 1}


def _is_one(effect: Row) -> bool:
    return bool(abs(effect["estimate"] - 1) < 1e-9 and not effect["se"] > 1e-9)


def _share(share: float) -> str:
    if np.isnan(share):
        return ABSENT
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
