"""A library call leaves no process or cache file behind. Each case runs in a new interpreter."""

import os

import pytest
import tools
from samples import reports

PRELUDE = f"""
import os, subprocess, sys, threading, psutil
import report_builder as rb

os.process_cpu_count = lambda: 2
started, popen = [], subprocess.Popen

class RecordingPopen(popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        if any(str(argument).endswith("svg.py") for argument in command):
            started.append(self)

subprocess.Popen = RecordingPopen

def build(**options):
    return rb.build_report(rb.demo_campaign(900), **{reports.SMALL}, **options)

def assert_workers_stopped(expected_count):
    assert len(started) == expected_count, started
    assert not psutil.Process().children(recursive=True)
"""
SCRIPTS = {
    "build, then render": """
report = build()
assert_workers_stopped(0)
page = report.to_html()
assert_workers_stopped(2)
assert rb.Report(report.results).to_html() == page  # rendered in-process
assert_workers_stopped(2)
assert threading.active_count() == 1
""",
    "build with output": """
build(output=sys.argv[1] + ".json")
assert_workers_stopped(0)
build(output=sys.argv[1] + ".html")
assert_workers_stopped(2)
""",
    "failed build": """
try:
    build(output=sys.argv[1] + ".html", effect="absent")
except rb.ReportError:
    assert_workers_stopped(2)
else:
    raise AssertionError("expected ReportError")
""",
    "killed workers": """
from report_builder.reporting import render_workers
report = build()
with render_workers.use_workers():
    for worker in started:
        worker.kill()
    assert "<svg" in report.to_html()
assert_workers_stopped(2)
""",
    "forked process": """
report = build()
page = report.to_html()
if not os.fork():
    assert rb.Report(report.results).to_html() == page
    assert_workers_stopped(3)
    os._exit(0)
assert os.wait()[1] == 0
""",
}


@pytest.fixture
def temp_directory(tmp_path):
    (path := tmp_path / "temp").mkdir()
    return path


@pytest.mark.parametrize("case", SCRIPTS)
def test_library_call_leaves_no_worker_or_temp_file(case, tmp_path, temp_directory):
    if case == "forked process" and not hasattr(os, "fork"):
        pytest.skip("os.fork is unavailable")
    script = PRELUDE + SCRIPTS[case]
    process = tools.run_python("-c", script, tmp_path / "r", TMPDIR=str(temp_directory))
    assert process.returncode == 0, process.stderr
    assert list(temp_directory.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="sets TMPDIR")
def test_command_caches_compiled_templates(tmp_path, temp_directory):
    (source,) = reports.get_small_report().write(tmp_path / "r.json")
    command = ["-m", "report_builder", "render", source, "-o", tmp_path / "r.html"]
    assert tools.run_python(*command, TMPDIR=str(temp_directory)).returncode == 0
    assert list(temp_directory.rglob("causal-report-*.cache"))
