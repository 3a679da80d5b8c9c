"""The Python functions that stand for the commands. Their keywords are the commands' settings."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Unpack

import numpy as np
import pandas as pd

from sdm_maxent import keywords
from sdm_maxent.core.problem import Problem, Recipe
from sdm_maxent.errors import InputError
from sdm_maxent.evaluation.scores import threshold
from sdm_maxent.layers.grid import LONLAT, reproject
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.derived import as_mapped
from sdm_maxent.maps.series import write_all
from sdm_maxent.maps.writing import SuitabilityMap
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.protocols import Scorer, training_sample
from sdm_maxent.notes import option
from sdm_maxent.records.fates import Fate, placed_at, with_points
from sdm_maxent.results import inspection
from sdm_maxent.results.comparison import Comparison, comparison_owner
from sdm_maxent.results.fit import FitResult
from sdm_maxent.results.folders import Destination
from sdm_maxent.results.manifest import Manifest
from sdm_maxent.results.projection import Projection, present_source
from sdm_maxent.sampling.training import training_for
from sdm_maxent.scenarios.layers import fitted_period, layers_for, remembered
from sdm_maxent.scenarios.pairing import left_out
from sdm_maxent.scenarios.scenario import Scenario, as_sources, find_scenarios
from sdm_maxent.settings import OF_ANY_SITES, Settings
from sdm_maxent.threads import using_threads

if TYPE_CHECKING:
    import xarray

File: TypeAlias = str | PathLike[str]
Records: TypeAlias = File | pd.DataFrame
Source: TypeAlias = "File | Layers | xarray.Dataset | xarray.DataArray"
Sources: TypeAlias = "Source | Sequence[Source]"
Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("sdm_maxent")


def _with_settings(function: Function) -> Function:
    """Show the settings as keywords in `help` and in notebooks, which read no type annotation."""
    settings, own = Settings.of(f"sdm.{function.__name__}"), inspect.signature(function)
    added = (
        inspect.Parameter(s.name, inspect.Parameter.KEYWORD_ONLY, default=s.default)
        for s in settings
    )
    parameters = [*list(own.parameters.values())[:-1], *added]
    function.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    entries = "".join(f"\n{each.name}\n    {each.metadata['help']}" for each in settings)
    function.__doc__ = f"{inspect.getdoc(function)}\n\nOther Parameters\n----------------{entries}"
    return function


@_with_settings
def fit(records: Records, layers: Sources, **settings: Unpack[keywords.Fit]) -> Maxent:
    """Fit a model of one species.

    Parameters
    ----------
    records
        A file of records, or a DataFrame or GeoDataFrame. If it has several species, name one.
    layers
        Raster files or folders, an xarray Dataset, or what `open_layers` returns.

    Returns
    -------
    The model. Its `records_` holds every record with its fate.

    Examples
    --------
    >>> model = sdm.fit("data/demo/records.csv", "data/demo/layers", species="Cloud frog")
    >>> model.layers_[:2]
    ('elevation', 'greenness')
    """
    chosen = Settings().updated(settings, "sdm.fit")
    with using_threads(chosen.threads):
        training = training_for(records, layers, chosen)
        model, fates = training.described(training.fit())
    model.records_ = with_points(fates)
    for fate, count in fates["fate"].value_counts().drop("used").items():
        log.warning("Records not used (%s): %s.", fate, count)
    for note in (model.about_.facts or {})["notes"]:
        log.warning(note)
    return model


@_with_settings
def assess(model: Maxent, layers: Sources, **settings: Unpack[keywords.Assess]) -> FitResult:
    """Evaluate and map a model on the layers of its fit, as the `fit` command does.

    Parameters
    ----------
    model
        From `fit`, or from `load_model` with its training file beside it.
    layers
        Those that the model was fitted on. For any others, use `project`.

    Examples
    --------
    >>> model = sdm.fit("data/demo/records.csv", "data/demo/layers", species="Cloud frog")
    >>> result = sdm.assess(model, "data/demo/layers")
    >>> result.summary["verdict"]["grade"], result.suitability.dims
    ('good', ('y', 'x'))
    """
    chosen, about = Settings().updated(settings, "sdm.assess"), model.about_
    training_sample(model)
    if not about.facts:
        raise InputError(
            "Only a model from sdm.fit or the fit command of version 0.3 or later knows enough of "
            "its data for a report. Fit it again, or use the functions of sdm_maxent.evaluation."
        )
    model, changes = copy(model), chosen.described("sdm.assess")
    changes = {name: changes[name] for name in settings}
    folds = about.folds
    if "folds" in changes or "fold_count" in changes:
        method, count = changes.get("folds", folds.method), changes.get("fold_count", folds.count)
        folds, changes = type(folds)(method, count), changes | {"fold_column": None}
    fitted = about.facts["settings"]
    facts = about.facts | {"settings": fitted | changes}
    model.about_ = replace(about, folds=folds, facts=facts)
    if chosen.threshold is not None:
        cut = threshold(model, chosen.threshold)
        model.about_ = replace(model.about_, threshold_rule=chosen.threshold, threshold=cut)
    named = {} if isinstance(layers, Layers) else {n: fitted[n] for n in ("rename", "layer_crs")}
    chosen = replace(chosen, **{name: fitted.get(name) for name in OF_ANY_SITES})  # for a survey
    with using_threads(chosen.threads):
        aligned = layers_for(model, layers, Settings(**named, period=fitted_period(model)))
        return FitResult(model, _records_of(model, aligned), aligned, chosen, [about.species or ""])


@_with_settings
def project(
    model: Maxent,
    layers: "Sources | dict[str, Sources]",
    **settings: Unpack[keywords.Project],
) -> Projection:
    """Map a model in another place or time, as the `predict` command does.

    Parameters
    ----------
    model
        From `fit` or `load_model`.
    layers
        Those of the other place or time. For a consensus of climate models, give a dict of each
        one's layers, or a path with a field such as "future/{gcm}.tif".

    Examples
    --------
    >>> model = sdm.fit("data/demo/records.csv", "data/demo/layers", species="Cloud frog")
    >>> future = sdm.project(model, "data/demo/future", present="data/demo/layers")
    >>> future.summary["change"]["lost_km2"] > future.summary["change"]["gained_km2"]
    True
    """
    chosen = Settings().updated(settings, "sdm.project")
    if isinstance(layers, dict):
        members = {str(name): as_sources(own) for name, own in layers.items()}
    else:
        (found,) = find_scenarios(
            as_sources(layers), in_time=bool(remembered(model, "time"))
        ).values()
        members = found.members
    with using_threads(chosen.threads):
        present = None if chosen.present is None else present_source(chosen.present, model)
        return Projection(_without(model, chosen), Scenario(members, present), chosen)


@_with_settings
def predict_map(
    model: Maxent, layers: Sources, output: str = "cloglog", **settings: Unpack[keywords.PredictMap]
) -> "xarray.DataArray":
    """Make one map, as a georeferenced array. It is lazy if the layers are Dask arrays.

    On layers that change in time it has a dimension "time", with a map for each step.

    Parameters
    ----------
    model
        From `fit` or `load_model`.
    layers
        Those of the fit, or of another place or time.
    output
        The scale: "cloglog", "logistic", "raw" or "cumulative".

    Examples
    --------
    >>> model = sdm.fit("data/demo/records.csv", "data/demo/layers", species="Cloud frog")
    >>> suitability = sdm.predict_map(model, "data/demo/future")
    >>> bool(0 <= suitability.min() < suitability.max() <= 1)
    True
    """
    from sdm_maxent.maps.arrays import map_array

    chosen = Settings().updated(settings, "sdm.predict_map")
    with using_threads(chosen.threads):
        scorer, aligned = _ready(model, layers, chosen)
        return map_array(aligned, SuitabilityMap(PurePath(), scorer, output))


@_with_settings
def write_map(
    model: Maxent,
    layers: Sources,
    path: File,
    output: str = "cloglog",
    **settings: Unpack[keywords.WriteMap],
) -> Path:
    """Stream one map to a Cloud Optimized GeoTIFF. Memory does not grow with its size.

    On layers that change in time it is the mean over the steps.

    Parameters
    ----------
    model, layers, output
        As for `predict_map`.
    path
        The file to write.

    Examples
    --------
    >>> model = sdm.fit("data/demo/records.csv", "data/demo/layers", species="Cloud frog")
    >>> sdm.write_map(model, "data/demo/future", "future.tif").exists()
    True
    """
    chosen, path = Settings().updated(settings, "sdm.write_map"), Path(path)
    if path.exists() and not chosen.overwrite:
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
    with using_threads(chosen.threads):
        scorer, aligned = _ready(model, layers, chosen)
        write_all(aligned, [SuitabilityMap(path, scorer, output)])
    return path


@_with_settings
def inspect_gaps(
    records: Records,
    layers: Sources,
    out: File | None = None,
    **settings: Unpack[keywords.InspectGaps],
) -> inspection.Inspection:
    """Find what the gaps cost, before any fit, as the `inspect` command does.

    Parameters
    ----------
    records, layers
        As for `fit`. The records may be of many species.
    out
        A folder to save the result in at once.

    Examples
    --------
    >>> found = sdm.inspect_gaps("data/demo/records.csv", "data/demo/layers")
    >>> found["layers"]["soil_ph"]["missing_cells"] > 0
    True
    """
    chosen = Settings().updated(settings, "sdm.inspect_gaps")
    return inspection.inspect_gaps(records, layers, _folder(out, chosen), chosen)


@_with_settings
def compare_methods(
    records: Records,
    layers: Sources,
    out: File | None = None,
    **settings: Unpack[keywords.CompareMethods],
) -> Comparison:
    """Try every gap method on one species, as the `compare` command does.

    Parameters
    ----------
    records, layers
        As for `fit`.
    out
        A folder to save the result in at once.

    Examples
    --------
    >>> layers = ["data/demo/layers/soil_ph.tif", "data/demo/layers/rainfall.tif"]
    >>> result = sdm.compare_methods(
    ...     "data/demo/records.csv", layers, species="Acid orchid", background=500
    ... )
    >>> result["verdict"]["use"] in result.models
    True
    """
    chosen = Settings().updated(settings, "sdm.compare_methods")
    training, folder = training_for(records, layers, chosen), _folder(out, chosen)
    if folder:
        Destination(folder, Manifest(comparison_owner(training.species)), chosen.overwrite).check()
    with using_threads(chosen.threads):
        comparison = Comparison(training)
    if folder:
        comparison.save(folder, chosen.overwrite)
    comparison.update(comparison.summary)
    return comparison


@_with_settings
def build_problem(
    records: Records, layers: Sources, **settings: Unpack[keywords.BuildProblem]
) -> Problem:
    """Pose the paper's problem for one species, for `solve`.

    Parameters
    ----------
    records, layers
        As for `fit`.

    Returns
    -------
    `.F`, `.O`, `.m`, `.beta`, `.q` and `.feature_names`. The rows are the background's cells in
    row-major order, and then any presences that are not among them.

    Examples
    --------
    >>> problem = sdm.build_problem("data/demo/records.csv", "data/demo/layers", species="Dry lark")
    >>> problem.F.shape == problem.O.shape
    True
    """
    chosen = Settings().updated(settings, "sdm.build_problem")
    sample = training_for(records, layers, chosen).sample("aware-single")
    return sample.informed.problem(Recipe(chosen.features or "auto", chosen.regularization or 1.0))


def _folder(out: File | None, settings: Settings) -> Path | None:
    if out is None and settings.overwrite:
        raise InputError("overwrite is for the folder `out`. Give that too, or drop it.")
    return None if out is None else Path(out).expanduser()


def _without(model: Maxent, settings: Settings) -> Maxent:
    return model.without(*left_out(settings.without, model.layers_, model.about_.decisions))


def _ready(model: Maxent, sources: Any, settings: Settings) -> tuple[Scorer, Layers]:
    if settings.present is not None and not settings.unchanged:
        raise InputError(
            f"For one map, {option('present')} only supplies the layers that are "
            f"{option('unchanged')}. For range change, use sdm.project."
        )
    model = _without(model, settings)
    return as_mapped(model, settings.extrapolation), layers_for(model, sources, settings)


def _records_of(model: Maxent, layers: Layers) -> pd.DataFrame:
    """A model that was read from its files knows only the cells of the records that it used."""
    if (points := getattr(model, "records_", None)) is not None:
        table = pd.DataFrame(points.drop(columns="geometry"))
        table.attrs = dict(points.attrs)
        x, y = points.geometry.x.to_numpy(), points.geometry.y.to_numpy()
        return placed_at(table, x, y, points.crs)
    sample, crs = training_sample(model), layers.grid.crs
    lon, lat = sample.coordinates[:, sample.presence]
    x, y = reproject(lon, lat, LONLAT, crs) if crs else np.full((2, len(lon)), np.nan)
    point, suitability = np.arange(len(lon)), model.predict_values(sample.presences)
    columns: Mapping[str, Any] = {"row": point + 1, "species": model.about_.species}
    fate = np.where(np.isnan(suitability), Fate.INCOMPLETE.value, Fate.USED.value)
    table = pd.DataFrame({**columns, "fate": fate, "suitability": suitability, "point": point})
    return placed_at(table, x, y, crs)
