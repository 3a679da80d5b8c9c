"""A fit decodes each block once, and gives the same map if it cannot keep them."""

import gc
import pickle
import tempfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import rasterio
from cubes import SHAPE, cube, field, liking, records_on, seasons
from rasterio.transform import from_origin
from rasterio.windows import Window

import sdm_maxent as sdm
from sdm_maxent.layers import block_cache, stack
from sdm_maxent.layers.formats import FileStore
from sdm_maxent.layers.grid import tile
from sdm_maxent.maps import writing


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(stack, "TILE_SIDE", 16)
    monkeypatch.setattr(block_cache, "SLOW", 0)
    layers = {"heat": seasons()[0].drop_vars("time").where(field(5) < 1), "rain": cube(field(2))}
    layers["coarse"] = cube(field(3)).coarsen(x=2, y=2).mean()
    (tmp_path / "layers").mkdir()
    for name, layer in layers.items():
        path, blocks = tmp_path / "layers" / f"{name}.tif", {"blockxsize": 16, "blockysize": 16}
        layer.rename(None).astype("f4").rio.write_nodata(np.nan).rio.to_raster(
            path, tiled=True, **blocks
        )
    return tmp_path / "layers"


def test_any_window_reads_alike_and_no_block_is_decoded_twice(folder, monkeypatch):
    plain, rng = sdm.open_layers(folder), np.random.default_rng(0)
    windows = [Window(*rng.integers(-5, 25, 2), *rng.integers(1, 30, 2)) for _ in range(40)]
    expected = [plain.read(window, 2) for window in windows]
    reads, read = Counter(), FileStore.read

    def counted(store, window, out):
        reads[store.files[0].stem, window] += 1
        read(store, window, out)

    monkeypatch.setattr(FileStore, "read", counted)
    layers = plain.decoded_once()
    for window, values in zip(windows, expected, strict=True):
        np.testing.assert_array_equal(layers.select(["rain"]).read(window, 2), values[2:])
        np.testing.assert_array_equal(layers.with_note("").read(window, 2), values)
    assert [*reads.values()] == [1] * 3 * 6
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(layers)).read(window, 2), values)


def test_the_files_go_with_the_layers(folder):
    layers = sdm.open_layers(folder).decoded_once()
    layers.read(Window(0, 0, *SHAPE[::-1]))
    ((file, _),) = layers._cache._files
    del layers
    gc.collect()
    assert file.closed


def test_the_map_is_the_same_with_little_room_or_a_full_disk(folder, cli, tmp_path, monkeypatch):
    records_on(liking(seasons()[:1], 11), 80).to_csv(tmp_path / "r.csv", index=False)

    def mapped():
        options = "--map-only", "--overwrite", "--out", tmp_path / "out"
        assert cli("fit", tmp_path / "r.csv", folder, *options).status == 0
        with rasterio.open(tmp_path / "out/Swift/suitability.tif") as raster:
            return raster.read()

    def full(**options):
        raise OSError("No space left on device")

    whole = mapped()
    gc.collect()
    monkeypatch.setattr(block_cache, "MOST_DECODED_BYTES", 5000)
    np.testing.assert_array_equal(mapped(), whole)
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    np.testing.assert_array_equal(mapped(), whole)


def test_range_change_decodes_no_block_again_for_a_margin_and_keeps_no_tile(tmp_path, monkeypatch):
    heat = np.tile(field(1), (6, 6))
    heat, rain = np.where(np.tile(field(5), (6, 6)) < 1, heat, np.nan), np.tile(field(2), (6, 6))
    for time, warming in (("now", 0), ("then", 1)):
        (tmp_path / time).mkdir()
        for name, image in (("heat", heat + warming), ("rain", rain)):
            path, blocks = tmp_path / time / f"{name}.tif", {"blockxsize": 64, "blockysize": 64}
            form = {"crs": 4326, "transform": from_origin(10, 50, 0.01, 0.01), "nodata": np.nan}
            with rasterio.open(
                path, "w", "GTiff", *image.T.shape, 1, dtype="float32", tiled=True, **form, **blocks
            ) as raster:
                raster.write(image, 1)
    rows, cols = np.divmod(np.flatnonzero(heat > 0.5)[::40], heat.shape[1])
    records = pd.DataFrame({"longitude": 10.005 + cols / 100, "latitude": 49.995 - rows / 100})
    model = sdm.fit(records, tmp_path / "now", area="all")
    whole = sdm.project(model, tmp_path / "then", present=tmp_path / "now").change
    cells, read = Counter(), FileStore.read

    def counted(store, window, out):
        cells[store.files[0].parent.name] += out.size
        read(store, window, out)

    monkeypatch.setattr(stack.Layers, "windows", lambda self: tile(*self.grid.shape, 64, 64))
    result = sdm.project(model, tmp_path / "then", present=tmp_path / "now")
    monkeypatch.setattr(FileStore, "read", counted)
    np.testing.assert_array_equal(result.change, whole)
    assert model.about_.neighbours.estimates("heat") and result.summary["change"]["gained_km2"]
    assert cells == {"then": 2 * heat.size, "now": 4 * heat.size}  # the present has its own map too
    assert not writing._worked_out
