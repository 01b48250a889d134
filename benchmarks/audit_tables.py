"""Generated trials for the audit of a table: clean but untidy ones, and ones with one defect."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = ["age", "past_spend"]
START_DATE = pd.Timestamp("2025-03-01")


@dataclass
class Trial:
    frame: pd.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    effect: float = 0.0  # the true average effect, where a defect can be corrected

    def get_arguments(self) -> dict[str, Any]:
        return {"treatment": "group", "outcome": "y", "quiet": True} | self.options


def generate_customers(rng, row_count: int, effect: float = 0.0) -> pd.DataFrame:
    """Return a randomized test with a random treated fraction and kind of id."""
    ids = rng.choice(10**7, row_count, replace=False)
    frame = pd.DataFrame(
        {
            "ref": ids if rng.random() < 0.5 else [f"C{value:x}" for value in ids],
            "age": rng.integers(18, 80, row_count),
            "past_spend": rng.lognormal(4, 0.7, row_count).round(2),
            "group": (rng.random(row_count) < rng.choice([0.5, 0.5, 0.3, 0.8, 0.9])).astype(int),
        }
    )
    return frame.assign(y=effect * frame.group + rng.normal(size=row_count))


def _assign_groups(rng, frame: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    """Return `frame` randomized by row, pair, hash bucket, household, store or customer."""
    row_count, fraction = len(frame), rng.choice([0.5, 0.5, 0.2, 0.37, 0.8, 0.9])
    design = rng.choice(["row"] * 5 + ["arms", "pair", "bucket", "household", "store", "session"])
    group = rng.random(row_count) < fraction
    if design == "arms":
        group = rng.integers(0, 3, row_count)
    elif design == "pair":
        frame["pair"] = np.arange(row_count) // 2
        group = (np.arange(row_count) + rng.integers(0, 2, row_count)[frame.pair]) % 2
    elif design == "bucket":
        frame["bucket"] = rng.integers(0, rng.choice([10, 100]), row_count)
        group = frame.bucket >= (frame.bucket.max() + 1) / 2
    elif design in ("household", "store"):
        cluster_count = row_count // 2 if design == "household" else 60
        sizes = rng.lognormal(0, 0.5, cluster_count)
        frame[design] = rng.choice(cluster_count, row_count, p=sizes / sizes.sum())
        group = (rng.random(cluster_count) < 0.5)[frame[design]]
        if rng.random() < 0.5:
            options["cluster"] = design
    elif design == "session":  # treatment does not change the number of sessions
        frame = frame.assign(group=group.astype(int))
        return frame.loc[frame.index.repeat(rng.geometric(0.5, row_count))].reset_index(drop=True)
    elif rng.random() < 0.4:
        options["propensity"] = float(fraction)
    return frame.assign(group=np.asarray(group, int))


def generate_clean_trial(rng) -> Trial:
    """Return a valid trial among the other columns of an export, many changed by treatment."""
    options: dict[str, Any] = {}
    frame = _assign_groups(rng, generate_customers(rng, int(10 ** rng.uniform(2.7, 4.2))), options)
    row_count, is_treated = len(frame), (frame.group > 0).to_numpy()
    day, uniforms = rng.integers(0, rng.choice([10, 60]), row_count), rng.random((6, row_count))
    latent = rng.choice([0, 0.1, 0.5]) * is_treated + rng.normal(size=row_count)
    latent += 0.01 * (frame.age.to_numpy() - 50) + 0.01 * day
    spend = (latent > 1) * rng.lognormal(3, rng.choice([0.5, 2]), row_count).round(2)
    orders = rng.poisson(np.exp(latent / 2))
    outcomes = [latent, (latent > 0.5) * 1, (latent > 1.8) * 1, spend, orders, np.exp(latent)]
    frame["y"] = outcomes[rng.integers(len(outcomes))]
    opened = is_treated & (uniforms[0] < expit(latent))
    extra_columns = {
        "row": np.arange(row_count),
        "joined": START_DATE + pd.to_timedelta(day, "D"),
        "sent": (START_DATE + pd.to_timedelta(day, "D")).strftime("%m/%d/%Y"),
        "serial": 45_717 + day,
        "wk": 1 + day // 7,
        "income": rng.lognormal(10.5, 0.5, row_count).round(-rng.integers(3)).astype(int),
        "zip": rng.integers(45_000, 46_000, row_count),
        "region": rng.choice(["north", "south", "east"], row_count),
        "tier": [f"tier {value}" for value in rng.integers(1, 5, row_count)],
        "is_vip": uniforms[1] < 0.02,
        "orders": orders,
        "visits": 1 + rng.poisson(np.exp(latent / 3 + 1)),
        "spend_cents": (100 * spend).round().astype(int),
        "rating": np.digitize(latent + rng.normal(size=row_count), [-1, 0, 1, 2]) + 1,
        "status": np.where(latent < -1, "churned", "active"),
        "opened": opened.astype(int),
        "opened_on": (START_DATE + pd.to_timedelta(day, "D")).where(opened),
        "unsubscribed": is_treated & (uniforms[2] < 0.01),
        "offer": np.where(is_treated, rng.choice(["code 1", "code 2"], row_count), "none"),
        "arm_code": frame.group + 1,
        "is_control": ~is_treated,
    }
    frame = frame.assign(**{name: v for name, v in extra_columns.items() if rng.random() < 0.4})
    if rng.random() < 0.5:
        options["features"] = [name for name in (*FEATURES, "region", "is_vip") if name in frame]
    if rng.random() < 0.4 and frame.group.max() == 1:
        frame["score"] = (frame.age / 100).round(rng.choice([1, 2])) + uniforms[3] * rng.integers(2)
        frame["margin"] = np.where(uniforms[4] < 0.03, 90, 30)
        options |= {"effect": "score", "value": "margin", "cost": 1}
    if rng.random() < 0.2:
        frame["y"] = frame.y.where(uniforms[5] > rng.choice([0.01, 0.1, 0.3]))
        options["drop_missing"] = True
    if rng.random() < 0.1:
        frame["weight"] = rng.integers(1, rng.choice([3, 20]), row_count)
        options["weight"] = "weight"
    if rng.random() < 0.3:
        options["id"] = "ref"
    frame = frame.sort_values(rng.choice(frame.columns), kind="stable", ignore_index=True)
    return Trial(frame, options)


def _choose_options(rng) -> dict[str, Any]:
    return [{}, {"features": FEATURES}, {"id": "ref"}][rng.integers(3)]


def generate_event_rows(rng, row_count: int) -> Trial:
    """Treatment adds events and lowers their value."""
    frame = generate_customers(rng, row_count)
    event_counts = 1 + rng.poisson(rng.uniform(0.3, 3) * (1 + 0.4 * frame.group))
    frame = frame.loc[frame.index.repeat(event_counts)].reset_index(drop=True)
    frame["y"] = rng.gamma(4, 10 - frame.group)
    return Trial(frame, rng.choice([_choose_options(rng), {"cluster": "ref"}]))


def generate_duplicates(rng, row_count: int) -> Trial:
    """A join repeats some rows: at random, in one group, or where the outcome is high."""
    frame = generate_customers(rng, row_count, 0.2)
    selected = [frame.age > 0, frame.group == 1, (frame.y > 0) & (frame.group == 0)]
    copies = frame[selected[rng.integers(3)]].sample(
        frac=rng.choice([0.1, 1]), random_state=rng.integers(2**31)
    )
    return Trial(pd.concat([frame, copies], ignore_index=True), _choose_options(rng), 0.2)


def generate_units_in_both_groups(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count, 0.5)
    copies = frame.sample(frac=rng.uniform(0.03, 0.3), random_state=rng.integers(2**31))
    copies = copies.assign(group=1 - copies.group)
    if rng.random() < 0.5:
        copies["y"] = 0.5 + rng.normal(size=len(copies))
    return Trial(pd.concat([frame, copies], ignore_index=True), _choose_options(rng))


def generate_totals(rng, row_count: int) -> Trial:
    """Subtotals by group, by group and region, or a grand total follow the rows."""
    frame = generate_customers(rng, row_count)
    is_buyer = rng.random(row_count) < 0.2 + 0.05 * frame.group
    amounts = rng.gamma(4, 0.25, row_count).round(2) if rng.random() < 0.5 else 1
    frame = frame.assign(y=is_buyer * amounts, region=rng.integers(0, 4, row_count))
    by_group, by_region = (
        frame.drop(columns="ref").groupby(keys, as_index=False).sum()
        for keys in ("group", ["group", "region"])
    )
    grand_total = frame.drop(columns="ref").sum().to_frame().T
    totals = [[by_group], [by_region], [by_region, by_group], [by_group, grand_total]]
    frame = pd.concat([frame, *totals[rng.integers(4)]], ignore_index=True)
    return Trial(frame, _choose_options(rng), 0.05)


def generate_attrition(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count)
    is_affected = (frame.group == rng.integers(2)) & (frame.y < 0)
    frame["y"] = frame.y.where(rng.random(row_count) > 0.05 + rng.uniform(0.15, 0.5) * is_affected)
    return Trial(frame, _choose_options(rng) | {"drop_missing": True})


def generate_blank_amounts(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count)
    is_buyer = rng.random(row_count) < rng.uniform(0.1, 0.3) + rng.uniform(0, 0.05) * frame.group
    frame["y"] = np.where(is_buyer, rng.gamma(8, 6 - frame.group), np.nan)
    return Trial(frame, _choose_options(rng) | {"drop_missing": True})


def generate_lost_rows(rng, row_count: int) -> Trial:
    """Treated rows with a low outcome are lost, five standard errors' worth."""
    frame = generate_customers(rng, row_count).assign(group=np.arange(row_count) % 2)
    lost_index = frame.query("group == 1 and y < 0").index[: int(5 * row_count**0.5)]
    return Trial(frame.drop(lost_index), _choose_options(rng) | {"propensity": 0.5})


def generate_one_hot_arms(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count)
    arm = pd.Series(rng.choice(["a", "b", "c", "d"][: rng.integers(3, 5)], row_count))
    frame = frame.assign(group=(arm == "b") * 1, y=frame.y + 0.5 * (arm == "c"))
    dummies = pd.get_dummies(arm, dtype=int).drop(columns="b")
    encodings = [dummies, dummies.drop(columns="a").astype(bool), arm.rename("cell")]
    return Trial(frame.join(encodings[rng.integers(3)]), _choose_options(rng))


def _add_opening(rng, frame: pd.DataFrame) -> pd.Series:
    """Return who opened the treatment's email. Openers have a higher outcome in any case."""
    return (frame.group == 1) & (rng.random(len(frame)) < expit(rng.uniform(-2, 0.5) + frame.y))


def generate_late_feature(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count)
    opened = _add_opening(rng, frame)
    encodings = [opened, opened * rng.gamma(2, 9, row_count), np.where(opened, "read", None)]
    frame["activity"] = encodings[rng.integers(3)]
    return Trial(frame, {"features": [*FEATURES, "activity"]})


def generate_exposure_as_treatment(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count)
    cell = frame.group if rng.random() < 0.5 else np.where(frame.group, "mail", "holdout")
    return Trial(frame.assign(cell=cell, group=_add_opening(rng, frame)), _choose_options(rng))


def generate_realized_cost(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count)
    is_paid = frame.group * (rng.random(row_count) < rng.uniform(0.05, 0.9))
    frame = frame.assign(paid=is_paid * rng.integers(5, 9, row_count), score=frame.age / 100)
    return Trial(frame, {"effect": "score", "value": 10, "cost": "paid"})


PERIOD_FORMATS = {
    "US date": lambda day: (START_DATE + pd.to_timedelta(day // 6, "D")).strftime("%m/%d/%Y"),
    "US time": lambda day: (START_DATE + pd.to_timedelta(day * 3, "h")).strftime("%m/%d/%y %H:%M"),
    "serial": lambda day: 45_717 + day,
    "serial time": lambda day: 45_717 + day + np.arange(len(day)) % 97 / 97,
    "week": lambda day: 1 + day // 7,
    "wrapped week": lambda day: 1 + (48 + day // 7) % 52,
    "wave": lambda day: 1 + day // 21,
    "day index": lambda day: day,
    "year and week": lambda day: 202_510 + day // 7,
    "ISO week": lambda day: [f"2025-W{10 + value // 7}" for value in day],
    "wave label": lambda day: [f"Wave {1 + value // 21}" for value in day],
    "month": lambda day: np.array(["March", "April", "May"])[day // 21],
}


def generate_drift(rng, row_count: int, period_format: str | None = None) -> Trial:
    """The treated fraction and the outcome change along a column with a meaningless name."""
    frame, day = generate_customers(rng, row_count), rng.integers(0, 63, row_count)
    fractions = [[0.1, 0.3, 0.5], [0.05, 0.5, 0.5], [0.9, 0.5, 0.5], [0.2, 0.5, 0.8]]
    frame["group"] = (rng.random(row_count) < np.take(fractions[rng.integers(4)], day // 21)) * 1
    encode_period = PERIOD_FORMATS[period_format or rng.choice(list(PERIOD_FORMATS))]
    return Trial(frame.assign(x7=encode_period(day), y=frame.y + day / 60), _choose_options(rng))


def generate_counts_as_weights(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count)
    frame = frame.assign(y=(frame.y > 1) * 1, band=frame.age // rng.integers(3, 10))
    return Trial(frame[["band", "group", "y"]].value_counts().reset_index(), {"weight": "count"})


def generate_class_codes(rng, row_count: int) -> Trial:
    frame = generate_customers(rng, row_count, 0.3)
    answers = np.where(frame.y > 0.5, 1, 2)
    is_unanswered = rng.random(row_count) < rng.choice([0, 0.02])
    return Trial(frame.assign(y=np.where(is_unanswered, 9, answers)), _choose_options(rng))


# Each defect's generator, and the finding that names it. None expects an error.
DEFECTS = {
    "event rows": (generate_event_rows, "rows_per_unit_differ"),
    "duplicates": (generate_duplicates, "duplicates_dropped"),
    "units in both groups": (generate_units_in_both_groups, "units_in_both_groups"),
    "totals": (generate_totals, "totals_dropped"),
    "attrition": (generate_attrition, "differential_attrition"),
    "blank amounts": (generate_blank_amounts, "outcome_mostly_blank"),
    "lost rows": (generate_lost_rows, "sample_ratio_mismatch"),
    "one-hot arms": (generate_one_hot_arms, "control_group_mixed"),
    "late feature": (generate_late_feature, "feature_after_treatment"),
    "exposure as treatment": (generate_exposure_as_treatment, "control_group_mixed"),
    "realized cost": (generate_realized_cost, None),
    "drift": (generate_drift, "share_drifts"),
    "counts as weights": (generate_counts_as_weights, "weights_are_counts"),
    "class codes": (generate_class_codes, "outcome_coding_unclear"),
}
