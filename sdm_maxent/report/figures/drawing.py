"""What all figures share. They are made without pyplot, so they leave its state alone."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sdm_maxent.rasters.grid import Grid, nearest_turn

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE[:6]
INK, GREY, PALE = "#1f2933", "#8d99a6", "#dde2e7"
SUITABILITY, DIVERGING = "viridis", "RdBu"
FONT_SIZE = 9
MOST_POINTS = 5000  # more would only hide the map


def new_figure(
    width: float = 7, height: float = 4, rows: int = 1, columns: int = 1, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of this size in inches, and its panels row by row."""
    figure = Figure(figsize=(width, height), dpi=130, layout="compressed")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=FONT_SIZE - 1, length=3)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set(fontsize=FONT_SIZE, color=INK)
    return figure, panels


def plain(text: object, longest: int = 40) -> str:
    """Users' text as a label: never mathematics, and shortened in the middle if it is long."""
    label = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(label) > longest:
        label = f"{label[: longest // 2]}…{label[1 - longest // 2 :]}"
    return label.replace("$", r"\$")


def map_shape(grid: Grid) -> float:
    """A map's height over its width, within what suits a page."""
    left, bottom, right, top = grid.bounds
    return float(np.clip((top - bottom) / (right - left) * _aspect(grid), 0.3, 1.3))


def map_panel(
    axes: Axes, values: np.ndarray, grid: Grid, label: str | None = None, **colours: Any
) -> AxesImage:
    """Draw a band of `read_preview`, with a colour bar if labelled. `colours` go to imshow."""
    left, bottom, right, top = grid.bounds
    image = axes.imshow(
        values,
        extent=(left, right, bottom, top),
        aspect=_aspect(grid),
        interpolation="nearest",
        **colours,
    )
    axes.set_autoscale_on(False)
    axes.spines[:].set(visible=True, color=PALE)
    for axis, signs in ((axes.xaxis, "EW"), (axes.yaxis, "NS")):
        axis.set_major_locator(MaxNLocator(5 if grid.is_geographic else 3, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_degrees(signs) if grid.is_geographic else "{x:,.10g}")
    if label is not None:
        bar = axes.figure.colorbar(image, ax=axes, shrink=0.8, aspect=28, pad=0.03)
        bar.set_label(label, fontsize=FONT_SIZE, color=INK)
        bar.ax.tick_params(labelsize=FONT_SIZE - 1, length=2)
        bar.ax.spines[:].set_visible(False)
    return image


def map_points(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """Mark points, given in the map's CRS, more finely the more there are."""
    step = max(1, -(-len(x) // MOST_POINTS))
    size = float(np.clip(2500 / max(len(x), 1), 1.5, 22))
    usual: dict[str, Any] = {"s": size, "c": "white", "edgecolors": "k", "linewidths": size / 30}
    axes.scatter(x[::step], y[::step], rasterized=len(x) > 500, **usual | style)


def _aspect(grid: Grid) -> float:
    middle = (grid.bounds.bottom + grid.bounds.top) / 2
    return 1 / max(np.cos(np.radians(middle)), 0.2) if grid.is_geographic else 1


def _degrees(signs: str) -> FuncFormatter:
    def label(value: float, _: int) -> str:
        value = round(nearest_turn(value, 0), 8)
        return f"{abs(value):.8g}°{signs[int(value < 0)] if value % 180 else ''}"

    return FuncFormatter(label)
