"""`compare`: fits of one data set, side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from bootwise.core.options import Option
from bootwise.tools.tool import TRUST, Tool

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp  # noqa: F401


@dataclass(kw_only=True, eq=False, repr=False)
class Compare(Tool["FollowUp"]):
    """Put objective values side by side.

    Example:
        model = bw.PKModel.read("examples/theophylline.toml")
        print(bw.compare(bw.fit(None, model.holding({"tvv": 36})), bw.fit(None, model), nested=True))
    """

    nested: Annotated[bool, Option("", "Each is a special case of the next larger: test them.")] = False
    calibrate: Annotated[
        int | None,
        Option("N", "Also test against this many studies, simulated from the smaller model.", limits=(1, 1_000_000)),
    ] = None

    name, question, example = "compare", TRUST, "pheno search"
    summary = "Compare models of one data set by their objective values."
    several, saved_under = "Runs or fits of one data set. The command saves the comparison under the last.", -1
    title = "Comparison of models"
