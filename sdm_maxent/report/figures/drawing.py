"""What all figures share. They are made without pyplot, so they leave its state alone."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.image import AxesImage
from PIL import Image

from sdm_maxent.layers.grid import Grid
from sdm_maxent.settings import Settings

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
INK, GREY, PALE = "#1f2933", "#8d99a6", "#dde2e7"
SUITABILITY, DIVERGING = "viridis", "RdBu"
FONT_SIZE = 8
MM = 1 / 25.4  # in inches
COLUMN, WIDE_COLUMN, PAGE = 85 * MM, 120 * MM, 170 * MM  # a journal's widths
DPI = 300  # of a file. A page's picture has half of that
SCREEN_DPI = 120  # how large a page shows a figure
FOLDER = "figures"
MOST_POINTS = 5000  # more would only hide the map
# For the scripts that matplotlib's own font lacks, on Windows, macOS and Linux.
SPARE_FONTS = ("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Noto Sans CJK JP")


class PrintFigure(Figure):
    """A figure that journals accept, and that a notebook shows without pyplot."""

    # Draws it anew for a width in inches, where stretching it would not do.
    remake: Callable[[float], "PrintFigure"] | None = None

    def at_width(self, inches: float) -> "PrintFigure":
        """With text of the same size."""
        if self.remake:
            return self.remake(inches)
        self.set_figwidth(inches)
        return self

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # TrueType, and not Type 3
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=SCREEN_DPI)
        return file.getvalue()


def new_figure(
    width: float = PAGE, height: float = 4, rows: int = 1, columns: int = 1, **sharing: Any
) -> tuple[PrintFigure, list[Axes]]:
    """A figure of this size in inches, and its panels row by row."""
    figure = PrintFigure(figsize=(width, height), dpi=DPI, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    return figure, [styled(axes) for axes in panels]


def small_multiples(count: int, width: float | None, label: str) -> tuple[PrintFigure, list[Axes]]:
    """Rows of panels that share their y axis, which has this label."""
    width = width or (PAGE if count > 1 else COLUMN)
    columns = max(1, min(count, int(width / 2.2 + 0.5)))
    rows = -(-count // columns)
    figure, panels = new_figure(width, 0.5 + 1.65 * rows, rows, columns, sharey=True)
    for axes in panels[count:]:
        axes.remove()
    for axes in panels[::columns]:
        axes.set_ylabel(label)
    return figure, panels[:count]


def styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(
        color=GREY, labelcolor=INK, labelsize=FONT_SIZE - 1, labelfontfamily=_fonts(), length=3
    )
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(fontsize=FONT_SIZE, color=INK, fontfamily=_fonts())
    return axes


def set_title(axes: Axes, title: str) -> None:
    # Given no `y`, matplotlib measures every tick to find one.
    axes.set_title(title, fontsize=FONT_SIZE, color=INK, fontfamily=_fonts(), y=1, pad=4)


def add_legend(holder: Figure | Axes, keys: Sequence[Artist] | None = None, **where: Any) -> None:
    font = {"family": _fonts(), "size": FONT_SIZE - 1}
    holder.legend(handles=keys, frameon=False, prop=font, labelcolor=INK, **where)


def add_colour_bar(colours: ScalarMappable, label: str, **where: Any) -> Colorbar:
    axes = where.get("cax") or where["ax"]
    bar = axes.figure.colorbar(colours, **where)
    bar.set_label(label, fontsize=FONT_SIZE, color=INK)
    bar.ax.tick_params(labelsize=FONT_SIZE - 1, labelcolor=INK, length=2)
    bar.ax.spines[:].set_visible(False)
    return bar


def plain(text: object, longest: int = 40) -> str:
    """Users' text as a label: never mathematics, and shortened in the middle if it is long."""
    label = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(label) > longest:
        label = f"{label[: longest // 2]}…{label[1 - longest // 2 :]}"
    return label.replace("$", r"\$")


def map_shape(grid: Grid) -> float:
    """A map's height over its width, on the ground."""
    left, bottom, right, top = grid.bounds
    return (top - bottom) / (right - left) * _aspect(grid)


def map_panel(
    axes: Axes, values: np.ndarray, grid: Grid, label: str | None = None, **colours: Any
) -> AxesImage:
    """Draw an image on a grid, with a colour bar if labelled. `colours` go to imshow."""
    left, bottom, right, top = grid.bounds
    image = axes.imshow(
        values,
        extent=(left, right, bottom, top),
        aspect=_aspect(grid),
        interpolation="none",
        **colours,
    )
    axes.set_autoscale_on(False)
    axes.spines[:].set(visible=True, color=GREY, linewidth=0.5)
    if label is not None:
        add_colour_bar(image, label, ax=axes, shrink=0.8, aspect=28, pad=0.03)
    return image


def map_points(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> Artist:
    """Mark points, given in the map's CRS, more finely the more there are."""
    step = max(1, -(-len(x) // MOST_POINTS))
    size = style.pop("s", float(np.clip(2000 / max(len(x), 1), 1.5, 12)))
    usual: dict[str, Any] = {"s": size, "c": "white", "edgecolors": "k", "linewidths": size / 25}
    return axes.scatter(x[::step], y[::step], zorder=4, **usual | style)


def _aspect(grid: Grid) -> float:
    middle = (grid.bounds.bottom + grid.bounds.top) / 2
    return 1 / np.cos(np.radians(middle)) if grid.is_geographic else 1


@cache
def _fonts() -> list[str]:
    return ["DejaVu Sans", *sorted(set(SPARE_FONTS) & set(get_font_names()))]


@dataclass(frozen=True)
class FigureFiles:
    """Which of a page's figures are also written as files, and where."""

    folder: Path  # that holds the page
    settings: Settings

    def __contains__(self, name: str) -> bool:
        return name == "map" or self.settings.figures == "all"

    def write(self, name: str, figure: PrintFigure) -> Image.Image:
        """Write a PNG and a PDF, and return the picture for the page."""
        picture = None
        if self.settings.figure_width:
            picture = _drawn(figure, DPI // 2)
            figure = figure.at_width(self.settings.figure_width * MM)
        image, path = _drawn(figure, DPI), self.folder / FOLDER / name
        path.parent.mkdir(exist_ok=True)
        image.save(f"{path}.png", dpi=(DPI, DPI), compress_level=1)
        figure.set_layout_engine(None)  # that drawing laid it out
        figure.savefig(f"{path}.pdf", metadata={"CreationDate": None})
        return picture or image.reduce(2)


@dataclass(frozen=True)
class Picture:
    source: str
    width: int
    height: int
    files: str  # their path from the page, without the suffix


def publish(files: FigureFiles | None, figures: Iterable[tuple[str, Any]]) -> dict[str, Picture]:
    """The pictures for a page."""
    pictures = {}
    for name, figure in figures:
        width, height = (round(SCREEN_DPI * inches) for inches in figure.get_size_inches())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # glyphs that no installed font has
            if files and name in files:
                image, path = files.write(name, figure), f"{FOLDER}/{name}"
            else:
                image, path = _drawn(figure, DPI // 2), ""
        pictures[name] = Picture(data_url(image, "webp", quality=85, method=0), width, height, path)
    return pictures


def data_url(image: Image.Image, form: str, **options: Any) -> str:
    file = io.BytesIO()
    image.save(file, form, **options)
    return f"data:image/{form};base64,{base64.b64encode(file.getvalue()).decode()}"


def _drawn(figure: Figure, dpi: int) -> Image.Image:
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
