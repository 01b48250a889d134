"""Aggregates by stratum, tests of confounding by strata, and the adjustments for it.

A store, a day or an agent is adjusted for exactly: within each stratum, treated rows and controls
get equal total weight. These weights depend on treatment and features, never on outcomes, so they
need no cross-fitting and can be computed on all rows.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import MIN_ROW_COUNT, Floats, Hashes, Ints, Mask, apply_weights, sum_by_bin
from ..results.regions import Grouping
from .groupings import Strata

MAX_STRATA = 500_000
MAX_EXCESS_SINGLE_ARM_FRACTION = 0.1


class StratumAggregate:
    """Mergeable sums by stratum key. Beyond `MAX_STRATA`, only the lowest keys are retained."""

    def __init__(self, chunks: list[tuple[Hashes, Floats]]) -> None:
        self._chunks = chunks

    @staticmethod
    def from_rows(strata: Strata, index: Ints, columns: list[Floats | float]) -> StratumAggregate:
        """Sum each of `columns` by the stratum in `index`. The first must be the row count."""
        sums = np.array([sum_by_bin(index, column, len(strata.keys)) for column in columns])
        has_rows = sums[0] > 0
        return StratumAggregate([(strata.keys[has_rows], sums[:, has_rows])])

    def __add__(self, other: StratumAggregate) -> StratumAggregate:
        total = StratumAggregate(self._chunks + other._chunks)
        # Merging only when the size has doubled keeps the total work linear.
        if sum(len(keys) for keys, _ in total._chunks) > 2 * len(total._chunks[0][0]):
            total = StratumAggregate([total.merge_chunks()])
        return total

    def merge_chunks(self) -> tuple[Hashes, Floats]:
        """Return the sorted keys, and the sums with the shape (columns, keys)."""
        keys, index = np.unique(np.hstack([keys for keys, _ in self._chunks]), return_inverse=True)
        columns = np.hstack([sums for _, sums in self._chunks])
        sums = np.array([sum_by_bin(index, column, len(keys)) for column in columns])
        return keys[:MAX_STRATA], sums[:, :MAX_STRATA]


@dataclass(frozen=True)
class TreatmentSums:
    """Sums by stratum over the rows of one treatment and control.

    A treatment residual is the treatment indicator minus the propensity. An outcome residual is the
    outcome minus its prediction.
    """

    keys: Hashes
    row_counts: Floats
    treated_counts: Floats
    treatment_residuals: Floats
    treatment_squares: Floats
    variances: Floats  # e (1 - e), for the propensity e
    outcome_residuals: Floats
    outcome_squares: Floats
    residual_products: Floats
    # These four use the sampling weights, for balancing. The tests above are unweighted.
    treated_inverse_odds: Floats
    control_odds: Floats
    weights: Floats
    treated_weights: Floats

    @staticmethod
    def compute_row_terms(
        treated: Mask, odds: Floats, outcome_residuals: Floats, weights: Floats | None
    ) -> list[Floats | float]:
        """Return each row's term of every sum, in field order. The last two need `weights`."""
        propensity, indicator = odds / (1 + odds), treated.astype(float)
        residuals = indicator - propensity
        return [
            *(1.0, indicator, residuals, residuals**2, propensity * (1 - propensity)),
            *(outcome_residuals, outcome_residuals**2, residuals * outcome_residuals),
            *(
                apply_weights(indicator / odds, weights),
                apply_weights((1 - indicator) * odds, weights),
            ),
            *(() if weights is None else (weights, indicator * weights)),
        ]

    @staticmethod
    def from_aggregate(aggregate: StratumAggregate) -> TreatmentSums:
        keys, sums = aggregate.merge_chunks()
        # Without sampling weights, the two counts also serve as the two sums of weights.
        return TreatmentSums(keys, *[*sums, *sums[:2]][:12])

    @property
    def is_complete(self) -> bool:
        return len(self.keys) < MAX_STRATA

    @property
    def minority_counts(self) -> Floats:
        """The row count of each stratum's smaller arm."""
        return np.minimum(self.treated_counts, self.row_counts - self.treated_counts)

    @property
    def may_be_clusters(self) -> bool:
        """Whether most rows are in small single-arm strata.

        Rows of one household, or duplicates, share a rare value and their arm. That looks like a
        propensity which differs by stratum, so only the outcomes can show confounding.
        """
        is_small_single_arm = (self.minority_counts == 0) & (self.row_counts < MIN_ROW_COUNT)
        return bool(2 * self.row_counts[is_small_single_arm].sum() > self.row_counts.sum())

    @property
    def _treatment_cross_products(self) -> Floats:
        """Sums over pairs of distinct rows, which have mean 0 if the propensities are correct."""
        return self.treatment_residuals**2 - self.treatment_squares

    @property
    def _outcome_cross_products(self) -> Floats:
        """Sums of one row's treatment residual times a different row's outcome residual."""
        return self.treatment_residuals * self.outcome_residuals - self.residual_products

    def compute_p_value(self) -> float:
        """Test that the propensities hold in every stratum: three tests, Bonferroni-corrected."""
        p_values = (
            1.0 if self.may_be_clusters else self.compute_chi_square_p_value(),
            self.compute_bias_p_value(),
            float(self.compute_single_arm_p_values().min(initial=1)),
        )
        return min(3 * min(p_values), 1.0)

    def compute_z_score(self) -> float:
        """Return the z-score of differences in the treated fraction. It favours fewer strata."""
        statistic = (self._treatment_cross_products / self.variances).sum()
        return float(statistic / math.sqrt(2 * (1 - 1 / self.row_counts).sum() or 1))

    def compute_chi_square_p_value(self, max_term: float = np.inf) -> float:
        """Test the treated fractions, with each stratum's chi-square term capped at `max_term`.

        The null distribution matches three cumulants, so it holds for small, unbalanced strata.
        """
        counts = self.row_counts
        second_cumulant = float((2 * (counts - 1) / counts).sum())
        if not second_cumulant:
            return 1.0
        skew_squared = 1 / (self.variances / counts) - 4
        third_cumulant = ((counts - 1) * (8 * (counts - 2) + 4 * skew_squared) / counts**2).sum()
        scale = max(float(third_cumulant) / (4 * second_cumulant), 0.1)
        degrees_of_freedom = second_cumulant / (2 * scale**2)
        terms = np.minimum(self._treatment_cross_products / self.variances, max_term)
        statistic = max(float(terms.sum()) / scale + degrees_of_freedom, 0)
        return float(special.chdtrc(degrees_of_freedom, statistic))

    def compute_bias_p_value(self, max_row_count: float = np.inf) -> float:
        """Test whether treatment and outcome residuals covary across strata, which causes bias.

        Only strata with fewer than `max_row_count` rows count.
        """
        counts, mask = self.row_counts, self.row_counts < max_row_count
        other_rows = (counts - 2) * self.outcome_residuals**2 + self.outcome_squares
        se = math.sqrt(max(float((self.variances * other_rows / counts**3)[mask].sum()), 0))
        if not se:
            return 1.0
        # With few strata, or a dominant one, the chi-square test is the more reliable.
        statistic = float((self._outcome_cross_products / counts)[mask].sum())
        degrees_of_freedom = max(float(self.variances[mask & (counts > 1)].sum()), 1)
        return float(2 * special.stdtr(degrees_of_freedom, -abs(statistic) / se))

    def compute_single_arm_p_values(self) -> Floats:
        """Return the Bonferroni-corrected p-value of each single-arm stratum, and 1 for others."""
        probability = 1 - np.abs(self.treatment_residuals) / self.row_counts
        p_values = np.minimum(probability**self.row_counts * len(self.keys), 1)
        return np.where(self.minority_counts == 0, p_values, 1)

    def find_chance_single_arm_strata(self, odds: float, min_p_value: float) -> Mask:
        """Return the strata that lack an arm merely for being small, at the marginal `odds`.

        There are none if single-arm strata hold far more rows than chance would give them.
        """
        all_treated, all_control = np.array([[odds], [1]]) / (1 + odds)
        all_treated, all_control = all_treated**self.row_counts, all_control**self.row_counts
        p_values = np.where(self.treated_counts > 0, all_treated, all_control) * len(self.keys)
        mask: Mask = (self.minority_counts == 0) & (p_values > min_p_value)
        excess = np.average(mask - all_treated - all_control, weights=self.row_counts)
        return mask & bool(excess < MAX_EXCESS_SINGLE_ARM_FRACTION)

    def estimate_propensity_std(self) -> float:
        """Return the standard deviation of the treated fraction between strata, net of noise."""
        total = (self._treatment_cross_products / self.row_counts).sum()
        return math.sqrt(max(float(total / max(float((self.row_counts - 1).sum()), 1)), 0))

    def solve_log_odds_shifts(self) -> Floats:
        """Return the shift of each stratum's log odds that gives its two arms equal weight.

        Treated rows weigh 1 + 1 / odds and controls 1 + odds, which gives a quadratic equation.
        """
        excess, has_both_arms = 2 * self.treated_weights - self.weights, self.minority_counts > 0
        control = np.where(has_both_arms, self.control_odds, 1)
        treated = np.where(has_both_arms, self.treated_inverse_odds, 1)
        root = np.sqrt(excess**2 + 4 * control * treated) + np.abs(excess)
        odds_ratios = np.where(excess > 0, root / control / 2, 2 * treated / root)
        return np.asarray(np.where(has_both_arms, np.log(odds_ratios), 0))

    def compute_imbalance(self) -> float:
        """Return the mean squared difference of the arms' weights, relative to sampling noise."""
        excess = 2 * self.treated_weights - self.weights
        differences = excess + self.treated_inverse_odds - self.control_odds
        terms = (differences**2 * self.variances / self.weights**2)[self.minority_counts > 0]
        return float(terms.mean()) if len(terms) else 0.0

    def estimate_bias(self) -> float:
        """Estimate the bias of an effect that is not adjusted for these strata."""
        covariance = (self._outcome_cross_products / np.maximum(self.row_counts - 1, 1)).sum()
        total = float(self.variances.sum())
        within = total - self.estimate_propensity_std() ** 2 * float(self.row_counts.sum())
        return float(covariance) / within if within > 0.1 * total else math.inf


@dataclass(frozen=True)
class StratumTable:
    """A lookup table with a few values for each stratum of `grouping`, and 0 for unknown keys."""

    grouping: Grouping
    keys: Hashes  # sorted
    values: Floats  # the shape is (values, keys)

    def lookup_keys(self, keys: Hashes) -> Floats:
        if not len(self.keys):
            return np.zeros((len(self.values), len(keys)))
        index = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[index] == keys, self.values[:, index], 0.0)

    def lookup_rows(self, strata: Strata) -> Floats:
        return self.lookup_keys(strata.keys).take(strata.index, axis=1)


@dataclass(frozen=True)
class StrataAdjustment:
    """One treatment's adjustment for one grouping.

    `table` holds a shift of the log odds and an exclusion sign: 1 for a stratum that is excluded
    for having no controls, -1 for no treated rows, and otherwise 0. The strata of `small_keys` have
    one arm by chance. They stay comparable, and the other rows' residuals stand in for theirs.
    """

    table: StratumTable
    is_widespread: bool  # whether the propensity differs in most strata, not only in a few
    is_complete: bool  # False if there were `MAX_STRATA` strata or more
    small_keys: Hashes
    residual_scale: float  # the weight of all comparable rows, over that outside `small_keys`

    @property
    def exclusion_signs(self) -> Floats:
        return np.asarray(self.table.values[1])

    @property
    def excludes_rows(self) -> bool:
        return bool(self.exclusion_signs.any())


@dataclass(frozen=True)
class OutcomeSums:
    """Sums of the outcome residuals by stratum."""

    keys: Hashes
    row_counts: Floats
    residuals: Floats
    squares: Floats

    @staticmethod
    def from_aggregate(aggregate: StratumAggregate) -> OutcomeSums:
        keys, sums = aggregate.merge_chunks()
        return OutcomeSums(keys, *sums)

    @property
    def intraclass_correlation(self) -> float:
        """The fraction of the residual variance that lies between strata."""
        variance = float(self.squares.sum() / max(float(self.row_counts.sum()), 1))
        cross_products = float(((self.residuals**2 - self.squares) / self.row_counts).sum())
        covariance = cross_products / max(float((self.row_counts - 1).sum()), 1)
        return min(max(covariance / variance, 0), 0.999) if variance else 0.0

    @property
    def z_score(self) -> float:
        """The intraclass correlation, over its standard error under the null."""
        degrees_of_freedom = float((1 - 1 / self.row_counts).sum())
        statistic = self.intraclass_correlation * float((self.row_counts - 1).sum())
        return statistic / math.sqrt(2 * degrees_of_freedom or 1)

    def build_table(self, grouping: Grouping, min_rows: int) -> StratumTable:
        """Return the leave-one-out best linear predictor of a residual from its stratum.

        The prediction is the table's first value, minus the second times the row's residual. It is
        0 in strata with fewer than `min_rows` rows.
        """
        correlation, counts = self.intraclass_correlation, self.row_counts
        weights = (
            correlation / (correlation * (counts - 1) + 1 - correlation) * (counts >= min_rows)
        )
        return StratumTable(grouping, self.keys, np.array([weights * self.residuals, weights]))
