"""Vector files under names that pyogrio would take for URLs."""

import shutil
import sqlite3
from contextlib import closing

import geopandas as gpd
import pyogrio
import pytest

from sdm_maxent.vectors import gdal_path, write_geopackage

pytestmark = pytest.mark.filterwarnings("error")

FRAME = gpd.GeoDataFrame({"name": ["Aloë"]}, geometry=gpd.points_from_xy([1], [2]), crs=4326)


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "zip"])
def test_reading(tmp_path, suffix):
    plain, odd = tmp_path / "plain", tmp_path / "field, wet!"
    plain.mkdir(), odd.mkdir()
    FRAME.to_file(plain / f"r.{suffix.replace('zip', 'shp')}")
    shutil.make_archive(odd / "new!r", "zip", plain)
    for file in plain.iterdir():
        file.rename(odd / f"new!{file.name}")
    found = pyogrio.read_dataframe(gdal_path(odd / f"new!r.{suffix}"))
    assert (found["name"].tolist(), found.crs) == (["Aloë"], FRAME.crs)


def test_a_large_table_is_written_whole(tmp_path):
    columns = {"date": [None, None, "2020", None, "2021"], "metres": [None, None, 1.5, 2, None]}
    frame = gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy(range(5), range(5)), crs=4326)
    write_geopackage([frame[:2], frame[2:4], frame[4:]], tmp_path / "r.gpkg", "sites")
    assert gpd.read_file(tmp_path / "r.gpkg").equals(frame)


def test_a_geopackage_is_written_and_read_with_its_latest_edits(tmp_path):
    path = tmp_path / "out!" / "r.gpkg"
    path.parent.mkdir()
    write_geopackage([FRAME], path, "sites", layer_options={"SPATIAL_INDEX": "NO"})
    assert [*path.parent.iterdir()] == [path]
    with closing(sqlite3.connect(path)) as editor:
        editor.executescript("PRAGMA journal_mode=WAL; UPDATE sites SET name = 'Bufo';")
        assert pyogrio.read_dataframe(gdal_path(path), layer="sites")["name"].tolist() == ["Bufo"]
