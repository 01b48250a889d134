"""A scorer for scikit-learn's model selection, which gets the treatment by metadata routing."""

from dataclasses import dataclass, replace
from typing import Any, overload

from ..errors import UsageError
from .areas import METRIC_NAMES
from .uplift import uplift_metrics

RANKING_METRICS = tuple(name for name in METRIC_NAMES if name != "ate")
METADATA_PARAMETERS = {
    "treatment": "treatment",
    "propensity": "propensity",
    "sample_weight": "weight",
    "cluster": "cluster",
}
"""Maps each metadata name to its parameter of `uplift_metrics`."""


@dataclass(frozen=True)
class UpliftScorer:
    """A scikit-learn scorer of predicted effects. `uplift_scorer` is the instance for AUUC.

    Calling it with a metric or options returns another scorer:

        sklearn.set_config(enable_metadata_routing=True)
        cross_val_score(model, X, y, scoring=uplift_scorer, params={"treatment": treatment})
        GridSearchCV(model, grid, scoring=uplift_scorer("qini", lower_is_better=True))

    Calling it with `(model, X, y)` returns the metric, for which higher is always better. The
    effects are `model.effect(X)`, or else `model.predict(X)`. The metadata `treatment` is required,
    and `propensity`, `sample_weight` and `cluster` are optional.

    Args:
        metric: "auuc", "qini", "net_uplift" or "autoc".
        control: The control's value in `treatment`. The default is 0, False or "control".
        lower_is_better: Whether a lower outcome is better.
        level: The top fraction of rows at which net uplift is computed, in (0, 1).

    Raises:
        UsageError: `metric` is unknown, or `y` or `treatment` was not passed.
        InputError: `uplift_metrics` rejects the arrays.
    """

    metric: str = "auuc"
    control: object = None
    lower_is_better: bool = False
    level: float = 0.5

    def __post_init__(self) -> None:
        if self.metric not in RANKING_METRICS:
            raise UsageError(
                f"Unknown metric {self.metric!r}. Expected one of: {', '.join(RANKING_METRICS)}."
            )

    @overload
    def __call__(self, model: Any, features: Any, outcome: Any, /, **metadata: Any) -> float: ...

    @overload
    def __call__(self, metric: str = ..., /, **options: Any) -> UpliftScorer: ...

    def __call__(self, /, *arguments: Any, **keywords: Any) -> float | UpliftScorer:
        if len(arguments) < 2:
            return replace(self, **dict(zip(["metric"], arguments, strict=False)), **keywords)
        if len(arguments) < 3 or keywords.get("treatment") is None:
            raise UsageError(
                "uplift_scorer needs y and the treatment. Call sklearn.set_config("
                "enable_metadata_routing=True), and pass params={'treatment': ...} to "
                "cross_val_score, or treatment=... to a search's fit."
            )
        model, features, outcome = arguments
        metrics = uplift_metrics(
            outcome,
            effect=model.effect(features) if hasattr(model, "effect") else model.predict(features),
            control=self.control,
            lower_is_better=self.lower_is_better,
            level=self.level,
            **{METADATA_PARAMETERS[name]: values for name, values in keywords.items()},
        )
        return metrics[self.metric]

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner="uplift_scorer")
        for name in METADATA_PARAMETERS:
            request.score.add_request(param=name, alias=True)
        return request


uplift_scorer = UpliftScorer()
