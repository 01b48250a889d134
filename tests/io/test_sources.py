"""A table reads identically from every source and partitioning, and again in `assign`."""

import json
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from report_builder import build_report, load_report, verify_report
from report_builder.data.roles import build_column_request
from report_builder.errors import InputError
from report_builder.io.factory import open_table
from report_builder.io.formats import text_file

ROW_COUNT = 1_500


def create_sources(frame, directory, rng):
    boundaries = [0, *sorted(rng.integers(0, len(frame), 4)), len(frame)]
    parts = [frame[start:stop] for start, stop in pairwise(boundaries)]
    (directory / "parts").mkdir()
    for index, part in enumerate(parts):
        part.to_parquet(directory / "parts" / f"{index}.parquet", row_group_size=200)
    frame.to_csv(directory / "a.csv", index=False)
    frame.to_csv(directory / "a.tsv.gz", index=False, sep="\t")
    frame.to_json(directory / "a.json", orient="records", date_format="iso")
    frame.to_json(directory / "a.jsonl", orient="records", date_format="iso", lines=True)
    frame.to_excel(directory / "a.xlsx", index=False)
    frame.to_parquet(directory / "a.parquet")
    return {path.name: path for path in directory.iterdir()} | {
        "pandas": frame,
        "objects": frame.astype(object),
        "Polars": pl.concat(map(pl.from_pandas, parts), how="vertical_relaxed", rechunk=False),
        "Arrow": pa.table(frame),
        "Dask": dd.from_delayed(list(map(dask.delayed, parts)), meta=frame[:0]),
        "Dask in one": dd.from_pandas(frame, npartitions=1),
    }


def generate_columns(rng):
    """Return `(raw_values, column_type, expected_values)` for each localized column."""
    amount = rng.integers(0, 3_000, ROW_COUNT).astype(float)
    amount[rng.integers(1_100, ROW_COUNT)] = 0.5  # the only value that determines the decimal mark
    marks = str.maketrans(",.", rng.choice([",.", ".,"]))
    day = np.sort(
        rng.integers(0, 14, ROW_COUNT)
    )  # the 13th, which determines the order, is near the end
    timestamps = [datetime(2024, 3, 1) + timedelta(int(days)) for days in day]
    minutes, score = rng.integers(0, 1_440, ROW_COUNT), rng.normal(size=ROW_COUNT).round(6)
    is_missing = np.arange(ROW_COUNT) < rng.choice([0, 1_200])
    code = np.where(np.arange(ROW_COUNT) < 300, "7", rng.choice(["A1", "NA", "b 2"], ROW_COUNT))
    group, bought = rng.integers(0, 2, (2, ROW_COUNT))
    epoch_days = day + (datetime(2024, 3, 1) - datetime(1970, 1, 1)).days
    date_format = rng.choice(["%d/%m/%Y", "%m/%d/%Y"])
    return {
        "w": (group, "number", group),
        "y": ([f"{value:,g}".translate(marks) for value in amount], "number", amount),
        "score": (score, "number", score),
        "late": (
            np.where(is_missing, np.nan, score),
            "number",
            np.where(is_missing, np.nan, score),
        ),
        "bought": (np.where(bought, "Yes", "no"), "number", bought),
        "joined": (
            [timestamp.strftime(date_format) for timestamp in timestamps],
            "date",
            epoch_days,
        ),
        "seen": (timestamps, "date", epoch_days),
        "at": (
            [f"{minute // 60}:{minute % 60:02}" for minute in minutes],
            "duration",
            minutes / 1_440,
        ),
        "code": (code, "label", np.char.lower(code)),
    }


def read_columns(data):
    table = open_table(data)
    column_types = {name: table.infer_column_type(name) for name in table.columns}
    actual = {name: [] for name in column_types}
    for part in table.iter_partitions(build_column_request(list(column_types.items()))):
        for chunk in part.iter_chunks():
            assert chunk.start == len(actual["w"])
            for name, values in chunk.numbers.items():
                actual[name] += values.tolist()
            for name, labels in chunk.labels.items():
                actual[name] += labels.keys.take(labels.codes).to_pylist()
    return column_types, actual


@pytest.mark.parametrize("seed", range(5))
def test_all_sources_return_same_values(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(text_file, "CHUNK_SIZE", int(rng.integers(2_000, 20_000)))
    monkeypatch.setattr(text_file, "HEAD_SIZE", 2_000 if seed % 2 else 1 << 20)
    monkeypatch.setattr(text_file, "SAMPLE_SIZE", 400)
    columns = generate_columns(rng)
    frame = pd.DataFrame({name: raw_values for name, (raw_values, _, _) in columns.items()})
    for source, data in create_sources(frame, tmp_path, rng).items():
        column_types, actual = read_columns(data)
        for name, (_, column_type, values) in columns.items():
            assert column_types[name] == column_type, (source, name)
            np.testing.assert_array_equal(actual[name], values, f"{source}: {name}")


def test_all_sources_return_same_results(tmp_path):
    rng = np.random.default_rng(9)
    columns = generate_columns(rng)
    frame = pd.DataFrame({name: columns[name][0] for name in ("w", "y", "score")})
    expected_mean = columns["y"][2][frame.w == 0].mean()
    estimates = []
    for data in create_sources(frame, tmp_path, rng).values():
        report = build_report(data, treatment="w", outcome="y", effect="score", quiet=True)
        (result,) = report.results.treatments
        estimates.append([result.mean_control, result.empirical.ate.se, result.headline.auuc.value])
    assert estimates[0][0] == pytest.approx(expected_mean)
    np.testing.assert_allclose(estimates, [estimates[0]] * len(estimates), rtol=1e-9)


def test_sorted_column_type_is_inferred_from_all_rows(tmp_path):
    frame = pd.DataFrame({"code": ["7"] * 1_000 + ["A1"] * 2_000})
    frame["spend"] = ["unknown"] * 1_000 + ["3"] * 2_000
    for source, data in create_sources(frame, tmp_path, np.random.default_rng(0)).items():
        table = open_table(data)
        assert [table.infer_column_type("code"), table.infer_column_type("spend")] == [
            "label",
            "number",
        ], source


@pytest.fixture
def trial():
    """Scores such as 1.408 mean 1408, and half of them exceed the cost of 2000."""
    rng = np.random.default_rng(0)
    score, w = rng.integers(1_000, 3_000, 2_000), rng.integers(0, 2, 2_000)
    y = w * score + rng.integers(0, 100, 2_000)
    score_text = [f"{value:,}".replace(",", ".") for value in score]
    return pd.DataFrame({"id": range(2_000), "w": w, "y": y, "score": score_text})


def build_and_reload(path, **options):
    options = {"effect": "score", "value": 1, "cost": 2_000} | options
    build_report(path, treatment="w", outcome="y", quiet=True, **options).write(
        report_path := path.with_name("report.json")
    )
    return load_report(report_path)


def compute_treated_fraction(report, data, **options):
    return (report.assign(data, id="id", **options).treatment == "1").mean()


@pytest.mark.parametrize("options", [{}, {"features": ["tags"], "categorical": ["tags"]}])
def test_decimal_mark_ignores_unused_and_categorical_columns(tmp_path, trial, options):
    trial.assign(y="1,408", tags="1,2").to_csv(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"'y' contains '1,408'.*--decimal"):
        build_and_reload(path, **options)


def test_date_order_ignores_unused_columns(tmp_path, trial):
    trial.assign(joined="01/02/2024", left="13/02/2024").to_csv(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match="day or the month"):
        build_and_reload(path, features=["joined"])


def test_model_features_use_outcome_decimal_mark(tmp_path, trial):
    trial.assign(y=trial.y.astype(str) + ",5").to_csv(path := tmp_path / "a.csv")
    min_scores = []

    def predict_effect(rows):
        min_scores.append(rows.score.min())
        return rows.score

    build_report(
        path, treatment="w", outcome="y", features=["score"], model=predict_effect, quiet=True
    )
    assert min(min_scores) >= 1_000


@pytest.mark.parametrize("has_decimal_option", [True, False])
def test_assign_defaults_to_report_decimal_mark(tmp_path, trial, has_decimal_option):
    path = tmp_path / "a.csv"
    (trial if has_decimal_option else trial.assign(y=trial.y.astype(str) + ",5")).to_csv(path)
    report = build_and_reload(path, decimal="," if has_decimal_option else None)
    assert verify_report(tmp_path / "report.json", path).ok
    scores = trial[["id", "score"]]
    scores.to_parquet(tmp_path / "list.parquet")
    for data in (path, scores, tmp_path / "list.parquet"):
        assert 0.4 < compute_treated_fraction(report, data) < 0.6
    with pytest.raises(InputError, match=r"runs from 1\.1 to 2\.9"):
        compute_treated_fraction(report, path, decimal=".")

    # The report's dialect does not apply to a file with another decimal mark or separator.
    (other_path := tmp_path / "list.csv").write_text("id,score\n1,2.900\n2,2900.5\n")
    assert report.assign(other_path, id="id").treatment.tolist() == ["0", "1"]
    other_path.write_text("id\tscore\n1\t2.900\n")
    with pytest.raises(InputError, match="--decimal"):
        report.assign(other_path, id="id")


def test_assign_defaults_to_report_separator_and_encoding(tmp_path, trial):
    trial["id"] = "Юж" + trial.id.astype(str)
    trial.to_csv(path := tmp_path / "a.csv", sep=":", encoding="cp1251")
    report = build_and_reload(path, separator=":", encoding="cp1251", decimal=",")
    trial.assign(score=2_900).to_csv(tmp_path / "list.csv")
    for data in (path, tmp_path / "list.csv"):
        assert report.assign(data, id="id").id[0] == "Юж0"


def test_assign_without_saved_dialect_uses_report_options(tmp_path, trial):
    trial.to_csv(path := tmp_path / "a.csv")
    report = build_and_reload(path, decimal=",")
    assert json.loads(report.to_json())["provenance"]["inputs"][0]["dialect"] == {"separator": ","}
    report.results.provenance.inputs[0].dialect.clear()
    assert 0.4 < compute_treated_fraction(report, path) < 0.6


def test_decimal_treatment_names_omit_trailing_zeros(trial):
    doses = [Decimal(dose) for dose in ("0", "0.5", "2.5", "0") * 500]
    table = pa.table({"w": pa.array(doses, pa.decimal128(38, 9)), "y": trial.y, "s": trial.id})
    effects = {"0.50": "s", 2.5: "s"}
    report = build_report(table, treatment="w", outcome="y", effect=effects, quiet=True)
    assert [result.name for result in report.results.treatments] == ["0.5", "2.5"]
