"""Compare the report's average effect with two short cross-fitted AIPW scripts.

    python -m benchmarks.adjustment [--runs 30] [--held-out] [--cache DIRECTORY] [NAME...]

One script uses LightGBM, and the other linear models. On clean trials, the interval is also
compared with that of Lin's (2013) regression adjustment. It needs the `peers` extra. It prints
Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from report_builder import build_report

from . import adjustment_designs as designs
from .hard_designs import Experiment

CLEAN_DESIGNS = designs.CLEAN_DESIGNS | designs.HELD_OUT_CLEAN_DESIGNS
DEVELOPMENT_DESIGNS = designs.CONFOUNDED_DESIGNS | designs.CLEAN_DESIGNS
HELD_OUT_DESIGNS = designs.HELD_OUT_CONFOUNDED_DESIGNS | designs.HELD_OUT_CLEAN_DESIGNS
MAX_LIN_LEVELS = 50


def generate_experiment(name: str, run_index: int) -> Experiment:
    rng = np.random.default_rng([zlib.crc32(name.encode()), run_index])
    return (DEVELOPMENT_DESIGNS | HELD_OUT_DESIGNS | designs.STRESS_DESIGNS)[name](rng)


def split_features(experiment: Experiment) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the standardized numeric features, with dates as numbers, and the categorical ones."""
    table = experiment.frame[experiment.options["features"]]
    labels = table.select_dtypes(exclude=["number", "datetime"]).astype("category")
    numbers = table.drop(columns=labels.columns).apply(pd.to_numeric).astype(float)
    return (numbers - numbers.mean()) / numbers.std(), labels


def encode_linear(numbers: pd.DataFrame, labels: pd.DataFrame) -> sparse.csr_array:
    indicators = numbers.isna().loc[:, numbers.isna().any()]
    blocks = [numbers.fillna(0), indicators, *(pd.get_dummies(labels[name]) for name in labels)]
    return sparse.csr_array(np.hstack(blocks, dtype=float))


def estimate_aipw(inputs, treated, outcome, regressor, classifier) -> float:
    rows, scores = getattr(inputs, "iloc", inputs), np.empty(len(outcome))
    for train, test in KFold(5, shuffle=True, random_state=0).split(outcome):
        control_mean, treated_mean = (
            clone(regressor).fit(rows[arm], outcome[arm]).predict(rows[test])
            for arm in (train[~treated[train]], train[treated[train]])
        )
        model = clone(classifier).fit(rows[train], treated[train])
        propensity = model.predict_proba(rows[test])[:, 1].clip(0.01, 0.99)
        scores[test] = (treated_mean - control_mean) + np.where(
            treated[test],
            (outcome[test] - treated_mean) / propensity,
            (control_mean - outcome[test]) / (1 - propensity),
        )
    return float(scores.mean())


def compute_lin_se(matrix: np.ndarray, treated, outcome) -> float:
    matrix, variance = np.column_stack([np.ones(len(outcome)), matrix]), 0.0
    for mask in (treated, ~treated):
        coefficients, _, rank, _ = np.linalg.lstsq(matrix[mask], outcome[mask])
        residuals = outcome[mask] - matrix[mask] @ coefficients
        variance += residuals @ residuals / (mask.sum() - rank) / mask.sum()
    return float(np.sqrt(variance))


def evaluate_baselines(name: str, run_index: int) -> dict[str, float]:
    from lightgbm import LGBMClassifier, LGBMRegressor

    experiment = generate_experiment(name, run_index)
    numbers, labels = split_features(experiment)
    data = experiment.frame.w.to_numpy(bool), experiment.frame.y.to_numpy(float)
    # The library's defaults overfit propensities, which would make this baseline too easy to beat.
    parameters = {"learning_rate": 0.05, "num_leaves": 15, "n_jobs": 1, "verbose": -1}
    trees = LGBMRegressor(**parameters), LGBMClassifier(**parameters)
    linear = Ridge(), LogisticRegression(max_iter=300)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        small_labels = labels.loc[:, labels.nunique() <= MAX_LIN_LEVELS]
        return {
            "lightgbm": estimate_aipw(numbers.join(labels), *data, *trees) - experiment.effect,
            "linear": estimate_aipw(encode_linear(numbers, labels), *data, *linear)
            - experiment.effect,
            "lin_se": compute_lin_se(encode_linear(numbers, small_labels).toarray(), *data),
        }


def evaluate_report(name: str, run_index: int) -> dict[str, float]:
    """Return one run's metrics, of the saved estimate that is meant for all rows.

    The scripts trim no rows, so after trimming that is the untrimmed estimate.
    """
    experiment = generate_experiment(name, run_index)
    results = build_report(experiment.frame, quiet=True, **experiment.options).results
    [treatment] = results.treatments
    estimates = (treatment.headline, treatment.overlap, treatment.empirical)
    ate = next(item.ate for item in estimates if hasattr(getattr(item, "ate", None), "se"))
    ate = getattr(treatment.overlap, "untrimmed", None) or ate
    is_covered = ate.low <= experiment.effect <= ate.high
    return {
        "report": ate.value - experiment.effect,
        "se": ate.se,
        "covers": is_covered,
        "trusted": results.summary[2].status == "good",
        "withheld": treatment.is_withheld,
        "dropped": treatment.positivity.extreme_share,
    }


def evaluate_run(cache: Memory, name: str, run_index: int) -> dict[str, float]:
    return evaluate_report(name, run_index) | cache.cache(evaluate_baselines)(name, run_index)


def summarize_runs(runs: pd.DataFrame) -> dict[str, float]:
    rmse = np.sqrt((runs[["report", "lightgbm", "linear"]] ** 2).mean())
    return {
        "RMSE": rmse.report,
        "To LightGBM": rmse.report / rmse.lightgbm,
        "To linear": rmse.report / rmse.linear,
        "Covers": 100 * runs.covers.mean(),
        "Trusted": 100 * runs.trusted.mean(),
        "Withheld": 100 * runs.withheld.mean(),
        "Rows dropped": 100 * runs.dropped.mean(),
        "Width to Lin": runs.se.mean() / runs.lin_se.mean(),
    }


def check_targets(table: pd.DataFrame) -> list[tuple[str, float, float, float]]:
    """Return each target's description, measured value, and lower and upper bound."""
    ratios, is_clean = table[["To LightGBM", "To linear"]], table.index.isin(CLEAN_DESIGNS)
    clean, failing = table[is_clean], table[table.Covers < 90]
    near_best = (ratios.max(axis=1) <= 1.15).mean()
    return [
        ("Designs with RMSE within 1.15 of the better script, %", 100 * near_best, 90, 100),
        *(
            (f"Confounded: geometric mean of {name}", stats.gmean(ratios[~is_clean][name]), 0, 0.5)
            for name in ratios
        ),
        ("Designs with coverage of 90% or more, %", 100 * (table.Covers >= 90).mean(), 90, 100),
        ("Designs that cover less and are mostly trusted", (failing.Trusted > 50).sum(), 0, 0),
        ("Clean: rows dropped, %", clean["Rows dropped"].mean(), 0, 0),
        ("Clean: verdicts withheld, %", clean.Withheld.mean(), 0, 1),
        ("Clean: largest width relative to Lin", clean["Width to Lin"].max(), 0, 1.1),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    parser.add_argument("--held-out", action="store_true", help="run the held-out designs")
    parser.add_argument("--cache", help="a directory in which to keep the baselines' results")
    arguments, summaries = parser.parse_args(), {}
    cache = Memory(arguments.cache, verbose=0)
    names = arguments.names or (HELD_OUT_DESIGNS if arguments.held_out else DEVELOPMENT_DESIGNS)
    with ProcessPoolExecutor(arguments.jobs) as executor:
        for name in names:
            runs = executor.map(partial(evaluate_run, cache, name), range(arguments.runs))
            summaries[name] = summary = summarize_runs(pd.DataFrame(runs).astype(float))
            if len(summaries) == 1:
                print("| Design |", " | ".join(summary), "|\n|---" + "|--:" * len(summary) + "|")
            if name not in CLEAN_DESIGNS:
                summary["Width to Lin"] = np.nan
            cells = (f"{value:.3g}".replace("nan", "") for value in summary.values())
            print(f"| {name} |", " | ".join(cells), "|", flush=True)
    if arguments.names:
        return 0
    print("\n| Target | Result | Bounds |\n|---|--:|--:|")
    miss_count = 0
    for description, value, low, high in check_targets(pd.DataFrame(summaries).T):
        miss_count += (is_miss := not low <= value <= high)
        print(f"| {description} | {value:.3g}{' (miss)' * is_miss} | {low} to {high} |")
    return int(miss_count > 0)


if __name__ == "__main__":
    sys.exit(main())
