"""One species' records and background, ready to fit."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import MAX_FOLDS
from sdm_maxent.evaluation.novelty import unvisited_spans
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.layers.area import cells_of
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.metadata import About, FoldPlan, Ground, Landmarks, Neighbours
from sdm_maxent.models.sample import Sample
from sdm_maxent.records.coordinates import to_text
from sdm_maxent.records.fates import Fate
from sdm_maxent.sampling.land_sea import coast_decisions
from sdm_maxent.sampling.placement import check_axes, explain_no_records, settle_crs
from sdm_maxent.sampling.predictors import read_layers
from sdm_maxent.sampling.records import chosen_species, read_records, require_group
from sdm_maxent.sampling.region import Region
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import LayerFacts


class Source(Protocol):
    """The inputs of a run, opened."""

    species: list[str]  # those to model
    layer_files: tuple[Path, ...]

    def placed(self) -> pd.DataFrame:
        """Every row with its fate so far. This reads the layers, and refuses what no fit suits."""

    def training(self, species: str) -> "Training": ...


class TooFewRecords(InputError):
    def __init__(self, message: str, records: pd.DataFrame | None = None) -> None:
        super().__init__(message)
        self.records = records


@dataclass(frozen=True, eq=False)
class Training(ABC):
    species: str
    settings: Settings
    records: pd.DataFrame  # the species' rows of all the records, under the same index
    used: np.ndarray  # that index for each presence, in the sample's order

    def __post_init__(self) -> None:
        if (count := len(self.used)) < self.settings.min_records:
            why = self._why_so_few() if count < len(self.records) else ""
            raise TooFewRecords(
                f"{self.species} has {count} usable record{'s' * (count != 1)}, and a model "
                f"needs at least {self.settings.min_records}. {why}".strip(),
                self.records,
            )

    @property
    @abstractmethod
    def measured(self) -> Sample:
        """The training table, with no gap filled."""

    @property
    @abstractmethod
    def background_facts(self) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def collinearity(self) -> dict[str, Any]:
        """The layers' correlations, and those that were dropped for them."""

    def sample(self, missing: str) -> Sample:
        """The training table as this gap method takes it."""
        return self.measured

    @property
    def gappy(self) -> np.ndarray:
        return np.isnan(self.measured.values).any(axis=0)

    def fit(self, missing: str | None = None) -> Maxent:
        settings, missing = self.settings, missing or self.settings.missing
        sample = self.sample(missing)
        model = Maxent(
            missing,
            settings.features or "auto",
            settings.regularization or 1.0,
            np.array(sample.names)[sample.categorical].tolist(),
            settings.clamp,
            settings.seed,
            settings.averaging,
        ).fit_sample(sample)
        model.about_ = self._about(missing)
        if settings.tune:
            from sdm_maxent.evaluation.validation import tune

            # What the user set is kept, even where it equals the default.
            return tune(
                model,
                [settings.features] if settings.features else settings.tune_features,
                [settings.regularization]
                if settings.regularization
                else settings.tune_regularization,
                by=settings.tune_by,
            )
        model.about_ = replace(model.about_, threshold=threshold(model))
        return model

    def settings_of(self, model: Maxent) -> Settings:
        """The settings as they were used: with what defaults or tuning chose."""
        used = copy(self.settings)  # `replace` would refuse both beside --tune
        vars(used).update(features=model.features, regularization=model.regularization)
        return used

    def fates(self, model: Maxent) -> pd.DataFrame:
        """The species' records once the model is fitted, with its suitability at each used one."""
        suitability = model.predict_values(self.sample(model.missing).presences)
        records = self.records.assign(suitability=np.nan)
        records.loc[self.used, "suitability"] = suitability
        records.loc[self.used[np.isnan(suitability)], "fate"] = Fate.INCOMPLETE.value
        return records.drop(columns="cell", errors="ignore")

    @property
    def layer_facts(self) -> dict[str, LayerFacts]:
        sample = self.measured
        gaps = np.isnan(sample.presences).sum(axis=1)
        return {
            name: {"type": "categorical" if classes else "continuous", "missing_records": count}
            for name, classes, count in zip(sample.names, sample.categorical, gaps, strict=True)
        }

    @property
    def fold_labels(self) -> list[str] | None:
        """The user's own fold for each presence."""
        if (name := self.settings.fold_column) is None:
            return None
        # A column whose name the records already use was read under another.
        labels = self.records.get(f"{name}_in_file", self.records[name])[self.used]
        source = self.records.attrs.get("source", "The records")
        if labels.isna().any():
            row = self.records["row"][labels.index[labels.isna()]].min()
            raise InputError(f"{source}: row {row} has nothing under {name}. Give it a fold.")
        if not 2 <= labels.nunique() <= MAX_FOLDS:
            raise InputError(
                f"{source}: {name} puts the records of {self.species} in {labels.nunique():,} "
                f"folds, and cross-validation takes 2 to {MAX_FOLDS}. Check --fold-column."
            )
        return [to_text(label) or "" for label in labels]

    def _about(self, missing: str) -> About:
        settings = self.settings
        return About(
            self.species,
            folds=FoldPlan(settings.folds, settings.fold_count, self.fold_labels),
            threshold_rule=settings.threshold or About.threshold_rule,
        )

    def _why_so_few(self) -> str:
        return ""


LANDMARKS = 200
NO_EFFORT = 1e-6  # of the highest


def landmarks(region: Region) -> Landmarks:
    grid, census = region.layers.grid, region.census
    chosen = slice(None, None, -(-len(census.background) // LANDMARKS))
    x, y = grid.centres(cells := census.background[chosen])
    values = dict(zip(region.layers.names, census.background_values[:, chosen], strict=True))
    values |= region.values_of_dropped(cells)
    rows = {n: np.where(np.isnan(row), np.array(None), row).tolist() for n, row in values.items()}
    crs = grid.crs.to_wkt() if grid.crs else None
    return Landmarks(crs, x.tolist(), y.tolist(), rows)


def ground_of(region: Region, records: np.ndarray, sample: Sample, buffered: bool) -> Ground:
    """`records` are the cells of the sample's presences."""
    background, census = region.background, region.census
    unvisited = {}
    searched = sample.visited & (sample.effort >= NO_EFFORT * sample.effort.max()) | sample.presence
    if not (background.by_area and searched.all()):
        visited = sample.values[:, searched]
        unvisited = unvisited_spans(sample.names, visited, census.background_values)
    layers = region.layers
    return Ground(
        cells_of(layers.whole_grid),
        complete=census.complete == census.cells,
        area=None if buffered else layers.outline,
        buffered=buffered,
        buffer=layers.outline if buffered else None,
        side=layers.side or region.side_for(records),
        kept_to_side=bool(layers.side),
        unused=[name for name in region.as_opened.names if name not in layers.names],
        redundant=[each["layer"] for each in (layers.collinearity or {}).get("dropped", ())],
        class_names={
            name: {str(code): label for code, label in labels.items()}
            for name, labels in layers.class_names.items()
        },
        unvisited=unvisited,
    )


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
            from sdm_maxent.sampling.survey import Survey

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
        layers = self.region.layers
        recorded = ("background", "thin", "snap", "max_uncertainty", "buffer")
        return replace(
            super()._about(missing),
            settings={name: getattr(self.settings, name) for name in recorded},
            fill_radius=self._fill_radius(missing),
            neighbours=self._neighbours(missing),
            area_layer=layers.area_layer,
            decisions=[*layers.decisions, *coast_decisions(layers)],
            landmarks=landmarks(self.region),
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
