"""Property tests: changes to the input that must leave the estimates alone, or mirror them."""

import operator
from dataclasses import fields, is_dataclass, replace
from functools import partial, reduce
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest
from experiments import FEATURES, ROLES, make_experiment
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from report_builder import build_report, load_report
from report_builder.inference.moments import Moments

# Shrinking would run hundreds of builds, and a smaller seed is no easier to debug.
BUILD_SETTINGS = settings(max_examples=8, phases=[Phase.generate])
ROW_COUNT = 600
# Up to 100,000 rows are aggregated as one batch, however the input is partitioned.
STREAMED_ROW_COUNT = 110_000
SEEDS = st.integers(0, 2**32 - 1)
NAMES = st.text("abcxyzéßж名_", min_size=3, max_size=8)


@st.composite
def draw_experiment(draw, extra_options, row_count=ROW_COUNT):
    """Return a randomized experiment, and its options with any subset of `extra_options`."""
    rng = np.random.default_rng(draw(SEEDS))
    data = make_experiment(row_count, rng.integers(2**32), draw(st.sampled_from([0.3, 0.5, 0.7])))
    data["weight"] = rng.uniform(0.5, 3, row_count)
    data["household"] = rng.integers(0, row_count // 4, row_count)
    if draw(st.booleans()):
        data["y"] = (data.y > 0) * 1
    if draw(st.booleans()):
        data["score"] = data.score.round(draw(st.integers(0, 1)))  # ties
    return data, ROLES | {
        name: value for name, value in extra_options.items() if draw(st.booleans())
    }


DESIGN_OPTIONS = {"weight": "weight", "cluster": "household"}
ALL_OPTIONS = DESIGN_OPTIONS | {"features": FEATURES, "propensity": "chance", "value": 5}


def collect_numbers(value, path=""):
    """Return every number in the nested dataclasses and tuples of `value`, by its path."""
    if is_dataclass(value):
        children = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, tuple | list):
        children = dict(enumerate(value))
    else:
        return {path: value} if isinstance(value, int | float) else {}
    numbers = {}
    for key, child in children.items():
        numbers |= collect_numbers(child, f"{path}.{key}")
    return numbers


def assert_same_numbers(actual, expected):
    expected_numbers = collect_numbers(expected)
    assert expected_numbers
    assert collect_numbers(actual) == pytest.approx(expected_numbers, rel=1e-6, abs=1e-9)


def apply_weights(columns, weights):
    return columns if weights is None else [column * weights for column in columns]


@pytest.mark.parametrize("has_weights", [False, True])
@pytest.mark.parametrize("has_clusters", [False, True])
@pytest.mark.parametrize("has_psi_a", [False, True])
@given(seed=SEEDS, boundaries=st.lists(st.integers(0, ROW_COUNT), min_size=1, max_size=6))
def test_moments_any_batching_equals_single_batch(
    has_weights, has_clusters, has_psi_a, seed, boundaries
):
    rng, bin_count, cluster_count = np.random.default_rng(seed), 3, 25
    cells = rng.integers(0, 2 * bin_count, ROW_COUNT)
    cluster_indices = rng.integers(0, cluster_count, ROW_COUNT)
    psi_b = rng.normal(1, 2, ROW_COUNT)
    psi_a, weights = -rng.uniform(0.5, 2, ROW_COUNT), rng.uniform(0.5, 3, ROW_COUNT)

    def aggregate(indices):
        columns = [1.0, psi_b[indices], -psi_a[indices]][: 3 if has_psi_a else 2]
        score = SimpleNamespace(get_columns=partial(apply_weights, columns))
        clusters = (
            SimpleNamespace(index=cluster_indices[indices], count=cluster_count)
            if has_clusters
            else None
        )
        batch_weights = weights[indices] if has_weights else None
        moments = Moments.from_score(cells[indices], score, bin_count, clusters, batch_weights)
        return moments.with_nonzero_counts(cells[indices], psi_b[indices] > 0)

    # Repeated boundaries give empty batches.
    batches = np.split(rng.permutation(ROW_COUNT), sorted(boundaries))
    merged, expected = reduce(operator.add, map(aggregate, batches)), aggregate(slice(None))
    for field in fields(Moments):
        assert getattr(merged, field.name) == pytest.approx(getattr(expected, field.name))


@settings(BUILD_SETTINGS, max_examples=4)
@given(
    draw_experiment(DESIGN_OPTIONS | {"propensity": "chance"}, STREAMED_ROW_COUNT),
    st.lists(st.integers(1, STREAMED_ROW_COUNT - 1), min_size=1, max_size=4),
)
def test_build_any_parquet_partitioning_gives_same_estimates(case, boundaries):
    data, options = case
    with TemporaryDirectory() as directory:
        for index, rows in enumerate(np.split(np.arange(len(data)), sorted(set(boundaries)))):
            data.iloc[rows].to_parquet(f"{directory}/part-{index}.parquet", index=False)
        actual = build_report(directory, **options).results
    expected = build_report(data, **options).results
    assert_same_numbers((actual.treatments, actual.policy), (expected.treatments, expected.policy))


@settings(BUILD_SETTINGS, max_examples=12)
@given(draw_experiment(DESIGN_OPTIONS), st.sampled_from(["shuffled", "y", "w", "score"]))
def test_build_reordered_rows_gives_same_empirical_estimates(case, order):
    data, options = case
    reordered = data.sample(frac=1, random_state=0)
    if order != "shuffled":  # sorting by outcome or group exposes a tie broken by position
        reordered = reordered.sort_values(order)
    actual, expected = (
        build_report(frame, **options).results.treatments[0].empirical
        for frame in (reordered, data)
    )
    assert_same_numbers(actual, expected)


@BUILD_SETTINGS
@given(
    draw_experiment(ALL_OPTIONS), st.lists(NAMES, min_size=14, max_size=14, unique_by=str.casefold)
)
def test_build_renamed_columns_and_labels_gives_same_estimates(case, names):
    data, options = case
    control, treatment, red, green, blue, *column_names = names
    new_names = dict(zip(data.columns, column_names, strict=True))
    renamed = data.assign(
        w=data.w.map({0: control, 1: treatment}),
        kind=data.kind.map({"red": red, "green": green, "blue": blue}),
    ).rename(columns=new_names)
    renamed_options = {
        option: [new_names[name] for name in value]
        if isinstance(value, list)
        else new_names.get(value, value)
        for option, value in options.items()
    }
    actual = build_report(renamed, control=control, **renamed_options).results
    expected = build_report(data, **options).results
    assert_same_numbers(
        *(
            (results.overall, results.policy.gain, results.treatments[0].headline)
            for results in (actual, expected)
        )
    )


@BUILD_SETTINGS
@given(draw_experiment(ALL_OPTIONS | {"by": "kind", "rival": "b", "guardrail": "complaint"}))
def test_load_report_from_json_restores_results(case):
    data, options = case
    report = build_report(data.assign(complaint=data.index % 7 == 0), **options)
    with TemporaryDirectory() as directory:
        [path] = report.write(f"{directory}/report.json")
        loaded = load_report(path)
    assert loaded.results == report.results
    assert loaded.to_json() == report.to_json()


@BUILD_SETTINGS
@given(draw_experiment(ALL_OPTIONS))
def test_build_negated_outcome_with_lower_is_better_mirrors_estimates(case):
    data, options = case
    # A 0/1 outcome is a class, whose mirror image is the complement.
    outcome = 1 - data.y if data.y.nunique() == 2 else -data.y
    mirrored_data = data.assign(y=outcome, score=-data.score)
    mirrored = build_report(mirrored_data, lower_is_better=True, **options).results
    original = build_report(data, **options).results
    [actual], [expected] = mirrored.treatments, original.treatments

    # The ATE keeps the outcome's sign. All other estimates measure benefit, so they are equal.
    ate = expected.headline.ate
    assert_same_numbers(
        actual.headline.ate, replace(ate, value=-ate.value, low=-ate.high, high=-ate.low)
    )
    get_benefits = operator.attrgetter("auuc", "autoc", "net_uplift", "curves")
    assert_same_numbers(get_benefits(actual.headline), get_benefits(expected.headline))
    assert_same_numbers(mirrored.policy.gain, original.policy.gain)
    assert actual.verdict.ranking == expected.verdict.ranking
