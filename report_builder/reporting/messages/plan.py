"""The sentences and the table that `plan` prints."""

from collections.abc import Iterator

from ... import formatting as fmt
from ...results.plan import ExperimentPlan
from .catalog import format_message, format_plural


def _format_lift(lift: float) -> str:
    return fmt.PERCENT.number(lift, signed=True)


def describe_plan(plan: ExperimentPlan) -> Iterator[str]:
    unit, effect = fmt.PERCENT if plan.is_class else fmt.PLAIN, plan.lift * abs(plan.baseline)
    yield format_message(
        "plan.size",
        count=fmt.count(plan.row_count),
        power=fmt.share(plan.power),
        lift=_format_lift(plan.lift),
        before=unit.number(plan.baseline, 4),
        after=unit.number(plan.baseline + effect, 4),
    )
    control_count = round(plan.row_count * plan.holdout)
    yield format_plural(
        "plan.groups",
        plan.treatment_count,
        control_count=fmt.count(control_count),
        treated_count=fmt.count((plan.row_count - control_count) / plan.treatment_count),
    )
    if plan.cluster_count:
        yield format_message("plan.clusters", count=fmt.count(plan.cluster_count))
    for name, row_count in plan.ranking_row_counts.items():
        scope = "named" if plan.treatment_count > 1 else "only"
        yield format_message(
            f"plan.ranking.{'sized' if row_count else 'unknown'}.{scope}",
            treatment=name,
            count=fmt.number(row_count or 0, 2),
        )


def tabulate_alternatives(plan: ExperimentPlan) -> list[list[str]]:
    headings = [format_message(f"plan.table.{name}") for name in ("holdout", "rows", "lift")]
    unreachable = format_message("plan.table.unreachable")
    return [
        headings,
        *(
            [
                fmt.share(option.holdout),
                fmt.count(option.row_count) if option.row_count else unreachable,
                _format_lift(option.lift) if option.lift else unreachable,
            ]
            for option in plan.alternatives
        ),
    ]
