"""Effects within segments and requested subgroups."""

from dataclasses import dataclass

from .estimates import Estimate
from .performance import Direction


@dataclass(frozen=True)
class Contrast:
    """The mean of a feature, or the frequency of a category, in two subsets of rows."""

    trait: str  # the display name
    first: str  # the formatted mean in the first subset
    second: str  # the formatted mean in the second subset
    gap: float  # the standardized difference, second minus first


@dataclass(frozen=True)
class Segment:
    """The rows that match a rule on the features."""

    description: str
    rows: int  # the unweighted row count
    share: float  # the weighted fraction of rows
    predicted: float  # the mean predicted benefit
    observed: Estimate  # the estimated benefit
    harmed: bool  # whether that is negative after Bonferroni's correction over all segments


@dataclass(frozen=True)
class FeatureEffect:
    """The effect by the categories or ranges of one feature."""

    feature: str
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class Segments:
    """Segments chosen from predictions alone, so their observed effects have no selection bias."""

    segments: tuple[Segment, ...]  # the leaves of a tree, by descending predicted benefit
    by_feature: tuple[FeatureEffect, ...]  # for the most important features
    profile: tuple[Contrast, ...]  # the top score quintile against the bottom one


@dataclass(frozen=True)
class Subgroup:
    """The rows with one category, range or period of a breakdown column."""

    label: str
    rows: int  # the unweighted row count
    share: float  # the weighted fraction of rows
    ate: Estimate
    auuc: Estimate | None  # of the ranking within the subgroup, by its deciles
    ranking: Direction  # of `auuc`
    share_treated: float | None = None  # the fraction that the recommended policy assigns


@dataclass(frozen=True)
class Breakdown:
    """One treatment's effects by one column."""

    column: str
    p_value: float | None  # of the Wald test of equal effects; None for a single subgroup
    groups: tuple[Subgroup, ...]
    follows_treatment: bool  # whether the column depends on treatment, which biases the effects
    differs: bool = False  # after Holm's correction over all breakdowns and treatments
