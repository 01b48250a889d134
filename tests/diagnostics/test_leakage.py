"""Honest scores that resemble faulty ones: shrunken, or pooled from cross-validation folds."""

import numpy as np
import pandas as pd
import pytest
from experiments import build_first_treatment, build_results, make_experiment


def make_pooled_scores(seed, fold_count, row_count=1_000):
    """The effect is constant. Each fold's score is the other folds' effect, plus a little noise."""
    rng = np.random.default_rng(seed)
    treated, fold = rng.random(row_count) < 0.5, np.arange(row_count) % fold_count
    outcome = 0.2 * treated + rng.normal(size=row_count)
    effects = np.array(
        [
            outcome[treated & (fold != index)].mean() - outcome[~treated & (fold != index)].mean()
            for index in range(fold_count)
        ]
    )
    score = effects[fold] + 0.005 * rng.normal(size=row_count)
    return pd.DataFrame({"w": treated, "y": outcome, "score": score})


@pytest.mark.parametrize("fold_count", [5, 10])
def test_pooled_out_of_fold_scores_are_rarely_called_reversed(fold_count):
    treatments = [build_first_treatment(make_pooled_scores(seed, fold_count)) for seed in range(20)]
    assert sum(treatment.headline.auuc.high < 0 for treatment in treatments) >= 5
    assert sum(treatment.verdict.ranking == "negative" for treatment in treatments) <= 1


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_reversed_scores_are_called_reversed_at_any_scale(scale):
    data = make_experiment()
    assert (
        build_first_treatment(data.assign(score=-scale * data.score)).verdict.ranking == "negative"
    )


def test_shrunken_scores_without_features_keep_their_verdict():
    """Rows with a higher effect have a lower control outcome, as in-sample scores would imply."""
    rng = np.random.default_rng(3)
    effect, treated = rng.normal(0, 0.15, 20_000), rng.random(20_000) < 0.5
    outcome = (treated - 0.5) * effect + rng.normal(size=len(effect))
    results = build_results(pd.DataFrame({"w": treated, "y": outcome, "score": effect / 3}))
    assert results.treatments[0].verdict.ranking == "positive"
    assert results.policy.recommendation.share_treated > 0.3
    levels = {finding.id: finding.level for finding in results.findings}
    assert levels["scores_look_fitted"] == "info"
