"""A differencing attack, which tries to recover a row's outcome from a saved report.

The attacker knows every row's score, features and group, and the outcomes of the other groups. Each
saved number that is linear in the outcomes is then an equation, and an outcome is disclosed if some
linear combination of the equations isolates it.
"""

import json

import numpy as np
import pytest
from experiments import ROLES, TWO_TREATMENT_EFFECTS, make_experiment, make_two_treatment_experiment

from report_builder import build_report
from report_builder.privacy import disclosure

PERTURBATION_SIZE = 1e-3
PRICED = {"value": 2, "cost": 1}
CASES = {
    "few controls": (make_experiment(600, 1, treated_fraction=0.9), [0], {}),
    "few treated": (
        make_experiment(600, 2, treated_fraction=0.1),
        [1],
        {"rival": "b", "level": 0.33} | PRICED,
    ),
    "a budget": (
        make_experiment(600, 3, treated_fraction=0.88).round(1),
        [0],
        PRICED | {"budget": 200},
    ),
    "declared": (make_experiment(600, 4, treated_fraction=0.9), [0], PRICED | {"propensity": 0.9}),
    "two treatments": (
        make_two_treatment_experiment(220, 5),
        ["A", "B"],
        PRICED | TWO_TREATMENT_EFFECTS,
    ),
    "their controls": (
        make_two_treatment_experiment(300, 6),
        ["control"],
        PRICED | TWO_TREATMENT_EFFECTS,
    ),
}


def flatten_floats(value, path=""):
    if isinstance(value, float):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten_floats(item, f"{path}.{key}")


def compute_max_leverage(data, groups, options):
    """Return the largest fraction of one outcome's variance that the saved numbers determine."""
    rows = np.flatnonzero(data.w.isin(groups))

    def build_numbers(perturbation):
        outcome = data.y.to_numpy().copy()
        outcome[rows] += perturbation
        saved = build_report(data.assign(y=outcome), **ROLES | options).to_json()
        return dict(flatten_floats(json.loads(saved)))

    base = build_numbers(0)

    def compute_derivatives(perturbation):
        perturbed = build_numbers(perturbation * PERTURBATION_SIZE)
        return (
            np.array([perturbed.get(path, np.nan) - base[path] for path in base])
            / PERTURBATION_SIZE
        )

    jacobian = np.array([compute_derivatives(unit) for unit in np.eye(len(rows))]).T
    random_direction = np.random.default_rng(0).normal(size=len(rows))
    norms = np.linalg.norm(jacobian, axis=1)
    is_linear = (norms > 1e-5) & (
        np.abs(compute_derivatives(10 * random_direction) / 10 - jacobian @ random_direction)
        < 1e-4 * norms
    )
    _, singular_values, directions = np.linalg.svd(jacobian[is_linear] / norms[is_linear, None])
    row_space = directions[: np.count_nonzero(singular_values > 1e-3)]
    assert len(row_space) >= 3
    return np.square(row_space).sum(axis=0).max()


@pytest.mark.parametrize("case", CASES)
def test_saved_numbers_determine_no_outcome(case):
    assert compute_max_leverage(*CASES[case]) < 0.99


def test_saved_numbers_without_row_floor_determine_an_outcome(monkeypatch):
    monkeypatch.setattr(disclosure, "MIN_ROW_COUNT", 1)
    assert compute_max_leverage(*CASES["few controls"]) > 0.9999


@pytest.mark.parametrize("seed", range(6))
def test_ranking_cuts_differ_by_ten_rows_per_group(seed):
    data = make_experiment(1_500, seed, treated_fraction=[0.9, 0.5, 0.12][seed % 3])
    results = build_report(data, features=["a", "b"], **ROLES | PRICED).results
    [treatment], policy = results.treatments, results.policy
    fractions = [*treatment.empirical.curves.shares, *treatment.adjusted.curves.shares]
    ends = np.cumsum([decile.rows for decile in treatment.calibration.deciles])
    cuts = np.union1d(np.round(np.array([0, *fractions, *policy.curve.shares]) * len(data)), ends)
    treated = np.append(0, data.sort_values("score", ascending=False).w.cumsum())[cuts.astype(int)]
    assert len(cuts) > 5 and min(np.diff(treated).min(), np.diff(cuts - treated).min()) >= 10
