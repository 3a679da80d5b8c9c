"""Opening the records and layers that the settings describe."""

from collections.abc import Iterable
from typing import Any

import geopandas as gpd

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.rasters.layers import Layers, open_layers
from sdm_maxent.records.occurrences import read_occurrences
from sdm_maxent.study.settings import Settings


def read_records(source: Any, settings: Settings, keep: Iterable[str] = ()) -> gpd.GeoDataFrame:
    return read_occurrences(
        source,
        occurrence_crs=settings.occurrence_crs,
        species_column=settings.species_column,
        x_column=settings.x_column,
        y_column=settings.y_column,
        keep=[*keep, *filter(None, [settings.fold_column])],
    )


def read_layers(sources: Any, settings: Settings) -> Layers:
    return open_layers(
        sources,
        categorical=settings.categorical,
        continuous=settings.continuous,
        layer_crs=settings.layer_crs,
        grid=settings.grid,
        area=settings.area,
    )


def chosen_species(records: gpd.GeoDataFrame, settings: Settings) -> list[str]:
    """The species asked for, or all. An underscore may stand for a space, and the reverse."""
    names = sorted(records["species"].dropna().unique())
    chosen = []
    for asked in settings.species:
        alike = [name for name in names if name.replace("_", " ") == asked.replace("_", " ")]
        if asked not in names and len(alike) != 1:
            raise unknown_name("species", asked, names)
        chosen.append(asked if asked in names else alike[0])
    return sorted(set(chosen)) or names


def one_species(records: gpd.GeoDataFrame, settings: Settings) -> str:
    first, *others = chosen_species(records, settings)
    if others:
        raise InputError(
            f"The records hold {len(others) + 1} species, and this takes one. Choose it with "
            f"--species, or species={first!r} in Python."
        )
    return first
