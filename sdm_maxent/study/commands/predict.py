"""The `predict` command: a fitted model on the layers of another place or time."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.novelty import Reference
from sdm_maxent.evaluation.thresholding import threshold
from sdm_maxent.maps.change import ChangeMap, Present
from sdm_maxent.maps.derived import (
    BinaryMap,
    MeasuredSuitability,
    NoveltyMap,
    map_facts,
)
from sdm_maxent.maps.painting import CoverageMap, Map, Totals
from sdm_maxent.models.loading import load_model
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.records.points import coordinates_of
from sdm_maxent.records.swd import SwdTable, is_swd
from sdm_maxent.study.data.on_tables import require_table_settings
from sdm_maxent.study.data.present import open_present
from sdm_maxent.study.data.projected import layers_for
from sdm_maxent.study.results.folders import check_free
from sdm_maxent.study.results.jobs import run_job
from sdm_maxent.study.results.provenance import checksums, closing, input_files
from sdm_maxent.study.results.tables import write_csv
from sdm_maxent.study.settings import Settings
from sdm_maxent.summaries import Closing, Summary
from sdm_maxent.summaries.projection import Change, ProjectionSummary


class Projection:
    """The job that makes one projection's folder. `layers` come from `layers_for`."""

    def __init__(
        self,
        model: Maxent,
        layers: Layers,
        folder: Path,
        settings: Settings,
        inputs: dict[str, str],
    ) -> None:
        self.model, self.layers, self.folder = model, layers, folder
        self.settings, self.inputs = settings, inputs
        self.owner: str | None = None
        self.threshold = _threshold_of(model, settings)
        self.present = None if settings.present is None else self._open_present()

    def _open_present(self) -> Present:
        if self.threshold is None:
            raise InputError(
                "Range change needs a threshold, and this model came without one. Give it as a "
                "number, such as --threshold 0.3."
            )
        return open_present(
            self.settings.present,
            MeasuredSuitability(Path(), self.model).format.tags,
            self.layers.grid,
            lambda path: layers_for(self.model, path, self.settings),
        )

    def maps(self, draft: Path) -> list[Map]:
        model, cut = self.model, self.threshold
        maps = [
            MeasuredSuitability(draft / "suitability.tif", model, threshold=cut),
            CoverageMap(draft / "coverage.tif", len(model.layers_)),
        ]
        if self.settings.map_only:
            return maps
        if model.sample_ is not None:
            maps.append(NoveltyMap(draft / "novelty.tif", Reference.of(model)))
        if cut is not None:
            maps.append(BinaryMap(draft / "binary.tif", model, cut, {}))
            if self.present:
                maps.append(ChangeMap(draft / "change.tif", model, cut, self.present))
        return maps

    def finish(self, draft: Path, totals: dict[str, Totals]) -> ProjectionSummary:
        if self.present:
            self.present.source.close()
        if not totals["coverage"]["cells"]:
            raise InputError("No layer has a value in the study area. Check the layers and --area.")
        notes = list(self.layers.notes)
        if empty := [name for name in self.layers.names if not totals["coverage"][f"with {name}"]]:
            trouble = f"{empty[0]} has no value anywhere in this area"
            remedy = f"Check its file, or give --without {empty[0]}."
            if self.present:
                raise InputError(
                    f"{trouble}, and its loss would pass for a change of range. {remedy}"
                )
            notes.append(f"{trouble}, so the map rests on the other layers. {remedy}")
        if self.settings.without:
            notes.append(f"The model was refitted without {', '.join(self.settings.without)}.")
        if self.model.sample_ is None:
            lacks = "novelty map" if self.threshold else "novelty map and no threshold"
            notes.append(f"The model came without its training table, so there is no {lacks}.")
        summary: ProjectionSummary = {
            "species": self.model.about_.species,
            "threshold": self.threshold,
            **map_facts(totals),
            "layers": {
                name: {"type": "categorical" if name in self.layers.categorical else "continuous"}
                for name in self.layers.names
            },
            "notes": notes,
            **_closing(self.model, self.settings, self.inputs),
        }
        if change := totals.get("change"):
            if not change["compared_km2"]:
                raise InputError(
                    f"--present {self.settings.present} shares no cell with the layers."
                )
            summary["change"] = cast(Change, change)
        return summary


class TableProjection:
    """The job that scores the rows of an SWD table."""

    layers = None

    def __init__(self, model: Maxent, files: list[Path], folder: Path, settings: Settings) -> None:
        require_table_settings(settings, "predict")
        self.model, self.table, self.folder = model, SwdTable(files[-1], model.layers_), folder
        self.owner: str | None = None
        self.closing = _closing(model, settings, checksums(files))

    def maps(self, draft: Path) -> list[Map]:
        return []

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        cloglog, (x, y) = self.model.predict(self.table.values), coordinates_of(self.table.points)
        cloglog[self.table.values.isna().all(axis=1)] = np.nan
        write_csv(draft / "predictions.csv", pd.DataFrame({"x": x, "y": y, "cloglog": cloglog}))
        rows = {"read": len(x), "predicted": np.isfinite(cloglog).sum()}
        return {"species": self.model.about_.species, "rows": rows, **self.closing}


def project(model_file: Path, sources: Any, out: Path, settings: Settings) -> Any:
    check_free(out, settings.overwrite)
    model_file = model_file / "model.sdm" if model_file.is_dir() else model_file
    model = load_model(model_file).without(*settings.without)
    if is_swd(sources):
        table = TableProjection(model, [model_file, *sources], out, settings)
        return run_job(table, settings.overwrite)
    layers = layers_for(model, sources, settings)
    job = Projection(model, layers, out, settings, {})
    check_free(
        out, settings.overwrite, files=["summary.json", *(m.path.name for m in job.maps(out))]
    )
    present = job.present.source.files if job.present else ()
    job.inputs = checksums(input_files(model_file, [*layers.files, *present], settings))
    return run_job(job, settings.overwrite)


def _closing(model: Maxent, settings: Settings, inputs: dict[str, str]) -> Closing:
    made = closing(replace(settings, seed=model.seed), "predict", inputs)
    made["settings"] = model.get_params() | made["settings"]
    return made


def _threshold_of(model: Maxent, settings: Settings) -> float | None:
    """Worked out afresh, since a model refitted without a layer is on another scale."""
    if model.sample_ is None and not isinstance(settings.threshold, float):
        if settings.threshold is None:
            return None
        raise InputError(
            f"The rule {settings.threshold} needs the training table, which this model came "
            "without. Give --threshold as a number."
        )
    return threshold(model, settings.threshold)
