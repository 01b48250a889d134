"""Adding score columns for supplied arrays and for the predictions of models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..diagnostics.findings import FindingData
from ..errors import UsageError
from ..io.execution import ReaderFactory
from ..models.supplied import (
    SuppliedScore,
    add_score_columns,
    build_array_reader,
    read_effect_arrays,
)
from ..nuisance.learning.learners import load_scikit_learn
from ..runtime.progress import Progress
from .inputs import Sources

if TYPE_CHECKING:
    from ..models.scoring import ScoredTables


@dataclass(frozen=True)
class ScoredSources:
    sources: Sources
    scoring: ScoredTables | None  # by `model`, or by the baseline of --fit
    findings: tuple[FindingData, ...]


def score_sources(
    data: Any,
    sources: Sources,
    model: Any,
    supplied: Sequence[SuppliedScore],
    open_reader: ReaderFactory,
    progress: Progress,
) -> ScoredSources:
    table, train, settings = sources.table, sources.train, sources.settings
    read_array = build_array_reader(
        data, table, table.resolve_column(settings.treatment, "--treatment")
    )
    scored_tables, findings = None, tuple[FindingData, ...]()
    if vectors := read_effect_arrays(supplied, read_array):
        table, settings = add_score_columns(table, settings, "effect", vectors)
        if train and not train.has_column(column := settings.effect[-1].value):
            raise UsageError(f"train= needs predicted effects too. Add them to it as {column!r}.")
    rivals = [score for score in supplied if score.option == "rival"]
    if model is not None or settings.fit or rivals:
        load_scikit_learn()
        from ..models.scoring import add_predictions, score_rivals

        if rivals:
            vectors, findings = score_rivals(table, settings, rivals, read_array, open_reader)
        if model is not None or settings.fit:
            scored_tables = add_predictions(table, train, settings, model, open_reader, progress)
            table, train, settings = (
                scored_tables.table,
                scored_tables.train,
                scored_tables.settings,
            )
            findings = scored_tables.findings + findings
        if rivals:
            table, settings = add_score_columns(table, settings, "rival", vectors)
    return ScoredSources(Sources(table, train, settings), scored_tables, findings)
