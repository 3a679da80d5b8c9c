"""Columns that could be taken wrongly: each guess is told, and a doubtful one is asked about."""

import numpy as np
import pytest
from pyproj import Transformer

from sdm_maxent.errors import InputError
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.occurrences import read_occurrences

pytestmark = pytest.mark.filterwarnings("error")


def used(records):
    return records[records["fate"] == Fate.USED]["species"].value_counts().tolist()


def places(records):
    return records.to_crs(4326).get_coordinates().to_numpy()


@pytest.mark.parametrize(
    ("name", "given", "count"),
    [("CLASS", "CLASS", 60), ("resp", "resp", 60), ("PA", "none", 60), ("observed", "none", 60)],
)
def test_a_column_that_may_be_the_response_is_asked_about(cases, name, given, count):
    path = cases / "background-as-presence" / f"{name}.csv"
    with pytest.raises(InputError, match=f'--presence-column "{name}".*--presence-column none'):
        read_occurrences(path)
    assert used(read_occurrences(path, presence_column=given)) == [count]


def test_a_column_that_is_taken_as_the_response_is_named(cases):
    records = read_occurrences(cases / "background-as-presence/pb.csv")
    assert used(records) == [60]
    assert "'pb' is taken to mark absences, in 300 rows" in records.attrs["notes"][0]


def test_a_response_shows_however_far_down_and_however_spelled(read_column):
    for fields in (["1"] * 2000 + ["0"], ["presence", "background"]):
        with pytest.raises(InputError, match="'kind' may tell presences"):
            read_column("kind", fields)
    assert used(read_column("kind", "101", only="kind=1")) == [2]


@pytest.mark.parametrize(
    ("header", "fields"),
    [
        ("sex", "0101"),
        ("eggs", "0120"),
        ("flowering", ["yes", "no"] * 2),
        ("gbifID;hasMedia2", ["1;0", "2;1"] * 2),
        ("habitat", ["Oak forest", "Salt marsh"] * 2),
        ("site name", ["North", "South"] * 2),
        ("name", ["WP001", "WP002", "WP003", "WP004"]),
        ("name", ["Glass frog"] * 4),
    ],
)
def test_ordinary_columns_pass_without_a_word(read_column, header, fields):
    records = read_column(header, fields)
    assert (used(records), records.attrs["notes"]) == ([4], ())


def test_species_are_not_pooled(cases, read_column):
    folder = cases / "species-pooled"
    for name in ("SPEC", "individual-taxon-canonical-name"):
        records = read_occurrences(folder / f"{name}.csv")
        assert used(records) == [60, 40]
        assert f"{name!r} as the species" in records.attrs["notes"][0]
    with pytest.raises(InputError, match='--species-column "Name"'):
        read_occurrences(folder / "Name.csv")
    assert used(read_occurrences(folder / "Name.csv", species_column="none")) == [100]
    with pytest.raises(InputError, match='--species-column "Laji"'):
        read_column("Laji", ["Bufo bufo", "Rana temporaria"] * 2)


def test_row_names_are_not_species(cases, read):
    records = read_occurrences(cases / "row-names-as-species/matrix.csv")
    assert (len(records), used(records)) == (60, [60])
    assert "row number, x and y" in records.attrs["notes"][0]
    assert places(read('"","coords.x2","coords.x1"\n"1",38.5,-8.5\n')).tolist() == [[-8.5, 38.5]]


@pytest.mark.parametrize(
    ("header", "point"),
    [("lon_s,lat_s", [8, 38]), ("lon_e,lat_s", [8, -38]), ("lon (W),lat (S)", [-8, -38])],
)
def test_hemispheres_in_names(read, header, point):
    records = read(f"{header}\n8,38\n")
    assert places(records).tolist() == [point]
    assert any("south" in note for note in records.attrs["notes"]) == (point[1] < 0)


def test_a_lone_s_is_asked_about(read):
    with pytest.raises(InputError, match="may mean south"):
        read("lon,lat_s\n8,38\n")


@pytest.mark.parametrize("stated", [None, "EPSG:32629"])
def test_each_row_has_its_own_zone(cases, stated):
    records = read_occurrences(cases / "utm-zone-column/zones.csv", occurrence_crs=stated)
    clean = read_occurrences(cases / "utm-zone-column/records.csv")
    np.testing.assert_allclose(*(np.sort(places(each), 0) for each in (records, clean)), atol=1e-4)
    assert "UTM zone 29N, WGS 84 / UTM zone 30N" in records.attrs["notes"][0]


@pytest.mark.parametrize(
    ("header", "fields", "northing", "stated", "truth"),
    [
        ("zone", "23K", 7_500_000, None, 32723),
        ("zone", "23 S", 7_500_000, None, 32723),
        ("zone", "29S", 4_200_000, 32629, 32629),
        ("UTM zone", "30", 4_200_000, 23029, 23030),
        ("zone,datum", "30T,ED50", 4_600_000, None, 23030),
        ("zone", "2", 4_200_000, 32629, 32629),
    ],
)
def test_zones(read, header, fields, northing, stated, truth):
    records = read(f"x,y,{header}\n400000,{northing},{fields}\n", occurrence_crs=stated)
    expected = Transformer.from_crs(truth, 4326, always_xy=True).transform(400_000, northing)
    np.testing.assert_allclose(places(records)[0], expected, atol=1e-7)


def test_band_s_is_not_taken_for_the_south(read):
    with pytest.raises(InputError, match="southern hemisphere, or the band"):
        read("x,y,zone\n400000,4200000,29S\n")


def test_each_row_has_its_own_datum(read):
    datums = ["ED50", "European Datum 1950", "EPSG:4230", "WGS84", "", "unknown", "Odd"]
    records = read("lon,lat,geodeticDatum\n" + "".join(f"-6,40,{datum}\n" for datum in datums))
    shifted = Transformer.from_crs(4230, 4326, always_xy=True).transform(-6, 40)
    np.testing.assert_allclose(places(records), [shifted] * 3 + [(-6, 40)] * 4, atol=1e-9)
    assert abs(shifted[0] + 6) > 1e-3
    assert ["ED50" in records.attrs["notes"][0], "'Odd'" in records.attrs["notes"][1]] == [True] * 2
