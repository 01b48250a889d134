import numpy as np
import pytest
from experiments import (
    FEATURES,
    build_first_treatment,
    build_results,
    covers_value,
    make_experiment,
)

from report_builder import Skipped
from report_builder.nuisance.stages import encode


def test_assignment_checks_unequal_randomized_groups_pass():
    treatment = build_first_treatment(
        make_experiment(8_000, treated_fraction=0.95), features=FEATURES
    )
    assert not treatment.randomization.rejected and not treatment.positivity.violated
    assert sum(treatment.positivity.treated) == treatment.n_treated
    assert treatment.positivity.effective_control == treatment.n_control
    assert isinstance(treatment.sensitivity, Skipped)


def test_randomization_unequal_confounded_groups_only_auc_rejects():
    test = build_first_treatment(
        make_experiment(treated_fraction=0.85, confounding=0.5), features=FEATURES
    ).randomization
    assert test.accuracy_p_value > 0.2 and not test.accuracy_rejects
    assert test.auc_p_value < 1e-6 and test.rejected and test.log_loss < test.constant_log_loss


def test_randomization_interaction_confounding_is_rejected_and_adjusted():
    data, rng = make_experiment(10_000, slope=0), np.random.default_rng(1)
    is_high_propensity = data.a * data.b > 0
    data["w"] = rng.random(len(data)) < np.where(is_high_propensity, 0.75, 0.25)
    data["y"] = 2 * is_high_propensity + 0.5 * data.w + rng.normal(size=len(data))
    treatment = build_first_treatment(data, features=FEATURES)
    assert treatment.randomization.rejected and treatment.empirical.ate.low > 1.3
    assert covers_value(treatment.adjusted.ate, 0.5)


def test_balance_confounded_data_matches_formula_and_improves_with_weights():
    data = make_experiment(10_000, confounding=0.8)
    data.loc[::7, "b"] = np.nan
    groups = data.groupby("w").b
    expected = groups.mean().diff()[1] / np.sqrt(groups.var(ddof=0).mean())
    treatment = build_first_treatment(data, features=FEATURES, propensity="chance")
    worst = treatment.balance.differences[0]
    assert (worst.feature, worst.before) == ("b", pytest.approx(expected, abs=1e-3))
    assert abs(worst.after) < 0.05 and treatment.balance.unbalanced_after == 0
    weights = 1 / data.chance[data.w == 1]
    assert treatment.positivity.effective_treated == pytest.approx(
        weights.sum() ** 2 / (weights**2).sum()
    )


def test_e_value_binary_outcome_matches_risk_ratio_formula():
    data, rng = make_experiment(60_000, confounding=0.6), np.random.default_rng(2)
    data["y"] = rng.random(len(data)) < (0.2 + 0.1 * np.tanh(data.b)) * (1 + data.w)
    sensitivity = build_first_treatment(data, features=FEATURES).sensitivity
    assert sensitivity.e_value == pytest.approx(2 + np.sqrt(2), abs=0.15)
    assert 1 < sensitivity.e_value_of_interval < sensitivity.e_value


def test_sampling_large_sorted_input_is_representative(monkeypatch):
    data = make_experiment(250_000, treated_fraction=0.9, confounding=0.5).sort_values(["w", "b"])
    monkeypatch.setattr(encode, "MAX_TRAINING_ROWS", 150_000)
    results = build_results(data, features=FEATURES)
    [treatment] = results.treatments
    assert results.method.sample_rows == pytest.approx(150_000, rel=0.01)
    assert (
        covers_value(treatment.adjusted.ate, 0.5) and treatment.positivity.calibration_error < 0.005
    )
    assert sum(treatment.positivity.control) == treatment.n_control
