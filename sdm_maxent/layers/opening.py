"""From what the user points at to layers on one grid."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.windows import Window

from sdm_maxent.layers.arrays import as_dataset
from sdm_maxent.layers.bands import CLIFF, Band, chosen, doubt, renamed, spread_windows
from sdm_maxent.layers.extent import (
    check_overlap,
    commonest_grid,
    infer_crs,
    joint_extent,
    parse_crs,
)
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.grid import Grid
from sdm_maxent.layers.names import composed, listed, matching, pairs
from sdm_maxent.layers.nodata import Finding, declare, settle
from sdm_maxent.layers.sources import in_name_order, source_bands
from sdm_maxent.layers.stack import Layers

# Two sets of cells are the same if they share this much of their union: coasts differ a little.
_SAME = 0.9
_FEWEST_ZEROS = 20


def check_doubts(layers: Layers, findings: Sequence[Finding]) -> None:
    """Stop if a doubtful number lies in the study area."""
    with layers:
        for found in findings:
            band = found.band
            if found.has_many_zeros and (others := _ending_at_zeros(layers, band.name)):
                evidence = (
                    f"and its zeros lie just where other layers end ({', '.join(others[:3])})"
                )
                raise doubt(band.name, band.origin, 0, evidence)
            if found.doubtful is not None and _in_area(layers, band.name, found.doubtful):
                raise doubt(band.name, band.origin, found.doubtful, CLIFF)


def _windows(layers: Layers) -> list[Window]:
    block_width = min(band.block_shape[1] for band in layers.bands)
    return spread_windows(Window(0, 0, layers.grid.width, layers.grid.height), block_width)


def _in_area(layers: Layers, name: str, stored: float) -> bool:
    own = layers.select([name])
    value = own.bands[0].measured(stored)
    return not own.area_given or any((own.read(w) == value).any() for w in _windows(own))


def _ending_at_zeros(layers: Layers, name: str) -> list[str]:
    """The layers whose gaps are this one's zeros, if most others have gaps or zeros there."""
    own = layers.select([name])
    others = [layers.select([b.name]) for b in layers.bands if b.name != name and not b.lazy]
    windows = _windows(own)
    patches = [own.read(window) for window in windows]
    zeros = [patch == own.bands[0].measured(0) for patch in patches]
    counts = np.array([np.count_nonzero(each) for each in zeros])
    if counts.sum() < _FEWEST_ZEROS:
        return []

    ending: list[str] = []
    unlike = 0
    for other in others:
        missed, stray = np.zeros((2, 2))  # by its gaps, and by its gaps and zeros
        for i in np.argsort(-counts):  # so that honest zeros are cleared after a read or two
            theirs, known = other.read(windows[i]), ~np.isnan(patches[i])
            for way, blank in enumerate((np.isnan(theirs), np.isnan(theirs) | (theirs == 0))):
                missed[way] += np.count_nonzero(zeros[i] & ~blank)
                stray[way] += np.count_nonzero(known & blank & ~zeros[i])
            agrees = counts.sum() - missed >= _SAME * (counts.sum() + stray)
            if not agrees.any():
                break
        unlike += not agrees.any()
        if 2 * unlike > len(others):
            return []
        ending += other.names if agrees[0] else []
    return ending


def list_bands(sources: Any) -> tuple[list[Band], list[str]]:
    """Every band of the sources, and notes on the rasters that were passed over.

    No value is read, no grid is chosen and no limit applies, and names may repeat. A band has a
    `name`, a `file`, a `description` and a `number`. To open some, give them to `open_layers`,
    changed as need be by `Band.named` and `Band.with_codes`.
    """
    return source_bands(listed(sources), ["*"])


def open_layers(
    sources: Any,
    *more_sources: Any,
    layer: Iterable[str] = (),
    rename: Iterable[str] | Mapping[str, str] = (),
    nodata: Any = (),
    categorical: Iterable[str] = (),
    continuous: Iterable[str] = (),
    layer_crs: Any = None,
    grid: str | os.PathLike[str] | Grid | Layers | None = None,
    area: Any = None,
) -> Layers:
    """Open environmental layers and align them to one grid. Values are read when asked for.

    Parameters
    ----------
    sources, *more_sources
        Raster files and folders, xarray Datasets or DataArrays, `Layers`, bands (from `list_bands`
        or `Layers.bands`), or lists of these. What was opened before keeps its type and its gaps.
    layer
        Use only the layers, or the files, of these names. `*` is a wildcard.
    rename
        "OLD=NEW", or a mapping. The other arguments go by the new names.
    nodata
        Stored numbers that mark gaps: a number for all layers, "NAME=VALUE", or a mapping.
        "NAME=none" says that a layer has no gaps but those that its file declares.
    categorical, continuous
        Names of layers, where the type that their files suggest is not the right one.
    layer_crs
        The CRS of the layers that carry none.
    grid
        A raster, `Grid` or `Layers` whose grid to use. By default the grid has the cells that most
        layers have, and reaches as far as any layer does.
    area
        The study area: a polygon file, a GeoDataFrame or GeoSeries, a raster file or a layer's
        name (its valid cells), or "all". The grid is cropped to its bounds.
    """
    given = [source for group in (sources, *more_sources) for source in listed(group)]
    opened = [source for source in given if isinstance(source, Layers)]
    crs = None if layer_crs is None else parse_crs(layer_crs)

    found, notes = source_bands(given, listed(layer))
    bands = in_name_order(chosen(found, listed(layer), rename))
    # The other options may name a layer that --layer leaves out.
    offered = {band.name: band for band in renamed(found, rename)}
    matching([name for name, _ in pairs(nodata) if name is not None], list(offered))
    types = (matching(listed(names), list(offered)) for names in (categorical, continuous))
    bands = declare(bands, nodata, *types)
    notes = [*(note for layers in opened for note in layers._source_notes), *notes]

    if len(given) == len(opened) == 1 and grid is None:
        layers = opened[0]
        if tuple(bands) != layers.bands:
            layers = layers.with_bands(bands)
        layers = layers.with_crs(crs) if crs else layers
    else:
        layers = _on_one_grid(bands, grid, crs, notes)
        if len(given) == 1 and hasattr(given[0], "coords"):
            layers = replace(layers, dataset=as_dataset(given[0]))
        if area is None:  # layers that were opened before keep their study area
            layers = layers.within(next((each._area for each in opened if each.area_given), None))
    if isinstance(area, str) and composed(area) in offered.keys() - {"all", *layers.names}:
        area = settle(declare([offered[composed(area)].with_crs(crs)], nodata))[0].band
    return _settled(layers if area is None else layers.within(area))


def _settled(layers: Layers) -> Layers:
    """The layers after a look at their values, which waits until the study area is known."""
    if all(band.settled for band in layers.bands):
        return layers
    findings = settle(layers.bands, layers.grid)
    layers = layers.with_bands([found.band for found in findings])
    check_doubts(layers, findings)
    notes = (note for found in findings for note in found.notes)
    return replace(layers, _source_notes=(*layers._source_notes, *notes))


def _on_one_grid(bands: Sequence[Band], grid: Any, crs: CRS | None, notes: list[str]) -> Layers:
    template: list[Band] = []
    files: tuple[Path, ...] = ()
    if isinstance(grid, Grid | Layers):
        own = grid if isinstance(grid, Grid) else grid.grid
        where: dict[str, Any] = {"crs": own.crs, "transform": own.transform, "shape": own.shape}
        template = [replace(bands[0], name="The grid", origin="the other layers", **where)]
    elif grid is not None:
        template = file_bands(Path(grid).expanduser())[:1]
        files = template[0].store.files
    located, assumed = infer_crs([band.with_crs(crs) for band in (*bands, *template)])
    bands, template = located[: len(bands)], located[len(bands) :]
    if template:
        check_overlap(bands, template[0])
    cells = commonest_grid(template or bands)
    extent = Window(0, 0, cells.width, cells.height) if template else joint_extent(cells, bands)
    return Layers(
        tuple(bands),
        cells,
        _extent=extent,
        _crop=extent,
        _grid_given=bool(template),
        _grid_files=files,
        _source_notes=(*notes, *assumed),
    )
