"""The QGIS plugin as a zip, with the settings described so that it need not restate them."""

import io
import json
import sysconfig
import zipfile
from dataclasses import Field
from pathlib import Path
from typing import Any

from sdm_maxent import __version__
from sdm_maxent.errors import InputError
from sdm_maxent.study.settings import Settings, option

PLUGIN = "sdm_maxent_qgis"
COMMANDS = ("inspect", "fit", "predict", "compare")
# The others are under "Advanced parameters".
COMMON = {"species", "categorical", "area", "missing", "without", "map_only", "overwrite"}
RASTER_FILES = {"grid", "bias", "present"}

METADATA = f"""[general]
name=SDM Maxent
description=Maxent habitat maps from rasters with gaps
about=Adds Inspect, Fit, Predict and Compare to the Processing Toolbox. They run sdm-maxent.
version={__version__}
author=The sdm-maxent project
qgisMinimumVersion=3.22
qgisMaximumVersion=4.99
hasProcessingProvider=yes
"""


def write_plugin(out: Path, overwrite: bool) -> Path:
    """Write the zip as `out`, or into it if it is a folder."""
    path = out if out.suffix.lower() == ".zip" else out / f"{PLUGIN}.zip"
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Add --overwrite to replace it.")
    about = {
        "folder": sysconfig.get_path("scripts"),
        "settings": {command: _parameters(command) for command in COMMANDS},
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{PLUGIN}/metadata.txt", METADATA)
        archive.writestr(f"{PLUGIN}/program.json", json.dumps(about, indent=1))
        for module in sorted((Path(__file__).parents[2] / "qgis_plugin").glob("*.py")):
            archive.writestr(f"{PLUGIN}/{module.name}", module.read_bytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(packed.getvalue())
    return path


def _parameters(command: str) -> list[dict[str, Any]]:
    parameters = []
    for setting in Settings.of(command):
        parameters.append(parameter := _parameter(setting))
        if setting.name == "area":  # QGIS has no one widget for all that it may be
            label = "Area, if not polygons: a raster file, a layer's name, or 'all'"
            other = {"name": "other_area", "label": label, "kind": "text", "is_common": False}
            parameters.append(parameter | other)
            parameter |= {"label": "Area: polygons around the study area", "kind": "polygons"}
    return parameters


def _parameter(setting: Field[Any]) -> dict[str, Any]:
    about, kind = setting.metadata, _kind(setting)
    label = f"{setting.name.replace('_', ' ').capitalize().replace('crs', 'CRS')}: {about['help']}"
    if kind == "names":
        label += "; put ; between several"
    elif about["metavar"] in ("METRES", "KM", "CELLS"):
        label += f" ({about['metavar'].lower()})"
    limits = {"minValue": about.get("least", about.get("above")), "maxValue": about.get("most")}
    return {
        "name": setting.name,
        "option": option(setting.name),
        "label": label,
        "kind": kind,
        "default": None if kind == "names" else setting.default,
        "choices": list(about.get("choices", ())),
        "limits": {name: limit for name, limit in limits.items() if limit is not None},
        "is_common": setting.name in COMMON,
    }


def _kind(setting: Field[Any]) -> str:
    about = setting.metadata
    if "choices" in about:
        return "choice"
    if about["metavar"] == "FILE":
        return "raster" if setting.name in RASTER_FILES else "records"
    if about["metavar"] == "CRS":
        return "crs"
    if setting.name.endswith("_column"):
        return "column"
    kinds: dict[Any, str] = {bool: "switch", tuple[str, ...]: "names"}
    kinds |= {int: "integer", int | None: "integer", float: "number", float | None: "number"}
    return kinds.get(setting.type, "text")
