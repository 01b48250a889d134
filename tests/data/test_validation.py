import numpy as np
import pandas as pd
import pytest
from experiments import (
    FEATURES,
    TWO_TREATMENT_EFFECTS,
    build_first_treatment,
    build_results,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import InputError, UsageError

pytestmark = pytest.mark.quick
DATA, TWO_TREATMENTS = make_experiment(300), make_two_treatment_experiment(300)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"effect": "scor"}, "'score'"),
        (
            TWO_TREATMENTS,
            {"control": "none"} | TWO_TREATMENT_EFFECTS,
            "No row of 'w' is 'none'.*'A', 'B', 'control'",
        ),
        (DATA.assign(w=DATA.kind), {}, "--control.*'blue', 'green', 'red'"),
        (TWO_TREATMENTS, {}, "'score' names none of them"),
        (TWO_TREATMENTS, {"effect": {"C": "score"}}, "'C', which is not a treatment"),
        (TWO_TREATMENTS, {"propensity": {"A": 0.5}} | TWO_TREATMENT_EFFECTS, "not given for 'B'"),
        (TWO_TREATMENTS, {"propensity": 0.5} | TWO_TREATMENT_EFFECTS, "no probability for control"),
        (
            TWO_TREATMENTS,
            {"value": 1, "cost": {"A": 1}} | TWO_TREATMENT_EFFECTS,
            "--cost is not given for 'B'",
        ),
        (DATA.assign(chance=0.0), {"propensity": "chance"}, "invalid in"),
        (DATA.assign(w=1), {}, "one group"),
        (DATA.assign(w=DATA.a), {}, "limit is 50 treatments"),
        (DATA.assign(w=DATA.w.mask(DATA.index < 3, 2)), {}, "Fewer than 10 rows"),
        (DATA.assign(y=4), {}, "the same in every row"),
        (DATA.assign(y=DATA.kind), {}, "--positive-class"),
        (DATA.assign(y=DATA.kind), {"positive_class": "pink"}, "'blue', 'green', 'red'"),
        (
            DATA.assign(y=DATA.y.mask(DATA.index % 50 == 4)),
            {},
            r"'y' in 6 rows \(first at rows .*--drop-missing",
        ),
        (DATA.assign(score=DATA.score.mask(DATA.index == 7, np.inf)), {}, "'score' in 1 row "),
        (DATA.assign(y=np.nan), {"drop_missing": True}, "No complete row"),
        (DATA.assign(shop=DATA.w), {"cluster": "shop"}, "only 1 of the clusters"),
        (
            DATA.assign(a=DATA.a.astype(str).mask(DATA.index == 5, "oops")),
            {"features": ["a"]},
            "'oops'.*--categorical",
        ),
    ],
)
def test_invalid_data_raises_input_error(data, options, message):
    with pytest.raises(InputError, match=message):
        build_results(data, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": 1}, "Add --value"),
        ({"value": 1, "budget": 5}, "Add --cost"),
        ({"value": 1, "cost": -1}, "0 or more"),
        ({"train": DATA}, "--features"),
        ({"value": 1e308}, "below 1e18"),
        ({"level": 50}, "--level takes a fraction"),
        ({"seed": 1.5}, "an integer"),
        ({"propensity": 2}, r"probability in \(0, 1\)"),
        ({"featrues": ["a"]}, "Did you mean 'features'"),
        ({"features": ["a", "y"]}, "is the outcome"),
        ({"features": [f"f{index}" for index in range(2_001)]}, "limit is 2,000"),
        ({"fit": True, "features": ["a"]}, "only one of"),
        ({"cluster": DATA.score}, "one name"),
    ],
)
def test_invalid_options_raise_usage_error(options, message):
    with pytest.raises(UsageError, match=message):
        build_results(DATA, **options)


def test_drop_missing_counts_rows_by_group():
    data = DATA.assign(y=DATA.y.mask(DATA.index < 30), w=DATA.w.mask(DATA.index == 40))
    results = build_results(data, drop_missing=True)
    [treatment] = results.treatments
    assert (treatment.dropped_treated, treatment.dropped_control) == (
        DATA.w[:30].sum(),
        30 - DATA.w[:30].sum(),
    )
    assert treatment.empirical.auuc.value == pytest.approx(
        build_first_treatment(data.dropna()).empirical.auuc.value
    )
    assert any("1 of no known group" in finding.message for finding in results.findings)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint64", "float32", "Int64", "boolean", "category", "str"]
)
def test_unusual_index_dtypes_and_names_give_equal_estimates(dtype):
    plain = DATA.assign(y=(DATA.y > 0).astype(int))
    unusual = plain.astype({"w": dtype, "y": dtype}).set_axis(["same"] * len(plain))
    unusual = unusual.rename(columns={"w": 0, "y": "a.b[0]", "score": "x=y", "a": ("t", 1)})
    original = unusual.copy(deep=True)
    actual = build_first_treatment(
        unusual, treatment=0, outcome="a.b[0]", effect="x=y", features=[("t", 1), "b", "kind"]
    )
    expected = build_first_treatment(plain, features=FEATURES)
    assert (actual.empirical, actual.adjusted) == (expected.empirical, expected.adjusted)
    pd.testing.assert_frame_equal(unusual, original)


def test_large_input_estimates_equal_across_sources(tmp_path):
    data = make_experiment(140_000, confounding=0.4)
    data.to_csv(tmp_path / "data.csv", index=False)
    data.to_parquet(tmp_path / "data.parquet", row_group_size=33_000)
    expected = build_first_treatment(data, features=FEATURES).adjusted.auuc
    for name in ("data.csv", "data.parquet"):
        auuc = build_first_treatment(tmp_path / name, features=FEATURES).adjusted.auuc
        assert (auuc.value, auuc.se) == pytest.approx((expected.value, expected.se), rel=1e-6)


def test_utf8_symbols_decode_as_utf8(tmp_path):
    data = DATA.assign(w=DATA.w.map({0: "control", 1: "A→B"}), y=DATA.y.abs().round(2))
    data.assign(y="€" + data.y.astype(str)).to_csv(tmp_path / "data.csv")
    treatment = build_first_treatment(tmp_path / "data.csv")
    assert (treatment.name, treatment.empirical) == ("A→B", build_first_treatment(data).empirical)


def test_config_options_overridden_by_arguments(tmp_path):
    config = tmp_path / "monthly.toml"
    make_experiment(300, seed=1).to_csv(tmp_path / "train.csv")
    config.write_text(
        'level = 0.2\nseed = 4\nlower-is-better = true\nfeatures = ["a"]\ntrain = "train.csv"\n'
    )
    results = build_results(DATA, config=config, seed=5)
    assert (results.method.level, results.provenance.seed, results.outcome.lower_is_better) == (
        0.2,
        5,
        True,
    )
    assert results.provenance.inputs[1].name == "train.csv"
    config.write_text("levle = 0.2\n")
    with pytest.raises(UsageError, match=r"'levle' in 'monthly\.toml'"):
        build_results(DATA, config=config)
