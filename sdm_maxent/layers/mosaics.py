"""The tiles of one product, joined into one band.

Tiles have the same cells, lie side by side, and differ in name only by words that tell the place.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.extent import cell_offset
from sdm_maxent.layers.grid import overlap

_SHARED_CELLS = 2  # neighbours may both hold a row or two, as SRTM's do

_COMPASS = "(?i:(?:north|south)?(?:east|west)|north|south|left|right|top|bottom|[ns][ew]|[nsew])"
# What may tell a tile's place: N45E009, h18v04, 50N, NT27, 0000000030, west.
_PLACE = re.compile(
    rf"((?<![A-Za-z])(?:(?:[A-Z]{{1,2}}\d+|[a-z]\d+|\d+[NSEWnsew])+|{_COMPASS})(?![A-Za-z])|\d+)"
)


@dataclass(frozen=True, eq=False)
class Mosaic:
    tiles: tuple[Band, ...]
    boxes: np.ndarray  # of each: top, left, bottom and right

    @cached_property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(file for tile in self.tiles for file in tile.store.files))

    def read(self, window: Window, out: np.ndarray) -> None:
        out.fill(np.nan)
        left, top, width, height = window.flatten()
        starts, ends = self.boxes[:, :2], self.boxes[:, 2:]
        meets = (starts < (top + height, left + width)) & (ends > (top, left))
        for i in np.flatnonzero(meets.all(axis=1)):
            tile, (row, col) = self.tiles[i], starts[i].tolist()
            if found := overlap(Window(left - col, top - row, width, height), *tile.shape):
                values = tile.read_stored(found[0])
                is_known = ~np.isin(values, np.array(tile.nodata).astype(values.dtype))
                np.copyto(out[found[1]], values, where=is_known & ~np.isnan(values))

    def close(self) -> None:
        for tile in self.tiles:
            tile.store.close()


def joined(bands: Sequence[Band]) -> list[Band]:
    """The bands, with each set of tiles as one."""
    if len({(band.transform, band.shape) for band in bands}) < 2:
        return list(bands)
    alike: dict[Any, list[Band]] = {}
    for band in bands:
        if band.is_upright:
            cell = f"{band.transform.a:.5g} {band.transform.e:.5g}"
            storage = band.stored_dtype, band.scale, band.offset, band.period
            alike.setdefault((*_PLACE.split(band.name)[::2], cell, storage), []).append(band)
    mosaics: dict[Band, Band] = {}
    for group in alike.values():
        for name, tiles in _by_layer(group).items():
            if len(tiles) > 1 and (mosaic := _mosaic(name, tiles)):
                mosaics |= dict.fromkeys(tiles, mosaic)
    return list(dict.fromkeys(mosaics.get(band, band) for band in bands))


def _by_layer(bands: Sequence[Band]) -> dict[str, list[Band]]:
    """The bands by their names without the words that change with the place, and only with it."""
    places = [(band.transform, band.shape) for band in bands]
    names = [_PLACE.split(band.name) for band in bands]
    for i in range(1, len(names[0]), 2):
        seen = {(place, name[i]) for place, name in zip(places, names, strict=True)}
        is_counter = re.fullmatch(r"\d{10}", names[0][i])  # Earth Engine's row or column
        if len(seen) == len(set(places)) and (len({word for _, word in seen}) > 1 or is_counter):
            for name in names:
                name[i] = "\0"
    layers: dict[str, list[Band]] = {}
    for band, name in zip(bands, names, strict=True):
        plain = re.sub(r"(?i)[ _.-]*((?<![a-z])(tile|part)[ _.-]*)?\0", "", "".join(name))
        layers.setdefault(plain.strip(" _.-"), []).append(band)
    return layers


def _mosaic(name: str, tiles: Sequence[Band]) -> Band | None:
    first = tiles[0]
    offsets = [cell_offset(tile.grid, first.grid) for tile in tiles]
    if None in offsets:
        return None
    starts = np.array(offsets)
    starts[:, 0] = [round((t.transform.f - first.transform.f) / first.transform.e) for t in tiles]
    row, col = starts.min(axis=0).tolist()
    starts -= (row, col)
    ends = starts + [tile.shape for tile in tiles]
    seams = []
    for i in range(1, len(tiles)):
        shared = np.minimum(ends[:i], ends[i]) - np.maximum(starts[:i], starts[i])
        is_inside = (shared >= np.minimum(ends[:i] - starts[:i], ends[i] - starts[i])).all(axis=1)
        if is_inside.any() or (shared > _SHARED_CELLS).all(axis=1).any():
            return None
        seams += [[j, i] for j in np.flatnonzero(shared.min(axis=1) >= 0).tolist()]
    if not seams:
        return None

    t, (height, width) = first.transform, ends.max(axis=0).tolist()
    name = name or (first.file.absolute().parent.stem if first.file else "mosaic")
    mosaic = replace(
        first,
        name=name,
        origin=f"{first.origin} and {len(tiles) - 1} more",
        store=Mosaic(tuple(tiles), np.hstack([starts, ends])),
        transform=Affine(t.a, 0, t.c + t.a * col, 0, t.e, t.f + t.e * row),
        version=" ".join(tile.version for tile in tiles).strip(),
        shape=(height, width),
        class_names={code: text for tile in tiles for code, text in tile.class_names.items()},
        variable=first.variable and _shared_start([tile.variable for tile in tiles]),
    )
    # bio1 and bio2 are named as dem1 and dem2 are, but their values would not run on.
    is_counted = len({re.sub(r"(?<!\d)\d\d?(?!\d)", "", tile.name) for tile in tiles}) == 1
    if is_counted and not _runs_on(mosaic, starts[seams[0]], ends[seams[0]]):
        return None
    return mosaic.noting(f"{len(tiles)} tiles that lie side by side are joined as {mosaic.label}.")


def _shared_start(names: Sequence[str]) -> str:
    words = zip(*map(_PLACE.split, names), strict=False)
    return "".join(each[0] for each in words if len(set(each)) == 1).strip(" _.-")


def _runs_on(mosaic: Band, starts: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the step across the seam of two tiles is like the steps beside it."""
    (top, left), (bottom, right) = starts.max(axis=0).tolist(), ends.min(axis=0).tolist()
    if is_upright := bottom - top > right - left:
        window = Window(left - 3, top, 6, min(bottom - top, 1024))
    else:
        window = Window(left, top - 3, min(max(right - left, 1), 1024), 6)
    mosaic.blank_gaps(values := mosaic.read_stored(window))
    mosaic.close()
    steps = np.abs(np.diff(values if is_upright else values.T))
    steps = steps[~np.isnan(steps).any(axis=1)]
    return not len(steps) or steps[:, 2].mean() <= 5 * steps[:, [0, 1, 3, 4]].mean() + 1e-9
