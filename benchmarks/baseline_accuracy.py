"""Compare the baseline of --fit with EconML's CausalForestDML on known effects.

    python benchmarks/baseline_accuracy.py --rows 100000 --seeds 1

Both are trained on one half of the rows, and evaluated on the other. Prints a Markdown table.
"""

import argparse
import time

import numpy as np
import pandas as pd
from econml.dml import CausalForestDML
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from report_builder.config.settings import Settings
from report_builder.data.dataset import profile_table
from report_builder.data.roles import Roles
from report_builder.io.execution import LocalReader
from report_builder.io.factory import open_table
from report_builder.models.baseline import fit_baseline
from report_builder.runtime.progress import NullProgress
from report_builder.runtime.threads import limit_blas_threads

FEATURES = [f"x{index}" for index in range(10)]


def compute_nonlinear_baseline(x):
    return np.sin(2 * x[0]) + x[1] * x[2] / 2 + np.abs(x[3])


# Each design maps standard normal features to (control outcome, propensity, effect).
DESIGNS = {
    "constant effect": lambda x: (compute_nonlinear_baseline(x), 0.5, np.full(x.shape[1], 0.3)),
    "linear effect": lambda x: (x[0] + x[3], 0.5, 0.5 * x[0] - 0.3 * x[1] + 0.2 * x[2]),
    "step effect": lambda x: (
        compute_nonlinear_baseline(x),
        0.5,
        1.0 * (x[0] > 0.5) - 0.5 * (x[1] < 0),
    ),
    "smooth interaction": lambda x: (x[2], 0.5, 2 * expit(3 * x[0]) * expit(3 * x[1])),
    "product and wave": lambda x: (
        compute_nonlinear_baseline(x),
        0.5,
        0.5 * x[0] * x[1] + 0.5 * np.sin(2 * x[2]),
    ),
    "confounded": lambda x: (
        compute_nonlinear_baseline(x) + x[0],
        expit(x[0] + x[3] / 2),
        np.logaddexp(0, x[1]) - x[0] / 4,
    ),
    "10% treated": lambda x: (compute_nonlinear_baseline(x), 0.1, np.maximum(x[0], 0)),
    "class outcome": lambda x: (0.05 + 0.3 * expit(x[0] + x[1]), 0.5, 0.15 * expit(3 * x[2])),
}


def generate_experiment(name, row_count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(len(FEATURES), row_count))
    baseline, propensity, effect = DESIGNS[name](x)
    treated = (rng.random(row_count) < propensity).astype(int)
    mean = baseline + treated * effect
    outcome = rng.random(row_count) < mean if name == "class outcome" else rng.normal(mean)
    return pd.DataFrame(x.T, columns=FEATURES).assign(t=treated, y=outcome * 1.0), effect


def run_baseline(frame, seed):
    """Return the predicted effects of the test rows, the train indices and the test indices."""
    settings = Settings(treatment="t", outcome="y", features=tuple(FEATURES), fit=True, seed=seed)
    table = open_table(frame)
    with limit_blas_threads():
        roles = Roles.from_settings(table, settings)
        dataset = profile_table(
            table, roles, settings, lambda *arguments: LocalReader(*arguments, NullProgress())
        )
        model, _ = fit_baseline(dataset, ("effect",), seed)
    sample = dataset.samples[0]
    train_indices, test_indices = (
        sample.positions[~sample.evaluation_mask],
        sample.positions[sample.evaluation_mask],
    )
    return model.predict(frame.iloc[test_indices])["effect"].to_numpy(), train_indices, test_indices


def run_forest(frame, train_indices, test_indices, seed):
    # Boosted nuisance models are much faster than its default search among forests.
    forest = CausalForestDML(
        model_y=HistGradientBoostingRegressor(random_state=seed),
        model_t=HistGradientBoostingClassifier(random_state=seed),
        discrete_treatment=True,
        random_state=seed,
    )
    train_frame = frame.iloc[train_indices]
    forest.fit(train_frame["y"], train_frame["t"], X=train_frame[FEATURES])
    return forest.effect(frame.iloc[test_indices][FEATURES])


def time_call(function, *arguments):
    """Return the result of `function`, and its (wall, CPU) seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return result, (time.perf_counter() - wall, time.process_time() - cpu)


def measure_design(name, row_count, seed):
    """Return (baseline, forest) pairs: median error, RMS error, wall seconds, CPU seconds."""
    frame, effect = generate_experiment(name, row_count, seed)
    (baseline_result, train_indices, test_indices), baseline_times = time_call(
        run_baseline, frame, seed
    )
    forest_result, forest_times = time_call(run_forest, frame, train_indices, test_indices, seed)
    errors = np.abs(np.array([baseline_result, forest_result]) - effect[test_indices])
    times = np.transpose([baseline_times, forest_times])
    return [np.median(errors, axis=1), np.sqrt(np.mean(errors**2, axis=1)), *times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    print("Each cell is baseline / forest.\n")
    print(
        "| design | median error | RMS error | wall seconds | CPU seconds |\n|---|---|---|---|---|"
    )
    for name in DESIGNS:
        runs = [measure_design(name, options.rows, seed) for seed in range(options.seeds)]
        medians = zip(np.median(runs, axis=0), (3, 3, 1, 1), strict=True)
        cells = [
            f"{baseline_result:.{digits}f} / {forest_result:.{digits}f}"
            for (baseline_result, forest_result), digits in medians
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
