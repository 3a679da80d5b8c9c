"""`fit` and `predict` on Maxent's SWD tables. With no rasters there is no map and no report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from sdm_maxent import evaluation
from sdm_maxent.errors import InputError
from sdm_maxent.geo.fates import Fate
from sdm_maxent.geo.placement import write_records
from sdm_maxent.geo.points import coordinates_of
from sdm_maxent.geo.swd import SwdTable
from sdm_maxent.models.lambdas import write_lambdas
from sdm_maxent.models.maxent import Maxent, load_model
from sdm_maxent.progress import track
from sdm_maxent.report.qgis import write_styles
from sdm_maxent.study.fit import FitResults, account_for_the_rest, record_counts, species_folders
from sdm_maxent.study.folders import check_free, staged, write_csv
from sdm_maxent.study.inputs import checksums, chosen_species
from sdm_maxent.study.region import missing_layers, rows_by_species
from sdm_maxent.study.settings import Settings, option
from sdm_maxent.study.summaries import Summary, to_json, versions

APPLICABLE = {
    *("species", "occurrence_crs", "min_records", "categorical", "continuous", "missing"),
    *("features", "regularization", "clamp", "seed", "folds", "fold_count", "lambdas"),
    *("without", "map_only", "overwrite", "threads"),
}


def fit_tables(occurrences: Any, sources: Any, out: Path, settings: Settings) -> FitResults:
    samples, (background,) = occurrences, sources
    _check(settings, "fit")
    cells = SwdTable(background, crs=settings.occurrence_crs)
    table = SwdTable(samples, list(cells.values), settings.occurrence_crs)
    records = _with_fates(table)
    names, rows_of = chosen_species(records, settings), rows_by_species(records)
    if not names:
        raise InputError(f"{samples} has no species name in its first column.")
    folders = species_folders(names, out, settings.overwrite)

    results, inputs = FitResults(), checksums([samples, background])
    for name in track(names, "Fitting", len(names)):
        own = records.iloc[rows_of[name]].copy()
        try:
            with staged(folders[name], settings.overwrite, name) as draft:
                summary = _fit_one(own, table.values, cells, draft, settings)
                summary = {
                    "species": name,
                    "folder": folders[name].name,
                    **summary,
                    "inputs": inputs,
                }
                (draft / "summary.json").write_text(to_json(summary), encoding="utf-8")
            results.summaries.append(summary)
        except InputError as error:
            results.fail(name, error)
    account_for_the_rest(records, results, out, settings.overwrite)
    return results


def project_table(model_file: Path, source: Path, out: Path, settings: Settings) -> Summary:
    _check(settings, "predict")
    check_free(out, settings.overwrite, files=["predictions.csv", "summary.json"])
    model = load_model(model_file).without(*settings.without)
    table = SwdTable(source, model.layers_)
    cloglog, (x, y) = model.predict(table.values), coordinates_of(table.points)
    cloglog[table.values.isna().all(axis=1)] = np.nan
    summary = {
        "species": model.about_.get("species"),
        "rows": {"read": len(x), "predicted": np.isfinite(cloglog).sum()},
        "settings": model.get_params() | settings.described("predict"),
        "inputs": checksums([model_file, source]),
        "versions": versions(),
    }
    with staged(out, settings.overwrite) as draft:
        write_csv(draft / "predictions.csv", pd.DataFrame({"x": x, "y": y, "cloglog": cloglog}))
        (draft / "summary.json").write_text(to_json(summary), encoding="utf-8")
    return summary


def _check(settings: Settings, command: str) -> None:
    others = [setting.name for setting in Settings.of(command) if setting.name not in APPLICABLE]
    if given := settings.changed(*others):
        raise InputError(
            f"{option(given[0])} does not go with SWD tables. Drop it, or give rasters."
        )


def _with_fates(table: SwdTable) -> gpd.GeoDataFrame:
    """As in Maxent, duplicates share their coordinates."""
    points, gaps = table.points, table.values.isna()
    x, y = coordinates_of(points)
    repeats = pd.DataFrame({"species": points["species"], "x": x, "y": y}).duplicated()
    reasons = {
        Fate.NO_SPECIES.value: points["species"].isna(),
        Fate.OUTSIDE_AREA.value: gaps.all(axis=1),
        Fate.DUPLICATE.value: repeats & ~np.isnan(x + y),
    }
    fates = np.select([*reasons.values()], [*reasons], Fate.USED.value)
    return points.assign(fate=fates, missing_layers=missing_layers(gaps.to_numpy().T, tuple(gaps)))


def _fit_one(
    records: gpd.GeoDataFrame,
    values: pd.DataFrame,
    cells: SwdTable,
    draft: Path,
    settings: Settings,
) -> Summary:
    used = records.index[records["fate"] == Fate.USED]
    if len(used) < settings.min_records:
        raise InputError(f"It has {len(used)} usable records, and needs {settings.min_records}.")
    known = cells.values.notna().any(axis=1)
    X = pd.concat([values.loc[used], cells.values[known]])
    model = Maxent(
        settings.missing,
        settings.features,
        settings.regularization,
        settings.categorical,
        settings.clamp,
        settings.seed,
    ).fit(X, np.arange(len(X)) < len(used))
    assert model.sample_ is not None
    places = np.hstack([coordinates_of(records.loc[used]), coordinates_of(cells.points[known])])
    if (
        all(t.crs and t.crs.is_geographic for t in (records, cells.points))
        and not np.isnan(places).any()
    ):
        model.sample_ = replace(model.sample_, coordinates=places)
    model.about_ = {
        "species": records["species"][used[0]],
        "folds": {"method": settings.folds, "count": settings.fold_count},
    }
    records.loc[used, "suitability"] = model.predict(values.loc[used])
    records.loc[used[records["suitability"][used].isna()], "fate"] = Fate.INCOMPLETE.value
    write_records(records, draft / "records.gpkg")
    write_styles(draft / "records.gpkg")
    model.save(draft / "model.sdm")
    if settings.lambdas:
        write_lambdas(model, draft / "model.lambdas")

    scores = {"regularized_gain": model.gain_}
    if not settings.map_only:
        tables = {
            "scores": evaluation.cross_validate(model),
            "thresholds": evaluation.thresholds(model),
            "importance": evaluation.permutation_importance(model),
            "response-curves": evaluation.response_curves(model),
        }
        for name, table in tables.items():
            write_csv(draft / f"{name}.csv", table)
        scores |= tables["scores"].drop(columns=["held_out", "records"]).iloc[0].to_dict()
        scores |= evaluation.fit_statistics(model).to_dict()
    return {
        "records": record_counts(records),
        "background": {"read": len(known), "cells": known.sum()},
        "layers": {
            name: {"type": "categorical" if name in settings.categorical else "continuous"}
            for name in model.layers_
        },
        "scores": scores,
        "settings": settings.described("fit"),
        "seed": settings.seed,
        "versions": versions(),
    }
