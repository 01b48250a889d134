"""Hypothesis tests of each treatment's average effect, and of its model's ranking."""

import math
from collections.abc import Iterator, Sequence

from ...arrays import round_significant
from ...inference.intervals import ALPHA, Inference, adjust_holm
from ...inference.power import MIN_DETECTABLE_Z
from ...results.performance import Direction, Verdict, WithheldReason
from ..findings import FindingData, make_finding
from ..inputs.experiment import Experiment, Group, Treatment

MIN_RANKING_EVENT_COUNT = 10
"""With fewer events in a group, the ranking is not tested."""
MIN_RELIABLE_EVENT_COUNT = 30
"""With fewer events in a group, the normal approximation is doubtful."""


def _count_events(experiment: Experiment, group: Group) -> int:
    """Return the number of rows in the minority class, or with a non-zero amount."""
    if experiment.outcome.is_class:
        return min(group.nonzero_count, group.row_count - group.nonzero_count)
    return group.nonzero_count


def _has_few_events(experiment: Experiment, treatment: Treatment, min_count: int) -> bool:
    return any(
        _count_events(experiment, group) < min(min_count, group.row_count / 4)
        for group in (experiment.control, treatment.group)
    )


def compute_verdicts(
    experiment: Experiment,
    inferences: Sequence[dict[str, Inference]],
    withheld_reasons: Sequence[WithheldReason | None],
) -> list[Verdict]:
    """Return each treatment's verdict, from its headline `inferences` by metric name."""
    ates = [
        metrics["ate"] if reason in (None, "seen rows") else None
        for metrics, reason in zip(inferences, withheld_reasons, strict=True)
    ]
    reasons: list[WithheldReason | None] = [
        reason
        or (
            "few events"
            if _has_few_events(experiment, treatment, MIN_RANKING_EVENT_COUNT)
            else None
        )
        for treatment, reason in zip(experiment.treatments, withheld_reasons, strict=True)
    ]
    auucs = [
        None if reason else metrics.get("auuc")
        for metrics, reason in zip(inferences, reasons, strict=True)
    ]
    verdicts = []
    tests = zip(ates, classify_directions(ates), classify_directions(auucs), strict=True)
    for index, (ate, effect_test, ranking_test) in enumerate(tests):
        is_withheld = withheld_reasons[index] and experiment.treatments[index].effect_column
        if "auuc" not in inferences[index] and not is_withheld:
            ranking_test = ("untested", None)
        detectable_effect = MIN_DETECTABLE_Z * ate.se if ate else None
        verdicts.append(Verdict(*effect_test, *ranking_test, reasons[index], detectable_effect))
    return verdicts


def classify_directions(
    inferences: Sequence[Inference | None],
) -> Iterator[tuple[Direction, float | None]]:
    """Yield the direction and Holm-adjusted p-value of each inference. None is withheld."""
    p_values = iter(adjust_holm([inference.p_value for inference in inferences if inference]))
    for inference in inferences:
        if inference is None:
            yield "withheld", None
        elif (p_value := next(p_values)) >= ALPHA:
            yield "unclear", p_value
        else:
            yield "positive" if inference.value > 0 else "negative", p_value


def collect_findings(
    experiment: Experiment, treatment: Treatment, verdicts: Sequence[Verdict]
) -> Iterator[FindingData]:
    """Yield the findings for `treatment`, given the `verdicts` of all treatments."""
    name, verdict = treatment.group.name, verdicts[treatment.index]
    if treatment.effect_column and verdict.ranking != "positive":
        is_mild = any(other.ranking == "positive" for other in verdicts)
        yield make_finding("ranking_not_shown", name, is_mild, ranking=verdict.ranking)
    if verdict.detectable_effect is not None and _has_few_events(
        experiment, treatment, MIN_RELIABLE_EVENT_COUNT
    ):
        counts = [
            _count_events(experiment, group) for group in (experiment.control, treatment.group)
        ]
        required_row_count = experiment.row_count * MIN_RELIABLE_EVENT_COUNT / max(min(counts), 1)
        yield make_finding(
            "too_few_events",
            name,
            treated=counts[1],
            control=counts[0],
            detectable=verdict.detectable_effect,
            needed=f"{round_significant(required_row_count, 2, math.ceil):,.0f}",
        )
    if verdict.effect == "negative":
        yield make_finding("treatment_harms", name)
    if verdict.ranking == "negative":
        yield make_finding("ranking_reversed", name, p_value=verdict.ranking_p_value)
