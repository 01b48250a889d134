import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=20)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--pin-workers", action="store_true", help="give each xdist worker one core")


def pytest_configure(config):
    if config.getoption("--pin-workers") and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """CI installs every tool, so there a skip means that something went untested."""
    if report.skipped and os.environ.get("CAUSAL_REPORT_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped here: {report.longrepr}"
    return report
