"""Refitting a saved report's baseline model on the data that the report was built from."""

from typing import Any

from ..config.settings import Dialect, Settings, parse_group
from ..data.roles import Roles
from ..errors import InputError, UsageError
from ..io.dask.cluster import open_reader_factory, run_with_stable_rows
from ..models.scoring import add_predictions
from ..nuisance.learning.learners import load_scikit_learn
from ..reporting.messages.baseline import describe_baseline
from ..results.report import Results
from ..runtime.progress import NullProgress
from ..runtime.threads import limit_blas_threads
from .inputs import open_sources
from .provenance import get_versions


def refit_baseline(results: Results, data: Any) -> Any:
    provenance = results.provenance
    settings, dialect = (parse_group(group, provenance.settings) for group in (Settings, Dialect))
    assert isinstance(settings, Settings) and isinstance(dialect, Dialect)
    if not settings.fit:
        raise UsageError("This report was not built with --fit. Remove --fitted-on.")
    changed_versions = [
        f"{name} {version}"
        for name, version in provenance.versions.items()
        if get_versions().get(name) != version
    ]
    mismatch_error = InputError(
        f"The report's baseline cannot be fitted again identically: it was built with "
        f"{', '.join(changed_versions) or 'another kind of machine'}. "
        "Use that, or rebuild the report."
    )
    if provenance.versions["causal-report"] != get_versions()["causal-report"]:
        raise mismatch_error

    def fit_model(rows: Any) -> Any:
        table = open_sources(rows, None, settings, dialect, provenance.get_data_dialect()).table
        if (
            table.compute_sha256(Roles.from_settings(table, settings).build_request().columns)
            != provenance.inputs[0].sha256
        ):
            raise InputError(
                f"{table.name} is not the data that this report was built from: its SHA-256 "
                f"differs. Pass the unchanged {provenance.inputs[0].name} to --fitted-on."
            )
        load_scikit_learn()
        with limit_blas_threads(), open_reader_factory(table, None, NullProgress()) as open_reader:
            scoring = add_predictions(table, None, settings, None, open_reader, NullProgress())
        if (
            not scoring.baseline_summary
            or describe_baseline(scoring.baseline_summary) != results.method.baseline
        ):
            raise mismatch_error
        return scoring.model

    return run_with_stable_rows(fit_model, data)
