"""What is settled about gaps and classes, what is asked, and what a model remembers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter
from small_rasters import read_all, write

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import list_bands, open_layers
from sdm_maxent.notes import Answer, Decision, OpenQuestions

ROW, COL = np.indices((60, 80))
LAKE = (ROW - 30) ** 2 + (COL - 40) ** 2 < 150
OUTSIDE = (ROW - 30) ** 2 + (COL - 40) ** 2 > 900


def field(low, high, seed=0):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=ROW.shape), 4)
    return (low + (high - low) * (values - values.min()) / np.ptp(values)).round()


def patches(codes, seed=0):
    return np.random.default_rng(seed).choice(codes, (15, 20))[ROW // 4, COL // 4]


def folder_of(folder, dtype="float32", nodata=None, **layers):
    for name, values in layers.items():
        write(folder / f"{name}.tif", values.astype(dtype), nodata=nodata)
    return folder


def stack_of(path, **layers):
    def describe(dataset):
        dataset.descriptions = list(layers)

    return write(path, np.array(list(layers.values()), "uint8"), then=describe)


def questions(source, **settings):
    with pytest.raises(OpenQuestions) as stop:
        open_layers(source, **settings)
    return stop.value.questions


def answering(source, choice=0):
    """The layers under one answer to each question. There must be no second stop."""
    settings = {}
    for question in questions(source):
        answer = question.others[choice]
        settings.setdefault(answer.setting, []).append(answer.value)
    return open_layers(source, **settings)


def gaps(layers):
    return dict(zip(layers.names, np.isnan(read_all(layers)), strict=True))


@pytest.mark.parametrize(
    ("name", "value", "rest"),
    [
        ("water", 99, field(0, 30)),
        ("ndvi", -1, field(30, 80) / 100),
        ("snow_days", 365, field(0, 200)),
        ("tree_cover", 0, field(40, 100)),
    ],
)
def test_a_value_that_could_be_true_is_not_erased(tmp_path, name, value, rest):
    layers = answering(folder_of(tmp_path, **{name: np.where(LAKE, value, rest)}))
    assert not gaps(layers)[name].any()


def test_a_class_with_a_far_code_is_a_class(tmp_path):
    layers = open_layers(folder_of(tmp_path, landcover=patches([1, 2, 3, 4, 99])))
    assert layers.categorical == ("landcover",)
    assert not gaps(layers)["landcover"].any()


def test_vouching_for_one_value_keeps_the_certain_gaps(tmp_path):
    water = np.where(OUTSIDE, -9999, np.where(LAKE, 99, field(0, 30)))
    assert_array_equal(gaps(answering(folder_of(tmp_path, water=water)))["water"], OUTSIDE)


def test_a_trench_may_be_9999_metres_deep(tmp_path):
    depth = -9000.0 - 20 * ROW - COL
    assert not gaps(open_layers(folder_of(tmp_path, depth=depth)))["depth"].any()


def test_a_valid_range_that_is_only_just_out_of_date(tmp_path):
    values = field(0, 42)
    path = write(tmp_path / "heat.tif", values, then=lambda d: d.update_tags(valid_max=40))
    assert_array_equal(read_all(open_layers(path))[0], values)


def clipped(seed=0):
    inside = {"trees": field(-40, 90, seed).clip(0), "label": patches(range(6), seed)}
    inside["slope"] = field(5, 30, seed + 1)
    return {name: np.where(OUTSIDE, 0, values) for name, values in inside.items()}


@pytest.mark.parametrize("names", [("trees", "label"), ("trees", "label", "slope")])
@pytest.mark.parametrize("one_file", [True, False])
def test_zeros_in_every_layer_are_one_question_and_a_gap_only_there(tmp_path, names, one_file):
    values = {name: clipped()[name] for name in names}
    stack_of(tmp_path / "stack.tif", **values) if one_file else folder_of(tmp_path, **values)
    assert len(questions(tmp_path)) == 1
    layers = pickle.loads(pickle.dumps(answering(tmp_path)))
    for found in gaps(layers).values():
        assert_array_equal(found, ~np.any(list(values.values()), axis=0))
    assert not np.isnan(read_all(answering(tmp_path, 1))).any()


def test_layers_that_are_each_mostly_zero_raise_no_question(tmp_path):
    nests, huts = np.random.default_rng(0).poisson(0.7, (2, *ROW.shape))
    assert not open_layers(stack_of(tmp_path / "a.tif", nests=nests, huts=huts)).categorical


def test_a_constant_layer_is_no_evidence_against_zeros(tmp_path):
    count = field(-20, 40).clip(0)
    folder = folder_of(tmp_path, hut_count=count, huts=np.where(count, 1, np.nan))
    assert not gaps(open_layers(folder))["hut_count"].any()


def test_all_questions_come_at_once(tmp_path):
    soil = {"ph": field(45, 80), "clay": field(90, 400, 1), "stones": field(-60, 150, 2).clip(0)}
    layers = {name: np.where(LAKE, 0, values) for name, values in soil.items()}
    layers["stones"] = np.where(LAKE, 0, field(1, 150, 2)) * ((ROW > 1) | (COL > 59))
    layers["odd"] = np.where(ROW < 5, 999, np.where(ROW > 55, -1, field(0, 90, 3) / 3 + 40))
    folder = folder_of(tmp_path, heat=field(0, 300, 4), mystery=patches([3, 8, 20, 21]), **layers)
    asked = sorted(question.subject for question in questions(folder))
    assert asked == ["clay", "mystery", "odd", "odd", "ph", "stones"]
    found = gaps(answering(folder))
    for name in soil:
        assert_array_equal(found[name], LAKE)
    assert not np.isnan(read_all(answering(folder, 1))).any()


def test_what_only_a_full_pass_would_meet_is_asked_with_the_rest(tmp_path):
    grid, large = Affine(0.01, 0, 0, 0, -0.01, 24), np.tile(field(1, 254), (40, 30))
    large[2350:2360, 10:20] = 255
    write(tmp_path / "cover.tif", large.astype("uint8"), grid, tiled=True)
    write(tmp_path / "ph.tif", np.where(LAKE, 0, field(45, 80)), grid @ Affine.scale(30, 40))
    asked = questions(tmp_path, grid=tmp_path / "cover.tif")
    assert {question.subject for question in asked} == {"cover", "ph"}


BELTS = 10 * field(1, 8)


@pytest.mark.parametrize("shift", [0, 0.2])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("landcover", BELTS),
        ("ESA_WorldCover2021", patches(range(10, 100, 10))),
        ("land_use", np.where(patches(range(20)), field(12, 15), patches([1, 4, 5, 8, 9], 1))),
        ("soil", patches(range(1, 9))),
    ],
)
def test_name_and_values_together_show_classes_before_resampling(tmp_path, name, values, shift):
    grid = write(tmp_path / "grid.tif", ROW, Affine(0.5, 0, 10 + shift, 0, -0.5, 50))
    layers = open_layers(folder_of(tmp_path / "in", **{name: values}), grid=grid)
    assert layers.categorical == (name,)
    assert set(np.unique(read_all(layers))) <= set(np.unique(values))
    assert f"--continuous {name}" in layers.notes[0]


@pytest.mark.parametrize(
    ("name", "values", "likeliest"),
    [
        ("age", patches(range(1, 150)), "continuous"),
        ("years_since_fire", patches(range(12)), "continuous"),
        ("edad", patches(range(1, 150)), "continuous"),
        ("usos", patches(range(1, 9)), "categorical"),
        ("usos", BELTS, "categorical"),
    ],
)
def test_whole_numbers_that_may_be_either_are_a_question(tmp_path, name, values, likeliest):
    (question,) = questions(folder_of(tmp_path, **{name: values}))
    assert (question.topic, question.others[0].setting) == ("classes", likeliest)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("temperature", field(1, 8)),
        ("soil_depth", BELTS),
        ("landcover_share_forest", field(0, 100)),
        ("consensus_class_1", field(0, 100)),
        ("a", field(1, 25)),
        ("a", field(1, 200)[ROW // 4 * 4, COL // 4 * 4]),
    ],
)
def test_a_rounded_measurement_needs_no_question(tmp_path, name, values):
    assert not open_layers(folder_of(tmp_path, **{name: values})).categorical


@pytest.mark.parametrize(("unit", "factor"), [("NDVI", 1e-4), ("people", 1e4)])
def test_a_scale_divides_only_where_it_cannot_multiply(tmp_path, unit, factor):
    def describe(dataset):
        dataset.scales, dataset.units = [10000], [unit]

    path = write(tmp_path / "a.tif", field(0, 9000).astype("int16"), then=describe)
    for source in (path, rioxarray.open_rasterio(path, mask_and_scale=True).load()):
        assert_allclose(read_all(open_layers(source))[0], field(0, 9000) * factor, rtol=1e-6)


def test_a_wildcard_that_the_shell_left(tmp_path):
    folder = folder_of(tmp_path / "[old]", bio1=ROW, bio2=COL, soil=ROW)
    (folder / "bio1.tif.xml").write_text("not a layer")
    assert open_layers(folder / "bio*").names == ("bio1", "bio2")
    assert open_layers(str(tmp_path / "*" / "s???.tif")).names == ("soil",)
    with pytest.raises(InputError, match=r"No raster matches .*\*\.asc"):
        open_layers(folder / "*.asc")


def test_a_series_is_asked_about_once():
    steps = [np.where(LAKE, 0, field(45, 80, seed)) for seed in range(9)]
    axes = {"time": pd.date_range("2020", periods=9), "lat": -ROW[:, 0], "lon": COL[0]}
    data = xr.DataArray(steps, axes, name="ph")
    assert [question.subject for question in questions(data)] == ["ph"]
    assert np.isnan(read_all(answering(data))[:, LAKE]).all()


def test_dask_arrays_get_the_same_types_and_ranges():
    layers = {"landcover": (("lat", "lon"), BELTS)}
    layers["heat"] = ("lat", "lon"), field(0, 90) / 3, {"valid_max": 15.0}
    opened = open_layers(xr.Dataset(layers, {"lat": -ROW[:, 0], "lon": COL[0]}).chunk(30))
    assert opened.categorical == ("landcover",)
    assert not gaps(opened)["heat"].any()


def test_a_mask_of_zeros_and_ones_may_have_gaps_too(tmp_path):
    mask = write(tmp_path / "mask.tif", np.where(OUTSIDE, np.nan, LAKE))
    heat = write(tmp_path / "heat.tif", ROW)
    assert_array_equal(gaps(open_layers(heat, area=mask))["heat"], ~LAKE)
    assert_array_equal(gaps(open_layers(heat, mask, area=mask))["heat"], OUTSIDE)


def test_answers_are_remembered_under_other_names(tmp_path):
    water, cover = np.where(LAKE, 99, field(0, 30)), np.where(LAKE, 0, field(1, 100))
    present = folder_of(tmp_path / "now", water=water, cover=cover, usos=BELTS)
    fitted = open_layers(present, nodata=["water=none", "cover=0"], categorical="usos")
    assert {"water=none", "cover=0", "usos"} <= {d.taken.value for d in fitted.decisions}
    water = np.where(OUTSIDE, -9999, water)
    future = folder_of(tmp_path / "later", water2=water, cover2=cover, usos2=BELTS)
    bands = [band.named(band.name[:-1]) for band in list_bands(future)[0]]
    layers = open_layers(bands, remembered=fitted.decisions)
    assert layers.categorical == ("usos",)
    assert_array_equal(list(gaps(layers).values()), [LAKE, LAKE & False, OUTSIDE])
    overruled = open_layers(bands, nodata="cover=none", remembered=fitted.decisions)
    assert not gaps(overruled)["cover"].any()


def test_a_fill_is_asked_about_again_if_the_file_marks_gaps_in_a_new_way(tmp_path):
    cover = np.where(LAKE, 0, field(1, 100))
    tagged = folder_of(tmp_path / "tagged", nodata=255, cover=cover)
    untagged = open_layers(folder_of(tmp_path / "plain", cover=cover), nodata=0)
    assert "declares another" in questions(tagged, remembered=untagged.decisions)[0].evidence
    decisions = open_layers(tagged, nodata=0).decisions
    assert_array_equal(gaps(open_layers(tagged, remembered=decisions))["cover"], LAKE)


def test_shared_zeros_are_remembered_for_one_of_the_layers(tmp_path):
    decisions = answering(stack_of(tmp_path / "now.tif", **clipped())).decisions
    later = stack_of(tmp_path / "later.tif", **clipped(5))
    layers = open_layers(later, layer="label", remembered=decisions)
    assert_array_equal(gaps(layers)["label"], OUTSIDE)


def test_a_crs_is_remembered(tmp_path):
    path = write(tmp_path / "a.tif", ROW, Affine(100, 0, 5e5, 0, -100, 4e6), crs=None)
    decisions = open_layers(path, layer_crs="EPSG:32630").decisions
    assert open_layers(path, remembered=decisions).grid.crs == "EPSG:32630"


def test_questions_with_the_same_answers_are_asked_as_one():
    answers = (Answer("the last step is meant", "period", "2090"),)
    asked = (Decision("time", name, f"{name} has 8 steps.", others=answers) for name in "ab")
    assert str(OpenQuestions(*asked)).splitlines()[0] == (
        "a has 8 steps. b has 8 steps. If the last step is meant, give --period 2090."
    )
