"""The richness map of one region in one scenario, and its change."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sdm_maxent.layers.alignment import Alignment
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.extent import cell_offset, commonest_grid, joint_extent
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.grid import Grid
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.maps.consensus import RichnessChangeMap, RichnessMap
from sdm_maxent.maps.writing import Canvas, Map, Totals
from sdm_maxent.study.batch.batches import Task
from sdm_maxent.study.batch.plan import View
from sdm_maxent.study.batch.stamps import Stamped, fingerprint
from sdm_maxent.study.batch.study import CURRENT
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
        summaries = {task: task.stamp.summary() for task in self.tasks}
        self.thresholds = {task.species: each["threshold"] for task, each in summaries.items()}
        self.compared = [task for task, summary in summaries.items() if "change" in summary]
        self.bands = [_first_band(task, "suitability.tif") for task in self.tasks]
        self.layers = Canvas.over(self.view.layers, self._grid())

    def _grid(self) -> Grid:
        """The present's, unless the scenario is of another place."""
        present = self.view.layers.grid
        cells = commonest_grid(self.bands)
        own = cells.crop(joint_extent(cells, self.bands))
        if self.view.scenario != CURRENT and not _holds(present, own):
            return own
        return present

    def maps(self, draft: Path) -> list[Map]:
        grid = self.layers.grid
        aligned = (Alignment.between(band, grid) for band in self.bands)
        species = tuple(zip(aligned, self.thresholds.values(), strict=True))
        maps: list[Map] = [RichnessMap(draft / "richness.tif", species)]
        if self.compared:
            changes = (Alignment.between(_first_band(t, "change.tif"), grid) for t in self.compared)
            maps.append(RichnessChangeMap(draft / "change.tif", tuple(changes)))
        return maps

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        change = {"change": totals["change"]} if self.compared else {}
        counts = {"thresholds": self.thresholds, "cells": totals["richness"]}
        return counts | change | {"versions": versions()}


def _first_band(task: Task, name: str) -> Band:
    # As classes, change codes would survive the resampling that a species' own grid needs.
    return replace(file_bands(task.stamp.folder / name)[0], categorical=name == "change.tif")


def _holds(outer: Grid, inner: Grid) -> bool:
    if (offset := cell_offset(inner, outer)) is None:
        return False
    ends = np.add(offset, inner.shape)
    return min(offset) >= 0 and bool((ends <= outer.shape).all())
