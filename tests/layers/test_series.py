"""Series are found as they come, and nothing else is taken for one."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import xarray as xr
from cubes import MONTHS, SHAPE, cube, field, numbered, write_steps
from rasterio.windows import Window

import sdm_maxent as sdm
from sdm_maxent.layers.timeline import label, parse_period

WHOLE = Window(0, 0, *SHAPE[::-1])
DAYS = pd.date_range("2018-02-25", periods=8)
YEARS = pd.date_range("2016-01-01", periods=3, freq="YS")


def labels(layers):
    return [label(step) for step in layers.steps]


def numbers(layers, name="step"):
    row = layers.names.index(name)
    return [round(float(layers.at(step).read(WHOLE)[row].mean()), 1) for step in layers.steps]


@pytest.mark.parametrize(
    ("times", "name", "given", "variable", "first"),
    [
        (DAYS, "sst_{time:%Y%m%d}.tif", "", "sst", "2018-02-25"),
        (DAYS, "X{time:%Y.%m.%d}_sst.tif", "", "sst", "2018-02-25"),
        (DAYS, "MOD11A1.A{time:%Y%j}.LST.tif", "", "MOD11A1.LST", "2018-02-25"),
        (DAYS, "{time:%Y-%m-%d}/sst.tif", "{date}", "sst", "2018-02-25"),
        (DAYS, "sst/{time:%Y-%m-%d}.tif", "sst", "sst", "2018-02-25"),
        (DAYS, "LST_doy{time:%Y%j}000000_aid1.tif", "", "LST_aid1", "2018-02-25"),
        (DAYS, "MOD.A{time:%Y%j}.061.2021{time:%j%d}3456.tif", "", "MOD.061", "2018-02-25"),
        (DAYS, "LC08_{time:%Y%m%d}_2020{time:%m%d}_02_T1.tif", "", "LC08_02_T1", "2018-02-25"),
        (DAYS, "sst_{time:%Y_%j}.tif", "sst_{date}.tif", "sst", "2018-02-25"),
        (DAYS, "{time:%Y%m%d}_sea_temp.tif", "{date}_*.tif", "sea_temp", "2018-02-25"),
        (MONTHS, "sst_{time:%b%Y}.tif", "sst_{month}{year}.tif", "sst", "2018-01"),
        (MONTHS, "b12_{time.month}.tif", "*_{month}.tif", "b12", "01"),
        (MONTHS, "sst_{time:%Y-%m}.tif", "", "sst", "2018-01"),
        (MONTHS, "sst_{time:%Y_%m}_15.tif", "", "sst", "2018-01"),
        (MONTHS, "sst_{time.month}.tif", "sst_{month}.tif", "sst", "01"),
        (MONTHS, "sst_{time:%b}.tif", "sst_{month}.tif", "sst", "01"),
        (MONTHS, "{time:%Y}/sst{time:%m}.tif", "{year}/sst{month}.tif", "sst", "2018-01"),
        (YEARS, "bio/{time:%Y}/bio1.tif", "bio/{year}", "bio1", "2016"),
        (YEARS, "forest_{time:%Y}.tif", "forest_{year}.tif", "forest", "2016"),
    ],
)
def test_dated_files(tmp_path, times, name, given, variable, first):
    layers = sdm.open_layers(write_steps(tmp_path, numbered(times), name) / given)
    assert layers.names == (variable,) and labels(layers)[0] == first
    assert numbers(layers, variable) == [*range(len(times))]
    assert any(first in note for note in layers.notes)


@pytest.mark.parametrize("name", ["rain_{time.month}.tif", "bio_{time:%Y_%m}.tif"])
def test_numbered_files_stay_layers(tmp_path, name):
    layers = sdm.open_layers(write_steps(tmp_path, numbered(MONTHS), name))
    assert len(layers.names) == 12 and not layers.steps


def test_lone_dated_files_keep_their_names(tmp_path):
    for name in ("dem", "soil"):
        write_steps(tmp_path, numbered(DAYS[:1]).rename(name))
    assert sdm.open_layers(tmp_path).names == ("dem_2018-02-25", "soil_2018-02-25")


def test_files_named_by_their_dates_take_their_folders_name(tmp_path):
    folders = [write_steps(tmp_path / n, numbered(DAYS), "{time:%Y%m%d}.tif") for n in ("a", "b")]
    assert [*sdm.open_layers(folders).series] == ["a", "b"]


def test_dated_tiles_are_one_series_though_one_is_absent(tmp_path):
    name = "MOD.A{{time:%Y%j}}.h{0}v05.061.2021{{time:%j}}1234{0}.tif"
    write_steps(tmp_path, numbered(MONTHS)[:, :, :20], name.format(10))
    layers = sdm.open_layers(write_steps(tmp_path, numbered(MONTHS)[1:, :, 20:], name.format(11)))
    assert layers.names == ("MOD.061",) and layers.grid.shape == SHAPE
    assert np.isnan(layers.at(0).read(WHOLE)).mean() == 0.5 and numbers(layers, "MOD.061")[11] == 11


def test_an_axis_may_count_years():
    series = numbered([2016, 2017])
    series["time"].attrs["units"] = "year"
    assert labels(sdm.open_layers(series)) == ["2016", "2017"]


def test_dated_band_names(tmp_path):
    numbered(MONTHS).rio.to_raster(path := tmp_path / "stack.tif")
    with rasterio.open(path, "r+") as raster:
        raster.descriptions = [f"{time:%Y_%m_%d}_NDVI" for time in MONTHS[::-1]]
    assert numbers(sdm.open_layers(path), "NDVI") == [*range(11, -1, -1)]


def test_uneven_years_last_until_the_next():
    series = numbered(pd.to_datetime(["2001", "2004", "2006", "2020"]))
    assert labels(sdm.open_layers(series)) == ["2001/2003", "2004/2005", "2006/2007", "2020/2021"]


@pytest.mark.parametrize("name", ["sst.{0}.nc", "tos_{0}01-{0}12.nc", "{0}.nc"])
def test_a_netcdf_file_a_year(tmp_path, name):
    times = pd.date_range("2017-01-01", periods=24, freq="MS")
    for year, part in numbered(times).groupby("time.year"):
        part.to_netcdf(tmp_path / name.format(year))
    layers = sdm.open_layers(tmp_path)
    assert len(layers.names) == 1 and numbers(layers, *layers.names) == [*range(24)]


@pytest.mark.parametrize("driver", ["VRT", "GTiff"])  # as the plugin hands it over, and exported
def test_a_netcdf_variable_keeps_its_dates_through_gdal(tmp_path, driver):
    numbered(MONTHS).rio.write_coordinate_system().to_netcdf(tmp_path / "ocean.nc")
    path = tmp_path / f"step.{driver[-4:].lower()}"
    rasterio.shutil.copy(f'NETCDF:"{tmp_path / "ocean.nc"}":step', path, driver=driver)
    layers = sdm.open_layers(path)
    assert labels(layers) == [*MONTHS.strftime("%Y-%m")]
    assert numbers(layers) == [*range(12)]


def test_a_depth_axis_is_no_time():
    layers = sdm.open_layers(numbered([2000, 2010, 2020]).rename(time="depth"))
    assert len(layers.names) == 3 and not layers.steps


def test_days_months_years_and_a_climatology_mix():
    normal = numbered(np.arange(1, 13)).rename(time="month").rename("normal")
    parts = [numbered(DAYS), numbered(MONTHS).rename("month"), numbered(YEARS).rename("year")]
    layers = sdm.open_layers([*parts, normal, cube(field(1), name="depth")])
    assert labels(layers) == [f"{day:%Y-%m-%d}" for day in DAYS]
    assert numbers(layers, "month") == numbers(layers, "normal") == [1] * 4 + [2] * 4
    assert set(numbers(layers, "year")) == {2}


def test_a_short_hole_is_a_gap_and_a_long_one_is_no_time():
    holed = numbered(MONTHS).isel(time=[0, 2, 3, 9, 10, 11])
    layers = sdm.open_layers([holed, numbered(MONTHS).rename("whole")])
    assert labels(layers) == [f"2018-{month:02}" for month in (1, 2, 3, 4, 10, 11, 12)]
    assert np.isnan(layers.at(1).read(WHOLE)).all(axis=(1, 2)).tolist() == [True, False]


def test_series_that_share_no_time_are_refused():
    with pytest.raises(sdm.InputError, match=r"share no time.*2016.*--time mean"):
        sdm.open_layers([numbered(DAYS), numbered(YEARS[:2]).rename("old")])


def test_a_cell_that_one_step_measures_is_in_every_step():
    series = numbered(pd.date_range("2018-01-01", periods=60))
    series[:, :5] = np.nan
    for step in range(0, 60, 3):
        series[step, 0, step // 3] = step
    layers = sdm.open_layers(series)
    np.testing.assert_array_equal(layers.at(7).extent(WHOLE), series.notnull().any("time"))


def test_the_mean_a_period_and_a_window():
    series = numbered(MONTHS).where(np.random.default_rng(0).random((12, *SHAPE)) > 0.3)
    mean = sdm.open_layers(series, time="mean", period="2018-03/2018-08").to_xarray()["step"]
    np.testing.assert_allclose(mean, series[2:8].mean("time"), atol=1e-5)
    assert labels(sdm.open_layers(series, period="2018-06-30/2018-07-01")) == ["2018-06", "2018-07"]
    assert len(sdm.open_layers(series, time="separate").names) == 12
    assert numbers(sdm.open_layers(numbered(DAYS), window=3)) == [1, 2, 3, 4, 5, 6]
    for settings, message in (
        ({"period": "2030"}, "no step in --period 2030.*2018-01 to 2018-12"),
        ({"period": "March"}, "FROM/TO"),
        ({"window": "rain=3"}, "no layer named 'rain'"),
    ):
        with pytest.raises(sdm.InputError, match=message):
            _ = sdm.open_layers(series, **settings).steps
    with pytest.raises(sdm.InputError, match="none does"):
        sdm.open_layers(cube(field(1)), period="2018")


def test_the_mean_of_classes_is_the_commonest():
    classes = cube([np.full(SHAPE, code) + 10 * (field(1) > 0) for code in (1, 7, 1)], YEARS)
    layers = sdm.open_layers(classes, categorical="heat", time="mean")
    assert set(np.unique(layers.read(WHOLE))) == {1, 11}


def test_settings_name_a_series_or_one_of_its_steps():
    series = numbered(MONTHS)
    assert [*sdm.open_layers(series, rename={"step": "sst"}).series] == ["sst"]
    july = sdm.open_layers(series, layer="step_7")
    assert july.names == ("step_7",) and round(july.read(WHOLE).mean()) == 6


def test_to_xarray_gives_back_the_series():
    data = xr.merge([numbered(MONTHS), cube(field(1))], compat="override")
    back = sdm.open_layers(data).to_xarray()
    for name in data.data_vars:
        np.testing.assert_array_equal(back[name], data[name])
    assert list(back["time"].values) == list(MONTHS.values)


@pytest.mark.parametrize("text", ["2018", "2018-08", "2018-06/2018-09", "2018-08-03/2019-01-09"])
def test_a_period_reads_as_it_is_written(text):
    assert label(parse_period(text)) == text
    assert parse_period("2080/2090").end == date(2091, 1, 1)
