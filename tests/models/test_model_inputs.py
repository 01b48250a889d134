"""A model receives the names, order and types that it was fitted on; its output is aligned."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from test_models import (
    FITTED_COLUMNS,
    OPTIONS,
    THREE_ARMS,
    TWO_ARMS,
    assert_effects,
    predict_effects,
    run_scoring,
    simulate_campaign,
)

from report_builder import InputError, UsageError, build_report

catboost = pytest.importorskip("catboost")
lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")
sklift = pytest.importorskip("sklift.models")
meta = pytest.importorskip("causalml.inference.meta")
dml = pytest.importorskip("econml.dml")


def make_catboost(**options):
    return catboost.CatBoostRegressor(
        10, silent=True, allow_writing_files=False, thread_count=1, **options
    )


def make_lightgbm():
    return lightgbm.LGBMRegressor(n_estimators=10, verbose=-1, n_jobs=1, min_data_per_group=5)


def make_xgboost():
    return xgboost.XGBRegressor(n_estimators=10, n_jobs=1, enable_categorical=True)


class Doubler(TransformerMixin, BaseEstimator):
    """A step that records neither the names nor the number of its input columns."""

    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return 2 * x


LEARNERS = {
    "CatBoost": make_catboost,
    "LightGBM": make_lightgbm,
    "XGBoost": make_xgboost,
    "scaled": lambda: make_pipeline(StandardScaler(), make_catboost()),
    "custom step": lambda: make_pipeline(Doubler(), "passthrough", make_catboost()),
    "searched": lambda: GridSearchCV(make_catboost(), {"depth": [2]}, cv=2),
}


def fit_two_models(make, x, data=TWO_ARMS, **options):
    return sklift.TwoModels(make(), make(), **options).fit(x, data.y, data.treated)


def fit_t_learner(make, x, data=TWO_ARMS):
    model = meta.BaseTRegressor(make(), control_name="none")
    return model.fit(X=x, treatment=data.group.to_numpy(), y=data.y.to_numpy())


def fit_linear_dml(y, t, x, **options):
    model_y = LogisticRegression() if options.get("discrete_outcome") else LinearRegression()
    model_t = LogisticRegression() if options.get("discrete_treatment") else LinearRegression()
    model = dml.LinearDML(model_y=model_y, model_t=model_t, random_state=0, **options)
    return model.fit(y, t, X=x)


def assert_predictions(data, model, expected, by_position=False, **options):
    assert_effects(predict_effects(data, model, **options), {"mail": np.ravel(expected)})
    actual = [finding.id for finding in run_scoring(data, model, **options).findings]
    assert actual == ["features_by_position"] * by_position


class TestNames:
    @pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
    @pytest.mark.parametrize("fit", [fit_two_models, fit_t_learner])
    def test_recorded_names_determine_column_order(self, learner, fit):
        model = fit(learner, TWO_ARMS[FITTED_COLUMNS])
        assert_predictions(
            TWO_ARMS, model, model.predict(TWO_ARMS[FITTED_COLUMNS]), features=["won", "a", "b"]
        )

    @pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
    def test_array_model_receives_features_by_position(self, learner):
        model = fit_two_models(learner, x := TWO_ARMS[FITTED_COLUMNS].to_numpy())
        assert_predictions(
            TWO_ARMS, model, model.predict(x), by_position=True, features=FITTED_COLUMNS
        )

    @pytest.mark.parametrize("method", ["dummy", "treatment_interaction", "ddr_treatment"])
    @pytest.mark.parametrize("is_array", [False, True])
    def test_appended_columns_are_not_features(self, method, is_array):
        data = TWO_ARMS.rename(columns={"b": "_w"})
        x = data[["_w", "a"]].to_numpy() if is_array else data[["_w", "a"]]
        if method == "ddr_treatment":
            model = fit_two_models(make_catboost, x, method=method)
        else:
            model = sklift.SoloModel(make_catboost(), method).fit(x, TWO_ARMS.y, TWO_ARMS.treated)
        features = ["_w", "a"] if is_array else ["a", "_w"]
        assert_predictions(data, model, model.predict(x), is_array, features=features)

    def test_positional_finding_keeps_data_status_good(self):
        model = fit_t_learner(LinearRegression, TWO_ARMS[FITTED_COLUMNS].to_numpy())
        results = build_report(TWO_ARMS, model=model, **OPTIONS).results
        (actual,) = (
            finding for finding in results.findings if finding.id == "features_by_position"
        )
        assert "by position, in the order 'a' and 'b'" in actual.message
        assert results.summary[2].status == "good"

    def test_single_feature_has_no_positional_finding(self):
        model = fit_t_learner(LinearRegression, x := TWO_ARMS[["a"]].to_numpy())
        assert_predictions(TWO_ARMS, model, model.predict(x), features=["a"])

    @pytest.mark.parametrize("letter", ["S", "T", "X", "R", "DR"])
    @pytest.mark.parametrize("is_array", [False, True])
    def test_template_names_from_earlier_fit_are_ignored(self, letter, is_array):
        used = LinearRegression().fit(TWO_ARMS[["a", "b"]], TWO_ARMS.y)
        model = getattr(meta, f"Base{letter}Regressor")(used, control_name="none")
        x, p = (
            TWO_ARMS[FITTED_COLUMNS].to_numpy() if is_array else TWO_ARMS[FITTED_COLUMNS],
            np.full(len(TWO_ARMS), 0.5),
        )
        model.fit(X=x, treatment=TWO_ARMS.group.to_numpy(), y=TWO_ARMS.y.to_numpy(), p=p)
        options = {"features": FITTED_COLUMNS if is_array else ["a", "b"], "propensity": 0.5}
        assert_predictions(TWO_ARMS, model, model.predict(x, p=p), is_array, **options)

    def test_econml_default_names_in_other_order_raise(self):
        data = TWO_ARMS.rename(columns={"a": "X0", "b": "X1"})
        model = fit_linear_dml(TWO_ARMS.y, TWO_ARMS.treated, TWO_ARMS[FITTED_COLUMNS].to_numpy())
        with pytest.raises(UsageError, match="default names for the columns of an array"):
            run_scoring(data, model, features=["X1", "X0"])
        model = fit_linear_dml(TWO_ARMS.y, TWO_ARMS.treated, x := data[["X0", "X1"]])
        assert_predictions(
            data, model, model.effect(x), by_position=True, features=["won", "X1", "X0"]
        )

    def test_names_resembling_defaults_are_matched_by_name(self):
        data = TWO_ARMS.rename(columns={"a": "X1", "b": "X2"})
        model = fit_linear_dml(TWO_ARMS.y, TWO_ARMS.treated, x := data[["X2", "X1"]])
        assert_predictions(data, model, model.effect(x), features=["X1", "X2"])
        assert_predictions(
            data.rename(columns=str.lower), model, model.effect(x), features=["x1", "x2"]
        )
        with pytest.raises(UsageError, match="'X2' and 'X1', which features= does not list"):
            run_scoring(TWO_ARMS, model)

    def test_ensemble_members_receive_separate_features(self):
        from econml.score import EnsembleCateEstimator

        columns = [FITTED_COLUMNS, ["a"]]
        members = [
            fit_linear_dml(
                THREE_ARMS.y, THREE_ARMS.group, THREE_ARMS[member_columns], discrete_treatment=True
            )
            for member_columns in columns
        ]
        model = EnsembleCateEstimator(cate_models=members, weights=np.array([3.0, 1.0]))
        expected = {
            name: 0.75 * members[0].effect(THREE_ARMS[FITTED_COLUMNS], T0="none", T1=name)
            + 0.25 * members[1].effect(THREE_ARMS[["a"]], T0="none", T1=name)
            for name in ("9", "10")
        }
        assert_effects(predict_effects(THREE_ARMS, model), expected)

    def test_federation_uses_member_names(self):
        from econml.federated_learning import FederatedEstimator

        def fit_member(rows, columns):
            return fit_linear_dml(rows.y, rows.treated, rows[columns], enable_federation=True)

        model = FederatedEstimator(
            [fit_member(TWO_ARMS[:300], FITTED_COLUMNS), fit_member(TWO_ARMS[300:], FITTED_COLUMNS)]
        )
        assert_predictions(TWO_ARMS, model, model.effect(TWO_ARMS[FITTED_COLUMNS]))
        with pytest.raises(InputError, match="different orders"):
            run_scoring(
                TWO_ARMS,
                FederatedEstimator(
                    [fit_member(TWO_ARMS, FITTED_COLUMNS), fit_member(TWO_ARMS, ["a", "b"])]
                ),
            )


def make_encoding_pipeline():
    encoder = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer((encoder, ["k"]), remainder="passthrough")
    return make_pipeline(columns, LinearRegression())


class TestTypes:
    """`k` determines the effect, and its categories sort differently as numbers and as text."""

    CODES = np.random.default_rng(1).integers(3, size=len(TWO_ARMS))
    DATA = TWO_ARMS.assign(y=TWO_ARMS.y + 3 * TWO_ARMS.treated * (CODES == 1))

    def store_data(self, data, storage, directory):
        if storage == "frame":
            return data
        if storage == "csv":
            data.to_csv(directory / "rows.csv", index=False)
            return directory / "rows.csv"
        for value, rows in data.groupby("k", observed=True):
            (directory / f"k={value}").mkdir()
            rows.drop(columns="k").to_parquet(directory / f"k={value}/0.parquet", index=False)
        return directory

    def assert_as_fitted(self, make, fitted, stored, storage, directory):
        x = self.DATA.assign(k=fitted)[["k", "a"]]
        model = fit_two_models(make, x, self.DATA)
        source = self.store_data(self.DATA.assign(k=stored), storage, directory)
        actual = predict_effects(source, model, features=["a", "k"])["mail"]
        np.testing.assert_allclose(np.sort(actual), np.sort(model.predict(x)), atol=1e-6)

    @pytest.mark.parametrize("storage", ["frame", "csv", "partitions"])
    @pytest.mark.parametrize("levels", [[20, 3, 100], ["20", "003", "100"], ["z", "y", "x"]])
    @pytest.mark.parametrize(
        "make",
        [
            make_lightgbm,
            make_xgboost,
            make_encoding_pipeline,
            lambda: HistGradientBoostingRegressor(max_iter=5),
        ],
    )
    def test_categorical_column_is_restored(self, make, levels, storage, tmp_path):
        fitted = pd.Categorical.from_codes(self.CODES, levels)
        self.assert_as_fitted(make, fitted, np.asarray(fitted), storage, tmp_path)

    @pytest.mark.parametrize("storage", ["frame", "partitions"])
    @pytest.mark.parametrize("make", [make_lightgbm, make_xgboost, LinearRegression])
    def test_numeric_column_from_categorical_is_restored(self, make, storage, tmp_path):
        fitted = np.array([20, 3, 100])[self.CODES]
        self.assert_as_fitted(make, fitted, pd.Categorical(fitted), storage, tmp_path)

    @pytest.mark.parametrize("storage", ["csv", "partitions"])
    @pytest.mark.parametrize("levels", [[20, 3, 100], ["z", "y", "x"]])
    def test_catboost_cat_features_are_restored(self, levels, storage, tmp_path):
        fitted = np.array(levels)[self.CODES]
        self.assert_as_fitted(
            lambda: make_catboost(cat_features=["k"]), fitted, fitted, storage, tmp_path
        )

    def test_lightgbm_categorical_dtype_used_as_number_matches(self):
        x = pd.DataFrame({"k": pd.Categorical(self.CODES * 7), "a": self.CODES[::-1]})
        model = sklift.SoloModel(make_lightgbm())
        model.fit(x, self.DATA.y, TWO_ARMS.treated, {"categorical_feature": ["a"]})
        assert_predictions(self.DATA.assign(**x), model, model.predict(x), features=["a", "k"])

    @pytest.mark.parametrize("make", [make_lightgbm, make_xgboost])
    def test_booster_different_categorical_column_is_cast(self, make):
        x = pd.DataFrame({"k": pd.Categorical(self.CODES + 7), "a": self.CODES[::-1]})
        model = fit_two_models(make, x, self.DATA)
        data = self.DATA.assign(k=self.CODES + 7, a=pd.Categorical(x.a))
        assert_predictions(data, model, model.predict(x), features=["a", "k"])

    def test_custom_step_receives_unchanged_columns(self):
        class Binner(Doubler):
            def transform(self, x):
                return x.assign(a=pd.cut(x.a, [-9, 0, 9], labels=["low", "high"]))

        inside = fit_two_models(
            lambda: make_pipeline(Binner(), make_lightgbm()), x := TWO_ARMS[FITTED_COLUMNS]
        )
        assert_predictions(TWO_ARMS, inside, inside.predict(x))
        outside = make_pipeline(Binner(), sklift.SoloModel(make_lightgbm()))
        outside.fit(x, TWO_ARMS.y, solomodel__treatment=TWO_ARMS.treated)
        assert_predictions(TWO_ARMS, outside, outside[1].predict(outside[0].transform(x)))

    def test_array_model_receives_values_not_codes(self):
        x = np.column_stack([np.array([20, 3, 100])[self.CODES], TWO_ARMS.a])
        model, data = (
            fit_two_models(make_lightgbm, x, self.DATA),
            self.DATA.assign(k=pd.Categorical(x[:, 0])),
        )
        assert_predictions(data, model, model.predict(x), by_position=True, features=["k", "a"])

    @pytest.mark.parametrize("storage", ["csv", "partitions"])
    @pytest.mark.parametrize("levels", [[20, -3, 100], [0.5, 2.0, 1.25], [True, False, True]])
    def test_function_receives_stored_dtypes(self, levels, storage, tmp_path):
        data = self.DATA.assign(k=np.array(levels)[self.CODES])

        def model(rows):
            assert rows.dtypes.equals(data[["k", "a"]].dtypes)
            return rows.k

        actual = predict_effects(
            self.store_data(data, storage, tmp_path), model, features=["k", "a"]
        )
        assert sorted(actual["mail"]) == sorted(data.k)


class TestClasses:
    @pytest.mark.parametrize(
        ("good", "bad", "positive_class", "scale"),
        [
            ("bought", "none", "bought", 1),
            ("bought", "none", "none", -1),
            ("won", "lost", "WON", 1),
            ("Yes", "no", None, 1),
            ("yes", "no", "no", -1),
            (1, 0, 0, -1),
            (True, False, False, -1),
            (1, 2, 1, 1),
            (5, -5, None, 10),
        ],
    )
    def test_class_effect_is_scaled_to_report_outcome(self, good, bad, positive_class, scale):
        data, x = TWO_ARMS.assign(y=np.where(TWO_ARMS.won, good, bad)), TWO_ARMS[FITTED_COLUMNS]
        fits = [
            lambda y: fit_linear_dml(y, TWO_ARMS.treated, x, discrete_outcome=True),
            lambda y: fit_two_models(LogisticRegression, x, TWO_ARMS.assign(y=y)),
            lambda y: meta.BaseTClassifier(LogisticRegression(), control_name=0).fit(
                X=x, treatment=TWO_ARMS.treated, y=y
            ),
        ]
        for fit in fits:
            actual = predict_effects(data, fit(data.y), positive_class=positive_class)["mail"]
            on_good = predict_effects(TWO_ARMS.assign(y=TWO_ARMS.won), fit(TWO_ARMS.won))["mail"]
            np.testing.assert_allclose(actual, scale * on_good, atol=0.03 * abs(scale))

    @pytest.mark.parametrize("labels", [("bought", "none"), ("no", "yes")])
    def test_positive_class_indicator_model_is_not_rescaled(self, labels):
        model = fit_linear_dml(
            TWO_ARMS.won, TWO_ARMS.treated, TWO_ARMS[FITTED_COLUMNS], discrete_outcome=True
        )
        data = TWO_ARMS.assign(y=np.where(TWO_ARMS.won, *labels))
        assert_predictions(
            data, model, model.effect(TWO_ARMS[FITTED_COLUMNS]), positive_class=labels[0]
        )

    @pytest.mark.parametrize("positive_class", [None, 1])
    def test_mismatched_classes_raise_input_error(self, positive_class):
        y = np.where(TWO_ARMS.won, "bought", "none")
        model = fit_linear_dml(y, TWO_ARMS.treated, TWO_ARMS[FITTED_COLUMNS], discrete_outcome=True)
        with pytest.raises(InputError, match="classes 'bought' and 'none'"):
            run_scoring(TWO_ARMS, model, outcome="won", positive_class=positive_class)


class TestTreatmentColumns:
    @pytest.mark.parametrize(
        "columns", [["9", "10"], ["10", "9"], ["9", "none"], ["group_10", "group_9"]]
    )
    def test_dummy_columns_are_matched_to_treatments(self, columns):
        dummies = pd.get_dummies(THREE_ARMS.group, dtype=float)
        dummies = dummies.join(dummies.add_prefix("group_"))[columns]
        actual = predict_effects(
            THREE_ARMS, fit_linear_dml(THREE_ARMS.y, dummies, THREE_ARMS[FITTED_COLUMNS])
        )
        assert np.abs(actual["9"] - THREE_ARMS.a).mean() < 0.2
        assert np.abs(actual["10"] + 2 * THREE_ARMS.b).mean() < 0.2

    @pytest.mark.parametrize("is_discrete", [False, True])
    @pytest.mark.parametrize("column", ["group_none", "group_mail"])
    def test_single_dummy_of_either_group_gives_same_effect(self, column, is_discrete):
        dummy = pd.get_dummies(TWO_ARMS[["group"]], dtype=int)[[column]]
        model = fit_linear_dml(
            TWO_ARMS.y, dummy, TWO_ARMS[FITTED_COLUMNS], discrete_treatment=is_discrete
        )
        assert np.abs(predict_effects(TWO_ARMS, model)["mail"] - TWO_ARMS.a).mean() < 0.1

    @pytest.mark.parametrize("name", [None, "mail_vs_none", "not_none"])
    def test_indicator_name_containing_control_is_not_reversed(self, name):
        model = fit_linear_dml(
            TWO_ARMS.y, pd.Series(TWO_ARMS.treated.to_numpy(), name=name), TWO_ARMS[FITTED_COLUMNS]
        )
        assert_predictions(TWO_ARMS, model, model.effect(TWO_ARMS[FITTED_COLUMNS]))

    def test_unnamed_dummies_raise_input_error(self):
        data = simulate_campaign((0, 1, 2))
        dummies = pd.get_dummies(data.group, dtype=float, drop_first=True).to_numpy()
        for unnamed in (dummies, pd.DataFrame(dummies).rename(columns=str)):
            with pytest.raises(InputError, match="treatment columns"):
                run_scoring(data, fit_linear_dml(data.y, unnamed, data[FITTED_COLUMNS]), control=0)

    def test_grf_forest_requires_single_fitted_treatment(self):
        from econml.grf import CausalForest, RegressionForest

        x, forest = TWO_ARMS[FITTED_COLUMNS], CausalForest(8, n_jobs=1, random_state=0)
        with pytest.raises(UsageError, match="not fitted"):
            run_scoring(TWO_ARMS, forest)
        forest.fit(x, TWO_ARMS.treated, TWO_ARMS.y)
        assert_predictions(
            TWO_ARMS, forest, forest.predict(x), by_position=True, features=FITTED_COLUMNS
        )
        with pytest.raises(InputError, match="2 treatment columns"):
            run_scoring(
                THREE_ARMS,
                forest.fit(x, pd.get_dummies(THREE_ARMS.group)[["9", "10"]] * 1, THREE_ARMS.y),
            )
        with pytest.raises(UsageError, match="predicts the outcome"):
            run_scoring(TWO_ARMS, RegressionForest(8).fit(x, TWO_ARMS.y))


def sort_in_place(rows):
    rows.sort_values("b", inplace=True)
    return rows.a


SHUFFLED = np.random.default_rng(2).permutation(len(TWO_ARMS))


@pytest.mark.parametrize(
    "index",
    [
        TWO_ARMS.index,
        SHUFFLED,
        SHUFFLED + 50,
        SHUFFLED % 7,
        SHUFFLED.astype(str),
        pd.MultiIndex.from_arrays([SHUFFLED % 7, SHUFFLED // 7]),
    ],
    ids=["plain", "shuffled", "shifted", "repeated", "text", "levels"],
)
@pytest.mark.parametrize(
    "model",
    [
        lambda rows: rows.a.sort_values(),
        lambda rows: rows.a.sort_index(),
        lambda rows: rows.sort_values("b")[["a"]],
        lambda rows: {"mail": rows.a[::-1]},
        lambda rows: rows.groupby(rows.b > 0).a.apply(lambda part: part),
        lambda rows: pd.Series(rows.a.to_numpy()),
        lambda rows: rows.set_index("b").a,
        sort_in_place,
    ],
)
def test_function_output_is_aligned_by_index(index, model):
    assert_effects(predict_effects(TWO_ARMS.set_axis(index), model), {"mail": TWO_ARMS.a})


def test_function_series_are_aligned_per_treatment():
    def model(rows):
        return {"9": rows.a.sort_values(), "10": rows.b.sort_values()}

    assert_effects(predict_effects(THREE_ARMS, model), {"9": THREE_ARMS.a, "10": THREE_ARMS.b})


def test_function_receives_original_index():
    data = TWO_ARMS.sample(frac=1, random_state=0)
    for model in (
        lambda rows: TWO_ARMS.y[rows.index],
        lambda rows: TWO_ARMS.y[rows.index].sort_index(),
    ):
        assert_effects(predict_effects(data, model), {"mail": data.y})
