"""Comparison with earlier reports: model decay and score drift."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from ..arrays import round_significant
from ..inference.intervals import ALPHA, adjust_holm
from ..results.distribution import Distribution
from ..results.estimates import Estimate
from ..results.trend import Snapshot, TreatmentSnapshot, Trend
from .findings import FindingData, make_finding

MAX_PREVIOUS_REPORTS = 36
QUANTILE_LEVELS = (np.arange(25) + 0.5) / 25
MIN_OMITTED_FRACTION = 0.1
"""A report that lacks less of a ranking is compared as if it had all of it."""
MAX_RANK_ERROR = 0.12
"""How closely scores must follow the top of earlier ones. A shift of all scores fits worse."""
DRIFT_THRESHOLD = 0.25
"""In standard deviations of the scores. A shift this large changes which rows a cutoff selects."""


def compute_score_quantiles(distribution: Distribution) -> tuple[float, ...]:
    """Return the scores at `QUANTILE_LEVELS`, from the histogram that every format saves."""
    if distribution.is_constant:
        return (distribution.mean,) * len(QUANTILE_LEVELS)
    cumulative_counts = np.cumsum([distribution.outliers_below, *distribution.counts])
    ranks = QUANTILE_LEVELS * (cumulative_counts[-1] + distribution.outliers_above)
    increasing_counts = cumulative_counts + np.arange(len(cumulative_counts)) * 1e-9
    scores = np.interp(ranks, increasing_counts, distribution.edges)
    return tuple(round_significant(score, 5) for score in scores.tolist())


def collect_findings(trend: Trend) -> Iterator[FindingData]:
    """Yield the findings of score drift and model decay in the last report of `trend`."""
    current = trend.reports[-1]
    p_values, decay_findings = [], []
    for index, treatment in enumerate(current.treatments):
        if treatment.auuc and (auucs := get_comparable_auucs(trend, index)):
            p_value, reference = _test_auuc_decline(auucs, treatment.auuc)
            p_values.append(p_value)
            decay_findings.append(
                make_finding("model_decayed", treatment.name, was=reference, now=treatment.auuc)
            )
        if reference_report := find_score_reference(trend, index):
            yield from _check_score_drift(reference_report, current, index)
    for finding, p_value in zip(decay_findings, adjust_holm(p_values), strict=True):
        if p_value < ALPHA / 2:
            yield finding


def find_score_reference(trend: Trend, index: int) -> Snapshot | None:
    """Return the latest report whose scores for treatment `index` compare with the last's.

    Saved scores are those of the comparable rows, so the two must cover as many of their rows.
    """
    current = trend.reports[-1].treatments[index]
    for report in reversed(trend.reports[:-1]):
        previous = report.treatments[index]
        share_change = abs(previous.comparable_share - current.comparable_share)
        if current.scores and previous.scores and share_change <= MIN_OMITTED_FRACTION:
            return report
    return None


def get_comparable_auucs(trend: Trend, index: int) -> list[Estimate]:
    """Return the earlier AUUCs of treatment `index` that the last report's can be tested against.

    A part of a ranking has a smaller AUUC than the whole, even if the model is unchanged.
    """
    *earlier, current = (report.treatments[index] for report in trend.reports)
    return [
        previous.auuc
        for previous in earlier
        if current.auuc and previous.auuc and previous.auuc.se and not _is_part(current, previous)
    ]


def _is_part(current: TreatmentSnapshot, previous: TreatmentSnapshot) -> bool:
    """Return whether `current` covers fewer of its rows, or only the top of `previous`'s scores."""
    if current.comparable_share < previous.comparable_share - MIN_OMITTED_FRACTION:
        return True
    if not (current.scores and previous.scores):
        return False
    old, new = np.array(previous.scores), np.array(current.scores)
    # The range of ranks that each new quantile has among the old scores, which may be tied.
    tolerance = 0.02 * np.ptp(old)
    low, high = (old.searchsorted(new + offset) / len(old) for offset in (-tolerance, tolerance))
    if np.median(new) > old[-1] + np.ptp(old):  # another scale
        return False
    for omitted in np.arange(max(low[0], MIN_OMITTED_FRACTION), high[0] + 1e-9, 0.02):
        expected = omitted + (1 - omitted) * QUANTILE_LEVELS
        if np.maximum(low - expected, expected - high).max() < MAX_RANK_ERROR:
            return True
    return False


def _test_auuc_decline(earlier: Sequence[Estimate], current: Estimate) -> tuple[float, float]:
    """Return the one-sided p-value of a decline to `current`, and the reference AUUC.

    Two references are tested, with a Bonferroni correction: the latest of `earlier` detects a
    sudden decline, and their precision-weighted mean a gradual one.
    """
    latest = earlier[-1]
    precisions = np.array([(latest.se / auuc.se) ** 2 for auuc in earlier])
    mean = float(np.average([auuc.value for auuc in earlier], weights=precisions))
    references = (latest.value, latest.se), (mean, latest.se / math.sqrt(precisions.sum()))
    p_value, reference = min(
        (
            float(special.ndtr((current.value - value) / math.hypot(se, current.se)))
            if value > 0
            else 1.0,
            value,
        )
        for value, se in references
    )
    return min(p_value * min(len(earlier), 2), 1.0), reference


def _check_score_drift(previous: Snapshot, current: Snapshot, index: int) -> Iterator[FindingData]:
    """Compare the scores of treatment `index` by their standardized Wasserstein distance."""
    old, new = (np.array(report.treatments[index].scores) for report in (previous, current))
    scale = max(float(old.std()), float(new.std()), 0.1 * abs(float(old.mean())), 1e-300)
    sampling_error = 2 * math.sqrt(1 / previous.independent + 1 / current.independent)
    if (distance := float(np.abs(new - old).mean()) / scale) > DRIFT_THRESHOLD + sampling_error:
        medians = float(np.median(old)), float(np.median(new))
        name = current.treatments[index].name
        yield make_finding("scores_drifted", name, distance=distance, medians=medians)
