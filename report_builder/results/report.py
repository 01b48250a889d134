"""The content of a report, as frozen aggregates. Nothing here is a row of the data."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ..config.settings import Dialect
from ..formatting import Unit, opening
from .common import Estimator, Outcome, OutcomeClasses, Skipped
from .decision import Decision
from .distribution import Distribution
from .estimates import Estimate
from .findings import Finding
from .flow import Flow
from .importance import Importance
from .other_outcomes import CappedOutcome, OtherOutcome
from .performance import Adjusted, Calibration, Empirical, Overall, Rival, Verdict
from .policy import Policy
from .positivity import Overlap, Positivity
from .randomization import Balance, Randomization, Sensitivity
from .review import Review
from .segments import Breakdown, Segments
from .terminology import Terminology
from .trend import Trend

FORMAT_VERSION = 3
Status = Literal["good", "caution", "bad", "unknown"]
Unrecorded = Literal[
    "answer_evidence",  # the evidence from which the summary's answers are rebuilt
    "excluded_counts",  # which rows are outside the overlap; counts by bin are approximate
    "group_spacing",  # that the row floor between curve points holds within each group
]
Chapter = Literal["performance", "treatment"]
STANDALONE = "standalone"  # the key of a `Standalone` in a field's metadata
NOT_SAVED = Skipped("The release that made this report did not compute it.", "Build it again.")
"""The default of a diagnostic that is newer than the format, so that older reports still load."""


@dataclass(frozen=True)
class Standalone:
    """Marks a field of `TreatmentResult` as a diagnostic that depends on no other one.

    The field's name selects the files that compute and present it:

    - `diagnostics/NAME.py`, with the functions that `pipeline.standalone` calls;
    - `reporting/charts/NAME.py`, with `CHARTS`, if it has any;
    - `templates/sections/NAME.html`, with its heading (of id NAME), contents badge and lead.

    Sections of one chapter appear in field order. A new field takes `default=NOT_SAVED` and
    `kw_only=True`.
    """

    chapter: Chapter
    label: str  # its name in the list of what was not computed
    needs_model: bool = False  # whether it reads the predicted effects


@dataclass(frozen=True)
class TreatmentResult:
    """The results of one treatment against control, on the rows of those two arms.

    A diagnostic that could not be computed is a `Skipped`, whose `skipped` gives the reason and
    whose `remedy` the next step. Test for it with `isinstance` before reading an estimate.
    """

    name: str
    label: str
    n_treated: int
    n_control: int
    mean_treated: float
    mean_control: float
    dropped_treated: int
    dropped_control: int
    verdict: Verdict
    empirical: Empirical
    adjusted: Adjusted | Skipped
    overlap: Overlap | Skipped
    sensitivity: Sensitivity | Skipped
    distribution: Distribution | Skipped = field(
        metadata={
            STANDALONE: Standalone(
                "performance", "the distribution of the predicted effect", needs_model=True
            )
        }
    )
    calibration: Calibration | Skipped
    rivals: tuple[Rival, ...]
    segments: Segments | Skipped
    importance: Importance | Skipped
    randomization: Randomization | Skipped
    positivity: Positivity | Skipped = field(
        metadata={STANDALONE: Standalone("treatment", "positivity")}
    )
    balance: Balance | Skipped
    is_confounded: bool = False  # whether the propensity varies between rows
    on_treated: Estimate | Skipped | None = None  # the average effect on the treated
    on_treated_share: float | None = None  # the fraction of treated rows within the overlap
    breakdowns: tuple[Breakdown, ...] = ()

    @property
    def heading(self) -> str:
        """The label for the start of a sentence. A name from the data keeps its case."""
        return _format_heading(self.name, self.label)

    @property
    def headline(self) -> Empirical | Adjusted:
        """The adjusted estimates if there are any, else the empirical ones."""
        return self.empirical if isinstance(self.adjusted, Skipped) else self.adjusted

    @property
    def ate_value(self) -> float:
        """The point estimate of the headline ATE, or 0 if it was skipped."""
        ate = self.headline.ate
        return ate.value if isinstance(ate, Estimate) else 0

    @property
    def is_withheld(self) -> bool:
        """Whether the average effect is not identified, on all rows or on most of them."""
        return self.verdict.effect == "withheld"

    @property
    def is_empirical_valid(self) -> bool:
        """Whether differences in means are effects. If not, they are saved only for audit."""
        return not (self.is_confounded or self.is_withheld)


STANDALONE_DIAGNOSTICS: dict[str, Standalone] = {
    member.name: member.metadata[STANDALONE]
    for member in fields(TreatmentResult)
    if STANDALONE in member.metadata
}


def list_standalone_diagnostics(chapter: Chapter) -> list[str]:
    """Return the names of the standalone diagnostics in `chapter`, in field order."""
    return [name for name, entry in STANDALONE_DIAGNOSTICS.items() if entry.chapter == chapter]


@dataclass(frozen=True)
class Answer:
    """One question of the report's summary, with its status and its answer."""

    question: str
    status: Status
    short: str
    sentences: tuple[str, ...]


@dataclass(frozen=True)
class Method:
    """The estimator, nuisance models and corrections that were selected for this data."""

    estimator: Estimator
    level: float
    sample_rows: int
    folds: int | None
    outcome_models: tuple[str, ...]  # control first
    propensity_models: tuple[str, ...]
    is_pooled: bool  # whether rows were pooled in rank slices
    cluster: str | None
    clusters: int | None  # None when there are too many to count
    baseline: tuple[str, ...]  # the description of the model that --fit selected
    strata: tuple[str, ...] = ()  # the groupings that were adjusted for by stratum
    widening: float = 1.0  # the largest standard error inflation of any treatment
    population: int | None = None  # the population size that the sampling weights represent


@dataclass(frozen=True)
class Input:
    """The identity of one input table."""

    role: Literal["data", "train", "list"]
    name: str
    rows: int
    sha256: str
    # The separator, decimal mark and date order that were inferred from its values.
    dialect: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Provenance:
    """The inputs, options and library versions that a report was built with."""

    created: str
    inputs: tuple[Input, ...]
    settings: dict[str, Any]
    model: str | None  # the type of a fitted model that made the predictions
    seed: int
    versions: dict[str, str]
    flow: Flow | None = field(default=None, metadata={"omit_if_empty": True})  # from `prepare`

    def get_data_dialect(self) -> dict[str, str]:
        """Return the dialect of the evaluated data: explicit options, else inferred values."""
        explicit = {option.name: self.settings.get(option.name) for option in fields(Dialect)}
        inferred = next((source.dialect for source in self.inputs if source.role == "data"), {})
        return inferred | {name: str(value) for name, value in explicit.items() if value}


@dataclass(frozen=True)
class Results:
    """Every estimate, verdict and finding of a report. `Report.results` holds one.

    A part that could not be computed is a `Skipped`, with the reason in `skipped` and the next
    step in `remedy`. The field names are the keys of the saved JSON.

    Attributes:
        format_version: The version of the saved format. An older report is upgraded on load.
        outcome: The main outcome's column, type and direction.
        control: The control group's value in the treatment column.
        control_label: The control group's name in the report's text.
        n_rows: The number of evaluated rows.
        summary: The questions and answers of the first screen.
        treatments: The results of each treatment against control.
        overall: The estimates over all treatments.
        policy: The recommended policy and its value, or `Skipped`.
        findings: The problems that the checks detected.
        method: The estimator and the nuisance models.
        provenance: The inputs, options and library versions.
        review: The realized results of a campaign, if this is from `Report.review`.
        other_outcomes: The effects on secondary outcomes and guardrails.
        capped: The effects on outcomes capped at the quantile `cap`.
        trend: The comparison with the reports of `previous`, if any.
        words: The terminology of the messages.
        outcome_classes: The outcome's labels, if it has a `positive_class`.
        decision: What to do, or why that is withheld. `policy` holds the evaluated rules even then.
        unrecorded: What an upgraded report's release did not record. Saved only if not empty.
    """

    format_version: int
    outcome: Outcome
    control: str
    control_label: str
    n_rows: int
    summary: tuple[Answer, ...]
    treatments: tuple[TreatmentResult, ...]
    overall: Overall
    policy: Policy | Skipped
    findings: tuple[Finding, ...]
    method: Method
    provenance: Provenance
    review: Review | None = None  # only in the review of a campaign
    other_outcomes: tuple[OtherOutcome, ...] = ()
    capped: tuple[CappedOutcome, ...] = ()
    trend: Trend | None = None
    words: Terminology = field(default_factory=Terminology)  # the terminology of its messages
    outcome_classes: OutcomeClasses | None = None
    decision: Decision | None = None  # None only in an older file, until a `Report` derives it
    unrecorded: tuple[Unrecorded, ...] = field(default=(), metadata={"omit_if_empty": True})

    def get_decision(self) -> Decision:
        assert self.decision is not None
        return self.decision

    @property
    def featured_treatment(self) -> TreatmentResult:
        """The treatment to quote: the recommended one, else the one with the clearest effect."""
        policy = self.policy
        recommended = None if isinstance(policy, Skipped) else policy.recommendation.treatment

        def compute_priority(treatment: TreatmentResult) -> tuple[bool, bool, bool, bool, float]:
            benefit = self.outcome.sign * treatment.ate_value
            is_harmful = treatment.verdict.effect == "negative"
            return (
                treatment.verdict.effect == "positive",
                treatment.name == recommended,
                is_harmful,
                not treatment.is_withheld,
                abs(benefit) if is_harmful else benefit,
            )

        return max(self.treatments, key=compute_priority)

    @property
    def is_priced(self) -> bool:
        if self.review:
            return self.review.terms.is_priced
        return self.provenance.settings.get("value") is not None

    @property
    def money(self) -> Unit:
        """The unit of gains and costs: the currency if there is a `value`, else the outcome's."""
        return Unit(currency=self.words.currency) if self.is_priced else self.outcome.total_unit

    @property
    def has_leakage(self) -> bool:
        """Whether the model appears to have been trained on the evaluated rows."""
        return any(treatment.verdict.obstacle == "seen rows" for treatment in self.treatments)

    @property
    def assumes_no_leakage(self) -> bool:
        """Whether the absence of leakage is assumed, with neither training rows nor `fit`."""
        has_training_rows = any(source.role == "train" for source in self.provenance.inputs)
        return not (has_training_rows or self.provenance.settings.get("fit"))

    @property
    def control_heading(self) -> str:
        return _format_heading(self.control, self.control_label)


def _format_heading(name: str, label: str) -> str:
    return name if label == name else opening(label)
