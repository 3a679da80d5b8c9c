"""What a full result says of its habitat: where it rests on little, its patches, and its zones."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path, PurePath

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.layers.area import StudyArea, read_regions
from sdm_maxent.layers.grid import Grid
from sdm_maxent.maps.patches import find_patches, zone_areas
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import MapFacts
from sdm_maxent.vectors import write_geopackage


class Habitat:
    """Made before any map is, so that zones that cannot be used are refused at once."""

    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid, self.zones = grid, {}
        if settings.zones is not None:
            self.zones = read_regions(settings.zones, settings.zone_column or "name")
        self.masks = {name: _on_grid(shapes, grid) for name, shapes in self.zones.items()}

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

    def summarise(
        self, folder: PurePath, threshold: float, records: np.ndarray | None = None
    ) -> MapFacts:
        """From the folder's rasters. If it is on disk, the polygons are written as they come."""
        sizes = []

        def counted(part: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
            sizes.append((len(part), part["area_km2"].to_numpy().max(initial=0)))
            return part

        _write(map(counted, self.patches(folder, threshold, records)), folder, "habitat", "Polygon")
        counts, largest = zip(*sizes, strict=True)
        facts: MapFacts = {"patches": {"count": sum(counts), "largest_km2": float(max(largest))}}
        if self.zones:
            facts["zones"] = self._zones(folder, threshold).to_dict("records")
        return facts

    def _zones(self, folder: PurePath, threshold: float) -> pd.DataFrame:
        table = pd.DataFrame(
            {"zone": name} | zone_areas(folder, self.grid, threshold, placed)
            for name, placed in self.masks.items()
        )
        table.insert(3, "suitable_share", table["suitable_km2"] / table["mapped_km2"])
        areas = map(StudyArea.of_polygons, self.zones.values())
        shapes = [shapely.multipolygons(area.polygons) for area in areas]
        frame = gpd.GeoDataFrame(table, geometry=shapes, crs=next(iter(self.zones.values())).crs)
        _write(iter([frame]), folder, "zones", "MultiPolygon")
        return table


def _write(parts: Iterator[gpd.GeoDataFrame], folder: PurePath, name: str, kind: str) -> None:
    if isinstance(folder, Path):
        write_geopackage(parts, folder / f"{name}.gpkg", name, geometry_type=kind)
    else:
        deque(parts, maxlen=0)


def _on_grid(shapes: gpd.GeoSeries, grid: Grid) -> StudyArea | None:
    try:
        return StudyArea.of_polygons(shapes).on(grid, Window(0, 0, grid.width, grid.height))
    except InputError:  # it lies elsewhere
        return None
