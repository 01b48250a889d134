"""--fit: the baseline recovers known effects, and is not trained on held-out rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from report_builder import InputError, build_report
from report_builder.config.settings import Settings, parse_group
from report_builder.data import profiling
from report_builder.data.dataset import profile_table
from report_builder.data.roles import Roles
from report_builder.io.execution import LocalReader
from report_builder.io.factory import open_table
from report_builder.io.table import ReadRequest
from report_builder.models.scoring import add_predictions, build_predictor
from report_builder.runtime import threads
from report_builder.runtime.progress import NullProgress

OPTIONS = {"treatment": "t", "outcome": "y", "features": ["a", "b"]}


def simulate_trial(rows=2_000, propensity=lambda a: 0.5):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, rows))
    e = np.broadcast_to(propensity(a), rows)
    t, effect = (rng.random(rows) < e).astype(int), 2.0 * (b > 0) - 0.5
    y = 2 * a + t * effect + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"a": a, "b": b, "t": t, "y": y, "e": e, "truth": effect}).assign(
        shop=np.arange(rows) % 40
    )


def open_reader(table, request):
    return LocalReader(table, request, NullProgress())


def build_settings(options):
    return parse_group(Settings, OPTIONS | {"fit": True} | options)


def run_fit(data, **options):
    with threads.limit_blas_threads():
        return add_predictions(
            open_table(data), None, build_settings(options), None, open_reader, NullProgress()
        )


def get_held_out_mask(data, **options):
    table, settings = open_table(data), build_settings(options)
    sample = profile_table(
        table, Roles.from_settings(table, settings), settings, open_reader
    ).samples[0]
    return data.index.isin(sample.positions[sample.evaluation_mask])


def compute_median_error(data, **options):
    return (
        (run_fit(data, **options).model.predict(data)["fitted effect"] - data["truth"])
        .abs()
        .median()
    )


@pytest.fixture(scope="module")
def report():
    return build_report(simulate_trial(), fit=True, **OPTIONS)


@pytest.mark.parametrize("options", [{}, {"cluster": "shop"}, {"propensity": "e"}])
def test_baseline_changed_held_out_outcomes_same_predictions(options):
    data = simulate_trial(propensity=expit)
    held_out = get_held_out_mask(data, **options)
    changed = data.assign(y=data["y"].mask(held_out, 1_000 * data["a"] + 77.7))
    first, second = (run_fit(rows, **options).model.predict(data) for rows in (data, changed))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    if "cluster" in options:
        assert not set(data["shop"][held_out]) & set(data["shop"][~held_out])


def test_baseline_auuc_uses_held_out_rows_and_ate_all_rows(report):
    data = simulate_trial()
    held_out, actual = get_held_out_mask(data), report.results.treatments[0].empirical
    scored = data.join(report.model.predict(data))[held_out]
    expected = build_report(
        scored, treatment="t", outcome="y", effect="fitted effect"
    ).results.treatments[0]
    assert actual.auuc.value == pytest.approx(expected.empirical.auuc.value)
    assert actual.ate.value == pytest.approx(data.groupby("t")["y"].mean().diff()[1])
    text = " ".join(report.results.method.baseline)
    assert f"from {(~held_out).sum():,} rows and is judged on the other {held_out.sum():,}" in text
    assert "boosted trees" in text


@pytest.mark.parametrize(
    ("data", "options", "max_error"),
    [
        (simulate_trial(), {}, 0.15),
        (simulate_trial(400), {}, 0.35),
        (simulate_trial(4_000, expit), {}, 0.15),
        (simulate_trial(4_000, expit), {"propensity": "e"}, 0.15),
    ],
)
def test_baseline_known_effect_error_is_bounded(data, options, max_error):
    assert compute_median_error(data, **options) < max_error


def test_baseline_unequal_sampling_rates_correct_declared_propensities(monkeypatch):
    monkeypatch.setattr(profiling, "SAMPLE_ROWS", 6_000)
    # The confounder is not a feature, so only the propensities can correct for it.
    data = simulate_trial(40_000, lambda a: 0.03 + 0.1 * (a > 0))
    scoring = run_fit(data, features=["b"], propensity="e")
    assert scoring.model.predict(data)["fitted effect"].mean() == pytest.approx(0.5, abs=0.25)
    assert scoring.baseline_summary.is_sampled


def test_baseline_mixed_types_and_class_outcome_recovers_effects(tmp_path):
    rng, rows = np.random.default_rng(1), 6_000
    region, days = rng.choice(["north", "south", "NA"], rows), rng.integers(0, 400, rows)
    age, t = (
        np.where(rng.random(rows) < 0.3, np.nan, 40),
        rng.choice(["control", "A", "B"], rows),
    )
    truth = {"A": 0.4 * (region == "NA"), "B": days / 1_000 - 0.2 * np.isnan(age)}
    propensity = 0.3 + sum((t == name) * effect for name, effect in truth.items())
    joined = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    y = np.where(rng.random(rows) < propensity, "won", "lost")
    data = pd.DataFrame({"region": region, "joined": joined, "age": age, "t": t, "y": y})
    model = run_fit(data, features=["region", "joined", "age"], positive_class="won").model
    actual = model.predict(data)
    for name, effect in truth.items():
        assert np.abs(actual[f"fitted effect: {name}"] - effect).mean() < 0.06
    data.rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False)
    pd.testing.assert_frame_equal(model.predict(tmp_path / "new.csv"), actual)
    assert np.isfinite(model.predict(data.assign(region="west"))).all(axis=None)


def test_baseline_lower_is_better_keeps_outcome_sign(report):
    data = simulate_trial()
    mirrored = run_fit(data.assign(y=-data["y"]), lower_is_better=True).model
    pd.testing.assert_frame_equal(mirrored.predict(data), -report.model.predict(data))


def test_baseline_depends_on_seed_not_worker_count(report, monkeypatch):
    data, expected = simulate_trial(), report.model.predict(simulate_trial())
    for workers in (1, 4):
        monkeypatch.setattr(threads, "get_worker_count", lambda count=workers: count)
        assert run_fit(data).model.predict(data).equals(expected)
    assert not run_fit(data, seed=1).model.predict(data).equals(expected)


def test_baseline_predict_new_rows_matches_after_pickling(report):
    data = simulate_trial()[["b", "a"]]
    expected = report.model.predict(data)
    restored = pickle.loads(pickle.dumps(report.model))
    pd.testing.assert_frame_equal(restored.predict(data[::-7]), expected[::-7], check_exact=True)
    by_name = build_predictor(report.model, report.results)(open_table(data))
    np.testing.assert_array_equal(by_name["1"], expected["fitted effect"])
    with pytest.raises(InputError, match="'b'"):
        report.model.predict(data[["a"]])


def test_predicted_partition_pickled_returns_same_effects(tmp_path):
    simulate_trial(600).to_parquet(tmp_path / "data.parquet")
    scoring = run_fit(tmp_path / "data.parquet")
    [partition] = pickle.loads(
        pickle.dumps(list(scoring.table.iter_partitions(ReadRequest(("fitted effect",)))))
    )
    [chunk] = partition.iter_chunks()
    np.testing.assert_array_equal(
        chunk.numbers["fitted effect"], scoring.model.predict(simulate_trial(600))["fitted effect"]
    )


def test_baseline_as_model_matches_effect_column(report):
    data = simulate_trial(900)
    actual = build_report(data, model=report.model, **OPTIONS)
    expected = build_report(
        data.join(report.model.predict(data)), effect="fitted effect", **OPTIONS
    )
    assert actual.results.overall == expected.results.overall


def test_importance_with_train_uses_training_rows():
    results = build_report(
        simulate_trial(), fit=True, train=simulate_trial(500)[["a", "b"]], **OPTIONS
    ).results
    importance = results.treatments[0].importance
    assert (importance.source, importance.rows) == ("training", 500)
    assert importance.features[0].name == "b"


def test_baseline_drop_missing_drops_incomplete_rows():
    data = simulate_trial(600)
    data.loc[:9, ["y", "a"]] = np.nan
    assert build_report(data, fit=True, drop_missing=True, **OPTIONS).results.n_rows == 590


def test_baseline_insufficient_training_data_raises_input_error():
    with pytest.raises(InputError, match=r"needs at least 25 and 10.*--effect"):
        run_fit(simulate_trial(60))
    data = simulate_trial(600)
    with pytest.raises(InputError, match="is constant in all"):
        run_fit(data.assign(y=data["y"] * get_held_out_mask(data)))
    shops = data.assign(shop=data["shop"] % 8)
    held_out = shops["shop"][get_held_out_mask(shops, cluster="shop")].unique()
    with pytest.raises(InputError, match="splits the clusters"):
        run_fit(shops.assign(t=shops["shop"].isin(held_out)), cluster="shop")
