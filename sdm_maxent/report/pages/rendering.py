"""Self-contained HTML pages, and the map to explore in them. Templates escape everything."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.colors import to_hex
from PIL import Image

from sdm_maxent import __version__
from sdm_maxent.layers.grid import Grid
from sdm_maxent.report.figures import drawing
from sdm_maxent.report.figures import maps as legends
from sdm_maxent.report.figures.atlas import Atlas, Sheet
from sdm_maxent.report.figures.drawing import data_url
from sdm_maxent.report.text import headlines
from sdm_maxent.report.text.findings import area, number, percent, signed_percent, size
from sdm_maxent.summaries import Summary
from sdm_maxent.threads import in_order


def render(template: str, **context: Any) -> str:
    """One of the templates as a page. It needs a `title`."""
    return _environment().get_template(template).render(context)


def page_title(summary: Summary) -> str:
    names = (summary.get(key) for key in ("species", "region", "scenario"))
    return ", ".join(filter(None, names)) or "Projection"


def in_table(key: str, table: Summary) -> Any:
    return table[key]


def file_name(path: str) -> str:
    """A report is passed on, and the folders on its author's computer are nobody's business."""
    return Path(path).name


def without_folders(setting: Any) -> str:
    if isinstance(setting, list):
        return ", ".join(map(without_folders, setting))
    return file_name(setting) if Path(str(setting)).is_absolute() else str(setting)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sdm_maxent.report.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # Not trim_blocks, which would join the words on the two sides of a line's last tag.
        lstrip_blocks=True,
    )
    filters = (area, size, number, percent, signed_percent, in_table, file_name, without_folders)
    environment.filters |= {each.__name__: each for each in filters}
    script = files("sdm_maxent.report.pages").joinpath("templates/page.js").read_text("utf-8")
    # The page's policy lets this one script run, and no other.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"version": __version__, "script": script, "script_digest": digest}
    environment.globals["headlines"] = headlines
    return environment


MOST_VALUES = 8_000_000  # in all views together, which keeps a page under 5 MB
HIDDEN = np.array([226, 222, 212, 255], np.uint8)


@dataclass(frozen=True)
class Choice:
    """One raster, as a PNG of one byte a cell. `labels` says what each byte stands for."""

    name: str
    source: str
    labels: list[str]
    ramp: dict[str, str]  # the label of each of its colours, if it is one
    classes: dict[str, str]  # the colour of each that is seen


@dataclass(frozen=True)
class Explorer:
    """Lines and records are SVG paths, in cells from the top left."""

    views: list[Choice]
    grid: Grid
    step: int  # it has one of every so many cells along a row, and one of every so many rows
    shape: float  # height over width
    km_across: float | None
    outlines: dict[str, str]
    records: str


def explorer(atlas: Atlas, names: Mapping[str, str]) -> Explorer | None:
    """`names` has a button's words for each stem. Those that the atlas lacks are passed over.

    Every value is that of a real cell, since a mean of several would be no place's value.
    """
    if not (names := {stem: name for stem, name in names.items() if stem in atlas}):
        return None
    geography, (height, width) = atlas.geography, atlas.cells.shape
    step = min(int(np.ceil(np.sqrt(len(names) * height * width / MOST_VALUES))), height, width)
    shown = atlas.every(step)
    grid, thinning = shown.grid, 1 + atlas.places.shape[1] // drawing.MOST_POINTS
    if atlas.is_exact:
        records = "".join(f"M{x:g} {y:g}h0" for x, y in _in_cells(atlas.places.T, grid)[::thinning])
    else:
        records = "".join(f"{_path(each)}z" for each in _in_cells(atlas.squares[::thinning], grid))
    return Explorer(
        [*in_order(lambda stem: _view(shown[stem], names[stem]), names)],
        grid,
        step,
        drawing.map_shape(grid),
        geography.km_across() if geography.is_on_earth else None,
        {name: _path(_in_cells(line, grid)) for name, line in geography.outlines.items()},
        records,
    )


def _view(sheet: Sheet, name: str) -> Choice:
    colouring = legends.colouring(sheet)
    codes, classes = colouring.codes, colouring.classes_seen()
    if sheet.hidden is not None:
        codes, classes = codes + sheet.hidden.view(np.uint8), classes | {"hidden": HIDDEN}
    image = Image.fromarray(codes)
    # With fewer than 256 colours, Pillow would pack several cells into a byte.
    image.putpalette(np.resize([*colouring.palette, HIDDEN], (256, 4)).tobytes(), "RGBA")
    ramp = zip(colouring.colours, colouring.labels, strict=True) if colouring.limits else ()
    return Choice(
        name,
        data_url(image, "png", compress_level=4),
        [*colouring.labels, "not mapped", "hidden"],
        {to_hex(colour / 255): label for colour, label in ramp},
        {label: to_hex(colour / 255) for label, colour in classes.items()},
    )


def _in_cells(points: np.ndarray, grid: Grid) -> np.ndarray:
    t = grid.transform
    return ((points - (t.c, t.f)) / (t.a, t.e)).round(1 if max(grid.shape) > 400 else 2)


def _path(line: np.ndarray) -> str:
    is_known = np.isfinite(line).all(axis=1)
    is_start = ~np.append(False, is_known[:-1])
    steps = zip(line[is_known].tolist(), is_start[is_known], strict=True)
    return "".join(f"{'M' if starts else ' '}{x:g} {y:g}" for (x, y), starts in steps)
