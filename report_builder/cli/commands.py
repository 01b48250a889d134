"""The subcommands. Each takes its parsed options, and returns the exit status."""

import textwrap
from collections.abc import Sequence
from typing import Any

from ..archive.loading import load_report
from ..config.campaign_options import AssignOptions
from ..config.parsers import expand_user_path
from ..config.settings import Dialect, RunOptions, merge_options, parse_group
from ..errors import FindingsError, UsageError
from ..formatting import one_line
from ..io.output import TABLE_FORMATS
from ..report import Report, check_outputs
from ..reporting.messages.decision import build_decision
from ..reporting.messages.policy.policy_descriptions import describe_assignments
from ..runtime.files import check_output_paths
from .streams import TERMINAL_WIDTH, print_error, print_lines, print_output_paths


def run_demo(options: dict[str, Any]) -> int:
    from ..demo import DEMO_OPTIONS, demo_campaign

    return _build_and_print(demo_campaign(), None, DEMO_OPTIONS | merge_options(None, options))


def run_build(options: dict[str, Any]) -> int:
    data, config = options.pop("data"), options.pop("config")
    if data is None:
        raise UsageError(
            "DATA is missing. Pass it directly after `build`, since --by, --guardrail and "
            "--previous consume every value that follows them."
        )
    return _build_and_print(data, config, merge_options(config, options))


def run_render(options: dict[str, Any]) -> int:
    run = RunOptions(output=options.pop("output"), quiet=options.pop("quiet"))
    report = load_report(options.pop("report"), **options)
    report.write(*run.output)
    _print_summary(report, run)
    return 0


def run_verify(options: dict[str, Any]) -> int:
    from ..archive.verification import verify_report

    verification = verify_report(
        options["report"], options["data"], train=options["train"], sent=options["list"]
    )
    if not (verification.ok and options["quiet"]):
        print_lines(verification.describe())
    return 0 if verification.ok else 1


def run_assign(options: dict[str, Any]) -> int:
    if len(options["output"]) > 1:
        raise UsageError(f"assign writes one file, got {len(options['output'])}. Pass -o once.")
    assign_options, dialect = parse_group(AssignOptions, options), parse_group(Dialect, options)
    inputs = filter(
        None, (options["report"], options["data"], options["fitted_on"], *assign_options.exclude)
    )
    output_path = expand_user_path(*options["output"])
    check_output_paths([output_path], TABLE_FORMATS, list(map(expand_user_path, inputs)))
    report = load_report(options["report"])
    assignments = report._compute_assignments(
        options["data"], options["id"], dialect, assign_options
    )
    assignments.write(output_path)
    if not options["quiet"]:
        print_lines(describe_assignments(assignments, report._display_results))
        print_output_paths([output_path])
    for message in assignments.warnings:
        print_error(one_line(f"warning: {message}"))
    return 0


def run_review(options: dict[str, Any]) -> int:
    run = RunOptions(output=options.pop("output") or "review.html", quiet=options.pop("quiet"))
    report_path, assignments, outcomes = map(options.pop, ("report", "list", "outcomes"))
    check_outputs(run.output, (report_path, assignments, outcomes, *(options["previous"] or ())))
    report = load_report(report_path).review(assignments, outcomes, **options)
    report.write(*run.output)
    _print_summary(report, run)
    return 0


COMMANDS = {
    "assign": run_assign,
    "build": run_build,
    "demo": run_demo,
    "render": run_render,
    "review": run_review,
    "verify": run_verify,
}


def _build_and_print(data: Any, config: str | None, options: dict[str, Any]) -> int:
    from ..builder import build_report

    options = options | {"output": options.get("output") or "report.html"}
    failed_findings: Sequence[Any] = ()
    try:
        report = build_report(data, config=config, **options)
    except FindingsError as error:
        report, failed_findings = error.report, error.findings
    _print_summary(report, parse_group(RunOptions, options))
    for finding in failed_findings:
        print_error(one_line(f"{finding.level}: {finding.id}: {finding.message}"))
    return 3 if failed_findings else 0


def _print_summary(report: Report, run: RunOptions) -> None:
    """Print the decision, the summary's answers and the output paths, unless `run.quiet`."""
    if run.quiet:
        return
    results = report._display_results
    print_lines(*textwrap.wrap(build_decision(results).text, TERMINAL_WIDTH), "")
    wrapper = textwrap.TextWrapper(TERMINAL_WIDTH, initial_indent="    ", subsequent_indent="    ")
    for answer in results.summary:
        details = wrapper.wrap(one_line(" ".join(answer.sentences)))
        print_lines(one_line(f"{answer.question} {answer.short}"), *details)
    print_output_paths(map(expand_user_path, run.output))
