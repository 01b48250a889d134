"""The diagnostics that depend on no other one. `STANDALONE_DIAGNOSTICS` lists them by name.

Each name is a field of `TreatmentResult`, and a module of `diagnostics` with two functions:

    plan_diagnostic(plan, experiment, samples, treatment) -> Deferred[Result] | Skipped
    collect_findings(result, treatment_name) -> Iterable[FindingData]
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from .. import diagnostics
from ..aggregation.plan import AggregationPlan, Deferred
from ..diagnostics.findings import FindingData
from ..diagnostics.inputs.experiment import Experiment, Treatment
from ..diagnostics.inputs.samples import Samples
from ..results.common import Skipped
from ..results.report import STANDALONE_DIAGNOSTICS, TreatmentResult

_MODULES = {
    name: import_module(f".{name}", diagnostics.__name__) for name in STANDALONE_DIAGNOSTICS
}


def plan_diagnostics(
    plan: AggregationPlan, experiment: Experiment, samples: Samples, treatment: Treatment
) -> dict[str, Deferred[Any] | Skipped]:
    return {
        name: module.plan_diagnostic(plan, experiment, samples, treatment)
        for name, module in _MODULES.items()
    }


def collect_findings(treatment: TreatmentResult) -> Iterator[FindingData]:
    for name, module in _MODULES.items():
        if not isinstance(result := getattr(treatment, name), Skipped):
            yield from module.collect_findings(result, treatment.name)
