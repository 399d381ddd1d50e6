"""What a study measures: each endpoint's observations, its name on an axis, and whether its DV is a logarithm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, depending, is_model_value, walk
from bootwise.nlme.data.outcomes import highest_values
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import EVENT, NORMAL

Kind = Literal["measured", "counted", "event"]
"""Counted endpoints are counts and scores."""
_LOGARITHMS = {"log": 1.0, "log10": 1 / math.log(10)}


@dataclass(frozen=True, eq=False)
class Endpoint:
    label: str
    """As in `Problem.endpoints`, such as "DVID 2". It is empty if there is only one."""
    rows: np.ndarray
    """Its places among the observations."""
    variable: str | None
    """The model's name for what it predicts, if it has one."""
    unit: str | None
    log_base: float | None
    """If the data hold the logarithm of what was measured, its base. Under `lognormal` they hold the value itself."""
    family: int = NORMAL
    highest: float = math.inf
    """The greatest value that a count or a score can have."""

    @property
    def kind(self) -> Kind:
        return "measured" if self.family == NORMAL else "event" if self.family == EVENT else "counted"

    @property
    def title(self) -> str:
        """What heads its panel, such as "pca (DVID 2)". It is empty if there is only one."""
        return f"{self.variable} ({self.label})" if self.variable and self.label else self.label

    def axis(self, name: str = "DV") -> str:
        """Title an axis that is on the scale of DV, such as "PRED (mg/L)"."""
        unit = ", ".join(filter(None, ["log" if self.log_base is not None else "", self.unit]))
        return f"{name} ({unit})" if unit else name


def endpoints_of(problem: Problem, units: Mapping[str, str] | None = None) -> list[Endpoint]:
    """List the endpoints in the order of their labels. `units` are added to the model's own."""
    known, found = {**problem.model.units, **(units or {})}, []
    highest = highest_values(problem.model, problem.records)[problem.records.observed]
    groups = pd.DataFrame({"label": problem.endpoints, "family": problem.families}).groupby(["label", "family"])
    for (label, family), rows in sorted(groups.indices.items(), key=lambda group: group[0]):
        if family != NORMAL:
            found.append(Endpoint(label, rows, None, known.get(label), None, int(family), highest[rows].max()))
            continue
        reader = _Reader(problem, int(problem.records.observed[rows[0]]))
        mean = reader.chosen(problem.model.observation.mean)
        logged = bool(problem.logged[rows[0]])
        per_log = 0.0 if logged else reader.per_logarithm(mean)
        measured = reader.chosen(mean.args[0]) if mean.op in _LOGARITHMS else mean
        names = [key for key, node in problem.model.variables.items() if reader.chosen(node) is measured]
        names = [key for key in names if key.upper() not in ("Y", "F", "IPRED", "IPRE")]
        names += [part.name for i, part in enumerate(problem.model.compartments) if measured is Node("amount", value=i)]
        unit = next(filter(None, map(known.get, [label, *names, *(["DV"] if not label else [])])), None)
        found.append(Endpoint(label, rows, next(iter(names), None), unit, math.exp(1 / per_log) if per_log else None))
    return found


def with_unit(name: str, unit: str | None) -> str:
    """Title an axis, as in "Time (h)"."""
    return f"{name} ({unit})" if unit else name


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads the model's expressions as they stand at one record."""

    problem: Problem
    record: int

    def chosen(self, node: Node) -> Node:
        """Follow the choices that the data settle."""
        while node.op == "if" and (test := self._number(node.args[0])) is not None:
            node = node.args[1 if test else 2]
        return node

    def per_logarithm(self, root: Node) -> float:
        """How much an expression rises with the natural logarithm of a prediction, if it is such a logarithm, or 0."""
        leaves = ("amount",) if self.problem.model.compartments else ("theta", "eta")
        predictions, found = depending([root], lambda node: node.op in leaves), dict[Node, float]()
        for node in walk([root]):
            parts: list[Any] = [found[arg] for arg in node.args]
            if node.op in _LOGARITHMS:
                found[node] = _LOGARITHMS[node.op] * (node in predictions)
            elif node.op == "if" and self.chosen(node) is not node:
                found[node] = found[self.chosen(node)]
            elif node.op in ("if", "+", "max", "min"):
                found[node] = max(parts[node.op == "if" :])
            elif node.op == "-":
                found[node] = parts[0]
            elif node.op in ("*", "/") and any(parts):
                factor = self._number(node.args[bool(parts[0])]) or 0.0
                found[node] = max(parts) * (factor if node.op == "*" or not factor else bool(parts[0]) / factor)
            else:
                found[node] = 0.0
        return found[root] if 0.1 < found[root] < 2 else 0.0

    def _number(self, node: Node) -> float | None:
        """Its value at the record, if that depends on the data alone."""
        parts, records = walk([node]), self.problem.records
        if any(map(is_model_value, parts)):
            return None
        if not all(records.provides(part.value) for part in parts if part.op == "name"):
            return None
        return float(evaluate_by_row(node, records)[self.record])
