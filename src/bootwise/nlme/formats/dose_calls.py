"""Check a model file's uses of `transit`, `time_since_dose` and `last_dose`."""

from dataclasses import replace

from bootwise.core.errors import InputError
from bootwise.expressions.nodes import Node, leaves, walk
from bootwise.nlme.model.definition import Model
from bootwise.nlme.model.dose_functions import WITHHELD, dose_calls, transits


def check_dose_calls(root: Node) -> None:
    """Refuse arguments that these functions cannot take."""
    for call in dose_calls([root]):
        if call.args[0].op != "amount":
            example = "transit(depot, mtt, n)" if call.op == "transit" else f"{call.op}(depot)"
            raise InputError(f"{call.op}() begins with a compartment that has a d/dt line, as in: {example}")
        if leaves(call.args[1:], "amount"):
            raise InputError("In transit(), mtt or n depends on an amount or a dose. Use only parameters and columns.")


def withholding(model: Model) -> Model:
    """The model with each `transit` named in its compartment's own slope, where no pruning can part the two."""
    parts = list(model.compartments)
    for route in transits([*model.roots(), *model.variables.values()]):
        part = parts[route.args[0].value]
        if not any(node.op == "transit" and node.args[0] is route.args[0] for node in walk([part.slope])):
            parts[route.args[0].value] = replace(part, slope=Node("+", part.slope, Node(WITHHELD, route)))
    return replace(model, compartments=parts)
