"""What every summary.json has in common."""

import json
from platform import python_version
from typing import Any

import sdm_maxent

Summary = dict[str, Any]


def versions() -> dict[str, str]:
    import numpy as np
    import rasterio

    return {
        "sdm_maxent": sdm_maxent.__version__,
        "python": python_version(),
        "numpy": np.__version__,
        "rasterio": rasterio.__version__,
        "gdal": rasterio.__gdal_version__,
    }


def to_json(summary: Any) -> str:
    """Strict JSON, in which a score that could not be computed is null."""
    loose = json.dumps(summary, default=lambda value: value.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2) + "\n"
