"""`outcome_model=` and `propensity_model=`: a user's estimators, cross-fitted."""

import numpy as np
import pytest
from experiments import FEATURES, ROLES, build_results, covers_value, make_experiment
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsRegressor

from report_builder import UsageError, build_report, verify_report

CONFOUNDED = make_experiment(confounding=0.8)
TRIAL = make_experiment(2_000)


def estimate_ate(data, **options):
    return build_results(data, features=FEATURES, **options).treatments[0].adjusted.ate


def test_estimators_confounded_data_match_plain_aipw():
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    results = build_results(CONFOUNDED, features=FEATURES, **models)
    x, w, y = CONFOUNDED[["a", "b"]], CONFOUNDED.w, CONFOUNDED.y
    m0, m1 = (LinearRegression().fit(x[w == arm], y[w == arm]).predict(x) for arm in (0, 1))
    e = LogisticRegression().fit(x, w).predict_proba(x)[:, 1]
    expected = np.mean(m1 - m0 + w * (y - m1) / e - (1 - w) * (y - m0) / (1 - e))
    ate = results.treatments[0].adjusted.ate
    assert ate.value == pytest.approx(expected, abs=0.3 * ate.se)
    assert results.method.outcome_models == ("LinearRegression",) * 2
    assert results.method.propensity_models == ("LogisticRegression",)
    assert not any(hasattr(model, "coef_") for model in models.values())


def test_outcome_model_constant_prediction_widens_interval():
    constant, linear = (
        estimate_ate(TRIAL, outcome_model=model) for model in (DummyRegressor(), LinearRegression())
    )
    assert constant.se > 1.3 * linear.se


def test_outcome_model_memorizing_estimator_is_cross_fitted():
    """In sample, one nearest neighbour has no residual, which would shrink the error."""
    ate = estimate_ate(TRIAL, outcome_model=KNeighborsRegressor(1))
    assert covers_value(ate, 0.5) and ate.se > estimate_ate(TRIAL).se


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize("model", [LogisticRegression(), PoissonRegressor(alpha=0)], ids=str)
def test_outcome_model_learns_original_scale(model, lower_is_better):
    data = TRIAL.assign(y=np.random.default_rng(1).binomial(1, expit(2 * TRIAL.b + TRIAL.w)))
    results = build_results(
        data, features=FEATURES, outcome_model=model, lower_is_better=lower_is_better
    )
    [treatment] = results.treatments
    assert treatment.adjusted.ate.se < 0.9 * treatment.empirical.ate.se


def test_verify_report_unseeded_estimator_recomputes(tmp_path):
    model, path = RandomForestRegressor(5, max_depth=3), tmp_path / "report.json"
    build_report(TRIAL, **ROLES, features=FEATURES, outcome_model=model, output=path)
    complete = verify_report(path, TRIAL, outcome_model=model)
    assert complete.ok and not complete.is_partial
    assert not verify_report(path, TRIAL, outcome_model=LinearRegression()).ok
    assert "outcome_model=" in " ".join(verify_report(path, TRIAL).unchecked)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome_model": LinearRegression(), "features": []}, "needs features"),
        ({"outcome_model": LogisticRegression()}, "Pass a regressor"),
        ({"outcome_model": "forest"}, "failed to fit"),
        ({"outcome_model": LinearRegression}, "failed to fit"),
        ({"outcome_model": KNeighborsRegressor(), "weight": "chance"}, "sample_weight"),
        ({"propensity_model": LinearRegression()}, "Pass a classifier"),
        ({"propensity_model": LogisticRegression(), "propensity": 0.5}, "both set"),
    ],
)
def test_estimators_invalid_argument_raises_usage_error(options, message):
    with pytest.raises(UsageError, match=message):
        build_results(CONFOUNDED, **{"features": FEATURES} | options)
