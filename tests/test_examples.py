"""Every example runs, and model= gives the same estimates as the library's own predictions."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tools

from report_builder import build_report

EXAMPLES = Path(__file__).parents[1] / "examples"
OFFERS = ("Discount", "Reminder")


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def execute(name):
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert "<svg" in (tmp_path / f"{name}.html").read_text(encoding="utf-8")
        return variables

    return execute


def test_effect_columns_example_has_positive_auuc(run_example):
    results = run_example("effect_columns")["report"].results
    assert tuple(treatment.name for treatment in results.treatments) == OFFERS
    assert results.treatments[0].empirical.auuc.low > 0


def test_no_model_yet_example_recovers_effects(run_example):
    scored = run_example("no_model_yet")["scored"]
    assert np.corrcoef(scored["fitted effect: Discount"], scored["discount_uplift"])[0, 1] > 0.7


def test_tune_then_report_example_beats_random(run_example):
    example = run_example("tune_then_report")
    assert example["search"].best_params_["learner__min_samples_leaf"] > 5
    assert example["report"].metrics["auuc"] > 2 * example["report"].metrics["auuc_se"]


def test_monthly_loop_example_flags_decay_only_after_change():
    run_loop = runpy.run_path(str(EXAMPLES / "monthly_loop.py"))["run_loop"]
    flags = [
        any(finding.id == "model_decayed" for finding in report.results.findings)
        for report in run_loop(change_month=3, month_count=4)
    ]
    assert not any(flags[:2]) and any(flags[2:])


def test_campaign_script_ends_with_verified_review(tmp_path):
    shell = tools.find_program("sh", source="a POSIX shell")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(
        [shell, EXAMPLES / "campaign.sh"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "Did the campaign pay? Yes." in process.stdout and process.stdout.endswith("Verified.\n")


def predict_econml(example, x, offer):
    return example["model"].effect(x.astype(float), T0="No offer", T1=offer)


def predict_causalml(example, x, offer):
    return example["model"].predict(x)[:, list(example["model"].t_groups).index(offer)]


def predict_scikit_uplift(example, x, offer):
    return example["models"][offer].predict(x)


@pytest.mark.parametrize(
    ("library", "name", "predict"),
    [
        ("econml", "with_econml", predict_econml),
        ("causalml", "with_causalml", predict_causalml),
        ("sklift", "with_scikit_uplift", predict_scikit_uplift),
    ],
)
def test_model_option_matches_precomputed_effects(run_example, library, name, predict):
    pytest.importorskip(library)
    example = run_example(name)
    features = example["features"]
    test, train = (
        rows.assign(**{offer: predict(example, rows[features], offer) for offer in OFFERS})
        for rows in (example["test"], example["train"])
    )
    expected = build_report(
        test,
        treatment="offer",
        control="No offer",
        outcome="purchase",
        features=features,
        effect={offer: offer for offer in OFFERS},
        train=train,
    ).results
    actual = example["report"].results
    assert actual.overall == expected.overall
    assert actual.policy.gain == expected.policy.gain
    for actual_treatment, expected_treatment in zip(
        actual.treatments, expected.treatments, strict=True
    ):
        for field in ("empirical", "adjusted", "importance"):
            assert getattr(actual_treatment, field) == getattr(expected_treatment, field)
        assert actual_treatment.importance.source == "training"
