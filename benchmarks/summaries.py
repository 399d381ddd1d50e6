"""Time statistics beside SciPy and foostrap (pip install foostrap), with BCa and B = 9,999 on one core.

SciPy needs about 13 GB for the CCC.
"""

from collections.abc import Callable
from functools import partial

import numba
import numpy as np
import pandas as pd
from measuring import markdown, seconds
from scipy import stats

import bootwise as bw

RNG = np.random.default_rng(1)
VALUES = RNG.lognormal(size=10_000)
FIRST = RNG.normal(size=(1000, 40))
SECOND = FIRST + RNG.normal(0, 0.5, FIRST.shape)
LONG = pd.DataFrame(np.hstack([FIRST, SECOND]).T).assign(subject=np.tile(range(40), 2), visit=np.repeat([1, 2], 40))


def ours(data: object, statistic: object, **options: object) -> Callable[[], object]:
    return lambda: bw.bootstrap(data, statistic, replicates=9999, interval="bca", seed=1, workers=1, **options).table()


def scipys(data: tuple[np.ndarray, ...], statistic: Callable[..., object], **options: object) -> Callable[[], object]:
    return lambda: stats.bootstrap(data, statistic, n_resamples=9999, rng=1, **options)


def ccc(x: np.ndarray, y: np.ndarray, axis: int = -1) -> np.ndarray:
    mx, my = x.mean(axis, keepdims=True), y.mean(axis, keepdims=True)
    return 2 * ((x - mx) * (y - my)).mean(axis) / (x.var(axis) + y.var(axis) + (mx - my).squeeze(axis) ** 2)


def plain(x: np.ndarray) -> float:
    return x.mean() / x.std()


def table() -> str:
    """SciPy is fastest in batches of 20, which fit the cache. By default it holds every resample at once."""
    from foostrap import foostrap

    numba.set_num_threads(1)
    agreement = bw.Agreement(occasion="visit", metrics=["ccc"])
    pairs = partial(scipys, (FIRST, SECOND), ccc, paired=True, axis=-1)
    cases = {
        "Mean of 10,000 values": (ours(VALUES, "mean"), partial(scipys, (VALUES,), np.mean), "mean"),
        "Median of 10,000 values": (ours(VALUES, "median"), partial(scipys, (VALUES,), np.median), "quantile"),
        "CCC of 1,000 features on 40 subjects": (ours(LONG, agreement, unit="subject"), pairs, None),
        "A Python function of 100 values": (ours(VALUES[:100], plain), partial(scipys, (VALUES[:100],), plain), None),
        "A Python function of 10,000 values": (ours(VALUES, plain), partial(scipys, (VALUES,), plain), None),
    }
    rows = []
    for name, (own, peer, built_in) in cases.items():
        other = [partial(foostrap, VALUES, statistic=built_in, boot_samples=9999, parallel=False)] if built_in else []
        with np.errstate(invalid="ignore"):  # foostrap's jackknife of a median
            a, *theirs = seconds(own, peer(), peer(batch=20), *other, rounds=3)
        rows.append([name, f"{a:.2f}", *(f"{b:.2f} ({b / a:.1f}×)" for b in theirs), *["–"] * (not other)])
    return markdown(["Seconds", "bootwise", "SciPy", "SciPy, `batch=20`", "foostrap"], rows)


if __name__ == "__main__":
    print(table())
