"""Reading the features, prices and scores of new rows, under the report's column names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import formatting
from ..arrays import Floats, Mask
from ..data.audit.scores import find_magnitude_limit
from ..data.encoding import encode_features
from ..data.roles import ColumnAliases, build_column_request
from ..errors import InputError
from ..io.ids import reject_rows
from ..io.names import match_columns
from ..io.parsing.inference import ColumnType
from ..io.table import Chunk, Table
from ..nuisance.features import Features
from ..nuisance.regions import match_region
from ..results.distribution import Distribution
from ..results.regions import Feature, Region
from ..results.targeting import Prices, Targeting, TreatmentOption

if TYPE_CHECKING:
    from ..results.report import Provenance, Results

type EffectPredictor = Callable[[Table], Mapping[str, Floats]]
"""Returns predicted effects by treatment name, replacing the report's score columns."""

MIN_ROWS_FOR_SCALE_CHECK = 50
MAX_SCALE_INCREASE, MAX_SCALE_DECREASE = 4.0, 8.0
"""The factors by which the magnitude of new scores may differ from the report's."""
MAX_MEDIAN_SHIFT = 2.0
"""How far the median of new scores may lie outside the report's main range, in range widths."""


def read_chunks(
    table: Table, column_types: Mapping[str, ColumnType], purpose: str
) -> Iterator[Chunk]:
    """Read the columns of `column_types`. `purpose` appears in the error for a missing column."""
    aliases = ColumnAliases(table, build_column_request(list(column_types.items())), purpose)
    partitions = table.iter_partitions(aliases.table_request)
    return (
        aliases.restore_names(chunk)
        for partition in partitions
        for chunk in partition.iter_chunks()
    )


def read_features(table: Table, features: Sequence[Feature], purpose: str) -> Iterator[Features]:
    chunks = read_chunks(table, {feature.name: feature.kind for feature in features}, purpose)
    return (encode_features(chunk, features) for chunk in chunks)


def read_numbers(table: Table, names: Sequence[str], purpose: str) -> dict[str, Floats]:
    chunks = list(read_chunks(table, dict.fromkeys(names, "number"), purpose)) if names else []
    return {
        name: np.hstack([chunk.numbers[name] for chunk in chunks], dtype=float) for name in names
    }


def read_prices(table: Table, prices: Prices) -> dict[str, Floats]:
    columns = read_numbers(table, prices.columns, "the report's prices")
    for name, values in columns.items():
        reject_rows(table, ~np.isfinite(values), f"{name!r} is empty", "Set a price in every row.")
        if name != prices.value:
            reject_rows(
                table, values < 0, f"Cost {name!r} is below zero", "Use costs of 0 or more."
            )
    return columns


def read_eligibility(table: Table, targeting: Targeting, row_count: int) -> Mask:
    """Return, by treatment and row, whether the report can compare rows like it."""
    eligibility = np.ones((len(targeting.options), row_count), bool)
    for index, option in enumerate(targeting.options):
        if (region := option.region) and region.columns:
            treatments = slice(None) if option.limits_others else index
            chunks = read_features(table, region.columns, "the report's rule for comparable rows")
            eligibility[treatments] &= np.hstack([_match_option(option, rows) for rows in chunks])
    return eligibility


def _match_option(option: TreatmentOption, features: Features) -> Mask:
    assert option.region is not None
    mask = match_region(option.region, features)
    for strata in option.open_strata:
        mask &= ~match_region(Region(option.region.columns, ((),), closed=(strata,)), features)
    return mask


def read_scores(
    table: Table,
    results: Results,
    options: Sequence[TreatmentOption],
    predict: EffectPredictor | None,
    allow_rescaling: bool,
) -> Floats:
    """Return scores by treatment and row, signed as benefits and clipped as a report clips them.

    Scores on a different scale from the report's are quantile-mapped to it if `allow_rescaling`,
    and raise `InputError` otherwise.
    """
    names = [str(option.column) for option in options]
    if predict:
        effects = predict(table)
        vectors = [effects[option.treatment] for option in options]
    else:
        _require_score_columns(table, names, results.provenance)
        columns = read_numbers(table, names, "the report's scores")
        vectors = [columns[name] for name in names]
    scores: Floats = results.outcome.sign * np.array(vectors, float)
    for name, vector, treatment in zip(names, scores, results.treatments, strict=True):
        reject_rows(table, ~np.isfinite(vector), f"{name!r} has no score", "Score every row.")
        if not match_columns(name, results.provenance.settings.get("ignore", ())):
            limit = find_magnitude_limit(vector)
            vector.clip(-limit, limit, out=vector)
        reference = treatment.distribution
        if not predict and isinstance(reference, Distribution) and _is_rescaled(vector, reference):
            if not allow_rescaling:
                raise _make_scale_error(name, vector, reference, results.outcome.sign)
            vector[:] = _map_quantiles(vector, reference)
    return scores


def _require_score_columns(table: Table, names: Sequence[str], provenance: Provenance) -> None:
    missing = [name for name in names if not table.has_column(name)]
    if missing and "effect" in provenance.settings.get("given_in_python", ()):
        raise InputError(
            f"This report's predictions were given as arrays. Add the predictions for {table.name} "
            f"to it as the column {missing[0]!r}."
        )
    if missing and provenance.model:
        remedy = (
            "Pass the report's input data as --fitted-on"
            if provenance.settings["fit"]
            else "In Python, call assign on the Report that build_report returned"
        )
        raise InputError(
            "This report's predictions came from a fitted model, which a saved report does not "
            f"contain. {remedy}, or add the model's effects to {table.name} as the column "
            f"{missing[0]!r}."
        )


def _is_rescaled(scores: Floats, reference: Distribution) -> bool:
    """Return whether the location or magnitude of `scores` is incompatible with `reference`."""
    low, median, high = np.quantile(scores, [0.05, 0.5, 0.95]).tolist()
    magnitude, expected = max(-low, high), max(-reference.main_low, reference.main_high)
    if not expected or reference.is_constant:
        return False
    margin = MAX_MEDIAN_SHIFT * max(reference.main_high - reference.main_low, expected / 2)
    if not reference.main_low - margin <= median <= reference.main_high + margin:
        return True
    max_magnitude = max(MAX_SCALE_INCREASE * expected, -reference.edges[0], reference.edges[-1])
    is_out_of_range = magnitude > max_magnitude or 0 < magnitude < expected / MAX_SCALE_DECREASE
    return is_out_of_range and len(scores) >= MIN_ROWS_FOR_SCALE_CHECK


def _make_scale_error(name: str, scores: Floats, reference: Distribution, sign: int) -> InputError:
    actual, expected = (
        " to ".join(formatting.number(bound, 2) for bound in sorted(sign * np.array(bounds)))
        for bounds in (np.quantile(scores, [0.05, 0.95]), (reference.main_low, reference.main_high))
    )
    return InputError(
        f"The main range of {name!r} runs from {actual}, but from {expected} in the report, so the "
        "policy would select the wrong rows. Provide scores on the report's scale, or use --top, "
        "which needs only their order."
    )


def _map_quantiles(scores: Floats, reference: Distribution) -> Floats:
    """Return the quantile of `reference` at the midrank of each of `scores`."""
    ordered, counts = np.sort(scores), np.cumsum([reference.outliers_below, *reference.counts])
    ranks = (ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")) / 2 / len(scores)
    cumulative_fractions = counts / (counts[-1] + reference.outliers_above)
    return np.asarray(np.interp(ranks, cumulative_fractions, reference.edges))
