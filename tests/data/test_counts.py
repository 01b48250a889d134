"""Summarized rows under --count, against the expanded table."""

import numpy as np
import pandas as pd
import pytest

from report_builder import InputError, build_report, verify_report
from report_builder.data import multiplicity, profiling

pytestmark = pytest.mark.quick
ROLES = {"treatment": "group", "outcome": "y", "quiet": True}


def make_rows(row_count=20_000):
    rng = np.random.default_rng(0)
    region, group = rng.integers(0, 12, row_count), rng.integers(0, 2, row_count)
    orders = rng.poisson(0.3 + region / 10 + group * region / 50)
    return pd.DataFrame({"region": region, "score": region / 50, "group": group, "y": orders})


def summarize_rows(rows):
    return rows.value_counts(dropna=False).reset_index(name="n")


def get_numbers(estimate):
    return [estimate.value, estimate.se, estimate.low]


@pytest.mark.parametrize("options", [{}, {"cluster": "region"}, {"by": "region"}])
def test_count_equals_expanded_table(options, monkeypatch):
    monkeypatch.setattr(multiplicity, "EXPANDED_CHUNK_ROWS", 3_001)
    rows, options = make_rows(), ROLES | options | {"effect": "score"}
    results = build_report(summarize_rows(rows), count="n", **options).results
    [actual], [expected] = results.treatments, build_report(rows, **options).results.treatments
    assert (actual.n_treated, actual.n_control) == (expected.n_treated, expected.n_control)
    assert get_numbers(actual.empirical.ate) == pytest.approx(get_numbers(expected.empirical.ate))
    assert get_numbers(actual.empirical.auuc) == pytest.approx(get_numbers(expected.empirical.auuc))
    assert results.provenance.inputs[0].rows == len(summarize_rows(rows))
    assert not actual.is_withheld


@pytest.mark.parametrize("options", [{}, {"fit": True}, {"model": lambda rows: rows.region / 50}])
def test_count_with_features_matches_within_fold_noise(options):
    rows, options = make_rows(), ROLES | options | {"features": ["region"]}
    actual = build_report(summarize_rows(rows), count="n", **options).results.treatments[0]
    expected = build_report(rows, **options).results.treatments[0].adjusted.ate
    assert actual.adjusted.ate.value == pytest.approx(expected.value, abs=expected.se / 5)
    assert actual.adjusted.ate.se == pytest.approx(expected.se, rel=0.01)


def test_count_on_dask_equals_file_and_verifies(tmp_path, monkeypatch):
    dask = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(profiling, "SAMPLE_ROWS", 5_000)
    summary = summarize_rows(make_rows())
    summary.to_csv(tmp_path / "summary.csv", index=False)
    options = ROLES | {"count": "n", "features": ["region"]}
    report = build_report(tmp_path / "summary.csv", output=tmp_path / "report.json", **options)
    distributed = build_report(dask.from_pandas(summary, npartitions=3), **options)
    assert distributed.results.treatments[0].adjusted.ate.value == pytest.approx(
        report.results.treatments[0].adjusted.ate.value
    )
    assert verify_report(tmp_path / "report.json", tmp_path / "summary.csv").ok


def test_zero_count_and_missing_outcome_are_dropped():
    rows = make_rows().assign(y=lambda frame: frame.y.mask(frame.index < 100))
    summary = summarize_rows(rows)
    summary = pd.concat([summary, summary[:1].assign(group=7, n=0)])
    results = build_report(summary, count="n", drop_missing=True, **ROLES).results
    assert results.n_rows == len(rows) - 100 and len(results.treatments) == 1


@pytest.mark.parametrize(
    ("count", "message"),
    [(-1, "in 1 row .row 3"), (2.5, "whole number"), (np.nan, "missing"), (1e12, "takes 1 to")],
)
def test_invalid_count_raises_input_error(count, message):
    summary = summarize_rows(make_rows()).astype({"n": float})
    summary.loc[2, "n"] = count
    with pytest.raises(InputError, match=message):
        build_report(summary, count="n", **ROLES)


@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_summarized_outcome_withholds_verdict(statistic):
    summary = make_rows().groupby(["region", "group"]).y.agg(y=statistic, n="size").reset_index()
    results = build_report(summary, count="n", **ROLES).results
    assert results.treatments[0].is_withheld and results.findings[0].id == "outcome_is_summary"
