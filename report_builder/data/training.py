"""The model's training data: a sample for feature importance, and a sketch to detect leakage."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..arrays import Floats, hash_splitmix64
from ..config.settings import Settings
from ..errors import InputError, NotANumberError
from ..io.execution import Job, LocalReader
from ..io.parsing.inference import ColumnType
from ..io.table import Chunk, ReadRequest, Table
from ..nuisance.features import Features
from ..runtime.progress import NullProgress
from .encoding import describe_features, encode_features
from .fingerprints import Sketch, hash_rows
from .profiling import MAX_SAMPLE_VALUES
from .roles import ColumnAliases, Roles, build_column_request
from .sampling import Sampler
from .validation import add_option_hint

SAMPLE_ROWS = 30_000
# Sample candidates, the row count and the rows' fingerprints.
type _Aggregate = tuple[list[pa.Table], int, Sketch]


@dataclass(frozen=True)
class TrainingSample:
    features: Features
    effects: dict[str, Floats]  # by the evaluated table's column names; higher is better
    row_count: int
    fingerprints: Sketch


def get_fingerprint_columns(train: Table, roles: Roles) -> ReadRequest:
    """Return the columns that identify a row: features, and treatment and outcome if in `train`."""
    optional: dict[str, ColumnType] = {roles.treatment: "label", roles.outcome: roles.outcome_type}
    available = [
        (name, column_type) for name, column_type in optional.items() if train.has_column(name)
    ]
    return build_column_request([*roles.features.items(), *available])


def read_training_sample(train: Table, roles: Roles, settings: Settings) -> TrainingSample:
    """Sample and fingerprint the rows of `train` in one pass."""
    effects = list(dict.fromkeys(entry.value for entry in roles.effects))
    hashed = get_fingerprint_columns(train, roles)
    sampled = build_column_request(
        [*roles.features.items(), *((column, "number") for column in effects)]
    )
    aliases = ColumnAliases(train, replace(hashed, numbers=(*hashed.numbers, *effects)), "--train")
    sampler = Sampler(min(SAMPLE_ROWS, MAX_SAMPLE_VALUES // max(len(roles.features), 1)), sampled)

    # All rows form one group, whose key is "".
    def aggregate_chunk(chunk: Chunk) -> _Aggregate:
        chunk = aliases.restore_names(chunk)
        positions = chunk.get_positions()
        priorities, codes = (
            hash_splitmix64(positions, settings.seed),
            np.zeros(chunk.row_count, np.intp),
        )
        candidates = sampler.select_candidates(chunk, positions, priorities, codes, [""])
        return [candidates], chunk.row_count, Sketch.from_hashes(hash_rows(chunk, hashed))

    def merge(left: _Aggregate, right: _Aggregate) -> _Aggregate:
        row_count = left[1] + right[1]
        return [sampler.trim(left[0] + right[0], {"": row_count})], row_count, left[2] + right[2]

    try:
        reader = LocalReader(train, aliases.table_request, NullProgress(), use_cache=False)
        aggregate = reader.run(Job(aggregate_chunk, merge))
    except NotANumberError as error:
        raise add_option_hint(error, roles) from None
    if aggregate is None:
        raise InputError(f"{train.name} has no rows. Pass the model's training rows to --train.")
    candidates, row_count, fingerprints = aggregate
    sample = sampler.finalize(candidates, {"": row_count})
    features = encode_features(sample, describe_features(sample, roles.features))
    signed_effects = {column: settings.sign * sample.numbers[column] for column in effects}
    return TrainingSample(features, signed_effects, row_count, fingerprints)
