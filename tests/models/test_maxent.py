import numpy as np
import pandas as pd
import pytest
from virtual import landscape

import sdm_maxent as sdm

METHODS = ["aware", "aware-single", "listwise", "mean", "em", "direct-ml"]


def fit(X, y, **settings):
    return sdm.Maxent(categorical=["cover"], **settings).fit(X, y)


def test_recovers_a_known_distribution():
    X, y, truth = landscape(records=2000, gaps=False)
    raw = fit(X, y).predict(X[y == 0], "raw")
    assert truth @ np.log(truth / raw) < 0.03 < 0.3 < truth @ np.log(truth * len(truth))


def test_outputs_follow_maxents_formulas():
    X, y, _ = landscape()
    model, cells = fit(X, y), X[y == 0]
    raw = model.predict(cells, "raw")
    odds = raw * np.exp(-raw @ np.log(raw))
    assert raw.sum() == pytest.approx(1)
    assert model.predict(cells) == pytest.approx(1 - np.exp(-odds))
    assert model.predict(cells, "logistic") == pytest.approx(odds / (1 + odds))
    assert model.predict(cells, "cumulative") == pytest.approx(100 * (raw <= raw[:, None]) @ raw)


def test_area_is_like_repeating_a_cell_and_effort_is_left_out_of_the_map():
    X, y, _ = landscape(cells=500, gaps=False)
    double = (y == 0) & (X["rain"] > 10)
    plain = {"features": "lq", "averaging": False}  # whose features go by the ranges alone
    weighted = sdm.Maxent(**plain).fit(X, y, area=1.0 + double)
    repeated = sdm.Maxent(**plain).fit(pd.concat([X, X[double]]), [*y, *y[double]])
    assert weighted.predict(X) == pytest.approx(repeated.predict(X), abs=1e-4)
    biased = sdm.Maxent(**plain).fit(X, y, effort=1.0 + double)
    assert biased.coefficients_ == pytest.approx(weighted.coefficients_, abs=1e-6)
    assert biased.predict(X[y == 0], "raw").sum() == pytest.approx(1)


def test_clamping_holds_values_at_the_edge_of_training():
    X, y, _ = landscape(gaps=False)
    edge, beyond = X[:20].assign(rain=X["rain"].min()), X[:20].assign(rain=-50.0)
    model = fit(X, y)
    assert (model.predict(beyond) == model.predict(edge)).all()
    assert (model.set_params(clamp=False).predict(beyond) < 0.5 * model.predict(edge)).all()


@pytest.mark.parametrize("missing", [m for m in METHODS if m != "listwise"])
@pytest.mark.parametrize("records", [3, 90])
def test_awkward_layers_fit(missing, records):
    """A constant layer, an empty one and a copy of another add nothing, and so change little."""
    X, y, _ = landscape(records=records, cells=600)
    useless = X.assign(flat=7.0, empty=np.nan)
    expected = fit(X, y, missing=missing, averaging=False).predict(X)
    twins = useless.assign(twin=2 * X["height"])
    found = fit(twins, y, missing=missing, averaging=False).predict(twins)
    assert np.abs(found - expected).mean() < 0.05
    if missing != "direct-ml":  # whose draws go by the number of layers
        found = fit(useless, y, missing=missing).predict(useless)
        assert np.abs(found - fit(X, y, missing=missing).predict(X)).mean() < 0.005


def test_a_layer_that_no_record_has_gets_no_term():
    X, y, _ = landscape(cells=600)
    model = fit(X.assign(unrecorded=np.where(y == 1, np.nan, X["soil"] ** 2)), y)
    assert model.coefficients_ and not any("unrecorded" in name for name in model.coefficients_)


def test_the_mask_of_an_array_is_its_gaps():
    X, y, _ = landscape(cells=300)
    masked = np.ma.masked_equal(X.fillna(-9999).to_numpy(), -9999)
    model = sdm.Maxent(features="lq").fit(masked, y)
    expected = sdm.Maxent(features="lq").fit(X.to_numpy(), y).predict(X.to_numpy())
    np.testing.assert_array_equal(model.predict(masked), expected)


def test_a_spatial_model_scores_only_the_complete_rows_of_a_table():
    X, y, _ = landscape(cells=300)
    mean = fit(X, y, missing="mean", features="l")
    spatial = mean.refit(mean.sample_, missing="spatial")
    np.testing.assert_array_equal(spatial.predict(X.dropna()), mean.predict(X.dropna()))
    with pytest.raises(sdm.InputError, match="a table has no neighbours"):
        spatial.predict(X)


@pytest.mark.parametrize("missing", METHODS)
def test_an_unseen_class_is_scored_from_the_other_layers(missing):
    X, y, _ = landscape()
    model, cells = fit(X, y, missing=missing), X.dropna()
    unseen = model.predict(cells.assign(cover=99))
    assert (unseen == model.predict(cells.assign(cover=-5))).all()
    assert np.corrcoef(unseen, model.predict(cells))[0, 1] > 0.9


def test_a_class_without_records_scores_below_those_with_them():
    cover = np.r_[[1] * 30, [2] * 5, np.repeat([1, 2, 3], 200)]
    model = fit(pd.DataFrame({"cover": cover}), np.arange(len(cover)) < 35)
    common, rare, empty = model.predict(pd.DataFrame({"cover": [1, 2, 3]}))
    assert common > rare > empty


def test_columns_match_by_name_and_classes_may_be_text():
    X, y, _ = landscape()
    expected = fit(X, y).predict(X)
    named = X.assign(cover=X["cover"].map({1: "bog", 2: "fen", 3: "heath", 4: "wood"}))
    for table in (named, named.astype({"cover": "category", "rain": "Float64"})):
        model = fit(table, y)
        assert model.predict(table[X.columns[::-1]].assign(notes="x")) == pytest.approx(expected)
    array = sdm.Maxent(categorical=[5]).fit(X.to_numpy(), y)
    assert array.predict(X.to_numpy()) == pytest.approx(expected, abs=1e-4)


def test_going_without_a_layer_is_the_fit_without_it():
    X, y, _ = landscape()
    fewer, model = X.drop(columns="heat"), fit(X, y)
    with pytest.raises(sdm.InputError, match=r"model.without\('heat'\)"):
        model.predict(fewer)
    assert (model.without("heat").predict(fewer) == fit(fewer, y).predict(fewer)).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"missing": "awere"}, "Did you mean 'aware'"),
        ({"missing": "spatial"}, "needs rasters"),
        ({"features": "lz"}, "lqpht"),
        ({"regularization": 0}, "above 0"),
        ({"categorical": ["cuver"]}, "Did you mean 'cover'"),
        ({"categorical": ["height"]}, "declare it continuous"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(sdm.InputError, match=cause):
        sdm.Maxent(**settings).fit(*landscape()[:2])


@pytest.mark.parametrize("nodata", [np.inf, -3.4e38, np.uint64(0x7FF00000000007A2).view(float)])
def test_infinities_fill_values_and_rs_na_are_gaps(nodata):
    X, y, _ = landscape(cells=300)
    coded = np.where(X.isna(), nodata, X)
    assert (
        sdm.Maxent().fit(coded, y).predict(coded) == sdm.Maxent().fit(X.values, y).predict(X.values)
    ).all()
