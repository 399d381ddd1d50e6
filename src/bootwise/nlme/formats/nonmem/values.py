"""$THETA, $OMEGA and $SIGMA, with the comment beside each value as its label and unit."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from bootwise.core.errors import InputError, located
from bootwise.nlme.formats.nonmem.stream import Record, StreamLine, abbreviated
from bootwise.nlme.model.definition import Block, Parameter
from bootwise.nlme.model.limits import MAX_EFFECTS, MAX_PARAMETERS

Splitting = Callable[[str], tuple[str | None, str | None]]
"""From a comment to a label and a unit."""
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[ED][+-]?[0-9]+)?"
_TOKEN = re.compile(
    rf"(?P<number>[+-]?(?:{NUMBER}|INF(?:INITY)?\b))|(?<=\))\s*X\s*(?P<times>[0-9]{{1,9}})"
    r"|(?P<skipped>NAMES?\s*\([^()]*\)|NUM\w*\s*=\s*[0-9]+|&)|(?P<name>[A-Z]\w*)\s*="
    r"|(?P<sized>BLO[CK]*|DIA[GONAL]*|SAME|VAL[UES]*)\s*\((?P<size>[^()]*)\)|(?P<word>[A-Z]+)|(?P<mark>\S)"
)
_WORDS = ["FIXED", "SD", "STANDARD", "VARIANCE", "CORRELATION", "COVARIANCE", "CHOLESKY", "SAME", "BLOCK", "DIAGONAL"]
_WORDS += ["VALUES", "ABORT", "NOABORT", "NOABORTFIRST"]
_ONE_UNIT = (
    r"(?:[kdcmuµμnpf]|mc|micro|milli)?(?:g|l|m|mol|moles?|i?u|eq|s|lit(?:er|re)s?)|h|hrs?|hours?|mins?|minutes?|secs?"
    r"|d|days?|wks?|weeks?|months?|y|yrs?|years?|mmhg|bpm|msec|cells?|copies|kda|%|10(?:\^|\*\*|e)[0-9]+"
)
_POWER = rf"\(?(?:{_ONE_UNIT})(?:(?:\^|\*\*)?\(?-?[0-9](?:\.[0-9]+)?\)?|[²³]|⁻¹)?\)?"
_UNIT = re.compile(rf"(?:1? ?/ ?|per )?{_POWER}(?:(?: ?[/*·.] ?| per | )(?:[0-9.]+ ?)?{_POWER}){{0,4}}", re.IGNORECASE)
_BRACKETED = re.compile(r"\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\)")
_LONGEST = 200


@dataclass
class _Values:
    """A value, or values in brackets, with the words that go with it. None is a value left out between commas."""

    line: StreamLine
    numbers: list[float | None] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    times: int = 1


def fortran_number(text: str) -> float:
    return float(text.upper().replace("D", "E"))


def label_and_unit(comment: str) -> tuple[str | None, str | None]:
    """From `CL ; L/h`, `CL (L/h)` or `[L/h] CL`. What is not a known unit, as in `CL (adults)`, stays in the label."""
    fields = [" ".join(field.split()) for field in comment[:_LONGEST].split(";") if field.strip()]
    if len(fields) > 1 and re.fullmatch(r"[0-9]+\.?", fields[0]):
        del fields[0]
    label, *others = fields or [""]
    unit = next(filter(_UNIT.fullmatch, map(_bare, others)), None)
    for match in _BRACKETED.finditer(label):
        before, inside, after = label[: match.start()], _bare(match[0]), label[match.end() :]
        is_argument = re.search(r"\w$", before) and len(inside) == 1 and inside not in "Lh"
        if unit is None and _UNIT.fullmatch(inside) and not is_argument and (before + after).strip():
            label, unit = " ".join(f"{before} {after}".split()), inside
    return label[:40] or None, unit


def psn_label(comment: str) -> tuple[str | None, None]:
    """As PsN has it: all before a second semicolon, with no space around a comma or inside a bracket."""
    return re.sub(
        r"\s*(,)\s*|\s+(\)|FIX)|(\()\s+", r"\1\2\3", comment[:_LONGEST].partition(";")[0]
    ).strip() or None, None


def _bare(text: str) -> str:
    match = _BRACKETED.fullmatch(text)
    return (match[1] or match[2] or "").strip() if match else text


def read_thetas(records: list[Record], split: Splitting = label_and_unit) -> list[Parameter]:
    parameters: list[Parameter] = []
    for group in (group for record in records for group in _named_groups(record)):
        given = [math.copysign(math.inf, n) if n is not None and abs(n) == 1e6 else n for n in group.numbers]
        with located(group.line.place):
            if not 1 <= len(given) <= 3 or len(parameters) + group.times > 10 * MAX_PARAMETERS:
                raise InputError("Write each THETA as a value, (lower, value) or (lower, value, upper).")
            lower, _, upper = [None, None, None] if len(given) == 1 else [*given, None][:3]
            lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
            start = group.numbers[min(len(given) - 1, 1)]
            for _ in range(group.times):
                name, first = f"THETA{len(parameters) + 1}", (lower + upper) / 2 if start is None else start
                label, unit = split(group.line.comment)
                parameters.append(Parameter(name, first, lower, upper, "FIXED" in group.words, unit, label))
    return parameters


def read_blocks(records: list[Record], split: Splitting = label_and_unit) -> list[Block]:
    blocks: list[Block] = []
    for record in records:
        groups, sized = _groups(record)
        words = set(sized).union(*(group.words for group in groups))
        with located(record.place):
            if "SAME" in words:
                _repeat_last(blocks, _whole(sized.get("SAME") or "1"), record.name)
            elif "BLOCK" in words:
                blocks.append(_block(record.name, _count(blocks), groups, sized, words, split))
            for group in groups if not words & {"SAME", "BLOCK"} else ():
                for value in group.numbers * min(group.times, 10 * MAX_EFFECTS):
                    alone = replace(group, numbers=[value], times=1)
                    blocks.append(_block(record.name, _count(blocks), [alone], {"BLOCK": "1"}, group.words, split))
    return blocks


def listed_names(record: Record) -> list[str]:
    """List the names that a record gives in an option such as NAMES(CL,V)."""
    match = re.search(r"\bNAMES?\s*\(([^()]*)\)", " ".join(line.code for line in record.lines).upper())
    return re.findall(r"\w+", match[1]) if match else []


def _named_groups(record: Record) -> list[_Values]:
    groups, names = _groups(record)[0], listed_names(record)
    if not names:
        return groups
    single = [replace(group, times=1) for group in groups for _ in range(min(group.times, 10 * MAX_PARAMETERS + 1))]
    return [replace(g, line=replace(g.line, comment=name)) for g, name in zip(single, names)] + single[len(names) :]


def _groups(record: Record) -> tuple[list[_Values], dict[str, str]]:
    """The groups, and the words that stand before them, with any text in their brackets."""
    groups: list[_Values] = []
    leading: dict[str, str] = {}
    inside, last, name = False, "", None
    for line, token in _tokens(record):
        word = abbreviated(token["word"] or token["sized"] or "", _WORDS)
        if token["mark"] == "(" and not inside or token["number"] and not inside:
            groups.append(_Values(replace(line, comment=name or line.comment), words=set() if groups else set(leading)))
        name = token["name"]
        if name:
            continue
        if token["number"]:
            groups[-1].numbers.append(fortran_number(token["number"]))
        elif word and groups and not token["sized"]:
            groups[-1].words.add(word)
        elif word:
            leading[word] = token["size"] or ""
        elif token["times"] and groups:
            groups[-1].times = int(token["times"])
        elif token["mark"] == ",":
            if inside and last in ",(":
                groups[-1].numbers.append(None)
        elif token["mark"] == "()"[inside]:
            inside = not inside
        else:
            raise InputError(
                f"{line.place}: cannot read '{token[0]}' in ${record.name}. Put comments after a semicolon."
            )
        last = token[0]
    if inside:
        raise InputError(f"{groups[-1].line.place}: a bracket in ${record.name} is not closed. Close it.")
    return groups, leading


def _tokens(record: Record) -> Iterator[tuple[StreamLine, re.Match[str]]]:
    return (
        (line, token) for line in record.lines for token in _TOKEN.finditer(line.code.upper()) if not token["skipped"]
    )


def _block(
    kind: str, first: int, groups: list[_Values], sized: dict[str, str], words: set[str], split: Splitting
) -> Block:
    size = _whole(sized.get("BLOCK", ""))
    if first + size > 10 * MAX_EFFECTS:
        raise InputError(f"${kind} has too many random effects. The limit is {MAX_EFFECTS}.")
    places = [(i, j) for i in range(size) for j in range(i + 1)]
    listed = [(n, group.line) for group in groups for n in group.numbers * min(group.times, len(places) + 1)]
    values = [number for number, _ in listed]
    if "VALUES" in sized and len(pair := re.findall(rf"[+-]?{NUMBER}", sized["VALUES"])) == 2:
        values = [fortran_number(pair[i != j]) for i, j in places]
    if len(values) != len(places) or not all(value is not None and abs(value) < 1e100 for value in values):
        raise InputError(f"${kind} BLOCK({size}) needs {len(places)} finite values, its lower triangle. Correct them.")
    matrix = np.zeros((size, size))
    matrix[tuple(zip(*places))] = values
    start, fixed = _covariance(matrix, words), "FIXED" in words or not matrix.any()
    names = {(i, j): f"{kind}({first + i + 1},{first + j + 1})" for i, j in places if start[i, j] or i == j}
    ends = {(line.number, line.comment): at for at, (_, line) in zip(places, listed)}
    labels = {names[at]: text for (_, comment), at in ends.items() if at in names and (text := split(comment)[0])}
    block = Block([range(first, first + size)], start, names, fixed, labels=labels)
    if any(block.factor()[at] for at in places if at not in names) and not fixed:
        raise InputError(f"The zeros in this ${kind} block do not form a band. Reorder its effects, or fill them in.")
    return block


def _covariance(lower: np.ndarray, words: set[str]) -> np.ndarray:
    if "CHOLESKY" in words:
        return np.asarray(lower @ lower.T)
    variances = np.diag(lower) ** (2 if words & {"SD", "STANDARD"} else 1)
    spreads, below = np.sqrt(np.abs(variances)), np.tril(lower, -1)
    below = below * np.outer(spreads, spreads) if "CORRELATION" in words else below
    return np.asarray(below + below.T + np.diag(variances))


def _repeat_last(blocks: list[Block], times: int, kind: str) -> None:
    if not blocks or _count(blocks) + times * len(blocks[-1].start) > 10 * MAX_EFFECTS:
        raise InputError(f"SAME needs a ${kind} block before it, and at most {MAX_EFFECTS} effects in all. Correct it.")
    for _ in range(times):
        copy = range(_count(blocks), _count(blocks) + len(blocks[-1].start))
        blocks[-1] = replace(blocks[-1], effects=[*blocks[-1].effects, copy])


def _count(blocks: list[Block]) -> int:
    return blocks[-1].effects[-1][-1] + 1 if blocks else 0


def _whole(text: str) -> int:
    if not re.fullmatch(r"\s*0*[1-9][0-9]{0,5}\s*", text):
        raise InputError(f"'{text}' is not a size. Write one as in BLOCK(2).")
    return int(text)
