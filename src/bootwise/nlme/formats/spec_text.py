"""A `Spec` as the text of a model file, or of a control stream that NONMEM also runs."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build, derivative
from bootwise.expressions.nodes import ONE, ZERO, Node, leaves, name, substitute
from bootwise.expressions.parser import parse
from bootwise.nlme.formats.equations import MODEL_FUNCTIONS
from bootwise.nlme.formats.nonmem.fortran import assignment
from bootwise.nlme.formats.nonmem.writer import block_record, theta_record
from bootwise.nlme.formats.responses import DISTRIBUTIONS
from bootwise.nlme.model.definition import Block, Parameter
from bootwise.nlme.model.spec import MassFlow, Spec

_PROPERTIES = {"lag": "ALAG{}", "duration": "D{}", "rate": "R{}", "bioavailability": "F{}", "initial": "A_0({})"}
_SAVIC = "DOSE * ktr * exp(N * log(ktr * since) - ktr * since - lgamma(N + 1)) if since > 0 else 0"


def model_file_of(spec: Spec, head: Sequence[str], advice: Mapping[str, str] | None = None) -> str:
    """`head` has the lines that come first. `advice` has comments for model, d/dt, parameters and random."""
    advice, lines = advice or {}, list(head)
    if spec.correlated:
        lines.append(f"correlated = {json.dumps(spec.correlated)}")
    lines += ["", 'model = """', *_comment(advice.get("model"))[1:]]
    for target, value, comment in spec.statements:
        lines += [*_comment(comment), f"{target} = {value}"]
    lines += _comment(advice.get("d/dt")) or [""]
    lines += [f"d/dt({compartment}) = {slope}" for compartment, slope in spec.slopes()]
    lines += [f"{target} = {value}" for target, value, _ in spec.properties]
    for distribution, test, comment in spec.responses:
        lines += [*(_comment(comment) or [""]), f"DV ~ {distribution}{f' if {test}' if test else ''}"]
    tables = {
        "parameters": [f"{p.name} = {parameter_entry(p)}" for p in spec.parameters],
        "random": [f"{effect} = {variance}" for effect, variance in spec.variances.items()],
    }
    lines.append('"""')
    for table, entries in tables.items():
        lines += ["", f"[{table}]  # {advice[table]}" if table in advice else f"[{table}]", *entries]
    return "\n".join(lines) + "\n"


def parameter_entry(p: Parameter) -> str:
    """A parameter's inline table in a model file."""
    bounds = {key: bound for key, bound in (("lower", p.lower), ("upper", p.upper)) if math.isfinite(bound)}
    others = {key: given for key, given in (("fixed", p.fixed), ("unit", p.unit), ("label", p.label)) if given}
    pairs = ({"start": p.start} | bounds | others).items()
    return f"{{ {', '.join(f'{key} = {json.dumps(value, ensure_ascii=False)}' for key, value in pairs)} }}"


def _comment(text: str | None) -> list[str]:
    return ["", *(f"# {line}" for line in text.split("\n"))] if text else []


def stream_of(spec: Spec, title: str, columns: Sequence[str], data: str, earlier_doses: int = 0) -> str:
    """THETAs are in the order of the parameters, and ETAs in that of `stream_effects`.

    The data have NONMEM's items, and log DV under a lognormal error. A column CENS asks for the M3 method. For a
    transit, TDOS1 and DOS1 must give the time and size of the last dose before each record, TDOS2 and DOS2 those of the
    one before, and so on up to `earlier_doses`.
    """
    blocks = _blocks(spec)
    known = {name(p.name): name(f"THETA({k})") for k, p in enumerate(spec.parameters, 1)}
    known |= {name(effect): name(f"ETA({k})") for k, effect in enumerate(stream_effects(spec), 1)}
    known |= {name(compartment): name(f"A({k})") for k, compartment in enumerate(spec.compartments, 1)}
    amounts, code = {name(compartment) for compartment in spec.compartments}, _Code(spec, known)
    for target, value, _ in spec.statements:
        if amounts & set(map(name, leaves([node := code.read(value)], "name"))):
            code.moving[name(target)] = node
        else:
            code.assign("PK", target, node)
    for target, value, _ in spec.properties:
        kind, _, compartment = target.rstrip(")").partition("(")
        code.assign("PK", _PROPERTIES[kind].format(code.number(compartment)), code.read(value))
    linear = code.add_flows(earlier_doses)
    code.add_response("CENS" in columns)
    return "\n".join(
        [
            f"$PROBLEM {title}",
            f"$INPUT {' '.join(columns)}",
            f"$DATA {data} IGNORE=@",
            f"$SUBROUTINES {'ADVAN5' if linear else 'ADVAN13 TOL=9'}",
            f"$MODEL {' '.join(f'COMP=({compartment.upper()})' for compartment in spec.compartments)}",
            *(line for record, own in code.records.items() if own for line in (f"${record}", *own)),
            *(theta_record(replace(p, label=p.label or p.name)) for p in spec.parameters),
            *(line for block in blocks for line in block_record("OMEGA", block)),
            "$SIGMA 1 FIX",
            f"$ESTIMATION METHOD=1 INTERACTION{' LAPLACIAN' if 'CENS' in columns else ''} MAXEVAL=9999 NOABORT",
            "$COVARIANCE",
            "",
        ]
    )


def stream_effects(spec: Spec) -> list[str]:
    """The random effects in a stream's order, in which those that are correlated stand together."""
    return [effect for group in _groups(spec) for effect in group]


def _groups(spec: Spec) -> list[tuple[str, ...]]:
    groups = (next((own for own in spec.correlated if effect in own), (effect,)) for effect in spec.variances)
    return list(dict.fromkeys(groups))


def _blocks(spec: Spec) -> Iterator[Block]:
    """A covariance of zero would be held there, so each starts at a slight correlation."""
    for group in _groups(spec):
        spreads = np.sqrt([spec.variances[effect] for effect in group])
        start = np.outer(spreads, spreads) * np.where(np.eye(len(group)), 1, 0.01)
        names = {(k, k): effect for k, effect in enumerate(group)}
        yield Block([range(len(group))], start, names, labels=dict(zip(group, group)))


class _Code:
    """The abbreviated code of a stream, by record. What reads an amount is written out wherever it is used."""

    def __init__(self, spec: Spec, known: Mapping[Node, Node]) -> None:
        self.spec, self.known, self.moving = spec, known, dict[Node, Node]()
        self.records: dict[str, list[str]] = {"PK": [], "DES": [], "ERROR": []}
        self.spare = (f"TERM{k}" for k in count(1))

    def number(self, compartment: str | None) -> int:
        return self.spec.compartments.index(compartment) + 1 if compartment else 0

    def read(self, text: str) -> Node:
        return substitute(parse(text, MODEL_FUNCTIONS | DISTRIBUTIONS), self.moving)

    def assign(self, record: str, target: str, value: Node) -> None:
        self.records[record] += [f"  {line}" for line in assignment(target, substitute(value, self.known), self.spare)]

    def add_flows(self, earlier_doses: int) -> bool:
        """Gives whether each flow is in proportion to its source, so that rate constants describe them."""
        constants = [self._constant(flow) for flow in self.spec.flows]
        if all(constants):
            ends = [f"K{self.number(flow.source)}T{self.number(flow.target)}" for flow in self.spec.flows]
            for key in dict.fromkeys(ends):
                own = [constant or ZERO for constant, end in zip(constants, ends) if end == key]
                self.assign("PK", key, build("+", *own) if own[1:] else own[0])
            return True
        routes = [node for flow in self.spec.flows if (node := self.read(flow.rate)).op == "transit"]
        arrivals = {route: self._arrival(route, earlier_doses) for route in routes}
        for compartment, slope in self.spec.slopes():
            self.assign("DES", f"DADT({self.number(compartment)})", substitute(self.read(slope), arrivals))
        return False

    def _constant(self, flow: MassFlow) -> Node | None:
        rate = self.read(flow.rate)
        if flow.source is None:
            return None
        others = set(leaves([derivative(rate, name(flow.source))], "name")) & set(self.spec.compartments)
        return None if others else substitute(rate, {name(flow.source): ONE}, build)

    def _arrival(self, route: Node, earlier_doses: int) -> Node:
        """Savic's input, summed over the doses that may still be on their way."""
        compartment, mtt, n = route.args
        self.assign("PK", f"F{self.number(compartment.value)}", ZERO)
        self.assign("PK", "KTR", Node("/", Node("+", n, ONE), mtt))
        lags = [self.read(value) for target, value, _ in self.spec.properties if target == f"lag({compartment.value})"]
        total = ZERO
        for k in range(1, earlier_doses + 1):
            since = Node("-", name("T"), name(f"TDOS{k}"))
            self.assign("DES", f"SINCE{k}", Node("-", since, lags[0]) if lags else since)
            given = {name("DOSE"): name(f"DOS{k}"), name("since"): name(f"SINCE{k}"), name("N"): n}
            self.assign("DES", f"INPUT{k}", substitute(parse(_SAVIC), given))
            total = build("+", total, name(f"INPUT{k}"))
        return total

    def add_response(self, censored: bool) -> None:
        (response, *others) = self.spec.responses
        node = parse(response.distribution, MODEL_FUNCTIONS | DISTRIBUTIONS)
        if others or node.op not in ("normal", "lognormal"):
            raise InputError("A control stream is written only for one normal or lognormal response.")
        for variable, value in self.moving.items():
            self.assign("ERROR", variable.value, value)
        mean, sd = node.args
        self.assign(
            "ERROR",
            "IPRED",
            substitute(parse("log(x) if x > 0 else 0"), {name("x"): mean}) if node.op == "lognormal" else mean,
        )
        self.assign("ERROR", "W", sd)
        lines = ["Y = IPRED + W*EPS(1)"]
        if censored:
            lines = ["IF (CENS.EQ.0) THEN", "  F_FLAG = 0", f"  {lines[0]}", "ELSE", "  F_FLAG = 1"]
            lines += ["  Y = PHI(CENS*(DV - IPRED)/W)", "ENDIF"]
        self.records["ERROR"] += [f"  {line}" for line in lines]
