"""The background, and the three ways of telling it about sampling bias."""

from dataclasses import dataclass

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.models.sample import RANDOM_SHARE
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.records.columns import Role
from sdm_maxent.records.fates import Fate
from sdm_maxent.sampling.census import Census
from sdm_maxent.sampling.placement import check_axes, locate, settle_crs
from sdm_maxent.study.data.records import read_records, record_notes
from sdm_maxent.study.settings import Settings

# Unsampled cells have next to no say in the fit, but still count in the map's normaliser.
LEAST_EFFORT = 1e-9
FEWEST_GIVEN_CELLS = 10


@dataclass(frozen=True)
class Background:
    cells: np.ndarray
    values: np.ndarray
    effort: np.ndarray
    by_area: bool  # drawn cells stand for their area; given points already follow it
    description: str
    group: int = 0  # how many of the first cells are a target group's; the rest are then random


def given_cells(layers: Layers, settings: Settings) -> tuple[np.ndarray, list[str]]:
    """The cell of each of the target group's records or of the user's points, or -1; and notes."""
    source = settings.background_points if settings.target_group is None else settings.target_group
    if source is None:
        return np.empty(0, np.int64), []
    points = read_records(source, settings, Role.VISITS)
    with settle_crs(layers, points) as layers:
        check_axes(points, layers)
    points = locate(points, layers, settings.max_uncertainty)
    notes = [f"In the background's file: {note}" for note in record_notes(points)]
    return np.where(points["fate"] == Fate.USED, points["cell"], -1), notes


def choose_background(
    layers: Layers, census: Census, given: np.ndarray, given_values: np.ndarray, settings: Settings
) -> Background:
    if not len(given):
        effort = effort_at(layers, census.background, settings)
        if not effort.any():
            raise InputError(f"{settings.bias} has no effort above 0 in the study area.")
        effort = np.maximum(effort, LEAST_EFFORT * effort.max())
        drawn = "all the" if len(effort) == census.cells else f"{len(effort):,} random"
        weighted = "" if settings.bias is None else _weighting(layers, settings)
        description = f"{drawn} cells of the study area{weighted}"
        return Background(census.background, census.background_values, effort, True, description)

    inside = np.flatnonzero(~np.isnan(given_values).all(axis=0))
    cells, first = np.unique(given[inside], return_index=True)
    what = "background points" if settings.target_group is None else "target-group records"
    description = (
        f"the {len(cells):,} cells that hold {what} ({len(given):,} read, "
        f"{len(given) - len(inside):,} unusable or outside the study area)"
    )
    if len(cells) < FEWEST_GIVEN_CELLS:
        raise InputError(f"The background would be only {description}. Check that file.")
    values = given_values[:, inside[first]]
    if settings.target_group is None:
        return Background(cells, values, np.ones(len(cells)), False, description)
    description += (
        f", with {len(census.background):,} random cells for {RANDOM_SHARE:.0%} of its weight"
    )
    mixed = np.append(cells, census.background), np.hstack([values, census.background_values])
    return Background(*mixed, np.ones(len(mixed[0])), True, description, len(cells))


def _weighting(layers: Layers, settings: Settings) -> str:
    with layers.beside(settings.bias) as bias:
        ending = f": {bias.names[0]}."
        ways = [
            note.removesuffix(ending)
            for note in bias.notes
            if note not in layers.notes and note.endswith(ending)
        ]
    return ", weighted by sampling effort" + "".join(
        f" ({way[0].lower()}{way[1:]})" for way in ways
    )


def effort_at(layers: Layers, cells: np.ndarray, settings: Settings) -> np.ndarray:
    """The bias raster's values, 0 in its gaps; or 1 everywhere without one."""
    if settings.bias is None:
        return np.ones(len(cells))
    try:
        bias = layers.beside(settings.bias)
    except InputError as error:
        raise InputError(f"--bias: {error} For a file of records, use --target-group.") from error
    with bias:
        if len(bias.names) > 1:
            raise InputError(f"{settings.bias} has {len(bias.names)} bands; a bias raster has one.")
        effort = np.nan_to_num(bias.values_at(cells)[0])
    if effort.min(initial=0) < 0:
        raise InputError(f"{settings.bias} holds {effort.min():g}, and effort cannot be negative.")
    return effort
