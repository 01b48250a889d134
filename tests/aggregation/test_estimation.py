import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

from report_builder.aggregation.bin_totals import LinearScore
from report_builder.aggregation.binning import Binner
from report_builder.data.sampling import compute_group_cap
from report_builder.inference import discrimination
from report_builder.inference.intervals import adjust_holm, compute_simultaneous_band
from report_builder.inference.moments import Moments
from report_builder.nuisance.features import Features
from report_builder.nuisance.learning.trees import Tree, match_rule
from report_builder.policy.allocation import BudgetPath, allocate
from report_builder.results.regions import Feature
from report_builder.results.targeting import GainCostThreshold

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("seed", range(20))
def test_binner_matches_searchsorted(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(5_000).round(rng.integers(0, 12)) * 10.0 ** rng.integers(-9, 9)
    values += rng.choice([0, 1e6])
    edges = np.unique(rng.choice(values, rng.choice([0, 3, 30, 2_000])))
    edges = np.union1d(edges, np.nextafter(edges[::2], np.inf))
    values = np.append(values, [-1e300, 1e300, *edges])
    assert np.array_equal(Binner(edges)(values), np.searchsorted(edges, values, "right"))


def test_moments_merged_batches_match_direct_sums():
    rng = np.random.default_rng(0)
    cells, values = rng.integers(0, 6, 500), rng.normal(size=500)
    left, right = (
        Moments.from_score(cells[rows], LinearScore(values[rows]), 3, None)
        for rows in (slice(99), slice(99, None))
    )
    merged = left + right
    for cell in range(6):
        expected = values[cells == cell]
        actual = *merged.sums[0, :, cell], merged.products[1, 1, cell]
        assert actual == pytest.approx((len(expected), expected.sum(), expected @ expected))


def test_holm_adjustment_matches_step_down_values():
    assert adjust_holm([0.04, 0.001, 0.03, 0.9]) == pytest.approx([0.09, 0.004, 0.09, 0.9])


def test_band_independent_points_matches_sidak_width():
    band = compute_simultaneous_band(np.zeros(20), np.eye(20), degrees_of_freedom=1e6, seed=0)
    assert band.high[0] == pytest.approx(stats.norm.isf((1 - 0.95 ** (1 / 20)) / 2), rel=0.03)


def test_randomization_tests_match_scipy():
    rng = np.random.default_rng(0)
    treated = rng.random(3_000) < 0.7
    prediction = (rng.normal(size=3_000) + 0.1 * treated).round(1)
    excess_auc = discrimination.estimate_excess_auc(prediction, treated, None)
    rank_test = stats.mannwhitneyu(prediction[treated], prediction[~treated], alternative="greater")
    assert excess_auc.value + 0.5 == pytest.approx(roc_auc_score(treated, prediction))
    assert discrimination.compute_one_sided_p_value(excess_auc) == pytest.approx(
        rank_test.pvalue, rel=0.25
    )
    binomial = stats.binomtest(int(treated.sum()), 3_000, 0.69, alternative="greater")
    assert discrimination.compute_accuracy_p_value(treated, 0.69, None) == pytest.approx(
        binomial.pvalue
    )


@pytest.mark.parametrize("seed", range(30))
def test_budget_allocation_matches_linear_program(seed):
    rng = np.random.default_rng(seed)
    arm_count, row_count = rng.integers(1, 5), rng.integers(2, 25)
    gains = rng.normal(2, 2, (arm_count, row_count)).round(rng.choice([0, 6]))
    costs = rng.choice([0, 0.5, 1, 1, 2.5], arm_count)
    budget, min_gain_per_cost = rng.uniform(0.05, 1.5), rng.choice([0.0, 1.0])
    net_gains = gains - min_gain_per_cost * costs[:, None]
    constraints = np.vstack([np.tile(np.eye(row_count), arm_count), np.repeat(costs, row_count)])
    solution = optimize.linprog(
        -net_gains.ravel(), constraints, [*np.ones(row_count), budget * row_count]
    )

    threshold = BudgetPath(gains, costs[:, None], np.ones(row_count)).find_threshold(
        budget, min_gain_per_cost
    )
    total = total_cost = 0
    for rate, weight in (
        (threshold.low, threshold.lenient_share),
        (threshold.high, 1 - threshold.lenient_share),
    ):
        arm = allocate(gains, costs[:, None], GainCostThreshold(rate, rate))
        total += (
            weight * np.vstack([np.zeros(row_count), net_gains])[arm, np.arange(row_count)].sum()
        )
        total_cost += weight * np.append(0, costs)[arm].sum()
    assert total == pytest.approx(-solution.fun, abs=1e-4)
    assert total_cost <= budget * row_count + 1e-9


def test_tree_rules_partition_rows_like_leaves():
    rng = np.random.default_rng(0)
    numbers, codes = (
        rng.integers(0, 20, (2, 2_000)).astype(np.float32),
        rng.integers(0, 5, (1, 2_000)),
    )
    numbers[0, :300] = np.nan
    columns = (
        Feature("a", "number"),
        Feature("b", "number"),
        Feature("c", "label", tuple("xyz"), tuple("xyz")),
    )
    features = Features(columns, numbers, codes)
    target = 3 * np.isnan(numbers[0]) + (numbers[1] > 7) + 2.0 * (codes[0] % 2)
    tree = Tree.fit(features, target, np.ones(2_000), 0, max_depth=4)
    members = np.array([match_rule(rule, features) for rule in tree.extract_rules(features)])
    assert (members.sum(axis=0) == 1).all()
    assert all(np.ptp(target[rows]) == 0 for rows in members)


def test_group_cap_small_groups_leave_remainder_to_large_groups():
    assert compute_group_cap([10, 5_000, 900_000, 800_000], 100_000) == 47_495
    assert compute_group_cap([10, 20], 100) >= 20
