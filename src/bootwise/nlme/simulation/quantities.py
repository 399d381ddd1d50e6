"""What is asked of each simulated subject: exposures, parameters and targets, as expressions of a model's names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bootwise.core.errors import InputError, located, suggestion
from bootwise.expressions.evaluation import compares_text
from bootwise.expressions.nodes import COMPARISONS, ZERO, Node, depending, frontier, leaves, name, substitute, walk
from bootwise.expressions.parser import FUNCTIONS, parse, split_definition
from bootwise.nlme.data.records import Records
from bootwise.nlme.model.definition import SUBPOPULATION, Model, amount, eta, theta
from bootwise.nlme.simulation.regimens import constant

MAX_QUANTITIES = 50
_ARGUMENTS = {"auc": 3, "peak": 3, "trough": 3, "at": 2, "time_above": 4}
_FUNCTIONS = FUNCTIONS | {kind: range(count, count + 1) for kind, count in _ARGUMENTS.items()}
_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_NUMBERED = re.compile(rf"{_QUOTED}|\b(A|THETA|ETA)\s*\(\s*(\d+)\s*\)", re.IGNORECASE)


class Measure(NamedTuple):
    """One number from a curve. For `at`, the start and the end are one time."""

    kind: str
    curve: Node
    start: float
    end: float
    level: float = 0.0


@dataclass(frozen=True)
class Quantity:
    """An expression whose only leaves, but for numbers, are of the kind `measure`."""

    name: str
    text: str
    node: Node
    is_target: bool


@dataclass
class Quantities:
    """The definitions of one request, each of which may use those before it."""

    model: Model
    records: Records
    listed: list[Quantity] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)
    """By the value of each `measure` leaf."""
    names: dict[Node, str] = field(default_factory=dict)
    """Each curve that an exposure is of, as the user wrote it."""

    @classmethod
    def read(cls, model: Model, records: Records, of: Sequence[str], targets: Sequence[str] = ()) -> "Quantities":
        if len(of) + len(targets) > MAX_QUANTITIES:
            raise InputError(f"There are over {MAX_QUANTITIES} of --of and --target. Ask for fewer at a time.")
        found = cls(model, records)
        for option, texts in (("--of", of), ("--target", targets)):
            for text in texts:
                with located(f"{option} '{text[:80]}'"):
                    found._add(text, option == "--target")
        return found

    @property
    def curves(self) -> list[Node]:
        return list(dict.fromkeys(measure.curve for measure in self.measures))

    @property
    def needs_doses(self) -> bool:
        return bool(leaves(self.curves, "amount"))

    def _add(self, text: str, is_target: bool) -> None:
        given, source = split_definition(text)
        earlier = {quantity.name: quantity.node for quantity in self.listed}
        title = given or " ".join(text.split())
        if title in earlier:
            raise InputError(f"'{title}' is defined twice. Give each a name of its own.")
        written = _parsed(source)
        for node in walk([written]):
            loose = not compares_text(node) and any(arg.op == "text" for arg in node.args)
            if loose or written.op == "text":
                raise InputError('A text in quotes is not a number. Compare it with a column, as in SEX == "f".')
        root = substitute(written, {name(key): node for key, node in earlier.items()})
        root = substitute(root, {}, self._built)
        # What is left of the model's names is read at time 0.
        measured = depending([root], lambda node: node.op == "measure")
        plain = [node for node in frontier([root], measured) if leaves([node], "name")]
        root = substitute(root, {node: self._leaf("at", node, 0, 0) for node in plain})
        if not leaves([root], "measure"):
            raise InputError('It uses nothing of the model. Write, say, "area = auc(conc, 0, 24)".')
        if is_target and written.op not in (*COMPARISONS, "and", "or", "not"):
            raise InputError('A target is a test that a subject passes or fails, as in "enough = area > 100".')
        for argument in _first_arguments(source):
            self.names.setdefault(self._resolved(_parsed(argument)), argument)
        self.listed.append(Quantity(title, " ".join(source.split()), root, is_target))

    def _built(self, op: str, *args: Node) -> Node:
        if op not in _ARGUMENTS:
            return Node(op, *args)
        if leaves(args, "measure"):
            raise InputError(f"{op} cannot hold another exposure or an earlier name. Use the model's own variables.")
        times = [constant(arg, f"Each time in {op}") for arg in args[-1 if op == "at" else -2 :]]
        if times[0] < 0 or op != "at" and not times[0] < times[-1]:
            raise InputError(f"The times in {op} cannot be negative, and FROM must come before TO.")
        curve, level = args[0], args[1] if op == "time_above" else ZERO
        if leaves([level], "name"):
            curve, level = Node("-", curve, level), ZERO
        return self._leaf(op, curve, times[0], times[-1], constant(level, "The level"))

    def _leaf(self, kind: str, written: Node, start: float, end: float, level: float = 0.0) -> Node:
        measure = Measure(kind, self._resolved(written), start, end, level)
        if measure not in self.measures:
            self.measures.append(measure)
        return Node("measure", value=self.measures.index(measure))

    def _resolved(self, written: Node) -> Node:
        known = _model_names(self.model)
        root = substitute(written, {name(used): self._meaning(used, known) for used in leaves([written], "name")})
        if any({arg.op for arg in node.args} != {"name", "text"} for node in walk([root]) if compares_text(node)):
            raise InputError('A text in quotes can only be compared with a column, as in SEX == "f".')
        return root

    def _meaning(self, used: str, known: Mapping[str, Node]) -> Node:
        """A control stream's names are in capitals, however they were typed."""
        if found := known.get(used.upper() if self.records.dialect.nonmem else used):
            return found
        if used.upper() == "TIME":
            return name("TIME")
        if used.upper() == "DV":
            raise InputError("DV has residual error, and exposures follow the true curve. Name that curve's variable.")
        if column := self.records.table.find(used):
            return name(column)
        choices = [*(quantity.name for quantity in self.listed), *known, *filter(None, self.records.table.names)]
        raise InputError(f"'{used}' is not a variable of the model, nor a column. {suggestion(used, choices)}")


def _parsed(source: str) -> Node:
    """Parse an expression in which A(2), THETA(1) and ETA(1) are names."""
    return parse(_NUMBERED.sub(lambda m: f"`{m[1].upper()}({int(m[2])})`" if m[1] else m[0], source), _FUNCTIONS)


def _first_arguments(source: str) -> Iterator[str]:
    """The text of what each exposure is of."""
    bare = re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), source)
    for call in re.finditer(rf"(?<![\w.])({'|'.join(_ARGUMENTS)})\s*\(", bare):
        rest = bare[call.end() :]
        commas = (k for k, mark in enumerate(rest) if mark == "," and rest.count("(", 0, k) == rest.count(")", 0, k))
        yield " ".join(source[call.end() : call.end() + next(commas)].split())


def _model_names(model: Model) -> dict[str, Node]:
    known = ({"MIX": SUBPOPULATION} if model.mixture else {}) | dict(model.variables)
    for word, leaf, names in (
        ("A", amount, [part.name for part in model.compartments]),
        ("THETA", theta, [parameter.name for parameter in model.parameters]),
        ("ETA", eta, model.effect_names),
    ):
        for i, own in enumerate(names):
            known.setdefault(own, leaf(i))
            known.setdefault(f"{word}({i + 1})", leaf(i))
    return known
