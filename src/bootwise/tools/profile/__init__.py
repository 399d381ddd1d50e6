"""`profile`: likelihood intervals, for a PK model, a curve or a regression."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from bootwise.core.keywords import listed
from bootwise.core.options import Option
from bootwise.tools.options import Interval, Level
from bootwise.tools.tool import PARAMETERS, Tool

if TYPE_CHECKING:
    from bootwise.tools.follow_up import FollowUp  # noqa: F401


@dataclass(eq=False, repr=False)
class LikelihoodLimits(Tool["FollowUp"]):
    """Which values does the likelihood allow? Its intervals, beside the bootstrap's.

    Example:
        print(bw.load("pheno").profile("tvcl").table())
    """

    of: Annotated[Sequence[str], Option("NAME", "An estimated value. The default is all.", read=listed)] = ()
    _: KW_ONLY
    interval: Interval = None
    level: Level = None

    name, question, example = "profile", PARAMETERS, "pheno --of tvcl"
    summary = "Set likelihood intervals beside the bootstrap's."
    title, omitted = "Likelihood profiles", "No likelihood profile was made (bootwise profile)."
    analyses, suits_groups = ("pk", "curve", "regress"), False
