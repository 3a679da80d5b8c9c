import pickle

import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from virtual import landscape

import sdm_maxent as sdm

OTHER_LABELS = "its y is 1 and 2, and presence cannot be told from background in any but 1 and 0"
OWN_WORDS = "the input is refused, but in words of our own, which speak of layers and presences"
CANNOT_APPLY = {
    "check_estimators_dtypes": OTHER_LABELS,
    "check_fit2d_1feature": OTHER_LABELS,
    "check_estimators_empty_data_messages": OWN_WORDS,
    "check_fit2d_1sample": OWN_WORDS,
    "check_fit2d_predict1d": OWN_WORDS,
    "check_n_features_in_after_fitting": OWN_WORDS,
    "check_requires_y_none": OWN_WORDS,
    "check_dtype_object": "it wants a TypeError, and all bad input is an InputError",
    "check_estimators_unfitted": "it wants scikit-learn's own error, and we do not depend on it",
}


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="its y is not 1 and 0")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_passes_every_estimator_check_that_can_apply():
    results = check_estimator(sdm.Maxent(features="lq"), on_fail=None)
    failed = {each["check_name"] for each in results if each["status"] == "failed"}
    assert failed <= set(CANNOT_APPLY)
    assert not is_classifier(sdm.Maxent())


def test_a_subclass_with_a_parameter_of_its_own_is_cloned_and_refitted():
    class Labelled(sdm.Maxent):
        def __init__(self, label="", features="l"):
            super().__init__(features=features)
            self.label = label

    model = clone(Labelled("frog")).fit(*landscape(cells=300)[:2]).without("heat")
    assert isinstance(model, Labelled)
    assert model.get_params() == {"label": "frog", "features": "l"}


def test_works_in_cross_validation_pipelines_and_searches():
    X, y, _ = landscape(cells=800)
    model = sdm.Maxent(features="lq", categorical=["cover"])
    assert clone(model).get_params() == model.get_params()
    folds = StratifiedKFold(3)
    scores = cross_val_score(model, X, y, scoring=make_scorer(roc_auc_score), cv=folds)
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


def test_the_scorer_named_roc_auc_works():
    pytest.importorskip("sklearn", "1.9")  # earlier ones keep it for classifiers
    X, y, _ = landscape(cells=300)
    model, folds = sdm.Maxent(features="l"), StratifiedKFold(3)
    named, own = (cross_val_score(model, X, y, scoring=s, cv=folds) for s in ("roc_auc", None))
    assert named == pytest.approx(own)
