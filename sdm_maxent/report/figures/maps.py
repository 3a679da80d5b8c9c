"""Maps for print. They are laid out by arithmetic, at a fraction of a layout engine's cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib.path
import numpy as np
import pyogrio
import rasterio
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.ticker import MaxNLocator

from sdm_maxent.errors import InputError
from sdm_maxent.rasters.grid import Grid
from sdm_maxent.records.fates import Fate
from sdm_maxent.report import privacy
from sdm_maxent.report.figures import drawing, legends
from sdm_maxent.report.figures.atlas import Atlas
from sdm_maxent.report.figures.drawing import COLUMN, PAGE, WIDE_COLUMN
from sdm_maxent.report.figures.legends import Colouring, Hatching
from sdm_maxent.vectors import gdal_path

# In inches.
LEFT, EDGE, BETWEEN = 0.6, 0.2, 0.1
TITLE, TICKS, COLOUR_BAR, LEGEND_ROW = 0.2, 0.24, 0.46, 0.155
TALLEST = 7.2  # of all the panels together
LETTER = 0.055  # the width of one in a legend
HATCHED_SIDE = 300  # cells; a finer outline would only make the PDF large


@dataclass(frozen=True)
class Panel:
    colouring: Colouring
    title: str = ""
    hatchings: Sequence[Hatching] = field(default_factory=list)
    has_records: bool = False


def map_figure(
    path: str | PathLike[str],
    points: Any = None,
    width: float | None = None,
    exact_records: bool = False,
) -> Figure:
    """Any raster that `fit` or `predict` wrote, as its report shows it. `width` is in inches.

    `points` are (x, y) in its CRS: by default, on the map of suitability, the records that were
    used. They are shown to 0.1 degrees unless `exact_records` is set.
    """
    path = Path(path)
    settings: dict[str, Any] = {"exact_records": exact_records}
    has_records = points is not None or path.stem == "suitability"
    if (fit := path.with_name("suitability.tif")).exists() and (
        records := path.with_name("records.gpkg")
    ).exists():
        with rasterio.open(fit) as raster:
            settings["buffer"] = float(raster.tags().get("buffer", 0))
        if points is None:
            used = pyogrio.read_dataframe(
                gdal_path(records), columns=["fate"], where=f"fate = '{Fate.USED}'"
            )
            points = used.get_coordinates().T
    atlas = Atlas(path, () if points is None else points, settings)
    if atlas.is_withheld:
        raise InputError(
            f"{path} is mapped in small circles round the records, which would give their places "
            "away. Pass exact_records=True to draw it all the same."
        )
    return single_map(atlas, path.stem, width, has_records)


def single_map(
    atlas: Atlas, stem: str, width: float | None = None, has_records: bool = False
) -> Figure:
    """By default the main map is as wide as its shape allows, and any other takes one column."""
    main = PAGE if drawing.map_shape(atlas.grid) < 0.9 else WIDE_COLUMN
    width = width or (main if has_records or stem in ("suitability", "change") else COLUMN)
    return draw_maps(atlas, [panel(atlas, stem, has_records=has_records)], width)


def side_by_side(atlas: Atlas, titles: Mapping[str, str], *others: Panel) -> Figure:
    """The rasters with these stems, across the page. Those of one kind share their scale."""
    panels = [panel(atlas, stem, title) for stem, title in titles.items()]
    return draw_maps(atlas, [*panels, *others], PAGE)


def panel(atlas: Atlas, stem: str, title: str = "", has_records: bool = False) -> Panel:
    return Panel(legends.colouring(atlas[stem]), title, legends.hatchings(atlas, stem), has_records)


def draw_maps(atlas: Atlas, panels: Sequence[Panel], width: float) -> Figure:
    """Panels in rows, over one colour bar and one legend."""
    shape = drawing.map_shape(atlas.grid)
    columns = _columns(len(panels), shape)
    rows, top = -(-len(panels) // columns), TITLE if panels[0].title else BETWEEN
    room = (width - LEFT - EDGE - BETWEEN * (columns - 1)) / columns
    wide = min(room, min(TALLEST / rows - top, 1.35 * width) / shape)
    left, high = LEFT + (room - wide) * columns / 2, wide * shape

    figure = Figure(dpi=drawing.DPI)
    keys: dict[str, Artist] = {}
    frames = [drawing.styled(figure.add_axes((0, 0, 1, 1))) for _ in panels]
    for number, (axes, each) in enumerate(zip(frames, panels, strict=True)):
        keys |= _draw_panel(axes, atlas, each, (wide, high))
        axes.tick_params(
            labelleft=number % columns == 0, labelbottom=number >= (rows - 1) * columns
        )
    atlas.geography.draw_scale_bar(frames[0], _emptiest_corner(panels[0].colouring), (wide, high))

    # The height is known only now, from what the legend must hold.
    ramp = next((each.colouring for each in panels if each.colouring.limits), None)
    across = max(1, int(width / (LETTER * max(map(len, keys), default=0) + 0.45)))
    legend_rows = -(-len(keys) // across)
    foot = LEGEND_ROW * legend_rows + 0.08 * bool(keys)
    height = foot + COLOUR_BAR * bool(ramp) + TICKS + rows * (high + top)
    figure.set_size_inches(width, height)
    inches = np.array([width, height] * 2)
    for number, axes in enumerate(frames):
        row, column = divmod(number, columns)
        corner = left + column * (wide + BETWEEN), height - (row + 1) * (high + top)
        axes.set_position(tuple((*corner, wide, high) / inches))
    if ramp:
        length = min(2.6, width - 1.2)
        bar = figure.add_axes(tuple(((width - length) / 2, foot + 0.35, length, 0.09) / inches))
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=len(ramp.colours) <= legends.STEPS)
        drawing.add_colour_bar(ramp.ramp, ramp.title, cax=bar, location="bottom", ticks=ticks)
    if keys:
        drawing.add_legend(
            figure,
            [*keys.values()],
            loc="lower center",
            ncols=-(-len(keys) // legend_rows),
            borderaxespad=0.1,
            columnspacing=1.2,
            handleheight=1.1,
            labelspacing=0.35,
        )
    return figure


def _columns(count: int, shape: float) -> int:
    most = 1 if shape < 0.3 else 2 if shape < 0.7 else 4 if shape > 1 and count > 6 else 3
    return -(-count // -(-count // most))


def _draw_panel(
    axes: Axes, atlas: Atlas, panel: Panel, inches: tuple[float, float]
) -> dict[str, Artist]:
    """Returns the legend's keys, by their words."""
    colouring, is_small = panel.colouring, inches[0] < 3
    drawing.map_panel(axes, colouring.palette[colouring.codes], atlas.grid)
    axes.set_facecolor(colouring.ground)
    drawing.set_title(axes, drawing.plain(panel.title, int(inches[0] / LETTER)))
    atlas.geography.draw_graticule(axes, inches, is_alone=len(axes.figure.axes) == 1)
    atlas.geography.draw_outlines(axes, 0.6 if is_small else 1)
    keys: list[Artist] = [
        Patch(facecolor=colour / 255, edgecolor=drawing.GREY, linewidth=0.3, label=label)
        for label, colour in colouring.classes_seen().items()
    ]
    for each in panel.hatchings:
        style: dict[str, Any] = {"hatch": each.pattern, "edgecolor": each.colour, "linewidth": 0}
        style["hatch_linewidth"] = 0.5
        axes.add_artist(PathPatch(_outline(each.cells, atlas.grid), fill=False, **style))
        keys.append(Patch(facecolor=each.ground, label=each.label, **style))
    if panel.has_records and atlas.places.size:
        label = "record" if atlas.is_exact else f"records, to {privacy.SQUARE}°"
        size: dict[str, Any] = {"s": 3} if inches[0] < 2.5 else {}
        keys.append(drawing.map_points(axes, *atlas.places, label=label, **size))
    return {str(key.get_label()): key for key in keys}


def _outline(cells: np.ndarray, grid: Grid) -> matplotlib.path.Path:
    """The cells of a mask, as one rectangle for each run along a row."""
    step, t = -(-max(cells.shape) // HATCHED_SIDE), grid.transform
    rows, changes = np.nonzero(np.diff(cells[::step, ::step], prepend=False, append=False))
    row, start, end = rows[::2], changes[::2], changes[1::2]
    x = t.c + t.a * step * np.column_stack([start, end, end, start])
    y = t.f + t.e * step * np.column_stack([row, row, row + 1, row + 1])
    return matplotlib.path.Path.make_compound_path_from_polys(np.dstack([x, y]))


def _emptiest_corner(colouring: Colouring) -> tuple[bool, bool]:
    """Whether it is on the right, and whether at the top."""
    mapped = colouring.codes < len(colouring.colours)
    rows, columns = max(1, mapped.shape[0] // 8), max(1, mapped.shape[1] // 3)
    return min(
        ((right, top) for top in (False, True) for right in (False, True)),
        key=lambda at: mapped[:: 1 if at[1] else -1, :: -1 if at[0] else 1][:rows, :columns].sum(),
    )
