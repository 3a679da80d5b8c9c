"""The commented study file that `init` writes."""

import json
from argparse import Namespace
from dataclasses import Field
from itertools import groupby
from textwrap import wrap
from typing import Any

from sdm_maxent.cli.terminal import say
from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.settings import Settings

_HEAD = """\
# A study for sdm-maxent. Check it with: sdm-maxent run STUDY.toml --dry-run
# Paths start from this file's folder. Write them with /, on Windows too.
# To use a line, remove the # before it.

records = "records.csv"

# Raster files, or folders of them.
layers = ["layers"]

# Where the results go (default: this file's name, ending in -results).
#out = "results"
#title = "My study"
"""

_TAIL = """
# ---- Sections. Keep them last: each takes all the lines down to the next. ----

# Fit each species in each region. Without `names`, all the file's regions are used.
#[regions]
#file = "regions.gpkg"
#name_column = "name"
#names = ["North", "South"]

# Map each model on other layers too. A scenario takes the settings of `predict`.
#[scenarios."2070 ssp245"]
#layers = ["future"]

# Or a set: a scenario for each {ssp} and {period} found, as the consensus of each {gcm}.
#[scenarios."{ssp} {period}"]
#layers = ["futures/wc2.1_10m_bioc_{gcm}_{ssp}_{period}.tif"]

# Give one species its own settings, layers or regions.
#[overrides."Bradypus variegatus"]
#regularization = 2.0
#regions = ["North"]
"""


def starter() -> str:
    order = list(dict.fromkeys(setting.metadata["group"] for setting in Settings.of("fit")))
    settings = sorted(Settings.of("fit"), key=lambda each: order.index(each.metadata["group"]))
    lines = []
    for group, members in groupby(settings, key=lambda each: each.metadata["group"]):
        lines += ["", f"# ---- {group.capitalize()} ----"]
        for setting in members:
            lines += ["", *_entry(setting)]
    return _HEAD + "\n".join(lines) + "\n" + _TAIL


def init(options: Namespace, settings: Settings) -> tuple[Any, int]:
    if (path := options.study).exists():
        raise InputError(f"{path} exists already. Name a new file, such as my-study.toml.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(starter(), encoding="utf-8")
    say(
        f"Wrote {path}. Name your records and layers in it, then check it with:",
        f'  sdm-maxent run "{path}" --dry-run',
    )
    return {"study": str(path)}, 0


def _entry(setting: Field[Any]) -> list[str]:
    """Its help, and a line with its default or else a placeholder."""
    about, value = setting.metadata, json.dumps(setting.default)
    words = about["help"] + (f": {', '.join(about['choices'])}" if "choices" in about else "")
    if setting.default == ():
        value = json.dumps([about["metavar"]])
    elif setting.default is None:
        is_number = setting.type in (int | None, float | None)
        value = about["metavar"] if is_number else json.dumps(about["metavar"])
    comment = wrap(f"{words[0].upper()}{words[1:]}.", 96)
    return [*(f"# {line}" for line in comment), f"#{setting.name} = {value}"]
