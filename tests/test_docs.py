"""The tutorial runs as printed, and the API reference matches the docstrings."""

import inspect
import re
import runpy
from pathlib import Path

import report_builder
from report_builder.config.settings import ESTIMATOR_OPTIONS

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def read_page(name):
    return (DOCS_DIRECTORY / name).read_text(encoding="utf-8")


def test_tutorial_blocks_print_documented_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", read_page("tutorial.md")):
        if language == "python":
            exec(block, namespace)
            output = capsys.readouterr().out
        else:
            assert output == block
    assert {path.name for path in tmp_path.iterdir()} == {
        *("assignment.csv", "scores.csv", "orders.csv"),
        "report.html",
        "campaign.csv",
        "review.html",
    }


def test_api_reference_matches_generator_output():
    expected = runpy.run_path(str(DOCS_DIRECTORY / "generate_api.py"))["render_reference"]()
    assert read_page("api.md") == expected, "Run: python docs/generate_api.py"


def test_api_reference_lists_every_build_option():
    parameters = set(inspect.signature(report_builder.build_report).parameters)
    documented = set(re.findall(r"(?m)^\| `(\w+)` \| `--", read_page("api.md")))
    assert documented == parameters - {"data", "model", "config", *ESTIMATOR_OPTIONS}
