"""SOURCE: a PK run with all of its fits, or a model that stands for its own values."""

import os
import re
from collections.abc import Callable, Sequence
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
from bootwise.pk.selection.fitted import Choice, SelectionFit
from bootwise.report.methods import bootstrap_sentences
from bootwise.report.numbering import Numbering
from bootwise.resampling.consequences import Consequence, Extended, extended
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.jackknife import Jackknife
from bootwise.runs.plans.settings import Settings
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.files import InputFile

NOT_PK = "This command needs the run of a PK model. Make one with bootwise pk."
_SIMULATION = re.compile(rb"(?ims)^[ \t]*\$SIM.*?(?=^[ \t]*\$|\Z)")


@dataclass(frozen=True, eq=False)
class Fits:
    """What a tool that `takes_model` works on. After a search, all but the `choices` is of the final model."""

    pk: PKModel
    run: Outcome | None = None
    fitted: PKFit | None = None
    """These two are None for a model with no data."""
    choice: Choice | None = None
    """For one of the models that a run's replicates chose."""
    file: InputFile | None = None
    """A model's, as it was given."""

    @staticmethod
    def is_model(source: object) -> bool:
        """A path that is no folder is a model's, unless it has no ending and leads nowhere."""
        if not isinstance(source, str | os.PathLike):
            return isinstance(source, PKModel)
        path = Path(os.path.expanduser(source))
        return not os.path.isdir(path) and bool(path.suffix or os.path.exists(path))

    @classmethod
    def of(cls, source: Outcome | PKModel | str | os.PathLike[str]) -> "Fits":
        """A path is that of a model file or a control stream. FOCE-I stands in for a method that the engine lacks."""
        if isinstance(source, PKModel):
            return cls(source, file=source.model)
        if not isinstance(source, Outcome):
            file = InputFile.read(source)
            # A published stream often simulates. That record says nothing of its model, and a fit would refuse it.
            content = _SIMULATION.sub(lambda record: b"\n" * record[0].count(b"\n"), file.content)
            plain = content == file.content
            read = PKModel.read(source, method="focei") if plain else PKModel(replace(file, content=content), "focei")
            return cls(
                read if read.stream and read.stream.estimation.foreign else replace(read, method=None), file=file
            )
        pk, fitted = (source.analysis.plan.estimator, source.analysis.fitted) if source.has_fit else (None, None)
        if isinstance(fitted, SelectionFit):
            pk, fitted = fitted.final_model, fitted.chosen
        if not isinstance(pk, PKModel) or not isinstance(fitted, PKFit):
            raise InputError(NOT_PK)
        return cls(pk, source, fitted)

    @cached_property
    def choices(self) -> list["Fits"]:
        """After a search, each model that its replicates chose. Its `estimates` are those of one of them."""
        found = self._search.choices(self.run.distribution.ledger) if self.run and self._search else []
        return [Fits(choice.model, choice=choice) for choice in found]

    @property
    def _search(self) -> SelectionFit | None:
        return searched(self.run) if self.run else None

    @property
    def model(self) -> Model:
        """As it was declared, and not yet joined to any records."""
        return self.pk.form

    @property
    def study(self) -> Problem | None:
        return self.fitted.problem if self.fitted else self.choice.problem if self.choice else None

    @cached_property
    def layout(self) -> Layout:
        """Its `names` are those of the columns of `estimates` and of `drawn`."""
        return self.study.layout if self.study else Layout(self.model)

    @cached_property
    def estimates(self) -> np.ndarray:
        if self.distribution is None:
            starts = self.layout.results(self.layout.start())
            if self.choice is None:
                return starts
            fullest = self.choice.values[np.isnan(self.choice.values).sum(axis=1).argmin()]
            return np.where(np.isnan(fullest), starts, fullest)
        return np.array([estimate.value for estimate in self.distribution.estimates[: len(self.layout.names)]])

    @cached_property
    def distribution(self) -> Distribution | None:
        """Its first results are the `estimates`."""
        return final_distribution(self.run) if self.run else None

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
        values = dict(zip(self.layout.names, self.estimates))
        return {"model": self.file.path.name, "model_sha256": self.file.sha256, "values": values} if self.file else {}

    def notes(self) -> list[Note]:
        """Say which values a model stands for, or which of a run's replicates are lacking."""
        if self.run is None:
            output = self.pk.nonmem_output
            return [
                Note("simulation.nonmem_values", file=output.path.name) if output else Note("simulation.own_values")
            ]
        if not len(self.ledger):
            return [Note("simulation.no_replicates")]
        notes = [Note("simulation.failed_replicates", failed=self.failed, attempts=len(self.ledger))]
        return notes if self.failed else []

    @property
    def failed(self) -> int:
        """How many of the run's replicates did."""
        return int(np.count_nonzero(self.run.distribution.ledger.statuses())) if self.run else 0

    def choice_notes(self) -> list[Note]:
        """For a tool that uses the `choices`."""
        return [Note("simulation.own_models", models=len(self.choices))] if self.choices else []

    @cached_property
    def valid(self) -> np.ndarray:
        """The replicates that have every value, counted from 0."""
        whole = np.isin(self.ledger.reasons[:, : len(self.estimates)], (Reason.ok, Reason.not_run)).all(axis=1)
        return np.flatnonzero(whole & (self.ledger.statuses() == Reason.ok))

    def by_model(self) -> list[tuple["Fits", np.ndarray, np.ndarray]]:
        """Each model of the run's replicates, with those that have it and all of its values, and then those values."""
        if not self.choices:
            return [(self, self.valid, self.ledger.values[self.valid, : len(self.estimates)])] if self.run else []
        own = ((fits, fits.choice, ~np.isnan(fits.choice.values).any(axis=1)) for fits in self.choices if fits.choice)
        return [(fits, choice.rows[whole], choice.values[whole]) for fits, choice, whole in own if whole.any()]

    def drawn(self, count: int, seed: int) -> tuple[np.ndarray | None, np.ndarray]:
        """Some valid replicates and their values. If there is none, they are None, and each row has the estimates."""
        if not len(self.valid):
            return None, np.tile(self.estimates, (count, 1))
        chosen = in_turn(self.valid, count, seed)
        return chosen, self.ledger.values[chosen, : len(self.estimates)]

    def extended(
        self, consequence: Consequence, pool: Pool, title: str, own: Sequence[Callable[..., Ledger]] = ()
    ) -> Extended:
        """Compute further results at every fit. After a search, `own` are their functions for each of the `choices`.

        A replicate then has its own model. The estimates, the jackknife and the variances' limits have the final one.
        """
        if self.run is None or self.distribution is None:
            return self.at_estimates(consequence)
        consequence, run = replace(consequence, covariances=self._covariances), self.distribution
        if own:
            choices = [fits.choice for fits in self.choices if fits.choice]
            function = _OwnModels(
                consequence.function, own, [(each.rows, each.values) for each in choices], len(consequence.results)
            )
            consequence, run = (
                replace(consequence, function=function, uses=np.append(consequence.uses, False)),
                self._numbered,
            )
        return extended(self.run.analysis.bootstrap, run, consequence, pool, title)

    @cached_property
    def _numbered(self) -> Distribution:
        """With one more result, which is a replicate's number, and otherwise -1. Only its own search can fail it."""
        assert self.run is not None and self.distribution is not None
        final, statuses = self.distribution, self.run.distribution.ledger.statuses()
        values = np.column_stack(
            [np.where(final.ledger.reasons == Reason.ok, final.ledger.values, self.estimates), np.arange(len(statuses))]
        )
        return replace(
            final,
            estimates=[*final.estimates, Estimate("replicate", -1)],
            ledger=Ledger.of(values, statuses[:, None], final.ledger.flags),
            jackknife=replace(
                final.jackknife, values=np.pad(final.jackknife.values, ((0, 0), (0, 1)), constant_values=-1)
            ),
            references=[*final.references, None] if final.references else (),
        )

    def at_estimates(self, consequence: Consequence) -> Extended:
        """The further results with no replicates."""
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


@dataclass(frozen=True, eq=False)
class _OwnModels:
    """Gives each replicate, whose number ends its row of values, the results of the model that it chose."""

    final: Callable[..., Ledger]
    functions: Sequence[Callable[..., Ledger]]
    choices: Sequence[tuple[np.ndarray, np.ndarray]]
    """For each function, its replicates and their values."""
    width: int

    def __call__(self, values: np.ndarray, *weights: np.ndarray) -> Ledger:
        numbers, found = values[:, -1].astype(int), Ledger.of(np.full((len(values), self.width), np.nan))
        parts = [(self.final, numbers < 0, values[numbers < 0, :-1])]
        for function, (rows, own) in zip(self.functions, self.choices):
            chose = np.isin(numbers, rows)
            parts.append((function, chose, own[np.searchsorted(rows, numbers[chose])]))
        for function, chose, own in (part for part in parts if part[1].any()):
            made = function(own, *(each[chose] for each in weights))
            found.values[chose], found.reasons[chose] = made.values, made.reasons
        return found


def searched(run: Outcome) -> SelectionFit | None:
    """The fit of a run of `covariates` or `search`."""
    fitted = run.analysis.fitted if run.has_fit else None
    return fitted if isinstance(fitted, SelectionFit) else None


def final_distribution(run: Outcome) -> Distribution:
    """A run's own or, after a search, that of the final model taken as given, under that model's own names."""
    whole, search = run.distribution, searched(run)
    if search is None:
        return whole
    names = [estimate.name for estimate in whole.estimates]
    places = list(map(names.index, search.naive_names if search.naive_names[0] in names else search.chosen_names))
    final, own = whole.only(places), search.chosen.problem.layout.names
    return replace(
        final,
        estimates=[replace(estimate, name=name, naive_of=None) for estimate, name in zip(final.estimates, own)],
        jackknife=replace(whole.jackknife, values=whole.jackknife.values[:, places]),
        saved=None,
    )


def in_turn(replicates: np.ndarray, count: int, seed: int) -> np.ndarray:
    """So many of these, in a random order, and each again only when all have been taken."""
    keys = Streams(seed, range(1), "replicates").uniform(len(replicates))[0]
    return np.resize(replicates[np.argsort(keys, kind="stable")], count)
