"""The table of records: each one's fate and place, and the table as a GeoPackage.

A point takes 200 bytes, so points are made only for a file or for the user.
"""

import os
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from sdm_maxent.progress import track
from sdm_maxent.vectors import write_geopackage


class Step(StrEnum):
    """The steps at which records are left out, in order."""

    READ = "read"  # not a presence of a species at a place
    FILTERED = "filtered"  # by the user's choice
    FLAGGED = "flagged"  # not a wild presence at that place
    PLACED = "placed"  # in no cell that the model can use
    THINNED = "thinned"


class Fate(StrEnum):
    """A record is USED until something rules it out, and keeps the first reason that does."""

    step: Step | None
    explanation: str  # one line for summaries, which reads well after a count

    def __new__(cls, value: str, step: Step | None = None, explanation: str = "") -> Self:
        fate = str.__new__(cls, value)
        fate._value_, fate.step, fate.explanation = value, step, explanation
        return fate

    USED = "used", None, "used to fit the model"
    DUPLICATE = "duplicate", Step.THINNED, "in the same cell as another record of the species"
    THINNED = "thinned", Step.THINNED, "within the thinning distance of a record that was kept"
    OFF_GRID = "off the grid", Step.PLACED, "beyond the edges of the layers"
    OUTSIDE_AREA = (
        "outside the study area",
        Step.PLACED,
        "outside the study area, or in a cell where no layer has a value",
    )
    NO_COORDINATES = "no coordinates", Step.READ, "with one or both coordinates blank"
    BAD_COORDINATES = (
        "bad coordinates",
        Step.READ,
        "with coordinates that are unreadable or impossible",
    )
    ZERO_ZERO = "at 0,0", Step.READ, "at 0,0, which stands for an unknown place"
    ABSENCE = "absence", Step.READ, "marked as an absence, not a presence"
    TOO_UNCERTAIN = (
        "too uncertain",
        Step.FLAGGED,
        "obscured, or with a coordinate uncertainty above the limit",
    )
    NO_SPECIES = "no species", Step.READ, "with no species name"
    INCOMPLETE = (
        "incomplete",
        Step.PLACED,
        "in a cell that lacks a layer, which the listwise method drops",
    )
    NO_EFFORT = "no sampling effort", Step.PLACED, "in a cell where the bias raster has no value"
    NOT_MODELLED = (
        "not modelled",
        Step.FILTERED,
        "of a species that was not asked for or could not be fitted",
    )
    OTHER_YEAR = "other year", Step.FILTERED, "from outside the chosen years"
    OTHER_MONTH = "other month", Step.FILTERED, "from outside the chosen months"
    UNDATED = "undated", Step.FILTERED, "with no date, or none that places it in the chosen time"
    VAGUE_DATE = "vague date", Step.FILTERED, "dated too vaguely for the time steps of the layers"
    OUTSIDE_SERIES = "outside series", Step.FILTERED, "from a time that the layers do not cover"
    NOT_CHOSEN = "not chosen", Step.FILTERED, "without any of the chosen values"
    EXCLUDED = "excluded", Step.FILTERED, "with a value that was excluded"
    FOSSIL = "fossil", Step.FLAGGED, "marked as a fossil"
    LIVING_COLLECTION = "living collection", Step.FLAGGED, "from a zoo, garden or seed bank"
    CAPTIVE = "captive or cultivated", Step.FLAGGED, "marked as captive or cultivated"
    REJECTED = "rejected", Step.FLAGGED, "with an identification that was rejected"
    WRONG_COUNTRY = "wrong country", Step.FLAGGED, "with coordinates outside the stated country"
    CENTROID = "centroid", Step.FLAGGED, "placed at the centre of a country or province"
    DOUBTFUL = "doubtful", Step.FLAGGED, "marked as a doubtful presence"
    ESCAPEE = "escapee", Step.FLAGGED, "marked by eBird as escaped from captivity"
    ON_LAND = "on land", Step.FLAGGED, "marked by OBIS as lying on land"
    DROPPED = "dropped", Step.FLAGGED, "dropped by the quality checks of OBIS"
    OUTLIER = "outlier", Step.FLAGGED, "marked in Movebank as a false position"
    SUSPECT = "suspect", Step.FLAGGED, "marked as suspect, and excluded for it"


class Suspect(StrEnum):
    """Why a record deserves a second look. It is used all the same, unless the user says not."""

    ISOLATED = "isolated"
    EXTREME = "extreme"
    SHARED = "shared"
    ROUNDED = "rounded"

    @property
    def explanation(self) -> str:
        return {
            Suspect.ISOLATED: "far from all the species' other records",
            Suspect.EXTREME: "in extreme conditions for the species",
            Suspect.SHARED: "at a point that many species share",
            Suspect.ROUNDED: "with coordinates rounded far coarser than the cells",
        }[self]


def fates_of(records: Any) -> np.ndarray:
    """The records' fates, as an array that is safe to change."""
    # Not `to_numpy(copy=True)`: once unpickled, a text column of pandas 3 gives its own memory.
    return records["fate"].to_numpy(dtype=object).copy()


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


ROWS_AT_ONCE = 100_000


def write_records(records: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write every record to the layer "records" of a GeoPackage, replacing the file whole."""
    taken = {"fid", "geom", "geometry"}
    names = []
    for name in map(str, records.columns):
        while name.lower() in taken and name not in XY:  # SQLite ignores case
            name += "_"
        taken.add(name.lower())
        names.append(name)
    table = records.set_axis(names, axis=1)
    parts = [table.iloc[at : at + ROWS_AT_ONCE] for at in range(0, len(table) or 1, ROWS_AT_ONCE)]
    index = {"SPATIAL_INDEX": len(parts) == 1}  # one that grows with each part doubles the time
    shown = track(parts, "Writing records", len(parts)) if len(parts) > 1 else parts
    write_geopackage(
        map(with_points, shown), Path(path), "records", geometry_type="Point", layer_options=index
    )
