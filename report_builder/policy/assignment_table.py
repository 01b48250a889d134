"""The table of assignments that `assign` returns."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ..io.output import write_table

ASSIGNMENT_COLUMNS = TREATMENT_COLUMN, RECOMMENDED_COLUMN, GAIN_COLUMN, PROPENSITY_COLUMN = (
    "treatment",
    "recommended",
    "expected_gain",
    "chance",
)
REPORT_COLUMN = "report"  # absent from the lists of releases before 0.5


@dataclass(frozen=True)
class Exploration:
    """The rows that are treated although they are not recommended."""

    row_count: int
    cost: float
    expected_gain: float | None  # None if the rule predicts nothing for them


@dataclass(frozen=True)
class Assignments:
    """Each id's assigned group: a treatment, the control, or null if the row is ineligible."""

    table: pa.Table
    group_counts: dict[str | None, int]  # by assigned group
    holdout_count: int
    excluded_count: int
    requested_count: int | None  # by --top
    cost: float
    expected_gain: float  # of the recommended rows that are treated
    exploration: Exploration | None
    budgeted_row_count: int | None
    input_paths: tuple[Path, ...]
    warnings: tuple[str, ...]

    def write(self, path: Path) -> None:
        write_table(self.table, [path], self.input_paths)
