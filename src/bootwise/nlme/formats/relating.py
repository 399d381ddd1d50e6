"""A model with covariate relations added, as text in its author's own format."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from bootwise.core.errors import InputError, suggestion
from bootwise.expressions.nodes import Node, leaves
from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Relation, relation_in
from bootwise.nlme.formats.factors import model_file_with, related_model_file
from bootwise.nlme.formats.nonmem.factors import assignments, related_stream, stream_with_data
from bootwise.nlme.formats.nonmem.writing import stream_with_estimation
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Model, theta
from bootwise.nlme.model.fractions import is_fraction
from bootwise.nlme.model.methods import Method, MethodName
from bootwise.tables.files import InputFile


@dataclass(frozen=True)
class Related:
    text: ModelText
    names: Mapping[str, str]
    """By the name of each relation's parameter, the name that it has in this model."""


def relation_of(
    text: ModelText,
    records: Records,
    variable: str,
    column: str,
    form: str | None = None,
    categorical: bool = False,
    missing: float | None = -99,
    typical: bool = False,
) -> Relation:
    """A relation that this model and these records can take.

    With `typical`, CL stands for TVCL wherever a stream has that, as in PsN. Otherwise, only if it has no CL.
    """
    variable, typical = _variable(text, variable, typical)
    relation = replace(relation_in(records, variable, column, form, categorical, missing), typical=typical)
    if (quantity := _quantity(text.model, relation.target)) and is_fraction(text.model, quantity):
        relation = relation.on_odds()
    held = replace(relation, parameters=tuple(replace(p, fixed=True) for p in relation.parameters))
    if len(text.model.parameters) not in leaves(with_relations(text, [held]).text.model.roots(), "theta"):
        raise InputError(
            f"No prediction depends on {relation.target}, so {relation.column} can have no effect through it. Test a "
            "variable that the model uses."
        )
    return relation


def with_relations(text: ModelText, relations: Sequence[Relation]) -> Related:
    """The model's own parameters keep their names and their order, and the new ones follow."""
    if not relations:
        return Related(text, {})
    names = [relation.name for relation in relations]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is in the model twice. Give it one form.")
    if text.stream:
        written, given = related_stream(text.file, text.stream, relations)
    else:
        written, given = related_model_file(text.file, text.model, relations)
    return Related(ModelText(InputFile(text.file.path, written.encode())), given)


def with_data(text: ModelText, path: str | os.PathLike[str]) -> ModelText:
    """The model with another data file, whose path is taken from the folder where the model will be saved."""
    named = PurePath(path).as_posix()
    written = (
        stream_with_data(text.file, text.stream, named) if text.stream else model_file_with(text.file, "data", named)
    )
    return ModelText(InputFile(text.file.path, written.encode()))


def with_method(text: ModelText, method: MethodName) -> ModelText:
    """The model with this as its own method of estimation."""
    if text.stream is None:
        written = model_file_with(text.file, "method", method)
    elif text.model.method == method and not text.stream.estimation.foreign:
        return text
    else:
        written = stream_with_estimation(text.file, text.stream.estimation.record(Method.named(method)))
    return ModelText(InputFile(text.file.path, written.encode()))


def _quantity(model: Model, target: str) -> Node | None:
    parameters = {parameter.name: theta(k) for k, parameter in enumerate(model.parameters)}
    return model.variables.get(target) or parameters.get(target)


def _variable(text: ModelText, asked: str, typical: bool) -> tuple[str, bool]:
    """The name as the model spells it, and whether it stands for its typical value."""
    if text.stream:
        known, asked = list(dict.fromkeys(a.target for a in assignments(text.stream) if a.target)), asked.upper()
        if re.fullmatch(r"MU_[0-9]+", asked):
            raise InputError(f"A factor on {asked} would act on the scale of its ETA. Test the variable made from it.")
        if f"TV{asked}" in known and (typical or asked not in known):
            return asked, True
    else:
        known = [*text.model.variables, *(p.name for p in text.model.parameters)]
    similar = [asked] if asked in known else [name for name in known if name.casefold() == asked.casefold()]
    if len(similar) != 1:
        raise InputError(f"{text.file.path} has no variable '{asked}'. {suggestion(asked, known)}")
    return similar[0], False
