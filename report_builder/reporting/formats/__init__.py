"""The output formats, by file suffix.

To add one, write a module in this package that defines `render_report(context) -> bytes`, and list
it in `FORMATS`. `Report.write` and the command's --output then accept its suffix.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..render_workers import use_workers

if TYPE_CHECKING:
    from ...config.settings import ReportStyle
    from ...results.report import Results
    from ..chart_rendering import RenderedCharts


class OutputFormat(NamedTuple):
    module_name: str  # imported on first use, so that no format pays for another's imports
    has_charts: bool = True  # whether to start the render workers for it


FORMATS = {
    ".html": OutputFormat("html"),
    ".pdf": OutputFormat("pdf"),
    ".json": OutputFormat("json", has_charts=False),
    ".eml": OutputFormat("mail"),
}


@dataclass(frozen=True)
class RenderContext:
    """The input of a format's `render_report`. The outputs of one `write` call share it."""

    results: Results
    look: ReportStyle
    get_charts: Callable[[], RenderedCharts]  # renders them on the first call
    _contents: dict[str, bytes] = field(default_factory=dict, init=False)

    def render_format(self, suffix: str) -> bytes:
        """Return the file content for `suffix`. Each format is rendered at most once."""
        if suffix not in self._contents:
            module = import_module(f".{FORMATS[suffix].module_name}", __name__)
            self._contents[suffix] = module.render_report(self)
        return self._contents[suffix]


def needs_charts(outputs: Iterable[object]) -> bool:
    """Return whether any path in `outputs` has a format with charts."""
    suffixes = {Path(str(path)).suffix.lower() for path in outputs}
    return any(entry.has_charts for suffix, entry in FORMATS.items() if suffix in suffixes)


def use_workers_for_outputs(outputs: Iterable[object]) -> AbstractContextManager[object]:
    """Return `use_workers()` if writing `outputs` renders charts, else a null context."""
    return use_workers() if needs_charts(outputs) else nullcontext()
