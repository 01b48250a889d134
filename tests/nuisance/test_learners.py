import numpy as np
import pytest

from report_builder.nuisance.features import DesignMatrix
from report_builder.nuisance.learning import linear


@pytest.mark.parametrize("row_count", [30, 90])
def test_ridge_wide_matrix_matches_primal_solution(row_count, monkeypatch):
    rng = np.random.default_rng(row_count)
    dense = rng.standard_normal((100, row_count), np.float32) + rng.standard_normal(
        row_count, np.float32
    )
    train = linear.TrainingData(
        DesignMatrix(dense, np.zeros((0, row_count), int), ()), 3.0 * dense[0].astype(float)
    )
    actual = linear.fit_linear(train)
    monkeypatch.setattr(
        linear, "_compute_gram_eigenpairs", lambda x: np.linalg.eigh(x.T.astype(float) @ x)
    )
    expected = linear.fit_linear(train)
    assert (
        actual.coefficients == pytest.approx(expected.coefficients, abs=1e-4)
        and actual.coefficients[0] > 0.1
    )
