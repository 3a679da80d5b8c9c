"""The richness map of one region in one scenario."""

from dataclasses import dataclass, replace
from pathlib import Path

from sdm_maxent.maps.painting import Map, Totals
from sdm_maxent.maps.richness import RichnessMap
from sdm_maxent.rasters.alignment import Alignment
from sdm_maxent.rasters.reading.files import file_bands
from sdm_maxent.rasters.tiles import Spread
from sdm_maxent.study.batch.batches import Task
from sdm_maxent.study.batch.plan import View
from sdm_maxent.study.batch.stamps import Stamped, fingerprint
from sdm_maxent.study.results.jobs import run_job
from sdm_maxent.study.results.provenance import versions
from sdm_maxent.summaries import Summary


def map_richness(view: View, tasks: list[Task], spread: Spread) -> None:
    """Count the species of these finished tasks, unless that very map is there already."""
    marks = [task.stamp.fingerprint for task in tasks]
    stamp = replace(view.richness, fingerprint=fingerprint(view.richness.fingerprint, marks))
    if not stamp.is_current():
        labels = {"region": view.region, "scenario": view.scenario}
        job = Stamped(_Richness(stamp.folder, stamp.owner, view, tasks), stamp, labels)
        run_job(job, True, spread)


@dataclass
class _Richness:
    folder: Path
    owner: str | None
    view: View
    tasks: list[Task]

    def __post_init__(self) -> None:
        self.layers = self.view.layers
        self.thresholds = {task.species: task.stamp.summary()["threshold"] for task in self.tasks}

    def maps(self, draft: Path) -> list[Map]:
        species = []
        for task in self.tasks:
            (band,) = file_bands(task.stamp.folder / "suitability.tif")
            alignment = Alignment.between(band, self.view.layers.grid)
            species.append((alignment, self.thresholds[task.species]))
        return [RichnessMap(draft / "richness.tif", tuple(species))]

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        return {"thresholds": self.thresholds, "cells": totals["richness"], "versions": versions()}
