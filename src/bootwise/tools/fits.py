"""SOURCE: a PK run with all of its fits, or a model that stands for its own values."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.pool import Pool
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.coordinates import Layout
from bootwise.nlme.model.definition import Model
from bootwise.pk.estimator import PKModel
from bootwise.pk.fitted import PKFit
from bootwise.report.methods import bootstrap_sentences
from bootwise.report.numbering import Numbering
from bootwise.resampling.consequences import Consequence, Extended, extended
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.jackknife import Jackknife
from bootwise.runs.plans.settings import Settings
from bootwise.runs.results.outcome import Outcome

NOT_PK = "This command needs the run of a PK model. Make one with bootwise pk."


@dataclass(frozen=True, eq=False)
class Fits:
    """What a tool that `takes_model` works on."""

    pk: PKModel
    run: Outcome | None = None
    fitted: PKFit | None = None
    """These two are None for a model with no data."""

    @staticmethod
    def is_model(source: object) -> bool:
        """A path that is no folder is a model's, unless it has no ending and leads nowhere."""
        if not isinstance(source, str | os.PathLike):
            return isinstance(source, PKModel)
        path = Path(os.path.expanduser(source))
        return not os.path.isdir(path) and bool(path.suffix or os.path.exists(path))

    @classmethod
    def of(cls, source: Outcome | PKModel | str | os.PathLike[str]) -> "Fits":
        """A path is that of a model file or a control stream. Nothing is fitted, so any method will do for it."""
        if not isinstance(source, Outcome):
            return cls(source if isinstance(source, PKModel) else PKModel.read(source, method="focei"))
        pk, fitted = (source.analysis.plan.estimator, source.analysis.fitted) if source.has_fit else (None, None)
        if not isinstance(pk, PKModel) or not isinstance(fitted, PKFit):
            raise InputError(NOT_PK)
        return cls(pk, source, fitted)

    @property
    def model(self) -> Model:
        """As it was declared, and not yet joined to any records."""
        return self.pk.form

    @property
    def study(self) -> Problem | None:
        return self.fitted.problem if self.fitted else None

    @cached_property
    def layout(self) -> Layout:
        """Its `names` are those of the columns of `estimates` and of `drawn`."""
        return self.study.layout if self.study else Layout(self.model)

    @cached_property
    def estimates(self) -> np.ndarray:
        if self.distribution is None:
            return self.layout.results(self.layout.start())
        return np.array([estimate.value for estimate in self.distribution.estimates[: len(self.layout.names)]])

    @cached_property
    def distribution(self) -> Distribution | None:
        """Its first results are the `estimates`."""
        return self.run.distribution if self.run else None

    @property
    def ledger(self) -> Ledger:
        return self.distribution.ledger if self.distribution else Ledger.empty(1)

    @property
    def settings(self) -> Settings:
        return self.run.settings if self.run else Settings.model_validate({"replicates": 0, "seed": 0})

    @property
    def title(self) -> str:
        return str(self.run.description["title"]) if self.run else self.model.title

    @property
    def stem(self) -> str:
        """The name of its folder or its file."""
        return self.run.folder.resolve().name if self.run and self.run.folder else Path(self.pk.model.path).stem

    def apart(self, tool: str) -> str:
        """A `FollowUp`'s `apart`: a model has no folder to add to."""
        return "" if self.run else f"{self.stem}-{tool}"

    def numbering(self, show_labels: bool | None = None) -> Numbering:
        return self.run.numbering(show_labels) if self.run else Numbering()

    def methods(self) -> str:
        """The sentences that say where its values come from."""
        if self.run:
            return bootstrap_sentences(self.run.summary())
        return f"The model was that of {Path(self.pk.model.path).name}, and its values were taken as known."

    def record(self) -> dict[str, Any]:
        """Which model it was, and at which values, where no run folder says."""
        file, values = self.pk.model, dict(zip(self.layout.names, self.estimates))
        return {} if self.run else {"model": file.path.name, "model_sha256": file.sha256, "values": values}

    def notes(self) -> list[Note]:
        """Say which values a model stands for, or which of a run's replicates are lacking."""
        if self.run is None:
            output = self.pk.nonmem_output
            return [
                Note("simulation.nonmem_values", file=output.path.name) if output else Note("simulation.own_values")
            ]
        if not len(self.ledger):
            return [Note("simulation.no_replicates")]
        failed = np.count_nonzero(self.ledger.statuses())
        return [Note("simulation.failed_replicates", failed=failed, attempts=len(self.ledger))] if failed else []

    @cached_property
    def valid(self) -> np.ndarray:
        """The replicates that have every value, counted from 0."""
        whole = np.isin(self.ledger.reasons[:, : len(self.estimates)], (Reason.ok, Reason.not_run)).all(axis=1)
        return np.flatnonzero(whole & (self.ledger.statuses() == Reason.ok))

    def drawn(self, count: int, seed: int) -> tuple[np.ndarray | None, np.ndarray]:
        """Some valid replicates and their values, in a random order, and each again only when all have been taken.

        If there is none, they are None, and every row holds the estimates.
        """
        if not len(self.valid):
            return None, np.tile(self.estimates, (count, 1))
        keys = Streams(seed, range(1), "replicates").uniform(len(self.valid))[0]
        chosen = np.resize(self.valid[np.argsort(keys, kind="stable")], count)
        return chosen, self.ledger.values[chosen, : len(self.estimates)]

    def extended(self, consequence: Consequence, pool: Pool, title: str) -> Extended:
        """Compute further results at every fit. A model has only one."""
        if self.run and self.distribution:
            consequence = replace(consequence, covariances=self._covariances)
            return extended(self.run.analysis.bootstrap, self.distribution, consequence, pool, title)
        found = consequence.at(self.estimates[None])
        own = zip(consequence.results, found.values[0].tolist(), found.reasons[0].tolist())
        results = [replace(result, value=value, reason=reason) for result, value, reason in own]
        none = Jackknife(np.empty((0, len(results))), np.empty(0, int))
        return Extended(Distribution(results, Ledger.empty(len(results)), none, "case", [1]), 0, consequence)

    @cached_property
    def _covariances(self) -> Sequence[tuple[int, int, int]]:
        """Where each covariance lies among the estimates, and then its two variances."""
        place = self.layout.names.index
        return [
            (k, place(entry.block.names[entry.row, entry.row]), place(entry.block.names[entry.column, entry.column]))
            for k, entry in enumerate(self.layout.entries, len(self.layout.parameters))
            if entry.row != entry.column
        ]
