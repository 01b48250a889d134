"""A synthetic campaign with two treatments, for the demo report."""

from typing import Any

import numpy as np
import pandas as pd

DEMO_OPTIONS: dict[str, Any] = {
    "title": "Spring win-back campaign (generated data)",
    "treatment": "offer",
    "control": "No offer",
    "outcome": "purchase",
    "effect": {"Discount": "discount_uplift", "Reminder": "reminder_uplift"},
    "features": ["days_inactive", "past_orders", "basket_value", "channel", "member", "age"],
    "unit": "customer",
    "currency": "$",
    "label": {
        "purchase": "purchases",
        "days_inactive": "days inactive",
        "past_orders": "past orders",
        "basket_value": "basket value",
        "response_score": "the response model",
    },
    "rival": "response_score",
    "value": 60,
    "cost": {"Discount": 3, "Reminder": 0.5},
}


def demo_campaign(rows: int = 30_000, seed: int = 0) -> pd.DataFrame:
    """Return `rows` customers, randomized to a discount, a reminder or no offer, with scores.

    The discount's effect grows with inactivity. The reminder's effect is positive for app users
    and negative for members who shop in the store. `seed` determines all values.
    """
    rng = np.random.default_rng(seed)
    days = rng.gamma(2.0, 45.0, rows).round() + 1
    orders = rng.poisson(4.0, rows) + 1
    channel = rng.choice(["app", "web", "store"], rows, p=[0.3, 0.45, 0.25])
    member = rng.random(rows) < 0.45
    baseline = 0.08 + 0.015 * np.minimum(orders, 10) + 0.12 * np.exp(-days / 60) + 0.04 * member
    discount = 0.13 / (1 + np.exp((100 - days) / 25)) + 0.02 * ~member - 0.01
    reminder = 0.02 + 0.05 * (channel == "app") - 0.08 * (member & (channel == "store"))
    offer = rng.choice(["No offer", "Discount", "Reminder"], rows)
    probability = baseline + discount * (offer == "Discount") + reminder * (offer == "Reminder")
    basket = rng.lognormal(3.8, 0.5, rows).round(2)
    age = np.where(rng.random(rows) < 0.08, np.nan, rng.integers(18, 80, rows))
    columns = {
        "customer": np.arange(1, rows + 1),
        "days_inactive": days,
        "past_orders": orders,
        "basket_value": basket,
        "channel": channel,
        "member": member,
        "age": age,
        "offer": offer,
        "purchase": (rng.random(rows) < probability).astype(int),
        # Each prediction has a feature-dependent bias and a little noise.
        "discount_uplift": discount + 0.02 * (np.log(basket) - 3.8) + rng.normal(0, 0.008, rows),
        "reminder_uplift": reminder + 0.003 * (orders - 5) + rng.normal(0, 0.008, rows),
        "response_score": baseline,
    }
    return pd.DataFrame(columns)
