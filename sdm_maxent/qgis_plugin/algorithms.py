"""One Processing algorithm for each command."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qgis import core

from . import program, results
from .parameters import TABLES, Values, define

MOST_RESULTS_LOADED = 10

_ABOUT_LAYERS = (
    "A layer is known by the name of its file, or of its band or variable in a file of several. "
    "Layers may have gaps, and may differ in grid and CRS."
)


class Command(core.QgsProcessingAlgorithm):
    purpose: str
    # Files of a result that the next step of a model can take, by the name of the output.
    files: tuple[tuple[str, str, Any], ...] = (
        ("report", "report.html", core.QgsProcessingOutputHtml),
    )

    def name(self) -> str:
        return self.displayName().lower()

    def displayName(self) -> str:
        return type(self).__name__

    def shortHelpString(self) -> str:
        return f"{self.purpose}\n{_ABOUT_LAYERS}"

    def createInstance(self) -> Command:
        return type(self)()

    def initAlgorithm(self, config: Any = None) -> None:
        rasters = core.QgsProcessing.SourceType.TypeRaster
        for parameter in (
            self.first_parameter(),
            core.QgsProcessingParameterMultipleLayers("layers", "Environmental layers", rasters),
            *map(define, program.ABOUT["settings"][self.name()]),
            core.QgsProcessingParameterBoolean("load", "Add the results to the map", True),
            core.QgsProcessingParameterFolderDestination("out", "Folder for the results"),
        ):
            self.addParameter(parameter)
        for name, _, output in self.files:
            self.addOutput(output(name, name.capitalize()))

    def first_parameter(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterFeatureSource("occurrences", "Species records", TABLES)

    def first_argument(self, values: Values) -> Path:
        return values.features("occurrences")

    def folder(self, out: Path, summary: dict[str, Any]) -> Path:
        """Where the result is, if there is only one."""
        return out

    def processAlgorithm(
        self, parameters: dict[str, Any], context: Any, feedback: Any
    ) -> dict[str, Any]:
        command = [program.find_program(), self.name(), "--json"]
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sdm-maxent-")))
            values = Values(self, parameters, context, scratch)
            out = Path(values.get("FileOutput", "out")).absolute()
            command += map(str, [self.first_argument(values), *values.rasters(), f"--out={out}"])
            command += values.options(program.ABOUT["settings"][self.name()])
            if "--overwrite" in command and context.project() is not None:
                stack.enter_context(results.released(out, context.project()))
            printed = program.run(command, scratch, feedback)

        is_one = not isinstance(printed, list)
        folders = [self.folder(out, printed)] if is_one else [out / s["folder"] for s in printed]
        if values.get("Boolean", "load"):
            for folder in folders[:MOST_RESULTS_LOADED]:
                results.load_on_completion(folder, context, is_shown=folder == folders[0])
            if len(folders) > MOST_RESULTS_LOADED:
                feedback.pushInfo(f"The first {MOST_RESULTS_LOADED} are loaded. All are in {out}")
        # With several species there is no one map or model that a next step could mean.
        paths = {name: folders[0] / file for name, file, _ in self.files if is_one}
        return {"out": str(out)} | {
            name: str(path) for name, path in paths.items() if path.exists()
        }


class Inspect(Command):
    purpose = "Shows which layers have gaps, and how many cells and records they would cost."


class Compare(Command):
    purpose = "Fits each method for gaps, scores them on the same records, and says which to use."


class Fit(Command):
    purpose = (
        "Fits a Maxent model to each species, maps its habitat suitability and evaluates it. "
        "Records and cells that lack some of the layers are kept."
    )
    files = (
        *Command.files,
        ("suitability", "suitability.tif", core.QgsProcessingOutputRasterLayer),
        ("model", "model.sdm", core.QgsProcessingOutputFile),
    )

    def folder(self, out: Path, summary: dict[str, Any]) -> Path:
        return out / summary["folder"]


class Predict(Command):
    purpose = "Maps a fitted model in another place or time, from layers of the same names."
    files = Fit.files[:2]

    def first_parameter(self) -> core.QgsProcessingParameterDefinition:
        return core.QgsProcessingParameterFile("model", "Model, from Fit", extension="sdm")

    def first_argument(self, values: Values) -> Path:
        return Path(values.get("File", "model")).absolute()
