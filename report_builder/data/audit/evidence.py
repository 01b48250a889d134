"""What the checks of an audit share: their input sample, their result and a few tests."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...arrays import Floats, Hashes, Ints, Mask, hash_splitmix64
from ...inference.intervals import MATERIAL_BIAS
from ...inference.moments import infer_mean
from ...io.table import Chunk
from ..fingerprints import hash_categories

# A column that is less filled in some arm, such as an email's open date, is post-treatment.
MIN_FILL_RATE, EVEN_FILL_ALPHA = 0.9, 0.01
# A rough prior on the smaller group's planned fraction, and on its being none of these.
PLANNED_FRACTIONS = {0.5: 0.4, 0.1: 0.12, 0.2: 0.1, 1 / 3: 0.06} | dict.fromkeys(
    (0.05, 0.15, 0.25, 0.3, 0.4), 0.04
)
UNPLANNED_PROBABILITY = 0.12


class Defect(NamedTuple):
    """The data of a finding: its kind, the arguments of its message, and its certainty."""

    kind: str
    facts: dict[str, Any]
    is_mild: bool = False  # if it is only suspected, or cannot change a conclusion


@dataclass(frozen=True)
class AuditSample:
    """Complete rows, sampled at random within each arm."""

    chunk: Chunk
    arm: Ints  # 0 is control
    outcome: Floats
    arm_row_counts: tuple[int, ...]  # of the whole table

    @property
    def sampling_rate(self) -> float:
        return len(self.arm) / sum(self.arm_row_counts)

    @property
    def columns(self) -> list[str]:
        return list(self.chunk.numbers | self.chunk.labels)

    @cached_property
    def shuffled_rows(self) -> Ints:
        """The row indices in random order, since files are often sorted by arm."""
        return np.random.default_rng(0).permutation(len(self.arm))

    def take_rows(self, rows: Ints) -> AuditSample:
        """Return `rows` as a sample of a table with proportionally fewer rows."""
        fraction = len(rows) / len(self.arm)
        row_counts = tuple(math.ceil(count * fraction) for count in self.arm_row_counts)
        return AuditSample(
            self.chunk.take_rows(rows), self.arm[rows], self.outcome[rows], row_counts
        )

    def is_filled(self, column: str) -> bool:
        """Return whether `column` has a value in at least `MIN_FILL_RATE` of every arm."""
        present_counts = np.bincount(self.arm, get_present_mask(self.chunk, column))
        return bool((present_counts >= MIN_FILL_RATE * np.bincount(self.arm)).all())

    def is_evenly_filled(self, column: str) -> bool:
        """Return whether `column` mostly has a value, and its blanks are unrelated to the arm."""
        is_present = get_present_mask(self.chunk, column)
        return bool(
            is_present.mean() > 0.5
            and compute_independence_p_value(self.count_by_group(is_present * 1)) > EVEN_FILL_ALPHA
        )

    def encode_values(self, column: str) -> Ints:
        """Return an index for each distinct value of `column`. Missing is a value too."""
        return np.unique_inverse(hash_column(self.chunk, column)).inverse_indices

    def encode_bins(self, column: str, bin_count: int) -> Ints:
        """Return the quantile bin of a numeric `column`, or the category of any other."""
        if column not in self.chunk.numbers:
            return self.encode_values(column)
        values = self.chunk.numbers[column]
        quantiles = np.sort(values)[np.arange(1, bin_count) * len(values) // bin_count]
        edges = np.unique(quantiles)
        return edges.searchsorted(values) + edges.searchsorted(values, "right")

    def count_by_group(self, codes: Ints) -> Ints:
        """Return the row count of each code that occurs, with the columns control and treated."""
        cell_count = 2 * (int(codes.max()) + 1)
        counts = np.bincount(2 * codes + (self.arm > 0), minlength=cell_count).reshape(-1, 2)
        return counts[counts.any(axis=1)]

    def does_outcome_differ(self, rows: Mask, subset: Mask, alpha: float = 0.01) -> bool:
        """Return whether `subset` differs from the other `rows` enough to bias an effect."""
        if min((rows & subset).sum(), (rows & ~subset).sum()) < 2:
            return False
        difference = infer_mean(self.outcome[rows], subset[rows], None, is_contrast=True)
        bias = abs(difference.value) * subset[rows].mean()
        standard_error = self.outcome.std() * compute_unit_error(self.arm_row_counts)
        return bool(difference.p_value < alpha and bias > MATERIAL_BIAS * standard_error)


def get_present_mask(chunk: Chunk, column: str) -> Mask:
    if column in chunk.labels:
        return chunk.labels[column].codes >= 0
    return np.isfinite(chunk.numbers[column])


def hash_column(chunk: Chunk, column: str) -> Hashes:
    """Return a hash of each row's exact value of `column`."""
    if column in chunk.labels:
        return hash_categories(chunk.labels[column])
    values = chunk.numbers[column].astype(float)
    # NaN has many bit patterns, and adding 0 turns -0.0 into 0.0.
    return hash_splitmix64((np.where(np.isnan(values), np.inf, values) + 0.0).view(np.int64), 0)


def hash_columns(chunk: Chunk, columns: list[str]) -> Hashes:
    hashes = np.zeros(chunk.row_count, np.uint64)
    for column in columns:
        hashes = hash_splitmix64(hashes ^ hash_column(chunk, column), 0)
    return hashes


def compute_chance_agreement(values: Ints | Floats) -> float:
    """Return the probability that two random rows have equal `values`."""
    return float(np.square(np.unique_counts(values).counts / len(values)).sum())


def compute_binomial_p_value(count: int, trial_count: int, probability: float) -> float:
    """Return the probability of at least `count` successes."""
    return float(special.bdtrc(count - 1, trial_count, min(probability, 1.0)))


def compute_independence_p_value(counts: Ints) -> float:
    """Return the p-value of Pearson's chi-square test on the contingency table `counts`."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    if min(counts.shape) < 2 or not expected.all():
        return 1.0
    degrees_of_freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(special.chdtrc(degrees_of_freedom, ((counts - expected) ** 2 / expected).sum()))


def compute_unit_error(arm_row_counts: tuple[int, ...]) -> float:
    """Return the standard error of the largest treatment's effect on an outcome of variance 1."""
    return math.sqrt(1 / arm_row_counts[0] + 1 / max(arm_row_counts[1:]))


def compute_planning_likelihood(
    treated_count: float, control_count: float, max_count: int
) -> float:
    """Return the prior density of a treated fraction. It is above 1 near a planned fraction.

    The fraction is taken to be only as precise as one of `max_count` rows.
    """
    row_count = treated_count + control_count
    fraction = min(treated_count, control_count) / row_count
    error = math.sqrt(fraction * (1 - fraction) / min(row_count, max_count))
    return UNPLANNED_PROBABILITY + sum(
        probability * math.exp(-(((fraction - planned) / error) ** 2) / 2) / (2.5 * error)
        for planned, probability in PLANNED_FRACTIONS.items()
    )
