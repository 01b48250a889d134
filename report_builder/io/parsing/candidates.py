"""The candidate values of text that is valid in several formats, such as 1,234 or 01/02/2024.

A format is a decimal mark ("." or ",") or a date order ("day first" or "month first").
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats, Ints, Mask
from ..arrays import as_trimmed_text, contains_pattern, encode_dictionary, unpack_mask

_MISSING_TOKENS = (
    *("", "-", "--", "–", "—", ".", "?", "\\n"),
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"),
    *("#n/a", "#na", "#null!", "#div/0!", "#num!", "#value!", "#ref!"),
)
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # from CJK keyboards


@dataclass(frozen=True)
class ParseCandidates:
    """Each row's value in each format, or NaN where the text is invalid in that format."""

    by_format: dict[str, Floats]
    is_missing: Mask

    def take(self, codes: Ints) -> ParseCandidates:
        """Expand the candidates of unique values to rows. The code -1 is a missing value."""
        return ParseCandidates(
            {name: np.append(values, np.nan)[codes] for name, values in self.by_format.items()},
            np.append(self.is_missing, True)[codes],
        )

    @property
    def values(self) -> Floats:
        """Each row's largest candidate, or NaN if it has none."""
        return reduce(np.fmax, self.by_format.values())

    @property
    def is_ambiguous(self) -> Mask:
        return reduce(np.fmin, self.by_format.values()) < self.values

    def detect_formats(self) -> set[str]:
        """Return each format that is the only valid one for some row."""
        is_valid = {name: ~np.isnan(values) for name, values in self.by_format.items()}
        has_single_format = sum(is_valid.values()) == 1
        return {name for name, mask in is_valid.items() if (mask & has_single_format).any()}


def encode_tokens(values: pa.Array) -> tuple[Ints, pa.Array, Mask]:
    """Return the row codes, the unique values as trimmed lowercase text, and their missing mask."""
    codes, uniques = encode_dictionary(values)
    tokens = pc.utf8_lower(as_trimmed_text(uniques))
    if contains_pattern(tokens, r"[\x{FF01}-\x{FF5E}]"):
        tokens = pa.array([token.translate(_FULL_WIDTH_TO_ASCII) for token in tokens.to_pylist()])
    return codes, tokens, unpack_mask(pc.is_in(tokens, pa.array(_MISSING_TOKENS)))
