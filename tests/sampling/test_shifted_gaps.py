import numpy as np
import pytest
from rasterio.windows import Window
from small_rasters import write

from sdm_maxent.rasters.layers import Layers, open_layers
from sdm_maxent.rasters.neighbours.inverse_distance import fill_from_neighbours
from sdm_maxent.sampling.shifted_gaps import cut_values


def opened(folder, values):
    paths = [write(folder / f"{n}.tif", layer) for n, layer in zip("abc", values, strict=True)]
    return open_layers(paths, continuous=list("abc"))


@pytest.mark.parametrize("window_cells", [2**19, 120])
@pytest.mark.parametrize("target", [(1, 2), (22, 31), (12, 20)])
def test_a_cut_is_the_rolled_mask_and_is_filled_like_a_real_gap(
    tmp_path, monkeypatch, target, window_cells
):
    monkeypatch.setattr(Layers.windows, "__defaults__", (window_cells,))
    values = np.random.default_rng(0).random((3, 30, 40), "float32")
    values[0, 5:12, 8:19] = values[1, 9:14, 3:10] = np.nan
    values[:, 25:, :6] = np.nan  # outside the study area, which must cut nothing
    gaps = np.isnan(values) & ~np.isnan(values).all(axis=0)
    expected = np.where(np.roll(gaps, np.subtract(target, (10, 9)), (1, 2)), np.nan, values)
    refilled = fill_from_neighbours(opened(tmp_path / "cut", expected), Window(0, 0, 40, 30), 3)

    cells = np.flatnonzero(~np.isnan(values).any(axis=0))
    moves = [(10 * 40 + 9, target[0] * 40 + target[1])]
    layers, known = opened(tmp_path / "real", values), values.reshape(3, -1)[:, cells]
    ((cut, filled),) = cut_values(layers, cells, known, moves, 3)
    assert np.isnan(cut).sum() > np.isnan(filled).sum()
    np.testing.assert_array_equal(cut, expected.reshape(3, -1)[:, cells])
    np.testing.assert_allclose(filled, refilled.reshape(3, -1)[:, cells], rtol=1e-5)
