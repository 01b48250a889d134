"""Features as arrays: raw, and standardized into the nuisance models' design matrix.

Arrays have the shape (columns, rows), so that each column is contiguous.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Floats, Hashes, Ints, Mask, RowIndex
from ..results.regions import Feature

MAX_STANDARDIZED = 1e12
"""Standardized values are clipped here, so that their squares fit in float32."""
MIN_OUTLIER_GAIN = 0.02
"""Outliers stay unclipped if that cuts the outcome's residual variance by this fraction."""


@dataclass(frozen=True)
class Features:
    """Raw feature values. `columns` lists the numeric columns, then the categorical ones."""

    columns: tuple[Feature, ...]
    numbers: Floats  # float32, or float64 if any column is precise; NaN is a missing value
    codes: Ints
    # By column name, each row's category hash, for columns with categories merged into OTHER.
    hashes: dict[str, Hashes] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.numbers.shape[1])

    def __getitem__(self, rows: RowIndex) -> Features:
        hashes = {name: values[rows] for name, values in self.hashes.items()}
        return Features(
            self.columns, take_rows(self.numbers, rows), take_rows(self.codes, rows), hashes
        )

    @staticmethod
    def concat(parts: Sequence[Features]) -> Features:
        """Concatenate the rows of `parts`, which must have the same columns."""
        return Features(
            parts[0].columns,
            np.hstack([part.numbers for part in parts]),
            np.hstack([part.codes for part in parts]),
            {name: np.hstack([part.hashes[name] for part in parts]) for name in parts[0].hashes},
        )

    def select_columns(self, names: Sequence[str]) -> Features:
        """Return the columns in `names`, in their current order."""
        keep_mask = np.array([column.name in names for column in self.columns], bool)
        numeric, categorical = np.split(keep_mask, [len(self.numbers)])
        columns = tuple(column for column in self.columns if column.name in names)
        return Features(columns, self.numbers[numeric], self.codes[categorical], self.hashes)

    @property
    def categorical_columns(self) -> tuple[Feature, ...]:
        return self.columns[len(self.numbers) :]

    def get_column_index(self, name: str) -> int:
        return [column.name for column in self.columns].index(name)

    def get_numbers(self, column: int) -> Floats:
        """Return numeric `column` as float32 unless it is precise, whatever the other columns."""
        values: Floats = self.numbers[column]
        return values if self.columns[column].is_precise else values.astype(np.float32, copy=False)

    def get_codes(self, column: int) -> Ints:
        codes: Ints = self.codes[column - len(self.numbers)]
        return codes


def take_rows(matrix: np.ndarray, rows: RowIndex) -> np.ndarray:
    """Return `matrix[:, rows]`. For index arrays, `take` is faster than indexing."""
    return matrix[:, rows] if isinstance(rows, slice) else matrix.take(rows, axis=1)


@dataclass(frozen=True)
class DesignMatrix:
    """The input of the nuisance models."""

    dense: Floats  # standardized numbers with 0 for missing values, then missing indicators
    codes: Ints
    level_counts: tuple[int, ...]  # for each categorical column

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    def __getitem__(self, rows: RowIndex) -> DesignMatrix:
        return DesignMatrix(
            take_rows(self.dense, rows), take_rows(self.codes, rows), self.level_counts
        )


@dataclass(frozen=True)
class FeatureScaler:
    """An outlier-robust standard scaler."""

    centre: Floats
    scale: Floats
    low: Floats  # with `high`, the clipping bounds in standardized units
    high: Floats
    columns_with_missing: Ints  # indices of the columns that get a missing indicator

    @staticmethod
    def fit(features: Features, outcome: Floats | None = None) -> FeatureScaler:
        """Fit the scaler. A column keeps its outliers if they help to predict `outcome`."""
        statistics = np.zeros((4, len(features.numbers), 1))
        is_missing = np.isnan(features.numbers)
        for index, column in enumerate(features.numbers):
            present_values = column[~is_missing[index]]
            if len(values := np.sort(present_values).astype(float)):
                low, high = _find_clip_bounds(values, len(values) // 200)
                if outcome is not None and not low <= values[0] <= values[-1] <= high:
                    raw_values = present_values.astype(float)
                    raw_loss, clipped_loss = (
                        _compute_unexplained_fraction(predictor, outcome[~is_missing[index]])
                        for predictor in (raw_values, raw_values.clip(low, high))
                    )
                    if raw_loss < (1 - MIN_OUTLIER_GAIN) * clipped_loss:
                        low, high = _find_clip_bounds(values, 0)
                # Centring on the median keeps a skewed column's values distinct in float32.
                median, width = values[len(values) // 2], high - low or 1.0
                std = ((values.clip(low, high) - median) / width).std() * width
                statistics[:, index, 0] = median, std, low, high
        centre, scale, *bounds = statistics.astype(features.numbers.dtype)
        scale[scale < np.finfo(scale.dtype).tiny] = 1
        lows, highs = (((bound - centre) / scale).astype(np.float32) for bound in bounds)
        return FeatureScaler(centre, scale, lows, highs, np.flatnonzero(is_missing.any(axis=1)))

    def standardize(self, features: Features) -> DesignMatrix:
        """Return the design matrix of `features`, without clipping outliers."""
        numeric_count = len(features.numbers)
        dense = np.empty(
            (numeric_count + len(self.columns_with_missing), len(features)), np.float32
        )
        scaled = dense[:numeric_count]
        is_float32 = features.numbers.dtype == dense.dtype
        with np.errstate(over="ignore"):
            centred = np.subtract(features.numbers, self.centre, out=scaled if is_float32 else None)
            np.multiply(centred, 1 / self.scale, out=scaled, casting="same_kind")
        dense[numeric_count:] = np.isnan(scaled[self.columns_with_missing])
        # NaN fails this comparison too.
        if (
            not -MAX_STANDARDIZED
            < scaled.min(initial=0)
            <= scaled.max(initial=0)
            < MAX_STANDARDIZED
        ):
            scaled[np.isnan(scaled)] = 0
            scaled.clip(-MAX_STANDARDIZED, MAX_STANDARDIZED, out=scaled)
        level_counts = tuple(len(column.levels) for column in features.categorical_columns)
        return DesignMatrix(dense, features.codes, level_counts)

    def clip_outliers(self, design: DesignMatrix) -> DesignMatrix:
        """Clip the outliers of `design`, from which a linear model would extrapolate."""
        ones = np.ones((len(self.columns_with_missing), 1), np.float32)
        low, high = np.vstack([self.low, 0 * ones]), np.vstack([self.high, ones])
        dense: Floats = np.asarray(np.maximum(design.dense, low), design.dense.dtype)
        return DesignMatrix(np.minimum(dense, high, out=dense), design.codes, design.level_counts)

    def transform(self, features: Features) -> DesignMatrix:
        """Return the design matrix of `features`, standardized and clipped."""
        return self.clip_outliers(self.standardize(features))


def _find_clip_bounds(sorted_values: Floats, trim_count: int) -> tuple[float, float]:
    """Return the range of `sorted_values` without `trim_count` at each end, doubled in width."""
    if sorted_values[trim_count] == sorted_values[-1 - trim_count]:
        trim_count = 0
    low, high = float(sorted_values[trim_count]), float(sorted_values[-1 - trim_count])
    # Do not clip ordinary tails: confounding is strongest there.
    return low - (high - low) / 2, high + (high - low) / 2


def _compute_unexplained_fraction(predictor: Floats, target: Floats) -> float:
    """Return 1 - R^2 of a simple regression. Rescaling first keeps the squares finite."""
    if not (np.ptp(predictor) and np.ptp(target)):
        return 1.0
    return float(1 - np.corrcoef(predictor / np.ptp(predictor), target / np.ptp(target))[0, 1] ** 2)


def rank_categories(codes: Ints, level_count: int, target: Floats) -> Floats:
    """Rank categories by their mean `target`, so that a tree can split them like numbers."""
    counts = np.bincount(codes, minlength=level_count)
    means = np.bincount(codes, target - target.mean(), level_count) / np.maximum(counts, 1)
    return np.argsort(np.argsort(means, kind="stable")).astype(np.float32)


def build_tree_matrix(
    numbers: Floats | Sequence[Floats | Mask], codes: Ints, category_ranks: list[Floats]
) -> Floats:
    """Return a (rows, columns) matrix of `numbers`, and of `codes` encoded by `category_ranks`."""
    encoded = [ranks.take(column) for ranks, column in zip(category_ranks, codes, strict=True)]
    return np.vstack([*numbers, *encoded], dtype=np.float32).T
