"""Occurrence records from any source, as one table in which every input row has a fate."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.exceptions import CRSError

from sdm_maxent.errors import InputError
from sdm_maxent.notes import OpenQuestions, asking_once, option
from sdm_maxent.records import columns
from sdm_maxent.records.absences import Said, presences, species_by_column
from sdm_maxent.records.columns import Role, Wanted
from sdm_maxent.records.coordinates import (
    convert_each,
    is_blank,
    thousands_mark,
    to_number,
    to_text,
)
from sdm_maxent.records.dates import read_dates
from sdm_maxent.records.fates import XY, Fate, Suspect, placed_at, with_points
from sdm_maxent.records.filters import (
    BY_DATE,
    FLAGGED,
    Filters,
    Pairs,
    at_shared_points,
    flagged,
    uncertainty,
)
from sdm_maxent.records.formats import from_frame, read_file
from sdm_maxent.records.points import WGS84, Points, read_points
from sdm_maxent.records.species import species_column, species_names
from sdm_maxent.records.tables import Table

OWN_COLUMNS = (
    *("row", "species", "fate", "uncertainty", "id", "date", "suspect", "reason"),
    *(*XY, "geometry"),
)
_PLACEMENT_COLUMNS = ("cell", "step", "snapped_metres")
_NOT_SPECIES = ("background", "Background", "absence", "pseudoabsence", "pseudo-absence")
Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_occurrences(
    source: Source,
    *,
    occurrence_crs: CRS | str | int | None = None,
    species_column: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    presence_column: str | None = None,
    years: str | int | tuple[int, int] | None = None,
    months: str | int | tuple[int, int] | None = None,
    date_order: str | None = None,
    only: Pairs = (),
    exclude: Pairs = (),
    keep_flagged: bool = False,
    keep: Iterable[str] | bool = (),
) -> gpd.GeoDataFrame:
    """Read species records from a file or a data frame.

    Parameters
    ----------
    source
        Delimited text, xlsx, a vector file, a zip archive of one, or a (Geo)DataFrame.
    occurrence_crs
        The CRS of a source that carries none. Without it, coordinates that fit degrees are
        EPSG:4326 and others have no CRS.
    species_column
        The column of names, which are then used as typed. "none" says that all rows are of one
        species, and "headers" that each species has a column of its own.
    x_column, y_column
        The columns of the coordinates, if their names do not show it.
    presence_column
        The column that tells presences from absences, or "none". "seen=kyllä" also says which
        value is a presence.
    years, months
        Use only these times, such as "1990-2020" and "11-2".
    date_order
        How dates such as 03/04/19 are written: "dmy", "mdy" or "ymd".
    only, exclude
        Use only, or leave out, the rows with these values, such as ["countryCode=ES"].
    keep_flagged
        Also use the records that are flagged as fossil, captive, rejected or misplaced.
    keep
        Further columns to carry along, or True for all.

    Returns
    -------
    geopandas.GeoDataFrame
        Every record, usable or not: `row` (its line or feature number), `species`, `fate`,
        `uncertainty` in metres, `id`, `date`, `suspect`, `reason`, the kept columns and `geometry`.
        `attrs["notes"]` says in words what was decided, and `attrs["decisions"]` as objects.

    Raises
    ------
    InputError
        If the source cannot be read, or leaves questions open. One message has all the questions.

    Examples
    --------
    >>> records = read_occurrences("data/demo/records.csv")
    >>> len(records), records["species"].nunique()
    (295, 4)
    >>> sites = read_occurrences("data/demo/survey.csv")  # a column for each species
    >>> sorted(set(sites["fate"]))
    ['absence', 'used']
    """
    if not isinstance(keep, bool):
        keep = (keep,) if isinstance(keep, str) else tuple(keep)
    wanted = Wanted(species_column, x_column, y_column, presence_column, keep)
    filters = Filters.parse(years, months, only, exclude, date_order, keep_flagged)
    return with_points(read_table(source, wanted, filters, occurrence_crs))


@asking_once()
def read_table(source: Source, wanted: Wanted, filters: Filters, crs: Any = None) -> pd.DataFrame:
    """The records with `point_x` and `point_y`, which take far less memory than points."""
    crs = _parse_crs(crs)
    wanted = replace(wanted, projected=bool(crs and crs.is_projected), filtered=filters.columns)
    frame = source if isinstance(source, pd.DataFrame) else None
    label = str(source) if frame is None else frame.attrs.get("source", "The records")
    try:
        table = read_file(Path(source).expanduser(), wanted) if frame is None else from_frame(frame)
        if not table.rows:
            raise InputError("There are no records in it, only column names.")
        table.label, wanted = label, wanted.fitted_to(table.header)
        earlier = _earlier_fates(table)
        found = _observations(table, wanted, nameless_species(source), is_ours=earlier is not None)
        points = read_points(table, wanted, crs)
        data = _attributes(table, points, found, wanted, filters, earlier)
    except OpenQuestions:
        raise
    except InputError as error:
        raise InputError(f"{label}: {error}") from error.__cause__
    notes, decisions = tuple(table.notes), tuple(table.decisions)
    del table  # it may be a million rows of text
    x, y = points.x[found.rows], points.y[found.rows]
    records = placed_at(pd.DataFrame(data, copy=False), x, y, points.crs)
    records.attrs |= {
        "source": label,
        "source_crs": points.crs,
        "crs_guessed": points.guessed,
        "notes": notes,
        "decisions": decisions,
    }
    if frame is not None and earlier is not None:
        _carry_over(frame, records)
    return records


def nameless_species(source: Any) -> str:
    """The species of records that name none: that of their file."""
    if not isinstance(source, str | os.PathLike):
        return "species"
    return Path(re.sub(r"(?i)\.gz$", "", str(source))).stem


def _parse_crs(crs: Any) -> CRS | None:
    try:
        return None if crs is None else CRS.from_user_input(crs)
    except CRSError as error:
        raise InputError(
            f"{option('occurrence_crs', crs)} is not a known CRS. Give a code such as EPSG:32629."
        ) from error


class _Observations(NamedTuple):
    """A row of a table is one observation, or one for each species that has a column."""

    rows: slice | np.ndarray  # of the table
    species: np.ndarray
    said: np.ndarray
    columns: list[int | None]  # those that hold the species


def _observations(table: Table, wanted: Wanted, default: str, is_ours: bool) -> _Observations:
    may_ask = not is_ours and wanted.role != Role.VISITS
    species, said = np.full(len(table.rows), default, object), np.full(len(table.rows), Said.YES)
    if wanted.role == Role.VISITS:  # a place was visited even where the row is an absence
        return _Observations(slice(None), species, said, [])
    if may_ask and (by_column := species_by_column(table, wanted)):
        # A site with no answer at all is accounted for as a row with no species.
        unanswered = ~np.any([*by_column.values()], axis=0)
        answers = np.array([*by_column.values(), unanswered * np.int8(Said.YES)])
        which, rows = np.nonzero(answers)
        taken = [columns.named(table.header, name) for name in by_column]
        names = np.array([*by_column, None], object)
        return _Observations(rows, names[which], answers[which, rows], taken)
    if (at := species_column(table, wanted, may_ask)) is not None:
        is_named = wanted.species is not None and not wanted.binomials
        species = species_names(table, at, wanted, as_typed=is_ours or is_named)
    said = presences(table, wanted, may_ask)
    if not (is_background := pd.Series(species).isin(_NOT_SPECIES).to_numpy()).all():
        said[is_background] = Said.NO
    if wanted.role == Role.SURVEY:
        species[said == Said.NOTHING] = None
    said[(said == Said.NOTHING) & pd.notna(species)] = Said.NO
    return _Observations(slice(None), species, said, [at])


def _attributes(
    table: Table,
    points: Points,
    found: _Observations,
    wanted: Wanted,
    filters: Filters,
    earlier: np.ndarray | None,
) -> dict[str, Any]:
    rows, species, dates = found.rows, found.species, read_dates(table, filters.date_order)
    if wanted.role != Role.RECORDS:
        filters = filters.borrowed_by(table, dates)

    unplaced = ~np.isfinite(points.x + points.y)
    reasons = {
        Fate.ABSENCE: found.said == Said.NO,
        Fate.ZERO_ZERO: ((points.x == 0) & (points.y == 0))[rows],
        Fate.BAD_COORDINATES: (points.bad | (unplaced & (earlier == Fate.BAD_COORDINATES)))[rows],
        Fate.NO_COORDINATES: unplaced[rows],
        Fate.NO_SPECIES: pd.isna(species),
    }
    is_presence = ~np.any([*reasons.values()], axis=0)
    reasons |= {fate: each[rows] for fate, each in filters.left_out(table, dates).items()}
    if earlier is not None:
        for fate in _lasting(wanted, filters):
            reasons[fate] = (earlier == fate) | reasons.get(fate, False)
    elif not filters.keep_flagged:
        reasons |= {fate: each[rows] for fate, each in flagged(table).items()}
        reasons[Fate.DOUBTFUL] = found.said == Said.DOUBTFUL

    id_at = next(iter(columns.matching(table.header, columns.ID)), None)
    uncertainty_at = table.first_filled(columns.UNCERTAINTY)
    shared = np.zeros(len(species), bool)
    if earlier is not None and "suspect" in table.header:
        cells = table.columns[table.header.index("suspect")]
        shared = convert_each(lambda cell: Suspect.SHARED in str(cell), cells, bool)
    elif isinstance(rows, slice):  # only here are all species seen together
        shared = at_shared_points(points, species, is_presence)
    data = {
        "row": np.asarray(table.rows, dtype=np.int64)[rows],
        "species": species,
        "fate": _first_reasons(reasons),
        "uncertainty": uncertainty(table, uncertainty_at, points)[rows],
        "id": [None] * len(species) if id_at is None else _ids(table.columns[id_at])[rows],
        "date": dates.texts()[rows],
        "suspect": np.array(["", Suspect.SHARED.value], object)[shared.astype(np.int8)],
        "reason": "",
    }
    used = {*found.columns, id_at, uncertainty_at, *points.columns}
    if earlier is not None:
        used |= {columns.named(table.header, name) for name in (*OWN_COLUMNS, *_PLACEMENT_COLUMNS)}
    elif uncertainty_at is not None and not columns.is_standard(
        name := table.header[uncertainty_at]
    ):
        table.decide(name, f"The column {name!r} is taken as the coordinates' uncertainty.")
    for name, at in _kept(table.header, wanted, used):
        while name in data or name in OWN_COLUMNS or name in _PLACEMENT_COLUMNS:
            name += "_in_file"
        data[name] = _values(table.columns[at], points.thousands)[rows]
    return data


def _ids(cells: Sequence[Any]) -> np.ndarray:
    texts = (cell if type(cell) is str and cell.isdecimal() else to_text(cell) for cell in cells)
    return np.fromiter(texts, object, len(cells))


def _first_reasons(reasons: dict[Fate, np.ndarray]) -> np.ndarray:
    fates = np.array([fate.value for fate in (*reasons, Fate.USED)], dtype=object)
    return fates[np.select([*reasons.values()], [*range(len(reasons))], len(reasons))]


def _lasting(wanted: Wanted, filters: Filters) -> list[Fate]:
    """The fates that a table of ours keeps when it is read again: it has lost their evidence."""
    fates = [Fate.ZERO_ZERO, Fate.NOT_CHOSEN, Fate.EXCLUDED]
    fates += [Fate.ABSENCE] if wanted.role != Role.VISITS else []
    fates += [] if filters.by_date else BY_DATE
    return [*fates, *(() if filters.keep_flagged else FLAGGED)]


def _earlier_fates(table: Table) -> np.ndarray | None:
    """The fates in a table that came from this package."""
    if "fate" not in table.header:
        return None
    fates = table.columns[table.header.index("fate")]
    return np.array(fates, dtype=object) if set(map(str, fates)) <= set(Fate) else None


def _carry_over(earlier: pd.DataFrame, records: pd.DataFrame) -> None:
    """A frame that is read again keeps its line numbers, its further columns and its origin."""
    for told in ("notes", "decisions"):
        records.attrs[told] = (
            *dict.fromkeys((*earlier.attrs.get(told, ()), *records.attrs[told])),
        )
    if "row" in earlier:
        records["row"] = earlier["row"].array
    for name, column in earlier.items():
        if name not in (*records.columns, *_PLACEMENT_COLUMNS) and column.dtype != "geometry":
            records[name] = column.array
    if getattr(earlier, "crs", None) is not None:
        guessed = earlier.attrs.get("crs_guessed") and earlier.crs == WGS84
        records.attrs["crs_guessed"] = bool(guessed)


def _kept(header: list[str], wanted: Wanted, used: set[int | None]) -> list[tuple[str, int]]:
    if wanted.keep is True:
        return [(name, at) for at, name in enumerate(header) if name and at not in used]
    asked = [(name, columns.require(header, name)) for name in dict.fromkeys(wanted.keep or ())]
    return [(name, at) for name, at in asked if not (name in OWN_COLUMNS and at in used)]


def _values(cells: Sequence[Any], likely_thousands: str) -> np.ndarray:
    """A kept column: numbers if every value is one, else text."""
    thousands = thousands_mark(cells, likely_thousands)
    numbers = convert_each(lambda cell: to_number(cell, thousands), cells, float)
    # Infinities and a spreadsheet's #DIV/0! are numbers that went missing.
    gaps = (cells[index] for index in np.flatnonzero(np.isnan(numbers)).tolist())
    if all(is_blank(cell) or re.fullmatch(r"#.+[!?]|-?[Ii]nf", str(cell).strip()) for cell in gaps):
        return numbers
    return convert_each(to_text, cells, object)
