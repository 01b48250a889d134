"""The one decision of a report. The page, mail, terminal, tables and `assign` only read it."""

from dataclasses import dataclass
from typing import Literal

from .estimates import Estimate
from .policy import Evidence, RuleName

Action = Literal[
    "treat",
    "treat if it pays",  # the treatment works, but no policy could be valued
    "treat nobody",
    "undecided",  # the data is sound, but shows no effect
    "withheld",
]
# How treatment was assigned, as far as the data shows.
Design = Literal["checked", "unchecked", "observational"]


@dataclass(frozen=True)
class GuardrailHarm:
    """A guardrail that some treatments raise."""

    guardrail: str
    treatments: tuple[str, ...]  # those that are shown to raise it
    is_avoided: bool  # whether the decision gives none of them, and does not raise it otherwise
    rise: Estimate | None  # per audience row, under the decision; None if it is avoided


@dataclass(frozen=True)
class Decision:
    """What to do. A withheld decision has no rule, treatment, gain or evidence."""

    action: Action
    design: Design
    audience: int  # the number of rows that it is for
    rule: RuleName | None = None  # None unless a policy was selected
    treatments: tuple[str, ...] = ()  # those that it gives to any row
    share_treated: float | None = None
    # Per audience row: the rule's net gain or, without a rule, the benefit of the main treatment.
    gain: Estimate | None = None
    evidence: Evidence | None = None
    blocking_findings: tuple[str, ...] = ()  # the ids of the findings that withhold it
    guardrails: tuple[GuardrailHarm, ...] = ()
    harmful_treatments: tuple[str, ...] = ()  # those that harm the outcome on average

    @property
    def is_withheld(self) -> bool:
        return self.action == "withheld"

    @property
    def harms_guardrail(self) -> bool:
        return not all(harm.is_avoided for harm in self.guardrails)
