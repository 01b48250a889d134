"""Render the built-in Jinja templates, or their overrides from --templates."""

import traceback
from pathlib import Path
from typing import Any

import jinja2

from .. import formatting
from ..config.settings import SECTIONS, ReportStyle
from ..errors import OutputError
from ..results.common import Skipped
from ..results.report import Results, list_standalone_diagnostics
from . import accent, markup, template_cache
from .charts.components import colours
from .messages import (
    cards,
    contents,
    decision,
    flow,
    labels,
    omissions,
    optional_sections,
    review,
    section_summaries,
)
from .messages.policy import policy_descriptions
from .messages.restyling import restyle_results
from .messages.title import build_default_title

# Inside the package when it is installed, and beside it in a checkout.
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
TEMPLATE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "templates"
    if (_PACKAGE_DIRECTORY / "templates").is_dir()
    else _PACKAGE_DIRECTORY.parent / "templates"
)


def _strip_control_characters(value: object) -> object:
    return formatting.without_controls(value) if type(value) is str else value


def _create_environment(*override_directories: Path) -> jinja2.Environment:
    # The "default/" prefix lets an override extend the template that it shadows.
    defaults = jinja2.PrefixLoader({"default": jinja2.FileSystemLoader(TEMPLATE_DIRECTORY)})
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.FileSystemLoader([*override_directories, TEMPLATE_DIRECTORY]), defaults]
        ),
        autoescape=jinja2.select_autoescape(disabled_extensions=["txt"], default=True),
        undefined=jinja2.StrictUndefined,
        finalize=_strip_control_characters,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["skipped"] = lambda part: isinstance(part, Skipped)
    environment.globals |= {
        "fmt": formatting,
        "section_summaries": section_summaries,
        "policy_descriptions": policy_descriptions,
        "build_cards": cards.build_cards,
        "contents": contents,
        "summarize_review_history": review.summarize_review_history,
        "describe_flow": flow.describe_flow,
        "decisions": decision,
        "optional_sections": optional_sections,
        "list_omissions": omissions.list_omissions,
        "list_standalone_diagnostics": list_standalone_diagnostics,
        "get_secondary_outcome": labels.get_secondary_outcome,
        "markup": markup,
        "plain": formatting.PLAIN,
        "colours": colours,
        "colour_of": colours.get_colour,
        "accent": accent,
    }
    return environment


_DEFAULT_ENVIRONMENT = _create_environment()  # keeps its compiled templates in memory


def _load_default_template(name: str) -> jinja2.Template:
    _DEFAULT_ENVIRONMENT.bytecode_cache = template_cache.active_cache
    return _DEFAULT_ENVIRONMENT.get_template(name)


def precompile_page_templates() -> None:
    """Compile the page's built-in templates ahead of `render_template`."""
    for name in _DEFAULT_ENVIRONMENT.list_templates(["html", "css"]):
        if not name.startswith(("default/", "mail.")):
            _load_default_template(name)


def get_title(results: Results, look: ReportStyle) -> str:
    return formatting.one_line(look.title or build_default_title(restyle_results(results, look)))


def render_template(name: str, results: Results, look: ReportStyle, **context: Any) -> str:
    """Render the template `name` with the documented variables and those in `context`."""
    shown = restyle_results(results, look)
    context |= {
        "results": shown,
        "look": look,
        "words": shown.words,
        "unit": shown.outcome.unit,
        "money": shown.money,
        "title": get_title(results, look),
        "sections": {"outcomes": SECTIONS["outcomes"], "review": "Promised and delivered"}
        if results.review
        else {section: SECTIONS[section] for section in look.sections},
    }
    if look.templates is None:
        return _load_default_template(name).render(context)
    try:
        return _create_environment(look.templates).get_template(name).render(context)
    except Exception as error:  # a user's template can raise any exception type
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if not frame.filename.endswith(".py")]
        location = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else name
        raise OutputError(
            f"The template {location} failed: {type(error).__name__}: {error}. "
            "Correct it, or omit --templates."
        ) from error
