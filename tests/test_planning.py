"""`plan` against the textbook formula and simulated tests."""

import json

import numpy as np
import pytest
from experiments import FEATURES, ROLES, make_experiment
from scipy import stats

from benchmarks import planning
from report_builder import InputError, UsageError, build_report, plan_experiment
from report_builder.cli import main

pytestmark = pytest.mark.quick
Z = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)


def test_row_count_matches_textbook_formula():
    expected = Z**2 * (0.1 * 0.9 / 0.2 + 0.105 * 0.895 / 0.8) / 0.005**2
    plan = plan_experiment(baseline=0.1, lift="5%", holdout=0.2)
    assert plan.row_count == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("options", planning.PLANS, ids=str)
def test_simulated_power_matches_stated_power(options):
    expected = options.get("power", 0.8)
    assert planning.simulate_welch_power(options) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("seed", range(10))
def test_rows_and_lift_are_inverses(seed):
    rng = np.random.default_rng(seed)
    options = {"baseline": rng.uniform(0.01, 0.6), "holdout": rng.uniform(0.05, 0.9)}
    options |= {"power": rng.uniform(0.6, 0.99), "std": rng.choice([None, 2.0])}
    plan = plan_experiment(lift=rng.uniform(0.01, 0.2), **options)
    assert plan_experiment(rows=plan.row_count, **options).lift == pytest.approx(
        plan.lift, rel=0.01
    )


def test_report_supplies_adjusted_variance_clusters_and_arms():
    data = make_experiment(slope=0.1).assign(y=lambda rows: rows.y + 10)
    plain, adjusted = (
        plan_experiment(from_report=build_report(data, **ROLES, features=features), lift=0.01)
        for features in ([], FEATURES)
    )
    assert plain.row_count == pytest.approx(Z**2 * 4 * 2 / 0.1**2, rel=0.06)
    assert adjusted.row_count == pytest.approx(plain.row_count / 2, rel=0.06)
    trial = planning.generate_trial(np.random.default_rng(0), 20_000, 0, 0.4, 10, "AB")
    report = build_report(trial, treatment="group", outcome="y", cluster="cluster")
    plan = plan_experiment(from_report=report, lift=0.01, holdout=0.4)
    z = stats.norm.ppf(1 - 0.025 / 2) + stats.norm.ppf(0.8)
    expected = z**2 * (1 + 10 * 0.25) * (1 / 0.4 + 1 / 0.3) / 0.1**2
    assert plan.row_count == pytest.approx(expected, rel=0.12)
    assert plan.cluster_count == pytest.approx(plan.row_count / 10, abs=1)


def test_command_sizes_ranking_test_and_writes_json(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = make_experiment(slope=0.2).assign(y=lambda rows: rows.y + 10)
    auuc = build_report(data, **ROLES, output="report.json").results.treatments[0].headline.auuc
    arguments = ["plan", "--from", "report.json", "--rows", "9000", "-o"]
    assert main([*arguments, "report.json"]) == 1 and main([*arguments, "plan.json"]) == 0
    plan = json.loads((tmp_path / "plan.json").read_bytes())
    expected = len(data) * (Z * auuc.se / auuc.value) ** 2
    assert plan["ranking_row_counts"]["1"] == pytest.approx(expected, rel=0.01)
    assert "With 9,000 rows" in capsys.readouterr().out and len(plan["alternatives"]) == 5


def test_reported_rows_needed_equal_plan():
    """The rows are real ones, whatever population their weights stand for."""
    data = make_experiment(1_000, 3, slope=0, mean=0).assign(weight=50)
    data["y"] += 10 + data.w * (0.13 - data.groupby("w").y.mean().diff()[1])
    report = build_report(data, treatment="w", outcome="y", weight="weight")
    lift = report.results.treatments[0].headline.relative.value
    row_count = plan_experiment(from_report=report, lift=lift).row_count
    assert f"about {round(row_count, -2):,} rows" in report.results.summary[0].sentences[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lift": 0.1}, "either --baseline or --from"),
        ({"baseline": 0.1, "lift": 0.1, "rows": 9}, "either --lift or --rows"),
        ({"baseline": 10, "lift": 0.1}, "add --std"),
        ({"baseline": 0.3, "lift": 5}, "write 5% as 0.05"),
        ({"baseline": 0.1, "lift": 0}, "other than 0"),
        ({"baseline": 0.1, "lift": 0.1, "holdout": 500}, "a share"),
        ({"baseline": 0.9, "rows": 12}, "Raise --rows"),
    ],
)
def test_invalid_options_raise_usage_error(options, message):
    with pytest.raises(UsageError, match=message):
        plan_experiment(**options)


def test_withheld_report_raises_input_error():
    report = build_report(make_experiment(2_000, confounding=5), **ROLES, features=FEATURES)
    with pytest.raises(InputError, match="withholds its effects"):
        plan_experiment(from_report=report, lift=0.1)
