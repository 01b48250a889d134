"""The `plan` command."""

import textwrap
from typing import Any

from ..config.parsers import expand_user_path
from ..formatting import one_line
from ..planning import plan_experiment
from ..reporting.messages.plan import describe_plan, tabulate_alternatives
from .streams import TERMINAL_WIDTH, print_lines, print_output_paths, print_table


def run_plan(options: dict[str, Any]) -> int:
    is_quiet = options.pop("quiet")
    plan = plan_experiment(**options)
    if not is_quiet:
        for sentence in describe_plan(plan):
            print_lines(*textwrap.wrap(one_line(sentence), TERMINAL_WIDTH))
        print_lines("")
        print_table(tabulate_alternatives(plan))
        if options["output"]:
            print_output_paths(map(expand_user_path, options["output"]))
    return 0
