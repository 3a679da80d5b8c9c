"""Training tables from Maxent's SWD files. With no rasters there is no map and no report."""

from pathlib import Path

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.models import tables
from sdm_maxent.models.sample import Sample
from sdm_maxent.notes import option
from sdm_maxent.records.fates import Fate, coordinates_of, crs_of
from sdm_maxent.records.formats import SwdTable
from sdm_maxent.sampling.predictors import chosen_columns
from sdm_maxent.sampling.records import chosen_species, missing_layers, rows_by_species
from sdm_maxent.sampling.training import Training, require_enough
from sdm_maxent.settings import Settings


class Tables:
    def __init__(self, samples: Path, background: Path, settings: Settings) -> None:
        require_table_settings(settings, "fit")
        self.settings = settings
        self.cells = SwdTable(background, crs=settings.occurrence_crs)
        offered = self.cells.values
        self.classes = tables.categorical_names(tables.columns_of(offered), settings.categorical)
        names, self.collinearity, notes = chosen_columns(
            offered.to_numpy().T, list(offered), self.classes, settings
        )
        self.cells.values = offered[names]
        self.presences = SwdTable(samples, names, settings.occurrence_crs)
        self.records = _with_fates(self.presences)
        self.records.attrs["notes"] = tuple(notes)
        self.species = chosen_species(self.records, settings)
        self._rows_of = rows_by_species(self.records)
        if not self.species:
            raise InputError(f"{samples} has no species name in its first column.")

    def training(self, species: str) -> Training:
        own = self.records.iloc[self._rows_of[species]]
        used = own.index[own["fate"] == Fate.USED].to_numpy()
        require_enough(species, own, used, self.settings, None)
        sample = self._sample(own, used)
        _check_scales(sample, species)
        read, cells = len(self.cells.values), int((~sample.presence).sum())
        background = {"read": read, "cells": cells, "description": f"{cells:,} of {read:,} rows"}
        return Training(species, self.settings, own, used, sample, background, self.collinearity)

    def _sample(self, records: pd.DataFrame, used: np.ndarray) -> Sample:
        presences, cells = self.presences, self.cells
        known = cells.values.notna().any(axis=1)
        columns = tables.columns_of(pd.concat([presences.values.loc[used], cells.values[known]]))
        names = sorted(columns)
        points = records.loc[used], cells.points[known]
        places = np.hstack([coordinates_of(each) for each in points])
        in_degrees = all(crs and crs.is_geographic for crs in map(crs_of, points))
        ones = np.ones(places.shape[1])
        return Sample(
            tuple(names),
            np.isin(names, list(self.classes)),
            tables.to_values(columns, names, {}),
            np.arange(len(ones)) < len(used),
            ones,
            ones,
            places if in_degrees and not np.isnan(places).any() else np.empty((2, 0)),
        )


def require_table_settings(settings: Settings, command: str) -> None:
    others = [each.name for each in Settings.of(command) if not each.metadata.get("tables")]
    given = [option(name) for name in settings.changed(*others)]
    if given := given + [option("missing", "spatial")] * (settings.missing == "spatial"):
        raise InputError(f"{given[0]} does not go with SWD tables. Drop it, or give rasters.")


def _check_scales(sample: Sample, species: str) -> None:
    """Refuse a layer that parts records from background only because the files measure it apart."""
    for layer in np.flatnonzero(~sample.categorical):
        row = sample.values[layer]
        own, others = (row[part & ~np.isnan(row)] for part in (sample.presence, ~sample.presence))
        if not len(own) or not len(others):
            continue
        low, high = others.min(), others.max()
        beyond, flipped = (np.maximum(low - each, each - high) for each in (own, -own))
        is_flipped = (
            (beyond > 0).mean() >= 0.75 and (flipped <= 0).mean() >= 0.75 and low * high >= 0
        )
        # A background may well miss the one summit that a species lives on, but not by so much.
        if is_flipped or (beyond > (high - low) / 4).mean() >= 0.75:
            raise InputError(
                f"{sample.names[layer]} runs from {own.min():g} to {own.max():g} in the records of "
                f"{species}, but from {low:g} to {high:g} in the background. Give it the same "
                f"{'sign' if is_flipped else 'units'} in both files, use a background that covers "
                f"the records' conditions, or leave it out with {option('layer')}."
            )


def _with_fates(table: SwdTable) -> pd.DataFrame:
    """A duplicate has the place and the values of an earlier row. Others are of another time."""
    points, gaps = table.points, table.values.isna()
    x, y = coordinates_of(points)
    keys = [points["species"], x, y, *(table.values[name] for name in table.values)]
    first = points["row"].groupby(keys, dropna=False).transform("first")
    repeats = first != points["row"]
    reasons = {
        Fate.NO_SPECIES.value: points["species"].isna(),
        Fate.OUTSIDE_AREA.value: gaps.all(axis=1),
        Fate.DUPLICATE.value: repeats & ~np.isnan(x + y),
    }
    fates = np.select([*reasons.values()], [*reasons], Fate.USED.value)
    return points.assign(
        fate=fates,
        reason=np.where(fates == Fate.DUPLICATE, "the same as row " + first.astype(str), ""),
        missing_layers=missing_layers(gaps.to_numpy().T, tuple(gaps)),
    )
