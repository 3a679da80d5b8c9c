"""change.tif, and what a summary says of it."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from sdm_maxent.layers.tiles import Spread
from sdm_maxent.maps.change import PAIR, ChangeMap
from sdm_maxent.maps.writing import Canvas, Totals, write_maps
from sdm_maxent.summaries import Change, Outcome, Shift

COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


def write_change(
    draft: Path, canvas: Canvas, threshold: float, dispersal: float | None, spread: Spread
) -> dict[str, Any]:
    """Make change.tif of the draft's other rasters, and return its entries for the summary."""
    reach = None
    if dispersal is not None:
        from sdm_maxent.maps.change import Reach  # with scipy's k-d tree

        reach = Reach(draft / "present.tif", canvas.grid, threshold, dispersal)
    change_map = ChangeMap(draft / "change.tif", threshold, (draft / "novelty.tif").exists(), reach)
    (totals,) = write_maps(canvas, [change_map], spread).values()
    (draft / PAIR).unlink()
    change = cast(Change, {name: km2 for name, km2 in totals.items() if name.endswith("_km2")})
    shift = _shift(totals)
    return {"change": change, "outcomes": _outcomes(change), **({"shift": shift} if shift else {})}


def _outcomes(change: Change) -> list[Outcome]:
    lost, kept = change["lost_km2"], change["kept_km2"]
    gains = {
        "unlimited": change["gained_km2"],
        "limited": change.get("gained_within_reach_km2"),
        "none": 0.0,
    }
    return [
        {
            "dispersal": dispersal,
            "lost_km2": lost,
            "kept_km2": kept,
            "gained_km2": gained,
            "range_km2": kept + gained,
            "net_share": (gained - lost) / (lost + kept) if lost + kept else None,
        }
        for dispersal, gained in gains.items()
        if gained is not None
    ]


def _shift(totals: Totals) -> Shift | None:
    from pyproj import Geod

    centres = []
    for time in ("now", "then"):
        x, y, z = (totals.get(f"{time} {axis}", 0) for axis in range(3))
        if not (x or y or z):
            return None
        centres.append(np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).tolist())
    now, then = centres
    bearing, _, metres = Geod(ellps="WGS84").inv(now[0], now[1], then[0], then[1])
    return {
        "km": metres / 1000,
        "bearing": bearing % 360,
        "direction": COMPASS[round(bearing / 45) % 8],
        "present": now,
        "projected": then,
    }
