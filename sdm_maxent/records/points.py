"""Where a table's records are, and in which CRS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import shapely
from pyproj import CRS
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion
from pyproj.database import query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import CRSError, ProjError

from sdm_maxent.errors import InputError
from sdm_maxent.layers import grid
from sdm_maxent.notes import Answer, Decision, OpenQuestions, option
from sdm_maxent.records import columns
from sdm_maxent.records.columns import Wanted, axis_options, names_degrees, words
from sdm_maxent.records.coordinates import (
    convert_each,
    could_be_thousands,
    fit_degrees,
    is_blank,
    thousands_mark,
    to_coordinates,
    to_text,
)
from sdm_maxent.records.tables import Table

WGS84 = CRS.from_epsg(4326)
Systems = list[tuple[CRS, np.ndarray]]  # each CRS with its rows

_ALIASES = {
    ".*(wgs|worldgeodeticsystem)(19)?84.*": 4326,
    "(ed|european(datum)?)(19)?50": 4230,
    "(nad|northamerican(datum)?(of)?)(19)?27(conus)?": 4267,
    "(nad|northamerican(datum)?(of)?)(19)?83": 4269,
    "osgb((19)?36)?": 4277,
    "etrs(19)?89": 4258,
}
_ZONE = re.compile(r"(?:utm|zone)*0?([1-9]|[1-5]\d|60)(north|south|[c-hj-np-x])?")
_BAND_S = 3_540_000, 4_440_000  # its northings: 32 to 40 degrees north


def systems_of_degrees(table: Table, default: CRS, is_stated: bool) -> Systems:
    """Empty if no row has another datum than the default."""
    datums = _datums(table, default, is_stated)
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
        side = _hemisphere(zone[2], own, letters, y[rows & placed])
        if side is None:
            _ask_about_band_s(table, table.header[at], int(zone[1]))
            side = "S"
        for datum, its_rows in datums or [(WGS84, everywhere)]:
            if (rows & its_rows).any():
                systems.append((_utm(zone[1], side, datum), rows & its_rows))
    if stated and (placed & ~is_zoned).any():
        systems.append((stated, ~is_zoned))
    if stated and all(crs.utm_zone == own for crs, _ in systems):
        return []
    names = ", ".join(sorted({crs.name for crs, _ in systems}))
    name = table.header[at]
    table.decide(name, f"By the column {name!r}, the coordinates are in {names}.", topic="crs")
    return systems


def _key(cell: Any) -> str:
    return columns.key((to_text(cell) or "").removesuffix(".0"))


def _hemisphere(
    letter: str | None, stated: str | None, letters: set[Any], y: np.ndarray
) -> str | None:
    """S is the southern hemisphere to some, and to a GPS the band of Lisbon and Los Angeles."""
    if letter is None:
        return str(stated)[-1]
    if letter != "s":
        return "N" if letter >= "n" and letter != "south" else "S"
    if ((y < _BAND_S[0]) | (y > _BAND_S[1])).mean() > 0.5:
        return "S"
    if letters & {"r", "t"}:
        return "N"
    return stated[-1] if stated else None


def _ask_about_band_s(table: Table, name: str, zone: int) -> None:
    table.ask(
        name,
        f"The S in the column {name!r} could be the southern hemisphere, or the band from 32 to 40 "
        "degrees north.",
        Answer("it is south", "occurrence_crs", f"EPSG:{32700 + zone}"),
        Answer("it is the band", "occurrence_crs", f"EPSG:{32600 + zone}"),
        topic="crs",
    )


def _utm(zone: str, hemisphere: str, datum: Any) -> CRS:
    name = f"{datum.name} / UTM zone {zone}{hemisphere}"
    return CRS(ProjectedCRS(UTMConversion(zone, hemisphere), name, geodetic_crs=datum).to_wkt())


def _datums(table: Table, default: CRS, is_stated: bool = False) -> Systems:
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
        evidence = f"By the column {name!r}, coordinates are in {', '.join(others)}."
        table.decide(name, evidence, topic="crs")
    if unknown := sorted(repr(str(cell)) for cell, code in known.items() if code is None):
        evidence = f"Under {name!r}, {', '.join(unknown[:5])} is no known datum."
        answer = Answer(f"it is {default.name}", "occurrence_crs", default.to_string())
        if is_stated:
            table.decide(name, f"{evidence} It is taken as {default.name}.", answer, topic="crs")
        else:  # another datum would move the records by up to a kilometre
            evidence += " Give its EPSG code, in the column or as the records' CRS."
            table.ask(name, evidence, answer, topic="crs")
    return [(found.get(code, default), codes == code) for code in np.unique(codes).tolist()]


def _datum(key: str) -> int | None:
    """The EPSG code of a datum's degrees: 0 if none is stated, None if it is not understood."""
    if not key or key.startswith(("unk", "not", "unspec", "undef", "nodata", "descon", "inconn")):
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


@dataclass(frozen=True)
class Points:
    """The coordinates of every row, NaN where there are none."""

    x: np.ndarray
    y: np.ndarray
    bad: np.ndarray  # written, but unreadable or impossible
    crs: CRS | None = None
    guessed: bool = False  # nothing but the size of the numbers says that they are degrees
    columns: tuple[int, ...] = ()
    thousands: str = ","  # the mark that the coordinates leave free to group thousands
    private: np.ndarray | bool = False  # the rows that are at their true, hidden place


def read_points(table: Table, wanted: Wanted, stated: CRS | None) -> Points:
    """Points from the table's geometry, or from its columns if it has none or they are named."""
    has_shapes = table.geometry is not None and not table.geometry.isna().all()
    if (
        table.geometry is not None
        and not (wanted.x or wanted.y)
        and (has_shapes or not wanted.is_header(table.header))
    ):
        points = _from_geometry(table)
    else:
        points = _from_columns(table, wanted)
    is_tagged = points.crs is not None
    points = _with_crs(points, table, stated)
    if is_tagged:
        return points
    if points.crs and points.crs.is_geographic:
        return _in_one_system(points, systems_of_degrees(table, points.crs, bool(stated)))
    return _in_one_system(points, systems_of_metres(table, points.x, points.y, stated))


def _in_one_system(points: Points, systems: Systems) -> Points:
    """Rows that are each in their own CRS, in one. A row that has none cannot be placed."""
    if not systems:
        return points
    target = systems[0][0] if all(crs == systems[0][0] for crs, _ in systems) else WGS84
    x, y = np.full((2, len(points.x)), np.nan)
    for crs, rows in systems:
        x[rows], y[rows] = reproject(points.x[rows], points.y[rows], crs, target)
    lost = np.isfinite(points.x + points.y) & ~np.isfinite(x + y)
    return replace(points, x=x, y=y, bad=points.bad | lost, crs=target, guessed=False)


def _from_geometry(table: Table) -> Points:
    shapes = table.geometry.to_numpy()
    is_point = (shapely.get_dimensions(shapes) == 0) & (shapely.get_num_coordinates(shapes) == 1)
    others = np.flatnonzero(~is_point & (shapely.get_num_coordinates(shapes) > 0))
    if len(others):
        raise InputError(
            f"{table.place(others[0])} is a {shapes[others[0]].geom_type}, and a record must be "
            "one point. Convert the features to single points or centroids first."
        )
    xy = np.full((len(shapes), 2), np.nan)
    xy[is_point] = shapely.get_coordinates(shapes[is_point])
    crs = table.geometry.crs
    if crs is not None and crs.name.lower().startswith("undefined"):  # GeoPackage's "no CRS"
        crs = None
    return Points(xy[:, 0], xy[:, 1], np.isinf(xy).any(axis=1), crs)


def _axes(table: Table, wanted: Wanted) -> tuple[int, int]:
    """The columns of x and y. Ask if other columns, with other values, are as likely."""
    header, axes = table.header, wanted.coordinates(table.header)
    x, y = (header[at] for at in axes)
    pairs = wanted.pairs(header)
    cells = ([list(table.columns[at]) for at in pair] for pair in pairs)
    if len(pairs) > 1 and (first := next(cells)) and any(other != first for other in cells):
        axis = int(len({pair[0] for pair in pairs}) == 1)
        names = list(dict.fromkeys(header[pair[axis]] for pair in pairs))
        table.ask(
            names[0],
            f"The columns {' and '.join(map(repr, names))} could each be the {'xy'[axis]} "
            "coordinate.",
            *(Answer(f"it is {name!r}", f"{'xy'[axis]}_column", name) for name in names),
        )
    elif not (wanted.x and wanted.y) and not columns.is_standard(x, y):
        taken = Answer("they are", "x_column", x)
        table.decide(x, f"The columns {x!r} and {y!r} are taken as x and y.", taken)
    return axes


def _cells(table: Table, axes: tuple[int, int]) -> tuple[list[Sequence[Any]], np.ndarray | bool]:
    """The cells of x and y, and the rows in which they are iNaturalist's private ones.

    Those are filled only where the public point is obscured, so the public ones serve elsewhere.
    """
    cells = [table.columns[at] for at in axes]
    private = columns.matching(table.header, columns.PRIVATE)
    public = columns.matching(table.header, "longitude latitude")
    if len(private) != 2 or len(public) != 2:
        return cells, "private" in words(table.header[axes[0]])
    is_known = ~convert_each(is_blank, table.columns[private[0]], bool)
    if list(axes) == private:
        both = zip(cells, public, strict=True)
        return [np.where(is_known, own, table.columns[at]).tolist() for own, at in both], is_known
    if is_known.any():
        name = table.header[private[0]]
        table.decide(
            name,
            f"{is_known.sum():,} rows have private coordinates, which are not used.",
            Answer("they must stay hidden", "x_column", table.header[axes[0]]),
            Answer("they may be used, and written to records.gpkg", "x_column", name),
        )
    return cells, False


def _from_columns(table: Table, wanted: Wanted) -> Points:
    axes = _axes(table, wanted)
    (x_cells, y_cells), private = _cells(table, axes)
    texts = (cell for cell in chain(x_cells, y_cells) if isinstance(cell, str))
    marked = [cell for cell in texts if "," in cell or cell.count(".") > 1]
    thousands = thousands_mark(chain(x_cells, y_cells)) if marked else ""
    x, bad_x = _read_axis(table, x_cells, *axes, thousands, "EW")
    y, bad_y = _read_axis(table, y_cells, *axes[::-1], thousands, "NS")
    with_commas = [cell for cell in marked if "," in cell]
    decimal_comma = bool(with_commas) and thousands != ","
    if (
        decimal_comma
        and all(map(could_be_thousands, with_commas))
        and not (_mostly_degrees(x, y) or _mostly_degrees(y, x))
    ):
        raise InputError(
            f"The comma in coordinates such as {with_commas[0]!r} could mark thousands or "
            "decimals. Save them without thousands separators, or with a decimal point."
        )
    free_mark = thousands or ("." if decimal_comma else ",")
    return Points(x, y, bad_x | bad_y, columns=axes, thousands=free_mark, private=private)


def _read_axis(
    table: Table, cells: Sequence[Any], at: int, other: int, thousands: str, hemispheres: str
) -> tuple[np.ndarray, np.ndarray]:
    """One coordinate of every row, and which of them are written but unreadable."""
    name = table.header[at]
    values, letters = to_coordinates(cells, thousands)
    crossed = ~np.isin(letters, ["", *hemispheres])
    values[crossed] = np.nan
    bad = np.isnan(values)
    bad[bad] = [not is_blank(cells[index]) for index in np.flatnonzero(bad).tolist()]
    if bad.sum() > np.isfinite(values).sum():
        first = int(np.argmax(crossed if crossed.any() else bad))
        found = f"{table.place(first)} has {cells[first]!r} in column {name!r}"
        if crossed.any():
            raise _swapped(table, found, at if hemispheres == "NS" else other)
        raise InputError(
            f"{found}, which is not a coordinate, like most of that column. Write coordinates as "
            f"-8.6064 or 8°36'23\"W, or name the right columns with {axis_options()}."
        )
    unsigned = (letters == "") & (values > 0)
    if unsigned.any() and not (values < 0).any():
        side = "west" if hemispheres == "EW" else "south"
        if _counts_towards(table, side, name, table.header[other]):
            values = np.where(unsigned, -values, values)
            table.decide(name, f"The numbers under {name!r} are taken as {side}, and so negative.")
    return values, bad


def _swapped(table: Table, found: str, y_at: int | None) -> OpenQuestions:
    evidence = f"{table.label}: {found}, so longitude and latitude are swapped."
    if y_at is None:
        return OpenQuestions(Decision("columns", "geometry", f"{evidence} Exchange them."))
    answer = Answer("they are", "x_column", table.header[y_at])
    return OpenQuestions(Decision("columns", table.header[y_at], evidence, others=(answer,)))


def _counts_towards(table: Table, side: str, name: str, other: str) -> bool:
    """Whether a name such as "Longitude (W)" says that its unsigned numbers are west or south."""
    own, others = set(words(name)), set(words(other))
    if not own & {side, side[0]} or own & {"e", "east", "n", "north"}:
        return False
    if side[0] in own & others:  # lon_s and lat_s: a start, or a station
        return False
    is_set_off = re.search(r"[(\[°º]", name) or others & {"e", "w", "east", "west"}
    if side == "west" or side in own or is_set_off:
        return True
    table.ask(
        name,
        f"The S in {name!r} may mean south, and its numbers have no sign. Name the column "
        "'latitude (S)' if they are south of the equator, or 'latitude' if they are north.",
    )
    return True


def _mostly_degrees(x: np.ndarray, y: np.ndarray) -> bool:
    """One mistyped latitude must not turn a file of degrees into a file of metres."""
    telling = np.isfinite(x) & np.isfinite(y) & ((x != 0) | (y != 0)) & ~((x == y) & (x <= -999))
    return bool(2 * fit_degrees(x, y)[telling].sum() >= telling.sum())


def _with_crs(points: Points, table: Table, stated: CRS | None) -> Points:
    x, y = points.x, points.y
    names = [table.header[at] for at in points.columns]
    promised = bool(names) and all(map(names_degrees, names))
    crs = points.crs or stated
    if _mostly_degrees(x, y):
        if crs and crs.is_projected and promised:
            raise InputError(
                f"The columns {names[0]!r} and {names[1]!r} hold degrees, but "
                f"{option('occurrence_crs')} says {crs.name}, which is projected. Leave it out, or "
                "name the other columns."
            )
        points = replace(points, crs=crs or WGS84, guessed=crs is None and not promised)
    elif crs and not crs.is_geographic:
        points = replace(points, crs=crs)
    else:
        first = int(np.argmax(np.isfinite(x + y) & ~fit_degrees(x, y)))
        found = f"{table.place(first)} has x = {x[first]:.10g} and y = {y[first]:.10g}"
        if (crs or promised) and _mostly_degrees(y, x):
            y_at = points.columns[1] if names else None
            raise _swapped(table, f"{found}, but no latitude exceeds 90", y_at)
        if stated and stated.is_geographic:
            raise InputError(
                f"{found}, which look like metres, but {option('occurrence_crs')} says "
                f"{stated.name}, which is in degrees. Give the projected CRS that they are in."
            )
        points = replace(points, crs=stated)  # GeoJSON claims degrees whatever it holds
    if points.crs and points.crs.is_geographic:
        return replace(points, bad=points.bad | (np.isfinite(x + y) & ~fit_degrees(x, y)))
    return points


def reproject(
    x: np.ndarray, y: np.ndarray, source: Any, target: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in the target CRS, NaN where it has none; unchanged if either CRS is unknown."""
    if source is None or target is None:
        return x, y
    source, target = CRS.from_user_input(source), CRS.from_user_input(target)
    if source.equals(target, ignore_axis_order=True):
        return x, y
    try:
        return grid.reproject(x, y, source.to_wkt(), target.to_wkt())
    except ProjError as error:
        raise InputError(
            f"Coordinates in {source.name} cannot be converted to {target.name}. Check the CRS of "
            "the records and of the layers."
        ) from error
