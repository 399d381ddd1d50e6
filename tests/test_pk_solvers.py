import numpy as np
import pandas as pd
import pytest
from helpers import typical_predictions
from pytest import approx
from scipy.integrate import solve_ivp
from slow_pk import amounts_by_scipy

from bootwise import InputError
from bootwise.nlme.engine import dynamics
from bootwise.nlme.engine.solvers.integration import integrate, new_integrator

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


NONLINEAR = "\n".join(["d/dt(x0) = -1.2 * s * x0", "d/dt(x1) = 1.2 * x0 - {}", "DV ~ normal(x1, 1)"])


def numerical(text):
    """The same equations, in a form that is not recognised as linear."""
    return text.replace("d/dt(x0) = ", "d/dt(x0) = 1e-30 * x0^2 + ")


@pytest.mark.parametrize("name", MATRICES)
def test_the_numerical_solver_equals_the_exact_one(name):
    data, text = history(9, len(MATRICES[name]))[0], equations(MATRICES[name], "lag(x0) = 0.7")
    assert typical_predictions(data, numerical(text), {"s": 1}) == approx(
        typical_predictions(data, text, {"s": 1}), rel=2e-5, abs=1e-9
    )


@pytest.mark.parametrize("seed", range(3))
def test_saturable_elimination_that_changes_with_time_equals_scipy(seed):
    data, doses, times = history(seed, 2)
    text = NONLINEAR.format("9 * (1 + sin(TIME) / 2) * x1 / (20 + x1)") + "\nlag(x0) = 0.7\nbioavailability(x0) = 0.6"

    def slopes(t, x):
        return np.array([-1.2 * x[0], 1.2 * x[0] - 9 * (1 + np.sin(t) / 2) * x[1] / (20 + x[1])])

    assert typical_predictions(data, text, {"s": 1}) == approx(
        amounts_by_scipy(slopes, 2, doses, times)[:, 1], rel=2e-5
    )


def test_stiff_binding_equals_scipy():
    text = """
    binding = kon * drug * target - 0.1 * complex
    d/dt(drug) = -0.05 * drug - binding
    d/dt(target) = 2 - 0.2 * target - binding
    d/dt(complex) = binding - 0.5 * complex
    initial(target) = 10
    DV ~ normal(drug, 1)
    """
    times = [0.01, 1, 5, 12, 20, 24, 48, 200]
    data = pd.DataFrame({"ID": 1, "TIME": [0, *times], "AMT": [80] + [0] * 8, "DV": [None] + [1] * 8})

    def slopes(t, x):
        binding = 1e4 * x[0] * x[1] - 0.1 * x[2]
        return np.array([-0.05 * x[0] - binding, 2 - 0.2 * x[1] - binding, binding - 0.5 * x[2]])

    expected = amounts_by_scipy(slopes, 3, [(0, 0, 80, 0)], times, start=[0, 10, 0])[:, 0]
    assert typical_predictions(data, text, {"kon": 1e4}) == approx(expected, rel=1e-4, abs=1e-12)


def test_stiff_steps_have_order_five_in_the_amounts_and_their_derivatives(monkeypatch):
    made = []
    monkeypatch.setattr(dynamics, "new_integrator", lambda *given: made.append(new_integrator(*given)) or made[-1])
    text = "d/dt(x) = -s * x * y * cos(TIME)\nd/dt(y) = x - y^2\nDV ~ normal(x, 1)"
    typical_predictions(pd.DataFrame([{"TIME": 0, "AMT": 1}, sample(1)]).assign(ID=1), text, {"s": 1})
    system = made[0].system

    def slopes(t, a):
        return [-a[0] * a[1] * np.cos(t), a[0] - a[1] ** 2]

    # A step along the imaginary axis gives the derivatives by the first amount.
    exact = solve_ivp(slopes, (0, 1), [1 + 1e-20j, 0.5], "DOP853", rtol=1e-13, atol=1e-15).y[:, -1]

    def errors(steps):
        system.amounts[:] = system.clock[:] = system.span[:] = 0
        system.amounts[:, 0], system.amounts[0, -1], system.span[0, 0] = [1, 0.5], 1, 1
        system.tape.entries[: steps + 1] = [1, *-np.arange(1, steps + 1) / steps]
        system.tape.position, system.tape.length, system.tape.replaying = 0, steps + 1, True
        integrate(made[0])
        return abs(system.amounts[:, [0, -1]] - np.column_stack([exact.real, 1e20 * exact.imag])).max(axis=0)

    assert np.log2(errors(8) / errors(16)) == approx([5, 5], abs=0.4)


@pytest.mark.parametrize(
    "inflow, total",
    [
        ("cos(TIME)^2", 20 + np.sin(80) / 4),
        ("(1 if slow > 13 else 0)", 27),
        ("sqrt(empty) + 1", 40),
        ("(0.5 / sqrt(TIME - 31) if TIME > 31 else 0)", 3),
    ],
)
def test_a_slow_amount_in_a_stiff_system_adds_up_its_inflow(inflow, total):
    text = f"""
    d/dt(fast) = 1e4 * s * (1 + slow - fast^2)
    d/dt(slow) = 1 + 1e-30 * fast
    d/dt(empty) = -empty * fast
    d/dt(x) = {inflow}
    DV ~ normal(x, 1)
    """
    data = pd.DataFrame([{"TIME": 0, "AMT": 1}, sample(40)]).assign(ID=1)
    assert typical_predictions(data, text, {"s": 1}) == approx([total], rel=2e-5)


@pytest.mark.parametrize("ka", [1.2, 1.9, 2.6])
def test_a_stiff_system_that_starts_from_rest_equals_scipy(ka):
    text = """
    d/dt(depot) = -ka * depot
    d/dt(x) = ka * depot - 0.1 * y
    d/dt(y) = 1e4 * (x - y - y^2 / 999)
    lag(depot) = wait
    DV ~ normal(x, 1)
    """

    def slopes(t, a):
        return np.array([-ka * a[0], ka * a[0] - 0.1 * a[2], 1e4 * (a[1] - a[2] - a[2] ** 2 / 999)])

    data = pd.DataFrame([{"TIME": 0, "AMT": 320}, sample(0.25), sample(2)]).assign(ID=1)
    expected = amounts_by_scipy(slopes, 3, [(0.1, 0, 320, 0)], [0.25, 2])[:, 1]
    assert typical_predictions(data, text, {"ka": ka, "wait": 0.1}) == approx(expected, rel=2e-5)


@pytest.mark.parametrize("lag", [0, 5, 12, 30])
@pytest.mark.parametrize("rate", [0, 20, 100 / 12, 3.1])
@pytest.mark.parametrize("elimination", ["0.1 * x1", "1.2 * x1", "15 * x1 / (60 + x1)"])
def test_a_steady_state_dose_equals_many_ordinary_ones(elimination, rate, lag):
    samples = [{"TIME": time, "DV": 1.0} for time in (0.5, 4, 11, 17, 31, 50)]
    dose, text = {"AMT": 100, "RATE": rate, "II": 12}, NONLINEAR.format(elimination) + f"\nlag(x0) = {lag}"
    steady, many = ({"TIME": 0, "SS": 1, "ADDL": 1, **dose}, {"TIME": -1200, "ADDL": 101, **dose})
    ours, expected = (
        typical_predictions(pd.DataFrame([d, *samples]).assign(ID=1), text, {"s": 1}) for d in (steady, many)
    )
    assert ours == approx(expected, rel=5e-5, abs=1e-7)


def one_compartment(rows, extra="", k="0.1 * x"):
    text = f"d/dt(x) = -s * {k}\n{extra}\nDV ~ normal(x, 1)"
    return typical_predictions(pd.DataFrame(rows).assign(ID=1), text, {"s": 1})


def sample(time, **more):
    return {"TIME": time, "DV": 1.0, **more}


def test_steady_state_1_clears_and_2_adds():
    rows = [{"TIME": 0, "AMT": 50}, {"TIME": 0, "AMT": 10, "II": 5}, sample(0)]
    peak = 10 / (1 - np.exp(-0.5))
    for steady, expected in ((1, peak), (2, peak + 50)):
        assert one_compartment([rows[0], rows[1] | {"SS": steady}, rows[2]]) == approx([expected])


@pytest.mark.parametrize("k, level", [("0.1 * x", 30), ("5 * x / (8 + x)", 12)])
def test_a_constant_infusion_ends_at_its_record(k, level):
    found = one_compartment([{"TIME": 0, "AMT": 0, "RATE": 3, "SS": 1}, sample(0), sample(2)], k=k)
    assert found[0] == approx(level, rel=1e-5) and found[1] < 0.9 * level


@pytest.mark.parametrize("code, duration", [(-1, 2.5), (-2, 4)])
def test_modelled_rates_and_durations(code, duration):
    extra = "rate(x) = 20\nduration(x) = 4\nbioavailability(x) = 0.5"
    found = one_compartment([{"TIME": 0, "AMT": 100, "RATE": code}, sample(6)], extra)
    assert found == approx([50 / duration * 10 * (1 - np.exp(-0.1 * duration)) * np.exp(-0.1 * (6 - duration))])


def test_a_reset_cancels_what_is_pending_and_restores_initial_amounts():
    rows = [{"TIME": 0, "AMT": 9, "RATE": 1, "ADDL": 5, "II": 2}, {"TIME": 3, "EVID": 3}, sample(13)]
    rows += [{"TIME": 0, "EVID": 4, "AMT": 7}, sample(0)]
    assert one_compartment(rows, "initial(x) = 2") == approx([2 * np.exp(-1), 9])


def test_an_additional_dose_enters_before_a_record_at_its_time_with_the_f_then():
    rows = [{"TIME": 0, "AMT": 10, "ADDL": 3, "II": 0.1, "F": 1}, sample(0.1, F=0.5), sample(0.3, F=0.2)]
    assert one_compartment(rows, "bioavailability(x) = F", k="1e-12 * x") == approx([15, 19])


def test_a_negative_cmt_switches_a_compartment_off():
    rows = [{"TIME": 0, "AMT": 100}, sample(1, CMT=-2), sample(2), {"TIME": 3, "EVID": 2, "CMT": 2}, sample(4)]
    found = typical_predictions(pd.DataFrame(rows).assign(ID=1), equations(MATRICES["accumulating"]), {"s": 1})
    assert found == approx([100 * (1 - np.exp(-0.3)), 0, 100 * (np.exp(-0.9) - np.exp(-1.2))])


@pytest.mark.parametrize(
    "times, dates",
    [
        (["8:00", "9:30", "32:00"], {}),
        (["8:00 am", "09:30:00", "08:00"], {"DATE": ["1/31/2024", "1/31/2024", "2/1/2024"]}),
        (["8:00", "9:30", "8:00"], {"DAT1": ["1.2.24", "1.2.24", "2.2.24"]}),
        (["2023-12-31 08:00", "2023-12-31 09:30", "2024-01-01T08:00"], {}),
    ],
)
def test_clock_times_become_hours(times, dates):
    found = one_compartment({"TIME": times, "AMT": [10, 0, 0], "DV": [None, 1, 1], **dates})
    assert found == approx(10 * np.exp([-0.15, -2.4]))


def test_a_date_that_could_be_either_way_round_is_refused():
    with pytest.raises(InputError, match="row 2: .* either way round"):
        one_compartment({"TIME": ["8:00"] * 2, "DATE": ["1/2/24", "2/2/24"], "AMT": [1, 0], "DV": [None, 1]})
