import json

import numpy as np
import pytest
from experiments import (
    FEATURES,
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_first_treatment,
    build_results,
    covers_value,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import InputError, build_report
from report_builder.metrics.areas import METRIC_NAMES

pytestmark = pytest.mark.quick
DATA = make_experiment(2_000)


def make_case_control_sample(row_count=200_000, seed=0):
    """The true effect is one point on a base of 2%, and 5% of the non-buyers are sampling_rate."""
    rng, data = np.random.default_rng(seed), make_experiment(row_count, seed)
    data["score"] = 0.01 + 0.008 * np.tanh(data.a)
    data["y"] = (rng.random(row_count) < 0.02 + 0.01 * np.tanh(data.b) + data.w * data.score) * 1
    return data.assign(weight=np.where(data.y, 1, 20))[
        (data.y == 1) | (rng.random(row_count) < 0.05)
    ]


@pytest.mark.parametrize("weight", [1, 0.001, 7])
def test_weights_constant_change_only_totals(weight):
    options = ROLES | {"features": FEATURES, "value": 2, "cost": 1, "by": "kind", "audience": 9_000}
    unweighted, weighted = (
        json.loads(build_report(DATA.assign(weight=weight), **options, **extra).to_json())
        for extra in ({}, {"weight": "weight"})
    )
    for document in (unweighted, weighted):
        [treatment] = document["treatments"]
        counts = treatment["distribution"].pop("counts"), treatment["positivity"].pop("treated")
        del treatment["positivity"]["control"]
    assert sum(counts[1]) == DATA.w.sum() * max(weight, 1)
    assert weighted["treatments"] == approximate_floats(unweighted["treatments"])
    assert weighted["policy"] == approximate_floats(unweighted["policy"])


def approximate_floats(document):
    """Return `document` with each float replaced by a matcher of absolute tolerance 5e-8."""
    return json.loads(
        json.dumps(document), parse_float=lambda text: pytest.approx(float(text), abs=5e-8)
    )


@pytest.mark.parametrize("seed", range(4))
def test_weights_integer_match_repeated_rows(seed):
    data = make_two_treatment_experiment(1_500, seed)
    data["weight"] = np.random.default_rng(seed).integers(0, 5, len(data))
    data["y"] += 3
    data["score"] = data.score.round(seed)  # with fewer or more ties
    options = TWO_TREATMENT_EFFECTS | {
        "lower_is_better": seed == 1,
        "level": 0.3,
        "value": 1,
        "cost": 0.2,
    }
    weighted = build_results(data, weight="weight", **options)
    repeated = build_results(data.loc[data.index.repeat(data.weight)].assign(weight=0), **options)
    assert weighted.policy.audience == repeated.n_rows == weighted.method.population
    assert weighted.n_rows == (data.weight > 0).sum()
    for left, right in zip(weighted.treatments, repeated.treatments, strict=True):
        assert left.mean_treated == pytest.approx(right.mean_treated, abs=1e-9)
        assert left.distribution.mean == pytest.approx(right.distribution.mean, abs=1e-9)
        for name in (*METRIC_NAMES, "relative", "base"):
            actual, expected = (getattr(result.empirical, name) for result in (left, right))
            assert getattr(actual, "value", 0) == pytest.approx(
                getattr(expected, "value", 0), abs=1e-9
            )
    for name in METRIC_NAMES:
        actual, expected = (
            getattr(result.overall.empirical, name) for result in (weighted, repeated)
        )
        assert actual.value == pytest.approx(expected.value, abs=1e-9)
    for left, right in zip(
        *(result.policy.simple_rules for result in (weighted, repeated)), strict=True
    ):
        assert left.gain.value == pytest.approx(right.gain.value, abs=1e-9)


def test_weighted_se_matches_row_level_formula():
    data = DATA.assign(weight=np.exp(DATA.a / 2) * 100)
    variance = 0
    for _, group in data.groupby("w"):
        fractions = group.weight / group.weight.sum()
        variance += (fractions**2 * (group.y - fractions @ group.y) ** 2).sum() / (
            1 - fractions @ fractions
        )
    assert build_first_treatment(data, weight="weight").empirical.ate.se == pytest.approx(
        variance**0.5
    )


@pytest.mark.parametrize(
    "options", [{}, {"features": FEATURES}, {"features": FEATURES, "fit": True, "effect": None}]
)
def test_weights_case_control_sample_recovers_effect_without_warnings(options):
    data = make_case_control_sample()
    assert build_first_treatment(data, **options).headline.ate.value > 0.06
    results = build_results(data, weight="weight", **options)
    [treatment] = results.treatments
    assert covers_value(treatment.headline.ate, 0.01) and covers_value(
        treatment.headline.relative, 0.5
    )
    assert treatment.verdict.ranking == "positive" and not treatment.is_confounded
    assert results.policy.audience == pytest.approx(200_000, rel=0.03)
    if "fit" not in options:
        assert not [finding.id for finding in results.findings if finding.level != "info"]


def test_weights_store_confounding_is_adjusted():
    rng, data = np.random.default_rng(1), make_experiment(60_000, 1)
    store = rng.integers(0, 120, len(data))
    store_effect = rng.normal(size=120)[store]
    data["w"] = (rng.random(len(data)) < 0.5 + 0.25 * np.tanh(store_effect)) * 1
    data["y"] = store_effect + 0.5 * data.w + rng.normal(size=len(data))
    sampling_rate = np.where(data.y > 1, 1, 0.25)
    data = data.assign(store=[f"s{index}" for index in store], weight=1 / sampling_rate)[
        rng.random(len(data)) < sampling_rate
    ]
    results = build_results(data, weight="weight", features=["store", "b"])
    assert covers_value(results.treatments[0].adjusted.ate, 0.5) and results.method.strata == (
        "store",
    )


def test_weights_input_larger_than_sample_are_applied():
    data = make_experiment(130_000).assign(weight=lambda rows: 1 + 3 * (rows.a > 0))
    treated, control = (
        np.average(group.y, weights=group.weight) for _, group in data.groupby(data.w == 0)
    )
    result = build_first_treatment(data, weight="weight", features=FEATURES)
    assert result.empirical.ate.value == pytest.approx(treated - control, abs=1e-9)
    assert covers_value(result.adjusted.ate, np.average(data.score, weights=data.weight))


def test_privacy_floor_large_weights_counts_unweighted_rows():
    data = DATA.assign(
        weight=np.where(DATA.index < 6, 500, 1), area=np.where(DATA.index < 6, "islet", DATA.kind)
    )
    report = build_report(data, **ROLES, weight="weight", by="area")
    assert "islet" not in report.to_json()
    assert min(decile.rows for decile in report.results.treatments[0].calibration.deciles) >= 20
    assert "weights_uneven" in {finding.id for finding in report.results.findings}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.where(DATA.index == 7, -1, 1), "below zero .* in 1 row"),
        (np.where(DATA.index == 7, np.nan, 1), "missing or infinite: 'weight' in 1 row"),
        (0, "zero in every row\\."),
        (1 - DATA.w, "zero in every row of '1'"),
    ],
)
def test_weights_invalid_raise_input_error(weights, message):
    with pytest.raises(InputError, match=message):
        build_results(DATA.assign(weight=weights), weight="weight")
