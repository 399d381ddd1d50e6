"""A model with covariate relations added, as text in its author's own format."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import PurePath

import numpy as np

from bootwise.core.errors import InputError, suggestion
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import ZERO, Node, is_model_value, leaves, name, walk
from bootwise.expressions.parser import parse, split_definition
from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Level, Relation, relation_in
from bootwise.nlme.formats.equations import MODEL_FUNCTIONS, QUOTED_OR_COMMENT, statements
from bootwise.nlme.formats.model_file import editable
from bootwise.nlme.formats.nonmem.writer import assignments, related_stream, stream_with_data, stream_with_estimation
from bootwise.nlme.formats.placement import Assignment, places
from bootwise.nlme.formats.spec_text import parameter_entry
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Model, theta
from bootwise.nlme.model.methods import Method, MethodName
from bootwise.nlme.model.roles import is_fraction
from bootwise.tables.files import InputFile
from bootwise.tables.frames import label

_WORD = re.compile(rf"{QUOTED_OR_COMMENT.pattern}|(?<![\w.])[^\W\d][\w.]*")
_KEYWORDS = ("if", "else", "and", "or", "not", "pi")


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
    reference: str | None = None,
) -> Relation:
    """A relation that this model and these records can take.

    With `typical`, CL stands for TVCL wherever a stream has that, as in PsN. Otherwise, only if it has no CL.
    """
    variable, typical = _variable(text, variable, typical)
    relation = replace(relation_in(records, variable, column, form, categorical, missing, reference), typical=typical)
    quantity = _quantity(text.model, relation.target)
    if form == "logit":
        _refuse_unless_fraction(relation.target, quantity, text.model, records)
    if form == "logit" or quantity and not relation.added and is_fraction(text.model, quantity):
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
        written, given = related_stream(text.file, text.stream, relations, _factor)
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


def _refuse_unless_fraction(target: str, quantity: Node | None, model: Model, records: Records) -> None:
    """As far as its typical values at the starts show."""
    known = {theta(k): p.start for k, p in enumerate(model.parameters)}
    known |= {
        node: 0.0 if node.op == "eta" else np.nan
        for node in walk([quantity or ZERO])
        if is_model_value(node) and node not in known
    }
    values = evaluate_by_row(quantity, records, known) if quantity else np.zeros(0)
    if (outside := (values < 0) | (values > 1)).any():
        raise InputError(
            f"{target} starts at {values[outside][0]:g}, and a logit is for a value from 0 to 1. Use another form."
        )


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


def related_model_file(file: InputFile, model: Model, relations: Sequence[Relation]) -> tuple[str, dict[str, str]]:
    """The text, and the name that each new parameter has in it."""
    import tomlkit

    document = editable(file)
    equations, declared = str(document["model"]), [p.name for p in model.parameters]
    defined = {*declared, *model.variables, *model.effect_names, *(part.name for part in model.compartments)}
    taken = {word.casefold() for word in (*defined, *model.mentions, *(relation.column for relation in relations))}
    targets = {relation.target: relation.target for relation in relations}
    for parameter in [target for target in targets if target in declared]:
        targets[parameter] = _unused(f"{parameter}_adjusted", taken)
        equations = _through(equations, parameter, targets[parameter])
    lines, code, names = equations.split("\n"), _assignments(equations), {}
    after: dict[int, list[str]] = defaultdict(list)
    for relation in relations:
        if relation.column in defined:
            raise InputError(f"The model defines {relation.column}, which is also a column. Rename one of them.")
        for p in relation.parameters:
            names[p.name] = _unused(p.name, taken)
            document["parameters"][names[p.name]] = tomlkit.value(parameter_entry(replace(p, label=p.name)))
        target, factor = targets[relation.target], _factor(relation, [names[p.name] for p in relation.parameters])
        for last, _ in places(target, code):
            indent = re.match(r"[ \t]*", lines[last])
            after[last].append(
                f"{indent[0] if indent else ''}{_name(target)} = {relation.applied(_name(target), factor, ' * ')}"
            )
    equations = "\n".join(line for i, own in enumerate(lines) for line in (own, *after[i]))
    quoted = tomlkit.string(equations, multiline=True).as_string()
    document["model"] = tomlkit.value(re.sub(r'^"""\n?', '"""\n', quoted))
    return tomlkit.dumps(document).replace("\N{NO-BREAK SPACE}", r"\u00a0"), names


def model_file_with(file: InputFile, key: str, value: str) -> str:
    document = editable(file)
    document[key] = value
    return str(document.as_string())


def _unused(words: str, taken: set[str]) -> str:
    stem = "_".join(re.findall(r"[^\W_]+", words.replace("[-", "[minus_"))).casefold()[:60]
    stem = stem if stem.isidentifier() else f"effect_{stem}"
    found = next(word for k in count(1) if (word := f"{stem}_{k}" if k > 1 else stem) not in taken)
    taken.add(found)
    return found


def _through(equations: str, parameter: str, variable: str) -> str:
    """With a new variable in a parameter's place, since a parameter cannot be assigned."""
    renamed = _WORD.sub(lambda match: variable if _meant(match) == parameter else match[0], equations)
    return f"{variable} = {_name(parameter)}\n{renamed}"


def _meant(word: re.Match[str]) -> str | None:
    """The name that a word stands for, unless it is a function, a property or a part of d/dt."""
    before, rest = word.string[: word.start()], word.string[word.end() :]
    syntax = re.match(r"[ \t]*\(|\s*/\s*dt\s*\(", rest) and (word[0] == "d" or "/" not in rest.partition("(")[0])
    return None if syntax or before.endswith("`") else word[0].strip("`")


def _assignments(equations: str) -> list[Assignment]:
    """With lines counted from 0."""
    found, lines = list(statements(equations)), equations.split("\n")
    code = []
    for (first, text), following in zip(found, [*(first for first, _ in found[1:]), len(lines)]):
        last = max(i for i in range(first, following) if QUOTED_OR_COMMENT.sub(r"\1", lines[i]).strip())
        target, source = split_definition(text)
        if target is None:
            value = Node("reads", *(name(word[0].strip("`")) for word in _WORD.finditer(text)))
        else:
            value = parse(source, MODEL_FUNCTIONS)
        code.append(Assignment(target or "", value, last, (first, last)))
    return code


def _factor(relation: Relation, parameters: Sequence[str]) -> str:
    """In the model file's language, from which a stream's code is made too."""
    x, centre, thetas = _name(relation.column), label(relation.centre), list(map(_name, parameters))
    if relation.form == "categorical":
        known = f'{x} != "" and ' if isinstance(relation.centre, str) else f"not missing({x}) and "
        tests = (
            f"{known if relation.gaps else ''}{x} == {_level(relation.column, level)}" for level in relation.levels
        )
        cases = (f"{'' if relation.added else '1 + '}{own} if {test} else " for own, test in zip(thetas, tests))
        return f"({''.join(cases)}{0 if relation.added else 1})"
    if absent := ([f"missing({x})"] if relation.gaps else []) + [f"{x} == {label(code)}" for code in relation.codes]:
        x = f"({centre} if {' or '.join(absent)} else {x})"
    distance = f"({x} + {centre[1:]})" if centre.startswith("-") else f"({x} - {centre})"
    return {
        "linear": f"(1 + {thetas[0]} * {distance})",
        "hockey-stick": f"(1 + {thetas[-1]} * {distance} if {x} > {centre} else 1 + {thetas[0]} * {distance})",
        "power": f"({x} / {centre})^{thetas[0]}",
        "additive": f"{thetas[0]} * {distance}",
    }.get(relation.form, f"exp({thetas[0]} * {distance})")


def _name(word: str) -> str:
    if "`" in word or "\n" in word:
        raise InputError(f"A model cannot name the column {word!r}, with its backtick or line break. Rename it.")
    return word if re.fullmatch(r"[^\W\d][\w.]*", word) and word not in _KEYWORDS else f"`{word}`"


def _level(column: str, level: Level) -> str:
    if not isinstance(level, str):
        return label(level)
    mark = next((mark for mark in "\"'" if mark not in level), None)
    if mark is None or "\n" in level or "\r" in level:
        raise InputError(
            f"A model cannot name the level {level[:60]!r} of {column}, which has a line break or both kinds of "
            "quotation mark. Respell it."
        )
    return f"{mark}{level}{mark}"
