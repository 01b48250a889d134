"""The options of the commands that act on a saved report."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from . import parsers
from .descriptors import Option
from .prepare_options import parse_sources
from .settings import Column, Columns, Label


def parse_share(value: Any) -> float:
    """Parse a fraction or a percentage, strictly between 0 and 1."""
    with suppress(ValueError):
        return parsers.parse_fraction(parsers.parse_size(value))
    raise ValueError("a share above 0 and below 1, such as 0.1 or 10%")


@dataclass(frozen=True, kw_only=True)
class AssignOptions:
    """The options of `assign`."""

    rule: Option[str, Literal["model", "short", "everybody"] | None] = Option(
        parsers.require_choice("model", "short", "everybody"),
        "RULE",
        "model, short or everybody, in place of the recommended rule",
    )
    top: Option[Label, float | None] = Option(
        parsers.parse_positive_size,
        "SHARE|ROWS",
        "treat this many of the best rows, whether or not they pay",
    )
    holdout: Option[Label, float | None] = Option(
        parsers.parse_size,
        "SHARE|ROWS",
        "leave this many recommended rows untreated, for the review",
    )
    explore: Option[Label, float | None] = Option(
        parse_share,
        "SHARE",
        "also treat this random share of the other rows, so that the campaign tests the model",
    )
    exclude: Option[Any, tuple[Any, ...]] = Option(
        parse_sources,
        "FILE",
        "ids to leave alone, such as opt-outs or a standing control group",
        (),
    )
    force: Option[bool, bool] = Option(
        parsers.parse_boolean,
        "",
        "write the list despite a withheld decision or critical finding",
        False,
    )
    fitted_on: Option[Any, Any] = Option(
        parsers.parse_source,
        "DATA",
        "the data of a report built with --fit, to fit its model again",
    )


@dataclass(frozen=True, kw_only=True)
class ReviewOptions:
    """How `review` joins the assignments to the observed outcomes."""

    id: Option[Column, str] = Option(parsers.parse_text, "COLUMN", "what identifies a row", "")
    absent_means: Option[Label, str | None] = Option(
        parsers.parse_text, "VALUE", "the outcome of an id that OUTCOMES lacks, such as 0"
    )
    guardrail: Option[Column | Columns, tuple[str, ...]] = Option(
        parsers.parse_repeated_names, "COLUMN", "columns of OUTCOMES that must not rise", ()
    )


@dataclass(frozen=True, kw_only=True)
class ReviewHistoryOptions:
    """The options of `review` that it does not record."""

    previous: Option[Any, tuple[Any, ...]] = Option(
        parsers.parse_reports, "REVIEW", "earlier saved reviews, for a series over the months", ()
    )
