"""Small generated experiments, and shortcuts that build reports on them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from report_builder import build_report

ROLES = {"treatment": "w", "outcome": "y", "effect": "score"}
FEATURES = ["a", "b", "kind"]


def make_experiment(
    row_count=4_000, seed=0, treated_fraction=0.5, confounding=0.0, mean=0.5, slope=0.5, noise=1.0
):
    """The effect is mean + slope * a. The feature b drives the baseline, and any confounding."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, row_count))
    propensity = expit(np.log(treated_fraction / (1 - treated_fraction)) + confounding * b)
    w = (rng.random(row_count) < propensity).astype(int)
    effect = mean + slope * a
    y = b + w * effect + noise * rng.normal(size=row_count)
    kind = rng.choice(["red", "green", "blue"], row_count)
    return pd.DataFrame(
        {"a": a, "b": b, "kind": kind, "w": w, "y": y, "score": effect, "chance": propensity}
    )


def make_two_treatment_experiment(row_count=6_000, seed=0):
    rng = np.random.default_rng(seed)
    data = make_experiment(row_count, seed)
    data["w"] = rng.choice(["control", "A", "B"], row_count, p=[0.3, 0.5, 0.2])
    data["score_b"] = 0.3 - 0.6 * data.a
    received = data.score * (data.w == "A") + data.score_b * (data.w == "B")
    return data.assign(y=data.b + received + rng.normal(size=row_count))


TWO_TREATMENT_EFFECTS = {"effect": {"A": "score", "B": "score_b"}}


def build_results(data, **options):
    return build_report(data, **(ROLES | options)).results


def build_first_treatment(data, **options):
    return build_results(data, **options).treatments[0]


def build_finding_ids(data, **options):
    return {finding.id for finding in build_results(data, **options).findings}


def covers_value(estimate, value):
    return estimate.low <= value <= estimate.high
