"""Fault tolerance (interrupts, kills, full disks) and concurrency (threads, processes)."""

import gc
import multiprocessing
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from experiments import FEATURES, ROLES, build_first_treatment, make_experiment

from report_builder import InputError, build_report
from report_builder.io import execution
from report_builder.runtime.progress import NullProgress

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

BUILD_SCRIPT = """
import os, resource, signal, sys
from report_builder.cli import main
{fault}
sys.exit(main(["build", "data.csv", "--treatment", "w", "--outcome", "y", "--effect", "score",
               "-o", "report.json", "-o", "report.html"]))
"""
FAULTS = {
    "full disk": ("resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))", 1),
    "interrupt": ("os.fsync = lambda file: os.kill(os.getpid(), signal.SIGINT)", 130),
    "kill": ("os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
}


@pytest.mark.parametrize("name", FAULTS)
def test_write_fault_preserves_existing_outputs(name, tmp_path):
    make_experiment(500).to_csv(tmp_path / "data.csv")
    for file_name in ("report.json", "report.html"):
        (tmp_path / file_name).write_text("original")
    fault, status = FAULTS[name]
    script = [sys.executable, "-B", "-c", BUILD_SCRIPT.format(fault=fault)]
    process = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == status and "Traceback" not in process.stderr
    assert {path.read_text() for path in tmp_path.glob("report.*")} == {"original"}
    if name != "kill":  # which can leave only a hidden temporary file
        assert len(list(tmp_path.iterdir())) == 3


def test_file_changed_between_passes_raises_input_error(tmp_path, monkeypatch):
    data, path = make_experiment(120_000), tmp_path / "data.csv"
    data.to_csv(path)
    monkeypatch.setattr(execution, "MAX_CACHE_BYTES", 0)
    monkeypatch.setattr(
        NullProgress,
        "start_stage",
        lambda _, name, row_count=None: row_count and data[:-9].to_csv(path),
    )
    with pytest.raises(InputError, match="changed while"):
        build_first_treatment(path)


def test_file_reordered_during_scoring_raises_input_error(tmp_path):
    data, path = make_experiment().rename_axis("id"), tmp_path / "data.csv"
    options = ROLES | {"effect": None, "features": ["a"], "value": 1, "cost": 0.5}
    sort_columns = []

    def predict(rows):
        if sort_columns:
            data.sort_values(sort_columns.pop()).to_csv(path)
        return 0.5 + 0.5 * rows.a

    data.to_csv(path)
    report = build_report(path, model=predict, **options)
    sort_columns += ["a", "b"]
    with pytest.raises(InputError, match="changed while"):
        build_report(path, model=predict, **options)
    with pytest.raises(InputError, match="changed while"):
        report.assign(path, id="id")


def test_build_without_gc_retains_no_rows():
    data = make_experiment(50_000)
    build_report(data, **ROLES, features=FEATURES)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(3):
            build_report(data, **ROLES, features=FEATURES)
        assert tracemalloc.get_traced_memory()[0] < 600_000  # less than two columns
    finally:
        tracemalloc.stop()
        gc.enable()


def estimate_adjusted(seed):
    return build_first_treatment(
        make_experiment(3_000, seed, confounding=0.5), features=FEATURES
    ).adjusted


def test_results_equal_across_threads_and_processes():
    expected = list(map(estimate_adjusted, range(4)))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(estimate_adjusted, range(4))) == expected
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        assert list(processes.map(estimate_adjusted, range(4))) == expected


FORK_PREAMBLE = """
import multiprocessing, pathlib
import report_builder as rb

def render_outputs(name):
    options = dict(treatment="offer", control="No offer", outcome="purchase", features=["age"])
    report = rb.build_report(rb.demo_campaign(1_000), logo="logo.svg", interactive=True, **options)
    report.write(f"{name}.html", f"{name}.eml")
    report.write_chart("summary", f"{name}.png")
    return [pathlib.Path(f"{name}.{suffix}").read_bytes() for suffix in ("html", "png")]

pathlib.Path("logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"/>')
"""
FORK_AFTER_REPORT = """
expected = render_outputs("parent")
with multiprocessing.get_context("fork").Pool(1) as workers:
    assert workers.apply_async(render_outputs, ["worker"]).get(90) == expected
assert render_outputs("again") == expected
"""
FORK_AFTER_VL_CONVERT = """
import vl_convert
vl_convert.vegalite_to_svg({"data": {"values": []}, "mark": "point"})
with multiprocessing.get_context("fork").Pool(1) as workers:
    assert b"<svg" in workers.apply_async(render_outputs, ["worker"]).get(90)[0]
"""
FORK_AFTER_DASK = """
import dask.dataframe as dd

def count_rows():
    frame = dd.from_pandas(rb.demo_campaign(1_000), npartitions=3)
    report = rb.build_report(frame, treatment="offer", control="No offer", outcome="purchase")
    return report.results.n_rows

assert count_rows() == 1_000
with multiprocessing.get_context("fork").Pool(1) as workers:
    assert workers.apply_async(count_rows).get(90) == 1_000
"""


@pytest.mark.parametrize(
    "script",
    [FORK_AFTER_REPORT, FORK_AFTER_VL_CONVERT, FORK_AFTER_DASK],
    ids=["report", "vl_convert", "dask"],
)
def test_forked_worker_does_not_deadlock(script, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    command = [sys.executable, "-c", FORK_PREAMBLE + script]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert process.returncode == 0, process.stderr


def test_threaded_script_without_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "import report_builder as rb\n"
        "def write_report(seed):\n"
        "    data = rb.demo_campaign(2_000, seed)\n"
        "    options = dict(treatment='offer', control='No offer', outcome='purchase')\n"
        "    rb.build_report(data, features=['age'], **options).write(f'{seed}.html')\n"
        "list(ThreadPoolExecutor(3).map(write_report, range(3)))\n"
        "print('ran')\n"
    )
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.stdout, process.stderr) == ("ran\n", "")
    assert len(list(tmp_path.glob("*.html"))) == 3
