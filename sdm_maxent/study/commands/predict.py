"""The `predict` command: a fitted model on the layers of another place or time."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.maps.writing import Map, Totals
from sdm_maxent.models.loading import load_model
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.records.fates import coordinates_of
from sdm_maxent.records.swd import SwdTable, is_swd
from sdm_maxent.sampling.swd import require_table_settings
from sdm_maxent.scenarios.patterns import find_scenarios, is_pattern
from sdm_maxent.scenarios.scenario import PresentFiles, Scenario
from sdm_maxent.settings import Settings
from sdm_maxent.study.results.folders import check_free
from sdm_maxent.study.results.jobs import run_job
from sdm_maxent.study.results.parts import run_with_parts
from sdm_maxent.study.results.projection import Projection, projection_closing
from sdm_maxent.study.results.provenance import checksums, input_files, seen_from
from sdm_maxent.study.results.tables import write_csv
from sdm_maxent.summaries import Summary


def project(model_file: Path, sources: list[Path], out: Path, settings: Settings) -> Any:
    check_free(out, settings.overwrite)
    model_file = model_file / "model.sdm" if model_file.is_dir() else model_file
    model = load_model(model_file).without(*settings.without)
    if not any(map(is_pattern, sources)) and is_swd(sources):
        table = TableProjection(model, [model_file, *sources], out, settings)
        return run_job(table, settings.overwrite)
    if settings.area is None and model.about_.ground.cells is None:
        _check_no_area_is_lost(model, model_file)
    (found,) = find_scenarios(sources).values()
    present = settings.present and PresentFiles.at(settings.present)
    job = Projection(model, Scenario(found.members, present), out, settings)
    files = [each.path.name for each in job.maps(out)]
    files += ["change.tif", "present.tif"] if job.maps_change else []
    check_free(out, settings.overwrite, files=["summary.json", *files])
    job.inputs = seen_from(out, checksums(input_files(model_file, job.files, settings)))
    results = run_with_parts({out: job}, {out: [*job.parts.values()]}, settings.overwrite)
    if results.failures:
        raise results.failures[out]
    return results.summaries[out]


def _check_no_area_is_lost(model: Maxent, model_file: Path) -> None:
    """An older model file holds no outline, and only the summary beside it tells of an area."""
    area, km = None, model.about_.settings.get("buffer")
    with suppress(OSError, ValueError, LookupError, TypeError):
        area = json.loads(model_file.with_name("summary.json").read_bytes())["settings"]["area"]
    limits = [f"--area {area}"] if area not in (None, "all", *model.layers_) else []
    limits += [f"--buffer {km:g}"] if km else []
    if limits:
        raise InputError(
            f"{model_file} was fitted with {' and '.join(limits)}, by an older release that did "
            "not store that outline. Give --area ('all' for every cell), or fit it again."
        )


class TableProjection:
    """The job that scores the rows of an SWD table."""

    layers = None

    def __init__(self, model: Maxent, files: list[Path], folder: Path, settings: Settings) -> None:
        require_table_settings(settings, "predict")
        self.model, self.table, self.folder = model, SwdTable(files[-1], model.layers_), folder
        self.owner: str | None = None
        self.closing = projection_closing(model, settings, seen_from(folder, checksums(files)))

    def maps(self, draft: Path) -> list[Map]:
        return []

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        cloglog, (x, y) = self.model.predict(self.table.values), coordinates_of(self.table.points)
        cloglog[self.table.values.isna().all(axis=1)] = np.nan
        write_csv(draft / "predictions.csv", pd.DataFrame({"x": x, "y": y, "cloglog": cloglog}))
        rows = {"read": len(x), "predicted": np.isfinite(cloglog).sum()}
        return {"species": self.model.about_.species, "rows": rows, **self.closing}
