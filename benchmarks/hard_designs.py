"""Generators of business data with confounding, leakage or sparse outcomes.

Unless a docstring says otherwise, the true effect is zero and the score is noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

START_DATE = pd.Timestamp("2025-01-06")


@dataclass(frozen=True)
class Experiment:
    frame: pd.DataFrame
    options: dict
    effect: float  # the true ATE


def create_experiment(
    rng, table, treated, outcome, effect=0.0, score=None, **options
) -> Experiment:
    score = 0.02 * rng.random(len(table)) if score is None else score
    frame = table.assign(w=np.asarray(treated) * 1, y=np.asarray(outcome) * 1, score=score)
    roles = {"treatment": "w", "outcome": "y", "effect": "score", "features": list(table.columns)}
    return Experiment(frame, roles | options, float(np.mean(effect)))


def sample_bernoulli(rng, probability) -> np.ndarray:
    return rng.random(len(probability)) < np.asarray(probability)


def generate_customers(rng, row_count: int) -> pd.DataFrame:
    columns = {
        "recency": np.round(rng.exponential(6, row_count), 1),
        "spend": np.round(rng.lognormal(5, 0.9, row_count)),
        "orders": rng.poisson(3, row_count),
        "age": rng.integers(18, 80, row_count),
        "tenure": 10 * rng.random(row_count),
        "web": rng.integers(0, 2, row_count),
    }
    return pd.DataFrame(columns)


def encode_as_label(number: np.ndarray):
    return np.char.add("S", number.astype(str))


def encode_as_date(number: np.ndarray):
    return START_DATE + pd.to_timedelta(number, "D")


def encode_as_large_integer(number: np.ndarray):
    return 4_000_000_000 * (1 + number % 3) + number


def generate_strata(
    rng, row_count: int, count: int, encode=encode_as_label, **options
) -> Experiment:
    """Each of `count` strata has a propensity, which correlates with its purchase rate."""
    customers, demand = generate_customers(rng, row_count), rng.normal(size=count)
    treated_fraction = expit(0.6 * demand + 0.4 * rng.normal(size=count))
    stratum_index = rng.integers(0, count, row_count)
    purchased = sample_bernoulli(
        rng, expit(-2 + 0.5 * demand[stratum_index] - 0.05 * customers.recency)
    )
    customers["place"] = encode(stratum_index)
    return create_experiment(
        rng,
        customers,
        sample_bernoulli(rng, treated_fraction[stratum_index]),
        purchased,
        **options,
    )


def generate_stores_and_shifts(rng, row_count: int = 40_000) -> Experiment:
    """Store, hour, weekday and income are all confounders, and income varies by store."""
    store, minute = rng.integers(0, 300, row_count), rng.integers(0, 364 * 1_440, row_count)
    by_store, by_hour, by_weekday = (rng.normal(size=count) for count in (300, 24, 7))
    demand = by_store[store] + by_hour[minute // 60 % 24] + by_weekday[minute // 1_440 % 7]
    income = by_store[store] + rng.normal(size=row_count)
    table = pd.DataFrame(
        {
            "store": encode_as_label(store),
            "seen": START_DATE + pd.to_timedelta(minute, "m"),
            "income": income,
        }
    )
    treated = sample_bernoulli(rng, expit(0.4 * demand - 0.3 * income))
    return create_experiment(
        rng, table, treated, demand + 0.5 * income + rng.normal(size=row_count)
    )


def generate_local_days(rng, row_count: int = 30_000) -> Experiment:
    """The propensity varies by local day. Timestamps are Unix seconds, in UTC."""
    demand, day = rng.normal(size=120), rng.integers(0, 120, row_count)
    timestamps = (encode_as_date(day) - pd.Timestamp(0)).total_seconds() + 3_600 * (
        8 + 24 * rng.random(row_count)
    )
    treated, outcome = (
        sample_bernoulli(rng, expit(0.6 * demand[day])),
        demand[day] + rng.normal(size=row_count),
    )
    return create_experiment(rng, pd.DataFrame({"seen": timestamps.astype(int)}), treated, outcome)


def generate_single_confounder(rng, encode: Callable, row_count: int = 20_000) -> Experiment:
    """One confounder, which `encode` converts to a type or magnitude that may lose precision."""
    confounder = rng.normal(size=row_count)
    treated, outcome = (
        sample_bernoulli(rng, expit(0.7 * confounder)),
        2 * confounder + rng.normal(size=row_count),
    )
    return create_experiment(rng, pd.DataFrame({"x": encode(confounder)}), treated, outcome)


def generate_past_rules(rng, row_count: int) -> Experiment:
    """Three threshold rules raise the propensity from 0.2 to 0.8, and also the purchase rate."""
    customers = generate_customers(rng, row_count)
    targeted_mask = (customers.recency < 3) & (customers.spend > 200)
    targeted_mask |= (customers.orders >= 5) & (customers.web == 1) & (customers.age < 40)
    targeted_mask |= (customers.tenure > 8) & (customers.recency > 10)
    rate = expit(-2.2 + 1.5 * targeted_mask - 0.03 * customers.recency + 0.05 * customers.orders)
    table = customers.assign(**{f"noise{index}": rng.normal(size=row_count) for index in range(14)})
    treated, score = (
        sample_bernoulli(rng, 0.2 + 0.6 * targeted_mask),
        0.1 * rate * rng.lognormal(0, 0.3, row_count),
    )
    return create_experiment(rng, table, treated, sample_bernoulli(rng, rate), score=score)


def generate_always_treated(rng, row_count: int = 50_000, top_fraction: float = 0.03) -> Experiment:
    """A 50/50 test, except that the `top_fraction` by spend is treated and has twice the slope."""
    customers = generate_customers(rng, row_count)
    is_top = customers.spend > customers.spend.quantile(1 - top_fraction)
    outcome = 0.1 * customers.spend * (1 + is_top) + 20 * rng.normal(size=row_count)
    return create_experiment(rng, customers, sample_bernoulli(rng, 0.5 + is_top), outcome)


def generate_uneven_propensity(rng, declared: bool, row_count: int = 20_000) -> Experiment:
    """The propensity is 0.8 for a tenth of the rows and 0.2 otherwise. The effect is positive."""
    customers = generate_customers(rng, row_count)
    targeted_mask, effect = (
        (customers.recency < 2) & (customers.spend > 200),
        0.03 + 0.06 * customers.web,
    )
    treated = sample_bernoulli(rng, propensity := 0.2 + 0.6 * targeted_mask)
    purchased = sample_bernoulli(rng, 0.1 + 0.1 * targeted_mask + treated * effect)
    options = {
        "features": list(customers.columns),
        "propensity": "propensity" if declared else None,
    }
    score = effect + 0.005 * rng.normal(size=row_count)
    return create_experiment(
        rng, customers.assign(propensity=propensity), treated, purchased, effect, score, **options
    )


def generate_ramp_up(rng, row_count: int = 50_000, encode=encode_as_date) -> Experiment:
    """The propensity rises from 0.1 to 0.5 with the purchase rate. The date is not a feature."""
    customers, day = generate_customers(rng, row_count), rng.integers(0, 60, row_count)
    treated = sample_bernoulli(rng, np.array([0.1, 0.25, 0.5])[day // 20])
    purchased = sample_bernoulli(rng, expit(-2.5 + day / 80 - 0.03 * customers.recency))
    table = customers.assign(sent=encode(day))
    return create_experiment(rng, table, treated, purchased, features=list(customers.columns))


def generate_repeated_customers(rng, count: int = 3_000) -> Experiment:
    """Randomization is by customer, with about six rows each, and `cluster` is not set."""
    customer_index = np.repeat(np.arange(count), rng.geometric(1 / 6, count))
    treated, customer_intercept, score = (
        rng.random(count) < 0.5,
        rng.normal(size=count),
        rng.random(count),
    )
    outcome, table = (
        customer_intercept[customer_index] + rng.normal(size=len(customer_index)),
        pd.DataFrame({"customer_id": customer_index}),
    )
    return create_experiment(
        rng, table, treated[customer_index], outcome, score=score[customer_index], features=[]
    )


def generate_post_treatment_feature(rng, row_count: int = 30_000) -> Experiment:
    """The effect is mediated by `visits`, a post-treatment column that is listed as a feature."""
    customers, treated = generate_customers(rng, row_count), rng.random(row_count) < 0.5
    customers["visits"] = rng.poisson(2 + 0.6 * treated)
    purchased, score = (
        sample_bernoulli(rng, 0.02 + 0.04 * customers.visits),
        rng.normal(0.024, 0.005, row_count),
    )
    return create_experiment(rng, customers, treated, purchased, 0.024, score)


def generate_t_learner_scores(
    rng, row_count: int = 10_000, in_sample: bool = True, strength: float = 0.0
) -> Experiment:
    """A boosted T-learner scores its training rows if `in_sample`, and otherwise held-out rows."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    customers, treated = generate_customers(rng, 2 * row_count), rng.random(2 * row_count) < 0.5
    effect = strength * customers.web * (customers.age > 40)
    purchased = (
        sample_bernoulli(rng, expit(-1.5 - 0.05 * customers.recency) + treated * effect) * 1.0
    )
    test_mask = np.arange(2 * row_count) < row_count
    train_mask = test_mask if in_sample else ~test_mask
    with threadpool_limits(1):  # runs are already parallel, so avoid oversubscription
        control, exposed = (
            HistGradientBoostingRegressor(early_stopping=False)
            .fit(customers[train_mask & group_mask], purchased[train_mask & group_mask])
            .predict(customers[test_mask])
            for group_mask in (~treated, treated)
        )
    columns = customers[test_mask], treated[test_mask], purchased[test_mask], effect[test_mask]
    return create_experiment(rng, *columns, score=exposed - control)


def generate_sparse_revenue(
    rng, row_count: int = 10_000, treated_fraction: float = 0.9, lift: float = 0.0
) -> Experiment:
    """One group is small, 1% of outcomes are non-zero, and those are log-normal."""
    treated = rng.random(row_count) < treated_fraction
    revenue = sample_bernoulli(rng, 0.01 * (1 + lift * treated)) * rng.lognormal(3, 1.3, row_count)
    effect = 0.01 * lift * np.exp(3 + 1.3**2 / 2)
    return create_experiment(rng, pd.DataFrame(index=range(row_count)), treated, revenue, effect)


def generate_clean_trial(rng, row_count: int = 10_000, treated_fraction: float = 0.5) -> Experiment:
    """A valid trial with sources of false positives: stores, dates, ids and an accurate score."""
    customers, store = generate_customers(rng, row_count), rng.integers(0, 200, row_count)
    customers["store"] = encode_as_label(store)
    customers["joined"] = START_DATE + pd.to_timedelta(rng.integers(0, 10**6, row_count), "m")
    treated, effect = rng.random(row_count) < treated_fraction, 0.04 + 0.12 * customers.web
    rate = expit(-1.2 + 0.4 * rng.normal(size=200)[store] - 0.08 * customers.recency)
    table = customers.assign(
        sent=encode_as_date(rng.integers(0, 30, row_count)), customer_id=np.arange(row_count)
    )
    columns = (
        treated,
        sample_bernoulli(rng, rate + treated * effect),
        effect,
        rng.normal(effect, 0.01),
    )
    return create_experiment(rng, table, *columns, features=list(customers.columns))


def generate_nie_wager(rng, setup: str, row_count: int = 4_000) -> Experiment:
    """The four setups of Nie and Wager (2021), with six features. The score is the true effect."""
    x = rng.random((6, row_count)) if setup == "A" else rng.normal(size=(6, row_count))
    if setup == "A":
        wave = np.sin(np.pi * x[0] * x[1])
        base = wave + 2 * (x[2] - 0.5) ** 2 + x[3] + 0.5 * x[4]
        propensity, effect = wave.clip(0.1, 0.9), (x[0] + x[1]) / 2
    elif setup == "B":
        base = np.maximum(np.maximum(x[0] + x[1], x[2]), 0) + np.maximum(x[3] + x[4], 0)
        propensity, effect = np.full(row_count, 0.5), x[0] + np.logaddexp(0, x[1])
    elif setup == "C":
        base = 2 * np.logaddexp(0, x[0] + x[1] + x[2])
        propensity, effect = expit(-x[1] - x[2]), np.ones(row_count)
    else:
        first, second = np.maximum(x[0] + x[1] + x[2], 0), np.maximum(x[3] + x[4], 0)
        base, effect = (first + second) / 2, first - second
        propensity = 1 / (1 + np.exp(-x[0]) + np.exp(-x[1]))
    treated = sample_bernoulli(rng, propensity)
    outcome = base + (treated - 0.5) * effect + rng.normal(size=row_count)
    table = pd.DataFrame(x.T).add_prefix("x")
    return create_experiment(rng, table, treated, outcome, effect, score=effect)


def generate_kang_schafer(rng, row_count: int = 4_000) -> Experiment:
    """Kang and Schafer (2007): four normal confounders, observed through nonlinear transforms."""
    z = rng.normal(size=(4, row_count))
    treated = sample_bernoulli(rng, expit(np.array([-1, 0.5, -0.25, -0.1]) @ z))
    outcome = 210 + np.array([27.4, 13.7, 13.7, 13.7]) @ z + rng.normal(size=row_count)
    recorded = {
        "x1": np.exp(z[0] / 2),
        "x2": z[1] / (1 + np.exp(z[0])) + 10,
        "x3": (z[0] * z[2] / 25 + 0.6) ** 3,
        "x4": (z[1] + z[3] + 20) ** 2,
    }
    return create_experiment(rng, pd.DataFrame(recorded), treated, outcome)


def _bind_encoding(encode: Callable) -> Callable:
    return partial(generate_single_confounder, encode=encode)


# Each design's generator, and its key in `hard_cases.TARGETS`.
DESIGNS: dict[str, tuple[Callable[..., Experiment], str]] = {
    "stores": (partial(generate_strata, row_count=50_000, count=500), "covers"),
    "stores_as_numbers": (
        partial(generate_strata, row_count=20_000, count=200, encode=encode_as_large_integer),
        "covers",
    ),
    "stores_and_shifts": (generate_stores_and_shifts, "covers"),
    "schools_as_clusters": (
        partial(generate_strata, row_count=30_000, count=30, cluster="place"),
        "covers",
    ),
    "daily_sends": (
        partial(generate_strata, row_count=200_000, count=365, encode=encode_as_date),
        "covers",
    ),
    "local_days": (generate_local_days, "covers"),
    "postcodes": (partial(generate_strata, row_count=50_000, count=5_000), "sound"),
    "duration": (_bind_encoding(lambda x: pd.to_timedelta(1e5 + 6e3 * x, "s")), "covers"),
    "time_of_day": (
        _bind_encoding(lambda x: (START_DATE + pd.to_timedelta(12 + x, "h")).time),
        "covers",
    ),
    "large_offset": (_bind_encoding(lambda x: 1e9 + x), "covers"),
    "past_rules": (partial(generate_past_rules, row_count=20_000), "covers"),
    "past_rules_million": (partial(generate_past_rules, row_count=1_000_000), "covers"),
    "always_treated": (generate_always_treated, "covers"),
    "uneven_declared": (partial(generate_uneven_propensity, declared=True), "covers"),
    "uneven_estimated": (partial(generate_uneven_propensity, declared=False), "covers"),
    "ramp_up": (generate_ramp_up, "sound"),
    "repeated_customers": (generate_repeated_customers, "sound"),
    "sparse_revenue": (generate_sparse_revenue, "covers"),
    "sparse_revenue_few_treated": (
        partial(generate_sparse_revenue, treated_fraction=0.1, lift=1),
        "covers",
    ),
    **{
        f"nie_wager_{setup}": (partial(generate_nie_wager, setup=setup), "covers")
        for setup in "ABCD"
    },
    "kang_schafer": (generate_kang_schafer, "none"),
    "counted_afterwards": (generate_post_treatment_feature, "names visits"),
    "scored_in_sample": (generate_t_learner_scores, "in sample"),
    "scored_out_of_sample": (
        partial(generate_t_learner_scores, in_sample=False, strength=0.25),
        "honest",
    ),
    "clean_trial": (generate_clean_trial, "clean"),
}
