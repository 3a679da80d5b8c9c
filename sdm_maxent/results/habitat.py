"""A result's habitat as polygons, and within zones such as reserves."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import Geod

from sdm_maxent.errors import InputError
from sdm_maxent.layers.area import polygons_on
from sdm_maxent.layers.extent import intersects
from sdm_maxent.layers.grid import LONLAT, Grid
from sdm_maxent.layers.polygons import polygon_parts
from sdm_maxent.layers.vector_files import NO_POLYGONS, column_of, crs_of, read_vector
from sdm_maxent.maps.patches import find_patches, zone_areas
from sdm_maxent.notes import option
from sdm_maxent.report.text.findings import listed
from sdm_maxent.settings import Settings
from sdm_maxent.vectors import write_geopackage


class Habitat:
    """Made before any map is, so that zones that cannot be used are refused at once."""

    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid = grid
        self.zones = None if settings.zones is None else Zones(settings, grid)

    def patches(
        self, folder: PurePath, threshold: float, records: np.ndarray | None
    ) -> Iterator[gpd.GeoDataFrame]:
        """In parts, since there may be millions. `records` are the cells of the used ones."""
        cells = np.empty(0, int) if records is None else records
        for patches in find_patches(folder / "suitability.tif", self.grid, threshold, cells):
            area, suitability, held = patches.sums
            columns = {"area_km2": area, "mean_suitability": suitability / area}
            columns |= {} if records is None else {"records": held.astype(int)}
            yield gpd.GeoDataFrame(columns, geometry=patches.polygons, crs=self.grid.crs)

    def add_to(self, summary: Any, folder: PurePath, records: np.ndarray | None = None) -> None:
        """From the folder's rasters. If it is on disk, the polygons are written as they come."""
        sizes = []

        def counted(part: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
            sizes.append((len(part), part["area_km2"].to_numpy().max(initial=0)))
            return part

        patches = self.patches(folder, summary["threshold"], records)
        _write(map(counted, patches), folder, "habitat", "Polygon")
        counts, largest = zip(*sizes, strict=True)
        summary["patches"] = {"count": sum(counts), "largest_km2": float(max(largest))}
        if self.zones:
            self.zones.add_to(summary, folder)


class Zones:
    """Polygons of one name are one zone. Zones may overlap."""

    def __init__(self, settings: Settings, grid: Grid) -> None:
        self.grid, self.notes, source = grid, list[str](), settings.zones
        if isinstance(source, gpd.GeoSeries):
            source = gpd.GeoDataFrame(geometry=source)
        is_table = isinstance(source, gpd.GeoDataFrame)
        table = source if is_table else read_vector(Path(source).expanduser())
        label, shapes = "The table of zones" if is_table else str(source), {}
        for name, own in table.geometry.groupby(self._names(table, settings.zone_column, label)):
            if not len(parts := polygon_parts(shapely.force_2d(own.to_numpy()))):
                raise InputError(f"{label}: {name} {NO_POLYGONS}")
            shapes[name] = shapely.multipolygons(
                polygon_parts(np.array([shapely.union_all(parts)]))
            )
        if not shapes:
            raise InputError(f"{label} {NO_POLYGONS}")
        self.shapes = gpd.GeoSeries(shapes, crs=_crs_on(grid, table))
        parts, zone = shapely.get_parts(self.shapes.to_numpy(), return_index=True)
        placed, part = polygons_on(parts, crs_of(self.shapes), grid)
        placed = pd.Series(shapely.make_valid(placed), zone[part], object)
        joined = placed.groupby(level=0).agg(shapely.union_all).reindex(range(len(shapes)))
        self._in_cells = np.array([*joined.fillna(shapely.Polygon()), shapely.union_all(placed)])

    def _names(self, table: gpd.GeoDataFrame, column: str | None, label: str) -> np.ndarray:
        """A polygon with no name is called after its row."""
        digits = len(str(len(table)))
        by_row = np.array([f"zone {row:0{digits}}" for row in range(1, len(table) + 1)], str)
        likely = [name for name in map(str, table.columns) if "name" in name.lower()]
        if not (column := column or min(likely, key=len, default=None)):
            self.notes.append(
                "The zones have no column of names, so each is called after its row. "
                f"{option('zone_column')} chooses a column."
            )
            return by_row
        values = table[column_of(table, column, label)]
        names = values.convert_dtypes().astype("string").str.strip().fillna("").to_numpy(str)
        if blank := np.count_nonzero(names == ""):
            self.notes.append(f"Zones with no {column} are called after their rows: {blank:,}.")
        return np.where(names == "", by_row, names)

    def add_to(self, summary: Any, folder: PurePath) -> None:
        every = pd.DataFrame(zone_areas(folder, self.grid, summary["threshold"], self._in_cells))
        table, together = every.iloc[:-1].copy(), every.iloc[-1]
        habitat, whole = "suitable_km2", summary["suitable_km2"]
        if "suitable_in_average_step_km2" in table:  # a migrant's mean may be suitable nowhere
            habitat = "suitable_in_average_step_km2"
            whole = summary["time"][habitat]
        table.insert(0, "zone", self.shapes.index)
        table.insert(1, "zone_km2", np.maximum(self._own_areas(), table["mapped_km2"]))
        table.insert(4, "suitable_share", table["suitable_km2"] / table["mapped_km2"])
        table.insert(5, "share_of_habitat", table[habitat] / (whole or np.nan))
        shapes = self.shapes.reset_index(drop=True)
        _write(iter([gpd.GeoDataFrame(table, geometry=shapes)]), folder, "zones", "MultiPolygon")
        summary["zones"] = table.to_dict("records")
        summary["protected_km2"] = float(together[habitat])
        summary["protected_share"] = min(float(together[habitat] / whole), 1) if whole else None
        summary["notes"] += self.notes + self._on_sizes(table)

    def _own_areas(self) -> np.ndarray:
        """Whether on the map or not."""
        if not (self.shapes.crs and self.grid.crs):
            cells = shapely.area(self.shapes.to_numpy()) / abs(self.grid.transform.determinant)
            return cells * self.grid.cell_areas([0])
        # An edge is straight in its own CRS, and so is not a geodesic.
        fine = self.shapes.segmentize(shapely.length(self.shapes.to_numpy()) / 2000)
        if self.shapes.crs.is_geographic:  # Geod cannot tell most of the world from the rest
            return fine.to_crs("+proj=cea +ellps=WGS84 +over").area.to_numpy() / 1e6
        measure = Geod(ellps="WGS84").geometry_area_perimeter
        return np.abs([measure(each)[0] for each in fine.to_crs(LONLAT).normalize()]) / 1e6

    def _on_sizes(self, table: pd.DataFrame) -> list[str]:
        is_mapped = table["mapped_km2"] > 0
        kinds = {
            "Zones with no mapped cell, so nothing is known of their habitat": ~is_mapped,
            "Zones smaller than a cell, which take their share of the cells that they touch": (
                is_mapped & (shapely.area(self._in_cells[:-1]) < 1)
            ),
        }
        found = {words: [*table["zone"][rows]] for words, rows in kinds.items()}
        return [f"{words}: {listed(names)}." for words, names in found.items() if names]


def _crs_on(grid: Grid, table: gpd.GeoDataFrame) -> Any:
    """Without a CRS they are in the grid's, unless they miss it and could be in degrees."""
    if grid.crs is None or table.crs is not None:
        return grid.crs and table.crs
    bounds = table.total_bounds
    in_degrees = not intersects(bounds, grid.bounds) and (np.abs(bounds[1::2]) <= 90).all()
    return LONLAT if in_degrees else grid.crs


def _write(parts: Iterator[gpd.GeoDataFrame], folder: PurePath, name: str, kind: str) -> None:
    if isinstance(folder, Path):
        write_geopackage(parts, folder / f"{name}.gpkg", name, geometry_type=kind)
    else:
        deque(parts, maxlen=0)
