"""The layers that a model is projected on."""

from dataclasses import replace
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.rasters.grid import LONLAT
from sdm_maxent.rasters.layers import Layers, open_layers
from sdm_maxent.sampling.units import check_units
from sdm_maxent.study.data.layers import read_layers
from sdm_maxent.study.settings import Settings


def layers_for(model: Maxent, sources: Any, settings: Settings) -> Layers:
    """The model's layers out of the sources, of the same types and units as in training."""
    layers = read_layers(sources, replace(settings, categorical=(), continuous=()))
    if absent := [name for name in model.layers_ if name not in layers.names]:
        otherwise = f", or give --without {absent[0]} (in Python, model.without({absent[0]!r}))."
        raise InputError(
            f"The model needs {', '.join(absent)}, but the layers given are "
            f"{', '.join(layers.names)}. Layers are matched by name: add or rename the file"
            f"{'.' if model.sample_ is None else otherwise}"
        )
    trained_crs = (model.about_.landmarks and model.about_.landmarks.crs) or ""
    if layers.grid.crs is None and layers.grid.fits_degrees and trained_crs.startswith("GEOG"):
        note = (
            f"The layers have no CRS. They fit degrees, as the model's did, so they are {LONLAT}."
        )
        layers = layers.with_crs(LONLAT).with_note(note)
    mask = model.about_.area_layer
    if not layers.area_given and mask and mask in layers.names:
        layers = layers.within(mask).with_note(f"As in the fit, the study area is that of {mask}.")
    if extra := [name for name in layers.names if name not in model.layers_]:
        layers = layers.with_note(f"The model does not use {', '.join(extra)}.")
    classes = [name for name, has in zip(model.layers_, model.categorical_, strict=True) if has]
    layers = open_layers(
        layers.select(model.layers_), categorical=classes, continuous={*model.layers_} - {*classes}
    )
    if not settings.trust_units and not layers.is_lazy:
        check_units(model, layers)
    return layers
