import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from rasterio.transform import Affine
from rasterio.windows import Window
from small_rasters import ramp, read_all, write, write_grid

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import open_layers

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning:rasterio")

FINE = Affine(0.01, 0, 10, 0, -0.01, 50)
LARGE = ramp(700, 1300)


@pytest.fixture
def small(tmp_path):
    write(tmp_path / "wind.tif", -ramp())
    write(tmp_path / "rain.tif", ramp())
    with open_layers(tmp_path, categorical=["wind"]) as layers:
        yield layers


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    write(folder / "tiled.tif", LARGE, FINE, tiled=True)
    write(folder / "striped.tif", LARGE, FINE, blockysize=16)
    with open_layers(folder) as layers:
        yield layers


def test_the_order_of_input_does_not_matter(small, tmp_path):
    layers = open_layers(str(tmp_path / "wind.tif"), [tmp_path / "rain.tif", tmp_path])
    assert layers.names == small.names == ("rain", "wind")
    assert layers.files == (tmp_path / "rain.tif", tmp_path / "wind.tif")
    assert_array_equal(read_all(layers), [ramp(), -ramp()])
    assert not layers.area_given


def test_a_halo_is_nan_beyond_the_grid(small, tmp_path):
    padded = np.pad(ramp(), 2, constant_values=np.nan)
    assert_array_equal(small.read(Window(0, 3, 4, 3), halo=2)[0], padded[3:, :8])
    assert np.isnan(small.read(Window(20, 20, 2, 2))).all()
    inner = write_grid(tmp_path / "inner.tif", Affine(0.5, 0, 11, 0, -0.5, 49), (1, 1))
    cropped = open_layers(small, grid=inner)
    assert np.isfinite(cropped.read(Window(0, 0, 1, 1), halo=1)).sum() == 2
    assert inner in cropped.files


def test_select(small):
    wind = small.select(["wind"])
    assert (wind.names, wind.categorical, wind.grid) == (("wind",), ("wind",), small.grid)
    assert_array_equal(read_all(wind), [-ramp()])
    with pytest.raises(InputError, match="Did you mean 'wind'"):
        small.select(["wimd"])


def test_layers_can_be_opened_again_with_more(small, tmp_path):
    assert open_layers(small) is small
    assert open_layers(small, categorical=["rain"], continuous=["wind"]).categorical == ("rain",)
    more = open_layers(small.within("all"), write(tmp_path / "more" / "sun.tif", ramp()))
    assert (more.names, more.categorical) == (("rain", "sun", "wind"), ("wind",))
    assert more.area_given


def test_layers_in_use_pickle_and_outlive_the_working_folder(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_layers(".") as layers:
        values = layers.read(Window(0, 0, 8, 6))
        monkeypatch.chdir(tmp_path.parent)
        assert_array_equal(read_all(pickle.loads(pickle.dumps(layers))), values)


def test_windows_follow_the_blocks(large):
    tiled = [window.flatten() for window in large.select(["tiled"]).windows()]
    assert tiled[:3] == [(0, 0, 1024, 512), (1024, 0, 276, 512), (0, 512, 1024, 188)]
    striped = [window.flatten() for window in large.select(["striped"]).windows()]
    assert striped == [(0, 0, 1300, 400), (0, 400, 1300, 300)]


@given(name=st.sampled_from(["tiled", "striped"]), cells=st.integers(900, 2**21))
def test_windows_cover_the_grid_once(large, name, cells):
    windows = large.select([name]).windows(cells)
    covered = np.zeros(LARGE.shape, "int8")
    for window in windows:
        covered[window.toslices()] += 1
    assert (covered == 1).all()
    assert sum(w.width * w.height for w in windows) == LARGE.size
    assert max(w.width * w.height for w in windows) <= cells
    assert windows == sorted(windows, key=lambda w: (w.row_off, w.col_off))


def test_many_layers_get_smaller_windows(tmp_path):
    grid = write_grid(tmp_path / "grid.tif", FINE, (1000, 1000))
    layers = open_layers(write(tmp_path / "a.tif", [ramp()] * 200), grid=grid)
    assert max(w.width * w.height for w in layers.windows()) * 200 <= 2**24


@pytest.mark.parametrize("name", ["tiled", "striped"])
def test_values_at(large, name):
    cells = np.random.default_rng(0).integers(LARGE.size, size=500)
    values = large.select([name]).values_at([*cells, cells[0], -1])
    assert_array_equal(values, [[*(cells + 1), cells[0] + 1, np.nan]])
    assert values.dtype == np.float64
    assert large.values_at([]).shape == (2, 0)


def test_threads_read_together_and_handles_do_not_pile_up(large):
    def open_files():
        return [f for f in psutil.Process().open_files() if f.path in map(str, large.files)]

    windows = large.windows(2**15)
    for _ in range(5):
        with ThreadPoolExecutor(8) as pool:
            for window, values in zip(windows, pool.map(large.read, windows), strict=True):
                assert (values == LARGE[window.toslices()]).all()
    assert 0 < len(open_files()) <= 8
    large.close()
    assert open_files() == []


def test_plain_layers_load_no_heavy_library(small, tmp_path):
    script = (
        "import sys; from sdm_maxent.layers.opening import open_layers\n"
        "layers = open_layers(sys.argv[1]); layers.values_at([0]); layers.grid.cell_areas([0])\n"
        "print(*{'xarray', 'pandas', 'scipy', 'pyproj', 'shapely'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (run.stdout.strip(), run.stderr) == ("", "")
