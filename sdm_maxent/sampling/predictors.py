"""The layers that the settings describe: opened, and then chosen by what a census shows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.layer_statistics import ENDLESS, Collinearity, collinearity
from sdm_maxent.layers.names import fits, matching
from sdm_maxent.layers.opening import in_one_pass, open_layers
from sdm_maxent.layers.stack import Layers
from sdm_maxent.limits import MAX_BACKGROUND_VALUES
from sdm_maxent.notes import option
from sdm_maxent.sampling.background import Census, take_census
from sdm_maxent.sampling.steps import with_steps
from sdm_maxent.settings import Settings

USUAL_MAX_VIF = 10.0


def read_layers(sources: Any, settings: Settings) -> Layers:
    return open_layers(
        sources,
        layer=settings.layer,
        rename=settings.rename,
        nodata=settings.nodata,
        categorical=settings.categorical,
        continuous=settings.continuous,
        terrain=settings.terrain,
        distance_to=settings.distance_to,
        shares=settings.shares,
        attribute=settings.attribute,
        time=cast(Any, settings.time),
        period=settings.period,
        window=settings.window,
        layer_crs=settings.layer_crs,
        grid=settings.grid,
        area=settings.area,
    )


def chosen_layers(
    layers: Layers, settings: Settings, probes: np.ndarray, given: int = 0
) -> tuple[Layers, Census]:
    """The layers worth fitting on, and their census with the values in the cells `probes`.

    If the background is not the census's own draw, it is the last `given` of the probes.
    """
    keep = matching(settings.keep_layer, layers.names)
    layers, census = _varying(*_counted(layers, settings, probes), settings, probes)

    background = census.in_time.background_values
    if given and not layers.series:
        _, each_cell_once = np.unique(probes[-given:], return_index=True)
        background = census.probed_values[:, -given:][:, each_cell_once].astype(float)
    found = _collinearity(background, layers.names, layers.categorical, settings.max_vif, keep)
    for note in _collinearity_notes(found):
        layers = layers.with_note(note)
    layers = replace(layers, collinearity=found.summary())
    return _without([each.layer for each in found.dropped], layers, census, settings, probes)


def chosen_columns(
    background: np.ndarray, names: Sequence[str], classes: Collection[str], settings: Settings
) -> tuple[list[str], dict[str, Any], list[str]]:
    """For a table with one row a layer: the names to use, their `collinearity`, and notes."""
    picked = matching(settings.layer or ["*"], names)
    keep = matching(settings.keep_layer, picked)
    rows = background[np.isin(names, picked)]
    found = _collinearity(rows, picked, classes, settings.max_vif, keep)
    dropped = {each.layer for each in found.dropped}
    return [n for n in picked if n not in dropped], found.summary(), _collinearity_notes(found)


def vif_suggestion(layers: Layers, census: Census, settings: Settings) -> str | None:
    """The option that would rid the layers of collinearity, and what it would do."""
    if settings.max_vif is not None:
        return None
    keep = [name for name in layers.names if any(fits(each, name) for each in settings.keep_layer)]
    values = census.in_time.background_values
    found = _collinearity(values, layers.names, layers.categorical, USUAL_MAX_VIF, keep)
    if not found.dropped:
        return None
    dropped = [each.layer for each in found.dropped]
    return (
        f"{option('max_vif', USUAL_MAX_VIF)} would drop {', '.join(dropped)}, which the other "
        f"layers largely explain. To spare one, add {option('keep_layer', dropped[0])}."
    )


def census_of(layers: Layers, size: int, seed: int, probes: np.ndarray) -> Census:
    census = take_census(layers, size, seed, probes)
    return with_steps(census, layers) if layers.series and census.cells else census


def _counted(layers: Layers, settings: Settings, probes: np.ndarray) -> tuple[Layers, Census]:
    most = MAX_BACKGROUND_VALUES // (len(layers.names) + 5)
    size = min(settings.background, most)
    layers, census = in_one_pass(layers, lambda own: census_of(own, size, settings.seed, probes))
    if min(settings.background, census.cells) > most:
        raise InputError(
            f"With {len(layers.names)} layers the background may have {most:,} cells, which take "
            f"3 GB to fit on. Give a smaller {option('background')}; 10,000 usually do."
        )
    return layers, census


def _varying(
    layers: Layers, census: Census, settings: Settings, probes: np.ndarray
) -> tuple[Layers, Census]:
    if not census.cells:
        raise InputError(
            f"No layer has a value in the study area. Check the layers and {option('area')}."
        )
    low, high = np.fmin(census.low, census.in_time.low), np.fmax(census.high, census.in_time.high)
    useless = np.flatnonzero(~(high > low))
    if len(useless) == len(layers.names):
        raise InputError(
            f"Every layer ({', '.join(layers.names)}) is constant or empty in the study area, so "
            f"there is nothing to fit. Check the layers and {option('area')}."
        )
    for layer in useless:
        why = f"constant ({census.low[layer]:g})" if census.known[layer] else "empty"
        layers = layers.with_note(f"Dropped {layers.names[layer]}: it is {why} in the study area.")
    return _without([layers.names[layer] for layer in useless], layers, census, settings, probes)


def _without(
    names: list[str], layers: Layers, census: Census, settings: Settings, probes: np.ndarray
) -> tuple[Layers, Census]:
    """The other layers and their census, which is taken again only if it does not follow."""
    if not names:
        return layers, census
    rows = ~np.isin(layers.names, names)
    kept, known = layers.select(set(layers.names) - set(names)), census.known[rows]
    # Cells that had only those layers leave the study area, and those that lacked only them are
    # now complete, even across the coast.
    at_least = max(census.complete, census.cells - int((census.cells - known).sum()))
    is_unsure = known.max() < census.cells or at_least < known.min() or census.across_the_coast
    if is_unsure or layers.series:
        return kept, census_of(kept, settings.background, settings.seed, probes)
    return kept, replace(
        census,
        complete=at_least,
        known=known,
        low=census.low[rows],
        high=census.high[rows],
        background_values=census.background_values[rows],
        probed_values=census.probed_values[rows],
    )


def _collinearity(
    values: np.ndarray,
    names: Sequence[str],
    classes: Collection[str],
    max_vif: float | None,
    keep: Collection[str],
) -> Collinearity:
    rows = [row for row, name in enumerate(names) if name not in classes]
    in_area = ~np.isnan(values).all(axis=0)
    return collinearity(values[np.ix_(rows, in_area)], [names[row] for row in rows], max_vif, keep)


def _collinearity_notes(found: Collinearity) -> list[str]:
    notes = []
    for each in found.dropped:
        vif = f"{each.vif:,.1f}" if each.vif < ENDLESS else "without limit"
        if found.max_vif and each.vif <= found.max_vif:
            vif += ", but it inflates a kept layer"
        notes.append(
            f"Dropped {each.layer}: its variance inflation is {vif}, and it is most like "
            f"{each.closest} (r = {each.r:.2f})."
        )
    if found.beyond_help:
        notes.append(
            f"{', '.join(found.beyond_help)} stay above {option('max_vif')}, since the layers of "
            f"{option('keep_layer')} are collinear among themselves."
        )
    return notes
