"""The polynomial of degree five that has a curve's value and slope at a step's start, middle and end.

Its argument u runs from -1 to 1 over the step, and its coefficients rise in power. The two highest are what a cubic
through the ends would miss, so they overstate its own error.
"""

from bootwise.compiled.kernels import inlined, kernel
from bootwise.compiled.matrices import fill
from bootwise.compiled.structs import Floats

_ROOT_TOLERANCE = 1e-10


@inlined
def fit_quintic(values: Floats, slopes: Floats, half: float, c: Floats) -> None:
    """Fill the coefficients c. `half` is half the step's length."""
    first, last = slopes[0] * half, slopes[2] * half
    c[0], c[1] = values[1], slopes[1] * half
    even, odd = (values[2] + values[0]) / 2 - c[0], (values[2] - values[0]) / 2 - c[1]
    c[4], c[5] = (last - first) / 4 - even, ((last + first) / 2 - c[1] - 3 * odd) / 2
    c[2], c[3] = even - c[4], odd - c[5]


@kernel
def fit_line(values: Floats, c: Floats) -> None:
    """Join the ends alone, for a very short step that holds a jump."""
    fill(c, 0.0)
    c[0], c[1] = (values[2] + values[0]) / 2, (values[2] - values[0]) / 2


@inlined
def mean_of(c: Floats) -> float:
    return c[0] + c[2] / 3 + c[4] / 5


@inlined
def height(c: Floats, u: float) -> float:
    return c[0] + u * (c[1] + u * (c[2] + u * (c[3] + u * (c[4] + u * c[5]))))


@inlined
def _slope(c: Floats, u: float) -> float:
    return c[1] + u * (2 * c[2] + u * (3 * c[3] + u * (4 * c[4] + u * 5 * c[5])))


@inlined
def _curvature(c: Floats, u: float) -> float:
    return 2 * c[2] + u * (6 * c[3] + u * (12 * c[4] + u * 20 * c[5]))


@inlined
def turn_within(c: Floats, start: float, end: float) -> float:
    """Give where the polynomial turns between these points, or `end` if it does not."""
    rising = _slope(c, start) > 0
    return end if rising == (_slope(c, end) > 0) else _root(c, True, 0.0, start, end, rising)


@inlined
def length_above(c: Floats, level: float, start: float, end: float) -> float:
    """Measure the part of a stretch, with no turn in it, that lies above a level."""
    begins, ends = height(c, start) > level, height(c, end) > level
    if begins == ends:
        return (end - start) * begins
    crossing = _root(c, False, level, start, end, begins)
    return crossing - start if begins else end - crossing


@kernel
def _root(c: Floats, of_slope: bool, level: float, low: float, high: float, above_at_low: bool) -> float:
    """Find where the polynomial or its slope crosses a level, by Newton's method within a bracket."""
    u = (low + high) / 2
    for _ in range(60):
        gap = (_slope(c, u) if of_slope else height(c, u)) - level
        low, high = (u, high) if (gap > 0) == above_at_low else (low, u)
        step = gap / (_curvature(c, u) if of_slope else _slope(c, u))
        if abs(step) < _ROOT_TOLERANCE or high - low < _ROOT_TOLERANCE:
            break
        u = u - step if low < u - step < high else (low + high) / 2
    return u
