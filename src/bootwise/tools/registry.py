"""The list of tools. To add one, write its folder and add its line here."""

from typing import Any

from bootwise.tools import check, compare, coverage, forest, profile, simulate, table, vpc
from bootwise.tools.tool import Tool, method


class Tools:
    """The methods that a `Result` has from the tools, in the order of the page that `gather` makes of them."""

    check = method(check.Check)
    vpc = method(vpc.VPC)
    profile = method(profile.Profile)
    compare = compare.compare_runs
    coverage = method(coverage.Coverage)
    forest = method(forest.Forest)
    simulate = method(simulate.Simulate)
    table = method(table.Table)


TOOLS: dict[str, type[Tool[Any]]] = {name: each.tool for name, each in vars(Tools).items() if hasattr(each, "tool")}
