"""Every option, declared once for the command, the config file and Python."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from . import parsers
from .config_file import read_config
from .descriptors import Option, get_declared_options
from .finding_levels import FINDING_LEVELS, LEVELS
from .logo import Logo, read_logo
from .parsers import TreatmentValue as Given

SECTIONS = {
    "performance": "Causal performance",
    "policy": "Whom to treat",
    "outcomes": "Other outcomes",
    "breakdowns": "Breakdowns",
    "trend": "Since earlier reports",
    "importance": "Feature importance",
    "treatment": "Treatment analysis",
    "methods": "Methods and provenance",
}
MAX_TREATMENTS = 50
MAX_FEATURES = 2_000
MAX_OUTCOMES = 30
MAX_BREAKDOWNS = 20

# The types that Python callers may pass.
Column = str | int
Label = str | float
Names = str | Iterable[str]
Columns = str | Iterable[Column]
ByTreatment = Label | Mapping[Any, Any] | Sequence[Any]
Scores = Any  # columns, arrays or rival models, alone or in lists and mappings
Labels = str | Mapping[Any, str] | Sequence[Any]
File = str | os.PathLike[str]
Files = File | Sequence[File]
Image = File | bytes


def _declare_flag(help_text: str) -> Option[bool, bool]:
    return Option(parsers.parse_boolean, "", help_text, False)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The format of a text file, for when it cannot be detected."""

    encoding: Option[str, str | None] = Option(
        parsers.parse_text, "E", "the file's encoding, such as cp1252"
    )
    separator: Option[str, str | None] = Option(
        parsers.parse_text, "S", "the character between columns"
    )
    decimal: Option[str, str | None] = Option(
        parsers.require_choice(".", ","), "D", "the decimal mark: . or ,"
    )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to analyse. These options determine the estimates, so a report records them all."""

    treatment: Option[Column, str] = Option(
        parsers.parse_text, "COLUMN", "the column that says which group a row was in", ""
    )
    outcome: Option[Column | Columns, tuple[str, ...]] = Option(
        parsers.parse_repeated_names,
        "COLUMN",
        "numbers or classes; repeat it for more, after the predicted one",
        (),
    )
    effect: Option[Scores, tuple[Given, ...]] = Option(
        parsers.parse_per_treatment,
        "[TREATMENT=]COLUMN",
        "predicted effects: treated minus control",
        (),
    )
    fit: Option[bool, bool] = _declare_flag(
        "no model yet: fit a baseline, and evaluate it on held-out rows"
    )
    control: Option[Label, str | None] = Option(
        parsers.parse_text, "VALUE", "the control group, unless it is 0, false, no or control"
    )
    features: Option[Columns, tuple[str, ...]] = Option(
        parsers.parse_names, "A,B,C", "columns known before treatment; they are never guessed", ()
    )
    categorical: Option[Columns, tuple[str, ...]] = Option(
        parsers.parse_names,
        "A,B,C",
        "features or --by columns to read as categories, though they look like numbers or dates",
        (),
    )
    positive_class: Option[Label, str | None] = Option(
        parsers.parse_text, "VALUE", "the class whose frequency is the outcome"
    )
    lower_is_better: Option[bool, bool] = _declare_flag(
        "a lower outcome is the good one, as with churn"
    )
    drop_missing: Option[bool, bool] = _declare_flag(
        "drop rows with a missing required value, and report how many"
    )
    propensity: Option[ByTreatment, tuple[Given, ...]] = Option(
        parsers.parse_per_treatment,
        "[TREATMENT=]COLUMN|NUMBER",
        "the known probability of a treatment",
        (),
    )
    id: Option[Column, str | None] = Option(
        parsers.parse_text, "COLUMN", "the unit that was assigned to a group, such as a customer"
    )
    cluster: Option[Column, str | None] = Option(
        parsers.parse_text, "COLUMN", "rows that share this value are not independent"
    )
    ignore: Option[Columns, tuple[str, ...]] = Option(
        parsers.parse_names,
        "A,B,C",
        "columns that the audit of the table should not question",
        (),
    )
    guardrail: Option[Column | Columns, tuple[str, ...]] = Option(
        parsers.parse_repeated_names,
        "COLUMN",
        "a secondary outcome that must not rise; repeat it for more",
        (),
    )
    ratio: Option[Labels, tuple[Given, ...]] = Option(
        parsers.parse_ratios,
        "NAME=NUMERATOR/DENOMINATOR",
        "a secondary outcome that divides two sums, as revenue per order does; repeat it for more",
        (),
    )
    by: Option[Column | Columns, tuple[str, ...]] = Option(
        parsers.parse_repeated_names,
        "COLUMN",
        "break the effect down by this column; repeat it for more",
        (),
    )
    weight: Option[Column, str | None] = Option(
        parsers.parse_text, "COLUMN", "sampling weights: how many rows each one stands for"
    )
    count: Option[Column, str | None] = Option(
        parsers.parse_text, "COLUMN", "for summarized rows: how many identical rows each one is"
    )
    cap: Option[Label, float | None] = Option(
        parsers.parse_upper_quantile,
        "SHARE",
        "also give numeric outcomes capped at this quantile, such as 0.99",
    )
    level: Option[float, float] = Option(
        parsers.parse_fraction,
        "SHARE",
        "the share of rows at which net uplift is read (default 0.5)",
        0.5,
    )
    seed: Option[int, int] = Option(
        parsers.require_integer(0, 2**32 - 1), "N", "the seed of every random choice (default 0)", 0
    )
    rival: Option[Scores, tuple[Given, ...]] = Option(
        parsers.parse_per_treatment,
        "[TREATMENT=]COLUMN",
        "another score to compare the model with",
        (),
    )
    value: Option[Label, float | str | None] = Option(
        parsers.parse_amount_or_column, "X|COLUMN", "the value of one unit of outcome"
    )
    cost: Option[ByTreatment, tuple[Given, ...]] = Option(
        parsers.parse_costs, "[TREATMENT=]X|COLUMN", "the cost of treating one row", ()
    )
    cost_per_outcome: Option[ByTreatment, tuple[Given, ...]] = Option(
        parsers.parse_costs,
        "[TREATMENT=]X|COLUMN",
        "paid on each unit of a treated row's outcome, as a discount is",
        (),
    )
    audience: Option[int, int | None] = Option(
        parsers.require_integer(1, 10**12),
        "ROWS",
        "the size of the real campaign (default: the evaluated rows)",
    )
    budget: Option[float, float | None] = Option(
        parsers.parse_amount, "TOTAL", "the maximum total cost"
    )

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that orients an effect so that higher is better."""
        return -1 if self.lower_is_better else 1

    def validate(self, has_model: bool) -> None:
        """Raise `UsageError` if options conflict, or a required one is missing."""
        effect_sources = [self.effect, self.fit, has_model]
        costs = self.cost or self.cost_per_outcome
        problems = [
            (not self.treatment, "--treatment is required. Pass the column of groups."),
            (not self.outcome, "--outcome is required. Pass the column of outcomes."),
            (
                sum(map(bool, effect_sources)) > 1,
                "Predicted effects come from only one of --effect, --fit and model=. Keep one.",
            ),
            (
                (self.fit or has_model) and not self.features,
                "--fit and model= require --features. List the model's input columns.",
            ),
            (
                self.rival and not any(effect_sources),
                "--rival needs a model to compare with. Add --effect or --fit.",
            ),
            (
                costs and self.value is None,
                "--cost and --cost-per-outcome require the value of one unit of outcome. "
                "Add --value.",
            ),
            (
                len({*self.outcome, *self.guardrail}) + len(self.ratio) > MAX_OUTCOMES,
                f"The limit is {MAX_OUTCOMES} columns for --outcome, --guardrail and --ratio. "
                "Pass fewer.",
            ),
            (
                len(self.by) > MAX_BREAKDOWNS,
                f"--by has {len(self.by)} columns, and the limit is {MAX_BREAKDOWNS}. Pass fewer.",
            ),
            (
                self.id and self.count,
                "--id names one unit in each row, and --count several. Keep one.",
            ),
            (self.budget and not costs, "--budget requires the cost of treatment. Add --cost."),
            (
                len(self.features) > MAX_FEATURES,
                f"--features has {len(self.features):,} columns, and the limit is "
                f"{MAX_FEATURES:,}. List the ones that affect treatment or outcome.",
            ),
        ]
        for is_violated, message in problems:
            if is_violated:
                raise UsageError(message)


@dataclass(frozen=True, kw_only=True)
class ReportStyle:
    """How the report is presented. These options change no estimate."""

    title: Option[str, str | None] = Option(
        parsers.limit_length(1_000), "TEXT", "the report's title"
    )
    author: Option[str, str | None] = Option(
        parsers.limit_length(1_000), "TEXT", "who made the report"
    )
    notes: Option[str, str | None] = Option(
        parsers.limit_length(20_000), "TEXT", "remarks to show after the summary"
    )
    unit: Option[str, str | None] = Option(
        parsers.limit_length(60), "NOUN", "what a row is, such as customer, or child/children"
    )
    currency: Option[str, str | None] = Option(
        parsers.limit_length(8), "SIGN", "the sign or code of money, such as $ or EUR"
    )
    label: Option[Labels, tuple[Given, ...]] = Option(
        parsers.parse_labels,
        "COLUMN=TEXT",
        "what to call a column or a group; repeat it for more",
        (),
    )
    logo: Option[Image, Logo | None] = Option(
        read_logo, "FILE", "a PNG, JPEG or SVG image for the heading"
    )
    accent: Option[str, str] = Option(
        parsers.parse_colour, "COLOUR", "the colour of headings and rules", "#1d4f7c"
    )
    paper: Option[str, str] = Option(
        parsers.require_choice("A4", "Letter"), "SIZE", "A4 (the default) or Letter", "A4"
    )
    sections: Option[Names, tuple[str, ...]] = Option(
        parsers.require_choices(*SECTIONS),
        "A,B,C",
        f"what follows the summary (default {', '.join(SECTIONS)})",
        tuple(SECTIONS),
    )
    templates: Option[File, Path | None] = Option(
        parsers.parse_directory,
        "DIRECTORY",
        "templates that replace the built-in ones of the same name",
    )
    interactive: Option[bool, bool] = _declare_flag(
        "add a slider that reads each chart of the HTML; it needs a script"
    )

    @property
    def paths(self) -> tuple[Path, ...]:
        """The logo and template files, which no output may overwrite."""
        paths = [self.logo.path] if self.logo and self.logo.path else []
        if self.templates:
            for pattern in ("page.html", "macros.html", "mail.html", "sections/*.html"):
                paths += self.templates.glob(pattern)
        return tuple(paths)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Further inputs, the outputs, and run-time behaviour."""

    train: Option[Any, Any] = Option(
        parsers.parse_source, "FILE", "the model's training rows, for feature importance"
    )
    output: Option[Files, tuple[Path, ...]] = Option(
        parsers.parse_paths,
        "FILE",
        "where to write; the suffix picks the format (default report.html)",
        (),
    )
    previous: Option[Any, tuple[Any, ...]] = Option(
        parsers.parse_reports, "REPORT", "earlier saved reports on the same test, for a trend", ()
    )
    fail_on: Option[Names, tuple[str, ...]] = Option(
        parsers.require_choices(*LEVELS, *FINDING_LEVELS),
        "LEVEL|ID,...",
        "fail on a finding this severe (info, warning or critical), or on these findings",
        (),
    )
    scheduler: Option[str, str | None] = Option(
        parsers.parse_text,
        "ADDRESS",
        "a Dask scheduler whose workers read DATA, a Parquet directory",
    )
    quiet: Option[bool, bool] = _declare_flag("print errors only")


GROUPS = (Settings, Dialect, ReportStyle, RunOptions)


@dataclass(frozen=True)
class BuildArguments(RunOptions, ReportStyle, Dialect, Settings):
    """The signature of `build_report`."""

    data: Any
    _: KW_ONLY
    model: Any = None
    outcome_model: Any = None
    propensity_model: Any = None
    config: File | None = None


ESTIMATOR_OPTIONS = ("outcome_model", "propensity_model")


def parse_group[Group](group: type[Group], options: Mapping[str, Any]) -> Group:
    """Return an instance of `group` from those of `options` that it declares."""
    return group(**{name: options.get(name) for name in get_declared_options(group)})


def serialize_options(group: Any) -> dict[str, Any]:
    """Return the values of `group` as plain data, which `parse_group` reads back."""

    def serialize(value: object) -> object:
        if isinstance(value, Given):
            return value.value if value.treatment is None else {value.treatment: value.value}
        return list(map(serialize, value)) if isinstance(value, tuple) else value

    return {name: serialize(getattr(group, name)) for name in get_declared_options(type(group))}


def merge_options(config: File | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options in the file `config`, updated with the `overrides` that are not None."""
    check_option_names(overrides, "")
    options = {}
    if config is not None:
        path_options = [
            name
            for name, option in get_declared_options(*GROUPS).items()
            if option.metavar in ("FILE", "DIRECTORY", "REPORT")
        ]
        options = read_config(parsers.expand_user_path(config), path_options)
        check_option_names(options, f" in {Path(config).name!r}")
    return options | {name: value for name, value in overrides.items() if value is not None}


def check_option_names(names: Iterable[str], context: str, groups: Iterable[type] = GROUPS) -> None:
    """Raise `UsageError` if any of `names` is not in `groups`. The message includes `context`."""
    valid_names = list(get_declared_options(*groups))
    for name in names:
        if name not in valid_names:
            matches = difflib.get_close_matches(name, valid_names, n=1)
            hint = f"Did you mean {matches[0]!r}?" if matches else f"Use: {', '.join(valid_names)}."
            raise UsageError(f"There is no option {name!r}{context}. {hint}")
