"""Choosing records by date and by text, and leaving out those that are flagged."""

import datetime

import pandas as pd
import pytest

from sdm_maxent.errors import InputError
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.occurrences import read_occurrences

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
    with pytest.raises(InputError, match="could be 1919-03-25 or 2019-03-25"):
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


def test_a_target_group_takes_the_filters_that_fit_it(read_column):
    options = {"years": 2020, "only": ["species=A", "basis=seen", "other=1"], "role": Role.VISITS}
    rows = ["B;seen;2020;0", ";seen;2020;1", "B;heard;2020;1", "B;seen;1900;0"]
    group = read_column("species;basis;year;presence", rows, **options)
    assert group["fate"].tolist() == [USED, USED, Fate.NOT_CHOSEN, YEAR]
    assert read_column("note", ["no date"], **options)["fate"][0] == USED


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
    ],
)
def test_flags(read_column, header, clean, flagged, fate):
    records = read_column(header, [clean, flagged])
    assert records["fate"].tolist() == read_occurrences(records)["fate"].tolist() == [USED, fate]
    assert set(read_column(header, [clean, flagged], keep_flagged=True)["fate"]) == {USED}
    assert set(read_occurrences(records, keep_flagged=True)["fate"]) == {USED}
