"""One species' records and background in a region, ready to fit."""

from dataclasses import dataclass
from typing import Any, Self

import geopandas as gpd
import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import MAX_FOLDS
from sdm_maxent.evaluation.thresholding import DEFAULT_RULE, threshold
from sdm_maxent.geo.coordinates import to_text
from sdm_maxent.geo.fates import Fate
from sdm_maxent.geo.placement import explain_no_records, thin
from sdm_maxent.geo.units import landmarks
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.sample import Sample
from sdm_maxent.study.region import Region
from sdm_maxent.study.settings import Settings


@dataclass(frozen=True, eq=False)
class Training:
    """The points of the sample are the background, then the presences in the order of `used`."""

    region: Region
    species: str
    settings: Settings
    records: gpd.GeoDataFrame  # the species' rows of the region's records, under the same index
    used: np.ndarray  # that index for each presence, by ascending cell

    @classmethod
    def of(cls, region: Region, species: str, settings: Settings) -> Self:
        if settings.buffer:
            region = region.around(species, settings.buffer)
        region.require_clear_area()
        records = thin(region.records.iloc[region.rows_of[species]], settings.thin, settings.seed)
        used = records[records["fate"] == Fate.USED].sort_values("cell").index.to_numpy()
        if len(used) < settings.min_records:
            why = ""
            if len(used) < len(records):
                with region.layers:
                    why = " " + explain_no_records(records, region.layers)
            raise TooFewRecords(
                f"{species} has {len(used)} usable record{'s' * (len(used) != 1)}, and a model "
                f"needs at least {settings.min_records}.{why}",
                records,
            )
        return cls(region, species, settings, records, used)

    @property
    def cells(self) -> np.ndarray:
        return np.concatenate([self.region.background.cells, self.records["cell"][self.used]])

    @property
    def gappy(self) -> np.ndarray:
        """For each point, whether its cell lacks a layer before any filling."""
        return np.isnan(self.sample("aware").values).any(axis=0)

    def sample(self, missing: str) -> Sample:
        """The training table as this gap method takes it."""
        radius = self._fill_radius(missing)
        region = self.region.filled(radius) if radius else self.region
        layers, background, cells = region.layers, region.background, self.cells
        return Sample(
            layers.names,
            np.isin(layers.names, layers.categorical),
            np.ascontiguousarray(np.hstack([background.values, region.values[:, self.used]])),
            np.arange(len(cells)) >= len(background.cells),
            layers.grid.cell_areas(cells) if background.by_area else np.ones(len(cells)),
            np.concatenate([background.effort, region.effort[self.used]]),
            np.array(layers.grid.lonlat(cells)),
        )

    def fit(self, missing: str | None = None) -> Maxent:
        settings, layers, background = self.settings, self.region.layers, self.region.background
        missing, labels = missing or settings.missing, self.fold_labels
        model = Maxent(
            missing,
            settings.features,
            settings.regularization,
            list(layers.categorical),
            settings.clamp,
            settings.seed,
        ).fit_sample(self.sample(missing))
        recorded = ("background", "thin", "snap", "max_uncertainty", "buffer")
        model.about_ = {
            "species": self.species,
            "settings": {name: getattr(settings, name) for name in recorded},
            "fill_radius": self._fill_radius(missing),
            "area_layer": layers.area_layer,
            "landmarks": landmarks(layers.grid, layers.names, background.cells, background.values),
            "threshold_rule": settings.threshold or DEFAULT_RULE,
            "folds": {"method": settings.folds, "count": settings.fold_count, "labels": labels},
        }
        if settings.tune:
            from sdm_maxent.evaluation.tuning import tune

            given = settings.changed("features", "regularization")  # and so not to be tuned
            fixed: dict[str, Any] = {name: [getattr(settings, name)] for name in given}
            return tune(model, **fixed)
        model.about_["threshold"] = threshold(model)
        return model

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

    def fates(self, model: Maxent) -> gpd.GeoDataFrame:
        """The species' records once the model is fitted, with its suitability at each used one."""
        assert model.sample_ is not None
        suitability = model.predict_values(model.sample_.presences)
        records = self.records.assign(suitability=np.nan)
        records.loc[self.used, "suitability"] = suitability
        records.loc[self.used[np.isnan(suitability)], "fate"] = Fate.INCOMPLETE.value
        return records.drop(columns="cell")

    def _fill_radius(self, missing: str) -> int:
        return self.settings.fill_radius if missing == "spatial" else 0


class TooFewRecords(InputError):
    def __init__(self, message: str, records: gpd.GeoDataFrame | None = None) -> None:
        super().__init__(message)
        self.records = records
