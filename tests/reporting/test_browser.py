from contextlib import ExitStack

import pytest
import tools
from samples import reports

WCAG = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
SMALL_PHONE = {"viewport": {"width": 320, "height": 640}}
WIDE = {"viewport": {"width": 1440, "height": 900}}
DARK = {"color_scheme": "dark"}
FIND_OVERFLOW_JS = """() => [...document.querySelectorAll("main *")].filter((node) => {
  const box = node.getBoundingClientRect();
  if (!box.width || node.closest("thead")) return false;
  const frame = node.closest("svg")?.getBoundingClientRect() ?? { left: 0, right: innerWidth };
  const isChecked = !node.closest("svg") || node.matches("svg, text");
  return isChecked && (box.right > frame.right + 1.5 || box.left < frame.left - 1.5);
}).map((node) => node.textContent.slice(0, 60))"""
MIN_FONT_SIZE_JS = """() => Math.min(...[...document.querySelectorAll("svg text")]
  .filter((node) => node.getBoundingClientRect().width)
  .map((node) => parseFloat(getComputedStyle(node).fontSize)
    * node.closest("svg").getScreenCTM().a))"""


@pytest.fixture(scope="module")
def browser():
    with tools.launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def page_paths(browser, tmp_path_factory):
    directory, report = tmp_path_factory.mktemp("pages"), reports.get_full_report()
    # This accent has too little contrast for text.
    live = reports.restyle_report(report, interactive=True, accent="#ffd400")
    reports_by_name = {"static": report, "live": live, "many": reports.get_many_treatments_report()}
    return {
        name: variant.write(directory / f"{name}.html")[0]
        for name, variant in reports_by_name.items()
    }


@pytest.fixture
def open_page(browser, page_paths):
    """Yield a function that opens a page. On teardown, assert no request or console message."""
    events = []

    def load_page(name, **options):
        page, url = (
            stack.enter_context(browser.new_context(**options)).new_page(),
            page_paths[name].as_uri(),
        )
        page.on("request", lambda request: request.url == url or events.append(request.url))
        page.on("pageerror", events.append)
        page.on("console", lambda message: events.append(message.text))
        page.goto(url)
        return page

    with ExitStack() as stack:
        yield load_page
    assert events == []


@pytest.mark.parametrize("options", [WIDE, PHONE], ids=["wide", "phone"])
def test_page_without_javascript_shows_each_panel_once(open_page, options):
    page = open_page("live", java_script_enabled=False, **options)
    boxes = [chart.bounding_box() for chart in page.locator(".chart > svg:visible").all()]
    assert len(boxes) == page.locator(".panel").count() > len(reports.get_full_report().charts)
    assert all(box["width"] > 300 and box["height"] > 50 for box in boxes)
    assert "format_version" not in page.inner_text("body")


@pytest.mark.parametrize(
    ("name", "options"),
    [("static", WIDE), ("static", DARK | SMALL_PHONE), ("live", PHONE), ("live", DARK)],
    ids=["desktop", "dark phone", "interactive phone", "dark interactive"],
)
def test_page_has_no_axe_violation_or_horizontal_scroll(open_page, name, options):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright")
    page = open_page(name, **options)
    axe_results = axe.Axe().run(page, options={"runOnly": WCAG, "resultTypes": ["violations"]})
    assert axe_results.violations_count == 0, axe_results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


@pytest.mark.parametrize("width", [390, 760, 1440])
@pytest.mark.parametrize("name", ["static", "many"])
def test_page_each_width_has_no_overflow_or_small_text(open_page, name, width):
    page = open_page(name, viewport={"width": width, "height": 800})
    assert page.evaluate(FIND_OVERFLOW_JS) == []
    assert page.evaluate(MIN_FONT_SIZE_JS) >= 10


def test_wide_table_on_phone_labels_each_cell(open_page):
    row = open_page("static", **PHONE).locator("#policy tbody tr").first
    assert row.locator("th").inner_text().startswith("Follow the model")
    name = row.locator("td").first.evaluate("node => getComputedStyle(node, '::before').content")
    assert name == '"Net gain"'


@pytest.mark.parametrize("options", [WIDE, PHONE], ids=["wide", "phone"])
def test_first_screen_contains_decision_and_answers(open_page, options):
    page = open_page("static", **options)
    for selector in (".decision", ".answers"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] < page.viewport_size["height"]
    assert page.locator("#findings").bounding_box()["y"] >= page.viewport_size["height"]


def test_contents_after_scrolling_stay_visible_and_list_headings(open_page):
    page = open_page("static", **WIDE)
    headings = page.locator("section:not(#summary) :is(h2, h3)").all_inner_texts()
    assert page.locator("nav .name").all_inner_texts()[1:] == headings
    assert all(page.locator("nav .mark").all_inner_texts())
    page.locator("nav").get_by_text("Balance", exact=True).click()
    assert 0 <= page.locator("#balance").bounding_box()["y"] < 450
    assert page.locator("nav").bounding_box()["y"] == 0


def test_page_without_css_separates_values_and_shows_panels_once(open_page):
    page = open_page("static")
    page.evaluate("document.querySelector('style').remove()")
    ate, unit = (
        reports.get_full_report().results.treatments[0].headline.ate,
        reports.get_full_report().results.outcome.unit,
    )
    assert f"{unit.value(ate)} ({unit.interval(ate)})" in page.inner_text("#performance table")
    assert page.locator("svg:visible").count() == page.locator(".panel").count()


def test_page_links_resolve_and_ids_are_unique():
    page = tools.Page(reports.get_full_report().to_html())
    ids = page.get_attribute_values("id")
    assert len(ids) == len(set(ids))
    assert {link[1:] for link in page.get_attribute_values("href") if link != "data:,"} <= set(ids)


def test_page_dark_mode_recolours_charts(open_page):
    page = open_page("static", **DARK)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 25, 30)"
    fills = page.eval_on_selector_all(
        ".chart text",
        "all => all.filter(node => node.textContent).map(node => getComputedStyle(node).fill)",
    )
    assert set(fills) == {"rgb(230, 233, 237)", "rgb(166, 176, 187)"}


def test_print_from_dark_mode_is_light_static_and_numbered(open_page):
    page = open_page("live", **DARK)
    page.emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(31, 41, 51)"
    assert page.locator(".chart > svg:visible").count() == page.locator(".panel").count()
    assert page.locator(".pointer:visible, .controls:visible").count() == 0
    pages = tools.read_pdf(page.pdf(prefer_css_page_size=True)).pages
    assert len(pages) <= 16
    assert f"2/{len(pages)}" in "".join(pages[1].extract_text().split())


def test_arrow_key_changes_each_chart_readout(open_page):
    page = open_page("live")
    for panel in page.locator(".panel:has(input:visible)").all():
        panel.locator("input").focus()
        page.keyboard.press("Home")
        first = panel.locator("output").inner_text()
        page.keyboard.press("ArrowRight")
        assert panel.locator("output").inner_text() != first
    assert page.locator(".panel:not(:has(output))").count() == 0


def test_slider_readout_matches_table(open_page):
    page = open_page("live")
    page.locator("#chart-net_gain input").fill("29")
    cell = page.locator("#chart-net_gain + .table tbody tr").nth(2).locator("td").first
    value, band = cell.inner_text().removesuffix(")").split(" (")
    assert page.inner_text("#chart-net_gain output") == f"Top 30%: {value} (band {band})"


def locate_curve_point(page):
    chart = page.locator("#chart-uplift svg:visible").first
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    return box["x"] + box["width"] * 0.7, box["y"] + box["height"] / 2


@pytest.mark.parametrize("options", [WIDE, PHONE], ids=["mouse", "touch"])
def test_pointer_on_curve_shows_readout(open_page, options):
    page = open_page("live", **options)
    x, y = locate_curve_point(page)
    shares = []
    for pointer_x in (x, x + 8):
        (page.touchscreen.tap if options is PHONE else page.mouse.move)(pointer_x, y)
        shares.append(int(page.locator("#chart-uplift output").first.inner_text()[4:6]))
    assert 60 < shares[0] < shares[1] < shares[0] + 6
    assert abs(page.locator("#chart-uplift .pointer:visible").first.bounding_box()["x"] - x) < 10


def test_touch_drag_on_chart_scrolls_page(open_page):
    page = open_page("live", **PHONE)
    x, y = locate_curve_point(page)
    before, top = page.inner_html("#chart-uplift"), page.evaluate("scrollY")
    session = page.context.new_cdp_session(page)
    for step in range(12):
        event_type = "touchMove" if step else "touchStart"
        session.send(
            "Input.dispatchTouchEvent",
            {"type": event_type, "touchPoints": [{"x": x, "y": y - 15 * step}]},
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {top + 100}")
    assert page.inner_html("#chart-uplift") == before
