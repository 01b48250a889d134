"""The names, order and types of the features that a learner recorded when it was fitted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

_DEFAULT_NAME_PREFIXES = ("", "Column_")  # CatBoost's and LightGBM's, for the columns of an array
_INNER_ESTIMATORS = ("best_estimator_", "regressor_", "calibrated_classifiers_", "estimators_")


@dataclass(frozen=True)
class InputSchema:
    """The input that a fitted learner expects."""

    names: Sequence[str] = ()  # in the order of fitting
    has_default_names: bool = False  # whether the library gives an array's columns these names
    ignores_features: bool = False  # whether the model was fitted without features
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by index in `names`
    # For a booster that reads dtypes: the categories of each categorical column, left to right.
    booster_categories: Sequence[Sequence[Any]] | None = None

    def cast_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame`, whose columns are `names`, with the types that the learner expects."""
        categories = self.categories
        if self.booster_categories is not None:
            if (matched := _match_categoricals(frame, self.booster_categories)) is not None:
                categories = matched
            elif len(categories) == len(self.booster_categories):
                frame = decode_categoricals(frame)
            else:
                return frame  # the categorical columns are unknown, so the booster will raise
        frame = frame.copy(deep=False)
        for index, fitted_categories in categories.items():
            column = _convert_to_categories(frame.iloc[:, index], fitted_categories)
            if self.booster_categories is not None:
                levels = list(dict.fromkeys([*fitted_categories, *column.dropna().unique()]))
                column = pd.Series(pd.Categorical(column.astype(object), levels), frame.index)
            frame.isetitem(index, column.array)
        return frame


def has_default_names(names: Sequence[str], prefixes: Sequence[str]) -> bool:
    """Return whether `names` are one of `prefixes` followed by 0, 1, 2 and so on."""
    return any(
        all(name == f"{prefix}{index}" for index, name in enumerate(names)) for prefix in prefixes
    )


def decode_categoricals(frame: pd.DataFrame) -> pd.DataFrame:
    """Replace categorical columns by their values, since a booster would read their codes."""
    frame = frame.copy(deep=False)
    for index, dtype in enumerate(frame.dtypes):
        if dtype == "category":
            frame.isetitem(index, frame.iloc[:, index].to_numpy())
    return frame


def infer_schema(learner: Any, user_columns: slice = slice(None)) -> InputSchema:
    """Return the schema of `learner`. `user_columns` omits those that an effect model added."""
    recorded_names = map(get_feature_names, _iter_input_estimators(learner, skip_opaque=True))
    if not (all_names := next(filter(None, recorded_names), None)):
        return InputSchema()
    by_name: dict[str, Sequence[Any]] = {}
    booster_categories = None
    for estimator in _iter_input_estimators(learner, skip_opaque=False):
        by_name |= _get_encoder_categories(estimator)
        recorded = _get_booster_categories(estimator)
        if recorded and booster_categories is None and get_feature_names(estimator) == all_names:
            by_index, booster_categories = recorded
            by_name = {all_names[index]: levels for index, levels in by_index.items()}
    names = all_names[user_columns]
    return InputSchema(
        names,
        has_default_names(all_names, _DEFAULT_NAME_PREFIXES),
        categories={index: by_name[name] for index, name in enumerate(names) if name in by_name},
        booster_categories=booster_categories,
    )


def get_feature_names(learner: Any) -> list[str]:
    for attribute in ("feature_names_in_", "feature_names_", "feature_name_"):
        if (names := _get_attribute(learner, attribute)) is not None:
            return list(map(str, names))
    return []


def has_input_record(step: Any) -> bool:
    """Return whether a pipeline `step` recorded the names or the number of its input columns."""
    return bool(get_feature_names(step) or _get_attribute(step, "n_features_in_"))


def _iter_input_estimators(learner: Any, skip_opaque: bool) -> Iterator[Any]:
    """Yield `learner`, and the fitted estimators inside it that receive its columns unchanged.

    Templates, which are only cloned, are omitted: they may hold names from an earlier fit. With
    `skip_opaque`, the search continues past a step with no input record, which may change types.
    """
    yield learner
    for child in _iter_children(learner, skip_opaque):
        yield from _iter_input_estimators(child, skip_opaque)


def _iter_children(learner: Any, skip_opaque: bool) -> Iterator[Any]:
    if isinstance(steps := getattr(learner, "steps", None), list):
        for _, step in steps:
            yield step
            if has_input_record(step) or (hasattr(step, "fit") and not skip_opaque):
                return  # later steps receive this step's output
    elif encoders := _get_attribute(getattr(learner, "_preprocessor", learner), "transformers_"):
        yield from (encoder for _, encoder, _ in encoders)
    else:
        for attribute in _INNER_ESTIMATORS:
            if (inner := _get_attribute(learner, attribute)) is not None:
                first = inner[0] if isinstance(inner, list) and inner else inner
                yield first.estimator if attribute == "calibrated_classifiers_" else first
                return


def _get_attribute(learner: Any, name: str) -> Any:
    """Return the attribute or None. Some properties of unfitted learners raise other errors."""
    with suppress(AttributeError, ValueError, LookupError):
        return getattr(learner, name)
    return None


def _get_encoder_categories(learner: Any) -> dict[str, Sequence[Any]]:
    """Return categories by column name, if `learner` is an encoder, possibly after imputers."""
    steps = [step for _, step in getattr(learner, "steps", [("", learner)])]
    encoder = next((step for step in steps if "Imputer" not in type(step).__name__), None)
    names, categories = get_feature_names(learner), getattr(encoder, "categories_", ())
    return dict(zip(names, categories, strict=True)) if len(names) == len(categories) else {}


def _get_booster_categories(learner: Any) -> tuple[dict[int, Any], list[Any]] | None:
    """Return a booster's categories by column index, if that is recorded, and as a list."""
    if (booster := _get_attribute(learner, "booster_")) is not None:  # LightGBM
        categories = getattr(booster, "pandas_categorical", None) or []
        indices = sorted(booster.params.get("categorical_column") or ())
        has_indices = len(indices) == len(categories)
        return dict(zip(indices, categories, strict=True)) if has_indices else {}, categories
    if types := _get_attribute(learner, "get_booster") and learner.get_booster().feature_types:
        by_index: dict[int, Any] = {index: [] for index, code in enumerate(types) if code == "c"}
        with suppress(AttributeError):  # XGBoost has recorded categories since 3.1
            recorded = learner.get_booster().get_categories(export_to_arrow=True).to_arrow()
            by_index = {
                index: values.to_pylist() for index, (_, values) in enumerate(recorded) if values
            }
        return (by_index, list(by_index.values())) if all(by_index.values()) else None
    return None


def _match_categoricals(
    frame: pd.DataFrame, categories: Sequence[Sequence[Any]]
) -> dict[int, Sequence[Any]] | None:
    """Return `categories` by column index, if they match the categorical columns of `frame`."""
    dtypes = {index: dtype for index, dtype in enumerate(frame.dtypes) if dtype == "category"}
    is_match = len(dtypes) == len(categories) and all(
        dtype.categories.isin(fitted).any()
        for dtype, fitted in zip(dtypes.values(), categories, strict=True)
    )
    return dict(zip(dtypes, categories, strict=True)) if is_match else None


def _convert_to_categories(column: pd.Series[Any], categories: Sequence[Any]) -> pd.Series[Any]:
    """Replace each unknown value in `column` by the only equivalent one in `categories`.

    Files lose types, so 7 may be the category "7" or "007", and "True" the category True.
    """
    known = set(categories)
    if not (unknown := [value for value in column.dropna().unique() if value not in known]):
        return column
    by_normalized: dict[object, list[Any]] = {}
    for category in categories:
        by_normalized.setdefault(_normalize_value(category), []).append(category)
    replacements = {
        value: candidates[0]
        for value in unknown
        if len(candidates := by_normalized.get(_normalize_value(value), [])) == 1
    }
    if not replacements:
        return column
    values = [replacements.get(value, value) for value in column.astype(object)]
    return pd.Series(values, column.index, object)


def _normalize_value(value: Any) -> object:
    text = str(value).strip()
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return float(text)
    return {"true": 1, "false": 0}.get(text.lower(), text)
