"""Render Vega-Lite specs with vl-convert.

Run as a script, this file is a process of `render_workers`, so it imports nothing from the package.
"""

import io
import json
import pickle
import re
import sys
import time
from typing import Any
from xml.etree import ElementTree

import vl_convert

_UNUSED_ATTRIBUTES = (
    *("class", "role", "aria-roledescription", "aria-hidden", "pointer-events", "version"),
)
_LONG_DECIMAL = re.compile(r"(\.\d\d)\d+(?![\de])")


def render_svg(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def render_png(spec: dict[str, Any]) -> bytes:
    return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])


def render_inline_svg(spec: dict[str, Any], id_prefix: str) -> str:
    """Return minified SVG to embed in a page, with hover titles and `id_prefix` on every id."""
    root = ElementTree.fromstring(render_svg(spec))
    root[:] = [child for child in root if not child.tag.endswith("}rect")]  # the background
    _minify_element(root, id_prefix)
    # Hoist the font to the root, since nearly all text elements share it.
    for key in ("font-family", "font-size"):
        for text in root.iter("text"):
            if text.get(key) == root.attrib.setdefault(key, text.get(key, "")):
                del text.attrib[key]
    return ElementTree.tostring(root, encoding="unicode")


def _minify_element(element: ElementTree.Element, id_prefix: str) -> None:
    element.tag = element.tag.rpartition("}")[2]
    attributes = element.attrib
    for child in list(element):
        is_frame = child.get("class") in ("background", "foreground")
        _minify_element(child, id_prefix)
        if is_frame or (child.tag == "g" and not len(child)):
            element.remove(child)
    if tooltip := attributes.pop("aria-label", None):
        ElementTree.SubElement(element, "title").text = tooltip
    for key in _UNUSED_ATTRIBUTES:
        attributes.pop(key, None)
    for key in attributes.keys() & {"d", "transform"}:
        attributes[key] = _LONG_DECIMAL.sub(r"\1", attributes[key])
    if "id" in attributes:
        attributes["id"] = f"{id_prefix}-{attributes['id']}"
    if "clip-path" in attributes:
        attributes["clip-path"] = attributes["clip-path"].replace("#", f"#{id_prefix}-")


def serve_requests() -> None:
    """Answer pickled (function name, JSON arguments) requests from stdin until EOF."""
    encoding = {axis: {"field": axis, "type": "quantitative"} for axis in "xy"}
    layers = [{"mark": mark, "encoding": encoding} for mark in ("line", "circle")]
    data = {"values": [{"x": 0, "y": 0}, {"x": 1, "y": 1}]}
    render_svg({"data": data, "layer": layers})  # warm up the engine
    requests, responses = io.BufferedReader(io.FileIO(0)), sys.stdout.buffer
    while requests.peek(1):
        function_name, arguments = pickle.load(requests)
        pickle.dump(globals()[function_name](*json.loads(arguments)), responses)
        responses.flush()


if __name__ == "__main__":
    time.sleep(float(sys.argv[1]))
    serve_requests()
