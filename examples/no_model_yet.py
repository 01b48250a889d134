"""Fit a baseline model, report on held-out rows, and score new customers with it."""

from report_builder import build_report, demo_campaign

campaign = demo_campaign(rows=20_000)

report = build_report(
    campaign,
    treatment="offer",
    control="No offer",
    outcome="purchase",
    features=["days_inactive", "past_orders", "basket_value", "channel", "member", "age"],
    fit=True,
)
report.write("no_model_yet.html")
print(*report.results.method.baseline, sep="\n")

customers = demo_campaign(rows=1_000, seed=1)
scored = customers.join(report.model.predict(customers))
print(scored[["customer", "fitted effect: Discount", "fitted effect: Reminder"]].head())
