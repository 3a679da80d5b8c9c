"""Occurrence records from any source, as one table in which every input row has a fate."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.exceptions import CRSError

from sdm_maxent.errors import InputError
from sdm_maxent.records import columns, flags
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
from sdm_maxent.records.filters import BY_DATE, Filters, Pairs
from sdm_maxent.records.formats import from_frame, read_file
from sdm_maxent.records.points import WGS84, Points, read_points
from sdm_maxent.records.species import marked_absent, species_column, species_names
from sdm_maxent.records.tables import Table

OWN_COLUMNS = ("row", "species", "fate", "uncertainty", "id", "date", "suspect", *XY, "geometry")
_PLACEMENT_COLUMNS = ("cell", "snapped_metres")


def read_occurrences(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    occurrence_crs: Any = None,
    species_column: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
    presence_column: str | None = None,
    years: Any = None,
    months: Any = None,
    only: Pairs = (),
    exclude: Pairs = (),
    keep_flagged: bool = False,
    keep: Iterable[str] | bool = (),
    role: Role = Role.RECORDS,
    geometry: bool = True,
) -> Any:
    """Read species records from a file or a data frame.

    Parameters
    ----------
    source
        Delimited text, xlsx, a vector file, a zip archive of one, or a (Geo)DataFrame.
    occurrence_crs
        The CRS of a source that carries none. Without it, coordinates that fit degrees are
        EPSG:4326 and others have no CRS.
    species_column, x_column, y_column, presence_column
        Columns that their names do not give away. "none" says that there is no species column,
        or no presence column.
    years, months, only, exclude
        Which records to use, such as "1990-2020", "11-2" and ["countryCode=ES"].
    keep_flagged
        Also use the records that are flagged as fossil, captive, rejected or misplaced.
    keep
        Further columns to carry along, or True for all.
    role
        For a file beside the records, which takes the options above only where they fit it.
    geometry
        False gives a plain DataFrame with `point_x` and `point_y`, which takes far less memory.

    Returns
    -------
    A GeoDataFrame of every input row, usable or not: `row` (its line or feature number), `species`,
    `fate` (see `Fate`), `uncertainty` in metres, `id`, `date`, `suspect`, the kept columns and
    `geometry`. Its `attrs["notes"]` says what was guessed.
    """
    crs = _parse_crs(occurrence_crs)
    if not isinstance(keep, bool):
        keep = (keep,) if isinstance(keep, str) else tuple(keep)
    filters = Filters.parse(years, months, only, exclude)
    projected = bool(crs and crs.is_projected)
    wanted = Wanted(
        species_column, x_column, y_column, keep, projected, presence_column, filters.columns, role
    )
    is_frame = isinstance(source, pd.DataFrame)
    label = getattr(source, "attrs", {}).get("source", "The records") if is_frame else str(source)
    try:
        table = from_frame(source) if is_frame else read_file(Path(source).expanduser(), wanted)
        if not table.rows:
            raise InputError("There are no records in it, only column names.")
        wanted = wanted.fitted_to(table.header)
        points = read_points(table, wanted, crs)
        data = _attributes(table, points, wanted, filters, keep_flagged, nameless_species(source))
    except InputError as error:
        raise InputError(f"{label}: {error}") from error.__cause__
    is_read_again, notes = is_frame and _earlier_fates(table) is not None, table.notes
    del table  # it may be a million rows of text
    records = placed_at(pd.DataFrame(data, copy=False), points.x, points.y, points.crs)
    records.attrs |= {
        "source": label,
        "source_crs": points.crs,
        "crs_guessed": points.guessed,
        "notes": tuple(notes),
    }
    if is_read_again:
        _carry_over(source, records)
    return with_points(records) if geometry else records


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
            f"--occurrence-crs {crs!r} is not a known CRS. Give a code such as EPSG:32629."
        ) from error


def _attributes(
    table: Table, points: Points, wanted: Wanted, filters: Filters, keep_flagged: bool, default: str
) -> dict[str, Any]:
    earlier = _earlier_fates(table)
    ask = wanted.role == Role.RECORDS and earlier is None
    absent, species_at = np.zeros(len(table.rows), bool), None
    if wanted.role != Role.VISITS:  # a place was visited even where the row is an absence
        species_at = species_column(table, wanted, ask)
        absent = marked_absent(table, wanted, ask)
    species, dates = species_names(table, species_at, default), read_dates(table)
    if wanted.role != Role.RECORDS:
        filters = filters.borrowed_by(table, dates)

    unplaced = ~np.isfinite(points.x + points.y)
    reasons = {
        Fate.ABSENCE: absent,
        Fate.ZERO_ZERO: (points.x == 0) & (points.y == 0),
        Fate.BAD_COORDINATES: points.bad | (unplaced & (earlier == Fate.BAD_COORDINATES)),
        Fate.NO_COORDINATES: unplaced,
        Fate.NO_SPECIES: pd.isna(species),
    }
    is_presence = ~np.any([*reasons.values()], axis=0)
    reasons |= filters.left_out(table, dates)
    if earlier is not None:
        for fate in _lasting(wanted, filters, keep_flagged):
            reasons[fate] = (earlier == fate) | reasons.get(fate, False)
    elif not keep_flagged:
        reasons |= flags.flagged(table)

    id_at = next(iter(columns.matching(table.header, columns.ID)), None)
    uncertainty_at = table.first_filled(columns.UNCERTAINTY)
    data = {
        "row": np.asarray(table.rows, dtype=np.int64),
        "species": species,
        "fate": _first_reasons(reasons),
        "uncertainty": flags.uncertainty(table, uncertainty_at, points),
        "id": [None] * len(species) if id_at is None else _ids(table.columns[id_at]),
        "date": dates.texts(),
        "suspect": _suspects(table, points, species, is_presence, earlier is not None),
    }
    used = {species_at, id_at, uncertainty_at, *points.columns}
    if earlier is None:
        _note_columns(table, wanted, species_at, uncertainty_at, points)
    else:
        used |= {columns.named(table.header, name) for name in (*OWN_COLUMNS, *_PLACEMENT_COLUMNS)}
    for name, at in _kept(table.header, wanted, used):
        while name in data or name in OWN_COLUMNS or name in _PLACEMENT_COLUMNS:
            name += "_in_file"
        data[name] = _values(table.columns[at], points.thousands)
    return data


def _ids(cells: Sequence[Any]) -> list[str | None]:
    return [cell if type(cell) is str and cell.isdecimal() else to_text(cell) for cell in cells]


def _first_reasons(reasons: dict[Fate, np.ndarray]) -> np.ndarray:
    fates = np.array([fate.value for fate in (*reasons, Fate.USED)], dtype=object)
    return fates[np.select([*reasons.values()], [*range(len(reasons))], len(reasons))]


def _lasting(wanted: Wanted, filters: Filters, keep_flagged: bool) -> list[Fate]:
    """The fates that a table of ours keeps when it is read again: it has lost their evidence."""
    fates = [Fate.ZERO_ZERO, Fate.NOT_CHOSEN, Fate.EXCLUDED]
    fates += [Fate.ABSENCE] if wanted.role != Role.VISITS else []
    return [*fates, *(() if filters.by_date else BY_DATE), *(() if keep_flagged else flags.FLAGGED)]


def _suspects(
    table: Table, points: Points, species: np.ndarray, is_presence: np.ndarray, is_ours: bool
) -> np.ndarray:
    """Only here are all species seen together. The other reasons need the layers."""
    if is_ours and "suspect" in table.header:
        cells = table.columns[table.header.index("suspect")]
        shared = convert_each(lambda cell: Suspect.SHARED in str(cell), cells, bool)
    else:
        shared = flags.at_shared_points(points, species, is_presence)
    return np.array(["", Suspect.SHARED.value], object)[shared.astype(np.int8)]


def _note_columns(
    table: Table, wanted: Wanted, species: int | None, uncertainty: int | None, points: Points
) -> None:
    """Say which columns were taken for what, unless their names leave no doubt."""
    x, y = points.columns or (None, None)
    meanings = {
        "the species": None if wanted.species else species,
        "x": None if wanted.x else x,
        "y": None if wanted.y else y,
        "the uncertainty": uncertainty,
    }
    guesses = [
        f"{table.header[at]!r} as {meaning}"
        for meaning, at in meanings.items()
        if at is not None and not columns.is_standard(table.header[at])
    ]
    if guesses:
        table.notes.insert(0, f"Columns taken by their names: {', '.join(guesses)}.")


def _earlier_fates(table: Table) -> np.ndarray | None:
    """The fates in a table that came from this package."""
    if "fate" not in table.header:
        return None
    fates = table.columns[table.header.index("fate")]
    return np.array(fates, dtype=object) if set(map(str, fates)) <= set(Fate) else None


def _carry_over(earlier: pd.DataFrame, records: pd.DataFrame) -> None:
    """A frame that is read again keeps its line numbers, its further columns and its origin."""
    notes = *earlier.attrs.get("notes", ()), *records.attrs["notes"]
    records.attrs["notes"] = tuple(dict.fromkeys(notes))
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
