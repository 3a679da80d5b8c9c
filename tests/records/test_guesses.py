"""Columns that could be taken wrongly: each guess is told, and a doubtful one is asked about."""

import numpy as np
import pytest
from pyproj import Transformer

from sdm_maxent.errors import InputError
from sdm_maxent.notes import OpenQuestions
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
    with pytest.raises(InputError, match=f"--presence-column {name}.*--presence-column none"):
        read_occurrences(path)
    assert used(read_occurrences(path, presence_column=given)) == [count]


def test_a_column_that_is_taken_as_the_response_is_named(cases):
    records = read_occurrences(cases / "background-as-presence/pb.csv")
    assert used(records) == [60]
    assert "'pb' is taken to mark absences, in 300 rows" in records.attrs["notes"][0]


def test_a_response_shows_however_far_down_and_however_spelled(read_column):
    for fields in (["1"] * 2000 + ["0"], [*"01" * 20, "20"], ["presence", "background"]):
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
        ("observer", ["Ann", "Bo"] * 2),
        ("Geschlecht", "MFMF"),
        ("when", ["day", "night"] * 2),
        ("plot", "ABAB"),
        ("abundance", ["A", "3", "-1", "1"]),
        ("host", ["Pseudotsuga", "Notropis", "Pinus", "Abies"]),
        ("status", ["breeding", "non-breeding"] * 2),
        ("Tree cover;Snow depth", ["0;12", "55;0"] * 2),
    ],
)
def test_ordinary_columns_pass_without_a_word(read_column, header, fields):
    records = read_column(header, [*fields] * 3)
    assert (used(records), records.attrs["notes"]) == ([12], ())


def test_species_are_not_pooled(cases, read_column):
    folder = cases / "species-pooled"
    for name in ("SPEC", "individual-taxon-canonical-name"):
        records = read_occurrences(folder / f"{name}.csv")
        assert used(records) == [60, 40]
        assert f"{name!r} is taken as the species" in records.attrs["notes"][0]
    with pytest.raises(InputError, match="--species-column Name"):
        read_occurrences(folder / "Name.csv")
    assert used(read_occurrences(folder / "Name.csv", species_column="none")) == [100]
    with pytest.raises(InputError, match="--species-column Laji"):
        read_column("Laji", ["Bufo bufo", "Rana temporaria"] * 2)
    with pytest.raises(InputError, match="--species-column alpha_code"):
        read_column("alpha_code", ["AMRO", "BCCH"] * 2)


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
    text = "lon,lat,geodeticDatum\n" + "".join(f"-6,40,{datum}\n" for datum in datums)
    with pytest.raises(InputError, match="'Odd' is no known datum"):
        read(text)
    records = read(text, occurrence_crs=4326)
    shifted = Transformer.from_crs(4230, 4326, always_xy=True).transform(-6, 40)
    np.testing.assert_allclose(places(records), [shifted] * 3 + [(-6, 40)] * 4, atol=1e-9)
    assert abs(shifted[0] + 6) > 1e-3
    assert ["ED50" in records.attrs["notes"][0], "'Odd'" in records.attrs["notes"][1]] == [True] * 2


def answers(read, *arguments, **options):
    """The settings that the one question offers."""
    with pytest.raises(OpenQuestions) as caught:
        read(*arguments, **options)
    (question,) = caught.value.questions
    return [{answer.setting: answer.value} for answer in question.others]


@pytest.mark.parametrize("name", ["Frog.Occurrence", "kikker", "Status", "presence"])
@pytest.mark.parametrize(
    "words",
    [
        *(
            "P A",
            "y n",
            "S N",
            "+ -",
            "TRUE FALSE",
            "1 -1",
            "Présent Absent",
            "oui non",
            "есть нет",
        ),
        *("var yok", "あり なし", "A N", "ada tidak", "seen not_seen", "havaittu ei_havaittu"),
    ],
)
def test_absences_in_any_language_are_understood_or_asked_about(read_column, name, words):
    yes, no = words.split()
    fields = [yes] * 5 + [no] * 3
    try:
        readings = [read_column(name, fields)]
        assert name in ("presence", "Status")
    except OpenQuestions:
        readings = [
            read_column(name, fields, **each) for each in answers(read_column, name, fields)
        ]
    assert ["used"] * 5 + ["absence"] * 3 in [records["fate"].tolist() for records in readings]


def test_a_named_column_of_unknown_words_is_not_taken_for_all_presences(read_column):
    offered = answers(read_column, "kurbağa", ["var", "yok"], presence_column="kurbağa")
    assert offered[0] == {"presence_column": "kurbağa=var"}
    fields = ["present", "absent", "no data"]
    assert {"presence_column": "occurrenceStatus=present"} in answers(
        read_column, "occurrenceStatus", fields
    )


def test_a_response_that_was_added_to_a_download_is_asked_about(read_column):
    fields = ["1;Bufo bufo;1", "2;Bufo bufo;0"]
    assert answers(read_column, "gbifID;species;resp", fields)[0] == {"presence_column": "resp"}


def test_status_words(read_column):
    term = "http://rs.gbif.org/vocabulary/gbif/occurrence_status/"
    fields = [f"{term}present", f"{term}absent", "notDetected", "excluded", "rare", ""]
    fates = read_column("occurrenceStatus", fields)["fate"].tolist()
    assert fates == ["used", *["absence"] * 3, "used", "used"]


def test_a_stated_presence_outranks_a_count_of_zero(read_column):
    fields = ["PRESENT;0;", ";0;", ";0;2.5", "ABSENT;3;"]
    records = read_column("occurrenceStatus;individualCount;organismQuantity", fields)
    assert records["fate"].tolist() == ["used", "absence", "used", "absence"]
    assert "0 under 'individualCount', but are marked as present" in records.attrs["notes"][1]


def test_zeros_and_ones_are_not_species(read_column):
    first, second = answers(read_column, "sp", "1101")
    assert used(read_column("sp", "1101", **first)) == [3]
    assert set(read_column("sp", "1101", **second)["species"]) == {"0", "1"}


def test_names_are_preferred_to_their_codes(read_column):
    named = read_column("species_id;name", ["110;Bufo bufo", "220;Hyla arborea"])
    assert named["species"].tolist() == ["Bufo bufo", "Hyla arborea"]
    places = read_column("species_id;name", ["110;Oak forest", "220;Oak forest"])
    assert places["species"].tolist() == ["110", "220"]


@pytest.mark.parametrize(
    ("header", "other"),
    [
        *(
            ("species", other)
            for other in (
                *("Rana alba L.", "Rana alba (Müller, 1776)", "Rana alba subsp. nana", "Rana_alba"),
                *("Rana alba de Wild. & Durand", "Rana alba minor", "Rana alba alba", "rana Alba"),
                *("Rana (Hyla) alba", "Rana alba nana Boie, 1827"),
            )
        ),
        ("scientificName", "Rana alba Linnaeus"),
        ("scientificName", "Rana alba couguar"),
    ],
)
def test_an_author_or_a_subspecies_splits_no_species(read_column, header, other):
    records = read_column(header, ["Rana alba", other])
    assert records["species"].tolist() == ["Rana alba"] * 2
    assert records.attrs["decisions"][0].others[0].value == header
    assert read_column(header, ["Rana alba", other], species_column=header)["species"][1] == other


@pytest.mark.parametrize("header", ["species", "scientificName"])
@pytest.mark.parametrize(
    "names",
    [
        ("Great crested newt", "Great crested grebe"),
        ("Sand tiger", "Sand tiger shark"),
        ("Virtual species A", "Virtual species B"),
        ("Carex sp. 1", "Carex sp. 2"),
        ("Salix alba", "Salix alba x fragilis"),
        ("Larus fuscus", "Larus fuscus/marinus"),
        ("Rubus fruticosus", "Rubus fruticosus agg."),
    ],
)
def test_names_that_only_begin_alike_stay_apart(read_column, header, names):
    assert tuple(read_column(header, names)["species"]) == names


def test_a_third_word_that_may_be_a_subspecies_is_asked_about(read_column):
    names = ["Gaviota reidora", "Gaviota reidora americana"]
    together, apart = answers(read_column, "especie", names)
    assert used(read_column("especie", names, **together)) == [2]
    assert used(read_column("especie", names, **apart)) == [1, 1]


def test_each_species_of_a_table_of_sites_has_its_records(read_column):
    rows = ["12;1;0;P", "0;0;3;A", "7;1;;P", "5;;;"]
    records = read_column("depth;Glass frog;Bufo_bufo;Moss Newt", rows)
    assert records[["row", "species", "fate"]].fillna("").to_numpy().tolist() == [
        *([2, "Glass frog", "used"], [3, "Glass frog", "absence"], [4, "Glass frog", "used"]),
        *([2, "Bufo_bufo", "absence"], [3, "Bufo_bufo", "used"]),
        *([2, "Moss Newt", "used"], [3, "Moss Newt", "absence"], [4, "Moss Newt", "used"]),
        [5, "", "no species"],
    ]
    assert read_occurrences(records)["fate"].tolist() == records["fate"].tolist()


@pytest.mark.parametrize(
    "header",
    [
        "sa01;sa02",
        "Open water;Dead wood",
        "Near town;Has pond",
        "Wolf;Red fox",
        "Island fox;Red fox",
    ],
)
def test_columns_that_may_be_species_or_traits_of_the_site_are_asked_about(read_column, header):
    rows = ["1;0", "1;1", "0;0"]
    each, first, neither = answers(read_column, header, rows)
    assert used(read_column(header, rows, **each)) == [2, 1]
    assert used(read_column(header, rows, **first)) == [2]
    assert used(read_column(header, rows, **neither)) == [3]


def test_coordinates_go_in_pairs(read):
    movebank = read("location.long,location.lat,utm.easting,utm.northing,X\n21,5,5e5,6e5,1\n")
    assert places(movebank).tolist() == [[21, 5]]
    assert places(read("X,x,y\n1,21,5\n")).tolist() == [[21, 5]]
    text = "x,y,nest_lon,nest_lat\n3,4,21,5\n"
    assert places(read(text, **answers(read, text)[1])).tolist() == [[21, 5]]
    swapped = "lon,lat\n45,-122\n"
    assert places(read(swapped, **answers(read, swapped)[0])).tolist() == [[-122, 45]]


def test_all_of_a_files_questions_come_together(read):
    rows = "".join(
        f"{n},2,3,{name},{n % 2},03/04/2019\n" for n, name in enumerate(["Aa", "Bbb"] * 3)
    )
    text = "lon,longitude,lat,Name,kind,date\n" + rows.replace("Aa", "Aaa")
    with pytest.raises(OpenQuestions) as caught:
        read(text, months=4)
    first = {each.others[0].setting: each.others[0].value for each in caught.value.questions}
    assert set(first) == {"species_column", "presence_column", "x_column", "date_order"}
    assert used(read(text, months=4, **first)) == [3]


def test_a_table_of_counts_is_not_one_species(read_column):
    rows = ["4;0", "2;7", "0;0"]
    assert used(read_column("a1;a2", rows, **answers(read_column, "a1;a2", rows)[0])) == [2, 1]


def test_background_is_no_species_beside_others(read_column):
    assert used(read_column("species", ["Bufo bufo", "background"])) == [1]
    assert used(read_column("species", ["background"] * 2)) == [2]
