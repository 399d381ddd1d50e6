"""Write the functions of a model's doses in terms of slots, which `solvers/history.py` fills."""

from dataclasses import dataclass

from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import ZERO, Node
from bootwise.nlme.model.definition import CLOCK, Model
from bootwise.nlme.model.dose_functions import WITHHELD, dose_calls, transits

HISTORY = "history"
"""The kind of leaf for those slots."""


@dataclass(frozen=True)
class DoseInputs:
    """A *route* is one use of `transit`. Several may share the doses of one compartment."""

    model: Model
    """With no such function left in it."""
    inputs: dict[str, list[Node]]
    """The new leaves, by their region of the slots."""
    routes: list[int]
    """The compartment of each route."""
    shapes: list[Node]
    """The mean transit time and the n of each route in turn."""

    @classmethod
    def of(cls, model: Model) -> "DoseInputs":
        calls, routes = dose_calls(model.roots()), transits(model.roots())
        sizes = dict.fromkeys(("arrival", "arrival_slope"), len(routes))
        sizes |= dict.fromkeys(("arrival_clock", "hook"), int(bool(routes)))
        sizes |= dict.fromkeys(("last_time", "last_size"), len(model.compartments) * (calls != routes))
        inputs = {name: [Node(HISTORY, value=(name, k)) for k in range(count)] for name, count in sizes.items()}
        known = {Node(WITHHELD, route): ZERO for route in routes}
        for k, route in enumerate(routes):
            # The second term is always zero. It gives the stiff method its derivative by time.
            drift = build("*", inputs["arrival_slope"][k], build("-", CLOCK, inputs["arrival_clock"][0]))
            known[route] = build("+", inputs["arrival"][k], drift)
        for call in (call for call in calls if call not in routes):
            time, size = (inputs[name][call.args[0].value] for name in ("last_time", "last_size"))
            known[call] = size if call.op == "last_dose" else build("if", size, build("-", CLOCK, time), ZERO)
        shapes = [arg for route in routes for arg in route.args[1:]]
        return cls(model.replacing(known) if calls else model, inputs, [r.args[0].value for r in routes], shapes)
