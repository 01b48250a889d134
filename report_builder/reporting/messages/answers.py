"""The four saved answers: on the effect, the ranking, the data and the policy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from ... import formatting as fmt
from ...diagnostics.common import TOO_FEW_ROWS
from ...inference.power import ExperimentDesign
from ...results.common import Skipped
from ...results.estimates import Estimate
from ...results.performance import Direction, WithheldReason
from ...results.report import Answer, Results, Status, TreatmentResult
from .catalog import format_message
from .labels import join_labels
from .policy.policy_descriptions import NOT_ASSESSED
from .policy.recommendation import build_policy_answer
from .section_summaries import summarize_att
from .selection import get_finding_ids, group_by_verdict
from .skip_reasons import resolve_skip_reasons
from .trust import build_trust_answer

MAX_DETAILED_TREATMENTS = 3  # with more, only the largest effect gets its own sentence
MAX_LISTED_TREATMENTS = 4

type Treatments = Sequence[TreatmentResult]


def build_answers(results: Results) -> tuple[Answer, ...]:
    """Return the answers to the four questions of the first screen."""
    trust = build_trust_answer(results)
    policy = _limit_confidence(build_policy_answer(results), trust.status)
    return _build_effect_answer(results), _build_ranking_answer(results), trust, policy


def _limit_confidence(answer: Answer, trust_status: Status) -> Answer:
    """Lower the status of `answer` to `trust_status` if it is more confident, and say why."""
    is_overconfident = answer.status == "good" or (answer.status, trust_status) == (
        "caution",
        "bad",
    )
    if not is_overconfident or trust_status == "good":
        return answer
    caveat = format_message(f"answers.caveat.{trust_status}")
    return replace(answer, status=trust_status, sentences=(*answer.sentences, caveat))


def _build_positive_verdict(
    results: Results, positive: Treatments, tested_count: int, has_caveat: bool
) -> tuple[Status, str]:
    """Return the status and the text of a "yes" for the `positive` ones of the tested treatments.

    The text says so if it holds only in the overlap region, or assumes no hidden confounding.
    """
    if len(positive) == tested_count:
        extent = "only" if tested_count == 1 else "both" if tested_count == 2 else "all"
    else:
        extent = "single" if len(positive) == 1 else "some"
    verdict = format_message(
        f"answers.yes.{extent}",
        treatment=positive[0].label,
        count=len(positive),
        total=tested_count,
    )
    finding_ids = get_finding_ids(results)
    is_restricted = any(
        not (treatment.is_withheld or isinstance(treatment.overlap, Skipped))
        for treatment in results.treatments
    )
    scope = "comparable" if is_restricted else "all"
    design = "observational" if "not_randomized" in finding_ids else "randomized"
    is_doubtful = has_caveat or finding_ids & {"not_randomized", "feature_reveals_treatment"}
    return "caution" if is_doubtful else "good", format_message(
        f"answers.qualified.{scope}.{design}", verdict=verdict, rows=results.words.rows
    )


def _build_effect_answer(results: Results) -> Answer:
    treatments = results.treatments
    groups = group_by_verdict(treatments, lambda treatment: treatment.verdict.effect)
    positive, negative = groups["positive"], groups["negative"]
    status: Status = "unknown"
    verdict = format_message("answers.unclear")
    if positive:
        status, verdict = _build_positive_verdict(
            results, positive, len(treatments), bool(negative)
        )
    elif negative:
        extent = "all" if len(negative) == len(treatments) else "some"
        status = "bad"
        verdict = format_message(f"answers.effect.harm.{extent if treatments[1:] else 'only'}")

    if len(treatments) <= MAX_DETAILED_TREATMENTS:
        sentences = [_describe_effect(results, treatment) for treatment in treatments]
    else:
        ranked = sorted(positive, key=lambda treatment: -abs(treatment.ate_value))
        groups["positive"] = ranked[1:]
        sentences = [_describe_effect(results, treatment) for treatment in ranked[:1]] + [
            format_message(
                f"answers.effect.others.{direction}",
                treatments=join_labels(groups[direction], MAX_LISTED_TREATMENTS),
            )
            for direction in ("positive", "negative", "unclear", "withheld")
            if groups[direction]
        ]
    if not (positive or negative) and (
        sample := describe_required_sample(results, groups["unclear"])
    ):
        sentences.append(format_message("answers.effect.required_sample", sample=sample))
    return Answer(format_message("answers.effect.question"), status, verdict, tuple(sentences))


def describe_required_sample(results: Results, treatments: Treatments) -> str | None:
    """Return the sample size that would detect the estimated effect of one of `treatments`.

    An estimate within one standard error of zero is too noisy to plan on, and is ignored.
    Returns None if no estimate is usable, or if the sample is already about large enough.
    """
    row_counts = {
        treatment.label: row_count
        for treatment in treatments
        if isinstance(ate := treatment.headline.ate, Estimate)
        and abs(ate.value) > ate.se > 0
        and (
            row_count := ExperimentDesign.from_results(results, treatment, ate).find_row_count(
                ate.value
            )
        )
    }
    label = min(row_counts, key=row_counts.__getitem__, default=None)
    if label is None or row_counts[label] < 1.2 * results.n_rows:
        return None
    return format_message(
        f"answers.sample.{'named' if len(results.treatments) > 1 else 'only'}",
        count=fmt.number(row_counts[label], 2),
        rows=results.words.rows,
        treatment=label,
    )


def _describe_effect(results: Results, treatment: TreatmentResult) -> str:
    ate, overlap, rows = treatment.headline.ate, treatment.overlap, results.words.rows
    if treatment.is_withheld or isinstance(ate, Skipped):
        return " ".join(_describe_withheld_effect(results, treatment))
    variant, change = _describe_change(results, ate, treatment.verdict.effect)
    mean = results.outcome.mean_name
    if isinstance(overlap, Skipped):
        return format_message(
            f"answers.effect.overall.{variant}",
            treatment=treatment.heading,
            mean=mean,
            change=change,
        )
    return format_message(
        f"answers.effect.comparable.{variant}",
        share=fmt.share(overlap.share),
        rows=rows,
        treatment=treatment.label,
        mean=mean,
        change=change,
    )


def _describe_withheld_effect(results: Results, treatment: TreatmentResult) -> Iterator[str]:
    """Yield why the ATE is withheld, then the ATT or the effect in the overlap region."""
    yield format_message(
        f"answers.effect.withheld.{treatment.verdict.obstacle or 'no overlap'}",
        treatment=treatment.label,
        rows=results.words.rows,
    )
    if isinstance(treatment.on_treated, Estimate):
        yield summarize_att(results, treatment)
    elif not isinstance(overlap := treatment.overlap, Skipped):
        variant, change = _describe_change(results, overlap.ate, overlap.effect)
        yield format_message(
            f"answers.effect.overlap.{variant}",
            comparable_rows=results.words.count(overlap.n_treated + overlap.n_control),
            mean=results.outcome.mean_name,
            change=change,
        )


def _describe_change(results: Results, ate: Estimate, verdict: Direction) -> tuple[str, str]:
    """Return the sentence variant for `ate`, and its amount: unsigned unless it is unclear."""
    unit = results.outcome.unit
    if verdict == "unclear":
        return "unclear" if ate.covers_zero else "multiple_testing", unit.phrase(ate)
    size = unit.phrase(ate.scale(1 if ate.value > 0 else -1), signed=False)
    return "raises" if ate.value > 0 else "lowers", size


def _build_ranking_answer(results: Results) -> Answer:
    question = format_message("answers.ranking.question")
    tested = [item for item in results.treatments if item.verdict.ranking != "untested"]
    if not tested:
        auuc = results.treatments[0].empirical.auuc
        reason = (
            auuc if isinstance(auuc, Skipped) else resolve_skip_reasons(TOO_FEW_ROWS, results.words)
        )
        return Answer(question, "unknown", NOT_ASSESSED, (reason.skipped, reason.remedy))
    groups = group_by_verdict(tested, lambda treatment: treatment.verdict.ranking)
    positive, negative = groups["positive"], groups["negative"]
    positive.sort(key=lambda treatment: treatment.verdict.ranking_p_value or 0)
    scope = "named" if len(tested) > 1 else "only"
    sentences = [
        *(_describe_top_effect(results, treatment, scope) for treatment in positive[:2]),
        *_describe_ranking_groups(results, groups, scope),
        *_describe_rivals(results, tested),
    ]
    if results.assumes_no_leakage and len(groups["withheld"]) < len(tested):
        sentences.append(format_message("answers.ranking.assumed_unseen", rows=results.words.rows))
    status: Status = "bad" if negative else "unknown"
    verdict = format_message("answers.ranking.worse" if negative else "answers.unclear")
    if positive:
        has_leakage = any(treatment.verdict.obstacle == "seen rows" for treatment in tested)
        has_caveat = bool(negative) or has_leakage
        status, verdict = _build_positive_verdict(results, positive, len(tested), has_caveat)
    return Answer(question, status, verdict, tuple(sentences))


def _describe_top_effect(results: Results, treatment: TreatmentResult, scope: str) -> str:
    curves, outcome = treatment.headline.curves, results.outcome
    assert curves is not None
    return format_message(
        f"answers.ranking.top.{scope}",
        treatment=treatment.label,
        top_effect=outcome.unit.full(curves.top.scale(outcome.sign)),
        share=fmt.share(curves.level),
        rest_effect=outcome.unit.value(curves.rest.scale(outcome.sign)),
        p_value=fmt.p_clause(treatment.verdict.ranking_p_value or 0),
    )


def _describe_ranking_groups(
    results: Results, groups: dict[Direction, list[TreatmentResult]], scope: str
) -> Iterator[str]:
    """Yield one sentence for each set of treatments whose rankings share a verdict.

    `groups` holds the treatments by verdict. The first two positive ones are described elsewhere.
    """
    withheld = group_by_verdict(groups["withheld"], lambda treatment: treatment.verdict.obstacle)
    miscalibrated = [
        treatment
        for treatment in groups["positive"]
        if not isinstance(treatment.calibration, Skipped) and treatment.calibration.verdict == "off"
    ]
    treatments_by_variant = {
        "positive": groups["positive"][2:],
        "negative": groups["negative"],
        "unclear.several" if len(groups["unclear"]) > 1 else "unclear.single": groups["unclear"],
        **{f"withheld.{reason}": withheld[reason] for reason in get_args(WithheldReason)},
        f"miscalibrated.{scope}": miscalibrated,
    }
    for variant, treatments in treatments_by_variant.items():
        if treatments:
            yield format_message(
                f"answers.ranking.group.{variant}",
                treatments=join_labels(treatments, MAX_LISTED_TREATMENTS),
                p_value=fmt.p_clause(treatments[0].verdict.ranking_p_value or 0),
                rows=results.words.rows,
            )


def _describe_rivals(results: Results, treatments: Treatments) -> Iterator[str]:
    rivals = [rival for treatment in treatments for rival in treatment.rivals]
    for winner in ("rival", "model"):
        if names := dict.fromkeys(rival.name for rival in rivals if rival.winner == winner):
            labels = fmt.listed(list(map(results.words.quoted, names)), 3)
            yield format_message(f"answers.ranking.winner.{winner}", rivals=labels)
