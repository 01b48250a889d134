"""Measure the coverage of 95% intervals under --ratio and --count.

python -m benchmarks.ratios_and_counts [RUNS [DESIGN...]]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from report_builder import build_report
from report_builder.results.estimates import Estimate

ORDER_VALUE, ORDER_VALUE_EFFECT = 40.0, -4.0
CONVERSION_EFFECT = 0.02


def generate_orders(
    rng,
    row_count: int = 3_000,
    order_rate: float = 0.5,
    spread: float = 0.6,
    treated_fraction: float = 0.5,
    cluster_count: int = 0,
    confounding: float = 0.0,
) -> pd.DataFrame:
    """Return customers whose orders treatment makes more frequent, and smaller by a known amount.

    The mean of each multiplier on the order value is 1, when weighted by orders.
    """
    activity = rng.normal(size=row_count)
    store = rng.integers(0, cluster_count, row_count) if cluster_count else np.arange(row_count)
    log_odds = np.log(treated_fraction / (1 - treated_fraction)) + confounding * activity
    group = (rng.random(row_count) < expit(log_odds))[store] * 1
    orders = rng.poisson(order_rate * np.exp(0.5 * activity) * (1 + 0.3 * group))
    multiplier = np.exp(0.2 * activity - 0.12) * rng.lognormal(-0.02, 0.2, row_count)[store]
    multiplier *= rng.lognormal(-(spread**2) / 2, spread, row_count)
    revenue = orders * (ORDER_VALUE + ORDER_VALUE_EFFECT * group) * multiplier
    return pd.DataFrame(
        {"group": group, "activity": activity, "store": store, "orders": orders, "revenue": revenue}
    )


def estimate_ratio(rng, options: dict, **design) -> tuple[Estimate, float]:
    report = build_report(
        generate_orders(rng, **design),
        treatment="group",
        outcome="revenue",
        ratio="order_value=revenue/orders",
        quiet=True,
        **options,
    )
    return report.results.other_outcomes[0].treatments[0].ate, ORDER_VALUE_EFFECT


def estimate_from_counts(rng, options: dict, is_confounded=False) -> tuple[Estimate, float]:
    """Return the effect from a summary by region, and by store if that is the cluster."""
    row_count, store = 5_000, rng.integers(0, 60, 5_000)
    region = store % 6
    group = rng.random(row_count) < (0.25 + 0.1 * region if is_confounded else 0.5)
    rate = 0.1 + 0.03 * region
    if "cluster" in options:
        group, rate = (rng.random(60) < 0.5)[store], rate + rng.uniform(-0.05, 0.05, 60)[store]
    bought = rng.random(row_count) < rate + CONVERSION_EFFECT * group
    rows = pd.DataFrame({"group": group, "bought": bought, "region": region})
    summary = (rows.assign(store=store) if "cluster" in options else rows).value_counts()
    report = build_report(
        summary.reset_index(),
        treatment="group",
        outcome="bought",
        count="count",
        quiet=True,
        **options,
    )
    return report.results.treatments[0].headline.ate, CONVERSION_EFFECT


DESIGNS = {
    "ratio": partial(estimate_ratio, options={}),
    "ratio_few_orders": partial(estimate_ratio, options={}, row_count=1_000, order_rate=0.06),
    "ratio_heavy_tail": partial(estimate_ratio, options={}, spread=1.3),
    "ratio_small_control": partial(estimate_ratio, options={}, spread=1.0, treated_fraction=0.9),
    "ratio_clusters": partial(estimate_ratio, options={"cluster": "store"}, cluster_count=40),
    "ratio_confounded": partial(estimate_ratio, options={"features": "activity"}, confounding=0.6),
    "count": partial(estimate_from_counts, options={}),
    "count_clusters": partial(estimate_from_counts, options={"cluster": "store"}),
    "count_confounded": partial(
        estimate_from_counts, options={"features": "region"}, is_confounded=True
    ),
}


def measure_coverage(name: str, run_count: int) -> str:
    runs = [DESIGNS[name](np.random.default_rng(seed)) for seed in range(run_count)]
    covered = [ate.low <= truth <= ate.high for ate, truth in runs if isinstance(ate, Estimate)]
    return f"{name:22}{np.mean(covered):.1%} of {len(covered)}, {run_count - len(covered)} withheld"


if __name__ == "__main__":
    for design_name in sys.argv[2:] or DESIGNS:
        print(
            measure_coverage(design_name, int(sys.argv[1]) if sys.argv[1:] else 1_000), flush=True
        )
