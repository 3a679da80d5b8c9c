"""The data of the map that a reader can zoom and point at. templates/page.js moves it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_hex
from PIL import Image

from sdm_maxent.layers.grid import Grid
from sdm_maxent.report.figures import drawing
from sdm_maxent.report.figures import maps as legends
from sdm_maxent.report.figures.drawing import data_url
from sdm_maxent.report.figures.maps import Atlas


@dataclass(frozen=True)
class Choice:
    """One raster. The colour of a pixel is its value: `labels` says which."""

    name: str
    source: str
    labels: dict[str, str]
    classes: dict[str, str]  # the colour of each that is seen, unless it is a ramp


@dataclass(frozen=True)
class Explorer:
    """Lines and records are SVG paths, in cells from the top left."""

    views: list[Choice]
    grid: Grid
    shape: float  # height over width
    km_across: float | None
    outlines: dict[str, str]
    records: str
    is_reduced: bool


def explorer(atlas: Atlas, names: Mapping[str, str]) -> Explorer | None:
    """`names` has a button's words for each stem. Those that the atlas lacks are passed over."""
    if atlas.is_withheld:
        return None
    grid, geography = atlas.grid, atlas.geography
    places = _in_cells(atlas.places.T, grid)[:: 1 + atlas.places.shape[1] // drawing.MOST_POINTS]
    return Explorer(
        [_view(atlas, stem, name) for stem, name in names.items() if stem in atlas],
        grid,
        drawing.map_shape(grid),
        geography.km_across() if geography.is_on_earth else None,
        {name: _path(_in_cells(line, grid)) for name, line in geography.outlines.items()},
        "".join(f"M{x:g} {y:g}h0" for x, y in places),
        grid.shape != atlas.cells.shape,
    )


def _view(atlas: Atlas, stem: str, name: str) -> Choice:
    colouring = legends.colouring(atlas[stem])
    image = Image.fromarray(colouring.codes)
    image.putpalette(colouring.palette.tobytes(), "RGBA")
    return Choice(
        name,
        data_url(image, "png"),
        dict(zip(map(to_hex, colouring.colours / 255), colouring.labels, strict=True)),
        {label: to_hex(colour / 255) for label, colour in colouring.classes_seen().items()},
    )


def _in_cells(points: np.ndarray, grid: Grid) -> np.ndarray:
    t = grid.transform
    return ((points - (t.c, t.f)) / (t.a, t.e)).round(1 if max(grid.shape) > 400 else 2)


def _path(line: np.ndarray) -> str:
    is_known = np.isfinite(line).all(axis=1)
    is_start = ~np.append(False, is_known[:-1])
    steps = zip(line[is_known].tolist(), is_start[is_known], strict=True)
    return "".join(f"{'M' if starts else ' '}{x:g} {y:g}" for (x, y), starts in steps)
