"""The result of a fit: its maps, its scores, and what drives it."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from sdm_maxent import evaluation
from sdm_maxent.evaluation.novelty import Reference
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.derived import CautionMap, MainMap, NoveltyMap, as_mapped, map_facts
from sdm_maxent.maps.series import TimeMaps
from sdm_maxent.maps.writing import CoverageMap, Map
from sdm_maxent.models.lambdas import write_lambdas
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.protocols import training_sample
from sdm_maxent.records.fates import Fate, coordinates_of, with_points, write_records
from sdm_maxent.results.manifest import LayerFiles, Manifest, input_files, provenance
from sdm_maxent.results.result import MapTotals, Pass, Result, map_property, tables_in, time_facts
from sdm_maxent.settings import Settings, Stage
from sdm_maxent.summaries import FitSummary, survey_scores

if TYPE_CHECKING:
    import geopandas as gpd

    from sdm_maxent.report.figures.atlas import Atlas
    from sdm_maxent.report.figures.drawing import FigureFiles


class FitResult(Result):
    """All that the `fit` command makes of one species. `sdm.assess` returns it.

    Attributes
    ----------
    threshold : the suitability from which a cell counts as suitable
    """

    suitability = map_property("suitability", "Cloglog suitability, from 0 to 1.")
    binary = map_property("binary", "1 where suitability reaches the threshold, and 0 elsewhere.")
    coverage = map_property("coverage", "How many layers each cell has measured.")
    novelty = map_property("novelty", "MESS, which is below 0 where conditions are novel.")
    frequency = map_property("frequency", "Of series: the share of the steps that are suitable.")
    uncertainty = map_property("uncertainty", "The standard deviation over the folds' models.")

    def __init__(
        self,
        model: Maxent,
        records: pd.DataFrame,
        layers: Layers | None,
        settings: Settings,
        species: list[str],
    ) -> None:
        """Both `model` and `records` are as `Training.described` gives them.

        `species` are all that the run models, since a survey that names none is about a lone one.
        """
        files = input_files(records.attrs.get("source"), layers.files if layers else (), settings)
        super().__init__(layers, settings, files)
        self._model, self._records, self._facts = model, records, model.about_.facts or {}
        self.threshold = model.about_.threshold or threshold(model)
        self._mapped = as_mapped(model, settings.extrapolation)
        self._habitat, self._assessment, self._survey = None, None, None
        if layers and not settings.map_only:
            from sdm_maxent.results.habitat import Habitat  # with scipy

            self._habitat = Habitat(layers.grid, settings)
        if not settings.map_only:
            from sdm_maxent.results.assessment import Assessment, SurveyTest

            if layers and settings.survey is not None:
                self._survey = SurveyTest(self._mapped, layers, settings, species)
            self._assessment = Assessment(model, settings)
            self._tables = self._assessment.tables
            self._model = copy(model)
            self._model.about_ = replace(model.about_, verdict=self._assessment.verdict)

    @property
    def model(self) -> Maxent:
        """The fitted model, with the verdict that its projections repeat."""
        return self._made and self._model if self._survey else self._model

    @property
    def scores(self) -> pd.Series:
        """Cross-validated scores, those on the training data, and any on a survey."""
        return pd.Series(self.summary["scores"] if self._survey else self._scores, dtype=float)

    @property
    def _scores(self) -> dict[str, float]:
        """Those that need no map."""
        own = self._assessment.scores if self._assessment else {}
        return own | {"regularized_gain": self._model.gain_}

    @property
    def importance(self) -> pd.DataFrame:
        """Each layer's permutation importance, the largest first."""
        if self._assessment:
            return self._assessment.tables["importance"]
        return evaluation.permutation_importance(self._model)

    @cached_property
    def records(self) -> "gpd.GeoDataFrame":
        """Every row of the species, with its fate."""
        return with_points(self._fates)

    @property
    def zones(self) -> pd.DataFrame | None:
        """The habitat in each of the `zones`, if there are any."""
        return self.tables.get("zones")

    def __repr__(self) -> str:
        verdict = self.model.about_.verdict
        grade = f", {verdict['grade']}" if verdict else ""
        used = self._facts["records"]["used"]
        return f"<FitResult of {self._model.about_.species}: {used:,} records{grade}>"

    def rounds(self, folder: PurePath) -> Iterator[list[Pass]]:
        if not self.layers:
            return
        model, cut = self._mapped, self.threshold
        maps: list[Map] = [
            MainMap(folder / "suitability.tif", model, threshold=cut),
            CoverageMap.of(folder / "coverage.tif", model),
        ]
        if self._assessment or not self.settings.extrapolation:
            maps.append(NoveltyMap(folder / "novelty.tif", model, Reference.of(model), cut))
        if self._assessment:
            maps += self._assessment.maps(folder, model, cut)
            maps.append(CautionMap.of(folder, model, cut, self.importance))
        yield [(self.layers, [*maps, TimeMaps(folder, model, cut, self.settings.every)])]

    def summarise(self, folder: PurePath, totals: MapTotals) -> FitSummary:
        model, facts = self._model, self._facts
        later = Settings.named(stage=Stage.ASSESSING)
        own = {n: value for n, value in self.settings.described("fit").items() if n in later}
        summary: FitSummary = {
            "species": model.about_.species or "",
            "folder": "",
            "records": facts["records"],
            "threshold": self.threshold,
            "threshold_rule": model.about_.threshold_rule,
            **map_facts(totals, self.layers),
            "background": facts["background"],
            "layers": facts["layers"],
            "collinearity": facts["collinearity"],
            "model": {
                "features": model.features,
                "regularization": model.regularization,
                "entropy": model.scale_.entropy,
                "coefficients": model.coefficients_,
                "gap_terms": {", ".join(names): term for names, term in model.gap_terms_.items()},
                "averaged": model.averaged_,
                "parts": model.parts_,
                "tuning": model.about_.tuning,
            },
            "scores": self._scores,
            "notes": [*facts["notes"]],
            **provenance(facts["settings"] | own, model.seed, self.inputs),
        }
        if self.layers and self.layers.series:
            sample = training_sample(model)
            steps = sample.steps[sample.presence].tolist()
            in_time, tables = time_facts(self.layers, self.settings.every, totals, steps)
            summary.update(cast(Any, in_time))
            self._tables |= tables
        if self._habitat and self.layers:
            cells = self.layers.grid.cells_at(*coordinates_of(self._records[self._is_point]))
            self._habitat.add_to(summary, folder, cells)
        if self._assessment:
            self._assessment.add_to(summary, totals)
        if self._survey:
            self._survey.add_to(summary, folder, cells)
            summary["scores"] |= survey_scores(summary)
            model.about_ = replace(model.about_, verdict=summary["verdict"])
        self._tables |= tables_in(summary)
        return summary

    def write_files(self, folder: Path) -> None:
        write_records(self._fates, folder / "records.gpkg")
        model = copy(self._model)
        decisions = [  # a recipe names its file
            replace(
                each, taken=each.taken and replace(each.taken, value=self.typed(each.taken.value))
            )
            for each in model.about_.decisions
        ]
        model.about_ = replace(model.about_, facts=self.typed(self._facts), decisions=decisions)
        model.save(folder / "model.sdm")
        if self.settings.lambdas:
            write_lambdas(model, folder / "model.lambdas")

    def manifest(self, folder: Path) -> Manifest:
        layers = None
        if self.layers and all(band.file for band in self.layers.bands):
            sources = sorted({band.file for band in self.layers.bands if band.file})
            layers = LayerFiles.of(
                folder, sources, self.layers, self.inputs, self._facts["settings"]
            )
        return Manifest(self._model.about_.species, layers=layers)

    def atlas(self, folder: PurePath) -> "Atlas":
        from sdm_maxent.report.figures.atlas import Atlas

        used = self._records[self._records["fate"] == Fate.USED]
        shown = self._facts["settings"] | {"exact_records": self.settings.exact_records}
        return Atlas(folder / "suitability.tif", coordinates_of(used), shown)

    def page(self, atlas: "Atlas", files: "FigureFiles | None", summary: FitSummary) -> str:
        from sdm_maxent.report.pages.reports import fit_page

        assert self._assessment and self.layers
        parts = self._tables, self._assessment.held_out, self.layers, self._fates
        return fit_page(atlas, files, summary, self._model, *parts)

    @property
    def _is_point(self) -> pd.Series:
        return self._records["point"] >= 0

    @property
    def _fates(self) -> pd.DataFrame:
        records = self._records.drop(columns="point")
        if self._assessment:
            folds, points = self._assessment.folds, self._records["point"][self._is_point]
            names = np.array(folds.names)[folds.fold[folds.presence]]
            records["held_out_in"] = pd.Series(names[points], points.index)
        return records
