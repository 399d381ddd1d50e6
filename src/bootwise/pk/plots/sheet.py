"""What the plots of one fit are drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.pk.endpoints import Endpoint, endpoints_of, with_unit
from bootwise.pk.observations import placed_predictions
from bootwise.pk.plots.panels import Variable, is_crowded
from bootwise.resampling.figures import Figure, Panel
from bootwise.resampling.sampling.design import Design
from bootwise.tables.table import fold

MOST_ENDPOINTS = 6
"""How many endpoints have figures of their own."""


@dataclass(frozen=True, eq=False)
class Sheet:
    diagnostics: Diagnostics
    design: Design
    given_units: Mapping[str, str]
    """The run's units of measurement, which are added to the model's own."""

    @property
    def problem(self) -> Problem:
        return self.diagnostics.problem

    @cached_property
    def table(self) -> pd.DataFrame:
        return placed_predictions(self.diagnostics)

    @cached_property
    def endpoints(self) -> list[Endpoint]:
        return endpoints_of(self.problem, self.given_units)

    @cached_property
    def plotted(self) -> list[Endpoint]:
        """The measured endpoints that have predictions or, if they are many, those with the most observations."""
        predicted = [each for each in self.endpoints if each.kind == "measured" and len(self.predicted(each))]
        largest = sorted(predicted, key=lambda each: -len(each.rows))[:MOST_ENDPOINTS]
        return [each for each in predicted if each in largest]

    def column(self, name: str, endpoint: Endpoint) -> np.ndarray:
        return np.asarray(self.table[name].to_numpy(float)[endpoint.rows])

    def predicted(self, endpoint: Endpoint) -> np.ndarray:
        """Its rows, but for those where the model gives a likelihood and no prediction."""
        return np.asarray(endpoint.rows[np.isfinite(self.column("IPRED", endpoint))])

    def censored(self, endpoint: Endpoint) -> np.ndarray:
        return np.asarray(self.problem.censoring[endpoint.rows] != 0)

    def titled(self, title: str, column: str) -> str:
        """Title an axis that has the unit of this column."""
        units = {fold(name): unit for name, unit in {**self.problem.model.units, **self.given_units}.items()}
        return with_unit(title, units.get(fold(column)))

    def logged(self, endpoint: Endpoint) -> bool:
        """Whether its observations and predictions are drawn on logarithmic axes."""
        rows = self.table.iloc[self.predicted(endpoint)]
        positive = all(np.mean(rows[name] > 0) >= 0.98 for name in ("DV", "PRED", "IPRED"))
        return endpoint.log_base is None and positive and is_crowded(rows.DV.to_numpy())

    def measured(self, name: str, endpoint: Endpoint) -> Variable:
        """Give the axis for DV, PRED or IPRED."""
        words = {"DV": "Observed", "PRED": "Population prediction", "IPRED": "Individual prediction"}[name]
        words += f" {endpoint.variable}" if name == "DV" and endpoint.variable else ""
        return Variable(endpoint.axis(words), self.column(name, endpoint), self.logged(endpoint))

    def predictors(self, endpoint: Endpoint) -> list[Variable]:
        """What residuals are plotted against: time, time after dose where that is another thing, and PRED."""
        time, after = self.column("TIME", endpoint), self.column("TAD", endpoint)
        axes = [Variable(self.titled("Time", "TIME"), time, rooted=is_crowded(time))]
        if not np.allclose(time[np.isfinite(after)], after[np.isfinite(after)]):
            axes.append(Variable(self.titled("Time after dose", "TIME"), after, rooted=is_crowded(after)))
        return [axis for axis in [*axes, self.measured("PRED", endpoint)] if np.isfinite(axis.values).any()]

    def figure(self, name: str, title: str, caption: str, panels: list[Panel], endpoint: Endpoint) -> Figure:
        """One endpoint's figure. The second endpoint's name ends in -2, and so on."""
        place = self.plotted.index(endpoint) + 1
        if len(self.endpoints) > MOST_ENDPOINTS and place == 1:
            caption += f" Of {len(self.endpoints)} endpoints, the {len(self.plotted)} most observed are drawn."
        if lacking := len(endpoint.rows) - len(self.predicted(endpoint)):
            caption += f" Observations with a likelihood and no prediction ({lacking:,}) are not drawn."
        if endpoint.title:
            title += f": {endpoint.title}"
        return Figure(name + (f"-{place}" if place > 1 else ""), title, caption, panels, square=True)


def scale_notes(axes: list[Variable]) -> str:
    """Say, for a caption, which axes have square roots, and how many observations a logarithmic axis cannot show."""
    lost = int(np.sum(np.any([(axis.values <= 0) & axis.logged for axis in axes], axis=0)))
    roots = " Unevenly marked times are on a square-root scale." if any(axis.rooted for axis in axes) else ""
    return roots + (
        f" Logarithmic axes leave out values of zero or less ({lost:,} of the observations)." if lost else ""
    )
