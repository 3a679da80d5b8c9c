"""A scenario's files, found by a path with {fields} and opened for a model on one grid."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window, union

from sdm_maxent.errors import InputError
from sdm_maxent.files import web_file
from sdm_maxent.layers.bands import Band, renamed
from sdm_maxent.layers.grid import Grid, tile
from sdm_maxent.layers.names import listed, pairs
from sdm_maxent.layers.opening import list_bands, open_layers
from sdm_maxent.layers.series import TIME_FIELDS
from sdm_maxent.layers.sources import FIELD, field_matches, path_fields
from sdm_maxent.layers.stack import Layers
from sdm_maxent.maps.change import Outlook, Present, PresentLayers, PresentMap, change_shares
from sdm_maxent.maps.derived import MeasuredSuitability
from sdm_maxent.maps.geotiff import tags_of
from sdm_maxent.maps.writing import offset_within, reframed
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.sharing import has_entropy
from sdm_maxent.notes import asking_once, concerning, option
from sdm_maxent.scenarios.checks import check_members, is_trusted
from sdm_maxent.scenarios.layers import fitted_period, layers_for, like_with_like
from sdm_maxent.settings import RECIPES, Settings

LONE = ""  # the one member of a scenario that is not a set

Values = dict[str, str]  # of fields
Members = dict[str, tuple[Any, ...]]  # each one's sources


@dataclass(frozen=True)
class Found:
    """One scenario."""

    fields: Values  # those of its name
    members: Members


def is_pattern(path: Any) -> bool:
    return isinstance(path, Path) and bool(path_fields(path))


def find_scenarios(paths: Sequence[Any], name: str = "", in_time: bool = False) -> dict[str, Found]:
    """The scenarios by their names: one for each value of the fields that are also in `name`.

    For a model of series, which is `in_time`, the other fields of time make series and not members.
    """
    kept = TIME_FIELDS - {*FIELD.findall(name)} if in_time else frozenset()
    matches = {p: _matches(p, kept) for p in paths if is_pattern(p) and path_fields(p) - kept}
    if not matches:
        return {name: Found({}, {LONE: tuple(paths)})}
    rows = _combinations(matches)
    if unknown := [field for field in FIELD.findall(name) if field not in rows[0]]:
        raise InputError(f"The name has {{{unknown[0]}}}, but the layers' paths do not. Add it.")
    scenarios: dict[str, Found] = {}
    for row in rows:
        named = {field: row[field] for field in FIELD.findall(name)}
        members = scenarios.setdefault(_filled(name, row), Found(named, {})).members
        member = " ".join(value for field, value in row.items() if field not in named)
        if member in members:
            raise InputError(f"Two sets of files are both called {_filled(name, row)} {member}.")
        members[member] = tuple(
            file
            for path in paths
            for values, files in matches.get(path, [({}, [path])])
            if values.items() <= row.items()
            for file in files
        )
    return dict(sorted(scenarios.items()))


def _matches(path: Path, kept: frozenset[str]) -> list[tuple[Values, list[Path]]]:
    """The files of each set of values; or the path of their series, if it has fields to keep."""
    if not path_fields(path) & kept:
        return field_matches(path)
    sets = ({k: v for k, v in values.items() if k not in kept} for values, _ in field_matches(path))
    return [*{str(each): (each, [Path(_filled(str(path), each))]) for each in sets}.values()]


def _combinations(matches: dict[Path, list[tuple[Values, list[Path]]]]) -> list[Values]:
    """The values that go together. The path with the most fields leads, and needs all the rest."""
    order = sorted(matches, key=lambda path: -len(matches[path][0][0]))
    rows: list[Values] = [{}]
    for path in order:
        joined = []
        for row in rows:
            if not (fitting := [each for each, _ in matches[path] if _agree(each, row)]):
                raise _absent(path, row)
            joined += [row | each for each in fitting]
        for values, _ in matches[path]:
            if values.keys() == joined[0].keys() and values not in joined:
                raise _absent(order[0], values)
        rows = joined
    return rows


def _agree(one: Values, other: Values) -> bool:
    return all(other.get(field, value) == value for field, value in one.items())


def _absent(path: Path, values: Values) -> InputError:
    return InputError(
        f"{_filled(str(path), values)} does not exist, though other layers of "
        f"{' '.join(values.values())} do. Add it, or move those away."
    )


def _filled(text: str, values: Values) -> str:
    return FIELD.sub(lambda field: values.get(field[1], field[0]), text)


def as_sources(given: Any) -> tuple[Any, ...]:
    """Layers as users give them, in a form that can key a cache: paths, `Layers` and bands."""
    sources: list[Any] = []
    for each in listed(given):
        if isinstance(each, str | os.PathLike):
            sources.append(web_file(each) or Path(each).expanduser())
        else:
            sources += list_bands(each)[0] if hasattr(each, "coords") else [each]
    return tuple(sources)


# The settings that say how a fit's files are read, which need not suit those of another time.
READING = ("layer", "rename", "nodata", "layer_crs")


@dataclass(frozen=True)
class PresentSource:
    """The present's layers; or its map, with the layers that it was made of if they are at hand."""

    sources: tuple[Any, ...]  # as `open_layers` takes them
    reading: dict[str, Any]  # the settings by which the sources are read
    map: Path | None = None

    def open(
        self,
        model: Maxent,
        grid: Grid,
        as_layers: Callable[[Sequence[Any]], Layers],
        is_refitted: bool,
    ) -> Present:
        """On the projection's own cells: resampling a map would blur a threshold into change."""
        first = self.map or self.sources[0]
        label = f"The present, {first}," if isinstance(first, Path) else "The present"
        if self.map:
            _check_model(self.map, model, is_refitted)
            with suppress(InputError):
                if self.sources:
                    return PresentLayers(reframed(as_layers(self.sources), grid, label))
            return PresentMap(reframed(_map_alone(self.map, model), grid, label))
        with concerning(f"{label} is neither a suitability.tif nor usable as layers"):
            layers = as_layers(self.sources)
        return PresentLayers(reframed(layers, grid, label))

    def settings(self, settings: Settings) -> Settings:
        """Those of the projection, as they apply to these files."""
        reading: dict[str, Any] = {
            "layer": settings.layer and (*settings.layer, *settings.unchanged),
            **dict.fromkeys(RECIPES, ()),  # the present's files are those of the fit
        }
        return replace(settings, present=None, unchanged=(), **reading | self.reading)


def _check_model(path: Path, model: Maxent, is_refitted: bool) -> None:
    """A change of model would pass for a change of range."""
    found, own = tags_of(path), MeasuredSuitability(path, model).format.tags
    is_alike = all(found.get(tag, own[tag]) == own[tag] for tag in ("output", "layers"))
    if not (is_alike and has_entropy(model, found.get("entropy", own["entropy"]))):
        remedy = (
            f"{option('without')} changes the model, so give"
            if is_refitted
            else "Give its own fit, or"
        )
        raise InputError(
            f"{option('present', path)} is not this model's cloglog map. {remedy} the folder of "
            f"the present layers, to map them with this model."
        )


def _map_alone(path: Path, model: Maxent) -> Layers:
    """The map, with the coverage that tells where it had every layer."""
    files = {"suitability": path}
    if path.name == "suitability.tif" and (coverage := path.with_name("coverage.tif")).is_file():
        files["coverage"] = coverage
    elif not model.about_.ground.complete:
        raise InputError(
            f"{option('present', path)} does not tell where its layers had gaps, so a gap could "
            f"pass for a change. Give the fit's whole folder, or the folder of the present layers."
        )
    bands = [list_bands(file)[0][0].named(name) for name, file in files.items()]
    return open_layers(bands, continuous=files, nodata=dict.fromkeys(files, "none"), area="all")


# The sample that shows which layers change: so many blocks, of this side, and cells in all.
BLOCKS, SIDE, CELLS = 24, 64, 2000


@dataclass(frozen=True)
class Opened:
    members: dict[str, tuple[Layers, Outlook]]
    present: Present | None
    files: list[Path]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Scenario:
    members: Members
    present: PresentSource | None = None
    compares: bool | None = True  # with the present; None for "if it is the same place"
    region: Any = None  # polygons that narrow the study area
    _shared: dict[Any, Any] = field(default_factory=dict)  # by the species of a batch

    @asking_once()
    def open(self, model: Maxent, settings: Settings) -> Opened:
        members = {name: self._member(name, model, settings) for name in self.members}
        grid = _joint_grid(members)
        members = {name: reframed(layers, grid, name) for name, layers in members.items()}
        try:
            present, notes = self._present(model, grid, settings), list[str]()
            if isinstance(present, PresentLayers):
                alike, notes = like_with_like(present.layers, next(iter(members.values())))
                present = PresentLayers(alike)
        except InputError as error:
            if self.compares:
                raise
            present, notes = None, [f"No range change is mapped. {error}"]
        now, then = self._sampled(members, present)
        for layer in np.flatnonzero(~model.categorical_):
            if len(members) > 1 and not is_trusted(name := model.layers_[layer], settings):
                values = {member: sample[layer] for member, sample in then.items()}
                check_members(name, values, None if now is None else now[layer])

        files = [
            [band.store.files or band.identity for band in layers.bands]
            for layers in members.values()
        ]
        own = tuple(at for at, each in enumerate(zip(*files, strict=True)) if len(set(each)) > 1)

        def outlook(name: str) -> Outlook:
            unknown = np.zeros(len(model.layers_))
            shares = unknown if now is None else change_shares(model, now, then[name])
            return Outlook(model, present, shares, own)

        used = [*members.values(), *([present.layers] if present else [])]
        return Opened(
            {name: (layers, outlook(name)) for name, layers in members.items()},
            present,
            [file for layers in used for file in layers.files],
            notes,
        )

    def _member(self, name: str, model: Maxent, settings: Settings) -> Layers:
        with concerning(name and f"The member {name}"):
            return self._layers(model, self.members[name], settings)

    def _present(self, model: Maxent, grid: Grid, settings: Settings) -> Present | None:
        if not (files := self.present) or self.compares is False:
            return None
        own = replace(files.settings(settings), period=fitted_period(model), time=None)
        return files.open(
            model, grid, lambda sources: self._layers(model, sources, own), bool(settings.without)
        )

    def _layers(
        self,
        model: Maxent,
        sources: Sequence[Any],
        settings: Settings,
    ) -> Layers:
        layers = layers_for(model, _as_given(sources), settings, self._supplier(settings))
        if self.region is not None and layers not in self._shared:
            self._shared[layers] = layers.narrowed(self.region)
        return self._shared.get(layers, layers)

    def _supplier(self, settings: Settings) -> Any:
        """The present, as the source of the layers that are unchanged."""
        files = self.present
        if not (files and files.sources and settings.unchanged and files.reading.get("rename")):
            return files and (_as_given(files.sources) if files.sources else files.map)
        if (key := ("present", settings.rename)) not in self._shared:
            self._shared[key] = present_as_named(list_bands(files.sources)[0], files, settings)
        return self._shared[key]

    def _sampled(
        self, members: dict[str, Layers], present: Present | None
    ) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
        """The values of the present, if it has layers, and of each member, in the same cells."""
        before = [present.layers] if isinstance(present, PresentLayers) else []
        if len(stacks := [*members.values(), *before]) == 1:
            return None, {}
        if (key := tuple(layers.identity for layers in stacks)) not in self._shared:
            self._shared[key] = _sample(stacks)
        samples = self._shared[key]
        return samples[-1] if before else None, dict(zip(members, samples, strict=False))


def _as_given(sources: Sequence[Any]) -> Any:
    """Layers that were opened before bring their grid and study area only when they are alone."""
    return sources[0] if len(sources) == 1 else list(sources)


def present_as_named(bands: Sequence[Band], files: PresentSource, settings: Settings) -> list[Band]:
    """The present's bands after those of the fit's renames that the projection does not make."""
    made = pairs(settings.rename)
    own = [pair for pair in pairs(files.reading.get("rename", ())) if pair not in made]
    return renamed(bands, [f"{old}={new}" for old, new in own])


def _joint_grid(members: dict[str, Layers]) -> Grid:
    first, windows = next(iter(members.values())).grid, []
    for name, layers in members.items():
        column, row = offset_within(first, layers.grid, f"The member {name}")
        windows.append(Window(column, row, layers.grid.width, layers.grid.height))
    return first.crop(union(*windows))


def _sample(stacks: list[Layers]) -> list[np.ndarray]:
    """Each stack's values in the same cells, from blocks all over the first's study area."""
    rng, windows = np.random.default_rng(0), tile(*stacks[0].grid.shape, SIDE, SIDE)
    with stacks[0] as first:
        shuffled = (windows[at] for at in rng.permutation(len(windows)))
        held = ((w, np.flatnonzero(~np.isnan(first.read(w)).all(axis=0))) for w in shuffled)
        blocks = [*islice(((window, cells) for window, cells in held if len(cells)), BLOCKS)]
    blocks = [(w, rng.permutation(cells)[: CELLS // len(blocks)]) for w, cells in blocks]

    def values(layers: Layers) -> np.ndarray:
        with layers:
            parts = [layers.read(w).reshape(len(layers.names), -1)[:, cells] for w, cells in blocks]
        return np.hstack([np.empty((len(layers.names), 0)), *parts])

    return [values(layers) for layers in stacks]
