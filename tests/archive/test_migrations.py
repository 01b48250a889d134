import json
from pathlib import Path

import pytest
import tools

from report_builder import InputError, demo_campaign, load_report, verify_report
from report_builder.results.report import FORMAT_VERSION
from report_builder.results.storage.serialization import compute_digest

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples"


def read_sample(version):
    return json.loads((SAMPLES_DIRECTORY / f"results-v{version}.json").read_bytes())


def load_document(document, directory, **look):
    path = directory / "report.json"
    path.write_text(json.dumps(document | {"digest": compute_digest(document)}))
    return load_report(path, **look)


def iter_leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_leaves(child, (*path, key))
    else:
        yield path, value


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_migration_each_sample_keeps_saved_values_and_round_trips(version, tmp_path):
    source = SAMPLES_DIRECTORY / f"results-v{version}.json"
    report = load_report(source)
    (target,) = report.write(tmp_path / "upgraded.json")
    upgraded = json.loads(target.read_bytes())
    expected = read_sample(version) | {"format_version": FORMAT_VERSION}
    del expected["digest"], expected["look"]["logo"]  # a logo is encoded again on load
    assert set(iter_leaves(expected)) <= set(iter_leaves(upgraded))
    assert ("unrecorded" in upgraded) == (version == 1)
    assert load_report(target).results == report.results
    assert verify_report(source).ok
    assert verify_report(target).ok


def test_migration_format_1_claims_nothing_unrecorded(tmp_path):
    document = read_sample(1)
    document["policy"]["recommendation"]["gain"]["low"] = -0.1
    document["summary"][-1]["status"] = "unknown"
    report = load_document(document, tmp_path, unit="customer")
    recommendation = report.results.policy.recommendation
    assert recommendation.evidence == "best guess"
    assert (recommendation.chance_of_loss, recommendation.returns) == (None, None)
    text = tools.Page(report.to_html()).text
    assert document["summary"][1]["sentences"][0] in text
    assert "at least 10 customers apart" in text
    assert "Left out" not in text


def test_migration_format_1_with_null_defaults_matches_original(tmp_path):
    document = read_sample(1)
    expected = load_document(document, tmp_path).results
    document["policy"]["targeting"]["prices"] = None
    document["policy"]["recommendation"]["evidence"] = None
    document["policy"]["simple_rules"][0]["afforded"] = None
    document["treatments"][0]["randomization"]["is_clear"] = None
    document["treatments"][0]["positivity"]["treated_left_out"] = []
    assert load_document(document, tmp_path).results == expected


def test_migration_format_1_region_restricts_every_treatment(tmp_path):
    document, data = read_sample(1), demo_campaign(500)
    document["policy"]["targeting"]["region"] = {
        "columns": [{"name": "past_orders", "kind": "number"}],
        "rules": [[{"feature": "past_orders", "high": 2.5}]],
    }
    assignments = load_document(document, tmp_path).assign(data, id="customer")
    assert assignments.treatment.isna().tolist() == (data.past_orders > 2.5).tolist()


@pytest.mark.parametrize(
    "changes", [{"treatments": None}, {"treatments": [{}]}, {"policy": []}, {"summary": []}]
)
def test_migration_malformed_document_raises_input_error(changes, tmp_path):
    with pytest.raises(InputError, match=r"damaged.*format version 1"):
        load_document(read_sample(1) | changes, tmp_path)
