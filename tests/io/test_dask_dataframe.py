"""Dask frames whose partitions, or whose order of rows, differ from one pass to the next."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from experiments import ROLES, build_results, make_experiment

from report_builder import InputError, OutputError, build_report, verify_report
from report_builder.data import dataset, profiling
from report_builder.errors import RowsMovedError
from report_builder.io.factory import open_table
from report_builder.io.table import ReadRequest

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

DATA = make_experiment(6_000).rename_axis("id").reset_index()
MODEL_OPTIONS = {"effect": None, "features": ["a"], "model": lambda rows: 0.5 + 0.5 * rows.a}
_seeds = itertools.count()


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path):
    (directory := tmp_path / "scratch").mkdir()
    with dask.config.set(scheduler="threads", temporary_directory=str(directory)):
        yield directory
    assert not list(directory.glob("causal-report-*"))


@pytest.fixture
def forbid_materialization(monkeypatch):
    monkeypatch.setattr("report_builder.io.dask.materialization.materialize_frame", None)


def create_frame(rows, npartitions=4):
    return dd.from_pandas(rows, npartitions=npartitions)


def create_merged_frame(rows):
    return create_frame(rows.drop(columns=["a", "score"])).merge(
        create_frame(rows[["id", "a", "score"]]), on="id"
    )


def shuffle_rows(partition):
    # Not a lambda, which Dask would pickle together with the unpicklable `_seeds`.
    return partition.sample(frac=1, random_state=next(_seeds))


def create_reordered_frame(rows):
    """Return a frame whose row order is nondeterministic, without a shuffle step in its graph."""
    return create_frame(rows).map_partitions(shuffle_rows)


NONDETERMINISTIC_FRAMES = {
    "merged": create_merged_frame,
    "shuffled": lambda rows: create_frame(rows).shuffle(on="kind"),
    "indexed by ties": lambda rows: create_frame(rows).set_index("kind"),
    "merged and split": lambda rows: create_merged_frame(rows).repartition(npartitions=9),
    "reordered": create_reordered_frame,
    "reordered and split": lambda rows: create_reordered_frame(rows).repartition(npartitions=9),
}


def get_empirical_estimates(results):
    metrics = results.treatments[0].empirical
    return pytest.approx(
        [results.n_rows, metrics.ate.value, metrics.auuc.value, metrics.qini.value]
    )


@pytest.fixture(scope="module")
def expected():
    return get_empirical_estimates(build_results(DATA)).expected


@pytest.mark.parametrize("empty_indices", [(), (0,), (3, 9)])
@pytest.mark.parametrize("options", [{}, MODEL_OPTIONS], ids=["column", "model"])
@pytest.mark.usefixtures("forbid_materialization")
def test_fusable_parquet_files_keep_all_rows(tmp_path, expected, empty_indices, options):
    wide = DATA.assign(**{f"unused {index}": 0.5 for index in range(20)})
    index_splits = iter(np.array_split(wide.index, 10 - len(empty_indices)))
    (tmp_path / "parts").mkdir()
    for index in range(10):
        rows = wide[:0] if index in empty_indices else wide.loc[next(index_splits)]
        rows.to_parquet(tmp_path / f"parts/{index}.parquet", index=False)
    frame = dd.read_parquet(tmp_path / "parts")
    assert frame[["y", "w"]].optimize().npartitions < 10
    assert get_empirical_estimates(build_results(frame, **options)) == expected
    filtered = build_results(frame[frame.id >= 2_000], **options)
    assert (
        get_empirical_estimates(filtered)
        == get_empirical_estimates(build_results(DATA[2_000:])).expected
    )


@pytest.mark.parametrize(
    "frame_factory", NONDETERMINISTIC_FRAMES.values(), ids=NONDETERMINISTIC_FRAMES
)
def test_model_scores_on_reordered_frame_stay_aligned(frame_factory, expected):
    assert get_empirical_estimates(build_results(frame_factory(DATA), **MODEL_OPTIONS)) == expected


@pytest.mark.parametrize("frame_factory", [create_merged_frame, create_reordered_frame])
def test_dropped_and_training_rows_stay_aligned(frame_factory):
    incomplete = DATA.assign(y=DATA.y.mask(DATA.id % 7 == 0))
    options = MODEL_OPTIONS | {"features": ["a", "b"], "drop_missing": True}
    train = make_experiment(seed=1).rename_axis("id").reset_index()
    results = build_results(frame_factory(incomplete), train=frame_factory(train), **options)
    assert (
        get_empirical_estimates(results)
        == get_empirical_estimates(build_results(incomplete.dropna())).expected
    )
    first = results.treatments[0].importance.features[0]
    assert first.name == "a" and first.gini > 0.99


@pytest.mark.parametrize("frame_factory", [create_merged_frame, create_reordered_frame])
def test_row_hashes_are_stable_across_passes(frame_factory, monkeypatch):
    hashes_by_row, original_call = {}, dataset.Batcher.__call__

    def record_hashes(self, *arguments, **options):
        batch = original_call(self, *arguments, **options)
        for outcome, row_hash in zip(batch.outcome.round(9), batch.draws.hashes, strict=True):
            hashes_by_row.setdefault(outcome, []).append(row_hash)
        return batch

    monkeypatch.setattr(profiling, "SAMPLE_ROWS", 2_000)
    monkeypatch.setattr(dataset.Batcher, "__call__", record_hashes)
    build_results(frame_factory(DATA), effect=None, features=["a", "b"], fit=True)
    assert sum(len(hashes) > 1 for hashes in hashes_by_row.values()) >= 1_900
    assert all(len(set(hashes)) == 1 for hashes in hashes_by_row.values())


@pytest.mark.parametrize(
    "frame_factory", NONDETERMINISTIC_FRAMES.values(), ids=NONDETERMINISTIC_FRAMES
)
@pytest.mark.parametrize("options", [{}, MODEL_OPTIONS], ids=["column", "model"])
def test_assign_on_reordered_frame_matches_pandas(frame_factory, options):
    report = build_report(DATA, value=1, cost=0.5, **(ROLES | options))
    assignments = report.assign(frame_factory(DATA), id="id").sort_values("id")
    assert assignments.treatment.tolist() == report.assign(DATA, id="id").treatment.tolist()


def test_assign_on_sorted_frame_preserves_order():
    report = build_report(DATA, value=1, cost=0.5, **ROLES)
    assignments = report.assign(create_frame(DATA).sort_values("a"), id="id")
    assert assignments.id.tolist() == DATA.sort_values("a").id.tolist()


@pytest.mark.parametrize("frame_factory", [create_merged_frame, create_reordered_frame])
def test_report_of_reordered_frame_verifies(frame_factory, tmp_path):
    (path,) = build_report(frame_factory(DATA), features=["a", "b"], **ROLES).write(
        tmp_path / "r.json"
    )
    verification = verify_report(path, frame_factory(DATA))
    assert verification.ok and not verification.unchecked


def test_materialized_frame_keeps_object_columns(expected):
    def add_object_columns(partition):
        lists = pd.Series([[1]] * len(partition), partition.index, object)
        return partition.assign(notes=lists, flag=pd.Series(True, partition.index, object))

    def predict_effect(rows):
        assert rows.flag.dtype == object and rows.flag.iloc[0] is True
        return rows.a

    frame = create_merged_frame(DATA).map_partitions(add_object_columns)
    assert (
        get_empirical_estimates(
            build_results(frame, effect=None, features=["a", "flag"], model=predict_effect)
        )
        == expected
    )


@pytest.mark.usefixtures("forbid_materialization")
def test_deterministic_frame_is_not_materialized():
    rates = pd.DataFrame({"kind": ["red", "green", "blue"], "rate": [1, 2, 3]})
    frame = create_frame(DATA).astype({"kind": object}).map_partitions(pd.merge, rates, how="left")
    assert build_results(frame[frame.rate > 0], **MODEL_OPTIONS).n_rows == len(DATA)


def test_misaligned_columns_across_passes_raise_rows_moved():
    table = open_table(create_reordered_frame(DATA))
    table.iter_partitions(ReadRequest(numbers=("y",)))
    with pytest.raises(RowsMovedError, match="to_parquet"):
        table.iter_partitions(ReadRequest(numbers=("a",)))


def test_hash_completes_before_first_pass(monkeypatch):
    from report_builder.io.dask.dataframe import DaskTable

    events, parts = [], DaskTable.iter_partitions
    monkeypatch.setattr(
        DaskTable, "compute_sha256", lambda *_: time.sleep(0.2) or events.append("digest")
    )
    monkeypatch.setattr(
        DaskTable, "iter_partitions", lambda *arguments: events.append("pass") or parts(*arguments)
    )
    build_results(create_frame(DATA))
    assert events[:2] == ["digest", "pass"]


def test_materialization_on_full_disk_raises_output_error(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_pickle", raise_disk_full)
    with pytest.raises(OutputError, match=r"No space left.*TMPDIR"):
        build_results(create_merged_frame(DATA))


@pytest.mark.parametrize("frame_factory", [create_frame, create_merged_frame])
def test_empty_frame_raises_input_error(frame_factory):
    frame = frame_factory(DATA)
    with pytest.raises(InputError, match="no rows"):
        build_results(frame[frame.id < 0])
