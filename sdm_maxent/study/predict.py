"""The `predict` command: a fitted model on the layers of another place or time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.novelty import Reference
from sdm_maxent.evaluation.thresholding import threshold
from sdm_maxent.geo.change import ChangeMap, Present
from sdm_maxent.geo.derived_maps import (
    BinaryMap,
    MeasuredSuitability,
    NoveltyMap,
    novel_areas,
    split_totals,
)
from sdm_maxent.geo.grid import LONLAT
from sdm_maxent.geo.layers import Layers, open_layers
from sdm_maxent.geo.maps import CoverageMap, Map, Totals
from sdm_maxent.geo.units import check_units
from sdm_maxent.models.maxent import Maxent, load_model
from sdm_maxent.study.folders import check_free
from sdm_maxent.study.inputs import checksums, input_files, read_layers
from sdm_maxent.study.jobs import run_jobs
from sdm_maxent.study.present import open_present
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

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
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
        findings = novel_areas(totals["novelty"]) if "novelty" in totals else {}
        if change := totals.get("change"):
            if not change["compared_km2"]:
                raise InputError(
                    f"--present {self.settings.present} shares no cell with the layers."
                )
            findings["change"] = change
        cells, areas = split_totals(totals["suitability"])
        return {
            "species": self.model.about_.get("species"),
            "cells": cells | {"study_area": totals["coverage"]["cells"]},
            "threshold": self.threshold,
            **areas,
            **findings,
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
    check_free(out, settings.overwrite)
    model_file = model_file / "model.sdm" if model_file.is_dir() else model_file
    model = load_model(model_file).without(*settings.without)
    layers = layers_for(model, sources, settings)
    job = Projection(model, layers, out, settings, {})
    check_free(
        out, settings.overwrite, files=["summary.json", *(m.path.name for m in job.maps(out))]
    )
    present = job.present.source.files if job.present else ()
    job.inputs = checksums([*dict.fromkeys([*input_files(model_file, layers, settings), *present])])
    (summary,) = run_jobs([job], layers, settings.overwrite)
    return summary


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


def layers_for(model: Maxent, sources: Any, settings: Settings) -> Layers:
    """The model's layers out of the sources, of the same types and units as in training."""
    layers = read_layers(sources, replace(settings, categorical=(), continuous=()))
    if absent := [name for name in model.layers_ if name not in layers.names]:
        otherwise = f", or give --without {absent[0]} (in Python, model.without({absent[0]!r}))."
        raise InputError(
            f"The model needs {', '.join(absent)}, but the layers given are "
            f"{', '.join(layers.names)}. Layers are matched by name: add or rename the file"
            f"{'.' if model.sample_ is None else otherwise}"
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
