"""Occurrence records from any source, as one table in which every input row has a fate."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.exceptions import CRSError

from sdm_maxent.errors import InputError
from sdm_maxent.records import columns
from sdm_maxent.records.absences import marked_absent
from sdm_maxent.records.columns import Wanted
from sdm_maxent.records.coordinates import (
    convert_each,
    is_blank,
    thousands_mark,
    to_metres,
    to_number,
    to_text,
)
from sdm_maxent.records.fates import Fate
from sdm_maxent.records.files import from_frame, read_file
from sdm_maxent.records.points import WGS84, Points, as_geometry, read_points
from sdm_maxent.records.tables import Table

_OWN_COLUMNS = ("row", "species", "fate", "uncertainty", "id", "geometry")
_PLACEMENT_COLUMNS = ("cell", "snapped_metres")


def read_occurrences(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    occurrence_crs: Any = None,
    species_column: str | None = None,
    x_column: str | None = None,
    y_column: str | None = None,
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
    species_column, x_column, y_column
        Columns that their names do not give away.
    keep
        Further columns to carry along, or True for all.

    Returns
    -------
    One row for each input row, usable or not: `row` (its line or feature number), `species`,
    `fate` (see `Fate`), `uncertainty` in metres, `id`, the kept columns and `geometry`.
    """
    crs = _parse_crs(occurrence_crs)
    if not isinstance(keep, bool):
        keep = (keep,) if isinstance(keep, str) else tuple(keep)
    wanted = Wanted(species_column, x_column, y_column, keep, bool(crs and crs.is_projected))
    is_frame = isinstance(source, pd.DataFrame)
    label = getattr(source, "attrs", {}).get("source", "The records") if is_frame else str(source)
    try:
        table = from_frame(source) if is_frame else read_file(Path(source).expanduser(), wanted)
        if not table.rows:
            raise InputError("There are no records in it, only column names.")
        points = read_points(table, wanted, crs)
        data = _attributes(table, points, wanted, "species" if is_frame else Path(source).stem)
    except InputError as error:
        raise InputError(f"{label}: {error}") from error.__cause__
    is_read_again = is_frame and _earlier_fates(table) is not None
    del table  # a million rows of text, which need not be held together with a million points
    records = gpd.GeoDataFrame(data, geometry=as_geometry(points.x, points.y, points.crs))
    records.attrs = {"source": label, "source_crs": points.crs, "crs_guessed": points.guessed}
    if is_read_again:
        _carry_over(source, records)
    return records


def _parse_crs(crs: Any) -> CRS | None:
    try:
        return None if crs is None else CRS.from_user_input(crs)
    except CRSError as error:
        raise InputError(
            f"--occurrence-crs {crs!r} is not a known CRS. Give a code such as EPSG:32629."
        ) from error


def _attributes(table: Table, points: Points, wanted: Wanted, default: str) -> dict[str, Any]:
    species_at = _species_column(table, wanted)
    species = _species(table, species_at, default)
    id_at = next(iter(columns.matching(table.header, columns.ID)), None)
    uncertainty_at = _first_filled(table, columns.UNCERTAINTY)
    earlier = _earlier_fates(table)

    placed = np.isfinite(points.x) & np.isfinite(points.y)
    reasons = {
        Fate.ABSENCE: marked_absent(table),
        Fate.BAD_COORDINATES: points.bad,
        Fate.NO_COORDINATES: ~placed,
        Fate.ZERO_ZERO: (points.x == 0) & (points.y == 0),
        Fate.NO_SPECIES: pd.isna(species),
    }
    if earlier is not None:  # our own table no longer holds the evidence for these
        reasons[Fate.ABSENCE] |= earlier == Fate.ABSENCE
        reasons[Fate.ZERO_ZERO] |= earlier == Fate.ZERO_ZERO
        reasons[Fate.BAD_COORDINATES] |= (earlier == Fate.BAD_COORDINATES) & ~placed
        reasons[Fate.NO_COORDINATES] &= earlier != Fate.ZERO_ZERO
    fates = np.array([fate.value for fate in (*reasons, Fate.USED)], dtype=object)
    first_reason = np.argmax([*reasons.values(), np.ones_like(placed)], axis=0)

    data = {
        "row": np.asarray(table.rows, dtype=np.int64),
        "species": species,
        "fate": fates[first_reason],
        "uncertainty": _uncertainty(table, uncertainty_at, points.thousands),
        "id": [None] * len(placed) if id_at is None else list(map(to_text, table.columns[id_at])),
    }
    used = {species_at, id_at, uncertainty_at, *points.columns}
    if earlier is not None:
        used |= {columns.named(table.header, name) for name in ("row", "fate", *_PLACEMENT_COLUMNS)}
    for name, at in _kept(table.header, wanted, used):
        while name in data or name in _OWN_COLUMNS or name in _PLACEMENT_COLUMNS:
            name += "_in_file"
        data[name] = _values(table.columns[at], points.thousands)
    return data


def _earlier_fates(table: Table) -> np.ndarray | None:
    """The fates in a table that came from this package."""
    if "fate" not in table.header:
        return None
    fates = table.columns[table.header.index("fate")]
    return np.array(fates, dtype=object) if set(map(str, fates)) <= set(Fate) else None


def _carry_over(earlier: pd.DataFrame, records: gpd.GeoDataFrame) -> None:
    """A frame that is read again keeps its line numbers, its further columns and its origin."""
    if "row" in earlier:
        records["row"] = earlier["row"].array
    for name, column in earlier.items():
        if name not in (*records.columns, *_PLACEMENT_COLUMNS) and column.dtype != "geometry":
            records.insert(len(records.columns) - 1, name, column.array)
    if getattr(earlier, "crs", None) is not None:
        guessed = earlier.attrs.get("crs_guessed") and earlier.crs == WGS84
        records.attrs["crs_guessed"] = bool(guessed)


def _name(cell: Any) -> str | None:
    """A species name. A row of totals or a ruled line under the table has none."""
    name = to_text(cell)
    return None if name is None or re.fullmatch(r"(?i)[-=`_ ]*|(grand )?totals?:?", name) else name


def _first_filled(table: Table, names: str) -> int | None:
    """The best-named column that has any value, else the best-named."""
    found = columns.matching(table.header, names)
    filled = (at for at in found if not all(map(is_blank, table.columns[at])))
    return next(filled, found[0] if found else None)


def _species_column(table: Table, wanted: Wanted) -> int | None:
    if wanted.species is not None:
        return columns.require(table.header, wanted.species)
    return _first_filled(table, columns.SPECIES)


def _species(table: Table, at: int | None, default: str) -> np.ndarray:
    if at is None:
        return np.full(len(table.rows), default, dtype=object)
    names = convert_each(_name, table.columns[at], object)
    genus_at = _first_filled(table, columns.GENUS)
    if genus_at is not None and genus_at != at:
        # Beside a genus column, "alba" alone would merge Salix alba with Quercus alba.
        for index, (genus, name) in enumerate(zip(table.columns[genus_at], names, strict=True)):
            if name and name[0].islower() and (genus := to_text(genus)):
                is_whole = name.startswith(genus.lower()) and name != genus.lower()
                names[index] = name if is_whole else f"{genus} {name}"
    return names


def _uncertainty(table: Table, at: int | None, likely_thousands: str) -> np.ndarray:
    if at is None:
        return np.full(len(table.rows), np.nan)
    cells = table.columns[at]
    unit = 1000.0 if "km" in columns.words(table.header[at]) else 1.0
    digits = (re.sub(r"[^\d.,]", "", cell) for cell in set(cells) if isinstance(cell, str))
    thousands = thousands_mark(digits, likely_thousands)
    return convert_each(lambda cell: to_metres(cell, thousands, unit), cells, float)


def _kept(header: list[str], wanted: Wanted, used: set[int | None]) -> list[tuple[str, int]]:
    if wanted.keep is True:
        return [(name, at) for at, name in enumerate(header) if name and at not in used]
    asked = [(name, columns.require(header, name)) for name in dict.fromkeys(wanted.keep or ())]
    return [(name, at) for name, at in asked if not (name in _OWN_COLUMNS and at in used)]


def _values(cells: Sequence[Any], likely_thousands: str) -> np.ndarray:
    """A kept column: numbers if every value is one, else text."""
    thousands = thousands_mark(cells, likely_thousands)
    numbers = convert_each(lambda cell: to_number(cell, thousands), cells, float)
    # Infinities and a spreadsheet's #DIV/0! are numbers that went missing.
    gaps = (cells[index] for index in np.flatnonzero(np.isnan(numbers)).tolist())
    if all(is_blank(cell) or re.fullmatch(r"#.+[!?]|-?[Ii]nf", str(cell).strip()) for cell in gaps):
        return numbers
    return convert_each(to_text, cells, object)
