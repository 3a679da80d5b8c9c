"""Self-contained HTML pages. Templates extend base.html, and everything in them is escaped."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from sdm_maxent import __version__
from sdm_maxent.report.text import headlines
from sdm_maxent.report.text.findings import area, number, percent, signed_percent, size
from sdm_maxent.summaries import Summary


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
