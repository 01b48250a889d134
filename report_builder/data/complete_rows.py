"""Complete-case filtering: a chunk's groups and outcomes, less the rows with missing values."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from ..arrays import Floats, Ints, Mask
from ..config.settings import MAX_TREATMENTS
from ..errors import InputError
from ..io.table import Chunk, Labels
from .multiplicity import to_source_positions
from .roles import Roles, normalize_boolean_key


@dataclass(frozen=True)
class CompleteRows:
    """The complete rows of a chunk, and a record of those that were dropped."""

    chunk: Chunk
    positions: Ints
    group_codes: Ints  # indices into `group_keys` and `group_raw_values`
    group_keys: list[str]  # may repeat
    group_raw_values: list[str]
    outcome: Floats
    missing_positions: dict[str, Ints]  # column -> the source rows where it is missing
    dropped_groups: list[str | None]  # the group of each incomplete row
    zero_weight_groups: set[str]  # the groups with rows of weight 0, which are dropped too

    def get_arms(self, group_keys: tuple[str, ...]) -> Ints:
        """Return each row's index into `group_keys`, which lists the control first."""
        arm_by_code = [group_keys.index(key) if key in group_keys else 0 for key in self.group_keys]
        if arm_by_code == list(range(len(arm_by_code))):
            return self.group_codes
        return np.array(arm_by_code, np.intp).take(self.group_codes)


def filter_complete_rows(chunk: Chunk, roles: Roles) -> CompleteRows:
    """Return the rows of `chunk` with a non-zero weight and every value that `roles` requires."""
    groups = _prune_group_dictionary(chunk.labels[roles.treatment], roles.treatment)
    keys = [normalize_boolean_key(key) for key in groups.keys.to_pylist()]
    outcome = (
        chunk.numbers[roles.outcome].astype(float, copy=False)
        if roles.positive_class is None
        else encode_class_outcome(chunk.labels[roles.outcome], roles.positive_class)
    )
    is_valid: dict[str, Mask] = {
        roles.treatment: groups.codes >= 0,
        roles.outcome: np.isfinite(outcome),
    }
    if roles.cluster and not roles.is_cluster_detected:
        is_valid[roles.cluster] = chunk.labels[roles.cluster].codes >= 0
    for column, required_by in roles.get_required_columns().items():
        is_valid[column] = np.isfinite(chunk.numbers[column])
        if required_by is not None and not is_valid[column].all():
            is_optional = np.array([key not in required_by for key in keys] + [True])
            is_valid[column] |= is_optional[groups.codes]

    positions = chunk.get_positions()
    codes = groups.codes.astype(np.intp, copy=False)
    missing: dict[str, Ints] = {
        column: to_source_positions(positions[~mask])
        for column, mask in is_valid.items()
        if not mask.all()
    }
    dropped_groups: list[str | None] = []
    zero_weight_groups: set[str] = set()
    has_weight = chunk.numbers[roles.weight] != 0 if roles.weight else np.True_
    if missing or not has_weight.all():
        is_complete = np.logical_and.reduce(list(is_valid.values()))
        dropped_groups = np.array([*keys, None], object)[codes[~is_complete]].tolist()
        zero_weight_groups = {keys[code] for code in np.unique(codes[is_complete & ~has_weight])}
        rows = np.flatnonzero(is_complete & has_weight)
        chunk = chunk.take_rows(rows)
        positions, codes, outcome = positions[rows], codes[rows], outcome[rows]
    return CompleteRows(
        chunk,
        positions,
        codes,
        keys,
        groups.raw_values.to_pylist(),
        outcome,
        missing,
        dropped_groups,
        zero_weight_groups,
    )


def check_group_count(group_count: int, column: str) -> None:
    if group_count > MAX_TREATMENTS + 1:
        raise InputError(
            f"{column!r} has more than {MAX_TREATMENTS + 1} distinct values, and the limit is "
            f"{MAX_TREATMENTS} treatments and a control. If it is an id, pass the group column "
            "to --treatment. If it is a dose, bin it into a few levels."
        )


def _prune_group_dictionary(groups: Labels, column: str) -> Labels:
    """Drop the unused entries of a long dictionary, and fail early if too many are in use."""
    if len(groups.keys) <= MAX_TREATMENTS:
        return groups
    used_codes = np.unique(groups.codes[groups.codes >= 0])
    keys = groups.keys.take(used_codes)
    check_group_count(len(pc.unique(keys)), column)
    codes = np.where(groups.codes < 0, -1, np.searchsorted(used_codes, groups.codes))
    return Labels(codes, keys, groups.raw_values.take(used_codes))


def encode_class_outcome(column: Labels, positive_class: str) -> Floats:
    """Return 1 where `column` has the key `positive_class`, NaN where it is missing, else 0."""
    is_positive = [normalize_boolean_key(key) == positive_class for key in column.keys.to_pylist()]
    outcome: Floats = np.array([*is_positive, np.nan], float)[column.codes]
    return outcome
