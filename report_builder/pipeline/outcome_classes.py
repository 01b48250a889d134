"""The labels of a class outcome, which a review checks its outcomes against."""

import math
import operator
from collections import Counter
from functools import partial

import numpy as np

from ..arrays import MIN_ROW_COUNT
from ..data.dataset import Dataset
from ..data.roles import normalize_boolean_key
from ..io.execution import Job
from ..io.table import Chunk
from ..results.common import OutcomeClasses

MAX_CLASSES = 50


def list_outcome_classes(dataset: Dataset) -> OutcomeClasses | None:
    """Return the labels that may be disclosed, or None without --positive-class."""
    if dataset.roles.positive_class is None:
        return None
    job = Job(partial(_count_classes, dataset.roles.outcome), operator.add)
    counts: Counter[str] = dataset.reader.run(job) or Counter()
    keys = [key for key, count in counts.most_common(MAX_CLASSES) if count >= MIN_ROW_COUNT]
    other_fraction = 1 - sum(counts[key] for key in keys) / counts.total()
    return OutcomeClasses(tuple(sorted(keys)), math.ceil(100 * other_fraction) / 100)


def _count_classes(column: str, chunk: Chunk) -> Counter[str]:
    labels, counts = chunk.labels[column], Counter[str]()
    row_counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.keys))
    for key, row_count in zip(labels.keys.to_pylist(), row_counts.tolist(), strict=True):
        counts[normalize_boolean_key(key)] += row_count
    return counts
