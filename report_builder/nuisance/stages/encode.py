"""Stage 1: a sample's features become a design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Ints
from ..batch import Batch
from ..features import DesignMatrix, FeatureScaler
from ..learning.cross_fitting import LearningTask
from ..learning.user_estimators import UserEstimator
from ..nuisance_models import NuisanceModels
from ..population import Population
from ..scored_batch import ScoredBatch

MAX_TRAINING_ROWS = 1_000_000
MAX_TRAINING_ELEMENTS = 28_000_000
"""Under confounding, the training sample grows up to this many rows and array elements."""


@dataclass(frozen=True)
class EncodedSample:
    """The rows on which nuisance models are fitted, and their design matrix."""

    batch: Batch
    scaling: FeatureScaler
    design: DesignMatrix
    seed: int
    estimators: Sequence[UserEstimator]

    def build_tasks(
        self, nuisance: NuisanceModels
    ) -> tuple[list[LearningTask], list[LearningTask]]:
        """Return each arm's outcome task and each treatment's propensity task, on the overlap."""
        batch, scored = self.batch, ScoredBatch(self.batch, nuisance)
        all_rows, treated = np.arange(len(batch)), (batch.arm > 0).astype(float)
        compared, treatments = all_rows[scored.compared_rows], range(scored.treatment_count)

        def build_task(rows: Ints, binary: bool) -> LearningTask:
            estimators = (item for item in self.estimators if item.is_propensity == binary)
            target = treated if binary else batch.outcome
            return LearningTask(
                batch, self.design, rows, target, binary, self.seed, next(estimators, None)
            )

        return (
            [
                build_task(compared[batch.arm[compared] == arm], False)
                for arm in range(scored.treatment_count + 1)
            ],
            [build_task(all_rows[scored.get_overlap_view(t).rows], True) for t in treatments],
        )

    def expand(self, population: Population, arm_row_counts: Sequence[int]) -> EncodedSample:
        """Draw a larger sample: the models' error is bias, which must shrink as intervals do."""
        width = len(self.design.dense) + 2 * len(self.design.codes) + 4 * len(arm_row_counts)
        row_count = min(MAX_TRAINING_ROWS, MAX_TRAINING_ELEMENTS // width, sum(arm_row_counts))
        if row_count <= len(self.batch):
            return self
        batch = population.draw_sample(row_count)
        assert batch.features is not None
        return replace(self, batch=batch, design=self.scaling.transform(batch.features))


def encode_sample(
    sample: Batch, seed: int, estimators: Sequence[UserEstimator] = ()
) -> EncodedSample:
    """Return `sample`, which must have features, with its design matrix."""
    assert sample.features is not None
    scaling = FeatureScaler.fit(sample.features, sample.outcome)
    return EncodedSample(sample, scaling, scaling.transform(sample.features), seed, estimators)
