"""What a kernel can do with a jet, a value with its exact derivatives, beside + - * and /."""

import math
from typing import Any

from bootwise.compiled.kernels import intrinsic, kernel

Jet = Any
"""Annotates a jet inside a kernel."""

constant = intrinsic("constant")
"""constant(number): a jet with no derivatives."""
value = intrinsic("value")
"""value(x): the value of a jet, without its derivatives."""
partial = intrinsic("partial")
"""partial(row, direction): the derivative in one direction, counted from 0 along a row of jets."""
seeded = intrinsic("seeded")
"""seeded(number, direction): a variable whose derivative is 1 in one direction, or a constant if no jet has it."""
revalued = intrinsic("revalued")
"""revalued(x, number, dropped): the jet x with another value, and with zero for its first `dropped` derivatives."""
chain = intrinsic("chain")
"""chain(x, result, slope): the jet of f(x) by the chain rule, from the result and the slope of f at the value of x."""
is_zero = intrinsic("is_zero")
"""is_zero(x): whether the value and every derivative are zero."""
squared = intrinsic("squared")
"""squared(x): the square of each number in the jet x, apart from the others."""
largest = intrinsic("largest")
"""largest(x, scales): the largest absolute number in the jet x, each times its counterpart in `scales`."""


@kernel
def exp(x: Jet) -> Jet:
    result = math.exp(value(x))
    return chain(x, result, result)


@kernel
def sqrt(x: Jet) -> Jet:
    root = math.sqrt(value(x))
    return chain(x, root, 0.5 / root)
