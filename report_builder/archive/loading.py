"""Load a saved report as a `Report`."""

import os
from typing import Any

from ..config.settings import ReportStyle, check_option_names, parse_group
from ..report import Report
from ..results.storage.saved_file import read_saved_file


def load_report(path: str | os.PathLike[str], **look: Any) -> Report:
    """Load a saved report. The data that it was built from is not needed.

    Args:
        path: A .json, .html or .pdf file written by `Report.write` or by the command.
        **look: Style options, such as `title`, `author`, `logo` or `paper`. Each overrides the
            saved value, unless it is None.

    Returns:
        The report, with the saved results and style. Its `model` is None.

    Raises:
        InputError: The file is unreadable, damaged, changed, over 64 MB or of a newer format.
        UsageError: An option in `look` is unknown or invalid.

    Example:
        load_report("march.pdf", paper="Letter").write("march-letter.pdf")
    """
    check_option_names(look, " for a saved report", [ReportStyle])
    file = read_saved_file(path)
    results, saved_style = file.parse_verified_results()
    overrides = {name: value for name, value in look.items() if value is not None}
    return Report(results, parse_group(ReportStyle, saved_style | overrides), [file.path])
