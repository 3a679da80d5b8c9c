"""Environmental layers on one grid."""

from sdm_maxent.rasters.layers.opening import list_bands, open_layers
from sdm_maxent.rasters.layers.stack import Layers

__all__ = ["Layers", "list_bands", "open_layers"]
