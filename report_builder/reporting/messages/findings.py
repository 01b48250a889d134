"""The message and the next step of each finding."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ... import formatting as fmt
from ...diagnostics.findings import FindingData, sort_by_severity
from ...results.estimates import Estimate
from ...results.findings import Finding
from ...results.other_outcomes import OtherEffect, OtherOutcome
from ...results.performance import Calibration
from ...results.report import Results
from ...results.segments import Segment
from .catalog import format_message, format_plural
from .labels import get_secondary_outcome, get_treatment_labels

MAX_EXCLUDED_GROUPS = 2


def build_findings(findings: Iterable[FindingData], results: Results) -> tuple[Finding, ...]:
    """Return a `Finding` with its text for each of `findings`, most severe first."""
    return tuple(_build_finding(finding, results) for finding in sort_by_severity(findings))


def _build_finding(finding: FindingData, results: Results) -> Finding:
    formatter = FindingFormatter(results, get_treatment_labels(results).get(finding.treatment, ""))
    message = getattr(formatter, f"describe_{finding.kind}")(**finding.facts)
    values = {**finding.facts, "rows": results.words.rows}
    next_step = format_message(f"next_steps.{finding.id}", **values)
    return Finding(finding.id, finding.level, message, next_step, finding.treatment)


@dataclass(frozen=True)
class FindingFormatter:
    """Has a method `describe_<kind>` for each kind of finding, whose parameters are its facts."""

    results: Results
    treatment_label: str  # empty for a finding about all treatments

    def _format_finding(self, key: str, /, **values: object) -> str:
        """Format the message `findings.<key>`, adding the placeholders that all findings share."""
        words, outcome = self.results.words, self.results.outcome
        return format_message(
            f"findings.{key}",
            treatment=self.treatment_label,
            row=words.row,
            rows=words.rows,
            outcome=outcome.name,
            mean=outcome.mean_name,
            **values,
        )

    def _join_features(self, names: Sequence[str]) -> str:
        labels = self.results.words.each_label(names)
        return fmt.listed(labels) or format_message("labels.unnamed_features")

    def describe_positivity_violated(self, share: float, rows: int, kinds: Sequence[str]) -> str:
        if len(kinds) > MAX_EXCLUDED_GROUPS:
            kinds = [*kinds[: MAX_EXCLUDED_GROUPS - 1], format_message("labels.other_excluded")]
        return self._format_finding(
            "positivity_violated",
            share=fmt.share(share),
            count=fmt.count(rows),
            groups=fmt.listed(kinds),
        )

    def describe_share_drifts(self, column: str, variant: str) -> str:
        return self._format_finding(
            f"share_drifts.{variant}", column=self.results.words.label(column)
        )

    def _describe_column(self, key: str, column: str, share: float = 0.0, **values: object) -> str:
        """Format a finding about one `column` of the table, and maybe a `share` of its rows."""
        label = self.results.words.quoted(column)
        return self._format_finding(key, column=label, share=fmt.share(share, 1), **values)

    def describe_units_in_both_groups(self, column: str, share: float) -> str:
        return self._describe_column("units_in_both_groups", column, share)

    def describe_rows_per_unit_differ(
        self, column: str, group: str, treated: float, control: float
    ) -> str:
        decimals = 2 if abs(treated - control) > 0.05 else 4
        return self._describe_column(
            "rows_per_unit_differ.by_group",
            column,
            group=get_treatment_labels(self.results)[group],
            treated=fmt.fixed(treated, decimals),
            control=fmt.fixed(control, decimals),
        )

    def describe_rows_per_unit_differ__by_outcome(self, column: str) -> str:
        return self._describe_column("rows_per_unit_differ.by_outcome", column)

    def describe_repeated_rows(self, column: str) -> str:
        return self._describe_column("repeated_rows", column)

    def describe_outcome_mostly_blank(self, column: str, share: float) -> str:
        return self._describe_column("outcome_mostly_blank", column, share)

    def describe_differential_attrition(
        self,
        column: str,
        group: str,
        treated: float,
        control: float,
        bounds: Sequence[float] | None,
    ) -> str:
        decimals = 1 if abs(treated - control) > 0.002 else 3
        attrition = self._describe_column(
            "differential_attrition.rates",
            column,
            group=get_treatment_labels(self.results)[group],
            treated=fmt.share(treated, decimals),
            control=fmt.share(control, decimals),
        )
        if bounds is None:
            return attrition
        low, high = (fmt.fixed(100 * bound, 1, signed=True) for bound in bounds)
        bounded = self._format_finding("differential_attrition.bounds", low=low, high=high)
        return f"{attrition} {bounded}"

    def describe_outcome_coding_unclear(self, column: str) -> str:
        return self._describe_column("outcome_coding_unclear", column)

    def describe_outcome_is_summary(self, column: str, count: str) -> str:
        return self._describe_column(
            "outcome_is_summary", column, count=self.results.words.quoted(count)
        )

    def describe_weights_are_counts(self, column: str) -> str:
        return self._describe_column("weights_are_counts", column)

    def describe_control_group_mixed(self, column: str, share: float) -> str:
        return self._describe_column("control_group_mixed", column, share)

    def describe_feature_after_treatment(self, column: str, share: float) -> str:
        return self._describe_column("feature_after_treatment", column, share)

    def describe_sample_ratio_mismatch(self, treated: float, implied: float, p_value: float) -> str:
        return self._format_finding(
            "sample_ratio_mismatch",
            observed=fmt.share(treated, 2),
            implied=fmt.share(implied, 2),
            p_value=fmt.p_clause(p_value),
        )

    def describe_duplicates_dropped(self, column: str, count: int) -> str:
        label = self.results.words.quoted(column)
        return format_plural("findings.duplicates_dropped", count, column=label)

    def describe_totals_dropped(self, count: int) -> str:
        return format_plural("findings.totals_dropped", count, outcome=self.results.outcome.name)

    def describe_extreme_scores(self, column: str) -> str:
        return self._describe_column("extreme_scores", column)

    def describe_strata_too_thin(self, strata: str) -> str:
        return self._format_finding("strata_too_thin", strata=strata)

    def describe_assignment_follows_score(
        self, gap: float, is_declared: bool, has_features: bool
    ) -> str:
        reference = "declared" if is_declared else "features" if has_features else "random"
        sentence = self._format_finding(
            f"assignment_follows_score.{'high' if gap > 0 else 'low'}.{reference}",
            auc=min(0.5 + abs(gap), 1),
        )
        return fmt.opening(sentence)

    describe_imbalance_remains__score = describe_assignment_follows_score

    def describe_propensity_contradicted__share(self, treated: float, implied: float) -> str:
        return self._format_finding(
            "propensity_contradicted.share",
            observed=fmt.share(treated, 1),
            implied=fmt.share(implied, 1),
        )

    def describe_propensity_contradicted__slope(self, slope: float) -> str:
        return self._format_finding("propensity_contradicted.slope", slope=fmt.fixed(slope, 1))

    def describe_propensity_contradicted__features(self, names: Sequence[str], varies: bool) -> str:
        return self._format_finding(
            f"propensity_contradicted.{'varying' if varies else 'constant'}",
            features=self._join_features(names),
        )

    def describe_evaluated_on_training_rows(self, share: float) -> str:
        return self._format_finding("evaluated_on_training_rows", share=fmt.share(share))

    def describe_feature_reveals_treatment(self, name: str) -> str:
        return self._format_finding(
            "feature_reveals_treatment", feature=self.results.words.label(name)
        )

    def describe_feature_reveals_outcome(self, name: str) -> str:
        return self._format_finding(
            "feature_reveals_outcome", feature=self.results.words.label(name)
        )

    def describe_not_randomized(self, carriers: Sequence[str], effects: Sequence[Estimate]) -> str:
        features, unit = self._join_features(carriers), self.results.outcome.unit
        sentences = [self._format_finding("not_randomized.association", features=features)]
        if carriers and effects:
            sentences.append(
                format_plural(
                    "findings.not_randomized.adjustment",
                    len(carriers),
                    unadjusted=unit.value(effects[0]),
                    adjusted=unit.full(effects[1]),
                )
            )
        if carriers:
            sentences.append(
                format_plural("findings.not_randomized.timing", len(carriers), features=features)
            )
        return " ".join(sentences)

    def describe_scores_look_fitted__or_shrunken(self, slope: Estimate) -> str:
        return self._format_finding(
            "scores_look_fitted__or_shrunken", slope=fmt.PLAIN.value(slope, signed=False)
        )

    def describe_scores_look_fitted(self, slope: Estimate) -> str:
        return self._format_finding(
            "scores_look_fitted", slope=fmt.PLAIN.value(slope, signed=False)
        )

    def describe_repeated_ids(self, column: str) -> str:
        return self._format_finding("repeated_ids", column=column)

    def describe_effect_unsettled(self, widening: float) -> str:
        return self._format_finding("effect_unsettled", factor=fmt.fixed(widening, 1))

    def describe_imbalance_remains(self, names: Sequence[str]) -> str:
        return self._format_finding("imbalance_remains", features=self._join_features(names))

    def describe_too_few_events(
        self, treated: int, control: int, detectable: float, needed: str
    ) -> str:
        unit = self.results.outcome.unit
        return self._format_finding(
            "too_few_events",
            treated_count=treated,
            control_count=control,
            detectable_effect=unit.with_suffix(unit.plain(detectable, signed=False)),
        )

    def describe_guardrail_harmed(self, guardrail: OtherOutcome, effect: OtherEffect) -> str:
        return self._describe_guardrail_rise("treatment", guardrail, effect.ate)

    def describe_guardrail_harmed__rule(self, guardrail: OtherOutcome) -> str:
        return self._describe_guardrail_rise("rule", guardrail, guardrail.under_rule)

    def _describe_guardrail_rise(self, cause: str, guardrail: OtherOutcome, rise: object) -> str:
        assert isinstance(rise, Estimate)
        outcome = get_secondary_outcome(self.results, guardrail)
        return self._format_finding(
            f"guardrail_harmed.{cause}",
            guardrail_mean=outcome.mean_name,
            change=outcome.unit.phrase(rise, signed=False),
        )

    def describe_weights_uneven(self, effective: float, rows: int) -> str:
        return self._format_finding(
            "weights_uneven",
            group_rows=self.results.words.count(rows),
            effective_count=fmt.count(effective),
        )

    def describe_breakdown_follows_treatment(self, column: str) -> str:
        return self._format_finding(
            "breakdown_follows_treatment", column=self.results.words.label(column)
        )

    def describe_model_decayed(self, was: float, now: Estimate) -> str:
        unit = self.results.outcome.unit
        return self._format_finding(
            "model_decayed", previous=unit.beside(was, now), current=unit.phrase(now)
        )

    def describe_scores_drifted(self, distance: float, medians: tuple[float, float]) -> str:
        previous, current = map(self.results.outcome.unit.plain, medians)
        return self._format_finding(
            "scores_drifted", distance=fmt.fixed(distance, 1), previous=previous, current=current
        )

    def describe_ranking_not_shown(self, ranking: str) -> str:
        variant = "tested" if ranking in ("unclear", "negative") else "untested"
        return self._format_finding(f"ranking_not_shown.{variant}")

    def describe_few_clusters(self, clusters: int) -> str:
        return self._format_finding("few_clusters", cluster_count=clusters)

    def describe_ranking_reversed(self, p_value: float) -> str:
        return self._format_finding("ranking_reversed", p_value=fmt.p_clause(p_value))

    def describe_miscalibrated(self, calibration: Calibration) -> str:
        unit, sign = self.results.outcome.unit, self.results.outcome.sign
        slope_error, slope = "slope_ok", ""
        if calibration.slope_is_off and calibration.slope:
            slope_error = "understated" if calibration.slope.value > 1 else "overstated"
            slope = fmt.PLAIN.value(calibration.slope, signed=False)
        return self._format_finding(
            f"miscalibrated.{'mean_off' if calibration.mean_is_off else 'mean_ok'}.{slope_error}",
            predicted=unit.with_suffix(unit.plain(sign * calibration.mean_predicted)),
            observed=unit.value(calibration.mean_observed.scale(sign)),
            slope=slope,
        )

    def describe_treatment_harms(self) -> str:
        direction = "raises" if self.results.outcome.lower_is_better else "lowers"
        return self._format_finding(f"treatment_harms.{direction}")

    def describe_segment_harmed(self, segment: Segment, given: float | None) -> str:
        """`given` is the fraction of `segment` that the recommended policy treats, if known."""
        outcome = self.results.outcome
        harm = self._format_finding(
            f"segment_harmed.{'raises' if outcome.lower_is_better else 'lowers'}",
            segment=segment.description,
            share=fmt.share(segment.share),
            change=outcome.unit.phrase(segment.observed.scale(-1), signed=False),
        )
        if given is None:
            return harm
        exposure = self._format_finding(
            f"segment_harmed.{'avoided' if given < 0.005 else 'treated'}", share=fmt.share(given)
        )
        return f"{harm} {exposure}"

    def describe_skewed_outcome(self, share: float) -> str:
        return self._format_finding("skewed_outcome", share=fmt.share(share))

    def describe_rows_dropped(self, rows: int, by_group: Mapping[str, int]) -> str:
        groups = [
            self._format_finding("rows_dropped.group", count=row_count, group=label)
            for label, row_count in by_group.items()
        ]
        if unknown_count := rows - sum(by_group.values()):
            groups.append(self._format_finding("rows_dropped.unknown_group", count=unknown_count))
        return self._format_finding(
            "rows_dropped.total",
            dropped_rows=self.results.words.count(rows),
            groups=fmt.listed(groups, 12),
        )

    def describe_features_by_position(self, model: str, order: Sequence[str]) -> str:
        return self._format_finding("features_by_position", model=model, order=fmt.quoted(order))

    def describe_randomization_doubted(self, p_value: float) -> str:
        return self._format_finding("randomization_doubted", p_value=fmt.p_clause(p_value))

    def describe_rare_outcome(self, rate: float) -> str:
        return fmt.opening(self._format_finding("rare_outcome", rate=fmt.share(rate, 1)))

    def describe_constant_prediction(self) -> str:
        return self._format_finding("constant_prediction")

    def describe_amounts_rounded(self, columns: Sequence[str]) -> str:
        labels = list(map(self.results.words.quoted, columns))
        return self._format_finding("amounts_rounded", columns=fmt.listed(labels))

    def describe_propensities_clipped(self, rows: int) -> str:
        return self._format_finding(
            "propensities_clipped", clipped_rows=self.results.words.count(rows)
        )

    def describe_randomization_unchecked(self) -> str:
        return self._format_finding("randomization_unchecked")
