"""Text descriptions of row subsets, which results store instead of the rules that select them."""

import datetime

import numpy as np

from ... import formatting
from ...arrays import MIN_ROW_COUNT
from ...nuisance.features import Features
from ...nuisance.learning.trees import match_condition
from ...nuisance.scored_batch import ScoredBatch
from ...results.regions import MISSING, MISSING_ONLY_THRESHOLD, Condition, Feature, Grouping, Rule
from ...results.terminology import Terminology
from ..inputs.experiment import Treatment

MINUTES_PER_DAY = 1_440


def describe_grouping(grouping: Grouping, words: Terminology) -> str:
    name = words.label(grouping.feature)
    return name if grouping.part in ("value", "range") else f"the {grouping.part} of {name}"


def format_feature_value(feature: Feature, value: float) -> str:
    """Return `value` as text, according to the column type of `feature`."""
    if feature.kind == "date" and -700_000 < value < 2_900_000:
        minutes = datetime.timedelta(minutes=round(value * MINUTES_PER_DAY))
        timestamp = datetime.datetime(1970, 1, 1) + minutes
        has_time = feature.is_precise and timestamp.time() != datetime.time()
        return timestamp.isoformat(" ", "minutes") if has_time else str(timestamp.date())
    if feature.kind == "duration" and abs(value) < 1e6:
        return formatting.duration(value)
    if value % 1 == 0 and (1900 <= value <= 2100 or 19_000_101 <= value <= 21_001_231):
        return f"{value:.0f}"  # probably a year or a YYYYMMDD date
    return formatting.number(value, 15 if feature.is_precise else 9)


def describe_rule(
    rule: Rule, features: Features, words: Terminology, max_categories: int = 4
) -> str:
    """Return `rule` as text, listing at most `max_categories` categories per condition."""
    parts = (
        f"{words.label(condition.feature)} is "
        f"{describe_condition(condition, features, max_categories)}"
        for condition in rule
    )
    return " and ".join(parts).replace(MISSING, "missing") or f"all {words.rows}"


def describe_condition(condition: Condition, features: Features, max_categories: int = 4) -> str:
    """Return the text of `describe_values`, with "no" and "yes" for a 0/1 column."""
    text = describe_values(condition, features, max_categories)
    index = features.get_column_index(condition.feature)
    if features.columns[index].kind != "number" or text.split()[0] not in ("0", "1"):
        return text
    values = features.numbers[index]
    is_binary = ((values == 0) | (values == 1) | np.isnan(values)).all()
    return ("no", "yes")[int(text[0])] + text[1:] if is_binary else text


def describe_values(condition: Condition, features: Features, max_categories: int = 4) -> str:
    """Return the categories or the range of values that `condition` selects, as text."""
    index = features.get_column_index(condition.feature)
    feature = features.columns[index]
    if condition.levels is not None:
        codes = np.unique(features.get_codes(index)).tolist()
        included = [feature.levels[level] for level in codes if level in condition.levels]
        excluded = [feature.levels[level] for level in codes if level not in condition.levels]
        if 0 < len(excluded) < len(included) - 1:
            return f"not {formatting.listed(excluded, max_categories, 'or')}"
        return formatting.listed(
            included or [feature.levels[condition.levels[0]]], max_categories, "or"
        )
    if condition.low == MISSING_ONLY_THRESHOLD:
        return MISSING
    values = features.get_numbers(index)[match_condition(condition, features)]
    missing_suffix = " or missing" if np.isnan(values).any() else ""
    values = values[~np.isnan(values)]
    low, high = (
        None
        if limit in (None, MISSING_ONLY_THRESHOLD)
        else format_feature_value(feature, limit or 0.0)
        for limit in (condition.low, condition.high)
    )
    if len(values) >= MIN_ROW_COUNT and np.ptp(values) == 0:
        return format_feature_value(feature, float(str(values[0]))) + missing_suffix
    preposition = "after" if feature.kind == "date" else "over"
    bounds = [f"{preposition} {low}"] * (low is not None) + [f"up to {high}"] * (high is not None)
    return (", ".join(bounds) or "not missing") + missing_suffix


def describe_excluded_rows(
    treatment: Treatment, sample: ScoredBatch, words: Terminology
) -> tuple[str, ...]:
    """Return a description of each subset of rows outside the overlap region of `treatment`."""
    comparison, descriptions = treatment.comparison, []
    for segment in comparison.segments:
        rule = describe_rule(segment.rule, sample.features, words)
        descriptions.append(
            f"those where {rule} (hardly any {'controls' if segment.is_treated else 'treated'})"
        )
    for strata in comparison.strata:
        if strata.excludes_rows:
            value_count = formatting.plural(int(np.count_nonzero(strata.exclusion_signs)), "value")
            name = describe_grouping(strata.table.grouping, words)
            descriptions.append(f"those in the {value_count} of {name} with one group only")
    if comparison.overlap:
        descriptions.append("those whose chance of treatment was close to none or to certain")
    return tuple(descriptions)
