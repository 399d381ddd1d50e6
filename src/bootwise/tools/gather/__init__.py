"""`gather`: runs and all that followed from them, as one page for a reviewer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from bootwise.core.options import Option, Place
from bootwise.tools.options import Client, Scheduler, Seed, ShowLabels, Workers
from bootwise.tools.tool import PAPER, Run, Tool, function_of

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp


@dataclass(kw_only=True, eq=False, repr=False)
class Gather(Tool["FollowUp"]):
    """One page for a reviewer, with a saved run, all that followed from it, and what was not done.

    Example:
        print(bw.load("pheno").gather().save("pheno"))
    """

    show_labels: ShowLabels = None

    name, question, example = "gather", PAPER, "pheno search"
    summary = "Put a run and all that followed from it on one page."
    several = "A run folder, and then any that led to it, such as the base model. Those come first on the page."


@function_of(Gather)
def gather_runs(
    self: Run,
    *earlier: Annotated[Run | Place, Option("", "Runs that led to this one. They come first on the page.")],
    show_labels: ShowLabels = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    client: Client = None,
) -> "FollowUp":
    machine = {"workers": workers, "scheduler": scheduler, "client": client}
    return Gather.read({"show_labels": show_labels, "seed": seed, **machine}).on(self, *earlier)
