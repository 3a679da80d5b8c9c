"""Choosing the one grid for layers that come on several."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, floor
from statistics import median_low
from typing import Any

import numpy as np
from rasterio.coords import BoundingBox
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.grid import (
    LONLAT,
    Grid,
    apply,
    nearest_turn,
    reproject,
    same_crs,
    usable_crs,
)
from sdm_maxent.notes import Answer, Decision, OpenQuestions, ask, option

# Grids whose cells are nowhere further apart than this share of a cell have the same cells.
TOLERANCE = 0.01

# Degrees of longitude: what is wider goes round the world.
NEARLY_A_TURN = 340

_EARTH_KM2 = 510e6
_FAR_APART = 4


def parse_crs(crs: Any) -> CRS:
    import rasterio

    try:
        with rasterio.Env():  # keeps PROJ's complaint off the terminal
            parsed = usable_crs(CRS.from_user_input(crs))
    except (CRSError, ValueError):
        parsed = None
    if parsed is None:
        raise InputError(f"{crs!r} is not a known CRS. Give a code such as EPSG:4326.")
    return parsed


def infer_crs(bands: Sequence[Band]) -> tuple[list[Band], list[str]]:
    """Give untagged bands the CRS that their tagged neighbours leave no doubt about."""
    tagged = list(dict.fromkeys(band.grid for band in bands if band.crs is not None))
    settled, notes = [], []
    for band in bands:
        if band.crs is None and tagged:
            crs, reason = _plain_crs(band, tagged)
            evidence = f"{band.label} has no CRS; it is taken as {crs_name(crs)}, {reason}."
            band = band.with_crs(crs, evidence)
            notes.append(evidence)
        settled.append(band)
    return settled, list(dict.fromkeys(notes))


def commonest_grid(bands: Sequence[Band]) -> Grid:
    """A grid with the cells that most layers have; in a tie, regional and then coarser ones."""
    voters = {(band.variable or band, band.grid) for band in bands}  # a series counts once
    counts = Counter(grid for _, grid in voters)
    upright = {band.grid for band in bands if band.is_upright}

    def rank(grid: Grid) -> tuple[Any, ...]:
        votes = sum(n for other, n in counts.items() if cell_offset(grid, other) is not None)
        cell_size = float(f"{_size(grid) / (grid.width * grid.height):.3g}")
        return (
            (grid in upright, votes, not _is_global(grid), cell_size),
            (counts[grid], grid.shape, tuple(grid.transform), grid.crs.wkt if grid.crs else ""),
        )

    return max(counts, key=rank)


def cell_offset(grid: Grid, other: Grid) -> tuple[int, int] | None:
    """The row and column of `other` at which `grid` starts, if the two have the same cells."""
    if not same_crs(grid.crs, other.crs):
        return None
    left, bottom, right, top = footprint(other, grid)
    cols, rows = apply(~grid.transform, np.array([left, right]), np.array([top, bottom]))
    row, col = round(rows[0]), round(cols[0])
    errors = [*(rows - row - [0, other.height]), *(cols - col - [0, other.width])]
    return (-row, -col) if np.abs(errors).max() <= TOLERANCE else None


def footprint(source: Grid, target: Grid) -> BoundingBox:
    """The bounds of `source` in the CRS of `target`, and in the longitudes nearest to it."""
    left, bottom, right, top = source.bounds
    if source.crs and target.crs and not same_crs(source.crs, target.crs):
        left, bottom, right, top = _reprojected_bounds(source, target.crs)
    if target.is_geographic:
        middle = (left + right) / 2
        turn = 360 * np.round(((target.bounds.left + target.bounds.right) / 2 - middle) / 360)
        left, right = left + turn, right + turn
    return BoundingBox(left, bottom, right, top)


def covering(grid: Grid, bounds: Sequence[float], slack: float = TOLERANCE) -> Window:
    """The cells of `grid`, on it or beyond, that reach further than `slack` into the bounds."""
    left, top = apply(~grid.transform, bounds[0], bounds[3])
    right, bottom = apply(~grid.transform, bounds[2], bounds[1])
    col, row = floor(left + slack), floor(top + slack)
    return Window(col, row, max(ceil(right - slack) - col, 1), max(ceil(bottom - slack) - row, 1))


def joint_extent(grid: Grid, bands: Sequence[Band]) -> Window:
    """The cells of `grid`, on it or beyond, that it takes to hold every layer."""
    boxes = np.array([footprint(other, grid) for other in {band.grid for band in bands}])
    (left, bottom), (right, top) = np.nanmin(boxes[:, :2], 0), np.nanmax(boxes[:, 2:], 0)
    if grid.is_geographic:
        own = grid.bounds
        bottom, top = max(bottom, min(own.bottom, -90)), min(top, max(own.top, 90))
        if spans_all_longitudes(grid):
            left, right = own.left, own.right
        elif right - left >= 360:
            left, right = (0, 360) if own.right > 180 else (-180, 180)
    return covering(grid, (left, bottom, right, top), slack=0.5 - 1e-6)


def spans_all_longitudes(grid: Grid) -> bool:
    return grid.is_geographic and (grid.width + 0.5) * grid.transform.a >= 360


def check_extents(bands: Sequence[Band], extent: Grid) -> None:
    """Refuse to guess the study area from layers of very different extents."""
    ordered = sorted(bands, key=lambda band: _size(band.grid))
    smallest, largest = ordered[0], ordered[-1]
    # A few small layers are gaps in the region that most cover, unless that is the globe.
    usual = median_low(range(len(ordered)))
    regional = smallest if _is_global(largest.grid) else ordered[usual]
    ratio = _size(largest.grid) / _size(regional.grid)
    if ratio > _FAR_APART:
        cause = f"{largest.name} covers {ratio:,.1f} times the extent of {regional.name}"
    elif _size(extent) > _FAR_APART * _size(largest.grid) and len({b.grid for b in bands}) > 1:
        cause = "The layers lie far apart (is the CRS of each one right?)"
    else:
        return
    raise InputError(
        f"{cause}, so the study area is unclear. Give {option('area')} (polygons, a raster, or a "
        f"layer's name, as in {option('area', regional.name)}) or a raster as {option('grid')}."
    )


def check_room(bands: Sequence[Band], cells: Grid) -> None:
    """Refuse to lay the whole globe out in a region's projection."""
    if cells.is_geographic or _is_global(cells):
        return
    for band in bands:
        if _is_global(band.grid) and not same_crs(band.crs, cells.crs):
            raise InputError(
                f"{band.name} is global, and does not fit the projection of the other layers. "
                f"Give a smaller {option('area')}, or a global raster as {option('grid')}."
            )


def check_overlap(bands: Sequence[Band], template: Band) -> None:
    own = template.grid
    # Both ways, since a large grid has no true bounds in a small one's projection.
    for other in {band.grid for band in bands}:
        if any(intersects(footprint(a, b), b.bounds) for a, b in ((own, other), (other, own))):
            return
    raise InputError(
        f"The grid of {template.origin} does not overlap the layers. Check that it is the right "
        "region, and that it and the layers have the right CRS."
    )


def intersects(first: Sequence[float], second: Sequence[float]) -> bool:
    return all(first[i] < second[i + 2] and second[i] < first[i + 2] for i in (0, 1))


def crs_name(crs: CRS) -> str:
    import pyproj

    described = pyproj.CRS(crs.wkt)
    code = described.to_json_dict().get("id")
    return f"{code['authority']}:{code['code']}" if code else described.name


def _plain_crs(band: Band, tagged: Sequence[Grid]) -> tuple[CRS, str]:
    def shares_cells(other: Grid) -> bool:
        grid = band.with_crs(other.crs).grid
        same_cells = cell_offset(other, grid) is not None
        return same_cells and intersects(footprint(grid, other), other.bounds)

    twins = [grid.crs for grid in tagged if shares_cells(grid)]
    if twins and all(same_crs(crs, twins[0]) for crs in twins):
        return twins[0], "like the layers that have the same cells"
    degrees = band.with_crs(CRS.from_string(LONLAT)).grid
    if degrees.fits_degrees and any(
        intersects(footprint(g, degrees), degrees.bounds) for g in tagged
    ):
        return degrees.crs, "since its coordinates are plainly degrees"
    near = [g.crs for g in tagged if g.crs and intersects(band.grid.bounds, g.bounds)]
    evidence = f"{band.origin} has no CRS, and its grid is not that of the layers that have one."
    if not near:
        unknown = f"{evidence} Give its CRS with {option('layer_crs')}."
        raise OpenQuestions(Decision("crs", band.label, unknown))
    answer = Answer("it is in their CRS", "layer_crs", near[0].to_string())
    ask(Decision("crs", band.label, evidence, others=(answer,)))
    return near[0], "like the layers that it overlaps"


def _size(grid: Grid) -> float:
    """A grid's extent, roughly: in km2 if it has a CRS."""
    left, bottom, right, top = grid.bounds
    if grid.is_geographic:
        south, north = np.sin(np.radians(np.clip([bottom, top], -90, 90)))
        return _EARTH_KM2 * (right - left) / 360 * (north - south) / 2 or 1e-12
    kilometres = grid.crs.units_factor[1] / 1000 if grid.crs else 1
    return (right - left) * (top - bottom) * kilometres**2


def _is_global(grid: Grid) -> bool:
    if grid.crs is None:
        return grid.fits_degrees and grid.bounds.right - grid.bounds.left > NEARLY_A_TURN
    return _size(grid) > _EARTH_KM2 / 2


def _reprojected_bounds(source: Grid, crs: CRS) -> tuple[float, ...]:
    # A mesh and not the outline, which for a world map lies off the Earth.
    left, bottom, right, top = source.bounds
    mesh = np.meshgrid(np.linspace(left, right, 101), np.linspace(bottom, top, 101))
    x, y = reproject(mesh[0], mesh[1], source.crs, crs)
    placed = ~np.isnan(x + y)
    if not placed.any():
        return (np.nan,) * 4
    x, y = x[placed], y[placed]
    if crs.is_geographic:
        if np.ptp(nearest_turn(x, 180)) < min(np.ptp(x) - 1, NEARLY_A_TURN):
            x = nearest_turn(x, 180)  # across the antimeridian
        poles = np.array([-90.0, 90.0])
        pole_x, pole_y = reproject(0.0, poles, crs, source.crs)
        held = poles[(left < pole_x) & (pole_x < right) & (bottom < pole_y) & (pole_y < top)]
        if len(held) and not source.is_geographic:
            x, y = np.array([-180, 180]), np.append(y, held)
    return x.min(), y.min(), x.max(), y.max()
