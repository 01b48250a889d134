"""The command's argument parser and help."""

import argparse
from collections.abc import Iterable
from typing import Any

from .. import __version__
from ..config.campaign_options import AssignOptions, ReviewHistoryOptions, ReviewOptions
from ..config.descriptors import format_flag, get_declared_options
from ..config.parsers import REPEATABLE
from ..config.plan_options import PlanOptions
from ..config.prepare_options import PrepareOptions
from ..config.settings import GROUPS, Dialect, ReportStyle, RunOptions
from ..errors import UsageError

EXAMPLES = """\
examples:
  causal-report demo
  causal-report plan --baseline 0.1 --lift 0.05 --holdout 0.2
  causal-report prepare assignment.csv --id customer --join scores.csv --events orders.csv \\
      --sum revenue --start assigned_at --event-time ordered_at --window 14 -o test.parquet
  causal-report build test.csv --treatment group --outcome visit --effect uplift \\
      --features age,region --value 12 --cost 0.4 -o report.html -o report.pdf
  causal-report build test.parquet --treatment offer --control none --outcome spend \\
      --effect 'Discount=discount_uplift' --effect 'Gift=gift_uplift'
  causal-report build test.csv --treatment group --outcome visit --features age,region --fit
  causal-report build test.csv --treatment group --outcome visit --outcome spend \\
      --guardrail unsubscribed --by region
  causal-report build march.csv --config monthly.toml --previous february.html
  causal-report render report.html -o report.pdf -o report.eml
  causal-report verify report.pdf test.csv
  causal-report assign report.json customers.csv --id customer --holdout 0.1 -o campaign.csv
  causal-report review report.json campaign.csv orders.csv --id customer --absent-means 0

exit status: 0 done, 1 bad input or failed verification, 2 bad usage, 3 --fail-on matched
"""
DATA_HELP = "CSV, TSV, Excel, JSON, Parquet, or a directory of Parquet files"
# Not --outcome, which DATA may follow.
MULTI_VALUE_OPTIONS = ("guardrail", "ratio", "by", "previous", "join", "sum", "exclude")
REPORT_HELP = "a report saved as .json, .html or .pdf"


class _StoreOnce(argparse.Action):
    """A store action that rejects a repeated option, where argparse would keep the last value."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (previous := getattr(namespace, self.dest, None)) is not None:
            is_list = str(self.metavar).endswith(("A,B,C", ",..."))
            hint = "Pass one comma-separated list." if is_list else "Keep one."
            raise UsageError(f"{flag} is given twice, as {previous!r} and {value!r}. {hint}")
        setattr(namespace, self.dest, value)


def _add_options(parser: argparse.ArgumentParser, group: type, names: Iterable[str] = ()) -> None:
    """Add the options `names` of `group` to `parser`, or all of them by default."""
    options = get_declared_options(group)
    for name in names or options:
        option = options[name]
        keywords: dict[str, Any]
        if not option.metavar:
            # A saved report may be interactive, so that flag has a negation.
            is_negatable = name == "interactive"
            keywords = {"action": argparse.BooleanOptionalAction if is_negatable else "store_true"}
        elif name in MULTI_VALUE_OPTIONS:
            keywords = {"metavar": option.metavar, "action": "extend", "nargs": "+"}
        else:
            action = "append" if option.parse in REPEATABLE else None
            keywords = {"metavar": option.metavar, "action": action}
        flags = (
            ["-o"] * (name == "output") + ["--from"] * (name == "from_report") + [format_flag(name)]
        )
        parser.add_argument(*flags, dest=name, default=None, help=option.help, **keywords)


def _add_output(parser: argparse.ArgumentParser, formats: str, required: bool = True) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        action="append",
        required=required,
        help=f"where to write: {formats}",
    )


def make_parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = argparse.ArgumentParser(
        prog="causal-report",
        description="Turn an uplift model's predictions into one HTML report and a matching PDF.",
        epilog=EXAMPLES,
        **style,
    )
    parser.add_argument("--version", action="version", version=f"causal-report {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str, epilog: str | None = None) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, **style
        )
        subparser.register("action", None, _StoreOnce)
        return subparser

    demo = add_command("demo", "report on a generated campaign with two treatments")
    _add_options(demo, RunOptions, ["output", "quiet"])
    _add_options(demo, ReportStyle)

    plan = add_command("plan", "size a test: the rows for a lift, or the lift for some rows")
    _add_options(plan, PlanOptions)
    _add_options(plan, RunOptions, ["quiet"])

    prepare = add_command("prepare", "build one row for each unit from raw tables")
    prepare.add_argument(
        "assignment", metavar="ASSIGNMENT", help=f"each unit's id and group: {DATA_HELP}"
    )
    _add_options(prepare, PrepareOptions)
    _add_options(prepare, Dialect)
    _add_options(prepare, RunOptions, ["quiet"])

    build = add_command("build", "report on your own data", epilog=EXAMPLES)
    data_help = f"{DATA_HELP}; pass it before any option that takes several values"
    # `commands.run_build` reports a missing DATA, with its likely cause.
    build.add_argument("data", metavar="DATA", help=data_help).required = False
    build.add_argument("--config", metavar="FILE.toml", help="read these same options from a file")
    for group in GROUPS:
        _add_options(build, group)

    render = add_command("render", "make any output from a saved report, without the data")
    render.add_argument("report", metavar="REPORT", help=REPORT_HELP)
    _add_output(render, ".html, .pdf, .json or .eml")
    _add_options(render, ReportStyle)
    _add_options(render, RunOptions, ["quiet"])

    verify = add_command("verify", "check a report against its digests, and against its data")
    verify.add_argument("report", metavar="REPORT", help=REPORT_HELP)
    verify.add_argument("data", metavar="DATA", nargs="?", help="the data, to recompute from")
    verify.add_argument(
        "--list", metavar="FILE", help="for a review, its list; DATA is the outcomes"
    )
    _add_options(verify, RunOptions, ["train", "quiet"])

    assign = add_command("assign", "write the campaign's list")
    assign.add_argument("report", metavar="REPORT", help=REPORT_HELP)
    assign.add_argument("data", metavar="DATA", help=f"the scored rows: {DATA_HELP}")
    assign.add_argument("--id", metavar="COLUMN", required=True, help="what identifies a row")
    _add_output(assign, ".csv or .parquet")
    _add_options(assign, AssignOptions)
    _add_options(assign, Dialect)
    _add_options(assign, RunOptions, ["quiet"])

    review = add_command("review", "report on what a campaign delivered, from its holdout")
    review.add_argument("report", metavar="REPORT", help=REPORT_HELP)
    review.add_argument("list", metavar="LIST", help="the list that assign --holdout wrote")
    review.add_argument("outcomes", metavar="OUTCOMES", help=f"each id's outcome: {DATA_HELP}")
    review.add_argument("--id", metavar="COLUMN", required=True, help="what identifies a row")
    _add_options(review, ReviewOptions, ["absent_means", "guardrail"])
    _add_options(review, ReviewHistoryOptions)
    _add_output(review, ".html, .pdf, .json or .eml (default review.html)", required=False)
    _add_options(review, Dialect)
    _add_options(
        review,
        ReportStyle,
        [name for name in get_declared_options(ReportStyle) if name != "sections"],
    )
    _add_options(review, RunOptions, ["quiet"])
    return parser
