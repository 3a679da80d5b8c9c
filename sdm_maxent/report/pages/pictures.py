"""Figures as files for a journal and as pictures in a page, from as few drawings as will do."""

import base64
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from sdm_maxent.report.figures.drawing import DPI

FOLDER = "figures"
SCREEN_DPI = 120  # how large a page shows a figure


@dataclass(frozen=True)
class Picture:
    source: str
    width: int
    height: int
    files: str  # their path from the page, without the suffix


def publish(folder: Path, figures: Iterable[tuple[str, Figure]]) -> dict[str, Picture]:
    """Write each named figure as a PNG and a PDF, and return the pictures for the folder's page."""
    pictures = {}
    for name, figure in figures:
        (folder / FOLDER).mkdir(exist_ok=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # glyphs that no installed font has
            image = _drawn(figure)
            figure.set_layout_engine(None)  # that drawing laid it out
            figure.savefig(folder / FOLDER / f"{name}.pdf", metadata={"CreationDate": None})
        image.save(folder / FOLDER / f"{name}.png", dpi=(DPI, DPI), compress_level=2)
        source = data_url(image.reduce(2), "webp", quality=85, method=1)
        width, height = (round(SCREEN_DPI * inches) for inches in figure.get_size_inches())
        pictures[name] = Picture(source, width, height, f"{FOLDER}/{name}")
    return pictures


def data_url(image: Image.Image, form: str, **options: Any) -> str:
    file = io.BytesIO()
    image.save(file, form, **options)
    return f"data:image/{form};base64,{base64.b64encode(file.getvalue()).decode()}"


def _drawn(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
