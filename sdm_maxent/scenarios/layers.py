"""The layers that a model is projected on: their steps in time, their grid and their area."""

import pickle
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.layers.area import grid_of, outline_band
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.extent import cell_offset, covering, footprint
from sdm_maxent.layers.grid import LONLAT, Grid
from sdm_maxent.layers.names import listed, matching, pairs
from sdm_maxent.layers.opening import open_layers
from sdm_maxent.layers.series import averaged, averaged_steps, in_any_year, no_series, period_of
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.timeline import (
    days,
    describe,
    in_season,
    label,
    months_of,
    overlaps,
    parse_period,
    span,
)
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.notes import (
    Answer,
    Decision,
    Note,
    OpenQuestions,
    ask,
    asking_once,
    option,
    unanswered,
)
from sdm_maxent.sampling.background import take_census
from sdm_maxent.sampling.land_sea import Coverage, side_of_layers
from sdm_maxent.scenarios.checks import check_redundant, check_units, is_as_fitted
from sdm_maxent.scenarios.pairing import (
    Remaking,
    candidates,
    match_notes,
    matched_bands,
    offered_bands,
    remaking,
    with_trained_codes,
)
from sdm_maxent.settings import Settings, Stage

SIMILAR_CELLS = 2.25  # times the area
EDGE_CELLS = 2  # by which two extents may differ and still be meant as one

Made = TypeVar("Made")
_opened: ContextVar[dict[Any, Any]] = ContextVar("opened")


@contextmanager
def opening_once() -> Iterator[None]:
    """Inside the block, models of the same layers and study area get the very same `Layers`."""
    token = _opened.set({})
    try:
        yield
    finally:
        _opened.reset(token)


@asking_once()
def layers_for(model: Maxent, sources: Any, settings: Settings, present: Any = None) -> Layers:
    """The model's layers out of the sources. `present` supplies those that are unchanged.

    Leave `settings.area` empty for the fit's area and buffer to be kept.
    """
    present = settings.present if present is None else present
    matching(settings.trust_layer, [*model.layers_, *model.about_.ground.unused, *settings.without])
    about, ground = model.about_, replace(model.about_.ground, unvisited={})
    given = [each if isinstance(each, Hashable) else id(each) for each in listed(sources)]
    asked = settings.key(Stage.OPENING), settings.every, settings.unchanged, settings.without
    fitted = model.layers_, model.categorical_.tobytes(), str((ground.class_names, about.decisions))
    opened = _once(
        (*given, None, *listed(present), asked, fitted),
        lambda: _paired(model, sources, settings, present),
    )
    placing = ground, about.landmarks, about.area_layer, settings.trust_layer, settings.trust_units
    return _once(
        (opened[0], pickle.dumps(placing)),
        lambda: _checked(model, *opened, sources, settings, present),
    )


def _once(key: Any, make: Callable[[], Made]) -> Made:
    made, asked = _opened.get({}), unanswered()
    result = made[key] if key in made else make()
    if unanswered() == asked:  # or the next model would not be asked
        made[key] = result
    return result


def _checked(
    model: Maxent,
    layers: Layers,
    found: dict[str, Band],
    unused: list[Band],
    sources: Any,
    settings: Settings,
    present: Any,
) -> Layers:
    """It goes on past each question, as far as it can, so that all come in one message."""
    layers = _in_the_area(model, _on_the_fits_grid(model, layers, settings, present), settings)
    notes = []
    if not layers.is_lazy:
        strays = _passed_over(model, unused, found, sources, settings, present)
        if strays and is_as_fitted(model, layers):
            raise InputError(strays)
        notes += check_units(model, layers, settings)
    if not {*model.layers_} <= {*layers.names}:
        raise OpenQuestions
    notes += check_redundant(model, layers, unused, settings)
    return reduce(Layers.with_note, notes, layers)


def _paired(
    model: Maxent, sources: Any, settings: Settings, present: Any
) -> tuple[Layers, dict[str, Band], list[Band]]:
    """The layers under the model's names and types, the band of each, and the bands left over."""
    settings = as_in_the_fit(model, settings)
    about = model.about_
    offered, notes = offered_bands(sources, settings, model.layers_, about.decisions)
    remade = remaking(
        model.layers_, about.decisions, offered, settings, present, about.ground.unused
    )
    if not (found := matched_bands(remade.needed, offered, remade.settings, present)):
        raise OpenQuestions
    notes += match_notes(found, remade.settings) + remade.notes
    area = settings.area
    if isinstance(area, str) and area != "all":  # it may name a layer that the model lacks
        area = next((band for band in offered if band.name == area), area)
    own_names = [name for name in found if name in model.layers_]
    classes = [name for name in own_names if model.categorical_[model.layers_.index(name)]]
    new_name = {band.name: name for name, band in found.items()}
    nodata = []
    for names, value in pairs(settings.nodata):
        own = [new_name.get(name, name) for name in (names or "").split("+")]
        if names in found or names in new_name:  # a name may hold a plus
            own = [new_name.get(names, names)]
        if names is None or (own := [name for name in own if name in found]):
            nodata.append(value if names is None else f"{'+'.join(own)}={value}")
    bands = []
    for name, band in found.items():
        band, recoded = with_trained_codes(
            band.named(name), model.about_.ground.class_names.get(name, {})
        )
        bands.append(band)
        notes += recoded
    # Layers that were opened before bring their grid and their study area.
    opened = sources if isinstance(sources, Layers) else None
    layers = open_layers(
        replace(opened, bands=tuple(bands)) if opened else bands,
        nodata=nodata,
        categorical=classes,
        continuous={*own_names} - {*classes},
        window=windows_of(model, found),
        layer_crs=settings.layer_crs,
        grid=settings.grid,
        remembered=model.about_.decisions,
        area="all" if area is None and not (opened and opened.is_narrowed) else area,
        **remade.keywords(found),
    )
    if remade.recipes:
        layers = layers.select({*layers.names} & {*model.layers_} or layers.names)
    layers = in_time(model, _carried_over(model, layers, remade), settings)
    fitted = about.ground.cells or about.landmarks
    trained = fitted.crs if fitted else None
    if layers.grid.crs is None and layers.grid.fits_degrees and (trained or "").startswith("GEOG"):
        layers = layers.with_crs(LONLAT)
        notes.append(f"The layers have no CRS. They fit degrees, as the model's did, so {LONLAT}.")
    if unused := [band for band in offered if band not in found.values()]:
        names = ", ".join(band.name for band in unused[:20]) + ", ..." * (len(unused) > 20)
        notes.append(f"The model does not use {names}.")
    return reduce(Layers.with_note, notes, layers), found, unused


def _passed_over(
    model: Maxent,
    unused: list[Band],
    found: dict[str, Band],
    sources: Any,
    settings: Settings,
    present: Any,
) -> str:
    """A complaint, if layers that the fit never saw go unused and look meant for the model."""
    known = {
        *model.about_.ground.unused,
        *settings.without,
        *settings.unchanged,
        str(settings.area),
    }
    new = [band for band in unused if band.name not in known]
    alike = candidates(model.layers_, new)
    files = [band.file.absolute() for band in found.values() if band.file]
    idle = [
        path
        for path in (Path(each) for each in listed(sources) if isinstance(each, str | Path))
        if (present is not None or path.is_dir())
        and not any(file.is_relative_to(path.absolute()) for file in files)
        and any(band.file and band.file.absolute().is_relative_to(path.absolute()) for band in new)
    ]
    if not alike and not idle:
        return ""
    names = [each[0].name for each in alike.values()] or [band.name for band in new]
    return (
        f"This would map the present again, and leave {', '.join(names[:6])} unused. Give only the "
        f"layers of the other time, and {option('unchanged')} for each that is to come from "
        f"{option('present')}."
    )


def _fits_grid(model: Maxent, present: Any) -> Grid | None:
    if cells := model.about_.ground.cells:
        return grid_of(cells)
    return present.whole_grid if isinstance(present, Layers) else None


def _on_the_fits_grid(model: Maxent, layers: Layers, settings: Settings, present: Any) -> Layers:
    """Layers of the fit's place on its cells, if theirs are much alike or are to be compared."""
    fitted, own = _fits_grid(model, present), layers.whole_grid
    if settings.grid is not None or not fitted or not _is_same_place(fitted, own):
        return layers
    is_aligned = cell_offset(fitted, own) is not None
    window = covering(fitted, footprint(own, fitted))
    ratio = window.width * window.height / (own.width * own.height)
    is_alike = 1 / SIMILAR_CELLS < ratio < SIMILAR_CELLS
    if not settings.unchanged and (is_aligned or (present is None and not is_alike)):
        return layers
    left, top, width, height = window.flatten()
    margins = np.abs([left, top, left + width - fitted.width, top + height - fitted.height])
    grid = fitted if settings.unchanged or margins.max() <= EDGE_CELLS else fitted.crop(window)
    return open_layers(layers, grid=grid)


def _in_the_area(model: Maxent, layers: Layers, settings: Settings) -> Layers:
    if settings.area is not None or layers.is_narrowed:
        return layers
    ground, mask = model.about_.ground, model.about_.area_layer
    outline = ground.buffer or ground.area
    cells = outline.cells if outline else ground.cells
    is_home = cells is not None and _is_same_place(grid_of(cells), layers.grid)
    if is_home and ground.buffered and not ground.buffer:
        raise InputError(
            "The model was fitted within a buffer around its records, which only the training "
            f"file beside it holds. Put that file back, or give {option('area')} ('all' for every "
            "cell)."
        )
    if is_home and outline and mask not in layers.names:
        what = "buffer" if ground.buffered else "study area"
        text = f"The map keeps to the {what} of the fit; {option('area', 'all')} maps every cell."
        note = Note(text, "buffer" if ground.buffered else "area")
        layers = layers.within(outline_band(outline)).with_note(note)
    elif mask in layers.names:
        layers = layers.within(mask).with_note(f"As in the fit, the study area is that of {mask}.")
    else:
        layers = layers.within(None)
    return _on_its_side(model, layers, is_home)


def _on_its_side(model: Maxent, layers: Layers, is_home: bool) -> Layers:
    """With the land and sea mask of the fit, which in another place the layers must bear out."""
    side, is_kept = model.about_.ground.side, model.about_.ground.kept_to_side
    if not side or layers.grid.crs is None or (not is_kept if is_home else layers.area_given):
        return layers
    before = tuple(each.subject for each in model.about_.decisions if each.topic == "coast")
    if layers.is_lazy:
        return layers.keeping_to(side, before) if is_home else layers
    coverage = Coverage.of(layers, side)
    if doubt := coverage.question(before):
        ask(doubt)
    masked = layers.keeping_to(side, coverage.confined(before))
    if is_home or {*layers.names} <= {*masked.confined}:
        return masked
    if not len(layers.coast.lines):
        return layers
    census = take_census(layers, 2000, 0, np.empty(0, np.int64))
    return masked if census.cells and side_of_layers(layers, census) == side else layers


def _is_same_place(fitted: Grid, other: Grid) -> bool:
    """Whether most of either lies within the other."""
    if (fitted.crs is None) != (other.crs is None):
        return False
    first, second = np.array(footprint(fitted, other)), np.array(other.bounds)
    shared = np.minimum(first, second)[2:] - np.maximum(first, second)[:2]
    smaller = min(np.prod(each[2:] - each[:2]) for each in (first, second))
    return bool((shared > 0).all() and shared.prod() > smaller / 2)


_YEAR = 366  # days


def remembered(model: Maxent, setting: str) -> dict[str, str]:
    """The fit's value of a setting of time, by layer. "" has that of the steps that it mapped."""
    answers = (
        (each.subject, each.taken) for each in model.about_.decisions if each.topic == "time"
    )
    return {name: str(taken.value) for name, taken in answers if taken and taken.setting == setting}


def as_in_the_fit(model: Maxent, settings: Settings) -> Settings:
    """The settings, with the fit's way of taking steps unless the user gives another."""
    ways = sorted(remembered(model, "time").values())
    return replace(settings, time=settings.time or next(iter(ways), None))


def fitted_period(model: Maxent) -> str | None:
    """The time that the fit mapped or averaged, if its layers had dates."""
    periods = [*map(parse_period, remembered(model, "period").values())]
    return label(span(periods)) if periods else None


def windows_of(model: Maxent, bands: Mapping[str, Band]) -> list[str]:
    return [
        text
        for name, text in remembered(model, "window").items()
        if name in bands and bands[name].steps
    ]


def _carried_over(model: Maxent, layers: Layers, remade: Remaking) -> Layers:
    """An unchanged series has no step in another time, so it brings its seasons of the fit."""
    settings = remade.settings

    def is_unchanged(band: Band) -> bool:
        sources = (recipe.source for recipe in remade.recipes if recipe.may_make(band.name))
        return not {band.name, *sources}.isdisjoint(settings.unchanged)

    dated = {
        band: span(map(period_of, band.steps))
        for band in layers.bands
        if band.steps and not _is_climatology(band)
    }
    times = [own for band, own in dated.items() if not is_unchanged(band)]
    times = [parse_period(settings.period)] if settings.period else times
    ways, fitted, carried = remembered(model, "time"), fitted_period(model), {}
    for band in filter(is_unchanged, dated):
        period = parse_period(fitted) if fitted else None
        period = period if period and overlaps(dated[band], period) else None
        if ways.get(band.name) == "mean":
            carried[band] = averaged(band, period)
        elif not all(overlaps(dated[band], time) for time in times):
            carried[band] = in_any_year(band, period)
    return layers.with_bands([carried.get(b, b) for b in layers.bands]) if carried else layers


def _is_climatology(series: Band) -> bool:
    return period_of(series.steps[0]).climatology


def _step_days(band: Band) -> float:
    return days(period_of(band.steps[0])) if band.steps else np.inf


def like_with_like(now: Layers, then: Layers) -> tuple[Layers, list[str]]:
    """The present in the other time's months, and averaged as far as that is, with notes.

    Summer against the whole year, or one mean image against twelve, would pass for a change.
    """
    bands, notes, others = [], [], dict(zip(then.names, then.bands, strict=True))
    for band in now.bands:
        other = others.get(band.name, band)
        steps = band.steps or averaged_steps(band)
        if steps and (not other.steps or _step_days(other) >= 360 > _step_days(band)):
            months = months_of(map(period_of, averaged_steps(other))) or None
            in_months = tuple(step for step in steps if in_season(period_of(step), months))
            if band.steps or 0 < len(in_months) < len(steps):
                band = averaged(replace(band, steps=in_months or steps), now.period)
                notes.append(f"To compare like with like, the present's {band.notes[-1]}")
        elif band.steps and not _is_climatology(band) and _is_climatology(other):
            band = in_any_year(band, now.period)
            notes.append(f"To compare like with like, the present's {band.notes[-1]}")
        elif not band.steps and _step_days(other) < 360:
            notes.append(
                f"The present's {band.name} is one layer, and here it has seasons. That alone can "
                f"show as range change. To compare the means, give {option('time', 'mean')}."
            )
        bands.append(band)
    now = now if bands == [*now.bands] else now.with_bands(bands)
    if not (now.series and then.series):
        return now, notes
    months = months_of(then.steps)
    if (seasonal := replace(now, months=months)).steps != now.steps:
        notes.append(
            f"To compare like with like, the present is of the same months: "
            f"{describe(seasonal.steps)}."
        )
        now = seasonal
    if not all(in_season(step, months_of(now.steps)) for step in then.steps):
        raise InputError(
            f"The present has {describe(now.steps)}, and the other time has other months, so the "
            f"seasons would pass for a range change. Choose its months with {option('period')}."
        )
    return now, notes


def in_time(model: Maxent, layers: Layers, settings: Settings) -> Layers:
    """The layers, with each series kept or averaged as suits the model."""
    ways, fitted = remembered(model, "time"), remembered(model, "period")
    period = parse_period(settings.period) if settings.period else None
    if (
        period
        and settings.period != fitted_period(model)
        and not any(b.steps or b.period for b in layers.bands)
    ):
        raise no_series("period")
    bands = []
    for band in layers.bands:
        own = fitted.get(band.name, fitted.get(""))
        is_mapped_in_time = ways.get(band.name) == "matched" and settings.time != "mean"
        if band.steps and not (is_mapped_in_time or settings.every):
            band = _for_a_static_model(band, settings, own)
        elif (
            band.period
            and ways.get(band.name) == "separate"
            and not period
            and own not in (None, label(band.period))
        ):
            evidence = (
                f"The model's {band.name} is of {own}, and the step in its place here is of "
                f"{label(band.period)}. To pair one step with it, use {option('rename')}."
            )
            dates = label(span(each.period for each in layers.bands if each.period))
            answer = Answer(
                "the steps of this or another period are meant, in order", "period", dates
            )
            ask(Decision("time", band.name, evidence, others=(answer,)))
        elif (
            band.period
            and not band.steps
            and ways.get(band.name) != "mean"
            and settings.time != "mean"
        ):
            band = band.noting(f"{band.name} is the step of {label(band.period)}.")
        bands.append(band)
    layers = layers if bands == [*layers.bands] else layers.with_bands(bands)
    layers = layers.during(period or layers.period) if layers.series else layers
    _ = layers.steps  # which refuses series that have none to map
    return layers


def _for_a_static_model(band: Band, settings: Settings, fitted: str | None) -> Band:
    """The seasons of one year are mapped, or averaged as in the fit. Of more, the user chooses."""
    if settings.period:
        return averaged(band, parse_period(settings.period))
    periods = [*map(period_of, band.steps)]
    whole, before = span(periods), parse_period(fitted) if fitted else None
    if days(whole) > max(_YEAR, days(before) + 31 if before else 0):
        evidence = (
            f"{band.name} has {describe(periods)}, and the model needs one layer"
            f"{f', which was of {fitted} in the fit' * bool(fitted)}."
        )
        answers = (
            Answer(
                "the last step is meant; any other, or a range, may be named",
                "period",
                label(periods[-1]),
            ),
            Answer("each step should be mapped", "every", "step"),
        )
        ask(Decision("time", band.name, evidence, others=answers))
    return averaged(band, None) if settings.time == "mean" else band
