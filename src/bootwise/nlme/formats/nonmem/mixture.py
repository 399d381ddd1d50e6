"""$MIX: how many subpopulations there are, and the share of each."""

from collections.abc import Mapping

from bootwise.core.errors import InputError
from bootwise.expressions.nodes import Node, leaves, name, substitute, walk
from bootwise.nlme.data.records import AT_FIRST
from bootwise.nlme.formats.nonmem.code import Code, numbered
from bootwise.nlme.formats.nonmem.fortran import statements
from bootwise.nlme.formats.nonmem.passes import refuse_unfollowed
from bootwise.nlme.formats.nonmem.stream import Stream
from bootwise.nlme.model.definition import SUBPOPULATION, Model
from bootwise.nlme.model.limits import MAX_SUBPOPULATIONS

_LIKELIEST = Node("trunc", SUBPOPULATION)
"""MIXEST. Tables are computed in each subject's likeliest subpopulation, so there it is MIXNUM."""


def read_shares(stream: Stream, given: dict[str, Node], replacements: dict[str, str]) -> list[Node]:
    """The shares, which read the data as they are on each subject's first record. There are none without $MIX."""
    if not stream.all("MIX"):
        return []
    record, code = stream.joined("MIX"), Code(dict(given))
    code.run(list(statements(record, replacements)))
    refuse_unfollowed(code, ())
    count = code.variables.get("NSPOP")
    if count is None or count.op != "number" or count.value not in range(1, MAX_SUBPOPULATIONS + 1):
        raise InputError(f"{record.place}: $MIX must set NSPOP to one whole number, from 1 to {MAX_SUBPOPULATIONS}.")
    keys = [f"P({k + 1})" for k in range(int(count.value))]
    if lacking := [key for key in keys if key not in code.variables]:
        raise InputError(f"{record.place}: $MIX never assigns {lacking[0]}. Assign it.")
    found = [code.variables[key] for key in keys]
    for node in walk(found):
        if not node.args and node.op not in ("number", "theta", "name"):
            raise InputError(
                f"{record.place}: in $MIX, {node.value if isinstance(node.value, str) else 'an ETA or EPS'} is not "
                "supported. Give each share in every case, from THETAs and data items alone."
            )
    firsts = {name(column): name(AT_FIRST + column) for column in leaves(found, "name")}
    return [substitute(node, firsts) for node in found]


def mixture_names(shares: list[Node]) -> Mapping[str, Node]:
    """What the other records may read of the mixture."""
    return {"MIXNUM": SUBPOPULATION, "MIXEST": _LIKELIEST, **numbered("MIXP", shares)} if shares else {}


def refuse_likeliest(model: Model, stream: Stream) -> None:
    if _LIKELIEST in walk(model.roots()):
        raise InputError(f"{stream.source}: MIXEST is not supported where it affects Y. Use MIXNUM.")
