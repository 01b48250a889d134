"""Simulate confounding and common analysis errors, which could bias a report without a finding.

    python -m benchmarks.hard_cases [--runs 200] [--jobs N] [NAME...]

A design of a million rows gets a fifth of the runs, and the clean trial five times as many. It
prints a Markdown table, and exits with 1 if a metric misses its target.
"""

import argparse
import os
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from report_builder import build_report
from report_builder.results.estimates import Estimate

from .hard_designs import DESIGNS, Experiment

TARGETS = {
    "covers": {"Covers": (0.9, 1), "Withheld": (0, 0.1)},
    "sound": {"Covers or withheld": (0.9, 1)},
    "names visits": {"Names visits": (0.95, 1)},
    "in sample": {"Ranking is green": (0, 0.2)},
    "honest": {"Called fitted": (0, 0.05)},
    "clean": {"Downgraded": (0, 0.01), "Covers": (0.9, 1)},
    "none": {},
}
TABLE_COLUMNS = [
    "Covers",
    "Withheld",
    "Effect claimed",
    "Ranking is green",
    "Trusted",
    "Called fitted",
]
RUN_MULTIPLIERS = {"past_rules_million": 0.2, "clean_trial": 5}


def evaluate_experiment(experiment: Experiment, seed: int = 0) -> dict[str, float]:
    results = build_report(experiment.frame, quiet=True, seed=seed, **experiment.options).results
    [treatment], summary = results.treatments, results.summary
    candidates = (treatment.headline, treatment.overlap, treatment.empirical)
    ate = next(
        candidate.ate
        for candidate in candidates
        if isinstance(getattr(candidate, "ate", None), Estimate)
    )
    is_covered = ate.low <= experiment.effect <= ate.high
    return {
        "Covers": is_covered,
        "Withheld": treatment.is_withheld,
        "Covers or withheld": is_covered or treatment.is_withheld,
        "Effect claimed": treatment.verdict.effect in ("positive", "negative"),
        "Ranking is green": summary[1].status == "good",
        "Trusted": summary[2].status == "good",
        "Downgraded": summary[2].status != "good" or treatment.verdict.obstacle is not None,
        "Called fitted": any(finding.id == "scores_look_fitted" for finding in results.findings),
        "Names visits": "visits recorded after treatment?" in " ".join(summary[2].sentences),
        "error": ate.value - experiment.effect,
        "se": ate.se,
    }


def evaluate_run(name: str, run_index: int) -> dict[str, float]:
    return evaluate_experiment(
        DESIGNS[name][0](np.random.default_rng([zlib.crc32(name.encode()), run_index])), run_index
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DESIGNS))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    arguments, miss_count = parser.parse_args(), 0
    columns = ["Runs", *TABLE_COLUMNS, "Bias", "Spread", "Target"]
    print("| Design | " + " | ".join(columns) + " |\n|---" + "|--:" * (len(columns) - 1) + "|---|")
    with ProcessPoolExecutor(arguments.jobs) as executor:
        for name in arguments.names:
            run_count, start_time = (
                max(round(arguments.runs * RUN_MULTIPLIERS.get(name, 1)), 2),
                time.monotonic(),
            )
            records = pd.DataFrame(
                executor.map(partial(evaluate_run, name), range(run_count))
            ).astype(float)
            means, mean_se = records.mean(), records.se.mean()
            target_notes = []
            for column, (low, high) in TARGETS[DESIGNS[name][1]].items():
                miss_count += (is_miss := not low <= round(means[column], 6) <= high)
                if is_miss or column not in TABLE_COLUMNS:
                    target_notes.append(f"{column} {100 * means[column]:.1f}" + " (miss)" * is_miss)
            cells = [
                name,
                str(run_count),
                *(f"{100 * means[column]:.1f}" for column in TABLE_COLUMNS),
            ]
            cells += [f"{means.error / mean_se:+.2f}", f"{records.error.std() / mean_se:.2f}"]
            print("| " + " | ".join([*cells, "; ".join(target_notes)]) + " |", flush=True)
            print(f"{name}: {time.monotonic() - start_time:.0f} s", file=sys.stderr)
    return int(miss_count > 0)


if __name__ == "__main__":
    sys.exit(main())
