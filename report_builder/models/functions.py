"""A plain function as a model: its output columns are matched by name, and its rows by index."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..data.roles import get_group_key
from ..errors import InputError
from ..formatting import quoted
from .predicted import EFFECT_COLUMN


def call_effect_function(
    function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, treatments: Sequence[str]
) -> Any:
    """Return the output of `function`, in the order of the rows of `frame` and of `treatments`."""
    columns = _select_treatment_columns(function(frame.copy()), treatments)
    aligned = []
    for column in columns:
        if (labels := _get_permuted_index(column, frame.index)) is None:
            aligned.append(column)
        elif frame.index.is_unique and not labels.equals(pd.RangeIndex(len(frame))):
            aligned.append(column.take(labels.get_indexer(frame.index)))
        else:
            # Duplicate labels are ambiguous, and so is 0, 1, 2...: the sorted labels of shuffled
            # rows, or a new index. Call again with labels that equal positions, so both agree.
            order = frame.index.argsort() if frame.index.is_unique else np.arange(len(frame))
            renumbered = frame.take(order).reset_index(drop=True)
            effects = call_effect_function(function, renumbered, treatments)
            return np.asarray(effects)[np.argsort(order)]
    return np.column_stack(aligned) if len(aligned) > 1 else aligned[0]


def _select_treatment_columns(output: Any, treatments: Sequence[str]) -> list[Any]:
    labels = list(output if isinstance(output, Mapping) else getattr(output, "columns", ()))
    if isinstance(getattr(output, "columns", None), pd.RangeIndex):
        labels = []  # positions, although they look like the names of numbered groups
    by_key = {
        get_group_key(str(label).removeprefix(f"{EFFECT_COLUMN}: ")): label for label in labels
    }
    if all(get_group_key(name) in by_key for name in treatments):
        return [output[by_key[get_group_key(name)]] for name in treatments]
    if len(treatments) == 1 and len(labels) <= 1:
        return [output[labels[0]] if labels else output]
    actual = f"columns named {quoted(labels)}" if labels else "effects without names"
    raise InputError(
        f"The function returned {actual}, but the treatments are {quoted(treatments)}. "
        "Return a DataFrame or a dict with a column under each treatment's name."
    )


def _get_permuted_index(column: Any, index: pd.Index[Any]) -> pd.Index[Any] | None:
    """Return the index of `column` if it has the labels of `index` in another order."""
    if not isinstance(column, pd.Series | pd.DataFrame) or len(column) != len(index):
        return None
    labels = column.index
    if (extra_level_count := labels.nlevels - index.nlevels) > 0:  # groupby prepends its keys
        extra_levels: Any = list(range(extra_level_count))
        labels = labels.droplevel(extra_levels)
    if labels.nlevels != index.nlevels or labels.equals(index):
        return None
    return labels if index.isin(labels).all() and labels.isin(index).all() else None
