"""An original fit whose subjects are shared among the cores."""

import numpy as np
import pandas as pd
import pytest
from helpers import fitted, pk_model, positive
from pytest import approx

import bootwise as bw
from bootwise.nlme.engine import threads

SATURABLE = """
d/dt(body) = -vmax * exp(a) * body / (km + body)
DV ~ normal(body / (v * exp(b)), sd)
"""


@pytest.fixture(scope="module")
def study():
    rng, times, rows = np.random.default_rng(3), [0.5, 1, 2, 4, 6, 9, 12], []
    for subject in range(48):
        dose, rate, volume = (20, 100)[subject % 2], rng.lognormal(-2, 0.3), rng.lognormal(1, 0.2)
        rows.append({"ID": subject, "TIME": 0, "AMT": dose})
        rows += [
            {"ID": subject, "TIME": t, "DV": dose * np.exp(-rate * t) / volume + rng.normal(0, 0.5)} for t in times
        ]
    return pd.DataFrame(rows)


def model(equations=SATURABLE, **options):
    return pk_model(
        equations, positive(vmax=20, v=3, sd=1) | {"km": "{ start = 200, fixed = true }"}, "a = 0.1\nb = 0.1", **options
    )


def test_any_number_of_cores_gives_the_same_bytes(study):
    one, three = (bw.bootstrap(study, model(), replicates=4, seed=1, workers=count) for count in (1, 3))
    assert one.table().to_csv() == three.table().to_csv()
    assert one.replicates.to_csv() == three.replicates.to_csv()


def test_blocks_give_the_fit_of_one_block(study, monkeypatch):
    shared = fitted(study, model())
    assert len(threads.blocks_of(shared.problem)) > 1
    monkeypatch.setattr(threads, "_LEAST_WORK", np.inf)
    whole = fitted(study, model())
    assert shared.optimum.point.ofv == approx(whole.optimum.point.ofv, abs=1e-6)
    assert shared.optimum.point.natural == approx(whole.optimum.point.natural, rel=1e-4)


def test_a_failure_in_any_block_names_its_row(study, monkeypatch):
    exploding, data = model(SATURABLE.replace("= -vmax", "= GROWS * body^2 - vmax")), study.assign(GROWS=study.ID == 31)
    messages = []
    for least in (threads._LEAST_WORK, np.inf):
        monkeypatch.setattr(threads, "_LEAST_WORK", least)
        with pytest.raises(bw.InputError, match="solved up to this row") as raised:
            fitted(data.astype({"GROWS": int}), exploding)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
