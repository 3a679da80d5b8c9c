"""The `fit` command: a model, its maps and its records' fates, in one folder a species."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.geo.derived_maps import MeasuredSuitability, split_totals
from sdm_maxent.geo.fates import Fate
from sdm_maxent.geo.maps import CoverageMap, Map, Totals
from sdm_maxent.geo.placement import explain_no_records, write_records
from sdm_maxent.models.lambdas import write_lambdas
from sdm_maxent.progress import track
from sdm_maxent.report.qgis import write_styles
from sdm_maxent.study.folders import check_free, safe_names
from sdm_maxent.study.inputs import checksums_meanwhile, chosen_species, input_files, open_inputs
from sdm_maxent.study.jobs import run_jobs
from sdm_maxent.study.notes import fit_notes, lookalike_notes
from sdm_maxent.study.region import Region
from sdm_maxent.study.settings import Settings
from sdm_maxent.study.summaries import Summary, versions
from sdm_maxent.study.training import TooFewRecords, Training

SPECIES_A_PASS = 16  # enough to make reading cheap; few enough to bound memory and open files


class SpeciesFit:
    """The job that makes one species' folder."""

    def __init__(self, training: Training, folder: Path, inputs: Mapping[str, str]) -> None:
        self.training, self.folder, self.inputs = training, folder, inputs
        self.owner: str | None = training.species
        self.model = training.fit()
        self.assessment = None
        if not training.settings.map_only:
            from sdm_maxent.study.assessment import Assessment  # with matplotlib and jinja2

            self.assessment = Assessment(training, self.model)

    def maps(self, draft: Path) -> list[Map]:
        return [
            MeasuredSuitability(
                draft / "suitability.tif", self.model, threshold=self.model.about_["threshold"]
            ),
            CoverageMap(draft / "coverage.tif", len(self.model.layers_)),
            *(self.assessment.maps(draft) if self.assessment else ()),
        ]

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        records = self.training.fates(self.model)
        if self.assessment:
            records["held_out_in"] = self.assessment.record_folds()
        write_records(records, draft / "records.gpkg")
        self.model.save(draft / "model.sdm")
        if self.training.settings.lambdas:
            write_lambdas(self.model, draft / "model.lambdas")
        summary = self._summary(records, totals)
        return self.assessment.finish(draft, totals, summary) if self.assessment else summary

    def _summary(self, records: gpd.GeoDataFrame, totals: dict[str, Totals]) -> Summary:
        training, model, region = self.training, self.model, self.training.region
        census, gaps = region.census, np.isnan(region.values[:, training.used])
        cells, areas = split_totals(totals["suitability"])
        return {
            "species": training.species,
            "folder": self.folder.name,
            "records": record_counts(records),
            "cells": cells | {"study_area": census.cells},
            "threshold": model.about_["threshold"],
            "threshold_rule": model.about_["threshold_rule"],
            **areas,
            "background": {
                "cells": len(region.background.cells),
                "description": region.background.description,
            },
            "layers": {
                name: {
                    "type": "categorical" if name in region.layers.categorical else "continuous",
                    "missing_cells": census.cells - census.known[layer],
                    "missing_records": gaps[layer].sum(),
                }
                for layer, name in enumerate(region.layers.names)
            },
            "model": {
                "features": model.features,
                "regularization": model.regularization,
                "entropy": model.scale_.entropy,
                "coefficients": model.coefficients_,
                "gap_terms": {", ".join(names): term for names, term in model.gap_terms_.items()},
                "tuning": model.about_.get("tuning"),
            },
            "scores": {"regularized_gain": model.gain_},
            "notes": fit_notes(training, model),
            "settings": training.settings.described("fit"),
            "seed": training.settings.seed,
            "inputs": dict(self.inputs),
            "versions": versions(),
        }


@dataclass
class FitResults:
    summaries: list[Summary] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # why, for each species that failed
    notes: list[str] = field(default_factory=list)

    def fail(self, species: str, error: InputError) -> None:
        why = str(error)
        self.failures[species] = why if species in why else f"{species}: {why}"


def species_folders(names: list[str], out: Path, overwrite: bool) -> dict[str, Path]:
    """Each species' folder, refused before any work if it is taken."""
    folders = {name: out / folder for name, folder in safe_names(names, out).items()}
    for name, folder in folders.items():
        check_free(folder, overwrite, name)
    return folders


def record_counts(records: gpd.GeoDataFrame) -> Summary:
    used = records["fate"] == Fate.USED
    return {
        "read": len(records),
        "used": used.sum(),
        "partial": (used & (records["missing_layers"] != "")).sum(),
        "fates": records["fate"].value_counts().to_dict(),
    }


def fit_species(occurrences: Any, sources: Any, out: Path, settings: Settings) -> FitResults:
    """Fit and map each species. One that fails is reported and the rest go on."""
    records, layers = open_inputs(occurrences, sources, settings)
    names = chosen_species(records, settings)
    folders = species_folders(names, out, settings.overwrite)
    if settings.survey is not None:
        from sdm_maxent.study.survey import Survey

        Survey(settings, layers, names).require_any(names)
    region = Region.sample(records, layers, settings)
    if not (region.records["fate"] == Fate.USED).any():
        with region.layers:
            raise InputError(explain_no_records(region.records, region.layers))
    if not settings.buffer:
        region.require_clear_area()

    results, fates = FitResults(notes=lookalike_notes(names)), region.records["fate"].copy()

    def fitted(inputs: Mapping[str, str]) -> Iterator[SpeciesFit]:
        for name in track(names, "Fitting", len(names)):
            try:
                yield SpeciesFit(Training.of(region, name, settings), folders[name], inputs)
            except InputError as error:
                results.fail(name, error)
                if isinstance(error, TooFewRecords) and error.records is not None:
                    fates.update(error.records["fate"])

    with checksums_meanwhile(input_files(occurrences, layers, settings)) as inputs:
        for batch in _sharing_a_pass(fitted(inputs)):
            mapped = batch[0].training.region.layers
            results.summaries += run_jobs(batch, mapped, settings.overwrite)
    records = region.records.drop(columns="cell").assign(fate=fates)
    account_for_the_rest(records, results, out, settings.overwrite)
    return results


def _sharing_a_pass(jobs: Iterator[SpeciesFit]) -> Iterator[list[SpeciesFit]]:
    batch: list[SpeciesFit] = []
    for job in jobs:
        if batch and job.training.region is not batch[0].training.region:
            yield batch
            batch = []
        batch.append(job)
        if len(batch) == SPECIES_A_PASS:
            yield batch
            batch = []
    if batch:
        yield batch


def account_for_the_rest(
    records: gpd.GeoDataFrame, results: FitResults, out: Path, overwrite: bool
) -> None:
    """Write or count the rows that no species' folder holds. With no folder at all, give up."""
    if not results.summaries:
        why, *others = results.failures.values()
        lead = f"None of the {len(others) + 1} species could be fitted. " if others else ""
        raise InputError(lead + why)
    names = records["species"]
    if names.nunique() == 1:
        return
    done = names.isin([summary["species"] for summary in results.summaries])
    rest = records[names.isna() | names.isin([*results.failures])]
    if unasked := len(records) - done.sum() - len(rest):
        results.notes.append(f"Rows of species that --species left out: {unasked:,}.")
    if len(rest):
        paths = (out / f"other-records{f'-{n}' if n > 1 else ''}.gpkg" for n in count(1))
        path = next(path for path in paths if overwrite or not path.exists())
        fates = rest["fate"].replace(Fate.USED.value, Fate.NOT_MODELLED.value)
        write_records(rest.assign(fate=fates), path)
        write_styles(path)
        results.notes.append(f"{path} has the rows of no species or of failed ones: {len(rest):,}.")
