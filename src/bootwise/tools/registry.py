"""The list of tools. To add one, write its folder and add its line here."""

from typing import Any

from bootwise.tools import (
    check,
    compare,
    coverage,
    forecast,
    forest,
    gather,
    power,
    profile,
    simulate,
    table,
    validate,
    vpc,
)
from bootwise.tools.tool import Tool, method, method_of_several


class FitTools:
    """The methods that a fit has from the tools, in the order of the page that `gather` makes of them."""

    check = method(check.Checks)
    vpc = method(vpc.VPC)
    validate = method(validate.Validate)
    profile = method(profile.LikelihoodLimits)
    compare = method_of_several(compare.Compare)
    coverage = method(coverage.Coverage)
    forest = method(forest.Forest)
    simulate = method(simulate.Simulate)
    forecast = method(forecast.Forecast)
    power = method(power.Power)


class Tools(FitTools):
    """Those that a `Result` has besides."""

    table = method(table.ResultsTable)
    gather = method_of_several(gather.Gather)


TOOLS: dict[str, type[Tool[Any]]] = {
    name: each.tool for name, each in (vars(FitTools) | vars(Tools)).items() if hasattr(each, "tool")
}
