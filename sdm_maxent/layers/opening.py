"""From what the user points at to layers on one grid."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rasterio.crs import CRS
from rasterio.windows import Window

from sdm_maxent.layers.bands import Band, chosen, renamed
from sdm_maxent.layers.decisions import declare, remember, without_questions
from sdm_maxent.layers.extent import (
    check_overlap,
    commonest_grid,
    infer_crs,
    joint_extent,
    parse_crs,
)
from sdm_maxent.layers.formats import file_bands
from sdm_maxent.layers.grid import Grid
from sdm_maxent.layers.names import composed, listed, matching
from sdm_maxent.layers.questions import examined
from sdm_maxent.layers.sources import in_name_order, source_bands
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import Decision, asking_once


def list_bands(sources: Any) -> tuple[list[Band], list[str]]:
    """Every band of the sources, and notes on the rasters that were passed over.

    No value is read, no grid is chosen and no limit applies, and names may repeat. A band has a
    `name`, a `file`, a `description` and a `number`. To open some, give them to `open_layers`,
    changed as need be by `Band.named` and `Band.with_codes`.
    """
    return source_bands(listed(sources), ["*"])


@asking_once()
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
    remembered: Iterable[Decision] = (),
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
    remembered
        What a fit settled about the layers of these names: `model.about_.decisions`. The other
        arguments come first.
    """
    given = [source for group in (sources, *more_sources) for source in listed(group)]
    opened = [source for source in given if isinstance(source, Layers)]
    crs = None if layer_crs is None else parse_crs(layer_crs)

    found, notes = source_bands(given, listed(layer))
    bands = in_name_order(chosen(found, listed(layer), rename))
    # The other options may name a layer that --layer leaves out.
    offered = {band.name: band for band in renamed(found, rename)}
    names = list({name: None for band in offered.values() for name in (band.name, band.label)})
    types = [matching(listed(each), names) for each in (categorical, continuous)]
    bands = declare(bands, nodata, types[0], types[1], list(offered.values()))
    if remembered := list(remembered):
        bands = remember([band.with_crs(crs) for band in bands], remembered)
    notes = [*(note for layers in opened for note in layers._notes), *notes]

    if len(given) == len(opened) == 1 and grid is None:
        layers = opened[0]
        if tuple(bands) != layers.bands:
            layers = layers.with_bands(bands)
        layers = layers.with_crs(crs) if crs else layers
    else:
        layers = _on_one_grid(bands, grid, crs, notes)
        if area is None:  # layers that were opened before keep their study area
            layers = layers.within(next((each.area for each in opened if each.area_given), None))
    if isinstance(area, str) and composed(area) in offered.keys() - {"all", *layers.names}:
        mask = offered[composed(area)].with_crs(crs)
        (area,) = without_questions(declare([mask], nodata, offered=list(offered.values())))
    return examined(layers if area is None else layers.within(area))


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
    return Layers(tuple(bands), cells, extent, files if template else None, (*notes, *assumed))
