"""A control stream with other values, data or method, or with covariate relations. The rest of its text stays."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from bootwise.core.errors import InputError
from bootwise.expressions.nodes import ZERO, Node, name
from bootwise.expressions.parser import parse
from bootwise.nlme.data.relations import Relation
from bootwise.nlme.formats.nonmem.abbreviations import named_values
from bootwise.nlme.formats.nonmem.control import ControlStream
from bootwise.nlme.formats.nonmem.fortran import assignment, closing, statements
from bootwise.nlme.formats.nonmem.stream import MAX_LENGTH, Record, Stream, StreamLine, stream_lines
from bootwise.nlme.formats.nonmem.values import read_blocks, read_thetas
from bootwise.nlme.formats.placement import Assignment, places
from bootwise.nlme.model.definition import Block, Model, Parameter
from bootwise.tables.files import InputFile

_ARRAYS = {"THETA": ("THETA(",), "OMEGA": ("ETA(",), "SIGMA": ("EPS(", "ERR(")}
_CODE = ("PRED", "PK", "DES", "ERROR")
_LONGEST_NAME = 20


def stream_text(file: InputFile, written: Model, edited: Model) -> str:
    """Records of a kind in which any value changed are written anew, each value where it stood and with its comment."""
    before, after = _records(written), _records(edited)
    changed = [kind for kind in after if after[kind] != before[kind]]
    stream, lines = Stream.read(file), [[line] for line in stream_lines(file)]
    for kind in changed:
        for number, new in _rewritten(stream, kind, edited).items():
            lines[number - 1] = new
    arrays = tuple(array for kind in changed for array in _ARRAYS[kind])
    names = [f"$ABBREVIATED REPLACE {a}={b}" for a, b in named_values(stream).items() if a.startswith(arrays)]
    code = next(record for record in stream.records if record.name in ("SUBROUTINES", "PK", "PRED"))
    lines[code.lines[0].number - 1][:0] = names
    return "\n".join(line for own in lines for line in own)


def stream_with_estimation(file: InputFile, record: str) -> str:
    """The stream with this one $ESTIMATION record. Those that it had become comments."""
    stream, lines = Stream.read(file), stream_lines(file)
    old = [line for line in stream.joined("ESTIMATION").lines if lines[line.number - 1].partition(";")[0].strip()]
    for line in old:
        lines[line.number - 1] = f"; {lines[line.number - 1]}"
    before = [own for own in stream.records if own.name not in ("COVARIANCE", "TABLE", "SCATTERPLOT")]
    lines.insert((old or before[-1].lines)[-1].number, record)
    return "\n".join(lines)


def _records(model: Model) -> dict[str, list[str]]:
    return {
        "THETA": list(map(theta_record, model.parameters)),
        "OMEGA": [line for block in model.omega for line in block_record("OMEGA", block)],
        "SIGMA": [line for block in model.sigma for line in block_record("SIGMA", block)],
    }


def _rewritten(stream: Stream, kind: str, edited: Model) -> dict[int, list[str]]:
    """What takes the place of each line of these records that is more than a comment. A prior's values stay."""
    records = stream.all(kind)
    old = {str(line.number): line for r in records for line in r.lines if line.code.strip() or line is r.lines[0]}
    # Read with each line's number as its comment, a value's label says where it stood, unless the value has a name.
    numbered = [Record(kind, [replace(line, comment=str(line.number)) for line in r.lines]) for r in records]
    parts: list[tuple[list[str], list[str]]] = []
    if kind == "THETA":
        thetas = [*edited.parameters, *read_thetas(records)[len(edited.parameters) :]]
        for p, source in zip(thetas, read_thetas(numbered, _as_it_is)):
            line = old.get(source.label or "")
            parts.append(
                ([source.label or ""], [theta_record(replace(p, label=line.comment, unit=None) if line else p)])
            )
    else:
        own = edited.omega if kind == "OMEGA" else edited.sigma
        for block, read in zip([*own, *read_blocks(records)[len(own) :]], read_blocks(numbered, _as_it_is)):
            comments = {name: old[at].comment for name, at in read.labels.items() if at in old}
            parts.append(
                ([*read.labels.values()], block_record(kind, replace(block, labels={**block.labels, **comments})))
            )
    used = {at for sources, _ in parts for at in sources}
    new = {line.number: ([f"; {line.comment}"] if line.comment and at not in used else []) for at, line in old.items()}
    number = min(new)
    for sources, text in parts:
        number = next((old[at].number for at in sources if at in old), number)
        new[number] += text
    return new


def room_for_thetas(lines: list[str], stream: Stream, own: int, added: int) -> int:
    """The line after which new THETAs follow the model's `own`. Any NTHETA in `lines` is raised to count them."""
    for line in stream.joined("PRIOR").lines:
        lines[line.number - 1] = re.sub(r"(?i)\b(NTHETA\s*=\s*)[0-9]+", rf"\g<1>{own + added}", lines[line.number - 1])
    last = (stream.all("THETA") or stream.all("INPUT"))[-1]
    if len(read_thetas(stream.all("THETA"))) == own:
        return max(line.number for line in last.lines if line.code.strip() or line is last.lines[0])
    earlier: list[StreamLine] = []
    for line in stream.joined("THETA").lines:
        earlier.append(line)
        closed = sum(each.code.count("(") - each.code.count(")") for each in earlier) == 0
        if closed and len(read_thetas([Record("THETA", earlier)])) == own:
            return line.number
    raise InputError(
        f"{stream.source}: THETA({own}) shares a line with the prior's values, and new THETAs must come between "
        "them. Begin the prior's values on a new line."
    )


def _as_it_is(comment: str) -> tuple[str, None]:
    return comment, None


def theta_record(p: Parameter) -> str:
    bounded = [p.lower, p.start, p.upper][: 2 + math.isfinite(p.upper)]
    plain = p.fixed or math.isinf(p.lower) and math.isinf(p.upper)
    value = _number(p.start) if plain else f"({', '.join(map(_number, bounded))})"
    return f"$THETA {value}{' FIX' if p.fixed else ''}{_comment(p.label)}{_comment(p.unit)}"


def block_record(kind: str, block: Block) -> list[str]:
    size, fixed = len(block.start), " FIX" if block.fixed else ""
    values = [
        _number(block.start[i, j]) + _comment(block.labels.get(block.names.get((i, j), "")))
        for i, j in zip(*(indices.tolist() for indices in np.tril_indices(size)))
    ]
    if size == len(block.effects) == 1:
        return [f"${kind} " + re.sub(r"^\S+", rf"\g<0>{fixed}", values[0])]
    copies = [f"${kind} BLOCK({size}) SAME"] * (len(block.effects) - 1)
    return [f"${kind} BLOCK({size}){fixed}", *(f"  {value}" for value in values), *copies]


def _number(value: float) -> str:
    return repr(float(value)).upper()


def _comment(label: str | None) -> str:
    return f" ; {label}" if label else ""


def assignments(stream: ControlStream) -> list[Assignment]:
    """In the order in which they run, with lines counted from 1."""
    records = (stream.tabled.stream.joined(kind) for kind in _CODE)
    return [step for record in records for step in _assignments(record, stream.replacements)]


def related_stream(
    file: InputFile,
    stream: ControlStream,
    relations: Sequence[Relation],
    formula: Callable[[Relation, Sequence[str]], str],
) -> tuple[str, dict[str, str]]:
    """The text, and the THETA that each new parameter is. `formula` gives a factor in the model file's language."""
    lines, records, code = stream_lines(file), stream.tabled.stream, assignments(stream)
    taken = set(re.findall(r"\w+", "\n".join(line.partition(";")[0] for line in lines).upper()))
    parameters = [parameter for relation in relations for parameter in relation.parameters]
    numbers = {p.name: i for i, p in enumerate(parameters, len(stream.model.parameters) + 1)}
    before: dict[int, list[str]] = defaultdict(list)
    after: dict[int, list[str]] = defaultdict(list)
    for relation in relations:
        if any(step.target == relation.column for step in code):
            raise InputError(f"The code assigns {relation.column}, which is also a column. Rename one of them.")
        stem = re.sub(r"\W", "", f"{relation.variable}_BY_{relation.column}")[: _LONGEST_NAME - 2]
        spare = _unused(stem, taken)
        factor = next(spare)
        first = next(step for step in code if step.target == relation.target).span[0]
        thetas = [f"THETA({numbers[p.name]})" for p in relation.parameters]
        before[first] += [
            _indent(lines[first - 1]) + line for line in assignment(factor, parse(formula(relation, thetas)), spare)
        ]
        for last, guard in places(relation.target, code):
            value = relation.applied(relation.target, factor, "*")
            after[last].append(f"{_indent(lines[last - 1])}{guard}{relation.target} = {value}")
        if relation.column not in stream.data.items:
            _undrop(lines, records, relation.column)
    last = room_for_thetas(lines, records, len(stream.model.parameters), len(parameters))
    after[last] += [theta_record(replace(p, label=p.name)) for p in parameters]
    written: list[str] = []
    for number, line in enumerate(lines, 1):
        if before[number] and (head := re.match(r"\s*\$[A-Za-z]+", line)):
            written, line = [*written, head[0]], line[head.end() :]
        written += [*before[number], line, *after[number]]
    return "\n".join(written), {own: f"THETA{i}" for own, i in numbers.items()}


def stream_with_data(file: InputFile, stream: ControlStream, path: str) -> str:
    if re.search(r"[;\"\n]", path):
        raise InputError(f"$DATA cannot name '{path}'. Rename the file, with no semicolon or quotation mark.")
    lines = stream_lines(file)
    line = next(line for line in stream.tabled.stream.joined("DATA").lines if line.code.strip())
    quoted = path if re.fullmatch(r"[\w./-]+", path) else f'"{path}"'
    named = r"""^(\s*(?:\$[A-Za-z]+)?\s*)(?:"[^"]*"|'[^']*'|[^\s,;]+)"""
    lines[line.number - 1] = re.sub(named, lambda match: match[1] + quoted, lines[line.number - 1])
    return "\n".join(lines)


def _unused(stem: str, taken: set[str]) -> Iterator[str]:
    for word in (f"{stem}{k if k > 1 else ''}" for k in count(1)):
        if word not in taken:
            taken.add(word)
            yield word


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _undrop(lines: list[str], stream: Stream, column: str) -> None:
    word = re.escape(column)
    dropped = re.compile(rf"\b(?:{word}\s*=\s*(?:DROP|SKIP)|(?:DROP|SKIP)\s*=\s*{word})\b", re.IGNORECASE)
    for line in stream.joined("INPUT").lines:
        if dropped.search(line.code):
            lines[line.number - 1] = dropped.sub(column, lines[line.number - 1], count=1)
            return


def _assignments(record: Record, replacements: dict[str, str]) -> list[Assignment]:
    extents, found = _extents(record), list[Assignment]()
    opened: list[tuple[list[Node], set[str], list[set[str]]]] = []
    """For each open IF: its tests so far, what was settled before it, and what each finished branch settled."""
    settled, outermost, top, guard = set[str](), 0, 0, ""
    for s in statements(record, replacements):
        first, last = extents.get(s.place, (0, 0))
        if not opened:
            outermost, top = len(found), first
        if s.kind in ("if", "while"):
            opened.append(([s.value or ZERO], set(settled), []))
            end = closing(s.text, s.text.index("("))
            guard = f"{s.text[:end]} " if s.text[end:].strip() not in ("THEN", "") else ""
        elif s.kind in ("else", "elseif"):
            tests, earlier, branches = opened[-1]
            tests.append(s.value or ZERO)
            branches.append(settled)
            settled = set(earlier)
        elif s.kind == "end":
            tests, earlier, branches = opened.pop()
            has_else = len(tests) > 1 and tests[-1] is ZERO
            settled, guard = settled.intersection(*branches) if has_else else earlier, ""
        elif s.kind == "assign" and s.target is not None and s.value is not None:
            target = s.target.value if s.target.op == "name" else ""
            settled.add(target)
            around = tuple(test for tests, _, _ in opened for test in tests)
            found.append(Assignment(target, s.value, last, (top, last), around, guard))
        if not opened:
            found[outermost:] = [replace(a, span=(top, last), settles=a.target in settled) for a in found[outermost:]]
    # NONMEM itself reads what a record has assigned, before the next record runs.
    return [*found, Assignment("", Node("reads", *(name(a.target) for a in found)), MAX_LENGTH, (0, 0))]


def _extents(record: Record) -> dict[str, tuple[int, int]]:
    """By the place of a statement, its first line and the last that continues it."""
    extents, first = {}, None
    for line in record.lines:
        if code := line.code.strip():
            first = first or line
            extents[first.place] = first.number, line.number
            first = first if code.endswith("&") else None
    return extents
