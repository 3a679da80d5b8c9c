"""Files and arrays as people have them."""

import pickle

import dask.array
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.enums import ColorInterp
from rasterio.transform import Affine
from rasterio.windows import Window
from small_rasters import DEGREES, ramp, read_all, write

from sdm_maxent.errors import InputError
from sdm_maxent.layers.opening import open_layers

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::PendingDeprecationWarning:(rasterio|rioxarray)"
)

FORMATS = {
    "tif": "GTiff",
    "TIF": "GTiff",
    "asc": "AAIGrid",
    "txt": "AAIGrid",
    "bil": "EHdr",
    "grd": "RRASTER",
    "img": "HFA",
    "vrt": "VRT",
    "nc": "netCDF",
}


def convert(tmp_path, suffix, values, **profile):
    source = write(tmp_path / "source.tif", values, **profile)
    (tmp_path / "layers").mkdir()
    path = tmp_path / "layers" / f"rain.{suffix}"
    rasterio.shutil.copy(source, path, driver=FORMATS[suffix])
    return path


def write_vrt(path, *bands):
    """Each band is a list of (file name, first column) of rasters of 6 by 4 cells."""
    rect = 'yOff="0" xSize="4" ySize="6"'
    text = "".join(
        '<VRTRasterBand dataType="Float32">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
            f'<SrcRect xOff="0" {rect}/><DstRect xOff="{col}" {rect}/></SimpleSource>'
            for name, col in sources
        )
        + "</VRTRasterBand>"
        for sources in bands
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{4 * len(bands[0])}" rasterYSize="6"><SRS>EPSG:4326</SRS>'
        f"<GeoTransform>10, 0.5, 0, 50, 0, -0.5</GeoTransform>{text}</VRTDataset>"
    )


def lonlat_array(values, **attrs):
    coords = {"lat": 49.75 - 0.5 * np.arange(6), "lon": 10.25 + 0.5 * np.arange(8)}
    return xr.DataArray(values, coords, ("lat", "lon"), "rain", attrs)


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_layer(tmp_path, suffix, capfd):
    values = ramp() / np.float32(7)
    values[1, 2] = -1
    folder = convert(tmp_path, suffix, values, nodata=-1).parent
    for clutter in ("README.txt", "._rain.tif", "rain.qml", "notes.pdf", "old.tif.ovr", "old.tfw"):
        (folder / clutter).write_text("not a layer")
    layers = open_layers(folder, write(tmp_path / "twin.tif", ramp()))
    assert (layers.names, layers.notes) == (("rain", "twin"), ())
    assert layers.grid.transform == DEGREES
    assert_array_equal(read_all(layers)[0], np.where(values == -1, np.nan, values))
    needed = {"asc": "rain.prj", "bil": "rain.hdr", "grd": "rain.gri", "vrt": "source.tif"}
    assert {f"rain.{suffix}", needed.get(suffix, "twin.tif")} <= {f.name for f in layers.files}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("dtype", "gap", "tag"),
    [
        ("float32", np.nan, -1),
        ("float32", np.inf, None),
        ("float32", -3.4e38, -np.finfo("float32").max),
        ("float32", 9.96921e36, None),
        ("float32", -999.9, -999.9),
        ("float32", -9999, np.nan),
        ("float64", -1.7e308, None),
        ("int16", -9999, None),
        ("int16", -32768, None),
        ("int32", -(2**31), None),
        ("uint8", 0, 0),
    ],
)
@pytest.mark.parametrize("neighbour", ["float32", "float64"])
def test_gaps_however_they_are_marked(tmp_path, dtype, gap, tag, neighbour):
    values = ramp(dtype=dtype)
    values[2, 3] = gap
    write(tmp_path / "a.tif", values, nodata=tag)
    write(tmp_path / "b.tif", ramp(dtype=neighbour))
    layers = open_layers(tmp_path)
    assert_array_equal(read_all(layers)[0], np.where(ramp() == 20, np.nan, ramp()))
    assert any("declares no nodata" in note for note in layers.notes) == (tag is None)


def test_scale_and_offset_apply_after_nodata(tmp_path):
    def pack(dataset):
        dataset.scales, dataset.offsets = [0.1], [-273]

    values = np.array([[3000, -32767, -9999]], "int16")
    path = write(tmp_path / "a.tif", values, nodata=-32767, then=pack)
    assert_allclose(read_all(open_layers(path)).ravel(), [27, np.nan, -1272.9])


def test_layers_keep_their_values_beside_other_types(tmp_path):
    write(tmp_path / "a.tif", ramp(dtype="uint8"))
    write(tmp_path / "b.tif", ramp(dtype="int32") + 2**24)
    write(tmp_path / "c.tif", ramp() / 3)
    layers = open_layers(tmp_path)
    assert_array_equal(read_all(layers), [ramp(), ramp(dtype="int32") + 2**24, ramp() / 3])
    assert (layers.dtype, layers.select(["a", "c"]).dtype) == ("float64", "float32")


def test_masks_and_alpha_bands_are_gaps(tmp_path):
    def mark_alpha(dataset):
        dataset.colorinterp = [ColorInterp.gray, ColorInterp.alpha]

    shown = np.where(ramp() % 5, 255, 0).astype("uint8")
    write(tmp_path / "a.tif", ramp(), then=lambda dataset: dataset.write_mask(shown))
    write(tmp_path / "b.tif", [ramp(), shown], alpha="yes", then=mark_alpha)
    write(tmp_path / "c.tif", [ramp(dtype="uint8")] * 3 + [shown])
    layers = open_layers(tmp_path)
    assert layers.names == ("a", "b", "c_1", "c_2", "c_3")
    assert_array_equal(read_all(layers), [np.where(shown, ramp(), np.nan)] * 5)


def test_the_fourth_of_four_byte_layers_is_a_layer(tmp_path):
    values = [ramp(dtype="uint8") - 1] * 4
    assert_array_equal(read_all(open_layers(write(tmp_path / "soil.tif", values))), values)


@pytest.mark.parametrize(
    ("descriptions", "names"),
    [
        (["wind"], ["stack"]),
        (["wind", "rain"], ["wind", "rain"]),
        (["wind", None], ["wind", "stack_2"]),
        (["layer", "layer"], ["stack_1", "stack_2"]),
    ],
)
def test_band_names(tmp_path, descriptions, names):
    def describe(dataset):
        dataset.descriptions = descriptions

    values = [ramp() * (i + 1) for i in range(len(names))]
    layers = open_layers(write(tmp_path / "stack.tif", values, then=describe))
    assert layers.names == tuple(sorted(names))
    assert_array_equal(read_all(layers), [values[names.index(name)] for name in layers.names])


def test_a_mosaic_hides_its_tiles(tmp_path):
    write(tmp_path / "west.tif", ramp()[:, :4])
    write(tmp_path / "east.tif", ramp()[:, 4:], Affine(0.5, 0, 12, 0, -0.5, 50))
    write_vrt(tmp_path / "height.vrt", [("west.tif", 0), ("east.tif", 4)])
    layers = open_layers(tmp_path)
    assert (layers.names, len(layers.files)) == (("height",), 3)
    assert_array_equal(read_all(layers)[0], ramp())
    (tmp_path / "east.tif").unlink()
    with pytest.raises(InputError, match=r"height\.vrt.*east\.tif"):
        read_all(open_layers(tmp_path))


def test_a_stack_gives_way_to_its_files(tmp_path):
    write(tmp_path / "rain.tif", ramp(6, 4))
    write(tmp_path / "wind.tif", ramp(6, 4))
    write_vrt(tmp_path / "all.vrt", [("rain.tif", 0)], [("wind.tif", 0)])
    assert open_layers(tmp_path).names == ("rain", "wind")


def test_netcdf_with_time_steps_bounds_and_flags(tmp_path):
    rain = lonlat_array(ramp()).sortby("lat")
    cover = (rain % 2).astype("int16").assign_attrs(flag_values=[0, 1], flag_meanings="sea land")
    data = xr.Dataset({"rain": xr.concat([rain, 2 * rain], "time"), "cover": cover})
    data["lat_bnds"] = ("lat", "bnds"), data.lat.values[:, None] + [-0.25, 0.25]
    data["time_bnds"] = ("time", "bnds"), [[0.0, 1], [1, 2]]
    data.lat.attrs["units"], data.lon.attrs["units"] = "degrees_north", "degrees_east"
    data.to_netcdf(tmp_path / "climate.nc", engine="scipy")
    for source in (tmp_path, data):
        layers = open_layers(source)
        assert layers.names == ("cover", "rain_1", "rain_2")
        assert layers.class_names == {"cover": {0: "sea", 1: "land"}}
        assert (layers.grid.transform, layers.grid.crs) == (DEGREES, "EPSG:4326")
        assert_array_equal(read_all(layers), [ramp() % 2, ramp(), 2 * ramp()])


@pytest.mark.parametrize("latitudes", [slice(None), slice(None, None, -1)])
def test_netcdf_ordered_longitude_then_latitude(tmp_path, latitudes):
    rain = lonlat_array(ramp())[latitudes, ::2].transpose()
    rain.lat.attrs["units"], rain.lon.attrs["units"] = "degrees_north", "degrees_east"
    rain.to_netcdf(tmp_path / "rain.nc", engine="scipy")
    layers = open_layers(tmp_path)
    assert layers.grid.bounds == (9.75, 47, 13.75, 50)
    assert_array_equal(read_all(layers)[0], ramp()[:, ::2])


def test_words_in_a_text_grid_are_never_read_as_zero(tmp_path):
    path = tmp_path / "rain.asc"
    header = "ncols 3\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 2\nNODATA_value -9999\n"
    path.write_text(header + "0 nan 3\n")
    assert_array_equal(read_all(open_layers(path)).ravel(), [0, np.nan, 3])
    path.write_text(header + "0 NA 3\n")
    with pytest.raises(InputError, match=r"rain\.asc marks gaps with NA"):
        open_layers(path)


@pytest.mark.parametrize("options", [{}, {"mask_and_scale": True}, {"chunks": 4}])
def test_rioxarray_gives_the_same_as_the_file(tmp_path, options):
    def describe(dataset):
        dataset.descriptions, dataset.scales = ("wind", "rain"), (0.5, 0.5)

    transform = Affine(1000 / 3, 0, 5e5, 0, -250, 4e6)
    values = [ramp(dtype="int16"), -ramp(dtype="int16")]
    path = write(tmp_path / "a.tif", values, transform, "EPSG:32633", describe, nodata=7)
    from_file = open_layers(path)
    with rioxarray.open_rasterio(path, **options) as array:
        layers = open_layers(array)
        assert (layers.names, layers.grid) == (from_file.names, from_file.grid)
        assert_array_equal(read_all(layers), read_all(from_file))
        assert_allclose(open_layers(array[:, 2:, ::2]).grid.centres([0]), layers.grid.centres([16]))


def test_xarray_in_any_orientation():
    array = lonlat_array(ramp(), _FillValue=5)[::-1, ::-1].transpose()
    layers = pickle.loads(pickle.dumps(open_layers(array)))
    assert layers.grid.transform == DEGREES
    assert_array_equal(read_all(layers)[0], np.where(ramp() == 5, np.nan, ramp()))
    with pytest.raises(InputError, match="not evenly spaced"):
        open_layers(array.isel(lon=[0, 1, 5]))


def test_dask_computes_only_the_window():
    computed = []

    def record(block):
        computed.append(block[0, 0])
        return block

    lazy = dask.array.from_array(ramp(), chunks=(3, 4)).map_blocks(record, meta=ramp()[:0, :0])
    data = lonlat_array(lazy).to_dataset()
    layers = open_layers(data, categorical=["rain"])
    assert computed == []
    assert_array_equal(layers.read(Window(4, 3, 2, 2))[0], ramp()[3:5, 4:6])
    assert computed == [29]


GREENS = {code: (0, 2 * code, 0) for code in range(128)}
MOTLEY = dict(enumerate(map(tuple, np.random.default_rng(0).integers(256, size=(128, 3)))))


@pytest.mark.parametrize(
    ("count", "palette", "is_categorical"),
    [(5, MOTLEY, True), (44, MOTLEY, True), (44, GREENS, False), (101, MOTLEY, False)],
)
def test_a_colour_table_means_classes_only_with_few_values(
    tmp_path, count, palette, is_categorical
):
    values = ramp(12, 12, "uint8") % count
    path = write(tmp_path / "a.tif", values, then=lambda d: d.write_colormap(1, palette))
    assert open_layers(path).categorical == ("a",) * is_categorical
    assert open_layers(path, continuous=["a"]).categorical == ()
    assert open_layers(path, categorical="a").categorical == ("a",)


@pytest.mark.parametrize(
    "xml",
    [
        "<CategoryNames><Category/><Category>Forest</Category><Category>Páramo</Category>"
        "</CategoryNames>",
        "<GDALRasterAttributeTable>"
        '<FieldDefn index="0"><Name>value</Name><Type>0</Type><Usage>0</Usage></FieldDefn>'
        '<FieldDefn index="1"><Name>cover</Name><Type>2</Type><Usage>0</Usage></FieldDefn>'
        '<Row index="0"><F>1</F><F>Forest</F></Row><Row index="1"><F>2</F><F>Páramo</F></Row>'
        "</GDALRasterAttributeTable>",
        None,
    ],
    ids=["categories", "attribute table", "ArcGIS table"],
)
def test_category_names_make_a_layer_categorical(tmp_path, xml):
    write(tmp_path / "cover.tif", ramp(dtype="uint8") % 2 + 1)
    if xml:
        text = f'<PAMDataset><PAMRasterBand band="1">{xml}</PAMRasterBand></PAMDataset>'
        (tmp_path / "cover.tif.aux.xml").write_text(text, encoding="utf-8")
    else:
        table = pd.DataFrame({"Value": [1, 2], "Count": [24, 24], "Cover": ["Forest", "Páramo"]})
        pyogrio.write_dataframe(table, tmp_path / "cover.tif.vat.dbf", driver="ESRI Shapefile")
    layers = open_layers(tmp_path)
    assert layers.class_names == {"cover": {1: "Forest", 2: "Páramo"}}
    assert (layers.categorical, len(layers.files)) == (("cover",), 2)


def test_names_for_a_few_special_codes_leave_a_layer_continuous():
    array = lonlat_array(ramp(), flag_values=[1, 2], flag_meanings="cloud water")
    assert open_layers(array).categorical == ()


@pytest.mark.parametrize("suffix", ["tif", "asc", "bil", "grd", "nc"])
def test_a_truncated_file_is_never_read_as_zeros(tmp_path, suffix, capfd):
    path = convert(tmp_path, suffix, ramp(80, 100))
    data = path.with_suffix(".gri") if suffix == "grd" else path
    data.write_bytes(data.read_bytes()[: data.stat().st_size // 2])
    with pytest.raises(InputError, match=r"rain\..*cut short"):
        read_all(open_layers(path))
    assert capfd.readouterr() == ("", "")


def test_bad_sources_are_named(tmp_path):
    good = write(tmp_path / "a" / "rain.tif", ramp(40, 40))
    (tmp_path / "broken.tif").write_text("<html>Not found</html>")
    (tmp_path / "empty").mkdir()
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        write(tmp_path / "photo.tif", ramp(), transform=None, crs=None)
    for source, options, message in [
        (tmp_path / "absent.tif", {}, r"absent\.tif does not exist"),
        (tmp_path / "broken.tif", {}, r"broken\.tif cannot be read as a raster"),
        (tmp_path / "photo.tif", {}, r"photo\.tif does not say where"),
        (tmp_path / "empty", {}, "empty holds no rasters"),
        ([], {}, "No layers"),
        (ramp(), {}, "cannot be a ndarray"),
        ([good, write(tmp_path / "b" / "rain.tif", ramp())], {}, "Two layers are named 'rain'"),
        (write(tmp_path / "days.tif", [ramp()] * 201), {}, "201 layers.*limit is 200"),
        (good, {"categorical": ["rian"]}, "Did you mean 'rain'"),
        (good, {"categorical": ["rain"]}, "more than 1,000 different values"),
        (good, {"categorical": ["rain"], "continuous": ["rain"]}, "both"),
        (good, {"layer_crs": "EPSG:99"}, "not a known CRS"),
    ]:
        with pytest.raises(InputError, match=message):
            open_layers(source, **options)


def test_odd_rasters_have_the_right_values(shared):
    paths = sorted((shared / "odd-rasters").iterdir())
    assert len(paths) == 6
    for path in paths:
        layers = open_layers(path)
        assert bool(layers.categorical) == path.name.startswith("byte-colour-table")
        assert (layers.grid.crs is None) == path.name.startswith("no-prj")
        if path.suffix == ".nc":
            with xr.open_dataset(path, engine="scipy", decode_times=False) as data:
                expected = [data[name].values[0, 0, ::-1] for name in ("anom", "err", "ice", "sst")]
            assert layers.grid.bounds == (-1, -90, 359, 90)
        elif path.suffix == ".asc":
            expected = [np.loadtxt(path, skiprows=6)]
            expected[0][expected[0] == -9999] = np.nan
        else:
            with rasterio.open(path) as dataset:
                expected = dataset.read(masked=True).astype(float).filled(np.nan)
        assert_allclose(read_all(layers), expected, rtol=1e-6, err_msg=path.name)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_signalling_nan_that_r_writes_is_an_ordinary_gap(tmp_path):
    values = ramp(dtype="float64")
    values.view("uint64")[0, 3] = 0x7FF00000000007A2
    found = read_all(open_layers(write(tmp_path / "r.tif", values)))
    assert np.fmin.reduce(found, axis=None) == 1
    assert np.isnan(found * 2).sum() == 1
