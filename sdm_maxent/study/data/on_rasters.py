"""Training tables from records and rasters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.models.about import About
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.models.neighbours import Neighbours
from sdm_maxent.models.sample import Sample
from sdm_maxent.records.fates import Fate
from sdm_maxent.sampling.placement import check_axes, explain_no_records, settle_crs
from sdm_maxent.sampling.units import landmarks
from sdm_maxent.study.data.ground import ground_of
from sdm_maxent.study.data.layers import read_layers
from sdm_maxent.study.data.records import chosen_species, read_records, require_group
from sdm_maxent.study.data.region import Region
from sdm_maxent.study.data.training import Training
from sdm_maxent.study.settings import Settings
from sdm_maxent.summaries import LayerFacts


class Rasters:
    """Records and layers that are known to fit together."""

    def __init__(self, occurrences: Any, sources: Any, settings: Settings) -> None:
        self.settings, self.records = settings, read_records(occurrences, settings)
        self._sampling = settings.with_own_group(occurrences)
        require_group(self.records, settings)
        with settle_crs(read_layers(sources, settings), self.records) as self.layers:
            check_axes(self.records, self.layers)
            if self.records["species"].isna().all():
                raise InputError(explain_no_records(self.records, self.layers))
        self.species, self.layer_files = chosen_species(self.records, settings), self.layers.files

    @cached_property
    def region(self) -> Region:
        return Region.sample(self.records, self.layers, self._sampling)

    def placed(self) -> pd.DataFrame:
        if self.settings.survey is not None:
            from sdm_maxent.study.data.survey import Survey

            Survey(self.settings, self.layers, self.species).require_any(self.species)
        self.region.require_records()
        if not self.settings.buffer:
            self.region.require_clear_area()
        return self.region.records.drop(columns="cell")

    def training(self, species: str) -> "RasterTraining":
        return RasterTraining.of(self.region, species, self.settings)


@dataclass(frozen=True, eq=False)
class RasterTraining(Training):
    """The points of the sample are the background, then the presences by ascending cell."""

    region: Region

    @classmethod
    def of(cls, region: Region, species: str, settings: Settings) -> Self:
        region = region.for_species(species, settings)
        region.require_clear_area()
        records = region.sifted(species, settings)
        used = records[records["fate"] == Fate.USED].sort_values("cell").index.to_numpy()
        return cls(species, settings, records, used, region)

    @property
    def cells(self) -> np.ndarray:
        return np.concatenate([self.region.background.cells, self.records["cell"][self.used]])

    @cached_property
    def measured(self) -> Sample:
        return self._table(self.region)

    def sample(self, missing: str) -> Sample:
        fill = self._neighbours(missing) or self._fill_radius(missing)
        return self._table(self.region.filled(fill)) if fill else self.measured

    @property
    def background_facts(self) -> dict[str, Any]:
        background = self.region.background
        return {
            "cells": background.group or len(background.cells),
            "description": background.description,
        }

    @property
    def collinearity(self) -> dict[str, Any]:
        return self.region.layers.collinearity or {}

    @property
    def layer_facts(self) -> dict[str, LayerFacts]:
        facts, census = super().layer_facts, self.region.census
        for layer, known in zip(facts.values(), census.known.tolist(), strict=True):
            layer["missing_cells"] = census.cells - known
        if neighbours := self._neighbours(self.settings.missing):
            for name, layer in facts.items():
                layer.update(neighbours.facts(name))
        return facts

    def _table(self, region: Region) -> Sample:
        layers, background, cells = region.layers, region.background, self.cells
        sample = Sample(
            layers.names,
            np.isin(layers.names, layers.categorical),
            np.ascontiguousarray(np.hstack([background.values, region.values[:, self.used]])),
            np.arange(len(cells)) >= len(background.cells),
            layers.grid.cell_areas(cells) if background.by_area else np.ones(len(cells)),
            np.concatenate([background.effort, region.effort[self.used]]),
            np.array(layers.grid.lonlat(cells)),
        )
        in_group = np.arange(len(cells)) < background.group
        return sample.with_target_group(in_group) if background.group else sample

    def _about(self, missing: str) -> About:
        layers, census = self.region.layers, self.region.census
        recorded = ("background", "thin", "snap", "max_uncertainty", "buffer")
        return replace(
            super()._about(missing),
            settings={name: getattr(self.settings, name) for name in recorded},
            fill_radius=self._fill_radius(missing),
            neighbours=self._neighbours(missing),
            area_layer=layers.area_layer,
            landmarks=landmarks(
                layers.grid, layers.names, census.background, census.background_values
            ),
            ground=ground_of(
                self.region,
                self.cells[-len(self.used) :],
                self.measured,
                bool(self.settings.buffer),
            ),
        )

    def _neighbours(self, missing: str) -> Neighbours | None:
        return self.region.neighbours if self.settings.neighbours and missing == DEFAULT else None

    def _fill_radius(self, missing: str) -> int:
        return self.settings.fill_radius if missing == "spatial" else 0

    def _why_so_few(self) -> str:
        with self.region.layers as layers:
            return explain_no_records(self.records, layers)
