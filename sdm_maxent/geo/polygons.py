"""Polygons on a round Earth: across the antimeridian and around the poles."""

from collections.abc import Sequence

import numpy as np
import shapely
from rasterio.crs import CRS

from sdm_maxent.geo.grid import reproject

_CIRCLE_VERTICES = 64  # the sides then cut at most 0.12% off the radius


def polygon_parts(geometries: np.ndarray) -> np.ndarray:
    """The single, valid polygons in any geometries."""
    valid = np.array(geometries, dtype=object)
    broken = ~shapely.is_valid(valid)
    valid[broken] = shapely.make_valid(valid[broken])
    parts = shapely.get_parts(shapely.get_parts(valid))  # collections can hold multipolygons
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    return parts[is_polygon & ~shapely.is_empty(parts)]


def moved_east(polygons: np.ndarray, degrees: float) -> np.ndarray:
    return shapely.transform(polygons, lambda xy: xy + np.array([degrees, 0]))


def within_lonlat(polygons: np.ndarray, bounds: Sequence[float]) -> np.ndarray:
    """What lies within bounds in degrees, at whichever turn of the globe it was given."""
    turns = np.concatenate([moved_east(polygons, turn) for turn in (-360, 0, 360)])
    box = shapely.box(*bounds)
    shapely.prepare(box)
    turns = turns[shapely.intersects(box, turns)]
    crossing = ~shapely.covers(box, turns)
    turns[crossing] = shapely.intersection(turns[crossing], box)
    return polygon_parts(turns)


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
    rings, owners = shapely.get_rings(polygons, return_index=True)
    points, ring_of = shapely.get_coordinates(rings, return_index=True)
    points = np.column_stack(reproject(*points.T, source, target))
    outlines = np.split(points, np.flatnonzero(np.diff(ring_of)) + 1)
    filled = [_fill(outline, target.is_geographic) for outline in outlines]
    shapes: dict[int, shapely.Geometry] = {}
    for owner, ring in zip(owners, filled, strict=True):  # a polygon's shell comes before its holes
        shapes[owner] = shapes[owner].difference(ring) if owner in shapes else ring
    return polygon_parts(np.array(list(shapes.values())))


def geodesic_buffer(lon: np.ndarray, lat: np.ndarray, km: float) -> shapely.Geometry:
    """All that lies within `km` of the points, in -180..180."""
    lon, lat = np.unique([lon, lat], axis=1)
    # Where points are dense, a few circles cover most of the rest, which then need no merging.
    squares = np.floor(np.array([lon, lat]) * 111 / (km / 2))
    is_first = np.zeros(len(lon), bool)
    is_first[np.unique(squares, axis=1, return_index=True)[1]] = True
    core = shapely.union_all(_circles(lon[is_first], lat[is_first], km))
    shapely.prepare(core)
    rest = _circles(lon[~is_first], lat[~is_first], km)
    return shapely.union_all([core, *rest[~shapely.contains_properly(core, rest)]])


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
