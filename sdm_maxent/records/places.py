"""Where the rows of a table of records are: two plain columns, and a CRS among its `attrs`.

A point takes 200 bytes, so points are made only for a file or for the user.
"""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

XY = "point_x", "point_y"


def placed_at(records: pd.DataFrame, x: np.ndarray, y: np.ndarray, crs: Any) -> pd.DataFrame:
    """A row has both coordinates or neither."""
    is_placed = np.isfinite(x) & np.isfinite(y)
    axes = (np.where(is_placed, axis, np.nan) for axis in (x, y))
    records = records.assign(**dict(zip(XY, axes, strict=True)))
    records.attrs["crs"] = None if crs is None else CRS.from_user_input(crs)
    return records


def coordinates_of(records: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return records[XY[0]].to_numpy(), records[XY[1]].to_numpy()


def crs_of(records: pd.DataFrame) -> CRS | None:
    return records.attrs["crs"]


def with_points(records: pd.DataFrame) -> gpd.GeoDataFrame:
    """With a geometry in place of the two columns; None where a row has no place."""
    x, y = coordinates_of(records)
    shapes = np.where(np.isnan(x), None, shapely.points(x, y))
    table = gpd.GeoDataFrame(records.drop(columns=[*XY]), geometry=shapes, crs=crs_of(records))
    table.attrs = {name: value for name, value in records.attrs.items() if name != "crs"}
    return table
