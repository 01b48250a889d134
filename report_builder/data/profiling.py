"""The first pass over a table: group counts, invalid rows and random samples."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..aggregation.binning import MAX_EXACT_ROWS
from ..arrays import Floats, Ints, apply_weights, hash_splitmix64, sum_by_bin
from ..config import constraints
from ..io.table import Chunk, ReadRequest
from .complete_rows import CompleteRows, check_group_count, filter_complete_rows
from .fingerprints import Sketch, hash_categories, hash_rows
from .multiplicity import to_source_positions
from .roles import Roles, get_group_key
from .sampling import Sampler

SAMPLE_ROWS = MAX_EXACT_ROWS
MAX_SAMPLE_VALUES = 6_000_000  # rows times features
MAX_REPORTED_POSITIONS = 3
MAX_OUTLIER_COUNT = 128


class Outlier(NamedTuple):
    """A row with one of the largest outcomes, which may be a total of the others."""

    magnitude: float
    position: int
    value: float
    group_key: str


@dataclass
class InvalidRows:
    """The count of rows that fail a check, and the positions of the first few."""

    count: int = 0
    first_positions: list[int] = field(default_factory=list)

    @staticmethod
    def from_positions(positions: Ints) -> InvalidRows:
        first_positions = np.unique(to_source_positions(positions))[:MAX_REPORTED_POSITIONS]
        return InvalidRows(len(positions), first_positions.tolist())

    def __add__(self, other: InvalidRows) -> InvalidRows:
        positions = sorted({*self.first_positions, *other.first_positions})
        return InvalidRows(self.count + other.count, positions[:MAX_REPORTED_POSITIONS])


@dataclass
class Profile:
    """Mergeable statistics of some rows. Counts and sums are indexed by group key."""

    sample_candidates: list[list[pa.Table]]  # one list for each sampler
    rows_read: int = 0  # of the table, whether they are excluded or repeated
    row_counts: Counter[str] = field(default_factory=Counter)
    nonzero_counts: Counter[str] = field(default_factory=Counter)
    outcome_sums: dict[str, float] = field(default_factory=dict)  # weighted
    weight_sums: dict[str, float] = field(default_factory=dict)
    raw_value_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    dropped_counts: Counter[str | None] = field(default_factory=Counter)
    missing_rows: dict[str, InvalidRows] = field(default_factory=dict)  # by column
    invalid_propensities: InvalidRows = field(default_factory=InvalidRows)
    invalid_weights: InvalidRows = field(default_factory=InvalidRows)
    negative_costs: InvalidRows = field(default_factory=InvalidRows)
    incomplete_scores: set[str] = field(default_factory=set)
    zero_weight_groups: set[str] = field(default_factory=set)
    is_binary: bool = True
    min_outcome: float = np.inf
    max_outcome: float = -np.inf
    min_weight: float = np.inf
    max_weight: float = -np.inf
    largest_outcomes: list[Outlier] = field(default_factory=list)  # in descending magnitude
    max_abs_scores: dict[str, float] = field(default_factory=dict)
    clusters: Sketch = field(default_factory=Sketch)
    fingerprints: Sketch = field(default_factory=Sketch)

    @property
    def max_abs_outcome(self) -> float:
        return max(-self.min_outcome, self.max_outcome)


class Profiler:
    """The map (`__call__`) and reduce (`merge`) steps of the first pass."""

    def __init__(self, roles: Roles, seed: int, fingerprint_columns: ReadRequest | None) -> None:
        self.roles, self.seed, self.fingerprint_columns = roles, seed, fingerprint_columns
        sample_size = min(SAMPLE_ROWS, MAX_SAMPLE_VALUES // max(len(roles.features), 1))
        self.samplers = [Sampler(sample_size, roles.build_request(with_unassigned=True))]
        if sample_size < SAMPLE_ROWS:  # a wide table gets a full-size sample without features too
            request = roles.build_request(with_features=False, with_unassigned=True)
            self.samplers.append(Sampler(SAMPLE_ROWS, request))

    def __call__(self, chunk: Chunk) -> Profile:
        roles, rows = self.roles, filter_complete_rows(chunk, self.roles)
        positions = rows.positions
        priorities = hash_splitmix64(positions, self.seed)
        candidates = (
            sampler.select_candidates(
                rows.chunk, positions, priorities, rows.group_codes, rows.group_keys
            )
            for sampler in self.samplers
        )
        profile = Profile(
            [[table] for table in candidates],
            chunk.row_count,
            dropped_counts=Counter(rows.dropped_groups),
            missing_rows={
                name: InvalidRows.from_positions(missing)
                for name, missing in rows.missing_positions.items()
            },
            zero_weight_groups=rows.zero_weight_groups,
        )
        if not len(positions):
            return profile
        numbers, weights = rows.chunk.numbers, None
        if roles.weight:
            weights = numbers[roles.weight].astype(float, copy=False)
            is_invalid = constraints.find_invalid_weights(weights)
            profile.invalid_weights = InvalidRows.from_positions(positions[is_invalid])
            weights = weights.clip(0, constraints.MAX_WEIGHT)
            profile.min_weight, profile.max_weight = float(weights.min()), float(weights.max())
        _add_group_statistics(profile, rows, weights)
        if not profile.is_binary:
            profile.largest_outcomes = _find_largest_outcomes(rows)
        profile.max_abs_scores = {
            column: float(np.fmax.reduce(np.abs(numbers[column]), initial=0))
            for column in sorted(roles.score_columns)
        }
        profile.incomplete_scores = {
            column
            for column, required_by in roles.get_required_columns().items()
            if required_by is not None and not np.isfinite(numbers[column]).all()
        }
        if roles.propensity_columns:
            profile.invalid_propensities = _find_invalid_propensities(rows, roles)
        if roles.cost_columns:
            min_costs = np.min([numbers[column] for column in roles.cost_columns], axis=0)
            profile.negative_costs = InvalidRows.from_positions(positions[min_costs < 0])
        if roles.cluster:
            profile.clusters = Sketch.from_hashes(hash_categories(rows.chunk.labels[roles.cluster]))
        if self.fingerprint_columns:
            profile.fingerprints = Sketch.from_hashes(
                hash_rows(rows.chunk, self.fingerprint_columns)
            )
        return profile

    def merge(self, left: Profile, right: Profile) -> Profile:
        row_counts = left.row_counts + right.row_counts
        check_group_count(len(row_counts), self.roles.treatment)
        candidates = []
        for index, sampler in enumerate(self.samplers):
            tables = left.sample_candidates[index] + right.sample_candidates[index]
            should_trim = sum(map(len, tables)) > 1.5 * sampler.size or len(tables) > 200
            candidates.append([sampler.trim(tables, row_counts)] if should_trim else tables)
        return Profile(
            sample_candidates=candidates,
            rows_read=left.rows_read + right.rows_read,
            row_counts=row_counts,
            nonzero_counts=left.nonzero_counts + right.nonzero_counts,
            outcome_sums={
                key: left.outcome_sums.get(key, 0.0) + right.outcome_sums.get(key, 0.0)
                for key in row_counts
            },
            weight_sums={
                key: left.weight_sums.get(key, 0.0) + right.weight_sums.get(key, 0.0)
                for key in row_counts
            },
            raw_value_counts=left.raw_value_counts + right.raw_value_counts,
            dropped_counts=left.dropped_counts + right.dropped_counts,
            missing_rows={
                column: left.missing_rows.get(column, InvalidRows())
                + right.missing_rows.get(column, InvalidRows())
                for column in left.missing_rows | right.missing_rows
            },
            invalid_propensities=left.invalid_propensities + right.invalid_propensities,
            invalid_weights=left.invalid_weights + right.invalid_weights,
            negative_costs=left.negative_costs + right.negative_costs,
            incomplete_scores=left.incomplete_scores | right.incomplete_scores,
            zero_weight_groups=left.zero_weight_groups | right.zero_weight_groups,
            is_binary=left.is_binary and right.is_binary,
            min_outcome=min(left.min_outcome, right.min_outcome),
            max_outcome=max(left.max_outcome, right.max_outcome),
            min_weight=min(left.min_weight, right.min_weight),
            max_weight=max(left.max_weight, right.max_weight),
            largest_outcomes=sorted(left.largest_outcomes + right.largest_outcomes, reverse=True)[
                :MAX_OUTLIER_COUNT
            ],
            max_abs_scores={
                column: max(left.max_abs_scores.get(column, 0), right.max_abs_scores.get(column, 0))
                for column in left.max_abs_scores | right.max_abs_scores
            },
            clusters=left.clusters + right.clusters,
            fingerprints=left.fingerprints + right.fingerprints,
        )

    def get_samples(self, profile: Profile) -> list[Chunk]:
        """Return the samples: the first has the features, and the last is the largest."""
        return [
            sampler.finalize(candidates, profile.row_counts)
            for sampler, candidates in zip(self.samplers, profile.sample_candidates, strict=True)
        ]


def _add_group_statistics(profile: Profile, rows: CompleteRows, weights: Floats | None) -> None:
    """Record the outcome's range, and each group's counts and sums, in `profile`."""
    outcome, codes, code_count = rows.outcome, rows.group_codes, len(rows.group_keys)
    is_nonzero = outcome != 0
    profile.min_outcome, profile.max_outcome = float(outcome.min()), float(outcome.max())
    profile.is_binary = bool(np.count_nonzero(outcome == 1) == np.count_nonzero(is_nonzero))
    bins = 2 * codes
    bins += is_nonzero
    counts = sum_by_bin(bins, 1.0, 2 * code_count).reshape(-1, 2)  # columns: zero, non-zero
    sums: Floats = counts[:, 1]
    if not profile.is_binary or weights is not None:
        sums = sum_by_bin(codes, apply_weights(outcome, weights), code_count)
    weight_sums = counts.sum(axis=1) if weights is None else sum_by_bin(codes, weights, code_count)
    for code in np.flatnonzero(counts.any(axis=1)):
        key, row_count = rows.group_keys[code], int(counts[code].sum())
        profile.row_counts[key] += row_count
        profile.raw_value_counts[key, rows.group_raw_values[code]] += row_count
        profile.nonzero_counts[key] += int(counts[code, 1])
        profile.outcome_sums[key] = profile.outcome_sums.get(key, 0.0) + float(sums[code])
        profile.weight_sums[key] = profile.weight_sums.get(key, 0.0) + float(weight_sums[code])


def _find_largest_outcomes(rows: CompleteRows) -> list[Outlier]:
    magnitudes = np.abs(rows.outcome)
    threshold = np.sort(magnitudes)[-MAX_OUTLIER_COUNT - 1 :][0]
    # Ties at the threshold are left out, since they may be most of the rows.
    is_large = magnitudes > threshold if len(magnitudes) > MAX_OUTLIER_COUNT else magnitudes > 0
    columns = (magnitudes, rows.positions, rows.outcome, rows.group_codes)
    outliers = (
        Outlier(magnitude, position, value, rows.group_keys[code])
        for magnitude, position, value, code in zip(
            *(column[is_large].tolist() for column in columns), strict=True
        )
    )
    return sorted(outliers, reverse=True)


def _find_invalid_propensities(rows: CompleteRows, roles: Roles) -> InvalidRows:
    """Return the rows whose propensities are not probabilities, or are 0 for the row's group."""
    keys, codes = rows.group_keys, rows.group_codes
    is_control = np.array([key in roles.control_keys for key in keys])[codes]
    constant_sum = sum(float(entry.value) for entry in roles.propensity_constants)
    columns = []
    for treatment, column in roles.propensity_columns:
        is_treated = ~is_control
        if treatment is not None:
            is_treated = np.array([key == get_group_key(treatment) for key in keys])[codes]
        columns.append((rows.chunk.numbers[column], is_treated))
    is_invalid = constraints.find_invalid_propensities(columns, is_control, constant_sum)
    return InvalidRows.from_positions(rows.positions[is_invalid])
