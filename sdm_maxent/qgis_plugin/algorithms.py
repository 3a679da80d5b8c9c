"""The plugin's entry in the Processing Toolbox, with one algorithm for each command."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis import core
from qgis.core import QgsApplication, QgsProcessingProvider

from . import program, results
from .parameters import TABLES, Values, define, several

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
        return type(self).__name__.lower()

    def displayName(self) -> str:
        return type(self).__name__

    def shortHelpString(self) -> str:
        return f"{self.purpose}\n{_ABOUT_LAYERS}"

    def createInstance(self) -> Command:
        return type(self)()

    def initAlgorithm(self, config: Any = None) -> None:
        for parameter in (
            *self.inputs(),
            *map(define, program.ABOUT["settings"][self.name()]),
            core.QgsProcessingParameterBoolean("load", "Add the results to the map", True),
            core.QgsProcessingParameterFolderDestination("out", "Folder for the results"),
        ):
            self.addParameter(parameter)
        for name, _, output in self.files:
            self.addOutput(output(name, name.capitalize()))

    def inputs(self) -> list[core.QgsProcessingParameterDefinition]:
        records = core.QgsProcessingParameterFeatureSource("occurrences", "Species records", TABLES)
        return [records, _layers()]

    def arguments(self, values: Values) -> list[Path]:
        return [values.features("occurrences"), *values.rasters()]

    def folder(self, out: Path, summary: dict[str, Any]) -> Path:
        """Where the result is, if there is only one."""
        return out

    def folders_to_load(self, out: Path, printed: Any) -> list[Path]:
        if isinstance(printed, list):
            return [out / summary["folder"] for summary in printed]
        return [self.folder(out, printed)]

    def processAlgorithm(
        self, parameters: dict[str, Any], context: Any, feedback: Any
    ) -> dict[str, Any]:
        command = [program.find_program(), self.name(), "--json"]
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sdm-maxent-")))
            values = Values(self, parameters, context, scratch)
            out = Path(values.get("FileOutput", "out")).absolute()
            command += map(str, [*self.arguments(values), f"--out={out}"])
            command += values.options(program.ABOUT["settings"][self.name()])
            # A study replaces its outdated results unasked.
            if ("--overwrite" in command or self.name() == "run") and context.project() is not None:
                stack.enter_context(results.released(out, context.project()))
            printed = program.run(command, scratch, feedback)

        if values.get("Boolean", "load"):
            folders = self.folders_to_load(out, printed)
            for folder in folders[:MOST_RESULTS_LOADED]:
                results.load_on_completion(folder, context, is_shown=folder == folders[0])
            if len(folders) > MOST_RESULTS_LOADED:
                feedback.pushInfo(f"The first {MOST_RESULTS_LOADED} are loaded. All are in {out}")
        # With several species there is no one map or model that a next step could mean.
        files = () if isinstance(printed, list) else self.files
        paths = {name: self.folder(out, printed) / file for name, file, _ in files}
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
        ("habitat", "habitat.gpkg", core.QgsProcessingOutputVectorLayer),
        ("habitat_by_zone", "zones.gpkg", core.QgsProcessingOutputVectorLayer),
        ("model", "model.sdm", core.QgsProcessingOutputFile),
    )

    def folder(self, out: Path, summary: dict[str, Any]) -> Path:
        return out / summary["folder"]


class Predict(Command):
    purpose = (
        "Maps a fitted model in another place or time, from layers of the same names. For the "
        "consensus of several climate models, give a pattern such as future/bio_{gcm}_2050.tif: "
        "each value of a {field} that names files is one member."
    )
    files = Fit.files[:-1]

    def inputs(self) -> list[core.QgsProcessingParameterDefinition]:
        models = "Models (*.sdm *.lambdas)"
        pattern = "Layers of a set of scenarios: a path with {fields}; put ; between several"
        return [
            core.QgsProcessingParameterFile("model", "Model, from Fit", fileFilter=models),
            _layers(optional=True),
            core.QgsProcessingParameterString("pattern", pattern, optional=True),
        ]

    def arguments(self, values: Values) -> list[Path]:
        patterns = [Path(text).expanduser() for text in several(values.get("String", "pattern"))]
        if not (layers := [*values.rasters(), *patterns]):
            raise core.QgsProcessingException("Choose the environmental layers, or give a pattern.")
        return [path.absolute() for path in (Path(values.get("File", "model")), *layers)]


class Run(Command):
    purpose = (
        "Maps the species, regions and scenarios of a study file, and redoes only what has changed "
        "in the folder. The richness maps are added to the map; the study's project has the rest."
    )
    files = (
        ("report", "index.html", core.QgsProcessingOutputHtml),
        ("project", "project.qgs", core.QgsProcessingOutputFile),
    )

    def displayName(self) -> str:
        return "Run a study"

    def shortHelpString(self) -> str:
        return self.purpose

    def inputs(self) -> list[core.QgsProcessingParameterDefinition]:
        return [core.QgsProcessingParameterFile("study", "Study file", extension="toml")]

    def arguments(self, values: Values) -> list[Path]:
        return [Path(values.get("File", "study")).absolute()]

    def folders_to_load(self, out: Path, printed: Any) -> list[Path]:
        scenarios = ((out / job["folder"]).parent for job in printed["jobs"] if job["folder"])
        return list(dict.fromkeys(each.parent / "richness" / each.name for each in scenarios))


def _layers(optional: bool = False) -> core.QgsProcessingParameterDefinition:
    rasters = core.QgsProcessing.SourceType.TypeRaster
    return core.QgsProcessingParameterMultipleLayers(
        "layers", "Environmental layers", rasters, optional=optional
    )


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "sdm_maxent"

    def name(self) -> str:
        return "SDM Maxent"

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        ProcessingConfig.addSetting(
            Setting(
                self.name(), program.SETTING, "The sdm-maxent program", "", valuetype=Setting.FILE
            )
        )
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(program.SETTING)

    def loadAlgorithms(self) -> None:
        for algorithm in (Inspect, Fit, Predict, Compare, Run):
            self.addAlgorithm(algorithm())


class Plugin:
    def initProcessing(self) -> None:
        self.provider = Provider()
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)
