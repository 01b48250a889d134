"""Measure speed and memory, and print each measurement with its target.

    python -m benchmarks.speed [--only NAME ...] [--repeats 3] [--data DIRECTORY]

It needs the `test` and `peers` extras, 5 GB of disk, and about ten minutes.
"""

import argparse
import sys
import tempfile
import timeit
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from report_builder import load_report, uplift_metrics

from .shapes import (
    Shape,
    add_clusters,
    build_commands,
    generate_campaign,
    get_effect_options,
    write_inputs,
)
from .timing import (
    BENCHMARK_DIRECTORY,
    Timing,
    build_command,
    compile_package,
    ensure_data_file,
    measure_best_run,
    measure_interleaved,
    print_row,
)

FEATURES = ",".join(f"f{index}" for index in range(12))
ROLES = ["--treatment", "w", "--outcome", "y", "--effect", "score", "--features", FEATURES]
MAX_ROW_COUNT = 14_000_000
TRUE_EFFECT = 0.04
TableRows = Iterator[tuple[str, str, str, str, str]]
"""Rows of (label, measurement, reference measurement, result, target)."""


def format_timing(timing: Timing) -> str:
    return f"{timing.seconds:.1f} s, {timing.memory}"


def create_metric_calls(row_count: int) -> list:
    from causalml.metrics import auuc_score, qini_score
    from sklift.metrics import qini_auc_score, uplift_auc_score

    rng = np.random.default_rng(row_count)
    score, w = rng.normal(size=row_count), rng.integers(0, 2, row_count)
    y = (rng.random(row_count) < 0.3 + 0.05 * w * np.tanh(score)).astype(int)
    frame = pd.DataFrame({"y": y, "w": w, "score": score})
    return [
        lambda: (uplift_auc_score(y, score, w), qini_auc_score(y, score, w)),
        lambda: (auuc_score(frame), qini_score(frame)),
        lambda: uplift_metrics(y, w, score),
    ]


@dataclass(frozen=True)
class BenchmarkSuite:
    directory: Path
    repeat_count: int

    def build_report_command(self, data: Path) -> list:
        return build_command("build", data, *ROLES, "-o", self.directory / "report.html")

    def prepare_shape(self, shape: Shape) -> tuple[list, list]:
        return build_commands(shape, *write_inputs(shape, shape.row_count, self.directory))

    def measure_metrics(self) -> TableRows:
        warnings.simplefilter("ignore")
        for row_count in (10_000, 100_000, 1_000_000):
            calls = create_metric_calls(row_count)
            rounds = [
                [timeit.timeit(call, number=1) for call in calls]
                for _ in range(3 * self.repeat_count)
            ]
            *reference, measured = 1_000 * np.min(rounds, axis=0)
            times = (
                f"{measured:.1f} ms",
                f"{min(reference):.1f} ms",
                f"{min(reference) / measured:.1f}× faster",
            )
            yield f"`uplift_metrics` against the faster peer, {row_count:,} rows", *times, "2×"

    def measure_report(self) -> TableRows:
        for row_count, target in ((50_000, 3), (1_000_000, 15), (MAX_ROW_COUNT, 30)):
            data = ensure_data_file(self.directory, row_count)
            notebook = [
                sys.executable,
                BENCHMARK_DIRECTORY / "notebook_baseline.py",
                data,
                self.directory / "n.html",
            ]
            notebook += ["--intervals"] * (row_count < MAX_ROW_COUNT)
            if row_count < 1_000_000:
                measured, reference = measure_interleaved(
                    [self.build_report_command(data), notebook], self.repeat_count
                )
            else:
                measured, reference = (
                    measure_best_run(self.build_report_command(data), self.repeat_count),
                    measure_best_run(notebook, 1),
                )
            ratio = f"{reference.seconds / measured.seconds:.1f}× faster"
            label = f"The report against the notebook, {row_count:,} rows"
            yield label, format_timing(measured), format_timing(reference), ratio, f"{target}×"

    def compare_commands(
        self, label: str, commands: list[list], target: str, repeat_count: int
    ) -> TableRows:
        measured, reference = measure_interleaved(commands, repeat_count)
        yield (
            label,
            format_timing(measured),
            format_timing(reference),
            f"{measured.seconds / reference.seconds:.2f}× as long",
            target,
        )

    def measure_csv(self) -> TableRows:
        commands = [
            self.build_report_command(ensure_data_file(self.directory, MAX_ROW_COUNT, suffix))
            for suffix in ("csv", "parquet")
        ]
        return self.compare_commands(
            f"CSV against Parquet, {MAX_ROW_COUNT:,} rows", commands, "1.5×", 2
        )

    def measure_confounded(self) -> TableRows:
        command = self.prepare_shape(
            Shape("", MAX_ROW_COUNT, partial(generate_campaign, confounded=True), output="own.html")
        )[0]
        commands = [
            command,
            self.build_report_command(ensure_data_file(self.directory, MAX_ROW_COUNT)),
        ]
        yield from self.compare_commands(
            f"Confounded against randomized, {MAX_ROW_COUNT:,} rows", commands, "3×", 2
        )
        ate = load_report(command[-1]).results.treatments[0].adjusted.ate
        interval = f"{ate.value:.4f} ({ate.low:.4f} to {ate.high:.4f})"
        verdict = "covered" if ate.low <= TRUE_EFFECT <= ate.high else "missed"
        yield "Its effect against the truth", interval, f"{TRUE_EFFECT:.4f}", verdict, "covered"

    def measure_script(self) -> TableRows:
        commands = list(self.prepare_shape(Shape(""))[::-1])
        label = "A Python script against the command, 100,000 rows"
        return self.compare_commands(label, commands, "1.1×", 2 * self.repeat_count)

    def measure_wide(self) -> TableRows:
        shape = Shape("", 2_000, partial(generate_campaign, feature_count=2_000))
        timing = measure_best_run(self.prepare_shape(shape)[0], 2)
        cpu = f"{timing.cpu_seconds:.1f} CPU s"
        yield "2,000 features, 2,000 rows", format_timing(timing), "", cpu, "8.75 CPU s"

    def measure_memory(self) -> TableRows:
        clusters = {"cluster": "home"}
        for shape in (
            Shape("500 features", 200_000, partial(generate_campaign, feature_count=500)),
            Shape(
                "A million clusters",
                3_000_000,
                lambda row_count: add_clusters(generate_campaign(row_count)),
                clusters,
            ),
            Shape(
                "50 treatments with clusters",
                500_000,
                lambda row_count: add_clusters(generate_campaign(row_count, treatment_count=50)),
                clusters | get_effect_options(50),
            ),
        ):
            timing = measure_best_run(self.prepare_shape(shape)[0], 1)
            yield (
                f"{shape.name}, {shape.row_count:,} rows",
                format_timing(timing),
                "",
                timing.memory,
                "1 GB",
            )


BENCHMARK_NAMES = ("metrics", "report", "csv", "confounded", "script", "wide", "memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARK_NAMES, default=BENCHMARK_NAMES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path, help="keep the generated files here")
    arguments = parser.parse_args()
    compile_package()
    print_row("Work", "causal-report", "Against", "Result", "Target")
    print_row("---", *["--:"] * 4)
    with tempfile.TemporaryDirectory() as temporary_directory:
        suite = BenchmarkSuite(arguments.data or Path(temporary_directory), arguments.repeats)
        for name in arguments.only:
            for row in getattr(suite, f"measure_{name}")():
                print_row(*row)


if __name__ == "__main__":
    main()
