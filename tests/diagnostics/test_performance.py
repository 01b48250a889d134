import dataclasses

import numpy as np
import oracle
import pandas as pd
import pytest
from experiments import (
    FEATURES,
    TWO_TREATMENT_EFFECTS,
    build_first_treatment,
    build_results,
    covers_value,
    make_experiment,
    make_two_treatment_experiment,
)
from scipy import stats

from report_builder import Skipped
from report_builder.data import profiling
from report_builder.data.batches import Clustering
from report_builder.data.fingerprints import Sketch
from report_builder.inference.moments import infer_mean

pytestmark = pytest.mark.quick
METRIC_NAMES = ("ate", "auuc", "qini", "net_uplift")


def make_edge_case(seed):
    """Return data and a level, with ties, a single group in the top ranks, and any ATE sign."""
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(40, 400))
    score = rng.normal(size=row_count).round(rng.choice([0, 1, 8]))
    w = rng.permutation(row_count) < row_count * rng.uniform(0.35, 0.65)
    if seed % 3 == 0:
        w[np.argsort(-score)[: row_count // 10]] = seed % 2
    y = rng.normal(size=row_count) + w * rng.choice([-1, 0, 1]) + w * score
    if seed % 4 == 0:
        y = (y > 0).astype(int)
    if seed % 4 == 1:
        y = y - np.where(w, y[w].mean(), y[~w].mean())
    return pd.DataFrame({"score": score, "w": w, "y": y}), float(rng.uniform(0.05, 0.95))


@pytest.mark.parametrize("seed", range(48))
def test_metrics_edge_cases_match_oracle(seed):
    data, level = make_edge_case(seed)
    empirical = build_first_treatment(data, level=level).empirical
    for name, expected in oracle.compute_metrics(data.score, data.w, data.y, level).items():
        assert getattr(empirical, name).value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_curve_points_match_oracle_with_minimum_spacing(seed):
    data, _ = make_edge_case(seed)
    curves = build_first_treatment(data).empirical.curves
    share, uplift, qini = oracle.compute_curve_points(
        data.score.values, data.w.values, data.y.values
    )
    assert curves.uplift.value == pytest.approx(np.interp(curves.shares, share, uplift), abs=1e-7)
    assert curves.qini.value == pytest.approx(np.interp(curves.shares, share, qini), abs=1e-7)
    assert np.diff([0, *curves.shares]).min() * len(data) > 9.99


def test_empirical_metrics_row_order_is_irrelevant():
    data = make_two_treatment_experiment(1_500).round({"score": 1})
    first, second = (
        build_results(frame, rival="b", **TWO_TREATMENT_EFFECTS)
        for frame in (data, data.sort_values("y"))
    )
    for left, right in [
        *zip(first.treatments, second.treatments, strict=True),
        (first.overall, second.overall),
    ]:
        for name in METRIC_NAMES:
            expected = dataclasses.astuple(getattr(right.empirical, name))
            assert dataclasses.astuple(getattr(left.empirical, name)) == pytest.approx(
                expected, abs=1e-9
            )


def test_constant_score_has_zero_auuc_and_skips_importance():
    results = build_results(make_experiment(600).assign(score=0.2), features=FEATURES)
    [treatment] = results.treatments
    assert treatment.empirical.auuc.value == treatment.adjusted.auuc.value == 0
    assert treatment.verdict.ranking == "unclear"
    assert "same effect" in treatment.importance.skipped
    assert "constant_prediction" in {finding.id for finding in results.findings}


def test_ate_se_large_offset_matches_welch():
    data = make_experiment(300, treated_fraction=0.8)
    treated, control = data.y[data.w == 1], data.y[data.w == 0]
    expected = np.hypot(stats.sem(treated), stats.sem(control))
    assert build_first_treatment(data.assign(y=data.y + 1e8)).empirical.ate.se == pytest.approx(
        expected, rel=1e-6
    )


def test_metric_errors_match_bootstrap():
    data, rng = make_experiment(800, slope=1.5), np.random.default_rng(0)
    data["score"] = data.score.round()
    draws = (data.iloc[rng.integers(0, 800, 800)] for _ in range(600))
    bootstrap_se = pd.DataFrame(
        oracle.compute_metrics(draw.score, draw.w == 1, draw.y) for draw in draws
    ).std()
    empirical = build_first_treatment(data).empirical
    for name in METRIC_NAMES:
        assert getattr(empirical, name).se == pytest.approx(bootstrap_se[name], rel=0.1)


def test_lower_is_better_negated_outcome_flips_only_ate():
    data = make_experiment(1_000)
    original = build_first_treatment(data, features=FEATURES)
    mirrored = build_first_treatment(
        data.assign(y=-data.y, score=-data.score), features=FEATURES, lower_is_better=True
    )
    for left, right in (
        (original.empirical, mirrored.empirical),
        (original.adjusted, mirrored.adjusted),
    ):
        assert right.ate.value == pytest.approx(-left.ate.value)
        assert right.curves.uplift.value == pytest.approx(left.curves.uplift.value)
        assert right.auuc.value == pytest.approx(left.auuc.value)
    assert mirrored.verdict.effect == "positive"


def test_ate_class_outcome_uses_positive_class_rate():
    data = make_experiment(900)
    data["status"] = pd.cut(data.y, [-np.inf, 0, 1, np.inf], labels=["lost", "open", "Won"])
    won = data.status == "Won"
    results = build_results(data, outcome="status", positive_class="won")
    assert results.outcome.is_class
    assert results.treatments[0].empirical.ate.value == pytest.approx(
        won[data.w == 1].mean() - won[data.w == 0].mean()
    )


def test_normalized_metrics_divide_by_absolute_ate():
    harmful = build_first_treatment(make_experiment(mean=-1)).empirical
    assert harmful.normalized.auuc == pytest.approx(harmful.auuc.value / -harmful.ate.value)
    assert harmful.normalized.qini == pytest.approx(harmful.qini.value / -harmful.ate.value)
    null_effect = build_first_treatment(make_experiment(mean=0)).empirical
    assert (
        null_effect.ate.covers_zero
        and isinstance(null_effect.normalized, Skipped)
        and null_effect.auuc.low > 0
    )


def test_overall_metrics_two_treatments_are_weighted_by_group_size():
    data = make_two_treatment_experiment(1_500)
    results = build_results(data, **TWO_TREATMENT_EFFECTS)
    sizes = [treatment.n_treated for treatment in results.treatments]
    for treatment, column in zip(
        results.treatments, TWO_TREATMENT_EFFECTS["effect"].values(), strict=True
    ):
        rows = data[data.w.isin([treatment.name, "control"])]
        assert treatment.empirical.qini.value == pytest.approx(
            oracle.compute_metrics(rows[column], rows.w != "control", rows.y)["qini"]
        )
    for name in METRIC_NAMES:
        values = [getattr(treatment.empirical, name).value for treatment in results.treatments]
        assert getattr(results.overall.empirical, name).value == pytest.approx(
            np.average(values, weights=sizes)
        )


def test_overall_se_shared_control_matches_formula():
    data = make_two_treatment_experiment()
    errors, counts = data.groupby("w").y.sem(), data.w.value_counts()
    weights = counts[["A", "B"]] / counts[["A", "B"]].sum()
    expected = np.sqrt(errors["control"] ** 2 + ((weights * errors[["A", "B"]]) ** 2).sum())
    assert build_results(data, **TWO_TREATMENT_EFFECTS).overall.empirical.ate.se == pytest.approx(
        expected, rel=1e-3
    )


@pytest.mark.parametrize("decimals", [0, 9])
def test_adjusted_metrics_declared_propensity_match_oracle(decimals):
    data = make_experiment(500, confounding=0.7).round({"score": decimals})
    dr_scores = oracle.compute_dr_scores(data.w.values == 1, data.y.values, data.chance.values)
    adjusted = build_first_treatment(data, propensity="chance").adjusted
    assert adjusted.ate.value == pytest.approx(dr_scores.mean(), abs=1e-9)
    assert adjusted.autoc.value == pytest.approx(
        oracle.compute_autoc(data.score.values, dr_scores), abs=1e-9
    )
    midrank = 1 - (data.score.rank() - 0.5) / len(data)
    assert adjusted.auuc.value == pytest.approx(np.mean(dr_scores * (0.5 - midrank)), abs=1e-9)


def test_declared_propensities_multiple_arms_become_pairwise():
    data = make_two_treatment_experiment(2_000)
    rows = data[data.w != "A"]
    dr_scores = oracle.compute_dr_scores(rows.w.values == "B", rows.y.values, 0.2 / (0.2 + 0.3))
    results = build_results(data, propensity={"A": 0.5, "B": 0.2}, **TWO_TREATMENT_EFFECTS)
    assert results.treatments[1].adjusted.ate.value == pytest.approx(dr_scores.mean(), abs=1e-9)


def test_adjusted_auuc_confounder_as_score_covers_zero():
    data = make_experiment(20_000, confounding=0.8, slope=0)
    data["y"] += data.b**2
    treatment = build_first_treatment(data.assign(score=data.b), features=FEATURES)
    assert treatment.empirical.auuc.low > 0 and not covers_value(treatment.empirical.ate, 0.5)
    assert covers_value(treatment.adjusted.ate, 0.5) and covers_value(treatment.adjusted.auuc, 0)
    assert treatment.verdict.ranking == "unclear"


def test_ate_se_clustered_matches_sandwich_formula():
    data = make_experiment(2_000).assign(school=np.arange(2_000) // 25)
    data["y"] += np.random.default_rng(1).normal(size=80)[data.school] * data.w
    groups = data.groupby("w").y
    influence = (data.y - groups.transform("mean")) / groups.transform("size") * (2 * data.w - 1)
    expected = np.sqrt((influence.groupby(data.school).sum() ** 2).sum() * 80 / 79)
    assert build_first_treatment(data, cluster="school").empirical.ate.se == pytest.approx(expected)


def test_auuc_se_pooled_clusters_is_preserved():
    data = make_experiment(10_000)
    doubled = pd.concat([data, data]).rename_axis("person").reset_index()
    clustered = build_first_treatment(doubled, cluster="person").empirical
    assert clustered.auuc.se == pytest.approx(
        build_first_treatment(data).empirical.auuc.se, rel=0.05
    )


def test_interval_minimum_pool_count_has_nominal_coverage():
    units, covered = Clustering.plan(Sketch.from_hashes(np.arange(1_024, dtype=np.uint64)), 50), []
    for seed in range(1_000):
        rng = np.random.default_rng(seed)
        cluster, hashes = (
            rng.integers(1_024, size=3_000),
            rng.integers(2**63, size=1_024, dtype=np.uint64),
        )
        outcome = rng.normal(size=1_024)[cluster] + rng.normal(size=3_000)
        pools = units.assign_units(hashes[cluster], 0)[0]
        covered.append(
            infer_mean(outcome, cluster % 2, pools, is_contrast=True).to_estimate().covers_zero
        )
    assert units.count == 128 and 0.93 < np.mean(covered) < 0.97


@pytest.mark.parametrize("shape", ["smooth", "half tied", "heavy tails", "sorted"])
def test_metrics_pooled_slices_match_exact_within_tolerance(shape, monkeypatch):
    data = make_experiment(400_000, treated_fraction=0.85)[["w", "y", "score"]]
    if shape == "half tied":
        data["score"] = data.score.clip(lower=0.4)
    if shape == "heavy tails":
        data["score"] = np.sinh(20 * data.score)
    if shape == "sorted":
        data = data.sort_values(["w", "score"])
    pooled = build_results(data)
    monkeypatch.setattr(profiling, "SAMPLE_ROWS", len(data))
    exact = build_results(data)
    assert pooled.method.is_pooled and not exact.method.is_pooled
    for name in (*METRIC_NAMES, "autoc"):
        left, right = (getattr(result.treatments[0].empirical, name) for result in (pooled, exact))
        assert abs(left.value - right.value) < 0.05 * right.se


def test_rivals_paired_comparison_identifies_winner():
    data = make_experiment(6_000)
    noise = np.random.default_rng(5).normal(size=len(data))
    data = data.assign(twin=data.score * 2, random=noise, noisy=data.score + noise)
    twin, random = build_first_treatment(data, rival=["twin", "random"]).rivals
    assert (twin.auuc_difference.value, twin.auuc_difference.se, twin.winner) == (0, 0, "unclear")
    assert random.winner == "model" and random.corrected.low < random.auuc_difference.low
    assert build_first_treatment(data, effect="noisy", rival="score").rivals[0].winner == "rival"


def test_report_without_effect_column_keeps_ate_and_randomization():
    results = build_results(make_experiment(), effect=None, features=FEATURES)
    [treatment] = results.treatments
    assert covers_value(treatment.adjusted.ate, 0.5) and not treatment.randomization.rejected
    assert "--effect" in treatment.empirical.auuc.remedy and isinstance(results.policy, Skipped)
