"""What an estimator offers if it measures how well its model predicts."""

from abc import abstractmethod
from typing import Any

from bootwise.resampling.estimator import Fitted
from bootwise.resampling.ledger import Ledger


class Validated(Fitted):
    """It scores each replicate's model on the original data too, and keeps the difference in the ledger's extras."""

    @abstractmethod
    def validation(self, ledger: Ledger) -> dict[str, Any] | None:
        """Give the summary's `validation`: each measure, apparent and corrected for optimism. None if there is none."""


def validation_part(fitted: Fitted, ledger: Ledger) -> dict[str, Any]:
    """Give the summary's entry, or nothing."""
    found = fitted.validation(ledger) if isinstance(fitted, Validated) else None
    return {} if found is None else {"validation": found}
