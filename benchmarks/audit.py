"""Measure the audit of a table: its false alarms on clean trials, and what it makes of defects.

python -m benchmarks.audit clean [RUNS [FIRST_SEED]]
python -m benchmarks.audit defects [RUNS [FIRST_SEED]]
"""

import sys
from collections import Counter

import numpy as np

from benchmarks.audit_tables import DEFECTS, generate_clean_trial
from report_builder import ReportError, build_report

DEFECT_ROW_COUNT = 6_000
AUDIT_FINDING_IDS = {finding_id for _, finding_id in DEFECTS.values()} | {
    "extreme_scores",
    "repeated_rows",
}


def measure_false_alarms(seeds: range) -> None:
    """Print how often a clean trial is withheld or refused for any reason, or warned about."""
    counts = Counter[str]()
    for seed in seeds:
        trial = generate_clean_trial(np.random.default_rng(seed))
        try:
            results = build_report(trial.frame, **trial.get_arguments()).results
        except ReportError as error:
            counts["refused"] += 1
            print(f"seed {seed}: {error}")
            continue
        findings = [
            finding
            for finding in results.findings
            if finding.id in AUDIT_FINDING_IDS or finding.level == "critical"
        ]
        is_withheld = any(treatment.is_withheld for treatment in results.treatments)
        counts["withheld" if is_withheld else "warned" if findings else "passed"] += 1
        for finding in findings:
            print(f"seed {seed}: {finding.level} {finding.id}: {finding.message[:110]}")
    print(f"{len(seeds)} clean trials: {dict(counts)}")


def measure_detection(seeds: range) -> None:
    """Print how often each defect is corrected, withheld, refused, warned about or missed."""
    for name, (generate_trial, finding_id) in DEFECTS.items():
        counts = Counter[str]()
        for seed in seeds:
            trial = generate_trial(np.random.default_rng(seed), DEFECT_ROW_COUNT)
            try:
                results = build_report(trial.frame, **trial.get_arguments()).results
            except ReportError:
                counts["refused"] += 1
                continue
            [treatment], ate = results.treatments, results.treatments[0].headline.ate
            if finding_id not in {finding.id for finding in results.findings}:
                counts["withheld for another cause" if treatment.is_withheld else "missed"] += 1
            elif treatment.is_withheld:
                counts["withheld"] += 1
            elif finding_id.endswith("_dropped"):
                counts["corrected"] += 1
                counts["covered"] += ate.low <= trial.effect <= ate.high
            else:
                counts["warned"] += 1
        print(f"{name:24}{dict(counts)}", flush=True)


if __name__ == "__main__":
    mode, *numbers = sys.argv[1:]
    run_count, first_seed = (*map(int, numbers), *(100, 0)[len(numbers) :])
    measure = {"clean": measure_false_alarms, "defects": measure_detection}[mode]
    measure(range(first_seed, first_seed + run_count))
