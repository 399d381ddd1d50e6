"""$PRIOR NWPRI: which of a stream's values are the model's own, and the prior that the others describe.

The prior's values follow the model's in $THETA, $OMEGA and $SIGMA, and counts such as NTHETA say where they begin.
Or they have records of their own, such as $THETAP, which NM-TRAN appends to those in a fixed order.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError, located
from bootwise.nlme.formats.nonmem.stream import PRIOR_VALUES, Stream
from bootwise.nlme.formats.nonmem.values import Splitting, label_and_unit, read_blocks, read_thetas
from bootwise.nlme.model.definition import Block, Parameter
from bootwise.nlme.model.priors import NormalPrior, Prior, WishartPrior, rows_of

_COUNTS = ("NTHETA", "NETA", "NEPS", "NTHP", "NETP", "NEPP", "NPEXP")
_HARMLESS = ("PLEV", "ITYP", "NSAM", "ISS", "ICMAX", "DISPLAY", "CNT")
"""These only tune NONMEM's simulation from the prior, or its output."""


@dataclass(frozen=True)
class OwnValues:
    """The values that belong to the model itself."""

    thetas: list[Parameter]
    omega: list[Block]
    sigma: list[Block]

    @classmethod
    def read(cls, stream: Stream, split: Splitting = label_and_unit) -> "OwnValues":
        thetas = read_thetas(stream.all("THETA"), split)
        omega, sigma = (read_blocks(stream.all(kind), split) for kind in ("OMEGA", "SIGMA"))
        counts = _counts(stream)
        if not counts:
            return cls(thetas, omega, sigma)
        with located(stream.all("PRIOR")[0].place):
            if counts.get("NTHETA", 0) > len(thetas):
                raise InputError(f"NTHETA is {counts['NTHETA']}, but $THETA has {len(thetas)} values. Correct it.")
            return cls(
                thetas[: counts.get("NTHETA")],
                _leading(omega, counts.get("NETA", _size(omega)), "NETA"),
                _leading(sigma, counts.get("NEPS") or _size(sigma), "NEPS"),
            )


def read_priors(stream: Stream, own: OwnValues) -> list[Prior]:
    """A normal prior on the first THETAs, and an inverse Wishart on each of the first blocks of OMEGA and SIGMA."""
    if not stream.all("PRIOR"):
        return []
    counts = _counts(stream)
    named = {kind: read_blocks(stream.all(kind)) for kind in ("THETAPV", "OMEGAP", "SIGMAP")}
    means, *freedoms = (read_thetas(stream.all(kind)) for kind in ("THETAP", "OMEGAPD", "SIGMAPD"))
    numbers = [*read_thetas(stream.all("THETA"))[len(own.thetas) :], *means, *freedoms[0], *freedoms[1]]
    omega = [*read_blocks(stream.all("OMEGA"))[len(own.omega) :], *named["THETAPV"], *named["OMEGAP"]]
    sigma = [*read_blocks(stream.all("SIGMA"))[len(own.sigma) :], *named["SIGMAP"]]
    thetas, etas = counts.get("NTHP", len(means)), counts.get("NETP", _size(named["OMEGAP"]))
    errors = counts.get("NEPP", _size(named["SIGMAP"]))
    with located(stream.all("PRIOR")[0].place):
        if not thetas + etas + errors:
            raise InputError("$PRIOR is on nothing. Give NTHP or NETP, or records such as $THETAP.")
        if thetas > len(own.thetas):
            raise InputError(f"The prior is on {thetas} THETAs, but the model has {len(own.thetas)}. Correct NTHP.")
        blocks = _leading(own.omega, etas, "NETP"), _leading(own.sigma, errors, "NEPP")
        sets = len(blocks[0]) + len(blocks[1])
        for given, needed, what in (
            (len(numbers), thetas + sets, f"values: {thetas} means, then degrees of freedom for {sets} blocks"),
            (_size(omega), thetas + etas, f"rows of OMEGA: {thetas} for the THETAs' variances, then {etas} of modes"),
            (_size(sigma), errors, "rows of SIGMA"),
        ):
            if given != needed:
                raise InputError(
                    f"The prior needs {needed} {what}. The stream has {given} beyond the model's own. Correct the "
                    "counts in $PRIOR, or the values."
                )
        if not all(p.fixed or p.lower == p.upper for p in numbers) or not all(b.fixed for b in (*omega, *sigma)):
            raise InputError("A value of the prior is not fixed. Add FIX to each, or correct the counts in $PRIOR.")
        values, matrix = [p.start for p in numbers], _matrix(omega)
        freedom = iter(values[thetas:])
        return [
            *_normal(own.thetas[:thetas], values[:thetas], matrix[:thetas, :thetas]),
            *_wisharts(blocks[0], matrix[thetas:, thetas:], freedom),
            *_wisharts(blocks[1], _matrix(sigma), freedom),
        ]


def _counts(stream: Stream) -> dict[str, int]:
    records = stream.all("PRIOR")
    if not records and (strays := [record for record in stream.records if record.name in PRIOR_VALUES]):
        raise InputError(f"{strays[0].place}: ${strays[0].name} needs a $PRIOR NWPRI record. Add one, or remove this.")
    counts, options = {}, list(stream.joined("PRIOR").options())
    for option in options:
        if option.key == "TNPRI":
            raise option.refuse("PRIOR", "Write the earlier estimates and their covariance as an NWPRI prior.")
    for option in options:
        if (option.value or "").startswith("("):
            if not re.fullmatch(r"(?i)\(\s*EST\w*\s*\)", option.value or ""):
                raise InputError(f"{option.place}: the condition {option.value} in $PRIOR is not supported. Remove it.")
        elif option.key in _COUNTS and re.fullmatch(r"[0-9]{1,6}", option.value or ""):
            counts[option.key] = int(option.value or "")
        elif option.key not in ("NWPRI", *_HARMLESS):
            raise option.refuse("PRIOR", "Write counts as in NTHETA=3, and remove anything else.")
        if option.key == "NPEXP" and counts.get("NPEXP", 0) > 1:
            raise option.refuse("PRIOR", "Combine the earlier studies into one prior, with NPEXP=1.")
    if records and [option.key for option in options].count("NWPRI") != 1:
        raise InputError(f"{records[0].place}: $PRIOR must name NWPRI, and only once. Correct it.")
    return counts


def _size(blocks: Sequence[Block]) -> int:
    return sum(len(copy) for block in blocks for copy in block.effects)


def _leading(blocks: list[Block], size: int, count: str) -> list[Block]:
    """The blocks that hold the first `size` effects."""
    leading = [block for block in blocks if block.effects[0][0] < size]
    if _size(leading) != size:
        raise InputError(f"{count} is {size}, but no block of variances ends at that row. Correct it.")
    return leading


def _matrix(blocks: Sequence[Block]) -> np.ndarray:
    matrix, first = np.zeros((_size(blocks),) * 2), 0
    for block in blocks:
        for copy in block.effects:
            matrix[first : first + len(copy), first : first + len(copy)] = block.start
            first += len(copy)
    return matrix


def _is_definite(matrix: np.ndarray) -> bool:
    spreads = np.sqrt(np.diag(matrix))
    return bool(spreads.all() and np.linalg.eigvalsh(matrix / np.outer(spreads, spreads))[0] > 1e-12)


def _normal(thetas: Sequence[Parameter], means: Sequence[float], covariance: np.ndarray) -> Iterator[NormalPrior]:
    """A fixed THETA may have a variance of zero, and then has no prior even if it is freed."""
    kept = [p.name for p, variance in zip(thetas, np.diag(covariance)) if variance or not p.fixed]
    if prior := NormalPrior(tuple(p.name for p in thetas), tuple(means), rows_of(covariance)).among(kept):
        if not _is_definite(np.array(prior.covariance)):
            raise InputError("The prior's covariance of the THETAs is singular. Fix a THETA that is known exactly.")
        yield prior


def _wisharts(blocks: Sequence[Block], modes: np.ndarray, freedoms: Iterator[float]) -> Iterator[WishartPrior]:
    """Blocks that are the SAME have one prior between them."""
    for block, freedom in zip(blocks, freedoms):
        mode, name = modes[np.ix_(block.effects[0], block.effects[0])], block.names[0, 0]
        if freedom in (0, -len(mode) - 1):  # NONMEM's way to ask for a flat prior.
            continue
        if freedom > 0 and _is_definite(mode):
            yield WishartPrior(tuple((*at, entry) for at, entry in block.names.items()), rows_of(mode), freedom)
        elif not block.fixed:
            raise InputError(
                f"The prior on {name} needs positive degrees of freedom and a mode that is not singular. Correct it."
            )
