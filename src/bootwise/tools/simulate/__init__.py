"""`simulate`: exposures under new regimens, or whole data sets for a design."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from bootwise.core.options import Option, Place
from bootwise.tools.dosing import PopulationDosing, Reach, Regimens, Targets

FOR_DESIGN = ("seed", "simulations", "column", "show_labels")
"""The options that go with `design`."""


@dataclass(eq=False, repr=False)
class Simulate(PopulationDosing):
    """Which dose? Exposures and target attainment under new regimens, with their uncertainty.

    Example:
        found = bw.load("pheno").simulate("20*WT", of="top = peak(conc, 0, 12)", target="safe = top < 30", subjects=200)
        print(found.table())
    """

    regimen: Regimens = ()
    _: KW_ONLY
    target: Targets = ()
    reach: Reach = None
    by: Annotated[str | None, Option("COLUMN", "Simulate each level of a covariate apart.")] = None
    subjects: Annotated[int, Option("N", "How many in each group.", limits=(10, 100_000))] = 1000
    design: Annotated[
        Place | Any, Option("FILE", "In place of regimens, simulate data sets for these doses and times.")
    ] = None
    simulations: Annotated[int, Option("N", "Data sets for --design.", limits=(1, 1_000_000))] = 100

    name = "simulate"
    example = 'pheno --regimen "20*WT" --target "reached = peak(conc, 0, 12) > 15" --subjects 200'
    summary = "Predict exposures and target attainment under new regimens."
    title, omitted = "Simulation", "No regimen or trial was simulated (bootwise simulate)."
    covers = {"effects": "forest"}

    def plan(self) -> dict[str, Any]:
        if self.design is not None:
            return {key: getattr(self, key) for key in FOR_DESIGN}
        return {key: value for key, value in super().plan().items() if key not in ("design", "simulations")}
