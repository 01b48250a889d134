"""Report on predictions that are already columns of the data."""

from report_builder import build_report, demo_campaign

campaign = demo_campaign(rows=6_000)

report = build_report(
    campaign,
    treatment="offer",
    control="No offer",
    outcome="purchase",
    effect={"Discount": "discount_uplift", "Reminder": "reminder_uplift"},
    features=["days_inactive", "past_orders", "basket_value", "channel", "member", "age"],
    value=60,
    cost={"Discount": 3, "Reminder": 0.5},
)
report.write("effect_columns.html")
print(report)
