"""The reasons for which a diagnostic is skipped."""

from collections.abc import Callable

from ..results.common import Skipped


class SkipReason(Skipped):
    """A skipped result identified by the key `reason`, which is rendered as text before saving."""

    def __init__(self, reason: str, label: str = "") -> None:
        super().__init__(reason, "")
        self.reason, self.label = reason, label


NO_BASE = SkipReason("base may be zero")
NO_EFFECTS = SkipReason("no effects")
NO_FEATURES = SkipReason("no features")
NO_OVERLAP = SkipReason("no overlap")
NOT_ADJUSTED = SkipReason("nothing to adjust for")
NOT_RANDOM = SkipReason("not random")
TABLE_DEFECT = SkipReason("table defect")
TOO_FEW_ROWS = SkipReason("too few rows")


def resolve_deferred[T](deferred: Callable[[], T] | Skipped) -> T | Skipped:
    """Return the value of `deferred`, or `deferred` itself if it was skipped."""
    return deferred if isinstance(deferred, Skipped) else deferred()
