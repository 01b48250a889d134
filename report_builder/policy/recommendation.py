"""Selecting the best evaluated policy, and building the saved `Policy`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..arrays import Floats, Ints
from ..diagnostics.subsets.descriptions import describe_rule
from ..inference.intervals import Inference
from ..privacy.disclosure import DisclosureControl
from ..results.estimates import Estimate
from ..results.policy import (
    Evidence,
    GainCurve,
    Leaf,
    Policy,
    PolicyTree,
    Recommendation,
    Returns,
    RuleName,
    SimpleRule,
)
from ..results.terminology import Terminology
from .candidates import Candidates, make_score_policy
from .estimates import PolicyEstimator
from .evaluation import PolicyMetrics
from .holdout import plan_holdout
from .policies import TreatmentPolicy
from .policy_trees import TreePolicy
from .rewards import select_by_arm
from .targeting import build_targeting

ZERO_ESTIMATE = Estimate(0.0, 0.0, 0.0, 0.0)
MAX_TIE_LOSS = 0.2
"""A policy within one standard error of the best ties with it, unless it forgoes more than this
fraction of the gain. In small tests, one error alone replaced good models by worthless rules."""


@dataclass(frozen=True)
class PolicySelection:
    """The saved `policy`, and what later stages need to know about the recommended policy."""

    policy: Policy
    sample_arms: Ints  # the recommended arm of each sampled row
    rival_gains: Mapping[
        str, tuple[Estimate, Estimate]
    ]  # each rival's gain, and the model's advantage
    selected_policy: TreatmentPolicy | None  # None if no row should be treated
    affordable_fraction: float  # the fraction of the selected rows that the budget covers


@dataclass(frozen=True)
class _EvaluatedPolicy:
    name: RuleName
    policy: TreatmentPolicy
    metrics: PolicyMetrics  # within the budget
    gain: Estimate
    affordable_fraction: float
    arms: Ints  # of the sampled rows, under the final fit
    returns: Returns
    is_cross_validated: bool = False

    @property
    def raw_gain(self) -> float:
        """The gain, before values within floating-point error of zero are set to zero."""
        return float(self.metrics.net_gain.value[0])

    @property
    def cost(self) -> float:
        return float(self.metrics.cost.value[0]) + 0.0

    def is_stable(self, estimator: PolicyEstimator) -> bool:
        """Return whether the final fit treats about as many rows as the out-of-fold fits."""
        final_fraction = self.metrics.treated_fraction / self.affordable_fraction
        out_of_fold_fraction = estimator.get_out_of_fold_fraction(self.policy)
        return out_of_fold_fraction / 2 <= final_fraction <= out_of_fold_fraction * 2


def recommend_policy(
    candidates: Candidates,
    disclosure: DisclosureControl,
    trusts_model: bool,
    terminology: Terminology,
    seed: int,
) -> PolicySelection:
    """Evaluate `candidates` and select one. The model's policy competes only if `trusts_model`.

    The order of evaluation matters: earlier estimates have priority in `disclosure`.
    """
    experiment, sample = candidates.experiment, candidates.samples.main
    estimator, scored = PolicyEstimator(candidates, disclosure), sample.scored

    def evaluate(
        name: RuleName, policy: TreatmentPolicy, arms: Ints, predicted_gains: Floats | None = None
    ) -> _EvaluatedPolicy:
        metrics, affordable_fraction = estimator.compute_metrics(policy, arms)
        gain = estimator.estimate(metrics.net_gain)
        returns = estimator.compute_returns(metrics, arms, predicted_gains)
        return _EvaluatedPolicy(name, policy, metrics, gain, affordable_fraction, arms, returns)

    def estimate_model_advantage(other: PolicyMetrics) -> Estimate | None:
        return estimator.estimate(model.metrics.net_gain - other.net_gain) if model else None

    treat_all = [
        evaluate("everybody", policy, policy.assign_arms(scored)) for policy in candidates.treat_all
    ]
    model: _EvaluatedPolicy | None = None
    final_policy, short_rule, targeted = None, None, []
    if candidates.model:
        payoff_model = candidates.model.policy.payoff_model
        final_policy = make_score_policy(candidates, payoff_model, final=True)
        arms = final_policy.assign_arms(scored, final=True)
        payoff = payoff_model.predict(scored, final=True)
        model = evaluate(
            "model", candidates.model.policy, arms, select_by_arm(payoff.net_gain, arms)
        )
        # With constant predictions, it could beat treat-all only through random tie-breaking.
        if trusts_model and any((values != values[:, :1]).any() for values in payoff):
            targeted.append(model)
    if candidates.tree:
        tree = evaluate("short", candidates.tree, candidates.tree.assign_arms(scored, final=True))
        advantage = estimate_model_advantage(tree.metrics)
        short_rule = _build_short_rule(candidates, candidates.tree, tree, advantage, terminology)
        targeted.insert(0, tree)
    rivals = {}
    for name, rival in candidates.rivals.items():
        metrics, _ = estimator.compute_metrics(rival)
        advantage = estimate_model_advantage(metrics) or ZERO_ESTIMATE
        rivals[name] = estimator.estimate(metrics.net_gain), advantage
    budget_points, curve, cuts = estimator.compute_budget_points(), None, []
    fractions = model.metrics.treatment_fractions if model else np.zeros(len(treat_all))
    if candidates.model and model:
        curve = candidates.model.curve_estimator.build_curve(disclosure, seed)
        cuts = [estimator.get_out_of_fold_fraction(model.policy)]
    targeted = [candidate for candidate in targeted if candidate.is_stable(estimator)]
    recommendation, best = _select_policy(candidates, estimator, treat_all, targeted, curve)
    # The recommended treat-all policy has one gain: the one that is corrected for its selection.
    treat_all = [best if best and best.policy is item.policy else item for item in treat_all]
    value = candidates.rewards.prices.value
    result = Policy(
        gain=model.gain if model else None,
        share_treated=model.metrics.treated_fraction if model else 0.0,
        cost=model.cost if model else 0.0,
        mix=tuple(fractions.tolist()),
        share_without_recommendation=candidates.get_untreatable_count() / experiment.row_count,
        simple_rules=tuple(
            SimpleRule(
                treatment=treatment.group.name,
                share_treated=evaluated.metrics.treated_fraction,
                cost=evaluated.cost,
                gain=evaluated.gain,
                model_advantage=estimate_model_advantage(evaluated.metrics),
                returns=evaluated.returns,
                afforded=evaluated.affordable_fraction,
                is_cross_validated=evaluated.is_cross_validated,
            )
            for treatment, evaluated in zip(experiment.treatments, treat_all, strict=True)
        ),
        recommendation=recommendation,
        value=estimator.compute_mean_price(value) if candidates.is_priced else None,
        audience=candidates.audience_size,
        budget=candidates.total_budget,
        targeting=build_targeting(
            experiment, scored, candidates.rewards, final_policy, estimator.compute_mean_price
        ),
        curve=curve,
        spending=budget_points,
        cuts=(*cuts, *(sum(point.mix) for point in budget_points)),
        returns=model.returns if model else None,
        short_rule=short_rule,
    )
    if best is None:
        return PolicySelection(result, 0 * treat_all[0].arms, rivals, None, 1.0)
    return PolicySelection(result, best.arms, rivals, best.policy, best.affordable_fraction)


def _select_policy(
    candidates: Candidates,
    estimator: PolicyEstimator,
    treat_all: Sequence[_EvaluatedPolicy],
    targeted: Sequence[_EvaluatedPolicy],
    curve: GainCurve | None,
) -> tuple[Recommendation, _EvaluatedPolicy | None]:
    """Select the simplest policy that ties with the best, or none if no gain is positive.

    `targeted` is ordered from simple to complex. A tie never replaces a policy that is shown to
    be best by one that is not.
    """
    baseline_index = int(np.argmax([candidate.raw_gain for candidate in treat_all]))
    baseline = _correct_selection_bias(candidates, estimator, treat_all, baseline_index)

    def infer_lead(left: _EvaluatedPolicy, right: _EvaluatedPolicy) -> Inference:
        return estimator.infer(left.metrics.net_gain - right.metrics.net_gain)

    def is_shown(candidate: _EvaluatedPolicy) -> bool:
        others = (other for other in treat_all if other.policy is not candidate.policy)
        leads = [infer_lead(candidate, other) for other in others]
        gain = estimator.infer(candidate.metrics.net_gain)
        return all(map(estimator.is_significantly_positive, (gain, *leads)))

    def is_tied(candidate: _EvaluatedPolicy) -> bool:
        lead = leader.metrics.net_gain - candidate.metrics.net_gain
        # The error of instability is left out, or it would favour the least stable policy.
        tolerance = min(estimator.compute_sampling_error(lead), MAX_TIE_LOSS * leader.raw_gain)
        is_close = estimator.infer(lead).value <= tolerance
        return is_close and (is_shown(candidate) or not is_shown(leader))

    # A policy that equals the uncorrected baseline would win only by escaping the correction.
    contenders = [baseline] + [
        candidate
        for candidate in targeted
        if (lead := infer_lead(candidate, treat_all[baseline_index])).value or lead.se
    ]
    leader = max(contenders, key=lambda candidate: candidate.raw_gain)
    if leader.gain.value <= 0:
        gains = [candidate.gain for candidate in (*treat_all, *targeted)]
        gains += [step.net_gain for step in curve.steps] if curve else []
        evidence: Evidence = "shown" if max(gain.high for gain in gains) <= 0 else "best guess"
        return Recommendation("nobody", None, 0.0, 0.0, ZERO_ESTIMATE, evidence, 0.0), None
    best = next(filter(is_tied, contenders))
    gain, fraction = estimator.infer(best.metrics.net_gain), best.metrics.treated_fraction
    loss_probability = (
        special.stdtr(gain.degrees_of_freedom, -gain.value / gain.se) if gain.se else 0.0
    )
    treatments = candidates.experiment.treatments
    return Recommendation(
        rule=best.name,
        treatment=treatments[baseline_index].group.name if best is baseline else None,
        share_treated=fraction,
        cost=best.cost,
        gain=best.gain,
        evidence="shown" if is_shown(best) else "best guess",
        chance_of_loss=float(loss_probability),
        lead=None
        if best is baseline
        else infer_lead(best, treat_all[baseline_index]).to_estimate(),
        returns=best.returns,
        next_holdout=plan_holdout(
            candidates.samples.main,
            candidates.rewards,
            best.arms,
            gain.value / fraction,
            fraction * candidates.audience_size,
        ),
    ), best


def _correct_selection_bias(
    candidates: Candidates,
    estimator: PolicyEstimator,
    treat_all: Sequence[_EvaluatedPolicy],
    best_index: int,
) -> _EvaluatedPolicy:
    """Return the best treat-all policy, with the cross-validated gain of selecting it."""
    best = treat_all[best_index]
    if not (bias := best.raw_gain - _cross_validate_selection(candidates, treat_all, best_index)):
        return best
    metrics = estimator.add_gross_value(best.metrics, -bias)
    return replace(
        best,
        metrics=metrics,
        gain=estimator.estimate(metrics.net_gain),
        returns=estimator.compute_returns(metrics, best.arms, None),
        is_cross_validated=True,
    )


def _cross_validate_selection(
    candidates: Candidates, treat_all: Sequence[_EvaluatedPolicy], best_index: int
) -> float:
    """Return the gain of the best treat-all policy, corrected for selection bias.

    Each fold evaluates the treatment that is best on the other folds.
    """
    best_gain = treat_all[best_index].raw_gain
    if candidates.get_fold_gains is None:
        return best_gain
    fractions = np.array([[candidate.affordable_fraction] for candidate in treat_all])
    gains = candidates.get_fold_gains() * fractions / candidates.experiment.row_count
    selected = (gains.sum(axis=1, keepdims=True) - gains).argmax(axis=0)
    if (selected == best_index).all():
        return best_gain
    return min(float(gains[selected, np.arange(len(selected))].sum()), best_gain)


def _build_short_rule(
    candidates: Candidates,
    tree: TreePolicy,
    evaluated: _EvaluatedPolicy,
    model_advantage: Estimate | None,
    terminology: Terminology,
) -> PolicyTree:
    experiment, features = candidates.experiment, candidates.samples.main.scored.features
    used_names = {condition.feature for rule, _ in tree.final for condition in rule}
    return PolicyTree(
        leaves=tuple(
            Leaf(
                experiment.groups[arm].name,
                rule,
                describe_rule(rule, features, terminology, max_categories=60),
            )
            for rule, arm in tree.final
        ),
        columns=tuple(feature for feature in experiment.features if feature.name in used_names),
        share_treated=evaluated.metrics.treated_fraction,
        cost=evaluated.cost,
        gain=evaluated.gain,
        model_advantage=model_advantage,
        returns=evaluated.returns,
        afforded=evaluated.affordable_fraction,
    )
