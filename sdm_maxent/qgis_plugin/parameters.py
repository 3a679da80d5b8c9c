"""The program's settings as Processing parameters, and QGIS's layers as files for it."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis import core
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeatureRequest,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorFileWriter,
)


def wkt(crs: QgsCoordinateReferenceSystem) -> str:
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)


def source_path(layer: QgsRasterLayer) -> Path:
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = parts.get("path") or ""
    variable = re.fullmatch(r'\w{3,}:"?(.+?)"?:[^:]+', path)  # which older versions leave whole
    return Path(variable[1] if variable else path)


def assigned_crs(layers: list[QgsRasterLayer]) -> QgsCoordinateReferenceSystem:
    """The CRS that QGIS was told for the first layer whose file has none."""
    untagged = (layer.crs() for layer in layers if not layer.dataProvider().crs().isValid())
    return next((crs for crs in untagged if crs.isValid()), QgsCoordinateReferenceSystem())


def raster_file(
    layer: QgsRasterLayer, untagged_crs: QgsCoordinateReferenceSystem, scratch: Path
) -> Path:
    """The layer's own file, or a VRT if the layer is only a part of it or has another CRS.

    Either way it is named as on the command line, whatever the Layers panel calls it, so that a
    model finds its layers again. Processing's temporary files have no such name: all are OUTPUT.
    """
    path = source_path(layer)
    if layer.providerType() != "gdal" or not path.name or not path.exists():
        raise QgsProcessingException(
            f"{layer.name()} is not a raster file on this computer. Save it as a GeoTIFF "
            "(right-click the layer, Export > Save As) and use that."
        )
    name = path.stem
    if Path(layer.source()) != path:  # such as NETCDF:"climate.nc":rainfall
        variable = re.split("[:/]", layer.source())[-1].strip('"')
        name = re.sub(r"^Band(?=\d+$)", lambda _: f"{path.stem}_", variable)
    elif path.is_relative_to(QgsProcessingUtils.tempFolder()) and name == "OUTPUT":
        name = layer.name()
    else:
        own_crs = layer.dataProvider().crs()
        if not layer.crs().isValid() or layer.crs() == (
            own_crs if own_crs.isValid() else untagged_crs
        ):
            return path.absolute()
    virtual = _new_file(scratch, name, ".vrt")
    crs = wkt(layer.crs()) or None
    if not gdal.Translate(str(virtual), layer.source(), format="VRT", outputSRS=crs):
        raise QgsProcessingException(f"{layer.name()} cannot be read: {gdal.GetLastErrorMsg()}")
    return virtual


def vector_file(source: QgsProcessingFeatureSource, scratch: Path) -> Path:
    """The features that are filtered or selected, with unsaved edits, in the layer's CRS."""
    # Records with no species column are named after their file.
    path = _new_file(scratch, source.sourceName(), ".gpkg")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.layerName = "GPKG", "features"
    options.layerOptions = ["FID=feature_number"]  # merged layers repeat values of "fid"
    writer = QgsVectorFileWriter.create(
        str(path),
        source.fields(),
        source.wkbType(),
        source.sourceCrs(),
        QgsCoordinateTransformContext(),
        options,
    )
    # The program mends or accounts for bad geometries, where QGIS would drop them or stop.
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    features = source.getFeatures(QgsFeatureRequest(), unchecked)
    is_open = writer.hasError() == QgsVectorFileWriter.WriterError.NoError
    if not is_open or not all(map(writer.addFeature, features)):
        raise QgsProcessingException(
            f"{source.sourceName()} cannot be handed to sdm-maxent: {writer.errorMessage()}"
        )
    return path  # the writer closes the file as it goes out of scope


def _new_file(scratch: Path, name: str, suffix: str) -> Path:
    stem = re.sub(r'[<>:"/\\|?*!\x00-\x1f]', "_", name)[:100] or "layer"
    return Path(tempfile.mkdtemp(dir=scratch), stem + suffix)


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
        return vector_file(source, self.scratch)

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
        return given if given.isValid() else assigned_crs(self._layers)

    def _raster(self, layer: core.QgsRasterLayer | None) -> Path:
        if layer is None:
            raise QgsProcessingException("One of the rasters cannot be opened. Check their files.")
        return raster_file(layer, self._untagged_crs, self.scratch)

    def _value(self, setting: dict[str, Any]) -> Any:
        name, kind = setting["name"], setting["kind"]
        if name == "layer_crs":
            return wkt(self._untagged_crs)
        if self.parameters.get(name) in (None, ""):
            return None
        if kind == "crs":
            return wkt(self.get("Crs", name))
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
