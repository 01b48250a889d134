"""Time `prepare` against a pandas merge and groupby: python -m benchmarks.prepare DIRECTORY"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .timing import build_command, measure_interleaved, print_row

OPTIONS = "--id customer --sum revenue --start start --event-time time --window 14"
PANDAS_SCRIPT = """
import sys
import pandas as pd

def read(path, time_column):
    if path.endswith(".csv"):
        return pd.read_csv(path, parse_dates=[time_column])
    return pd.read_parquet(path)

units, events = read(sys.argv[1], "start"), read(sys.argv[2], "time")
window = pd.Timedelta(days=14)
units = units[units.start + window <= events.time.max()]
events = events.merge(units[["customer", "start"]], on="customer")
events = events[(events.time >= events.start) & (events.time < events.start + window)]
sums = events.groupby("customer").revenue.agg(revenue="sum", event_count="size")
units.merge(sums, on="customer", how="left").fillna(0).to_parquet(sys.argv[3])
"""


def write_inputs(paths: list[Path], event_count: int, has_text_ids: bool) -> None:
    rng, unit_count = np.random.default_rng(0), event_count // 10
    ids = pa.array([f"C{i:08}" for i in range(unit_count)] if has_text_ids else range(unit_count))

    def draw_times(count: int, day_count: int) -> np.ndarray:
        return np.datetime64("2026-03-01", "s") + rng.integers(day_count * 86_400, size=count)

    units = {
        "customer": ids,
        "group": rng.choice(["control", "mail"], unit_count),
        "start": draw_times(unit_count, 30),
    }
    events = {
        "customer": ids.take(rng.integers(unit_count, size=event_count)),
        "time": draw_times(event_count, 40),
        "revenue": rng.lognormal(3, 1, event_count).round(2),
    }
    for columns, path in zip((units, events), paths, strict=True):
        write = pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table
        write(pa.table(columns), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument(
        "--cases", nargs="+", default=["integer.parquet", "text.parquet", "text.csv"]
    )
    arguments = parser.parse_args()
    print_row("ids and format", "prepare", "pandas", "ratio", "CPU ratio")
    for case in arguments.cases:
        paths = [arguments.directory / f"{name}-{arguments.events}-{case}" for name in "ue"]
        if not paths[1].exists():
            write_inputs(paths, arguments.events, case.startswith("text"))
        outputs = [arguments.directory / f"{name}.parquet" for name in ("actual", "expected")]
        options = [*OPTIONS.split(), "--events", paths[1], "-o", outputs[0]]
        commands = [
            build_command("prepare", paths[0], *options),
            [sys.executable, "-c", PANDAS_SCRIPT, *paths, outputs[1]],
        ]
        actual, expected = timings = measure_interleaved(commands, 1)
        np.testing.assert_allclose(*(pd.read_parquet(path).revenue for path in outputs))
        print_row(
            case,
            *(f"{run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU s, {run.memory}" for run in timings),
            f"{actual.seconds / expected.seconds:.2f}",
            f"{actual.cpu_seconds / expected.cpu_seconds:.2f}",
        )


if __name__ == "__main__":
    main()
