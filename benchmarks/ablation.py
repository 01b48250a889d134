"""Switch off each adjustment mechanism, and measure a design that it is meant for.

    python -m benchmarks.ablation [--runs 20] [--design NAME] [MECHANISM...]

It prints a Markdown table, and exits with 1 if a design is no worse without its mechanism.
"""

import argparse
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd

from report_builder.nuisance.learning.learners import THOROUGH
from report_builder.nuisance.learning.propensity import PropensityModel

from .adjustment import evaluate_report

MIN_RATIO = 1.1
"""A design is worse if its RMSE or its intervals grow, or its coverage falls, by this factor."""


def return_constant(value):
    return lambda *_: value


def calibrate_without(predicate, calibrate=PropensityModel.calibrate):
    """Return a calibration that zeroes the regressors for whose index `predicate` is true."""

    def calibrate_subset(model, regressors, *arguments):
        kept = [
            values * (not predicate(index - len(model.knots)))
            for index, values in enumerate(regressors)
        ]
        return calibrate(model, kept, *arguments)

    return calibrate_subset


def calibrate_without_strata(model, *arguments, calibrate=PropensityModel.calibrate):
    return calibrate(model, *arguments[:4])


# Each mechanism's design, and the attribute of `report_builder.nuisance` that is replaced.
ABLATIONS = {
    "Clipping outliers": (
        "sentinel_confounder",
        "features._find_clip_bounds",
        lambda values, _: (values[0], values[-1]),
    ),
    "Keeping outliers that predict": ("skewed_pre_period", "features.MIN_OUTLIER_GAIN", 1),
    "A larger sample under confounding": ("large_waves", "stages.encode.MAX_TRAINING_ROWS", 0),
    "Products of features": ("acic_2", "learning.learners.MAX_COLUMNS_FOR_PRODUCTS", 0),
    "Crossed labels and slopes": ("crossed_labels", "learning.linear.MAX_INTERACTION_COLUMNS", 0),
    "A lighter penalty on those": (
        "crossed_labels",
        "learning.linear.INTERACTION_PENALTY_FACTOR",
        1,
    ),
    "Boosted trees": ("waves", "stages.fit.THOROUGH", replace(THOROUGH, min_rows_for_trees=10**9)),
    "Exact splits": ("threshold_jump", "stages.fit.MAX_EXACT_SPLITS", 0),
    "Knots in the calibration": (
        "sentinel_confounder",
        "learning.propensity.MIN_ROWS_FOR_KNOTS",
        math.inf,
    ),
    "Outcome predictions in the calibration": (
        "waves",
        "learning.propensity.PropensityModel.calibrate",
        calibrate_without(lambda index: index in (1, 2)),
    ),
    "Strata": ("local_days", "stages.balance.list_candidate_groupings", return_constant([])),
    "The bias test of strata": (
        "tiny_stores",
        "strata.TreatmentSums.compute_bias_p_value",
        return_constant(1.0),
    ),
    "Strata's mean outcomes": ("rich_stores", "stages.balance.MAX_OUTCOME_TABLES", 0),
    "Outcome slopes within strata": (
        "rich_stores",
        "stages.balance._fit_outcome_correction",
        lambda scored, _: scored.nuisance_models,
    ),
    "Propensity slopes within strata": (
        "rich_stores",
        "learning.propensity.PropensityModel.calibrate",
        calibrate_without_strata,
    ),
    "Widening for unsettled models": (
        "waves",
        "fitting.compute_effect_shifts",
        return_constant(()),
    ),
    "Single-arm ranges": (
        "forced_range",
        "stages.segments.SegmentSearch.find_ranges",
        return_constant([]),
    ),
    "Single-arm tree nodes": (
        "forced_corner",
        "stages.segments.SegmentSearch.find_tree_nodes",
        return_constant([]),
    ),
    "Trimming": (
        "forced_oblique",
        "fitting.trim_extreme_propensities",
        lambda nuisance, *_: nuisance,
    ),
    "An oblique trimming boundary": (
        "separated",
        "stages.overlap._fit_linear_index",
        return_constant(()),
    ),
}


def evaluate_ablation(mechanism: str | None, design: str, run_index: int) -> dict[str, float]:
    if mechanism is None:
        return evaluate_report(design, run_index)
    _, target, replacement = ABLATIONS[mechanism]
    with mock.patch(f"report_builder.nuisance.{target}", replacement):
        return evaluate_report(design, run_index)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mechanisms", nargs="*", default=list(ABLATIONS))
    parser.add_argument("--design", help="measure this design instead of each mechanism's own")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    arguments, miss_count = parser.parse_args(), 0
    print("| Without | Design | Runs | RMSE | Width | Covers, with | without |")
    print("|---|---" + "|--:" * 5 + "|")
    with ProcessPoolExecutor(arguments.jobs) as executor:

        @cache
        def summarize_runs(mechanism: str | None, design: str, run_count: int) -> np.ndarray:
            runs = executor.map(partial(evaluate_ablation, mechanism, design), range(run_count))
            table = pd.DataFrame(runs).astype(float)
            return np.array(
                [np.sqrt((table.report**2).mean()), table.se.mean(), table.covers.mean()]
            )

        for mechanism in arguments.mechanisms:
            design = arguments.design or ABLATIONS[mechanism][0]
            run_count = max(arguments.runs // 4, 2) if design == "large_waves" else arguments.runs
            full, ablated = (summarize_runs(name, design, run_count) for name in (None, mechanism))
            rmse_ratio, width_ratio = ablated[:2] / full[:2]
            is_worse = max(rmse_ratio, width_ratio, full[2] / max(ablated[2], 0.01)) >= MIN_RATIO
            miss_count += not is_worse
            print(
                f"| {mechanism}{' (miss)' * (not is_worse)} | {design} | {run_count} "
                f"| {rmse_ratio:.2f} | {width_ratio:.2f} | {100 * full[2]:.0f} "
                f"| {100 * ablated[2]:.0f} |",
                flush=True,
            )
    return int(miss_count > 0)


if __name__ == "__main__":
    sys.exit(main())
