"""Self-contained HTML pages. Templates extend base.html, and everything in them is escaped."""

import base64
import io
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from sdm_maxent import __version__
from sdm_maxent.report.words.findings import km2, number, percent


def write_page(path: Path, template: str, **context: Any) -> None:
    """Render a template of report/templates. It needs a `title`."""
    path.write_text(_environment().get_template(template).render(context), encoding="utf-8")


def embed(figure: Figure) -> str:
    """A figure as the `src` of an image. The browser sets its text, so any script is legible."""
    picture = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sdm-maxent"}),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", UserWarning)  # glyphs that only matplotlib's font lacks
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sdm_maxent.report.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embed": embed, "number": number, "percent": percent, "km2": km2}
    environment.globals["version"] = __version__
    return environment
