"""`build_report`, the library's main entry point."""

import os
from typing import Any

from .config.descriptors import with_signature
from .config.settings import BuildArguments, ReportStyle, RunOptions, merge_options, parse_group
from .diagnostics.findings import filter_by_gates
from .errors import FindingsError
from .pipeline.build import compute_results
from .report import Report, check_outputs
from .reporting import formats
from .runtime.progress import show_progress


@with_signature(BuildArguments)
def build_report(
    data: Any,
    *,
    model: Any = None,
    outcome_model: Any = None,
    propensity_model: Any = None,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Report:
    """Build a report from a table of treatments, outcomes and predicted effects.

        report = build_report(test, treatment="group", outcome="visit", effect="uplift",
                              features=["age", "region"])
        report.write("report.html", "report.pdf")

    Args:
        data: A path, a pandas, Polars or Dask frame, a DuckDB relation, or an Arrow table or
            stream. It is never modified.
        model: A fitted effect model that scores the rows, instead of `effect`.
        outcome_model: A scikit-learn regressor, or a classifier for a class outcome, that replaces
            the built-in model of the outcome. Clones of it are cross-fitted on `features`.
        propensity_model: A scikit-learn classifier that likewise models who was treated.
        config: The path of a TOML file of options. Keyword arguments take precedence.
        **options: The options of the command, with underscores for dashes. `treatment` and
            `outcome` name the required columns. `effect` and `rival` may also be arrays, and
            `rival` fitted models. Files are written only if `output` is set.

    Returns:
        The `Report`. In its `results`, a part that could not be computed is a `Skipped`.

    Raises:
        UsageError: An option is unknown, invalid, or conflicts with another.
        InputError: The data cannot be read, or cannot support a report.
        OutputError: A path of `output` cannot be written.
        FindingsError: A finding matches `fail_on`. The error carries the report.
    """
    options = merge_options(config, options)
    run, style = parse_group(RunOptions, options), parse_group(ReportStyle, options)
    if run.output:
        check_outputs(run.output, (data, run.train, config, *run.previous, *style.paths))
    with formats.use_workers_for_outputs(run.output):
        with show_progress(run.quiet) as progress:
            estimators = {"outcome_model": outcome_model, "propensity_model": propensity_model}
            output = compute_results(data, model, options | estimators, progress)
        report = Report(output.results, style, output.input_paths, output.model)
        if run.output:
            report.write(*run.output)
    if failures := filter_by_gates(run.fail_on, report.results.findings):
        raise FindingsError(" ".join(finding.message for finding in failures), report, failures)
    return report
