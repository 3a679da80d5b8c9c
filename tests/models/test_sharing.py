"""model.sdm alone: what it must not hold, and what it can still do."""

import io
import json
import shutil
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rare_species as rare
from scipy.spatial import KDTree
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent import evaluation as ev
from sdm_maxent.core.features import Kind
from sdm_maxent.models.metadata import About, FoldPlan, Landmarks
from sdm_maxent.models.model_file import open_archive, write_archive
from sdm_maxent.models.sharing import COARSE, Rounding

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
    cloglog = model.predict_values(sample.values)
    secrets = [values, sample.coordinates, model.log_score(sample.values), model.scale_.p, cloglog]
    secrets = np.concatenate([each.ravel() for each in (*secrets, cloglog.astype("f4"))])
    return np.setdiff1d(np.intersect1d(secrets, numbers), [0, 1])


def alone(model, folder):
    model.save(folder / "model.sdm")
    (folder / "model.sdm.training").unlink(missing_ok=True)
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

    for output, error in (("cloglog", 0.003), ("cumulative", 3)):
        both = (each.predict(X.dropna(), output) for each in (shared, model))
        np.testing.assert_allclose(*both, atol=error)
    X.loc[::3, ["soil", "height"]] = np.nan
    X.loc[::5, "rain"] *= 3
    np.testing.assert_allclose(shared.predict(X), model.predict(X), atol=0.02)
    for rule in ("max-sss", "min-presence"):
        assert 0 <= ev.threshold(model, rule) - ev.threshold(shared, rule) < 0.005
    coarse, exact = ev.mess(shared, X), ev.mess(model, X)
    inside = exact["mess"] >= 0
    np.testing.assert_allclose(coarse["mess"][inside], exact["mess"][inside], atol=2.5)
    assert ((coarse["mess"] >= 0) == inside).mean() > 0.98


@pytest.mark.parametrize(
    ("records", "complete", "any_cell", "area"),
    [(5, 0.007, 0.02, 0.13), (20, 0.002, 0.008, 0.04), (100, 0.0005, 0.004, 0.01)],
)
def test_the_shared_file_gives_nearly_the_owners_map(tmp_path, records, complete, any_cell, area):
    """The table of docs/sharing.md."""
    for seed in range(5):
        X, y, _ = landscape(seed, cells=5000, records=records)
        model = sdm.Maxent(categorical=["cover"]).fit(X, y)
        shared = alone(model, tmp_path)
        errors = abs(shared.predict(X) - model.predict(X))
        assert errors[X.notna().all(axis=1)].max() < complete
        assert errors.max() < any_cell
        areas = [(each.predict(X) >= ev.threshold(each)).sum() for each in (shared, model)]
        assert areas[0] == pytest.approx(areas[1], rel=area)


def test_a_shared_file_that_is_passed_on_is_not_rounded_again(tmp_path):
    shared = alone(sdm.Maxent(averaging=False).fit(*landscape(cells=300)[:2]), tmp_path)
    shared.save(tmp_path / "again.sdm")
    assert (tmp_path / "again.sdm").read_bytes() == (tmp_path / "model.sdm").read_bytes()


# What can be worked out from a rare species' file, the layers and the dots of its report.


@pytest.fixture(params=["fitted today", "0.2.0 saved again", "0.2.0 saved again without its table"])
def todays(request, tmp_path):
    def file_of(case):
        cells, settings = rare.CASES[case]
        if request.param == "fitted today":
            area = {} if "buffer" in settings else {"area": "all"}
            model = sdm.fit(rare.records(cells), rare.LAYERS, background=2000, **area, **settings)
        elif request.param.endswith("table"):
            model = sdm.load_model(shutil.copy(RELEASED / f"rare/{case}.sdm", tmp_path))
        else:
            model = sdm.load_model(RELEASED / f"rare/{case}.sdm")
        alone(model, tmp_path)
        return tmp_path / "model.sdm"

    return file_of


def as_received(path, folder):
    return sdm.load_model(shutil.copy(path, folder / "received.sdm"))


def square_of(cell):
    """The cells that a report's dot stands for."""
    square = np.floor([rare.LON * 10, rare.LAT * 10])
    return np.flatnonzero((square == square[:, [cell]]).all(axis=0))


def cells_with_the_means(model, records):
    """One cell from each record's square, such that their means are nearest to the model's."""
    features = model.method_.basis.features
    linear = features.kind == Kind.LINEAR
    F = features.take(linear).evaluate(rare.VALUES)[0].T
    squares = [square_of(cell) for cell in records]
    first, second = (np.reshape(np.meshgrid(*two), (2, -1)).T for two in (squares[:2], squares[2:]))
    rest = 4 * model.method_.m[linear] - F[second].sum(axis=1)
    misfits, partners = KDTree(F[first].sum(axis=1)).query(rest, distance_upper_bound=0.003)
    best = misfits.argmin()
    return {*first[partners[best]], *second[best]} if misfits[best] < np.inf else set()


def cells_with_the_threshold(model, records):
    """The cells of the squares whose score would be stored as that of the lowest record."""
    cells = np.concatenate([square_of(cell) for cell in records])
    scores, stored = model.predict_values(rare.VALUES[:, cells]), model.thresholds_["min-presence"]
    if not model.about_.is_rounded:
        return cells[(scores >= stored) & (scores < stored + 0.001)]
    rounding = Rounding(len(records), COARSE, None)
    return cells[[rounding.threshold(score) == stored for score in scores]]


def test_the_file_of_0_2_0_gave_the_cells_away(tmp_path):
    few, summit, ringed = (cells for cells, _ in rare.CASES.values())
    model = as_received(RELEASED / "rare/few.sdm", tmp_path)
    assert cells_with_the_means(model, few) == {*few}
    assert len(cells_with_the_threshold(model, few)) < 10

    top = as_received(RELEASED / "rare/summit.sdm", tmp_path).method_.basis.high[0]
    assert np.flatnonzero(np.isclose(rare.VALUES[0], top, rtol=1e-7)).tolist() == [summit[0]]

    marks = as_received(RELEASED / "rare/buffer.sdm", tmp_path).about_.landmarks
    places = np.column_stack([marks.x, marks.y])
    for record in zip(rare.LON[ringed], rare.LAT[ringed], strict=True):
        cluster = places[np.hypot(*(places - record).T) < 0.1]
        assert np.hypot(*(cluster.mean(axis=0) - record)) < rare.CELL


def test_means_and_thresholds_give_no_cell(todays):
    model, records = sdm.load_model(todays("few")), rare.CASES["few"][0]
    assert not cells_with_the_means(model, records) & {*records}
    assert len(cells_with_the_threshold(model, records)) > 30


def test_no_range_ends_on_a_records_value(todays, tmp_path):
    path = todays("summit")
    sdm.write_lambdas(sdm.load_model(path), tmp_path / "model.lambdas")
    lambdas = pd.read_csv(tmp_path / "model.lambdas", header=None, index_col=0).to_numpy().ravel()
    numbers = np.append(contents(path)[2], lambdas)
    assert not np.isclose(numbers[:, None], rare.VALUES[:, rare.SUMMIT].ravel(), rtol=2e-7).any()


def test_a_buffer_leaves_no_place_and_no_value_of_its_cells(todays):
    path, records = todays("buffer"), rare.CASES["buffer"][0]
    about, numbers = sdm.load_model(path).about_, contents(path)[2]
    assert about.landmarks is about.ground.buffer is about.ground.area is None
    assert (about.ground.cells.width, about.ground.cells.height) == (rare.SIDE, rare.SIDE)
    apart = np.hypot(rare.LON - rare.LON[records, None], rare.LAT - rare.LAT[records, None])
    values = rare.VALUES[:, apart.min(axis=0) < 0.02]
    assert not np.isin(numbers, [values, values.astype("f4")]).any()


def test_a_buffered_model_alone_still_notices_other_units(todays):
    kelvin = rare.LAYERS.assign(heat=rare.LAYERS["heat"] + 273.15)
    with pytest.raises(sdm.InputError, match="other units"):
        sdm.predict_map(sdm.load_model(todays("buffer")), kelvin, area="all")


def test_the_report_of_few_records_has_no_threshold_that_is_a_records_score(tmp_path):
    model = sdm.fit(rare.records(rare.CASES["few"][0]), rare.LAYERS, area="all")
    for exact in (False, True):
        sdm.assess(model, rare.LAYERS, exact_records=exact).save(tmp_path / str(exact))
        (page,) = (tmp_path / str(exact)).rglob("report.html")
        assert (">min-presence<" in page.read_text("utf-8")) == exact


def test_the_shared_file_takes_the_owners_map_as_the_present(tmp_path):
    model = sdm.fit(rare.records(rare.CASES["few"][0]), rare.LAYERS, area="all")
    sdm.write_map(model, rare.LAYERS, present := tmp_path / "present.tif")
    future = sdm.project(alone(model, tmp_path), rare.LAYERS, present=present)
    change = future.summary["change"]
    assert change["lost_km2"] + change["gained_km2"] < 0.05 * change["kept_km2"]


def test_lambdas_are_no_more_exact_than_the_shared_file(tmp_path):
    model = sdm.fit(rare.records(rare.CASES["few"][0]), rare.LAYERS, area="all")
    sdm.write_lambdas(model, tmp_path / "owner.lambdas")
    sdm.write_lambdas(alone(model, tmp_path), tmp_path / "other.lambdas")
    assert (tmp_path / "owner.lambdas").read_text() == (tmp_path / "other.lambdas").read_text()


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
    np.testing.assert_allclose(shared.predict(cells), cells[path.stem], atol=0.03)
    old.save(tmp_path / "both.sdm")
    whole = sdm.load_model(tmp_path / "both.sdm")
    np.testing.assert_allclose(whole.predict(cells), cells[path.stem], atol=1e-8)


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
