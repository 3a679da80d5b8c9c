from dataclasses import replace

import numpy as np
import pytest
from rasterio.windows import Window
from small_rasters import write

from sdm_maxent.layers.opening import open_layers
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.sampling import gaps as shifted_gaps
from sdm_maxent.sampling.gaps import Plots

ROWS, COLS = np.indices((30, 40))


def opened(folder, values):
    paths = [write(folder / f"{n}.tif", layer) for n, layer in zip("abc", values, strict=True)]
    return open_layers(paths, continuous=list("abc"))


@pytest.fixture
def world(tmp_path):
    values = np.array([np.sin(ROWS / 5 + k) + np.cos(COLS / (5 + k)) for k in range(3)], "float32")
    values[0, 5:12, 8:19] = values[1, 9:14, 3:10] = np.nan
    values[:, 25:, :6] = np.nan  # outside the study area, which must cut nothing
    lacking = np.isnan(values).sum(axis=0)
    cells = np.flatnonzero(lacking == 0), np.flatnonzero(lacking % 3)
    return values, lambda rng: Plots.around(opened(tmp_path / "real", values), *cells, rng)


def test_a_cut_is_the_rolled_mask_and_is_filled_like_a_real_gap(world, tmp_path):
    (values, plots), rng = world, np.random.default_rng(0)
    plots = plots(rng)
    own, moved = np.isnan(values) & ~np.isnan(values).all(axis=0), plots.moved_gaps(rng)
    assert any((np.roll(own, shift, (1, 2)) == moved[0]).all() for shift in np.ndindex(30, 40))
    expected = np.where(moved[0], np.nan, values)
    tile = Tile(opened(tmp_path / "cut", expected), Window(0, 0, 40, 30))
    refilled = tile.image(tile.with_estimates(3, tuple("abc")), np.nan, "float32")
    cut = plots.cut(moved, 3)
    np.testing.assert_array_equal(cut.measured, expected.reshape(3, -1)[:, plots.cells])
    np.testing.assert_allclose(cut.filled, refilled.reshape(3, -1)[:, plots.cells], atol=1e-5)


@pytest.mark.parametrize("windows", [(16, 128), (2, 20)])
def test_no_hidden_value_reaches_an_estimate(world, monkeypatch, windows):
    monkeypatch.setattr(shifted_gaps, "WINDOWS", windows[0])
    monkeypatch.setattr(shifted_gaps, "SIDE", windows[1])
    (values, plots), rng = world, np.random.default_rng(1)
    plots = plots(rng)
    true = plots.at_points(plots.values)
    np.testing.assert_array_equal(true, values.reshape(3, -1)[:, plots.cells])
    gaps = plots.moved_gaps(rng)
    cut = plots.cut(gaps, 3)
    estimated = np.isnan(cut.measured) & ~np.isnan(cut.estimated)
    assert estimated.sum() > 20 and np.abs(cut.estimated - true)[estimated].mean() < 0.25
    poisoned = replace(plots, values=np.where(gaps, np.float32(1e6), plots.values))
    np.testing.assert_array_equal(poisoned.cut(gaps, 3), cut)
