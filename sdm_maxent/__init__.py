"""Maxent species distribution models for rasters with gaps.

Each name is imported when it is first used, since a small run is mostly imports.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "InputError": "errors",
    "Maxent": "models.maxent",
    "build_problem": "api",
    "compare_methods": "study.commands.compare",
    "fit": "api",
    "inspect_gaps": "study.commands.inspect",
    "load_model": "models.loading",
    "open_layers": "layers.opening",
    "predict_map": "api",
    "read_occurrences": "records.occurrences",
    "read_swd": "records.swd",
    "run": "study.batch.run",
    "solve": "core.solver",
    "write_lambdas": "models.lambdas",
    "write_map": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
