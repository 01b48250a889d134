"""Findings, as the sentences that were saved."""

from dataclasses import dataclass

from ..config.finding_levels import Level


@dataclass(frozen=True)
class Finding:
    """A rendered warning or note about the data, the experiment or the model."""

    id: str
    level: Level  # the severity
    message: str
    next_step: str  # the recommended action
    treatment: str | None  # None if it applies to all treatments
