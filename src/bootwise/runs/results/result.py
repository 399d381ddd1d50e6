"""`Result`: what a bootstrap gives back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bootwise.core.errors import InputError
from bootwise.runs.folders.folder import RunFolder, Start
from bootwise.runs.planning.machine import Machine
from bootwise.runs.results import checks, coverage
from bootwise.runs.results.follow_up import FollowUp
from bootwise.runs.results.outcome import Outcome
from bootwise.runs.results.saving import finish, summarise_again
from bootwise.runs.results.supplement import Supplement


@dataclass(frozen=True, eq=False, repr=False)
class Result(Outcome):
    """A finished run. Begin with `table`, `plot`, `methods` and `summary`.

    Methods with `**rule` take `interval`, `level`, `side`, `null` and `min_valid`, and refit nothing.
    """

    def table(self, format: str | None = None, to: str | os.PathLike[str] | None = None, **rule: Any) -> Any:
        """Give a pandas table with a row per result: its estimate, standard error, bias and interval.

        With a `format` (csv, markdown, latex, docx or xlsx) it is the table of a manuscript instead, as text or bytes.
        With `to`, that is written to a new file, whose path is given.
        """
        Machine.among(rule)
        rule.pop("seed", None)  # Every command on a run takes these, though nothing is drawn or refitted here.
        if format is None and to is None:
            return self.estimates_table(**rule)
        from bootwise.runs.results.table import Document

        path = None if to is None else Path(to).expanduser()
        made = Document.of(self, format, path, rule)
        return made.write(path) if path else made.text or made.content

    def check(self, **options: Any) -> Supplement:
        """Model checks, influence and seed sensitivity. The options are `ppc`, `simulations`, `seeds`, `seed` and
        `show_labels`.
        """
        return checks.check(self, Machine.among(options), options)

    def vpc(self, **options: Any) -> FollowUp:
        """The visual predictive check of a PK model. The options are `x`, `bins` or `edges`, `by`, `percentiles`,
        `correct`, `log_y`, `simulations`, `unit_of` and `seed`.
        """
        from bootwise.runs.results.pk.vpc import vpc

        return vpc(self, Machine.among(options), options)

    def profile(self, of: str | Sequence[str] = (), **options: Any) -> FollowUp:
        """Likelihood intervals for a PK model or a curve, by default of every estimate. The options are `level`, and
        `interval` for the bootstrap's that stand beside them.
        """
        from bootwise.runs.results.profile import profile

        return profile(self, Machine.among(options), options | {"of": of or None})

    def coverage(self, **options: Any) -> Supplement:
        """How often each interval covers, in simulated studies. The options are `studies`, `replicates`, `seed`,
        `interval` and `level`.
        """
        return coverage.coverage(self, Machine.among(options), options)

    def simulate(self, regimen: str | Sequence[str] = (), **options: Any) -> FollowUp:
        """Exposures and target attainment under regimens, with `of`, `target`, `set`, `by`, `subjects` and `unit_of`.

        With `design` and `simulations` it gives simulated data sets instead. Both take `seed`, `interval` and `level`.
        """
        from bootwise.runs.results.pk.dosing import data_sets, regimens

        command = regimens.simulate if options.get("design") is None else data_sets.simulate
        return command(self, Machine.among(options), options | {"regimen": regimen or None})

    def forest(self, of: str | Sequence[str] = (), **options: Any) -> FollowUp:
        """Each covariate's effect as a ratio. The options are `regimen`, `vary`, `set`, `range` and `unit_of`."""
        from bootwise.runs.results.pk.dosing.forest import forest

        return forest(self, Machine.among(options), options | {"of": of})

    def gather(self, *earlier: "Result | str | os.PathLike[str]", **options: Any) -> FollowUp:
        """One page for a reviewer, with this saved run and all that was saved under it. `save` writes the page.

        `earlier` runs, such as the base model, come first as chapters of their own. The option is `show_labels`.
        """
        from bootwise.runs.results.gathering.gather import gather

        Machine.among(options)  # Nothing is refitted.
        return gather([*earlier, self], options)

    def save(self, path: str | os.PathLike[str], report: bool = True) -> Path:
        """Write a run folder. One that already holds anything is refused."""
        if self.folder is not None and self.folder.is_dir():
            return RunFolder(self.folder).copy_to(path)
        plan = self.analysis.plan
        record = {**self.description["provenance"], "data_sha256": plan.source.file.sha256}
        folder = RunFolder.create(path, plan, Start(record, report, self.analysis.improvements))
        finish(replace(self, description={**self.description, "provenance": record}), folder, report)
        return folder.path

    def report(self, **rule: Any) -> "Result":
        """Add a summary and a page to the run folder, under reports/. Gives the result under that rule."""
        if self.folder is None:
            raise InputError("This result has no folder. Save it first: bw.load(result.save(path)).report()")
        return summarise_again(self, self.folder, rule)
