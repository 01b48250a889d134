"""Measure the run time of a process, and the peak resident memory of its process tree."""

import compileall
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

import report_builder

BENCHMARK_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    cpu_seconds: float

    @property
    def memory(self) -> str:
        return f"{self.peak_bytes / 1e9:.2f} GB"


def build_command(*arguments: object) -> list:
    return [Path(sys.executable).with_name("causal-report"), *arguments]


def compile_package() -> None:
    compileall.compile_dir(Path(report_builder.__file__).parent, quiet=1)


def ensure_data_file(directory: Path, row_count: int, suffix: str = "parquet") -> Path:
    path = directory / f"d{row_count}.{suffix}"
    if not path.exists():
        subprocess.run(
            [sys.executable, BENCHMARK_DIRECTORY / "make_data.py", str(row_count), path], check=True
        )
    return path


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def measure_best_run(arguments: list, repeat_count: int) -> Timing:
    return measure_interleaved([arguments], repeat_count)[0]


def measure_interleaved(commands: list[list], repeat_count: int) -> list[Timing]:
    """Return each command's minimum times and maximum memory.

    Runs are interleaved, so that a change in system load affects all commands alike.
    """
    rounds = [
        [_measure_process(list(map(str, command))) for command in commands]
        for _ in range(repeat_count)
    ]
    return [
        Timing(
            min(run.seconds for run in runs),
            max(run.peak_bytes for run in runs),
            min(run.cpu_seconds for run in runs),
        )
        for runs in zip(*rounds, strict=True)
    ]


def _get_children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _measure_process(arguments: list[str]) -> Timing:
    with tempfile.TemporaryFile() as stderr_file:
        start, peak_bytes, children, poll_count = time.perf_counter(), 0, [], 0
        cpu_start = _get_children_cpu_seconds()
        process = psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=stderr_file)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                # Listing children is slow, and competes with them for CPU.
                if poll_count % 100 == 30:
                    children = process.children(recursive=True)
                if poll_count % 5 == 0:
                    peak_bytes = max(
                        peak_bytes, sum(member.memory_info().rss for member in [process, *children])
                    )
            poll_count += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        if process.returncode:
            stderr_file.seek(0)
            raise SystemExit(f"{arguments[0]} failed:\n{stderr_file.read().decode()}")
    return Timing(seconds, peak_bytes, _get_children_cpu_seconds() - cpu_start)
