"""Adapters for EconML's estimators and forests, which infer how treatments were encoded."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..data.roles import get_group_key
from ..errors import InputError
from ..formatting import quoted
from ..io.names import normalize_name
from .adapter import FUNCTION_HINT, ModelAdapter, build_not_fitted_error, get_type_name
from .econml_internals import count_treatment_columns, get_recorded_names, is_unfitted
from .input_schema import InputSchema, has_default_names


def wrap_econml_estimator(
    model: Any, groups: Sequence[str], treatment_column: str, is_per_treatment: bool
) -> ModelAdapter:
    """Wrap a `model` with an `effect` method. The parameters are those of `wrap_model`."""
    name = get_type_name(model)
    if is_unfitted(model):
        raise build_not_fitted_error(name)
    fitted = _unwrap_federation(model)
    recorded = get_recorded_names(fitted)
    features = recorded.get("feature_names") or ()
    ignores_features = bool(recorded) and not features
    schema = InputSchema(features, has_default_names(features, ("X", "")), ignores_features)
    codes = _infer_treatment_codes(
        model, recorded.get("treatment_names") or (), groups, treatment_column, is_per_treatment
    )

    def predict_effect(features: Any, control: Any, treatment: Any) -> Any:
        row_count = 1 if ignores_features else len(features)
        t0, t1 = (
            np.tile(code, (row_count, 1)) if np.ndim(code) else code
            for code in (control, treatment)
        )
        if ignores_features:
            return np.repeat(model.effect(None, T0=t0, T1=t1), len(features), axis=0)
        return model.effect(features, T0=t0, T1=t1)

    classes = list(getattr(getattr(fitted, "outcome_transformer", None), "classes_", ()))
    return _build_adapter(name, codes, groups[0], predict_effect, schema=schema, classes=classes)


def wrap_econml_forest(model: Any, groups: Sequence[str], is_per_treatment: bool) -> ModelAdapter:
    """Wrap a forest of `econml.grf`, which predicts the outcome's slope in the treatment."""
    name = get_type_name(model)
    if not getattr(model, "estimators_", None):
        raise build_not_fitted_error(name)
    if model.n_relevant_outputs_ > 1:
        raise InputError(
            f"{name} was fitted on {model.n_relevant_outputs_} treatment columns, and does not "
            f"record their names. To name its effects, {FUNCTION_HINT}."
        )
    return _build_adapter(
        name,
        _parse_doses(groups, is_per_treatment),
        groups[0],
        lambda features, control, treatment: (treatment - control) * model.predict(features),
    )


def _build_adapter(
    name: str,
    codes: dict[Any, Any],
    report_control: str,
    predict_effect: Callable[..., Any],
    **fields: Any,
) -> ModelAdapter:
    """Compare with `report_control` if `codes` has it: EconML can contrast any two groups."""
    key = get_group_key(report_control)
    control = next((group for group in codes if get_group_key(group) == key), next(iter(codes)))

    def predict(features: Any, treatments: Sequence[Any], _: object) -> Any:
        return np.column_stack(
            [predict_effect(features, codes[control], codes[group]) for group in treatments]
        )

    treatments = [group for group in codes if group != control]
    return ModelAdapter(name, control, treatments, predict, **fields)


def _unwrap_federation(model: Any) -> Any:
    """Return a federation's first member: it pools coefficients by position, and has no names."""
    if get_type_name(model) != "FederatedEstimator":
        return model
    if len({str(member.cate_feature_names()) for member in model.estimators}) > 1:
        raise InputError(
            "The members of FederatedEstimator were fitted on different features, or in different "
            "orders. Fit them on the same columns in the same order."
        )
    return model.estimators[0]


def _infer_treatment_codes(
    model: Any,
    columns: Sequence[str],
    groups: Sequence[str],
    treatment_column: str,
    is_per_treatment: bool,
) -> dict[Any, Any]:
    """Map each group's label to the value of T that encodes it. `columns` are the names of T."""
    if categories := getattr(getattr(model, "transformer", None), "categories_", None):
        codes = {category: category for category in categories[0]}
        columns = [name.rpartition("_")[0] for name in columns]  # EconML appends the category
    elif count_treatment_columns(model) > 1:
        return _match_dummy_columns(get_type_name(model), columns, groups)
    else:
        codes = _parse_doses(groups, is_per_treatment)
    # With two groups, pandas' get_dummies(drop_first=True) may leave the control's column.
    is_indicator = len(groups) == 2 and list(map(get_group_key, codes)) == ["0", "1"]
    if (
        is_indicator
        and len(columns) == 1
        and _is_dummy_for(columns[0], treatment_column, groups[0])
    ):
        return dict(zip(groups, reversed(codes.values()), strict=True))
    return codes


def _is_dummy_for(name: str, treatment_column: str, group: str) -> bool:
    """Match whole names only: "mail_vs_none" is not the group "none", nor is a default "0"."""
    is_unprefixed = name == group and not (name.isdigit() or name == "None")
    return is_unprefixed or normalize_name(name) == normalize_name(f"{treatment_column}_{group}")


def _parse_doses(groups: Sequence[str], is_per_treatment: bool) -> dict[Any, Any]:
    """Return the codes of a numeric treatment: `groups` as numbers if possible, else 0 and 1."""
    try:
        doses = (
            [0.0, 1.0] if is_per_treatment else [float(get_group_key(group)) for group in groups]
        )
    except ValueError:
        doses = [0.0, 1.0]
    return {int(dose) if dose.is_integer() else dose: dose for dose in doses}


def _match_dummy_columns(
    name: str, columns: Sequence[str], groups: Sequence[str]
) -> dict[Any, Any]:
    """Map `groups` to one-hot vectors over `columns`. At most one group may have no column."""
    has_names = not has_default_names(columns, ("T", ""))
    matched = [_find_dummy_group(column, groups) if has_names else None for column in columns]
    unmatched = [group for group in groups if group not in matched]
    is_determined = unmatched in ([], [groups[0]]) or (len(unmatched) == 1 and None not in matched)
    if not is_determined or any(matched.count(group) > 1 for group in groups):
        raise InputError(
            f"{name} was fitted on the treatment columns {quoted(columns)}, which do not match the "
            f"groups {quoted(groups)}. Name each column after its group, fit it on one column of "
            f"groups with discrete_treatment=True, or {FUNCTION_HINT}."
        )
    return {group: np.array([match == group for match in matched], float) for group in groups}


def _find_dummy_group(column: str, groups: Sequence[str]) -> str | None:
    """Return the group that `column` is named after, with or without a prefix such as "offer_"."""
    by_key, tokens = {get_group_key(group): group for group in groups}, column.split("_")
    suffixes = (get_group_key("_".join(tokens[start:])) for start in range(len(tokens)))
    return next((by_key[suffix] for suffix in suffixes if suffix in by_key), None)
