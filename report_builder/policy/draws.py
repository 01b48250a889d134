"""The random draws of `assign`. Each is a hash of a report and of one id or cluster."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Floats, Hashes, hash_splitmix64
from ..results.policy import Policy
from ..results.report import Results
from ..results.storage.serialization import serialize_json


def compute_report_id(results: Results, policy: Policy) -> str:
    """Return an id that depends on a report's data, groups, scores and prices, not on its look.

    Lists store it, so its inputs must never change. The letter keeps it text in a spreadsheet.
    """
    prices = policy.prices
    identity = [
        results.provenance.inputs[0].sha256,
        results.provenance.seed,
        [results.outcome.column, results.outcome.lower_is_better, results.control],
        [[option.treatment, option.column] for option in policy.targeting.options],
        [
            price if isinstance(price, str) else float(price)
            for price in (prices.value, *prices.costs, *prices.costs_per_outcome)
        ],
    ]
    return "r" + hashlib.sha256(serialize_json(identity).encode()).hexdigest()[:11]


@dataclass(frozen=True)
class Draws:
    """Independent uniforms by row. All but `tie_breakers` are constant within a cluster."""

    tie_breakers: Floats
    holdout: Floats
    exploration: Floats
    explored_treatment: Floats


def draw_uniforms(report_id: str, id_keys: pa.Array, cluster_keys: pa.Array | None) -> Draws:
    id_hashes = _hash_keys(id_keys)
    unit_hashes = id_hashes if cluster_keys is None else _hash_keys(pc.utf8_lower(cluster_keys))
    seed = int(report_id[1:], 16)
    return Draws(
        *(
            (hash_splitmix64(hashes, seed + stream) >> np.uint64(11)) / 2.0**53
            for stream, hashes in enumerate([id_hashes, unit_hashes, unit_hashes, unit_hashes])
        )
    )


def _hash_keys(keys: pa.Array) -> Hashes:
    return pd.util.hash_array(keys.to_numpy(zero_copy_only=False), categorize=False)
