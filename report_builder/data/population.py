"""The `Population` of a dataset: aggregation and sampling over all of its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..aggregation.plan import Aggregator
from ..arrays import Floats, hash_splitmix64
from ..errors import InputError
from ..io.execution import Job
from ..io.table import Chunk
from ..nuisance.batch import Batch
from ..nuisance.nuisance_models import NuisanceModels
from ..nuisance.population import InMemoryPopulation, Population, aggregate_batch, merge_aggregates
from ..runtime.progress import Progress
from .batches import Batcher
from .dataset import Dataset
from .sampling import compute_group_cap

type BatchFunction = Callable[[Batch], list[Any]]


def create_population(dataset: Dataset, progress: Progress) -> Population:
    """Return all rows of `dataset`: its sample if that holds every row, else a streaming view."""
    sample = dataset.samples[0]
    if len(sample) == sum(dataset.arm_row_counts):
        return InMemoryPopulation(sample)
    return _StreamedPopulation(dataset, progress)


@dataclass(frozen=True)
class _StreamedPopulation(Population):
    """A population that reads the table again for each call."""

    dataset: Dataset
    progress: Progress

    def aggregate(
        self, nuisance_models: NuisanceModels, aggregators: Sequence[Aggregator]
    ) -> list[Any]:
        return self._run_pass(
            "Aggregating",
            partial(aggregate_batch, nuisance_models=nuisance_models, aggregators=aggregators),
        )

    def draw_sample(self, row_count: int) -> Batch:
        row_counts = self.dataset.arm_row_counts
        rates = compute_group_cap(row_counts, row_count) / np.array(row_counts)
        [batches] = self._run_pass(
            "Sampling", partial(_sample_batch, rates, self.dataset.batcher.seed)
        )
        return Batch.concat(batches)

    def _run_pass(self, stage_name: str, function: BatchFunction) -> list[Any]:
        """Return the sum of `function` over all batches, and check the row count."""
        dataset = self.dataset
        self.progress.start_stage(stage_name, dataset.profile.rows_read)
        job = Job(partial(_process_chunk, dataset.batcher, function), merge_aggregates)
        row_count, *results = dataset.reader.run(job) or [0]
        if row_count != sum(dataset.arm_row_counts):
            raise InputError(
                f"{dataset.table.name} changed while it was being read: expected "
                f"{sum(dataset.arm_row_counts):,} complete rows, got {row_count:,}. "
                "Run again once it is fully written."
            )
        return results


def _process_chunk(batcher: Batcher, function: BatchFunction, chunk: Chunk) -> Any:
    """Return the count of complete rows and the results of `function`, or None without rows."""
    batch = batcher(chunk)
    return [len(batch), *function(batch)] if len(batch) else None


def _sample_batch(rates: Floats, seed: int, batch: Batch) -> list[list[Batch]]:
    """Keep each row with its arm's probability in `rates`. The inner lists merge by `+`."""
    uniforms = hash_splitmix64(batch.positions, seed) / 2.0**64
    return [[batch[np.flatnonzero(uniforms <= rates.take(batch.arm))]]]
