"""What each of a model's parameters is: the typical value of a quantity, or a covariate's effect on one."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from bootwise.expressions.algebra import build
from bootwise.expressions.evaluation import OPERATIONS, evaluate_by_row
from bootwise.expressions.nodes import (
    COMPARISONS,
    ONE,
    ZERO,
    Node,
    depending,
    is_model_value,
    leaves,
    name,
    substitute,
    walk,
)
from bootwise.nlme.data.records import ITEMS, Records
from bootwise.nlme.model.definition import DOSING_PROPERTIES, Model, eta, theta
from bootwise.tools.table.contents import Link
from bootwise.tools.table.formulas import is_short
from bootwise.tools.table.pk.covariates import CovariateColumns, Effect
from bootwise.tools.table.pk.factors import branches_of, factors, is_covariate, terms, tidied, within

_LARGEST = 400
"""A variable of more parts than this is no parameter of the model."""
_STATIC = {*OPERATIONS, "number", "text", "name", "theta", "eta"}
_BOOKKEEPING = re.compile(r"(?i)S[0-9C]+|MU_[0-9]+|Y|I?PRED?|A_0\(.*|.* ")
_OF_A_RECORD = {*ITEMS, "NEWIND"}


class Typical(NamedTuple):
    """A parameter that is a quantity's typical value, through a link."""

    quantity: str
    link: Link
    whose: str
    """The subjects that it is for, if others have another."""
    references: list[str] | None
    """The covariates at which it is the quantity's value, or None if the other factors never vanish."""
    per: list[str]
    """The covariates that simply multiply it."""


class Slope(NamedTuple):
    """A parameter of a covariate's effect."""

    quantity: str
    cause: str
    """A covariate, or one of its levels."""
    form: str


@dataclass(frozen=True, eq=False)
class Roles:
    model: Model
    study: Records
    units: Mapping[str, str]

    @cached_property
    def typical(self) -> dict[int, Typical]:
        """A variable with no random effect that is only part of another's covariate effect has no typical value."""
        inside: set[tuple[int, str]] = set()
        for found in self._candidates.values():
            effects = [part for part in factors(self._typical(found.quantity)) if leaves([part], "name")]
            inside |= {(k, found.quantity) for k in leaves(effects, "theta")}
        return {
            k: found
            for k, found in self._candidates.items()
            if leaves([self._variables[found.quantity]], "eta")
            or not any(k == other and quantity != found.quantity for other, quantity in inside)
        }

    def alias(self, k: int) -> str:
        """The variable that is only a name for parameter k, if one is."""
        return next((key for key, node in self._variables.items() if node is theta(k)), "")

    @cached_property
    def _candidates(self) -> dict[int, Typical]:
        """Of the variables that hold a parameter so, the one with a random effect wins, and then the most complete."""
        ranked: dict[int, tuple[tuple[object, ...], Typical]] = {}
        for quantity, node in self._variables.items():
            for k in leaves([node], "theta") if not _BOOKKEEPING.fullmatch(quantity) else ():
                if found := self._as_typical(theta(k), quantity):
                    read = [part for part in walk([node]) if not part.args and part.op != "number"]
                    plain = _OF_A_RECORD.isdisjoint(column.upper() for column in leaves([node], "name"))
                    rank = (bool(leaves([node], "eta")), found.references is not None, plain, len(read))
                    key = (*rank, found.link != "identity", not quantity.upper().startswith("TV"))
                    if k not in ranked or key > ranked[k][0]:
                        ranked[k] = key, found
        return {k: found for k, (_, found) in ranked.items()}

    @cached_property
    def quantities(self) -> dict[str, Node]:
        """The variables that have a typical value, with random effects of zero."""
        held = {found.quantity for found in self.typical.values()}
        return {quantity: self._typical(quantity) for quantity in self._variables if quantity in held}

    def slopes(self, k: int) -> list[Slope]:
        """The effects that parameter k has a part in."""
        found = []
        for quantity, node in self.quantities.items():
            own = [part for part in factors(node) if k in leaves([part], "theta")]
            if own and (columns := leaves(own, "name")):
                branches = branches_of(theta(k), own[0]) if len(own) == 1 else []
                branch = tidied(within(own[0], branches))
                whose, read = self.covariates.described(branches), leaves([branch], "name")
                tests = [part for part in walk([branch]) if part.op in COMPARISONS]
                if len(tests) == 1 and not branches and not leaves([substitute(branch, {tests[0]: ONE})], "name"):
                    whose, read = self.covariates.described([(tests[0], True)]), []
                cause = f"{' and '.join(read)} ({whose})" if read and whose else whose or " and ".join(columns)
                found.append(Slope(quantity, cause, _form(theta(k), branch) if len(own) == 1 else ""))
        return found

    def holders(self, leaf: Node) -> list[str]:
        """The quantities that hold a parameter or a random effect at first hand, or else the nearest variable."""
        holding = {key: node for key, node in self._variables.items() if leaf in walk([node])}
        own = {key: node for key, node in holding.items() if key in self.quantities}
        direct = [key for key, node in own.items() if leaf in walk([node], stop=set(own.values()) - {node})]
        named = [key for key in holding if not _BOOKKEEPING.fullmatch(key)]
        return direct or sorted(named, key=lambda key: _remoteness(holding[key]))[:1]

    def whose(self, leaf: Node, quantity: str) -> str:
        return self.covariates.described(branches_of(leaf, self._variables[quantity]))

    def equations(self, unexplained: set[int]) -> Iterator[tuple[str, Node]]:
        """Each variable that reads a covariate or an unexplained parameter, in terms of those that it is made from."""
        stated: dict[Node, Node] = {}
        found = []
        for key, node in sorted(self._variables.items(), key=lambda each: len(walk([each[1]]))):
            own = self._at_zero(substitute(node, stated))
            shown = bool(leaves([own], "name")) if key in self.quantities else self._adds(key, own, unexplained)
            if shown := shown and node not in stated and is_short(own):
                found.append((key, own))
            if (shown or key in self.quantities) and node.args:
                stated.setdefault(node, Node("quantity", value=key))
        order = list(self._variables)
        yield from sorted(found, key=lambda each: order.index(each[0]))
        read = set(leaves([node for _, node in found], "name"))
        yield from ((key, node) for key, node in self.composites.items() if key in read and is_short(node))

    @cached_property
    def acting(self) -> list[str]:
        """The covariates that vary, and that a typical subject's amounts depend on."""
        zero = {eta(k): ZERO for k in range(len(self.model.effect_names))}
        read = leaves(
            [substitute(node, zero, _built) for node in (*self.model.dynamics(), *self.model.carried)], "name"
        )
        own = [column for column in read if column.upper() not in _OF_A_RECORD and self.study.table.find(column)]
        return [column for column in own if len(self.study.table.levels(column)) > 1]

    @cached_property
    def covariates(self) -> CovariateColumns:
        computed = {key: evaluate_by_row(node, self.study) for key, node in self.composites.items()}
        return CovariateColumns(replace(self.study, derived=self.study.derived | computed), self.units)

    @cached_property
    def composites(self) -> dict[str, Node]:
        """The covariates that the model computes from several columns, as it may a creatinine clearance."""
        return {
            key: node
            for key, node in self._used.items()
            if len(leaves([node], "name")) > 1 and not any(map(is_model_value, walk([node])))
            if not self.study.provides(key) and node not in self._dosing_properties
        }

    @cached_property
    def _dosing_properties(self) -> set[Node]:
        return {getattr(part, key) for part in self.model.compartments for key in DOSING_PROPERTIES}

    @cached_property
    def _used(self) -> dict[str, Node]:
        """The variables that bear on a prediction, and are fixed by the parameters, random effects and covariates."""
        used, study, found = set(walk(self.model.roots())), CovariateColumns(self.study, self.units), {}
        moving = depending(used, lambda node: node.op in ("amount", "clock"))
        for key, node in self.model.variables.items():
            small = node in used and node not in moving and node.op != "number" and len(walk([node])) <= _LARGEST
            if small and all(map(self.study.provides, leaves([node], "name"))):
                found[key] = study.pruned(node)
        return {key: node for key, node in found.items() if all(part.op in _STATIC for part in walk([node]))}

    @cached_property
    def _variables(self) -> dict[str, Node]:
        """With each composite covariate under its name."""
        names = {node: name(key) for key, node in self.composites.items()}
        return {key: substitute(node, names) for key, node in self._used.items() if key not in self.composites}

    def _typical(self, quantity: str) -> Node:
        return self._at_zero(self._variables[quantity])

    def _at_zero(self, node: Node) -> Node:
        return tidied(substitute(node, {eta(k): ZERO for k in leaves([node], "eta")}, _built))

    def _adds(self, variable: str, rest: Node, unexplained: set[int]) -> bool:
        """Whether a variable with no typical value acts on the amounts in a way that no quantity's equation shows."""
        node = self.model.variables[variable]
        if _BOOKKEEPING.fullmatch(variable) or node not in self._dynamics or self._variables[variable] in self._inner:
            return False
        estimated = any(map(is_model_value, walk([rest]))) or node in self._dosing_properties
        covariates = {column.upper() for column in leaves([rest], "name")} - _OF_A_RECORD
        return bool(estimated and rest.args and (covariates or unexplained.intersection(leaves([rest], "theta"))))

    @cached_property
    def _dynamics(self) -> set[Node]:
        return set(walk(self.model.dynamics()))

    @cached_property
    def _inner(self) -> set[Node]:
        return set(walk(self._variables[quantity] for quantity in self.quantities))

    def _as_typical(self, leaf: Node, quantity: str) -> Typical | None:
        whole = self._typical(quantity)
        branches = branches_of(leaf, whole)
        parts = factors(within(whole, branches))
        own = [part for part in parts if not leaves([part], "name")]
        effects: list[Effect] = [(part, 1) for part in parts if part not in own]
        links: dict[Node, Link] = {leaf: "identity", Node("exp", leaf): "exp", Node("expit", leaf): "expit"}
        if not own and len(sums := [part for part in parts if leaf in walk([part])]) == 1:
            logistic = sums[0].op == "expit"
            added = terms(sums[0].args[0] if logistic else sums[0])
            own = [term for term in added if not leaves([term], "name")]
            effects = [(part, 1) for part in parts if part is not sums[0]]
            effects += [(term, 0) for term in added if term not in own]
            links = {leaf: "expit", Node("logit", leaf): "identity"} if logistic else {leaf: "identity"}
        if len(own) != 1 or own[0] not in links or any(leaf in walk([node]) for node, _ in effects):
            return None
        if branches and any(leaf in walk([part]) and part.op == "if" for part in factors(whole)[1:]):
            return None  # a factor for some subjects, on another parameter
        if any(idle and node.op in ("-", "log") and is_covariate(node) for node, idle in effects):
            return None  # the slope of a centred covariate
        per = [node.value for node, idle in effects if node.op == "name" and idle]
        references = self.covariates.references([each for each in effects if each[0].op != "name" or not each[1]])
        return Typical(quantity, links[own[0]], self.covariates.described(branches), references, per)


def _remoteness(node: Node) -> tuple[bool, bool, int]:
    """A variable with a parameter says more than exp(η), and that more than η under another name."""
    return not (node.args and leaves([node], "theta")), node.op != "exp", len(walk([node]))


def _built(op: str, *args: Node) -> Node:
    return build(op, *args) if op in OPERATIONS else Node(op, *args)


def _form(leaf: Node, factor: Node) -> str:
    """What the parameter means in its factor, if that is of a usual kind."""

    def is_slope(node: Node) -> bool:
        parts = factors(node)
        return leaf in parts and not leaves([part for part in parts if part is not leaf], "theta")

    if factor is leaf or factor.op == "^" and factor.args[0] is leaf:
        return "ratio"
    if factor.op == "^" and factor.args[1] is leaf:
        return "exponent"
    if factor.op == "exp" and is_slope(factor.args[0]):
        return "log scale"
    if factor.op == "+" and ONE in factor.args and any(map(is_slope, factor.args)):
        return "fractional change"
    if factor.op == "expit" and any(map(is_slope, terms(factor.args[0]))):
        return "logit scale"
    return (
        "additive" if factor.op in ("+", "-") and ONE not in terms(factor) and any(map(is_slope, terms(factor))) else ""
    )
