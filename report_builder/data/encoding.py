"""Feature columns as arrays. Categories too rare to disclose become "other", and keep a hash."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import MIN_ROW_COUNT, Floats
from ..io.parsing.inference import ColumnType
from ..io.table import Chunk, Labels
from ..nuisance.features import Features
from ..results.regions import Feature
from .fingerprints import hash_categories

MAX_CATEGORIES_PER_FEATURE = 50
MAX_TOTAL_CATEGORIES = 1_000
# Infinities, and the sentinels this large that some systems write for them, count as missing.
MAX_FLOAT32_VALUE, MAX_FLOAT64_VALUE = 1e30, 1e150


def describe_features(
    sample: Chunk, column_types: Mapping[str, ColumnType], cluster: str | None = None
) -> tuple[Feature, ...]:
    """Return the numeric and date features, then the categorical ones, as seen in `sample`."""
    numeric = [
        Feature(name, column_type, is_precise=_needs_float64(sample.numbers[name], column_type))
        for name, column_type in column_types.items()
        if column_type != "label"
    ]
    categorical = [name for name, column_type in column_types.items() if column_type == "label"]
    budget = MAX_TOTAL_CATEGORIES // max(len(categorical), 1)
    max_categories = min(MAX_CATEGORIES_PER_FEATURE, max(3, budget))
    clusters = sample.labels[cluster] if cluster else None
    return (
        *numeric,
        *(
            _describe_categorical(name, sample.labels[name], max_categories, clusters)
            for name in categorical
        ),
    )


def _needs_float64(values: Floats, column_type: ColumnType) -> bool:
    """Return whether float32 would lose a time of day, a long integer code or a large offset."""
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return False
    is_integer = bool((values == np.floor(values)).all())
    if column_type != "number":
        return not is_integer
    trimmed = values[len(values) // 100 : len(values) - len(values) // 100]
    magnitude = float(max(-trimmed[0], trimmed[-1]))
    if magnitude and not 1e-20 < magnitude < (2**24 if is_integer else 1e20):
        return True
    distinct = np.unique(trimmed)  # below 1e20, so the cast cannot overflow
    return len(np.unique(distinct.astype(np.float32))) < 0.9 * len(distinct)


def _describe_categorical(
    name: str, column: Labels, max_categories: int, clusters: Labels | None
) -> Feature:
    """Return a feature with the most frequent categories, each under its most frequent text."""
    is_present = column.codes >= 0
    counts = np.bincount(column.codes[is_present], minlength=len(column.keys))
    entries = pa.table({"key": column.keys, "raw_value": column.raw_values, "count": counts})
    totals = entries.group_by("key", use_threads=False).aggregate([("count", "sum")])
    frequent = totals.filter(pc.field("count_sum") >= MIN_ROW_COUNT)
    if clusters:  # a category that occurs in a single cluster would identify that cluster
        keys = column.keys.take(column.codes[is_present])
        pairs = pa.table({"key": keys, "cluster": hash_categories(clusters)[is_present]})
        cluster_counts = pairs.group_by("key").aggregate([("cluster", "count_distinct")])
        shared = cluster_counts.filter(pc.field("cluster_count_distinct") > 1)
        frequent = frequent.filter(pc.is_in(frequent["key"], shared["key"].combine_chunks()))
    frequent = frequent.sort_by([("count_sum", "descending"), ("key", "ascending")])
    selected_keys = frequent["key"][:max_categories].combine_chunks()
    entries = entries.filter(pc.is_in(entries["key"], selected_keys))
    # The last entry of each key wins.
    ranked = entries.sort_by([("count", "ascending"), ("raw_value", "descending")]).to_pydict()
    names = dict(sorted(dict(zip(ranked["key"], ranked["raw_value"], strict=True)).items()))
    has_other = len(totals.filter(pc.field("count_sum") > 0)) > len(names)
    return Feature(name, "label", tuple(names), tuple(names.values()), False, has_other)


def encode_features(chunk: Chunk, features: Sequence[Feature]) -> Features:
    """Return the `features` of `chunk` as a matrix of numbers and a matrix of category codes."""
    numeric = [feature for feature in features if feature.kind != "label"]
    categorical = [feature for feature in features if feature.kind == "label"]
    dtype = float if any(feature.is_precise for feature in numeric) else np.float32
    numbers: Floats = np.empty((len(numeric), chunk.row_count), dtype)
    with np.errstate(over="ignore"):
        for vector, feature in zip(numbers, numeric, strict=True):
            values = chunk.numbers[feature.name]
            vector[:] = values if feature.is_precise else values.astype(np.float32, copy=False)
    if numbers.size and not -MAX_FLOAT32_VALUE < numbers.min() <= numbers.max() < MAX_FLOAT32_VALUE:
        limits = [
            [MAX_FLOAT64_VALUE if feature.is_precise else MAX_FLOAT32_VALUE] for feature in numeric
        ]
        numbers[np.abs(numbers) >= limits] = np.nan
    codes = np.empty((len(categorical), chunk.row_count), np.intp)
    for vector, feature in zip(codes, categorical, strict=True):
        column, other_code = chunk.labels[feature.name], len(feature.keys)
        indices = pc.index_in(column.keys, pa.array(feature.keys, column.keys.type))
        # A missing value has the code -1, which wraps to the last entry.
        lookup = np.append(indices.fill_null(other_code).to_numpy().astype(np.intp), other_code + 1)
        lookup.take(column.codes, out=vector, mode="wrap")
    hashes = {
        feature.name: hash_categories(chunk.labels[feature.name])
        for feature in categorical
        if feature.has_more_labels
    }
    return Features((*numeric, *categorical), numbers, codes, hashes)
