"""`plan_experiment`: the size of a test, before it is run."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .config.descriptors import with_signature
from .config.parsers import expand_user_path
from .config.plan_options import PlanOptions
from .config.settings import check_option_names, parse_group
from .errors import InputError, UsageError
from .inference.power import ExperimentDesign
from .results.common import Skipped
from .results.estimates import Estimate
from .results.plan import ExperimentPlan, PlanAlternative
from .results.report import Results
from .results.storage.saved_file import read_saved_file
from .results.storage.serialization import serialize_json
from .runtime.files import check_output_paths, write_atomically

HOLDOUTS = (0.05, 0.1, 0.2, 0.3, 0.5)


@with_signature(PlanOptions)
def plan_experiment(**options: Any) -> ExperimentPlan:
    """Return the rows needed to detect a lift, or the lift that a number of rows can detect.

        plan_experiment(baseline=0.1, lift=0.05).row_count
        plan_experiment(from_report="march.html", rows=200_000, holdout=0.1).lift

    Args:
        **options: The options of `causal-report plan`. Pass either `baseline`, with `std` for a
            numeric outcome, or `from_report` (`--from`), a path or a `Report`; and either `lift`,
            which is relative to the baseline, or `rows`.

    Returns:
        The plan.

    Raises:
        UsageError: An option is unknown or invalid, or no test can reach `power`.
        InputError: The report is unreadable, or has no effect to take the variance from.
        OutputError: A path of `output` cannot be written.
    """
    check_option_names(options, " for plan", [PlanOptions])
    parsed = parse_group(PlanOptions, options)
    parsed.validate()
    source, paths = parsed.from_report, list(map(expand_user_path, parsed.output))
    check_output_paths(
        paths, [".json"], [expand_user_path(source)] if isinstance(source, Path) else []
    )
    results = None if source is None else _load_results(source)
    plan = _build_plan(parsed, results)
    write_atomically(dict.fromkeys(paths, serialize_json(plan).encode()))
    return plan


def _load_results(source: Any) -> Results:
    if isinstance(source, Path):
        return read_saved_file(source).parse_verified_results()[0]
    if not isinstance(results := getattr(source, "results", None), Results):
        raise UsageError(
            f"--from takes a saved report or a Report, but got {type(source).__name__}."
        )
    return results


def _read_designs(results: Results) -> list[ExperimentDesign]:
    """Return the design of each treatment of `results` whose effect is not withheld."""
    designs = []
    for treatment in results.treatments:
        estimates = treatment.headline
        if isinstance(estimates.ate, Estimate) and estimates.ate.se and not treatment.is_withheld:
            if isinstance(estimates.relative, Skipped):
                raise InputError(
                    "--lift is relative to the mean without treatment, which this report cannot "
                    "tell from 0. Pass --baseline and --std in place of --from."
                )
            designs.append(ExperimentDesign.from_results(results, treatment, estimates.ate))
    if not designs:
        raise InputError(
            "This report withholds its effects, so it has no variance to plan with. "
            "Pass --baseline in place of --from."
        )
    return designs


def _build_plan(options: PlanOptions, results: Results | None) -> ExperimentPlan:
    if results:
        designs = _read_designs(results)
    else:
        variance = (options.std or 1) ** 2
        designs = [ExperimentDesign(options.baseline or 0, not options.std, variance, 0.5, 0.5)]
    design = max(designs, key=lambda design: design.variance)  # so that every treatment has power
    holdout, sign = options.holdout or design.holdout, results.outcome.sign if results else 1
    if options.lift and design.is_class and not 0 <= design.baseline * (1 + options.lift) <= 1:
        raise UsageError(
            f"--lift {options.lift:g} would take the rate of {design.baseline:.3g} to "
            f"{design.baseline * (1 + options.lift):.3g}. It is a fraction: write 5% as 0.05."
        )

    def solve(holdout: float) -> PlanAlternative:
        planned, scale = design.with_holdout(holdout), abs(design.baseline)
        if options.lift:
            row_count = planned.find_row_count(options.lift * scale, options.power)
            return PlanAlternative(holdout, row_count, options.lift)
        effect = planned.find_effect(options.rows or 0, sign, options.power)
        return PlanAlternative(holdout, options.rows, effect and effect / scale)

    solution = solve(holdout)
    if solution.row_count is None or solution.lift is None:
        remedy = "Raise --lift." if options.lift else "Raise --rows, or even out --holdout."
        raise UsageError(f"No such test reaches a power of {options.power:g}. {remedy}")
    has_clusters = results and results.method.clusters
    return ExperimentPlan(
        row_count=solution.row_count,
        lift=solution.lift,
        power=options.power,
        baseline=design.baseline,
        is_class=design.is_class,
        holdout=holdout,
        treatment_count=design.comparison_count,
        cluster_count=math.ceil(solution.row_count / design.cluster_size) if has_clusters else None,
        ranking_row_counts=_size_ranking_tests(results, holdout, options.power) if results else {},
        alternatives=tuple(map(solve, _merge_holdouts(HOLDOUTS, holdout))),
    )


def _merge_holdouts(defaults: Sequence[float], holdout: float) -> list[float]:
    return sorted([holdout, *(other for other in defaults if abs(other - holdout) > 0.01)])


def _size_ranking_tests(results: Results, holdout: float, power: float) -> dict[str, int | None]:
    """Return the rows that would show each evaluated AUUC, if it is as large as its estimate."""
    row_counts: dict[str, int | None] = {}
    for treatment in results.treatments:
        auuc = treatment.headline.auuc
        if isinstance(auuc, Estimate) and treatment.verdict.ranking not in ("withheld", "untested"):
            design = ExperimentDesign.from_results(results, treatment, auuc).with_holdout(holdout)
            row_counts[treatment.name] = (
                design.find_row_count(treatment.ate_value, power, auuc.value)
                if auuc.value > auuc.se > 0
                else None
            )
    return row_counts
