"""Folds, scores, thresholds, importance, tuning and novelty. Arrays only.

The public names are listed in __init__.pyi. Each is imported when it is first used, so a run that
only maps pays for none of the rest.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
