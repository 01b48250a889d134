"""Snapshots of earlier reports, and the trend that they form with the current one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..data.roles import get_group_key
from ..diagnostics.trend import MAX_PREVIOUS_REPORTS, compute_score_quantiles
from ..errors import InputError
from ..formatting import quoted
from ..policy.decision import add_decision
from ..results.common import Outcome, Skipped
from ..results.estimates import Estimate
from ..results.report import Provenance, Results, TreatmentResult
from ..results.review import Review, ReviewParameters, ReviewSnapshot
from ..results.storage import serialization
from ..results.storage.saved_file import read_saved_file
from ..results.trend import Snapshot, TreatmentSnapshot, Trend
from .inputs import ProfiledInputs


@dataclass(frozen=True)
class PreviousReport:
    name: str
    results: Results
    snapshots: tuple[Snapshot, ...]  # those of its trend, then that of the report itself


def _load_source(source: Any) -> tuple[str, Results, str | None, str]:
    """Return the name, results, title and digest of a saved report's path, or of a `Report`."""
    if isinstance(results := getattr(source, "results", None), Results):
        digest = serialization.to_document(results, source.look)["digest"]
        return "An earlier report", results, source.look.title, digest
    file = read_saved_file(source)
    results, style = file.parse_verified_results()
    return file.path.name, results, style["title"], file.document["digest"]


def load_previous_reports(sources: Iterable[Any]) -> list[PreviousReport]:
    """Load the reports of `build --previous`."""
    reports = []
    for name, results, title, digest in map(_load_source, sources):
        if results.review:
            raise InputError(f"{name} is the review of a campaign. Pass a report to --previous.")
        snapshot = replace(create_snapshot(results, title), digest=digest)
        reports.append(
            PreviousReport(
                name, results, (*(results.trend.reports[:-1] if results.trend else ()), snapshot)
            )
        )
    return reports


def load_review_history(sources: Iterable[Any], terms: ReviewParameters) -> list[ReviewSnapshot]:
    """Return the distinct reviews of `review --previous` and of their own series, by date."""

    def describe_unit(terms: ReviewParameters) -> object:
        outcome = terms.outcome
        return terms.is_priced, outcome.column.strip().casefold(), outcome.is_class, outcome.sign

    snapshots = []
    for name, results, _, digest in map(_load_source, sources):
        if not (review := results.review):
            raise InputError(f"{name} is not the review of a campaign. Pass reviews to --previous.")
        if describe_unit(review.terms) != describe_unit(terms):
            raise InputError(
                f"{name} cannot be compared with this review: they differ in their outcome, or in "
                "whether it has a --value. Remove it from --previous."
            )
        snapshot = create_review_snapshot(results.provenance, review)
        snapshots += [*review.history[:-1], replace(snapshot, digest=digest)]
    distinct = {(snapshot.rows_sent, snapshot.delivered): snapshot for snapshot in snapshots}
    return sorted(distinct.values(), key=lambda snapshot: snapshot.created)[-MAX_PREVIOUS_REPORTS:]


def create_review_snapshot(provenance: Provenance, review: Review) -> ReviewSnapshot:
    return ReviewSnapshot(
        provenance.created,
        provenance.inputs[-1].name,
        None,
        review.rows_sent,
        review.promised,
        review.delivered,
    )


def build_history(
    previous_reports: Sequence[PreviousReport], profiled: ProfiledInputs
) -> tuple[Snapshot, ...]:
    """Return the distinct snapshots by date. Raise `InputError` if a report is incompatible."""
    dataset, settings = profiled.dataset, profiled.settings
    outcome = Outcome(
        dataset.roles.outcome, "", dataset.profile.is_binary, settings.lower_is_better
    )
    expected = _describe_subject(
        outcome, settings.positive_class, list(dataset.group_names.values())
    )
    for report in previous_reports:
        results = report.results
        names = [results.control, *(treatment.name for treatment in results.treatments)]
        actual = _describe_subject(
            results.outcome, results.provenance.settings.get("positive_class"), names
        )
        for attribute, (key, text) in actual.items():
            if key != expected[attribute][0]:
                pronoun = "they" if attribute == "treatments" else "it"
                raise InputError(
                    f"{report.name} cannot be compared with this report: its {attribute} {text}, "
                    f"and here {pronoun} {expected[attribute][1]}. Remove it from --previous."
                )
    # A report can occur twice: in another format or style, or within a later report's trend.
    distinct = {
        (snapshot.created, snapshot.n_rows, snapshot.treatments): snapshot
        for report in previous_reports
        for snapshot in report.snapshots
    }
    return tuple(sorted(distinct.values(), key=lambda snapshot: snapshot.created))[
        -MAX_PREVIOUS_REPORTS:
    ]


def _describe_subject(
    outcome: Outcome, positive_class: str | None, groups: Sequence[str]
) -> dict[str, tuple[object, str]]:
    """Return the attributes that two reports must share, each as a key and a description."""
    control, *treatments = groups
    class_key = get_group_key(positive_class or 1) if outcome.is_class else None
    type_description = (
        f"counts the class {positive_class or '1'!r}" if outcome.is_class else "is a number"
    )
    direction = "lower" if outcome.lower_is_better else "higher"
    return {
        "outcome": (outcome.column.strip().casefold(), f"is {outcome.column!r}"),
        "kind of outcome": (class_key, type_description),
        "better outcome": (direction, f"is the {direction} one"),
        "control": (get_group_key(control), f"is {control!r}"),
        "treatments": (set(map(get_group_key, treatments)), f"are {quoted(treatments)}"),
    }


def build_trend(history: Sequence[Snapshot], results: Results, title: str | None) -> Trend:
    current = create_snapshot(results, title)
    order = [get_group_key(standing.name) for standing in current.treatments]

    def sort_treatments(snapshot: Snapshot) -> Snapshot:
        standings = sorted(
            snapshot.treatments, key=lambda standing: order.index(get_group_key(standing.name))
        )
        return replace(snapshot, treatments=tuple(standings))

    return Trend((*map(sort_treatments, history), current))


def create_snapshot(results: Results, title: str | None) -> Snapshot:
    policy, provenance = results.policy, results.provenance
    gain, prices = None, ""
    if not isinstance(policy, Skipped):
        budget = policy.budget and round(policy.budget / policy.audience, 9)
        policy_prices = policy.prices
        gain = add_decision(results).get_decision().gain
        prices = serialization.serialize_json(
            [policy_prices.value, policy_prices.costs, policy_prices.costs_per_outcome, budget]
        )
    return Snapshot(
        created=provenance.created,
        title=title or provenance.inputs[0].name,
        digest=None,
        n_rows=results.n_rows,
        independent=results.method.clusters or results.n_rows,
        treatments=tuple(map(_summarize_treatment, results.treatments)),
        gain=gain,
        prices=prices,
    )


def _summarize_treatment(treatment: TreatmentResult) -> TreatmentSnapshot:
    def get_estimate(estimate: object, is_valid: bool) -> Estimate | None:
        return estimate if is_valid and isinstance(estimate, Estimate) else None

    estimates, is_ranking_evaluated = treatment.headline, treatment.verdict.ranking != "withheld"
    distribution = treatment.distribution
    return TreatmentSnapshot(
        treatment.name,
        get_estimate(estimates.ate, not treatment.is_withheld),
        get_estimate(estimates.auuc, is_ranking_evaluated),
        get_estimate(getattr(treatment.calibration, "slope", None), is_ranking_evaluated),
        () if isinstance(distribution, Skipped) else compute_score_quantiles(distribution),
        1.0 if isinstance(treatment.overlap, Skipped) else round(treatment.overlap.share, 2),
    )
