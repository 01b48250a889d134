"""Types that all results share: skipped results and the outcome."""

from dataclasses import dataclass
from typing import Literal

from ..formatting import Unit

Estimator = Literal["empirical", "weighted", "doubly robust"]


@dataclass(frozen=True)
class Skipped:
    """A result that could not be computed."""

    skipped: str  # the reason, as a sentence
    remedy: str  # the input or option that would make it available


@dataclass(frozen=True)
class OutcomeClasses:
    """The labels of an outcome with a --positive-class."""

    keys: tuple[str, ...]  # the normalized labels that have enough rows to be named
    other_share: float  # the fraction of rows with any other label, rounded up to a percent


@dataclass(frozen=True)
class Outcome:
    """The outcome variable. The mean of a class outcome is the rate of its positive class."""

    column: str
    name: str  # the display name: its label, or else the quoted column name
    is_class: bool
    lower_is_better: bool
    row: str = "row"  # the user's term for one row
    currency: str = ""  # empty unless the outcome is monetary

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    @property
    def mean_name(self) -> str:
        if not self.is_class:
            return f"average {self.name}"
        if self.name.startswith("“"):
            return f"the {self.name} rate"
        name = self.name.removeprefix("the ")
        return f"the {name}" if name.endswith(" rate") else f"the rate of {self.name}"

    @property
    def unit(self) -> Unit:
        """The unit of an effect on the mean outcome."""
        if self.is_class:
            return Unit(100.0, " percentage points", "percentage points")
        suffix = f" per {self.row}"
        return Unit(1.0, suffix, f"{self.name}{suffix}", self.currency)

    @property
    def total_unit(self) -> Unit:
        return Unit(currency=self.currency)
