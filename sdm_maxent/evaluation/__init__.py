"""Folds, scores, thresholds, importance, tuning and novelty. Arrays only.

Each name is imported when it is first used, so a run that only maps pays for none of the rest.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "importance": ("jackknife", "permutation_importance", "response_curves"),
    "folds": ("folds_for", "make_folds"),
    "novelty": ("mess",),
    "scores": (
        "aicc",
        "auc",
        "boyce",
        "gain",
        "omission",
        "fit_statistics",
        "threshold",
        "thresholds",
    ),
    "validation": (
        "tune",
        "tuning_table",
        "bootstrap",
        "cross_validate",
        "null_models",
        "p_value",
        "score_survey",
    ),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
