"""An estimator that the package has never heard of, added by one line."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import bootwise as bw
from bootwise.core.reasons import SHARED_REASONS, Cause, Reason
from bootwise.resampling.estimator import Estimator, Fitted
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.draws import Draws
from bootwise.runs.plans.estimators import ESTIMATORS, estimator_class

TOO_LARGE = 200
DATA = pd.DataFrame({"y": np.random.default_rng(1).normal(10, 2, 30).round(3)})
CEILING = float(DATA.y.mean() + 0.4)


@dataclass(frozen=True)
class Toy(Estimator):
    """A mean, which is invalid above a ceiling."""

    column: str
    ceiling: float = 100.0

    kind = "toy"
    reasons = SHARED_REASONS | {TOO_LARGE: Cause("too_large", "The mean passed its ceiling. Raise that.")}

    def study(self, request):
        return request.study(request.select([self.column]).complete([self.column]))

    def fit(self, study):
        return ToyFit(study, self)


class ToyFit(Fitted):
    def __init__(self, study, toy):
        self.y, self.ceiling = study.table.numbers(toy.column), toy.ceiling
        original = self.refit(Draws.original(study.design))
        self.estimates = [Estimate("centre", original.values.item(), original.reasons.item())]

    def refit(self, draws):
        means = ((draws.row_weights * self.y).sum(axis=1) / draws.row_weights.sum(axis=1))[:, None]
        return Ledger.of(means, np.where(means > self.ceiling, TOO_LARGE, Reason.ok))


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "toy", f"{__name__}:Toy")


def test_it_gives_what_the_built_in_mean_gives():
    toy, mean = (bw.bootstrap(DATA, what, replicates=499, seed=1).table() for what in (Toy("y"), "mean"))
    numbers = ["estimate", "se", "lower", "upper"]
    assert toy[numbers].to_numpy() == pytest.approx(mean[numbers].to_numpy(), rel=1e-9)


def test_it_is_saved_loaded_replayed_and_extended_with_its_own_reason(registered, tmp_path):
    folder = tmp_path / "run"
    result = bw.bootstrap(DATA, Toy("y", CEILING), replicates=199, seed=1, derive="twice = 2 * centre", out=folder)
    above = int((bw.bootstrap(DATA, "mean", replicates=199, seed=1).replicates.iloc[:, -1] > CEILING).sum())
    assert above and result.summary()["replicates"]["failed"] == {"too_large": above}
    assert "The mean passed its ceiling." in (folder / "report.html").read_text(encoding="utf-8")
    loaded = bw.load(folder)
    assert loaded.summary() == result.summary()
    assert (loaded.replicates.status == "too_large").sum() == above
    assert bw.replay(folder).summary()["outcome"] == "identical"
    assert set(loaded.check(seeds=1).summary()["verdicts"]) == {"influence", "seeds"}
    longer = bw.resume(folder, replicates=299, out=tmp_path / "longer")
    pd.testing.assert_frame_equal(longer.replicates[:199], result.replicates)


def test_the_command_runs_its_plan_and_explains_its_reason(registered, cli, tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "plan.toml").write_text('data = "data.csv"\n[toy]\ncolumn = "y"\nceiling = 1\n')
    ran = cli("run", "plan.toml", "--no-report")
    assert ran.status == 1
    assert "(too large), and so no interval. The mean passed its ceiling." in " ".join(ran.out.split())


def test_what_it_cannot_do_is_refused_in_words():
    result = bw.bootstrap(DATA, Toy("y"), replicates=39, seed=1)
    for message, call in {
        "has bands": lambda: result.predict([1]),
        "no model to simulate": result.coverage,
        "--ppc is for": lambda: result.check(ppc="cmax"),
        "no objective value": lambda: bw.compare(result, result),
        "no wild scheme": lambda: bw.bootstrap(DATA, Toy("y"), scheme="wild"),
    }.items():
        with pytest.raises(bw.InputError, match=message):
            call()


def test_each_estimator_is_listed_under_its_kind():
    assert [estimator_class(kind).kind for kind in ESTIMATORS] == list(ESTIMATORS)


def test_the_numbers_that_run_folders_store_keep_their_names():
    names = (
        "ok not_converged non_finite no_variation not_identified empty_group raised missing_result not_integrated "
        "flat_mode excluded not_run swapped"
    )
    assert {code: cause.name for code, cause in bw.PKModel.reasons.items()} == dict(enumerate(names.split())) | {
        15: "ran_off",
        20: "absent",
    }
