"""Adjust an accent colour until it has enough contrast to be used for text."""

WHITE, DARK_BACKGROUND = "#ffffff", "#15191e"  # the page backgrounds in light and dark mode
DARK_CONTRAST_REFERENCE = (
    "#3a4450"  # dark mode's contrast reference: lighter than the page, as thin text needs margin
)
MIN_CONTRAST_RATIO = 4.6  # WCAG AA requires 4.5


def _compute_luminance(rgb: bytes) -> float:
    """Return the relative luminance of `rgb`, as defined by WCAG 2.2."""
    red, green, blue = (
        value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4
        for value in (channel / 255 for channel in rgb)
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def ensure_contrast(colour: str, background: str) -> str:
    """Return `colour`, mixed with just enough black or white to contrast with `background`."""
    background_luminance = _compute_luminance(bytes.fromhex(background[1:]))
    rgb, target = bytes.fromhex(colour[1:]), 0 if background_luminance > 0.5 else 255
    for step in range(21):
        mixed = bytes(round(channel + (target - channel) * step / 20) for channel in rgb)
        darker, lighter = sorted([background_luminance, _compute_luminance(mixed)])
        if (lighter + 0.05) / (darker + 0.05) >= MIN_CONTRAST_RATIO:
            break
    return "#" + mixed.hex()
