"""What a table of records says, however it was typed."""

import csv
import io

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdm_maxent.errors import InputError
from sdm_maxent.records import tables
from sdm_maxent.records.columns import Wanted
from sdm_maxent.records.coordinates import to_coordinate
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.filters import Filters
from sdm_maxent.records.occurrences import OWN_COLUMNS, read_occurrences, read_table

pytestmark = pytest.mark.filterwarnings("error")


def points(records):
    return [point and (point.x, point.y) for point in records.geometry]


TWO = [(-8.5, 38.25), (-7.125, 39.5)]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("species,lon,lat\nA b,-8.5,38.25\nA b,-7.125,39.5\n", [2, 3]),
        ("LAT;Long ;Scientific Name\r\n38,25;-8,5; A  b\r\n\r\n;;\r\n39,5;-7,125;A b", [2, 5]),
        ('species,dd long,dd lat\r"A b","-8,5","38,25"\r"A b","-7,125","39,5"\r', [2, 3]),
        ("sep=|\ntaxon|X|Y\nA b|\u22128.5|38.25\nA\u00a0b|-7.125e0|39.5\n", [3, 4]),
        ("Survey, with lat, lon\n\nspecies,lon,lat\nA b,-8.5,38.25\nA b,-7.125,39.5\n", [4, 5]),
        ("species,lon,lat\nA b,-8.5,38.25\nspecies,lon,lat\nA b,-7.125,39.5,\n", [2, 4]),
        ('"species" "lon" "lat"\n"1" "A b" -8.5 38.25\n"2" "A b" -7.125 39.5\n', [2, 3]),
        ("Genus,Species,Longitude (°W),Latitude (°N)\nA,b,8.5,38.25\nA,b,7.125,39.5\n", [2, 3]),
        ("Espèce,site_lon,site_lat,notes\nA b,-8.5,38.25\nA b,-7.125,39.5,wet, shady\n", [2, 3]),
        ("species,lon,lat\nA b,8°30'W,38°15'N\nA b,W 7 7 30,N 39 30 00\n", [2, 3]),
        ("name,first,second\nA b,-8.5,38.25\nA b,-7.125,39.5\n", [2, 3]),
        ("name,mylat,mylon\nA b,38.25,-8.5\nA b,39.5,-7.125\n", [2, 3]),
        ("A b,-8.5,38.25\nA b,-7.125,39.5\n", [1, 2]),
        ("species,x,y,lat,lon\nA b,5e5,4e6,38.25,-8.5\nA b,6e5,4e6,39.5,-7.125\n", [2, 3]),
        ('notes,species,x,y\n"two,\nlines",A b,-8.5,38.25\n5" tall,A b,-7.125,39.5\n', [2, 4]),
    ],
)
def test_the_same_records_typed_in_other_ways(read, text, rows):
    records = read(text)
    assert points(records) == TWO
    assert records["row"].tolist() == rows
    assert records["species"].tolist() == ["A b"] * 2
    assert records["fate"].tolist() == [Fate.USED] * 2
    assert records.crs == "EPSG:4326"


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["Bufo bufo", "Müller's frog", "Aloë sp., cf. vera", '"=1+1"; <b>']),
            st.floats(-180, 180),
            st.floats(1, 90),
            st.text(' ,;"\néaz', max_size=8) | st.text('\t"a', max_size=4),
        ),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    order=st.permutations(range(4)),
    title=st.sampled_from(["", "Frogs of Évora, 2024\n\n"]),
)
def test_whatever_a_spreadsheet_saves_reads_back_exactly(
    read, rows, separator, mark, encoding, newline, order, title
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline)
    typed = [(s, repr(x).replace(".", mark), repr(y).replace(".", mark), n) for s, x, y, n in rows]
    for row in [("Species", "Longitude", "Latitude", "Notes"), *typed]:
        writer.writerow([row[at] for at in order])
    records = read(title + text.getvalue(), encoding)
    assert points(records) == [(x, y) for _, x, y, _ in rows]
    assert records["species"].tolist() == [row[0] for row in rows]


@given(st.lists(st.tuples(*[st.text('" ,a', max_size=4)] * 2, st.booleans()), min_size=1))
def test_quotes_in_unquoted_tab_files_swallow_nothing(read, rows):
    lines = [
        f"{i}\t{before}\t{i + 0.5 if placed else ''}\t{'40.5' if placed else ''}\t{after}\n"
        for i, (before, after, placed) in enumerate(rows)
    ]
    records = read("gbifID\tlocality\tdecimalLongitude\tdecimalLatitude\tissue\n" + "".join(lines))
    assert records["id"].tolist() == [str(i) for i in range(len(rows))]
    assert points(records) == [(i + 0.5, 40.5) if row[2] else None for i, row in enumerate(rows)]


def test_an_unclosed_quote_swallows_no_short_rows(read):
    records = read('x,y,notes,more\n1.5,2.5,"wet\n3.5,4.5\n5.5,6.5\n7.5,8.5,5" tall\n')
    assert points(records) == [(1.5, 2.5), (3.5, 4.5), (5.5, 6.5), (7.5, 8.5)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_far_down_a_large_file(read, encoding):
    filler = f"Bufo,1,2,{'a' * 500}\n" * 2200
    records = read(f"species,x,y,notes\n{filler}Aloë,1,2,\n{filler}", encoding)
    assert records["species"].value_counts().to_dict() == {"Bufo": 4400, "Aloë": 1}


def test_columns_whose_values_never_repeat(read, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_DISTINCT", 10)
    text = "".join(f"id {n};{n},5;4000000;2001-02-03T00:{n}\n" for n in range(1200))
    records = read(f"id;x;y;date\n{text}last\n")
    assert points(records) == [*((n + 0.5, 4e6) for n in range(1200)), None]
    assert records["id"].tolist()[-2:] == ["id 1199", "last"]
    assert set(records["date"][:-1]) == {"2001-02-03"}


@given(
    degrees=st.integers(0, 179),
    minutes=st.integers(0, 59),
    tenths=st.integers(0, 599),
    letter=st.sampled_from("NSEW"),
    form=st.sampled_from(
        [
            "{d}°{m:02}'{s}\"{h}",
            "{d}º {m}\u2019 {s}\u201d {h}",
            "{h} {d}° {m}\u2032 {s}\u2033",
            "{d}°{m}\u00b4{s}\u00b4\u00b4{h}",
            "{d} {m} {s} {h}",
            "{d}:{m}:{s}{h}",
            "{d}d{m}m{s}s {h}",
            "{sign}{d}°{m}'{s}''",
        ]
    ),
)
def test_degrees_minutes_and_seconds(degrees, minutes, tenths, letter, form):
    sign = -1 if letter in "SW" else 1
    text = form.format(d=degrees, m=minutes, s=tenths / 10, h=letter, sign="-" * (sign < 0))
    expected = sign * (degrees + minutes / 60 + tenths / 36000)
    assert to_coordinate(text)[0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "text", ["38°75'", "-38 N", "8.5 O", "38.5°30'", "38_09", "inf", "38-39", "38.123.456", "~38"]
)
def test_doubtful_coordinates_are_not_guessed(text):
    assert np.isnan(to_coordinate(text)[0])


@pytest.mark.parametrize(
    "row", ["665,477;4,528,421.5", "665.477;4.528.421,5", "665\u00a0477;4 528 421,5"]
)
def test_thousands_separators(read, row):
    records = read(f"Easting;Northing\n{row}\n", occurrence_crs=32629)
    assert (points(records), records.crs) == ([(665477, 4528421.5)], "EPSG:32629")


def test_every_row_has_a_fate(read):
    rows = {
        "A,1,2,PRESENT,": Fate.USED,
        "A,0,2,,": Fate.USED,
        "A,1,2,Absent,": Fate.ABSENCE,
        "A,1,2,,0": Fate.ABSENCE,
        "A,0,0.0,,": Fate.ZERO_ZERO,
        "A,,2,,": Fate.NO_COORDINATES,
        "A,NA,NA,,": Fate.NO_COORDINATES,
        "A": Fate.NO_COORDINATES,
        "A,1,95,,": Fate.BAD_COORDINATES,
        "A,near Beja,2,,": Fate.BAD_COORDINATES,
        ",1,2,,": Fate.NO_SPECIES,
        "Total,8,12,,": Fate.NO_SPECIES,
    }
    records = read("\n".join(["species,lon,lat,occurrenceStatus,individualCount", *rows]))
    assert records["fate"].tolist() == list(rows.values())
    assert records.crs == "EPSG:4326"
    pd.testing.assert_frame_equal(read_occurrences(records), records)
    assert all(fate.explanation for fate in Fate)


@pytest.mark.parametrize(
    ("name", "values", "absent"),
    [
        ("presence", ["1", "0", ""], [False, True, True]),
        ("P/A", ["P", "A", "p"], [False, True, False]),
        ("pa", ["1.0", "0.0", "1.0"], [False, True, False]),
        ("Present (y/n)", ["yes", "No", "unsure"], [False, True, False]),
        ("species_observed", ["TRUE", "FALSE", "TRUE"], [False, True, False]),
        ("absence", ["false", "true", ""], [False, True, False]),
        ("absence", ["P", "A", ""], [False, True, False]),
        ("occurren_1", ["PRESENT", "ABSENT", ""], [False, True, False]),
        ("status", ["non-breeding", "not detected", "0"], [False, True, False]),
        ("OBSERVATION COUNT", ["X", "0", "3"], [False, True, False]),
        ("Pa", ["1013.2", "0", "998"], [False, False, False]),
        ("presence", ["", "", ""], [False, False, False]),
    ],
)
def test_absences(read, name, values, absent):
    records = read(f"x,y,{name}\n" + "".join(f"1,2,{value}\n" for value in values))
    assert (records["fate"] == Fate.ABSENCE).tolist() == absent


def test_names(read):
    assert read("x,y\n1,2\n")["species"].tolist() == ["Lynx"]
    gbif = read("scientificName,species,x,y\nAloe vera L.,Aloe vera,1,2\nAloe L.,,1,2\n")
    assert gbif["species"][0] == "Aloe vera"
    assert gbif["fate"].tolist() == [Fate.USED, Fate.NO_SPECIES]
    typed = read("species,x,y\nAloe\u0308,1,2\nAloë,1,2\naloë,1,2\n007,1,2\n")
    assert typed["species"].tolist() == ["Aloë", "Aloë", "Aloë", "007"]


def test_named_and_kept_columns(read):
    text = "who;a;b;Fold;bio1;site;cell;accuracy\nA;1,5;2;3;-1,25;N1;7;2 km\nB;3;4;NA;7;;8;1.500\n"
    names = {"species_column": "who", "x_column": "A", "y_column": "b"}
    some = read(text, keep=["fold"], **names)
    assert list(some) == [*OWN_COLUMNS[:-3], "fold", "geometry"]
    np.testing.assert_array_equal(some["fold"], [3, np.nan])
    assert some["uncertainty"].tolist() == [2000, 1500]
    assert (some["species"].tolist(), points(some)) == (["A", "B"], [(1.5, 2), (3, 4)])
    everything = read(text, keep=True, **names)
    assert list(everything)[8:] == ["Fold", "bio1", "site", "cell_in_file", "geometry"]
    assert (everything["bio1"].tolist(), everything["site"][0]) == ([-1.25, 7], "N1")
    pd.testing.assert_frame_equal(read_occurrences(everything), everything)
    assert read_occurrences(everything[1:])["row"].tolist() == [3]


def test_a_projected_crs_chooses_the_projected_columns(read):
    records = read("lon,lat,x,y\n-8.5,38.2,543000,4228000\n", occurrence_crs="EPSG:32629")
    assert points(records) == [(543000, 4228000)]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "It is empty"),
        ("species,lon,lat\n", {}, "no records"),
        ("species,year,count\nA,2019,3\n", {}, "no coordinate columns among 'species', 'year'"),
        ("species,lon,lat\nA,12,5,45,3\n", {}, "Line 2 has 5 fields and the header has 3"),
        ("lon,lat,notes\n1.5,2.5,\n12,5,45.3,\n", {}, "Line 3 has 4 fields"),
        ("lon,lat\n45.5,-122.5\n", {}, "Line 2 has x = 45.5 and y = -122.5.*swapped"),
        ("lon,lat\n38°N,8°W\n", {}, "Line 2 has '38°N' in column 'lon'.*swapped"),
        ("lon,lat\n(8.5),38\n", {}, r"Line 2 has '\(8.5\)' in column 'lon'"),
        ("x;y\n665,477;528,421\n", {}, "'665,477' could mark thousands or decimals"),
        ("lat,latitude,lon\n1,2,3\n", {}, "'lat' and 'latitude'.*--y-column"),
        ("lat_deg,lat_min,lon_deg,lon_min\n38,9,8,36\n", {}, "separate columns"),
        ("x,y\n665477,4528421\n", {"occurrence_crs": 4326}, "look like metres"),
        ("lon,lat\n-8,38\n", {"occurrence_crs": 32629}, "hold degrees"),
        ("east_m,b\n1,2\n", {"x_column": "eastm", "y_column": "bb"}, "Did you mean 'b'"),
        ("x,y,fold\n1,2,3\n", {"keep": ["folds"]}, "Did you mean 'fold'"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=f"Lynx.csv: .*{message}"):
        read(text, **options)


def test_an_unknown_crs(read):
    with pytest.raises(InputError, match="--occurrence-crs UTM29"):
        read("x,y\n1,2\n", occurrence_crs="UTM29")


def test_frames():
    frame = pd.DataFrame(
        {"lon": [-8.5, None], "lat": pd.array([38, None], "Int64"), "present": [True, False]},
        index=[7, 7],
    )
    before = frame.copy()
    records = read_occurrences(frame)
    assert points(records) == [(-8.5, 38), None]
    assert records[["row", "species", "fate"]].to_numpy().tolist() == [
        [1, "species", Fate.USED],
        [2, "species", Fate.ABSENCE],
    ]
    pd.testing.assert_frame_equal(frame, before)

    shapes = gpd.points_from_xy([5e5], [4e6], [12], crs=32629)
    own = gpd.GeoDataFrame({"taxon": [12.0], "lon": [1], "lat": [2]}, geometry=shapes)
    records = read_occurrences(own.rename_geometry("where"), occurrence_crs=3857)
    assert (points(records), records.crs, records["species"][0]) == ([(5e5, 4e6)], 32629, "12")


@pytest.mark.parametrize(
    ("name", "x", "y", "species", "used", "crs"),
    [
        ("gbif-simple", "decimalLongitude", "decimalLatitude", "species", 79, 4326),
        ("inaturalist", "longitude", "latitude", "scientific_name", 299, 4326),
        ("utm-29n", "X", "Y", "Species", 7, None),
    ],
)
def test_real_downloads(shared, name, x, y, species, used, crs):
    path = shared / "occurrences" / f"{name}.csv"
    form = {"sep": "\t", "quoting": csv.QUOTE_NONE} if "gbif" in name else {}
    expected = pd.read_csv(path, dtype={x: str, y: str}, **form)
    records = read_occurrences(path)
    np.testing.assert_array_equal(records.geometry.x, expected[x].astype(float))
    np.testing.assert_array_equal(records.geometry.y, expected[y].astype(float))
    assert records["species"].tolist() == [" ".join(n.split()[:2]) for n in expected[species]]
    assert ((records["fate"] == Fate.USED).sum(), records.crs) == (used, crs)
    if "gbif" in name:
        assert records["id"].tolist() == expected["gbifID"].astype(str).tolist()
        uncertainty = expected["coordinateUncertaintyInMeters"]
        np.testing.assert_array_equal(records["uncertainty"], uncertainty)


def test_real_degrees_minutes_and_seconds(shared):
    records = read_occurrences(shared / "occurrences" / "degrees-minutes-seconds.csv")
    assert records["fate"].tolist() == [Fate.USED] * 6
    assert points(records)[0] == pytest.approx((-8.6064167, 38.1616944), abs=1e-7)
    assert points(records)[4] == pytest.approx((-8.4946944, 38.0719444), abs=1e-7)


def test_plain_coordinates_are_those_of_the_points():
    table = pd.DataFrame({"species": "A b", "lon": [-8.5, 3, -7.125], "lat": [38.25, None, 39.5]})
    plain, shaped = read_table(table, Wanted(), Filters()), read_occurrences(table)
    assert points(shaped) == [TWO[0], None, TWO[1]]
    np.testing.assert_array_equal(plain[["point_x", "point_y"]], [TWO[0], [np.nan] * 2, TWO[1]])
    assert plain.attrs["crs"] == shaped.crs == "EPSG:4326"
    assert [*plain["fate"]] == [*shaped["fate"]]
