"""Every use of EconML's private attributes. tests/test_private_parts.py checks them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def is_unfitted(model: Any) -> bool:
    return hasattr(model, "_prefit") and not hasattr(model, "_d_t")


def get_recorded_names(model: Any) -> Mapping[str, Sequence[str] | None]:
    """Return the `feature_names` and `treatment_names` before any featurizer, if it has them."""
    return getattr(model, "_input_names", {})


def count_treatment_columns(model: Any) -> int:
    """Return the number of columns of the treatment that `model` was fitted on."""
    return int(np.prod(getattr(model, "_d_t_in", ())))
