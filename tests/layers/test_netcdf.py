"""netCDF files and xarray objects, by the CF conventions."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine
from rasterio.windows import Window
from small_rasters import ramp, read_all, write

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import list_bands, open_layers
from sdm_maxent.layers.timeline import Period


def cube(values, lat=None, attrs=None, **axes):
    height, width = np.shape(values)[-2:]
    axes["lat"] = "lat", 49.75 - 0.5 * np.arange(height) if lat is None else lat
    axes["lon"] = "lon", 10.25 + 0.5 * np.arange(width)
    return xr.Dataset({"heat": (tuple(axes), values, attrs)}, axes)


def saved(folder, data, **options):
    data.to_netcdf(folder / "heat.nc", **options)
    return folder / "heat.nc"


@pytest.mark.parametrize("order", [1, -1])
def test_uneven_rows_lie_at_their_latitudes(tmp_path, order):
    lat = np.degrees(np.arctan(np.sinh(np.linspace(0.5, 1.5, 50))))[::order]  # Mercator's rows
    layers = open_layers(saved(tmp_path, cube(np.tile(lat[:, None], 4), lat)))
    cells = np.arange(layers.grid.height) * 4
    errors = layers.values_at(cells)[0] - layers.grid.centres(cells)[1]
    assert np.abs(errors).max() <= np.abs(np.diff(lat)).max() / 2
    assert "uneven" in layers.notes[0]


def test_a_hole_in_an_axis_is_not_filled(tmp_path):
    with pytest.raises(InputError, match="not evenly spaced"):
        open_layers(saved(tmp_path, cube(ramp(), np.array([1, 2, 3, 6, 7, 8.0]))))


@pytest.mark.parametrize(
    ("stored", "attrs"),
    [
        (ramp(), {"valid_range": np.array([0, 15], "f4")}),
        (
            (100 * ramp()).astype("i2"),
            {"valid_range": np.array([0, 60], "f4"), "scale_factor": 0.01},
        ),
    ],
    ids=["stale", "unpacked"],
)
def test_a_valid_range_blanks_no_true_value(tmp_path, stored, attrs):
    assert_allclose(read_all(open_layers(saved(tmp_path, cube(stored, attrs=attrs))))[0], ramp())


@pytest.mark.parametrize("fill", ["1.e+20", "1.E20f", "1.d+20"])
def test_a_fill_value_in_text_is_one_number(tmp_path, fill):
    path = write(tmp_path / "a.tif", ramp(), then=lambda d: d.update_tags(missing_value=fill))
    assert_array_equal(read_all(open_layers(path))[0], ramp())


def test_a_unit_in_a_windows_code_page(tmp_path):
    path = saved(tmp_path, cube(ramp(), attrs={"units": "#C"}), format="NETCDF3_CLASSIC")
    path.write_bytes(path.read_bytes().replace(b"#C", b"\xb0C"))
    assert_array_equal(read_all(open_layers(path))[0], ramp())


@pytest.mark.parametrize("as_file", [True, False])
def test_axes_in_kilometres(tmp_path, as_file):
    mapping = pyproj.CRS(3035).to_cf()
    del mapping["crs_wkt"]
    mapping |= {"false_easting": 4321.0, "false_northing": 3210.0}
    axes = {"y": 3210.0 - 10 * np.arange(6), "x": 4321.0 + 10 * np.arange(8)}
    data = xr.Dataset(
        {"heat": (("y", "x"), ramp(), {"grid_mapping": "laea"}), "laea": ((), 0, mapping)},
        {name: (name, values, {"units": "km"}) for name, values in axes.items()},
    )
    grid = open_layers(saved(tmp_path, data) if as_file else data).grid
    assert_allclose(grid.cell_areas([0]), 100, rtol=1e-3)
    assert_allclose(np.ravel(grid.lonlat([0])), [10, 52])


def test_unsigned_bytes_unwritten_cells_and_groups(tmp_path):
    path = saved(tmp_path, cube(ramp()).drop_vars("heat"))
    with netCDF4.Dataset(path, "a") as file:
        group = file.createGroup("land")
        cover = group.createVariable("cover", "i1", ("lat", "lon"), fill_value=-1)
        cover[:] = (ramp() + 207).astype("u1").view("i1")
        cover._Unsigned = "true"
        group.createVariable("height", "i2", ("lat", "lon"))[:5] = ramp()[:5]
    cover, height = read_all(open_layers(path))
    assert_array_equal(cover, np.where(ramp() < 48, ramp() + 207, np.nan))
    assert_array_equal(height, np.where(ramp() <= 40, ramp(), np.nan))


@pytest.mark.parametrize("name", ["heat.nc", "température.nc"])
def test_threads_and_workers_read_one_step_each(tmp_path, name):
    values = np.arange(40 * 48, dtype="f4").reshape(40, 6, 8)
    data = cube(values, time=pd.date_range("2020", periods=40))
    path = saved(tmp_path, data, encoding={"heat": {"zlib": True}}).rename(tmp_path / name)
    bands = pickle.loads(pickle.dumps(list_bands(path)[0]))

    def read(band):
        band.store.close()
        return band.read(Window(2, 1, 3, 4))

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(read, bands)), values[:, 1:5, 2:5])


def since(units, values, **attrs):
    return "time", values, {"units": units, **attrs}


@pytest.mark.parametrize(
    ("time", "second"),
    [
        (pd.date_range("2020-01-01 12:00", periods=3), "2020-01-02 2020-01-03"),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09"]), "2020-01-02 2020-01-03"),
        (pd.to_datetime(["2020-05-01", "2020-05-17", "2021-05-01"]), "2020-05-17 2020-06-02"),
        (pd.to_datetime(["2020-01-11", "2020-01-21", "2020-02-01"]), "2020-01-21 2020-02-01"),
        (pd.date_range("2020-01", periods=3, freq="MS"), "2020-02-01 2020-03-01"),
        (pd.date_range("2020-01", periods=3, freq="ME"), "2020-02-01 2020-03-01"),
        (pd.to_datetime(["2020-01-16", "2020-02-15", "2020-03-16"]), "2020-02-01 2020-03-01"),
        (pd.to_datetime(["2020-01-16", "2020-04-16", "2020-07-16"]), "2020-03-01 2020-06-01"),
        (pd.to_datetime(["2019-07-02", "2020-07-01", "2021-07-02"]), "2020-01-01 2021-01-01"),
        (pd.to_datetime(["2020", "2030", "2040"]), "2030-01-01 2040-01-01"),
        (since("days since 2050-1-1", [15, 45, 75], calendar="360_day"), "2050-02-01 2050-03-01"),
        (since("days since 2020-2-27", [0, 1, 2], calendar="noleap"), "2020-02-28 2020-03-01"),
        (since("months since 1960-01-01", [12.5, 13.5, 14.5]), "1961-02-01 1961-03-01"),
    ],
)
def test_a_step_lasts_as_long_as_its_axis_shows(tmp_path, time, second):
    data = cube([ramp()] * 3, time=time)
    for source in (data, saved(tmp_path, data)):
        band = list_bands(source)[0][1]
        assert (band.name, band.variable) == ("heat_2", "heat")
        assert band.period == Period(*map(date.fromisoformat, second.split()))


def test_bounds_outrank_the_stamps(tmp_path):
    data = cube([ramp()] * 2, time=since("days since 2020-1-1", [31, 60], bounds="ends"))
    data["ends"] = ("time", "two"), [[0, 31], [31, 60]]
    path = saved(tmp_path, data)
    for source in (path, xr.load_dataset(path)):
        assert list_bands(source)[0][0].period == Period(date(2020, 1, 1), date(2020, 2, 1))


@pytest.mark.parametrize("kind", ["month", "climatology", "bounds", "year 0"])
def test_a_climatology_is_of_any_year(tmp_path, kind):
    if kind == "month":
        data = cube([ramp()] * 2, month=[11, 12])
    elif kind == "year 0":
        data = cube([ramp()] * 2, time=since("days since 0000-01-01", [319, 349]))
    else:
        data = cube([ramp()] * 2, time=since("days since 1961-1-1", [319, 349], **{kind: "ends"}))
        data["ends"] = ("time", "two"), [[304, 10926], [334, 10957]]
    assert [band.period for band in list_bands(saved(tmp_path, data))[0]] == [
        Period(date(2000, 11, 1), date(2000, 12, 1), True),
        Period(date(2000, 12, 1), date(2001, 1, 1), True),
    ]


def test_depth_is_not_time():
    data = cube([[ramp()] * 2] * 2, time=pd.date_range("2020", periods=2), depth=[1, 12])
    steps = [(band.variable, band.period.start.day) for band in list_bands(data)[0]]
    assert steps == [("heat_1", 1), ("heat_2", 1), ("heat_1", 2), ("heat_2", 2)]
    assert {band.period for band in list_bands(data.isel(time=0))[0]} == {None}


def test_a_series_has_one_vote_for_the_grid(tmp_path):
    data = cube([ramp()] * 3, time=pd.date_range("2020", periods=3))
    coarse = write(tmp_path / "a.tif", ramp(3, 4), Affine(1, 0, 10, 0, -1, 50))
    assert open_layers(data, coarse).grid.shape == (3, 4)
