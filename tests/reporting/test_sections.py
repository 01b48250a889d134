"""For degenerate data too, the page is complete and the results are strict JSON."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import tools
from experiments import (
    FEATURES,
    ROLES,
    TWO_TREATMENT_EFFECTS,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import build_report
from report_builder.results.report import STANDALONE_DIAGNOSTICS

pytestmark = pytest.mark.quick
DATA, TWO_TREATMENTS = make_experiment(1_500), make_two_treatment_experiment(1_500)
MANY_TREATMENTS = DATA.assign(w=DATA.index % 14)
WITH_FEATURES = {"features": FEATURES}
CASES = {
    "no features": (DATA, {}),
    "nothing but groups": (DATA, {"effect": None}),
    "everything": (
        TWO_TREATMENTS,
        TWO_TREATMENT_EFFECTS
        | WITH_FEATURES
        | {"rival": "b", "value": 3, "cost": 1, "budget": 500},
    ),
    "one of two scored": (TWO_TREATMENTS, WITH_FEATURES | {"effect": {"B": "score_b"}}),
    "thirteen treatments": (
        MANY_TREATMENTS,
        WITH_FEATURES | {"effect": dict.fromkeys(range(1, 14), "score")},
    ),
    "no overlap": (
        make_experiment(3_000, confounding=4),
        WITH_FEATURES | {"rival": "b", "value": 1, "cost": 0.3, "budget": 99},
    ),
    "wholly apart": (DATA.assign(b=DATA.w), WITH_FEATURES),
    "not random": (make_experiment(confounding=1), {"effect": "b"}),
    "declared": (make_experiment(confounding=1), {"propensity": "chance", "lower_is_better": True}),
    "constant score": (DATA.assign(score=0), WITH_FEATURES),
    "constant features": (DATA.assign(a=1, b=np.nan, kind=None), WITH_FEATURES),
    "twenty rows": (
        DATA[:20].assign(w=[0, 1] * 10),
        WITH_FEATURES | {"value": 1, "cost": 0.1, "budget": 1},
    ),
    "outcome is treatment": (DATA.assign(y=DATA.w), WITH_FEATURES),
    "one event": (DATA.assign(y=DATA.index == 3), WITH_FEATURES),
    "follow-ups on few rows": (
        DATA[:60].assign(z=0, weight=DATA.a.abs()),
        {
            "outcome": ["y", "b"],
            "guardrail": "z",
            "by": ["kind", "a"],
            "weight": "weight",
            "cap": 0.9,
        },
    ),
    "follow-ups withheld": (
        make_experiment(3_000, confounding=4),
        WITH_FEATURES | {"guardrail": "chance", "by": "kind", "cap": 0.9, "value": 1},
    ),
    "tiny numbers": (
        DATA.assign(y=DATA.y * 1e-12, score=DATA.score * 1e-200, a=DATA.a * 1e-35),
        WITH_FEATURES,
    ),
    "huge numbers": (
        DATA.assign(y=DATA.y * 1e18, score=DATA.score * 1e25, a=DATA.a * 1e28),
        WITH_FEATURES,
    ),
}
SECTION_NAMES = {
    "overall-metrics": "the average effect",
    "uplift-curve": "the uplift curve",
    "qini-curve": "the qini curve",
    "distribution": "the distribution of the predicted effect",
    "calibration": "calibration",
    "rules": "whom to treat",
    "who-responds": "who responds",
    "importance": "feature importance",
    "randomization": "the randomization tests",
    "positivity": "positivity",
    "balance": "balance",
}
SECTION_NAMES = {
    name: entry.label.lower() for name, entry in STANDALONE_DIAGNOSTICS.items()
} | SECTION_NAMES


@pytest.fixture(scope="module", params=CASES)
def report(request):
    data, options = CASES[request.param]
    return build_report(data, **(ROLES | options))


def test_each_section_has_summary_or_skip_reason(report):
    page = report.to_html()
    omitted = " ".join(re.findall(r'<p class="skipped"><b>(.*?)</b>', page)).lower()
    for anchor, name in SECTION_NAMES.items():
        summary = re.search(rf'id="{anchor}".{{0,160}}<p class="lead">(.*?)</p>', page, re.DOTALL)
        assert (summary and len(summary[1].split()) >= 4) or name in omitted, anchor
    text = re.sub(
        r"<style>.*?</style>|<[^>]+>", " ", page[: page.index("</main>")], flags=re.DOTALL
    )
    assert not re.search(r"\b(nan|inf|None:|Undefined|Skipped)\b|\{\}", text)


def test_each_chart_is_on_page_and_validates(report):
    page = report.to_html()
    assert set(re.findall(r'<figure id="chart-([\w-]+)"', page)) == set(report.charts)
    if len(report.results.treatments) == 2:
        assert all(chart.to_dict(validate=True) for chart in report.charts.values())
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)


def test_json_is_strict_and_has_required_keys(report):
    saved = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert {"format_version", "treatments", "overall", "policy", "findings", "provenance"} <= set(
        saved
    )
    for treatment in saved["treatments"]:
        assert set(treatment["empirical"]["ate"]) == {"value", "se", "low", "high"}
        for field, keys in [
            ("importance", {"fidelity", "features"}),
            ("randomization", {"accuracy_p_value", "auc_p_value", "rejected"}),
            ("positivity", {"violated"}),
            ("adjusted", {"ate", "auuc", "net_uplift", "normalized"}),
        ]:
            assert keys <= set(treatment[field]) or set(treatment[field]) == {"skipped", "remedy"}


def test_tables_match_results(report):
    tables, first = report.tables, report.results.treatments[0]
    assert all(isinstance(table, pd.DataFrame) for table in tables.values())
    effects = tables["metrics"].query("treatment == @first.name and figure == 'ate'").value
    assert (first.empirical.ate.value in effects.tolist()) == first.is_empirical_valid
    assert first.is_withheld or first.headline.ate.value in effects.tolist()


def test_html_size_is_independent_of_row_count():
    small, large = (
        len(build_report(make_experiment(row_count), **ROLES).to_html())
        for row_count in (5_000, 300_000)
    )
    assert large < 1.1 * small


def test_write_chart_and_repr_html_produce_output(tmp_path):
    report = build_report(DATA, **ROLES)
    assert report.write_chart("uplift", tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "Normalized" in report.write_chart("uplift", tmp_path / "a.svg").read_text()
    assert report._repr_html_().startswith("<iframe") and "<style" not in report._repr_html_()


def test_page_sentences_are_separated_by_spaces(report):
    assert re.findall(r"\w+[a-z]\.[A-Z][a-z]+", tools.Page(report.to_html()).text) == []
