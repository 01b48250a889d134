"""The audit of a profiled table, which runs every check on its samples."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...errors import InputError
from ...io.execution import Reader
from ...io.table import Chunk
from ..complete_rows import filter_complete_rows
from ..profiling import Profile
from ..roles import Roles
from . import attrition, coding, duplicates, periods, timing, units
from .evidence import AuditSample, Defect


@dataclass(frozen=True)
class TableAudit:
    roles: Roles
    profile: Profile
    group_names: Mapping[str, str]
    chunks: list[Chunk]  # the first has the features, and the last is the largest
    open_reader: Callable[[Roles], Reader]

    @cached_property
    def _samples(self) -> list[AuditSample]:
        row_counts = tuple(self.profile.row_counts[key] for key in self.group_names)
        all_rows = (filter_complete_rows(chunk, self.roles) for chunk in self.chunks)
        return [
            AuditSample(
                rows.chunk, rows.get_arms(tuple(self.group_names)), rows.outcome, row_counts
            )
            for rows in all_rows
        ]

    @cached_property
    def _filled_columns(self) -> dict[str, bool]:
        """Map each unassigned column that every arm has values in to whether it is a date."""
        sample, columns = self._samples[-1], {}
        for column, column_type in self.roles.unassigned.items():
            is_filled = sample.is_filled(column)
            if column != self.roles.unit_id and (is_filled or sample.is_evenly_filled(column)):
                is_date = periods.is_date(sample, column, column_type)
                if is_filled or is_date:
                    columns[column] = is_date
        return columns

    @cached_property
    def _repeats(self) -> dict[str, units.Repeats]:
        """The repeats of each column that may be an id, --id first. Copies under --count repeat."""
        columns = [column for column, is_date in self._filled_columns.items() if not is_date]
        return {
            column: units.Repeats.from_sample(self._samples[-1], column)
            for column in filter(None, [self.roles.unit_id, *columns])
            if not self.roles.count
        }

    @cached_property
    def _assigned_ids(self) -> list[units.Repeats]:
        return units.select_assigned_ids(self._samples[-1], self._repeats.values())

    @cached_property
    def _censuses(self) -> dict[str, units.Census]:
        return {}

    def _count_units(self, repeats: units.Repeats) -> units.Census:
        column, roles, sample = repeats.column, self.roles, self._samples[-1]
        if column not in self._censuses:
            job = units.Census.plan(
                repeats, roles, tuple(self.group_names), self.profile.row_counts.total()
            )
            if sample.sampling_rate == 1:
                table = job.map_chunk(sample.chunk)
            else:
                unassigned = {
                    name: kind for name, kind in roles.unassigned.items() if name == column
                }
                narrow_roles = replace(roles, features={}, breakdowns={}, unassigned=unassigned)
                table = self.open_reader(narrow_roles).run(job)
            self._censuses[column] = units.Census.from_table(column, table)
        return self._censuses[column]

    def validate_id(self) -> None:
        """Raise `InputError` if --id is too often empty, or too often the same, to name units."""
        if (column := self.roles.unit_id) and not (
            self._samples[-1].is_filled(column)
            and self._repeats[column].id_count >= 2 * units.MIN_IDS_PER_ARM
        ):
            raise InputError(
                f"--id names {column!r}, which is often empty or has only a few distinct values. "
                "Pass the column that identifies each unit, such as a customer number."
            )

    def list_duplicated_ids(self) -> Iterator[str]:
        """Yield the id columns whose repeats seem to be duplicated rows."""
        if self.profile.rows_read > duplicates.MAX_SEARCHED_ROWS:
            return
        is_clustered = self.roles.cluster and not self.roles.is_cluster_detected
        for column, repeats in self._repeats.items():
            if column in self.roles.ignored:
                continue
            if column == self.roles.unit_id and not repeats.mean_repeats:
                if self._count_units(repeats).has_repeats:  # too rare to show in the sample
                    yield column
            elif (column == self.roles.unit_id or not is_clustered) and (
                duplicates.may_be_duplicates(
                    self._samples[-1], repeats, column == self.roles.unit_id
                )
            ):
                yield column

    def detect_cluster(self) -> str | None:
        """Return the coarsest column whose rows were assigned together, unless one is set."""
        roles, sample = self.roles, self._samples[0]
        if roles.cluster or roles.count:
            return None
        if self._assigned_ids:
            return self._assigned_ids[0].column
        if roles.unit_id and self._count_units(self._repeats[roles.unit_id]).has_repeats:
            return roles.unit_id
        # With features, scores may come from --fit, whose folds must not depend on them.
        # A score also must not stand in for an id that --ignore names.
        scores = () if roles.ignored else sorted(roles.score_columns)
        attributes = roles.features or dict.fromkeys(scores, "number")
        candidates = (
            units.Repeats.from_sample(sample, column)
            for column, column_type in attributes.items()
            if sample.sampling_rate == 1
            and column_type in ("number", "label")
            and column not in {*roles.ignored, *roles.breakdowns}
            and sample.is_filled(column)
        )
        features = units.select_assigned_ids(sample, candidates, are_features=True)
        return features[0].column if features else self._find_copy_key()

    def _find_copy_key(self) -> str | None:
        """Return a score or the outcome, if its precise values identify copies of whole rows."""
        roles, sample = self.roles, self._samples[-1]
        columns = [*(() if roles.features else sorted(roles.score_columns)), roles.outcome]
        for column in columns:
            if column not in roles.ignored:
                repeats = units.Repeats.from_sample(sample, column)
                if repeats.mean_repeats >= units.MIN_MEAN_REPEATS and duplicates.may_be_duplicates(
                    sample, repeats, is_declared=False
                ):
                    return column
        return None

    @cached_property
    def _cluster_repeats(self) -> units.Repeats | None:
        """The repeats of the cluster column, if its rows were assigned together."""
        if self.roles.cluster is None:
            return None
        repeats = units.Repeats.from_sample(self._samples[-1], self.roles.cluster)
        return repeats if repeats.kappa >= units.MIN_KAPPA else None

    def _select_independent_rows(self, sample: AuditSample) -> AuditSample:
        if self._cluster_repeats is None:
            return sample
        repeats = units.Repeats.from_sample(sample, self._cluster_repeats.column)
        return sample.take_rows(np.sort(repeats.get_first_rows()))

    def _is_inferable(self, column: str) -> bool:
        """Return whether the unassigned `column` may be a period or an arm, by its values alone."""
        roles = self.roles
        ids = [roles.unit_id, roles.cluster, *(repeats.column for repeats in self._assigned_ids)]
        return not (column in ids or self._filled_columns.get(column))

    @cached_property
    def periods(self) -> dict[str, bool]:
        """Map each column to test for drift to whether it is a period for certain."""
        dates = {column: True for column, is_date in self._filled_columns.items() if is_date}
        others = filter(self._is_inferable, self._filled_columns)
        sample = self._samples[-1]
        return {
            column: is_certain
            for column, is_certain in (dates | periods.infer_periods(sample, others)).items()
            if not periods.reveals_outcome(sample, column)
        }

    def find_defects(self) -> list[Defect]:
        """Return the defects that cannot be corrected. Raise `InputError` for an unusable price."""
        roles, sample = self.roles, self._samples[-1]
        independent = self._select_independent_rows(sample)
        timing.check_prices(sample, roles)
        # A declared propensity explains why some rows were always treated, or never.
        features, unassigned = (
            [] if roles.propensity_columns else list(columns)
            for columns in (roles.features, roles.unassigned)
        )
        arm_columns = [
            column
            for column in filter(self._is_inferable, unassigned)
            if not (self.periods.get(column) or roles.unassigned[column] == "date")
            and column not in roles.breakdowns  # which have their own check
        ]
        defects = [
            *self._check_units(),
            *attrition.check_attrition(self.profile, self.group_names),
            *attrition.check_blank_amounts(self.profile, sample, roles),
            *timing.check_feature_timing(self._select_independent_rows(self._samples[0]), features),
            *timing.check_control_group(independent, arm_columns),
            *coding.check_class_codes(sample, roles),
            *coding.check_weights(self._samples[0], roles),
            *coding.check_summary_outcome(sample, roles),
        ]
        return [defect for defect in defects if defect.facts["column"] not in roles.ignored]

    def _check_units(self) -> Iterator[Defect]:
        roles, sample = self.roles, self._samples[-1]
        for column, repeats in self._repeats.items():
            is_certain = column == roles.unit_id or units.identify_mixed_units(
                sample, repeats, roles
            )
            if is_certain is not None:
                yield from units.check_mixed_units(self._count_units(repeats), is_certain)
                break
        declared = self._repeats.get(roles.unit_id or "")
        for repeats in filter(None, [declared, self._cluster_repeats, *self._assigned_ids[-1:]]):
            if repeats.column not in roles.ignored:
                census, names = self._count_units(repeats), list(self.group_names.values())
                if defects := list(units.check_row_counts(census, sample, names)):
                    yield from defects
                    return
        for repeats in filter(None, [declared, *self._assigned_ids[-1:]]):
            yield from units.check_copied_outcome(sample, repeats)
            return
