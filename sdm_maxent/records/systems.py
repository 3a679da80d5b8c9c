"""Each row's own datum and UTM zone, where a table has columns for them."""

import re
from functools import cache
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion
from pyproj.database import query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import CRSError

from sdm_maxent.errors import InputError
from sdm_maxent.records import columns
from sdm_maxent.records.coordinates import convert_each, to_text
from sdm_maxent.records.tables import Table

WGS84 = CRS.from_epsg(4326)
Systems = list[tuple[CRS, np.ndarray]]  # each CRS with its rows

_ALIASES = {
    "(wgs|worldgeodeticsystem)(19)?84.*": 4326,
    "(ed|european(datum)?)(19)?50": 4230,
    "(nad|northamerican(datum)?(of)?)(19)?27(conus)?": 4267,
    "(nad|northamerican(datum)?(of)?)(19)?83": 4269,
    "osgb((19)?36)?": 4277,
    "etrs(19)?89": 4258,
}
_ZONE = re.compile(r"(?:utm|zone)*0?([1-9]|[1-5]\d|60)(north|south|[c-hj-np-x])?")
_BAND_S = 3_540_000, 4_440_000  # its northings: 32 to 40 degrees north


def systems_of_degrees(table: Table, default: CRS) -> Systems:
    """Empty if no row has another datum than the default."""
    datums = _datums(table, default)
    return [] if all(datum == default for datum, _ in datums) else datums


def systems_of_metres(table: Table, x: np.ndarray, y: np.ndarray, stated: CRS | None) -> Systems:
    """Empty if the table has no UTM zones. A stated zone gives the datum and the hemisphere."""
    at = table.first_filled(columns.ZONE)
    placed = np.isfinite(x + y)
    if at is None or (stated and not stated.utm_zone) or not 1e5 < np.median(x[placed]) < 9e5:
        return []
    texts = convert_each(_key, table.columns[at], object)
    zones = {text: zone for text in sorted(set(texts)) if (zone := _ZONE.fullmatch(text))}
    is_zoned = np.isin(texts, list(zones))
    if 2 * (is_zoned & placed).sum() <= ((texts != "") & placed).sum():
        return []
    letters = {zone[2] for zone in zones.values()}
    own = stated.utm_zone if stated else None
    # Zones 1, 2 and 3, or 2C and 3D, may be a study's own.
    is_utm = "utm" in columns.key(table.header[at]) or (
        own[:-1] in (zone[1] for zone in zones.values())
        if own
        else None not in letters and (letters <= {"n", "s"} or min(map(len, zones)) > 2)
    )
    if not is_utm or (not own and None in letters):
        return []
    everywhere = np.ones(len(x), bool)
    datums = [(stated.geodetic_crs, everywhere)] if stated else _datums(table, WGS84)
    systems = []
    for text, zone in zones.items():
        rows = texts == text
        side = _hemisphere(zone[2], own, letters, y[rows & placed], table.header[at])
        for datum, its_rows in datums or [(WGS84, everywhere)]:
            if (rows & its_rows).any():
                systems.append((_utm(zone[1], side, datum), rows & its_rows))
    if stated and (placed & ~is_zoned).any():
        systems.append((stated, ~is_zoned))
    if stated and all(crs.utm_zone == own for crs, _ in systems):
        return []
    names = ", ".join(sorted({crs.name for crs, _ in systems}))
    table.notes.append(f"By the column {table.header[at]!r}, the coordinates are in {names}.")
    return systems


def _key(cell: Any) -> str:
    return columns.key((to_text(cell) or "").removesuffix(".0"))


def _hemisphere(
    letter: str | None, stated: str | None, letters: set[Any], y: np.ndarray, column: str
) -> str:
    """S is the southern hemisphere to some, and to a GPS the band of Lisbon and Los Angeles."""
    if letter is None:
        return str(stated)[-1]
    if letter != "s":
        return "N" if letter >= "n" and letter != "south" else "S"
    if ((y < _BAND_S[0]) | (y > _BAND_S[1])).mean() > 0.5:
        return "S"
    if letters & {"r", "t"}:
        return "N"
    if stated:
        return stated[-1]
    raise InputError(
        f"The S in the column {column!r} could be the southern hemisphere, or the band from 32 to "
        "40 degrees north. Give the CRS of one zone with --occurrence-crs: EPSG:32629 is zone 29 "
        "north, and EPSG:32729 is zone 29 south."
    )


def _utm(zone: str, hemisphere: str, datum: Any) -> CRS:
    name = f"{datum.name} / UTM zone {zone}{hemisphere}"
    return CRS(ProjectedCRS(UTMConversion(zone, hemisphere), name, geodetic_crs=datum).to_wkt())


def _datums(table: Table, default: CRS) -> Systems:
    at = table.first_filled(columns.DATUM)
    if at is None:
        return []
    name, cells = table.header[at], table.columns[at]
    known = {cell: _datum(_key(cell)) for cell in set(cells)}
    codes = convert_each(lambda cell: known[cell] or 0, cells, int)
    if not codes.any() and columns.key(name) == "datum":  # German for a date
        return []
    found = {code: CRS.from_epsg(code) for code in np.unique(codes[codes > 0]).tolist()}
    if others := [crs.name for crs in found.values() if crs != default]:
        table.notes.append(f"By the column {name!r}, coordinates are in {', '.join(others)}.")
    if unknown := sorted(repr(str(cell)) for cell, code in known.items() if code is None):
        table.notes.append(
            f"Under {name!r}, {', '.join(unknown[:5])} is no known datum, and is taken as "
            f"{default.name}. Write its EPSG code there, or give it with --occurrence-crs."
        )
    return [(found.get(code, default), codes == code) for code in np.unique(codes).tolist()]


def _datum(key: str) -> int | None:
    """The EPSG code of a datum's degrees: 0 if none is stated, None if it is not understood."""
    if not key or key.startswith(("unk", "not", "unspec")):
        return 0
    if code := re.fullmatch(r"epsg(\d{4,5})\D.*|(?:epsg)?(\d{4,5})", key):
        try:
            datum = CRS.from_epsg(code[1] or code[2]).geodetic_crs
        except CRSError:
            return None
        return datum.to_epsg() if datum and datum.is_geographic else None
    aliased = (code for pattern, code in _ALIASES.items() if re.fullmatch(pattern, key))
    return next(aliased, None) or _registered().get(key)


@cache
def _registered() -> dict[str, int]:
    """Exact names only: PROJ's own search finds something for almost any word."""
    found = query_crs_info("EPSG", [PJType.GEOGRAPHIC_2D_CRS])
    return {columns.key(info.name): int(info.code) for info in found}
