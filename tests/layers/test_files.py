import pickle
import sqlite3
import subprocess
import sys
from typing import get_args

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from numpy.testing import assert_array_equal
from small_rasters import ramp, read_all, write

from sdm_maxent.errors import InputError
from sdm_maxent.layers.formats import RESULT_KINDS, content_digest
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.maps.geotiff import Kind
from sdm_maxent.vectors import write_geopackage


def write_text_grid(path, values, ncols, nrows, per_line, end="\n"):
    header = [f"NCOLS {ncols}", f"nrows {nrows}", "xllcenter 0", "yllcenter 0", "cellsize 1"]
    numbers = [f"{value:g}" for value in values.ravel()]
    lines = [" ".join(numbers[i : i + per_line]) for i in range(0, len(numbers), per_line)]
    path.write_bytes(end.join([*header, "NODATA_value -9999", *lines]).encode())
    return path


@pytest.mark.parametrize(("ncols", "nrows"), [(39, 30), (41, 30), (40, 29), (40, 31), (30, 40)])
def test_a_text_grid_must_match_its_header(tmp_path, ncols, nrows):
    path = write_text_grid(tmp_path / "rain.asc", ramp(30, 40), ncols, nrows, 40)
    with pytest.raises(InputError, match=rf"rain\.asc .* {ncols} columns .* has 40 values"):
        open_layers(path)


@pytest.mark.parametrize(("per_line", "end"), [(40, "\r\n"), (7, "\n"), (1200, "\n")])
def test_the_rows_of_a_text_grid_may_break_anywhere(tmp_path, per_line, end):
    path = write_text_grid(tmp_path / "rain.asc", ramp(30, 40), 40, 30, per_line, end)
    assert_array_equal(read_all(open_layers(path))[0], ramp(30, 40))


@pytest.mark.parametrize("end", [" \n", "\t \r\n"])
def test_the_lines_of_an_r_header_may_end_in_spaces(tmp_path, end):
    header = "[georeference] nrows=6 ncols=8 xmin=0 ymin=0 xmax=8 ymax=6 [data] datatype=FLT4S "
    header += "byteorder=big nbands=1 bandorder=BIL nodatavalue=-3.4e+38 "
    folder = tmp_path / "R & é"
    folder.mkdir()
    (folder / "rain.grd").write_bytes(header.replace(" ", end).encode())
    ramp().astype(">f4").tofile(folder / "rain.gri")
    layers = pickle.loads(pickle.dumps(open_layers(folder)))
    assert_array_equal(read_all(layers)[0], ramp())
    assert layers.files == (folder / "rain.grd", folder / "rain.gri")


def test_odd_folder_names_are_kept(tmp_path):
    folder = tmp_path / "NETCDF" / "field!"
    folder.mkdir(parents=True)
    axes = {
        "lat": ("lat", 5.5 - np.arange(6), {"units": "degrees_north"}),
        "lon": ("lon", 0.5 + np.arange(8), {"units": "degrees_east"}),
    }
    xr.Dataset(dict.fromkeys("ab", (("lat", "lon"), ramp())), axes).to_netcdf(folder / "c.nc")
    area = folder / "area.geojson"
    area.write_text(gpd.GeoSeries([shapely.box(0, 0, 4, 6)]).to_json())
    assert_array_equal(read_all(open_layers(folder, area=area)), [ramp()[:, :4]] * 2)


def write_result(path):
    def describe(dataset):
        dataset.descriptions = ["suitability"]
        dataset.update_tags(kind="suitability")

    return write(path, ramp() / 50, then=describe)


def test_our_results_in_a_folder_are_not_layers(tmp_path):
    result = write_result(tmp_path / "suitability.tif")
    with pytest.raises(InputError, match="only results"):
        open_layers(tmp_path)
    write(tmp_path / "rain.tif", ramp())
    layers = open_layers(tmp_path)
    assert (layers.names, layers.files) == (("rain",), (tmp_path / "rain.tif",))
    assert "not layers: suitability.tif" in layers.notes[0]
    assert open_layers(tmp_path, layer="*").names == ("rain",)
    assert open_layers(tmp_path, layer=["rain", "suitability"]).names == ("rain", "suitability")
    assert "is used as a layer" in open_layers(result).notes[0]


def test_every_kind_of_map_is_known_as_a_result():
    assert set(get_args(Kind)) <= RESULT_KINDS


def add_statistics(path):
    with rasterio.open(path) as raster:
        raster.stats()
    assert "STATISTICS_MEAN" in path.with_suffix(".tif.aux.xml").read_text()


def test_statistics_beside_a_layer_are_no_input(tmp_path):
    path = write(tmp_path / "rain.tif", ramp())
    add_statistics(path)
    assert open_layers(path).files == (path,)


@pytest.mark.parametrize(
    "fact",
    [
        '<PAMRasterBand band="1"><CategoryNames><Category></Category><Category>Bog {}</Category>'
        "</CategoryNames></PAMRasterBand>",
        '<PAMRasterBand band="1"><NoDataValue>{}</NoDataValue></PAMRasterBand>',
        "<SRS>EPSG:3263{}</SRS>",
    ],
    ids=["names", "nodata", "crs"],
)
def test_a_sidecar_counts_for_its_facts_alone(tmp_path, fact):
    path, sidecar = write(tmp_path / "rain.tif", ramp(), crs=None), tmp_path / "rain.tif.aux.xml"
    sidecar.write_text(f"<PAMDataset>{fact.format(1)}</PAMDataset>")
    assert sidecar in open_layers(path).files
    first = content_digest(sidecar)
    add_statistics(path)
    assert content_digest(sidecar) == first
    sidecar.write_text(f"<PAMDataset>{fact.format(2)}</PAMDataset>")
    assert content_digest(sidecar) != first


def test_edits_to_an_open_geopackage_count(tmp_path):
    area = tmp_path / "area.gpkg"
    boxes = [shapely.box(10, 47, 11, 50), shapely.box(12, 47, 13, 50)]
    write_geopackage([gpd.GeoDataFrame(geometry=boxes, crs=4326)], area, "area")
    editor = sqlite3.connect(area, isolation_level=None)
    editor.execute("PRAGMA journal_mode=WAL")
    before, stored = content_digest(area), area.read_bytes()
    editor.execute("DELETE FROM area WHERE fid = 2")
    assert area.read_bytes() == stored
    assert content_digest(area) != before
    editor.close()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
def test_200_layers_on_8_threads_need_no_more_than_256_open_files(tmp_path):
    for i in range(200):
        write(tmp_path / f"{i}.tif", ramp(8, 8) + i, crs=None)
    script = """if True:
        import resource, sys
        from concurrent.futures import ThreadPoolExecutor
        from sdm_maxent import open_layers
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        layers = open_layers(sys.argv[1])
        with ThreadPoolExecutor(8) as pool:
            print(sum(values.sum(dtype=int) for values in pool.map(layers.read, layers.windows(8))))
    """
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert run.stdout.strip() == str(200 * 2080 + 64 * 19900), run.stderr
