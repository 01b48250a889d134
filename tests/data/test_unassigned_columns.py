"""Detection of date and id columns that no option names."""

import numpy as np
import pytest
from experiments import build_finding_ids, make_experiment

from benchmarks import hard_designs as designs
from report_builder import build_report

pytestmark = pytest.mark.quick
DATE_FORMATS = {
    "dates": designs.encode_as_date,
    "text": lambda day: designs.encode_as_date(day).strftime("%d/%m/%Y"),
    "digits": lambda day: designs.encode_as_date(day).strftime("%Y%m%d").astype(int),
    "seconds": lambda day: 1_736_121_600 + 86_400 * day,
}


def build_results(design, **options):
    return build_report(design.frame, **design.options | options).results


@pytest.mark.parametrize("date_format", DATE_FORMATS)
def test_ramp_up_withholds_verdict_and_suggests_feature(date_format):
    results = build_results(
        designs.generate_ramp_up(np.random.default_rng(1), 12_000, DATE_FORMATS[date_format])
    )
    assert results.treatments[0].is_withheld and results.summary[2].status == "bad"
    assert results.findings[0].next_step.startswith("Add sent to --features")


def test_ramp_up_with_features_or_ignore_gives_verdict():
    design = designs.generate_ramp_up(np.random.default_rng(1), 12_000)
    [adjusted] = build_results(design, features=["recency", "sent"]).treatments
    assert abs(adjusted.adjusted.ate.value) < 3 * adjusted.adjusted.ate.se
    assert not build_results(design, ignore=["sent"]).treatments[0].is_withheld


def test_treated_only_date_reports_no_drift():
    data = make_experiment()
    data["opened_date"] = designs.encode_as_date(data.index % 30).where(data.w == 1)
    assert "share_drifts" not in build_finding_ids(data)


@pytest.mark.parametrize("format_id", [int, "C-{:x}".format])
def test_repeated_id_within_arm_becomes_cluster(format_id):
    design = designs.generate_repeated_customers(np.random.default_rng(2), 1_000)
    design.frame["customer_id"] = design.frame.customer_id.map(format_id)
    detected, explicit = build_results(design), build_results(design, cluster="customer_id")
    assert detected.treatments[0].empirical.ate == explicit.treatments[0].empirical.ate
    assert "--cluster customer_id" in detected.findings[0].next_step
    naive = build_results(design, ignore=["customer_id"]).treatments[0].empirical.ate
    assert naive.se < detected.treatments[0].empirical.ate.se / 2


def test_repeated_id_across_arms_is_not_cluster():
    data = make_experiment().assign(store_id=lambda rows: rows.index % 200)
    assert "repeated_ids" not in build_finding_ids(data.assign(offer_code=data.w * data.store_id))
