"""Randomization tests: under random assignment, the features cannot predict treatment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from ..arrays import take_optional
from ..inference import discrimination
from ..inference.intervals import ALPHA, Inference, adjust_holm
from ..inference.moments import infer_mean
from ..nuisance.fitting import NuisanceFit
from ..nuisance.learning import learners
from ..results.common import Skipped
from ..results.randomization import Randomization
from ..results.terminology import Terminology
from .checks.assignment import SEVERE_EXCESS_AUC, STRICT_ALPHA
from .common import NO_FEATURES, TOO_FEW_ROWS
from .findings import FindingData, make_finding
from .inputs.experiment import Experiment, Treatment
from .inputs.samples import Sample
from .subsets.descriptions import describe_grouping

MIN_SHIFT_Z = 3.0
"""Adjustment changes an effect significantly if it shifts it by this many standard errors."""
MAX_NAMED_FEATURES = 4
MIN_RELATIVE_IMBALANCE = 0.3
"""A feature is named if its z-statistic is at least this fraction of the largest one."""


def check_randomization(
    experiment: Experiment, sample: Sample, fit: NuisanceFit, seed: int
) -> list[Randomization | Skipped]:
    """Return each treatment's tests, with Holm's correction over all of them."""
    if not experiment.features:
        return [NO_FEATURES] * len(experiment.treatments)
    results = [
        _compute_uncorrected_tests(sample, fit, treatment, seed)
        for treatment in experiment.treatments
    ]
    tested = [result for result in results if isinstance(result, Randomization)]
    corrected = iter(
        adjust_holm([p for test in tested for p in (test.accuracy_p_value, test.auc_p_value)])
    )
    for index, result in enumerate(results):
        if isinstance(result, Randomization):
            p_value = min(next(corrected), next(corrected))
            results[index] = replace(result, corrected_p_value=p_value, rejected=p_value < ALPHA)
    return results


def _compute_uncorrected_tests(
    sample: Sample, fit: NuisanceFit, treatment: Treatment, seed: int
) -> Randomization | Skipped:
    """Return the tests of `treatment`, without the correction for multiple tests."""
    holdout, batch = fit.holdouts[treatment.index], sample.scored.batch
    treated, weights = batch.arm[holdout.rows] > 0, sample.weights[holdout.rows]
    if min(treated.sum(), (~treated).sum()) < 3:
        return TOO_FEW_ROWS
    excess_auc = discrimination.estimate_excess_auc(
        holdout.log_odds,
        treated,
        batch.take_clusters(holdout.rows),
        take_optional(batch.weights, holdout.rows),
    )
    auc, auc_p_value = (
        excess_auc.with_value(excess_auc.value + 0.5).to_estimate(),
        discrimination.compute_one_sided_p_value(excess_auc),
    )
    # Accuracy depends on the group proportions, so subsample to those of the full data.
    subsample = np.random.default_rng(seed).random(len(weights)) * weights.max() < weights
    correct = ((holdout.log_odds > 0) == treated)[subsample]
    majority_rate = float(max(treated[subsample].mean(), 1 - treated[subsample].mean()))
    units = batch.take_clusters(holdout.rows[subsample])
    accuracy_p_value = discrimination.compute_accuracy_p_value(correct, majority_rate, units)
    constant_log_odds = np.log(treatment.comparison.odds)
    log_loss, constant_log_loss = (
        float(
            np.average(
                learners.compute_losses(log_odds, treated * 1.0, binary=True), weights=weights
            )
        )
        for log_odds in (holdout.log_odds, np.full(len(treated), constant_log_odds))
    )
    return Randomization(
        accuracy=float(correct.mean()),
        majority_rate=majority_rate,
        accuracy_p_value=accuracy_p_value,
        accuracy_rejects=accuracy_p_value < ALPHA,
        auc=replace(auc, low=max(auc.low, 0.0), high=min(auc.high, 1.0)),
        auc_p_value=auc_p_value,
        auc_rejects=auc_p_value < ALPHA,
        corrected_p_value=1.0,
        rejected=False,
        log_loss=log_loss,
        constant_log_loss=constant_log_loss,
        model=holdout.spec.name,
        rows_trained=holdout.training_row_count,
        rows_tested=len(treated),
    )


def combine_evidence(
    result: Randomization,
    experiment: Experiment,
    fit: NuisanceFit,
    words: Terminology,
    treatment: Treatment,
    imbalances: Mapping[str, float],
    effects: tuple[Inference, Inference],
) -> Randomization:
    """Return `result` updated with the evidence from strata, feature balance and adjustment.

    `imbalances` maps each imbalanced feature to its z-statistic on all rows. `effects` are the
    unadjusted and the adjusted ATE.
    """
    unadjusted, adjusted = effects
    shift_se = math.sqrt(max(abs(unadjusted.se**2 - adjusted.se**2), adjusted.se**2 / 9))
    has_shifted = abs(unadjusted.value - adjusted.value) > MIN_SHIFT_Z * shift_se
    strata = fit.confounding_groupings[treatment.index]
    is_clear = (
        result.corrected_p_value < STRICT_ALPHA
        or bool(strata)
        or (bool(imbalances) and fit.independent_mask is None)
        or (result.rejected and has_shifted and not treatment.comparison.excludes_rows)
    )
    max_imbalance = max(imbalances.values(), default=0)
    names = dict.fromkeys(stratum.grouping.feature for stratum in strata)
    names |= dict.fromkeys(
        name for name in imbalances if imbalances[name] >= MIN_RELATIVE_IMBALANCE * max_imbalance
    )
    are_few = len(names) <= min(MAX_NAMED_FEATURES, max(len(experiment.features) // 2, 1))
    return replace(
        result,
        rejected=result.rejected or is_clear,
        is_clear=is_clear,
        strata=tuple(
            dict.fromkeys(describe_grouping(stratum.grouping, words) for stratum in strata)
        ),
        carriers=tuple(names) if is_clear and are_few else (),
    )


def collect_findings(
    result: Randomization, sign: int, treatment: Treatment, effects: Sequence[Inference]
) -> Iterator[FindingData]:
    """Report a rejection. `effects` are the unadjusted and adjusted ATE, or empty if withheld."""
    name = treatment.group.name
    if result.evidence == "weak" and treatment.declared_propensity is None:
        yield make_finding("randomization_doubted", name, p_value=result.corrected_p_value)
    if result.evidence == "clear" and treatment.declared_propensity is None:
        estimates = [effect.to_estimate().scale(sign) for effect in effects]
        yield make_finding("not_randomized", name, carriers=result.carriers, effects=estimates)


def collect_blocking_findings(
    result: Randomization,
    sample: Sample,
    fit: NuisanceFit,
    words: Terminology,
    treatment: Treatment,
) -> Iterator[FindingData]:
    """Report dependence of treatment on the features that the estimates do not adjust for."""
    name, finding_kind = treatment.group.name, "propensity_contradicted__features"
    for strata in treatment.comparison.strata:
        if not strata.is_complete:
            yield make_finding(
                "strata_too_thin", name, strata=describe_grouping(strata.table.grouping, words)
            )
    if treatment.has_varying_declared_propensity:
        names = [
            evidence.grouping.feature
            for evidence in fit.confounding_groupings[treatment.index]
            if evidence.propensity_std > SEVERE_EXCESS_AUC
        ]
        if names or _is_declared_propensity_contradicted(sample, fit, treatment):
            yield make_finding(finding_kind, name, names=names, varies=True)
    elif treatment.declared_propensity is not None and result.evidence == "clear":
        yield make_finding(finding_kind, name, names=result.carriers, varies=False)


def _is_declared_propensity_contradicted(
    sample: Sample, fit: NuisanceFit, treatment: Treatment
) -> bool:
    """Return whether the held-out model predicts the residuals of the declared propensity."""
    holdout, scored = fit.holdouts[treatment.index], sample.scored
    odds, weights = scored.get_odds(treatment.index)[holdout.rows], sample.weights[holdout.rows]
    treated, propensity = scored.batch.arm[holdout.rows] > 0, odds / (1 + odds)
    disagreement = special.expit(holdout.log_odds) - propensity
    values = (
        (treated - propensity)
        * np.sign(disagreement - np.median(disagreement))
        * weights
        / weights.mean()
    )
    association = infer_mean(values, treated, scored.batch.take_clusters(holdout.rows))
    return association.p_value < STRICT_ALPHA and association.value > SEVERE_EXCESS_AUC
