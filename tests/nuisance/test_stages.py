"""Each stage of adjustment by itself, on a sample whose true models are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from report_builder.arrays import RandomDraws, hash_splitmix64
from report_builder.nuisance.batch import Batch
from report_builder.nuisance.features import Features
from report_builder.nuisance.nuisance_models import NuisanceModels
from report_builder.nuisance.population import InMemoryPopulation
from report_builder.nuisance.scored_batch import ScoredBatch
from report_builder.nuisance.stages.balance import stratify
from report_builder.nuisance.stages.calibrate import calibrate_propensities
from report_builder.nuisance.stages.encode import encode_sample
from report_builder.nuisance.stages.fit import attach_predictions, fit_models
from report_builder.nuisance.stages.overlap import readmit_small_strata, trim_extreme_propensities
from report_builder.nuisance.stages.segments import exclude_segments
from report_builder.results.regions import Feature

pytestmark = pytest.mark.quick
ROW_COUNT = 3_000


def make_batch(strength=1.0, store_count=2, store_strength=0.0):
    """The log odds are `strength` times x, and the outcome is x + 0.5 for treated rows."""
    rng, positions = np.random.default_rng(0), np.arange(ROW_COUNT)
    x, store = rng.normal(size=ROW_COUNT), rng.integers(0, store_count, ROW_COUNT)
    level = store_strength * rng.normal(size=store_count)[store]
    arm = (rng.random(ROW_COUNT) < expit(strength * x + level)).astype(np.intp)
    features = Features(
        (Feature("x", "number"), Feature("store", "number")),
        np.array([x, store], np.float32),
        np.empty((0, ROW_COUNT), np.intp),
    )
    outcome = x + level + 0.5 * arm + 0.3 * rng.normal(size=ROW_COUNT)
    draws = RandomDraws(hash_splitmix64(positions, 1))
    return Batch(positions, arm, outcome, draws, None, {}, None, features, None)


def run_fit_stage(batch):
    counts, encoded = tuple(np.bincount(batch.arm).tolist()), encode_sample(batch, seed=0)
    constant = NuisanceModels.from_arm_statistics(counts, counts, (0.0, 0.0))
    nuisance, holdouts = exclude_segments(encoded, replace(constant, scaling=encoded.scaling), None)
    nuisance = fit_models(encoded, nuisance, holdouts, confounded=())
    return nuisance, attach_predictions(batch, nuisance)


def test_encode_standardizes_clips_and_flags_missing_values():
    batch = make_batch()
    batch.features.numbers[0, :2] = np.nan, 1e9
    dense = encode_sample(batch, seed=0).design.dense
    assert dense[0].std() == pytest.approx(1, abs=0.05) and dense[0, 1] < 10
    assert dense[0, 0] == 0 and np.flatnonzero(dense[-1]).tolist() == [0]


def test_fit_predicts_both_arms_without_own_outcome():
    batch = make_batch()
    control, treated, _ = run_fit_stage(batch)[1].predictions
    x = batch.features.numbers[0]
    assert control == pytest.approx(x, abs=0.15) and treated == pytest.approx(x + 0.5, abs=0.15)
    batch.outcome[0] += 1
    changes = run_fit_stage(batch)[1].predictions[batch.arm[0]] - (control, treated)[batch.arm[0]]
    assert abs(changes[0]) < 1e-6 < np.abs(changes).max()


def test_calibrate_corrects_overconfident_log_odds():
    nuisance, sample = run_fit_stage(make_batch())
    sample.predictions[2] = 3 * sample.predictions[2] + 1
    odds = ScoredBatch(sample, calibrate_propensities(nuisance, sample)).get_model_odds(0)
    assert np.abs(odds / (1 + odds) - expit(sample.features.numbers[0])).mean() < 0.03


@pytest.mark.parametrize("store_count", [20, 800])
def test_balance_equalizes_arms_in_each_stratum_and_excludes_none(store_count):
    nuisance, sample = run_fit_stage(make_batch(0.0, store_count, store_strength=0.8))
    nuisance = calibrate_propensities(nuisance, sample)
    balanced, _ = stratify(nuisance, sample, None, InMemoryPopulation(sample))
    scored = ScoredBatch(sample, readmit_small_strata(balanced))
    view, store = scored.get_overlap_view(0), sample.features.numbers[1].astype(int)
    assert len(view) == ROW_COUNT
    signed_weights = np.where(view.treated_mask, 1, -1) * view.ipw_weights
    assert np.bincount(store, signed_weights) == pytest.approx(0, abs=1e-6)
    assert view.ipw_weights.mean() == pytest.approx(2, rel=0.1)
    assert view.dr_scores.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("strength", [0.8, 3.0])
def test_overlap_excludes_only_extreme_propensities(strength):
    nuisance, sample = run_fit_stage(make_batch(strength))
    trimmed = trim_extreme_propensities(calibrate_propensities(nuisance, sample), sample, seed=0)
    is_comparable = np.zeros(ROW_COUNT, bool)
    is_comparable[ScoredBatch(sample, trimmed).get_overlap_view(0).rows] = True
    log_odds = np.abs(strength * sample.features.numbers[0])
    assert is_comparable[log_odds < 2].all() and not is_comparable[log_odds > 5].any()
