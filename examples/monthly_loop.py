"""Each month's campaign is next month's test, and its report notices when the model decays.

The true effect changes in month six, while the model's scores stay as they were.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from report_builder import Report, build_report

OPTIONS = {"treatment": "treatment", "outcome": "bought", "effect": "score", "value": 50, "cost": 2}


def draw_customers(rng, month, row_count) -> pd.DataFrame:
    score = rng.uniform(0, 0.1, row_count)
    return pd.DataFrame({"id": month * row_count + np.arange(row_count), "score": score})


def observe_purchases(rng, customers, treatments, has_changed) -> pd.DataFrame:
    """Stand in for the shop. After the change, the effect no longer depends on the score."""
    effect = 0.05 if has_changed else customers.score
    bought = rng.random(len(customers)) < 0.1 + effect * (treatments == "mail")
    return customers.assign(treatment=treatments, bought=bought)


def run_loop(seed=0, change_month=6, row_count=40_000, month_count=12) -> Iterator[Report]:
    """Yield the report of each month from 1. Month 0 is an ordinary randomized test."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(["control", "mail"], row_count)
    trial = observe_purchases(rng, draw_customers(rng, 0, row_count), groups, False)
    report = basis = build_report(trial, **OPTIONS, propensity=0.5, title="Month 0")
    for month in range(1, month_count + 1):
        customers = draw_customers(rng, month, row_count)
        campaign = basis.assign(customers, id="id", holdout=0.2, explore=0.2)
        outcomes = observe_purchases(rng, customers, campaign.treatment, month >= change_month)
        report = build_report(
            outcomes.assign(chance=campaign.chance),
            **OPTIONS,
            propensity="chance",
            previous=report,
            title=f"Month {month}",
        )
        if not report.results.decision.is_withheld:  # or else the last decision stands
            basis = report
        yield report


if __name__ == "__main__":
    for report in run_loop():
        findings = ", ".join(finding.id for finding in report.results.findings)
        print(f"{report.look.title}: {report.results.summary[-1].short} {findings}")
    report.write("monthly_loop.html")
