"""Report on scikit-uplift models, one for each treatment. Needs `pip install scikit-uplift`."""

from sklearn.ensemble import HistGradientBoostingClassifier
from sklift.models import SoloModel

from report_builder import build_report, demo_campaign

features = ["days_inactive", "past_orders", "basket_value", "member", "age"]
train, test = demo_campaign(rows=6_000, seed=1), demo_campaign(rows=6_000, seed=2)

models = {}
for offer in ("Discount", "Reminder"):
    pair = train[train["offer"].isin([offer, "No offer"])]
    learner = HistGradientBoostingClassifier(max_iter=30, max_depth=3, random_state=0)
    treated = (pair["offer"] == offer).astype(int)
    models[offer] = SoloModel(learner).fit(pair[features], pair["purchase"], treated)

report = build_report(
    test,
    treatment="offer",
    control="No offer",
    outcome="purchase",
    features=features,
    model=models,
    train=train,
)
report.write("with_scikit_uplift.html")
print(report)
