import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from experiments import FEATURES, build_finding_ids, build_results, make_experiment

from report_builder import FindingsError
from report_builder.config.finding_levels import FINDING_LEVELS

pytestmark = pytest.mark.quick
DATA = make_experiment()
UNIFORM = np.random.default_rng(9).random(len(DATA))
WITH_FEATURES = {"features": FEATURES}
CASES = {
    "not_randomized": (make_experiment(confounding=0.5), WITH_FEATURES),
    "assignment_follows_score": (make_experiment(confounding=0.5), {"effect": "b"}),
    "propensity_contradicted": (DATA, {"propensity": 0.7}),
    "evaluated_on_training_rows": (
        DATA,
        WITH_FEATURES | {"train": pd.concat([make_experiment(seed=1), DATA[:200]])},
    ),
    "feature_reveals_outcome": (
        DATA.assign(y=UNIFORM < 0.1, b=(UNIFORM < 0.1) * np.exp(DATA.b)),
        WITH_FEATURES,
    ),
    "imbalance_remains": (
        make_experiment(40_000, confounding=0.12).eval("score = b"),
        {"features": ["a"]},
    ),
    "too_few_events": (DATA.assign(y=UNIFORM < 0.003), {}),
    "rare_outcome": (DATA.assign(y=UNIFORM < 0.015), {}),
    "skewed_outcome": (DATA.assign(y=np.exp(2 * DATA.y)), {}),
    "amounts_rounded": (DATA.assign(y=DATA.y * (UNIFORM < 0.003)), {}),
    "few_clusters": (DATA.assign(shop=DATA.index % 8), {"cluster": "shop"}),
    "ranking_reversed": (DATA.assign(score=-DATA.score), {}),
    "miscalibrated": (DATA.assign(score=DATA.score + 1), {}),
    "treatment_harms": (make_experiment(mean=-0.5), {}),
    "segment_harmed": (make_experiment(slope=2), WITH_FEATURES),
    "rows_dropped": (DATA.assign(y=DATA.y.mask(UNIFORM < 0.1)), {"drop_missing": True}),
    "propensities_clipped": (
        make_experiment(20_000, confounding=1.6),
        WITH_FEATURES,
    ),
    "randomization_unchecked": (DATA, {}),
}


@pytest.mark.parametrize("finding_id", CASES)
def test_findings_faulty_data_includes_expected_id(finding_id):
    data, options = CASES[finding_id]
    assert finding_id in build_finding_ids(data, **options)


def test_findings_clean_data_empty():
    data = make_experiment(slope=0.2)
    assert build_finding_ids(data, train=make_experiment(seed=1), **WITH_FEATURES) == set()


def test_leakage_coincidental_duplicates_not_reported():
    test, train = (make_experiment(seed=seed).round(1).eval("y = y > 0") for seed in (1, 2))
    assert "evaluated_on_training_rows" not in build_finding_ids(test, train=train, **WITH_FEATURES)


def test_zero_event_control_verdict_unclear():
    data = pd.DataFrame({"w": [0] * 200 + [1] * 10_000, "y": [0] * 10_150 + [1] * 50})
    results = build_results(data, effect=None)
    [treatment] = results.treatments
    assert treatment.verdict.effect == "unclear" and treatment.verdict.detectable_effect > 0.01
    assert "smallest effect" in results.findings[0].message


def test_score_based_assignment_withholds_all_verdicts():
    results = build_results(make_experiment(confounding=1, mean=0, slope=0), effect="b")
    assert [answer.status for answer in results.summary] == ["unknown", "unknown", "bad", "unknown"]


@pytest.mark.parametrize(
    "options", [{"features": ["a"]}, {"propensity": "half"}, {"propensity": 0.5}]
)
def test_score_based_assignment_insufficient_adjustment_reported(options):
    data = make_experiment(confounding=1, mean=0, slope=0).assign(half=0.5)
    results = build_results(data, effect="b", **options)
    assert results.findings[0].id == "assignment_follows_score"
    assert results.treatments[0].verdict.effect == "withheld"


@pytest.mark.parametrize("options", [WITH_FEATURES, {"propensity": "chance"}])
def test_score_based_assignment_adjusted_not_reported(options):
    assert "assignment_follows_score" not in build_finding_ids(
        make_experiment(confounding=1), effect="b", **options
    )


@pytest.mark.parametrize(
    "expression", ["1 - chance", "chance * 0 + 0.8", "0.5 + (chance - 0.5) / 3"]
)
def test_declared_propensity_wrong_column_reported(expression):
    data = make_experiment(confounding=0.8).eval(f"declared = {expression}")
    assert "propensity_contradicted" in build_finding_ids(data, propensity="declared")


def test_segment_harmed_lower_is_better_reports_rise():
    data = make_experiment(slope=2).eval("y = -y").eval("score = -score")
    results = build_results(data, lower_is_better=True, **WITH_FEATURES)
    finding = next(finding for finding in results.findings if finding.id == "segment_harmed")
    assert "does harm: it raises" in finding.message


def test_trust_answer_without_features_states_assumption():
    assert "assumed and was not checked" in build_results(DATA).summary[2].sentences[0]


def test_fail_on_error_carries_report():
    with pytest.raises(FindingsError, match="does harm") as exc_info:
        build_results(make_experiment(mean=-0.5), fail_on="warning")
    assert exc_info.value.report.results.treatments[0].verdict.effect == "negative"


def test_documented_findings_match_registry():
    table = (Path(__file__).parents[3] / "docs" / "findings.md").read_text(encoding="utf-8")
    documented = dict(re.findall(r"^\| `(\w+)` \| (\w+) \|", table, re.MULTILINE))
    assert documented == FINDING_LEVELS
