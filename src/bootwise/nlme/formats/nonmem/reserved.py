"""The names through which code speaks to NONMEM, its functions, and the verbatim Fortran that is known to be harmless.

Any other name that code assigns is the user's own, and acts only through Y. Any other that it reads is refused.
"""

import re
from functools import cache

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import Node, name, substitute
from bootwise.expressions.parser import parse

_SAME = ("EXP", "LOG", "LOG10", "SQRT", "ABS", "SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN", "TANH")
_FORMULAS = {key: f"{key.lower()}(x)" for key in _SAME} | {
    "INT": "trunc(x)",
    "GAMLN": "lgamma(x)",
    "PHI": "erfc(-x / sqrt(2)) / 2",
    "MOD": "x - y * trunc(x / y)",
    "PEXP": "exp(min(x, 100))",
    "PLOG": "log(max(x, 2.8e-103))",
    "PLOG10": "log10(max(x, 2.8e-103))",
    "PSQRT": "sqrt(max(x, 0))",
    "PNP": "max(x, 2.8e-103)",
    "PZR": "2.8e-103 if abs(x) < 2.8e-103 else x",
    "PDZ": "1 / (2.8e-103 if abs(x) < 2.8e-103 else x)",
    "PHE": "min(x, 100)",
    "PNG": "max(x, 0)",
    "PTAN": "tan(x)",
    "PATAN": "atan(x)",
    "PASIN": "asin(max(-1, min(x, 1)) if abs(x) < 1 + 1e-8 else x)",
    "PACOS": "acos(max(-1, min(x, 1)) if abs(x) < 1 + 1e-8 else x)",
}
_ARGUMENTS = {key.lower(): range(1, 3) for key in (*_SAME, "trunc", "lgamma", "erfc", "min", "max")}
NAMES = (*_FORMULAS, "MIN", "MAX", "MIN1", "MAX1")
ITEMS = ("ID", "DV", "MDV", "TIME", "EVID", "AMT", "RATE", "SS", "II", "ADDL", "CMT", "PCMT")
_REFUSED = re.compile(
    r"(CORRL2|THSIMPR?|OMSIMP|SGSIMP|PASSRC|OBJI|DA_0|D2A_0|DD?CT(LO|UP))(\(.*)?|RPT(I|O|ON)|PRDFL|MDVI[123]|IERPRD|SKIP_"
)
_REFUSED_WITH_PREDPP = ("TSCALE", "XSCALE", "I_SS", "ISSMOD", "NEWBIO")
FOLLOWED = ("Y", "F", "F_FLAG", "CALLFL", "YLO", "YUP", "CTLO", "CTUP", "PRED_IGNORE_DATA", "MTDIFF")

_LIMIT = r"(MXSTP[0-9]{2}|MXSTEP|IMAX|METH|MITER|ISTFLG|INTFLG|IDUM[0-9])"
_HARMLESS = re.compile(
    rf"|FIRST|MAIN|LAST|(USE(PRDATA|PRCOM_INT),ONLY:|COMMON/PRCOMG/|INTEGER(\(.*\))?(::)?){_LIMIT}(,{_LIMIT})*"
    rf"|USEPRDATA|{_LIMIT}=[0-9.ED+*]+|(WRITE|OPEN|CLOSE)\([^=]*(=.*\))?|PRINT[*0-9][^=]*"
)
_DERIVATIVES = ("G", "H", "GG", "HH", "DAETA", "D2AETA", "THETA", "ETA", "EPS", "OMEGA", "SIGMA", "A", "COM")
"""The arrays that a verbatim line may read for a table. Anything else with brackets could be the user's routine."""


def called(function: str, args: list[Node], protect: bool = False) -> Node | None:
    """None if there is no such function. A D before its name, for double precision, changes nothing."""
    plain = function.removeprefix("D") if function[1:] in NAMES else function
    if plain in ("MIN", "MAX", "MIN1", "MAX1") and len(args) > 1:
        return build(plain[:3].lower(), *args)
    if plain in _FORMULAS and len(args) == (2 if plain == "MOD" else 1):
        return _applied(f"P{plain}" if protect and f"P{plain}" in _FORMULAS else plain, *args)
    return None


def protected(op: str, *args: Node) -> Node:
    """An operation under PROTECT. A whole power needs none, and so keeps the sign of its base."""
    if op == "/":
        return build(op, args[0], _applied("PZR", args[1]))
    if op == "^" and not (args[1].op == "number" and args[1].value % 1 == 0):
        return _applied("PEXP", build("*", args[1], _applied("PLOG", args[0])))
    return build(op, *args)


def _applied(function: str, *args: Node) -> Node:
    return substitute(_formula(function), dict(zip((name("x"), name("y")), args)), build)


@cache
def _formula(function: str) -> Node:
    return parse(_FORMULAS[function], _ARGUMENTS)


def refuse_assignment(key: str, place: str, predpp: bool) -> None:
    if _REFUSED.fullmatch(key) or predpp and key in _REFUSED_WITH_PREDPP:
        raise InputError(
            f"{place}: NONMEM's variable {key} is not supported, and it could change the likelihood. Write its effect "
            "out in the code or the data."
        )


def verbatim_target(text: str, place: str, record: str) -> str | None:
    """The user's variable that a verbatim line sets, as for a table, or None if it sets nothing that counts."""
    line = "" if re.match(r"[Cc*](\s|$)", text) else "".join(text.partition("!")[0].upper().split())
    if _HARMLESS.fullmatch(line):
        return None
    match = re.fullmatch(r"([A-Z]\w*|COM\([0-9]+\))=([^=]+)", line)
    arrays = re.findall(r"([A-Z]\w*)\(", match[2]) if match else []
    if (
        match is None
        or match[1] in (*FOLLOWED, *ITEMS, *_REFUSED_WITH_PREDPP, *_DERIVATIVES, "T")
        or _REFUSED.fullmatch(match[1])
        or re.fullmatch(r"[A-Z][0-9]{5,6}|MU_[0-9]+", match[1])  # NM-TRAN's own names for derivatives
        or not all(array in _DERIVATIVES or array in NAMES or array[1:] in NAMES for array in arrays)
    ):
        raise InputError(
            f"{place}: verbatim Fortran in ${record} is not supported, unless it sets the solver's step limit or "
            f"feeds a table. Write '{text.strip()[:40]}' as abbreviated code."
        )
    return match[1]
