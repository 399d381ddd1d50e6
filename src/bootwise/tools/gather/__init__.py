"""`gather`: runs and all that followed from them, as one page for a reviewer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bootwise.tools.options import ShowLabels
from bootwise.tools.tool import PAPER, Tool

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp  # noqa: F401


@dataclass(kw_only=True, eq=False, repr=False)
class Gather(Tool["FollowUp"]):
    """One page for a reviewer, with a saved run, all that followed from it, and what was not done.

    Example:
        print(bw.load("pheno").gather().save("pheno"))
    """

    show_labels: ShowLabels = None

    name, question, example = "gather", PAPER, "pheno search"
    summary = "Put a run and all that followed from it on one page."
    several = "A saved run, and then any that led to it, such as the base model. Those come first on the page."
