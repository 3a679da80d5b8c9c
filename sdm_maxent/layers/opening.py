"""From what the user points at to layers on one grid, with all their questions asked at once."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import numpy as np
from rasterio.crs import CRS
from rasterio.windows import Window

from sdm_maxent.layers.area import StudyArea
from sdm_maxent.layers.bands import Band, chosen, renamed, spread_windows
from sdm_maxent.layers.decisions import Finding, declare, examine, remember, without_questions
from sdm_maxent.layers.derived import Recipe, attribute_band, derive, is_direction, read_recipes
from sdm_maxent.layers.extent import (
    check_overlap,
    commonest_grid,
    infer_crs,
    joint_extent,
    parse_crs,
)
from sdm_maxent.layers.grid import Grid
from sdm_maxent.layers.names import composed, fits, listed, matching
from sdm_maxent.layers.nodata import UnseenFill, question, with_fills
from sdm_maxent.layers.series import (
    as_series,
    chosen_steps,
    no_series,
    step_bands,
    with_each_step,
    with_windows,
)
from sdm_maxent.layers.sources import in_name_order
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.timeline import Period, parse_period
from sdm_maxent.notes import Answer, Decision, ask, asking_once
from sdm_maxent.settings import Settings
from sdm_maxent.threads import in_order

if TYPE_CHECKING:
    import geopandas
    import pyproj
    import xarray

File: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
Source: TypeAlias = "File | xarray.Dataset | xarray.DataArray | Layers | Band"
Features: TypeAlias = "geopandas.GeoDataFrame | geopandas.GeoSeries"


def list_bands(sources: Any, time: str | None = None) -> tuple[list[Band], list[str]]:
    """Every band of the sources, and notes on the rasters that were passed over.

    A series has one for each step. No value is read, no grid is chosen and no limit applies,
    and names may repeat. To open some, give them to `open_layers`.
    """
    return step_bands(listed(sources), ["*"], time)


@asking_once()
def open_layers(
    sources: "Source | Iterable[Source]",
    *more_sources: "Source | Iterable[Source]",
    layer: Names = (),
    rename: Names | Mapping[str, str] = (),
    nodata: float | Names | Mapping[str, Any] = (),
    categorical: Names = (),
    continuous: Names = (),
    terrain: Names = (),
    distance_to: "File | Iterable[File] | Mapping[str, Features]" = (),
    shares: Names | Mapping[str, float] = (),
    attribute: "Names | Mapping[Any, str | Features]" = (),
    time: Literal["matched", "mean", "separate"] | None = None,
    period: str | None = None,
    window: int | Names | Mapping[str, int] = (),
    layer_crs: "str | int | CRS | pyproj.CRS | None" = None,
    grid: File | Grid | Layers | None = None,
    area: "File | Features | Band | StudyArea | None" = None,
    remembered: Iterable[Decision] = (),
) -> Layers:
    """Open environmental layers and align them to one grid. Values are read when asked for.

    Parameters
    ----------
    sources, *more_sources
        Raster files, folders, zips, web addresses of GeoTIFFs, xarray Datasets or DataArrays,
        `Layers`, or lists of these. What was opened before keeps its type and its gaps.
    layer
        Use only the layers, or the files, of these names. `*` is a wildcard.
    rename
        "OLD=NEW", or a mapping. The other arguments go by the new names.
    nodata
        Stored numbers that mark gaps: a number for all layers, "NAME=VALUE", or a mapping.
        "NAME=none" says that a layer has no gaps but those that its file declares, and "A+B=0"
        makes a gap only where both layers are 0.
    categorical, continuous
        Names of the layers that hold classes, and of those that hold measurements.
    terrain
        Names of elevation layers, from which to add slope, northness, eastness and position.
    distance_to
        Vector files, masks, layers' names or "coast", to add the distance to in metres. A
        GeoDataFrame needs a name, as in `{"rivers": rivers}`.
    shares
        Class layers to replace by the share of each class: "NAME" for that in each cell, and
        "NAME=METRES" for that within a radius.
    attribute
        "FILE=COLUMN", or `{"COLUMN": polygons}`, to add a column of polygons as a layer.
    time
        What becomes of layers that change in time. By default each stays a series, so that records
        are "matched" to their own dates. "mean" averages it; "separate" makes each step a layer.
    period
        The steps to map or average, such as "2018-08" or "2018-06/2018-09".
    window
        Use the mean of so many days up to each date: for all series, or "NAME=DAYS".
    layer_crs
        The CRS of the layers that carry none.
    grid
        A raster, `Grid` or `Layers` whose grid to use. By default the grid has the cells that most
        layers have, and reaches as far as any layer does.
    area
        The study area: a polygon file, a GeoDataFrame or GeoSeries, a raster file or a layer's
        name (its valid cells), or "all". The grid is cropped to its bounds.
    remembered
        What a fit settled about the layers of these names, as in `Layers.decisions`. The other
        arguments come first.

    Returns
    -------
    Layers
        The layers in name order. Its `notes` say what was decided about them.

    Raises
    ------
    InputError
        If a source cannot be used, or with all the questions that the files leave open.

    Examples
    --------
    >>> layers = sdm.open_layers("data/demo/layers", layer=["elev*", "land*"], terrain="elevation")
    >>> layers.names[:3]
    ('elevation', 'elevation_eastness', 'elevation_northness')
    >>> layers.categorical
    ('landcover',)
    """
    given = [source for group in (sources, *more_sources) for source in listed(group)]
    opened = [source for source in given if isinstance(source, Layers)]
    crs = None if layer_crs is None else parse_crs(layer_crs)
    patterns, remembered = listed(layer), list(remembered)

    timing = Settings().updated({"time": time, "period": period, "window": window}, "fit")
    dates = None if timing.period is None else parse_period(timing.period)

    found, notes = step_bands(given, patterns, time)
    # The other settings may name a layer that `layer` leaves out.
    offered = list({band.name: band for band in renamed(found, rename)}.values())
    making = {"terrain": terrain, "shares": shares, "distance_to": distance_to}
    recipes = read_recipes(making | {"attribute": attribute}, offered, remembered)
    columns = [recipe for recipe in recipes if recipe.setting == "attribute"]
    bands, helpers = _chosen(found, patterns, rename, recipes, time, dates)
    bands = with_windows(bands, timing.window)

    names = [*{name: 0 for b in offered for name in (b.name, b.label)}, *(r.name for r in columns)]
    classes, measures = (matching(listed(each), names) for each in (categorical, continuous))
    classes += [recipe.source for recipe in recipes if recipe.setting == "shares"]
    measures += [recipe.source for recipe in recipes if recipe.setting == "terrain"]
    notes = [*(note for layers in opened for note in layers._notes), *notes]
    bands = [band.with_crs(crs) for band in bands]
    bands = remember(declare(bands, nodata, classes, measures, offered), remembered)

    if len(given) == len(opened) == 1 and grid is None:
        layers = opened[0] if tuple(bands) == opened[0].bands else opened[0].with_bands(bands)
        layers = layers.with_crs(crs) if crs else layers
    else:
        layers = _on_one_grid(bands, grid, crs, notes)
        if area is None:  # layers that were opened before keep their study area
            layers = layers.within(next((each.area for each in opened if each.area_given), None))
    if columns:
        made = [attribute_band(recipe, layers.whole_grid) for recipe in columns]
        made = remember(declare(made, (), classes, measures), remembered)
        layers = layers.with_bands(in_name_order([*layers.bands, *made]))
    unused = {band.name: band for band in offered if band.name not in ("all", *layers.names)}
    in_time = {band.variable for band in offered} - {""}
    if isinstance(area, str) and composed(area) in in_time:  # the cells that it ever measures
        steps = [band.with_crs(crs) for band in offered if band.variable == composed(area)]
        (area,) = as_series(without_questions(declare(steps, nodata, offered=offered)))
    elif isinstance(area, str) and (mask := unused.get(composed(area))):
        (area,) = without_questions(declare([mask.with_crs(crs)], nodata, offered=offered))
    layers = examined(layers if area is None else layers.within(area))
    layers = _with_derived(layers, recipes, patterns, helpers) if recipes else layers
    layers = _in_time(layers, time, dates or next((each.period for each in opened), None))
    if not remembered:  # a projection has yet to bring its unchanged series to its own time
        _ = layers.steps  # which refuses series that have none to map
    return layers


def _in_time(layers: Layers, time: str | None, period: Period | None) -> Layers:
    """The steps, which were layers of their own while they were examined, as series."""
    if not any(band.variable for band in layers.bands):
        if period and not any(band.period for band in layers.bands):
            raise no_series("period")
        return layers
    layers = layers.with_bands(in_name_order(as_series(layers.bands)))
    return layers.averaged(period) if time == "mean" else layers.during(period)


def _chosen(
    found: Sequence[Band],
    patterns: Sequence[str],
    rename: Any,
    recipes: Sequence[Recipe],
    time: str | None,
    period: Period | None,
) -> tuple[list[Band], set[str]]:
    """The bands to open, and the names of those that are opened only to derive others from."""
    sources = [recipe.source for recipe in recipes if recipe.of_layer]
    later = [each for each in patterns if any(recipe.may_make(each) for recipe in recipes)]
    kept = chosen(found, patterns, rename, later)
    names = {band.name for band in kept}
    helpers = [b for b in renamed(found, rename) if b.label in sources and b.name not in names]
    return in_name_order(chosen_steps([*kept, *helpers], time, period)), {
        band.name for band in helpers
    }


def _with_derived(
    layers: Layers, recipes: Sequence[Recipe], patterns: Sequence[str], helpers: set[str]
) -> Layers:
    made: list[Band] = []
    with layers:
        for recipe in (recipe for recipe in recipes if recipe.setting != "attribute"):
            bands = derive(recipe, layers.bands, layers.whole_grid, layers.grid)
            picked = [band for band in bands if any(fits(each, band.label) for each in patterns)]
            made += picked or bands
    replaced = {recipe.source for recipe in recipes if recipe.setting == "shares"}
    replaced |= {band.inputs[0].label for band in made if is_direction(band)}
    kept = [b for b in layers.bands if b.name not in helpers and b.label not in replaced]
    later = [each for each in patterns if any(recipe.may_make(each) for recipe in recipes)]
    matching(later, [band.label for band in (*layers.bands, *made)])
    return layers.with_bands(in_name_order([*kept, *made]))


def _on_one_grid(bands: Sequence[Band], grid: Any, crs: CRS | None, notes: list[str]) -> Layers:
    template: list[Band] = []
    files: tuple[Path, ...] = ()
    if isinstance(grid, Grid | Layers):
        own = grid if isinstance(grid, Grid) else grid.grid
        where: dict[str, Any] = {"crs": own.crs, "transform": own.transform, "shape": own.shape}
        template = [replace(bands[0], name="The grid", origin="the other layers", **where)]
    elif grid is not None:
        template = list_bands([grid])[0][:1]
        files = template[0].store.files
    located, assumed = infer_crs([band.with_crs(crs) for band in (*bands, *template)])
    bands, template = located[: len(bands)], located[len(bands) :]
    if template:
        check_overlap(bands, template[0])
    cells = commonest_grid(template or bands)
    extent = Window(0, 0, cells.width, cells.height) if template else joint_extent(cells, bands)
    return Layers(tuple(bands), cells, extent, files if template else None, (*notes, *assumed))


# Two sets of cells are the same if they share this much of their union: coasts differ a little.
_SAME = 0.9
_FEWEST_ZEROS, _MANY_ZEROS = 20, 0.01
_ZERO, _GAP = 1, 2

Result = TypeVar("Result")


def examined(layers: Layers) -> Layers:
    """The layers after a look at their values, which waits until the study area is known."""
    if all(band.examined for band in layers.bands):
        return layers
    findings = examine(layers.bands, layers.grid)
    layers = layers.with_bands([found.band for found in findings])
    with layers:
        questions = [found.type_question for found in findings if found.type_question]
        questions += _about_gaps(layers, findings)
        for each in questions:
            ask(each)
        # The run will stop, so find now what a pass over the large layers would ask later.
        large = {band.label: band.name for band in reversed(layers.bands) if band.watch}
        if questions and large and not layers.is_lazy:
            in_one_pass(layers.select(large.values()), _read_through)
    return layers


def in_one_pass(layers: Layers, work: Callable[[Layers], Result]) -> tuple[Layers, Result]:
    """Work that reads the layers, begun again with each fill that their excerpts had missed."""
    with asking_once():
        while True:
            try:
                return layers, work(layers)
            except UnseenFill as fill:
                if all(band.label != fill.label for band in layers.bands):  # it is the area's
                    raise
                filled = partial(with_fills, fills=fill.value)
                own = {b: with_each_step(b, filled) for b in layers.bands if b.label == fill.label}
                layers = layers.with_bands([own.get(band, band) for band in layers.bands])


def _read_through(layers: Layers) -> None:
    for _ in in_order(layers.read, layers.windows()):
        pass


class _Excerpts:
    """The same few windows of each layer in the study area, read when first needed."""

    def __init__(self, layers: Layers) -> None:
        self.layers = replace(layers, bands=tuple(replace(b, watch=None) for b in layers.bands))
        block_width = min(band.block_shape[1] for band in layers.bands)
        self.windows = spread_windows(Window(0, 0, *layers.grid.shape[::-1]), block_width)
        self.kinds = cache(self._kinds)

    def values(self, name: str) -> Iterator[np.ndarray]:
        return map(self.layers.select([name]).read, self.windows)

    def holds(self, band: Band, stored: float) -> bool:
        return any((values == band.measured(stored)).any() for values in self.values(band.name))

    def varies(self, name: str) -> bool:
        known = np.concatenate([values[~np.isnan(values)] for values in self.values(name)])
        return bool(len(known) and np.ptp(known))

    def zeros(self, name: str) -> np.ndarray:
        kinds = [self.kinds(name, i) for i in range(len(self.windows))]
        return np.concatenate(kinds) == _ZERO

    def _kinds(self, name: str, window: int) -> np.ndarray:
        own = self.layers.select([name])
        values = own.read(self.windows[window]).ravel()
        return (_ZERO * (values == own.bands[0].measured(0)) + _GAP * np.isnan(values)).astype("i1")


def _about_gaps(layers: Layers, findings: Sequence[Finding]) -> list[Decision]:
    if not any(found.suspects or found.zeros for found in findings):
        return []
    excerpts = _Excerpts(layers)
    firsts = list({found.band.label: found for found in reversed(findings)}.values())[::-1]
    questions = []
    for group in _groups(firsts):
        if all(found.zeros for found in group) and _are_zero_at_once(excerpts, group):
            questions.append(_about_all(group))
            for found in group:
                found.zeros = 0
                found.suspects.pop(0, None)
    for found in firsts:
        if found.zeros > _MANY_ZEROS and (ending := _ending_at_zeros(excerpts, found, firsts)):
            found.suspects[0] = f"and its zeros lie just where other layers end ({ending})"
    for found in findings:
        for value in list(found.suspects) if layers.area_given else ():
            if not excerpts.holds(found.band, value):
                del found.suspects[value]
    questions += _about_shared_zeros(excerpts, firsts)
    return questions + [
        question(found.band, value, evidence, found.gaps)
        for found in findings
        for value, evidence in found.suspects.items()
    ]


def _groups(findings: Sequence[Finding]) -> Iterator[list[Finding]]:
    """The layers that may have been exported together: all of them, or those of one file."""
    files: dict[str, list[Finding]] = {}
    for found in findings:
        files.setdefault(found.band.origin, []).append(found)
    for group in (list(findings), *files.values()):
        bands = [found.band for found in group]
        is_alike = len({(band.transform, band.shape) for band in bands}) == 1
        is_plain = all(found.is_gapless and not found.band.variable for found in group)
        if len(group) > 1 and is_alike and is_plain:
            yield group


def _are_zero_at_once(excerpts: _Excerpts, group: Sequence[Finding]) -> bool:
    """Whether the layers are all 0 in many cells, and not only because each is mostly 0."""
    zeros = np.array([excerpts.zeros(found.band.name) for found in group])
    count = zeros.sum(axis=0)
    shared = count == len(group)
    if shared.sum() < max(_FEWEST_ZEROS, _MANY_ZEROS * len(shared)):
        return False
    for own in zeros:
        others = count - own == len(group) - 1
        if not others.all() and own[~others].mean() < 0.6 * own[others].mean():
            return True
    return bool((zeros == shared).all())


def _about_all(group: Sequence[Finding]) -> Decision:
    given, names = (sign.join(found.band.name for found in group) for sign in ("+", ", "))
    evidence = (
        f"The layers {names} are all 0 in the same cells, and declare no nodata value. An export "
        "from Earth Engine is so outside its region."
    )
    answers = (
        Answer("the cells where all are 0 are gaps", "nodata", f"{given}=0"),
        Answer("they are data", "nodata", f"{given}=none"),
    )
    return Decision("nodata", given, evidence, others=answers)


def _about_shared_zeros(excerpts: _Excerpts, findings: Sequence[Finding]) -> list[Decision]:
    """Once one layer's zeros are gaps, those of others in the same cells would be suspect."""
    questions = []
    suspected = [found.band for found in findings if 0 in found.suspects]
    for found in (found for found in findings if found.zeros and 0 not in found.suspects):
        band = found.band
        for other in suspected:
            own, theirs = excerpts.zeros(band.name), excerpts.zeros(other.name)
            shared = np.count_nonzero(own & theirs)
            if shared >= max(_FEWEST_ZEROS, _SAME * theirs.sum(), own.sum() / 2):
                asked = question(band, 0, f"just where {other.label} does", found.gaps)
                is_alike = (band.transform, band.shape) == (other.transform, other.shape)
                if is_alike and shared < 0.95 * own.sum():  # its other zeros are true ones
                    both = f"{band.label}+{other.label}=0"
                    first = Answer("that marks a gap there", "nodata", both)
                    asked = replace(asked, others=(first, *asked.others[1:]))
                questions.append(asked)
                break
    return questions


def _ending_at_zeros(excerpts: _Excerpts, found: Finding, findings: Sequence[Finding]) -> str:
    """Some layers whose gaps are this one's zeros, if most others have gaps or zeros there."""
    name = found.band.name
    others = [each.band.name for each in findings if each is not found and not each.band.lazy]
    own = [excerpts.kinds(name, i) for i in range(len(excerpts.windows))]
    counts = np.array([np.count_nonzero(each == _ZERO) for each in own])
    if counts.sum() < _FEWEST_ZEROS:
        return ""
    ending, unlike = [], 0
    for other in others:
        missed, stray = np.zeros((2, 2))  # by its gaps, and by its gaps and zeros
        for i in np.argsort(-counts).tolist():  # so honest zeros are cleared after a read or two
            theirs = excerpts.kinds(other, i)
            for way, blank in enumerate((theirs == _GAP, theirs > 0)):
                missed[way] += np.count_nonzero((own[i] == _ZERO) & ~blank)
                stray[way] += np.count_nonzero((own[i] == 0) & blank)
            agrees = counts.sum() - missed >= _SAME * (counts.sum() + stray)
            if not agrees.any():
                break
        unlike += not agrees.any()
        if 2 * unlike > len(others):
            return ""
        if agrees[0] and excerpts.varies(other):  # a constant layer is dropped anyway
            ending.append(other)
    return ", ".join(ending[:3])
