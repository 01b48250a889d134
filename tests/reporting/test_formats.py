import sys
from types import SimpleNamespace

from samples import reports

from report_builder.cli import main
from report_builder.reporting import formats


def test_new_format_with_module_and_table_entry_is_writable(monkeypatch, tmp_path):
    module = SimpleNamespace(render_report=lambda context: b"%d rows" % context.results.n_rows)
    monkeypatch.setitem(sys.modules, f"{formats.__name__}.text", module)
    monkeypatch.setitem(formats.FORMATS, ".txt", formats.OutputFormat("text", has_charts=False))
    source, text = reports.get_small_report().write(tmp_path / "r.json", tmp_path / "library.txt")
    assert main(["render", str(source), "-o", str(tmp_path / "command.txt")]) == 0
    assert text.read_bytes() == (tmp_path / "command.txt").read_bytes() == b"900 rows"
