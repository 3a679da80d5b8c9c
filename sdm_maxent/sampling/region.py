"""A study area, sampled once for all the species in it."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pandas as pd
import rasterio

from sdm_maxent.errors import InputError
from sdm_maxent.layers.area import buffer_area
from sdm_maxent.layers.block_cache import GLANCE_BYTES
from sdm_maxent.layers.reach import measure_reach, measure_series
from sdm_maxent.layers.stack import Layers
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.models.metadata import Fill, Neighbours
from sdm_maxent.notes import Answer, Decision, ask, option
from sdm_maxent.records.fates import Fate, with_points
from sdm_maxent.sampling.background import (
    Background,
    Census,
    choose_background,
    effort_at,
    filled_values_at,
    given_points,
)
from sdm_maxent.sampling.land_sea import (
    MOST_TESTED,
    STRAY_CELLS,
    Coverage,
    is_on_the_shore,
    records_allow,
    side_of_layers,
    side_of_records,
)
from sdm_maxent.sampling.placement import explain_no_records, snap
from sdm_maxent.sampling.predictors import chosen_layers
from sdm_maxent.sampling.records import (
    located,
    missing_layers,
    record_notes,
    rows_by_species,
    sifted,
)
from sdm_maxent.sampling.steps import background_in_time, dated, in_the_years_of, values_in_steps
from sdm_maxent.settings import Settings
from sdm_maxent.threads import one_blas_thread

# A gap this large that holds this few of the records may be sea, or may be unsurveyed land.
DOUBTFUL_AREA, DOUBTFUL_RECORDS = 0.25, 0.05


@dataclass(frozen=True, eq=False)
class Region:
    layers: Layers  # without any that are constant or empty
    census: Census
    background: Background
    records: pd.DataFrame  # of all species, placed on the grid
    values: np.ndarray  # one column for each of those records
    effort: np.ndarray  # likewise
    settings: Settings
    coverage: Coverage | None  # of land and sea, if the complete cells keep to one of them
    as_read: pd.DataFrame  # the records and the layers, to sample again from
    as_opened: Layers
    given: pd.DataFrame | None  # the points of a target group, or the user's own background
    tested: Neighbours | None = None  # made with the sample, so that a study's batches share it

    @classmethod
    def sample(cls, records: pd.DataFrame, layers: Layers, settings: Settings) -> Self:
        """The side of the coast is guessed before the census, so that one pass usually does."""
        layers = layers.decoded_once()
        some = located(records.iloc[:: 1 + len(records) // MOST_TESTED], layers, settings)
        cells = some["cell"].to_numpy()
        guess = None
        if not layers.area_given and (side := side_of_records(layers, cells)):
            guess = Coverage.of(layers, side)
            masked = layers.keeping_to(side, guess.confined())
            layers = masked if records_allow(masked, cells) else layers
        return cls._sample(records, layers, settings, guess)._keeping_to(cells)

    @classmethod
    def _sample(
        cls, as_read: pd.DataFrame, layers: Layers, settings: Settings, coverage: Coverage | None
    ) -> Self:
        records, as_opened = located(as_read, layers, settings), layers
        points, given = given_points(layers, settings), np.empty(0, np.int64)
        if points is not None:
            notes = (f"In the background's file: {note}" for note in record_notes(points))
            given, layers = points["cell"].to_numpy(), reduce(Layers.with_note, notes, layers)
        probes = np.concatenate([records["cell"].to_numpy(), given])
        layers, census = chosen_layers(layers, settings, probes, len(given))
        values, given_values = np.split(census.probed_values, [len(records)], axis=1)

        outside = np.isnan(values).all(axis=0)
        records.loc[outside & (records["fate"] == Fate.USED), "fate"] = Fate.OUTSIDE_AREA.value
        if settings.snap:
            with layers:
                records = snap(records, layers, settings.snap)
                moved = outside & (records["fate"] == Fate.USED).to_numpy()
                values[:, moved] = layers.values_at(records["cell"][moved])
        if layers.series:
            records, points = (
                dated(records, layers),
                None if points is None else dated(points, layers),
            )
            is_placed = ~np.isnan(values).all(axis=0) & (records["step"] > 0).to_numpy()
            steps = np.where(is_placed, records["step"], 0)
            values = values_in_steps(layers, records["cell"].to_numpy(), steps)
        is_inside = (records["fate"] == Fate.USED).to_numpy()
        records["missing_layers"] = missing_layers(np.isnan(values), layers.names)
        records.loc[is_inside & np.isnan(values).all(axis=0), "missing_layers"] = ", ".join(
            layers.names
        )

        background = choose_background(layers, census, given, given_values.astype(float), settings)
        effort = effort_at(layers, records["cell"].to_numpy(), settings)
        records.loc[(effort == 0) & (records["fate"] == Fate.USED), "fate"] = Fate.NO_EFFORT.value
        if not (side := side_of_layers(layers, census)):
            coverage = None
        elif not coverage or coverage.side != side:
            coverage = Coverage.of(layers, side)
        sampled = layers, census, background, records, values, effort
        region = cls(*sampled, settings, coverage, as_read, as_opened, points)
        is_wanted = settings.neighbours and settings.missing == DEFAULT and not settings.buffer
        return replace(region, tested=region.neighbours) if is_wanted else region

    def for_species(self, species: str, settings: Settings) -> Self:
        """On the species' own side of the coast and, with a buffer, near to its records."""
        region = self.on_side_of(species)
        if not settings.buffer:
            return region
        own = region.sifted(species, settings)
        own = own[own["fate"].isin([Fate.USED, Fate.DUPLICATE, Fate.THINNED])]
        if own.empty:
            return region
        layers = region.as_opened.narrowed(buffer_area(with_points(own).geometry, settings.buffer))
        return self._sample(self.as_read, layers, self.settings, self.coverage)

    def at_dates_of(self, used: np.ndarray) -> Self:
        """With a background in the steps of these records, and with the steps that they map."""
        steps, fates = self.records["step"].to_numpy()[used], self.records["fate"].copy()
        background = background_in_time(self.background, self.given, self.layers, steps)
        fates[fates.index.difference(used)] = Fate.NOT_MODELLED.value  # no gap of theirs is filled
        records, layers = self.records.assign(fate=fates), in_the_years_of(self.layers, steps)
        tested = self.tested or vars(self).get("neighbours")
        return replace(self, layers=layers, background=background, records=records, tested=tested)

    def on_side_of(self, species: str) -> Self:
        return self._keeping_to(self.records["cell"].to_numpy()[self.rows_of[species]])

    def side_for(self, cells: np.ndarray) -> str | None:
        """The side of the coast that the complete cells and the records in these cells share."""
        if not (coverage := self.coverage):
            return None
        masked = self.layers.keeping_to(coverage.side, coverage.confined())
        return coverage.side if records_allow(masked, cells) else None

    def _keeping_to(self, cells: np.ndarray) -> Self:
        if self.layers.area_given or (side := self.side_for(cells)) == self.layers.side:
            return self
        if side not in self._on_side:
            confined = self.coverage.confined() if side and self.coverage else ()
            opened = self.as_opened.keeping_to(side, confined)
            if self.census.across_the_coast or (side and {*self.layers.names} - {*confined}):
                region = self._sample(self.as_read, opened, self.settings, self.coverage)
            else:  # the mask leaves nothing out
                layers = self.layers.keeping_to(side, confined)
                region = replace(self, layers=layers, as_opened=opened)
            self._on_side[side] = replace(region, coverage=self.coverage)
        return self._on_side[side]

    @cached_property
    def _on_side(self) -> dict[str | None, Self]:
        return {}

    @property
    def _usable(self) -> np.ndarray:
        return (self.records["fate"] == Fate.USED).to_numpy()

    @cached_property
    def rows_of(self) -> dict[str, np.ndarray]:
        return rows_by_species(self.records)

    def sifted(self, species: str, settings: Settings) -> pd.DataFrame:
        rows: np.ndarray | slice = self.rows_of[species]
        if len(self.rows_of) == 1:  # they are all its own, and may be too many to copy
            rows = slice(None)
        return sifted(self.records.iloc[rows], self.values[:, rows], self.layers, settings)

    @cached_property
    def neighbours(self) -> Neighbours:
        """How far each layer can be estimated, as tested on these rasters."""
        return self.tested or tested_neighbours(self.layers, self.census)

    def values_of_dropped(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        """The values of the layers that were dropped as collinear, read once for all species."""
        dropped = {each["layer"] for each in (self.layers.collinearity or {}).get("dropped", ())}
        if dropped and (key := cells.tobytes()) not in self._dropped:
            with self.layers.beside([b for b in self.as_opened.bands if b.name in dropped]) as rest:
                self._dropped[key] = dict(zip(rest.names, rest.values_at(cells), strict=True))
        return self._dropped[key] if dropped else {}

    @cached_property
    def _dropped(self) -> dict[bytes, dict[str, np.ndarray]]:
        return {}

    def filled(self, fill: Fill) -> Self:
        """With the values' gaps filled from neighbouring cells."""
        if fill not in self._filled:
            size, names = len(self.background.cells), self.layers.names
            rows = [not isinstance(fill, Neighbours) or fill.estimates(name) for name in names]
            gaps = np.hstack([np.isnan(self.background.values), np.isnan(self.values)])[rows]
            wanted = gaps.any(axis=0) & np.append(np.ones(size, bool), self._usable)
            if not wanted.any():
                return self
            cells = np.concatenate([self.background.cells, self.records["cell"]])
            values = np.hstack([self.background.values, self.values], dtype=self.values.dtype)
            cells, measured = cells[wanted], values[:, wanted]
            if self.layers.series:
                steps = np.concatenate([self.background.steps, self.records["step"]])[wanted]
                values[:, wanted] = values_in_steps(self.layers, cells, steps, fill, measured)
            else:
                values[:, wanted] = filled_values_at(self.layers, cells, measured, fill)
            background = replace(self.background, values=values[:, :size].astype(float))
            self._filled[fill] = replace(self, background=background, values=values[:, size:])
        return self._filled[fill]

    @cached_property
    def _filled(self) -> dict[Fill, Self]:
        return {}

    def doubtful_gap(self) -> Decision | None:
        """The question, if there is one, about a gap that the records cannot tell from sea."""
        if self.layers.area_given or (used := self._usable.sum()) < self.settings.min_records:
            return None
        if self.coverage and self.census.across_the_coast and (doubt := self.coverage.question()):
            return doubt
        cells = 1 - self.census.known / self.census.cells
        in_space = (
            self.census.probed_values[:, : len(self.records)] if self.layers.series else self.values
        )
        held = np.isnan(in_space)[:, self._usable].sum(axis=1)  # a cloud is no sea
        doubtful = (cells > DOUBTFUL_AREA) & (held < DOUBTFUL_RECORDS * used)
        why = "Records cannot tell sea from unsurveyed land."
        places = self.records["cell"].to_numpy()[self._usable]
        if self.coverage and not self.layers.side and is_on_the_shore(self.layers, places):
            doubtful |= np.isin(self.layers.names, self.coverage.ending()) & (cells > STRAY_CELLS)
            why = (
                "Records on the shore do not show which side of the coast the species lives on. "
                f"To map just one side, give a polygon or a raster of it as {option('area')}."
            )
        if not doubtful.any():
            return None
        layer = np.where(doubtful, cells, 0).argmax()
        name, count = self.layers.names[layer], held[layer]
        records = f"{count:,} of the {used:,} records" if count else "no record"
        evidence = f"{cells[layer]:.0%} of the area lacks {name} and holds {records}. {why}"
        answers = (
            Answer("the species cannot live there", "area", name),
            Answer("it should all be mapped", "area", "all"),
        )
        others = answers[1:] if 2 * count > used else answers
        return Decision("coast", "the study area", evidence, others=others)

    def require_records(self) -> None:
        if not self._usable.any():
            with self.layers:
                raise InputError(explain_no_records(self.records, self.layers))

    def require_clear_area(self) -> None:
        if doubt := self.doubtful_gap():
            ask(doubt)


def tested_neighbours(layers: Layers, census: Census) -> Neighbours:
    census = census.in_time
    places, sample = np.divmod(census.background, layers.grid.width), census.background_values
    with rasterio.Env(GDAL_CACHEMAX=GLANCE_BYTES), layers, one_blas_thread():
        if layers.series:
            return measure_series(layers, places, census.steps, sample)
        return measure_reach(layers.read, layers.names, layers.categorical, places, sample)
