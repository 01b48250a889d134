"""The overlap region, in a form that a saved report can apply to new data."""

import numpy as np

from ..arrays import Floats, Mask
from ..results.regions import ClosedStrata, Feature, Region, Term
from .features import Features
from .groupings import assign_strata
from .learning.trees import match_rule

INDEX_COLUMN = ""
"""The name by which rules refer to `Region.index`. No input column can have it."""


def _compute_term(term: Term, features: Features) -> Floats:
    column = features.get_column_index(term.feature)
    if term.by_level:
        return np.asarray(np.take(term.by_level, features.get_codes(column)))
    values = features.numbers[column].astype(float).clip(term.low, term.high)
    terms = (values - term.centre) * term.slope
    return np.asarray(np.where(np.isnan(values), term.if_missing, terms))


def _match_closed_strata(closed_strata: ClosedStrata, features: Features) -> Mask:
    strata = assign_strata(closed_strata.grouping, features)
    closed = np.array([int(key, 16) for key in closed_strata.keys], np.uint64)
    return np.isin(strata.keys, closed).take(strata.index)


def match_region(region: Region, features: Features) -> Mask:
    indexed_features = add_index_column(features, region.index) if region.index else features
    mask = np.zeros(len(features), bool)
    for rule in region.rules:
        mask |= match_rule(rule, indexed_features)
    for rule in region.excluded:
        mask &= ~match_rule(rule, features)
    for strata in region.closed:
        mask &= ~_match_closed_strata(strata, features)
    return mask


def add_index_column(features: Features, terms: tuple[Term, ...]) -> Features:
    """Return `features` with the sum of `terms` as a first column, named `INDEX_COLUMN`."""
    index = np.sum([_compute_term(term, features) for term in terms], axis=0)
    numbers = np.vstack([index, features.numbers], dtype=features.numbers.dtype)
    columns = (Feature(INDEX_COLUMN, "number"), *features.columns)
    return Features(columns, numbers, features.codes, features.hashes)
