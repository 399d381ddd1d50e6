"""What is asked of each simulated subject: exposures, parameters and targets, as expressions of a model's names."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bootwise.core.errors import InputError, located, suggestion
from bootwise.expressions.evaluation import compares_text, evaluate
from bootwise.expressions.nodes import (
    COMPARISONS,
    ZERO,
    Node,
    depending,
    frontier,
    leaves,
    name,
    number,
    substitute,
    walk,
)
from bootwise.expressions.parser import FUNCTIONS, parse, split_definition
from bootwise.nlme.data.records import Records
from bootwise.nlme.model.definition import SUBPOPULATION, Model, amount, eta, theta
from bootwise.nlme.simulation.regimens import constant
from bootwise.tables.table import fold

MAX_QUANTITIES, _MOST_CURVES = 50, 4
_ARGUMENTS = {"auc": 3, "peak": 3, "trough": 3, "at": 2, "time_above": 4}
_FUNCTIONS = FUNCTIONS | {kind: range(count, count + 1) for kind, count in _ARGUMENTS.items()}
_UNDEFINED = Node("log", number(-1))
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
    cases: list[list[Quantity]] = field(default_factory=list)
    """What is `listed`, for each set of constants. They share the measures."""
    constants: Mapping[str, float] = field(default_factory=dict)
    """The first set of numbers that only these definitions read, such as an MIC."""

    @classmethod
    def read(
        cls,
        model: Model,
        records: Records,
        of: Sequence[str],
        targets: Sequence[str] = (),
        cases: Sequence[Mapping[str, float]] = ({},),
        lenient: bool = False,
    ) -> "Quantities":
        """If it is `lenient`, as for a replicate's own model, a quantity that the model lacks is undefined."""
        if len(of) + len(targets) > MAX_QUANTITIES:
            raise InputError(f"There are over {MAX_QUANTITIES} of --of and --target. Ask for fewer at a time.")
        found = cls(model, records)
        for constants in cases:
            found.listed, found.constants = [], constants
            for option, text in [*(("--of", text) for text in of), *(("--target", text) for text in targets)]:
                try:
                    with located(f"{option} '{text[:80]}'"):
                        found._add(text, option == "--target")
                except InputError:
                    if not lenient:
                        raise
                    undefined = found._leaf("at", _UNDEFINED, 0, 0)
                    found.listed.append(
                        Quantity(split_definition(text)[0] or " ".join(text.split()), text, undefined, text in targets)
                    )
            found.cases.append(found.listed)
        return replace(found, listed=found.cases[0], constants=cases[0])

    @property
    def absent(self) -> list[str]:
        """The quantities that rest on something that the model lacks."""
        lacking = {k for k, measure in enumerate(self.measures) if measure.curve is _UNDEFINED}
        return [each.name for each in self.listed if lacking.intersection(leaves([each.node], "measure"))]

    @property
    def targets(self) -> list[int]:
        """Their places among those listed."""
        return [k for k, quantity in enumerate(self.listed) if quantity.is_target]

    def spans(self) -> dict[Node, tuple[float, float]]:
        """The curves that are worth a figure, each with the times over which it is measured."""
        found = {}
        for curve in list(self.names)[:_MOST_CURVES]:
            if own := [measure for measure in self.measures if curve in walk([measure.curve]) and measure.end > 0]:
                found[curve] = min(measure.start for measure in own), max(measure.end for measure in own)
        return found

    def readings(self, written: str, times: Iterable[float]) -> list[Measure]:
        """One of the curves that have `names`, at these times."""
        curve = next((curve for curve, own in self.names.items() if own == written), _UNDEFINED)
        return [Measure("at", curve, float(time), float(time)) for time in times]

    def bounds(self, node: Node, case: int = 0) -> list[float]:
        """The numbers that a target compares with this quantity's node."""
        tests = (test for test in walk(self.cases[case][k].node for k in self.targets) if test.op in COMPARISONS)
        others = (arg for test in tests if node in test.args for arg in test.args if not leaves([arg], "measure"))
        return sorted({float(evaluate(other)) for other in others})

    def levels(self, curve: Node, case: int = 0) -> list[float]:
        """The heights that a curve is measured against, by `time_above` or by a target."""
        found: set[float] = set()
        for k in leaves([quantity.node for quantity in self.cases[case]], "measure"):
            if (own := self.measures[k]).curve is curve and own.kind != "auc":
                found.update([own.level] if own.kind == "time_above" else self.bounds(Node("measure", value=k), case))
        return sorted(found)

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
        written = self._with_constants(_parsed(source))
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
            if self._with_constants(curve := _parsed(argument)) is curve:
                self.names.setdefault(self._resolved(curve), argument)
        self.listed.append(Quantity(title, " ".join(source.split()), root, is_target))

    def _with_constants(self, written: Node) -> Node:
        known = {fold(key): number(value) for key, value in self.constants.items()}
        used = (each for each in leaves([written], "name") if fold(each) in known)
        return substitute(written, {name(each): known[fold(each)] for each in used})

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
        known = model_names(self.model)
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
        raise InputError(
            f"'{used}' is not a variable of the model, nor a column. {suggestion(used, choices)} If it is a number of "
            f"your own, give --set {used}=..."
        )


def names_read(texts: Sequence[str]) -> list[str]:
    """The names in some definitions. One that cannot be read is refused later, with its place."""
    found = []
    for text in texts:
        with suppress(InputError):
            found += leaves([_parsed(split_definition(text)[1])], "name")
    return found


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


def model_names(model: Model) -> dict[str, Node]:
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
