"""Secondary outcomes, which share the primary outcome's overlap region and propensities."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .batch import Batch
from .learning.cross_fitting import CrossFittedModel


@dataclass(frozen=True)
class SecondaryOutcome:
    """A column of `Batch.numbers`, optionally capped, with an outcome model for each arm."""

    column: str
    cap: float = math.inf
    centre: float = 0.0  # subtracted from the values, so that sums of squares keep their precision
    arm_means: tuple[float, ...] = ()
    models: tuple[CrossFittedModel, ...] = ()

    def compute_values(self, batch: Batch) -> Floats:
        return np.minimum(batch.numbers[self.column], self.cap) - self.centre
