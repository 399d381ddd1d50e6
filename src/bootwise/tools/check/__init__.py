"""`check`: does the model describe the data, and what do the results hang on?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from bootwise.core.keywords import listed
from bootwise.core.options import Option
from bootwise.tools.options import ShowLabels
from bootwise.tools.tool import TRUST, Tool

if TYPE_CHECKING:
    from bootwise.runs.results.supplement import Supplement  # noqa: F401

_PARTS = {
    "ppc": "No posterior predictive check was made (bootwise check, on a run with replicates).",
    "influence": "The influence of single units was not examined (bootwise check, on a run with replicates).",
    "seeds": "No other seed was tried by a check (bootwise check --seeds).",
}


@dataclass(kw_only=True, eq=False, repr=False)
class Checks(Tool["Supplement"]):
    """Does the model describe the data, and what do the results hang on?

    Example:
        bw.load("pheno").check(ppc="cmax", seeds=0, seed=1).plot("npde")
    """

    ppc: Annotated[Sequence[str], Option("STATISTIC", "auc(FROM,TO), conc(TIME) or cmax.", read=listed)] = ()
    simulations: Annotated[int, Option("N", "For each predictive check.", limits=(40, 10_000))] = 250
    seeds: Annotated[int, Option("N", "Further seeds to run.", limits=(0, 100))] = 3
    show_labels: ShowLabels = None

    name, question, example = "check", TRUST, "pheno --seeds 1"
    summary = "Check the fit, the influence of each unit, and the seed."
    title, omitted = "Checks", "No check was run (bootwise check)."
    covers = {key: key for key in (*_PARTS, "vpc")}

    @classmethod
    def omissions(cls, run: Mapping[str, Any], done: Collection[str]) -> dict[str, str]:
        if cls.name not in done or "bootstrap" not in done:
            return super().omissions(run, done)
        return {key: sentence for key, sentence in _PARTS.items() if key != "ppc" or run["analysis"] == "pk"}
