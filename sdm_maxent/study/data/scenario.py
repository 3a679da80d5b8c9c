"""A scenario's files, opened for a model: its members on one grid, and the present beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window, union

from sdm_maxent.errors import InputError
from sdm_maxent.maps.comparison import Outlook, Present, PresentLayers, change_shares
from sdm_maxent.maps.views import offset_within, reframed
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.rasters.grid import Grid, tile
from sdm_maxent.rasters.layers import Layers, list_bands
from sdm_maxent.rasters.naming import pairs
from sdm_maxent.rasters.reading.bands import Band
from sdm_maxent.rasters.reading.choosing import renamed
from sdm_maxent.sampling.outliers import check_members
from sdm_maxent.study.data.patterns import Members
from sdm_maxent.study.data.present import PresentFiles
from sdm_maxent.study.data.projected import layers_for
from sdm_maxent.study.settings import Settings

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
    present: PresentFiles | None = None
    compares: bool | None = True  # with the present; None for "if it is the same place"
    region: Any = None  # polygons that narrow the study area
    _shared: dict[Any, Any] = field(default_factory=dict)  # by the species of a batch

    def open(self, model: Maxent, settings: Settings) -> Opened:
        members = {name: self._member(name, model, settings) for name in self.members}
        grid = _joint_grid(members)
        members = {name: reframed(layers, grid, name) for name, layers in members.items()}
        try:
            present, notes = self._present(model, grid, settings), []
        except InputError as error:
            if self.compares:
                raise
            present, notes = None, [f"No range change is mapped. {error}"]
        now, then = self._sampled(members, present)
        if len(members) > 1 and not settings.trust_units:
            for layer in np.flatnonzero(~model.categorical_):
                values = {name: sample[layer] for name, sample in then.items()}
                check_members(model.layers_[layer], values, None if now is None else now[layer])

        files = [[band.store.files for band in layers.bands] for layers in members.values()]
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
        try:
            return self._layers(model, self.members[name], settings)
        except InputError as error:
            raise InputError(f"The member {name}: {error}" if name else str(error)) from error

    def _present(self, model: Maxent, grid: Grid, settings: Settings) -> Present | None:
        if not (files := self.present) or self.compares is False:
            return None
        own = files.settings(settings)
        return files.open(
            model, grid, lambda sources: self._layers(model, sources, own), bool(settings.without)
        )

    def _layers(
        self,
        model: Maxent,
        sources: Sequence[Path],
        settings: Settings,
    ) -> Layers:
        layers = layers_for(model, list(sources), settings, self._supplier(settings))
        if self.region is not None and layers not in self._shared:
            self._shared[layers] = layers.narrowed(self.region)
        return self._shared.get(layers, layers)

    def _supplier(self, settings: Settings) -> Any:
        """The present, as the source of the layers that are unchanged."""
        files = self.present
        if not (files and files.sources and settings.unchanged and files.reading.get("rename")):
            return files and (files.sources or files.map)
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


def present_as_named(bands: Sequence[Band], files: PresentFiles, settings: Settings) -> list[Band]:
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
