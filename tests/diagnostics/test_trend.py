from functools import cache
from pathlib import Path

import numpy as np
import pytest
from experiments import (
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_finding_ids,
    build_results,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import (
    FindingsError,
    InputError,
    OutputError,
    build_report,
    demo_campaign,
    load_report,
    verify_report,
)
from report_builder.demo import DEMO_OPTIONS
from report_builder.reporting.messages.cards import build_cards

pytestmark = pytest.mark.quick
SAMPLES = sorted((Path(__file__).parents[1] / "samples").glob("results-v*.json"))
CURRENT_DATA = make_experiment(seed=1)


@cache
def build_previous_report():
    return build_report(make_experiment(), **ROLES, title="January")


def test_trend_stable_model_has_no_findings():
    results = build_results(CURRENT_DATA, previous=build_previous_report())
    before, current = results.trend.reports
    assert before.title == "January" and current.digest is None
    assert before.treatments[0].auuc == build_previous_report().results.treatments[0].empirical.auuc
    assert current.treatments[0].scores[12] == pytest.approx(CURRENT_DATA.score.median(), abs=0.02)
    assert not {"model_decayed", "scores_drifted"} & {finding.id for finding in results.findings}


def test_trend_permuted_scores_report_decay_without_drift():
    ids = build_finding_ids(
        CURRENT_DATA.assign(score=CURRENT_DATA.score.to_numpy()[::-1]),
        previous=build_previous_report(),
    )
    assert {"model_decayed", "ranking_not_shown"} <= ids and "scores_drifted" not in ids


@pytest.mark.parametrize(
    "scores", [CURRENT_DATA.score + 0.25, CURRENT_DATA.score * 2 - 0.5, CURRENT_DATA.score * 100]
)
def test_trend_shifted_or_scaled_scores_report_drift(scores):
    ids = build_finding_ids(CURRENT_DATA.assign(score=scores), previous=build_previous_report())
    assert "scores_drifted" in ids and "model_decayed" not in ids


def test_trend_tied_scores_with_small_shift_report_no_drift():
    before = build_report(
        make_experiment().assign(score=lambda rows: np.where(rows.a > 0, 0.9999, 0.1)), **ROLES
    )
    data = CURRENT_DATA.assign(score=np.where(CURRENT_DATA.a > 0, 1.0001, 0.1))
    assert "scores_drifted" not in build_finding_ids(data, previous=before)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_previous_report_released_formats_load(sample):
    options = DEMO_OPTIONS | {"features": None, "rival": None}
    *_, before, _ = build_report(
        demo_campaign(6_000, 1), **options, previous=sample
    ).results.trend.reports
    assert before.treatments[1].ate == load_report(sample).results.treatments[1].adjusted.ate
    assert before.gain and len(before.treatments[0].scores) == 25


def test_previous_report_history_is_included_once(tmp_path, monkeypatch):
    paths = [tmp_path / f"{month}.json" for month in range(3)]
    for month, path in enumerate(paths):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(month * 3_000_000))
        build_report(
            make_experiment(600, month),
            **ROLES,
            title=path.stem,
            previous=paths[:month][-1:],
            output=path,
        )
    trend = build_results(CURRENT_DATA, previous=[paths[2], paths[0]]).trend
    assert [report.title for report in trend.reports[:-1]] == ["0", "1", "2"]
    verification = verify_report(paths[2], make_experiment(600, 2))
    assert verification.ok and "earlier reports" in verification.describe()
    with pytest.raises(OutputError):
        build_report(CURRENT_DATA, **ROLES, previous=paths[0], output=paths[0])


@pytest.mark.parametrize(
    ("data", "options", "difference"),
    [
        (CURRENT_DATA, {"outcome": "b"}, "its outcome is 'y', and here it is 'b'"),
        (
            CURRENT_DATA,
            {"lower_is_better": True},
            "is the higher one, and here it is the lower one",
        ),
        (
            CURRENT_DATA.assign(y=CURRENT_DATA.y > 0),
            {},
            "is a number, and here it counts the class '1'",
        ),
        (
            CURRENT_DATA.assign(w=CURRENT_DATA.w * 2),
            {},
            "its treatments are '1', and here they are '2'",
        ),
    ],
)
def test_previous_report_incompatible_raises_input_error(data, options, difference):
    with pytest.raises(InputError, match=difference):
        build_results(data, previous=build_previous_report(), **options)


def test_fail_on_ranking_finding_raises_findings_error():
    build_report(
        CURRENT_DATA.assign(score=CURRENT_DATA.score * 9),
        **ROLES,
        fail_on="critical,ranking_not_shown",
    )
    for gate in ("warning", ["ranking_not_shown"]):
        with pytest.raises(FindingsError, match="not shown to beat random"):
            build_report(CURRENT_DATA, **ROLES | {"effect": "b"}, fail_on=gate)


def test_summary_card_decayed_model_names_treatment():
    before, current_data = (
        build_report(make_two_treatment_experiment(), **(ROLES | TWO_TREATMENT_EFFECTS)),
        make_two_treatment_experiment(seed=1),
    )
    shuffled = current_data.assign(score=np.random.default_rng(0).permutation(current_data.score))
    sentence = build_cards(build_results(shuffled, **TWO_TREATMENT_EFFECTS, previous=before))[
        1
    ].sentence
    assert sentence.endswith("from B than the rest. The model is weaker than it was for A.")
