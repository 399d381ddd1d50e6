"""`compare`: fits of one data set, side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from bootwise.core.options import Option, Place
from bootwise.tools.options import Client, Scheduler, Seed, Workers
from bootwise.tools.tool import TRUST, Run, Tool, function_of

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp

_Nested = Annotated[bool, Option("", "Each is a special case of the next larger: test them.")]
_Calibrate = Annotated[
    int | None,
    Option("N", "Also test against this many studies, simulated from the smaller model.", limits=(1, 1_000_000)),
]


@dataclass(kw_only=True, eq=False, repr=False)
class Compare(Tool["FollowUp"]):
    """Put objective values side by side.

    Example:
        model = bw.PKModel.read("examples/theophylline.toml")
        print(bw.compare(bw.fit(None, model.holding({"tvv": 36})), bw.fit(None, model), nested=True))
    """

    nested: _Nested = False
    calibrate: _Calibrate = None

    name, question, example = "compare", TRUST, "pheno search"
    summary = "Compare models of one data set by their objective values."
    several, saved_under = "Run folders of one data set. The last keeps the comparison.", -1
    title, verdicts = "Comparison of models", "first"


@function_of(Compare)
def compare_runs(
    *runs: Annotated[Run | Place, Option("", "Results, fits or run folders of one data set.")],
    nested: _Nested = False,
    calibrate: _Calibrate = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    client: Client = None,
) -> "FollowUp":
    machine = {"workers": workers, "scheduler": scheduler, "client": client}
    return Compare.read({"nested": nested, "calibrate": calibrate, "seed": seed, **machine}).on(*runs)
