"""The QGIS Processing plugin. It runs in QGIS's own Python and only calls the command line."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .algorithms import Plugin

    return Plugin()
