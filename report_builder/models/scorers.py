"""Prediction on a table with the user's fitted model. Outputs are matched to treatments by name."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..config.settings import Settings
from ..data.roles import get_group_key, get_one_per_treatment
from ..errors import InputError, ReportError, UsageError
from ..formatting import quoted
from ..io.categories import get_category_key
from ..io.names import normalize_name
from ..io.table import Table
from ..runtime.progress import Progress
from .adapter import FUNCTION_HINT, ModelAdapter, build_not_fitted_error, get_type_name
from .functions import call_effect_function
from .input_schema import decode_categoricals
from .libraries import wrap_model


class _PredictionError(InputError):
    """The user's model raised an exception."""


@dataclass(frozen=True)
class Scorer:
    """One model, configured to predict the effects of some of the report's treatments."""

    name: str
    features: Sequence[str]  # with the model's names, in the model's order
    treatments: Sequence[str]
    predict: Callable[[pd.DataFrame, Floats | None], Any]  # takes features and propensities
    takes_propensities: bool = False
    positional_features: Sequence[str] = ()  # `features`, if their order cannot be verified

    def score_table(
        self,
        table: Table,
        progress: Progress,
        propensities: Floats | None = None,
        row_mask: Mask | None = None,
        skip_incomplete: bool = False,
    ) -> Floats:
        """Return effects with the shape (treatments, rows), and NaN outside `row_mask`.

        With `skip_incomplete`, a chunk that the model rejects is retried without its rows that have
        missing values. `propensities` has either one column or one for each row.
        """
        columns = [table.resolve_column(name, "--features") for name in self.features]
        effects: list[Floats] = [np.empty((len(self.treatments), 0))]
        start = 0
        for frame in table.iter_frames(list(dict.fromkeys(columns))):
            rows = slice(start, start := start + len(frame))
            mask = np.ones(len(frame), bool) if row_mask is None else row_mask[rows]
            declared = None if propensities is None else _slice_propensities(propensities, rows)
            frame = _select_columns(frame, columns, self.features)
            try:
                effects.append(self._score_frame(frame, declared, mask, table.name))
            except _PredictionError:
                if not skip_incomplete:
                    raise
                is_complete = mask & frame.notna().all(axis=1).to_numpy()
                if not is_complete.any():
                    raise
                effects.append(self._score_frame(frame, declared, is_complete, table.name))
            progress.advance(len(frame))
        return np.hstack(effects)

    def _score_frame(
        self, frame: pd.DataFrame, propensities: Floats | None, mask: Mask, source: str
    ) -> Floats:
        effects = np.full((len(self.treatments), len(frame)), np.nan)
        if not mask.any():
            return effects
        try:
            output = self.predict(
                frame[mask], None if propensities is None else propensities[:, mask]
            )
        except ReportError, MemoryError:
            raise
        except Exception as error:
            raise self._translate_error(error, frame[mask], source) from error
        effects[:, mask] = self._validate_output(output, int(mask.sum()))
        return effects

    def _translate_error(self, error: Exception, frame: pd.DataFrame, source: str) -> ReportError:
        if type(error).__name__ == "NotFittedError":
            return build_not_fitted_error(self.name)
        hint = f"List in features= the columns that it was fitted on, or {FUNCTION_HINT}."
        if incomplete_columns := list(frame.columns[frame.isna().any().to_numpy()]):
            hint = (
                f"There are missing values in {quoted(incomplete_columns)}. If the model rejects "
                f"them, impute them, or drop those rows with drop_missing=True. Otherwise: {hint}"
            )
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return _PredictionError(f"The model ({self.name}) failed on {source} ({cause}). {hint}")

    def _validate_output(self, output: Any, row_count: int) -> Floats:
        """Return the model's `output` as floats with the shape (treatments, `row_count`)."""
        try:
            effects = np.asarray(output, float)
        except TypeError, ValueError:
            raise InputError(
                f"The model ({self.name}) returned non-numeric output. It must return each row's "
                "effect: treated minus control."
            ) from None
        width = len(self.treatments)
        if effects.shape != (row_count, width) and (effects.shape, width) != ((row_count,), 1):
            raise InputError(
                f"The model ({self.name}) returned an output of shape {effects.shape} for "
                f"{row_count:,} rows. It must return one effect per row for "
                f"{quoted(self.treatments)}, on one outcome."
            )
        return effects.reshape(row_count, width).T


def _slice_propensities(propensities: Floats, rows: slice) -> Floats:
    """Return `propensities[:, rows]`, broadcasting a single column to all rows."""
    if propensities.shape[1] > 1:
        return propensities[:, rows]
    return propensities.repeat(rows.stop - rows.start, axis=1)


def _select_columns(
    frame: pd.DataFrame, columns: Sequence[str], names: Sequence[str]
) -> pd.DataFrame:
    """Return `columns` of `frame`, renamed to `names`. An unchanged label keeps its type."""
    indices = {str(label): index for index, label in enumerate(frame.columns)}
    frame = frame.iloc[:, [indices[column] for column in columns]]
    labels = [
        label if str(label) == name else name for label, name in zip(frame, names, strict=True)
    ]
    return frame.set_axis(labels, axis=1)


def build_scorers(
    model: Any, groups: Sequence[str], features: Sequence[str], settings: Settings
) -> list[Scorer]:
    """Return scorers that cover the treatments in order. `groups` lists the control first."""
    if not isinstance(model, Mapping):
        return [_build_scorer(model, groups, features, settings, is_per_treatment=False)]
    control, *treatments = groups
    names = {get_group_key(name): name for name in treatments}
    keys = [(str(treatment), index) for index, treatment in enumerate(model)]
    models, scorers = list(model.values()), []
    for name, index in zip(
        treatments, get_one_per_treatment(keys, names, "model=", False), strict=True
    ):
        if index is None:
            raise InputError(f"model= has no model for {name!r}. Pass one for every treatment.")
        scorers.append(_build_scorer(models[index], [control, name], features, settings, True))
    return scorers


def _build_scorer(
    model: Any,
    groups: Sequence[str],
    features: Sequence[str],
    settings: Settings,
    is_per_treatment: bool,
) -> Scorer:
    name, treatments = get_type_name(model), groups[1:]
    if isinstance(members := getattr(model, "cate_models", None), list):  # an EconML ensemble
        scorers = [
            _build_scorer(member, groups, features, settings, is_per_treatment)
            for member in members
        ]
        return _combine_scorers(name, scorers, model.weights)
    if (adapter := wrap_model(model, groups, settings.treatment, is_per_treatment)) is None:
        return Scorer(
            name,
            features,
            treatments,
            lambda frame, _: call_effect_function(model, frame, treatments),
        )
    requested = list(adapter.treatments)
    if not _is_treatment_indicator(adapter, groups, is_per_treatment):
        indices = match_groups(name, [adapter.control, *adapter.treatments], groups)
        requested = [requested[index] for index in indices]
    fitted_names, schema = _resolve_fitted_names(adapter, features), adapter.schema
    scale = _compute_outcome_scale(adapter, settings.positive_class)

    def predict(frame: pd.DataFrame, propensities: Floats | None) -> Any:
        inputs = schema.cast_frame(frame) if fitted_names else _to_array_if_numeric(frame)
        return scale * np.asarray(adapter.predict(inputs, requested, propensities))

    is_order_known = (
        schema.ignores_features
        or len(features) == 1
        or (fitted_names and not schema.has_default_names)
    )
    ordered = fitted_names or features
    positional = () if is_order_known else ordered
    return Scorer(name, ordered, treatments, predict, adapter.takes_propensities, positional)


def _combine_scorers(name: str, members: Sequence[Scorer], weights: Any) -> Scorer:
    """Average `members` by `weights`. Each keeps its own features and treatment encoding."""

    def predict(frame: pd.DataFrame, _: object) -> Any:
        effects = [
            member.predict(_select_columns(frame, member.features, member.features), None)
            for member in members
        ]
        return np.average(effects, axis=0, weights=weights)

    features = list(dict.fromkeys(feature for member in members for feature in member.features))
    positional = max((member.positional_features for member in members), key=len)
    return Scorer(name, features, members[0].treatments, predict, positional_features=positional)


def _to_array_if_numeric(frame: pd.DataFrame) -> Any:
    """Return the input for a model without feature names, most likely fitted on an array."""
    decoded = decode_categoricals(frame)
    if all(map(pd.api.types.is_numeric_dtype, decoded.dtypes)):
        return decoded.to_numpy(float, na_value=np.nan)
    return frame


def _compute_outcome_scale(adapter: ModelAdapter, positive_class: str | None) -> float:
    """Return the factor from an effect on the model's second class to an effect on the outcome."""
    classes = adapter.classes
    if len(classes) != 2:
        return 1
    keys = list(map(get_group_key, classes))
    is_indicator = keys == ["0", "1"] and not isinstance(classes[0], str)
    if positive_class is None:
        with suppress(ValueError):
            return float(keys[1]) - float(keys[0])
    elif is_indicator:  # 1 then marks the positive class, unless that is the model's class 0
        return -1 if get_category_key(positive_class) == get_category_key(classes[0]) else 1
    elif get_group_key(positive_class) in keys:
        return 1 if get_group_key(positive_class) == keys[1] else -1
    outcome = "is a number" if positive_class is None else f"is the frequency of {positive_class!r}"
    raise InputError(
        f"{adapter.name} was fitted on the classes {quoted(classes)}, but the report's outcome "
        f"{outcome}. Use the same labels in both, and set positive_class= to the preferred class."
    )


def match_groups(name: str, model_groups: Sequence[Any], groups: Sequence[str]) -> list[int]:
    """Return the index of each report treatment among the treatments of the model `name`.

    `model_groups` and the report's `groups` both start with the control.
    """
    control, *treatments = map(get_group_key, model_groups)
    hint = (
        "Use the same group labels in both, or pass model={treatment: model, ...} of models that "
        "were each fitted with 0 for control and 1 for treated."
    )
    if control != get_group_key(groups[0]):
        raise InputError(
            f"The control of {name} is {str(model_groups[0])!r}, but the report's is "
            f"{groups[0]!r}. Check control=. {hint}"
        )
    if unknown := [group for group in groups[1:] if get_group_key(group) not in treatments]:
        raise InputError(
            f"{name} has no effect for {quoted(unknown)}: it was fitted on {quoted(model_groups)}. "
            + hint
        )
    return [treatments.index(get_group_key(group)) for group in groups[1:]]


def _is_treatment_indicator(
    adapter: ModelAdapter, groups: Sequence[str], is_per_treatment: bool
) -> bool:
    """Return whether the model's groups are 0 and 1, and can only mean control and treated."""
    model_keys = [get_group_key(group) for group in (adapter.control, *adapter.treatments)]
    keys = [get_group_key(group) for group in groups]
    if model_keys != ["0", "1"] or len(keys) != 2 or keys[1] == "0":
        return False
    return is_per_treatment or adapter.is_indicator_only or not any(key.isdigit() for key in keys)


def _resolve_fitted_names(adapter: ModelAdapter, features: Sequence[str]) -> list[str]:
    """Return the model's feature names in its order; empty if it was fitted on an array."""
    recorded = list(adapter.schema.names)
    are_listed = set(recorded) <= set(features)
    if adapter.schema.has_default_names and recorded:
        if are_listed and len(recorded) == len(features) and recorded != list(features):
            raise UsageError(
                f"{adapter.name} has the feature names {quoted(recorded)}, its default names for "
                "the columns of an array, and features= lists them in another order. If it was "
                f"fitted on these columns, list them in its order. Otherwise, {FUNCTION_HINT}."
            )
        return recorded if are_listed else []
    # LightGBM records a space as an underscore.
    aliases = {name.replace(" ", "_"): name for name in features if name not in recorded}
    names = recorded if are_listed else [aliases.get(name, name) for name in recorded]
    listed_keys = set(map(normalize_name, features))
    if missing := [name for name in names if normalize_name(name) not in listed_keys]:
        raise UsageError(
            f"{adapter.name} was fitted on {quoted(missing)}, which features= does not list. "
            f"List them. If they are derived from other columns, {FUNCTION_HINT}."
        )
    return names
