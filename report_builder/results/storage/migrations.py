"""Upgrade a saved JSON document to the current format. No other module handles an old format.

A migration fills in only what follows from the saved values. An estimate that the old release did
not compute stays None, and any other missing information is listed in `Results.unrecorded`.

Releases 0.2.0 and 0.3.0 kept `format_version` when they saved an old report again, and wrote the
defaults of their new fields. So a key that a migration fills in may already exist.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from ..report import FORMAT_VERSION

type JsonObject = dict[str, Any]


def migrate_document(document: JsonObject) -> None:
    """Upgrade `document` in place to `FORMAT_VERSION`. Its digest is not updated."""
    for version in range(document["format_version"], FORMAT_VERSION):
        MIGRATIONS[version](document)
        document["format_version"] = version + 1


def _migrate_1_to_2(document: JsonObject) -> None:
    """Upgrade a document of release 0.1.0."""
    document["unrecorded"] = ["answer_evidence", "excluded_counts", "group_spacing"]
    for treatment in document["treatments"]:
        if _is_computed(randomization := treatment["randomization"]):
            randomization["is_clear"] = randomization["rejected"]  # it had no weak rejection
        if _is_computed(overlap := treatment["overlap"]):
            overlap["effect"] = _classify_effect(overlap["ate"], document["outcome"])
        if _is_computed(positivity := treatment["positivity"]):
            _add_excluded_counts(positivity, overlap)
    if _is_computed(policy := document["policy"]):
        # The last answer is the recommendation. Its status is "unknown" unless it was significant.
        is_shown = document["summary"][-1]["status"] != "unknown"
        policy["recommendation"]["evidence"] = "shown" if is_shown else "best guess"
        _add_affordable_fractions(policy)
        _add_prices(policy)
        _move_region_to_option(policy["targeting"])


def _migrate_2_to_3(document: JsonObject) -> None:
    """Upgrade a document of release 0.2.0. Format 3 only added fields, whose defaults apply."""


MIGRATIONS: dict[int, Callable[[JsonObject], None]] = {1: _migrate_1_to_2, 2: _migrate_2_to_3}
"""The function that upgrades a document by one version, by the version that it accepts."""


def _is_computed(result: JsonObject) -> bool:
    return "skipped" not in result


def _classify_effect(estimate: JsonObject, outcome: JsonObject) -> str:
    """Return the `Direction` that the saved interval of `estimate` implies."""
    if estimate["low"] <= 0 <= estimate["high"]:
        return "unclear"
    return "positive" if (estimate["value"] < 0) == outcome["lower_is_better"] else "negative"


def _add_excluded_counts(positivity: JsonObject, overlap: JsonObject) -> None:
    """Count a bin as excluded if its midpoint is outside the propensity range of `overlap`."""
    low, high = (overlap["low"], overlap["high"]) if _is_computed(overlap) else (1, 0)
    exclusion_mask = [
        positivity["violated"] and not low <= (start + stop) / 2 <= high
        for start, stop in pairwise(positivity["edges"])
    ]
    for group in ("treated", "control"):
        positivity[f"{group}_left_out"] = [
            count if is_excluded else 0
            for count, is_excluded in zip(positivity[group], exclusion_mask, strict=True)
        ]


def _add_affordable_fractions(policy: JsonObject) -> None:
    """Recover `afforded`: `share_treated` is its product with the eligible fraction."""
    eligible_fraction = max(1 - policy["share_without_recommendation"], 1e-300)
    for rule in policy["simple_rules"]:
        rule["afforded"] = min(rule["share_treated"] / eligible_fraction, 1.0)


def _add_prices(policy: JsonObject) -> None:
    """Collect the value and the costs, which were constants, in `Targeting.prices`."""
    costs = [option["cost"] for option in policy["targeting"]["options"]]
    policy["targeting"]["prices"] = {
        "value": policy["value"] or 1.0,
        "costs": costs,
        "costs_per_outcome": [0.0] * len(costs),
    }


def _move_region_to_option(targeting: JsonObject) -> None:
    """Express the region shared by all treatments as the first one's, limiting the others."""
    if region := targeting["region"]:
        targeting["options"][0] |= {"region": region, "limits_others": True}
        targeting["region"] = None
