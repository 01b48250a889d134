"""Simulate the true gain of assignments, and the coverage and power of their reviews.

    python -m benchmarks.campaigns [--runs 400] [--jobs N] [NAME...]

It prints Markdown tables, and exits with 1 if a metric misses its target.
"""

import argparse
import os
import sys
import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from report_builder import Report, build_report

from .hard_designs import generate_customers

AUDIENCE_ROW_COUNT = 40_000


@dataclass(frozen=True)
class Campaign:
    """A simulated campaign. `frame` has the true control rate `base` and effects `true NAME`."""

    frame: pd.DataFrame
    options: dict

    def build_report(self, seed: int = 0) -> Report:
        roles = {"treatment": "w", "outcome": "y", "control": "none", "seed": seed}
        return build_report(self.frame, **roles | self.options)

    def compute_true_gains(self) -> pd.DataFrame:
        """Return the true net gain of each row, with one column per treatment."""
        frame, gains = self.frame, {}

        def get_price(option: str, name: str):
            price = self.options.get(option, 0)
            price = price[name] if isinstance(price, dict) else price
            return frame[price] if isinstance(price, str) else price

        for name in self.options["effect"]:
            effect = frame[f"true {name}"]
            cost = get_price("cost", name) + get_price("cost_per_outcome", name) * (
                frame.base + effect
            )
            gains[name] = get_price("value", name) * effect - cost
        return pd.DataFrame(gains)

    def sample_outcomes(self, rng, treatments) -> np.ndarray:
        """Sample each row's binary outcome under `treatments`."""
        effects = (
            (np.asarray(treatments) == name) * self.frame[f"true {name}"]
            for name in self.compute_true_gains()
        )
        return (rng.random(len(treatments)) < self.frame.base + sum(effects)).to_numpy() * 1


def _create_campaign(rng, table, effects, scores, groups=None, base=0.1, **options) -> Campaign:
    row_count = len(next(iter(scores.values())))
    frame = table.assign(id=np.arange(row_count), base=base, **scores)
    frame = frame.assign(**{f"true {name}": effect for name, effect in effects.items()})
    frame["w"] = rng.choice(["none", *effects], row_count) if groups is None else groups
    campaign = Campaign(frame, {"effect": {name: name for name in effects}, "value": 50} | options)
    frame["y"] = campaign.sample_outcomes(rng, frame.w)
    return campaign


def _create_mail_campaign(rng, effect, score, **options) -> Campaign:
    table = pd.DataFrame(index=range(len(score)))
    return _create_campaign(rng, table, {"mail": effect}, {"mail": score}, **options)


def generate_few_responders(rng, row_count=100_000, cost=1.0, top_fraction=0.05) -> Campaign:
    """The score is a percentile, and only its `top_fraction` has an effect."""
    rank = rng.random(row_count)
    return _create_mail_campaign(rng, 0.15 * (rank > 1 - top_fraction), rank, cost=cost)


def generate_break_even(rng, row_count) -> Campaign:
    """The score is the true effect, and treating all rows has zero net gain."""
    effect = rng.normal(0.02, 0.02, row_count).clip(-0.09, 0.2)
    return _create_mail_campaign(rng, effect, effect, cost=1)


def generate_useless_model(rng, row_count=10_000) -> Campaign:
    """Every treated row loses 0.5, and the score is noise."""
    return _create_mail_campaign(rng, 0.01, rng.normal(0.02, 0.02, row_count), cost=1)


def generate_restricted_treatment(rng, row_count=40_000) -> Campaign:
    """Every row is eligible for mail, and only the top quartile of spend for a call."""
    customers = generate_customers(rng, row_count)
    call_mask = (customers.spend > customers.spend.quantile(0.75)) & (rng.random(row_count) < 1 / 3)
    groups = np.where(call_mask, "call", rng.choice(["mail", "none"], row_count))
    effects = {"call": 0.03, "mail": 0.02 + 0.08 * customers.web}
    scores = {name: rng.normal(effect, 0.002, row_count) for name, effect in effects.items()}
    options = {"features": list(customers.columns), "cost": {"call": 3, "mail": 1.5}}
    return _create_campaign(rng, customers, effects, scores, groups, **options)


def generate_row_prices(rng, row_count=40_000) -> Campaign:
    """Value and cost vary by row. There is a cost per outcome, and the control rate rises with
    the score."""
    effect = rng.uniform(0, 0.12, row_count)
    table = pd.DataFrame(
        {"worth": rng.lognormal(3.8, 0.6, row_count), "postage": rng.uniform(0, 2, row_count)}
    )
    options = {
        "value": "worth",
        "cost": "postage",
        "cost_per_outcome": 6,
        "base": 0.05 + 2 * effect,
    }
    return _create_campaign(rng, table, {"mail": effect}, {"mail": effect}, **options)


def generate_weak_model(rng, row_count=20_000) -> Campaign:
    """The score is noise, but two features determine the effect."""
    customers = generate_customers(rng, row_count)
    effect, score = 0.12 * customers.web * (customers.age > 50), rng.normal(0.03, 0.02, row_count)
    options = {"features": list(customers.columns), "cost": 2}
    return _create_campaign(rng, customers, {"mail": effect}, {"mail": score}, **options)


# Each design's generator, and the minimum fraction of the oracle gain that it must realize.
DESIGNS: dict[str, tuple[Callable[..., Campaign], float | None]] = {
    "few_respond": (generate_few_responders, 0.95),
    "few_respond_costly": (partial(generate_few_responders, cost=2.5), 0.95),
    "modest_4k": (partial(generate_break_even, row_count=4_000), 0.65),
    "modest_10k": (partial(generate_break_even, row_count=10_000), 0.85),
    "modest_40k": (partial(generate_break_even, row_count=40_000), 0.97),
    "restricted_treatment": (generate_restricted_treatment, 0.9),
    "priced_by_row": (generate_row_prices, 0.9),
    "weak_model": (generate_weak_model, 0.9),
    "useless_model": (generate_useless_model, None),
}
REVIEWED_DESIGNS = ("modest_40k", "priced_by_row")


def _create_rng(name: str, run_index: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode()), run_index])


def compute_realized_gains(gains: pd.DataFrame, treatments: pd.Series) -> pd.Series:
    """Return each row's true net gain under `treatments`."""
    return sum(gains[name] * (treatments == name).fillna(False) for name in gains)


def _compute_oracle_gain(gains: pd.DataFrame) -> float:
    return gains.max(axis=1).clip(lower=0).mean()


@cache
def compute_population_oracle_gain(name: str) -> float:
    return _compute_oracle_gain(
        DESIGNS[name][0](np.random.default_rng(0), row_count=2_000_000).compute_true_gains()
    )


def evaluate_assignments(name: str, run_index: int) -> dict[str, float]:
    rng, design = _create_rng(name, run_index), DESIGNS[name][0]
    report, audience = (
        design(rng).build_report(run_index),
        design(rng, row_count=AUDIENCE_ROW_COUNT),
    )
    gains, recommendation = audience.compute_true_gains(), report.results.policy.recommendation
    # A treatment that most rows could not get withholds the decision, so the list needs `force`.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        treatments = report.assign(audience.frame, id="id", force=True).treatment
    true_gain = compute_realized_gains(gains, treatments).mean()
    if oracle_gain := compute_population_oracle_gain(name):  # removes the audience's sampling noise
        true_gain *= oracle_gain / _compute_oracle_gain(gains)
    return {
        "realized_gain": true_gain,
        "oracle_gain": oracle_gain,
        "Shown": recommendation.evidence == "shown",
        "Gain covers": recommendation.gain.low <= true_gain <= recommendation.gain.high,
    }


def evaluate_review(name: str, run_index: int) -> dict[str, float]:
    """Review a campaign on a new audience, with the holdout size that the report recommends."""
    rng, design = _create_rng(f"review {name}", run_index), DESIGNS[name][0]
    report, audience = (
        design(rng, row_count=160_000).build_report(run_index),
        design(rng, row_count=160_000),
    )
    holdout = report.results.policy.recommendation.next_holdout
    assignments = report.assign(audience.frame, id="id", holdout=holdout.rows)
    outcomes = pd.DataFrame(
        {"id": assignments.id, "y": audience.sample_outcomes(rng, assignments.treatment)}
    )
    review = report.review(assignments, outcomes, id="id").results.review
    true_gain = compute_realized_gains(audience.compute_true_gains(), assignments.recommended)[
        assignments.chance > 0
    ].mean()
    return {
        "Delivered covers": review.delivered.low <= true_gain <= review.delivered.high,
        "Confirmed": review.pays == "positive",
        "Called off its promise": review.standing in ("above", "below"),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*DESIGNS, "review"])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    arguments, miss_count = parser.parse_args(), 0

    def format_cell(
        value: float, low: float, high: float, factor: float = 100, digits: int = 1
    ) -> str:
        nonlocal miss_count
        miss_count += (is_miss := not low <= round(value, 6) <= high)
        return f"{factor * value:.{digits}f}" + " (miss)" * is_miss

    def print_row(*cells: str) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)

    with ProcessPoolExecutor(arguments.jobs) as executor:

        def compute_means(task, name: str) -> pd.Series:
            runs = executor.map(partial(task, name), range(arguments.runs), chunksize=5)
            return pd.DataFrame(runs).astype(float).mean()

        print("| Design | Earns | Target | Shown | Gain covers |\n|---|--:|--:|--:|--:|")
        for name in (key for key in arguments.names if key in DESIGNS):
            means, min_fraction = compute_means(evaluate_assignments, name), DESIGNS[name][1]
            if min_fraction:
                gain_cells = (
                    format_cell(means.realized_gain / means.oracle_gain, min_fraction, 1),
                    f"{100 * min_fraction:.0f}",
                )
            else:
                gain_cells = format_cell(means.realized_gain, -0.08, 0, 1, 3) + " a row", "−0.08"
            shown = format_cell(means.Shown, 0, 1 if min_fraction else 0.05)
            print_row(name, *gain_cells, shown, format_cell(means["Gain covers"], 0.93, 0.97))
        if "review" in arguments.names:
            limits = {"Delivered covers": (0.93, 0.97), "Confirmed": (0.75, 0.85)}
            limits["Called off its promise"] = (0, 0.07)
            print("\n| Design | " + " | ".join(limits) + " |\n|---|--:|--:|--:|")
            for name in REVIEWED_DESIGNS:
                means = compute_means(evaluate_review, name)
                print_row(name, *(format_cell(means[key], *limits[key]) for key in limits))
    return int(miss_count > 0)


if __name__ == "__main__":
    sys.exit(main())
