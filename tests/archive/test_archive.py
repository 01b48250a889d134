import hashlib
import json
import re
import socket
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import tools
from samples import reports

from report_builder import InputError, UsageError, demo_campaign, load_report
from report_builder.cli import main
from report_builder.results.report import FORMAT_VERSION
from report_builder.results.storage import saved_file
from report_builder.results.storage.schema import build_json_schema
from report_builder.results.storage.serialization import compute_digest

TESTS_DIRECTORY = Path(__file__).parents[1]
ROLES = ["--treatment", "offer", "--control", "No offer", "--outcome", "purchase"]


def run_cli(*arguments):
    return main(list(map(str, arguments)))


def load_published_schema(version):
    return json.loads(
        (TESTS_DIRECTORY.parent / "docs" / f"results-v{version}.schema.json").read_bytes()
    )


def write_modified_report(path, modify):
    """Write the small report to `path` after `modify(document)`, with a valid digest."""
    document = json.loads(reports.get_small_report().to_json())
    modify(document)
    path.write_text(json.dumps(document | {"digest": compute_digest(document)}))
    return path


@pytest.fixture(scope="module")
def saved_path(tmp_path_factory):
    return reports.get_full_report().write(tmp_path_factory.mktemp("saved") / "r.json")[0]


def test_html_embeds_results_and_specs_without_scripts():
    report = reports.get_full_report()
    page = report.to_html()
    results, specs = map(json.loads, re.findall(r"<template id=[^>]*>(.*)</template>", page))
    assert results == json.loads(report.to_json())
    assert list(specs) == list(report.charts)
    assert all("vega-lite" in spec["$schema"] for spec in specs.values())
    assert "<script" not in page.lower()
    assert len(page.encode()) <= 600_000


@pytest.mark.parametrize("suffix", [".json", ".html", ".pdf"])
def test_load_report_each_format_round_trips(suffix, tmp_path):
    report, path = reports.get_full_report(), tmp_path / f"r{suffix}"
    if suffix == ".pdf":
        tools.require_pango()
        path.write_bytes(reports.get_full_pdf())
    else:
        report.write(path)
    loaded = load_report(path)
    assert (loaded.results, loaded.look) == (report.results, report.look)
    assert loaded.to_json() == report.to_json()


def test_render_saved_json_reproduces_html(saved_path, tmp_path):
    assert run_cli("render", saved_path, "-o", tmp_path / "again.html") == 0
    assert (tmp_path / "again.html").read_bytes() == reports.get_full_report().to_html().encode()


def test_render_style_options_override_only_those_passed(tmp_path):
    report = reports.restyle_report(
        reports.get_small_report(), title="Old", author="Team", interactive=True
    )
    (source,), target = report.write(tmp_path / "a.json"), tmp_path / "b.json"
    assert run_cli("render", source, "-o", target, "--title", "New", "--no-interactive") == 0
    look = load_report(target).look
    assert (look.title, look.author, look.interactive) == ("New", "Team", False)
    with pytest.raises(UsageError, match="no option 'seed'"):
        load_report(source, seed=1)


def test_build_across_processes_is_identical_and_omits_host_details(tmp_path):
    tools.require_pango()
    data, logo = tmp_path / "data.csv", tmp_path / "logo.png"
    demo_campaign(3_000).to_csv(data, index=False)
    logo.write_bytes(reports.make_logo())
    options = [*ROLES, "--effect", "Discount=discount_uplift", "--features", "age,channel"]
    options += ["--effect", "Reminder=reminder_uplift", "--train", data]
    options += ["--logo", logo, "--templates", tmp_path]
    script = (
        "import os; from report_builder import cli; from report_builder.runtime import threads;"
        "threads.MAX_WORKERS = int(os.environ['OMP_NUM_THREADS']); cli.run()"
    )
    suffixes = (".html", ".pdf", ".json")
    for thread_count in "14":
        outputs = [f"--output={tmp_path / thread_count}{suffix}" for suffix in suffixes]
        variable_names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONHASHSEED")
        environment = dict.fromkeys(variable_names, thread_count) | {"TZ": f"UTC+{thread_count}"}
        environment["SOURCE_DATE_EPOCH"] = "1700000000"
        process = tools.run_python("-c", script, "build", data, *options, *outputs, **environment)
        assert (process.returncode, process.stderr) == (0, "")
    for suffix in suffixes:
        assert (tmp_path / f"1{suffix}").read_bytes() == (tmp_path / f"4{suffix}").read_bytes()

    provenance = load_report(tmp_path / "1.pdf").results.provenance
    digest = hashlib.sha256(data.read_bytes()).hexdigest()
    assert [(source.name, source.rows, source.sha256) for source in provenance.inputs] == [
        ("data.csv", 3_000, digest)
    ] * 2
    assert provenance.created == "2023-11-14T22:13:20Z"
    page = (tmp_path / "1.html").read_text("utf-8")
    assert digest in tools.Page(page).text
    assert tmp_path.name not in page
    assert str(TESTS_DIRECTORY.parent) not in page
    assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", json.dumps(provenance.settings))


def test_html_and_json_output_skips_pdf_and_mail_imports(tmp_path):
    script = (
        "import sys, report_builder as r;"
        f"r.build_report(r.demo_campaign(900), **{reports.SMALL}).write(*sys.argv[1:]);"
        "print({'weasyprint', 'pypdf', 'pydantic', 'email.policy'} & set(sys.modules))"
    )
    process = tools.run_python("-c", script, tmp_path / "r.html", tmp_path / "r.json")
    assert process.stdout == "set()\n"


def test_published_schema_matches_generated_schema():
    schema = load_published_schema(FORMAT_VERSION)
    assert schema == build_json_schema(), "run: python tests/samples/regenerate.py"
    for report in (reports.get_full_report(), reports.get_small_report()):
        jsonschema.validate(json.loads(report.to_json()), schema)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_load_report_each_format_version_renders(version):
    path = TESTS_DIRECTORY / "samples" / f"results-v{version}.json"
    jsonschema.validate(json.loads(path.read_bytes()), load_published_schema(version))
    report = load_report(path)
    assert report.results.format_version == FORMAT_VERSION
    assert report.results.summary[0].sentences[0] in tools.Page(report.to_html()).text


def test_load_report_format_1_keeps_estimates_and_assignments():
    report = load_report(TESTS_DIRECTORY / "samples" / "results-v1.json")
    discount, reminder = report.results.treatments
    assert (discount.adjusted.ate.value, discount.adjusted.ate.se) == (
        0.046608803887115365,
        0.009423251617608866,
    )
    assert reminder.empirical.auuc.value == 0.010620969140584809
    assert report.results.policy.recommendation.gain.low == 0.5220808309554557
    assignments = report.assign(demo_campaign(20_000, 5), id="customer").treatment
    assert assignments.value_counts().tolist() == [11_078, 7_769, 1_153]
    assert hashlib.sha256(",".join(assignments).encode()).hexdigest().startswith("cde6253cf6cb90d9")


def test_load_report_unknown_field_is_ignored(tmp_path):
    path = write_modified_report(
        tmp_path / "r.json", lambda document: document["treatments"][0].update(new=1)
    )
    assert load_report(path).results == reports.get_small_report().results


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (
            lambda document: document.update(format_version=99),
            "version 99, which is newer.*Upgrade",
        ),
        (lambda document: document.pop("policy"), "damaged.*policy: field required"),
        (lambda document: document.update(n_rows="many"), "damaged.*n_rows"),
        (lambda document: document["provenance"].update(created="soon"), "damaged.*soon"),
        (lambda document: document["look"].update(accent="red}"), "damaged.*--accent"),
        (lambda document: document["look"].update(logo="logo.png"), "damaged"),
        (lambda document: document["look"].update(sections=["../page"]), "damaged.*--sections"),
    ],
)
def test_load_report_invalid_document_raises_input_error(modify, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_report(write_modified_report(tmp_path / "r.json", modify))


def test_load_report_saved_templates_path_is_ignored(tmp_path):
    style = {"templates": str(tmp_path)}
    path = write_modified_report(
        tmp_path / "r.json", lambda document: document["look"].update(style)
    )
    assert load_report(path).look.templates is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.json", b"", "not valid JSON"),
        ("r.json", b'{"format_version": 1, "n_rows": NaN}', "not valid JSON"),
        pytest.param("r.json", b"[" * 100_000, "not valid JSON", id="deep"),
        ("r.json", b"[1]", "no format_version"),
        ("r.html", b"<p>Hello", "holds no results"),
        ("r.pdf", b"%PDF-1.7 and no more", "no readable attachment"),
        ("r.eml", b"", "save the attachment"),
    ],
)
def test_render_damaged_file_prints_one_line_error(name, content, message, tmp_path, capsys):
    (tmp_path / name).write_bytes(content)
    assert run_cli("render", tmp_path / name, "-o", tmp_path / "out.html") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out.html").exists()


def test_load_report_oversized_file_raises_input_error(tmp_path):
    with (tmp_path / "r.json").open("wb") as file:
        file.truncate(saved_file.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over 64 MB"):
        load_report(tmp_path / "r.json")


@pytest.mark.parametrize("role", ["data", "train", "config", "logo", "template", "report"])
def test_output_path_equal_to_input_is_rejected(role, tmp_path, capsys):
    paths = {name: tmp_path / f"{name}.json" for name in ("data", "train", "config", "logo")}
    paths |= {"template": tmp_path / "page.html", "report": tmp_path / "report.json"}
    for path in paths.values():
        path.write_text("")
    paths["logo"].write_bytes(reports.make_logo())
    reports.get_small_report().write(paths["report"])
    before = paths[role].read_bytes()
    command = ["build", paths["data"], *ROLES, "--templates", tmp_path]
    command += [f"--{name}={paths[name]}" for name in ("train", "config", "logo")]
    if role == "report":
        command = ["render", paths["report"]]
    assert run_cli(*command, "-o", paths[role]) == 1
    assert "is an input" in capsys.readouterr().err
    assert paths[role].read_bytes() == before


def test_assign_command_saved_report_matches_library(saved_path, tmp_path, capsys):
    rows, data, target = demo_campaign(500, seed=1), tmp_path / "new.csv", tmp_path / "list.csv"
    rows.to_csv(data, index=False, sep=";", decimal=",")
    command = ["assign", saved_path, data, "--id", "customer", "--separator", ";", "--decimal", ","]
    assert run_cli(*command, "-o", data) == 1
    assert run_cli(*command, "-o", target) == 0
    written = pd.read_csv(target)
    assert written.customer.tolist() == rows.customer.tolist()
    assert (
        written.treatment.tolist()
        == reports.get_full_report().assign(rows, id="customer").treatment.tolist()
    )
    assert f"{(written.treatment == 'Reminder').sum()} to Reminder" in capsys.readouterr().out
