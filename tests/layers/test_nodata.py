import numpy as np
import pytest
import rioxarray
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine
from small_rasters import read_all, write

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.sampling.predictors import chosen_layers
from sdm_maxent.settings import Settings

ROW, COL = np.indices((60, 80))
BLOCK = (ROW >= 15) & (ROW < 45) & (COL >= 20) & (COL < 60)
SEA = COL < 28


def field(low, high, seed=0):
    """A smooth surface."""
    waves = np.random.default_rng(seed).uniform(-0.22, 0.22, (8, 3))
    total = sum(np.sin(down * ROW + across * COL + 30 * phase) for down, across, phase in waves)
    return (low + (high - low) * (total - total.min()) / np.ptp(total)).round()


def cover(folder, values, dtype="float32", **tags):
    return write(
        folder / "cover.tif", values.astype(dtype), then=lambda d: d.update_tags(1, **tags)
    )


def gaps(layers):
    return np.isnan(read_all(layers.select("cover"))[0])


@pytest.mark.parametrize(
    ("fill", "dtype", "low", "high"),
    [
        (255, "uint8", 1, 100),
        (255, "uint8", 0, 200),
        (65535, "uint16", 0, 20000),
        (2147483647, "int32", 1, 100),
        (-999, "float32", 0, 8000),
        (-99.9, "float32", 0, 30),
        (-3000, "int16", -2000, 10000),
        (-128, "int8", 0, 100),
        (249 + COL % 7, "uint8", 0, 100),
        (np.where(COL % 2, -999, 32767), "int16", 0, 100),
    ],
)
def test_a_usual_fill_far_from_the_rest_is_a_gap(tmp_path, fill, dtype, low, high):
    path = cover(tmp_path, np.where(BLOCK, fill, field(low, high)), dtype)
    layers = open_layers(path)
    assert_array_equal(gaps(layers), BLOCK)
    assert "read as a gap. If it is data, give --nodata cover=none" in layers.notes[0]
    assert not gaps(open_layers(path, nodata="cover=none")).any()


@pytest.mark.parametrize(
    ("fill", "low", "high"), [(255, 1, 254), (-1, 0, 100), (200, 0, 100), (0, 40, 85)]
)
def test_a_doubtful_fill_stops_the_run_until_it_is_settled(tmp_path, fill, low, high):
    path = cover(tmp_path, np.where(BLOCK, fill, field(low, high)))
    with pytest.raises(InputError, match=f"--nodata cover={fill}.*--nodata cover=none"):
        open_layers(path)
    assert_array_equal(gaps(open_layers(path, nodata=f"cover={fill}")), BLOCK)
    assert not gaps(open_layers(path, nodata="cover=none")).any()
    elsewhere = write(tmp_path / "mask.tif", (~BLOCK).astype("uint8"))
    assert_array_equal(gaps(open_layers(path, area=elsewhere)), BLOCK)


@pytest.mark.parametrize(
    "values",
    [
        field(60, 400).clip(0, 255),
        field(-2000, 2000).clip(0, 255),
        (field(60, 400) + np.random.default_rng(0).normal(0, 40, ROW.shape)).round().clip(0, 255),
        field(60, 400).clip(0, 255)[ROW // 4 * 4, COL // 4 * 4],
        field(-50, 100).clip(0),
        np.where(BLOCK, 0, field(1, 100)),
        np.where(BLOCK, 255, 0),
        field(-1, 1),
        field(10, 999),
    ],
    ids=["saturated", "steep", "noisy", "coarse", "zeros", "cleared", "binary", "signs", "peak"],
)
def test_honest_zeros_and_maxima_pass_without_a_word(tmp_path, values):
    write(tmp_path / "other.tif", np.where(SEA, np.nan, field(0, 1000, seed=1)))
    cover(tmp_path, values)
    layers = open_layers(tmp_path)
    assert not gaps(layers).any()
    assert not [note for note in layers.notes if "gap" in note]


def test_zeros_just_where_other_layers_end_are_doubtful(tmp_path):
    write(tmp_path / "heat.tif", np.where(SEA, np.nan, field(5, 250, seed=1)))
    cover(tmp_path, np.where(SEA, 0, COL - 27))  # no cliff
    with pytest.raises(InputError, match=r"cover .* zeros .* other layers end \(heat\)"):
        open_layers(tmp_path)
    assert_array_equal(gaps(open_layers(tmp_path, nodata=0)), SEA)
    assert_array_equal(gaps(open_layers(tmp_path, area="heat")), SEA)


@pytest.mark.parametrize(
    "tags",
    [
        {"_FillValue": 200},
        {"valid_range": "0, 100"},
        {"valid_max": 100},
        {"VALID_RANGE": "{0,100}"},
    ],
)
@pytest.mark.parametrize("band", [0, 1], ids=["file", "band"])
def test_tags_mark_gaps_wherever_they_are_kept(tmp_path, tags, band):
    values = np.where(BLOCK, 200, field(1, 100)).astype("uint8")
    path = write(tmp_path / "cover.tif", values, then=lambda d: d.update_tags(band, **tags))
    assert_array_equal(gaps(open_layers(path)), BLOCK)
    if band and "_FillValue" not in tags:  # which rioxarray drops
        array = rioxarray.open_rasterio(path).rename("cover")
        assert_array_equal(gaps(open_layers(array)), BLOCK)


def test_a_valid_range_may_be_in_the_measurements_units(tmp_path):
    def describe(dataset):
        dataset.scales, dataset.offsets = [0.01], [400]
        dataset.update_tags(1, valid_range="185.16, 331.16")

    values = np.where(BLOCK, 500, field(-15000, -9000)).astype("int16")
    assert_array_equal(
        gaps(open_layers(write(tmp_path / "cover.tif", values, then=describe))), BLOCK
    )


def test_a_valid_range_from_before_a_change_of_units_is_ignored(tmp_path):
    layers = open_layers(cover(tmp_path, field(-10, 40), valid_range="7500, 65535"))
    assert not gaps(layers).any()
    assert "out of date" in layers.notes[0]


def large(folder, fill, high):
    """So large that the sample misses the few cells of the fill."""
    values = np.tile(field(1, high).astype("uint8"), (40, 30))
    values[2350:2360, 10:20] = fill
    return write(folder / "cover.tif", values, Affine(0.01, 0, 0, 0, -0.01, 24), tiled=True)


def test_a_fill_that_the_sample_misses_is_met_by_the_census(tmp_path):
    layers = open_layers(large(tmp_path, 255, 100))
    assert not layers.notes
    with pytest.raises(InputError, match="--nodata cover=255"):
        layers.values_at([2355 * 2400 + 15])
    layers, census = chosen_layers(layers, Settings(background=100), np.empty(0, int))
    assert (census.cells, census.high[0]) == (2400**2 - 100, 100)
    assert "255 stands far" in layers.notes[0]


def test_a_doubtful_fill_that_the_sample_misses_stops_the_read(tmp_path):
    with pytest.raises(InputError, match=r"cliff.*--nodata cover=255"):
        read_all(open_layers(large(tmp_path, 255, 254)))


def test_a_large_layer_is_sampled_in_the_study_area(tmp_path):
    corner = write(tmp_path / "corner.tif", field(2, 9), Affine(0.01, 0, 0, 0, -0.01, 0.6))
    layers = open_layers(large(tmp_path, 255, 100), area=corner)
    assert gaps(layers).sum() == 100


@pytest.mark.parametrize(("outside", "inside"), [(0, 1), (0, 255), (255, 1)])
@pytest.mark.parametrize("few_inside", [True, False])
def test_the_few_cells_of_a_large_mask_count(tmp_path, outside, inside, few_inside):
    few = np.zeros((2400, 2400), bool)
    few[2340:, :80] = BLOCK
    mask = np.where(few == few_inside, inside, outside).astype("uint8")
    area = write(tmp_path / "mask.tif", mask, Affine(0.01, 0, 0, 0, -0.01, 24), tiled=True)
    path = write(tmp_path / "cover.tif", field(1, 100), Affine(0.01, 0, 0, 0, -0.01, 0.6))
    assert_array_equal(gaps(open_layers(path, area=area)), few_inside != BLOCK)


@pytest.mark.parametrize(
    ("source", "classes"),
    [
        ("kerguelen/layers", ("geomorphology", "sediments")),
        ("south-america/layers", ("ecoreg",)),
        ("myrcia/Current_CHELSA.tif", ()),
        ("odd-rasters/int16-fill_MOD13A1_NDVI_2016_001.tif", ()),
        ("odd-rasters/lon0-360-scaled-int16_reduced.nc", ()),
        ("odd-rasters/no-prj_terdem.asc", ()),
        ("odd-rasters/nodata-3.4e38_bio05.tif", ()),
    ],
)
def test_real_layers_raise_no_false_alarm(shared, source, classes):
    layers = open_layers(shared / source)
    assert (layers.categorical, len(layers.notes)) == (classes, len(classes))


def test_attributes_that_outlived_arithmetic_are_not_applied_twice(tmp_path):
    def pack(dataset):
        dataset.scales = [0.01]

    path = write(tmp_path / "heat.tif", field(500, 2500).astype("int16"), then=pack)
    array = rioxarray.open_rasterio(path)
    for fresh in (
        array,
        array.where(array > 0),
        rioxarray.open_rasterio(path, mask_and_scale=True),
    ):
        assert_allclose(read_all(open_layers(fresh))[0], field(500, 2500) / 100, rtol=1e-6)
    with pytest.raises(InputError, match="may have been applied already"):
        open_layers((array * 0.01).assign_attrs(array.attrs))


@pytest.mark.filterwarnings("ignore:Scales differ")
@pytest.mark.parametrize("order", [[3, 1, 2], [3, 1]])
def test_picked_bands_keep_their_names_and_scales(tmp_path, order):
    def describe(dataset):
        dataset.descriptions, dataset.scales = ["a", "b", "c"], [1, 0.5, 0.25]

    values = np.array([field(0, 100, seed) for seed in range(3)], "int16")
    path = write(tmp_path / "stack.tif", values, then=describe)
    picked = open_layers(rioxarray.open_rasterio(path).sel(band=order))
    assert picked.names == tuple(sorted("abc"[band - 1] for band in order))
    assert_array_equal(read_all(picked), read_all(open_layers(path).select(picked.names)))
