"""Rows that a join or a second export duplicated. All but the first are excluded."""

from functools import partial

import numpy as np

from ...arrays import Hashes, Ints
from ...io.execution import Job, ReaderFactory
from ...io.table import Chunk, Table
from ..roles import build_column_request
from .evidence import (
    AuditSample,
    compute_binomial_p_value,
    compute_chance_agreement,
    get_present_mask,
    hash_column,
    hash_columns,
)
from .units import ID_ALPHA, Repeats

# The search takes 32 bytes a row. In a larger table, duplicates count as repeats of their id.
MAX_SEARCHED_ROWS = 50_000_000
ARM_ALPHA = 0.01


def may_be_duplicates(sample: AuditSample, repeats: Repeats, is_declared: bool) -> bool:
    """Return whether an id's sampled rows in one arm are all equal, beyond coincidence."""
    if not (repeats.is_individual or (is_declared and repeats.mean_repeats)):
        return False
    first, second = repeats.get_pairs()
    in_one_arm = sample.arm[first] == sample.arm[second]
    first, second = first[in_one_arm], second[in_one_arm]
    if not len(first) or (sample.outcome[first] != sample.outcome[second]).any():
        return False
    arm_chance = compute_chance_agreement(sample.arm)
    hashes = hash_columns(sample.chunk, [name for name in sample.columns if name != repeats.column])
    chance = min(compute_chance_agreement(hashes) / arm_chance, 1)
    # Other columns may be functions of this one. Then only the arm can tell copies from ties.
    is_beyond_chance = is_declared or (
        chance ** len(first) < ID_ALPHA
        and compute_binomial_p_value(len(first), len(in_one_arm), arm_chance) < ARM_ALPHA
    )
    return is_beyond_chance and bool((hashes[first] == hashes[second]).all())


def find_duplicates(
    table: Table, id_column: str, treatment: str, open_reader: ReaderFactory
) -> Ints | None:
    """Return the positions of the rows that equal an earlier one in every column.

    Return None if some id has different rows in one group. Its rows are then events, such as
    sessions, and equal ones are no duplicates.
    """
    column_types = {name: table.infer_head_type(name) for name in table.columns}
    column_types |= {id_column: "label", treatment: "label"}
    request = build_column_request(
        [(name, column_type) for name, column_type in column_types.items() if column_type],
        lenient=table.columns,
    )
    job = Job(partial(_hash_rows, id_column, treatment, request.columns), list.__add__)
    chunk_hashes = open_reader(table, request).run(job) or []
    unit_hashes, row_hashes = (np.concatenate(arrays) for arrays in zip(*chunk_hashes, strict=True))
    del chunk_hashes
    order = np.argsort(unit_hashes, kind="stable")
    unit_hashes.sort()
    repeats = np.flatnonzero((unit_hashes[1:] == unit_hashes[:-1]) & (unit_hashes[1:] > 0))
    first, second = order[repeats], order[repeats + 1]
    return second if len(second) and (row_hashes[first] == row_hashes[second]).all() else None


def _hash_rows(
    id_column: str, treatment: str, columns: list[str], chunk: Chunk
) -> list[tuple[Hashes, Hashes]]:
    """Return each row's hash of its id and group (0 without an id), and of all `columns`."""
    unit_hashes = hash_column(chunk, id_column) ^ hash_columns(chunk, [treatment])
    return [(unit_hashes * get_present_mask(chunk, id_column), hash_columns(chunk, columns))]
