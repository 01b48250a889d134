"""Report on a fitted causalml meta-learner. Needs `pip install causalml`."""

from causalml.inference.meta import BaseTClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

from report_builder import build_report, demo_campaign

features = ["days_inactive", "past_orders", "basket_value", "member", "age"]
train, test = demo_campaign(rows=6_000, seed=1), demo_campaign(rows=6_000, seed=2)

learner = HistGradientBoostingClassifier(max_iter=30, max_depth=3, random_state=0)
model = BaseTClassifier(learner, control_name="No offer")
model.fit(X=train[features], treatment=train["offer"], y=train["purchase"])

report = build_report(
    test,
    treatment="offer",
    control="No offer",
    outcome="purchase",
    features=features,
    model=model,
    train=train,
)
report.write("with_causalml.html")
print(report)
