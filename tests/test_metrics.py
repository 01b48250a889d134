"""Metrics from arrays, and the scorer for scikit-learn."""

import math
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from experiments import ROLES, TWO_TREATMENT_EFFECTS, make_experiment, make_two_treatment_experiment
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from report_builder import InputError, UsageError, build_report, uplift_metrics, uplift_scorer

pytestmark = pytest.mark.quick
DATA = make_experiment(3_000, confounding=0.3).assign(
    count=lambda rows: rows.index % 4, team=lambda rows: rows.index // 5
)
SHAPES = {
    "numbers": DATA,
    "classes and ties": DATA.assign(y=DATA.y > 1, score=DATA.score.round(1) / 4),
    "mostly zeros": DATA.assign(y=np.exp(DATA.y) * (DATA.y > 2.5)),
}
OPTIONS = [
    {},
    {"propensity": "chance"},
    {"propensity": 0.5},
    {"weight": "count"},
    {"cluster": "team"},
    {"lower_is_better": True, "level": 0.2},
    {"propensity": "chance", "weight": "count", "cluster": "team"},
]


def compute_metrics(data, **options):
    arguments = {
        name: data[value] if isinstance(value, str) else value for name, value in options.items()
    }
    return uplift_metrics(data.y, data.w, data.score, **arguments)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_metrics_match_report(shape, options):
    reported = build_report(SHAPES[shape], **ROLES, **options).metrics
    assert compute_metrics(SHAPES[shape], **options) == pytest.approx(reported, rel=1e-9)


def test_metrics_pooled_slices_match_exact_within_tolerance(monkeypatch):
    data = make_experiment(400_000)
    pooled = compute_metrics(data)
    monkeypatch.setattr("report_builder.metrics.uplift.MAX_EXACT_ROWS", len(data))
    exact = compute_metrics(data)
    for name in ("ate", "auuc", "qini", "net_uplift", "autoc"):
        assert pooled[name] == pytest.approx(exact[name], abs=exact[f"{name}_se"] / 20)
        assert pooled[f"{name}_se"] == pytest.approx(exact[f"{name}_se"], rel=0.02)


def test_metrics_group_encodings_give_equal_results():
    expected = compute_metrics(DATA)
    assert compute_metrics(DATA.assign(w=DATA.w == 1)) == expected
    assert compute_metrics(DATA.assign(w=np.where(DATA.w, "mail", "control"))) == expected
    assert uplift_metrics(list(DATA.y), DATA.w + 1, DATA[["score"]], control=1) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"effect": DATA.score[1:]}, "effect has the shape"),
        ({"outcome": DATA.y.mask(DATA.index == 7)}, "outcome is missing or infinite at position 7"),
        ({"outcome": DATA.kind}, "must hold numbers"),
        ({"treatment": DATA.index % 3}, "one other group"),
        ({"treatment": DATA.index < 5}, "fewer than 10"),
        ({"propensity": DATA.w}, "between 0 and 1"),
        ({"weight": DATA.a}, "below zero"),
        ({"weight": np.full(len(DATA), 1e13)}, "above 1e"),
        ({"propensity": 0}, "between 0 and 1"),
        ({"propensity": 1}, "between 0 and 1"),
        ({"cluster": DATA.w}, "at least 4 clusters"),
    ],
)
def test_metrics_invalid_arrays_raise_input_error(change, message):
    with pytest.raises(InputError, match=message):
        uplift_metrics(**({"outcome": DATA.y, "treatment": DATA.w, "effect": DATA.score} | change))


@pytest.mark.parametrize("level", [0, 1, math.nan, "half"])
def test_metrics_invalid_level_raises_usage_error(level):
    with pytest.raises(UsageError, match="level must be a fraction"):
        uplift_metrics(DATA.y, DATA.w, DATA.score, level=level)


def test_metrics_import_loads_no_heavy_module():
    script = (
        "import sys; from report_builder import uplift_metrics, uplift_scorer\n"
        "uplift_metrics(range(40), [0, 1] * 20, range(40)); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in loaded
    assert not {"pandas", "pyarrow", "sklearn", "altair", "jinja2", "scipy.stats"} & set(loaded)


def test_report_metrics_have_fixed_keys_and_treatment_prefixes():
    unscored = build_report(DATA, treatment="w", outcome="y").metrics
    assert list(unscored) == list(compute_metrics(DATA)) and math.isnan(unscored["auuc"])
    report = build_report(make_two_treatment_experiment(), **(ROLES | TWO_TREATMENT_EFFECTS))
    assert report.metrics["B/auuc"] == report.results.treatments[1].headline.auuc.value


class ColumnModel(BaseEstimator):
    def __init__(self, column="a"):
        self.column = column

    def fit(self, features, outcome):
        return self

    def predict(self, features):
        return features[self.column]


def test_scorer_metadata_routing_passes_treatment():
    folds, metadata = KFold(3), {"treatment": DATA.w, "propensity": DATA.chance}
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            ColumnModel(), DATA, DATA.y, cv=folds, scoring=uplift_scorer, params=metadata
        )
        scoring = uplift_scorer("autoc")
        search = GridSearchCV(
            ColumnModel(), {"column": ["b", "a"]}, scoring=scoring, cv=folds, n_jobs=2
        )
        search.fit(DATA, DATA.y, **metadata)
    expected = [
        compute_metrics(DATA.iloc[rows], propensity="chance") for _, rows in folds.split(DATA)
    ]
    assert scores.tolist() == pytest.approx([metrics["auuc"] for metrics in expected])
    assert search.best_params_ == {"column": "a"}
    assert search.best_score_ == pytest.approx(np.mean([metrics["autoc"] for metrics in expected]))


def test_scorer_without_treatment_raises_usage_error():
    with pytest.raises(UsageError, match="enable_metadata_routing"):
        cross_val_score(ColumnModel(), DATA, DATA.y, scoring=uplift_scorer, error_score="raise")
