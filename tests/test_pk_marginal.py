"""The marginal likelihood, against direct integration."""

import numpy as np
import pandas as pd
import pytest
from helpers import THEOPHYLLINE, pk_model, positive
from scipy import special, stats

import bootwise as bw
from bootwise.nlme.engine.subject.points import Sampling, sampling_points
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import evaluate_at
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.tables.frames import frame_table

SUBJECTS, X = 8, np.array([0.3, 1.0, 2.5])


def study(effects):
    """A curve that is far from linear in its effects, with three observations of each subject."""
    names = [f"e{k}" for k in range(effects)]
    rate, more = " + ".join(names[1::2]) or "0", " + ".join(names[::2])
    equations = f"f = a * exp({more}) * exp(-b * exp({rate}) * X)\nDV ~ normal(f, sd * (0.5 + f))"
    top = f"correlated = [{names[:2]}]\n" * (effects > 1)
    starts = "\n".join(f"{name} = {0.3 / (1 + k)}" for k, name in enumerate(names))
    model = pk_model(equations, positive(a=3, b=0.6, sd=0.3), starts, top, method="imp", evaluate=True)
    y = 3 * np.exp(-0.6 * X + np.random.default_rng(effects).normal(0, 0.5, (SUBJECTS, 3)))
    data = pd.DataFrame({"ID": np.repeat(np.arange(SUBJECTS), 3), "X": np.tile(X, SUBJECTS), "DV": y.ravel()})
    return model, data, y


@pytest.mark.parametrize("effects", [1, 2, 3, 5])
def test_the_objective_is_the_integral_within_its_stated_error(effects):
    model, data, y = study(effects)
    # The effects act only through two sums, so a plain grid in two dimensions does for any number.
    variances, grid = 0.3 / (1 + np.arange(effects)), np.linspace(-7, 7, 301)
    level, rate = (np.sqrt(variances[k::2].sum()) * part.ravel() for k, part in enumerate(np.meshgrid(grid, grid)))
    f = 3 * np.exp(level[:, None] - 0.6 * np.exp(rate)[:, None] * X)
    weights = np.outer(*[stats.norm.pdf(grid)] * 2).ravel()
    logs = [
        special.logsumexp(stats.norm.logpdf(own, f, 0.3 * (0.5 + f)).sum(1), b=weights / weights.sum()) for own in y
    ]
    found = bw.fit(data, model).fit
    assert found.ofv_error < 0.15
    assert found.ofv == pytest.approx(-2 * sum(logs) - y.size * np.log(2 * np.pi), abs=3 * found.ofv_error + 1e-3)


@pytest.mark.parametrize("effects", [1, 2, 4, 8])
def test_the_gradient_is_exact_however_few_the_points(effects):
    model, data, _ = study(effects)
    problem = model.problem(frame_table(data))
    space = Workspace(problem, Coordinates.of(problem.layout))
    x = space.coordinates.x(problem.layout.start()) + np.random.default_rng(1).normal(0, 0.2, len(problem.layout.names))
    steps = 1e-4 * np.eye(len(x))
    differences = [(evaluate_at(space, x + step).ofv - evaluate_at(space, x - step).ofv) / 2e-4 for step in steps]
    assert evaluate_at(space, x).gradient == pytest.approx(differences, abs=2e-4)


@pytest.mark.parametrize("effects", [0, 1, 3, 6])
def test_the_points_integrate_a_normal_density_that_is_off_centre(effects):
    points, log_weights = sampling_points(effects, Sampling(1))
    moved = special.logsumexp(log_weights - ((points - 0.2) ** 2).sum(axis=2) / 2, axis=1)
    assert np.abs(moved).max() < (0.03 if effects > 3 else 1e-4)


def test_a_bootstrap_replays_and_says_its_error(tmp_path):
    result = bw.bootstrap(None, bw.PKModel.read(THEOPHYLLINE, method="imp"), replicates=20, seed=1)
    summary = result.summary()
    assert (summary["fit"]["method"], summary["replicates"]["valid"]) == ("imp", 20)
    assert summary["fit"]["ofv_error"] < 0.03 and "marginal likelihood" in result.methods()
    assert bw.replay(result.save(tmp_path / "run", report=False)).summary()["outcome"] == "identical"


@pytest.mark.parametrize(
    "records, method, said",
    [
        ("METHOD=SAEM\n$EST METHOD=IMP EONLY=1", "imp", "same estimator"),
        ("METHOD=IMPMAP INTER", "imp", "same estimator"),
        ("METHOD=ITS", "focei", "ITS"),
        ("METHOD=ITS LAPLACE", "laplace", "ITS"),
    ],
)
def test_a_streams_algorithm_is_answered_and_named(records, method, said):
    code = "$PRED\nY = THETA(1) + ETA(1) + EPS(1)"
    text = f"$PROB\n$INPUT ID X DV\n$DATA x\n{code}\n$THETA 1\n$OMEGA 1\n$SIGMA 1\n$EST {records}"
    summary = bw.bootstrap(study(1)[1], bw.PKModel.from_text(text), replicates=0).summary()
    assert (summary["fit"]["method"], summary["fit"]["converged"]) == (method, True)
    assert any(said in note for note in summary["notes"])


def test_a_covariate_search_goes_on_with_the_method_of_its_first_fit():
    data = pd.DataFrame({"ID": range(6), "DV": [1.49, 0.2, 1.45, 1.52, 0.6, 1.4], "W": [1, 2, 4, 3, 2, 1]})
    data = pd.concat([data.assign(CENS=0), data[-1:].assign(DV=50, CENS=1)])  # It makes Laplace's method the default.
    text = 'model = """\nc = m{}\nDV ~ normal(c + eta^2, 1)\n"""\n[parameters]\nm = 1.1\n{}\n[random]\n'
    text += "eta = {{ start = 1, fixed = true }}"
    base = bw.PKModel.from_text(text.format("", ""))
    larger = bw.PKModel.from_text(text.format(" * exp(b * (W - 2))", "b = 0"), method="imp")
    admitting = {"forward": 0.99, "backward": 0.995}
    search = bw.Covariates(base.model, test=["c ~ W"], form=["exponential"], **admitting)
    result = bw.bootstrap(data, search, replicates=0)
    summary = result.summary()
    assert summary["fit"]["method"] == "imp"
    # The search fits its first model again from the larger one, and keeps the lower of two modes' quadratures.
    alone = bw.fit(data, base)
    assert 0 <= alone.ofv - summary["selection"]["steps"][0]["ofv"] < 3 * alone.fit.ofv_error
    assert summary["fit"]["ofv"] == pytest.approx(bw.fit(data, larger).ofv, abs=3 * alone.fit.ofv_error)
