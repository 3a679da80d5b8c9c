"""What the colours and hatching of each kind of raster mean, on still and explorable maps alike.

Within a legend no two colours are equally light, so that grey print keeps them apart too.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array

from sdm_maxent.errors import InputError
from sdm_maxent.maps.caution import THIN, UNSAMPLED
from sdm_maxent.maps.differences import NOTABLE
from sdm_maxent.report.figures import drawing
from sdm_maxent.report.figures.atlas import Atlas, Sheet
from sdm_maxent.report.figures.drawing import BLUE, PALE, RED

CLASS_COLOURS = {"binary": (PALE, BLUE), "change": (PALE, RED, "#08306b", drawing.SKY)}
GAPS = {
    "every layer measured": PALE,
    "gaps estimated from nearby cells": "#8ec1e3",
    "1 layer missing": "#d9730d",
    "2 layers missing": "#963a08",
    "3 or more missing": "#451500",
}
NOVELTY = {  # by MESS
    "very novel": "#67001f",
    "slightly novel": "#d6604d",
    "rare, but seen": "#a9cfe5",
    "familiar": "#eaf0f5",
}
MESS_STEPS = (-10, 0, 5)
STEPS = 100  # of a ramp


@dataclass(frozen=True)
class Colouring:
    """A raster as numbered colours. A ramp has a `title` and `limits`; classes have only words."""

    codes: np.ndarray  # from 0; one past the last where there is nothing to show
    colours: np.ndarray  # a row of RGBA bytes for each code but that one
    labels: Sequence[str]
    title: str = ""
    limits: tuple[float, float] | None = None

    @property
    def ground(self) -> str:
        """The colour of what is not mapped. In a ramp of differences, white is 0."""
        return "#c9ced4" if self.limits and self.limits[0] < 0 else "white"

    @property
    def palette(self) -> np.ndarray:
        return np.vstack([self.colours, np.array([255, 255, 255, 0], np.uint8)])

    @property
    def ramp(self) -> ScalarMappable:
        assert self.limits
        half = (self.limits[1] - self.limits[0]) / (len(self.colours) - 1) / 2
        scale = Normalize(self.limits[0] - half, self.limits[1] + half)
        return ScalarMappable(scale, ListedColormap(self.colours / 255))

    def classes_seen(self) -> dict[str, np.ndarray]:
        """The colour of each class that is on the map."""
        seen = np.flatnonzero(np.bincount(self.codes.ravel())[: len(self.colours)]).tolist()
        return {} if self.limits else {self.labels[code]: self.colours[code] for code in seen}


@dataclass(frozen=True)
class Hatching:
    cells: np.ndarray
    label: str
    pattern: str
    colour: str
    ground: str = "white"  # behind it in the legend


def colouring(sheet: Sheet) -> Colouring:
    values, kind = sheet.bands[0], sheet.tags.get("kind")
    match kind:
        case "suitability":
            return ramp(values, "Suitability", drawing.SUITABILITY, 0, 1)
        case "agreement":
            return ramp(100 * values, "Members that call it suitable (%)", "cividis", 0, 100)
        case "uncertainty":
            top = np.ceil(20 * np.nanmax(values, initial=0.05)) / 20
            return ramp(values, "Standard deviation of suitability", "magma_r", 0, top)
        case "difference" if "maximum" in sheet.tags:  # of richness
            most = int(np.nanmax(np.abs(values), initial=1))
            steps = min(2 * most, STEPS)
            return ramp(values, "Change in species", drawing.DIVERGING, -most, most, steps)
        case "difference":
            return ramp(values, "Difference in suitability", drawing.DIVERGING, -0.5, 0.5)
        case "richness":
            return richness(values, int(np.nanmax(values, initial=1)))
        case "binary" | "change":
            return _classes(
                values, [*json.loads(sheet.tags["classes"]).values()], CLASS_COLOURS[kind]
            )
        case "coverage":
            unmeasured, missing = _gaps(sheet)
            codes = np.where(missing > 0, 1 + missing.clip(max=3), np.sign(unmeasured))
            return _classes(codes, [*GAPS], [*GAPS.values()])
        case "novelty":
            codes = np.where(np.isnan(values), np.nan, np.digitize(values, MESS_STEPS))
            return _classes(codes, [*NOVELTY], [*NOVELTY.values()])
        case "caution":
            labels = [*json.loads(sheet.tags["classes"]).values()]
            return _classes(values, labels, (PALE, drawing.ORANGE, "#521a00"))
    raise InputError("That is not a raster that `fit` or `predict` wrote.")


def hatchings(atlas: Atlas, stem: str) -> list[Hatching]:
    """The cells of a map that call for caution, as far as the rasters beside it tell."""
    sheet, found = atlas[stem], []
    if stem == "suitability":
        if "coverage" in atlas:
            unmeasured, _ = _gaps(atlas["coverage"])
            found.append(
                Hatching(unmeasured > 0, "a layer has a gap", "....", "#c3c9cf", "#31688e")
            )
        if "novelty" in atlas:
            found.append(Hatching(atlas["novelty"].bands[0] < 0, "novel conditions", "//////", RED))
        if "caution" in atlas and "binary" in atlas:
            (codes,) = atlas["caution"].bands
            is_thin = (codes == THIN) & (atlas["binary"].bands[0] == 1)
            found.append(Hatching(is_thin, "suitable, on thin evidence", "\\" * 6, "black"))
            found.append(
                Hatching(codes == UNSAMPLED, "conditions never sampled", "-----", drawing.PINK)
            )
    elif sheet.tags["kind"] == "change" and len(sheet.bands) > 1:
        caveat = sheet.bands[1]
        found.append(Hatching(caveat == 1, "lost or gained, novel", "//////", "black"))
        found.append(Hatching(caveat == 2, "gained, out of reach", "....", "black"))
        found.append(Hatching(caveat == 3, "unknown", "xxxxx", drawing.GREY))
    elif sheet.tags["kind"] == "difference":  # in grey, both ends of its ramp are dark
        found.append(
            Hatching(
                sheet.bands[0] < -NOTABLE,
                "fewer" if "maximum" in sheet.tags else f"lower by over {NOTABLE}",
                "//////",
                "#67001f",
            )
        )
    return [each for each in found if each.cells.any()]


def richness(counts: np.ndarray, most: int) -> Colouring:
    return ramp(counts, "Species", drawing.SUITABILITY, 0, most, min(most, STEPS))


def ramp(
    values: np.ndarray, title: str, colours: str, low: float, high: float, steps: int = STEPS
) -> Colouring:
    codes = np.rint((values.clip(low, high) - low) / (high - low) * steps)
    labels = [f"{value:.3g}" for value in np.linspace(low, high, steps + 1)]
    shades = colormaps[colours](np.linspace(0, 1, steps + 1), bytes=True)
    return Colouring(_bytes(codes, steps + 1), shades, labels, title, (low, high))


def _classes(codes: np.ndarray, labels: Sequence[str], colours: Sequence[str]) -> Colouring:
    shades = np.rint(255 * to_rgba_array(list(colours))).astype(np.uint8)
    return Colouring(_bytes(codes, len(colours)), shades, labels)


def _bytes(codes: np.ndarray, nothing: int) -> np.ndarray:
    return np.nan_to_num(codes, nan=nothing).astype(np.uint8)


def _gaps(coverage: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """How many layers each cell has no measurement of, and how many no estimate either."""
    unmeasured = int(coverage.tags["layer_count"]) - coverage.bands[0]
    return unmeasured, unmeasured - np.nansum(coverage.bands[1:], axis=0)
