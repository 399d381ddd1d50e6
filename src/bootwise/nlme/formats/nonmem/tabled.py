"""The items that $TABLE lists, as expressions. None of this can stop a stream from being fitted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import derivative
from bootwise.expressions.nodes import ZERO, Node, depending, leaves, name
from bootwise.nlme.formats.nonmem.carrying import KEPT, resolve
from bootwise.nlme.formats.nonmem.code import Code
from bootwise.nlme.formats.nonmem.fortran import Statement
from bootwise.nlme.formats.nonmem.observation import eps, error_terms
from bootwise.nlme.formats.nonmem.passes import run_again
from bootwise.nlme.formats.nonmem.stream import Stream
from bootwise.nlme.formats.nonmem.tables import TableRequest, Vocabulary, read_tables
from bootwise.nlme.model.definition import Model

_TABLE_STEP = {key: name(key) for key in ("COMACT", "NPDE_MODE")}
"""Code that tests these does something else while NONMEM makes its tables."""


@dataclass(frozen=True, eq=False)
class Tabled:
    """`code` has been run, and `declared` is the model before the values that it keeps were resolved."""

    stream: Stream
    code: Code
    declared: Model
    blocks: Sequence[Sequence[Statement]]
    initial: Mapping[str, Node]
    data_items: Mapping[str, str]
    replacements: Mapping[str, str]

    @cached_property
    def requests(self) -> list[TableRequest]:
        known = frozenset([*self.code.variables, *self.initial, *self._of_table_step])
        effects = len(self.declared.effect_names)
        return read_tables(self.stream, Vocabulary(known, self.data_items, self.replacements, effects))

    @cached_property
    def items(self) -> list[str]:
        return list(dict.fromkeys(item for request in self.requests for item in request.items))

    def defines(self, item: str) -> bool:
        return item in self.code.variables or item in self.data_items or item in self._of_table_step

    @cached_property
    def error_terms(self) -> dict[str, Node]:
        terms = error_terms(self.code.variables["Y"], self.declared.sigma)
        return {f"error term {k}": term for k, term in enumerate(terms)}

    @cached_property
    def posthoc(self) -> bool:
        """Whether the stream asks for modes after FO."""
        return any(option.means("POSTHOC") for option in self.stream.joined("ESTIMATION").options())

    @cached_property
    def model(self) -> Model:
        """Its variables are Y, its error terms and the items that the data and code give, with every EPS at zero."""
        found = {item: node for item in self.items if (node := self._expression(item)) is not None}
        found |= {"Y": self.code.variables["Y"], **self.error_terms}
        previous, carried = resolve(self.code, [*self.declared.dynamics(), *found.values()], self.initial)
        model = replace(self.declared, variables=found, carried=list(carried.values())).replacing(previous)
        return model.replacing({eps(i): ZERO for i in leaves([*found.values(), *carried.values()], "eps")})

    def _expression(self, item: str) -> Node | None:
        code = self.code
        if item in self.data_items or item in ("MDV", "EVID"):
            return code.given.get(item, name(item))
        node = code.variables.get(item) or code.given.get(item)
        match = re.fullmatch(r"HH?([0-9]{1,3})1", item)
        if node is None and match and f"EPS({int(match[1])})" in code.given:
            node = derivative(code.variables["Y"], eps(int(match[1]) - 1))
        if item in self._of_table_step or node is None and item not in self.initial:
            return None
        try:
            resolve(code, [node := node or Node("previous", value=item)], self.initial)
        except InputError:
            return None
        return node

    @cached_property
    def _of_table_step(self) -> set[str]:
        """The variables that rest on a test of COMACT or NPDE_MODE."""
        if not _TABLE_STEP.keys() & self.code.places.keys():
            return set()
        try:
            variables = run_again(self.code, self.blocks, dict(_TABLE_STEP)).variables
        except InputError:
            return set(self.code.variables) - {"Y"}
        sources, found = set(_TABLE_STEP.values()), set[str]()
        while True:
            resting = depending(variables.values(), sources.__contains__)
            if not (more := {key for key, node in variables.items() if node in resting} - found - {"Y"}):
                return found
            found |= more
            sources |= {Node(op, value=key) for op in KEPT for key in more}
