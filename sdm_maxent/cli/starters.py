"""The files that get a user started: a commented study file, and the QGIS plugin as a zip."""

import json
import sysconfig
import zipfile
from argparse import Namespace
from dataclasses import Field
from itertools import groupby
from pathlib import Path
from textwrap import wrap
from typing import Any

from sdm_maxent import __version__
from sdm_maxent.cli.terminal import say
from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.notes import flag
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


PLUGIN = "sdm_maxent_qgis"
COMMANDS = ("inspect", "fit", "predict", "compare", "run")
# The others are under "Advanced parameters".
COMMON = {"species", "categorical", "area", "missing", "without", "map_only", "overwrite"}
UNSET = "automatic"
# The files that are not records.
FILE_KINDS = {
    **dict.fromkeys(("grid", "bias", "present"), "raster"),
    **dict.fromkeys(("area", "zones"), "polygons"),
}
# QGIS has no one widget for all that these settings may be, so each gets a second field.
SECOND_FIELDS: dict[str, dict[str, str]] = {
    "area": {
        "name": "other_area",
        "label": "Area, if not polygons: a raster file, a layer's name, or 'all'",
        "kind": "text",
    },
    "presence_column": {
        "name": "no_presence_column",
        "label": "No presence column: every row is a presence",
        "kind": "word",
        "word": "none",
    },
    "target_group": {
        "name": "own_target_group",
        "label": "Target group: all the species of the records themselves",
        "kind": "word",
        "word": "records",
    },
    "present": {
        "name": "present_folder",
        "label": "Present, as a folder: the present layers, or Fit's result",
        "kind": "folder",
    },
}
FIRST_HELP = {
    "area": "polygons around the study area",
    "presence_column": "the column whose zeros are not presences",
    "target_group": "records of species collected the same way, as the background",
    "present": "map range change from this suitability map of Fit's",
}

METADATA = f"""[general]
name=SDM Maxent
description=Maxent habitat maps from rasters with gaps
about=Adds the commands of the sdm-maxent program to the Processing Toolbox.
version={__version__}
author=The sdm-maxent project
qgisMinimumVersion=3.22
qgisMaximumVersion=4.99
supportsQt6=True
hasProcessingProvider=yes
"""


def qgis_plugin(options: Namespace, settings: Settings) -> tuple[Any, int]:
    path = write_plugin(options.out, settings.overwrite).absolute()
    say(
        f"Wrote {path}",
        "In QGIS, choose Plugins > Manage and Install Plugins > Install from ZIP, and pick it.",
        "SDM Maxent then appears in the Processing Toolbox.",
    )
    return {"plugin": str(path)}, 0


def write_plugin(out: Path, overwrite: bool) -> Path:
    """Write the zip as `out`, or into it if it is a folder."""
    path = out if out.suffix.lower() == ".zip" else out / f"{PLUGIN}.zip"
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Add --overwrite to replace it.")
    about = {
        "folder": sysconfig.get_path("scripts"),
        "settings": {command: _parameters(command) for command in COMMANDS},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{PLUGIN}/metadata.txt", METADATA)
        archive.writestr(f"{PLUGIN}/program.json", json.dumps(about, indent=1))
        for module in sorted((Path(__file__).parents[1] / "qgis_plugin").glob("*.py")):
            archive.writestr(f"{PLUGIN}/{module.name}", module.read_bytes())
    return path


def _parameters(command: str) -> list[dict[str, Any]]:
    parameters = []
    for setting in Settings.of(command):
        parameters.append(parameter := _parameter(setting, command))
        if second := SECOND_FIELDS.get(setting.name):
            parameters.append(parameter | second | {"is_common": False})
    return parameters


def _parameter(setting: Field[Any], command: str) -> dict[str, Any]:
    about, kind = setting.metadata, _kind(setting)
    title = setting.name.replace("_", " ").capitalize().replace("crs", "CRS").replace("vif", "VIF")
    label = f"{title}: {FIRST_HELP.get(setting.name, about['help'])}"
    if "=" in about["metavar"] or about["metavar"].startswith("FROM"):
        label += f" ({about['metavar']})"
    if kind == "names" and about["metavar"] != "LIST":
        label += "; put ; between several"
    elif about["metavar"] in ("METRES", "KM", "CELLS"):
        label += f" ({about['metavar'].lower()})"
    limits = {"minValue": about.get("least", about.get("above")), "maxValue": about.get("most")}
    sites = "survey" if command == "predict" else "occurrences"
    default, choices = setting.default, list(about.get("choices", ()))
    if choices and default is None:  # a list in QGIS always has one entry chosen
        default, choices = UNSET, [UNSET, *choices]
    return {
        "name": setting.name,
        "option": flag(setting.name),
        "label": label,
        "kind": kind,
        "default": None if kind == "names" else default,
        "choices": choices,
        "limits": {name: limit for name, limit in limits.items() if limit is not None},
        "table": "zones" if setting.name == "zone_column" else sites,  # of a column
        "is_common": setting.name in COMMON,
    }


def _kind(setting: Field[Any]) -> str:
    about = setting.metadata
    if "choices" in about:
        return "choice"
    if about["metavar"] == "FILE":
        return FILE_KINDS.get(setting.name, "records")
    if about["metavar"] == "CRS":
        return "crs"
    if setting.name.endswith("_column"):
        return "column"
    kinds: dict[Any, str] = {bool: "switch", tuple[str, ...]: "names"}
    kinds |= {int: "integer", int | None: "integer", float: "number", float | None: "number"}
    return kinds.get(setting.type, "text")
