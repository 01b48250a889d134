"""The options of `plan`."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from . import parsers
from .campaign_options import parse_share
from .descriptors import Option
from .settings import Files, Label


def _parse_nonzero(value: Any) -> float:
    with suppress(TypeError, ValueError):
        is_percent = isinstance(value, str) and value.endswith("%")
        number = float(value[:-1]) / 100 if is_percent else float(value)
        if 1e-18 < abs(number) < parsers.MAX_AMOUNT and not isinstance(value, bool):
            return number
    raise ValueError("a number other than 0, such as 0.05 or 5%")


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """The outcome of a planned test, and either its lift or its size."""

    baseline: Option[Label, float | None] = Option(
        _parse_nonzero, "X", "the mean outcome without treatment; a rate, unless --std is given"
    )
    std: Option[float, float | None] = Option(
        parsers.parse_amount, "X", "the standard deviation of a numeric outcome"
    )
    from_report: Option[Any, Any] = Option(
        parsers.parse_source, "REPORT", "take the baseline, variance, clusters and arms from this"
    )
    lift: Option[Label, float | None] = Option(
        _parse_nonzero, "X", "the change to detect, relative to the baseline, such as 0.05"
    )
    rows: Option[int, int | None] = Option(
        parsers.require_integer(1, 10**15), "N", "the number of rows in all groups"
    )
    holdout: Option[Label, float | None] = Option(
        parse_share, "SHARE", "the control group's share (default 0.5, or the report's)"
    )
    power: Option[Label, float] = Option(
        parse_share, "SHARE", "the chance of detecting the lift (default 0.8)", 0.8
    )
    output: Option[Files, tuple[Path, ...]] = Option(
        parsers.parse_paths, "FILE", "also write the plan as .json", ()
    )

    def validate(self) -> None:
        """Raise `UsageError` if options conflict, or a required one is missing."""
        has_report, baseline = self.from_report is not None, self.baseline
        problems = [
            (has_report == (baseline is not None), "Pass either --baseline or --from."),
            (has_report and self.std, "--from supplies the variance. Omit --std."),
            ((self.lift is None) == (self.rows is None), "Pass either --lift or --rows."),
            (
                baseline and not self.std and not 0 < baseline < 1,
                f"--baseline is {baseline or math.nan:g}, which is not a rate between 0 and 1. "
                "Write a rate as 0.1 or 10%, or add --std for a numeric outcome.",
            ),
            (self.power < 0.5, f"--power must be at least 0.5, got {self.power:g}."),
        ]
        for is_violated, message in problems:
            if is_violated:
                raise UsageError(message)
