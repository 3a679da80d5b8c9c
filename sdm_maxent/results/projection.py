"""The result of a projection: a model on the layers of another place or time."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from sdm_maxent import evaluation
from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.novelty import Reference
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.files import web_file
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.change import (
    PAIR,
    ChangeMap,
    DispersalLimit,
    Outlook,
    PairMap,
    PresentMap,
    ProjectedNovelty,
    ProjectedSuitability,
)
from sdm_maxent.maps.consensus import KEPT_BY, Consensus, KeptMap
from sdm_maxent.maps.derived import (
    SHARES_OF_STEPS,
    BinaryMap,
    CautionMap,
    as_mapped,
    map_facts,
    rest_of,
)
from sdm_maxent.maps.geotiff import remove, tags_of
from sdm_maxent.maps.series import TimeMaps
from sdm_maxent.maps.writing import Canvas, CoverageMap, Map, Totals
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.sharing import has_entropy
from sdm_maxent.notes import coded, option
from sdm_maxent.records.fates import coordinates_of
from sdm_maxent.records.formats import SwdTable
from sdm_maxent.report.qgis.projects import write_styles
from sdm_maxent.results.folders import safe_names
from sdm_maxent.results.manifest import LayerFiles, Manifest, input_files, provenance
from sdm_maxent.results.result import MapTotals, Pass, Result, map_property, tables_in, time_facts
from sdm_maxent.sampling.land_sea import coast_note
from sdm_maxent.sampling.swd import require_table_settings
from sdm_maxent.scenarios.scenario import LONE, PresentSource, Scenario, as_sources
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import (
    Change,
    DispersalOutcome,
    LayerFacts,
    ProjectionSummary,
    Provenance,
    Shift,
    Summary,
    survey_scores,
)

if TYPE_CHECKING:
    from sdm_maxent.report.figures.atlas import Atlas
    from sdm_maxent.report.figures.drawing import FigureFiles

COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
_MEMBER_AREAS = ("mapped_km2", "suitable_km2", "novel_km2")


class Projection(Result):
    """All that the `predict` command makes of one model. `sdm.project` returns it.

    Attributes
    ----------
    model : the model, refitted if it had to go without a layer
    threshold : the suitability from which a cell counts as suitable, if the model has one
    """

    suitability = map_property("suitability", "Cloglog suitability; of a set, the members' mean.")
    binary = map_property("binary", "1 where suitability reaches the threshold, and 0 elsewhere.")
    coverage = map_property("coverage", "How many layers each cell has measured.")
    novelty = map_property("novelty", "MESS, which is below 0 where conditions are novel.")
    present = map_property("present", "The present's suitability, on the same cells.")
    change = map_property("change", "0 unsuitable in both times, 1 lost, 2 kept and 3 gained.")
    frequency = map_property("frequency", "Of series: the share of the steps that are suitable.")
    agreement = map_property("agreement", "The share of the members that call a cell suitable.")
    kept = map_property("kept", "Present habitat: 1 lost in every member, up to 4, kept by all.")
    spread = map_property("spread", "The standard deviation of the members' suitability.")

    def __init__(
        self, model: Maxent, scenario: Scenario, settings: Settings, species: Sequence[str] = ()
    ) -> None:
        opened = scenario.open(model, settings)
        first, _ = next(iter(opened.members.values()))
        super().__init__(first, settings, input_files(None, opened.files, settings))
        self.model, self._first, self._opening_notes = model, first, opened.notes
        self._mapped, self._is_set = (
            as_mapped(model, settings.extrapolation),
            LONE not in opened.members,
        )
        self._members = {
            name: (layers, replace(outlook, model=self._mapped))
            for name, (layers, outlook) in opened.members.items()
        }
        self._name = _name_of([*chain(*scenario.members.values())])
        self._folders = {name: f"members/{own}" for name, own in safe_names(self._members).items()}
        # The layers that a fit's manifest led to lie in folders that the user did not type.
        self._found = scenario.present.sources if scenario.present and scenario.present.map else ()
        self._present = None if settings.map_only else opened.present
        # Worked out afresh, since a model refitted without a layer is on another scale.
        has_one = settings.threshold is not None or model.thresholds_
        self.threshold = threshold(model, settings.threshold) if has_one else None
        self._check_change(scenario.compares is True)
        self._habitat, self._survey = None, None
        if settings.survey is not None:
            from sdm_maxent.results.assessment import SurveyTest

            self._survey = SurveyTest(self._mapped, first, settings, [*species])
        shows_novelty = model.seen_ and not (settings.map_only and settings.extrapolation)
        self._reference = Reference.of(model) if shows_novelty else None
        if self.threshold is not None and not settings.map_only:
            from sdm_maxent.results.habitat import Habitat  # with scipy

            self._habitat = Habitat(first.grid, settings)
            self._importance = (
                None if model.sample_ is None else evaluation.permutation_importance(model)
            )

    @property
    def members(self) -> pd.DataFrame | None:
        """The areas that each climate model gives alone, if there are several."""
        return self.tables.get("members")

    @property
    def zones(self) -> pd.DataFrame | None:
        """The habitat and its change in each of the `zones`, if there are any."""
        return self.tables.get("zones")

    @property
    def scores(self) -> pd.Series | None:
        """The map's scores on the `survey`, if there is one."""
        return pd.Series(self.summary["survey"], dtype=float) if self._survey else None

    def __repr__(self) -> str:
        species = self.model.about_.species
        return f"<Projection{f' of {species}' if species else ''} on {self._first!r}>"

    def _check_change(self, is_asked_for: bool) -> None:
        if self._present and self.threshold is None:
            raise InputError(
                "Range change needs a threshold, and this model came without one. Give it as a "
                f"number, such as {option('threshold', 0.3)}."
            )
        if self.settings.dispersal is not None:
            name = option("dispersal")
            if is_asked_for and not self._present:
                raise InputError(
                    f"{name} is measured from present habitat. Add {option('present')}."
                )
            if self._first.grid.crs is None:
                raise InputError(
                    f"{name} is in km, so the layers need a CRS. Add {option('layer_crs')}."
                )

    def rounds(self, folder: PurePath) -> Iterator[list[Pass]]:
        """The present and each member; a set's consensus of those; and the change."""
        model, cut, canvas = self._mapped, self.threshold, Canvas.over(self._first)
        passes: list[Pass] = []
        if self._present and cut is not None:
            own = self._present.own_map(folder / "present.tif", model, cut)
            passes.append((self._present.layers, [own]))
        homes = [folder / own for own in self._folders.values()] if self._is_set else [folder]
        every = "none" if self._is_set else self.settings.every
        for home, (layers, outlook) in zip(homes, self._members.values(), strict=True):
            maps = self._maps(home, outlook)
            wanted = [each for each in maps if not (self._is_set and isinstance(each, BinaryMap))]
            passes.append((layers, [*wanted, TimeMaps(home, model, cut, every)]))
        yield passes
        formats = {each.path.stem: each.format for each in maps}
        consensus = Consensus(
            tuple(homes), formats, cut, len(model.layers_), self.settings.extrapolation
        )
        if self._is_set:
            yield [(canvas, consensus.maps(folder))]
        if self._present and cut is not None:
            km, limit = self.settings.dispersal, None
            if km is not None:
                limit = DispersalLimit(folder / "present.tif", canvas.grid, cut, km)
            change = ChangeMap(folder / "change.tif", cut, bool(self._reference), limit)
            kept = [KeptMap(folder / "kept.tif", consensus, change)] * self._is_set
            yield [(canvas, [change, *kept])]
            self._present.layers.close()
        steps = [SHARES_OF_STEPS, "frequency.tif", *(each.path.name for each in maps[1:])]
        remove(folder / PAIR, *(home / name for home in homes for name in steps if self._is_set))

    def _maps(self, folder: PurePath, outlook: Outlook) -> list[Map]:
        model, cut = self._mapped, self.threshold
        maps: list[Map] = [
            ProjectedSuitability(folder / "suitability.tif", model, threshold=cut, outlook=outlook),
            CoverageMap.of(folder / "coverage.tif", model),
        ]
        if reference := self._reference:
            maps.append(ProjectedNovelty(folder / "novelty.tif", model, reference, cut, outlook))
        if self._habitat and cut is not None:
            maps.append(BinaryMap(folder / "binary.tif", model, cut, {}))
            maps.append(CautionMap.of(folder, model, cut, self._importance))
            maps += [PairMap(folder / PAIR, outlook, cut)] if self._present else []
        return maps

    def summarise(self, folder: PurePath, totals: MapTotals) -> ProjectionSummary:
        notes = self._notes(totals)
        facts: dict[str, Any] = dict(map_facts(totals, self._first))
        if self._present:
            facts |= _change_facts(totals) | _with_the_presents_cells(facts, totals["change"])
            facts["changing_layers"] = self._changing_layers()
            is_left_out = not self.settings.extrapolation and facts["novel_km2"]
            if not (
                facts["change"]["compared_km2"] or is_left_out or self.settings.present is None
            ):
                raise InputError(f"{option('present')} shares no cell with the layers that change.")
        if coded(notes, "buffer"):
            facts["buffer_km"] = self.model.about_.settings["buffer"]
        if self._is_set:
            facts |= self._member_facts(totals) | totals.get("agreement", {})
        in_time, tables = time_facts(self._first, self.settings.every, totals)
        inputs = {self._as_typed(name): checksum for name, checksum in self.inputs.items()}
        summary: Any = {
            "species": self.model.about_.species,
            "projected_on": self._name,
            "threshold": self.threshold,
            **({"model_verdict": verdict} if (verdict := self.model.about_.verdict) else {}),
            **facts,
            **in_time,
            "layers": {name: _layer_facts(self._first, name) for name in self._first.names},
            "notes": notes,
            **_provenance(self.model, self.settings, inputs),
        }
        if self._habitat:
            self._habitat.add_to(summary, folder)
        if self._survey:
            self._survey.add_to(summary, folder)
            summary["scores"] = survey_scores(summary)
        self._tables |= tables | tables_in(summary)
        return summary

    def write_files(self, folder: Path) -> None:
        for own in self._folders.values() if self._is_set else ():
            write_styles(folder / own / "suitability.tif")

    def atlas(self, folder: PurePath) -> "Atlas":
        from sdm_maxent.report.pages.reports import projection_atlas

        settings, is_map = self.settings.described("predict"), isinstance(self._present, PresentMap)
        return projection_atlas(folder / "suitability.tif", settings, self.model, is_map)

    def page(self, atlas: "Atlas", files: "FigureFiles | None", summary: ProjectionSummary) -> str:
        from sdm_maxent.report.pages.reports import projection_page

        return projection_page(atlas, files, summary, self._tables)

    def _as_typed(self, name: str) -> str:
        is_found = any(map(Path(name).is_relative_to, self._found))
        return f"(present)/{Path(name).name}" if is_found else name

    def _changing_layers(self) -> dict[str, float]:
        shares = np.mean([outlook.shares for _, outlook in self._members.values()], axis=0)
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return {self.model.layers_[layer]: float(shares[layer]) for layer in order}

    def _totals_of(self, member: str, totals: MapTotals) -> MapTotals:
        home = f"{self._folders[member]}/" if self._is_set else ""
        return {
            name.removeprefix(home): own for name, own in totals.items() if name.startswith(home)
        }

    def _member_facts(self, totals: MapTotals) -> dict[str, Any]:
        rows = []
        for name, (layers, _) in self._members.items():
            facts: Summary = map_facts(own := self._totals_of(name, totals), layers)
            areas = {key: facts[key] for key in _MEMBER_AREAS if key in facts}
            names = {"member": name, "folder": PurePath(self._folders[name]).name}
            rows.append(names | areas | own.get("pair", {}))
        alike, spans = totals["suitability"] | totals.get("kept", {}), {}
        for name, column in pd.DataFrame(rows).filter(like="_km2").dropna(axis=1).items():
            sizes = [alike.get(f"{at} {name}", own) for at, own in enumerate(column)]
            spans[name] = [min(sizes), max(sizes)]
        return {"members": rows, "member_range": spans}

    def _notes(self, totals: MapTotals) -> list[str]:
        notes = list(self._opening_notes)
        for name, (layers, _) in self._members.items():
            coverage = self._totals_of(name, totals)["coverage"]
            across = coast_note(layers.side, int(coverage["across the coast"]))
            notes += [*layers.notes, *across, *self._on_empty_layers(name, coverage)]
        if isinstance(self._present, PresentMap):
            notes.append(
                "The layers of the present map were not found as they were, so only cells with "
                "every layer are compared. To compare the rest, give their folder as "
                f"{option('present')}."
            )
        if self._is_set and len(self._first.steps) > 1:
            notes.append(
                "Each member's map is the mean of its steps, which hides habitat that lasts only a "
                f"season. To map one season, give {option('period')}."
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
                f"No layer{of} has a value in the study area. Check the layers and "
                f"{option('area')}."
            )
        if not (empty := [name for name in self.model.layers_ if not coverage[f"with {name}"]]):
            return []
        trouble = f"{empty[0]}{of} has no value anywhere in this area"
        remedy = f"Check its file, or give {option('without', empty[0])}."
        if self._present:
            raise InputError(f"{trouble}, so its change cannot be known. {remedy}")
        return [f"{trouble}, so the map rests on the other layers. {remedy}"]


class TablePredictions(Result):
    """A model's scores for the rows of an SWD table."""

    def __init__(self, model: Maxent, table: Path, settings: Settings) -> None:
        require_table_settings(settings, "predict")
        super().__init__(None, settings, [table])
        self.model, self._table = model, SwdTable(table, model.layers_)

    def rounds(self, folder: PurePath) -> Iterator[list[Pass]]:
        yield from ()

    def summarise(self, folder: PurePath, totals: MapTotals) -> Summary:
        values, (x, y) = self._table.values, coordinates_of(self._table.points)
        cloglog = np.where(values.isna().all(axis=1), np.nan, self.model.predict(values))
        self._tables["predictions"] = pd.DataFrame({"x": x, "y": y, "cloglog": cloglog})
        rows = {"read": len(x), "predicted": np.isfinite(cloglog).sum()}
        made = _provenance(self.model, self.settings, self.inputs)
        return {"species": self.model.about_.species, "rows": rows, **made}


def present_source(present: Any, model: Maxent | None = None) -> PresentSource:
    """What the setting `present` points at: layers, a fit's map or folder, or a folder of fits."""
    if isinstance(present, Result):
        present = present.layers
    if web_file(present) or not isinstance(present, str | os.PathLike):
        return PresentSource(as_sources(present), {})
    path = _fitted_map(Path(present).expanduser(), model)
    if tags_of(path).get("kind") != "suitability":
        return PresentSource((path,), {})
    manifest = Manifest.read(path.parent)
    is_older_fit = manifest.owner and not manifest.fingerprint
    files = manifest.layers or (LayerFiles.of_older_fit(path.parent) if is_older_fit else None)
    if not files or path.name != "suitability.tif":
        return PresentSource((), {}, path)
    return PresentSource(files.unchanged_sources(path.parent), files.reading, path)


def _fitted_map(path: Path, model: Maxent | None) -> Path:
    """The map in a fit's folder, or the model's own in that of a whole run. Otherwise the path."""
    if (own := path / "suitability.tif").is_file():
        return own
    places = ("*", "current/*", "*/current/*") if model and path.is_dir() else ()
    maps = (each for place in places for each in sorted(path.glob(f"{place}/suitability.tif")))
    return next((each for each in maps if has_entropy(model, tags_of(each).get("entropy"))), path)


def _name_of(sources: list[Any]) -> str:
    """The words that the files' names start with, or else their folder's name."""
    paths = [Path(each).absolute() for each in sources if isinstance(each, str | os.PathLike)]
    names = {re.sub(r"(?i)\.(tiff?|nc|asc|zip)$", "", path.name) for path in paths}
    if len(names) < 2:
        return "".join(names)
    words = zip(*(re.findall(r"[\W_]*[^\W_]+", name) for name in names), strict=False)
    shared = "".join(each[0] for each in takewhile(lambda each: len({*each}) == 1, words))
    folders = {path.parent.name for path in paths}
    return shared or "".join(folders) * (len(folders) == 1)


def _provenance(model: Maxent, settings: Settings, inputs: dict[str, str]) -> Provenance:
    return provenance(model.get_params() | settings.described("predict"), model.seed, inputs)


def _layer_facts(layers: Layers, name: str) -> LayerFacts:
    band = layers.bands[layers.names.index(name)]
    source = f"{band.file.name}, band {band.number}" if band.file else band.origin
    return {"type": "categorical" if band.categorical else "continuous", "read_from": source}


def _with_the_presents_cells(facts: Summary, change: Totals) -> Totals:
    """A cell that only the present has is a hole in the map, or worse data would look safer."""
    blank = rest_of(change["compared_km2"] + change["not_compared_km2"], facts["study_area_km2"])
    wholes = "study_area_km2", "unmapped_km2", "novelty_unknown_km2"
    return {name: facts[name] + blank for name in wholes if name in facts}


def _change_facts(every: MapTotals) -> dict[str, Any]:
    totals = every["change"] | {name: every["kept"][name] for name in KEPT_BY if "kept" in every}
    change = cast(Change, {name: km2 for name, km2 in totals.items() if name.endswith("_km2")})
    shift = _shift(totals)
    return {"change": change, "outcomes": _outcomes(change), **({"shift": shift} if shift else {})}


def _outcomes(change: Change) -> list[DispersalOutcome]:
    lost, kept = change["lost_km2"], change["kept_km2"]
    gains = {
        "unlimited": change["gained_km2"],
        "limited": change.get("gained_within_reach_km2"),
        "none": 0.0,
    }
    return [
        {
            "dispersal": dispersal,
            "lost_km2": lost,
            "kept_km2": kept,
            "gained_km2": gained,
            "range_km2": kept + gained,
            "net_share": (gained - lost) / (lost + kept) if lost + kept else None,
        }
        for dispersal, gained in gains.items()
        if gained is not None
    ]


def _shift(totals: Totals) -> Shift | None:
    from pyproj import Geod

    centres = []
    for time in ("now", "then"):
        x, y, z = (totals.get(f"{time} {axis}", 0) for axis in range(3))
        if not (x or y or z):
            return None
        centres.append(np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).tolist())
    now, then = centres
    bearing, _, metres = Geod(ellps="WGS84").inv(now[0], now[1], then[0], then[1])
    return {
        "km": metres / 1000,
        "bearing": bearing % 360,
        "direction": COMPASS[round(bearing / 45) % 8],
        "present": now,
        "projected": then,
    }
