"""An event that ended the follow-up for another in the study ends it in a simulation. Hazards are constant."""

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model, positive
from pytest import approx

import bootwise as bw
from bootwise.core.streams import Streams
from bootwise.nlme.simulation.responses import Simulator

LINES = "DV ~ event(a) if DVID == 1\nDV ~ event(b) if DVID == 2"
COUNT, END = 400, 8.0


def study(first_ends_second, second_ends_first):
    times = np.random.default_rng(1).exponential([5, 10], (COUNT, 2))
    ends = np.minimum(np.minimum(times, END), np.where([second_ends_first, first_ends_second], times[:, ::-1], np.inf))
    rows = {"ID": np.arange(COUNT).repeat(2), "TIME": ends.ravel(), "DV": (ends == times).ravel() * 1}
    data = pd.DataFrame(rows).assign(DVID=np.tile([1, 2], COUNT)).sort_values(["ID", "TIME"])
    return bw.bootstrap(data, pk_model(LINES, positive(a=0.2, b=0.1), evaluate=True), replicates=0)


def chance(hazard, rival):
    """Of an event by the end, before the rival's."""
    return hazard / (hazard + rival) * (1 - np.exp(-(hazard + rival) * END))


@pytest.mark.parametrize("first, second", [(True, True), (False, True), (False, False)])
def test_each_event_has_its_cumulative_incidence(first, second):
    run, expected = study(first, second), [chance(0.2, 0.1 * second), chance(0.1, 0.2 * first)]
    design = pd.DataFrame({"ID": np.arange(COUNT).repeat(2), "TIME": END, "DVID": np.tile([1, 2], COUNT)})
    found = run.simulate(design=design, simulations=10, seed=1).table().dropna(subset="DV")
    assert (found.groupby("DVID").DV.sum() / (10 * COUNT)).tolist() == approx(expected, abs=0.025)
    subjects = found.groupby(["simulation", "ID"])
    assert (subjects.size() == 2).all()
    if first and second:
        assert subjects.DV.sum().max() == 1 and subjects.TIME.nunique().max() == 1
    problem, streams = run.analysis.fitted.problem, Streams(1, range(10))
    simulator = Simulator(problem)
    who = simulator.individuals(np.array([0.2, 0.1]), streams)
    counts = [sum(len(each.times) for each in line.histories(who, streams, False)) for line in simulator.lines]
    assert np.array(counts) / (10 * COUNT) == approx(expected, abs=0.025)


def test_a_simulated_study_of_competing_events_gives_its_hazards_back():
    times = np.random.default_rng(2).exponential([5, 10, 12], (100, 3))
    events = (times[:, :2] == times.min(axis=1, keepdims=True)) * 1
    rows = {"ID": np.arange(100).repeat(2), "TIME": times.min(axis=1).repeat(2), "DV": events.ravel()}
    data, model = pd.DataFrame(rows).assign(DVID=np.tile([1, 2], 100)), pk_model(LINES, positive(a=0.2, b=0.1))
    found = bw.bootstrap(data, model, scheme="parametric", replicates=59, seed=1, workers=1).table()
    rates = events.sum(axis=0) / times.min(axis=1).sum()
    assert found.estimate.tolist() == approx(rates, rel=1e-3)
    assert found.se.tolist() == approx(rates / np.sqrt(events.sum(axis=0)), rel=0.2)
