"""The layers that the settings describe: opened, and then chosen by what a census shows."""

from typing import Any

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.layers import Layers, open_layers
from sdm_maxent.sampling.census import Census, take_census
from sdm_maxent.study.settings import Settings

FEW_CODES = 30


def read_layers(sources: Any, settings: Settings) -> Layers:
    return open_layers(
        sources,
        layer=settings.layer,
        rename=settings.rename,
        nodata=settings.nodata,
        categorical=settings.categorical,
        continuous=settings.continuous,
        layer_crs=settings.layer_crs,
        grid=settings.grid,
        area=settings.area,
    )


def chosen_layers(layers: Layers, settings: Settings, probes: np.ndarray) -> tuple[Layers, Census]:
    """The layers worth fitting on, and their census with the values in the cells `probes`."""
    layers, census = _census_of_useful(layers, settings, probes)
    return _noting_possible_classes(layers, census, settings), census


def _census_of_useful(
    layers: Layers, settings: Settings, probes: np.ndarray
) -> tuple[Layers, Census]:
    census = take_census(layers, settings.background, settings.seed, probes)
    if not census.cells:
        raise InputError("No layer has a value in the study area. Check the layers and --area.")
    useful = census.high > census.low
    if useful.all():
        return layers, census
    if not useful.any():
        raise InputError(
            f"Every layer ({', '.join(layers.names)}) is constant or empty in the study area, so "
            "there is nothing to fit. Check the layers and --area."
        )
    for layer in np.flatnonzero(~useful):
        why = f"constant ({census.low[layer]:g})" if census.known[layer] else "empty"
        layers = layers.with_note(f"Dropped {layers.names[layer]}: it is {why} in the study area.")
    # Cells that had only those layers leave the study area, so it is counted again.
    kept = layers.select(name for name, keep in zip(layers.names, useful, strict=True) if keep)
    return kept, take_census(kept, settings.background, settings.seed, probes)


def _noting_possible_classes(layers: Layers, census: Census, settings: Settings) -> Layers:
    for name, row in zip(layers.names, census.background_values, strict=True):
        if name not in (*layers.categorical, *settings.continuous):
            codes = np.unique(row[~np.isnan(row)])
            if 2 < len(codes) <= FEW_CODES and (codes % 1 == 0).all():
                layers = layers.with_note(
                    f"{name} is taken as a measurement, but holds only {len(codes)} whole numbers. "
                    f"If they are classes, add --categorical {name}."
                )
    return layers
