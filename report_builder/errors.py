"""Errors that a user can fix. Each states the actual and expected values, and the next step."""

from collections.abc import Sequence
from typing import Any


class ReportError(Exception):
    """The base class of every error that this package raises deliberately."""


class UsageError(ReportError, ValueError):
    """The options are invalid, regardless of the data."""


class InputError(ReportError, ValueError):
    """The data or a saved report cannot be used as it is."""


class NotANumberError(InputError):
    """The numeric `column` has a value that is not a number."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class RowsMovedError(InputError):
    """A lazy frame returned different rows, or a different order, than in an earlier pass."""


class OutputError(ReportError):
    """An output cannot be rendered or written."""


class FindingsError(ReportError):
    """Some findings match `fail_on`. They are in `findings`, and the report is in `report`."""

    def __init__(self, message: str, report: Any = None, findings: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.report, self.findings = report, findings
