"""The study area: which cells of the grid count."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.bands import Band, spread_windows
from sdm_maxent.layers.decisions import without_questions
from sdm_maxent.layers.extent import (
    NEARLY_A_TURN,
    covering,
    footprint,
    intersects,
    spans_all_longitudes,
)
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.grid import (
    LONLAT,
    Grid,
    apply,
    indices,
    nearest_turn,
    reproject,
    same_crs,
    shifted,
    tile,
)
from sdm_maxent.layers.names import composed
from sdm_maxent.layers.sources import names_a_raster
from sdm_maxent.layers.vector_files import NO_POLYGONS, column_of, crs_of, read_vector, vector_files
from sdm_maxent.models.metadata import Cells, Outline
from sdm_maxent.threads import swapping_filters

if TYPE_CHECKING:
    import geopandas
    import shapely

# Outside and inside, in masks of two values.
_MARKS = ((0, 1), (0, 255), (255, 1))

_MAX_BUFFER_KM = 9000  # further, and a circle would hold both poles


@dataclass(frozen=True, eq=False)
class StudyArea:
    """The cells whose centres lie in `polygons`, or where `band` has values, or else all cells.

    It must be laid `on` a grid's cells before it can tell which are `inside`.
    """

    polygons: np.ndarray | None = None
    band: Band | None = None
    crs: CRS | None = None
    origin: str = "The study area"
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    outer: "StudyArea | None" = None  # an area that this one narrows
    window: Window | None = None  # the cells that its bounds take
    _inside: Callable[[Window], np.ndarray] | None = None

    @classmethod
    def of_band(cls, band: Band, *notes: str) -> "StudyArea":
        return cls(None, band, band.crs, band.origin, band.store.files, notes)

    @classmethod
    def of_polygons(cls, table: Any, origin: str = "The study area") -> "StudyArea":
        import shapely

        from sdm_maxent.layers.polygons import polygon_parts

        if not hasattr(table, "geometry"):
            raise InputError(
                f"The study area cannot be a {type(table).__name__}. Give a file, a GeoDataFrame, "
                "a GeoSeries, a layer's name or 'all'."
            )
        shapes = polygon_parts(shapely.force_2d(table.geometry.to_numpy()))
        if not len(shapes):
            raise InputError(f"{origin} {NO_POLYGONS}")
        return cls(shapes, crs=crs_of(table), origin=origin)

    @property
    def parts(self) -> tuple["StudyArea", ...]:
        """Those of this area and the outer ones that leave cells out."""
        own = () if self.polygons is None and self.band is None else (self,)
        return (*own, *(self.outer.parts if self.outer else ()))

    def on(self, cells: Grid, extent: Window) -> "StudyArea":
        """The area on these cells, of which the layers cover `extent`."""
        area = replace(self, outer=self.outer and self.outer.on(cells, extent))
        whole = cells.crop(extent)
        if self.band is not None:
            band = self.band.with_crs(cells.crs)
            bounds = _shared_bounds(footprint(band.grid, whole), whole, self.origin)
            inside = partial(_has_values, Alignment.between(band, cells))
        elif self.polygons is not None:
            import shapely

            from sdm_maxent.layers.polygons import between_longitudes

            shapes = _on_grid(self.polygons, self.crs, whole)
            own_bounds = shapely.total_bounds(shapes) if len(shapes) else [np.nan] * 4
            bounds = _shared_bounds(own_bounds, whole, self.origin)
            if cells.is_geographic:
                shapes = between_longitudes(shapes, bounds[0], bounds[2])
            inside = partial(burn, in_cells(shapes, cells))
        else:
            return area
        return replace(area, window=covering(cells, bounds), _inside=inside)

    def inside(self, window: Window) -> np.ndarray:
        return np.logical_and.reduce([part._inside(window) for part in self.parts if part._inside])

    def stored(self, cells: Grid, window: Window) -> Outline:
        """The area over a window of its cells, as a model keeps it."""
        grid, edges = cells.crop(window), []
        for strip in tile(*grid.shape, max(1, 2**21 // grid.width), grid.width):
            inside = self.inside(shifted(strip, window)).ravel()
            changes = np.flatnonzero(np.diff(inside, prepend=False, append=False))
            edges.append(strip.row_off * grid.width + changes)
        return Outline(cells_of(grid), np.concatenate(edges))

    def close(self) -> None:
        for part in self.parts:
            if part.band:
                part.band.close()


def _has_values(alignment: Alignment, window: Window) -> np.ndarray:
    values = np.empty((window.height, window.width), alignment.source.dtype)
    alignment.read([alignment.source], window, [values])
    return ~np.isnan(values)


def burn(
    shapes: np.ndarray,
    window: Window,
    size: float = 1,
    all_touched: bool = False,
    values: np.ndarray | None = None,
) -> np.ndarray:
    """Shapes in columns and rows, as a mask over a window of blocks of `size` by `size` cells.

    With a value for each shape, it is an image of those, in which later shapes cover earlier ones.
    """
    import shapely
    from rasterio.features import rasterize

    left, top, width, height = window.flatten()
    box = np.array([left - 1, top - 1, left + width + 1, top + height + 1]) * size
    near = shapely.clip_by_rect(shapes, *box)
    is_near = (shapely.length if all_touched else shapely.area)(near) > 0
    image = np.zeros((height, width), "u1") if values is None else np.full((height, width), np.nan)
    if is_near.any():
        marks = np.ones(len(near)) if values is None else values
        origin = Affine(size, 0, left * size, 0, size, top * size)
        marked = zip(near[is_near], marks[is_near], strict=True)
        with swapping_filters:
            rasterize(marked, out=image, transform=origin, all_touched=all_touched)
    return image.view(bool) if values is None else image


def read_area(area: Any, layers: Sequence[Band]) -> StudyArea | None:
    """The study area that the user means."""
    if area is None or isinstance(area, StudyArea):
        return area
    if isinstance(area, Band):
        return StudyArea.of_band(area)
    if not isinstance(area, str | os.PathLike):
        return StudyArea.of_polygons(area)
    if area == "all":
        return StudyArea()
    named, path = {band.name: band for band in layers}, Path(area).expanduser()
    if (name := composed(str(area))) in named and (isinstance(area, str) or not path.exists()):
        return StudyArea.of_band(named[name])
    if not path.exists():
        nearest = unknown_name("file or layer", str(area), [*named, "all"])
        raise InputError(f"The study area cannot be found. {nearest}")
    if names_a_raster(path):
        is_layer = any(band.file and band.file.absolute() == path.absolute() for band in layers)
        return _raster_area(path, is_layer)
    return replace(StudyArea.of_polygons(read_vector(path), str(path)), files=vector_files(path))


def buffer_area(points: "geopandas.GeoSeries", km: float) -> "geopandas.GeoSeries":
    """Polygons, which may overlap, over all that lies within `km` of any point.

    They are in EPSG:4326. If the points have no CRS, nor have they, and units are metres.
    """
    import geopandas
    import shapely

    from sdm_maxent.layers.polygons import geodesic_buffer

    if not 0 < km <= _MAX_BUFFER_KM:
        raise InputError(f"A buffer must be over 0 and at most {_MAX_BUFFER_KM} km, not {km}.")
    x, y = shapely.get_coordinates(points.geometry.to_numpy()).T
    if points.crs is not None:
        x, y = reproject(x, y, points.crs.to_wkt(), LONLAT)
    placed = np.isfinite(x + y) & ((np.abs(y) <= 90) | (points.crs is None))
    x, y = x[placed], y[placed]
    if not len(x):
        raise InputError("There are no points to draw a buffer around. Check the records.")
    if points.crs is None:
        return geopandas.GeoSeries(shapely.buffer(shapely.points(x, y), km * 1000, quad_segs=16))
    return geopandas.GeoSeries(geodesic_buffer(x, y, km), crs=LONLAT)


def read_regions(
    path: str | os.PathLike[str], name_column: str
) -> "dict[str, geopandas.GeoSeries]":
    """The polygons in a vector file by their names, in order. Rows of one name are one region."""
    table = read_vector(Path(path).expanduser())
    values = table[column_of(table, name_column, path)]
    names = values.convert_dtypes().astype("string").str.strip().fillna("")
    if (names == "").any():
        raise InputError(
            f"{path} has no {name_column} in {(names == '').sum()} of its {len(names)} rows. "
            "Name every region, or remove those rows."
        )
    regions = {str(name): shapes for name, shapes in table.geometry.groupby(names)}
    for name, shapes in regions.items():
        StudyArea.of_polygons(shapes, f"The region {name} in {path}")
    return regions


def _raster_area(path: Path, is_layer: bool) -> StudyArea:
    band = replace(file_bands(path)[0], type_given=True)
    if marks := _two_marks(band, is_layer):
        outside, inside = marks
        note = (
            f"{path.name} holds only {min(marks)} and {max(marks)}, so the study area is where it "
            f"is {inside}."
        )
        return StudyArea.of_band(replace(band, fills=(outside,)), note)
    (band,) = without_questions([band])
    return StudyArea.of_band(band, *band.notes)


def _two_marks(band: Band, is_layer: bool) -> tuple[int, int] | None:
    """The values for outside and inside, if it has just two such. A layer's gaps come first."""
    height, width = band.shape
    cols = min(width, max(band.block_shape[1], 1024))
    sampled = spread_windows(Window(0, 0, width, height), band.block_shape[1])
    seen: set[float] = set()
    try:
        # A sample can miss the few cells of the second value, so read on until it shows.
        for i, window in enumerate([*sampled, *tile(height, width, 2**20 // cols or 1, cols)], 1):
            values = band.read(window)
            known = values[~np.isnan(values)]
            if is_layer and known.size < values.size:
                return None
            seen.update(np.unique(known) if known.size and np.ptp(known) else known[:1])
            if i >= len(sampled) and (len(seen) > 1 or not seen <= {0, 1, 255}):
                break
    finally:
        band.store.close()
    return next((marks for marks in _MARKS if set(marks) == seen), None)


def _shared_bounds(area: Sequence[float], grid: Grid, origin: str) -> list[float]:
    bounds, limits = np.array(area), np.array(grid.bounds)
    if grid.is_geographic and bounds[2] - bounds[0] > NEARLY_A_TURN:
        bounds[::2] = limits[::2]
    elif _wraps(grid):
        limits[::2] = -np.inf, np.inf  # an area may straddle the seam of a global grid
    elif spans_all_longitudes(grid) and (bounds[0] < limits[0] or bounds[2] > limits[2]):
        bounds[::2] = limits[::2]
    if not intersects(bounds.tolist(), limits.tolist()):
        raise InputError(
            f"{origin} does not overlap the layers. Check that it is the right region, and that "
            "it and the layers have the right CRS."
        )
    return [*np.maximum(bounds, limits)[:2], *np.minimum(bounds, limits)[2:]]


def _wraps(grid: Grid) -> bool:
    """Whether the grid's cells carry on past its seam."""
    return (
        spans_all_longitudes(grid)
        and abs(grid.width * grid.transform.a - 360) < 1e-3 * grid.transform.a
    )


def _on_grid(shapes: np.ndarray, crs: CRS | None, grid: Grid) -> np.ndarray:
    """Polygons in the grid's coordinates."""
    import shapely

    from sdm_maxent.layers import polygons

    bounds = shapely.total_bounds(shapes)
    if crs is None and not intersects(bounds, grid.bounds) and (np.abs(bounds[1::2]) <= 90).all():
        crs = CRS.from_string(LONLAT)
    if crs is not None and grid.crs is not None and not same_crs(crs, grid.crs):
        if crs.is_geographic:  # far-off polygons may have no place in the grid's projection
            left, bottom, right, top = footprint(grid, Grid(crs, Affine.scale(1, -1), 0, 0))
            shapes = polygons.within_lonlat(shapes, (left - 5, bottom - 5, right + 5, top + 5))
        if len(shapes):
            shapes = polygons.reproject_polygons(shapes, crs, grid.crs)
    if _wraps(grid):
        return polygons.narrowest_longitudes(shapes)
    return polygons.within_lonlat(shapes, grid.bounds) if grid.is_geographic else shapes


def polygons_on(polygons: np.ndarray, crs: CRS | None, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The parts of polygons on a grid, in its columns and rows, and the polygon of each."""
    import shapely

    from sdm_maxent.layers.polygons import between_longitudes, polygon_parts

    left, bottom, right, top = footprint(grid, Grid(crs, Affine.scale(1, -1), 0, 0))
    size = max(right - left, top - bottom)
    turns = np.array([-360, 0, 360] if crs and crs.is_geographic else [0])
    boxes = shapely.buffer(shapely.box(left + turns, bottom, right + turns, top), size / 20)
    near = np.unique(shapely.STRtree(polygons).query(boxes)[1])

    def move(xy: np.ndarray) -> np.ndarray:
        x, y = xy.T if same_crs(crs, grid.crs) else reproject(xy[:, 0], xy[:, 1], crs, grid.crs)
        x = nearest_turn(x, np.mean(grid.bounds[::2])) if grid.is_geographic else x
        return np.nan_to_num(np.column_stack([x, y]), nan=1e30)

    # Most lie well within the grid, and are moved together. The others may need cutting.
    moved = shapely.transform(shapely.segmentize(polygons[near], size / 1000), move)
    own = shapely.bounds(moved)
    is_plain = (own[:, :2] > grid.bounds[:2]).all(axis=1) & (own[:, 2:] < grid.bounds[2:]).all(
        axis=1
    )
    is_plain &= (own[:, 2] - own[:, 0] < 180) | (not grid.is_geographic)
    shapes, index = [moved[is_plain]], [near[is_plain]]
    for i in near[~is_plain]:
        parts = polygon_parts(_on_grid(polygons[[i]], crs, grid))
        shapes.append(between_longitudes(parts, *grid.bounds[::2]) if grid.is_geographic else parts)
        index.append(np.full(len(shapes[-1]), i))
    return in_cells(np.concatenate(shapes), grid), np.concatenate(index)


def under(shapes: "shapely.STRtree", window: Window) -> np.ndarray:
    """Which of some shapes in columns and rows may reach into a window."""
    import shapely

    left, top, width, height = window.flatten()
    return shapes.query(shapely.box(left, top, left + width, top + height))


def in_cells(shapes: np.ndarray, grid: Grid) -> np.ndarray:
    import shapely

    # Nudged, so that no centre lies exactly on an edge, where the window would tip the balance.
    nudge = np.array([np.pi, np.exp(1)]) * 1e-7
    return shapely.transform(
        shapes, lambda xy: np.column_stack(apply(~grid.transform, *xy.T)) + nudge
    )


def cells_of(grid: Grid) -> Cells:
    crs = grid.crs.to_wkt() if grid.crs else None
    return Cells(crs, list(grid.transform)[:6], grid.width, grid.height)


def grid_of(cells: Cells) -> Grid:
    crs = CRS.from_wkt(cells.crs) if cells.crs else None
    return Grid(crs, Affine(*cells.transform), cells.width, cells.height)


def outline_band(outline: Outline) -> Band:
    """A band that has values in the area."""
    grid, name = grid_of(outline.cells), "The area of the fit"
    store = _Runs(outline.edges, grid.width)
    shape, dtype = grid.shape, np.dtype("uint8")
    return Band(name, name, store, grid.crs, grid.transform, shape, shape, dtype, examined=True)


@dataclass(frozen=True, eq=False)
class _Runs:
    edges: np.ndarray
    width: int
    files: tuple[Path, ...] = ()

    def read(self, window: Window, out: np.ndarray) -> None:
        rows, cols = indices(window)
        first, last = self.edges.searchsorted([rows[0] * self.width, (rows[-1] + 1) * self.width])
        passed = self.edges[first:last].searchsorted(rows[:, None] * self.width + cols, "right")
        out[:] = np.where((first + passed) & 1, 1, np.nan)

    def close(self) -> None:
        """It has no file."""
