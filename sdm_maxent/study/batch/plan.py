"""A study's jobs, with everything checked that can be before work starts."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.rasters.grid import LONLAT
from sdm_maxent.rasters.layers import Layers
from sdm_maxent.report.qgis.projects import PROJECT
from sdm_maxent.study.batch.batches import Task
from sdm_maxent.study.batch.grounds import WHOLE, Ground, Grounds
from sdm_maxent.study.batch.stamps import Stamp, fingerprint
from sdm_maxent.study.batch.study import CURRENT, RICHNESS, Study, Variation, concerning
from sdm_maxent.study.data.records import chosen_species
from sdm_maxent.study.results.folders import safe_names
from sdm_maxent.study.settings import Settings

TABLE, INDEX, OTHER_RECORDS = "results.csv", "index.html", "other-records.gpkg"
OWN_FILES = (TABLE, INDEX, OTHER_RECORDS, PROJECT)


@dataclass(frozen=True, eq=False)
class Planned:
    task: Task
    source: Ground | Layers  # for a fit, or for a projection
    is_done: bool


@dataclass(frozen=True, eq=False)
class View:
    """One region in one scenario: a row of species, and their richness."""

    region: str
    scenario: str
    layers: Layers  # on whose grid richness is mapped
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
        self.stamp = Stamp(study.out, "a study", self._identity, "")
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

        def view(scenario: str, layers: Layers, settings: Settings) -> tuple[View, dict[str, Path]]:
            folder = self._scenario_folders[scenario]
            mark = self.grounds.fingerprint(layers, _for_predict(settings), "predict", region)
            stamp = Stamp(home / RICHNESS / folder, RICHNESS, self._identity, mark)
            stamp.check_replaceable(study.settings.overwrite, ("richness.tif",))
            own = safe_names(names, home / folder)
            return View(region, scenario, layers, stamp), {n: home / folder / own[n] for n in own}

        current, folders = view(CURRENT, ground.layers, study.settings)
        current.jobs.extend(self._fit(name, region, folders[name]) for name in names)
        yield current
        for scenario, variation in study.scenarios.items():
            with concerning(f"[scenarios.{scenario}]"):
                settings = _for_predict(study.settings).updated(variation.changes, "predict")
                layers = self.grounds.scenario(variation.layers, settings, region)
                _check_without(settings, [ground, *(fit.source for fit in current.jobs)])
                if ground.layers.grid.is_geographic and layers.grid.fits_degrees:
                    layers = layers.with_crs(LONLAT)  # if they have none, as `predict` decides
                projected, folders = view(scenario, layers, settings)
                projected.jobs.extend(
                    self._projection(fit, scenario, folders[fit.task.species])
                    for fit in current.jobs
                )
            yield projected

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
        mark = fingerprint(
            species,
            grounds.rows_fingerprint(grounds.rows_of[species], settings),
            grounds.fingerprint(ground.layers, settings, "fit", region),
        )
        inputs = grounds.inputs(_file(study.records), ground.layers, settings)
        stamp = Stamp(folder, species, self._identity, mark)
        return self._planned(Task(species, region, CURRENT, settings, stamp, inputs), ground)

    def _projection(self, fit: Planned, scenario: str, folder: Path) -> Planned:
        assert isinstance(fit.source, Ground)
        variation, grounds, task = self.study.scenarios[scenario], self.grounds, fit.task
        settings = _for_predict(task.settings).updated(variation.changes, "predict")
        layers = grounds.scenario(variation.layers, settings, task.region)
        needed = fit.source.layers
        if absent := sorted({*needed.names} - {*layers.names, *settings.without}):
            raise InputError(
                f"The models need {', '.join(absent)}, but the scenario has only "
                f"{', '.join(layers.names)}. Layers are matched by name: add the file to its "
                f'layers, or go without it by without = ["{absent[0]}"].'
            )
        inputs = grounds.inputs(None, layers, settings)
        own = grounds.fingerprint(layers, settings, "predict", task.region)
        stamp = replace(
            task.stamp, folder=folder, fingerprint=fingerprint(task.stamp.fingerprint, own)
        )
        is_comparable = _same_place(needed, layers) and not settings.without
        if is_comparable and settings.present is None and not settings.map_only:
            settings = replace(settings, present=task.stamp.folder / "suitability.tif")
        model = task.stamp.folder / "model.sdm"
        projection = Task(task.species, task.region, scenario, settings, stamp, inputs, model)
        return self._planned(projection, layers)

    def _planned(self, task: Task, source: Ground | Layers) -> Planned:
        if not (is_done := task.stamp.is_current()):
            task.stamp.check_replaceable(self.study.settings.overwrite, ("suitability.tif",))
        return Planned(task, source, is_done)


def by_source(jobs: Iterable[Planned]) -> dict[Ground | Layers, list[Task]]:
    groups: dict[Ground | Layers, list[Task]] = {}
    for job in jobs:
        groups.setdefault(job.source, []).append(job.task)
    return groups


def _for_predict(settings: Settings) -> Settings:
    return Settings(**{each.name: getattr(settings, each.name) for each in Settings.of("predict")})


def _check_without(settings: Settings, sources: list[Ground | Layers]) -> None:
    known = {name for each in sources if isinstance(each, Ground) for name in each.layers.names}
    for name in settings.without:
        if name not in known:
            raise unknown_name("layer to go without", name, known)


def _same_place(fitted: Layers, projected: Layers) -> bool:
    return fitted.grid == projected.with_crs(fitted.grid.crs or LONLAT).grid or (
        fitted.grid == projected.grid
    )


def _file(records: object) -> Path | None:
    return records if isinstance(records, Path) else None


def _identity(study: Study) -> str:
    """The way from the results to the study file, which holds when both are moved together."""
    if study.file is None:
        return "one given in Python"
    file, out = study.file.resolve(), study.out.resolve()
    return Path(os.path.relpath(file, out) if file.anchor == out.anchor else file).as_posix()
