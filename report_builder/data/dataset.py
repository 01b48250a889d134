"""A profiled, validated and audited table, ready to be read again as batches."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..config.settings import Settings
from ..errors import InputError, NotANumberError
from ..io.execution import Job, Reader, ReaderFactory
from ..io.table import ReadRequest, Table
from ..nuisance.batch import Batch
from . import validation
from .audit.duplicates import find_duplicates
from .audit.evidence import Defect
from .audit.scores import find_constant_scores, find_score_limits
from .audit.table import TableAudit
from .audit.totals import find_total_rows
from .batches import Batcher, Clustering
from .encoding import describe_features
from .multiplicity import Multiplicity
from .profiling import Profile, Profiler
from .roles import Roles, get_one_per_treatment

# Up to about this row count, a reader may still cache the rows that it has decoded.
MAX_CACHED_ROWS = 2_000_000


@dataclass(frozen=True)
class Dataset:
    table: Table
    roles: Roles
    profile: Profile
    group_names: dict[str, str]  # group key -> display name, control first
    reader: Reader
    batcher: Batcher
    samples: list[Batch]  # the first has the features, and the last is the largest
    defects: tuple[Defect, ...]
    periods: Mapping[str, bool]  # whether each column that is tested for drift surely is a period

    @property
    def treatment_names(self) -> dict[str, str]:
        return dict(list(self.group_names.items())[1:])

    @property
    def arm_row_counts(self) -> tuple[int, ...]:
        return tuple(self.profile.row_counts[key] for key in self.group_names)

    @property
    def mean_weight(self) -> float:
        return sum(self.profile.weight_sums.values()) / self.profile.row_counts.total()

    @property
    def arm_weight_sums(self) -> tuple[float, ...]:
        """Each arm's sum of weights, with weights scaled to a mean of 1."""
        if self.batcher.mean_weight is None:
            return self.arm_row_counts
        return tuple(self.profile.weight_sums[key] / self.mean_weight for key in self.group_names)


def profile_table(
    table: Table,
    roles: Roles,
    settings: Settings,
    open_reader: ReaderFactory,
    fingerprint_columns: ReadRequest | None = None,
) -> Dataset:
    """Profile and audit `table`. Raise `InputError` if it cannot support a report.

    Rows are hashed on `fingerprint_columns`, to detect overlap with the training data.
    """
    return _TableProfiler(table, roles, settings, open_reader, fingerprint_columns).build_dataset()


class _TableProfiler:
    """Runs the first pass, and runs it again after each correction that the audit makes."""

    def __init__(
        self,
        table: Table,
        roles: Roles,
        settings: Settings,
        open_reader: ReaderFactory,
        fingerprint_columns: ReadRequest | None,
    ) -> None:
        self._table, self._roles, self._settings = table, roles, settings
        self._open_reader, self._fingerprint_columns = open_reader, fingerprint_columns
        self._source = open_reader(table, roles.build_request(with_unassigned=True))
        self._multiplicity = Multiplicity(roles.count)
        self._corrections: list[Defect] = []
        self._source_row_count = (
            validation.check_counts(table, roles.count, open_reader) if roles.count else None
        )

    def build_dataset(self) -> Dataset:
        profile = self._read_profile()
        is_summed = not (self._roles.count or self._roles.weight)
        if is_summed and len(positions := find_total_rows(profile)):
            self._multiplicity = self._multiplicity.exclude_rows(positions, profile.rows_read)
            self._corrections.append(Defect("totals_dropped", {"count": len(positions)}))
            profile = self._read_profile()
        audit = self._start_audit(profile)
        audit.validate_id()
        for column in audit.list_duplicated_ids():
            copies = find_duplicates(self._table, column, self._roles.treatment, self._open_reader)
            if copies is not None:
                self._multiplicity = self._multiplicity.exclude_rows(copies, profile.rows_read)
                facts = {"column": column, "count": len(copies)}
                self._corrections.append(Defect("duplicates_dropped", facts))
                audit = self._start_audit(self._read_profile())
                break
        if cluster := audit.detect_cluster():  # the profile has no sketch of these clusters
            del audit, profile
            self._roles = self._roles.with_detected_cluster(cluster)
            request = self._roles.build_request(with_unassigned=True)
            self._source = self._open_reader(self._table, request)
            audit = self._start_audit(self._read_profile())
        return self._assemble_dataset(audit)

    def _create_profiler(self) -> Profiler:
        return Profiler(self._roles, self._settings.seed, self._fingerprint_columns)

    def _read_profile(self) -> Profile:
        profiler, reader = self._create_profiler(), self._multiplicity.apply_to_reader(self._source)
        try:
            profile = reader.run(Job(profiler, profiler.merge)) or Profile([])
        except NotANumberError as error:
            raise validation.add_option_hint(error, self._roles) from None
        profile.rows_read = self._source_row_count = self._source_row_count or profile.rows_read
        validation.check_rows(profile, self._table, self._roles, self._settings)
        return profile

    def _start_audit(self, profile: Profile) -> TableAudit:
        samples = self._create_profiler().get_samples(profile)
        profile.sample_candidates = []
        group_names = validation.resolve_groups(profile, self._roles, self._settings)
        validation.check_outcome(profile, samples[0], self._roles, self._settings)
        return TableAudit(self._roles, profile, group_names, samples, self._select_reader)

    def _select_reader(self, roles: Roles) -> Reader:
        """Return a reader of the columns of `roles`, or of more if those are cached."""
        reader, is_large = self._source, (self._source_row_count or 0) > MAX_CACHED_ROWS
        if roles != self._roles and is_large and not self._table.is_slow_to_read:
            reader = self._open_reader(self._table, roles.build_request(with_unassigned=True))
        return self._multiplicity.apply_to_reader(reader)

    def _assemble_dataset(self, audit: TableAudit) -> Dataset:
        profile, group_names, samples = audit.profile, dict(audit.group_names), audit.chunks
        periods = {column: self._roles.unassigned[column] for column in audit.periods}
        roles, settings = replace(self._roles, unassigned=periods), self._settings
        treatments = dict(list(group_names.items())[1:])
        weight_sum, row_count = sum(profile.weight_sums.values()), profile.row_counts.total()
        batcher = Batcher(
            roles,
            tuple(group_names),
            settings.sign,
            outcome_mean=sum(profile.outcome_sums[key] for key in group_names) / weight_sum,
            seed=settings.seed,
            features=describe_features(samples[0], roles.features, roles.cluster),
            known_propensities=_resolve_propensities(roles, treatments),
            clustering=Clustering.plan(profile.clusters, len(treatments))
            if roles.cluster
            else None,
            has_holdout=settings.fit,
            unassigned_dates=describe_features(samples[-1], periods),
            constant_scores=find_constant_scores(samples[-1], roles, profile.max_abs_outcome),
            score_limits=find_score_limits(samples[-1], roles, profile),
            mean_weight=weight_sum / row_count if profile.min_weight < profile.max_weight else None,
            breakdowns=describe_features(samples[0], roles.breakdowns, roles.cluster),
        )
        batches = [batcher(sample, with_features=sample is samples[0]) for sample in samples]
        validation.check_clusters(batches[-1], group_names.values(), roles)
        defects = (
            *self._corrections,
            *(Defect("extreme_scores", {"column": column}) for column in batcher.score_limits),
            *audit.find_defects(),
        )
        reader = self._select_reader(roles)
        return Dataset(
            self._table,
            roles,
            profile,
            group_names,
            reader,
            batcher,
            batches,
            defects,
            audit.periods,
        )


def _resolve_propensities(roles: Roles, treatments: dict[str, str]) -> tuple[str | float, ...]:
    """Return each treatment's --propensity, a column or a constant, or () if none is set."""
    if len(treatments) > 1:  # one constant may serve all treatments, but one column cannot
        get_one_per_treatment(roles.propensity_columns, treatments, "--propensity", shared=False)
    entries: list[tuple[str | None, str | float]] = [
        *((treatment, float(text)) for treatment, text in roles.propensity_constants),
        *roles.propensity_columns,
    ]
    per_treatment = get_one_per_treatment(entries, treatments, "--propensity", shared=True)
    propensities = tuple(value for value in per_treatment if value is not None)
    if propensities and None in per_treatment:
        name = list(treatments.values())[per_treatment.index(None)]
        raise InputError(f"--propensity is not given for {name!r}. Set it for every treatment.")
    if (total := sum(value for value in propensities if isinstance(value, float))) >= 1 - 1e-9:
        raise InputError(
            f"The --propensity values must sum to less than 1, got {total:g}, which leaves no "
            "probability for control. Pass each treatment's probability among all groups."
        )
    return propensities
