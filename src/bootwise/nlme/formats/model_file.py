"""The TOML model file."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from bootwise.core.errors import InputError, located, near_miss, suggestion
from bootwise.expressions.algebra import total
from bootwise.expressions.evaluation import columns_read
from bootwise.expressions.nodes import ONE, Node, substitute, walk
from bootwise.expressions.nodes import name as column
from bootwise.nlme.data.records import AT_FIRST
from bootwise.nlme.formats.equations import Equations, statements, withholding
from bootwise.nlme.model.definition import SUBPOPULATION, Block, Model, Parameter, eta, theta
from bootwise.nlme.model.limits import MAX_SUBPOPULATIONS
from bootwise.nlme.model.methods import Method, MethodName
from bootwise.nlme.model.priors import NormalPrior
from bootwise.tables.documents import Schema, checked, read_toml
from bootwise.tables.files import InputFile

_NUMBER = r"\s*([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*"
_PRIOR = re.compile(rf"\s*(normal|lognormal)\s*\({_NUMBER},{_NUMBER}\)\s*")


class _Parameter(Schema):
    start: float
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False
    unit: str | None = None
    label: str | None = None
    prior: str | None = None


class _Effect(Schema):
    start: float = Field(ge=0, allow_inf_nan=False)
    fixed: bool = False
    per: str | None = None
    label: str | None = None


def _as_table(given: Any) -> Any:
    return given if isinstance(given, dict) else {"start": given}


class _File(Schema):
    title: str = ""
    data: str | None = None
    method: MethodName | None = None
    correlated: list[list[str]] = []
    mixture: list[str] = Field([], max_length=MAX_SUBPOPULATIONS - 1)
    model: str
    covariances: dict[str, float] = {}
    units: dict[str, str] = {}
    parameters: dict[str, Annotated[_Parameter, BeforeValidator(_as_table)]]
    random: dict[str, Annotated[_Effect, BeforeValidator(_as_table)]] = {}


def read_model_file(file: InputFile) -> tuple[Model, Path | None]:
    """The model, and the path of the data that it names."""
    written = file.text()
    document = read_toml(written.replace("\N{NO-BREAK SPACE}", " "), file.path)
    with located(str(file.path)):
        content = checked(_File, document)
        listed = [Parameter(name, **given.model_dump(exclude={"prior"})) for name, given in content.parameters.items()]
        parameters, priors = with_priors(listed, [given.prior for given in content.parameters.values()])
        if both := content.parameters.keys() & content.random.keys():
            raise InputError(f"'{min(both)}' is under both [parameters] and [random]. Rename one.")
        omega = _blocks(content)
    declared = {name: theta(i) for i, name in enumerate(content.parameters)}
    declared |= {name: eta(i) for i, name in enumerate(content.random)}
    equations, first = Equations(declared | ({"MIX": SUBPOPULATION} if content.mixture else {})), _first_line(written)
    equations.read({f"{file.path}, line {first + line}": text for line, text in statements(content.model)})
    with located(str(file.path)):
        observation, mixture = equations.observation(), _shares(content.mixture, equations)
    model = Model(
        title=content.title or file.path.stem,
        parameters=parameters,
        priors=priors,
        omega=omega,
        effect_names=list(content.random),
        compartments=equations.compartments(),
        observation=observation,
        method=Method.named(content.method) if content.method else None,
        variables=equations.variables,
        mixture=mixture,
        units=content.units,
        mentions=equations.mentions | {b.per: f"{file.path}, [random]" for b in omega if b.per},
    )
    with located(f"{file.path}, [covariances]"):
        if strays := [name for name in content.covariances if not name.startswith("cov(")]:
            raise InputError(f"'{strays[0]}' is not a covariance. Name one as in \"cov(eta_cl,eta_v)\" = 0.01.")
        model = model.starting_at(content.covariances)
    fixed = {name for name, given in (content.parameters | content.random).items() if given.fixed}
    _refuse_unused(model, {name: leaf for name, leaf in declared.items() if name not in fixed}, file.path)
    data = None if content.data is None else os.path.expanduser(content.data.replace("\\", "/"))
    return withholding(model.replacing({})), None if data is None else file.path.parent / data


def model_file_text(file: InputFile, written: Model, edited: Model) -> str:
    """The file with each value that was edited changed in place, so that its comments and layout stay."""
    import tomlkit

    document = editable(file)
    before = _entries(written)
    for (table, name), entry in _entries(edited).items():
        changed = {key: value for key, value in entry.items() if value != before[table, name][key]}
        if not changed:
            continue
        section = document.setdefault(table, tomlkit.table())
        if table == "covariances" or list(changed) == ["start"] and not isinstance(section[name], dict):
            section[name] = entry["start"]
        elif isinstance(section[name], dict):
            section[name].update(changed)
        else:
            inline = tomlkit.inline_table()
            inline.update({"start": entry["start"]} | changed)
            section[name] = inline
    return str(tomlkit.dumps(document))


def editable(file: InputFile) -> Any:
    """The file as a document that keeps its comments and layout."""
    import tomlkit

    return tomlkit.parse(file.text().replace("\N{NO-BREAK SPACE}", " "))


def _entries(model: Model) -> dict[tuple[str, str], dict[str, Any]]:
    """What the file says of each value, by its table and its key there."""
    found: dict[tuple[str, str], dict[str, Any]] = {
        ("parameters", p.name): {"start": float(p.start), "lower": p.lower, "upper": p.upper, "fixed": p.fixed}
        for p in model.parameters
    }
    for block in model.omega:
        for (i, j), name in block.names.items():
            if i == j:
                effect = model.effect_names[block.effects[0][i]]
                found["random", effect] = {"start": float(block.start[i, i]), "fixed": block.fixed}
            else:
                found["covariances", name] = {"start": float(block.start[i, j])}
    return found


def _shares(given: list[str], equations: Equations) -> list[Node]:
    """The subpopulations' shares, of which the last is what is left. They read each subject's first record."""
    known = equations.known | equations.variables
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"mixture lists '{unknown[0]}', which is not in the model. {suggestion(unknown[0], known)}")
    listed = [known[key] for key in given]
    if any(not node.args and node.op not in ("number", "text", "theta", "name") for node in walk(listed)):
        raise InputError("A share under mixture can depend only on parameters and columns. Remove the rest from it.")
    firsts = {column(key): column(AT_FIRST + key) for key in columns_read(listed)[0]}
    listed = [substitute(node, firsts) for node in listed]
    return [*listed, Node("-", ONE, total(listed))] if listed else []


def _first_line(text: str) -> int:
    match = re.search(r"""(?m)^[ \t]*model[ \t]*=[ \t]*["']+\n?""", text)
    return text[: match.end() if match else 0].count("\n") + 1


def _blocks(content: _File) -> list[Block]:
    order = list(content.random)
    listed = [name for group in content.correlated for name in group]
    for name in listed:
        if name not in order:
            raise InputError(f"correlated lists '{name}', which is not under [random]. {suggestion(name, order)}")
        if listed.count(name) > 1:
            raise InputError(f"correlated lists '{name}' twice. Put each effect in one block.")
    groups = [*filter(None, content.correlated), *([name] for name in order if name not in listed)]
    return [_block(indices, order, content) for indices in sorted(sorted(map(order.index, g)) for g in groups)]


def _block(indices: list[int], order: list[str], content: _File) -> Block:
    names = [order[i] for i in indices]
    effects = [content.random[name] for name in names]
    if len({(effect.fixed, effect.per) for effect in effects}) > 1:
        raise InputError(f"The correlated effects {', '.join(names)} differ in 'fixed' or 'per'. Make them agree.")
    entries = {(i, i): f"var({name})" for i, name in enumerate(names)}
    entries |= {(i, j): f"cov({names[j]},{names[i]})" for i in range(len(names)) for j in range(i)}
    labels = {f"var({name})": effect.label for name, effect in zip(names, effects) if effect.label}
    starts = np.diag([effect.start for effect in effects])
    return Block([indices], starts, entries, effects[0].fixed, effects[0].per, labels)


def _refuse_unused(model: Model, estimated: dict[str, Node], path: Path) -> None:
    used = set(walk(model.roots()))
    for name, leaf in estimated.items():
        if leaf not in used:
            if slip := near_miss(name, model.mentions, cutoff=0.7):
                raise InputError(f"{model.mentions[slip]}: '{slip}' is not defined. Did you mean '{name}'?")
            raise InputError(f"{path}: '{name}' has no effect on DV, so it cannot be estimated. Use it, or remove it.")


def with_priors(
    parameters: Sequence[Parameter], texts: Sequence[str | None]
) -> tuple[list[Parameter], list[NormalPrior]]:
    """The parameters and their priors. One whose prior is lognormal cannot go below zero."""
    bounded, priors = list(parameters), []
    for k, (p, text) in enumerate(zip(parameters, texts)):
        if text is not None:
            with located(f"the prior of {p.name}"):
                priors.append(_prior(p, text))
            bounded[k] = replace(p, lower=max(p.lower, 0.0)) if priors[-1].logged else p
    return bounded, priors


def _prior(p: Parameter, text: str) -> NormalPrior:
    match = _PRIOR.fullmatch(text)
    if not match:
        raise InputError(
            f"cannot read '{text[:60]}'. Write normal(mean, sd) or lognormal(median, sd_of_log), with numbers."
        )
    logged, centre, sd = match[1] == "lognormal", float(match[2]), float(match[3])
    if not (1e-100 < sd < 1e100 and abs(centre) < 1e100):
        raise InputError("it needs a finite centre, and an SD above zero. For a known value, give fixed = true.")
    if logged and min(centre, p.start) <= 0:
        raise InputError("a lognormal needs a median and a start above zero. Give the median, and not its logarithm.")
    return NormalPrior((p.name,), (centre,), ((sd**2,),), logged)
