"""Wrappers for external programs that inspect outputs. A missing program skips the test."""

import io
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from html.parser import HTMLParser
from xml.etree import ElementTree

import pypdf
import pytest

from report_builder import OutputError
from report_builder.reporting.formats.pdf import require_weasyprint

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
]


def find_program(*names, source):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip(f"{names[0]} is not on PATH; install {source}")
    return path


def run_command(*command):
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def require_pango():
    try:
        require_weasyprint()
    except OutputError:
        pytest.skip("Pango is missing; install libpango-1.0-0 and libpangoft2-1.0-0")


def find_font_file(pattern, package):
    files = run_command(find_program("fc-list", source="fontconfig"), "-f", "%{file}\n", pattern)
    if not files:
        pytest.skip(f"no font matches {pattern}; install {package}")
    return min(files.splitlines())


@contextmanager
def launch_chromium():
    path = find_program("chromium", "chromium-browser", "google-chrome", source="chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)
        yield browser
        browser.close()


def find_verapdf_failures(*paths):
    """Return the PDF/A and PDF/UA rules that `paths` violate. Each file must declare both."""
    command = [find_program("verapdf", source="conda-forge's verapdf"), "--format", "xml", *paths]
    root = ElementTree.fromstring(subprocess.run(command, capture_output=True, check=False).stdout)
    profiles = [node.get("profileName").split()[0] for node in root.iter("validationReport")]
    assert sorted(profiles) == ["PDF/A-3b"] * len(paths) + ["PDF/UA-1"] * len(paths)
    return [rule.findtext("description") for rule in root.iter("rule")]


def extract_pdf_text(path):
    return " ".join(
        run_command(find_program("pdftotext", source="poppler-utils"), path, "-").split()
    )


def rasterize_pdf(path):
    """Return each page as a greyscale array, at 36 dpi."""
    import numpy as np
    from PIL import Image

    prefix = path.with_suffix("")
    run_command(find_program("pdftoppm", source="poppler-utils"), "-gray", "-r", "36", path, prefix)
    return [np.array(Image.open(page)) for page in sorted(path.parent.glob(f"{prefix.name}-*.pgm"))]


def read_pdf(content):
    return pypdf.PdfReader(io.BytesIO(content))


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


class Page(HTMLParser):
    """A parsed HTML document: its elements with their attributes, and its visible text."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self._text_chunks, self._is_visible = [], [], True
        self.feed(markup)
        self.text = " ".join("".join(self._text_chunks).split())
        self.tags = {tag for tag, _ in self.elements}

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._is_visible = tag not in ("style", "script", "template")

    def handle_data(self, data):
        if self._is_visible:
            self._text_chunks.append(data)

    def get_attribute_values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]
