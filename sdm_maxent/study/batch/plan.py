"""A study's jobs, with everything checked that can be before work starts."""

import os
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.names import pairs
from sdm_maxent.layers.stack import Layers
from sdm_maxent.report.qgis.projects import PROJECT
from sdm_maxent.sampling.records import chosen_species
from sdm_maxent.scenarios.pairing import match_notes, matched_bands, offered_bands
from sdm_maxent.scenarios.scenario import READING, PresentFiles, Scenario, present_as_named
from sdm_maxent.settings import Settings
from sdm_maxent.study.batch.batches import Task
from sdm_maxent.study.batch.grounds import WHOLE, Ground, Grounds
from sdm_maxent.study.batch.stamps import Stamp, fingerprint
from sdm_maxent.study.batch.study import (
    CURRENT,
    RICHNESS,
    OtherLayers,
    Study,
    Variation,
    concerning,
)
from sdm_maxent.study.results.folders import safe_names

TABLE, INDEX, OTHER_RECORDS = "results.csv", "index.html", "other-records.gpkg"
OWN_FILES = (TABLE, INDEX, OTHER_RECORDS, PROJECT)


@dataclass(frozen=True, eq=False)
class Planned:
    task: Task
    source: Ground | Scenario  # for a fit, or for a projection
    is_done: bool


@dataclass(frozen=True, eq=False)
class View:
    """One region in one scenario: a row of species, and their richness."""

    region: str
    scenario: str
    layers: Layers  # the present's, on whose grid richness is mapped if the place is the same
    richness: Stamp  # its fingerprint still lacks the species
    jobs: list[Planned] = field(default_factory=list)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.region, self.scenario]))

    @property
    def richness_file(self) -> Path:
        return self.richness.folder / "richness.tif"


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self.grounds = study, Grounds(study)
        self.species = chosen_species(self.grounds.records, study.settings)
        self._variations = self._overrides()
        self._identity = _identity(study)
        self.notes: dict[str, None] = {}  # on how layers were matched, each once
        self._scenarios: dict[Hashable, tuple[Scenario, list[tuple[Path, ...]]]] = {}
        self.stamp = Stamp(study.out, "a study", self._identity, "", self.grounds.typed)
        self.stamp.check_replaceable(study.settings.overwrite, OWN_FILES)
        self._scenario_folders = safe_names([CURRENT, RICHNESS, *study.scenarios])
        self._scenario_folders |= {CURRENT: CURRENT}
        regions = self.grounds.regions
        folders = safe_names(regions) if study.regions else {WHOLE: ""}
        self.views = [
            view for region in regions for view in self._views(region, study.out / folders[region])
        ]
        self.jobs = [job for view in self.views for job in view.jobs]
        fits = [job for job in self.jobs if not job.is_done and not job.task.model_file]
        for ground, tasks in by_source(fits).items():
            is_bounded = all(task.settings.buffer for task in tasks)
            if isinstance(ground, Ground) and not (is_bounded or ground.layers.area_given):
                ground.check_area(keep_sample=2 * len(tasks) >= len(fits))  # at most two are held

    def _overrides(self) -> dict[str, Variation]:
        """By the names that the species have in the records."""
        named: dict[str, Variation] = {}
        names = self.grounds.records[["species"]].drop_duplicates()
        for asked, variation in self.study.overrides.items():
            with concerning(f'[overrides."{asked}"]'):
                (species,) = chosen_species(names, Settings(species=(asked,)))
                if species in named:
                    raise InputError(f"{species} has another section already. Join the two.")
                for region in variation.regions:
                    if not self.study.regions:
                        raise InputError("The study has no [regions] to choose from. Add them.")
                    if region not in self.grounds.regions:
                        raise unknown_name("region", region, self.grounds.regions)
            named[species] = variation
        return named

    def _views(self, region: str, home: Path) -> Iterator[View]:
        study = self.study
        ground = self.grounds.ground(study.layers, study.settings, region)
        names = [name for name in self.species if region in self._regions_of(name)]

        mark = self.grounds.fingerprint(ground.layers, study.settings, region)

        def view(scenario: str) -> tuple[View, dict[str, Path]]:
            folder = self._scenario_folders[scenario]
            stamp = self._stamp(home / RICHNESS / folder, RICHNESS, mark)
            stamp.check_replaceable(study.settings.overwrite, ("richness.tif",))
            own = safe_names(names, home / folder)
            folders = {name: home / folder / own[name] for name in own}
            return View(region, scenario, ground.layers, stamp), folders

        current, folders = view(CURRENT)
        current.jobs.extend(self._fit(name, region, folders[name]) for name in names)
        yield current
        for scenario, other in study.scenarios.items():
            with concerning(f"[scenarios.{scenario}]"):
                settings = _for_predict(study.settings).updated(other.changes, "predict")
                _check_without(settings, [ground, *(fit.source for fit in current.jobs)])
                projected, folders = view(scenario)
                projected.jobs.extend(
                    self._projection(fit, scenario, folders[fit.task.species])
                    for fit in current.jobs
                )
            yield projected

    def _stamp(self, folder: Path, owner: str, mark: str) -> Stamp:
        return Stamp(folder, owner, self._identity, mark, self.grounds.typed)

    def _regions_of(self, species: str) -> tuple[str, ...]:
        variation = self._variations.get(species)
        return variation.regions if variation and variation.regions else tuple(self.grounds.regions)

    def _fit(self, species: str, region: str, folder: Path) -> Planned:
        study, grounds = self.study, self.grounds
        variation = self._variations.get(species, Variation(study.layers, {}))
        with concerning(f'[overrides."{species}"]' if species in self._variations else None):
            settings = study.settings.updated({**variation.changes, "species": species}, "fit")
            ground = grounds.ground(variation.layers, settings, region)
            sharing = [species] if "survey" in variation.changes else self.species
            if settings.survey and species not in grounds.surveyed(sharing, settings):
                settings = replace(settings, survey=None)
        rows = grounds.rows_of[species]
        mark = fingerprint(
            species,
            grounds.rows_fingerprint(rows, settings),
            settings.has_own_group and grounds.whole_fingerprint(settings),
            grounds.fingerprint(ground.layers, settings, region),
        )
        inputs = grounds.inputs(_file(study.records), grounds.files_of(ground.layers), settings)
        stamp = self._stamp(folder, species, mark)
        return self._planned(Task(species, region, CURRENT, settings, stamp, inputs), ground)

    def _projection(self, fit: Planned, name: str, folder: Path) -> Planned:
        assert isinstance(fit.source, Ground)
        other, grounds, task = self.study.scenarios[name], self.grounds, fit.task
        inherited = replace(_for_predict(task.settings), rename=self._renames(task.settings, other))
        if inherited.area != "all" or task.settings.buffer:
            inherited = replace(inherited, area=None)  # the model keeps it, with any buffer
        settings = inherited.updated(other.changes, "predict")
        key = name, fit.source, repr(settings)
        if key not in self._scenarios:
            self._scenarios[key] = self._scenario(other, fit, settings)
        scenario, files = self._scenarios[key]
        mark = fingerprint(
            task.stamp.fingerprint,
            [*other.found.members],
            [grounds.files_fingerprint(own, settings, "predict", task.region) for own in files],
        )
        inputs = grounds.inputs(None, tuple(chain(*files)), settings)
        stamp, model = self._stamp(folder, task.species, mark), task.stamp.folder / "model.sdm"
        projection = Task(
            task.species, task.region, name, settings, stamp, inputs, model, other.found.fields
        )
        return self._planned(projection, scenario)

    def _renames(self, settings: Settings, other: OtherLayers) -> tuple[str, ...]:
        """Those of a fit's renames that concern a layer of the scenario."""
        members = other.found.members.values() if settings.rename else ()
        names = {band.name for sources in members for band in self.grounds.bands(sources)}
        return tuple(f"{old}={new}" for old, new in pairs(settings.rename) if {old, new} & names)

    def _scenario(
        self, other: OtherLayers, fit: Planned, settings: Settings
    ) -> tuple[Scenario, list[tuple[Path, ...]]]:
        """The scenario as it meets a fit's layers, and the files of each member and the present."""
        assert isinstance(fit.source, Ground)
        grounds, members = self.grounds, other.found.members
        if settings.present is None:
            variation = self._variations.get(fit.task.species)
            reading = {name: getattr(fit.task.settings, name) for name in READING}
            present = PresentFiles((variation or self.study).layers, reading)
        else:
            present = PresentFiles.at(settings.present)
        needed = [name for name in fit.source.layers.names if name not in settings.without]
        today = present_as_named(grounds.bands(present.sources), present, settings)
        for member, sources in members.items():
            with concerning(member and f"The member {member}"):
                offered, _ = offered_bands(grounds.bands(sources), settings)
                found = matched_bands(needed, offered, settings, today)
            self.notes |= dict.fromkeys(match_notes(found, settings))
        is_wanted = not settings.map_only or bool(settings.unchanged)
        compares = True if settings.present else None if is_wanted else False
        region = grounds.regions[fit.task.region] if settings.area is not None else None
        files = [*map(grounds.files, (*members.values(), present.sources))]
        return Scenario(members, present, compares, region), files

    def _planned(self, task: Task, source: Ground | Scenario) -> Planned:
        if not (is_done := task.stamp.is_current()):
            task.stamp.check_replaceable(self.study.settings.overwrite, ("suitability.tif",))
        return Planned(task, source, is_done)


def by_source(jobs: Iterable[Planned]) -> dict[Ground | Scenario, list[Task]]:
    groups: dict[Ground | Scenario, list[Task]] = {}
    for job in jobs:
        groups.setdefault(job.source, []).append(job.task)
    return groups


def _for_predict(settings: Settings) -> Settings:
    return Settings(**{each.name: getattr(settings, each.name) for each in Settings.of("predict")})


def _check_without(settings: Settings, sources: list[Ground | Scenario]) -> None:
    known = {name for each in sources if isinstance(each, Ground) for name in each.layers.names}
    for name in settings.without:
        if name not in known:
            raise unknown_name("layer to go without", name, known)


def _file(records: object) -> Path | None:
    return records if isinstance(records, Path) else None


def _identity(study: Study) -> str:
    """The way from the results to the study file, which holds when both are moved together."""
    if study.file is None:
        return "one given in Python"
    file, out = study.file.resolve(), study.out.resolve()
    return Path(os.path.relpath(file, out) if file.anchor == out.anchor else file).as_posix()
