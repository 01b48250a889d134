"""Predicted effects from the user's model or the baseline, added to the tables as columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..config.parsers import TreatmentValue
from ..config.settings import Settings, parse_group
from ..data.complete_rows import filter_complete_rows
from ..data.dataset import Dataset, profile_table
from ..data.roles import Roles, get_group_key, get_one_per_treatment, split_treatment_value
from ..diagnostics.findings import FindingData, make_finding
from ..errors import InputError, UsageError
from ..io.execution import Job, ReaderFactory
from ..io.table import ReadRequest, Table
from ..nuisance.scored_batch import MIN_KNOWN_PROPENSITY
from ..reporting.messages.baseline import BaselineTrainingSummary
from ..results.report import Results
from ..runtime.progress import NullProgress, Progress
from .adapter import get_type_name
from .baseline import Baseline, fit_baseline
from .predicted import EffectSource, PrecomputedEffects, PredictedTable, make_effect_column_names
from .scorers import Scorer, build_scorers, match_groups
from .supplied import ScoreColumn, SuppliedScore


@dataclass(frozen=True)
class ScoredTables:
    """The tables with their predictions, and settings whose `effect` names those columns."""

    table: Table
    train: Table | None
    settings: Settings
    baseline_summary: BaselineTrainingSummary | None  # set under --fit
    model_type: str
    model: Any
    findings: tuple[FindingData, ...]


def add_predictions(
    table: Table,
    train: Table | None,
    settings: Settings,
    model: Any,
    open_reader: ReaderFactory,
    progress: Progress,
) -> ScoredTables:
    """Score `table` and `train` with `model` or, under --fit, with a newly fitted baseline."""
    roles = Roles.from_settings(table, settings)
    progress.start_stage("Reading")
    dataset = profile_table(
        table, roles if settings.fit else replace(roles, features={}), settings, open_reader
    )
    groups, baseline_summary = list(dataset.group_names.values()), None
    columns = make_effect_column_names(groups[1:], [table, train] if train else [table])
    if settings.fit:
        progress.start_stage("Fitting a baseline model")
        model, baseline_summary = fit_baseline(dataset, columns, settings.seed)
    is_baseline = isinstance(model, Baseline)
    scorers = [] if is_baseline else build_scorers(model, groups, list(roles.features), settings)

    def add_effects(source: Table, row_mask: Mask | None, skip_incomplete: bool) -> Table:
        effects: EffectSource
        if is_baseline:  # small and fast, so rows are scored as they are read
            effects = _select_treatments(model, groups).resolve_features(source)
        else:
            progress.start_stage("Scoring", dataset.profile.rows_read if source is table else None)
            effects = PrecomputedEffects(
                _run_scorers(scorers, source, groups, settings, progress, row_mask, skip_incomplete)
            )
        return PredictedTable(source, columns, effects)

    row_mask = None if settings.fit else _compute_complete_mask(dataset)
    return ScoredTables(
        add_effects(table, row_mask, settings.drop_missing),
        add_effects(train, None, skip_incomplete=True) if train else None,
        replace(settings, effect=tuple(map(TreatmentValue, groups[1:], columns, strict=True))),
        baseline_summary,
        get_type_name(model),
        model,
        tuple(_check_feature_order(scorers)),
    )


def score_rivals(
    table: Table,
    settings: Settings,
    rivals: Sequence[SuppliedScore],
    read_array: Callable[[SuppliedScore], Floats],
    open_reader: ReaderFactory,
) -> tuple[list[ScoreColumn], tuple[FindingData, ...]]:
    """Return the score columns of `rivals`, which are arrays or models, and any findings.

    A key of a rival that names a treatment restricts it to that treatment. Other keys name it.
    """
    roles = Roles.from_settings(table, settings)
    dataset = profile_table(table, replace(roles, features={}), settings, open_reader)
    control, *treatments = all_groups = list(dataset.group_names.values())
    names = {get_group_key(name): name for name in treatments}
    columns, findings = list[ScoreColumn](), list[FindingData]()
    for rival in rivals:
        model = rival.value
        selected = [names[get_group_key(key)] for key in rival.keys if get_group_key(key) in names][
            -1:
        ]
        name = " ".join(key for key in rival.keys if get_group_key(key) not in names)
        groups = [control, *(selected or treatments)]
        scored_treatments = list[str | None](groups[1:])
        if not rival.is_model:
            scores, scored_treatments = np.array([read_array(rival)]), [*selected, None][:1]
            name = name or str(getattr(model, "name", None) or "rival")
        elif isinstance(model, Baseline):
            scores = _select_treatments(model, groups).predict_table(table)
        else:
            try:
                scorers = build_scorers(
                    {selected[0]: model} if selected else model,
                    groups,
                    list(roles.features),
                    settings,
                )
                row_mask = _compute_complete_mask(dataset)
                scores = _run_scorers(
                    scorers,
                    table,
                    all_groups,
                    settings,
                    NullProgress(),
                    row_mask,
                    settings.drop_missing,
                )
            except (InputError, UsageError) as error:
                error.args = (f"In rival=, which accepts the same models as model=: {error}",)
                raise
            findings += _check_feature_order(scorers)
        name = name or getattr(model, "__name__", type(model).__name__).strip("<>")
        columns += [
            (treatment, f"{name}: {treatment}" if treatment and treatments[1:] else name, values)
            for treatment, values in zip(scored_treatments, scores, strict=True)
        ]
    return columns, tuple(findings)


def build_predictor(model: Any, results: Results) -> Callable[[Table], Mapping[str, Floats]]:
    """Return a function from a new table to the effects of `model`, by treatment in `results`."""
    settings = parse_group(Settings, results.provenance.settings)
    groups = [results.control, *(treatment.name for treatment in results.treatments)]

    def predict(table: Table) -> Mapping[str, Floats]:
        if isinstance(model, Baseline):
            effects = _select_treatments(model, groups).predict_table(table)
        else:
            features = [table.resolve_column(name, "--features") for name in settings.features]
            scorers = build_scorers(model, groups, features, settings)
            effects = _run_scorers(scorers, table, groups, settings, NullProgress())
        return dict(zip(groups[1:], effects, strict=True))

    return predict


def _check_feature_order(scorers: Sequence[Scorer]) -> Iterator[FindingData]:
    """Yield a finding for each scorer whose model receives its features by position."""
    for scorer in scorers:
        if order := scorer.positional_features:
            treatment = scorer.treatments[0] if len(scorers) > 1 else None
            yield make_finding("features_by_position", treatment, model=scorer.name, order=order)


def _select_treatments(baseline: Baseline, groups: Sequence[str]) -> Baseline:
    """Restrict `baseline` to `groups`. It may come from a report with other treatments too."""
    indices = match_groups("the baseline", [baseline.control, *baseline.treatments], groups)
    return replace(baseline, ensembles=tuple(baseline.ensembles[index] for index in indices))


def _run_scorers(
    scorers: Sequence[Scorer],
    table: Table,
    groups: Sequence[str],
    settings: Settings,
    progress: Progress,
    row_mask: Mask | None = None,
    skip_incomplete: bool = False,
) -> Floats:
    """Return the effects of all `scorers` on `table`, with the shape (treatments, rows)."""
    effects = []
    for scorer in scorers:
        declared = (
            _read_propensities(table, settings, groups[1:]) if scorer.takes_propensities else {}
        )
        propensities = (
            np.array([declared[name] for name in scorer.treatments]) if declared else None
        )
        effects.append(scorer.score_table(table, progress, propensities, row_mask, skip_incomplete))
        progress = NullProgress()  # the first scorer has counted the rows
    return np.vstack(effects)


def _compute_complete_mask(dataset: Dataset) -> Mask | None:
    """Return the mask of the rows that --drop-missing retains, or None if it drops none."""
    if not dataset.profile.missing_rows:
        return None
    roles = dataset.roles  # the job may be sent to workers, so it must not capture `dataset`
    job: Job[list[Ints]] = Job(
        lambda chunk: [*filter_complete_rows(chunk, roles).missing_positions.values()], list.__add__
    )
    is_complete = np.ones(dataset.profile.rows_read, bool)
    for positions in dataset.reader.run(job) or ():
        is_complete[positions] = False
    return is_complete


def _read_propensities(
    table: Table, settings: Settings, treatments: Sequence[str]
) -> dict[str, Floats]:
    """Return each treatment's declared propensity against control; empty if any is unavailable."""
    names = {get_group_key(name): name for name in treatments}
    declarations = [split_treatment_value(value, table) for value in settings.propensity]
    propensities: list[Floats] = []
    for text in get_one_per_treatment(declarations, names, "--propensity", shared=True):
        if text is not None and table.has_column(text):
            column = table.resolve_column(text, "--propensity")
            parts = table.iter_partitions(ReadRequest(numbers=(column,)))
            values = [chunk.numbers[column] for part in parts for chunk in part.iter_chunks()]
            propensities.append(np.hstack(values))
            continue
        try:
            propensities.append(np.array([float(text or "")]))
        except ValueError:
            return {}
    treated = np.array(np.broadcast_arrays(*propensities), float)
    control = np.maximum(1 - treated.sum(axis=0), MIN_KNOWN_PROPENSITY)
    pairwise = (treated / (treated + control)).clip(MIN_KNOWN_PROPENSITY, 1 - MIN_KNOWN_PROPENSITY)
    return dict(zip(treatments, pairwise, strict=True))
