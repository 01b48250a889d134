"""Reports on a causal (uplift) model's predictions: one HTML file, and a matching PDF."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import FindingsError, InputError, OutputError, ReportError, UsageError

if TYPE_CHECKING:
    from .archive.loading import load_report
    from .archive.verification import Verification, verify_report
    from .builder import build_report
    from .data.preparation.table import prepare_table
    from .demo import demo_campaign
    from .metrics.scorer import uplift_scorer
    from .metrics.uplift import uplift_metrics
    from .planning import plan_experiment
    from .report import Report
    from .results.common import Skipped
    from .results.plan import ExperimentPlan
    from .results.report import Results

__version__ = "0.5.0"
__all__ = [
    "ExperimentPlan",
    "FindingsError",
    "InputError",
    "OutputError",
    "Report",
    "ReportError",
    "Results",
    "Skipped",
    "UsageError",
    "Verification",
    "build_report",
    "demo_campaign",
    "load_report",
    "plan_experiment",
    "prepare_table",
    "uplift_metrics",
    "uplift_scorer",
    "verify_report",
]

# The module of each lazy export, so that `causal-report --help` does not import NumPy.
_MODULES = {
    "ExperimentPlan": "results.plan",
    "Report": "report",
    "Results": "results.report",
    "Skipped": "results.common",
    "Verification": "archive.verification",
    "build_report": "builder",
    "demo_campaign": "demo",
    "load_report": "archive.loading",
    "plan_experiment": "planning",
    "prepare_table": "data.preparation.table",
    "uplift_metrics": "metrics.uplift",
    "uplift_scorer": "metrics.scorer",
    "verify_report": "archive.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
