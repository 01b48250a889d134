"""A library call leaves the state of its host process unchanged."""

import gc
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from experiments import FEATURES, ROLES, make_experiment
from threadpoolctl import ThreadpoolController

import report_builder
from report_builder import InputError, build_report

pytestmark = pytest.mark.quick
MODEL_OPTIONS = ROLES | {"effect": None, "features": FEATURES}
IMPORT_AND_BUILD = """
import gc, sys, warnings

gc.set_threshold = gc.disable = gc.freeze = sys.setswitchinterval = None  # a call would raise
filters = list(warnings.filters)
import report_builder as rb
assert warnings.filters == filters

import numpy, pandas, scipy.sparse, scipy.special  # these add filters of their own
filters = list(warnings.filters)
options = dict(treatment="offer", control="No offer", outcome="purchase", features=["age"])
rb.build_report(rb.demo_campaign(500), **options)
assert warnings.filters == filters, warnings.filters
"""


def get_interpreter_state():
    return gc.get_threshold(), sys.getswitchinterval(), list(warnings.filters), warnings.showwarning


def test_first_import_and_build_leave_interpreter_unchanged():
    subprocess.run([sys.executable, "-c", IMPORT_AND_BUILD], check=True)


def test_interpreter_state_unchanged_during_and_after_build():
    states = []

    def predict(rows):
        states.append(get_interpreter_state())
        return rows.a

    build_report(make_experiment(500), **MODEL_OPTIONS)  # triggers the lazy third-party imports
    expected = get_interpreter_state()
    build_report(make_experiment(confounding=1), model=predict, **MODEL_OPTIONS)
    assert states and all(state == expected for state in states)
    assert get_interpreter_state() == expected


def test_blas_thread_limit_restored_after_success_and_error():
    blas, limits_during_build = ThreadpoolController().select(user_api="blas"), set()

    def get_limits():
        return {library["num_threads"] for library in blas.info()}

    def predict(rows):
        limits_during_build.update(get_limits())
        return rows.a

    with blas.limit(limits=2):
        build_report(make_experiment(500), model=predict, **MODEL_OPTIONS)
        assert (limits_during_build, get_limits()) == ({1}, {2})
        with pytest.raises(InputError):
            build_report(make_experiment(500).assign(y=0), **ROLES)
        assert get_limits() == {2}


def test_build_and_render_write_no_package_files():
    def list_package_files():
        paths = Path(report_builder.__file__).parent.rglob("*")
        return {path for path in paths if path.is_file() and path.suffix != ".pyc"}

    expected = list_package_files()
    build_report(make_experiment(500), **ROLES).to_html()
    assert list_package_files() == expected
