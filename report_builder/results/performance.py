"""The effect, the ranking metrics and their verdicts, calibration and rival scores."""

from dataclasses import dataclass, field
from typing import Literal

from .common import Skipped
from .estimates import Band, Estimate


@dataclass(frozen=True)
class Curves:
    """Benefit per row against the treated fraction, with simultaneous bands."""

    shares: tuple[float, ...]  # the treated fraction at each point; the origin is omitted
    uplift: Band
    toc: Band  # the targeting operator characteristic
    qini: Band | None  # None for adjusted estimates
    level: float  # the top fraction at which net uplift is measured
    top: Estimate  # the mean benefit in that fraction
    rest: Estimate  # the mean benefit in the other rows


@dataclass(frozen=True)
class Normalized:
    """Ranking metrics divided by the absolute ATE."""

    auuc: float
    net_uplift: float


@dataclass(frozen=True)
class NormalizedWithQini(Normalized):
    """Ranking metrics divided by the absolute ATE, including the Qini coefficient."""

    qini: float


@dataclass(frozen=True)
class PerformanceEstimates:
    """The ATE, with the outcome's own sign, and ranking metrics, for which higher is better."""

    ate: Estimate | Skipped
    auuc: Estimate | Skipped  # the area between the uplift curve and random targeting
    net_uplift: Estimate | Skipped  # the uplift above random targeting at `Curves.level`
    autoc: Estimate | Skipped  # the area under the TOC
    curves: Curves | None
    # The mean without treatment, and the ATE as a fraction of it. Both are None in `Overall`.
    base: Estimate | None = field(default=None, kw_only=True)
    relative: Estimate | Skipped | None = field(default=None, kw_only=True)

    @property
    def is_curve_suppressed(self) -> bool:
        """Whether the score varies, but the privacy floor left its curve only an end point."""
        has_ranking = isinstance(self.auuc, Estimate) and self.auuc.se > 0
        return has_ranking and self.curves is not None and len(self.curves.shares) == 1


@dataclass(frozen=True)
class Empirical(PerformanceEstimates):
    """Estimates from unadjusted differences between treated and control means."""

    qini: Estimate | Skipped
    normalized: NormalizedWithQini | Skipped


@dataclass(frozen=True)
class Adjusted(PerformanceEstimates):
    """Estimates from doubly robust scores, whose Qini curve equals the uplift curve."""

    normalized: Normalized | Skipped


@dataclass(frozen=True)
class Overall:
    """Means over treatments, weighted by the size of each treatment group."""

    empirical: Empirical
    adjusted: Adjusted | Skipped


WithheldReason = Literal["no overlap", "not random", "table defect", "few events", "seen rows"]


Direction = Literal["positive", "negative", "unclear", "withheld", "untested"]


@dataclass(frozen=True)
class Verdict:
    """Test results, where positive is beneficial. P-values are two-sided and Holm-adjusted."""

    effect: Direction  # of the average treatment effect
    effect_p_value: float | None
    ranking: Direction  # of the AUUC
    ranking_p_value: float | None
    obstacle: WithheldReason | None  # the reason that a test is withheld
    detectable_effect: float | None  # the minimum detectable effect at 80% power


@dataclass(frozen=True)
class Decile:
    """One decile of the predicted effect."""

    rows: int  # the unweighted row count
    predicted: float  # the mean predicted benefit
    observed: Estimate  # the estimated benefit


@dataclass(frozen=True)
class Calibration:
    """Predicted against observed benefit. Perfect calibration has slope 1 and equal means."""

    deciles: tuple[Decile, ...]  # by descending score; fewer than ten if scores are tied
    mean_predicted: float
    mean_observed: Estimate
    slope: Estimate | None  # of observed on predicted; None if the predictions do not vary
    slope_is_off: bool  # whether the slope differs from 1 both significantly and materially
    mean_is_off: bool  # whether the means differ both significantly and materially
    verdict: Literal["calibrated", "off", "unclear"]

    @property
    def has_even_deciles(self) -> bool:
        """Whether there are ten groups, whose sizes differ by at most a fifth."""
        sizes = [decile.rows for decile in self.deciles]
        return len(sizes) == 10 and min(sizes) >= 0.8 * max(sizes)


@dataclass(frozen=True)
class Rival:
    """A competing score, compared with the model."""

    name: str
    auuc: Estimate
    auuc_difference: Estimate  # the model's minus the rival's
    corrected: Estimate  # that difference, with a Bonferroni interval over all comparisons
    winner: Literal["model", "rival", "unclear"]
    shares: tuple[float, ...]  # the treated fraction at each point of the uplift curve
    uplift: tuple[float, ...]  # the height at each point
    gain: Estimate | None = None  # per audience row, if this score replaces the model's
    gain_difference: Estimate | None = None  # the model's minus the rival's
