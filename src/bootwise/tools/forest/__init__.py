"""`forest`: the effects of covariates, as ratios."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from bootwise.core.keywords import named_lists
from bootwise.core.options import Option
from bootwise.tools.dosing import REGIMEN, USUAL_RANGE, Exposures, PopulationDosing


@dataclass(eq=False, repr=False)
class Forest(PopulationDosing):
    """Which covariates matter? Their effects on a parameter or an exposure, as ratios.

    Example:
        print(bw.load("pheno").forest(["cl", "v"], vary={"WT": [1, 3]}).table())
    """

    of: Exposures = ()
    _: KW_ONLY
    regimen: Annotated[str | None, Option("TEXT", REGIMEN)] = None
    vary: Annotated[
        Mapping[str, Sequence[str | float]] | Sequence[str],
        Option("COLUMN=V1,V2", "Values to try. By default, every covariate's levels or extremes.", read=named_lists),
    ] = ()
    range: Annotated[tuple[float, float], Option("LOW HIGH", "Ratios of no concern. The default is 0.8 1.25.")] = (
        USUAL_RANGE
    )

    name, example = "forest", "pheno --of cl --of v"
    summary = "Show each covariate's effect on a parameter or an exposure."
    title, omitted = "Forest plot", "No forest plot of covariates' effects was made (bootwise forest)."
