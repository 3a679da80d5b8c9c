"""Polygons on a round Earth: across the antimeridian and around the poles."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely
from rasterio.crs import CRS

from sdm_maxent.layers.grid import reproject

_CIRCLE_VERTICES = 64  # the sides then cut at most 0.12% off the radius
_CROWD = 4  # points in a square of half the radius
_FAR = 1e30  # stands in for NaN, with which a ring would not close


def polygon_parts(geometries: np.ndarray) -> np.ndarray:
    """The single, valid polygons in any geometries."""
    return indexed_parts(geometries)[0]


def indexed_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`polygon_parts`, and the geometry that each is of."""
    valid = np.array(geometries, dtype=object)
    broken = ~shapely.is_valid(valid)
    valid[broken] = shapely.make_valid(valid[broken])
    members, of_member = shapely.get_parts(valid, return_index=True)
    parts, of_part = shapely.get_parts(members, return_index=True)  # a member may be of several
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    is_polygon &= ~shapely.is_empty(parts)
    return parts[is_polygon], of_member[of_part][is_polygon]


def between_longitudes(polygons: np.ndarray, west: float, east: float) -> np.ndarray:
    """The polygons at each turn of the globe where they reach between two longitudes."""
    left, _, right, _ = shapely.bounds(polygons).T
    turns = []
    for turn in (-360, 0, 360):
        reaching = polygons[(left + turn < east) & (right + turn > west)]
        shift = partial(np.add, (turn, 0))
        turns.append(shapely.transform(reaching, shift) if turn else reaching)
    return np.concatenate(turns)


def within_lonlat(polygons: np.ndarray, bounds: Sequence[float]) -> np.ndarray:
    """What lies within bounds in degrees, at whichever turn of the globe it was given."""
    turns = between_longitudes(polygons, bounds[0], bounds[2])
    box = shapely.box(*bounds)
    shapely.prepare(box)
    turns = turns[shapely.intersects(box, turns)]
    crossing = ~shapely.covers(box, turns)
    cut = polygon_parts(shapely.intersection(turns[crossing], box))
    return np.concatenate([turns[~crossing], cut])


def narrowest_longitudes(polygons: np.ndarray) -> np.ndarray:
    """The polygons in -180..180, or in 0..360 if they lie closer together there."""
    choices = [within_lonlat(polygons, (west, -90, west + 360, 90)) for west in (-180, 0)]
    if not len(choices[0]):
        return choices[0]
    return min(choices, key=lambda parts: np.ptp(shapely.total_bounds(parts)[::2]).round(6))


def reproject_polygons(polygons: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    """Polygons in another CRS, where their straight edges are curves."""
    left, bottom, right, top = shapely.total_bounds(polygons)
    polygons = shapely.segmentize(polygons, max(right - left, top - bottom) / 1000)
    moved = shapely.transform(
        polygons, lambda xy: np.nan_to_num(_move(xy, source, target), nan=_FAR)
    )
    left, _, right, _ = shapely.bounds(moved).T
    # These have points with no place in the target, or are torn at the antimeridian.
    awkward = (right == _FAR) | (target.is_geographic & (right - left > 180))
    for i in np.flatnonzero(awkward):
        outlines = map(shapely.get_coordinates, shapely.get_rings(polygons[i]))
        shell, *holes = (_fill(_move(xy, source, target), target.is_geographic) for xy in outlines)
        moved[i] = shell.difference(shapely.union_all(holes))
    return polygon_parts(moved)


def geodesic_buffer(lon: np.ndarray, lat: np.ndarray, km: float) -> np.ndarray:
    """Polygons in -180..180 that together cover all within `km` of the points. They may overlap."""
    lon, lat = np.unique([lon, lat], axis=1)
    # Merging is slow, and pays only where points are dense: there a few circles cover the rest.
    squares = np.floor(np.array([lon, lat]) * 111 / (km / 2))
    _, first, counts = np.unique(squares, axis=1, return_index=True, return_counts=True)
    in_core = np.isin(np.arange(len(lon)), first[counts >= _CROWD])
    core = shapely.union_all(_circles(lon[in_core], lat[in_core], km))
    shapely.prepare(core)
    rest = _circles(lon[~in_core], lat[~in_core], km)
    return np.concatenate([shapely.get_parts(core), rest[~shapely.contains_properly(core, rest)]])


def _move(points: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    return np.column_stack(reproject(points[:, 0], points[:, 1], source, target))


def _circles(lon: np.ndarray, lat: np.ndarray, km: float) -> np.ndarray:
    import pyproj

    geod = pyproj.Geod(ellps="WGS84")

    def outlines(lon: np.ndarray, lat: np.ndarray, vertices: int) -> np.ndarray:
        lon, lat, azimuth = np.broadcast_arrays(
            lon[:, None], lat[:, None], np.linspace(0, 360, vertices + 1) % 360
        )
        x, y, _ = geod.fwd(lon, lat, azimuth, np.full(lon.shape, km * 1000.0))
        return np.stack([x, y], axis=-1)

    # Near a pole a circle is far from round in degrees, and takes more vertices.
    polar = np.abs(lat) + 3 * km / 110 > 90
    rings = outlines(lon[~polar], lat[~polar], _CIRCLE_VERTICES)
    split = np.ptp(rings[..., 0], axis=1) > 180
    awkward = [*rings[split], *outlines(lon[polar], lat[polar], 8 * _CIRCLE_VERTICES)]
    mended = np.array([_fill(ring, in_degrees=True) for ring in awkward], dtype=object)
    return np.concatenate([shapely.polygons(rings[~split]), polygon_parts(mended)])


def _fill(outline: np.ndarray, in_degrees: bool) -> shapely.Geometry:
    """The inside of a closed outline; in degrees, it is cut to fit -180..180."""
    outline = outline[~np.isnan(outline).any(axis=1)]
    if len(outline) < 4:
        return shapely.Polygon()
    if in_degrees:
        outline[:, 0] = np.unwrap(outline[:, 0], period=360)
        start, end = outline[0, 0], outline[-1, 0]
        if abs(end - start) > 180:  # it goes round a pole
            pole = np.copysign(90, outline[:, 1].mean())
            outline = np.vstack([outline, (end, pole), (start, pole)])
    parts = polygon_parts(np.array([shapely.Polygon(outline)]))
    if in_degrees and np.abs(outline[:, 0]).max() > 180:
        parts = within_lonlat(parts, (-180, -90, 180, 90))
    return shapely.union_all(parts)
