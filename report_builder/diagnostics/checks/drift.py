"""Checks whether the treated fraction changes along a period that is not adjusted for."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from ...aggregation.plan import AggregationPlan, Deferred
from ...inference.intervals import MATERIAL_BIAS, Inference
from ...nuisance.features import Features
from ...nuisance.fitting import NuisanceFit
from ...nuisance.groupings import infer_day_length
from ...nuisance.population import InMemoryPopulation, compute_sampling_odds_ratios
from ...nuisance.stages.balance import ADJUSTMENT_P_VALUE, aggregate_treatment_sums
from ...nuisance.strata import StratumAggregate, TreatmentSums
from ...results.regions import Grouping
from ..findings import FindingData, make_finding
from ..inputs.experiment import Treatment

PERIOD_COUNT = 12


def plan_drift_check(
    plan: AggregationPlan, fit: NuisanceFit, treatment: Treatment, periods: Mapping[str, bool]
) -> Callable[[Inference], Iterator[FindingData]]:
    """Request group sums by period. Return a check that scales their bias by the ATE's error.

    `periods` says whether each column surely is a period. If not, its drift withholds nothing.
    """
    dates = fit.sample.unassigned_dates
    requests = [
        (grouping.feature, _request_group_sums(plan, fit, treatment.index, grouping))
        for grouping in ([] if dates is None else _generate_period_groupings(dates))
    ]
    test_count = len(requests) * len(fit.nuisance_models.comparisons)

    def check_drift(ate: Inference) -> Iterator[FindingData]:
        biases = [
            (column, abs(sums.estimate_bias()))
            for column, get_sums in requests
            if (sums := TreatmentSums.from_aggregate(get_sums())).compute_p_value() * test_count
            < ADJUSTMENT_P_VALUE
        ]
        if biases:
            min_bias = MATERIAL_BIAS * ate.se
            is_severe, bias, column = max(
                (periods[column] and bias >= min_bias, bias, column) for column, bias in biases
            )
            if periods[column] or bias >= min_bias:
                variant = (
                    "biased" if is_severe else "suspected" if bias >= min_bias else "negligible"
                )
                name = treatment.group.name
                yield make_finding(
                    "share_drifts", name, not is_severe, column=column, variant=variant
                )

    return check_drift


def _generate_period_groupings(dates: Features) -> Iterator[Grouping]:
    """Yield long periods, which detect a trend, and days, which detect daily allocation changes."""
    for index, column in enumerate(dates.columns):
        if column.kind == "label":
            yield Grouping(column.name)
            continue
        values = np.sort(dates.numbers[index][~np.isnan(dates.numbers[index])])
        edges = np.unique(values[np.arange(1, PERIOD_COUNT) * len(values) // PERIOD_COUNT])
        yield Grouping(column.name, "range", tuple(edges.tolist()))
        # The fraction of a serial date is its time of day.
        day = (
            1.0 if column.kind == "date" else infer_day_length(values) or float((values % 1).any())
        )
        yield Grouping(column.name, "day", day=day) if day else Grouping(column.name)


def _request_group_sums(
    plan: AggregationPlan, fit: NuisanceFit, treatment_index: int, grouping: Grouping
) -> Deferred[StratumAggregate]:
    """Aggregate all rows or, with clusters or weights, an independently assigned subsample."""
    if fit.independent_mask is None:
        return plan.request(partial(aggregate_treatment_sums, grouping, treatment_index, 1.0))
    batch = fit.sample.select_independent_rows(fit.independent_mask)
    sampling_odds_ratio = float(
        compute_sampling_odds_ratios(batch, fit.nuisance_models)[treatment_index]
    )
    aggregator = partial(aggregate_treatment_sums, grouping, treatment_index, sampling_odds_ratio)
    return lambda: InMemoryPopulation(batch).aggregate(fit.nuisance_models, [aggregator])[0]
