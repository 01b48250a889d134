"""The message catalog agrees with the calls that use it. The calls are read from the source."""

import ast
import inspect
import re
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from string import Formatter

import pytest
from experiments import ROLES, make_experiment

import report_builder
from report_builder import build_report
from report_builder.config.finding_levels import FINDING_LEVELS
from report_builder.policy.decision import GUARDRAIL_FINDING
from report_builder.reporting.messages import catalog
from report_builder.reporting.messages.findings import FindingFormatter

pytestmark = pytest.mark.quick
MESSAGES = catalog.load_catalog()
WILDCARD = "*"
# For each function that takes a key: its key patterns, and the placeholders that it adds.
FORMATTERS = {
    "format_message": (["{}"], set()),
    "format_plural": (["{}.one", "{}.other"], {"count"}),
    "_format_finding": (["findings.{}"], {"treatment", "row", "rows", "outcome", "mean"}),
}


@dataclass(frozen=True)
class Lookup:
    """A key that a call can look up. `WILDCARD` stands for a part computed elsewhere."""

    location: str
    pattern: str
    supplied: frozenset[str] | None  # None if the call passes **values


@cache
def parse_package():
    paths = Path(report_builder.__file__).parent.rglob("*.py")
    return {path: ast.parse(path.read_text("utf-8")) for path in paths}


@cache
def collect_string_literals():
    nodes = (node for tree in parse_package().values() for node in ast.walk(tree))
    return {node.value for node in nodes if isinstance(node, ast.Constant)}


def expand_expression(node, scope):
    """Return the strings that `node` can evaluate to, following assignments within `scope`."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.IfExp():
            return expand_expression(node.body, scope) + expand_expression(node.orelse, scope)
        case ast.FormattedValue():
            return expand_expression(node.value, scope)
        case ast.JoinedStr():
            parts = (expand_expression(part, scope) for part in node.values)
            return list(map("".join, product(*parts)))
        case ast.Name(name):
            assigned = [
                statement.value if isinstance(target, ast.Name) else None
                for statement in ast.walk(scope)
                if isinstance(statement, ast.Assign)
                for target in statement.targets
                if any(getattr(child, "id", None) == name for child in ast.walk(target))
            ]
            return [
                text for value in assigned or [None] for text in expand_expression(value, scope)
            ]
    return [WILDCARD]


def iterate_scopes(node):
    """Yield each top-level statement of a module, with classes split into their members."""
    for statement in node.body:
        if isinstance(statement, ast.ClassDef):
            yield from iterate_scopes(statement)
        elif getattr(statement, "name", None) not in FORMATTERS:
            yield statement


def iterate_lookups(path, scope):
    for call in ast.walk(scope):
        if not isinstance(call, ast.Call):
            continue
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if name in FORMATTERS:
            patterns, implicit = FORMATTERS[name]
            keywords = {keyword.arg for keyword in call.keywords}
            supplied = None if None in keywords else frozenset(keywords | implicit)
            for pattern, key in product(patterns, expand_expression(call.args[0], scope)):
                yield Lookup(f"{path.name}:{call.lineno}", pattern.format(key), supplied)


def match_keys(pattern):
    """Return the keys that match `pattern`. A wildcard matches only literals of the package."""
    regex = re.compile(re.escape(pattern).replace(re.escape(WILDCARD), "(.+)"))
    literals = collect_string_literals()
    return [
        key
        for key in MESSAGES
        if (match := regex.fullmatch(key))
        and all(part in literals or set(part.split(".")) <= literals for part in match.groups())
    ]


@cache
def collect_keys_by_lookup():
    return {
        lookup: match_keys(lookup.pattern)
        for path, tree in parse_package().items()
        for scope in iterate_scopes(tree)
        for lookup in iterate_lookups(path, scope)
    }


def get_placeholders(key):
    return {name for _, name, _, _ in Formatter().parse(MESSAGES[key]) if name is not None}


def test_catalog_has_no_unused_keys():
    used = {key for keys in collect_keys_by_lookup().values() for key in keys}
    assert sorted(MESSAGES.keys() - used) == []


def test_lookups_have_no_missing_keys():
    assert [lookup for lookup, keys in collect_keys_by_lookup().items() if not keys] == []


def test_lookups_supply_every_placeholder():
    unsupplied = [
        (lookup.location, key, missing)
        for lookup, keys in collect_keys_by_lookup().items()
        for key in keys
        if lookup.supplied is not None and (missing := get_placeholders(key) - lookup.supplied)
    ]
    assert unsupplied == []


@pytest.mark.parametrize("finding_id", FINDING_LEVELS)
def test_finding_facts_supply_next_step_placeholders(finding_id):
    methods = [
        method
        for name, method in vars(FindingFormatter).items()
        if name.partition("__")[0] == f"describe_{finding_id}"
    ]
    assert methods
    for method in methods:
        facts = inspect.signature(method).parameters
        assert get_placeholders(f"next_steps.{finding_id}") <= {"rows", *facts}


def test_critical_data_findings_have_plain_next_step():
    critical = [finding_id for finding_id, level in FINDING_LEVELS.items() if level == "critical"]
    for finding_id in set(critical) - {GUARDRAIL_FINDING}:
        assert {f"cautions.{part}.{finding_id}" for part in ("problem", "next_step")} <= {*MESSAGES}


def test_user_text_with_braces_stays_literal():
    labels = {"w": "{rows} {0} {", "y": "{mean.__class__}"}
    report = build_report(make_experiment(1_000), **ROLES, unit="{row}", label=labels)
    assert "{rows} {0} { raises average {mean.__class__}" in report.results.summary[0].sentences[0]
    assert "{row}s" in report.results.summary[-1].sentences[0]
