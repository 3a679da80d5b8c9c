"""The result of `inspect`: what the gaps cost and what they go with, before any fit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from sdm_maxent.evaluation.layer_statistics import correlations, gap_contrasts, little_test
from sdm_maxent.layers.timeline import describe
from sdm_maxent.maps.series import MeasuredMap
from sdm_maxent.maps.writing import CoverageMap, Map
from sdm_maxent.records.fates import Fate
from sdm_maxent.report.text.gaps import COLLINEAR, advise
from sdm_maxent.results.folders import Destination
from sdm_maxent.results.manifest import Manifest, input_files, provenance
from sdm_maxent.results.result import MapTotals, Pass, Result, map_property
from sdm_maxent.sampling.gaps import GapSurvey, survey_gaps
from sdm_maxent.sampling.land_sea import coast_note
from sdm_maxent.sampling.placement import explain_no_records
from sdm_maxent.sampling.predictors import vif_suggestion
from sdm_maxent.sampling.records import chosen_species, record_notes
from sdm_maxent.sampling.region import Region
from sdm_maxent.sampling.training import sampled_region
from sdm_maxent.settings import Settings
from sdm_maxent.summaries import InspectionSummary, Summary
from sdm_maxent.threads import one_blas_thread, using_threads

if TYPE_CHECKING:
    from sdm_maxent.report.figures.atlas import Atlas
    from sdm_maxent.report.figures.drawing import FigureFiles

PATTERNS_LISTED = 8
_OWNER = "sdm-maxent inspect"  # so that it replaces no other command's result


class Inspection(Result, dict[str, Any]):
    """What the gaps cost. It is also a dict of the summary, which ends in `["advice"]`."""

    main_map = "coverage"
    coverage = map_property("coverage", "How many layers each cell has measured.")

    def __init__(self, occurrences: Any, sources: Any, settings: Settings) -> None:
        self._region = region = sampled_region(occurrences, sources, settings)
        files = input_files(occurrences, region.as_opened.files, settings)
        super().__init__(region.layers, settings, files)
        findings, self._used = _inspect(region, settings)
        self.update(self.typed(findings))  # it takes no map, and so no checksums either
        vars(self)["summary"] = self

    def rounds(self, folder: PurePath) -> Iterator[list[Pass]]:
        layers = self._region.layers
        fill = self._region.neighbours if self.settings.neighbours else 0
        maps: list[Map] = [CoverageMap(folder / "coverage.tif", len(layers.names), fill)]
        yield [(layers, maps + [MeasuredMap(folder / "measured.tif")] * bool(layers.series))]

    def summarise(self, folder: PurePath, totals: MapTotals) -> Summary:
        self["inputs"] = self.typed(self.inputs)
        return self

    def manifest(self, folder: Path) -> Manifest:
        return Manifest(_OWNER)

    def atlas(self, folder: PurePath) -> "Atlas":
        from sdm_maxent.report.figures.atlas import Atlas

        cells = np.unique(self._region.records["cell"][self._used])
        records = self._region.layers.grid.centres(cells)
        return Atlas(folder / "coverage.tif", records, self["settings"])

    def page(self, atlas: "Atlas", files: "FigureFiles | None", summary: InspectionSummary) -> str:
        from sdm_maxent.report.pages.reports import inspect_page

        return inspect_page(atlas, files, summary)


def inspect_gaps(
    occurrences: Any, sources: Any, out: Path | None, settings: Settings
) -> Inspection:
    if out:
        Destination(out, Manifest(_OWNER), settings.overwrite).check()
    with using_threads(settings.threads):
        inspection = Inspection(occurrences, sources, settings)
    if out:
        inspection.save(out, settings.overwrite)
    return inspection


def _inspect(region: Region, settings: Settings) -> tuple[InspectionSummary, np.ndarray]:
    """The findings, and the rows of the usable records."""
    names = chosen_species(region.records, settings)
    fates, species = region.records["fate"].copy(), {}
    for name in names:
        own = region.sifted(name, settings)
        fates.update(own["fate"])
        species[name] = _count(own["fate"], region)
    if settings.species:
        fates = fates.iloc[np.concatenate([region.rows_of[name] for name in names])]
    used = fates.index[fates == Fate.USED].to_numpy()

    census, survey = region.census.in_time, survey_gaps(region.layers, region.census)
    summary: InspectionSummary = {  # type: ignore[typeddict-item]  # mypy cannot see into **
        "cells": {
            "study_area": census.cells,
            "partial": census.cells - census.complete,
            "sampled": len(census.background),
        },
        "records": _count(fates, region) | {"fates": fates.value_counts().to_dict()},
        "by_species": species,
        **_costs(region, survey, np.isnan(region.values[:, used])),
        **_associations(region),
        "sketch": _sketch(survey.sketch),
        "notes": [
            *record_notes(region.records),
            *region.layers.notes,
            *coast_note(region.layers.side, census.across_the_coast),
        ],
        "advice": [],
        **provenance(settings.described("inspect"), settings.seed, {}),
    }
    if region.layers.series:
        summary["time"] = {"mapped": describe(region.layers.steps)}
    with region.layers:
        problem = None if used.size else explain_no_records(region.records, region.layers)
    doubt = str(region.doubtful_gap() or "")
    summary["advice"] = [
        *filter(None, [problem, doubt, vif_suggestion(region.layers, census, settings)]),
        *advise(summary),
    ]
    return summary, used


def _count(fates: Any, region: Region) -> Any:
    values = region.values[:, fates.index[fates == Fate.USED]]
    partial = int(np.isnan(values).any(axis=0).sum())
    return {"read": len(fates), "used": values.shape[1], "partial": partial}


def _costs(region: Region, survey: GapSurvey, record_gaps: np.ndarray) -> Any:
    """The cells and records that each layer and each common pattern takes, counted exactly."""
    names, census = region.layers.names, region.census.in_time
    alone = record_gaps[:, record_gaps.sum(axis=0) == 1]
    in_pattern = Counter(map(np.ndarray.tobytes, record_gaps.T))
    gappy = np.flatnonzero(survey.patterns.any(axis=1))
    return {
        "layers": {
            name: {
                "type": "categorical" if name in region.layers.categorical else "continuous",
                "missing_cells": int(census.cells - census.known[layer]),
                "missing_records": int(record_gaps[layer].sum()),
                "cells_missing_only_this": int(survey.alone[layer]),
                "records_missing_only_this": int(alone[layer].sum()),
                **(region.neighbours.facts(name) if region.settings.neighbours else {}),
            }
            for layer, name in enumerate(names)
        },
        "patterns": {
            "distinct": len(gappy),
            "all_counted": survey.has_every_pattern,
            "commonest": [
                {
                    "missing": [names[layer] for layer in np.flatnonzero(survey.patterns[row])],
                    "cells": int(survey.cells[row]),
                    "records": in_pattern[survey.patterns[row].tobytes()],
                }
                for row in gappy[:PATTERNS_LISTED]
            ],
        },
    }


def _associations(region: Region) -> Any:
    """How the gaps and the layers go with each other, in the sampled cells."""
    names, values = region.layers.names, region.census.in_time.background_values
    continuous = ~np.isin(names, region.layers.categorical)
    with one_blas_thread():
        little = little_test(values, continuous)
        contrasts = np.nan_to_num(gap_contrasts(values)) * continuous
        r = np.triu(np.nan_to_num(correlations(values)) * np.outer(continuous, continuous), 1)
    strongest = [
        {"gap": names[gap], "layer": names[other], "difference": float(contrasts[gap, other])}
        for gap, other in enumerate(np.abs(contrasts).argmax(axis=1))
        if contrasts[gap, other]
    ]
    pairs = sorted(np.argwhere(np.abs(r) >= COLLINEAR), key=lambda pair: -abs(r[*pair]))
    return {
        "little_test": asdict(little) if little else None,
        "contrasts": strongest,
        "collinear": [{"layers": [names[a], names[b]], "r": float(r[a, b])} for a, b in pairs],
    }


def _sketch(shares: np.ndarray) -> list[str]:
    """The gaps in ASCII, which every console and pipe can take."""
    marks = np.select([shares > 0.5, shares > 0, shares == 0], ["#", "+", "."], " ")
    return "\n".join("".join(row).rstrip() for row in marks).strip("\n").split("\n")
