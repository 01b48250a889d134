"""Conversion of the arrays and models passed to effect= and rival= into table columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..config.parsers import TreatmentValue
from ..config.settings import MAX_TREATMENTS, Settings
from ..errors import InputError, UsageError
from ..io.table import Table
from .predicted import EFFECT_COLUMN, PrecomputedEffects, PredictedTable, make_unique_names

type ScoreColumn = tuple[str | None, str, Floats]
"""The treatment (None for all), the column name, and each row's score."""


@dataclass(frozen=True)
class SuppliedScore:
    """An array or a model passed to `option`, with the `keys` of the mappings that held it."""

    option: str
    keys: tuple[str, ...]
    value: Any

    @property
    def is_model(self) -> bool:
        return not _is_array(self.value)


def extract_supplied_scores(
    options: Mapping[str, Any],
) -> tuple[dict[str, Any], list[SuppliedScore]]:
    """Return `options` with only column names in effect and rival, and the other values of both."""
    remaining, supplied = dict(options), []
    for option in ("effect", "rival"):
        remaining[option] = []
        for keys, value in _flatten_option(options.get(option), ()):
            if isinstance(value, str | Real | TreatmentValue):
                remaining[option].append({keys[-1]: value} if keys else value)
            else:
                supplied.append(SuppliedScore(option, keys, value))
    if any(item.is_model and item.option == "effect" for item in supplied):
        raise UsageError("effect= takes column names or arrays. Pass a fitted model as model=.")
    return remaining, supplied


def _is_array(value: Any) -> bool:
    if isinstance(value, list | tuple):  # a short list of integers holds column names
        is_numeric = all(isinstance(item, Real) for item in value[:MAX_TREATMENTS])
        return is_numeric and (len(value) > MAX_TREATMENTS or any(item % 1 for item in value))
    return hasattr(value, "__array__") and hasattr(value, "__len__")


def _flatten_option(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each leaf of the nested mappings, frames and lists in `value`, with its key path."""
    if hasattr(value, "get_columns"):  # a Polars frame
        value = value.to_dict() if value.width > 1 else value.to_series()
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1 and not keys:
        value = value.iloc[:, 0]
    if isinstance(value, Mapping | pd.DataFrame):
        for key, item in value.items():
            yield from _flatten_option(item, (*keys, str(key)))
    elif type(value) in (list, tuple) and not _is_array(value):
        for item in value:
            yield from _flatten_option(item, keys)
    elif value is not None:
        yield keys, value


def add_placeholder_columns(settings: Settings, supplied: Sequence[SuppliedScore]) -> Settings:
    """Return `settings` with a placeholder column for `supplied`, to validate before reading."""
    if not settings.features and any(item.is_model for item in supplied):
        raise UsageError("A model in rival= needs its input columns. List them with features=.")
    changes: dict[str, Any] = {item.option: EFFECT_COLUMN for item in supplied}
    return replace(settings, **changes)


def add_score_columns(
    table: Table, settings: Settings, option: str, columns: Sequence[ScoreColumn]
) -> tuple[Table, Settings]:
    """Add `columns` to `table` under unique names, and append those to `option` in `settings`."""
    names: list[str] = []
    for _, name, _ in columns:
        names.extend(
            make_unique_names([name], lambda unique: table.has_column(unique) or unique in names)
        )
    added = (
        TreatmentValue(treatment, name)
        for (treatment, *_), name in zip(columns, names, strict=True)
    )
    changes: dict[str, Any] = {option: (*getattr(settings, option), *added)}
    effects = PrecomputedEffects(np.array([values for *_, values in columns]))
    return PredictedTable(table, tuple(names), effects), replace(settings, **changes)


def build_array_reader(data: Any, table: Table, column: str) -> Callable[[SuppliedScore], Floats]:
    """Return a function from a supplied array to its values, in the row order of `data`.

    `table` is the opened `data`. Its rows are counted on first use, by reading `column`.
    """
    count_rows = cache(lambda: sum(map(len, table.iter_raw_values(column))))

    def read_array(array: SuppliedScore) -> Floats:
        argument, value = (
            f"{array.option}={''.join(f'[{key!r}]' for key in array.keys)}",
            array.value,
        )
        if table.is_distributed:
            raise UsageError(f"{argument} cannot be aligned with a Dask frame. Add it as a column.")
        if isinstance(value, pd.Series | pd.DataFrame) and isinstance(data, pd.DataFrame):
            value = _align_scores(value, data.index, argument)
        try:
            scores = (
                value.to_numpy(float, na_value=np.nan)
                if isinstance(value, pd.Series)
                else np.ma.filled(np.ma.asarray(value, float), np.nan)
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"{argument} must hold numbers: {error}.") from None
        if scores.shape not in ((count_rows(),), (count_rows(), 1)):
            raise InputError(
                f"{argument} has the shape {scores.shape}, and the data has {count_rows():,} rows. "
                "Pass one score per row, and for several treatments a mapping from their names."
            )
        return np.asarray(scores).ravel()

    return read_array


def _align_scores(scores: Any, index: pd.Index[Any], argument: str) -> Any:
    """Align `scores` with `index` by label, or by position if only they have a default index."""
    if scores.index.equals(index):
        return scores
    has_labels = scores.index.is_unique and bool(index.isin(scores.index).all())
    has_default_index = scores.index.equals(pd.RangeIndex(len(index)))
    if has_labels != has_default_index:
        return scores.reindex(index) if has_labels else scores
    raise InputError(
        f"The index of {argument} differs from the data's, so its row order is ambiguous. Set it "
        "to the data's index, or pass .to_numpy() if the values are in the order of the rows."
    )


def read_effect_arrays(
    supplied: Sequence[SuppliedScore], read_array: Callable[[SuppliedScore], Floats]
) -> list[ScoreColumn]:
    """Return the arrays of effect=, named like a model's output so that `assign` finds them."""
    arrays = [item for item in supplied if item.option == "effect"]
    return [
        (
            array.keys[-1] if array.keys else None,
            ": ".join([EFFECT_COLUMN, *array.keys[-1:]]) if len(arrays) > 1 else EFFECT_COLUMN,
            read_array(array),
        )
        for array in arrays
    ]
