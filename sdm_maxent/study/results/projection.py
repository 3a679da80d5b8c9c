"""The job that makes a projection's folder, and the parts that are mapped before it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.novelty import Reference
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.maps.change import (
    PAIR,
    UNKNOWN,
    Outlook,
    PairMap,
    PresentMap,
    ProjectedNovelty,
    ProjectedSuitability,
)
from sdm_maxent.maps.consensus import Consensus
from sdm_maxent.maps.derived import BinaryMap, map_facts
from sdm_maxent.maps.writing import Canvas, CoverageMap, Map, Totals
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.notes import coded
from sdm_maxent.report.qgis.projects import write_styles
from sdm_maxent.sampling.land_sea import coast_note
from sdm_maxent.scenarios.patterns import LONE
from sdm_maxent.scenarios.scenario import Scenario
from sdm_maxent.settings import Settings
from sdm_maxent.study.results.folders import safe_names
from sdm_maxent.study.results.notes import map_notes
from sdm_maxent.study.results.parts import Part
from sdm_maxent.study.results.provenance import closing
from sdm_maxent.study.results.range_change import write_change
from sdm_maxent.study.results.tables import write_csv
from sdm_maxent.summaries import Closing, InStudy, LayerFacts, Member, ProjectionSummary
from sdm_maxent.threads import in_order


class Projection:
    """One model in one scenario. The present and a set's members are `parts`, made beforehand."""

    def __init__(
        self,
        model: Maxent,
        scenario: Scenario,
        folder: Path,
        settings: Settings,
        spread: Spread = in_order,
    ) -> None:
        self.model, self.folder, self.settings, self.spread = model, folder, settings, spread
        self.owner: str | None = None
        self.in_study: InStudy = {}
        self.inputs: dict[str, str] = {}  # the checksums of `files`, and of the model
        self.threshold = _threshold_of(model, settings)
        opened = scenario.open(model, settings)
        self.members, self.present, self.files = opened.members, opened.present, opened.files
        self.is_set, self.notes = LONE not in self.members, opened.notes
        first, _ = next(iter(self.members.values()))
        self.canvas = Canvas.over(first)
        self.layers = self.canvas if self.is_set else first
        self.maps_change = self.present is not None and not settings.map_only
        self._check_change(scenario.compares is True)
        self.habitat, self.caution = None, None
        self.reference = Reference.of(model) if model.seen_ and not settings.map_only else None
        if self.threshold is not None and not settings.map_only:
            from sdm_maxent.study.results.habitat import Habitat

            self.habitat = Habitat(first.grid, settings)
            self.caution = self.habitat.caution(Path(), model, self.threshold)
        self.parts = self._parts()

    def _check_change(self, is_asked_for: bool) -> None:
        if self.maps_change and self.threshold is None:
            raise InputError(
                "Range change needs a threshold, and this model came without one. Give it as a "
                "number, such as --threshold 0.3."
            )
        if self.settings.dispersal is not None:
            if is_asked_for and not self.maps_change:
                raise InputError("--dispersal is measured from present habitat. Add --present.")
            if self.canvas.grid.crs is None:
                raise InputError("--dispersal is in km, so the layers need a CRS. Add --layer-crs.")

    def _parts(self) -> dict[str | None, Part]:
        """The members by name, and the present under None."""
        parts: dict[str | None, Part] = {}
        if self.present and self.maps_change and self.threshold is not None:
            own = self.present.own_map(Path("present.tif"), self.model, self.threshold)
            parts[None] = Part(self.present.layers, [own])
        for name, (layers, outlook) in self.members.items() if self.is_set else ():
            maps = [each for each in self._maps_of(outlook) if not isinstance(each, BinaryMap)]
            parts[name] = Part(layers, maps)
        return parts

    def _maps_of(self, outlook: Outlook) -> list[Map]:
        model, cut = self.model, self.threshold
        maps: list[Map] = [
            ProjectedSuitability(Path("suitability.tif"), model, threshold=cut, outlook=outlook),
            CoverageMap.of(Path("coverage.tif"), model),
        ]
        if self.reference:
            maps.append(ProjectedNovelty(Path("novelty.tif"), self.reference, outlook))
        if self.caution and cut is not None:
            maps += [BinaryMap(Path("binary.tif"), model, cut, {}), self.caution]
            maps += [PairMap(Path(PAIR), outlook, cut)] if self.maps_change else []
        return maps

    def maps(self, draft: Path) -> list[Map]:
        maps = self._maps_of(next(iter(self.members.values()))[1])
        if not self.is_set:
            return [replace(each, path=draft / each.path) for each in maps]
        folders = tuple(self.parts[name].folder for name in self.members)
        formats = {each.path.stem: each.format for each in maps}
        return Consensus(folders, formats, self.threshold, len(self.model.layers_)).maps(draft)

    def finish(self, draft: Path, totals: dict[str, Totals]) -> ProjectionSummary:
        notes, (first, _) = self._notes(totals), next(iter(self.members.values()))
        facts: dict[str, Any] = _facts(totals, first)
        if self.present and self.maps_change and self.threshold is not None:
            self.parts[None].move("present.tif", draft)
            self.present.layers.close()
            km = self.settings.dispersal
            facts |= write_change(draft, self.canvas, self.threshold, km, self.spread)
            facts["changing_layers"] = self._changing_layers()
            if not facts["change"]["compared_km2"] and self.settings.present:
                raise InputError(
                    f"--present {self.settings.present} shares no cell with the layers that change."
                )
        if coded(notes, "buffer"):
            facts["buffer_km"] = self.model.about_.settings["buffer"]
        if self.is_set:
            facts |= self._write_members(draft) | totals.get("agreement", {})
        if self.habitat and self.threshold is not None:
            facts |= self.habitat.write(draft, self.threshold)
        summary: ProjectionSummary = {
            "species": self.model.about_.species,
            "threshold": self.threshold,
            **cast(Any, facts),
            "layers": {name: _layer_facts(first, name) for name in first.names},
            "notes": notes,
            **self.in_study,
            **projection_closing(self.model, self.settings, self.inputs),
        }
        summary["notes"] = [*map_notes(summary), *notes]
        if not self.settings.map_only:
            from sdm_maxent.report.pages.projection import write_projection_page  # with matplotlib

            write_projection_page(draft, summary, self.model, isinstance(self.present, PresentMap))
        return summary

    def _changing_layers(self) -> dict[str, float]:
        shares = np.mean([outlook.shares for _, outlook in self.members.values()], axis=0)
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return {self.model.layers_[layer]: float(shares[layer]) for layer in order}

    def _write_members(self, draft: Path) -> dict[str, Any]:
        rows = []
        for name, folder in safe_names(self.members).items():
            part = self.parts[name]
            part.move("suitability.tif", draft / "members" / folder)
            write_styles(draft / "members" / folder / "suitability.tif")
            facts = _facts(part.totals, self.members[name][0])
            areas = {key: facts[key] for key in _MEMBER_AREAS if key in facts}
            rows.append({"member": name, "folder": folder} | areas | part.totals.get("pair", {}))
        table = pd.DataFrame(rows)
        write_csv(draft / "members.csv", table)
        areas = table.filter(like="_km2").dropna(axis=1)
        spans = {name: [column.min(), column.max()] for name, column in areas.items()}
        return {"members": cast(list[Member], rows), "member_range": spans}

    def _notes(self, totals: dict[str, Totals]) -> list[str]:
        notes = list(self.notes)
        for name, (layers, _) in self.members.items():
            coverage = (self.parts[name].totals if self.is_set else totals)["coverage"]
            across = coast_note(layers.side, int(coverage["across the coast"]))
            notes += [*layers.notes, *across, *self._on_empty_layers(name, coverage)]
        if isinstance(self.present, PresentMap) and self.maps_change:
            notes.append(
                "The layers of the present map were not found as they were, so only cells with "
                "every layer are compared. To compare the rest, give their folder as --present."
            )
        if self.settings.without:
            notes.append(f"The model was refitted without {', '.join(self.settings.without)}.")
        if not self.model.seen_:
            lacks = "novelty map" if self.threshold else "novelty map and no threshold"
            notes.append(f"The model came without its training table, so there is no {lacks}.")
        return list(dict.fromkeys(notes))

    def _on_empty_layers(self, member: str, coverage: Totals) -> list[str]:
        of = member and f" of the member {member}"
        if not coverage["cells"]:
            raise InputError(
                f"No layer{of} has a value in the study area. Check the layers and --area."
            )
        if not (empty := [name for name in self.model.layers_ if not coverage[f"with {name}"]]):
            return []
        trouble = f"{empty[0]}{of} has no value anywhere in this area"
        remedy = f"Check its file, or give --without {empty[0]}."
        if self.maps_change:
            raise InputError(f"{trouble}, so its change cannot be known. {remedy}")
        return [f"{trouble}, so the map rests on the other layers. {remedy}"]


_MEMBER_AREAS = ("mapped_km2", "suitable_km2", "novel_km2")


def _layer_facts(layers: Layers, name: str) -> LayerFacts:
    band = layers.bands[layers.names.index(name)]
    source = f"{band.file.name}, band {band.number}" if band.file else band.origin
    return {"type": "categorical" if band.categorical else "continuous", "read_from": source}


def _facts(totals: dict[str, Totals], layers: Layers) -> dict[str, Any]:
    if "novelty" not in totals:
        return dict(map_facts(totals, layers))
    novel = dict(totals["novelty"])
    unknown = {"novelty_unknown_km2": novel.pop(UNKNOWN)}
    return dict(map_facts(totals | {"novelty": novel}, layers)) | unknown


def projection_closing(model: Maxent, settings: Settings, inputs: dict[str, str]) -> Closing:
    made = closing(replace(settings, seed=model.seed), "predict", inputs)
    made["settings"] = model.get_params() | made["settings"]
    return made


def _threshold_of(model: Maxent, settings: Settings) -> float | None:
    """Worked out afresh, since a model refitted without a layer is on another scale."""
    if settings.threshold is None and not model.thresholds_:
        return None
    return threshold(model, settings.threshold)
