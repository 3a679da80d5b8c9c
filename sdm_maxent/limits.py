"""Sizes past which input is refused. docs/formats.md lists them."""

MAX_LAYERS = 200
MAX_STEPS = 20_000  # of one series
MAX_CLASSES = 1000
MAX_BACKGROUND_VALUES = 15_000_000  # cells times five more than the layers; each takes 200 bytes
MAX_ARCHIVE_BYTES = 50 * 2**30
MAX_MODEL_BYTES = 4 * 2**30
MAX_MODEL_TEXT_BYTES = 32 * 2**20

# From here on lie the fill values of climate models and NetCDF, and the float32 extremes: all gaps.
HUGE = 1e20
SPAN = 16  # a step of a series is estimated from a run of so many. Model files rely on it.
