"""The `predict` command: a fitted model on the layers of another place or time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.thresholding import threshold
from sdm_maxent.geo.derived_maps import MeasuredSuitability, split_totals
from sdm_maxent.geo.grid import LONLAT
from sdm_maxent.geo.layers import Layers, open_layers
from sdm_maxent.geo.maps import CoverageMap, Map, Totals
from sdm_maxent.geo.units import check_units
from sdm_maxent.models.maxent import Maxent, load_model
from sdm_maxent.study.folders import check_free
from sdm_maxent.study.inputs import checksums, input_files, read_layers
from sdm_maxent.study.jobs import run_jobs
from sdm_maxent.study.settings import Settings
from sdm_maxent.study.summaries import Summary, versions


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
        self.threshold = None if model.sample_ is None else threshold(model, settings.threshold)

    def maps(self, draft: Path) -> list[Map]:
        return [
            MeasuredSuitability(draft / "suitability.tif", self.model, threshold=self.threshold),
            CoverageMap(draft / "coverage.tif", len(self.model.layers_)),
        ]

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        if not totals["coverage"]["cells"]:
            raise InputError("No layer has a value in the study area. Check the layers and --area.")
        notes = list(self.layers.notes)
        if self.settings.without:
            notes.append(f"The model was refitted without {', '.join(self.settings.without)}.")
        cells, areas = split_totals(totals["suitability"])
        return {
            "species": self.model.about_.get("species"),
            "cells": cells | {"study_area": totals["coverage"]["cells"]},
            "threshold": self.threshold,
            **areas,
            "layers": {
                name: {"type": "categorical" if name in self.layers.categorical else "continuous"}
                for name in self.layers.names
            },
            "notes": notes,
            "settings": self.model.get_params() | self.settings.described("predict"),
            "seed": self.model.seed,
            "inputs": self.inputs,
            "versions": versions(),
        }


def project(model_file: Path, sources: Any, out: Path, settings: Settings) -> Summary:
    check_free(out, settings.overwrite, files=("suitability.tif", "coverage.tif", "summary.json"))
    model = load_model(model_file).without(*settings.without)
    layers = layers_for(model, sources, settings)
    inputs = checksums(input_files(model_file, layers, settings))
    (summary,) = run_jobs(
        [Projection(model, layers, out, settings, inputs)], layers, settings.overwrite
    )
    return summary


def layers_for(model: Maxent, sources: Any, settings: Settings) -> Layers:
    """The model's layers out of the sources, of the same types and units as in training."""
    layers = read_layers(sources, replace(settings, categorical=(), continuous=()))
    if absent := [name for name in model.layers_ if name not in layers.names]:
        raise InputError(
            f"The model needs {', '.join(absent)}, but the layers given are "
            f"{', '.join(layers.names)}. Layers are matched by name: add or rename the file, or go "
            f"without it by --without {absent[0]} (in Python, model.without({absent[0]!r}))."
        )
    trained_crs = model.about_.get("landmarks", {}).get("crs") or ""
    if layers.grid.crs is None and layers.grid.fits_degrees and trained_crs.startswith("GEOG"):
        note = (
            f"The layers have no CRS. They fit degrees, as the model's did, so they are {LONLAT}."
        )
        layers = layers.with_crs(LONLAT).with_note(note)
    mask = model.about_.get("area_layer")
    if not layers.area_given and mask in layers.names:
        layers = layers.within(mask).with_note(f"As in the fit, the study area is that of {mask}.")
    if extra := [name for name in layers.names if name not in model.layers_]:
        layers = layers.with_note(f"The model does not use {', '.join(extra)}.")
    classes = [name for name, has in zip(model.layers_, model.categorical_, strict=True) if has]
    layers = open_layers(
        layers.select(model.layers_), categorical=classes, continuous={*model.layers_} - {*classes}
    )
    if not settings.trust_units and not layers.is_lazy:
        check_units(model, layers)
    return layers
