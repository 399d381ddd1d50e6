"""The exposures that `simulate` gives, against closed forms and SciPy's solver."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive
from pytest import approx
from scipy import integrate, stats

import bootwise as bw
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.trial import quantity_values
from bootwise.tools.dosing import Dosing
from bootwise.tools.dosing.predictors import trial_of
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.fits import Fits

OBSERVED = "\nconc = central / v\nDV ~ normal(conc, 1)"
BOLUS = "d/dt(central) = -k * central"
ORAL = "d/dt(depot) = -ka * depot\nd/dt(central) = ka * depot - k * central"
THREE = f"""{ORAL} - 0.9 * central + 0.5 * near + 0.04 * far
d/dt(near) = 0.7 * central - 0.5 * near
d/dt(far) = 0.2 * central - 0.04 * far
lag(depot) = delay
bioavailability(depot) = 0.6"""
SATURABLE = "d/dt(central) = -vmax * central / (20 + central)"


@cache
def run(equations, random="", top="", rate=0, **values):
    """A run whose estimates are these values, and whose volume is 10."""
    rows = pd.DataFrame({"TIME": [0, 1, 2], "AMT": [100, 0, 0], "RATE": [rate, 0, 0], "DV": [np.nan, 3, 2]})
    data = pd.concat([rows.assign(ID=k, OCC=[1, 1, 2]) for k in (1, 2, 3)])
    model = pk_model(equations + OBSERVED, positive(v=10, **values), random, top, evaluate=True)
    return bw.bootstrap(data, model, replicates=0)


def typical(result, regimen, *of):
    """What is asked of the typical subject, without the figures and pages of a whole simulation."""
    source = ModelSource(Fits.of(result), Dosing(of=list(of), seed=1))
    quantities = source.quantities
    trial = trial_of(source, quantities.measures, Regimen.read(regimen), source.typical([{}]))
    measured = trial.measure(source.fits.estimates[None])[0]
    return [quantity_values(quantity.node, measured).item() for quantity in quantities.listed]


def exposures(result, regimen, curve, level, start, end):
    window = f"{start}, {end})"
    of = [f"{kind}({curve}, {window}" for kind in ("auc", "peak", "trough")]
    return typical(result, regimen, *of, f"time_above({curve}, {level}, {window}", f"at({curve}, {end})")


def solved(slopes, initial, doses, curve, level, start, end, method="LSODA"):
    """The same five by SciPy. A dose is its time, compartment, amount and duration."""
    edges = {start, end, min(0, *(dose[0] for dose in doses))}
    edges = sorted(t for t in edges | {t + part for t, _, _, span in doses for part in (0, span)} if t <= end)
    state, times, values = np.array(initial, float), [], []
    for a, b in zip(edges, edges[1:]):
        inflow = np.zeros(len(state))
        for time, into, amount, span in doses:
            state[into] += amount * (time == a and not span)
            inflow[into] += amount / span if time <= a < time + span else 0
        found = integrate.solve_ivp(
            lambda t, y, inflow=inflow: slopes(t, y) + inflow,
            (a, b),
            state,
            method,
            dense_output=a >= start,
            rtol=1e-9,
            atol=1e-12,
        )
        state = found.y[:, -1].copy()
        if a >= start:
            times.append(a + (b - a) * np.linspace(0, 1, 4001) ** 2)
            values.append(curve(times[-1], found.sol(times[-1])))
    t, x = np.concatenate(times), np.concatenate(values)
    low, high = np.minimum(x[1:], x[:-1]), np.maximum(x[1:], x[:-1])
    above = np.clip((high - level) / np.maximum(high - low, 1e-200), 0, 1) @ np.diff(t)
    return approx([integrate.trapezoid(x, t), x.max(), x.min(), above, x[-1]], rel=1e-4, abs=1e-7)


def repeated(first, interval, count, into, amount, span=0):
    return [(first + k * interval, into, amount, span) for k in range(count)]


@pytest.mark.parametrize("seed", range(12))
def test_random_regimens_in_three_compartments(seed):
    rng, delay = np.random.default_rng(seed), [0.75, 15][seed % 2]
    rates = np.array([[-1.3, 0, 0, 0], [1.3, -2.4, 0.5, 0.04], [0, 0.7, -0.5, 0], [0, 0.2, 0, -0.04]])
    parts, doses, initial = [], [], np.zeros(4)
    for _ in range(rng.integers(1, 4)):
        into, amount, count = rng.integers(2), rng.integers(10, 500), rng.integers(1, 6)
        span, interval, time = rng.choice([0, 0, 0.5, 14]), rng.choice([6, 12, 24]), rng.choice([0, 0, 3, 12, 31])
        steady = rng.random() < 0.5
        over, repeats = f"over {span}" * bool(span), "ss" if steady else f"x {count}"
        parts.append(f"{amount} into {into + 1} {over} every {interval} {repeats} at {time}")
        first, count = (time - 480, 600 // interval) if steady else (time, count)
        doses += repeated(first + delay * (into == 0), interval, count, into, amount * [0.6, 1][into], span)
    start = rng.choice([0, 0, 3, 12])
    asked = 2, start, start + rng.choice([12, 24, 50.5])
    found = exposures(run(THREE, ka=1.3, k=1.5, delay=delay), "; ".join(parts), "conc", *asked)
    assert found == solved(lambda t, y: rates @ y, initial, doses, lambda t, y: y[1] / 10, *asked), parts


def test_a_bolus_at_steady_state():
    top = 10 / (1 - np.exp(-1.2))
    expected = [300, top, top * np.exp(-1.2), 3 * np.log(top / 6) / 0.1, top * np.exp(-1.2)]
    assert exposures(run(BOLUS, k=0.1), "100 every 12 ss", "conc", 6, 0, 36) == approx(expected, rel=1e-5)


@pytest.mark.parametrize("end", [1e3, 1e6, 1e9])
def test_a_long_window_misses_nothing(end):
    peak = 10 * (0.1 / 50) ** (0.1 / 49.9)
    found = typical(run(ORAL, ka=50, k=0.1), "100", f"auc(conc, 0, {end})", f"peak(conc, 0, {end})")
    assert found == approx([100, peak], rel=1e-5)


@pytest.mark.parametrize("transits", [1, 6])
def test_rates_that_coincide_give_a_gamma_density(transits):
    names = [*(f"a{i}" for i in range(transits)), "central"]
    chain = ["d/dt(a0) = -k * a0", *(f"d/dt({b}) = k * ({a} - {b})" for a, b in zip(names, names[1:]))]
    gamma = stats.gamma(transits + 1, scale=2)
    found = typical(run("\n".join(chain), k=0.5), "100", "auc(conc, 0, 9)", "peak(conc, 0, 500)")
    assert found == approx([20 * gamma.cdf(9), 20 * gamma.pdf(2 * transits)], rel=1e-5)


@pytest.mark.parametrize("regimen", ["100 every 0.1 x 9", "100 every 0.3 x 3; 100 at 0.1; 100 at 0.2"])
@pytest.mark.parametrize("time", ["0.3", "0.1 * 3"])
def test_a_dose_at_the_start_counts_and_one_at_the_end_does_not(regimen, time):
    before = 10 * np.exp(-0.1 * np.array([0.1, 0.2, 0.3])).sum()
    of = f"at(conc, {time})", f"peak(conc, 0, {time})", f"trough(conc, {time}, 0.35)", "at(conc, 0)"
    expected = [before, before * np.exp(0.01), (before + 10) * np.exp(-0.005), 10]
    assert typical(run(BOLUS, k=0.1), regimen, *of) == approx(expected)


@pytest.mark.parametrize("interval, time", [(0.1, 0.3), (0.1, 0.7), (0.3, 0.9), (0.7, 2.1), (0.1, 1.1), (12, 24)])
def test_a_steady_state_is_the_same_a_whole_number_of_intervals_later(interval, time):
    found = typical(run(BOLUS, k=0.1), f"100 every {interval} ss at {time}", "at(conc, 0)")
    assert found == approx([10 / (1 - np.exp(-0.1 * interval))])


@pytest.mark.parametrize("line, code", [("duration(central) = 4", -2), ("rate(central) = 12.5", -1)])
def test_a_modelled_infusion_is_inherited(line, code):
    result = run(f"{BOLUS}\n{line}\nbioavailability(central) = 0.5", rate=code, k=0.1)
    top = 12.5 * (1 - np.exp(-0.4))
    assert typical(result, "100", "peak(conc, 0, 12)") == approx([top])
    assert typical(result, "100 every 12 ss", "peak(conc, 0, 12)") == approx([top / (1 - np.exp(-1.2))])
    assert typical(result, "100 over 0", "peak(conc, 0, 12)") == approx([5])
    assert typical(result, "100 over 2", "peak(conc, 0, 12)") == approx([25 * (1 - np.exp(-0.2))])
    assert typical(result, "0 every 12 ss", "peak(conc, 0, 12)") == [0]


@pytest.mark.parametrize(
    "text, curve",
    [
        ("conc^0.5", np.sqrt),
        ("max(conc - 4, 0)", lambda c: np.maximum(c - 4, 0)),
        ("log(conc + 0.01)", lambda c: np.log(c + 0.01)),
        ("conc^8 / (5^8 + conc^8) * 3", lambda c: 3 * c**8 / (5**8 + c**8)),
        ("abs(conc - 5)^2 + 1", lambda c: (c - 5) ** 2 + 1),
    ],
)
def test_any_expression_is_followed(text, curve):
    doses, asked = repeated(0, 12, 3, 0, 100), (1.5, 0, 60)
    expected = solved(lambda t, y: [-y[0], y[0] - 0.1 * y[1]], [0, 0], doses, lambda t, y: curve(y[1] / 10), *asked)
    assert exposures(run(ORAL, ka=1, k=0.1), "100 every 12 x 3", text, *asked) == expected


@pytest.mark.parametrize("level", [4, 7.5, 7.74])
@pytest.mark.parametrize("form", ["auc(1 if conc > {} else 0, 0, 48)", "time_above(conc, {} * v / 10, 0, 48)"])
def test_a_test_on_the_curve_is_found_however_briefly_it_holds(form, level):
    t = np.linspace(0, 48, 2_000_001)
    expected = 48 * np.mean(10 / 0.9 * (np.exp(-0.1 * t) - np.exp(-t)) > level)
    assert typical(run(ORAL, ka=1, k=0.1), "100", form.format(level)) == approx([expected], rel=2e-3)


@pytest.mark.parametrize("end", [24, 96, 960])
def test_a_rhythm_in_the_curve_is_not_stepped_over(end):
    found = exposures(run(BOLUS, k=0.1), "0", "conc + 5 + cos(6.283185307179586 * TIME / 12)", 5, 0, end)
    assert found == approx([5 * end, 6, 4, end / 2, 6], rel=1e-5)


def test_a_short_spell_in_time_is_not_stepped_over():
    found = typical(run(BOLUS, k=0.1), "100", "auc(conc if TIME > 30 and TIME < 30.5 else 0, 0, 100)")
    assert found == approx([100 * (np.exp(-3) - np.exp(-3.05))], rel=1e-4)


def test_a_bell_in_time_is_not_stepped_over():
    assert typical(run(BOLUS, k=0.1), "0", "auc(1 + exp(-(TIME - 70)^2), 0, 1000)") == approx([1000 + np.pi**0.5])


def test_a_curve_that_is_undefined_spoils_no_other():
    of = "auc(conc, 0, 1000)", "auc(sqrt(conc - 5), 0, 1000)", "auc(max(sqrt(conc - 5), 9) if conc > 5 else 9, 0, 50)"
    assert typical(run(ORAL, ka=1, k=0.1), "100", *of) == approx([100, np.nan, 450], rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("regimen, first, count", [("100 every 24 x 3", 0, 3), ("100 every 24 ss at 5", -475, 50)])
def test_a_clearance_with_a_daily_rhythm(regimen, first, count):
    def slopes(t, y):
        return -0.1 * (1 + 0.5 * np.sin(2 * np.pi * t / 24)) * y

    result = run("d/dt(central) = -k * (1 + 0.5 * sin(6.283185307179586 * TIME / 24)) * central", k=0.1)
    expected = solved(slopes, [0], repeated(first, 24, count, 0, 100), lambda t, y: y[0] / 10, 6, 0, 48)
    assert exposures(result, regimen, "conc", 6, 0, 48) == expected
    with pytest.raises(bw.InputError, match="does not repeat every 12"):
        typical(result, "100 every 12 ss", "at(conc, 12)")


@pytest.mark.parametrize(
    "regimen, doses",
    [
        ("100 every 12 x 4", repeated(0, 12, 4, 0, 100)),
        ("100 over 2 every 12 ss at 5; 50", [*repeated(-475, 12, 50, 0, 100, 2), (0, 0, 50, 0)]),
    ],
)
def test_saturable_elimination(regimen, doses):
    expected = solved(lambda t, y: -12 * y / (20 + y), [0], doses, lambda t, y: y[0] / 10, 5, 0, 60)
    assert exposures(run(SATURABLE, vmax=12), regimen, "conc", 5, 0, 60) == expected


def test_a_dose_above_the_saturable_clearance_has_no_steady_state():
    with pytest.raises(bw.InputError, match="no steady state"):
        run(SATURABLE, vmax=12).simulate("150 every 12 ss", of="auc(conc, 0, 12)", subjects=10)


@pytest.mark.parametrize("regimen, first, count", [("100", 0, 1), ("100 every 24 ss at 6", -474, 30)])
def test_a_turnover_response(regimen, first, count):
    def slopes(t, y):
        return [-0.1 * y[0], 5 * 20 / (20 + y[0]) - 0.05 * y[1]]

    result = run(f"{BOLUS}\nd/dt(r) = 100 / (20 + central) - 0.05 * r\ninitial(r) = 100", k=0.1)
    expected = solved(slopes, [0, 100], repeated(first, 24, count, 0, 100), lambda t, y: y[1], 50, 0, 96)
    assert exposures(result, regimen, "r", 50, 0, 96) == expected


def test_stiff_binding_to_a_target():
    def slopes(t, y):
        bound = 100 * y[0] * y[1] - 0.1 * y[2]
        return [-0.1 * y[0] - bound, 1 - 0.2 * y[1] - bound, bound - 0.3 * y[2]]

    equations = """bound = 100 * central * free - 0.1 * both
d/dt(central) = -k * central - bound
d/dt(free) = 1 - 0.2 * free - bound
d/dt(both) = bound - 0.3 * both
initial(free) = 5"""
    for text, index, level in (("central", 0, 1), ("free", 1, 0.5)):
        doses = repeated(0, 48, 2, 0, 100)
        expected = solved(slopes, [0, 5, 0], doses, lambda t, y, i=index: y[i], level, 0, 120)
        assert exposures(run(equations, k=0.1), "100 every 48 x 2", text, level, 0, 120) == expected


def test_the_nadir_of_leukocytes():
    def slopes(t, y):
        return [-0.1 * y[0], 0.03 * y[1] * ((1 - 0.03 * y[0]) * (7 / y[3]) ** 0.2 - 1), *-0.03 * np.diff(y[1:])]

    equations = f"""{BOLUS}
d/dt(stem) = 0.03 * stem * ((1 - 0.03 * central) * (7 / cells)^0.2 - 1)
d/dt(young) = 0.03 * (stem - young)
d/dt(cells) = 0.03 * (young - cells)
""" + "\n".join(f"initial({name}) = 7" for name in ("stem", "young", "cells"))
    expected = solved(slopes, [0, 7, 7, 7], repeated(0, 504, 2, 0, 100, 3), lambda t, y: y[3], 5, 0, 1000)
    assert exposures(run(equations, k=0.1), "100 over 3 every 504 x 2", "cells", 5, 0, 1000) == expected


def test_correlated_effects_and_occasions_add_their_variances():
    random = 'a = 0.2\nb = 0.1\nc = { start = 0.15, per = "OCC" }\n[covariances]\n"cov(a,b)" = 0.1'
    result = run("d/dt(central) = -k * exp(a + b + c) * central", random, 'correlated = [["a", "b"]]', k=1)
    found = result.simulate("10", of="area = auc(conc, 0, 2000)", target="area > 2", subjects=8000, seed=1)
    spread = stats.norm(0, np.sqrt(0.2 + 0.1 + 2 * 0.1 + 0.15))
    expected = [1, *np.exp(spread.ppf([0.05, 0.5, 0.95])), spread.sf(np.log(2))]
    assert found.tables["results"].estimate.tolist() == approx(expected, rel=0.04)


@pytest.mark.parametrize(
    "inflow, total", [("(10 if TIME > 70 and TIME < 72 else 0)", 20), ("exp(-(TIME - 70)^2)", np.pi**0.5)]
)
@pytest.mark.parametrize("base", [0, 1])
def test_a_brief_input_that_is_soon_gone_is_not_stepped_over(inflow, total, base):
    result = run(f"d/dt(central) = {base} + {inflow} - k * central\ninitial(central) = {base}", k=1)
    assert typical(result, "0", "auc(central, 0, 1000)") == approx([1000 * base + total], rel=1e-5)


@pytest.mark.parametrize("end", [500, 1e5])
def test_a_response_that_returns_to_its_baseline_is_not_stepped_over(end):
    result = run(f"{ORAL}\nd/dt(r) = 1 + central^2 - r\ninitial(r) = 1", ka=2, k=1)
    found = typical(result, "100 at 7", f"auc(r, 0, {end}) - {end}")
    assert found == approx([200**2 * (1 / 2 - 2 / 3 + 1 / 4)], rel=1e-4)
