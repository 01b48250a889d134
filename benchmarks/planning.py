"""Simulate the power of `plan`, and the monthly loop: python -m benchmarks.planning"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from report_builder import build_report, plan_experiment

from .timing import print_row

LOOP_PATH = Path(__file__).parents[1] / "examples" / "monthly_loop.py"
PLANS = [
    {"baseline": 0.1, "lift": 0.05},
    {"baseline": 0.03, "lift": 0.1, "holdout": 0.1},
    {"baseline": 0.3, "lift": -0.2, "holdout": 0.2, "power": 0.9},
    {"baseline": 0.5, "rows": 300},
    {"baseline": 40, "std": 100, "lift": 0.05, "holdout": 0.05},
    {"baseline": 10, "std": 1, "lift": 0.05},
]
# With few events in a small group, a report's test is stricter than Welch's.
RARE_EVENT_PLANS = [
    {"baseline": 0.1, "lift": 0.3, "holdout": 0.1},
    {"baseline": 0.01, "lift": 0.5, "holdout": 0.2},
    {"baseline": 0.02, "lift": 1.0, "holdout": 0.1},
]


def simulate_welch_power(options: dict, run_count: int = 20_000) -> float:
    """Return the rate at which Welch's test shows the lift, from simulated group statistics."""
    plan, rng = plan_experiment(**options), np.random.default_rng(0)
    control_count = round(plan.row_count * plan.holdout)

    def draw_group(mean: float, size: int) -> tuple:
        if std := options.get("std"):
            variances = rng.chisquare(size - 1, run_count) / (size - 1)
            return rng.normal(mean, std / size**0.5, run_count), std * np.sqrt(variances), size
        rates = rng.binomial(size, mean, run_count) / size
        return rates, np.sqrt(rates * (1 - rates) * size / (size - 1)), size

    test = stats.ttest_ind_from_stats(
        *draw_group(plan.baseline * (1 + plan.lift), plan.row_count - control_count),
        *draw_group(plan.baseline, control_count),
        equal_var=False,
    )
    return float(np.mean((test.pvalue < 0.05) & (test.statistic * plan.lift > 0)))


def generate_trial(rng, row_count, lift, holdout=0.5, cluster_size=1, arms="A") -> pd.DataFrame:
    """The baseline is 10. The first arm has the `lift`, and an effect that follows the score."""
    cluster = np.arange(row_count) // cluster_size
    shares = [holdout, *[(1 - holdout) / len(arms)] * len(arms)]
    group = rng.choice(["control", *arms], cluster[-1] + 1, p=shares)[cluster]
    score = rng.normal(size=row_count)
    noise = rng.normal(size=row_count) + rng.normal(0, 0.5, cluster[-1] + 1)[cluster]
    outcome = 10 + noise + (group == "A") * (10 * lift + 0.15 * score)
    return pd.DataFrame({"group": group, "y": outcome, "score": score, "cluster": cluster})


def simulate_report_power(design: dict, is_ranking: bool, run_count: int) -> float:
    """Plan from a large report, and return how often reports of the planned size show the lift."""
    rng = np.random.default_rng(0)
    options = {"treatment": "group", "outcome": "y"} | ({"effect": "score"} if is_ranking else {})
    options |= {"cluster": "cluster"} if "cluster_size" in design else {}
    pilot = build_report(
        generate_trial(rng, 1_000_000 if is_ranking else 20_000, 0.02, **design), **options
    )
    plan = plan_experiment(from_report=pilot, lift=0.02, holdout=0.3)
    row_count = plan.ranking_row_counts["A"] if is_ranking else plan.row_count
    trials = (generate_trial(rng, row_count, 0.02, 0.3, **design) for _ in range(run_count))
    verdicts = (build_report(trial, **options).results.treatments[0].verdict for trial in trials)
    return float(np.mean([(v.ranking if is_ranking else v.effect) == "positive" for v in verdicts]))


def simulate_rate_power(options: dict, run_count: int) -> float:
    """Return how often reports on a class outcome, of the planned size, show the lift."""
    plan, rng, hits = plan_experiment(**options), np.random.default_rng(0), []
    for _ in range(run_count):
        treated = rng.random(plan.row_count) > plan.holdout
        outcome = rng.random(plan.row_count) < plan.baseline * (1 + plan.lift * treated)
        report = build_report(
            pd.DataFrame({"w": treated, "y": outcome}), treatment="w", outcome="y"
        )
        hits.append(report.results.treatments[0].verdict.effect == "positive")
    return float(np.mean(hits))


def simulate_loop(seed: int) -> list[bool]:
    """Return whether each of twelve months raises `model_decayed`."""
    reports = runpy.run_path(str(LOOP_PATH))["run_loop"](seed)
    return [
        any(item.id == "model_decayed" for item in report.results.findings) for report in reports
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["power", "loop"])
    parser.add_argument("--runs", type=int, default=1_000, help="the loop gets a tenth as many")
    arguments = parser.parse_args()
    if "power" in arguments.names:
        for options in PLANS:
            print_row(str(options), f"{simulate_welch_power(options):.1%}")
        for options in RARE_EVENT_PLANS:
            print_row(
                f"{options}, in reports", f"{simulate_rate_power(options, arguments.runs):.1%}"
            )
        for design, is_ranking in [
            ({"cluster_size": 10}, False),
            ({"arms": "ABC"}, False),
            ({}, True),
        ]:
            power = simulate_report_power(design, is_ranking, arguments.runs)
            print_row(f"--from, {'ranking' if is_ranking else design}", f"{power:.1%}")
    if "loop" in arguments.names:
        flags = np.array([simulate_loop(seed) for seed in range(arguments.runs // 10)])
        print_row("flagged by month", *(f"{rate:.0%}" for rate in flags.mean(axis=0)))
        print_row("flagged in month 6 or 7", f"{flags[:, 5:7].any(axis=1).mean():.1%}")
        print_row("false alarms in each of months 1 to 5", f"{flags[:, :5].mean():.1%}")


if __name__ == "__main__":
    main()
