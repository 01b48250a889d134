"""Simulated experiments with known effects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = ["x0", "x1", "x2", "x3", "region"]
CLUSTER_SIZE = 40


@dataclass(frozen=True)
class Design:
    """A data-generating process with three scores: `score_*` is calibrated, `rival` is weaker, and
    `useless_*` depends only on the control outcome.

    A second treatment has half the effect of the first, and it varies with another feature.
    """

    name: str
    row_count: int = 4_000
    outcome: str = "class"  # or "number", "rare", "revenue"
    treated_fraction: float = 0.5
    confounding: float = 0.0
    heterogeneity: float = 1.0
    is_clustered: bool = False
    treatment_count: int = 1
    has_features: bool = True
    cost_ratio: float = 0.9  # the cost of treating, as a fraction of the mean effect
    transform_score: Callable[[np.ndarray], np.ndarray] | None = field(default=None, compare=False)

    @property
    def mean_effect(self) -> float:
        return {"class": 0.1, "number": 0.4, "rare": 0.004, "revenue": 0.8}[self.outcome]

    def get_options(self, score: str = "score") -> dict:
        names = ["A", "B"][: self.treatment_count]
        return {
            "treatment": "group",
            "control": "none",
            "outcome": "y",
            "effect": {name: f"{score}_{name}" for name in names},
            "rival": {"A": "rival"} if score == "score" else None,
            "features": FEATURES if self.has_features else None,
            "cluster": "cluster" if self.is_clustered else None,
            "value": 1,
            "cost": {
                name: self.cost_ratio * self.mean_effect / (1 + index)
                for index, name in enumerate(names)
            },
        }

    def sample_rows(self, rng: np.random.Generator, row_count: int | None = None) -> pd.DataFrame:
        row_count = row_count or self.row_count
        x = rng.normal(size=(4, row_count))
        region = rng.integers(0, 4, row_count)
        cluster = np.arange(row_count) // CLUSTER_SIZE
        cluster_noise = np.zeros((2, row_count))
        if self.is_clustered:
            per_cluster = rng.normal(size=(3, cluster[-1] + 1))[:, cluster]
            x[0], cluster_noise = 0.8 * x[0] + 0.6 * per_cluster[0], per_cluster[1:]
        baseline = (
            np.tanh(x[1] + 0.5 * x[2]) + 0.2 * (x[2] ** 2 - 1).clip(max=2) + 0.3 * (region == 0)
        )
        relative_effects = [
            1 + self.heterogeneity * np.tanh(x[0]),
            (1 + self.heterogeneity * np.tanh(x[3])) / 2,
        ]
        effects = self.mean_effect * np.array(relative_effects[: self.treatment_count])

        logit = np.log(self.treated_fraction / (1 - self.treated_fraction))
        propensity = expit(logit + self.confounding * (np.tanh(x[1]) + 0.5 * np.tanh(x[2])))
        uniform = (
            rng.random(cluster[-1] + 1)[cluster] if self.is_clustered else rng.random(row_count)
        )
        arm = (uniform < propensity) * rng.integers(1, self.treatment_count + 1, row_count)
        received_effect = np.vstack([np.zeros(row_count), effects])[arm, np.arange(row_count)]
        received_effect += 0.15 * cluster_noise[1] * (arm > 0)

        frame = pd.DataFrame(x.T, columns=FEATURES[:4])
        frame["region"] = pd.Categorical.from_codes(region, ["north", "east", "south", "west"])
        frame["group"] = pd.Categorical.from_codes(arm, ["none", "A", "B"])
        frame["cluster"], frame["y"] = (
            cluster,
            self._sample_outcomes(rng, baseline + 0.4 * cluster_noise[0], received_effect),
        )
        for name, effect in zip("AB", effects, strict=False):
            # Shrinking a noisy prediction by its reliability keeps it calibrated.
            mean, noise = self.mean_effect / (1 + (name == "B")), 0.2 * self.heterogeneity
            score = mean + (effect - mean + rng.normal(0, noise * mean, row_count)) / (
                1 + 0.04 / 0.394
            )
            frame[f"true_{name}"] = effect
            frame[f"score_{name}"] = self.transform_score(score) if self.transform_score else score
            frame[f"useless_{name}"] = mean * (1 + 0.5 * np.tanh(x[1]))
        frame["rival"] = x[0] + x[1]
        return frame

    def _sample_outcomes(self, rng: np.random.Generator, baseline: np.ndarray, effect: np.ndarray):
        uniform = rng.random(len(effect))
        match self.outcome:
            case "class":
                return (uniform < 0.35 + 0.15 * baseline + effect).astype(int)
            case "rare":
                return (uniform < 0.008 + 0.004 * baseline + effect).astype(int)
            case "revenue":  # mostly zero; otherwise log-normal with mean 50
                basket = 50 * rng.lognormal(-0.5, 1, len(effect))
                return (uniform < 0.05 + 0.02 * baseline + effect / 50) * basket
        return baseline + effect + rng.normal(size=len(effect))


def _quantize_score(score: np.ndarray) -> np.ndarray:
    return np.round(score / 0.04).clip(1, 5) * 0.04


def _inflate_score(score: np.ndarray) -> np.ndarray:
    return 3 * score - 0.25


RANDOMIZED = Design("Randomized 50/50")
CONFOUNDED = Design("Confounded", outcome="number", confounding=1.0)
DESIGNS = (
    RANDOMIZED,
    Design("Randomized 90/10", treated_fraction=0.9),
    CONFOUNDED,
    replace(CONFOUNDED, name="Confounded 85/15", treated_fraction=0.85, confounding=0.6),
    Design("Rare outcome (1%)", row_count=8_000, outcome="rare"),
    Design("Skewed revenue", outcome="revenue"),
    Design("Tied scores", transform_score=_quantize_score),
    Design("Clustered", outcome="number", is_clustered=True),
    Design("500 rows", row_count=500, outcome="number"),
    Design("Two treatments", treated_fraction=2 / 3, treatment_count=2),
    Design("Miscalibrated, no features", has_features=False, transform_score=_inflate_score),
)
