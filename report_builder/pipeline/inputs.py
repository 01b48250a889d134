"""The first pass: opening and profiling the input tables."""

import difflib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..config.settings import Dialect, ReportStyle, Settings
from ..data.dataset import Dataset, profile_table
from ..data.roles import Roles
from ..data.training import TrainingSample, get_fingerprint_columns, read_training_sample
from ..errors import UsageError
from ..io.execution import ReaderFactory
from ..io.factory import open_table
from ..io.table import Table
from ..nuisance.learning.learners import load_scikit_learn
from ..results.report import Input
from ..results.terminology import normalize_name
from ..runtime.progress import Progress
from ..runtime.threads import open_thread_pool


@dataclass(frozen=True)
class Sources:
    """The tables to read, and the settings that name their columns."""

    table: Table
    train: Table | None
    settings: Settings

    @property
    def paths(self) -> tuple[Path, ...]:
        return (*self.table.paths, *(self.train.paths if self.train else ()))


@dataclass(frozen=True)
class ProfiledInputs:
    dataset: Dataset
    training: TrainingSample | None
    settings: Settings
    inputs: tuple[Input, ...]


def open_sources(
    data: Any,
    train: Any,
    settings: Settings,
    dialect: Dialect,
    default_dialect: Mapping[str, str] | None,
) -> Sources:
    if train is not None and not settings.features:
        raise UsageError("--train needs --features. List the model's features there.")

    def open_source(source: Any, default_dialect: Mapping[str, str] | None) -> Table:
        expected_columns = (settings.treatment, *settings.outcome, *settings.features)
        table = open_table(
            source,
            expected_columns=expected_columns,
            default_dialect=default_dialect,
            **asdict(dialect),
        )
        table.register_used_columns(
            settings.outcome[bool(settings.positive_class) :] + settings.guardrail
        )
        table.register_used_columns(set(settings.features) - set(settings.categorical))
        return table

    return Sources(
        open_source(data, default_dialect),
        None if train is None else open_source(train, None),
        settings,
    )


def profile_inputs(
    sources: Sources, open_reader: ReaderFactory, progress: Progress
) -> ProfiledInputs:
    table, train, settings = sources.table, sources.train, sources.settings
    roles = Roles.from_settings(table, settings)
    columns = roles.build_request().columns
    with open_thread_pool(2) as executor:
        import_future = executor.submit(load_scikit_learn if roles.features else lambda: None)
        digest = executor.submit(table.compute_sha256, columns)
        if table.is_distributed:
            digest.result()  # two threads that plan Dask's work at once can deadlock
        progress.start_stage("Reading")
        fingerprint_columns = get_fingerprint_columns(train, roles) if train else None
        dataset = profile_table(table, roles, settings, open_reader, fingerprint_columns)
        row_count = dataset.profile.rows_read
        inputs = [Input("data", table.name, row_count, digest.result(), table.get_dialect())]
        training = None
        if train:
            training = read_training_sample(train, roles, settings)
            train_columns = [
                train.resolve_column(column, "--train")
                for column in columns
                if train.has_column(column)
            ]
            inputs.append(
                Input("train", train.name, training.row_count, train.compute_sha256(train_columns))
            )
        import_future.result()
    return ProfiledInputs(dataset, training, settings, tuple(inputs))


def check_labels(style: ReportStyle, profiled: ProfiledInputs) -> None:
    """Raise `UsageError` for a --label that matches no column or group."""
    dataset = profiled.dataset
    names_by_key = {
        normalize_name(name): name
        for name in (*dataset.table.columns, *dataset.group_names.values(), *dataset.roles.ratios)
    }
    for name, _ in style.label:
        if normalize_name(str(name)) not in names_by_key:
            nearest = difflib.get_close_matches(normalize_name(str(name)), names_by_key, n=1)
            hint = f"Did you mean {names_by_key[nearest[0]]!r}?" if nearest else "Correct it."
            raise UsageError(f"--label names {name!r}, which is no column or group. {hint}")
