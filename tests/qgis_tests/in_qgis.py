"""Runs in QGIS's Python: answers each line of code from the `qgis` fixture with a line of JSON."""

import json
import os
import sys
import traceback

from qgis import core, utils
from qgis.PyQt.QtCore import QEventLoop, QSize, QTimer
from qgis.PyQt.QtGui import QColor

answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
os.dup2(2, 1)  # whatever QGIS prints is no answer
application = core.QgsApplication([], True)
application.initQgis()

import processing  # noqa: E402
from processing.core.Processing import Processing  # noqa: E402

Processing.initialize()
project = core.QgsProject.instance()


def colours(layers, points, reach, crs=None, during=None):
    """The colour drawn at each point, in a view this far around it. None where it is clear."""
    found = []
    for x, y in points:
        view = core.QgsMapSettings()
        view.setLayers(layers)
        view.setDestinationCrs(crs or layers[0].crs())
        view.setExtent(core.QgsRectangle(x - reach, y - reach, x + reach, y + reach))
        if during:
            view.setIsTemporal(True)
            view.setTemporalRange(during)
        view.setOutputSize(QSize(31, 31))
        view.setBackgroundColor(QColor(0, 0, 0, 0))
        job = core.QgsMapRendererSequentialJob(view)
        job.start()
        job.waitForFinished()
        colour = job.renderedImage().pixelColor(15, 15)
        found.append(colour.name() if colour.alpha() else None)
    return found


def shown():
    return [node.layer() for node in project.layerTreeRoot().findLayers() if node.isVisible()]


def legend(group=None):
    """The Layers panel as nested lists, with a star on what is ticked."""
    entries = []
    for node in (group or project.layerTreeRoot()).children():
        name = node.name() + "*" * node.itemVisibilityChecked()
        if isinstance(node, core.QgsLayerTreeGroup):
            entries.append([name, legend(node)])
        else:
            entries.append(name if node.layer() and node.layer().isValid() else f"BROKEN {name}")
    return entries


def install(zip_file):
    """The steps of "Install from ZIP", whose own function needs the main window."""
    from pyplugin_installer.unzip import unzip

    folder = core.QgsApplication.qgisSettingsDirPath() + "python/plugins"
    os.makedirs(folder)
    unzip(zip_file, folder)
    sys.path.append(folder)
    utils.plugin_paths = [folder]
    utils.updateAvailablePlugins()
    (name,) = utils.available_plugins
    return utils.loadPlugin(name) and utils.startProcessingPlugin(name)


def add(layer):
    assert layer.isValid()
    return project.addMapLayer(layer)


class Log(core.QgsProcessingFeedback):
    def __init__(self, cancel_at=None):
        super().__init__()
        self.lines, self.cancel_at = [], cancel_at

    def pushInfo(self, line):
        self.lines.append(line)
        if self.cancel_at and line.startswith(self.cancel_at):
            self.cancel()

    def reportError(self, line, fatalError=False):
        self.pushInfo(line)

    def setProgressText(self, line):
        self.pushInfo(line)


def run(command, load=False, cancel_at=None, **parameters):
    """An algorithm's outputs, or its `error`, and its `log`."""
    log = Log(cancel_at)
    runner = processing.runAndLoadResults if load else processing.run
    try:
        return runner(f"sdm_maxent:{command}", parameters, feedback=log) | {"log": log.lines}
    except core.QgsProcessingException as error:
        return {"error": str(error), "log": log.lines}


def run_in_background(command, **parameters):
    """In another thread, as the algorithm's dialog does."""
    from processing.gui.Postprocessing import handleAlgorithmResults

    algorithm = application.processingRegistry().algorithmById(f"sdm_maxent:{command}")
    context, log, waiting = core.QgsProcessingContext(), Log(), QEventLoop()
    context.setProject(project)
    task = core.QgsProcessingAlgRunnerTask(algorithm, parameters, context, log)
    task.executed.connect(lambda *_: QTimer.singleShot(0, waiting.quit))
    application.taskManager().addTask(task)
    waiting.exec()
    handleAlgorithmResults(algorithm, context, log, False)
    return log.lines


for line in sys.stdin:
    code, arguments = json.loads(line)
    try:
        project.clear()
        exec(code)
        answer = json.dumps({"value": globals()["call"](**arguments)})
    except Exception:
        answer = json.dumps({"traceback": traceback.format_exc()})
    print(answer, file=answers, flush=True)
os._exit(0)  # QGIS can crash as Python takes it apart
