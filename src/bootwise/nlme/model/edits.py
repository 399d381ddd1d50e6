"""Edits of a model. Each gives a new model, and leaves the old one as it was."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bootwise.core.errors import InputError, listing, suggestion
from bootwise.nlme.model.definition import Block, Model


def values_of(model: Model) -> dict[str, float]:
    """Every parameter, variance and covariance at its start, by name."""
    entries = {name: float(b.start[at]) for b in (*model.omega, *model.sigma) for at, name in b.names.items()}
    return {p.name: p.start for p in model.parameters} | entries


def held_values(model: Model) -> dict[str, float]:
    """Those that are not estimated."""
    held = {p.name for p in model.parameters if p.fixed or p.lower == p.upper}
    held |= {name for block in (*model.omega, *model.sigma) if block.fixed for name in block.names.values()}
    return {name: value for name, value in values_of(model).items() if name in held}


def holding(model: Model, values: Mapping[str, float]) -> Model:
    """Give the model with these values fixed."""
    return _with_fixed(model.starting_at(values), values, fixed=True)


def freeing(model: Model, names: Collection[str]) -> Model:
    """With these fixed values estimated, starting where they were held."""
    return _with_fixed(model, names, fixed=False)


def _with_fixed(model: Model, given: Collection[str], fixed: bool) -> Model:
    names, known = {"".join(name.split()) for name in given}, values_of(model)
    if unknown := sorted(names - known.keys()):
        raise InputError(f"The model has no parameter '{unknown[0]}'. {suggestion(unknown[0], known)}")

    def changed(block: Block) -> Block:
        own = set(block.names.values())
        if own & names and not own <= names:
            raise InputError(f"Correlated effects are held or estimated together. Name all of {listing(own, 21)}.")
        return replace(block, fixed=fixed) if own & names else block

    return replace(
        model,
        parameters=[replace(p, fixed=fixed) if p.name in names else p for p in model.parameters],
        omega=list(map(changed, model.omega)),
        sigma=list(map(changed, model.sigma)),
    )
