"""Tune a model by its AUUC in cross-validation, and report on the best one with held-out rows."""

import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeRegressor

from report_builder import build_report, demo_campaign, uplift_scorer


class TLearner(BaseEstimator):
    """A T-learner: the predicted outcome with treatment minus that without."""

    def __init__(self, learner):
        self.learner = learner

    def fit(self, x, y, treatment):
        self.treated_ = clone(self.learner).fit(x[treatment], y[treatment])
        self.control_ = clone(self.learner).fit(x[~treatment], y[~treatment])
        return self

    def predict(self, x):
        return self.treated_.predict(x) - self.control_.predict(x)


rows = demo_campaign().query("offer != 'Reminder'")
train, test = train_test_split(rows, test_size=0.5, random_state=0)
features = ["days_inactive", "past_orders"]

with sklearn.config_context(enable_metadata_routing=True):
    model = TLearner(DecisionTreeRegressor(random_state=0)).set_fit_request(treatment=True)
    search = GridSearchCV(model, {"learner__min_samples_leaf": [5, 50, 500]}, scoring=uplift_scorer)
    search.fit(train[features], train.purchase, treatment=train.offer == "Discount")

report = build_report(
    test,
    treatment="offer",
    control="No offer",
    outcome="purchase",
    features=features,
    effect=search.predict(test[features]),
    rival={"last year's model": test.discount_uplift},
)
report.write("tune_then_report.html")
print(search.best_params_, report.metrics)
