"""One declaration gives an option's flag, keyword and parser."""

import inspect
from dataclasses import replace

import pytest

from report_builder import UsageError, build_report
from report_builder.cli.parser import make_parser
from report_builder.config.settings import Settings

pytestmark = pytest.mark.quick


def test_build_report_signature_matches_command_options():
    command_options = vars(make_parser().parse_args(["build", "data.csv"]))
    parameters = inspect.signature(build_report).parameters
    assert set(parameters) == set(command_options) - {"command"} | {
        "model",
        "outcome_model",
        "propensity_model",
    }
    assert parameters["seed"].annotation is int


def test_settings_replace_preserves_and_validates_values():
    settings = Settings(effect={"A": "a=b"}, features="a, b", cost=["A=1"], value="2")
    assert (settings.features, settings.value, settings.level) == (("a", "b"), 2.0, 0.5)
    assert replace(settings) == settings
    with pytest.raises(UsageError, match=r"--level takes a fraction .* got 2"):
        replace(settings, level=2)
