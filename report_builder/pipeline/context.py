"""The inputs of the pipeline's stages. Each diagnostic is passed only the parts that it needs."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from ..aggregation.plan import AggregationPlan, plan_single_pass
from ..config.settings import Settings
from ..data.dataset import Dataset
from ..diagnostics.findings import FindingData, make_finding
from ..diagnostics.inputs.experiment import Experiment
from ..diagnostics.inputs.samples import Samples, TrainingSummary
from ..nuisance.fitting import NuisanceFit
from ..results.targeting import Prices
from ..results.terminology import Terminology


@dataclass(frozen=True)
class AnalysisContext:
    settings: Settings
    words: Terminology
    dataset: Dataset
    experiment: Experiment
    samples: Samples
    fit: NuisanceFit
    training: TrainingSummary | None
    prices: Prices

    @property
    def cluster_count(self) -> int | None:
        """None without clusters, or with too many to count."""
        clusters = self.dataset.profile.clusters
        return len(clusters.hashes) if self.dataset.roles.cluster and clusters.is_complete else None

    @property
    def audit_findings(self) -> list[FindingData]:
        return [
            make_finding(kind, None, is_mild, **facts)
            for kind, facts, is_mild in self.dataset.defects
        ]

    def plan_pass(self) -> AbstractContextManager[AggregationPlan]:
        return plan_single_pass(partial(self.fit.population.aggregate, self.fit.nuisance_models))
