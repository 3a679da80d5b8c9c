"""model.sdm alone: what it must not hold, and what it can still do."""

import io
import json
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.models.archive import open_archive, write_archive
from sdm_maxent.models.metadata import About, FoldPlan, Landmarks

METHODS = ["aware", "aware-single", "listwise", "mean", "em", "direct-ml"]
RELEASED = Path(__file__).with_name("released")


def contents(path):
    """The file's text, its arrays, and every number in either."""
    with zipfile.ZipFile(path) as archive:
        text, numbers = archive.read("model.json").decode(), []
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]]
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    return text, arrays, np.concatenate([numbers, *(array.ravel() for array in arrays)])


def given_away(model, path):
    """The training points' places, measurements and scores that the file holds."""
    sample, (_, _, numbers) = model.sample_, contents(path)
    values = sample.values[~sample.categorical]
    ends = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    complete = values[:, ~np.isnan(sample.values).any(axis=0)]
    in_lambdas = [*ends, complete.min(axis=1), complete.max(axis=1)]  # the ranges of clamping
    cloglog = model.predict_values(sample.values)
    secrets = [values, sample.coordinates, model.log_score(sample.values), model.scale_.p, cloglog]
    secrets = np.concatenate([each.ravel() for each in (*secrets, cloglog.astype("f4"))])
    return np.setdiff1d(np.intersect1d(secrets, numbers), [0, 1, *np.ravel(in_lambdas)])


def alone(model, folder):
    model.save(folder / "model.sdm")
    (folder / "model.sdm.training").unlink()
    return sdm.load_model(folder / "model.sdm")


@pytest.mark.parametrize("missing", METHODS)
def test_the_shared_file_holds_no_point_and_still_maps(tmp_path, missing):
    X, y, _ = landscape(cells=700, records=41)
    model = sdm.Maxent(missing, categorical=["cover"]).fit(X, y)
    places = np.random.default_rng(0).uniform(-50, 50, (2, len(y)))
    model.sample_ = replace(model.sample_, coordinates=places)
    folds = FoldPlan(labels=["Hidden valley", "North"] * 20 + ["North"])
    model.about_ = About(folds=folds, threshold=ev.threshold(model))
    shared = alone(model, tmp_path)

    text, arrays, _ = contents(tmp_path / "model.sdm")
    assert not len(given_away(model, tmp_path / "model.sdm"))
    assert "Hidden valley" not in text
    assert not {size for array in arrays for size in array.shape} & {700, 741}

    X.loc[::3, ["soil", "height"]] = np.nan
    X.loc[::5, "rain"] *= 3
    np.testing.assert_array_equal(shared.predict(X), model.predict(X))
    np.testing.assert_allclose(*(m.predict(X, "cumulative") for m in (shared, model)), atol=1.5)
    for rule in ("max-sss", "min-presence"):
        assert 0 <= ev.threshold(model, rule) - ev.threshold(shared, rule) < 0.001
    coarse, exact = ev.mess(shared, X), ev.mess(model, X)
    np.testing.assert_allclose(coarse["mess"], exact["mess"], atol=2.5)
    assert coarse["limiting_layer"].equals(exact["limiting_layer"])


def test_the_training_table_is_found_or_asked_for_by_name(tmp_path):
    X, y, _ = landscape(cells=300)
    model = sdm.Maxent(features="lq").fit(X, y)
    model.about_ = About(folds=FoldPlan(labels=["a", "b", "c"] * 30))
    model.save(tmp_path / "model.sdm")
    whole = sdm.load_model(tmp_path / "model.sdm")
    pd.testing.assert_frame_equal(ev.cross_validate(whole), ev.cross_validate(model))
    assert ev.threshold(whole) == ev.threshold(model)
    shared = alone(model, tmp_path)
    for needs_it in (lambda model: model.without("heat"), ev.cross_validate, ev.response_curves):
        with pytest.raises(sdm.InputError, match=r"model\.sdm\.training"):
            needs_it(shared)


def test_another_models_table_is_refused_and_never_left_behind(tmp_path):
    for seed, name in enumerate("ab"):
        sdm.Maxent(features="l").fit(*landscape(seed, 300)[:2]).save(tmp_path / f"{name}.sdm")
    with pytest.raises(sdm.InputError, match="is a model's training table"):
        sdm.load_model(tmp_path / "b.sdm.training")
    (tmp_path / "b.sdm.training").replace(tmp_path / "a.sdm.training")
    with pytest.raises(sdm.InputError, match="belongs to another model"):
        sdm.load_model(tmp_path / "a.sdm")
    sdm.load_model(tmp_path / "b.sdm").save(tmp_path / "a.sdm")
    assert sdm.load_model(tmp_path / "a.sdm").sample_ is None


@dataclass(frozen=True)
class Inner:
    open: int
    secret: list[str] | None = field(default=None, metadata={"private": True})


@dataclass(frozen=True)
class Outer:
    one: Inner | None
    many: dict[str, tuple[Inner, ...]]


@pytest.mark.parametrize("shared", [True, False])
def test_a_private_field_is_left_out_at_any_depth(tmp_path, shared):
    def holding(secret):
        return Outer(Inner(1, secret), {"a": (Inner(2, secret),)})

    write_archive(tmp_path / "x", {}, {"it": holding(["nest"])}, shared)
    with open_archive(tmp_path / "x", "a test", "") as archive:
        assert archive.part("it", Outer) == holding(None if shared else ["nest"])


@pytest.mark.parametrize("path", sorted(RELEASED.glob("v1*.sdm")), ids=lambda path: path.stem)
def test_a_format_1_file_saved_again_is_safe_and_maps_as_it_did(tmp_path, path):
    old, cells = sdm.load_model(path), pd.read_csv(RELEASED / "predictions.csv")
    shared = alone(old, tmp_path)
    found = given_away(old, tmp_path / "model.sdm")
    assert (found == found.round(1)).all()  # as these layers are, so that knots meet their values
    arrays = contents(tmp_path / "model.sdm")[1]
    assert not any(array.shape[-1] == len(old.sample_.presence) for array in arrays)
    np.testing.assert_allclose(shared.predict(cells), cells[path.stem], atol=1e-8)


def test_the_landmarks_of_a_format_1_target_group_are_not_shared(tmp_path):
    marks = {"crs": None, "x": [12.345], "y": [54.321], "values": {"heat": [3.0]}}
    with zipfile.ZipFile(RELEASED / "v1-mean.sdm") as old:
        members = {name: old.read(name) for name in old.namelist()}
    document = json.loads(members["model.json"])
    document["state"]["about"] = {"landmarks": marks}
    with zipfile.ZipFile(tmp_path / "old.sdm", "w") as edited:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            edited.writestr(name, content)
    model = sdm.load_model(tmp_path / "old.sdm")
    assert model.about_.landmarks == Landmarks(**marks, may_be_records=True)
    assert alone(model, tmp_path).about_.landmarks is None
