import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
    weighted = sdm.Maxent(features="lq").fit(X, y, area=1.0 + double)
    repeated = sdm.Maxent(features="lq").fit(pd.concat([X, X[double]]), [*y, *y[double]])
    assert weighted.predict(X) == pytest.approx(repeated.predict(X), abs=1e-4)
    biased = sdm.Maxent(features="lq").fit(X, y, effort=1.0 + double)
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
    X, y, truth = landscape(records=records, cells=600)
    X = X.assign(twin=2 * X["height"] + 1, flat=7.0, empty=np.nan)
    X["unrecorded"] = np.where(y == 1, np.nan, X["soil"] ** 2)
    suitability = fit(X, y, missing=missing).predict(X[y == 0])
    assert ((suitability >= 0) & (suitability <= 1)).all()
    assert records == 3 or missing == "mean" or np.corrcoef(suitability, truth)[0, 1] > 0.3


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


def test_works_with_scikit_learn():
    X, y, _ = landscape(cells=800)
    model = sdm.Maxent(features="lq", categorical=["cover"])
    assert clone(model).get_params() == model.get_params()
    folds = StratifiedKFold(3)
    scores = cross_val_score(model, X, y, scoring="roc_auc", cv=folds)
    train, test = next(folds.split(X, y))
    by_hand = roc_auc_score(
        y[test], clone(model).fit(X.iloc[train], y[train]).predict(X.iloc[test])
    )
    assert scores[0] == pytest.approx(by_hand)
    assert by_hand > 0.7
    pipeline = make_pipeline(StandardScaler(), sdm.Maxent())
    search = GridSearchCV(pipeline, {"maxent__regularization": [1, 1e4]}, cv=folds).fit(X, y)
    assert search.best_params_ == {"maxent__regularization": 1}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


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
