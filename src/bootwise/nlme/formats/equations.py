"""The equations of a model file: definitions, differential equations, dosing properties and DV lines."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bootwise.core.errors import InputError, located, suggestion
from bootwise.expressions.nodes import Node, leaves, name, substitute, walk
from bootwise.expressions.parser import FUNCTIONS, parse, split_definition
from bootwise.nlme.formats.responses import DISTRIBUTIONS, Responses
from bootwise.nlme.model.definition import CLOCK, DOSING_PROPERTIES, Compartment, Model, Observation, amount
from bootwise.nlme.model.dose_functions import DOSE_FUNCTIONS, WITHHELD, dose_calls, transits

_PROPERTY = re.compile(r"(d\s*/\s*dt|\w+)\s*\(\s*([^\W\d]\w*)\s*\)\s*=(?!=)(.*)", re.DOTALL)
_RESPONSE = re.compile(r"(\w+)\s*~(.*)", re.DOTALL)
QUOTED_OR_COMMENT = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)|#.*""")
MODEL_FUNCTIONS = FUNCTIONS | DOSE_FUNCTIONS | {"missing": range(1, 2)}


@dataclass
class Equations:
    """Reads statements in order. A name that none of them defines is left as a column of the data."""

    known: dict[str, Node]
    variables: dict[str, Node] = field(default_factory=dict)
    mentions: dict[str, str] = field(default_factory=dict)
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    responses: Responses = field(default_factory=Responses)

    def read(self, statements: Mapping[str, str]) -> None:
        """`statements` gives each one's text by its place."""
        for place, text in statements.items():
            if (match := _PROPERTY.fullmatch(text)) and "/" in match[1]:
                with located(place):
                    self._refuse_taken(match[2])
                self.known[match[2]], self.properties[match[2]] = amount(len(self.properties)), {}
        later = {split_definition(text)[0]: place for place, text in reversed(list(statements.items()))}
        for place, text in statements.items():
            with located(place):
                self._statement(text, place, later)

    def compartments(self) -> list[Compartment]:
        own = [Compartment(compartment, **given) for compartment, given in self.properties.items()]
        return own + self.responses.hazards()

    def observation(self) -> Observation:
        return self.responses.observation(len(self.properties))

    def _statement(self, text: str, place: str, later: Mapping[str | None, str]) -> None:
        def resolved(source: str, functions: Mapping[str, range] = MODEL_FUNCTIONS) -> Node:
            root, defined = parse(source, functions), self.known | self.variables
            names = leaves([root], "name")
            for used in names:
                if used not in defined and later.get(used, place) != place:
                    raise InputError(f"'{used}' is used before its definition ({later[used]}). Move that line up.")
                if used not in defined:
                    self.mentions.setdefault(used, place)
            root = substitute(root, {name(used): defined[used] for used in names if used in defined})
            if any(node.op == "missing" and node.args[0].op != "name" for node in walk([root])):
                raise InputError("missing() takes a column of the data, as in: 70 if missing(WT) else WT")
            check_dose_calls(root)
            return root

        target, source = split_definition(text)
        if target is not None:
            self._refuse_taken(target)
            self.variables[target] = resolved(source)
        elif match := _PROPERTY.fullmatch(text):
            self._set_property("slope" if "/" in match[1] else match[1], match[2], resolved(match[3]))
        elif (match := _RESPONSE.fullmatch(text)) and match[1].upper() == "DV":
            tested = re.search(r"\)\s*if\b(?!.*\belse\b)", match[2], re.DOTALL)
            self.responses.add(resolved(match[2] + (" else 0" if tested else ""), MODEL_FUNCTIONS | DISTRIBUTIONS))
        else:
            raise InputError(
                f"Cannot read '{text[:60]}'. A line is NAME = ..., d/dt(compartment) = ..., a property such as "
                "lag(compartment) = ..., or DV ~ normal(mean, sd)."
            )

    def _refuse_taken(self, target: str) -> None:
        if target in self.known or target in ("TIME", "DV", "pi"):
            hint = "Write DV ~ normal(mean, sd)." if target == "DV" else "Choose another name, or remove one of them."
            raise InputError(f"'{target}' is already a parameter, random effect, compartment or fixed name. {hint}")

    def _set_property(self, kind: str, compartment: str, node: Node) -> None:
        if kind not in ("slope", *DOSING_PROPERTIES):
            raise InputError(f"'{kind}' is not a property of a compartment. {suggestion(kind, DOSING_PROPERTIES)}")
        if compartment not in self.properties:
            raise InputError(f"'{compartment}' has no d/dt line. {suggestion(compartment, self.properties)}")
        if kind in self.properties[compartment]:
            raise InputError(f"{kind}({compartment}) is given twice. Remove one.")
        if kind != "slope" and leaves([node], "amount"):
            raise InputError(f"{kind}({compartment}) depends on an amount or a dose. Use only parameters and columns.")
        times = {name(used): CLOCK for used in leaves([node], "name") if used.upper() == "TIME" and kind == "slope"}
        self.properties[compartment][kind] = substitute(node, times)


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Each statement, with its line from 0. One runs on after an operator, or while a bracket is open."""
    first, held = 0, ""
    for index, line in enumerate(text.split("\n")):
        first = first if held else index
        held = f"{held} {QUOTED_OR_COMMENT.sub(lambda match: match[1] or '', line)}".strip()
        bare = QUOTED_OR_COMMENT.sub("x", held)
        if held and bare.count("(") <= bare.count(")") and not bare.endswith(tuple("+-*/^,=")):
            yield first, held
            held = ""
    if held:
        yield first, held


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
