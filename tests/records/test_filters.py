"""Choosing records by date and by text, and leaving out those that are flagged."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pytest

from sdm_maxent.errors import InputError
from sdm_maxent.records.columns import Role, Wanted
from sdm_maxent.records.dates import date_spans
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.filters import Filters
from sdm_maxent.records.occurrences import read_occurrences, read_table

pytestmark = pytest.mark.filterwarnings("error")
USED, YEAR, MONTH, UNDATED = Fate.USED, Fate.OTHER_YEAR, Fate.OTHER_MONTH, Fate.UNDATED


@pytest.mark.parametrize(
    ("header", "typed", "date"),
    [
        *(
            ("eventDate", typed, "2019-03-25")
            for typed in (
                *("2019-03-25T23:57:00-08:00", "2019/3/25 7:05", "25/03/2019", "3/25/2019 1:05 PM"),
                *("25.03.2019", "25-Mar-2019", "March 25th, 2019", "25.III.2019", "20190325"),
                *("25 de marzo de 2019", "Mon, 25 Mar 2019", "43549"),
            )
        ),
        ("OBSERVATION DATE", "2019-03", "2019-03"),
        ("observed_on", "2007-11-13/15", "2007-11-13/2007-11-15"),
        ("Year", "1990-1995", "1990/1995"),
        ("date (dd/mm/yyyy)", "03/04/2019", "2019-04-03"),
        ("Date (MM/DD/YYYY)", "03/04/2019", "2019-03-04"),
        ("date", "03/04/2019", "03/04/2019"),
        ("Datum", "25.03.2019", "2019-03-25"),
        ("year;month;day", "2019.0;Mar;25", "2019-03-25"),
        ("year;month;eventDate", "1990;;1990-01-01T00:00:00", "1990"),
        ("year;month;date", "2019;4;03/04/2019", "2019-04"),
        ("month", "3", "--03"),
        ("time", "12:30:05", None),
    ],
)
def test_dates(read_column, header, typed, date):
    records = read_column(header, [typed])
    assert (records["date"][0] or None) == date
    pd.testing.assert_frame_equal(read_occurrences(records), records)


def test_dates_in_a_frame():
    when = [pd.Timestamp("2019-03-25 23:00", tz="UTC"), datetime.date(2001, 1, 2), None]
    records = read_occurrences(pd.DataFrame({"x": 1, "y": 2, "date": when}), years=(2010, 2020))
    assert records["fate"].tolist() == [USED, YEAR, UNDATED]


def test_years_and_wrapping_months(read_column):
    dates = {
        "2000-11-01": USED,
        "2010-02-28": USED,
        "2004-12-20/2005-01-10": USED,
        "1999-12-31": YEAR,
        "2011": YEAR,
        "2005-03-01": MONTH,
        "2005-04/2005-10": MONTH,
        "2005": UNDATED,
        "2005-02/2005-03": UNDATED,
        "2010-12/2011-01": UNDATED,
        "before 2005": UNDATED,
        "": UNDATED,
    }
    records = read_column("date", dates, years="2000-2010", months="11-2")
    assert records["fate"].tolist() == [*dates.values()]
    assert "'before 2005'" in records.attrs["notes"][0]
    assert read_occurrences(records)["fate"].tolist() == [*dates.values()]
    assert read_occurrences(records, years="-1999")["fate"].tolist()[:4] == [YEAR, YEAR, YEAR, USED]


def test_day_and_month_are_asked_about_only_where_it_matters(read_column):
    dates = ["03/04/2019", "05/06/2001"]
    assert read_column("date", dates, years=2019)["fate"].tolist() == [USED, YEAR]
    assert read_column("date", dates, months="3-4")["fate"].tolist() == [USED, MONTH]
    assert read_column("date", [*dates, "13/1/2019"], months=4)["fate"][0] == USED
    assert read_column("date", [*dates, "1/13/2019"], months=4)["fate"][0] == MONTH
    for doubtful in (dates, [*dates, "13/1/2019", "1/13/2019"]):
        with pytest.raises(InputError, match=r"Line 2 .* could be 2019-03-04 or 2019-04-03"):
            read_column("date", doubtful, months=4)
    assert read_column("date", ["25/3/98"], years="1990-")["fate"][0] == USED
    with pytest.raises(InputError, match=r"could be 1919-03-25 or .*2019-03-25"):
        read_column("date", ["25/3/19"], years="1990-")


def test_only_and_exclude_match_text(read_column):
    rows = ["ES;a", "na;a", "PT;a", "ES;.*", 'ES;"b;ROUNDED"', "ES;", ";a"]
    exclude = ["note=.*", "note=rounded", "note=", "note=typo"]
    records = read_column("country;Note", rows, only=["country=ES", "country=NA"], exclude=exclude)
    assert records["fate"].tolist() == [
        *(USED, USED, Fate.NOT_CHOSEN),
        *[Fate.EXCLUDED] * 3,
        Fate.NOT_CHOSEN,
    ]
    assert records.attrs["notes"] == ("--exclude Note=typo matches no row.",)
    both = read_column("country;Note", rows, only={"country": "ES", "note": "a"})
    assert both["fate"].tolist().count(USED) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"years": "2020-1990"}, "--years must be"),
        ({"years": "90-99"}, "--years must be"),
        ({"months": "0-13"}, "--months must be"),
        ({"years": "2020"}, "no column is named as one"),
        ({"only": "country"}, "COLUMN=VALUE"),
        ({"only": "contry=ES"}, "Did you mean 'country'"),
        ({"only": "country=Spian"}, "Did you mean 'Spain'"),
        ({"exclude": "suspect=isolate"}, "Did you mean 'isolated'"),
    ],
)
def test_refusals(read_column, options, message):
    with pytest.raises(InputError, match=message):
        read_column("country", ["Spain"], **options)


def test_a_target_group_takes_the_filters_that_fit_it():
    filters = Filters.parse(years=2020, only=["species=A", "basis=seen", "other=1"])
    rows = [
        ("B", "seen", 2020, 0),
        ("", "seen", 2020, 1),
        ("B", "heard", 2020, 1),
        ("B", "seen", 1900, 0),
    ]
    table = pd.DataFrame(rows, columns=["species", "basis", "year", "presence"]).assign(x=1, y=2)
    visits = Wanted(role=Role.VISITS)
    assert read_table(table, visits, filters)["fate"].tolist() == [
        USED,
        USED,
        Fate.NOT_CHOSEN,
        YEAR,
    ]
    assert set(read_table(table[["x", "y"]], visits, filters)["fate"]) == {USED}


@pytest.mark.parametrize(
    ("header", "clean", "flagged", "fate"),
    [
        ("basisOfRecord", "PRESERVED_SPECIMEN", "FossilSpecimen", Fate.FOSSIL),
        ("basisOfRec", "", "LIVING_SPECIMEN", Fate.LIVING_COLLECTION),
        ("captive_cultivated", "false", "TRUE", Fate.CAPTIVE),
        ("establishmentMeans", "introduced", "MANAGED", Fate.CAPTIVE),
        ("degreeOfEstablishment", "established", "cultivated", Fate.CAPTIVE),
        ("identificationVerificationStatus", "Accepted - correct", "Not accepted", Fate.REJECTED),
        (
            "issue",
            "COUNTRY_DERIVED_FROM_COORDINATES",
            "COUNTRY_COORDINATE_MISMATCH",
            "wrong country",
        ),
        ("distanceFromCentroidInMeters", "4200.5", "0.0", Fate.CENTROID),
        ("occurrenceStatus", "irregular", "Doubtful", "doubtful"),
        ("EXOTIC CODE", "N", "X", "escapee"),
        ("SAMPLING EVENT IDENTIFIER;APPROVED", "S1;1", "S2;0", Fate.REJECTED),
        ("flags", "NO_DEPTH", "{NO_DEPTH,ON_LAND}", "on land"),
        ("aphiaID;dropped", "7;FALSE", "7;TRUE", "dropped"),
        ("individual.local.identifier;visible", "A;true", "A;false", "outlier"),
        ("algorithm-marked-outlier;manually-marked-valid", "true;true", "true;", "outlier"),
    ],
)
def test_flags(read_column, header, clean, flagged, fate):
    records = read_column(header, [clean, flagged])
    assert records["fate"].tolist() == read_occurrences(records)["fate"].tolist() == [USED, fate]
    assert set(read_column(header, [clean, flagged], keep_flagged=True)["fate"]) == {USED}
    assert set(read_occurrences(records, keep_flagged=True)["fate"]) == {USED}


@pytest.mark.parametrize("name", ["approved", "dropped", "visible"])
def test_a_portals_flag_is_an_everyday_word_elsewhere(read_column, name):
    assert set(read_column(name, ["true", "false"])["fate"]) == {USED}


def test_a_trip_is_as_uncertain_as_it_is_long(read_column):
    records = read_column("EFFORT DISTANCE KM", ["1.609", "80", ""])
    np.testing.assert_array_equal(records["uncertainty"], [1609, 80_000, np.nan])


def test_private_coordinates_are_used_only_when_named_and_then_are_exact(read):
    text = """longitude,latitude,private_longitude,private_latitude,positional_accuracy,\
public_positional_accuracy,coordinates_obscured
1.1,0.1,1.25,0.25,8,28000,true
2.5,0.5,,,9,9,false
3.1,0.1,,,7,28000,true
"""
    public, private = read(text), read(text, x_column="private_longitude")
    assert public.geometry.x.tolist() == [1.1, 2.5, 3.1]
    assert (public["uncertainty"] > 28_000).tolist() == [True, False, True]
    assert "--x-column private_longitude" in public.attrs["notes"][0]
    assert private.get_coordinates().to_numpy().tolist() == [[1.25, 0.25], [2.5, 0.5], [3.1, 0.1]]
    assert private["uncertainty"].tolist() == [8, 9, public["uncertainty"][2]]


def test_an_event_with_its_own_date_and_place_takes_no_part_of_its_parents(tmp_path):
    terms = "eventID parentEventID eventDate year month decimalLongitude decimalLatitude"
    terms = [*terms.split(), "coordinateUncertaintyInMeters"]
    fields = "".join(f'<field index="{at}" term="dwc/{term}"/>' for at, term in enumerate(terms))
    with zipfile.ZipFile(path := tmp_path / "events.zip", "w") as archive:
        archive.writestr(
            "meta.xml",
            f"""<archive><core rowType="dwc/Event"><files><location>e.txt</location></files>
            <id index="0"/>{fields}</core><extension rowType="dwc/Occurrence"><files><location>
            o.txt</location></files><coreid index="0"/><field index="1" term="dwc/scientificName"/>
            </extension></archive>""",
        )
        events = "all,,2010-03/2016-10,2010,3,1,2,90000", "a,all,2015-07,,,1.5,2.5,", "b,all,,2012"
        archive.writestr("e.txt", "\n".join([*events, "c,all"]))
        archive.writestr("o.txt", "a,Bufo bufo\nb,Bufo bufo\nc,Bufo bufo")
    records = read_occurrences(path)
    assert records["date"].tolist() == ["2015-07", "2012", "2010-03/2016-10"]
    np.testing.assert_array_equal(records["uncertainty"], [np.nan, 90_000, 90_000])


def test_years_of_two_digits_follow_the_full_dates_or_draw_a_question(read_column):
    short = [f"1{6 + n % 4}-10-2{n + 2}" for n in range(6)]
    records = read_column("date", ["2016-01-01", "2019-12-31", *short], years="2015-2021")
    assert records["date"].tolist()[2:] == [f"20{text}" for text in short]
    assert records.attrs["decisions"][0].taken.value == "ymd"
    for others in ([], ["2016-01-01", "2026-12-31", "1920-01-01"]):
        with pytest.raises(InputError, match="as in 2016-10-22, give --date-order ymd"):
            read_column("date", [*others, *short], years="2015-2021")
    assert read_column("date", short, date_order="ymd")["date"][0] == "2016-10-22"
    assert read_column("date", short, date_order="dmy")["date"][0] == "2022-10-16"


def test_the_span_of_each_date(read_column):
    spans = {
        "2018": ("2018-01-01", "2018-12-31"),
        "2020-02": ("2020-02-01", "2020-02-29"),
        "25/03/2019 14:00": ("2019-03-25", "2019-03-25"),
        "2018-11/2019": ("2018-11-01", "2019-12-31"),
        "2007-11-13/15": ("2007-11-13", "2007-11-15"),
        "2018-08-01T10:00/12:00": ("2018-08-01", "2018-08-01"),
        "1650-06-01": ("1650-06-01", "1650-06-01"),
        **dict.fromkeys(["", "March", "long ago"], ("NaT", "NaT")),
    }
    records = read_column("timestamp", spans)
    for table in (records, read_occurrences(records)):
        first, last = date_spans(table)
        assert first.dtype == last.dtype == "datetime64[D]"
        assert [*zip(first.astype(str), last.astype(str), strict=True)] == [*spans.values()]
    assert np.isnat(date_spans(read_column("note", ["a"]))).all()
    with pytest.raises(InputError, match=r"Row 2 has the date '03/04/2019'.*--date-order mdy"):
        date_spans(read_column("date", ["03/04/2019"]))


def test_a_column_of_datetimes_keeps_its_own_days():
    when = pd.to_datetime(["2019-03-25 23:30", None]).tz_localize("Etc/GMT+8")
    first, _ = date_spans(read_occurrences(pd.DataFrame({"x": 1, "y": 2, "time": when})))
    assert first.astype(str).tolist() == ["2019-03-25", "NaT"]
