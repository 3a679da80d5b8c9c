"""The same records in every kind of file."""

import warnings
import zipfile

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from sdm_maxent import limits
from sdm_maxent.errors import InputError
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.occurrences import read_occurrences

pytestmark = pytest.mark.filterwarnings("error")

TABLE = pd.DataFrame(
    {
        "occurrenceID": ["a", "b", "c"],
        "scientificName": ["Aloë vera", "Bufo bufo", "Bufo bufo"],
        "occurrenceStatus": ["PRESENT", "ABSENT", "PRESENT"],
        "decimalLongitude": [-8.5, -7.125, None],
        "decimalLatitude": [38.25, 39.5, None],
    }
)
TABS = TABLE.to_csv(sep="\t", index=False)
SHAPES = gpd.GeoDataFrame(
    TABLE.iloc[:, :3],
    geometry=[shapely.Point(-8.5, 38.25), shapely.Point(-7.125, 39.5), None],
    crs=4326,
)


def check(records):
    assert records["species"].tolist() == TABLE["scientificName"].tolist()
    assert records["fate"].tolist() == [Fate.USED, Fate.ABSENCE, Fate.NO_COORDINATES]
    assert records.geometry.tolist() == SHAPES.geometry.tolist()
    assert records.crs == "EPSG:4326"


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_vector_files(tmp_path, suffix):
    SHAPES.to_file(tmp_path / f"r.{suffix}")
    records = read_occurrences(tmp_path / f"r.{suffix}")
    check(records)
    assert records["row"].tolist() == [1, 2, 3]


def test_shapefiles_with_their_cut_names(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        SHAPES.to_file(tmp_path / "r.shp")
    check(read_occurrences(tmp_path / "r.shp"))
    parts = {f"my points/{part.name}": part.read_bytes() for part in tmp_path.iterdir()}
    parts["__MACOSX/my points/._r.shp"] = b"junk"
    check(read_occurrences(archive(tmp_path / "r.zip", parts)))


EBIRD = (
    "GLOBAL UNIQUE IDENTIFIER\tCOMMON NAME\tSCIENTIFIC NAME\tOBSERVATION COUNT\tLATITUDE\t"
    "LONGITUDE\tSPECIES COMMENTS\t\n"
    'a\tAloe\tAloë vera\tX\t38.25\t-8.5\t"big\t\n'
    'b\tToad\tBufo bufo\t0\t39.5\t-7.125\tone"\t\n'
    "c\tToad\tBufo bufo\t2\t\t\t\t\n"
)
OBIS = (
    "id,decimallongitude,decimallatitude,scientificname,absence\n"
    "a,-8.5,38.25,Aloë vera,false\nb,-7.125,39.5,Bufo bufo,true\nc,,,Bufo bufo,false\n"
)


@pytest.mark.parametrize(
    "members",
    [
        {"0012345-240101.csv": TABS},
        {"verbatim.txt": TABS, "occurrence.txt": TABS, "meta.xml": "<archive/>", "rights.txt": "-"},
        {"ebd_PT.txt": EBIRD, "ebd_PT_sampling.txt": TABS, "terms_of_use.txt": "Be kind."},
        {"Occurrence.csv": OBIS, "README.html": "<p>"},
    ],
    ids=["GBIF simple", "Darwin Core", "eBird", "OBIS"],
)
def test_downloads(tmp_path, members):
    records = read_occurrences(archive(tmp_path / "download.zip", members))
    check(records)
    assert records["id"].tolist() == ["a", "b", "c"]


def test_workbooks(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame({"Read me": ["Toads"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    records = read_occurrences(tmp_path / "r.xlsx")
    check(records)
    assert records["row"].tolist() == [4, 5, 6]


def test_no_sheet_or_layer_is_silently_left_out(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        for name in ("2023", "2024"):
            TABLE.to_excel(book, sheet_name=name)
            SHAPES.to_file(tmp_path / "r.gpkg", layer=name)
    for name in ("r.xlsx", "r.gpkg"):
        with pytest.raises(InputError, match=r"More than one \w+ holds records: '2023', '2024'"):
            read_occurrences(tmp_path / name)


def test_geojson_in_metres_is_not_believed_to_be_degrees(tmp_path):
    path = tmp_path / "r.geojson"
    path.write_text(SHAPES.to_crs(32629).set_crs(None, allow_override=True).to_json())
    assert read_occurrences(path).crs is None
    assert read_occurrences(path, occurrence_crs=32629).crs == "EPSG:32629"


def test_a_malformed_geojson_feature_does_not_vanish(tmp_path):
    (tmp_path / "r.geojson").write_text(SHAPES[:2].to_json().replace('"Feature"', '"feature"', 1))
    with pytest.raises(InputError, match="Only 1 of its 2 features"):
        read_occurrences(tmp_path / "r.geojson")


def test_polygons_are_refused():
    with pytest.raises(InputError, match="Row 1 is a Polygon"):
        read_occurrences(gpd.GeoDataFrame(geometry=[shapely.box(0, 0, 1, 1)]))


@pytest.mark.parametrize("suffix", ["zip", "xlsx", "gpkg", "shp", "geojson", "xls", "csv"])
def test_damaged_and_missing_files(tmp_path, suffix):
    path = tmp_path / f"r.{suffix}"
    with pytest.raises(InputError, match="no such file"):
        read_occurrences(path)
    path.write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=f"r.{suffix}: "):
        read_occurrences(path)


@pytest.mark.parametrize("name", ["r.zip", "r.xlsx"])
def test_an_oversized_archive_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", 100)
    with pytest.raises(InputError, match="past the limit"):
        read_occurrences(archive(tmp_path / name, {"r.csv": TABS}))


def test_a_compressed_table(tmp_path):
    TABLE.to_csv(tmp_path / "r.csv.gz", index=False)
    check(read_occurrences(tmp_path / "r.csv.gz"))
    TABLE.iloc[:, 3:].to_csv(tmp_path / "Lynx.csv.gz", index=False)
    assert set(read_occurrences(tmp_path / "Lynx.csv.gz")["species"]) == {"Lynx"}


@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("darwin-core-event/events.zip", "darwin-core-event/clean.csv"),
        ("darwin-core-event/renamed.zip", "darwin-core-event/clean.csv"),
        ("gpx-kmz/waypoints.gpx", "gpx-kmz/clean.kml"),
        ("gpx-kmz/waypoints.kmz", "gpx-kmz/clean.kml"),
        ("odd-paths/field!/records.geojson", "odd-paths/records.csv"),
    ],
)
def test_other_containers(cases, name, clean):
    records, expected = read_occurrences(cases / name), read_occurrences(cases / clean)
    assert records.geometry.tolist() == expected.geometry.tolist()
    assert records["species"].factorize()[0].tolist() == expected["species"].factorize()[0].tolist()


def test_an_archive_is_read_as_its_meta_xml_says(tmp_path):
    def part(tag, kind, link, terms, more=""):
        fields = "".join(f'<field index="{at}" term="dwc/{t}"/>' for at, t in enumerate(terms, 1))
        return (
            f'<{tag} rowType="dwc/{kind}" fieldsTerminatedBy="|"><files><location>{tag}.txt'
            f'</location></files><{link} index="0"/>{fields}{more}</{tag}>'
        )

    events = ["parentEventID", "decimalLatitude", "decimalLongitude"]
    found = ["scientificName", "occurrenceStatus"]
    year = '<field term="dwc/year" default="1999"/>'
    members = {
        "d/meta.xml": f"<archive>{part('core', 'Event', 'id', events, year)}"
        f"{part('extension', 'Occurrence', 'coreid', found)}</archive>",
        "d/core.txt": "site||38.25|-8.5\nvisit|site||\nother||39.5|-7.125\nempty||1|1\n",
        "d/extension.txt": "visit|Aloë vera|present\nother|Bufo bufo|absent\nlost|Bufo bufo|\n",
    }
    records = read_occurrences(archive(tmp_path / "r.zip", members))
    check(records)
    assert (records["row"].tolist(), records["date"][0]) == ([1, 2, 3], "1999")
