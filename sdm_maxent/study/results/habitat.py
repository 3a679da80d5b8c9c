"""What a full result says of its habitat: where it rests on little, its patches, and its zones."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.importance import permutation_importance
from sdm_maxent.layers.area import StudyArea, read_regions
from sdm_maxent.layers.grid import Grid
from sdm_maxent.maps.derived import CautionMap
from sdm_maxent.maps.patches import Patches, find_patches, zone_areas
from sdm_maxent.maps.writing import Map
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.settings import Settings
from sdm_maxent.study.results.tables import write_csv
from sdm_maxent.summaries import MapFacts
from sdm_maxent.vectors import write_geopackage


class Habitat:
    """Made before any map is, so that zones that cannot be used are refused at once."""

    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid, self.zones = grid, {}
        if settings.zones is not None:
            self.zones = read_regions(settings.zones, settings.zone_column or "name")
        self.masks = {name: _on_grid(shapes, grid) for name, shapes in self.zones.items()}

    def caution(
        self, draft: Path, model: Maxent, threshold: float, importance: pd.DataFrame | None = None
    ) -> Map:
        if importance is None and model.sample_ is not None:
            importance = permutation_importance(model)
        shares = {} if importance is None else dict(importance[["layer", "importance"]].to_numpy())
        return CautionMap(draft / "caution.tif", model, threshold, shares)

    def write(self, draft: Path, threshold: float, records: np.ndarray | None = None) -> MapFacts:
        """The draft holds the rasters already. `records` are the cells of those that were used."""
        facts: MapFacts = {"patches": self._patches(draft, threshold, records)}
        if self.zones:
            facts["zones"] = self._zones(draft, threshold).to_dict("records")
        return facts

    def _patches(
        self, draft: Path, threshold: float, records: np.ndarray | None
    ) -> dict[str, float]:
        cells, sizes = np.empty(0, int) if records is None else records, []

        def table(patches: Patches) -> gpd.GeoDataFrame:
            area, suitability, held = patches.sums
            sizes.append((len(area), area.max(initial=0)))
            columns = {"area_km2": area, "mean_suitability": suitability / area}
            columns |= {} if records is None else {"records": held.astype(int)}
            return gpd.GeoDataFrame(columns, geometry=patches.polygons, crs=self.grid.crs)

        found = find_patches(draft / "suitability.tif", self.grid, threshold, cells)
        write_geopackage(
            map(table, found), draft / "habitat.gpkg", "habitat", geometry_type="Polygon"
        )
        counts, largest = zip(*sizes, strict=True)
        return {"count": sum(counts), "largest_km2": float(max(largest))}

    def _zones(self, draft: Path, threshold: float) -> pd.DataFrame:
        table = pd.DataFrame(
            {"zone": name} | zone_areas(draft, self.grid, threshold, placed)
            for name, placed in self.masks.items()
        )
        table.insert(3, "suitable_share", table["suitable_km2"] / table["mapped_km2"])
        write_csv(draft / "zones.csv", table)
        areas = map(StudyArea.of_polygons, self.zones.values())
        shapes = [shapely.multipolygons(area.polygons) for area in areas]
        frame = gpd.GeoDataFrame(table, geometry=shapes, crs=next(iter(self.zones.values())).crs)
        write_geopackage([frame], draft / "zones.gpkg", "zones", geometry_type="MultiPolygon")
        return table


def _on_grid(shapes: gpd.GeoSeries, grid: Grid) -> StudyArea | None:
    try:
        return StudyArea.of_polygons(shapes).on(grid, Window(0, 0, grid.width, grid.height))
    except InputError:  # it lies elsewhere
        return None
