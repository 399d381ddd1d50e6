"""The largest model that is fitted."""

from bootwise.core.errors import InputError
from bootwise.nlme.model.definition import Model

MAX_COMPARTMENTS, MAX_EFFECTS, MAX_PARAMETERS = 50, 60, 200

MAX_SUBPOPULATIONS = 10


def refuse_oversized(model: Model) -> None:
    """Raise an InputError if the model is past any of the limits."""
    blocks = [*model.omega, *model.sigma]
    sizes = {
        "compartments": (len(model.compartments), MAX_COMPARTMENTS),
        "random effects, counting each occasion's": (len(model.effect_names), MAX_EFFECTS),
        "parameters": (len(model.parameters) + sum(len(block.names) for block in blocks), MAX_PARAMETERS),
    }
    for what, (count, most) in sizes.items():
        if count > most:
            raise InputError(f"The model has {count:,} {what}, and the limit is {most}. Simplify it.")
