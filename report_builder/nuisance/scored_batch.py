"""Batches joined with the nuisance models' predictions, weights and overlap."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from ..arrays import Floats, Mask, RowIndex
from ..results.regions import Feature, Grouping
from .batch import Batch
from .features import DesignMatrix, Features
from .groupings import Strata, assign_strata
from .learning.cross_fitting import CrossFittedModel, FoldedDesign
from .learning.trees import match_rule
from .nuisance_models import NuisanceModels
from .regions import match_region
from .views import BatchView, Memoizer, TreatmentControlView

MIN_KNOWN_PROPENSITY = 1e-6


class ScoredBatch(Memoizer):
    """A batch with the nuisance models' predictions, each computed on first use."""

    def __init__(self, batch: Batch, nuisance_models: NuisanceModels) -> None:
        super().__init__()
        self.batch, self.nuisance_models = batch, nuisance_models
        self.treatment_count = len(nuisance_models.comparisons)

    @property
    def features(self) -> Features:
        assert self.batch.features is not None
        return self.batch.features

    @property
    def standardized(self) -> DesignMatrix:
        scaling = self.nuisance_models.scaling
        assert scaling is not None
        return self.get_or_compute("standardized", lambda: scaling.standardize(self.features))

    @property
    def design(self) -> DesignMatrix:
        scaling = self.nuisance_models.scaling
        assert scaling is not None
        return self.get_or_compute("design", lambda: scaling.clip_outliers(self.standardized))

    def get_predictions(self, model_index: int) -> Floats:
        """Return the out-of-fold predictions of `NuisanceModels.models[model_index]`."""
        if self.batch.predictions is not None:
            return cast(Floats, self.batch.predictions[model_index])
        return self.get_or_compute(
            ("predicted", model_index),
            lambda: self.predict(self.nuisance_models.models[model_index]),
        )

    def predict(self, model: CrossFittedModel) -> Floats:
        fold_count = len(model.models)
        folded = self.get_or_compute(
            "folded",
            lambda: FoldedDesign(
                self.design, self.batch.draws.assign_folds(fold_count), fold_count
            ),
        )
        return model.predict(folded)

    def select_outcome(self, outcome_index: int) -> ScoredBatch:
        """Return the same rows with the secondary outcome `outcome_index` as their outcome."""
        return self.get_or_compute(
            ("outcome", outcome_index), lambda: _SecondaryOutcomeBatch(self, outcome_index)
        )

    def get_strata(self, grouping: Grouping) -> Strata:
        dates = self.batch.unassigned_dates
        is_unassigned = dates is not None and any(
            grouping.feature == feature.name for feature in dates.columns
        )
        return self.get_or_compute(
            grouping,
            lambda: assign_strata(grouping, dates if dates and is_unassigned else self.features),
        )

    def _broadcast(self, value: float) -> Floats:
        return np.broadcast_to(value, len(self.batch))

    def predict_outcome(self, arm: int) -> Floats:
        """Return each row's predicted outcome under `arm`."""
        nuisance_models = self.nuisance_models
        if not nuisance_models.outcome_models:
            return self._broadcast(nuisance_models.arm_means[arm])
        if not (nuisance_models.outcome_correction or nuisance_models.outcome_strata):
            return self.get_predictions(arm)
        return self.get_or_compute(
            ("expected", arm),
            lambda: (
                self._predict_corrected(arm)
                + self.get_or_compute("shift", self._compute_strata_shift)
            ),
        )

    def _predict_corrected(self, arm: int) -> Floats:
        nuisance_models = self.nuisance_models
        if not nuisance_models.outcome_correction:
            return self.get_predictions(arm)
        slopes = np.array(nuisance_models.outcome_correction[len(nuisance_models.arm_row_counts) :])
        linear = self.get_or_compute("linear", lambda: slopes @ self.correction_features)
        return cast(
            Floats, self.get_predictions(arm) + nuisance_models.outcome_correction[arm] + linear
        )

    @property
    def correction_features(self) -> Floats:
        columns = list(self.nuisance_models.correction_columns)
        return np.asarray(self.design.dense[columns]) if columns else np.empty((0, len(self.batch)))

    def _compute_strata_shift(self) -> Floats:
        residuals, shift = (
            self._compute_residuals(self._predict_corrected),
            np.zeros(len(self.batch)),
        )
        for table in self.nuisance_models.outcome_strata:
            mean, self_weight = table.lookup_rows(self.get_strata(table.grouping))
            shift += mean - self_weight * (residuals - shift)
        return shift

    def _compute_residuals(self, predict: Callable[[int], Floats]) -> Floats:
        residuals = self.batch.outcome.copy()
        for arm in range(self.treatment_count + 1):
            np.subtract(residuals, predict(arm), out=residuals, where=self.batch.arm == arm)
        return residuals

    @property
    def residuals(self) -> Floats:
        """Each row's outcome minus its prediction under the observed arm."""
        return self.get_or_compute(
            "residuals", lambda: self._compute_residuals(self.predict_outcome)
        )

    def get_calibration_regressors(
        self, treatment_index: int, count: int | None = None
    ) -> list[Floats]:
        """Return the regressors of a propensity's log odds; only the first if `count` is 1.

        They are its model's prediction and spline basis, the outcome predictions and some features.
        """
        regressors = [self.get_predictions(self.treatment_count + 1 + treatment_index)]
        if count != 1 and (model := self.nuisance_models.comparisons[treatment_index].propensity):
            regressors += [
                *model.compute_spline_basis(regressors[0]),
                self.get_predictions(0),
                self.get_predictions(treatment_index + 1),
            ]
            regressors += [*self.correction_features]
        return regressors

    def get_model_odds(self, treatment_index: int) -> Floats:
        """Return the known or modelled odds of a treatment against control, without strata."""
        comparison = self.nuisance_models.comparisons[treatment_index]

        def compute_odds() -> Floats:
            if propensities := self.batch.known_propensities:
                control = self.get_or_compute("control", lambda: 1 - np.sum(propensities, axis=0))
                propensity = np.maximum(propensities[treatment_index], MIN_KNOWN_PROPENSITY)
                return cast(Floats, propensity / np.maximum(control, MIN_KNOWN_PROPENSITY))
            if (model := comparison.propensity) is None:
                return self._broadcast(comparison.odds)
            log_odds = np.full(len(self.batch), model.intercept)
            regressors = self.get_calibration_regressors(treatment_index, len(model.coefficients))
            for coefficient, regressor in zip(model.coefficients, regressors, strict=False):
                log_odds += coefficient * regressor
            return np.asarray(np.exp(log_odds.clip(-30, 30, out=log_odds), out=log_odds))

        return self.get_or_compute(("model odds", treatment_index), compute_odds)

    def _lookup_strata(self, treatment_index: int) -> list[Floats]:
        tables = [
            adjustment.table
            for adjustment in self.nuisance_models.comparisons[treatment_index].strata
        ]
        return self.get_or_compute(
            ("strata", treatment_index),
            lambda: [table.lookup_rows(self.get_strata(table.grouping)) for table in tables],
        )

    def get_odds(self, treatment_index: int) -> Floats:
        """Return the odds that weight the rows: clipped if modelled, and adjusted by stratum."""
        comparison = self.nuisance_models.comparisons[treatment_index]

        def compute_odds() -> Floats:
            odds = self._broadcast(comparison.odds)
            if self.batch.known_propensities:
                odds = self.get_model_odds(treatment_index)
            elif comparison.is_modelled:
                odds = self.get_model_odds(treatment_index).clip(*comparison.odds_bounds)
            for shift, _ in self._lookup_strata(treatment_index):
                odds = odds * np.exp(shift)
            return odds

        return self.get_or_compute(("odds", treatment_index), compute_odds)

    def scale_weights(
        self, treatment_index: int, values: Floats, rows: RowIndex = slice(None)
    ) -> Floats:
        """Return `values`, one for each of `rows`, with 0 in small strata that lack an arm.

        The other values are scaled up, so that their mean stands for those strata too.
        """
        for adjustment in self.nuisance_models.comparisons[treatment_index].strata:
            if len(adjustment.small_keys):
                strata = self.get_strata(adjustment.table.grouping)
                scales = adjustment.residual_scale * ~np.isin(strata.keys, adjustment.small_keys)
                values = values * scales.take(strata.index[rows])
        return values

    def is_weighted(self, treatment_index: int) -> bool:
        comparison = self.nuisance_models.comparisons[treatment_index]
        return bool(self.batch.known_propensities or comparison.is_modelled or comparison.strata)

    def get_exclusion_signs(self, treatment_index: int) -> Floats:
        """Return 1 for rows of an always-treated stratum or segment, -1 if never, else 0."""

        def compute_signs() -> Floats:
            signs = np.zeros(len(self.batch))
            for _, stratum_signs in self._lookup_strata(treatment_index):
                signs = np.where(stratum_signs, stratum_signs, signs)
            for segment in self.nuisance_models.comparisons[treatment_index].segments:
                signs[match_rule(segment.rule, self.features)] = 1 if segment.is_treated else -1
            return signs

        return self.get_or_compute(("exclusion signs", treatment_index), compute_signs)

    def get_overlap_mask(self, treatment_index: int) -> Mask | None:
        """Return the mask of the rows, of any arm, within a treatment's overlap; None for all."""
        comparison = self.nuisance_models.comparisons[treatment_index]

        def compute_mask() -> Mask:
            overlap_mask: Mask = self.get_exclusion_signs(treatment_index) == 0
            return (
                overlap_mask & match_region(comparison.overlap, self.propensity_features)
                if comparison.overlap
                else overlap_mask
            )

        return (
            self.get_or_compute(("overlap mask", treatment_index), compute_mask)
            if comparison.excludes_rows
            else None
        )

    @property
    def propensity_features(self) -> Features:
        """The columns that determine the propensity: its own if known, else the features."""
        names = self.nuisance_models.declared_columns
        if not names:
            return self.features
        numbers: Floats = np.array([self.batch.numbers[name] for name in names], np.float32)
        columns = tuple(Feature(name, "number") for name in names)
        return Features(columns, numbers, np.empty((0, len(self.batch)), np.intp))

    def get_overlap_view(self, treatment_index: int) -> TreatmentControlView:
        """Return the treated and control rows within the treatment's overlap."""
        if (overlap_mask := self.get_overlap_mask(treatment_index)) is None:
            return self.get_full_view(treatment_index)
        return self.get_or_compute(
            ("overlap view", treatment_index),
            lambda: TreatmentControlView(self, treatment_index, overlap_mask),
        )

    def get_full_view(self, treatment_index: int) -> TreatmentControlView:
        """Return all rows of the treatment and of control."""
        return self.get_or_compute(
            ("full view", treatment_index),
            lambda: TreatmentControlView(self, treatment_index, None),
        )

    @property
    def compared_rows(self) -> RowIndex:
        """The rows that are in the comparison of at least one treatment."""

        def find_rows() -> RowIndex:
            is_compared = np.zeros(len(self.batch), bool)
            for treatment in range(self.treatment_count):
                is_compared[self.get_overlap_view(treatment).rows] = True
            return np.flatnonzero(is_compared)

        if not any(comparison.excludes_rows for comparison in self.nuisance_models.comparisons):
            return slice(None)
        return self.get_or_compute("compared rows", find_rows)

    @property
    def all_rows(self) -> BatchView:
        if self.treatment_count == 1:
            return self.get_full_view(0)
        return self.get_or_compute("all rows", lambda: BatchView(self, slice(None)))

    @property
    def ipw_weights(self) -> Floats:
        """The inverse probability of each row's observed arm, among all arms."""

        def compute_weights() -> Floats:
            total_odds, observed_odds = np.ones(len(self.batch)), np.ones(len(self.batch))
            for treatment_index in range(self.treatment_count):
                odds, overlap_mask = (
                    self.get_odds(treatment_index),
                    self.get_overlap_mask(treatment_index),
                )
                total_odds += odds if overlap_mask is None else odds * overlap_mask
                np.copyto(observed_odds, odds, where=self.batch.arm == treatment_index + 1)
            return total_odds / observed_odds

        return self.get_or_compute("ipw weights", compute_weights)

    def _get_weighted_residuals(self, arm: int) -> Floats:
        weighted = self.get_or_compute("weighted", lambda: self.residuals * self.ipw_weights)
        return cast(Floats, (self.batch.arm == arm) * weighted)

    def compute_arm_scores(self, arm: int) -> Floats:
        """Return doubly robust scores whose mean is the outcome if all rows were in `arm` > 0."""
        residuals = self.scale_weights(arm - 1, self._get_weighted_residuals(arm))
        return self.predict_outcome(arm) + residuals

    def compute_joint_scores(self, treatment_index: int) -> Floats:
        """Return doubly robust scores of a treatment against control, on the rows of all arms."""
        if self.treatment_count == 1:
            return self.get_full_view(0).dr_scores
        residuals = self.get_or_compute("untreated", lambda: self._get_weighted_residuals(0))
        control_scores = self.predict_outcome(0) + self.scale_weights(treatment_index, residuals)
        return self.compute_arm_scores(treatment_index + 1) - control_scores


class _SecondaryOutcomeBatch(ScoredBatch):
    def __init__(self, main: ScoredBatch, outcome_index: int) -> None:
        self._outcome, self._main = (
            main.nuisance_models.secondary_outcomes[outcome_index],
            weakref.proxy(main),
        )
        super().__init__(
            replace(main.batch, outcome=self._outcome.compute_values(main.batch)),
            main.nuisance_models,
        )

    def predict_outcome(self, arm: int) -> Floats:
        if not (models := self._outcome.models):
            return self._broadcast(self._outcome.arm_means[arm])
        return self.get_or_compute(
            ("expected", arm), lambda: cast(Floats, self._main.predict(models[arm]))
        )

    def get_odds(self, treatment_index: int) -> Floats:
        return cast(Floats, self._main.get_odds(treatment_index))

    def get_overlap_mask(self, treatment_index: int) -> Mask | None:
        return cast(Mask | None, self._main.get_overlap_mask(treatment_index))
