"""Bringing results into the open project, and letting go of those that are about to be replaced."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from qgis import core
from qgis.PyQt.QtCore import QMetaObject, QObject, Qt, QThread, pyqtSlot
from qgis.PyQt.QtXml import QDomDocument

from .parameters import source_path

_FOLDER, _RANK = "sdm_maxent/folder", "sdm_maxent/rank"
_placers: list[Any] = []  # QGIS does not keep the Python half of a post-processor alive


def load_on_completion(folder: Path, context: core.QgsProcessingContext, is_shown: bool) -> None:
    """Have Processing load a result's layers, styled and arranged as in its own project."""
    project = ElementTree.parse(folder / "project.qgs")
    definitions = {each.findtext("id"): each for each in project.iter("maplayer")}
    nodes = project.findall("layer-tree-group/layer-tree-group/layer-tree-layer")  # no members
    placer = {"folder": str(folder), "title": project.findtext("title"), "is_shown": is_shown}
    layers = [_layer(definitions[node.get("id")], folder) for node in nodes]
    for rank, layer in enumerate(layers):
        layer.setCustomProperty(_FOLDER, str(folder))
        layer.setCustomProperty(_RANK, rank)
        context.temporaryLayerStore().addMapLayer(layer)
        details = context.LayerDetails(layer.name(), context.project(), layer.name())
        details.forceName = True
        is_on = nodes[rank].get("checked") == "Qt::Checked"
        _placers.append(_Placer(placer | {"is_on": is_on, "new": [each.id() for each in layers]}))
        details.setPostProcessor(_placers[-1])
        context.addLayerToLoadOnCompletion(layer.id(), details)


def _layer(definition: ElementTree.Element, folder: Path) -> core.QgsMapLayer:
    kind = core.QgsRasterLayer if definition.get("type") == "raster" else core.QgsVectorLayer
    layer = kind(
        str(folder / definition.findtext("datasource", "")), definition.findtext("layername")
    )
    style = ElementTree.Element("qgis", version="3.22.0")
    style.extend(each for each in definition if each.tag in ("pipe", "renderer-v2", "temporal"))
    document = QDomDocument()
    document.setContent(ElementTree.tostring(style, encoding="unicode"))
    parts = core.QgsMapLayer.StyleCategory
    layer.importNamedStyle(document, parts.Symbology | parts.Temporal)
    return layer


class _Placer(core.QgsProcessingLayerPostProcessorInterface):
    """Moves a layer that was just loaded into its result's group, in place of an earlier run's."""

    def __init__(self, place: dict[str, Any]) -> None:
        super().__init__()
        self.place = place

    def postProcessLayer(self, layer: core.QgsMapLayer, context: Any, feedback: Any) -> None:
        project, folder = context.project(), self.place["folder"]
        root = project.layerTreeRoot()
        groups = [group for group in root.findGroups() if group.customProperty(_FOLDER) == folder]
        group = groups[0] if groups else root.insertGroup(0, self.place["title"])
        group.setCustomProperty(_FOLDER, folder)
        group.setItemVisibilityChecked(self.place["is_shown"])
        group.setExpanded(self.place["is_shown"])
        for key, other in project.mapLayers().items():
            if other.customProperty(_FOLDER) == folder and key not in self.place["new"]:
                project.removeMapLayer(key)

        loaded, rank = root.findLayer(layer.id()), layer.customProperty(_RANK)
        below = (
            i for i, node in enumerate(group.children()) if node.customProperty(_RANK, 0) > rank
        )
        node = group.insertLayer(next(below, -1), layer)
        node.setCustomProperty(_RANK, rank)
        node.setItemVisibilityChecked(self.place["is_on"])
        node.setExpanded(self.place["is_on"])
        if loaded is not None:
            loaded.parent().removeChildNode(loaded)


@contextmanager
def released(folder: Path, project: core.QgsProject) -> Iterator[None]:
    """Close the results in the folder that the project shows, and open them again afterwards.

    Windows cannot replace an open file, and elsewhere QGIS would go on showing the old one.
    """
    layers = _OpenResults(folder, project)
    layers.moveToThread(project.thread())  # only that thread may touch the project's layers
    is_here = QThread.currentThread() == project.thread()
    ways = Qt.ConnectionType
    way = ways.DirectConnection if is_here else ways.BlockingQueuedConnection
    QMetaObject.invokeMethod(layers, "close", way)
    try:
        yield
    finally:
        QMetaObject.invokeMethod(layers, "reopen", way)


class _OpenResults(QObject):
    def __init__(self, folder: Path, project: core.QgsProject) -> None:
        super().__init__()
        self.folder, self.project = folder.resolve(), project
        self.sources: dict[str, str] = {}

    @pyqtSlot()
    def close(self) -> None:
        for key, layer in self.project.mapLayers().items():
            if layer.providerType() not in ("gdal", "ogr") or layer.isEditable():
                continue
            home = source_path(layer).resolve().parent
            if home.is_relative_to(self.folder) and (home / ".sdm-maxent.json").exists():
                self.sources[key] = layer.source()
                self._point(layer, "")

    @pyqtSlot()
    def reopen(self) -> None:
        for key, source in self.sources.items():
            if (layer := self.project.mapLayer(key)) is not None:
                self._point(layer, source)

    def _point(self, layer: core.QgsMapLayer, source: str) -> None:
        options = core.QgsDataProvider.ProviderOptions()
        layer.setDataSource(source, layer.name(), layer.providerType(), options)
        layer.triggerRepaint()
