"""The program's settings as Processing parameters, and their values as its arguments."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qgis import core
from qgis.core import QgsProcessingException

from . import files

TABLES = [core.QgsProcessing.SourceType.TypeVector]
POLYGONS = [core.QgsProcessing.SourceType.TypeVectorPolygon]


def define(setting: dict[str, Any]) -> core.QgsProcessingParameterDefinition:
    kind, default = setting["kind"], setting["default"]
    named = setting["name"], setting["label"]
    if kind in ("switch", "word"):
        parameter = core.QgsProcessingParameterBoolean(*named, bool(default))
    elif kind == "choice":
        parameter = core.QgsProcessingParameterEnum(
            *named, setting["choices"], defaultValue=default, usesStaticStrings=True
        )
    elif kind in ("integer", "number"):
        number = core.QgsProcessingParameterNumber
        precision = number.Type.Integer if kind == "integer" else number.Type.Double
        parameter = number(*named, precision, default, default is None, **setting["limits"])
    elif kind == "column":
        parameter = core.QgsProcessingParameterField(*named, None, setting["table"], optional=True)
    elif kind == "crs":
        parameter = core.QgsProcessingParameterCrs(*named, optional=True)
    elif kind == "folder":
        folder = core.QgsProcessingParameterFile.Behavior.Folder
        parameter = core.QgsProcessingParameterFile(*named, folder, optional=True)
    elif kind == "raster":
        parameter = core.QgsProcessingParameterRasterLayer(*named, optional=True)
    elif kind in ("records", "polygons"):
        types = TABLES if kind == "records" else POLYGONS
        parameter = core.QgsProcessingParameterFeatureSource(*named, types, optional=True)
    else:
        parameter = core.QgsProcessingParameterString(*named, default, optional=not default)
    parameter.setHelp(f"On the command line: {setting['option']} {setting.get('word', '')}")
    if not setting["is_common"]:
        advanced = core.QgsProcessingParameterDefinition.Flag.FlagAdvanced
        parameter.setFlags(parameter.flags() | advanced)
    return parameter


def several(text: str) -> list[str]:
    return [part.strip() for part in text.split(";") if part.strip()]


@dataclass
class Values:
    """What one run was given. Files that must be made for the program go in `scratch`."""

    algorithm: core.QgsProcessingAlgorithm
    parameters: dict[str, Any]
    context: core.QgsProcessingContext
    scratch: Path

    def get(self, kind: str, name: str) -> Any:
        return getattr(self.algorithm, f"parameterAs{kind}")(self.parameters, name, self.context)

    def options(self, settings: list[dict[str, Any]]) -> list[str]:
        """Each is written --name=value, so that a value may start with a dash."""
        options: list[str] = []
        labels: dict[str, str] = {}
        for setting in settings:
            option, value = setting["option"], self._value(setting)
            if value in (None, "", setting["default"]):
                continue
            if option in labels:
                raise QgsProcessingException(
                    f"Give only one of '{labels[option]}' and '{setting['label']}'."
                )
            labels[option] = setting["label"]
            if setting["kind"] == "switch":
                options.append(option if value else f"--no-{option[2:]}")
            elif setting["kind"] == "names":
                options += [f"{option}={name}" for name in several(value)]
            else:
                options.append(f"{option}={value}")
        return options

    def rasters(self) -> list[Path]:
        return [self._raster(layer) for layer in self._layers]

    def features(self, name: str) -> Path:
        """A file that is not in the project goes as it is, since the program reads more kinds."""
        given, project = self.parameters.get(name), self.context.project()
        if isinstance(given, str) and Path(given).is_file():
            layer = self.get("VectorLayer", name)
            if layer is None or project is None or project.mapLayer(layer.id()) is None:
                return Path(given).absolute()
        source = self.get("Source", name)
        if source is None:
            raise QgsProcessingException(self.algorithm.invalidSourceError(self.parameters, name))
        return files.vector_file(source, self.scratch)

    @cached_property
    def _layers(self) -> list[core.QgsRasterLayer]:
        layers, given = self.get("LayerList", "layers"), self.parameters.get("layers")
        # QGIS passes over what it cannot open, and the model would lack that layer.
        is_short = isinstance(given, list) and len(layers) < len(given)
        if is_short or not all(layer.isValid() for layer in layers):
            raise QgsProcessingException("One of the layers cannot be opened. Check their files.")
        return layers

    @cached_property
    def _untagged_crs(self) -> core.QgsCoordinateReferenceSystem:
        given = self.get("Crs", "layer_crs")
        return given if given.isValid() else files.assigned_crs(self._layers)

    def _raster(self, layer: core.QgsRasterLayer | None) -> Path:
        if layer is None:
            raise QgsProcessingException("One of the rasters cannot be opened. Check their files.")
        return files.raster_file(layer, self._untagged_crs, self.scratch)

    def _value(self, setting: dict[str, Any]) -> Any:
        name, kind = setting["name"], setting["kind"]
        if name == "layer_crs":
            return files.wkt(self._untagged_crs)
        if self.parameters.get(name) in (None, ""):
            return None
        if kind == "crs":
            return files.wkt(self.get("Crs", name))
        if kind == "word":
            return setting["word"] if self.get("Boolean", name) else None
        if kind == "folder":
            return Path(self.get("File", name)).absolute()
        if kind == "raster":
            return self._raster(self.get("RasterLayer", name))
        if kind in ("records", "polygons"):
            return self.features(name)
        readers = {"switch": "Boolean", "integer": "Int", "number": "Double"}
        return self.get(readers.get(kind, "String"), name)
