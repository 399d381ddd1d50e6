"""`Agreement`: the options, and the results that they ask for."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from bootwise.agreement.comparison import Deming, DemingWeights
from bootwise.agreement.fitted import AgreementFit
from bootwise.agreement.measurements import MAX_OCCASIONS, Measurements, from_columns, from_long
from bootwise.agreement.metrics import AVERAGES, DEMING, LOGARITHMS, Metric
from bootwise.core.errors import InputError, suggestion
from bootwise.core.keywords import listed
from bootwise.core.reasons import SHARED_REASONS, numbered
from bootwise.resampling.estimator import Estimator, Request, Study
from bootwise.resampling.requirements import Requirement, read_requirements
from bootwise.resampling.saved_fits import EarlierFit, ReportedFit

_FOR_FEATURES = (Metric.ccc, Metric.icc_agreement, Metric.repeatability)
_NO_LINE = "The pairs set no such line: they are too few, at one level, or do not rise together. Check the columns."


@dataclass(frozen=True)
class Agreement(Estimator):
    """Agreement between two columns, among `raters` in columns or, with `occasion`, of many features in a long table.

    Args:
        first: The first of two columns that measure one thing.
        second: The other. The two are the command's `--pair`.
        occasion: The column of occasions, for a table with a row per unit and occasion.
        occasions: The two occasions to compare.
        features: Patterns for the columns of such a table. By default, every numeric one.
        metrics: The results to give, as the command's `--metric` does.
        log: Work on logarithms, and add ratios, CVs, and the changes in percent that are real.
        raters: A column for each rater.
        error_ratio: For Deming's line, the variance of the first method's errors over that of the second's.
        deming_weights: equal, cv for errors in proportion to the level, or by default whichever the pairs show.
        require: Tests such as "ccc > 0.85", which a feature meets if its whole interval does.

    Example:
        print(bw.bootstrap("examples/retest.csv", bw.Agreement("scan1", "scan2", metrics="ccc"), seed=1)["ccc"])
    """

    first: str | None = None
    second: str | None = None
    occasion: str | None = None
    occasions: Sequence[str] = ()
    features: str | Sequence[str] = ()
    metrics: str | Sequence[str] = ()
    log: bool = False
    raters: str | Sequence[str] | None = None
    error_ratio: float | None = None
    deming_weights: DemingWeights | None = None
    require: str | Sequence[str] | None = None

    kind = "agree"
    reasons = SHARED_REASONS | numbered({"not_identified": _NO_LINE})

    def __post_init__(self) -> None:
        self._read_options(listed, "occasions", "features", "metrics")
        forms = [self.first is not None, self.raters is not None, self.occasion is not None]
        stray = self.occasion is None and (self.occasions or self.features)
        if sum(forms) != 1 or (self.first is None) != (self.second is None) or stray:
            raise InputError(
                "Give either --pair A B, or --raters A,B,C, or --unit and --occasion with any --occasions and "
                "--features."
            )
        if self.raters is not None:
            object.__setattr__(self, "raters", _rater_names(self.raters))
        object.__setattr__(self, "require", listed("--require", self.require) or None)
        for metric in (*self.metrics, *(each.result for each in self.requirements)):
            if metric not in Metric.__members__:
                raise InputError(f"'{metric}' is not a metric. {suggestion(metric, Metric.__members__)}")
        if self.error_ratio is not None:
            self._check_error_ratio(self.error_ratio)
        if self.deming_weights not in (None, *get_args(DemingWeights)):
            raise InputError(f"--deming-weights is {self.deming_weights!r}. Give auto, equal or cv.")

    @property
    def default_replicates(self) -> int:
        return 9999 if self.occasion is None else 1999

    @property
    def requirements(self) -> list[Requirement]:
        return read_requirements(listed("--require", self.require))

    def check_replicates(self, replicates: int) -> None:
        if self.require and not replicates:
            raise InputError("--require is judged by the intervals, and -B 0 gives none. Give a larger -B.")

    def study(self, request: Request) -> Study:
        if self.occasion is None:
            return from_columns(request, self.raters or [str(self.first), str(self.second)], self.log)
        return from_long(request, self.occasion, self.occasions, self.features, self.log)

    def restore(self, study: Study, earlier: EarlierFit) -> AgreementFit:
        """A run of format 1 or 2 has fewer percentages than are now usual."""
        reported = {name.rpartition(":")[2] for name in earlier.estimates} if isinstance(earlier, ReportedFit) else None
        return self.fit(study, [m for m in Metric if m.percent and reported is not None and m.name not in reported])

    def fit(self, study: Study, absent: Sequence[Metric] = ()) -> AgreementFit:
        assert isinstance(study, Measurements)
        pairs = len(study.occasions) == 2
        possible = [m for m in Metric if (pairs or not m.pairs_only) and (self.log or not m.needs_log)]
        chosen = [Metric[name] for name in self.metrics] or [
            m for m in possible if self._is_usual(m) and m not in absent
        ]
        chosen += DEMING if (self.error_ratio or self.deming_weights) and not self.metrics else ()
        chosen += [Metric[each.result] for each in self.requirements]
        for metric in chosen:
            if metric not in possible:
                two = "raters: give them as --pair" if self.raters else "occasions: choose them with --occasions"
                raise InputError(f"{metric.name} needs {f'two {two}' if metric.pairs_only and not pairs else '--log'}.")
        chosen += [LOGARITHMS[metric] for metric in chosen if metric in LOGARITHMS]
        deming = Deming(self.error_ratio or 1.0, self.deming_weights or ("equal" if self.log else "auto"))
        return AgreementFit(study, list(dict.fromkeys(chosen)), self.log, deming, not self.metrics, self.requirements)

    def _is_usual(self, metric: Metric) -> bool:
        if self.occasion is not None:
            return metric in _FOR_FEATURES or metric.percent
        return self.raters is not None if metric in AVERAGES else metric <= Metric.trend

    def _check_error_ratio(self, ratio: float) -> None:
        if isinstance(ratio, str) or not 0 < ratio < math.inf:
            raise InputError(
                f"--error-ratio is {ratio!r}, but must be a positive number: the variance of the first method's errors "
                "over that of the second's."
            )
        object.__setattr__(self, "error_ratio", float(ratio))
        if self.metrics and not any(metric.name in self.metrics for metric in DEMING):
            raise InputError("--error-ratio is only for Deming's line. Add --metric deming_slope, or leave it out.")


def _rater_names(given: Sequence[str]) -> list[str]:
    """A text is split at its commas, but not within double quotes."""
    if isinstance(given, str):
        given = [name.strip() for name in next(csv.reader([" ".join(given.splitlines())], skipinitialspace=True))]
    names = list(map(str, given))
    if "" in names:
        raise InputError("--raters has an empty name. Give the columns with one comma between them, as in A,B,C.")
    if not 2 <= len(names) <= MAX_OCCASIONS:
        raise InputError(
            f"--raters needs from 2 to {MAX_OCCASIONS} columns, not {len(names)}. Give them with commas between, and "
            'in quotes if they have spaces, as in --raters "Dr A,Dr B,Dr C".'
        )
    return names
