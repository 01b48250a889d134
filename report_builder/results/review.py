"""What a campaign realized, against what was expected."""

from dataclasses import dataclass
from typing import Literal

from .common import Outcome, OutcomeClasses
from .estimates import Estimate
from .performance import Direction
from .targeting import Prices


@dataclass(frozen=True)
class ReviewParameters:
    """The report's parameters that a review uses, saved so that it can be verified alone."""

    report_digest: str
    control: str
    treatments: tuple[str, ...]
    outcome: Outcome
    positive_class: str | None
    prices: Prices
    is_priced: bool
    error: float  # the standard error of the expected gain per row, if all were recommended
    report_id: str | None = None  # what the list's column "report" must hold
    outcome_classes: OutcomeClasses | None = None
    cluster: str | None = None


@dataclass(frozen=True)
class ReviewTier:
    rows: int
    promised: float
    delivered: Estimate


# Realized, relative to expected. "short" is far below it, but within the errors of both.
Standing = Literal["above", "below", "short", "in line"]


@dataclass(frozen=True)
class ReviewSnapshot:
    """The summary of one review in a series. Amounts are per treated row."""

    created: str
    title: str  # the name of its list
    digest: str | None  # the review's checksum; None for the review that holds the series
    rows_sent: int
    promised: Estimate
    delivered: Estimate


@dataclass(frozen=True)
class Review:
    """Amounts are per recommended row, net of cost. Tiers descend by expected gain."""

    promised: Estimate
    delivered: Estimate
    pays: Direction
    shortfall: Estimate  # expected minus realized gain
    standing: Standing
    extra_outcomes: Estimate
    cost: float
    rows_sent: int
    rows_held_out: int
    rows_absent: int  # ids missing from the outcomes, which take the value of --absent-means
    tiers: tuple[ReviewTier, ...]
    top_tier_lead: Estimate | None  # the first tier's gain minus the last tier's
    terms: ReviewParameters
    rows_explored: int = 0  # treated without being recommended; no estimate includes them
    history: tuple[ReviewSnapshot, ...] = ()  # with --previous: by date, ending with this review
