"""Flatten results into DataFrames and a dict of metrics."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from ..metrics.areas import METRIC_NAMES
from ..metrics.uplift import flatten_metrics
from ..results.common import Skipped
from ..results.estimates import Estimate
from ..results.policy import Policy
from ..results.report import Results, TreatmentResult

type Record = dict[str, Any]

METRIC_COLUMNS = ["estimator", "figure", "value", "se", "low", "high", "normalized"]
PER_ROW = "per row"
_AMOUNT_COLUMN = re.compile(
    r"(cost|spend|treated|extra_outcomes|((net_)?gain|gain_difference|net_gain_band|model_advantage"
    r"|returns_extra_outcomes|under_rule)_(value|se|low|high))"
)


def _to_frame(rows: Iterable[Any]) -> pd.DataFrame:
    """Return one row for each dict or dataclass in `rows`. Nested keys are joined with "_"."""
    return pd.json_normalize(list(map(_to_record, rows)), sep="_")


def _to_record(row: Any) -> Record:
    return row if isinstance(row, dict) else asdict(row)


def build_tables(results: Results) -> dict[str, pd.DataFrame]:
    """Return the value of `Report.tables`. Table and column names are public."""

    def stack_treatments(get_rows: Callable[[TreatmentResult], Iterable[Any]]) -> pd.DataFrame:
        return _to_frame(
            {"treatment": treatment.name} | _to_record(row)
            for treatment in results.treatments
            for row in get_rows(treatment)
            if not isinstance(row, Skipped)
        )

    def stack_diagnostic(name: str, rows_field: str) -> pd.DataFrame:
        return stack_treatments(lambda treatment: getattr(getattr(treatment, name), rows_field, ()))

    policy = None if isinstance(results.policy, Skipped) else results.policy
    audience = policy.audience if policy else 0
    overall = _iter_metric_records(results.overall, _get_valid_estimators(results.treatments))
    decision = results.get_decision()
    return {
        "decision": _add_totals(_to_frame([decision]).drop(columns="audience"), decision.audience),
        "metrics": stack_treatments(_iter_treatment_metric_records).reindex(
            columns=["treatment", *METRIC_COLUMNS]
        ),
        "overall": _to_frame(overall).reindex(columns=METRIC_COLUMNS),
        "curves": stack_treatments(_iter_curve_records),
        "calibration": stack_diagnostic("calibration", "deciles"),
        "rivals": _add_totals(
            stack_treatments(lambda treatment: treatment.rivals).drop(
                columns=["shares", "uplift"], errors="ignore"
            ),
            audience,
        ),
        "simple_rules": _add_totals(_to_frame(policy.simple_rules if policy else ()), audience),
        "net_gain": _add_totals(_to_frame(_iter_gain_records(policy) if policy else ()), audience),
        "spending": _add_totals(
            _to_frame(_iter_spending_records(policy) if policy else ()), audience
        ),
        "segments": stack_diagnostic("segments", "segments"),
        "other_outcomes": _add_totals(_to_frame(_iter_other_outcome_records(results)), audience),
        "capped": _to_frame(
            {"outcome": outcome.name, "limit": outcome.limit} | _to_treatment_record(effect)
            for outcome in results.capped
            for effect in outcome.treatments
        ),
        "breakdowns": stack_treatments(
            lambda treatment: (
                {"column": breakdown.column, "p_value": breakdown.p_value} | asdict(group)
                for breakdown in treatment.breakdowns
                for group in breakdown.groups
            )
        ),
        "trend": _to_frame(
            {"created": snapshot.created, "title": snapshot.title, "n_rows": snapshot.n_rows}
            | _to_treatment_record(treatment)
            | ({"gain_per_row": asdict(snapshot.gain)} if snapshot.gain else {})
            for snapshot in (results.trend.reports if results.trend else ())
            for treatment in snapshot.treatments
        ),
        "importance": stack_diagnostic("importance", "features"),
        "randomization": stack_treatments(lambda treatment: [treatment.randomization]),
        "balance": stack_diagnostic("balance", "differences"),
        "review": _to_frame(
            asdict(tier) | {"basis": PER_ROW}
            for tier in (results.review.tiers if results.review else ())
        ),
        "review_history": _to_frame(results.review.history if results.review else ()),
        "findings": _to_frame(results.findings),
    }


def build_metrics(results: Results) -> dict[str, float]:
    """Return the value of `Report.metrics`: the estimates that the verdicts are based on."""
    estimator = "empirical" if results.method.estimator == "empirical" else "adjusted"

    def flatten_estimates(result: Any, treatments: Sequence[TreatmentResult]) -> dict[str, float]:
        valid_estimators = _get_valid_estimators(treatments)
        values = vars(getattr(result, estimator)) if estimator in valid_estimators else {}
        qini = result.empirical.qini if "empirical" in valid_estimators else values.get("auuc")
        values = values | {"qini": qini}
        return flatten_metrics(
            {name: value for name, value in values.items() if isinstance(value, Estimate)}
        )

    if len(results.treatments) == 1:
        return flatten_estimates(results.treatments[0], results.treatments)
    metrics = flatten_estimates(results.overall, results.treatments)
    names = [re.sub(r"[^\w.-]+", "_", treatment.name) for treatment in results.treatments]
    for number, (name, treatment) in enumerate(zip(names, results.treatments, strict=True), 1):
        prefix = name if names.count(name) == 1 else f"{name}_{number}"
        metrics |= {
            f"{prefix}/{key}": value
            for key, value in flatten_estimates(treatment, [treatment]).items()
        }
    return metrics


def _add_totals(table: pd.DataFrame, audience: int) -> pd.DataFrame:
    """Return `table` with a `total_` column, times `audience`, for each per-row amount."""
    amounts = [name for name in table.columns if _AMOUNT_COLUMN.fullmatch(name)]
    totals = table[amounts].apply(pd.to_numeric).mul(audience).add_prefix("total_")
    return table.assign(basis=PER_ROW, audience=audience).join(totals) if amounts else table


def _iter_gain_records(policy: Policy) -> Iterable[Record]:
    if curve := policy.curve:
        for step in curve.steps:
            band = curve.get_net_gain(step.share)
            yield asdict(step) | {
                "net_gain_band": {"low": band.low, "high": band.high},
                "within_budget": policy.is_affordable(step.cost),
            }


def _iter_spending_records(policy: Policy) -> Iterable[Record]:
    for point in policy.spending:
        yield asdict(point) | {"within_budget": policy.is_affordable(point.spend)}


def _to_treatment_record(result: Any) -> Record:
    """Return the computed fields of the dataclass `result`, with `name` as "treatment"."""
    record = {
        name: value
        for name, value in asdict(result).items()
        if not isinstance(getattr(result, name), Skipped | None)
    }
    return {"treatment": record.pop("name")} | record


def _iter_other_outcome_records(results: Results) -> Iterable[Record]:
    for outcome in results.other_outcomes:
        header = {"outcome": outcome.name, "is_guardrail": outcome.is_guardrail}
        policy = {"under_rule": asdict(outcome.under_rule)} if outcome.under_rule else {}
        yield from (header | _to_treatment_record(effect) | policy for effect in outcome.treatments)


def _iter_treatment_metric_records(treatment: TreatmentResult) -> Iterable[Record]:
    yield from _iter_metric_records(treatment, _get_valid_estimators([treatment]))
    if treatment.is_confounded and isinstance(treatment.on_treated, Estimate):
        yield {"estimator": "adjusted", "figure": "on_treated", **asdict(treatment.on_treated)}


def _get_valid_estimators(treatments: Sequence[TreatmentResult]) -> list[str]:
    """Return the estimators that are neither withheld nor confounded for any of `treatments`."""
    is_valid = {
        "empirical": all(treatment.is_empirical_valid for treatment in treatments),
        "adjusted": not any(treatment.is_withheld for treatment in treatments),
    }
    return [estimator for estimator in is_valid if is_valid[estimator]]


def _iter_metric_records(result: Any, estimators: Iterable[str]) -> Iterable[Record]:
    for estimator in estimators:
        estimates = getattr(result, estimator)
        for name in (*METRIC_NAMES, "base", "relative"):
            if isinstance(estimate := getattr(estimates, name, None), Estimate):
                yield {
                    "estimator": estimator,
                    "figure": name,
                    **asdict(estimate),
                    "normalized": getattr(estimates.normalized, name, None),
                }


def _iter_curve_records(treatment: TreatmentResult) -> Iterable[Record]:
    for estimator in _get_valid_estimators([treatment]):
        curves = getattr(getattr(treatment, estimator), "curves", None)
        for name in ("uplift", "qini", "toc"):
            if curves and (band := getattr(curves, name)):
                for point in zip(curves.shares, band.value, band.low, band.high, strict=True):
                    columns = zip(("share", "value", "low", "high"), point, strict=True)
                    yield {"estimator": estimator, "curve": name, **dict(columns)}
