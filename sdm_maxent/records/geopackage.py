"""Records and their fates, written for a GIS."""

import os
from pathlib import Path

import pandas as pd

from sdm_maxent.progress import track
from sdm_maxent.records.places import XY, with_points
from sdm_maxent.vectors import write_geopackage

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
