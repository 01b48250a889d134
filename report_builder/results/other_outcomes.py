"""Effects on secondary, guardrail and capped outcomes."""

from dataclasses import dataclass
from typing import Literal

from .common import Skipped
from .estimates import Estimate

Change = Literal["rises", "falls", "unclear", "withheld"]


@dataclass(frozen=True)
class OtherEffect:
    """One treatment's effect on a secondary outcome, with the outcome's own sign."""

    name: str  # of the treatment
    ate: Estimate | Skipped
    relative: Estimate | Skipped  # `ate` as a fraction of `base`
    base: Estimate | None  # the mean without treatment
    change: Change  # the direction of `ate`, after Holm's correction


@dataclass(frozen=True)
class OtherOutcome:
    """A secondary outcome, a guardrail or a ratio."""

    name: str
    is_class: bool
    is_guardrail: bool  # whether an increase is a finding
    treatments: tuple[OtherEffect, ...]
    under_rule: Estimate | None  # the recommended policy's effect, per audience row
    change_under_rule: Change
    numerator: str | None = None  # this and the next are the columns of a ratio
    denominator: str | None = None


@dataclass(frozen=True)
class CappedEffect:
    """One treatment's effect on a capped outcome."""

    name: str  # of the treatment
    ate: Estimate | Skipped
    change: Change  # the direction of `ate`, after Holm's correction


@dataclass(frozen=True)
class CappedOutcome:
    """An outcome that is winsorized from above."""

    name: str
    limit: float  # larger values are replaced by this
    share: float  # the fraction of rows above `limit`
    treatments: tuple[CappedEffect, ...]
