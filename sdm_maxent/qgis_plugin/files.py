"""Layers as QGIS holds them, turned into files that the program can read."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from osgeo import gdal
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
