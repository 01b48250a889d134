"""The common interface to a fitted effect model of any library."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..arrays import Floats
from ..errors import UsageError
from .input_schema import InputSchema

FUNCTION_HINT = "pass a function from a frame of features to effects as model="


@dataclass(frozen=True)
class ModelAdapter:
    """A library's model. `control` and `treatments` are the labels that it was fitted on."""

    name: str
    control: Any
    treatments: Sequence[Any]
    # (features, requested treatments, their declared propensities) -> a (rows, treatments) array
    predict: Callable[[Any, Sequence[Any], Floats | None], Any]
    schema: InputSchema = field(default_factory=InputSchema)
    classes: Sequence[Any] = ()  # of a class outcome; effects are on the second one's probability
    takes_propensities: bool = False
    is_indicator_only: bool = False  # whether the library accepts only 0 and 1 as groups


def get_type_name(model: Any) -> str:
    """Return the class name of `model`, or the distinct class names of a mapping of models."""
    if isinstance(model, Mapping):
        return ", ".join(dict.fromkeys(map(get_type_name, model.values())))
    return type(model).__name__


def build_not_fitted_error(name: str) -> UsageError:
    return UsageError(f"{name} is not fitted. Call its fit method first, or use fit=True.")
