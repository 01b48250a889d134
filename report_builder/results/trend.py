"""Snapshots of earlier reports."""

from dataclasses import dataclass

from .estimates import Estimate


@dataclass(frozen=True)
class TreatmentSnapshot:
    """One treatment's estimates in one report. An estimate that was withheld is None."""

    name: str
    ate: Estimate | None
    auuc: Estimate | None
    slope: Estimate | None  # the calibration slope
    scores: tuple[float, ...]  # the 2%, 6%, ... 98% quantiles of predicted benefit
    comparable_share: float = 1.0  # the fraction of rows that the estimates cover


@dataclass(frozen=True)
class Snapshot:
    """The summary of one report in a trend."""

    created: str  # the creation timestamp
    title: str  # the report's title, or else the name of its input
    digest: str | None  # the report's checksum; None for the report that holds this trend
    n_rows: int
    independent: int  # the number of independent units: clusters, or else rows
    treatments: tuple[TreatmentSnapshot, ...]
    gain: Estimate | None  # of the recommended policy, per row
    prices: str  # gains are comparable only between reports in which this is equal


@dataclass(frozen=True)
class Trend:
    """The history of a model's reports."""

    reports: tuple[Snapshot, ...]  # by creation time, ending with the current report
