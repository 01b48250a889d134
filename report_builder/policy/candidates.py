"""The candidate policies, and the aggregates that are requested to evaluate them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import MIN_ROW_COUNT, Floats, apply_weights
from ..config.settings import Settings
from ..diagnostics.common import NO_EFFECTS, SkipReason
from ..diagnostics.inputs.experiment import Experiment
from ..diagnostics.inputs.samples import Samples
from ..diagnostics.performance.evaluation import Evaluation
from ..nuisance.scored_batch import ScoredBatch
from ..results.common import Skipped
from ..results.targeting import GainCostThreshold, Prices
from .allocation import BudgetPath
from .evaluation import PolicyEvaluator
from .gain_curves import GainCurveEstimator, get_eligibility_sample
from .policies import CalibratedScore, PayoffModel, ScorePolicy, TreatAllPolicy, TreatmentPolicy
from .policy_trees import TreePolicy, fit_tree_policy
from .recalibration import FOLD_COUNT, Recalibrator
from .rewards import RewardScorer

MAX_BUDGET_POINTS = 12


@dataclass(frozen=True)
class ModelCandidate:
    """The model's policy, with its gain curve and its variants at other budgets."""

    policy: ScorePolicy
    curve_estimator: GainCurveEstimator
    budget_points: tuple[tuple[ScorePolicy, PolicyEvaluator], ...]


@dataclass(frozen=True)
class Candidates:
    experiment: Experiment
    samples: Samples
    audience_size: int
    total_budget: float | None
    is_priced: bool
    rewards: RewardScorer
    evaluations: Sequence[Evaluation]
    treat_all: tuple[TreatAllPolicy, ...]  # by treatment
    held_out_treat_all: tuple[
        TreatAllPolicy, ...
    ]  # under --fit, evaluated on the held-out rows only
    tree: TreePolicy | None
    recalibrators: tuple[Recalibrator, ...]  # by treatment; empty without a model
    rival_recalibrators: Mapping[str, Mapping[int, Recalibrator]]  # by name and treatment index
    get_fold_gains: Deferred[Floats] | None  # by treatment and fold; None for a single treatment
    get_untreatable_count: Deferred[float]
    evaluator: PolicyEvaluator | None = None  # set once all policies are known
    model: ModelCandidate | None = None
    rivals: Mapping[str, ScorePolicy] = field(default_factory=dict)

    @property
    def budget_per_row(self) -> float:
        return (self.total_budget or math.inf) / self.audience_size


def plan_candidates(
    plan: AggregationPlan,
    experiment: Experiment,
    samples: Samples,
    settings: Settings,
    prices: Prices,
    incomplete_scores: Collection[str],
    evaluations: Sequence[Evaluation],
    rivals: Sequence[Mapping[str, Evaluation]],
) -> Candidates | Skipped:
    """Request the aggregates of the main pass, in which scores are not yet recalibrated."""
    treatments = experiment.treatments
    has_model = any(treatment.effect_column for treatment in treatments)
    if not has_model and settings.value is None:
        return NO_EFFECTS
    for treatment in treatments if has_model else ():
        if treatment.effect_column is None or treatment.effect_column in incomplete_scores:
            return SkipReason("incomplete scores", treatment.group.label)
    rewards = RewardScorer.from_experiment(experiment, samples.main.scored, prices)
    is_unranked = has_model and not all(evaluation.column for evaluation in evaluations)
    if is_unranked or not _has_enough_eligible_rows(samples, rewards):
        return SkipReason("no eligible rows")
    make_recalibrator = partial(
        Recalibrator, plan, experiment, samples, needs_rates=prices.pays_per_outcome
    )
    rival_recalibrators: dict[str, dict[int, Recalibrator]] = {}
    for index, rival_evaluations in enumerate(rivals if has_model else ()):
        for name, evaluation in rival_evaluations.items():
            if name not in incomplete_scores:
                rival_recalibrators.setdefault(name, {})[index] = make_recalibrator(evaluation)
    treat_all = tuple(TreatAllPolicy(rewards, treatment.index) for treatment in treatments)
    candidates = Candidates(
        experiment=experiment,
        samples=samples,
        audience_size=settings.audience or experiment.population_size,
        total_budget=settings.budget,
        is_priced=settings.value is not None,
        rewards=rewards,
        evaluations=evaluations,
        treat_all=treat_all,
        held_out_treat_all=tuple(
            replace(policy, uses_model=True) for policy in treat_all if settings.fit
        ),
        tree=fit_tree_policy(samples, rewards),
        recalibrators=tuple(map(make_recalibrator, evaluations)) if has_model else (),
        rival_recalibrators=rival_recalibrators,
        get_fold_gains=(
            plan.request(partial(_sum_gains_by_fold, rewards)) if len(treatments) > 1 else None
        ),
        get_untreatable_count=plan.request(partial(_count_untreatable_rows, rewards)),
    )
    # A cost per outcome needs the rate curves, which are available only after the main pass.
    if has_model and not prices.pays_per_outcome:
        scores = tuple(CalibratedScore(str(treatment.effect_column)) for treatment in treatments)
        candidates = replace(candidates, model=_plan_model(plan, candidates, scores))
    return _plan_evaluator(plan, candidates)


def plan_recalibrated_candidates(candidates: Candidates, plan: AggregationPlan) -> Candidates:
    """Add the policies that depend on the main pass. If there are none, request nothing."""
    scores = tuple(map(_fit_calibrated_score, candidates.recalibrators))
    has_curves = any(score.benefit_curve or score.rate_curve for score in scores)
    if not (has_curves or candidates.rival_recalibrators):
        return candidates
    model = _plan_model(plan, candidates, scores) if has_curves else candidates.model
    rivals = {}
    for name, recalibrators in candidates.rival_recalibrators.items():
        # A treatment for which this rival has no score keeps the model's.
        rival_scores = tuple(
            _fit_calibrated_score(recalibrators[index]) if index in recalibrators else score
            for index, score in enumerate(scores)
        )
        rivals[name] = make_score_policy(candidates, PayoffModel(candidates.rewards, rival_scores))
    return _plan_evaluator(plan, replace(candidates, model=model, rivals=rivals))


def make_score_policy(
    candidates: Candidates, payoff_model: PayoffModel, final: bool = False
) -> ScorePolicy:
    """Return the policy of `payoff_model`, with a threshold that meets the budget on the sample."""
    if candidates.budget_per_row == math.inf:
        return ScorePolicy(payoff_model, GainCostThreshold())
    path = _get_budget_path(candidates.samples, payoff_model, final)
    return ScorePolicy(payoff_model, path.find_threshold(candidates.budget_per_row))


def _fit_calibrated_score(recalibrator: Recalibrator) -> CalibratedScore:
    return CalibratedScore(
        recalibrator.column, recalibrator.fit_benefit_curve(), recalibrator.fit_rate_curve()
    )


def _plan_evaluator(plan: AggregationPlan, candidates: Candidates) -> Candidates:
    policies: list[TreatmentPolicy] = [
        *candidates.treat_all,
        *candidates.held_out_treat_all,
        *([candidates.model.policy] if candidates.model else []),
        *candidates.rivals.values(),
        *([candidates.tree] if candidates.tree else []),
    ]
    return replace(candidates, evaluator=PolicyEvaluator(plan, candidates.rewards, policies))


def _plan_model(
    plan: AggregationPlan, candidates: Candidates, scores: tuple[CalibratedScore, ...]
) -> ModelCandidate:
    experiment, samples, rewards = candidates.experiment, candidates.samples, candidates.rewards
    payoff_model, has_one_treatment = PayoffModel(rewards, scores), len(scores) == 1
    shared = candidates.evaluations[0] if rewards.prices.are_flat and has_one_treatment else None
    policies: list[ScorePolicy] = []
    if not rewards.prices.is_free and (candidates.total_budget or not has_one_treatment):
        path = _get_budget_path(samples, payoff_model)
        # Points that differ by only a few rows would not pass disclosure control.
        min_spacing = 4 * MIN_ROW_COUNT * max(path.max_cost, 1e-300)
        point_count = min(MAX_BUDGET_POINTS, path.get_cost(0) * experiment.row_count / min_spacing)
        budgets = np.linspace(0, path.get_cost(0), int(point_count) + 1)
        policies = [
            ScorePolicy(payoff_model, path.find_threshold(budget, min_ratio=0.0))
            for budget in (budgets if path.has_free_treatment else budgets[1:])
        ]
    return ModelCandidate(
        make_score_policy(candidates, payoff_model),
        GainCurveEstimator(plan, experiment, samples, payoff_model, shared),
        tuple((policy, PolicyEvaluator(plan, rewards, [policy])) for policy in policies),
    )


def _get_budget_path(
    samples: Samples, payoff_model: PayoffModel, final: bool = False
) -> BudgetPath:
    sample = get_eligibility_sample(samples)

    def compute() -> BudgetPath:
        mask, weights = sample.select_evaluation_rows(sample.scored.all_rows)
        gross_values, costs = np.broadcast_arrays(*payoff_model.predict(sample.scored, final))
        return BudgetPath(gross_values[:, mask], costs[:, mask], weights)

    return sample.scored.get_or_compute((payoff_model, final, "budget path"), compute)


def _has_enough_eligible_rows(samples: Samples, rewards: RewardScorer) -> bool:
    """Return whether each treatment that has eligible rows has enough of them in both groups."""
    sample = get_eligibility_sample(samples)
    scored, eligibility = sample.scored, rewards.get_eligibility(sample.scored)
    min_group_sizes = []
    for index in range(scored.treatment_count):
        mask, _ = sample.select_evaluation_rows(
            scored.all_rows, None if eligibility is None else eligibility[index]
        )
        if mask.any():
            arm_counts = np.bincount(scored.batch.arm[mask], minlength=scored.treatment_count + 1)
            min_group_sizes.append(int(min(arm_counts[0], arm_counts[index + 1])))
    return min(min_group_sizes, default=0) >= MIN_ROW_COUNT / 2


def _count_untreatable_rows(rewards: RewardScorer, scored: ScoredBatch) -> float:
    mask = rewards.get_treatable_mask(scored)
    return 0.0 if mask is None else float(apply_weights(1.0 - mask, scored.batch.weights).sum())


def _sum_gains_by_fold(rewards: RewardScorer, scored: ScoredBatch) -> Floats:
    view, gains = scored.all_rows, rewards.compute_eligible_gains(scored)
    folds = view.assign_folds(FOLD_COUNT).astype(np.intp)
    return np.array([view.sum_by_bin(folds, vector, FOLD_COUNT) for vector in gains])
