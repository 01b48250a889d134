"""A real scheduler with two worker processes, on loopback."""

import json
import subprocess
import sys
import threading
import time

import pytest
from experiments import (
    FEATURES,
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_results,
    make_two_treatment_experiment,
)

from report_builder import InputError, UsageError
from report_builder.cli import main

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

OPTIONS = TWO_TREATMENT_EFFECTS | {"features": FEATURES, "rival": "b", "value": 2, "cost": 0.5}
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, directory):
        self.processes, self.directory = [], directory
        self.start("scheduler", "--port", "0", "--scheduler-file", directory / "scheduler.json")
        self.client = distributed.Client(
            scheduler_file=str(directory / "scheduler.json"), timeout=60
        )
        self.address = self.client.scheduler.address

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
        self.processes.append(
            subprocess.Popen(command, cwd=self.directory, stderr=subprocess.DEVNULL)
        )

    def add_worker(self):
        self.start("worker", self.address, "--nthreads", "1", "--no-nanny")

    def stop(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.add_worker()
        cluster.add_worker()
        cluster.client.wait_for_workers(2, timeout=90)
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="module")
def data():
    return make_two_treatment_experiment(240_000).sort_values("w", ignore_index=True)


@pytest.fixture(scope="module")
def directory(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("parts")
    for index in range(12):
        data[index * 20_000 : (index + 1) * 20_000].to_parquet(
            directory / f"part-{index:02}.parquet"
        )
    return directory


def collect_estimates(results):
    estimates = [results.policy.gain, results.overall.adjusted.auuc]
    for result in results.treatments:
        estimates += [
            result.empirical.ate,
            result.empirical.qini,
            result.adjusted.auuc,
            result.rivals[0].auuc_difference,
        ]
    return [number for estimate in estimates for number in (estimate.value, estimate.se)]


def test_dask_frame_on_cluster_matches_local_estimates(cluster, data, directory):
    remote = build_results(dd.read_parquet(directory), **OPTIONS)
    assert collect_estimates(remote) == pytest.approx(
        collect_estimates(build_results(data, **OPTIONS)), rel=1e-6
    )
    assert remote.provenance.inputs[0].rows == len(data)


def test_cli_with_scheduler_reads_parquet_on_workers(cluster, data, directory, tmp_path):
    roles = ["--treatment", "w", "--outcome", "y", "--effect", "A=score", "--quiet"]
    with distributed.get_task_stream(cluster.client) as stream:
        status = main(
            [
                "build",
                str(directory),
                *roles,
                "--scheduler",
                cluster.address,
                "-o",
                str(tmp_path / "r.json"),
            ]
        )
    saved = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
    local = build_results(data, effect={"A": "score"}).treatments[0].empirical.auuc.value
    assert status == 0 and saved["treatments"][0]["empirical"]["auuc"]["value"] == pytest.approx(
        local, abs=1e-9
    )
    assert len({task["worker"] for task in stream.data}) == 2
    assert cluster.address not in json.dumps(saved)


@pytest.mark.parametrize("has_address", [False, True])
def test_frame_merged_on_cluster_matches_local_estimates(cluster, data, has_address):
    rows = data[::6].reset_index()
    left = dd.from_pandas(rows.drop(columns="a"), npartitions=4)
    merged = left.merge(dd.from_pandas(rows[["index", "a"]], npartitions=4), on="index")
    options = {"effect": None, "features": ["a"], "model": lambda x: {"A": x.a, "B": -x.a}}
    remote = build_results(merged, scheduler=cluster.address if has_address else None, **options)
    local = build_results(rows, **options)
    assert remote.overall.empirical.auuc.value == pytest.approx(local.overall.empirical.auuc.value)
    assert distributed.default_client() is cluster.client


def test_invalid_value_on_worker_raises_input_error(cluster, data):
    invalid_data = data.assign(y=data.y.astype(str).mask(data.index == 200_000, "oops"))
    with pytest.raises(InputError, match="'oops'"):
        build_results(dd.from_pandas(invalid_data, npartitions=4), **TWO_TREATMENT_EFFECTS)


def test_worker_loss_during_pass_keeps_results(cluster, directory):
    options = OPTIONS | {"scheduler": cluster.address}
    expected, worker_process, finished = (
        build_results(directory, **options),
        cluster.processes[-1],
        threading.Event(),
    )

    def kill_worker_when_busy():
        while not finished.is_set():
            if all(cluster.client.processing().values()):
                return worker_process.kill()
            time.sleep(0.005)
        return None

    kill_thread = threading.Thread(target=kill_worker_when_busy)
    kill_thread.start()
    try:
        results = build_results(directory, **options)
    finally:
        finished.set()
        kill_thread.join()
    assert worker_process.poll() is not None
    assert (results.treatments, results.policy) == (expected.treatments, expected.policy)


def test_scheduler_with_local_frame_raises_usage_error(cluster, data):
    with pytest.raises(UsageError, match="directory of Parquet part files"):
        build_results(data, scheduler=cluster.address, **(ROLES | TWO_TREATMENT_EFFECTS))


def test_follow_up_analyses_on_cluster_match_local_estimates(cluster, data):
    rows = data.assign(left=data.a > 1, count=1 + data.index % 3, team=data.index % 5_000)
    options = TWO_TREATMENT_EFFECTS | {
        "outcome": ["y", "b"],
        "guardrail": "left",
        "by": "kind",
        "cap": 0.99,
    }
    options |= {"weight": "count", "cluster": "team"}

    def collect_ate_estimates(results):
        groups = [result.treatments for result in (*results.other_outcomes, *results.capped)]
        groups += [result.breakdowns[0].groups for result in results.treatments]
        return [
            number
            for group in groups
            for result in group
            for number in (result.ate.value, result.ate.se)
        ]

    remote = build_results(dd.from_pandas(rows, 5), **options, scheduler=cluster.address)
    assert collect_ate_estimates(remote) == pytest.approx(
        collect_ate_estimates(build_results(rows, **options)), rel=1e-6
    )
