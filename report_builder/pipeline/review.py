"""The review of a campaign, from its report, its assignments and the realized outcomes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..config.campaign_options import ReviewOptions
from ..config.settings import Dialect, ReportStyle, parse_group, serialize_options
from ..io.dask.cluster import run_with_stable_rows
from ..io.execution import require_unchanged
from ..io.factory import open_table
from ..io.table import Table
from ..policy.assignment_table import ASSIGNMENT_COLUMNS
from ..policy.decision import add_decision
from ..policy.draws import compute_report_id
from ..policy.review import review_campaign
from ..policy.review_inputs import join_outcomes
from ..policy.safeguards import require_policy
from ..reporting.messages.labels import apply_terminology
from ..reporting.messages.review import build_review_answers, get_campaign_label
from ..results.report import Input, Results
from ..results.review import ReviewParameters, ReviewSnapshot
from ..results.storage import serialization
from ..results.terminology import Terminology
from .build import PipelineOutput, RecordedState, compute_results
from .history import create_review_snapshot


def build_review_terms(results: Results, style: ReportStyle) -> ReviewParameters:
    """Return the parts of a report that its review depends on."""
    policy = require_policy(results)
    rule: Any = policy.recommendation
    if not rule.share_treated:
        rule = max(policy.simple_rules, key=lambda candidate: candidate.share_treated)
    return ReviewParameters(
        report_digest=serialization.to_document(results, style)["digest"],
        control=results.control,
        treatments=tuple(treatment.name for treatment in results.treatments),
        outcome=results.outcome,
        positive_class=results.provenance.settings.get("positive_class"),
        prices=policy.prices,
        is_priced=policy.value is not None,
        error=rule.gain.se / math.sqrt(rule.share_treated or 1),
        report_id=compute_report_id(results, policy),
        outcome_classes=results.outcome_classes,
        cluster=results.method.cluster,
    )


def compute_review(
    terms: ReviewParameters,
    sent: Any,
    outcomes: Any,
    options: Mapping[str, Any],
    default_dialect: Mapping[str, str],
    words: Terminology,
    history: Sequence[ReviewSnapshot] = (),
) -> PipelineOutput:
    """Compute the results of a review, for the arguments of `Report.review`.

    `default_dialect` is that of the report's data, which `outcomes` is likely to share.
    """
    review_options, dialect = parse_group(ReviewOptions, options), parse_group(Dialect, options)

    def run_review(sent: Any, outcomes: Any) -> PipelineOutput:
        assignments = open_table(
            sent,
            expected_columns=[review_options.id, *ASSIGNMENT_COLUMNS],
            default_dialect={"decimal": "."},
        )
        outcome_columns = [review_options.id, terms.outcome.column, *review_options.guardrail]
        outcome_table = open_table(
            outcomes,
            expected_columns=outcome_columns,
            default_dialect=default_dialect,
            **asdict(dialect),
        )
        with require_unchanged(assignments), require_unchanged(outcome_table):
            rows = join_outcomes(
                assignments,
                outcome_table,
                review_options.id,
                terms,
                review_options.absent_means,
                review_options.guardrail,
            )
            inputs = (
                _describe_input("data", outcome_table, outcome_columns),
                _describe_input(
                    "list",
                    assignments,
                    [review_options.id, *ASSIGNMENT_COLUMNS, *terms.prices.columns],
                ),
            )
        # The holdout is a randomized experiment, so the usual pipeline checks it.
        groups = np.array([terms.control, get_campaign_label(terms)]).take(rows.treated_mask)
        group_column = f"sent before {terms.outcome.column}"
        trial: dict[str, Any] = {
            group_column: groups,
            **rows.guardrails,
            terms.outcome.column: rows.outcome,
        }
        cluster_column = None if rows.cluster_codes is None else terms.cluster
        if cluster_column:
            trial[cluster_column] = rows.cluster_codes
        roles = {
            "cluster": cluster_column,
            "guardrail": list(rows.guardrails),
            "treatment": group_column,
            "outcome": terms.outcome.column,
            "control": terms.control,
            "lower_is_better": terms.outcome.lower_is_better,
            "propensity": float(rows.treated_mask.mean()),
        }
        results = compute_results(
            pa.table(trial), None, roles, recorded=RecordedState(words)
        ).results
        campaign_review = review_campaign(rows, terms, results.method.widening)
        settings = (
            {"outcome": terms.outcome.column}
            | serialize_options(review_options)
            | serialize_options(dialect)
        )
        provenance = replace(results.provenance, inputs=inputs, settings=settings)
        current = create_review_snapshot(provenance, campaign_review)
        if earlier := [snapshot for snapshot in history if snapshot.delivered != current.delivered]:
            campaign_review = replace(campaign_review, history=(*earlier, current))
        name = ", ".join(terms.treatments)
        results = replace(
            results,
            outcome=terms.outcome,
            other_outcomes=tuple(
                replace(outcome, treatments=(replace(outcome.treatments[0], name=name),))
                for outcome in results.other_outcomes
            ),
            treatments=tuple(replace(treatment, name=name) for treatment in results.treatments),
            review=campaign_review,
            decision=None,
            provenance=provenance,
        )
        results = apply_terminology(add_decision(results), words)
        results = replace(results, summary=build_review_answers(results, campaign_review))
        return PipelineOutput(results, (*assignments.paths, *outcome_table.paths))

    return run_with_stable_rows(run_review, sent, outcomes)


def _describe_input(role: Any, table: Table, names: list[str]) -> Input:
    columns = [table.resolve_column(name, "--id") for name in names]
    row_count = sum(map(len, table.iter_raw_values(columns[0])))
    return Input(role, table.name, row_count, table.compute_sha256(columns), table.get_dialect())
