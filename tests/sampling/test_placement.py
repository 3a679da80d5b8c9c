"""Records meet the grid: CRSs, cells, swapped axes, snapping, thinning and the GeoPackage."""

import pickle
import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Geod, Transformer
from rasterio.transform import Affine

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.records.columns import Wanted
from sdm_maxent.records.fates import Fate, coordinates_of, crs_of, with_points, write_records
from sdm_maxent.records.filters import Filters
from sdm_maxent.records.occurrences import read_occurrences, read_table
from sdm_maxent.sampling.placement import (
    check_axes,
    explain_no_records,
    locate,
    lost_sign_note,
    settle_crs,
    snap,
    snap_suggestion,
)
from sdm_maxent.sampling.records import mark_suspects, thin

GEOD = Geod(ellps="WGS84")


@pytest.fixture
def make_layers(tmp_path):
    def make(left, top, size, crs=4326, inside=None):
        inside = np.ones((10, 10), bool) if inside is None else inside
        values = np.where(inside, np.random.default_rng(0).random(inside.shape), np.nan)
        path = tmp_path / f"layer{len(list(tmp_path.iterdir()))}.tif"
        transform = Affine(size, 0, left, 0, -size, top)
        with rasterio.open(
            path, "w", "GTiff", *inside.shape[::-1], 1, crs, transform, "float32"
        ) as file:
            file.write(values, 1)
        return open_layers(path)

    return make


def records_at(x, y, crs=None, **columns):
    table = pd.DataFrame({"x": x, "y": y, **columns})
    return read_table(table, Wanted(), Filters(), crs)


def test_records_are_reprojected_to_their_cells(make_layers):
    layers = make_layers(500_000, 4_300_000, 1000, 32629)
    to_degrees = Transformer.from_crs(32629, 4326, always_xy=True)
    x, y = to_degrees.transform([502_500, 509_900, 510_100], [4_298_500, 4_290_100, 4_295_000])
    records = records_at([*x, None, 0], [*y, None, 0], uncertainty=[None, 101, 100, 0, 0])
    located = locate(records, layers, max_uncertainty=100)
    assert located["cell"].tolist() == [12, 99, -1, -1, -1]
    assert located["fate"].tolist() == [
        Fate.USED,
        Fate.TOO_UNCERTAIN,
        Fate.OFF_GRID,
        Fate.NO_COORDINATES,
        Fate.ZERO_ZERO,
    ]
    assert (crs_of(located), coordinates_of(located)[0][0]) == (32629, pytest.approx(502_500))
    assert records["fate"][1] == Fate.USED


@pytest.mark.parametrize(("cell", "limit"), [(1000, 10_000), (20_000, 40_000)])
def test_the_default_limit_of_uncertainty(make_layers, cell, limit):
    layers = make_layers(400_000, 4_300_000, cell, 32629)
    stated = [None, 0.99 * limit, 1.01 * limit]
    records = records_at(400_500, [4_299_500] * 3, 32629, uncertainty=stated)
    assert locate(records, layers)["fate"].tolist() == [Fate.USED, Fate.USED, Fate.TOO_UNCERTAIN]


def test_no_step_changes_the_records_that_a_worker_was_sent(make_layers):
    layers = make_layers(0, 10, 1)
    records = records_at([1.5, 1.6, 10.01], [2.5, 2.5, 2.5])
    located = locate(records, layers)
    for given, step in [
        (records, lambda sent: locate(sent, layers)),
        (located, lambda sent: snap(sent, layers, 5000)),
        (located, thin),
    ]:
        sent = pickle.loads(pickle.dumps(given))
        assert step(sent)["fate"].tolist() != given["fate"].tolist()
        pd.testing.assert_frame_equal(sent, given)


def test_untagged_layers_that_hold_degrees(make_layers):
    layers = settle_crs(make_layers(-10, 45, 1, None), records_at([-8.5], [38.5]))
    assert layers.grid.crs == "EPSG:4326"
    assert "EPSG:4326" in layers.notes[-1]


@pytest.mark.parametrize("size", [10, 10_000])
def test_no_crs_on_either_side(make_layers, size):
    records = records_at(np.array([0.5, 1.5, 2.5]) * size, np.array([0.5, 1.5, 9.5]) * size)
    layers = settle_crs(make_layers(0, 10 * size, size, None), records)
    located = locate(records, layers)
    assert "Neither" in layers.notes[-1]
    assert located["cell"].tolist() == [90, 81, 2]
    assert (set(located["fate"]), crs_of(located)) == ({Fate.USED}, None)


def test_a_missing_crs_is_asked_for(make_layers):
    metres, degrees = records_at([502_500], [4_298_500]), records_at([-8.5], [38.5])
    with pytest.raises(InputError, match=r"look like metres.*layers' own.*--occurrence-crs EPSG:3"):
        settle_crs(make_layers(500_000, 4_300_000, 1000, 32629), metres)
    for layers in (make_layers(-5e5, 5e5, 1e5, None), make_layers(100, 10, 1, None)):
        with pytest.raises(InputError, match="--layer-crs"):
            settle_crs(layers, degrees)


def test_swapped_axes_are_refused_though_a_few_land_on_the_grid(make_layers):
    layers = make_layers(20, 38, 1)
    x, y = np.linspace(20.5, 29.5, 20), np.linspace(37.5, 28.5, 20)
    check_axes(records_at(x, y), layers)
    swapped = records_at(y, x)
    assert (locate(swapped, layers)["fate"] == Fate.USED).sum() == 4
    with pytest.raises(InputError, match="swapped: 20% of the records"):
        check_axes(swapped, layers)


def test_swapped_axes_on_a_global_grid_show_in_its_values(make_layers):
    land = np.zeros((18, 36), bool)
    land[9:12, 11:13] = True
    layers = make_layers(-180, 90, 10, inside=land)
    check_axes(records_at([-65, -55], [-5, -25]), layers)
    with pytest.raises(InputError, match="swapped"):
        check_axes(records_at([-5, -25], [-65, -55]), layers)


@pytest.mark.parametrize(
    ("x", "y", "columns", "message"),
    [
        (38.8, -8.95, {}, "swapped"),
        (8.95, 38.8, {}, "longitudes had the other sign"),
        (2.0, 48.0, {}, "the layers span x 500000 to 510000"),
        (-9.01, 38.8, {}, "--snap 870 would move 1"),
        (-8.95, 38.8, {"presence": 0}, "1 marked as an absence"),
        (502_500, 4_298_500, {}, "look like metres"),
    ],
)
def test_why_no_record_is_usable(make_layers, x, y, columns, message):
    layers = make_layers(500_000, 4_300_000, 1000, 32629)
    records = records_at([x], [y], **columns)
    assert message in explain_no_records(records, layers)
    if crs_of(records):
        assert message in explain_no_records(locate(records, layers), layers)


def stranded(records, layers):
    located = locate(records, layers)
    is_empty = np.isnan(layers.values_at(located["cell"])).all(axis=0)
    located.loc[is_empty & (located["fate"] == Fate.USED), "fate"] = Fate.OUTSIDE_AREA
    return located


def test_snapping_agrees_with_a_search_of_every_cell(make_layers):
    random = np.random.default_rng(1)
    inside = random.random((20, 300)) < 0.02  # wider than a tile
    inside[5:15, 250:262] = True
    layers = make_layers(10, 62, 0.1, inside=inside)
    x, y = random.uniform(9.5, 40.5, 150), random.uniform(59.7, 62.3, 150)
    before = stranded(records_at(x, y), layers)
    after = snap(before, layers, 15_000)

    rows, columns = np.nonzero(inside)
    west, north = 10 + columns * 0.1, 62 - rows * 0.1
    for i in np.flatnonzero(before["fate"] != Fate.USED):
        edge = np.clip(x[i], west, west + 0.1), np.clip(y[i], north - 0.1, north)
        metres = GEOD.inv(*np.broadcast_arrays(x[i], y[i], *edge))[2]
        if metres.min() <= 15_000:
            assert after["fate"][i] == Fate.USED
            assert after["cell"][i] == (rows * 300 + columns)[metres.argmin()]
            assert after["snapped_metres"][i] == pytest.approx(metres.min(), abs=0.01)
        else:
            assert (after["fate"][i], after["cell"][i]) == (before["fate"][i], before["cell"][i])
    assert 30 < after["snapped_metres"].count() < 130
    count, metres = snap_suggestion(before, layers)
    assert snap(before, layers, metres)["snapped_metres"].count() == count


def test_snapping_across_the_antimeridian(make_layers):
    layers = make_layers(170, 5, 1)
    before = stranded(records_at([-179.99, 20], [0.5, 0.5]), layers)
    after = snap(before, layers, 1200)
    assert after["cell"].tolist() == [49, -1]
    assert after["snapped_metres"][0] == pytest.approx(1113.15, abs=0.01)
    assert snap_suggestion(before, layers) == (1, 1200)
    assert snap_suggestion(before[1:], layers) is None


def test_one_record_a_cell(make_layers):
    records = records_at([1.7, 1.2, 2.5, 1.1], [1.5] * 4, presence=[1, 1, 1, 0])
    fates = thin(locate(records, make_layers(0, 10, 1)))["fate"]
    assert fates.tolist() == [Fate.DUPLICATE, Fate.USED, Fate.USED, Fate.ABSENCE]


def test_thinning_is_by_true_distance_and_ignores_row_order(make_layers):
    random = np.random.default_rng(2)
    x, y = random.uniform(178, 182, 400), random.uniform(68, 72, 400)
    layers = make_layers(178, 72, 0.1, inside=np.ones((40, 40), bool))
    located = locate(records_at((x + 180) % 360 - 180, y), layers)
    thinned = thin(located, 30_000, seed=3)
    kept, dropped = (np.flatnonzero(thinned["fate"] == f) for f in (Fate.USED, Fate.THINNED))
    metres = GEOD.inv(*np.broadcast_arrays(x[:, None], y[:, None], x[kept], y[kept]))[2]
    assert np.sort(metres[kept], axis=1)[:, 1].min() >= 30_000
    assert metres[dropped].min(axis=1).max() < 30_000
    shuffled = thin(located.sample(frac=1, random_state=0), 30_000, seed=3)
    assert shuffled["fate"].sort_index().tolist() == thinned["fate"].tolist()
    assert thin(located, 30_000, seed=4)["fate"].tolist() != thinned["fate"].tolist()


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_the_geopackage_holds_every_row_and_reads_back_as_input(make_layers, tmp_path):
    x, y = [-8.95, -8.95, -8.95, 0, None, 2], [38.8, 38.8, 38.8, 0, None, 48]
    records = records_at(x, y, presence=[1, 1, 0, 1, 1, 1], species="Aloë")
    located = thin(locate(records, make_layers(500_000, 4_300_000, 1000, 32629)))
    path = tmp_path / "records.gpkg"
    write_records(located.assign(fid=1, Species="other"), path)

    written = gpd.read_file(path, layer="records")
    assert written["fate"].tolist() == located["fate"].tolist()
    assert (written["fid_"].tolist(), written["Species_"][0]) == ([1] * 6, "other")
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (10200,)
    again = read_occurrences(path)
    assert again["fate"].tolist() == records["fate"].tolist()
    assert again["species"].tolist() == ["Aloë"] * 6
    assert again.geometry.tolist() == with_points(located).geometry.tolist()

    write_records(records_at([5e5], [4e6]), path)
    assert read_occurrences(path).crs is None


def test_untagged_layers_are_offered_the_crs_of_the_records_on_them(make_layers):
    records = records_at([502_500], [4_298_500], 32630)
    with pytest.raises(InputError, match=r"add: --layer-crs EPSG:32630$"):
        settle_crs(make_layers(500_000, 4_300_000, 1000, None), records)


def test_records_just_offshore_have_not_lost_a_sign(make_layers):
    land = np.zeros((10, 40), bool)
    land[:, :24] = True  # from 20 degrees west to 4 east
    layers = make_layers(-20, 10, 1, inside=land)
    y = np.arange(6) + 0.5
    assert lost_sign_note(stranded(records_at(4.1, y), layers), layers) is None
    assert "other sign" in lost_sign_note(stranded(records_at(12.5, y), layers), layers)


def test_a_record_that_is_left_out_names_the_one_that_was_kept(make_layers):
    layers = make_layers(500_000, 4_300_000, 1000, 32629)
    located = locate(records_at([500_700, 500_600, 501_100, 509_000], 4_299_500, 32629), layers)
    assert thin(located)["reason"].tolist() == ["in the same cell as row 2", "", "", ""]
    assert thin(located, 900)["reason"].tolist()[1:] in (
        ["", "too near row 2", ""],
        ["too near row 3", "", ""],
    )


def test_records_of_different_time_steps_do_not_crowd_each_other(make_layers):
    layers = make_layers(500_000, 4_300_000, 1000, 32629)
    x = [500_600, 500_700, 500_700, 501_100, 501_100]
    located = locate(records_at(x, 4_299_500, 32629), layers).assign(step=[0, 0, 1, 1, 2])
    assert thin(located)["fate"].tolist() == ["used", "duplicate", "used", "used", "used"]
    fates = thin(located, 900)["fate"].tolist()
    assert (fates[0], sorted(fates[2:4]), fates[4]) == ("used", ["thinned", "used"], "used")


def test_a_suspect_names_its_layer_and_value(make_layers):
    layers = make_layers(0, 10, 1)
    located = locate(records_at(np.arange(30) % 6 + 0.55, np.arange(30) // 6 + 0.55), layers)
    values = np.r_[np.linspace(10, 20, 29), 61.2345][None]
    marked = mark_suspects(located, values, layers, ())
    assert marked["reason"].tolist() == [""] * 29 + ["layer0 is 61, and most records have 11 to 20"]
