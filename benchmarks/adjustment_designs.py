"""The designs of the adjustment benchmark: confounded data, and clean randomized trials.

Unless a docstring says otherwise, the true effect is `EFFECT` and the noise is standard normal.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from . import hard_designs
from .hard_designs import Experiment, create_experiment, encode_as_label, sample_bernoulli

EFFECT = 0.5


def draw_features(rng, row_count: int, feature_count: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(row_count, feature_count))).add_prefix("x")


def assign_and_observe(rng, table, log_odds, baseline, effect=EFFECT, **options) -> Experiment:
    treated = sample_bernoulli(rng, expit(np.broadcast_to(log_odds, len(table))))
    outcome = baseline + treated * effect + rng.normal(size=len(table))
    return create_experiment(rng, table, treated, outcome, effect, **options)


def generate_linear(
    rng, row_count=4_000, feature_count=5, strength=0.8, intercept=0.0
) -> Experiment:
    """Every feature confounds equally. `strength` is the standard deviation of the log odds."""
    table = draw_features(rng, row_count, feature_count)
    index = table.sum(axis=1) / np.sqrt(feature_count)
    return assign_and_observe(rng, table, intercept + strength * index, index)


def generate_weak_overlap(rng, row_count=4_000) -> Experiment:
    """Propensities reach 0.1% and 99.9%, and the effect is largest where they are moderate."""
    table = draw_features(rng, row_count, 4)
    effect = EFFECT + 0.25 * (1 - table.x0**2)
    return assign_and_observe(rng, table, 2.5 * table.x0, table.x0 + table.x1, effect)


def generate_crossed_labels(rng, row_count=10_000, level_counts=(20, 12)) -> Experiment:
    """Two categorical features confound through their main effects and their interaction."""
    left, right = (rng.integers(0, count, row_count) for count in level_counts)
    by_cell = 0.6 * rng.normal(size=level_counts) + 0.5 * rng.normal(size=level_counts[1])
    by_cell += 0.5 * rng.normal(size=(level_counts[0], 1))
    table = draw_features(rng, row_count, 2)
    table["region"], table["category"] = encode_as_label(left), encode_as_label(right)
    confounder = by_cell[left, right]
    return assign_and_observe(rng, table, 0.8 * confounder, confounder + 0.5 * table.x0)


def generate_store_slopes(rng, row_count=10_000, store_count=40) -> Experiment:
    """Each store has its own intercept and slope, in the propensity and in the outcome."""
    table, store = draw_features(rng, row_count, 3), rng.integers(0, store_count, row_count)
    intercepts, slopes = 0.5 * rng.normal(size=(2, store_count))
    confounder = intercepts[store] + (0.5 + slopes[store]) * table.x0
    table["store"] = encode_as_label(store)
    return assign_and_observe(rng, table, 0.8 * confounder, confounder)


def generate_tiny_stores(rng, row_count=2_000, rows_per_store=3) -> Experiment:
    """Stores differ much in outcome, and slightly in propensity."""
    store = rng.integers(0, row_count // rows_per_store, row_count)
    level = rng.normal(size=row_count)[store]
    table = draw_features(rng, row_count, 1).assign(store=encode_as_label(store))
    return assign_and_observe(rng, table, -0.35 * level, 2 * level)


def generate_skewed_feature(rng, row_count=10_000, sigma=1.3, strength=0.0) -> Experiment:
    """The outcome is linear in a log-normal feature, whose logarithm may confound."""
    table = draw_features(rng, row_count, 2)
    log_spend = rng.normal(size=row_count)
    table["prior_spend"] = np.exp(3 + sigma * log_spend)
    return assign_and_observe(rng, table, strength * log_spend, 0.08 * table.prior_spend)


def generate_corrupt_feature(rng, value, fraction, strength, row_count=5_000) -> Experiment:
    """A random `fraction` of the confounder is replaced by `value`, and then does not confound."""
    table, is_corrupt = draw_features(rng, row_count, 3), rng.random(row_count) < fraction
    confounder = table.x0 * ~is_corrupt
    table.loc[is_corrupt, "x0"] = value
    return assign_and_observe(rng, table, strength * confounder, 2 * confounder + table.x1)


def generate_acic(rng, surface_seed: int, row_count=4_000, is_randomized=False) -> Experiment:
    """Random surfaces of polynomials, steps and interactions, after Dorie et al. (2019).

    `surface_seed` fixes the surfaces. Five of their eight terms are shared, and so confound.
    """
    table, surface_rng = draw_features(rng, row_count, 10), np.random.default_rng(surface_seed)
    table["x1"], table["x2"] = np.exp(table.x1 / 2), 1.0 * (table.x2 > 0.5)
    table["x3"] = rng.poisson(2, row_count)
    x = ((table - table.mean()) / table.std()).to_numpy().T
    transforms = (
        lambda left, right: left,
        lambda left, right: left.clip(-3, 3) ** 2,
        lambda left, right: 1.0 * (left > 0.6),
        lambda left, right: left * right,
        lambda left, right: 1.0 * (left > 0) * (right < 0.5),
        lambda left, right: np.sin(2 * left),
    )
    terms = np.array(
        [
            transforms[surface_rng.integers(len(transforms))](*x[surface_rng.permutation(10)[:2]])
            for _ in range(11)
        ]
    )
    terms = (terms - terms.mean(axis=1, keepdims=True)) / terms.std(axis=1, keepdims=True)
    weights = surface_rng.uniform(0.5, 1, 11) * surface_rng.choice([-1, 1], 11)
    log_odds = (0.4 * weights[:8] @ terms[:8]).clip(-2.5, 2.5) * (not is_randomized)
    baseline = 0.7 * weights[3:] @ terms[3:]
    return assign_and_observe(rng, table, log_odds, baseline, EFFECT + 0.3 * terms[5])


def generate_households(rng, count=2_500, repeat_fraction=0.15, digits=0, **options) -> Experiment:
    """Households are randomized. Some have two rows, which share an income and some noise."""
    household = np.repeat(np.arange(count), 1 + (rng.random(count) < repeat_fraction))
    table = draw_features(rng, len(household), 1)
    table["income"] = rng.lognormal(10, 0.5, count).round(digits)[household]
    treated = (rng.random(count) < 0.5)[household]
    noise = 0.5 * rng.normal(size=count)[household] + 0.85 * rng.normal(size=len(household))
    outcome = 0.3 * table.x0 + EFFECT * treated + noise
    return create_experiment(rng, table, treated, outcome, EFFECT, **options)


def generate_duplicated_rows(rng, fraction=0.02) -> Experiment:
    """A trial in which a join repeated a random `fraction` of the rows."""
    trial = generate_linear(rng, strength=0.0)
    frame = pd.concat([trial.frame, trial.frame.sample(frac=fraction, random_state=rng)])
    return Experiment(frame.reset_index(drop=True), trial.options, trial.effect)


def generate_threshold_jump(rng, row_count=150_000) -> Experiment:
    """The propensity and the outcome jump at a threshold that lies inside a bin of the trees."""
    table = pd.DataFrame({"x": rng.random(row_count)})
    is_above = table.x > 0.502
    return assign_and_observe(rng, table, 2.8 * (is_above - 0.5), 40 * is_above)


def generate_waves(rng, row_count=6_000) -> Experiment:
    """The confounder is a product of waves, which the models learn slowly."""
    table = draw_features(rng, row_count, 3)
    pattern = np.sin(4 * table.x0) * np.sin(4 * table.x1)
    return assign_and_observe(rng, table, table.x1 + 2 * pattern, 10 * pattern)


def generate_forced_segment(rng, query: str, row_count=8_000) -> Experiment:
    """A trial, except that the rows that match `query` are treated, and have higher outcomes."""
    table = draw_features(rng, row_count, 3)
    is_forced = table.eval(query)
    return assign_and_observe(rng, table, 50 * is_forced, table.x2 + 10 * is_forced)


def generate_rich_stores(rng, row_count=10_000, store_count=300) -> Experiment:
    """Stores confound, and differ in a feature that has the opposite effect within a store."""
    table, store = draw_features(rng, row_count, 2), rng.integers(0, store_count, row_count)
    level = rng.normal(size=store_count)[store]
    table["x0"] += level
    table["store"] = encode_as_label(store)
    return assign_and_observe(rng, table, 0.8 * level - 0.4 * table.x0, 2 * level - table.x0)


def generate_id_blocks(rng, row_count=40_000, block_count=130) -> Experiment:
    """Blocks of consecutive numbers differ in propensity and in outcome."""
    table = pd.DataFrame({"number": rng.random(row_count)})
    level = rng.normal(size=block_count)[(table.number * block_count).astype(int)]
    return assign_and_observe(rng, table, 0.6 * level, level)


type Generator = Callable[[np.random.Generator], Experiment]


def bind_hard_design(name: str, **sizes: int) -> Generator:
    return partial(hard_designs.DESIGNS[name][0], **sizes)


CONFOUNDED_DESIGNS: dict[str, Generator] = {
    "linear": generate_linear,
    "many_weak": partial(generate_linear, feature_count=60),
    "weak_overlap": generate_weak_overlap,
    "crossed_labels": generate_crossed_labels,
    "store_slopes": generate_store_slopes,
    "tiny_stores": generate_tiny_stores,
    "skewed_confounder": partial(generate_skewed_feature, row_count=5_000, strength=0.6),
    "sentinel_confounder": partial(generate_corrupt_feature, value=1e6, fraction=0.003, strength=1),
    "kang_schafer": bind_hard_design("kang_schafer"),
    "nie_wager_A": bind_hard_design("nie_wager_A"),
    "nie_wager_C": bind_hard_design("nie_wager_C"),
    "stores": bind_hard_design("stores", row_count=10_000, count=100),
    "schools_as_clusters": bind_hard_design("schools_as_clusters", row_count=6_000),
    "postcodes": bind_hard_design("postcodes", row_count=10_000, count=1_000),
    "past_rules": bind_hard_design("past_rules", row_count=8_000),
    "large_offset": bind_hard_design("large_offset", row_count=4_000),
    "uneven_estimated": bind_hard_design("uneven_estimated", row_count=8_000),
    **{f"acic_{seed}": partial(generate_acic, surface_seed=seed) for seed in (1, 2, 3)},
}
CLEAN_DESIGNS: dict[str, Generator] = {
    "trial": bind_hard_design("clean_trial", row_count=5_000),
    "small_trial": partial(generate_linear, row_count=300, strength=0.0),
    "households": generate_households,
    "households_declared": partial(generate_households, propensity=0.5),
    "duplicated_rows": generate_duplicated_rows,
    "skewed_pre_period": generate_skewed_feature,
    "sentinel_trial": partial(generate_corrupt_feature, value=-999, fraction=0.002, strength=0),
    "nie_wager_B": bind_hard_design("nie_wager_B"),
}
# These are for the final measurement only. Do not tune on them.
HELD_OUT_CONFOUNDED_DESIGNS: dict[str, Generator] = {
    "rare_treatment": partial(generate_linear, row_count=8_000, intercept=-2.5),
    "small_crossed_labels": partial(generate_crossed_labels, row_count=5_000, level_counts=(6, 9)),
    "few_store_slopes": partial(generate_store_slopes, row_count=4_000, store_count=12),
    "missing_confounder": partial(generate_corrupt_feature, value=np.nan, fraction=0.3, strength=1),
    "nie_wager_D": bind_hard_design("nie_wager_D"),
    "daily_sends": bind_hard_design("daily_sends", row_count=10_000, count=90),
    "stores_and_shifts": bind_hard_design("stores_and_shifts", row_count=10_000),
    **{f"acic_{seed}": partial(generate_acic, surface_seed=seed) for seed in (4, 5, 6)},
}
HELD_OUT_CLEAN_DESIGNS: dict[str, Generator] = {
    "trial_90_10": bind_hard_design("clean_trial", row_count=5_000, treated_fraction=0.9),
    "couples": partial(generate_households, count=1_500, repeat_fraction=0.8, digits=2),
    "very_skewed_pre_period": partial(generate_skewed_feature, row_count=4_000, sigma=1.8),
    "acic_trial": partial(generate_acic, surface_seed=7, is_randomized=True),
}
# Each of these stresses one mechanism. Only the ablation uses them.
STRESS_DESIGNS: dict[str, Generator] = {
    "threshold_jump": generate_threshold_jump,
    "waves": generate_waves,
    "forced_range": partial(generate_forced_segment, query="0.5 < x0 < 0.53"),
    "forced_corner": partial(generate_forced_segment, query="x0 > 0.8 and x1 > 0.8"),
    "forced_oblique": partial(generate_forced_segment, query="x0 + x1 > 1.8"),
    "separated": partial(generate_linear, strength=8.0),
    "rich_stores": generate_rich_stores,
    "local_days": bind_hard_design("local_days", row_count=9_000),
    "id_blocks": generate_id_blocks,
    "large_waves": partial(generate_waves, row_count=200_000),
}
