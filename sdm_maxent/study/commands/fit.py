"""The `fit` command: inputs, training table, model, assessment and result, for each species."""

from pathlib import Path
from typing import Any

from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.maps.derived import MeasuredSuitability, map_facts
from sdm_maxent.maps.writing import CoverageMap, Map, Totals
from sdm_maxent.models.lambdas import write_lambdas
from sdm_maxent.progress import track
from sdm_maxent.records.fates import write_records
from sdm_maxent.records.formats import TEXTS
from sdm_maxent.records.swd import is_swd
from sdm_maxent.sampling.records import record_counts
from sdm_maxent.sampling.swd import Tables
from sdm_maxent.sampling.training import Rasters, RasterTraining, Source, Training
from sdm_maxent.settings import Settings
from sdm_maxent.study.results.folders import check_free
from sdm_maxent.study.results.jobs import Results, run_jobs
from sdm_maxent.study.results.notes import fit_notes, lookalike_notes, map_notes
from sdm_maxent.study.results.provenance import (
    Inputs,
    checksums_meanwhile,
    closing,
    input_files,
    seen_from,
)
from sdm_maxent.study.results.resuming import fingerprint_of, left_by_a_stopped_run
from sdm_maxent.study.results.species import account_for_the_rest, species_folders
from sdm_maxent.summaries import FitSummary, InStudy


def fit_species(occurrences: Path, sources: Any, out: Path, settings: Settings) -> Results[str]:
    """Fit and map each species. One that fails is reported and the rest go on."""
    source: Source
    if is_swd(sources) and occurrences.suffix.lower() in TEXTS:
        source = Tables(occurrences, sources[0], settings)
    else:
        source = Rasters(occurrences, sources, settings)
    folders = species_folders(source.species, out)
    inputs = checksums_meanwhile(input_files(occurrences, source.layer_files, settings))
    done = {} if settings.overwrite else left_by_a_stopped_run(folders, settings, inputs)
    to_do = [name for name in source.species if name not in done]
    for name in to_do:
        check_free(folders[name], settings.overwrite, name)
    records = source.placed()
    results = run_jobs(
        track(to_do, "Fitting", len(to_do)),
        lambda name: SpeciesFit(
            source.training(name), folders[name], lambda: seen_from(folders[name], inputs())
        ),
        settings.overwrite,
    )
    if done:
        results.summaries = dict(sorted((done | results.summaries).items()))
        results.notes.append(f"{len(done):,} species were done already, by an earlier run.")
    results.notes += lookalike_notes(source.species)
    account_for_the_rest(records, results, out, settings.overwrite)
    return results


class SpeciesFit:
    """The job that makes one species' folder."""

    def __init__(self, training: Training, folder: Path, inputs: Inputs) -> None:
        self.training, self.folder, self.inputs = training, folder, inputs
        self.owner: str | None = training.species
        self.in_study: InStudy = {}
        self.layers = training.region.layers if isinstance(training, RasterTraining) else None
        self.habitat = None
        if self.layers and not training.settings.map_only:
            from sdm_maxent.study.results.habitat import Habitat

            self.habitat = Habitat(self.layers.grid, training.settings)
        self.model = training.fit()
        self.threshold = self.model.about_.threshold or threshold(self.model)
        self.assessment = None
        if not training.settings.map_only:
            from sdm_maxent.study.results.assessment import Assessment  # with matplotlib and jinja2

            self.assessment = Assessment(training, self.model)

    def maps(self, draft: Path) -> list[Map]:
        maps = [
            MeasuredSuitability(draft / "suitability.tif", self.model, threshold=self.threshold),
            CoverageMap.of(draft / "coverage.tif", self.model),
        ]
        if self.assessment and self.habitat:
            maps += self.assessment.maps(draft, self.threshold)
            importance = self.assessment.tables["importance"]
            maps.append(self.habitat.caution(draft, self.model, self.threshold, importance))
        return maps

    def finish(self, draft: Path, totals: dict[str, Totals]) -> FitSummary:
        training, model = self.training, self.model
        records = training.fates(model)
        if self.assessment:
            records["held_out_in"] = self.assessment.record_folds()
        write_records(records, draft / "records.gpkg")
        model.save(draft / "model.sdm")
        if training.settings.lambdas:
            write_lambdas(model, draft / "model.lambdas")
        summary: FitSummary = {
            "species": training.species,
            "folder": self.folder.name,
            **self.in_study,
            "records": record_counts(records),
            "threshold": self.threshold,
            "threshold_rule": model.about_.threshold_rule,
            **map_facts(totals, self.layers),
            "background": training.background_facts,
            "layers": training.layer_facts,
            "collinearity": training.collinearity,
            "model": {
                "features": model.features,
                "regularization": model.regularization,
                "entropy": model.scale_.entropy,
                "coefficients": model.coefficients_,
                "gap_terms": {", ".join(names): term for names, term in model.gap_terms_.items()},
                "parts": model.parts_,
                "tuning": model.about_.tuning,
            },
            "scores": {"regularized_gain": model.gain_},
            "notes": fit_notes(training, model),
            **closing(training.settings_of(model), "fit", self.inputs()),
            "fingerprint": fingerprint_of(training.settings, self.inputs()),
        }
        if self.habitat and isinstance(training, RasterTraining):
            cells = training.cells[-len(training.used) :]
            summary.update(self.habitat.write(draft, self.threshold, cells))
        summary["notes"] += map_notes(summary)
        if self.assessment:
            self.assessment.finish(draft, totals, summary)
        return summary
