"""The finer solution that checks each fit, and what a solver's failure is blamed on."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, typical_predictions
from pytest import approx

from bootwise import InputError


def rows(times, values=1.0, dose=10, **dosing):
    samples = pd.DataFrame({"TIME": times, "DV": values})
    return pd.concat([pd.DataFrame([{"TIME": 0, "AMT": dose, **dosing}]), samples], ignore_index=True).assign(ID=1)


OSCILLATOR = "d/dt(x) = w * y + 1e-30 * x^2\nd/dt(y) = -w * x\nDV ~ normal(x, {})"


def test_a_fit_that_the_usual_tolerance_would_spoil_is_made_again_more_finely():
    times = np.linspace(30, 60, 8)
    data = rows(times, 10 * np.cos(2 * times) + 1e-4 * (-1) ** np.arange(8))
    ours, exact = (
        fitted(data, pk_model(text.format("1e-4"), {"w": 2.0000001}))
        for text in (OSCILLATOR, OSCILLATOR.replace(" + 1e-30 * x^2", ""))
    )
    assert ours.fit["solver"]["tolerance"] < 1e-6 and "solver" not in exact.fit
    assert ours.fit["ofv"] == approx(exact.fit["ofv"], abs=0.02)
    assert not {note.code for note in ours.notes} & {"fit.solver_error", "fit.solver_unchecked"}


def test_a_difference_that_no_tolerance_removes_is_a_warning():
    fit = fitted(rows([40.0, 60.0]), pk_model(OSCILLATOR.format("1e-7"), {"w": 2}, evaluate=True))
    assert fit.notes[0].code in ("fit.solver_error", "fit.solver_unchecked")


def test_an_ordinary_model_keeps_the_usual_tolerance():
    fit = fitted(rows([1, 5]), pk_model("d/dt(x) = -s * x / (1 + x)\nDV ~ normal(x, 1)", {"s": 1}, evaluate=True))
    assert fit.fit["solver"] == {"tolerance": 1e-6, "difference": approx(0, abs=1e-3)}


def test_a_gap_of_years_under_a_daily_rhythm_gets_the_steps_that_it_needs():
    w, text = 2 * np.pi / 24, "d/dt(x) = sin(2 * pi * TIME / 24) - s * x\nDV ~ normal(x, 1)"
    assert typical_predictions(rows([24 * 1000]), text, {"s": 1}) == approx([-w / (1 + w**2)], rel=1e-4)


@pytest.mark.parametrize(
    "slope, dosing, cause",
    [
        ("s * x^2", {}, "row 2: .* grow without limit"),
        ("-s * log(x - 20)", {}, "row 2: .* has no value there"),
        ("-s * x / (1 + x)", {"SS": 1, "II": 1}, "row 1: .* reach no steady state"),
        ("s * sin(1e7 * TIME)", {}, "limit of steps, which need not be a fault in the equations"),
    ],
)
def test_a_failure_is_blamed_on_its_cause(slope, dosing, cause):
    with pytest.raises(InputError, match=cause):
        typical_predictions(rows([5], **dosing), f"d/dt(x) = {slope}\nDV ~ normal(x, 1)", {"s": 1})
