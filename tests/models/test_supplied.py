"""Scores as arrays, and models as rivals, give the same estimates as the same scores in columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from experiments import (
    FEATURES,
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_results,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import InputError, UsageError, build_report, verify_report

pytestmark = pytest.mark.quick
DATA = make_experiment(2_000).sample(frac=0.9, random_state=0)
UNSCORED, TWO_TREATMENTS = DATA.drop(columns="score"), make_two_treatment_experiment(3_000)
SCORES = {
    "array": DATA.score.to_numpy(),
    "column vector": DATA[["score"]].to_numpy(),
    "list": DATA.score.tolist(),
    "series": DATA.score,
    "series in another order": DATA.score.sort_values(),
    "series of more rows": make_experiment(2_000).score,
    "series with reset index": DATA.score.reset_index(drop=True),
    "frame": DATA[["score"]],
    "polars": pl.Series(DATA.score),
    "arrow": pa.array(DATA.score),
    "mapping": {1: DATA.score},
}


def get_estimates(results):
    return [(result.empirical, result.adjusted, result.verdict) for result in results.treatments]


def get_rival_auucs(results):
    return [{rival.name: rival.auuc for rival in result.rivals} for result in results.treatments]


@pytest.mark.parametrize("array_type", SCORES)
def test_effect_any_array_type_matches_column(array_type):
    assert get_estimates(build_results(UNSCORED, effect=SCORES[array_type])) == get_estimates(
        build_results(DATA)
    )


@pytest.mark.parametrize(
    "effect",
    [
        {"B": TWO_TREATMENTS.score_b.to_numpy(), "a": TWO_TREATMENTS.score},
        {"A": "score", "B": TWO_TREATMENTS.score_b},
        pd.DataFrame({"A": TWO_TREATMENTS.score, "B": TWO_TREATMENTS.score_b}),
        pl.DataFrame({"A": TWO_TREATMENTS.score, "B": TWO_TREATMENTS.score_b}),
    ],
)
def test_effect_array_per_treatment_matches_columns(effect, tmp_path):
    TWO_TREATMENTS.to_parquet(path := tmp_path / "two.parquet")
    assert get_estimates(build_results(path, effect=effect)) == get_estimates(
        build_results(TWO_TREATMENTS, **TWO_TREATMENT_EFFECTS)
    )


def test_rival_is_named_by_key_or_name_attribute():
    def predict_b(frame):
        return frame.b

    options = {"features": FEATURES}
    [by_column] = get_rival_auucs(build_results(DATA, rival=["b", "a"], **options))
    supplied = [
        "a",
        {"old": DATA.b.to_numpy(), "model": predict_b},
        predict_b,
        DATA.b,
        DATA.a.to_numpy(),
    ]
    [actual] = get_rival_auucs(build_results(DATA, rival=supplied, **options))
    assert actual == dict.fromkeys(
        ["old", "model", "predict_b", "b (2)"], by_column["b"]
    ) | dict.fromkeys(["a", "rival"], by_column["a"])


def test_rival_treatment_key_selects_treatment():
    options = TWO_TREATMENT_EFFECTS | {"features": FEATURES}
    first, second = get_rival_auucs(
        build_results(TWO_TREATMENTS, rival={"A": "a", "B": "b"}, **options)
    )
    expected = [{"old: A": first["a"]}, {"old: B": second["b"]}]
    for rival in (
        {"old": {"A": TWO_TREATMENTS.a, "B": TWO_TREATMENTS.b}},
        {"A": {"old": TWO_TREATMENTS.a}, "B": {"old": lambda frame: frame.b}},
        {"old": lambda frame: {"A": frame.a, "B": frame.b}},
    ):
        assert get_rival_auucs(build_results(TWO_TREATMENTS, rival=rival, **options)) == expected


def test_rival_fitted_model_matches_prediction_column():
    old = build_report(
        make_experiment(2_000, 1), **ROLES | {"effect": None}, features=FEATURES, fit=True
    )
    results = build_results(
        UNSCORED,
        effect=None,
        model=lambda frame: frame.a,
        features=FEATURES,
        rival={"old": old.model},
    )
    scored = DATA.assign(old=old.model.predict(DATA).to_numpy(), score=DATA.a)
    assert get_rival_auucs(results) == get_rival_auucs(
        build_results(scored, rival="old", features=FEATURES)
    )


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (UNSCORED, {"effect": np.zeros(99)}, InputError, r"shape \(99,\), and the data has 1,800"),
        (UNSCORED, {"effect": np.zeros((1_800, 2))}, InputError, "a mapping from their names"),
        (UNSCORED, {"effect": DATA.kind}, InputError, "must hold numbers"),
        (UNSCORED, {"effect": DATA.score.mask(DATA.a > 3)}, InputError, "missing"),
        (UNSCORED, {"effect": DATA.score.set_axis(DATA.index + 5)}, InputError, "ambiguous"),
        (
            TWO_TREATMENTS[::-1],
            {"effect": {"A": TWO_TREATMENTS.a, "B": TWO_TREATMENTS.b}},
            InputError,
            "ambiguous",
        ),
        (UNSCORED, {"effect": lambda frame: frame.a}, UsageError, "model="),
        (UNSCORED, {"effect": DATA.score, "fit": True}, UsageError, "only one of"),
        (DATA, {"rival": lambda frame: frame.a}, UsageError, "features="),
        (DATA, {"rival": lambda frame: [1], "features": "a"}, InputError, "^In rival="),
        (UNSCORED, {"effect": [0.1, 0.2]}, InputError, r"shape \(2,\)"),
        (
            UNSCORED,
            {"effect": DATA.score, "train": UNSCORED, "features": "a"},
            UsageError,
            "train=",
        ),
        (dd.from_pandas(UNSCORED, npartitions=2), {"effect": DATA.score}, UsageError, "Dask"),
    ],
)
def test_invalid_array_or_model_raises(data, options, error, message):
    with pytest.raises(error, match=message):
        build_results(data, **options)


def test_array_report_supports_verify_and_assign(tmp_path):
    supplied, path = {"effect": DATA.score, "rival": {"old": DATA.b}}, tmp_path / "report.html"
    report = build_report(UNSCORED, **ROLES | supplied, value=10, cost=5, output=path)
    complete, partial = verify_report(path, UNSCORED, **supplied), verify_report(path, UNSCORED)
    assert complete.ok and not complete.is_partial
    assert partial.ok and "effect= and rival=" in partial.describe()
    assert not verify_report(path, UNSCORED, **supplied | {"effect": DATA.b}).ok
    with pytest.raises(InputError, match="as the column 'fitted effect'"):
        report.assign(UNSCORED.reset_index(), id="index")
    assignments = report.assign(
        DATA.rename(columns={"score": "fitted effect"}).reset_index(), id="index"
    )
    assert 0.3 < (assignments.treatment == "1").mean() < 0.7
