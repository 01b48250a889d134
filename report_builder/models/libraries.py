"""Detection of a model's library, and the adapters for causalml and scikit-uplift.

Models are identified by their attributes and class names, so that no library is imported.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError, UsageError
from .adapter import FUNCTION_HINT, ModelAdapter, build_not_fitted_error, get_type_name
from .econml_models import wrap_econml_estimator, wrap_econml_forest
from .input_schema import InputSchema, get_feature_names, has_input_record, infer_schema

_ECONML_FORESTS = {("econml", "CausalForest"), ("econml", "CausalIVForest")}
# The attributes in which causalml's meta-learners store the fitted learners that they predict with.
_CAUSALML_LEARNERS = ("models_tau_t", "models_tau", "models_t", "models")


def wrap_model(
    model: Any, groups: Sequence[str], treatment_column: str, is_per_treatment: bool
) -> ModelAdapter | None:
    """Return an adapter for `model`, or None if it is a plain function.

    `groups` are the values of `treatment_column`, control first. `is_per_treatment` means that the
    user passed `model` for one treatment, in a mapping.
    """
    name = get_type_name(model)
    if isinstance(model, type):
        raise UsageError(f"model= is the class {model.__name__}. Fit an instance, and pass that.")
    last_step = model.steps[-1][1] if isinstance(getattr(model, "steps", 0), list) else model
    bases = [(base.__module__.partition(".")[0], base.__name__) for base in type(last_step).__mro__]
    if any(library in ("econml", "causalml") and "Policy" in base for library, base in bases):
        raise UsageError(
            f"{name} is a policy learner: it predicts which treatment to give, not an effect. "
            "Pass an effect model, such as a DR-learner. The report derives a policy from it."
        )
    if callable(getattr(model, "effect", None)):
        return wrap_econml_estimator(model, groups, treatment_column, is_per_treatment)
    if model is last_step and _ECONML_FORESTS.intersection(bases):
        return wrap_econml_forest(model, groups, is_per_treatment)
    if hasattr(model, "control_name") and hasattr(model, "predict"):
        return _wrap_causalml(model)
    if any(library == "sklift" for library, _ in bases):
        return _wrap_scikit_uplift(model, last_step)
    if hasattr(model, "predict"):
        raise UsageError(
            f"{name} is not a known effect model. A plain classifier or regressor predicts the "
            "outcome, not the treatment effect. Pass an effect model of EconML, causalml or "
            f"scikit-uplift, or use fit=True. If it does predict effects, {FUNCTION_HINT}."
        )
    if not callable(model):
        raise UsageError(
            f"model= is of type {name}. Pass a fitted effect model, a mapping from treatment to "
            "model, or a function. For columns of predictions, use effect=."
        )
    return None


def _wrap_scikit_uplift(model: Any, last_step: Any) -> ModelAdapter:
    transformers = [step for _, step in getattr(model, "steps", [])[:-1] if hasattr(step, "fit")]

    def predict(features: Any, *_: object) -> Any:
        # Pipeline.predict rejects a last step that has no fitted attributes, as these have none.
        for step in transformers:
            features = step.transform(features)
        return last_step.predict(features)

    # Some methods append columns: the treatment, its interactions, or another learner's output.
    method, user_columns = getattr(last_step, "method", None), slice(None)
    learner = getattr(last_step, "estimator", None)
    if hasattr(last_step, "estimator_ctrl"):
        learner = (
            last_step.estimator_trmnt if method == "ddr_treatment" else last_step.estimator_ctrl
        )
    elif method:
        has_interactions = method == "treatment_interaction"
        user_columns = slice(len(get_feature_names(learner)) // 2 if has_interactions else -1)
    schema = infer_schema(learner, user_columns)
    if any(map(has_input_record, transformers)):
        schema = infer_schema(model[:-1])
    elif transformers:  # they may change types, so only the names apply
        schema = InputSchema(schema.names, schema.has_default_names)
    return ModelAdapter(
        get_type_name(model), 0, [1], predict, schema, _get_classes(learner), is_indicator_only=True
    )


def _wrap_causalml(model: Any) -> ModelAdapter:
    name, treatments = get_type_name(model), _get_causalml_treatments(model)
    is_x_learner = hasattr(model, "models_tau_c")

    def predict(features: Any, requested: Sequence[Any], propensities: Floats | None) -> Any:
        options = {}
        if propensities is not None:
            # It requires every treatment's propensity, although each affects only its own column.
            placeholders = dict.fromkeys(treatments, np.full(len(features), 0.5))
            options["p"] = placeholders | dict(zip(requested, propensities, strict=True))
        elif is_x_learner and not getattr(model, "propensity_model", None):
            raise InputError(
                f"{name} was fitted with explicit propensities, and needs them to predict. Declare "
                "them with propensity=, as a number or as a column of every table that it scores."
            )
        output = np.asarray(model.predict(features, **options)).reshape(len(features), -1)
        if hasattr(model, "classes_") and output.shape[1] == len(treatments) + 1:
            output = output[:, 1:] - output[:, :1]  # an uplift tree returns probabilities by group
        if output.shape[1] != len(treatments):
            raise InputError(
                f"{name} returned {output.shape[1]} columns for {len(treatments)} treatments. "
                f"To select its effects, {FUNCTION_HINT}."
            )
        return output[:, [treatments.index(treatment) for treatment in requested]]

    attribute = next((key for key in _CAUSALML_LEARNERS if hasattr(model, key)), None)
    learner = next(iter(getattr(model, attribute).values())) if attribute else model
    learner = learner[0] if isinstance(learner, list) else learner  # a list has one for each fold
    # An S-learner prepends the treatment to the features.
    schema = infer_schema(learner, slice(1 if attribute == "models" else 0, None))
    classes = _get_classes(learner) if attribute else ()
    return ModelAdapter(
        name, model.control_name, treatments, predict, schema, classes, is_x_learner
    )


def _get_causalml_treatments(model: Any) -> list[Any]:
    """Return the treatments in the order of the output columns of `model`."""
    if hasattr(model, "t_groups"):
        return list(model.t_groups)
    if hasattr(model, "classes_"):
        return list(model.classes_[1:])
    for tree in (model, getattr(model, "_estimator", model)):  # a forest stores them in its tree
        if hasattr(tree, "unique_treatments"):
            return list(tree.unique_treatments)
    raise build_not_fitted_error(get_type_name(model))


def _get_classes(learner: Any) -> list[Any]:
    classes = getattr(learner, "classes_", None)
    return [] if classes is None else list(classes)
