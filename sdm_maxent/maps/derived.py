"""The maps that follow from suitability: suitable area, what it rests on, and differences."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from sdm_maxent.evaluation.novelty import Reference, any_unvisited
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Tile
from sdm_maxent.maps.geotiff import RasterFormat, read_map
from sdm_maxent.maps.writing import (
    Map,
    SuitabilityMap,
    Totals,
    in_some_steps,
    mean_of_some_steps,
    once,
)
from sdm_maxent.models.protocols import Scorer
from sdm_maxent.summaries import MapFacts

if TYPE_CHECKING:
    from sdm_maxent.evaluation.method_comparison import ShiftedFill

NO_CLASS = 255
EVIDENCE = "measured", "estimated", "missing"
SHARES_OF_STEPS = "measured.tif"
# Among novelty's totals, whose other keys are the names of layers.
UNKNOWN, SUITABLE_NOVEL, SUITABLE_UNKNOWN = " unknown", " suitable", " suitable unknown"


@dataclass(frozen=True, eq=False)
class WithoutExtrapolation:
    """A model that gives novel cells no value, so that every map and area leaves them out."""

    model: Scorer
    reference: Reference

    def predict_values(self, values: np.ndarray, output: str = "cloglog") -> np.ndarray:
        is_novel = mess_of(self.model, self.reference, values)[0] < 0
        return np.where(is_novel, np.nan, self.model.predict_values(values, output))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # pickle asks before there is a model
            raise AttributeError(name)
        return getattr(self.model, name)


def as_mapped(model: Scorer, extrapolation: bool) -> Scorer:
    return (
        model if extrapolation else cast(Scorer, WithoutExtrapolation(model, Reference.of(model)))
    )


def mess_of(model: Scorer, reference: Reference, values: np.ndarray) -> np.ndarray:
    return reference.mess([values[model.layers_.index(name)] for name in reference.names])


@dataclass(frozen=True)
class MeasuredSuitability(SuitabilityMap):
    """Suitability, with the areas that are mapped and suitable among its totals."""

    threshold: float | None = None

    @property
    def format(self) -> RasterFormat:
        form = super().format
        known = {} if self.threshold is None else {"threshold": str(self.threshold)}
        # The entropy tells this model's map from that of another with the same settings.
        return replace(
            form, tags=form.tags | known | {"entropy": f"{self.model.scale_.entropy:.9g}"}
        )

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        areas = {"mapped_km2": area_of(tile, values == values)}
        if self.threshold is not None:
            areas["suitable_km2"] = area_of(tile, values >= self.threshold)
        return super().totals(tile, values) | areas


@dataclass(frozen=True)
class MainMap(MeasuredSuitability):
    """A result's suitability.tif. Its totals split the suitable area by its evidence."""

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        totals = super().totals(tile, values) | {"study_area_km2": float(tile.areas.sum())}
        if self.threshold is None:
            return totals
        if tile.layers.series:
            shares = read_map(self.path.with_name(SHARES_OF_STEPS), tile.window)
            measured, known = np.nan_to_num(shares[:, tile.positions])
        else:
            measured = known = tile.coverage == len(tile.layers.names)
            if tile.has_gaps:
                known = ~np.isnan(tile.values_for(self.model).sum(axis=0))
        return totals | evidence_areas(tile, values >= self.threshold, measured, known)


def evidence_areas(
    tile: Tile, suitable: np.ndarray, measured: np.ndarray, known: np.ndarray
) -> Totals:
    """From whether each cell has every layer measured, and whether measured or estimated.

    Of series these are shares of the steps, so a cell counts in part under each heading.
    """
    return by_evidence([area_of(tile, suitable * each) for each in (measured, known, True)])


def by_evidence(sums: Sequence[float]) -> Totals:
    """From an area that is measured, that is measured or estimated, and the whole."""
    return dict(zip(EVIDENCE, np.diff(sums, prepend=0).clip(0).tolist(), strict=True))


@dataclass(frozen=True)
class BinaryMap(Map):
    """Its totals are the km2 that each of the other `rules` would call suitable."""

    model: Scorer
    threshold: float
    rules: dict[str, float]

    @property
    def format(self) -> RasterFormat:
        classes, tags = {0: "unsuitable", 1: "suitable"}, {"threshold": str(self.threshold)}
        return RasterFormat("binary", ("suitable",), "uint8", NO_CLASS, classes, tags)

    def values(self, tile: Tile) -> np.ndarray:
        cloglog = tile.suitability(self.model)
        return np.where(cloglog == cloglog, cloglog >= self.threshold, np.uint8(NO_CLASS))

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        cloglog = tile.suitability(self.model)
        return {rule: area_of(tile, cloglog >= value) for rule, value in self.rules.items()}


@dataclass(frozen=True)
class UncertaintyMap(Map):
    models: Sequence[Scorer]  # two or more
    across: str
    main: Scorer  # where its map has a hole, so has this one

    @property
    def format(self) -> RasterFormat:
        tags = {"across": self.across, "models": str(len(self.models))}
        return RasterFormat("uncertainty", ("standard deviation of suitability",), tags=tags)

    def values(self, tile: Tile) -> np.ndarray:
        holes = np.isnan(tile.suitability(self.main))
        return np.where(holes, np.nan, mean_of_some_steps(tile, self._spread))

    def _spread(self, tile: Tile) -> np.ndarray:
        values = tile.values_for(self.models[0])
        mean, squares = np.zeros((2, values.shape[1]))
        for count, model in enumerate(self.models, 1):  # Welford's update: one map at a time
            step = model.predict_values(values) - mean
            mean += step / count
            squares += step**2 * (1 - 1 / count)
        return np.sqrt(squares / (len(self.models) - 1))


@dataclass(frozen=True)
class NoveltyMap(Map):
    """Of the values that the model is given, estimates among them. Its totals are km2."""

    model: Scorer
    reference: Reference
    threshold: float | None

    @property
    def format(self) -> RasterFormat:
        classes = dict(enumerate(("nothing novel", *self.reference.names)))
        return RasterFormat("novelty", ("MESS", "limiting layer"), classes=classes)

    def values(self, tile: Tile) -> np.ndarray:
        return most_novel(each.copy() for each in once(tile, id(self), self._in_steps))

    def _in_steps(self, tile: Tile) -> list[np.ndarray]:
        def mess(step: Tile) -> np.ndarray:
            return mess_of(self.model, self.reference, step.values_for(self.model))

        return [*in_some_steps(tile, mess)]

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        """Of series, a suitable cell is novel for the share of the steps in which it is."""
        suitable = tile.suitability(self.model) >= (self.threshold or np.inf)
        totals = novel_areas(tile, values, self.format.classes, True, suitable)
        if tile.layers.series:
            often = np.mean([each[0] < 0 for each in once(tile, id(self), self._in_steps)], axis=0)
            are_scored = not isinstance(self.model, WithoutExtrapolation)
            totals[SUITABLE_NOVEL] = area_of(tile, suitable * often) * are_scored
        return totals


def most_novel(maps: Iterable[np.ndarray]) -> np.ndarray:
    """Of the bands of several novelty maps. A mean is a guess wherever one of its parts is."""
    least = next(others := iter(maps))
    for own in others:
        np.copyto(least, own, where=np.isnan(least[0]) | (own[0] < least[0]))
    return least


def novel_areas(
    tile: Tile, mess: np.ndarray, names: dict[int, str], inside: Any, suitable: np.ndarray
) -> Totals:
    """From a novelty map's bands and its classes, for the cells `inside` the study area."""
    novel, unknown = mess[0] < 0, np.isnan(mess[0]) & inside
    areas = np.bincount(mess[1, novel].astype(int), tile.areas[novel])
    return {names[code]: float(areas[code]) for code in areas.nonzero()[0].tolist()} | {
        UNKNOWN: area_of(tile, unknown),
        SUITABLE_NOVEL: area_of(tile, suitable & novel),
        SUITABLE_UNKNOWN: area_of(tile, suitable & unknown),
    }


def area_of(tile: Tile, cells: np.ndarray) -> float:
    """The km2 of the tile's cells in a mask, or of a share of each."""
    return float(np.einsum("i,i", tile.areas, cells))


def map_facts(totals: dict[str, Totals], layers: Layers | None) -> MapFacts:
    """From the totals of a result's rasters, by their stems."""
    if layers is None:
        return {}
    own, coverage = totals["suitability"], totals["coverage"]
    cells = {name: int(own[name]) for name in ("mapped", "partial")}
    facts: MapFacts = {
        "cells": cells
        | {"study_area": int(coverage["cells"]), "estimated": int(coverage["estimated"])},
        "area_unit": "km2" if layers.grid.has_unit else "cells",
        "study_area_km2": own["study_area_km2"],
        "mapped_km2": own["mapped_km2"],
        "unmapped_km2": rest_of(own["study_area_km2"], own["mapped_km2"]),
        "suitable_km2": (suitable := own.get("suitable_km2")),
    }
    if suitable is not None:
        facts["suitable_by_evidence_km2"] = {kind: own[kind] for kind in EVIDENCE}
    if across := int(coverage.get("across the coast", 0)):
        facts["coast"] = {"side": layers.side, "cells_left_out": across}
    for name, area in totals.get("caution", {}).items():
        facts[name] = area  # type: ignore[literal-required]
    if "novelty" in totals:
        by_layer = dict(totals["novelty"])
        facts["novelty_unknown_km2"] = by_layer.pop(UNKNOWN)
        novel, unknown = by_layer.pop(SUITABLE_NOVEL), by_layer.pop(SUITABLE_UNKNOWN)
        facts["novel_km2"] = sum(by_layer.values())
        facts["novel_km2_by_layer"] = dict(sorted(by_layer.items(), key=lambda entry: -entry[1]))
        if suitable is not None:
            facts["suitable_familiar_km2"] = rest_of(suitable, novel + unknown)
            facts["suitable_novel_km2"], facts["suitable_novelty_unknown_km2"] = novel, unknown
    return facts


def rest_of(whole: float, part: float) -> float:
    """Exactly 0 where the two differ only by rounding."""
    return whole - part if whole - part > 1e-9 * whole else 0.0


THIN, UNSAMPLED = 1, 2
CLASSES = {0: "none", THIN: "thin evidence", UNSAMPLED: "unsampled conditions"}


@dataclass(frozen=True)
class CautionMap(Map):
    """Evidence is thin where the layers that a cell lacks carry over half of the importance."""

    model: Scorer
    threshold: float
    importance: dict[str, float]

    @classmethod
    def of(cls, folder: PurePath, model: Scorer, threshold: float, importance: Any) -> Self:
        """From the table of permutation importance, if the model can give one."""
        shares = {} if importance is None else dict(importance[["layer", "importance"]].to_numpy())
        return cls(folder / "caution.tif", model, threshold, shares)

    @property
    def format(self) -> RasterFormat:
        return RasterFormat("caution", ("caution",), "uint8", NO_CLASS, CLASSES)

    def values(self, tile: Tile) -> np.ndarray:
        codes = np.sort([*in_some_steps(tile, self._codes)], axis=0)
        codes = codes[len(codes) // 2]  # of series, that of at least half the steps
        codes[np.isnan(tile.suitability(self.model))] = NO_CLASS
        return codes

    def _codes(self, tile: Tile) -> np.ndarray:
        model, values = self.model, tile.values_for(self.model)
        lacking = np.zeros(values.shape[1], np.float32)
        for name, row in zip(model.layers_, values, strict=True):
            if (gaps := np.isnan(row)).any():
                lacking[gaps] += self.importance.get(name, 0)
        codes = (lacking > sum(self.importance.values()) / 2).astype(np.uint8) * np.uint8(THIN)
        codes[any_unvisited(model.about_.ground.unvisited, model.layers_, values)] = UNSAMPLED
        return codes

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        return caution_areas(tile, values, tile.suitability(self.model) >= self.threshold)


def caution_areas(tile: Tile, codes: np.ndarray, suitable: np.ndarray) -> Totals:
    return {
        "thin_evidence_km2": area_of(tile, suitable & (codes == THIN)),
        "unsampled_km2": area_of(tile, suitable & (codes == UNSAMPLED)),
        "unsampled_mapped_km2": area_of(tile, codes == UNSAMPLED),
    }


NOTABLE = 0.1  # a difference of suitability
GROUPS = "complete", "gappy", "habitat", "gappy_habitat"


@dataclass(frozen=True)
class _DifferenceMap(Map):
    base: Scorer
    threshold: float  # habitat is what either map puts at or above this
    meaning: str

    @property
    def format(self) -> RasterFormat:
        return RasterFormat("difference", (self.meaning,), tags={"output": "cloglog"})

    @abstractmethod
    def suitability(self, tile: Tile) -> np.ndarray: ...

    def values(self, tile: Tile) -> np.ndarray:
        return self.suitability(tile) - tile.suitability(self.base)

    def totals(self, tile: Tile, values: np.ndarray) -> Totals:
        gappy, size = tile.coverage < len(tile.layers.names), np.abs(values)
        totals: Totals = {}
        habitat = tile.suitability(self.base) + np.maximum(values, 0) >= self.threshold
        for group, members in zip(GROUPS, (~gappy, gappy, habitat, gappy & habitat), strict=True):
            known = size[members & (size == size)]
            totals[f"{group}_cells"] = len(known)
            totals[f"{group}_sum"] = float(known.sum(dtype=float))
            totals[f"{group}_notable"] = int(np.count_nonzero(known > NOTABLE))
        return totals


@dataclass(frozen=True)
class MethodDifference(_DifferenceMap):
    model: Scorer

    def suitability(self, tile: Tile) -> np.ndarray:
        return tile.suitability(self.model)


@dataclass(frozen=True)
class ShiftDifference(_DifferenceMap):
    shifted: "ShiftedFill"

    def suitability(self, tile: Tile) -> np.ndarray:
        return self.shifted.predict_values(tile.values_for(self.base)).astype(np.float32)

    def values(self, tile: Tile) -> np.ndarray:
        return mean_of_some_steps(tile, super().values)


def difference_sizes(totals: Totals) -> dict[str, dict[str, float]]:
    """For each group of cells: the mean size of a difference, and the notable share."""
    return {
        group: {
            "mean": totals[f"{group}_sum"] / cells,
            "share_notable": totals[f"{group}_notable"] / cells,
        }
        for group in GROUPS
        if (cells := totals[f"{group}_cells"])
    }
