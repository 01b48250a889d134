"""Simulate the coverage of intervals, and the false positive rate and power of verdicts.

    python -m benchmarks.simulation [--runs 500] [--only NAME] [--jobs N]

It prints Markdown tables, and exits with 1 if a metric misses its target.
"""

import argparse
import os
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from report_builder import Skipped, build_report

from .designs import DESIGNS, RANDOMIZED, Design

POPULATION_SIZE = 1_000_000
GRID = np.linspace(0, 1, 1001)
INTERVAL_COLUMNS = ("ATE", "AUUC", "Net uplift", "AUTOC", "Policy gain", "Rival difference")


class GroundTruth:
    """The true values of a design's estimands, from a large population with known effects."""

    def __init__(self, design: Design) -> None:
        self.design, self.population = (
            design,
            design.sample_rows(np.random.default_rng(0), POPULATION_SIZE),
        )
        self.uplift = self._compute_uplift("score_A", "true_A")
        self.auuc = self._compute_auuc(self.uplift)
        self.ate = design.mean_effect
        self.net_uplift = self.uplift[500] - self.uplift[-1] / 2
        self.autoc = np.trapezoid(self.compute_toc(), GRID)
        self.rival_difference = self.auuc - self._compute_auuc(
            self._compute_uplift("rival", "true_A")
        )
        if design.treatment_count == 2:
            self.overall_ate = 0.75 * design.mean_effect
            self.overall_auuc = (
                self.auuc + self._compute_auuc(self._compute_uplift("score_B", "true_B"))
            ) / 2

    def _compute_uplift(self, score: str, effect: str) -> np.ndarray:
        blocks = (
            self.population.groupby(score)[effect].agg(["size", "sum"])[::-1].cumsum()
            / POPULATION_SIZE
        )
        return np.interp(GRID, [0, *blocks["size"]], [0, *blocks["sum"]])

    def compute_toc(self) -> np.ndarray:
        toc = self.uplift[1:] / GRID[1:] - self.uplift[-1]
        return np.append(toc[0], toc)

    @staticmethod
    def _compute_auuc(uplift: np.ndarray) -> float:
        return np.trapezoid(uplift, GRID) - uplift[-1] / 2

    def compute_gain(self, targeting, row_count: int = 200_000) -> float:
        """Return the true gain per row of the saved policy `targeting`."""
        population, options = self.population[:row_count], targeting.options
        control_gain = [np.zeros(row_count)]
        predicted = [
            option.predict_benefits(population[option.column].to_numpy()) - option.cost
            for option in options
        ]
        true_values = [
            population[f"true_{option.treatment}"].to_numpy() - option.cost for option in options
        ]
        return np.choose(
            np.argmax(control_gain + predicted, axis=0), control_gain + true_values
        ).mean()

    def is_within_band(self, fractions, band, curve: np.ndarray) -> bool:
        true_values = np.interp(fractions, GRID, curve)
        return bool(
            np.all((np.array(band.low) <= true_values) & (true_values <= np.array(band.high)))
        )


get_ground_truth = cache(GroundTruth)


def compute_scaled_error(estimate, value: float) -> float:
    """Return the distance to `value` in half-widths of the interval, which covers it up to 1."""
    if isinstance(estimate, Skipped):
        return np.nan
    return abs(estimate.value - value) / max(estimate.high - estimate.value, 1e-12)


def is_interval(column: str) -> bool:
    return (
        column in INTERVAL_COLUMNS
        or column.startswith(("Empirical", "Overall"))
        or column == "Qini"
    )


def get_successes(outcomes: pd.Series) -> pd.Series:
    """Return, by run, whether the interval covered or the event occurred."""
    return outcomes.dropna() <= 1 if is_interval(outcomes.name) else outcomes.dropna()


def _build_results(design: Design, run_index: int, score: str):
    rng = np.random.default_rng([zlib.crc32(design.name.encode()), run_index])
    return build_report(
        design.sample_rows(rng), seed=run_index, **design.get_options(score)
    ).results


def evaluate_good_model(design: Design, run_index: int) -> dict:
    """Record the scaled errors and the verdicts of one run with a calibrated score."""
    truth, results = get_ground_truth(design), _build_results(design, run_index, "score")
    treatment, policy = results.treatments[0], results.policy
    estimates, curves, finding_ids = (
        treatment.headline,
        treatment.headline.curves,
        {finding.id for finding in results.findings},
    )
    record = {
        "ATE": compute_scaled_error(estimates.ate, truth.ate),
        "AUUC": compute_scaled_error(estimates.auuc, truth.auuc),
        "Net uplift": compute_scaled_error(estimates.net_uplift, truth.net_uplift),
        "AUTOC": compute_scaled_error(estimates.autoc, truth.autoc),
        "Called not randomized": bool(finding_ids & {"not_randomized", "assignment_follows_score"}),
        "Outcome finding": bool(finding_ids & {"rare_outcome", "too_few_events", "skewed_outcome"}),
        "Withheld": "withheld" in (treatment.verdict.effect, treatment.verdict.ranking),
        "Beats random": treatment.verdict.ranking == "positive",
    }
    if curves:
        record["Uplift band"] = truth.is_within_band(curves.shares, curves.uplift, truth.uplift)
        record["TOC band"] = truth.is_within_band(curves.shares, curves.toc, truth.compute_toc())
    if treatment.rivals:
        record["Rival difference"] = compute_scaled_error(
            treatment.rivals[0].auuc_difference, truth.rival_difference
        )
    if not isinstance(policy, Skipped):
        record["Policy gain"] = compute_scaled_error(
            policy.gain, truth.compute_gain(policy.targeting)
        )
        record["Targeting recommended"] = policy.recommendation.rule in ("model", "short")
    if not design.confounding:
        empirical = treatment.empirical
        record["Empirical ATE"] = compute_scaled_error(empirical.ate, truth.ate)
        record["Empirical AUUC"] = compute_scaled_error(empirical.auuc, truth.auuc)
        record["Qini"] = compute_scaled_error(empirical.qini, truth.auuc)
        record["Qini band"] = truth.is_within_band(
            empirical.curves.shares, empirical.curves.qini, truth.uplift
        )
    if design.treatment_count == 2:
        record["Overall ATE"] = compute_scaled_error(
            results.overall.adjusted.ate, truth.overall_ate
        )
        record["Overall AUUC"] = compute_scaled_error(
            results.overall.adjusted.auuc, truth.overall_auuc
        )
    return record


def evaluate_useless_model(design: Design, run_index: int) -> dict:
    """Record false positives in the worst case: a constant effect equal to its cost, and a score
    that depends on the confounder."""
    results = _build_results(replace(design, heterogeneity=0, cost_ratio=1), run_index, "useless")
    recommendation = getattr(results.policy, "recommendation", None)
    return {
        "Useless beats random": any(
            treatment.verdict.ranking == "positive" for treatment in results.treatments
        ),
        "Useless shown": recommendation is not None
        and (recommendation.rule, recommendation.evidence) == ("model", "shown"),
    }


def simulate(task, design: Design, run_count: int, executor=None) -> pd.DataFrame:
    run_task = partial(task, design)
    records = (
        executor.map(run_task, range(run_count), chunksize=25)
        if executor
        else map(run_task, range(run_count))
    )
    return pd.DataFrame(records).astype(float)


def scale_to_four_standard_errors(design: Design, metric: str) -> Design:
    """Scale the heterogeneity until the true AUUC, or the true lead of targeting over the best
    simple rule, is four of its standard errors."""
    design = replace(
        design, name=f"{design.name}: {metric}", cost_ratio=1 if metric == "lead" else 0.9
    )
    for _ in range(2):
        results = [
            _build_results(design, run_index, "score") for run_index in range(10_000, 10_020)
        ]
        truth = get_ground_truth(design)
        if metric == "lead":  # at this cost, treating all rows or none has zero gain
            standard_error = np.mean(
                [
                    max(result.policy.gain.se, result.policy.simple_rules[0].model_advantage.se)
                    for result in results
                ]
            )
            true_value = np.median(
                [truth.compute_gain(result.policy.targeting) for result in results]
            )
        else:
            standard_error, true_value = (
                np.mean([result.treatments[0].headline.auuc.se for result in results]),
                truth.auuc,
            )
        design = replace(
            design, heterogeneity=design.heterogeneity * 4 * standard_error / true_value
        )
    return design


def get_target_range(design: Design, column: str) -> tuple[float, float]:
    """Return the accepted range of the rate in `column`."""
    is_sparse = design.outcome in ("rare", "revenue")
    if column.endswith("band"):
        return (0.90 if is_sparse else 0.93), 1
    if is_interval(column):
        return (0.90, 1) if is_sparse else (0.93, 0.97)
    if column == "Called not randomized":
        return (0.95, 1) if design.confounding else (0, 0.07)
    if column == "Outcome finding":
        return (0.95, 1) if is_sparse else (0, 1)
    return (0, 0.07) if column.startswith("Useless") else (0, 1)


def print_table(table_rows: list[tuple[str, dict[str, str]]], columns: list[str]) -> None:
    print("\n| Case | " + " | ".join(columns) + " |\n|---" + "|--:" * len(columns) + "|")
    for name, cells in table_rows:
        if any(column in cells for column in columns):
            print(f"| {name} | " + " | ".join(cells.get(column, "") for column in columns) + " |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", default="", help="run the cases whose name contains this text")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    table_rows, miss_count = [], 0

    def format_cell(rate: float, low: float, high: float) -> str:
        nonlocal miss_count
        miss_count += (is_miss := not low <= round(rate, 6) <= high)
        return f"{100 * rate:.1f}" + " (miss)" * is_miss

    with ProcessPoolExecutor(arguments.jobs) as executor:
        for design in (design for design in DESIGNS if arguments.only in design.name):
            records = [
                simulate(evaluate_good_model, design, arguments.runs, executor),
                simulate(evaluate_useless_model, design, arguments.runs * 2 // 5, executor),
            ]
            rates = pd.concat(records, axis=1).apply(
                lambda outcomes: get_successes(outcomes).mean()
            )
            table_rows.append(
                (
                    design.name,
                    {
                        name: format_cell(rate, *get_target_range(design, name))
                        for name, rate in rates.items()
                    },
                )
            )
            print(f"{design.name}: done", file=sys.stderr)
        power = []
        for design in (
            design for design in (RANDOMIZED,) if arguments.only in f"{design.name} power"
        ):
            cells = {}
            for metric, column, min_rate in (
                ("AUUC", "Beats random", 0.9),
                ("lead", "Targeting recommended", 0.8),
            ):
                records = simulate(
                    evaluate_good_model,
                    scale_to_four_standard_errors(design, metric),
                    arguments.runs,
                    executor,
                )
                cells[column] = format_cell(records[column].mean(), min_rate, 1)
            power.append((design.name, cells))
    print_table(table_rows, [*INTERVAL_COLUMNS, "Uplift band", "TOC band"])
    print_table(
        table_rows,
        ["Empirical ATE", "Empirical AUUC", "Qini", "Qini band", "Overall ATE", "Overall AUUC"],
    )
    print_table(
        table_rows,
        [
            "Useless beats random",
            "Useless shown",
            "Called not randomized",
            "Outcome finding",
            "Withheld",
        ],
    )
    print_table(power, ["Beats random", "Targeting recommended"])
    return int(miss_count > 0)


if __name__ == "__main__":
    sys.exit(main())
