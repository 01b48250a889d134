"""The size of a planned test."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlanAlternative:
    """The plan at another holdout. The value that was solved for is None if it is out of reach."""

    holdout: float
    row_count: int | None
    lift: float | None


@dataclass(frozen=True)
class ExperimentPlan:
    """What `plan_experiment` returns.

    Attributes:
        row_count: The number of rows in all groups.
        lift: The effect that they can detect, as a fraction of `baseline`.
        power: The probability of showing that lift for one treatment, in a two-sided test at 5%.
        baseline: The mean outcome without treatment.
        is_class: Whether that mean is a rate.
        holdout: The fraction of rows in the control group.
        treatment_count: The number of treatments, which share the other rows equally.
        cluster_count: The number of clusters, if the report had them.
        ranking_row_counts: By treatment of a report with a model: the rows needed to show that the
            model beats random targeting. None if its AUUC is within a standard error of 0, or less.
        alternatives: The plan at other holdout fractions.
    """

    row_count: int
    lift: float
    power: float
    baseline: float
    is_class: bool
    holdout: float
    treatment_count: int
    cluster_count: int | None
    ranking_row_counts: dict[str, int | None]
    alternatives: tuple[PlanAlternative, ...]
