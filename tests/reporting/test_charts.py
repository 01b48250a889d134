"""`report.charts` are Altair objects that can be restyled, combined and made interactive."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import altair as alt
import pytest
import tools
import vl_convert
from samples import reports

from report_builder import Report, build_report, demo_campaign
from report_builder.demo import DEMO_OPTIONS
from report_builder.reporting.charts.components.colours import GRID
from report_builder.reporting.charts.registry import load_standalone_charts

COMMON_NAMES = [
    *("summary", "uplift", "qini", "toc", "distribution", "calibration", "net_gain", "spending"),
    *("segments", "feature_effects", "importance", "randomization", "propensity"),
    *("propensity_calibration", "balance"),
]
STANDALONE_NAMES = load_standalone_charts("performance") | load_standalone_charts("treatment")
COMMON_NAMES += [name for name in STANDALONE_NAMES if name not in COMMON_NAMES]
CHART_NAMES = {
    "single": COMMON_NAMES,
    "multiple": [*COMMON_NAMES, "outcomes", "trend", "by_1"],
    "review": ["summary", "review"],
}
CASES = [(case, name) for case, names in CHART_NAMES.items() for name in names]


@cache
def get_report(case):
    if case == "multiple":
        return reports.get_full_report()
    data = demo_campaign(reports.ROWS)
    if case == "review":
        sent = get_report("single").assign(data, id="customer", holdout=0.2, rule="everybody")
        return get_report("single").review(sent, data[["customer", "purchase"]], id="customer")
    treatment, column = next(iter(DEMO_OPTIONS["effect"].items()))
    options = {"effect": column, "cost": 1, "budget": 900}
    return build_report(data[data.offer.isin([treatment, "No offer"])], **DEMO_OPTIONS | options)


@cache
def get_charts(case):
    return get_report(case).charts


def render_svg(chart):
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])


def get_text(svg):
    return set(re.findall(r">([^<>]+)</t", svg))


def get_altair_state():
    return (
        alt.theme.active,
        alt.theme.names(),
        alt.data_transformers.active,
        alt.data_transformers.options,
        alt.data_transformers.consolidate_datasets,
        alt.utils.schemapi.DEBUG_MODE,
    )


@pytest.mark.parametrize("case", CHART_NAMES)
def test_cases_include_every_chart(case):
    assert set(get_charts(case)) == set(CHART_NAMES[case])


@pytest.mark.parametrize(("case", "name"), CASES)
def test_chart_interactive_and_restyled_validates_and_renders(case, name):
    chart = get_charts(case)[name]
    size = {"width": 500, "height": 300} if isinstance(chart, alt.LayerChart) else {}
    restyled = (
        chart.interactive().properties(title="Custom", **size).configure_axis(labelFontSize=17)
    )
    spec = restyled.to_dict(validate=True)
    assert [param["bind"] for param in spec["params"]] == ["scales"] * len(spec.get("concat", [0]))
    assert spec["config"]["axis"]["gridColor"] == GRID
    svg = render_svg(restyled)
    assert "Custom" in get_text(svg)
    assert 'font-size="17px"' in svg


@pytest.mark.parametrize(("case", "name"), CASES)
def test_chart_combined_compiles_with_theme(case, name):
    chart, other = get_charts(case)[name], get_charts(case)["summary"]
    if isinstance(chart, alt.LayerChart):
        chart = chart + alt.Chart().mark_rule().encode(alt.XDatum(0))
    spec = ((chart | other) & other).to_dict(validate=False)
    assert spec["config"]["axis"]["gridColor"] == GRID
    assert vl_convert.vegalite_to_vega(spec)["marks"]
    assert len(alt.vconcat(chart, other).vconcat) == 2


@pytest.mark.parametrize("case", ["single", "multiple"])
@pytest.mark.parametrize(
    "combine",
    [
        lambda left, right: (left | right).interactive(),
        lambda left, right: left.interactive() & right.interactive(),
        lambda left, right: alt.vconcat(left, right).interactive(),
        lambda left, right: alt.hconcat(left.interactive(), right.interactive()),
    ],
)
def test_combination_interactive_validates_and_renders(case, combine):
    combined = combine(get_charts(case)["uplift"], get_charts(case)["toc"])
    assert combined.to_dict(validate=True)["params"]
    assert "Share treated, best first" in get_text(render_svg(combined))


@pytest.mark.parametrize("name", ["summary", "uplift"])
def test_write_chart_matches_altair_object(name, tmp_path):
    path = get_report("multiple").write_chart(name, tmp_path / "chart.svg")
    assert path.read_text(encoding="utf-8") == render_svg(get_charts("multiple")[name])


def test_chart_with_horizontal_rule_keeps_axis_count():
    chart = get_charts("single")["uplift"]
    rule = alt.Chart().mark_rule().encode(alt.YDatum(1))
    assert render_svg(chart + rule).count("role-axis-label") == render_svg(chart).count(
        "role-axis-label"
    )
    assert rule.encoding.y["axis"] is alt.Undefined


@pytest.mark.parametrize("suffix", [".json", ".html", ".svg", ".png"])
def test_chart_save_writes_file(suffix, tmp_path):
    get_charts("multiple")["uplift"].interactive().save(path := tmp_path / f"chart{suffix}")
    assert path.stat().st_size > 1_000


@pytest.fixture(scope="module")
def browser():
    with tools.launch_chromium() as browser:
        yield browser


@pytest.mark.parametrize(("case", "name"), [("single", "summary"), ("multiple", "uplift")])
def test_interactive_chart_wheel_and_drag_change_axis(browser, case, name):
    spec = get_charts(case)[name].interactive().to_dict(validate=False)
    page = browser.new_page()
    page.set_content(vl_convert.vegalite_to_html(spec, bundle=True, renderer="svg"))
    box = page.locator(".role-axis-grid").first.bounding_box()
    labels = page.locator(".role-axis-label")
    initial = labels.first.inner_html()
    page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
    page.mouse.wheel(0, -300)
    has_changed = "(html) => document.querySelector('.role-axis-label').innerHTML !== html"
    page.wait_for_function(has_changed, arg=initial, timeout=10_000)
    zoomed = labels.first.inner_html()
    page.mouse.down()
    page.mouse.move(x + 40, y)
    page.wait_for_function(has_changed, arg=zoomed, timeout=10_000)
    assert page.locator(".mark-text.role-mark[clip-path]").count() == 0


def test_page_with_host_theme_and_transformer_is_unchanged(monkeypatch):
    results = reports.get_small_report().results
    expected = Report(results).to_html()
    monkeypatch.setattr(alt.data_transformers, "consolidate_datasets", False)
    with alt.theme.enable("dark"), alt.data_transformers.enable("json"):
        state = get_altair_state()
        assert Report(results).to_html() == expected
        assert get_altair_state() == state


def test_charts_built_concurrently_are_equal_and_keep_altair_state():
    report, state, interval = (
        reports.get_small_report(),
        get_altair_state(),
        sys.getswitchinterval(),
    )
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as executor:
            charts = list(executor.map(lambda _: report.charts["summary"], range(12)))
    finally:
        sys.setswitchinterval(interval)
    assert get_altair_state() == state
    assert len({json.dumps(chart.to_dict(validate=False)) for chart in charts}) == 1


@pytest.mark.parametrize("name", ["summary", "toc"])
def test_chart_mutated_by_caller_leaves_later_charts_unchanged(name):
    expected = get_charts("multiple")[name].to_dict(validate=False)
    chart = get_report("multiple").charts[name]
    for layer in getattr(chart, "concat", [chart])[0].layer:
        layer.mark.opacity, layer.encoding.x["title"] = 0.5, "Changed"
    assert get_report("multiple").charts[name].to_dict(validate=False) == expected


def test_altair_from_dict_after_drawing_returns_altair_classes():
    spec = reports.get_small_report().charts["summary"].to_dict(validate=False)
    assert type(alt.Chart.from_dict(spec)) is alt.LayerChart


def test_json_output_does_not_import_altair(tmp_path):
    script = (
        "import sys, report_builder as rb;"
        f"rb.build_report(rb.demo_campaign(900), **{reports.SMALL}, output=sys.argv[1]);"
        "print('altair' in sys.modules)"
    )
    assert tools.run_python("-c", script, tmp_path / "r.json").stdout.strip() == "False"
