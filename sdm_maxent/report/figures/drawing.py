"""What all figures share. They are made without pyplot, so they leave its state alone."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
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

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
INK, GREY, PALE = "#1f2933", "#8d99a6", "#dde2e7"
SUITABILITY, DIVERGING = "viridis", "RdBu"
FONT_SIZE = 8
COLUMN, WIDE_COLUMN, PAGE = (mm / 25.4 for mm in (85, 120, 170))  # a journal's widths, in inches
DPI = 300
MOST_POINTS = 5000  # more would only hide the map
# For the scripts that matplotlib's own font lacks, on Windows, macOS and Linux.
SPARE_FONTS = ("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Noto Sans CJK JP")


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot is loaded."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=SCREEN_DPI)
        return file.getvalue()


def new_figure(
    width: float = PAGE, height: float = 4, rows: int = 1, columns: int = 1, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of this size in inches, and its panels row by row."""
    figure = NotebookFigure(figsize=(width, height), dpi=DPI, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    return figure, [styled(axes) for axes in panels]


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


FOLDER = "figures"
SCREEN_DPI = 120  # how large a page shows a figure


@dataclass(frozen=True)
class Picture:
    source: str
    width: int
    height: int
    files: str  # their path from the page, without the suffix


def publish(folder: Path | None, figures: Iterable[tuple[str, Figure]]) -> dict[str, Picture]:
    """The pictures for a page. In its `folder`, each figure is also written as a PNG and a PDF."""
    pictures = {}
    for name, figure in figures:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # glyphs that no installed font has
            image = _drawn(figure)
            if folder:
                (folder / FOLDER).mkdir(exist_ok=True)
                figure.set_layout_engine(None)  # that drawing laid it out
                figure.savefig(folder / FOLDER / f"{name}.pdf", metadata={"CreationDate": None})
                image.save(folder / FOLDER / f"{name}.png", dpi=(DPI, DPI), compress_level=2)
        source = data_url(image.reduce(2), "webp", quality=85, method=1)
        width, height = (round(SCREEN_DPI * inches) for inches in figure.get_size_inches())
        pictures[name] = Picture(source, width, height, f"{FOLDER}/{name}" if folder else "")
    return pictures


def data_url(image: Image.Image, form: str, **options: Any) -> str:
    file = io.BytesIO()
    image.save(file, form, **options)
    return f"data:image/{form};base64,{base64.b64encode(file.getvalue()).decode()}"


def _drawn(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
