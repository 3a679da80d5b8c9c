"""The jobs of a command or a study, with everything checked that can be before work starts."""

import json
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.layers.derived import recipes_of
from sdm_maxent.layers.names import pairs
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.loading import load_model
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.model_file import training_file
from sdm_maxent.notes import asking_once, concerning, option
from sdm_maxent.records.formats import is_swd
from sdm_maxent.report.qgis.projects import PROJECT
from sdm_maxent.results.folders import Destination, safe_names
from sdm_maxent.results.manifest import LayerFiles, Manifest, fingerprint
from sdm_maxent.results.projection import present_source
from sdm_maxent.runner.batches import Job
from sdm_maxent.runner.inputs import WHOLE, Inputs, Site
from sdm_maxent.runner.study import CURRENT, RICHNESS, OtherLayers, Study, Variation
from sdm_maxent.sampling.records import chosen_species
from sdm_maxent.sampling.swd import Tables
from sdm_maxent.scenarios.checks import layers_to_keep
from sdm_maxent.scenarios.layers import remembered
from sdm_maxent.scenarios.pairing import (
    left_out,
    match_notes,
    matched_bands,
    offered_bands,
    remaking,
)
from sdm_maxent.scenarios.scenario import (
    READING,
    PresentSource,
    Scenario,
    find_scenarios,
    is_pattern,
    present_as_named,
)
from sdm_maxent.settings import RECIPES, Settings

TABLE, INDEX, OTHER_RECORDS = "results.csv", "index.html", "other-records.gpkg"
ZONES = "zones.csv"
OWN_FILES = (TABLE, INDEX, OTHER_RECORDS, PROJECT)
Source = Site | Tables | Scenario | Path  # of a fit, or of a projection


@dataclass(frozen=True, eq=False)
class Planned:
    job: Job
    source: Source
    is_done: bool


class Plan:
    """Each job has a fingerprint of all that it depends on, by which it is known to be done."""

    def __init__(self, study: Study, identity: str | None = None) -> None:
        self.study, self.inputs, self._identity = study, Inputs(study), identity
        self.jobs: list[Planned] = []

    def destination(
        self, folder: Path, owner: str | None, mark: str, layers: LayerFiles | None = None
    ) -> Destination:
        manifest = Manifest(owner, fingerprint(mark, bool(self._identity)), self._identity, layers)
        return Destination(folder, manifest, self.study.settings.overwrite)

    def _source(self, layers: tuple[Any, ...], settings: Settings, region: str) -> Site | Tables:
        return self.inputs.tables or self.inputs.site(layers, settings, region)

    def _fit(
        self,
        command: str,
        species: str,
        variation: Variation,
        settings: Settings,
        region: str,
        folder: Path,
        labels: Mapping[str, Any],
    ) -> Planned:
        inputs, source = self.inputs, self._source(variation.layers, settings, region)
        if isinstance(source, Site):
            files, mark = (
                inputs.files_of(source.layers),
                inputs.fingerprint(source.layers, settings, region),
            )
        else:
            files = variation.layers
            mark = inputs.files_fingerprint((self.study.records, *files), settings, "fit", region)
        mark = fingerprint(
            command,
            species,
            inputs.rows_fingerprint(inputs.rows_of[species], settings),
            settings.has_own_group and inputs.whole_fingerprint(settings),
            mark,
        )
        records = self.study.records if isinstance(self.study.records, Path) else None
        sums, where, owner = inputs.inputs(records, files, settings), None, species
        if isinstance(source, Site) and all(isinstance(each, Path) for each in variation.layers):
            where = LayerFiles.of(
                folder, variation.layers, source.layers, sums, settings.described("fit")
            )
        if command == "compare":
            from sdm_maxent.results.comparison import comparison_owner

            owner = comparison_owner(species)
        destination = self.destination(folder, owner, mark, where)
        job = Job(command, species, settings, destination, sums, inputs.typed, labels)
        return self._planned(replace(job, modelled=tuple(self.species[:2])), source)

    def _planned(self, job: Job, source: Source) -> Planned:
        is_redone = job.destination.overwrite and not self._identity  # a study never needs that
        if not (is_done := not is_redone and job.destination.is_current()):
            is_mapped = job.command != "compare" and isinstance(source, Site | Scenario)
            job.destination.check(["suitability.tif"] * is_mapped)
        return Planned(job, source, is_done)

    @cached_property
    def species(self) -> list[str]:
        return chosen_species(self.inputs.records, self.study.settings)


class SpeciesPlan(Plan):
    """`fit` or `compare`. Each species has a folder, but a lone comparison goes straight in."""

    @asking_once()
    def __init__(self, study: Study, command: str) -> None:
        super().__init__(study)
        settings = study.settings
        source = self._source(study.layers, settings, WHOLE)
        folders = {n: study.out / own for n, own in safe_names(self.species, study.out).items()}
        if command == "compare" and len(folders) == 1:
            folders = dict.fromkeys(folders, study.out)
        variation = Variation(study.layers, {})
        self.jobs = [
            self._fit(command, name, variation, settings, WHOLE, folder, {})
            for name, folder in folders.items()
        ]
        if isinstance(source, Site) and not all(each.is_done for each in self.jobs):
            if settings.survey is not None:
                self.inputs.surveyed(self.species, settings)
            source.check_area(keep_sample=True)


class ProjectionPlan(Plan):
    """`predict`, for which the study's records are the model's file."""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        settings, file = study.settings, study.records
        inputs, model = self.inputs, load_model(file)
        source: Source
        if not any(map(is_pattern, study.layers)) and is_swd([*study.layers]):
            source, files = study.layers[0], study.layers
        else:
            if settings.area is None and model.about_.ground.cells is None:
                _check_no_area_is_lost(model, file)
            (found,) = find_scenarios(
                study.layers, in_time=bool(remembered(model, "time"))
            ).values()
            present = None if settings.present is None else present_source(settings.present, model)
            source = Scenario(found.members, present)
            sources = [*found.members.values(), *([present.sources] if present else [])]
            files = tuple(chain(*map(inputs.files, filter(None, sources))))
        stored = file, training_file(file)  # without the second, the model is the rounded one
        mark = inputs.files_fingerprint((*stored, *files), settings, "predict", WHOLE)
        destination, sums = (
            self.destination(study.out, None, mark),
            inputs.inputs(None, files, settings),
        )
        job = Job("predict", "", settings, destination, sums, inputs.typed, model_file=file)
        self.jobs = [self._planned(job, source)]


def _check_no_area_is_lost(model: Maxent, model_file: Path) -> None:
    """A model file of format 1 holds no study area, and only the summary beside it tells of one."""
    area, km = None, model.about_.settings.get("buffer")
    with suppress(OSError, ValueError, LookupError, TypeError):
        area = json.loads(model_file.with_name("summary.json").read_bytes())["settings"]["area"]
    limits = [option("area", area)] if area not in (None, "all", *model.layers_) else []
    limits += [option("buffer", km)] if km else []
    if limits:
        raise InputError(
            f"{model_file} was fitted with {' and '.join(limits)}, by an older release that did "
            f"not store that outline. Give {option('area')} ('all' for every cell), or fit it "
            f"again."
        )


@dataclass(frozen=True, eq=False)
class Section:
    """One region in one scenario: a row of species, and their richness."""

    region: str
    scenario: str
    layers: Layers  # the present's, on whose grid richness is mapped if the place is the same
    richness: Destination  # its fingerprint still lacks the species
    jobs: list[Planned] = field(default_factory=list)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.region, self.scenario]))

    @property
    def richness_file(self) -> Path:
        return self.richness.folder / "richness.tif"


class StudyPlan(Plan):
    """Each species is fitted in each region, and projected on each scenario."""

    @asking_once()
    def __init__(self, study: Study) -> None:
        super().__init__(study, _identity(study))
        self.notes: dict[str, None] = {}  # on how layers were matched, each once
        self._scenarios: dict[Hashable, tuple[Scenario, list[tuple[Any, ...]]]] = {}
        self.overview = self.destination(study.out, "a study", "")
        self.overview.check(OWN_FILES)
        self._scenario_folders = safe_names([CURRENT, RICHNESS, *study.scenarios])
        self._scenario_folders |= {CURRENT: CURRENT}
        regions = self.inputs.regions
        sites = {name: self.inputs.site(study.layers, study.settings, name) for name in regions}
        self._variations = self._overrides()
        folders = safe_names(regions) if study.regions else {WHOLE: ""}
        self.sections = [
            section
            for region, site in sites.items()
            for section in self._sections(region, site, study.out / folders[region])
        ]
        self.jobs = [each for section in self.sections for each in section.jobs]
        if any(each.job.settings.zones is not None for each in self.jobs):
            self.overview.check([ZONES])
        fits = [each for each in self.jobs if not each.is_done and not each.job.model_file]
        for source, jobs in by_source(fits).items():
            is_bounded = all(job.settings.buffer for job in jobs)
            if isinstance(source, Site) and not (is_bounded or source.layers.area_given):
                source.check_area(keep_sample=2 * len(jobs) >= len(fits))  # at most two are held

    def _overrides(self) -> dict[str, Variation]:
        """By the names that the species have in the records."""
        named: dict[str, Variation] = {}
        names = self.inputs.records[["species"]].drop_duplicates()
        for asked, variation in self.study.overrides.items():
            with concerning(f'[overrides."{asked}"]'):
                (species,) = chosen_species(names, Settings(species=(asked,)))
                if species in named:
                    raise InputError(f"{species} has another section already. Join the two.")
                for region in variation.regions:
                    if not self.study.regions:
                        raise InputError("The study has no [regions] to choose from. Add them.")
                    if region not in self.inputs.regions:
                        raise unknown_name("region", region, self.inputs.regions)
            named[species] = variation
        return named

    def _sections(self, region: str, site: Site, home: Path) -> Iterator[Section]:
        study = self.study
        names = [name for name in self.species if region in self._regions_of(name)]
        mark = self.inputs.fingerprint(site.layers, study.settings, region)

        def section(scenario: str) -> tuple[Section, dict[str, Path]]:
            folder = self._scenario_folders[scenario]
            richness = self.destination(home / RICHNESS / folder, RICHNESS, mark)
            richness.check(["richness.tif"])
            own = safe_names(names, home / folder)
            folders = {name: home / folder / own[name] for name in own}
            return Section(region, scenario, site.layers, richness), folders

        current, folders = section(CURRENT)
        current.jobs.extend(self._species_fit(name, region, folders[name]) for name in names)
        yield current
        for scenario, other in study.scenarios.items():
            with concerning(f"[scenarios.{scenario}]"):
                settings = _for_predict(study.settings).updated(other.changes, "predict")
                _check_without(settings, [site, *(fit.source for fit in current.jobs)])
                projected, folders = section(scenario)
                projected.jobs.extend(
                    self._projection(fit, scenario, folders[fit.job.species])
                    for fit in current.jobs
                )
            yield projected

    def _regions_of(self, species: str) -> tuple[str, ...]:
        variation = self._variations.get(species)
        return variation.regions if variation and variation.regions else tuple(self.inputs.regions)

    def _species_fit(self, species: str, region: str, folder: Path) -> Planned:
        study = self.study
        variation = self._variations.get(species, Variation(study.layers, {}))
        with concerning(f'[overrides."{species}"]' if species in self._variations else None):
            settings = study.settings.updated({**variation.changes, "species": species}, "fit")
            sharing = [species] if "survey" in variation.changes else self.species
            if settings.survey and species not in self.inputs.surveyed(sharing, settings):
                settings = replace(settings, survey=None)
            site = self.inputs.site(variation.layers, settings, region)
        if settings.max_vif and study.scenarios:
            keep = partial(self._layers_to_keep, site.layers, settings)
            settings = replace(settings, keep_layer=self.inputs.once(("keep", site), keep))
        labels = _labels(region, CURRENT, {})
        return self._fit("fit", species, variation, settings, region, folder, labels)

    def _layers_to_keep(self, layers: Layers, settings: Settings) -> tuple[str, ...]:
        """Dropping a collinear layer must not erase the change that a scenario brings."""
        members = []
        for name, other in self.study.scenarios.items():
            own = replace(_for_predict(settings), rename=self._renames(settings, other))
            own = own.updated(other.changes, "predict")
            skipped = *own.without, *own.unchanged, *recipes_of(layers.decisions)
            needed = [each for each in layers.names if each not in skipped]
            for sources in other.found.members.values():
                with concerning(f"[scenarios.{name}]"):
                    offered, _ = offered_bands(self.inputs.bands(sources), own, needed)
                    members.append(matched_bands(needed, offered, replace(own, unchanged=())))
        return layers_to_keep(layers, members, settings)

    def _projection(self, fit: Planned, name: str, folder: Path) -> Planned:
        other, inputs, own = self.study.scenarios[name], self.inputs, fit.job
        inherited = replace(_for_predict(own.settings), rename=self._renames(own.settings, other))
        if inherited.area != "all" or own.settings.buffer:
            inherited = replace(inherited, area=None)  # the model keeps it, with any buffer
        settings, region = inherited.updated(other.changes, "predict"), own.labels["region"]
        key = name, fit.source, repr(settings)
        if key not in self._scenarios:
            self._scenarios[key] = self._scenario(other, fit, settings)
        scenario, sources = self._scenarios[key]
        files = [*map(inputs.files, sources)]
        mark = fingerprint(
            own.destination.manifest.fingerprint,
            [*other.found.members],
            [inputs.files_fingerprint(each, settings, "predict", region) for each in files],
            [inputs.arrays_fingerprint(inputs.bands(each)) for each in sources],
        )
        job = replace(
            own,
            command="predict",
            settings=settings,
            destination=self.destination(folder, own.species, mark),
            inputs=inputs.inputs(None, tuple(chain(*files)), settings),
            labels=_labels(region, name, other.found.fields) | _link_to_fit(own, folder),
            model_file=own.folder / "model.sdm",
        )
        return self._planned(job, scenario)

    def _renames(self, settings: Settings, other: OtherLayers) -> tuple[str, ...]:
        """Those of a fit's renames that concern a layer of the scenario."""
        members = other.found.members.values() if settings.rename else ()
        names = {band.name for sources in members for band in self.inputs.bands(sources)}
        return tuple(f"{old}={new}" for old, new in pairs(settings.rename) if {old, new} & names)

    def _scenario(
        self, other: OtherLayers, fit: Planned, settings: Settings
    ) -> tuple[Scenario, list[tuple[Any, ...]]]:
        """The scenario as it meets a fit's layers, and the sources of its members and present."""
        assert isinstance(fit.source, Site)
        inputs, members = self.inputs, other.found.members
        if settings.present is None:
            variation = self._variations.get(fit.job.species)
            reading = {name: getattr(fit.job.settings, name) for name in (*READING, *RECIPES)}
            present = PresentSource((variation or self.study).layers, reading)
        else:
            present = present_source(settings.present)
        names, decisions = fit.source.layers.names, fit.source.layers.decisions
        without = left_out(settings.without, names, decisions)
        needed = [name for name in names if name not in without]
        today = present_as_named(inputs.bands(present.sources), present, settings)
        for member, sources in members.items():
            with concerning(member and f"The member {member}"):
                offered, _ = offered_bands(inputs.bands(sources), settings, needed, decisions)
                remade = remaking(needed, decisions, offered, settings, today)
                found = matched_bands(remade.needed, offered, remade.settings, today)
            self.notes |= dict.fromkeys([*match_notes(found, remade.settings), *remade.notes])
        is_wanted = not settings.map_only or bool(settings.unchanged)
        compares = True if settings.present else None if is_wanted else False
        region = inputs.regions[fit.job.labels["region"]] if settings.area is not None else None
        return Scenario(members, present, compares, region), [*members.values(), present.sources]


def by_source(jobs: Iterable[Planned]) -> dict[Source, list[Job]]:
    groups: dict[Source, list[Job]] = {}
    for each in jobs:
        groups.setdefault(each.source, []).append(each.job)
    return groups


def _labels(region: str, scenario: str, fields: Mapping[str, str]) -> dict[str, Any]:
    index = "../" * (3 if region else 2) + INDEX
    named = {"scenario_fields": fields} if fields else {}
    return {"region": region, "scenario": scenario, "study_page": index, **named}


def _link_to_fit(fit: Job, folder: Path) -> dict[str, str]:
    page = Path(os.path.relpath(fit.folder, folder), "report.html")
    return {} if fit.settings.map_only else {"fit_page": page.as_posix()}


def _for_predict(settings: Settings) -> Settings:
    """What a scenario inherits. The fit's period and survey are not those of another time."""
    shared = {each.name: getattr(settings, each.name) for each in Settings.of("predict")}
    return replace(Settings(**shared), period=None, survey=None)


def _check_without(settings: Settings, sources: list[Source]) -> None:
    sites = [each.layers for each in sources if isinstance(each, Site)]
    known = {name for layers in sites for name in layers.names}
    known |= {each.source for layers in sites for each in recipes_of(layers.decisions).values()}
    for name in settings.without:
        if name not in known:
            raise unknown_name("layer to go without", name, known)


def _identity(study: Study) -> str:
    """The way from the results to the study file, which holds when both are moved together."""
    if study.file is None:
        return "one given in Python"
    file, out = study.file.resolve(), study.out.resolve()
    return Path(os.path.relpath(file, out) if file.anchor == out.anchor else file).as_posix()
