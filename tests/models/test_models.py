"""Fitted models passed as model=: each output is matched to its treatment."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from report_builder import InputError, UsageError, build_report
from report_builder.config.settings import Settings, parse_group
from report_builder.io.execution import LocalReader
from report_builder.io.factory import open_table
from report_builder.io.table import ReadRequest
from report_builder.models.scoring import add_predictions, build_predictor
from report_builder.runtime.progress import NullProgress

OPTIONS = {"treatment": "group", "outcome": "y", "control": "none", "features": ["a", "b"]}
FITTED_COLUMNS = ["b", "a"]  # not the order of features=
# An honest tree splits on half of the rows, which is too few here to find both effects.
CAUSAL_TREE_OPTIONS = {"min_samples_leaf": 30, "min_group_samples": 5, "honesty": False}


def simulate_campaign(groups=("none", "9", "10"), rows=600):
    """The report puts "9" before "10". The libraries sort them as text, in reverse order."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, rows))
    arm = rng.integers(len(groups), size=rows)
    y = (arm == 1) * a - (arm == 2) * 2 * b + rng.normal(0, 0.3, rows)
    frame = pd.DataFrame({"a": a, "b": b, "group": np.array(groups)[arm], "y": y})
    return frame.assign(won=(y > 0).astype(int), treated=(arm > 0).astype(int))


THREE_ARMS, TWO_ARMS = simulate_campaign(), simulate_campaign(("none", "mail"))


def run_scoring(data, model, train=None, **options):
    settings = parse_group(Settings, OPTIONS | options)
    train = None if train is None else open_table(train)
    return add_predictions(
        open_table(data),
        train,
        settings,
        model,
        lambda *read: LocalReader(*read, NullProgress()),
        NullProgress(),
    )


def predict_effects(data, model, **options):
    scoring = run_scoring(data, model, **options)
    request = ReadRequest(tuple(column for _, column in scoring.settings.effect), (), ("group",))
    chunks = [
        chunk
        for partition in scoring.table.iter_partitions(request)
        for chunk in partition.iter_chunks()
    ]
    return {
        name: np.concatenate([chunk.numbers[column] for chunk in chunks])
        for name, column in scoring.settings.effect
    }


def assert_effects(actual, expected):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=1e-9)


def predict_both(frame):
    return {"10": -2 * frame["b"], "9": frame["a"]}


TRUE_EFFECTS = {"9": THREE_ARMS["a"], "10": -2 * THREE_ARMS["b"]}


@pytest.mark.parametrize(
    "model",
    [
        predict_both,
        lambda frame: pd.DataFrame(predict_both(frame)),
        lambda frame: pd.DataFrame(predict_both(frame)).add_prefix("fitted effect: "),
        {10: lambda frame: -2 * frame["b"], 9.0: lambda frame: frame[["a"]]},
    ],
)
def test_function_output_is_matched_by_treatment_name(model):
    assert_effects(predict_effects(THREE_ARMS, model), TRUE_EFFECTS)


@pytest.mark.parametrize(
    ("data", "model", "error", "message"),
    [
        (
            TWO_ARMS,
            LinearRegression().fit(TWO_ARMS[FITTED_COLUMNS], TWO_ARMS["y"]),
            UsageError,
            "predicts the outcome",
        ),
        (TWO_ARMS, LogisticRegression(), UsageError, "predicts the outcome"),
        (TWO_ARMS, LinearRegression, UsageError, "is the class"),
        (TWO_ARMS, "model.pkl", UsageError, "of type str"),
        (TWO_ARMS, lambda frame: frame.to_numpy(), InputError, r"shape \(600, 2\)"),
        (TWO_ARMS, lambda frame: [1.0], InputError, r"shape \(1,\)"),
        (TWO_ARMS, lambda frame: ["mail"] * len(frame), InputError, "non-numeric"),
        (TWO_ARMS, lambda frame: frame["c"], InputError, "KeyError: 'c'"),
        (THREE_ARMS, lambda frame: frame.to_numpy(), InputError, "without names"),
        (THREE_ARMS, lambda frame: pd.DataFrame(frame.to_numpy()), InputError, "without names"),
        (THREE_ARMS, lambda frame: frame, InputError, "columns named 'a' and 'b'"),
        (THREE_ARMS, {"9": predict_both}, InputError, "no model for '10'"),
        (
            THREE_ARMS,
            {"9": predict_both, "11": predict_both},
            InputError,
            "'11', which is not a treatment",
        ),
    ],
)
def test_invalid_model_or_output_raises(data, model, error, message):
    with pytest.raises(error, match=message):
        run_scoring(data, model)


def test_function_receives_copy_with_original_dtypes():
    data = TWO_ARMS.assign(b=pd.Categorical(np.where(TWO_ARMS["b"] > 0, "x", "y")))
    before = data.copy()

    def model(frame):
        assert frame.dtypes.equals(data[["a", "b"]].dtypes)
        frame["a"] = 0.0
        return frame["b"] == "x"

    assert_effects(predict_effects(data, model), {"mail": TWO_ARMS["b"] > 0})
    pd.testing.assert_frame_equal(data, before)


def predict_rejecting_nan(frame):
    if frame.isna().any(axis=None):
        raise ValueError("Input contains NaN")
    return frame["a"]


def test_drop_missing_skips_scoring_dropped_rows():
    data = TWO_ARMS.copy()
    data.loc[3, ["y", "a"]] = np.nan, 1e9

    def model(frame):
        assert frame["a"].max() < 1e9
        return frame["a"]

    assert build_report(data, model=model, drop_missing=True, **OPTIONS).results.n_rows == 599


def test_model_rejecting_missing_values_requires_drop_missing():
    data = TWO_ARMS.assign(b=TWO_ARMS["b"].mask(TWO_ARMS.index < 5))
    with pytest.raises(InputError, match=r"missing values in 'b'.*drop_missing"):
        run_scoring(data, predict_rejecting_nan)
    assert (
        build_report(data, model=predict_rejecting_nan, drop_missing=True, **OPTIONS).results.n_rows
        == 595
    )


def test_effect_column_gets_unique_name_and_keeps_digest():
    scoring = run_scoring(
        TWO_ARMS.assign(**{"Fitted Effect": 0}),
        predict_rejecting_nan,
        train=TWO_ARMS.assign(**{"fitted effect (2)": 0}),
    )
    assert scoring.settings.effect == (("mail", "fitted effect (3)"),)
    assert scoring.table.compute_sha256(["a", "fitted effect (3)"]) == open_table(
        TWO_ARMS
    ).compute_sha256(["a"])


def test_pickled_partition_holds_only_local_predictions(tmp_path):
    data = simulate_campaign(("none", "mail"), rows=40_000)
    for index in range(4):
        data[index * 10_000 :][:10_000].to_parquet(tmp_path / f"partition-{index}.parquet")
    table = run_scoring(tmp_path, predict_rejecting_nan).table
    pickles = [
        pickle.dumps(partition)
        for partition in table.iter_partitions(ReadRequest(("fitted effect", "y")))
    ]
    assert sum(map(len, pickles)) < 1.1 * 8 * len(data)
    chunks = [
        chunk for partition in map(pickle.loads, pickles) for chunk in partition.iter_chunks()
    ]
    np.testing.assert_array_equal(
        np.hstack([chunk.numbers["fitted effect"] for chunk in chunks]), data["a"]
    )


@pytest.mark.parametrize("options", [{"model": predict_rejecting_nan}, {"fit": True}])
def test_dask_frame_matches_pandas_auuc(options):
    frame = pytest.importorskip("dask.dataframe").from_pandas(TWO_ARMS, npartitions=3)
    actual, expected = (
        build_report(data, **options, **OPTIONS).results for data in (frame, TWO_ARMS)
    )
    assert actual.overall.empirical.auuc.value == pytest.approx(
        expected.overall.empirical.auuc.value
    )


def test_predictor_new_file_returns_effects_by_treatment(tmp_path):
    report = build_report(THREE_ARMS, model=predict_both, **OPTIONS)
    assert (report.model, report.results.provenance.model) == (predict_both, "function")
    THREE_ARMS[FITTED_COLUMNS].to_csv(tmp_path / "new.csv", index=False)
    assert_effects(
        build_predictor(predict_both, report.results)(open_table(tmp_path / "new.csv")),
        TRUE_EFFECTS,
    )


def test_scoring_import_loads_no_model_library():
    code = "import sys, report_builder.models.scoring; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"econml", "causalml", "sklift"}.intersection(imported)


class TestEconML:
    @pytest.fixture(autouse=True)
    def _import_library(self):
        self.meta = pytest.importorskip("econml.metalearners")
        self.dml = pytest.importorskip("econml.dml")

    def fit_dml(self, data, treatment, x=None):
        x = data[FITTED_COLUMNS] if x is None else x
        model = self.dml.LinearDML(
            model_y=LinearRegression(),
            model_t=LogisticRegression(),
            discrete_treatment=True,
            random_state=0,
        )
        return model.fit(data["y"], treatment, X=x, inference=None)

    @pytest.mark.parametrize(
        "groups", [("none", "9", "10"), (5, 1, 2), (2.0, 0.0, 1.0), (False, True)]
    )
    def test_treatment_labels_keep_original_type(self, groups):
        data = simulate_campaign(groups)
        model = self.fit_dml(data, data["group"].to_numpy())
        actual = predict_effects(data.astype({"group": str}), model, control=groups[0])
        expected = {
            str(group): model.effect(data[FITTED_COLUMNS], T0=groups[0], T1=group)
            for group in groups[1:]
        }
        assert_effects(actual, expected)

    def test_t_learner_matches_effect_method(self):
        model = self.meta.TLearner(models=LinearRegression())
        model.fit(TWO_ARMS["y"], TWO_ARMS["treated"], X=TWO_ARMS[FITTED_COLUMNS])
        assert_effects(
            predict_effects(TWO_ARMS, model), {"mail": model.effect(TWO_ARMS[FITTED_COLUMNS])}
        )

    def test_array_model_receives_features_in_listed_order(self):
        model = self.fit_dml(TWO_ARMS, TWO_ARMS["treated"], TWO_ARMS[FITTED_COLUMNS].to_numpy())
        data = TWO_ARMS.rename(columns={"b": "x1", "a": "x0"})
        actual = predict_effects(data, model, features=["x1", "x0"])
        assert_effects(actual, {"mail": model.effect(TWO_ARMS[FITTED_COLUMNS])})

    @pytest.mark.parametrize("x", [TWO_ARMS[["a"]], None])
    def test_confounders_are_not_passed_as_features(self, x):
        model = self.dml.LinearDML(model_y=LinearRegression(), model_t=LinearRegression())
        model.fit(TWO_ARMS["y"], TWO_ARMS["treated"], X=x, W=TWO_ARMS[["b"]])
        expected = np.broadcast_to(model.effect(x), len(TWO_ARMS))
        assert_effects(predict_effects(TWO_ARMS, model), {"mail": expected})
        coded = TWO_ARMS.assign(group=2 * TWO_ARMS["treated"])
        assert_effects(predict_effects(coded, {2: model}, control=0), {"2": expected})
        assert_effects(predict_effects(coded, model, control=0), {"2": 2 * expected})  # a dose

    def test_invalid_model_raises(self):
        from econml.policy import DRPolicyTree

        model = self.fit_dml(TWO_ARMS, TWO_ARMS["group"].to_numpy())
        with pytest.raises(UsageError, match="policy learner"):
            run_scoring(TWO_ARMS, DRPolicyTree())
        with pytest.raises(UsageError, match="not fitted"):
            run_scoring(TWO_ARMS, self.dml.LinearDML())
        with pytest.raises(UsageError, match="'b', which features= does not list"):
            run_scoring(TWO_ARMS, model, features=["a"])
        with pytest.raises(InputError, match="no effect for '9' and '10'"):
            run_scoring(THREE_ARMS, model)


class TestCausalML:
    @pytest.fixture(autouse=True)
    def _import_library(self):
        self.meta = pytest.importorskip("causalml.inference.meta")
        self.trees = pytest.importorskip("causalml.inference.tree")

    def fit(self, model, x, outcome="y", **options):
        group, y = THREE_ARMS["group"].to_numpy(), THREE_ARMS[outcome].to_numpy()
        model.fit(X=x, treatment=group, y=y, **options)
        return model

    def assert_swapped(self, actual, output):
        assert_effects(actual, {"9": output[:, 1], "10": output[:, 0]})
        assert all(
            np.corrcoef(actual[name], TRUE_EFFECTS[name])[0, 1] > 0.5 for name in TRUE_EFFECTS
        )

    @pytest.mark.parametrize("letter", ["T", "X", "R", "DR"])
    def test_meta_learner_outputs_are_matched_by_treatment(self, letter):
        model = getattr(self.meta, f"Base{letter}Regressor")(
            LinearRegression(), control_name="none"
        )
        propensities = dict.fromkeys(TRUE_EFFECTS, np.full(len(THREE_ARMS), 0.5))
        self.fit(model, THREE_ARMS[FITTED_COLUMNS], p=None if letter == "X" else propensities)
        self.assert_swapped(
            predict_effects(THREE_ARMS, model), model.predict(THREE_ARMS[FITTED_COLUMNS])
        )

    def test_s_learner_receives_features_by_name(self):
        model = self.meta.BaseSRegressor(LinearRegression(), control_name="none")
        output = self.fit(model, THREE_ARMS[FITTED_COLUMNS]).predict(THREE_ARMS[FITTED_COLUMNS])
        assert_effects(predict_effects(THREE_ARMS, model), {"9": output[:, 1], "10": output[:, 0]})

    def test_x_learner_receives_declared_propensities(self):
        from sklearn.tree import DecisionTreeRegressor

        propensity = np.linspace(0.2, 0.4, len(THREE_ARMS))
        pairwise = {"9": propensity / 0.7, "10": 0.3 / (1 - propensity)}
        model = self.meta.BaseXRegressor(DecisionTreeRegressor(max_depth=3), control_name="none")
        self.fit(model, THREE_ARMS[FITTED_COLUMNS], p=pairwise)
        actual = predict_effects(
            THREE_ARMS.assign(e=propensity), model, propensity=["9=e", "10=0.3"]
        )
        self.assert_swapped(actual, model.predict(THREE_ARMS[FITTED_COLUMNS], p=pairwise))
        halves = dict.fromkeys(TRUE_EFFECTS, np.full(len(THREE_ARMS), 0.5))
        actual = predict_effects(THREE_ARMS, model, propensity=1 / 3)
        self.assert_swapped(actual, model.predict(THREE_ARMS[FITTED_COLUMNS], p=halves))
        with pytest.raises(InputError, match="propensity="):
            run_scoring(THREE_ARMS, model)

    @pytest.mark.parametrize(
        ("name", "outcome", "options"),
        [
            ("UpliftTreeClassifier", "won", {"min_samples_leaf": 30}),
            ("UpliftRandomForestClassifier", "won", {"min_samples_leaf": 30, "n_jobs": 1}),
            ("CausalTreeRegressor", "y", CAUSAL_TREE_OPTIONS),
            ("CausalRandomForestRegressor", "y", CAUSAL_TREE_OPTIONS | {"n_estimators": 5}),
        ],
    )
    def test_tree_outputs_are_matched_by_treatment(self, name, outcome, options):
        data = THREE_ARMS.replace({"none": "0"})  # the causal forest takes only digits as labels
        x = data[["a", "b"]].to_numpy()
        model = getattr(self.trees, name)(control_name="0", random_state=0, **options)
        with pytest.raises(UsageError, match="not fitted"):
            run_scoring(data, model, control=0)
        model.fit(X=x, treatment=data["group"].to_numpy(), y=data[outcome].to_numpy())
        output = model.predict(x)
        if name == "UpliftTreeClassifier":
            output = output[:, 1:] - output[:, :1]
        self.assert_swapped(predict_effects(data, model, control=0), output)

    def test_different_control_raises_input_error(self):
        model = self.fit(
            self.meta.BaseTRegressor(LinearRegression(), control_name="9"),
            THREE_ARMS[FITTED_COLUMNS],
        )
        with pytest.raises(InputError, match="is '9', but the report's is 'none'"):
            run_scoring(THREE_ARMS, model)


class TestScikitUplift:
    @pytest.fixture(autouse=True)
    def _import_library(self):
        self.models = pytest.importorskip("sklift.models")

    @pytest.mark.parametrize(
        "make",
        [
            lambda models: models.SoloModel(LogisticRegression(), "treatment_interaction"),
            lambda models: models.ClassTransformation(LogisticRegression()),
            lambda models: models.TwoModels(
                LogisticRegression(), LogisticRegression(), "ddr_control"
            ),
        ],
    )
    def test_model_matches_predict_method(self, make):
        model = make(self.models)
        with pytest.raises(UsageError, match="not fitted"):
            run_scoring(TWO_ARMS, model)
        model.fit(TWO_ARMS[FITTED_COLUMNS], TWO_ARMS["won"], TWO_ARMS["treated"])
        assert_effects(
            predict_effects(TWO_ARMS, model), {"mail": model.predict(TWO_ARMS[FITTED_COLUMNS])}
        )
        with pytest.raises(InputError, match=r"model=\{treatment: model"):
            run_scoring(THREE_ARMS, model)
        with pytest.raises(InputError, match="is '0', but the report's is '1'"):
            run_scoring(TWO_ARMS, model, treatment="treated", control=1)

    def test_pipeline_applies_transformers(self):
        model = make_pipeline(
            StandardScaler(), self.models.ClassTransformation(LogisticRegression())
        )
        model.fit(
            TWO_ARMS[FITTED_COLUMNS],
            TWO_ARMS["won"],
            classtransformation__treatment=TWO_ARMS["treated"],
        )
        expected = model[1].predict(model[0].transform(TWO_ARMS[FITTED_COLUMNS]))
        assert_effects(predict_effects(TWO_ARMS, model), {"mail": expected})
