"""Simulate the coverage of relative lift, subgroups, further outcomes, weights and trends.

    python -m benchmarks.follow_ups [--runs 1000] [--only NAME] [--jobs N]

It prints Markdown tables, and exits with 1 if a metric misses its target.
"""

import argparse
import os
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from report_builder import build_report

from .simulation import print_table, simulate

REGIONS = np.array(["north", "south", "east", "west"])
COVERAGE_COLUMNS = ["ATE", "AUUC", "Policy gain", "Relative lift", "On the treated"]
COVERAGE_COLUMNS += ["Subgroup", "Subgroup by a feature", "Further outcome", "Its relative lift"]
FALSE_POSITIVE_COLUMNS = [
    "Groups differ",
    "Column follows treatment",
    "Guardrail harmed",
    "Not randomized",
]


@dataclass(frozen=True)
class Case:
    name: str
    row_count: int = 4_000
    has_features: bool = True
    confounding: float = 0.0
    cluster_size: int = 1
    treatment_count: int = 1
    sampling: str | None = None

    def sample_population(self, rng: np.random.Generator, row_count: int) -> pd.DataFrame:
        """The effect depends on `a` and `member`. `b` affects the outcomes and the propensity."""
        a, b = rng.uniform(-1, 1, (2, row_count))
        cluster = np.arange(row_count) // self.cluster_size
        cluster_noise = rng.uniform(-1, 1, cluster[-1] + 1)[cluster] * (self.cluster_size > 1)
        member, region = (
            rng.random(row_count) < 0.4,
            rng.choice(REGIONS, row_count, p=[0.4, 0.3, 0.2, 0.1]),
        )
        scale = 0.1 if self.sampling == "non-buyers" else 1.0
        control_rate = scale * (0.3 + 0.1 * b + 0.05 * cluster_noise + 0.04 * (region == "north"))
        effect = scale * (0.08 + 0.1 * a + 0.06 * member + 0.03 * b * bool(self.confounding))
        propensity = expit(self.confounding * b) if self.treatment_count == 1 else 2 / 3
        treated = rng.random(cluster[-1] + 1)[cluster] < propensity
        second_treatment_mask = (
            treated & (rng.random(row_count) < 0.5) & (self.treatment_count == 2)
        )
        y = rng.random(row_count) < control_rate + effect * treated * ~second_treatment_mask
        return pd.DataFrame(
            {
                "a": a,
                "b": b,
                "member": member * 1,
                "region": region,
                "cluster": cluster,
                "group": np.where(second_treatment_mask, "B", np.where(treated, "A", "control")),
                "y": y * 1,
                "spend": 5 + 2 * b + cluster_noise + 0.5 * treated + rng.gamma(2, 1, row_count),
                "complaint": (rng.random(row_count) < 0.05 + 0.03 * b) * 1,
                "base": control_rate,
                "effect": effect,
                "nothing": 0.01 * b,
            }
        )

    def sample_rows(self, rng: np.random.Generator) -> pd.DataFrame:
        if self.sampling is None:
            return self.sample_population(rng, self.row_count)
        population = self.sample_population(
            rng, self.row_count * (12 if self.sampling == "non-buyers" else 4)
        )
        sampling_probability = np.where(population.y, 1, 0.05)
        if self.sampling == "uneven":
            sampling_probability = expit(
                population.a + population.b * (population.group == "A") + population.y - 1.7
            )
        return population.assign(weight=1 / sampling_probability)[
            rng.random(len(population)) < sampling_probability
        ]

    @property
    def options(self) -> dict:
        effects = {"A": "effect", "B": "nothing"}
        return {
            "treatment": "group",
            "outcome": ["y", "spend"],
            "guardrail": "complaint",
            "effect": dict(list(effects.items())[: self.treatment_count]),
            "features": ["a", "b", "member"] * self.has_features,
            "by": ["region", "member"],
            "cluster": "cluster" if self.cluster_size > 1 else None,
            "weight": "weight" if self.sampling else None,
        }


CASES = [
    Case("Randomized"),
    Case("No features", has_features=False),
    Case("Confounded", confounding=1.2),
    Case("200 clusters", cluster_size=20),
    Case("Two treatments", row_count=6_000, treatment_count=2),
    Case("5% of non-buyers kept", sampling="non-buyers"),
    Case("The same, no features", sampling="non-buyers", has_features=False),
    Case("Uneven weights, confounded", sampling="uneven", confounding=1.2),
]


@cache
def get_population(case: Case) -> pd.DataFrame:
    return case.sample_population(np.random.default_rng(0), 1_000_000)


@cache
def compute_true_values(case: Case) -> dict[str, float]:
    population = get_population(case)
    effect = population.effect
    uplift = np.sort(effect)[::-1].cumsum() / len(effect)
    return {
        "ATE": effect.mean(),
        "AUUC": uplift.mean() - uplift[-1] / 2,
        "Relative lift": effect.mean() / population.base.mean(),
        "On the treated": effect[population.group == "A"].mean(),
        "Subgroup": effect.mean(),
        "Subgroup by a feature": effect[population.member == 1].mean(),
        "Further outcome": 0.5,
        "Its relative lift": 0.5 / 7,
    }


def evaluate_follow_ups(case: Case, run_index: int) -> dict:
    rng = np.random.default_rng([zlib.crc32(case.name.encode()), run_index])
    results = build_report(case.sample_rows(rng), seed=run_index, **case.options).results
    treatment, finding_ids = results.treatments[0], {finding.id for finding in results.findings}
    record = {"Not randomized": bool(finding_ids & {"not_randomized", "assignment_follows_score"})}
    if treatment.is_withheld:
        return record
    by_region, by_member = treatment.breakdowns
    spend = results.other_outcomes[0].treatments[0]
    estimates = {
        "ATE": treatment.headline.ate,
        "AUUC": treatment.headline.auuc,
        "Relative lift": treatment.headline.relative,
        "On the treated": treatment.on_treated,
        "Subgroup": by_region.groups[run_index % len(by_region.groups)].ate,
        "Subgroup by a feature": by_member.groups[-1].ate,
        "Further outcome": spend.ate,
        "Its relative lift": spend.relative,
    }
    record |= {
        name: estimate.low <= compute_true_values(case)[name] <= estimate.high
        for name, estimate in estimates.items()
    }
    if case.sampling:
        effect, gain = get_population(case).effect.to_numpy()[:200_000], results.policy.gain
        true_gain = np.mean(
            effect * (results.policy.targeting.options[0].predict_benefits(effect) > 0)
        )
        record["Policy gain"] = gain.low <= true_gain <= gain.high
    return record | {
        "Groups differ": by_region.p_value < 0.05,
        "Column follows treatment": "breakdown_follows_treatment" in finding_ids,
        "Guardrail harmed": "guardrail_harmed" in finding_ids,
    }


def evaluate_trend(previous_count: int, run_index: int) -> dict:
    """Record the trend findings of a stable and a random score. The AUUC is six standard errors."""
    rng, case = np.random.default_rng([previous_count, run_index]), Case("Trend", row_count=4_600)

    def build_sample_report(**options):
        data = case.sample_rows(rng)
        data = data.assign(score=data.effect, noise=rng.permutation(data.effect))
        data["y"] = (rng.random(len(data)) < 0.3 + (1.3 * data.effect) * (data.group == "A")) * 1
        return build_report(data, treatment="group", outcome="y", **options)

    previous_reports = [build_sample_report(effect="score") for _ in range(previous_count)]
    stable_ids, decayed_ids = (
        {
            finding.id
            for finding in build_sample_report(
                effect=column, previous=previous_reports
            ).results.findings
        }
        for column in ("score", "noise")
    )
    auuc = previous_reports[0].results.treatments[0].headline.auuc
    return {
        "AUUC in errors": auuc.value / auuc.se / 100,
        "Steady: decayed": "model_decayed" in stable_ids,
        "Steady: drifted": "scores_drifted" in stable_ids,
        "Noise: decayed": "model_decayed" in decayed_ids,
    }


def get_target_range(case: object, column: str) -> tuple[float, float]:
    if column in COVERAGE_COLUMNS:
        return 0.93, 0.97
    if column == "Not randomized" and getattr(case, "confounding", 0):
        return 0.95, 1
    return {"Noise: decayed": (0.9, 1), "AUUC in errors": (0, 1)}.get(column, (0, 0.07))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--only", default="", help="run the cases whose name contains this text")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    tasks = {case.name: (evaluate_follow_ups, case) for case in CASES}
    tasks |= {
        "One earlier report": (evaluate_trend, 1),
        "Three earlier reports": (evaluate_trend, 3),
    }
    table_rows = []
    with ProcessPoolExecutor(arguments.jobs) as executor:
        for name in (name for name in tasks if arguments.only in name):
            cells = {}
            for column, rate in simulate(*tasks[name], arguments.runs, executor).mean().items():
                low, high = get_target_range(tasks[name][1], column)
                cells[column] = f"{100 * rate:.1f}" + " (miss)" * (
                    not low <= round(rate, 6) <= high
                )
            table_rows.append((name, cells))
            print(name, cells, file=sys.stderr)
    print_table(table_rows, COVERAGE_COLUMNS)
    print_table(table_rows, FALSE_POSITIVE_COLUMNS)
    print_table(
        table_rows, ["AUUC in errors", "Steady: decayed", "Steady: drifted", "Noise: decayed"]
    )
    return int(any("miss" in cell for _, cells in table_rows for cell in cells.values()))


if __name__ == "__main__":
    sys.exit(main())
