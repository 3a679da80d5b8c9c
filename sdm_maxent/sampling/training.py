"""One species' records and background, ready to fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.folds import MAX_FOLDS
from sdm_maxent.evaluation.novelty import any_unvisited, unvisited_spans
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.layers.area import cells_of
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.metadata import About, FoldPlan, Ground, Landmarks, Neighbours
from sdm_maxent.models.sample import Sample
from sdm_maxent.notes import OpenQuestions, ask, asking_once, option
from sdm_maxent.records.coordinates import to_text
from sdm_maxent.records.fates import Fate
from sdm_maxent.sampling.land_sea import coast_decisions, coast_note
from sdm_maxent.sampling.placement import (
    check_axes,
    explain_no_records,
    settle_crs,
    snap_suggestion,
)
from sdm_maxent.sampling.predictors import read_layers
from sdm_maxent.sampling.records import (
    chosen_species,
    one_species,
    read_records,
    record_counts,
    record_notes,
    require_group,
)
from sdm_maxent.sampling.region import Region
from sdm_maxent.sampling.steps import for_the_records, weights_in_time, years_of
from sdm_maxent.settings import OWN_GROUP, Settings
from sdm_maxent.summaries import LayerFacts
from sdm_maxent.threads import using_threads


class TooFewRecords(InputError):
    def __init__(self, message: str, records: pd.DataFrame | None = None) -> None:
        super().__init__(message)
        self.records = records


@dataclass(frozen=True, eq=False)
class Training:
    """From rasters, the sample's points are the background, then the presences by their cells."""

    species: str
    settings: Settings
    records: pd.DataFrame  # the species' rows of all the records, under the same index
    used: np.ndarray  # that index for each presence, in the sample's order
    measured: Sample  # with no gap filled
    background: dict[str, Any]  # for the summary, as is the next
    collinearity: dict[str, Any]
    region: Region | None = None  # SWD tables have none

    @classmethod
    def on(cls, region: Region, species: str, settings: Settings) -> Self:
        region = region.for_species(species, settings)
        region.require_clear_area()
        records = region.sifted(species, settings)
        order = [name for name in ("cell", "step") if name in records]
        used = records[records["fate"] == Fate.USED].sort_values(order).index.to_numpy()
        require_enough(species, records, used, settings, region.layers)
        region = region.at_dates_of(used) if region.layers.series else region
        drawn = region.background
        background = {"cells": drawn.group or len(drawn.cells), "description": drawn.description}
        measured, collinearity = _table(region, used), region.layers.collinearity or {}
        return cls(species, settings, records, used, measured, background, collinearity, region)

    @property
    def cells(self) -> np.ndarray:
        """Of the sample's points."""
        assert self.region
        return _cells(self.region, self.used)

    def sample(self, missing: str) -> Sample:
        """The training table as this gap method takes it."""
        fill = self._neighbours(missing) or self._fill_radius(missing)
        return (
            _table(self.region.filled(fill), self.used) if self.region and fill else self.measured
        )

    @property
    def gappy(self) -> np.ndarray:
        return np.isnan(self.measured.values).any(axis=0)

    def fit(self, missing: str | None = None) -> Maxent:
        settings, missing = self.settings, missing or self.settings.missing
        sample = self.sample(missing)
        model = Maxent(
            missing,
            settings.features or "auto",
            settings.regularization or 1.0,
            np.array(sample.names)[sample.categorical].tolist(),
            settings.clamp,
            settings.seed,
            settings.averaging,
        ).fit_sample(sample)
        model.about_ = self._about(missing)
        if settings.tune:
            from sdm_maxent.evaluation.validation import tune

            # What the user set is kept, even where it equals the default.
            model = tune(
                model,
                [settings.features] if settings.features else settings.tune_features,
                [settings.regularization]
                if settings.regularization
                else settings.tune_regularization,
                by=settings.tune_by,
            )
        model.about_ = replace(model.about_, threshold=threshold(model))
        return model

    def described(self, model: Maxent) -> tuple[Maxent, pd.DataFrame]:
        """The model with all that its summary says of its data, and the records' last fates."""
        records, settings = self.fates(model), self.settings.described("fit")
        facts = {
            "records": record_counts(records),
            "background": self.background,
            "layers": self._layer_facts(model),
            "collinearity": self.collinearity,
            "notes": [*fit_notes(self, model)],
            "settings": settings
            | {"features": model.features, "regularization": model.regularization},
            "unsampled_share": unsampled_share(self, model),
        }
        model.about_ = replace(model.about_, facts=facts, gappy=self.gappy)
        return model, records

    def fates(self, model: Maxent) -> pd.DataFrame:
        """The species' records once the model is fitted.

        Each used one has its `suitability`, and its `point`: its place among the presences.
        """
        suitability = model.predict_values(self.sample(model.missing).presences)
        records = self.records.assign(suitability=np.nan, point=-1)
        records.loc[self.used, "suitability"] = suitability
        records.loc[self.used, "point"] = np.arange(len(self.used))
        records.loc[self.used[np.isnan(suitability)], "fate"] = Fate.INCOMPLETE.value
        return records.drop(columns=["cell", "step"], errors="ignore")

    def _layer_facts(self, model: Maxent) -> dict[str, LayerFacts]:
        sample = self.measured
        gaps = np.isnan(sample.presences).sum(axis=1).tolist()
        facts: dict[str, LayerFacts] = {
            name: {"type": "categorical" if classes else "continuous", "missing_records": count}
            for name, classes, count in zip(sample.names, sample.categorical, gaps, strict=True)
        }
        if self.region:
            census, neighbours = self.region.census.in_time, model.about_.neighbours
            for (name, layer), known in zip(facts.items(), census.known.tolist(), strict=True):
                layer["missing_cells"] = census.cells - known
                layer.update(neighbours.facts(name) if neighbours else {})
            for band in self.region.layers.bands:
                if band.recipe:
                    facts[band.name]["made"] = band.recipe.evidence
        return facts

    @property
    def fold_labels(self) -> list[str] | None:
        """The user's own fold for each presence."""
        if (name := self.settings.fold_column) is None:
            return None
        # A column whose name the records already use was read under another.
        labels = self.records.get(f"{name}_in_file", self.records.get(name))[self.used]
        source = self.records.attrs.get("source", "The records")
        if labels.isna().any():
            row = self.records["row"][labels.index[labels.isna()]].min()
            raise InputError(f"{source}: row {row} has nothing under {name}. Give it a fold.")
        if not 2 <= labels.nunique() <= MAX_FOLDS:
            raise InputError(
                f"{source}: {name} puts the records of {self.species} in {labels.nunique():,} "
                f"folds, and cross-validation takes 2 to {MAX_FOLDS}. Check "
                f"{option('fold_column')}."
            )
        return [to_text(label) or "" for label in labels]

    def _about(self, missing: str) -> About:
        settings = self.settings
        about = About(
            self.species,
            folds=FoldPlan(settings.folds, settings.fold_count, self.fold_labels),
            threshold_rule=settings.threshold or About.threshold_rule,
        )
        if not self.region:
            return about
        layers = self.region.layers
        recorded = ("background", "thin", "snap", "max_uncertainty", "buffer")
        return replace(
            about,
            settings={name: getattr(self.settings, name) for name in recorded},
            fill_radius=self._fill_radius(missing),
            neighbours=self._neighbours(missing),
            area_layer=layers.area_layer,
            decisions=[*layers.decisions, *coast_decisions(layers)],
            landmarks=landmarks(self.region),
            ground=ground_of(
                self.region,
                self.cells[-len(self.used) :],
                self.measured,
                bool(self.settings.buffer),
            ),
        )

    def _neighbours(self, missing: str) -> Neighbours | None:
        is_wanted = self.settings.neighbours and missing == DEFAULT
        return self.region.neighbours if self.region and is_wanted else None

    def _fill_radius(self, missing: str) -> int:
        return self.settings.fill_radius if missing == "spatial" else 0


def require_enough(
    species: str, records: pd.DataFrame, used: np.ndarray, settings: Settings, layers: Layers | None
) -> None:
    if (count := len(used)) >= settings.min_records:
        return
    why = ""
    if layers and count < len(records):
        with layers:
            why = explain_no_records(records, layers)
    raise TooFewRecords(
        f"{species} has {count} usable record{'s' * (count != 1)}, and a model needs at least "
        f"{settings.min_records}. {why}".strip(),
        records,
    )


def _cells(region: Region, used: np.ndarray) -> np.ndarray:
    return np.concatenate([region.background.cells, region.records["cell"].to_numpy()[used]])


def _table(region: Region, used: np.ndarray) -> Sample:
    layers, background, cells = region.layers, region.background, _cells(region, used)
    sample = Sample(
        layers.names,
        np.isin(layers.names, layers.categorical),
        np.ascontiguousarray(np.hstack([background.values, region.values[:, used]])),
        np.arange(len(cells)) >= len(background.cells),
        layers.grid.cell_areas(cells) if background.by_area else np.ones(len(cells)),
        np.concatenate([background.effort, region.effort[used]]),
        np.array(layers.grid.lonlat(cells)),
    )
    in_group = np.arange(len(cells)) < background.group
    sample = sample.with_target_group(in_group) if background.group else sample
    if not layers.series:
        return sample
    steps = np.append(background.steps, region.records["step"].to_numpy()[used])
    area = weights_in_time(sample.area, steps, sample.presence, sample.mixed_in)
    return replace(sample, area=area, steps=steps, years=years_of(steps))


LANDMARKS = 200
NO_EFFORT = 1e-6  # of the highest


def landmarks(region: Region) -> Landmarks:
    grid, census = region.layers.grid, region.census
    chosen = slice(None, None, -(-len(census.background) // LANDMARKS))
    x, y = grid.centres(cells := census.background[chosen])
    values = dict(zip(region.layers.names, census.background_values[:, chosen], strict=True))
    values |= region.values_of_dropped(cells)
    rows = {n: np.where(np.isnan(row), np.array(None), row).tolist() for n, row in values.items()}
    crs = grid.crs.to_wkt() if grid.crs else None
    return Landmarks(crs, x.tolist(), y.tolist(), rows)


def ground_of(region: Region, records: np.ndarray, sample: Sample, buffered: bool) -> Ground:
    """`records` are the cells of the sample's presences."""
    background, census = region.background, region.census
    unvisited = {}
    searched = sample.visited & (sample.effort >= NO_EFFORT * sample.effort.max()) | sample.presence
    if not (background.by_area and searched.all()):
        visited = sample.values[:, searched]
        unvisited = unvisited_spans(sample.names, visited, census.in_time.background_values)
    layers = region.layers
    return Ground(
        cells_of(layers.whole_grid),
        complete=census.complete == census.cells,
        area=None if buffered else layers.outline,
        buffered=buffered,
        buffer=layers.outline if buffered else None,
        side=layers.side or region.side_for(records),
        kept_to_side=bool(layers.side),
        unused=[name for name in region.as_opened.names if name not in layers.names],
        redundant=[each["layer"] for each in (layers.collinearity or {}).get("dropped", ())],
        class_names={
            name: {str(code): label for code, label in labels.items()}
            for name, labels in layers.class_names.items()
        },
        unvisited=unvisited,
    )


def open_together(
    read: Callable[[], pd.DataFrame], open_: Callable[[], Layers], settings: Settings
) -> tuple[pd.DataFrame, Layers]:
    """Records and layers that are known to fit together. Their questions come in one message."""
    with asking_once():
        try:
            records = read()
        except OpenQuestions as error:
            for question in error.questions:
                ask(question)
            open_()
            raise
        require_group(records, settings)
        with settle_crs(open_(), records) as layers:
            check_axes(records, layers)
            if records["species"].isna().all():
                raise InputError(explain_no_records(records, layers))
        return records, for_the_records(layers, records, settings)


def sampled_region(occurrences: Any, sources: Any, settings: Settings) -> Region:
    """The study area of some records and layers, as users give them."""
    records, layers = open_together(
        partial(read_records, occurrences, settings),
        partial(read_layers, sources, settings),
        settings,
    )
    chosen_species(records, settings)
    return Region.sample(records, layers, settings.with_own_group(occurrences))


def training_for(occurrences: Any, sources: Any, settings: Settings) -> Training:
    """Of the one species that the records hold or that the settings name."""
    with using_threads(settings.threads), asking_once():
        region = sampled_region(occurrences, sources, settings)
        return Training.on(region, one_species(region.records, settings), settings)


NOTICEABLE_GAP_TERM = 0.05
HARDLY_SUITABLE = 0.01
LEAST_WITHIN_STEPS = 0.05  # the share of a series' variance
GROUP_SPECIES, GROUP_ROWS = 3, 150  # the least that make a target group


def fit_notes(training: Training, model: Maxent) -> Iterator[str]:
    """What a user should be told about the data and the fit, beyond the counts."""
    if region := training.region:
        yield from region.layers.notes
        yield from coast_note(region.layers.side, region.census.across_the_coast)
    yield from record_notes(training.records)
    yield from _on_the_model(training, model)
    if region:
        yield from _on_records(training, region)


def unsampled_share(training: Training, model: Maxent) -> float:
    """How much of the study area has conditions that a given background never reached."""
    if not training.region:
        return 0.0
    cells = training.region.census.in_time.background_values
    return float(any_unvisited(model.about_.ground.unvisited, model.layers_, cells).mean())


def _on_the_model(training: Training, model: Maxent) -> Iterator[str]:
    if not model.coefficients_:
        yield "No layer sets the records apart from the background, so the map is flat."
    if unseen := unsampled_share(training, model):
        layers = ", ".join(model.about_.ground.unvisited)
        yield (
            f"{unseen:.0%} of the study area has values of {layers} that the background never "
            "reached, so suitability there is unknown and the map is a guess. Give more background "
            f"points, or narrow {option('area')} to where they are."
        )
    if (sample := model.sample_) and sample.steps.size:
        low = np.mean(model.predict_values(sample.presences) < HARDLY_SUITABLE)
        if low > 1 / 4:
            yield (
                f"{low:.0%} of the records have a suitability under {HARDLY_SUITABLE} at their own "
                "date. The model learns within each step, and carries that too far from one step "
                "to another. Compare places within a map, and do not trust the areas through time."
            )
    for names, effect in model.gap_terms_.items():
        if abs(effect) >= NOTICEABLE_GAP_TERM:
            more, rated = ("more", "higher") if effect > 0 else ("fewer", "lower")
            yield (
                f"The gap in {', '.join(names)} holds {more} records than the other layers "
                f"explain, so its cells are rated {np.exp(abs(effect)):.3g} times {rated}."
            )


def _on_records(training: Training, region: Region) -> Iterator[str]:
    settings = training.settings
    held = (~np.isnan(region.values[:, training.used])).sum(axis=1)
    if unknown := [name for name, n in zip(region.layers.names, held, strict=True) if n < 2]:
        yield f"Fewer than two records have {', '.join(unknown)}: too few to learn a response from."
    yield from _on_series(training.measured, region.layers)
    cell_metres = 1000 * np.sqrt(region.layers.grid.cell_areas(training.cells[-1:])[0])
    if region.layers.grid.has_unit and 0 < settings.thin < cell_metres / 10:
        yield (
            f"{option('thin')} is in metres, and a cell is {cell_metres:,.0f} across, so it does "
            "little."
        )
    species, rows = training.records.attrs.get("totals", (1, 0))
    others = rows - len(training.used)
    is_corrected = settings.changed("bias", "target_group", "background_points")
    if not is_corrected and species >= GROUP_SPECIES and others >= max(GROUP_ROWS, rows / 2):
        yield (
            f"The file holds {species:,} species. If they were collected in the same way, "
            f"{option('target_group', OWN_GROUP)} corrects for where people looked."
        )
    if not settings.snap:
        with region.layers:
            suggestion = snap_suggestion(training.records, region.layers)
        if suggestion:
            count, metres = suggestion
            yield (
                f"{option('snap', metres)} would rescue {count:,} of the records that lie just off "
                "the study area."
            )


def _on_series(sample: Sample, layers: Layers) -> Iterator[str]:
    """Records are compared with the background of their own step, and with no other."""
    for name in layers.series:
        row = pd.Series(sample.values[sample.names.index(name)])
        within = (row - row.groupby(sample.steps).transform("mean")).var()
        if within < LEAST_WITHIN_STEPS * row.var():
            yield (
                f"{name} changes from step to step, but hardly from place to place. That cannot be "
                "told from a change in the effort of recording, so it has little say in the model."
            )
