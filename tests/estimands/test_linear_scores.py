"""A new estimand is one short class: these three pass through the whole pipeline unchanged."""

import numpy as np
import pytest
from experiments import FEATURES, build_first_treatment, covers_value, make_experiment

from report_builder.aggregation.bin_totals import LinearScore
from report_builder.estimands.base import TreatmentEstimand
from report_builder.pipeline import preparation

pytestmark = pytest.mark.quick


class RatioEffect(TreatmentEstimand):
    is_contrast = True

    def compute_score(self, view):
        return LinearScore(view.get_numbers("revenue"), -view.get_numbers("orders"))


class ComplierEffect(TreatmentEstimand):
    def compute_score(self, view):
        receipt = view.scored.select_outcome(0).get_overlap_view(self.treatment_index)
        return LinearScore(view.dr_scores, -receipt.dr_scores)


class DoseSlope(TreatmentEstimand):
    def compute_score(self, view):
        dose_residuals = view.get_numbers("dose") - 2  # the expected dose is known
        return LinearScore(view.residuals * dose_residuals, -(dose_residuals**2))


@pytest.fixture
def use_estimand(monkeypatch):
    return lambda estimand: monkeypatch.setattr(preparation, "AverageTreatmentEffect", estimand)


def test_ratio_estimand_curve_and_standard_error_match_delta_method(use_estimand):
    data, rng = make_experiment(), np.random.default_rng(1)
    data["orders"] = rng.poisson(2, len(data)) + 1
    data["revenue"] = data.orders * (10 + data.y)
    use_estimand(RatioEffect)
    estimates = build_first_treatment(
        data, outcome=["y", "revenue", "orders"], propensity=0.5
    ).adjusted

    def compute_ratios(rows):
        totals = rows.groupby("w")[["revenue", "orders"]].sum()
        return totals.revenue / totals.orders

    ranked = data.sort_values("score", ascending=False)
    expected = [
        compute_ratios(ranked[: round(share * len(data))]).diff()[1] * share
        for share in estimates.curves.shares
    ]
    residuals = (data.revenue - data.orders * data.w.map(compute_ratios(data))).groupby(data.w)
    variances = residuals.var() * residuals.size() / data.groupby("w").orders.sum() ** 2
    assert estimates.curves.uplift.value == pytest.approx(expected, abs=1e-8)
    assert estimates.ate.se == pytest.approx(np.sqrt(variances.sum()), rel=1e-9)


@pytest.mark.parametrize("estimand", [ComplierEffect, DoseSlope])
def test_pooled_estimand_recovers_effect_overall_and_by_group(use_estimand, estimand):
    data, rng = make_experiment(20_000, mean=2, slope=1), np.random.default_rng(1)
    data["dose"] = data.w * (rng.random(len(data)) < 0.6)
    if estimand is DoseSlope:
        data["dose"] = rng.normal(2, 1, len(data))
    data["y"] = data.b + data.dose * data.score + rng.normal(size=len(data))
    use_estimand(estimand)
    treatment = build_first_treatment(data, outcome=["y", "dose"], features=FEATURES, by="kind")
    assert covers_value(treatment.adjusted.ate, data.score.mean())
    assert covers_value(treatment.calibration.slope, 1)
    true_auuc = (data.score - data.score.mean()).sort_values(ascending=False).cumsum().mean()
    assert (
        abs(treatment.adjusted.auuc.value - true_auuc / len(data)) < 3 * treatment.adjusted.auuc.se
    )
    for segment in treatment.segments.segments:
        assert abs(segment.observed.value - segment.predicted) < 3 * segment.observed.se
    for group in treatment.breakdowns[0].groups:
        assert abs(group.ate.value - 2) < 3 * group.ate.se
