"""Units of assignment: ids that repeat, how many rows each has, and in how many groups."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import special

from ...arrays import MIN_ROW_COUNT, Ints, Mask
from ...inference.moments import infer_mean
from ...io.execution import Job
from ...io.table import Chunk
from ...nuisance.batch import compute_cohen_kappa
from ..complete_rows import filter_complete_rows
from ..roles import Roles
from ..unassigned_columns import MIN_DISTINCT_IDS
from .evidence import (
    AuditSample,
    Defect,
    compute_binomial_p_value,
    compute_chance_agreement,
    compute_unit_error,
    get_present_mask,
    hash_column,
)

MIN_IDS_PER_ARM = 4
# An id is a cluster if its rows agree on the arm with this Cohen's kappa, and a row shares its id
# with this many other rows on average.
MIN_KAPPA, MIN_MEAN_REPEATS = 0.5, 0.1
# The significance level at which a column is taken for an id. Many columns are tried.
ID_ALPHA = 1e-5
# The rows of one person agree on an attribute in at least this fraction of pairs.
MIN_AGREEMENT = 0.95
# With more repeats on average, ids are in both arms by design, as in a crossover.
MAX_ACCIDENTAL_REPEATS = 0.75
# Fewer units in both groups shrink an effect by under 2%.
MAX_MIXED_FRACTION = 0.01
# Weaker evidence of unequal row counts suffices if they would reverse the verdict.
ROW_COUNT_ALPHA, REVERSAL_ALPHA = 0.005, 0.05
MAX_CENSUS_UNITS = 500_000


@dataclass(frozen=True)
class Repeats:
    """The sampled rows that have a value of `column`, ordered by it."""

    column: str
    rows: Ints
    ids: Ints  # of `rows`, ascending
    mean_repeats: float  # how many other rows of the table have a row's value
    kappa: float  # the agreement of an id's rows on the arm

    @staticmethod
    def from_sample(sample: AuditSample, column: str) -> Repeats:
        chunk, rows = sample.chunk, sample.shuffled_rows
        rows = rows[get_present_mask(chunk, column)[rows]]
        values = chunk.numbers[column] if column in chunk.numbers else hash_column(chunk, column)
        _, ids, sizes = np.unique(values[rows], return_inverse=True, return_counts=True)
        if len(sizes) == len(rows):
            return Repeats(column, rows[ids.argsort()], np.arange(len(rows)), 0.0, 0.0)
        order = np.argsort(ids, kind="stable")
        rows, ids = rows[order], ids[order]
        mean_repeats = float(sizes @ (sizes - 1.0)) / len(rows) / sample.sampling_rate
        return Repeats(column, rows, ids, mean_repeats, compute_cohen_kappa(ids, sample.arm[rows]))

    @property
    def id_count(self) -> int:
        return int(self.ids[-1]) + 1 if len(self.ids) else 0

    @property
    def is_individual(self) -> bool:
        """Whether values repeat as a person's id would, and less than a segment's."""
        return self.id_count >= MIN_DISTINCT_IDS and 0 < self.mean_repeats < MIN_ROW_COUNT

    def get_pairs(self) -> tuple[Ints, Ints]:
        """Return the first and the second rows of consecutive pairs with one id."""
        is_pair = self.ids[1:] == self.ids[:-1]
        return self.rows[:-1][is_pair], self.rows[1:][is_pair]

    def get_first_rows(self) -> Ints:
        return self.rows[np.flatnonzero(np.diff(self.ids, prepend=-1))]


def select_assigned_ids(
    sample: AuditSample, candidates: Iterable[Repeats], are_features: bool = False
) -> list[Repeats]:
    """Return the `candidates` whose rows were assigned together, coarsest first.

    If `are_features`, values must also be rare, like a household's income, and not be segments.
    """
    assigned = []
    for repeats in candidates:
        min_id_count = max(MIN_DISTINCT_IDS, are_features * len(repeats.rows) / MIN_ROW_COUNT)
        if repeats.id_count < min_id_count or repeats.mean_repeats < MIN_MEAN_REPEATS:
            continue
        if (kappa := repeats.kappa) >= MIN_KAPPA and are_features:
            # Neighbouring values agree too if the feature's size drives assignment.
            first_arms = sample.arm[repeats.get_first_rows()]
            kappa -= max(compute_cohen_kappa(np.arange(len(first_arms)) // 2, first_arms), 0)
        if kappa < MIN_KAPPA:
            continue
        arms = sample.arm[repeats.rows]
        pair_count, chance = len(arms) - repeats.id_count, compute_chance_agreement(arms)
        agreement_count = round(pair_count * (chance + kappa * (1 - chance)))
        p_value = compute_binomial_p_value(agreement_count, pair_count, chance)
        # A code that only treated rows get, such as an offer's, has one value for all controls.
        ids_per_arm = min(len(np.unique(repeats.ids[arms == arm])) for arm in np.unique(arms))
        if p_value < ID_ALPHA and ids_per_arm >= MIN_IDS_PER_ARM:
            assigned.append(repeats)
    return sorted(assigned, key=lambda repeats: repeats.id_count)


@dataclass(frozen=True)
class Census:
    """All rows of a random sample of the ids of `column`, counted by id."""

    column: str
    row_counts: Ints
    arm: Ints
    is_mixed: Mask  # whether an id has rows in several arms

    @staticmethod
    def plan(
        repeats: Repeats, roles: Roles, group_keys: tuple[str, ...], row_count: int
    ) -> Job[pa.Table]:
        """Return the job whose result `from_table` takes."""
        rate = MAX_CENSUS_UNITS * (1 + repeats.mean_repeats) / row_count
        max_hash = min(int(rate * 2**64), 2**64 - 1)
        return Job(partial(_list_ids, repeats.column, max_hash, roles, group_keys), _merge_ids)

    @staticmethod
    def from_table(column: str, table: pa.Table) -> Census:
        _, row_counts, min_arm, max_arm = (
            values.to_numpy() for values in _group_by_id(table).columns
        )
        return Census(column, row_counts, min_arm, min_arm != max_arm)

    @property
    def has_repeats(self) -> bool:
        return bool((self.row_counts > 1).any())


def _list_ids(
    column: str, max_hash: int, roles: Roles, group_keys: tuple[str, ...], chunk: Chunk
) -> pa.Table:
    rows = filter_complete_rows(chunk, roles)
    hashes = hash_column(rows.chunk, column)
    keep_mask = (hashes <= np.uint64(max_hash)) & get_present_mask(rows.chunk, column)
    arm = rows.get_arms(group_keys)[keep_mask].astype(np.int8)
    row_counts = np.ones(len(arm), np.int64)
    return pa.table({"id": hashes[keep_mask], "rows": row_counts, "min": arm, "max": arm})


def _merge_ids(left: pa.Table, right: pa.Table) -> pa.Table:
    table = pa.concat_tables([left, right])
    return _group_by_id(table) if len(table) > 2 * MAX_CENSUS_UNITS else table


def _group_by_id(table: pa.Table) -> pa.Table:
    """Return one row for each of the `MAX_CENSUS_UNITS` lowest id hashes in `table`."""
    grouped = table.group_by("id", use_threads=False).aggregate(
        [("rows", "sum"), ("min", "min"), ("max", "max")]
    )
    grouped = grouped.select(["id", "rows_sum", "min_min", "max_max"])
    return grouped.rename_columns(table.column_names).sort_by("id")[:MAX_CENSUS_UNITS]


def check_row_counts(
    census: Census, sample: AuditSample, group_names: Sequence[str]
) -> Iterator[Defect]:
    """Report the first treatment whose units have more or fewer rows than the controls do."""
    control, *treatments = (
        census.row_counts[~census.is_mixed & (census.arm == arm)] for arm in range(len(group_names))
    )
    for arm, treated in enumerate(treatments, 1):
        p_value = _compare_row_counts(control, treated) * len(treatments)
        if p_value < ROW_COUNT_ALPHA or (
            p_value < REVERSAL_ALPHA and _is_reversed(sample, arm, treated.mean() / control.mean())
        ):
            facts = {
                "column": census.column,
                "group": group_names[arm],
                "treated": float(treated.mean()),
                "control": float(control.mean()),
            }
            yield Defect("rows_per_unit_differ", facts)
            return


def _is_reversed(sample: AuditSample, arm: int, row_count_ratio: float) -> bool:
    """Return whether a clear difference per row has the other sign when summed for each unit."""
    control, treated = (sample.outcome[sample.arm == index].mean() for index in (0, arm))
    row_counts = sample.arm_row_counts[0], sample.arm_row_counts[arm]
    is_clear = abs(treated - control) > 2 * sample.outcome.std() * compute_unit_error(row_counts)
    is_opposite = (treated - control) * (treated * row_count_ratio - control) < 0
    return bool(is_clear and is_opposite and sample.outcome.min() >= 0)


def _compare_row_counts(control: Ints, treated: Ints) -> float:
    """Return the p-value of a t-test on log counts, with the variance under the null hypothesis."""
    pooled = np.concatenate([control, treated])
    if min(len(control), len(treated)) < 2 or not np.ptp(pooled):
        return 1.0
    variance = np.log(pooled).var(ddof=1) * (1 / len(control) + 1 / len(treated))
    # A continuity correction, for a few ids with one extra row.
    difference = abs(np.log(treated).mean() - np.log(control).mean())
    difference -= math.log1p(1 / pooled.mean()) / 2 / min(len(control), len(treated))
    return float(2 * special.stdtr(len(pooled) - 2, -difference / math.sqrt(variance)))


def check_copied_outcome(sample: AuditSample, repeats: Repeats) -> Iterator[Defect]:
    """Report a unit's outcome that a join copied to each of its events, if their number follows it.

    A mean over such rows gives the units with many events too much weight.
    """
    first, second = repeats.get_pairs()
    if not repeats.is_individual or (sample.outcome[first] != sample.outcome[second]).any():
        return
    rows, is_repeated = repeats.get_first_rows(), np.bincount(repeats.ids) > 1
    if (
        compute_chance_agreement(sample.outcome) ** len(first) < ID_ALPHA
        and MIN_ROW_COUNT <= is_repeated.sum() <= len(rows) - MIN_ROW_COUNT
        and infer_mean(sample.outcome[rows], is_repeated, None, is_contrast=True).p_value < ID_ALPHA
    ):
        yield Defect("rows_per_unit_differ__by_outcome", {"column": repeats.column})


def check_mixed_units(census: Census, is_certain: bool) -> Iterator[Defect]:
    """Report the ids that are in several groups."""
    if census.is_mixed.any():
        fraction = float(census.is_mixed.mean())
        is_mild = not is_certain or fraction <= MAX_MIXED_FRACTION
        yield Defect("units_in_both_groups", {"column": census.column, "share": fraction}, is_mild)


def identify_mixed_units(sample: AuditSample, repeats: Repeats, roles: Roles) -> bool | None:
    """Return whether it is certain that the repeats across arms are one unit listed twice.

    Return None if nothing suggests it: a household or a matched pair also spans both arms.
    """
    if not repeats.is_individual:
        return None
    first, second = repeats.get_pairs()
    is_crossing = sample.arm[first] != sample.arm[second]
    first, second = first[is_crossing], second[is_crossing]
    if not len(first):
        return None
    agreeing, differing = set(), set()
    for column in set(sample.columns) - {repeats.column, roles.treatment}:
        hashes = hash_column(sample.chunk, column)
        count = int(np.count_nonzero(hashes[first] == hashes[second]))
        if count < MIN_AGREEMENT * len(first):
            differing.add(column)
        elif (
            compute_binomial_p_value(count, len(first), compute_chance_agreement(hashes)) < ID_ALPHA
        ):
            agreeing.add(column)
    attributes = {*roles.features, *roles.score_columns}
    if roles.outcome in agreeing and agreeing & attributes:
        return True
    if differing & attributes:
        return None
    if repeats.kappa >= MIN_KAPPA:
        return True if agreeing else None
    if repeats.mean_repeats > MAX_ACCIDENTAL_REPEATS:
        return None
    arm_chance = compute_chance_agreement(sample.arm)
    p_value = compute_binomial_p_value(len(first), len(is_crossing), 1 - arm_chance)
    if repeats.kappa <= -MIN_KAPPA and p_value < ID_ALPHA:
        return bool(agreeing)
    return False if len(agreeing - {roles.outcome}) > 1 or agreeing & {*roles.features} else None
