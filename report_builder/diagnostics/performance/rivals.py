"""Paired comparison of the model with rival scores on the same rows."""

from collections.abc import Callable

from ...aggregation.plan import AggregationPlan
from ...arrays import round_for_storage
from ...estimands.aggregates import request_sum
from ...privacy.disclosure import DisclosureControl
from ...results.performance import Rival
from ..inputs.experiment import Experiment
from .evaluation import Evaluation, round_combination


def plan_rival(
    plan: AggregationPlan, experiment: Experiment, model: Evaluation, rival: Evaluation, name: str
) -> Callable[[DisclosureControl], Rival]:
    """Request the AUUC difference of `model` and `rival`. Return a function for the result."""
    terms = [
        (model.aggregate, model.metrics["auuc"]),
        (rival.aggregate, rival.metrics["auuc"] * -1.0),
    ]
    get_difference = request_sum(plan, terms)
    comparison_count = sum(len(treatment.rivals) for treatment in experiment.treatments)

    def build_result(disclosure: DisclosureControl) -> Rival:
        rival.reserve_metrics(disclosure, has_net_uplift=False)
        difference = round_combination(get_difference()[0], "auuc", (model, rival))
        corrected = difference.to_estimate(comparison_count)
        uplift, _ = rival.compute_pooled_curves(disclosure)
        return Rival(
            name,
            rival.infer_metrics()["auuc"].to_estimate(),
            difference.to_estimate(),
            corrected,
            "unclear" if corrected.covers_zero else "model" if corrected.value > 0 else "rival",
            round_for_storage(uplift.fraction.value),
            round_for_storage(uplift.height.value),
        )

    return build_result
