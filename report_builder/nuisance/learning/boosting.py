"""scikit-learn's gradient boosting, made safe to fit in several threads at once."""

import threading
import warnings
from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

_binning = threading.Lock()


class _LockedBinningMixin:
    """Serializes binning, during which scikit-learn clears and restores the global warning filters.

    Another thread would see them empty, and emit warnings that should be filtered. `_bin_data` is
    private API; tests/test_private_parts.py checks it.
    """

    def _bin_data(self, *args: Any, **kwargs: Any) -> Any:
        with _binning:
            # Another thread's `catch_warnings` may have restored the list while it was empty.
            if not warnings.filters:
                warnings.filterwarnings("ignore", "lbfgs failed to converge")
            return super()._bin_data(*args, **kwargs)  # type: ignore[misc]


class Classifier(_LockedBinningMixin, HistGradientBoostingClassifier):  # type: ignore[misc]
    pass


class Regressor(_LockedBinningMixin, HistGradientBoostingRegressor):  # type: ignore[misc]
    pass
