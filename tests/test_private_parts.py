"""The private APIs of other libraries that this package uses still behave as expected."""

import base64
import io
import warnings

import altair as alt
import numpy as np
import pytest
import tools
from experiments import FEATURES, make_experiment, make_two_treatment_experiment

from report_builder.models import econml_internals
from report_builder.nuisance.learning import boosting
from report_builder.nuisance.learning.leaf_tables import LeafTables
from report_builder.reporting import weasyprint_internals
from report_builder.reporting.charts.components import theme


def test_weasyprint_exposes_fonts_and_accepts_metadata():
    tools.require_pango()
    import weasyprint

    document = weasyprint.HTML(string="<p>a\U0010fffd").render(pdf_variant="pdf/a-3b")
    weasyprint_internals.add_metadata(document, b"<!--added-->")
    pdf = document.write_pdf(pdf_variant="pdf/a-3b", uncompressed_pdf=True)
    hint = "update reporting/weasyprint_internals.py"
    assert b"<!--added-->" in pdf, hint
    assert weasyprint_internals.get_font_families(document), hint
    assert weasyprint_internals.find_missing_characters(document) == [0x10FFFD], hint


def test_weasyprint_finisher_removes_image_interpolation():
    tools.require_pango()
    import weasyprint
    from PIL import Image

    Image.new("RGB", (1, 1)).save(png := io.BytesIO(), "PNG")
    page = weasyprint.HTML(
        string=f'<img src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
    )
    finisher = weasyprint_internals.disable_image_interpolation
    hint = "update reporting/weasyprint_internals.py"
    assert b"/Interpolate" in page.write_pdf(uncompressed_pdf=True), hint
    assert b"/Interpolate" not in page.write_pdf(finisher=finisher, uncompressed_pdf=True), hint


def test_econml_exposes_fit_metadata():
    model, data = pytest.importorskip("econml.dml").LinearDML(), make_two_treatment_experiment(300)
    hint = "update models/econml_internals.py"
    assert econml_internals.is_unfitted(model), hint
    model.fit(data.y, data.assign(A=data.w == "A", B=data.w == "B")[["A", "B"]] * 1, X=data[["a"]])
    names = econml_internals.get_recorded_names(model)
    assert (names["feature_names"], names["treatment_names"]) == (["a"], ["A", "B"]), hint
    assert econml_internals.count_treatment_columns(model) == 2, hint
    assert not econml_internals.is_unfitted(model), hint


def test_sklearn_binning_holds_lock(monkeypatch):
    from sklearn.ensemble._hist_gradient_boosting import binning

    lock_states, fit = [], binning._BinMapper.fit

    def record_lock_state(*arguments, **keywords):
        lock_states.append(boosting._binning.locked())
        return fit(*arguments, **keywords)

    monkeypatch.setattr(binning._BinMapper, "fit", record_lock_state)
    data = make_experiment(200)
    boosting.Regressor(max_iter=1).fit(np.array(data[FEATURES[:2]]), data.y)
    assert lock_states == [True], "update nuisance/learning/boosting.py"


def test_boosting_with_empty_warning_filters_is_silent():
    data = make_experiment(200)
    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        boosting.Regressor(max_iter=1).fit(np.array(data[FEATURES[:2]]), data.y)
    assert not caught


@pytest.mark.parametrize("leaf_count", [2, 9, 31])
@pytest.mark.parametrize("is_classifier", [False, True])
def test_leaf_tables_match_sklearn_predictions(is_classifier, leaf_count):
    rng = np.random.default_rng(leaf_count)
    rows = rng.standard_normal((6_000, 5), np.float32)
    rows[:, 3:] = rows[:, 3:].round()
    target = np.sin(3 * rows[:, 0]) * rows[:, 3] + rows[:, 1] * rows[:, 2] + rng.normal(size=6_000)
    model = (boosting.Classifier if is_classifier else boosting.Regressor)(
        max_iter=40, max_leaf_nodes=leaf_count
    )
    model.fit(rows[:3_000], target[:3_000] > 0 if is_classifier else target[:3_000])
    rows[::3, 3] += 0.5  # exactly on a threshold
    rows[::7] *= 1e6
    expected = model.decision_function(rows) if is_classifier else model.predict(rows)
    actual = LeafTables.from_model(model).predict(rows)
    assert actual == pytest.approx(expected, abs=1e-12), "update nuisance/learning/leaf_tables.py"


def test_sklearn_boosting_exposes_category_encoder():
    data = make_experiment(200).astype({"kind": "category"})
    model = boosting.Regressor(max_iter=1).fit(data[["a", "kind"]], data.y)
    encoders = [encoder for _, encoder, _ in model._preprocessor.transformers_]
    hint = "update models/input_schema.py"
    assert any(hasattr(encoder, "categories_") for encoder in encoders), hint


def test_causalml_forest_exposes_treatment_order():
    trees, data = pytest.importorskip("causalml.inference.tree"), make_experiment(300)
    model = trees.CausalRandomForestRegressor(n_estimators=2)
    model.fit(X=data[["a", "b"]].to_numpy(), treatment=data.w.to_numpy(), y=data.y.to_numpy())
    assert list(model._estimator.unique_treatments) == [1], "update models/libraries.py"


def test_dask_exposes_metadata_steps_and_thread_pools():
    frame = pytest.importorskip("dask.dataframe").from_pandas(make_experiment(20), npartitions=2)
    import dask.threaded

    from report_builder.io.dask import materialization

    hint = "update io/dask/materialization.py"
    assert list(frame._meta) == list(frame.columns), hint
    assert materialization.has_shuffle(frame.shuffle("w")), hint
    assert not materialization.has_shuffle(frame), hint
    assert materialization._has_step(frame.sort_values("a"), "Sort"), hint
    assert {"default_pool", "pools"} <= vars(dask.threaded).keys(), "update io/dask/dataframe.py"


def test_dask_scheduler_is_bound_to_client():
    distributed = pytest.importorskip("distributed")
    from dask.base import get_scheduler

    with distributed.Client(processes=False, n_workers=0, dashboard_address=None) as client:
        assert get_scheduler().__self__ is client, "update io/dask/materialization.py"


def test_altair_context_marks_nested_charts():
    chart = alt.Chart(alt.Data(values=[])).mark_point()
    hint = "update reporting/charts/components/theme.py"
    assert "$schema" not in chart.to_dict(context=dict(theme.NESTED_CONTEXT)), hint
    themed = theme.ThemedLayerChart(layer=[chart]).configure_axis(labelFontSize=30)
    assert themed.to_dict()["config"]["axis"] == theme.THEME["axis"] | {"labelFontSize": 30}, hint
    nested = alt.hconcat(theme.ThemedLayerChart(layer=[chart])).to_dict()["hconcat"][0]
    assert "config" not in nested, hint
