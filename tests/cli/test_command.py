import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager

import pytest
from experiments import make_experiment
from PIL import Image

from report_builder import OutputError, __version__, build_report, load_report
from report_builder.cli import main

ROLES = ["--treatment", "w", "--outcome", "y", "--effect", "score"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_experiment(2_000).rename_axis("id").to_csv("data.csv.gz")
    return tmp_path


def run_command(*arguments, **environment):
    command = [sys.executable, "-m", "report_builder", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_build_prints_verdict_and_writes_default_output(directory):
    process = run_command(
        "build", "data.csv.gz", *ROLES, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0"
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert (
        "Does the treatment work? Yes." in process.stdout and "Wrote report.html" in process.stdout
    )
    assert (directory / "report.html").read_text(encoding="utf-8").count("<svg") >= 6


def test_command_and_library_write_identical_html(directory, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    run_command("build", "data.csv.gz", *ROLES, "-o", "command.html")
    build_report("data.csv.gz", treatment="w", outcome="y", effect="score", output="python.html")
    assert (directory / "command.html").read_bytes() == (directory / "python.html").read_bytes()


def test_help_skips_heavy_imports():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "report_builder", "build", "--help"],
        capture_output=True,
        text=True,
    )
    assert "examples:" in process.stdout and "--fail-on" in process.stdout
    assert "numpy" not in process.stderr and "pydantic" not in process.stderr
    assert run_command("--version").stdout.split() == ["causal-report", __version__]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["data.csv.gz", *ROLES[:-1], "scor"], 1, "'score'"),
        (["absent.csv", *ROLES], 1, "Check the path"),
        (["data.csv.gz", *ROLES, "-o", "absent/report.html"], 1, "does not exist"),
        (["data.csv.gz", *ROLES, "-o", "report.docx"], 2, ".html"),
        (["data.csv.gz", *ROLES, "--cost", "1"], 2, "--value"),
        (["data.csv.gz", "--outcome", "y"], 2, "--treatment"),
    ],
)
def test_build_error_sets_status_and_writes_no_output(
    arguments, status, message, directory, capsys
):
    assert main(["build", *arguments]) == status
    assert message in capsys.readouterr().err
    assert [path.name for path in directory.iterdir()] == ["data.csv.gz"]


@pytest.mark.parametrize(("level", "status"), [("info", 3), ("warning", 0)])
def test_fail_on_sets_status_and_writes_report(level, status, directory, capsys):
    assert (
        main(["build", "data.csv.gz", *ROLES, "--fail-on", level, "--quiet", "-o", "r.json"])
        == status
    )
    assert capsys.readouterr().out == ""
    assert (
        json.loads((directory / "r.json").read_text(encoding="utf-8"))["findings"][0]["level"]
        == "info"
    )


def test_output_equal_to_input_is_rejected(directory, capsys):
    make_experiment(200).to_json("rows.json", orient="records", lines=True)
    before = (directory / "rows.json").read_bytes()
    assert main(["build", "rows.json", *ROLES, "-o", "./rows.json"]) == 1
    assert "input" in capsys.readouterr().err and (directory / "rows.json").read_bytes() == before


def make_symlink_loop():
    os.symlink("loop.json", "loop.json")  # noqa: PTH211
    return "loop.json"


def make_fifo():
    os.mkfifo("pipe.json")
    return "pipe.json"


@pytest.mark.parametrize(
    ("make_path", "message"),
    [
        (lambda: "x" * 300 + ".json", "too long"),
        (lambda: "x" * 300 + "/r.json", "too long"),
        (lambda: "data.csv.gz/r.json", "Not a directory"),
        (lambda: "nul\0.json", "embedded null"),
        (lambda: "~nobody-at-all/r.json", "does not exist"),
        (make_symlink_loop, "symbolic links"),
        (lambda: f"{make_symlink_loop()}/r.json", "symbolic links"),
        (make_fifo, "a device or a pipe"),
    ],
)
def test_invalid_output_path_is_rejected(make_path, message, directory, capsys):
    target, before = make_path(), set(directory.iterdir())
    assert main(["build", "data.csv.gz", *ROLES, "-o", "fine.json", "-o", target]) == 1
    assert message in capsys.readouterr().err and set(directory.iterdir()) == before


@pytest.mark.parametrize("name", ["existing.json", "link.json"])
def test_read_only_output_is_preserved(name, directory, capsys):
    (existing := directory / "existing.json").write_text("original")
    existing.chmod(0o444)
    (directory / "link.json").symlink_to(existing)
    assert main(["build", "data.csv.gz", *ROLES, "-o", name]) == 1
    assert "read-only" in capsys.readouterr().err and existing.read_text() == "original"


@contextmanager
def drop_privileges():
    """Drop root privileges, since root ignores file modes."""
    if os.getuid():
        yield
        return
    os.setresuid(65534, 65534, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize(("mode", "message"), [(0o000, "denied"), (0o555, "is not writable")])
def test_unwritable_directory_raises_output_error(mode, message, directory):
    report = build_report("data.csv.gz", treatment="w", outcome="y", effect="score")
    directory.chmod(0o755)
    (directory / "closed").mkdir(mode)
    with drop_privileges(), pytest.raises(OutputError, match=message):
        report.write("closed/r.json")


def test_tilde_without_user_is_literal(directory, monkeypatch):
    monkeypatch.setenv("HOME", str(directory))
    (directory / "~look").mkdir()
    Image.new("RGB", (4, 4)).save("~logo.png")
    (directory / "~c.toml").write_text(
        'output = "~r.json"\nlogo = "~logo.png"\ntemplates = "~look"'
    )
    assert main(["build", "data.csv.gz", *ROLES, "--config", "~c.toml"]) == 0
    assert main(["verify", "~r.json"]) == 0
    assert main(["render", "~r.json", "-o", "~/home.json", "--logo", "~logo.png"]) == 0
    assert main(["assign", "~r.json", "data.csv.gz", "--id", "id", "-o", "~list.csv"]) == 0
    load_report("~r.json").write_chart("uplift", "~chart.svg")
    assert all((directory / name).exists() for name in ("home.json", "~list.csv", "~chart.svg"))


BUILD = f"build data.csv.gz {' '.join(ROLES)} -o r.json"


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full")
@pytest.mark.parametrize(
    ("command_line", "status", "message"),
    [
        (f"{BUILD} >&-", 0, ""),
        (f"{BUILD} >&- 2>&- <&- -o r.html", 0, ""),
        (f"{BUILD} >/dev/full", 1, "Cannot print to standard output: No space"),
        (f"{BUILD} --fail-on info 2>/dev/full", 3, ""),
        ("--help >/dev/full", 1, "Cannot print to standard output"),
        ("verify absent.json 2>&-", 1, ""),
    ],
)
def test_closed_or_full_stream_prints_no_traceback(command_line, status, message, directory):
    command = f"{shlex.quote(sys.executable)} -m report_builder {command_line}"
    process = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert process.returncode == status and "error" not in process.stdout
    assert message in process.stderr and len(process.stderr.splitlines()) == bool(message)
    assert (directory / "r.json").exists() == command_line.startswith("build")


def test_assign_writes_expected_assignments(directory):
    main(["build", "data.csv.gz", *ROLES, "--value", "1", "--cost", "0.5", "-o", "r.json"])
    assert main(["assign", "r.json", "data.csv.gz", "--id", "id", "-o", "list.csv"]) == 0
    lines = (directory / "list.csv").read_text().replace('"', "").splitlines()
    expected = [f"{row},{int(score > 0.5)}" for row, score in make_experiment(2_000).score.items()]
    assert [line.rsplit(",", 4)[0] for line in lines] == ["id,treatment", *expected]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data.csv.gz", "--seed", "1", "--seed", "2"], "--seed is given twice"),
        (["data.csv.gz", "--features", "a", "--features", "b"], "one comma-separated list"),
        (["--by", "kind", "data.csv.gz"], "DATA is missing"),
    ],
)
def test_repeated_option_or_consumed_data_is_usage_error(arguments, message, capsys):
    assert main(["build", *ROLES, *arguments]) == 2
    assert message in capsys.readouterr().err


def test_secondary_outcomes_equal_from_flags_and_config(directory):
    data = make_experiment(2_000)
    data.assign(left=data.a > 1, count=1 + data.index % 3).to_csv("more.csv")
    flags = "--outcome b --guardrail left --by kind --weight count --cap 0.99"
    assert main(["build", "more.csv", *ROLES, *flags.split(), "-o", "flags.json"]) == 0
    (directory / "more.toml").write_text(
        'treatment = "w"\noutcome = ["y", "b"]\neffect = "score"\nguardrail = "left"\n'
        'by = ["kind"]\nweight = "count"\ncap = 0.99\n'
    )
    assert main(["build", "more.csv", "--config", "more.toml", "-o", "config.json"]) == 0
    from_flags, from_config = (load_report(name).results for name in ("flags.json", "config.json"))
    assert [outcome.name for outcome in from_flags.other_outcomes] == ["b", "left"]
    for field in ("treatments", "other_outcomes", "capped"):
        assert getattr(from_flags, field) == getattr(from_config, field)
    assert main(["verify", "flags.json", "more.csv"]) == 0
