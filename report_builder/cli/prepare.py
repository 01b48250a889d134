"""The `prepare` command."""

from typing import Any

from ..config.parsers import expand_user_path
from ..config.prepare_options import PrepareOptions
from ..config.settings import Dialect, parse_group
from ..data.preparation.table import build_unit_table
from ..errors import UsageError
from ..formatting import count, one_line, shorten
from ..reporting.messages.flow import describe_flow
from .streams import print_error, print_output_paths, print_table


def run_prepare(raw_options: dict[str, Any]) -> int:
    options = parse_group(PrepareOptions, raw_options)
    if not options.output:
        raise UsageError("-o is required. Pass the table to write, such as -o units.parquet.")
    _, flow, warnings = build_unit_table(
        raw_options["assignment"], options, parse_group(Dialect, raw_options)
    )
    if not raw_options["quiet"]:
        rows = []
        for title, steps in describe_flow(flow):
            heading = f"{title}, by {flow.group_column}" if flow.group_column else title
            rows.append([heading, "all", *(shorten(name, 24) for name in flow.groups)])
            for label, step in steps:
                cells = [*map(count, step.group_counts)] or [""] * len(flow.groups)
                rows.append([f"- {label}", count(step.count), *cells])
        print_table(rows)
        print_output_paths(map(expand_user_path, options.output))
    for message in warnings:
        print_error(one_line(f"warning: {message}"))
    return 0
