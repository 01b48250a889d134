"""Effect heterogeneity: tree segments, effects along top features, and a profile of extremes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..aggregation.binning import Ranking
from ..aggregation.plan import AggregationPlan
from ..arrays import MIN_ROW_COUNT, Ints, Mask, round_significant
from ..estimands.aggregates import Binning, ScoreAggregate
from ..nuisance.learning.trees import Tree, merge_rules, standardize_values
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import TreatmentControlView
from ..privacy.disclosure import DisclosureControl
from ..privacy.partitions import merge_bins
from ..privacy.rounding import round_inference
from ..results.common import Skipped
from ..results.importance import Importance
from ..results.regions import Rule
from ..results.segments import FeatureEffect, Segment, Segments
from ..results.terminology import Terminology
from .common import TOO_FEW_ROWS
from .findings import FindingData, make_finding
from .importance import MAX_SURROGATE_VALUES
from .inputs.experiment import Experiment, Treatment
from .inputs.samples import Samples
from .performance.evaluation import request_score_sums
from .subsets.descriptions import describe_condition, describe_rule
from .subsets.profiles import build_profile, plan_traits
from .subsets.splitting import assign_groups, make_value_rules

MAX_SEGMENTS = 5
MAX_TREE_ROWS = 8_000
TOP_FEATURE_COUNT = 3
EXTREME_DECILE_COUNT = 2


@dataclass(frozen=True)
class SegmentsWithRows:
    """The saved segments, and their row indices in the sample by description."""

    result: Segments | Skipped
    sample_rows: Mapping[str, Ints] = field(default_factory=dict)


def plan_segments(
    plan: AggregationPlan,
    experiment: Experiment,
    samples: Samples,
    treatment: Treatment,
    column: str,
    importance: Importance,
    words: Terminology,
    seed: int,
) -> Callable[[DisclosureControl], SegmentsWithRows]:
    """Fit segments to the score `column` on the sample, and request their effects on all rows."""
    sample = samples.main.scored
    pair = sample.get_overlap_view(treatment.index)
    mask, weights = samples.main.select_evaluation_rows(pair)
    max_rows = min(MAX_TREE_ROWS, MAX_SURROGATE_VALUES // len(experiment.features))
    subsample = np.random.default_rng(seed).permutation(len(weights))[:max_rows]
    rows = np.flatnonzero(mask)[subsample]
    features, scores = pair.features[rows], pair.get_numbers(column)[rows]
    if len(rows) < 4 * MIN_ROW_COUNT or np.ptp(scores) == 0:
        return lambda _: SegmentsWithRows(TOO_FEW_ROWS)
    tree = Tree.fit(
        features,
        standardize_values(scores, scores),
        weights[subsample],
        seed,
        max_depth=3,
        max_leaf_nodes=MAX_SEGMENTS,
        min_samples_leaf=max(2 * MIN_ROW_COUNT, len(rows) // 20),
        min_impurity_decrease=0.005,
    )
    plan_rules = partial(_plan_segmentation, plan, experiment, sample, treatment, column)
    build_leaves = plan_rules(
        tree.extract_rules(features), lambda rule: describe_rule(rule, features, words)
    )
    feature_builders = {
        feature.name: plan_rules(
            sorted(
                make_value_rules(feature.name, features, MAX_SEGMENTS, MAX_SEGMENTS),
                key=_get_category_sort_key,
            ),
            lambda rule: describe_condition(rule[0], features) if rule else "all",
        )
        for feature in importance.features[:TOP_FEATURE_COUNT]
        if feature.gini >= 0.02
    }
    ranking = samples.get_ranking(treatment, column)
    subset_of_cell = np.repeat(_assign_extreme_bins(ranking), 2)
    get_traits = plan_traits(
        plan,
        sample,
        treatment,
        lambda pair: subset_of_cell.take(pair.assign_bin_cells(ranking, column)),
    )

    def build_result(disclosure: DisclosureControl) -> SegmentsWithRows:
        if not (leaves := build_leaves(disclosure)):
            return SegmentsWithRows(TOO_FEW_ROWS)
        by_feature = (
            FeatureEffect(name, tuple(build(disclosure)))
            for name, build in feature_builders.items()
        )
        result = Segments(
            tuple(sorted(leaves, key=lambda segment: -segment.predicted)),
            tuple(effect for effect in by_feature if len(effect.segments) > 1),
            build_profile(get_traits(), words),
        )
        return SegmentsWithRows(
            result, {segment.description: rows for segment, rows in leaves.items()}
        )

    return build_result


def _assign_extreme_bins(ranking: Ranking) -> Ints:
    """Return 0 for each bin in the top deciles, 1 in the bottom deciles, and otherwise 2."""
    deciles = ranking.bin_to_decile[:-1]
    is_top = deciles <= max(EXTREME_DECILE_COUNT - 1, deciles.min())
    is_bottom = deciles >= min(10 - EXTREME_DECILE_COUNT, deciles.max())
    return np.append(np.select([is_top, is_bottom], [0, 1], 2), 2)  # the last bin is not ranked


def _get_category_sort_key(rule: Rule) -> tuple[int, tuple[int, ...]]:
    return len(levels := rule[0].levels or ()), levels


def _plan_segmentation(
    plan: AggregationPlan,
    experiment: Experiment,
    sample: ScoredBatch,
    treatment: Treatment,
    column: str,
    rules: Sequence[Rule],
    describe: Callable[[Rule], str],
) -> Callable[[DisclosureControl], dict[Segment, Ints]]:
    """Request the effect and the mean of the score `column` for `rules` that partition the rows.

    Rule `i` has bin `i + 1`. Bin 0 holds the rows that are not evaluation rows. The returned
    function maps each segment to its row indices in `sample`.
    """

    def compute_cells(pair: TreatmentControlView) -> Ints:
        bins = assign_groups([(), *rules], pair.features)
        if pair.evaluation_mask is not None:
            bins *= pair.evaluation_mask
        return pair.assign_cells(bins).astype(np.intp)

    binning = Binning[TreatmentControlView](
        lambda pair: pair.get_or_compute(compute_cells, lambda: compute_cells(pair)), len(rules) + 1
    )
    aggregate = ScoreAggregate(
        plan, treatment.estimand, binning, treatment.se_inflation, experiment.zero_amount
    )
    get_score_sums = request_score_sums(plan, aggregate, column)

    def build_segments(disclosure: DisclosureControl) -> dict[Segment, Ints]:
        totals, score_sums = aggregate.totals, get_score_sums()
        if not totals[1:].sum_bins().has_both_groups(MIN_ROW_COUNT)[0]:
            return {}
        weights, pair = totals.weights.value, treatment.estimand.select_rows(sample)
        row_bins = binning.assign_cells(pair) // 2
        # Bins merge in descending score order, so that each prefix may be a cut of the ranking.
        order = sorted(
            (np.flatnonzero(weights[1:]) + 1).tolist(),
            key=lambda index: -score_sums[index] / weights[index],
        )
        merged = merge_bins(
            order,
            pair,
            row_bins,
            aggregate.moments,
            treatment.index,
            disclosure,
            counts_amounts=True,
        )
        grid, segments = experiment.make_amount_grid(aggregate), dict[Segment, Ints]()
        for bins, is_exact in sorted((sorted(group.indices), group.is_exact) for group in merged):
            [effect] = aggregate.infer(totals[bins].sum_bins().effect)
            weight = float(weights[bins].sum())
            if not is_exact:
                effect = round_inference(effect, grid.get_effect_step(weight))
            segment = Segment(
                ", or ".join(map(describe, merge_rules([rules[index - 1] for index in bins]))),
                int(totals.row_counts[bins].sum()),
                weight / float(weights[1:].sum()),
                round_significant(float(score_sums[bins].sum() / weight), 6),
                effect.to_estimate(),
                effect.to_estimate(len(merged) * len(experiment.treatments)).high < 0,
            )
            segments[segment] = np.arange(len(sample.batch))[pair.rows][np.isin(row_bins, bins)]
        return segments

    return build_segments


def collect_findings(
    segmented: SegmentsWithRows, treatment_name: str, is_assigned: Mask | None
) -> Iterator[FindingData]:
    """Report harmed segments. `is_assigned` marks the sampled rows that the policy treats."""
    segments = () if isinstance(segmented.result, Skipped) else segmented.result.segments
    for segment in segments:
        if segment.harmed and len(segments) > 1:
            rows = segmented.sample_rows[segment.description]
            fraction = None if is_assigned is None else float(is_assigned[rows].mean())
            yield make_finding("segment_harmed", treatment_name, segment=segment, given=fraction)
