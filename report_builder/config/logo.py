"""The --logo image, converted to a small PNG that is embedded in the report."""

import base64
import io
import os
from dataclasses import dataclass, field
from pathlib import Path

from .parsers import expand_user_path

MAX_SIZE = (480, 144)  # in pixels: three times the displayed size


@dataclass(frozen=True)
class Logo:
    png: bytes = field(repr=False)
    path: Path | None = None  # None if loaded from a saved report

    @property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()


def read_logo(source: object) -> Logo | None:
    """Return the logo in `source`, a path or image bytes. An empty string gives None."""
    if source == "":
        return None
    if isinstance(source, Logo):
        return source
    if isinstance(source, bytes):
        return Logo(_convert_to_png(source))
    if not isinstance(source, str | os.PathLike):
        raise ValueError("the name of an image file")
    path = expand_user_path(source).absolute()
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ValueError(f"a file that can be read ({error.strerror})") from None
    return Logo(
        _convert_to_png(_rasterize_svg(content) if path.suffix.lower() == ".svg" else content), path
    )


def _rasterize_svg(svg: bytes) -> bytes:
    import vl_convert

    try:
        return vl_convert.svg_to_png(svg.decode(), scale=4)
    except ValueError:
        raise ValueError("an undamaged SVG image") from None


def _convert_to_png(content: bytes) -> bytes:
    """Re-encode `content` within `MAX_SIZE`, without metadata or colour spaces that PDF/A bans."""
    from PIL import Image, ImageOps

    try:
        # Once WeasyPrint is imported, decoding alone accepts a truncated file.
        Image.open(io.BytesIO(content), formats=["PNG", "JPEG"]).verify()
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        raise ValueError("an undamaged PNG, JPEG or SVG image") from None
    image.thumbnail(MAX_SIZE)
    image.info.clear()
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()
