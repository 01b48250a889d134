"""Report on a fitted EconML estimator. Needs `pip install econml`."""

from econml.dr import LinearDRLearner
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression

from report_builder import build_report, demo_campaign

features = ["days_inactive", "past_orders", "basket_value", "member"]
train, test = demo_campaign(rows=6_000, seed=1), demo_campaign(rows=6_000, seed=2)

model = LinearDRLearner(
    model_regression=LinearRegression(), model_propensity=DummyClassifier(), random_state=0
)
model.fit(train["purchase"], train["offer"], X=train[features].astype(float))

report = build_report(
    test,
    treatment="offer",
    control="No offer",
    outcome="purchase",
    features=features,
    model=model,
    train=train,
)
report.write("with_econml.html")
print(report)
