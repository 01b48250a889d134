"""A small seeded run of the simulation study, with bounds that allow for the few runs."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import simulation
from benchmarks.designs import DESIGNS

RUNS = {simulation.evaluate_good_model: 50, simulation.evaluate_useless_model: 20}


def is_too_narrow(relative_errors):
    """Test the size of the errors, which needs fewer runs than a test of the coverage rate."""
    errors = 1.96 * np.asarray(relative_errors)
    return stats.chi2.sf(np.square(errors.clip(max=3.5)).sum(axis=-1), errors.shape[-1]) < 0.001


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_simulation_rates_match_targets(design):
    for task, count in RUNS.items():
        for column, outcomes in simulation.simulate(task, design, count).items():
            success_count, run_count = simulation.get_successes(outcomes).sum(), outcomes.count()
            low, high = simulation.get_target_range(design, column)
            assert stats.binom.cdf(success_count, run_count, low) > 0.002, column
            assert stats.binom.sf(success_count - 1, run_count, high) > 0.002, column
            assert not (simulation.is_interval(column) and is_too_narrow(outcomes.dropna())), column


@pytest.mark.parametrize(("coverage", "min_rate", "max_rate"), [(0.8, 0.88, 1), (0.95, 0, 0.003)])
def test_width_check_distinguishes_80_from_95_percent_coverage(coverage, min_rate, max_rate):
    errors = np.random.default_rng(0).normal(size=(4_000, RUNS[simulation.evaluate_good_model]))
    relative_errors = np.abs(errors) / stats.norm.ppf(0.5 + coverage / 2)
    assert min_rate <= is_too_narrow(relative_errors).mean() <= max_rate
