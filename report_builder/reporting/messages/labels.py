"""Display labels of the treatment groups and the outcomes."""

from collections.abc import Iterable
from dataclasses import replace

from ... import formatting as fmt
from ...results.common import Outcome
from ...results.other_outcomes import CappedOutcome, OtherOutcome
from ...results.report import Results, TreatmentResult
from ...results.terminology import Terminology, normalize_name
from .catalog import format_message


def get_control_label(group_key: str, name: str) -> str:
    """Return the label of the control group `name`, whose normalized value is `group_key`."""
    return format_message("labels.control") if group_key in ("0", "control") else name


def get_treatment_label(group_key: str, name: str, is_only: bool) -> str:
    """Return the label of the treatment `name`, whose normalized value is `group_key`.

    A number or a boolean does not read as a name, so it gets a generic label. `is_only` says
    whether the data has a single treatment.
    """
    if is_only and group_key in ("1", "treated", "treatment"):
        return format_message("labels.only_treatment")
    is_number = group_key.replace(".", "", 1).isdigit()
    return format_message("labels.numbered_treatment", name=name) if is_number else name


def get_outcome_label(column: str, positive_class: str | None) -> str:
    """Return the quoted name of the outcome `column`, with its `positive_class` if declared."""
    variant = "column" if positive_class is None else "with_class"
    return format_message(f"labels.outcome.{variant}", column=column, positive_class=positive_class)


def get_treatment_labels(results: Results) -> dict[str | None, str]:
    """Return each treatment's label, by name."""
    return {treatment.name: treatment.label for treatment in results.treatments}


def join_labels(treatments: Iterable[TreatmentResult], max_items: int = 5) -> str:
    """Return the labels of `treatments` as a list in prose, of at most `max_items` items."""
    return fmt.treatments([treatment.label for treatment in treatments], max_items)


def get_secondary_outcome(results: Results, secondary: OtherOutcome | CappedOutcome) -> Outcome:
    """Return the `Outcome` that formats the estimates of a `secondary` or capped outcome."""
    if secondary.name == results.outcome.column:
        return results.outcome
    return Outcome(
        secondary.name,
        results.words.quoted(secondary.name),
        is_class=isinstance(secondary, OtherOutcome) and secondary.is_class,
        lower_is_better=isinstance(secondary, OtherOutcome) and secondary.is_guardrail,
        row=results.words.row,
    )


def apply_terminology(results: Results, words: Terminology) -> Results:
    """Return `results` with the terminology `words` applied to its outcome and its groups."""
    outcome, settings = results.outcome, results.provenance.settings
    value = results.review.terms.prices.value if results.review else settings.get("value")
    is_money = not outcome.is_class and value in (None, 1)

    def relabel_treatment(treatment: TreatmentResult) -> TreatmentResult:
        label = treatment.label
        if label == format_message("labels.only_treatment"):
            label = words.labels.get(normalize_name(settings.get("treatment", "")), label)
        return replace(treatment, label=words.labels.get(normalize_name(treatment.name), label))

    return replace(
        results,
        words=words,
        outcome=replace(
            outcome,
            name=words.labels.get(normalize_name(outcome.column), outcome.name),
            row=words.row,
            currency=words.currency if is_money else "",
        ),
        treatments=tuple(map(relabel_treatment, results.treatments)),
        control_label=words.labels.get(normalize_name(results.control), results.control_label),
    )
