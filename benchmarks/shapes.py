"""Time inputs of other shapes, each at a typical size and at ten times that.

    python -m benchmarks.shapes [--only NAME] [--repeats 1]

Each is timed as a whole process, through the command and through a Python script.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from .timing import build_command, compile_package, measure_best_run, print_row

BUILD_SCRIPT = """
import sys, report_builder
report_builder.build_report(sys.argv[1], config=sys.argv[2]).write(sys.argv[3])
"""
DUCKDB_SCRIPT = BUILD_SCRIPT.replace(
    "sys.argv[1]", "__import__('duckdb').read_parquet(sys.argv[1])"
)


def generate_campaign(
    row_count: int, feature_count: int = 12, treatment_count: int = 1, confounded: bool = False
):
    rng = np.random.default_rng(row_count + feature_count)
    x = rng.standard_normal((feature_count, row_count), np.float32)
    frame = pd.DataFrame(x.T).add_prefix("f")
    frame["f11"] = pd.Categorical.from_codes(
        rng.integers(0, 20, row_count), list("abcdefghijklmnopqrst")
    )
    baseline = 0.3 + 0.15 * np.sign(x[1]) * np.tanh(x[2])
    arm = rng.integers(0, treatment_count + 1, row_count)
    if confounded:
        arm = (rng.random(row_count) < 0.2 + baseline).astype(int)
    effects = np.array([0.04 + 0.05 * np.tanh(x[index % 10]) for index in range(treatment_count)])
    received_effect = np.vstack([np.zeros(row_count), effects])[arm, np.arange(row_count)]
    get_effect_options = {
        f"s{index + 1}": effect + 0.01 * x[-2] for index, effect in enumerate(effects)
    }
    return frame.assign(
        w=arm,
        y=(rng.random(row_count) < baseline + received_effect).astype("int8"),
        **get_effect_options,
    )


def add_clusters(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(home=np.arange(len(frame)) // 3)


def generate_extended_campaign(row_count: int) -> pd.DataFrame:
    frame, rng = generate_campaign(row_count), np.random.default_rng(0)
    store = rng.integers(0, 200, row_count)
    return frame.assign(
        spend=frame.y * rng.lognormal(3, 1, row_count),
        left=rng.random(row_count) < 0.02,
        count=rng.integers(1, 4, row_count),
        day=np.datetime64("2024-01-01") + rng.integers(0, 90, row_count),
        store=store,
        by_store=(rng.random(row_count) < 0.2 + 0.003 * store).astype("int8"),
    )


def get_effect_options(treatment_count: int) -> dict:
    return {"effect": [f"{index}=s{index}" for index in range(1, treatment_count + 1)]}


@dataclass(frozen=True)
class Shape:
    name: str
    row_count: int = 100_000
    generate: Callable[[int], pd.DataFrame] = generate_campaign
    options: dict = field(default_factory=dict)
    suffix: str = "parquet"
    output: str = "report.html"
    script: str = BUILD_SCRIPT


POLICY_OPTIONS = {"value": 10, "cost": 0.4, "budget": 10_000, "rival": "f3"}
SHAPES = (
    Shape("Plain"),
    Shape("CSV", suffix="csv"),
    Shape("Costs, a budget and a rival", options=POLICY_OPTIONS),
    Shape("PDF", output="report.pdf"),
    Shape(
        "10 treatments",
        generate=lambda row_count: generate_campaign(row_count, treatment_count=10),
        options=get_effect_options(10),
    ),
    Shape(
        "500 features", 20_000, lambda row_count: generate_campaign(row_count, feature_count=500)
    ),
    Shape(
        "Clusters of 3 rows",
        300_000,
        lambda row_count: add_clusters(generate_campaign(row_count)),
        {"cluster": "home"},
    ),
    Shape("Five rivals", options={"rival": [f"f{index}" for index in range(5)]}),
    Shape(
        "Tied scores, sorted",
        generate=lambda row_count: generate_campaign(row_count).round({"s1": 2}).sort_values("s1"),
    ),
    Shape("A cost per outcome", options={"value": 10, "cost_per_outcome": 1}),
    Shape(
        "Two more outcomes, a cap and two breakdowns",
        generate=generate_extended_campaign,
        options={"outcome": ["y", "spend"], "guardrail": "left", "cap": 0.99, "by": ["day", "f11"]},
    ),
    Shape("Weights", generate=generate_extended_campaign, options={"weight": "count"}),
    Shape(
        "200 stores with their own shares",
        generate=generate_extended_campaign,
        options={
            "treatment": "by_store",
            "features": [*(f"f{index}" for index in range(12)), "store"],
        },
    ),
    Shape("DuckDB, in the script", script=DUCKDB_SCRIPT),
    Shape(
        "Confounded, needing trees",
        generate=lambda row_count: generate_campaign(row_count, confounded=True),
    ),
    Shape("`--fit`", options={"fit": True, "effect": []}),
)


def write_inputs(shape: Shape, row_count: int, directory: Path) -> tuple[Path, Path]:
    frame = shape.generate(row_count)
    data, config = directory / f"data.{shape.suffix}", directory / "options.toml"
    if shape.suffix == "csv":
        pa.csv.write_csv(
            pa.Table.from_pandas(frame.astype({"f11": str}), preserve_index=False), data
        )
    else:
        frame.to_parquet(data, index=False)
    features = [name for name in frame if name.startswith("f")]
    options = {"treatment": "w", "outcome": "y", "effect": "s1", "features": features}
    options |= shape.options
    config.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in options.items()))
    return data, config


def build_commands(shape: Shape, data: Path, config: Path) -> tuple[list, list]:
    """Return the command lines that build the report through the CLI and through a script."""
    output = config.with_name(shape.output)
    script = [sys.executable, "-c", shape.script, data, config, output]
    return build_command("build", data, "--config", config, "-o", output), script


def time_assign_and_review(directory: Path, repeat_count: int) -> None:
    data, config = write_inputs(Shape("", options={"value": 10, "cost": 0.4}), 100_000, directory)
    report_path, assignments_path, audience_path = (
        directory / name for name in ("report.json", "list.csv", "rows.csv")
    )
    measure_best_run(build_command("build", data, "--config", config, "-o", report_path), 1)
    runs = {
        "assign": [audience_path, "--rule", "model", "--holdout", "0.1", "-o", assignments_path],
        "review": [assignments_path, audience_path, "-o", directory / "review.html"],
    }
    timings = {name: [] for name in runs}
    for row_count in (100_000, 1_000_000):
        generate_campaign(row_count)[["s1", "y"]].to_csv(audience_path, index_label="id")
        for name, arguments in runs.items():
            timings[name].append(
                measure_best_run(
                    build_command(name, report_path, *arguments, "--id", "id"), repeat_count
                )
            )
    for name, (small, large) in timings.items():
        seconds = (f"{small.seconds:.1f} s", "", f"{large.seconds:.1f} s", "")
        print_row(f"`{name}`", "100,000", *seconds, large.memory)


def time_shape(shape: Shape, directory: Path, repeat_count: int) -> None:
    timings = []
    for row_count in (shape.row_count, 10 * shape.row_count):
        data, config = write_inputs(shape, row_count, directory)
        timings += [
            measure_best_run(command, repeat_count)
            for command in build_commands(shape, data, config)
        ]
    peak = max(timings, key=lambda timing: timing.peak_bytes).memory
    print_row(
        shape.name, f"{shape.row_count:,}", *(f"{timing.seconds:.1f} s" for timing in timings), peak
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of a shape's name")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    compile_package()
    print_row(
        "Input", "Rows", "Command", "Python", "Command, 10× rows", "Python, 10× rows", "Peak memory"
    )
    print_row("---", *["--:"] * 6)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for shape in (shape for shape in SHAPES if arguments.only in shape.name):
            time_shape(shape, Path(temporary_directory), arguments.repeats)
        if arguments.only in "assign, review":
            time_assign_and_review(Path(temporary_directory), arguments.repeats)


if __name__ == "__main__":
    main()
