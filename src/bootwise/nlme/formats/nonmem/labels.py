"""The comment beside an initial value, as a label and a unit."""

import re

_ONE_UNIT = (
    r"(?:[kdcmuµμnpf]|mc|micro|milli)?(?:g|l|m|mol|moles?|i?u|eq|s|lit(?:er|re)s?)|h|hrs?|hours?|mins?|minutes?|secs?"
    r"|d|days?|wks?|weeks?|months?|y|yrs?|years?|mmhg|bpm|msec|cells?|copies|kda|%|10(?:\^|\*\*|e)[0-9]+"
)
_POWER = rf"\(?(?:{_ONE_UNIT})(?:(?:\^|\*\*)?\(?-?[0-9](?:\.[0-9]+)?\)?|[²³]|⁻¹)?\)?"
_UNIT = re.compile(rf"(?:1? ?/ ?|per )?{_POWER}(?:(?: ?[/*·.] ?| per | )(?:[0-9.]+ ?)?{_POWER}){{0,4}}", re.IGNORECASE)
_BRACKETED = re.compile(r"\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\)")
_LONGEST = 200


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
