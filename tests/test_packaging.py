"""The templates are outside the package directory, and every installation method finds them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
DEMO = """
import report_builder as rb
options = dict(treatment="offer", control="No offer", outcome="purchase")
page = rb.build_report(rb.demo_campaign(500), **options).to_html()
print(rb.__file__, "Does the treatment work?" in page)
"""


def run_command(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, **options
    ).stdout


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    for directory in ("report_builder", "templates"):
        shutil.copytree(
            ROOT / directory, copy / directory, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, copy)
    return copy


def assert_install_renders(source, target, cwd, expected_prefix):
    run_command(*PIP, "install", *OFFLINE, "--target", target, source, cwd=cwd)
    stdout = run_command(
        sys.executable, "-c", DEMO, cwd=cwd, env=os.environ | {"PYTHONPATH": str(target)}
    )
    assert stdout.startswith(str(expected_prefix)) and stdout.endswith("True\n")


def test_wheel_without_checkout_finds_templates(checkout, tmp_path):
    run_command(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout)
    shutil.rmtree(checkout)
    assert_install_renders(
        next(tmp_path.glob("*.whl")), tmp_path / "site", tmp_path, tmp_path / "site"
    )


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_url_install_finds_templates(checkout, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run_command("git", *command, cwd=checkout)
    assert_install_renders(
        f"git+{checkout.as_uri()}", tmp_path / "site", tmp_path, tmp_path / "site"
    )


def test_checkout_shadowing_install_finds_templates(checkout, tmp_path):
    assert_install_renders(".", tmp_path / "site", checkout, checkout)
