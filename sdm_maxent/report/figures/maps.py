"""A result's rasters and records as maps for print, with their legends.

Within a legend no two colours are equally light, so that grey print keeps them apart too.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import matplotlib.path
import numpy as np
import pyogrio
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from sdm_maxent.errors import InputError
from sdm_maxent.layers.grid import Grid
from sdm_maxent.maps.derived import NOTABLE, THIN, UNSAMPLED
from sdm_maxent.maps.geotiff import memory_folder, remove, tags_of
from sdm_maxent.records.fates import Fate
from sdm_maxent.report.figures import drawing
from sdm_maxent.report.figures.atlas import SQUARE, Atlas, Sheet
from sdm_maxent.report.figures.drawing import BLUE, COLUMN, PAGE, PALE, RED, WIDE_COLUMN
from sdm_maxent.vectors import gdal_path

if TYPE_CHECKING:
    import xarray

CLASS_COLOURS = {
    "binary": (PALE, BLUE),
    "change": (PALE, RED, "#08306b", drawing.SKY),
    "kept": (PALE, RED, "#f5c04a", drawing.SKY, "#08306b"),
}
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
    on_dark: str = ""  # its colour where the map is dark, if that would swallow it


def colouring(sheet: Sheet) -> Colouring:
    values, kind = sheet.bands[0], sheet.tags.get("kind")
    match kind:
        case "suitability":
            return ramp(values, "Suitability", drawing.SUITABILITY, 0, 1)
        case "share" if "threshold" in sheet.tags:
            return ramp(100 * values, "Steps in which it is suitable (%)", "cividis", 0, 100)
        case "share":
            return ramp(100 * values, "Steps with every layer measured (%)", "cividis", 0, 100)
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
            return richness(sheet, int(np.ceil(np.nanmax(values, initial=1))))
        case "binary" | "change" | "kept":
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
                Hatching(unmeasured > 0, "a layer has a gap", "....", drawing.INK, "white")
            )
        if "novelty" in atlas:
            found.append(Hatching(atlas["novelty"].bands[0] < 0, "novel conditions", "//////", RED))
        if "caution" in atlas and "binary" in atlas:
            (codes,) = atlas["caution"].bands
            is_thin = (codes == THIN) & (atlas["binary"].bands[0] == 1)
            found.append(
                Hatching(is_thin, "suitable, on thin evidence", "\\" * 6, "black", "white")
            )
            found.append(
                Hatching(codes == UNSAMPLED, "conditions never sampled", "-----", drawing.PINK)
            )
    elif sheet.tags["kind"] == "change" and len(sheet.bands) > 1:
        caveat = sheet.bands[1]
        found.append(Hatching(caveat == 1, "lost or gained, novel", "//////", "black"))
        found.append(Hatching(caveat == 2, "gained, out of reach", "....", "black"))
        found.append(Hatching(caveat == 3, "unknown", "xxxxx", drawing.GREY))
    elif sheet.tags["kind"] == "richness" and "richness" in atlas:
        for novel in atlas["richness"].bands[2:]:
            label = "novel for at least one species"
            found.append(Hatching(novel > 0, label, "//////", "black", "white"))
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


def richness(sheet: Sheet, most: int) -> Colouring:
    if "summed" in sheet.tags:
        return ramp(sheet.bands[0], "Sum of suitabilities", drawing.SUITABILITY, 0, most)
    title = "Potential richness (species)"
    return ramp(sheet.bands[0], title, drawing.SUITABILITY, 0, most, min(most, STEPS))


def ramp(
    values: np.ndarray, title: str, colours: str, low: float, high: float, steps: int = STEPS
) -> Colouring:
    codes = np.rint((values.clip(low, high) - low) / (high - low) * steps)
    digits = max(0, int(np.ceil(-np.log10((high - low) / steps) - 1e-9)))
    labels = [f"{value:z.{digits}f}" for value in np.linspace(low, high, steps + 1)]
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


# In inches.
LEFT, EDGE, BETWEEN = 0.6, 0.2, 0.1
TITLE, TICKS, COLOUR_BAR, LEGEND_ROW = 0.2, 0.24, 0.46, 0.155
TALLEST = 7.2  # of all the panels together
NARROWEST = 1.5  # for a panel
LETTER = 0.055  # the width of one in a legend
HATCHED_SIDE = 300  # cells; a finer outline would only make the PDF large
SMALLEST_SQUARE = 2.4  # points
LUMA, DARK = (0.299, 0.587, 0.114), 120


@dataclass(frozen=True)
class Panel:
    colouring: Colouring
    title: str = ""
    hatchings: Sequence[Hatching] = field(default_factory=list)
    has_records: bool = False


def map_figure(
    path: "str | PathLike[str] | xarray.DataArray",
    points: Any = None,
    width: float | None = None,
    exact_records: bool = False,
) -> Figure:
    """Draw a map as its report shows it.

    Parameters
    ----------
    path
        Any raster that `fit` or `predict` wrote, or an array from `predict_map` or a result.
    points
        Places to mark, as (x, y) in the map's CRS. By default, a fit's suitability.tif gets the
        records that were used.
    width
        In inches.
    exact_records
        Show the points where they are, and not to 0.1 degrees.

    Examples
    --------
    >>> model = sdm.fit("data/demo/records.csv", "data/demo/layers", species="Dry lark")
    >>> figure = map_figure(sdm.predict_map(model, "data/demo/layers"), width=3.35)
    >>> float(figure.get_figwidth())
    3.35
    """
    if isinstance(path, str | PathLike):
        return _map_of_file(Path(path), points, width, exact_records)
    from sdm_maxent.maps.arrays import write_array

    copy = memory_folder() / f"{path.attrs.get('kind', 'suitability')}.tif"
    try:
        write_array(copy, path)
        return _map_of_file(copy, points, width, exact_records)
    finally:
        remove(copy)


def _map_of_file(path: PurePath, points: Any, width: float | None, exact_records: bool) -> Figure:
    settings: dict[str, Any] = {"exact_records": exact_records}
    has_records = points is not None or path.stem == "suitability"
    records = path.with_name("records.gpkg")
    is_fit = isinstance(records, Path) and records.exists()
    if is_fit or not isinstance(path, Path):
        settings["buffer"] = float(tags_of(path.with_name("suitability.tif")).get("buffer", 0))
    if is_fit and points is None:
        used = f"fate = '{Fate.USED}'"
        table = pyogrio.read_dataframe(gdal_path(records), columns=["fate"], where=used)
        points = table.get_coordinates().T
    atlas = Atlas(path, () if points is None else points, settings)
    return shown_map(atlas, path.stem, width, has_records)


def shown_map(atlas: Atlas, stem: str, width: float | None, has_records: bool) -> Figure:
    """`single_map` for a user who asks for one."""
    if atlas.is_withheld:
        raise InputError(
            "This map is made of small circles round the records, which would give their places "
            "away. Pass exact_records=True to draw it all the same."
        )
    return single_map(atlas, stem, width, has_records)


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
    return Panel(colouring(atlas[stem]), title, hatchings(atlas, stem), has_records)


def draw_maps(atlas: Atlas, panels: Sequence[Panel], width: float) -> drawing.PrintFigure:
    """Panels in rows, over one colour bar and one legend."""
    shape = drawing.map_shape(atlas.grid)
    columns = _columns(len(panels), shape, width)
    rows, top = -(-len(panels) // columns), TITLE if panels[0].title else BETWEEN
    room = (width - LEFT - EDGE - BETWEEN * (columns - 1)) / columns
    wide = min(room, min(TALLEST / rows - top, 1.35 * width) / shape)
    left, high = LEFT + (room - wide) * columns / 2, wide * shape

    figure = drawing.PrintFigure(dpi=drawing.DPI)
    figure.remake = partial(draw_maps, atlas, panels)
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
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=len(ramp.colours) <= STEPS)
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


def _columns(count: int, shape: float, width: float) -> int:
    most = (1 if shape < 0.3 else 2 if shape < 0.7 else 3) + (count > 6)
    most = max(1, min(most, int(width / NARROWEST)))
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
    is_dark = (colouring.palette[:, :3] @ LUMA < DARK)[colouring.codes]
    for each in panel.hatchings:
        style: dict[str, Any] = {"hatch": each.pattern, "linewidth": 0, "hatch_linewidth": 0.5}
        on_dark = each.cells & is_dark & bool(each.on_dark)
        for cells, colour in ((each.cells & ~on_dark, each.colour), (on_dark, each.on_dark)):
            if cells.any():
                outline = _outline(cells, atlas.grid)
                axes.add_artist(PathPatch(outline, fill=False, edgecolor=colour, **style))
        keys.append(Patch(facecolor="white", edgecolor=each.colour, label=each.label, **style))
    if panel.has_records and atlas.places.size:
        keys.append(_draw_records(axes, atlas, colouring, inches[0]))
    return {str(key.get_label()): key for key in keys}


def _draw_records(axes: Axes, atlas: Atlas, colouring: Colouring, inches: float) -> Artist:
    """A dot would pass for a record's own place, so a rounded record is shown as its square."""
    if atlas.is_exact:
        size: dict[str, Any] = {"s": 3} if inches < 2.5 else {}
        return drawing.map_points(axes, *atlas.places, label="record", **size)
    label, squares = f"{SQUARE}° square with records", atlas.squares
    left, _, right, _ = atlas.grid.bounds
    points = np.nanmedian(np.ptp(squares[..., 0], axis=1)) / (right - left) * inches * 72
    if points < SMALLEST_SQUARE:
        look: dict[str, Any] = {"marker": "s", "s": SMALLEST_SQUARE**2, "linewidths": 0.25}
        return drawing.map_points(axes, *atlas.places, label=label, **look)
    thickness = min(points / 7, 1.0)
    line: dict[str, Any] = {"facecolor": "none", "edgecolor": "white", "linewidth": thickness}
    rim = [withStroke(linewidth=1.9 * thickness, foreground=drawing.INK)]
    axes.add_collection(PolyCollection([*squares], zorder=1.5, path_effects=rim, **line), False)
    # Only the part of a square that is mapped can hold the record.
    cover = np.zeros_like(colouring.palette)
    cover[-1] = 255 * to_rgba_array(colouring.ground)
    if (colouring.codes == len(colouring.colours)).any():
        drawing.map_panel(axes, cover[colouring.codes], atlas.grid, zorder=1.6)
    return Line2D([], [], linestyle="", marker="s", mfc="none", mec=drawing.INK, label=label)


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
