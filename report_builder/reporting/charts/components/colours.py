"""The colour palette shared by the page and the charts."""

from ....results.report import Results, TreatmentResult

INK, MUTED, GRID, CONTROL, WARNING = "#1f2933", "#59636e", "#e4e7eb", "#9aa5b1", "#b3261e"
CHOSEN = "#2e9e6b"
# Okabe and Ito's colours, then Tol's, excluding those with low contrast in either mode.
PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#aa4499",
    "#999933",
    "#7f7fd5",
    "#44aa99",
)


def get_colour(results: Results, treatment: TreatmentResult) -> str:
    """Return the palette colour of `treatment`, which is the same in every chart."""
    names = [candidate.name for candidate in results.treatments]
    return PALETTE[names.index(treatment.name) % len(PALETTE)]
