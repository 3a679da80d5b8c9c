"""What qgis_screenshots.py does inside QGIS, once the demo's project is open."""

import os
import traceback
from pathlib import Path

import processing
import pyplugin_installer
from qgis.core import QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QDockWidget, QToolBar, QTreeView
from qgis.utils import iface


def take_screenshots():
    window, demo = iface.mainWindow(), Path("demo").absolute()
    pyplugin_installer.instance().installFromZipFile("sdm_maxent_qgis.zip")
    for panel in window.findChildren(QDockWidget):
        panel.setVisible(panel.objectName() in ("Layers", "ProcessingToolbox"))
    for bar in window.findChildren(QToolBar):
        if bar.parent() is window:
            bar.setVisible(bar.objectName() in ("mFileToolBar", "mMapNavToolBar"))
    tools = window.findChild(QDockWidget, "ProcessingToolbox").findChild(QTreeView)
    tools.expand(tools.model().index(tools.model().rowCount() - 1, 0))
    tools.scrollToBottom()
    iface.messageBar().clearWidgets()
    window.resize(1200, 680)
    QTest.qWait(3000)
    window.grab().save("qgis-project.png")

    project = QgsProject.instance()
    project.clear()
    layers = [QgsRasterLayer(str(path), path.stem) for path in demo.glob("layers/*.tif")]
    text = f"{(demo / 'records.csv').as_uri()}?xField=longitude&yField=latitude&crs=EPSG:4326"
    records = QgsVectorLayer(text, "records", "delimitedtext")
    project.addMapLayers([*layers, records])
    chosen = {
        "occurrences": records.id(),
        "layers": [layer.id() for layer in layers],
        "species": "Cloud frog",
    }
    dialog = processing.createAlgorithmDialog("sdm_maxent:fit", chosen)
    dialog.show()
    dialog.resize(900, 720)
    QTest.qWait(1000)
    dialog.grab().save("qgis-fit.png")


def main():
    try:
        take_screenshots()
    except Exception:
        os.write(2, traceback.format_exc().encode())
        os._exit(1)
    os._exit(0)  # without being asked to save the project


QTimer.singleShot(1000, main)
