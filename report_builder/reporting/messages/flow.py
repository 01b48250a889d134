"""The labels of the steps of `prepare`, for the terminal and the page."""

from ...formatting import number
from ...results.flow import Flow, FlowStep
from .catalog import format_message


def describe_flow(flow: Flow) -> list[tuple[str, list[tuple[str, FlowStep]]]]:
    """Return the title and the labelled steps of the units and, if there are any, the events."""

    def describe_step(step: FlowStep) -> tuple[str, FlowStep]:
        days = flow.pre_window if step.kind == "pre_window" else flow.window
        period = "window" if days else "unlimited"
        key = f"{period}.{step.kind}" if step.kind in ("closed", "window") else step.kind
        values = {"source": step.source, "as_of": flow.as_of, "days": number(days or 0, 6)}
        return format_message(f"flow.steps.{key}", **values), step

    return [
        (format_message(f"flow.titles.{name}"), list(map(describe_step, steps)))
        for name, steps in (("units", flow.units), ("events", flow.events))
        if steps
    ]
