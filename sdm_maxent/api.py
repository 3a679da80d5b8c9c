"""The geographic functions of the Python interface. Keywords are the command line's settings."""

import logging
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdm_maxent.core.problem import Problem, Recipe
from sdm_maxent.errors import InputError
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.writing import SuitabilityMap, write_maps
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.records.fates import with_points
from sdm_maxent.sampling.records import one_species
from sdm_maxent.sampling.training import Rasters, Training
from sdm_maxent.scenarios.layers import layers_for
from sdm_maxent.settings import Settings
from sdm_maxent.study.results.notes import fit_notes
from sdm_maxent.threads import using_threads

if TYPE_CHECKING:
    import xarray

log = logging.getLogger("sdm_maxent")


def fit(records: Any, layers: Any, **settings: Any) -> Maxent:
    """Fit one species. `model.records_` holds every record with its fate."""
    training = training_for(records, layers, _settings(settings, "fit"))
    model = training.fit()
    model.records_ = with_points(training.fates(model))
    for fate, count in model.records_["fate"].value_counts().drop("used").items():
        log.warning("Records not used (%s): %s.", fate, count)
    for note in fit_notes(training, model):
        log.warning(note)
    return model


def build_problem(records: Any, layers: Any, **settings: Any) -> Problem:
    """The paper's problem for one species: `.F`, `.O`, `.m`, `.beta`, `.q` and `.feature_names`.

    Its rows are the background's cells in row-major order, then any presences not among them.
    """
    chosen = _settings(settings, "fit")
    sample = training_for(records, layers, chosen).sample("aware-single")
    return sample.informed.problem(Recipe(chosen.features or "auto", chosen.regularization or 1.0))


def predict_map(
    model: Maxent, layers: Any, output: str = "cloglog", **settings: Any
) -> "xarray.DataArray":
    """The map as a georeferenced array: in memory, or lazy if the layers are Dask arrays."""
    from sdm_maxent.maps.writing import map_array

    chosen = _settings(settings, "predict")
    with using_threads(chosen.threads):
        model, aligned = _ready(model, layers, chosen)
        return map_array(aligned, SuitabilityMap(Path(), model, output))


def write_map(
    model: Maxent, layers: Any, path: str | PathLike[str], output: str = "cloglog", **settings: Any
) -> Path:
    """Stream the map to a Cloud Optimized GeoTIFF, in constant memory."""
    chosen, path = _settings(settings, "predict"), Path(path)
    if path.exists() and not chosen.overwrite:
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
    with using_threads(chosen.threads):
        model, aligned = _ready(model, layers, chosen)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_maps(aligned, [SuitabilityMap(path, model, output)])
    return path


def training_for(occurrences: Any, sources: Any, settings: Settings) -> Training:
    with using_threads(settings.threads):
        source = Rasters(occurrences, sources, settings)
        return source.training(one_species(source.records, settings))


def _settings(keywords: dict[str, Any], command: str) -> Settings:
    settings = Settings().updated(keywords, command)
    skipped = {*Settings.named(extra=True), "lambdas"} - (
        {"present"} if settings.unchanged else set()
    )
    if ignored := settings.changed(*sorted(skipped)):
        raise InputError(
            f"{ignored[0]} is for the files that the command line and sdm.run write. In Python, "
            "use the functions of sdm_maxent.evaluation, or sdm.write_lambdas, on the model."
        )
    return settings


def _ready(model: Maxent, sources: Any, settings: Settings) -> tuple[Maxent, Layers]:
    model = model.without(*settings.without)
    return model, layers_for(model, sources, settings)
