"""`forecast`: what new regimens will do for patients, from their own doses and levels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from bootwise.core.keywords import listed
from bootwise.core.options import Option, Place
from bootwise.tools.dosing import Dosing, Reach, Regimens, Targets


@dataclass(eq=False, repr=False)
class Forecast(Dosing):
    """Which dose for this patient? Exposures and the chance of being on target, given the patient's own levels.

    Example:
        found = bw.forecast("pheno", "examples/infant.csv", "? every 12 x 10", target="at(conc, 120) > 20", seed=1)
        print(found.table(), found.table("etas"))
    """

    patients: Annotated[Place | Any, Option("FILE", "Each patient's doses, levels and covariates so far.")] = None
    regimen: Regimens = ()
    _: KW_ONLY
    start: Annotated[
        float | None,
        Option(
            "TIME", "When the regimen starts, and time 0 for --of. The default is the last record.", flags=("--from",)
        ),
    ] = None
    target: Targets = ()
    reach: Reach = None
    patient: Annotated[
        Sequence[str], Option("ID", "Forecast only this patient. Repeat it for others.", read=listed)
    ] = ()
    draws: Annotated[int, Option("N", "From each patient's posterior.", limits=(200, 100_000))] = 1000

    name, arguments = "forecast", ("patients",)
    example = 'pheno examples/infant.csv --regimen "3 every 12 x 10" --of "at(conc, 120)"'
    summary = "Forecast a patient's exposure from their levels, and find a dose."

    def plan(self) -> dict[str, Any]:
        return {key: value for key, value in super().plan().items() if key != "patients"}
