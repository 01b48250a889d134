"""Post-processing of rendered HTML, called from the templates.

User text is already escaped, so every tag that matches here comes from a template.
"""

import html
import re
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

_HEADING = re.compile(
    r'(<section id="([^"]+)"[^>]*>\s*)?<h([23])(?: id="([^"]+)")?'
    r'(?: data-status="([^"]+)" data-badge="([^"]+)")?>(.*?)</h\3>',
    re.S,
)
_TABLE_TAG = re.compile(r"<tr\b|<t[dh]\b")


class Heading(NamedTuple):
    level: int
    anchor: str
    text: Markup
    badge: tuple[str, Markup] | None  # the status and the label of its contents entry


def add_heading_anchors(body: Markup, with_links: bool) -> tuple[Markup, list[Heading]]:
    """Return `body` with an anchor for each h2 and h3, and the list of those headings.

    A section's first heading uses the section's id. `with_links` links each heading to itself.
    The attributes `data-status` and `data-badge`, after any id, are moved into `Heading.badge`.
    """
    headings: list[Heading] = []
    used_ids = set(re.findall(r' id="([^"]+)"', body))

    def rewrite_heading(match: re.Match[str]) -> str:
        section_tag, section_id, level, anchor, status, label, text = match.groups(default="")
        if not (anchor or section_id):
            anchor = re.sub(r"\W+", "-", html.unescape(text).lower(), flags=re.ASCII).strip("-")
            while anchor in used_ids or not anchor:
                anchor += "-more"
            used_ids.add(anchor)
        badge = (status, Markup(label)) if status else None
        headings.append(Heading(int(level), anchor or section_id, Markup(text), badge))
        id_attribute = f' id="{anchor}"' if anchor else ""
        if with_links and "<a " not in text:
            text = f'<a href="#{anchor or section_id}">{text}</a>'
        return f"{section_tag}<h{level}{id_attribute}>{text}</h{level}>"

    return Markup(_HEADING.sub(rewrite_heading, str(body))), headings


def label_table_cells(rows: Markup, headings: Sequence[str]) -> Markup:
    """Return `rows` with each cell's column heading in `data-name`, for the phone layout."""
    column_number = 0

    def rewrite_tag(match: re.Match[str]) -> str:
        nonlocal column_number
        column_number = 0 if match[0] == "<tr" else column_number + 1
        if match[0] != "<td" or column_number > len(headings):
            return match[0]
        return f'<td data-name="{Markup.escape(headings[column_number - 1])}"'

    return Markup(_TABLE_TAG.sub(rewrite_tag, str(rows)))
