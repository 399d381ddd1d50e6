import numpy as np
import pandas as pd
import pytest
from helpers import typical_predictions
from pytest import approx
from slow_pk import amounts_by_scipy

MATRICES = {
    "one": [[-0.3]],
    "oral": [[-1.2, 0], [1.2, -0.1]],
    "equal rates": [[-0.4, 0], [0.4, -0.4]],
    "nearly equal rates": [[-0.4, 0], [0.4, -0.4005]],
    "two oral": [[-1, 0, 0], [1, -0.7, 0.2], [0, 0.5, -0.2]],
    "four": [[-9, 2.5, 0.2, 0.02], [6, -2.5, 0, 0], [1.6, 0, -0.2, 0], [0.5, 0, 0, -0.02]],
    "transit": np.diag([-2.0] * 7 + [-0.1]) + np.diag([2.0] * 7, -1),
    "cycle": [[-1.1, 0, 1], [1, -1, 0], [0, 1, -1]],
    "accumulating": [[-0.3, 0], [0.3, 0]],
}


def equations(matrix, extra=""):
    rows = [" + ".join(f"{k} * s * x{j}" for j, k in enumerate(row)) for row in np.array(matrix, float)]
    lines = [f"d/dt(x{i}) = {row}" for i, row in enumerate(rows)]
    return "\n".join([*lines, extra, f"DV ~ normal(x{len(rows) - 1}, 1)"])


def history(seed, size):
    """Random boluses and infusions, some repeated, as records and as a plain list."""
    rng, records, doses = np.random.default_rng(seed), [], []
    for time in rng.uniform(0, 20, 4).round(2):
        compartment, amount, rate = rng.integers(size), rng.uniform(50, 150), rng.choice([0, rng.uniform(10, 90)])
        more, gap = rng.integers(3), rng.uniform(1, 6)
        records.append({"TIME": time, "AMT": amount, "CMT": compartment + 1, "RATE": rate, "ADDL": more, "II": gap})
        lag, entering = (0.7, 0.6 * amount) if compartment == 0 else (0, amount)
        doses += [(time + lag + k * gap, compartment, entering, rate and entering / rate) for k in range(more + 1)]
    times = np.sort(rng.uniform(0, 40, 12)) + 1e-4
    records += [{"TIME": time, "DV": 1.0} for time in times]
    return pd.DataFrame(records).sort_values("TIME", kind="stable").assign(ID=1), doses, times


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", MATRICES)
def test_random_dosing_histories_equal_scipy(name, seed):
    matrix = np.array(MATRICES[name])
    data, doses, times = history(seed, len(matrix))
    ours = typical_predictions(data, equations(matrix, "lag(x0) = 0.7\nbioavailability(x0) = 0.6"), {"s": 1})
    assert ours == approx(
        amounts_by_scipy(lambda t, x: matrix @ x, len(matrix), doses, times)[:, -1], rel=1e-7, abs=1e-9
    )


def test_a_covariate_holds_over_the_interval_that_ends_at_its_record():
    data = pd.DataFrame(
        {"ID": 1, "TIME": [0, 1, 3, 4], "AMT": [8, 0, 0, 0], "DV": [None, 1, None, 1], "K": [9, 0.1, 0.2, 0.4]}
    )
    ours = typical_predictions(data, "d/dt(x) = -s * K * x\nDV ~ normal(x, 1)", {"s": 1})
    assert ours == approx(8 * np.exp([-0.1, -0.9]))


def test_a_compartment_that_no_drug_has_reached_is_exactly_empty():
    data = pd.DataFrame({"ID": 1, "TIME": [0, 0, 0.5, 0.7], "AMT": [8, 0, 0, 0], "DV": [None, 1, 1, 1]})
    assert typical_predictions(data, equations(MATRICES["two oral"], "lag(x0) = 0.7"), {"s": 1}).tolist() == [0, 0, 0]


def test_equal_times_keep_the_order_of_the_file():
    data = pd.DataFrame({"ID": 1, "TIME": 0, "AMT": [0, 8, 0], "DV": [1, None, 1]})
    assert typical_predictions(data, equations(MATRICES["one"]), {"s": 1}).tolist() == [0, 8]
