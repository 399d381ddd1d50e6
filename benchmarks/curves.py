"""Time replicates of a four-parameter logistic on 50 points, beside a warm-started curve_fit loop, on one core."""

import numpy as np
from measuring import markdown, seconds
from scipy.optimize import curve_fit

import bootwise as bw

REPLICATES = 1999


def logistic(x: np.ndarray, bottom: float, top: float, middle: float, slope: float) -> np.ndarray:
    return bottom + (top - bottom) / (1 + np.exp(-slope * (x - middle)))


def table() -> str:
    """Ours includes the jackknife and the intervals."""
    rng = np.random.default_rng(1)
    x = np.linspace(-4, 4, 50)
    y = logistic(x, 5, 95, 0.3, 1.5) + rng.normal(0, 5, 50)
    curve = bw.Curve("y ~ bottom + (top - bottom) / (1 + exp(-slope * (x - middle)))")

    def loop() -> None:
        best = curve_fit(logistic, x, y, [0, 100, 0, 1])[0]
        for drawn in rng.integers(0, 50, (REPLICATES, 50)):
            curve_fit(logistic, x[drawn], y[drawn], best)

    def run(replicates: int) -> object:
        return bw.bootstrap({"x": x, "y": y}, curve, replicates=replicates, workers=1).table()

    once, whole, theirs = seconds(lambda: run(0), lambda: run(REPLICATES), loop, rounds=8)
    cases = {"1,999 refits": whole - once, "The same, with the search for starting values": whole}
    rows = [
        [name, f"{1000 * ours:.0f}", f"{1000 * theirs:.0f}", f"{theirs / ours:.0f}"] for name, ours in cases.items()
    ]
    return markdown(["Four-parameter logistic", "bootwise, ms", "curve_fit, ms", "Ratio"], rows)


if __name__ == "__main__":
    print(table())
