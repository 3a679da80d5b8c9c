"""A study's data, each part opened, checked and checksummed once however many jobs use it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from sdm_maxent.errors import unknown_name
from sdm_maxent.layers.area import read_regions
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.derived import given_recipes
from sdm_maxent.layers.formats import content_digest
from sdm_maxent.layers.opening import list_bands, open_layers
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import concerning
from sdm_maxent.records.fates import XY, coordinates_of, crs_of
from sdm_maxent.records.formats import TEXTS, is_swd
from sdm_maxent.results.manifest import TypedPaths, checksums, fingerprint, input_files
from sdm_maxent.runner.batches import Share
from sdm_maxent.runner.study import OF_THE_RUN, Study
from sdm_maxent.sampling.background import effort_at, given_points
from sdm_maxent.sampling.predictors import read_layers
from sdm_maxent.sampling.records import read_records, rows_by_species
from sdm_maxent.sampling.region import Region
from sdm_maxent.sampling.swd import Tables
from sdm_maxent.sampling.training import open_together
from sdm_maxent.settings import FILES, RECIPES, Settings, Stage

WHOLE = ""  # the one region of a study that names none
ROWS_A_SAMPLE = 200_000  # more records are placed in parts, to bound memory


@dataclass(eq=False)
class Site:
    """Records and layers in one region, with the settings by which they are sampled."""

    records: pd.DataFrame
    layers: Layers
    settings: Settings
    _whole: Region | None = None  # with all the records, if a check has sampled that

    def check_area(self, keep_sample: bool) -> None:
        """As `fit` does, judge by the records of all species whether a large gap may be sea."""
        step = -(-len(self.records) // ROWS_A_SAMPLE)
        region = Region.sample(self.records.iloc[::step], self.layers, self.settings)
        if step == 1:
            region.require_records()
        if not self.settings.buffer:
            region.require_clear_area()
        if step == 1 and keep_sample:
            self._whole = region

    def sample(self, rows: np.ndarray) -> Region:
        """The region with only these of the records."""
        if self._whole:
            return Share.of(self._whole, rows)
        return Region.sample(self.records.iloc[rows], self.layers, self.settings)


class Inputs:
    """The one cache of a plan."""

    def __init__(self, study: Study) -> None:
        self.study, self.typed = study, TypedPaths.of(study.base, study.out.absolute())
        self.regions = _regions(study)
        self._made: dict[tuple[Any, ...], Any] = {}
        self._checksums: dict[str, str] = {}

    @cached_property
    def tables(self) -> Tables | None:
        """The records and background of a fit, if they are SWD tables."""
        records, (first, *_) = self.study.records, self.study.layers
        is_text = isinstance(records, Path) and records.suffix.lower() in TEXTS
        if is_text and isinstance(first, Path) and is_swd([*self.study.layers]):
            return Tables(records, first, self.study.settings)
        return None

    @property
    def records(self) -> pd.DataFrame:
        return self._records(self.study.settings)

    @cached_property
    def rows_of(self) -> dict[str, np.ndarray]:
        return rows_by_species(self.records)

    def site(self, sources: tuple[Any, ...], settings: Settings, region: str) -> Site:
        key = settings.key(Stage.READING, Stage.OPENING, Stage.SAMPLING)
        sampling = settings.with_own_group(self.study.records)  # though a batch has only a few

        def checked() -> Layers:
            # On all the regions at once, since one may lie where another's swapped records would.
            read, open_ = partial(self._records, settings), partial(self._opened, sources, settings)
            with open_together(read, open_, settings)[1] as layers:
                given_points(layers, sampling)
                effort_at(layers, np.empty(0, np.int64), settings)
            return layers

        def made() -> Site:
            whole = self.once(("checked", sources, key), checked)
            return Site(self._records(settings), self._in_region(whole, settings, region), sampling)

        return self.once(("site", sources, key, region), made)

    def bands(self, sources: tuple[Any, ...]) -> list[Band]:
        """All that some files hold. Which of it a model uses is settled when it is projected."""
        return self.once(("bands", sources), lambda: list_bands(sources)[0])

    def files(self, sources: tuple[Any, ...]) -> tuple[Path, ...]:
        return tuple(sorted({file for band in self.bands(sources) for file in band.store.files}))

    def files_of(self, layers: Layers) -> tuple[Path, ...]:
        return self.once(("files", layers), lambda: layers.files)

    def surveyed(self, species: list[str], settings: Settings) -> set[str]:
        """Those of the species that their survey tells of."""

        def found() -> set[str]:
            from sdm_maxent.sampling.survey import Survey

            survey = Survey(settings, self._opened(self.study.layers, self.study.settings), species)
            survey.require_any(species)
            return {name for name in species if not np.isnan(survey.answers(name)).all()}

        return self.once(("survey", settings.survey, *species), found)

    def inputs(self, source: Any, files: tuple[Path, ...], settings: Settings) -> dict[str, str]:
        """The checksums for a summary."""

        def found() -> dict[str, str]:
            regions = filter(Path.is_file, [self.study.regions.file] if self.study.regions else [])
            return self._checksums_of([*input_files(source, files, settings), *regions])

        return self.once(("inputs", str(source), files, _key(settings, FILES)), found)

    def fingerprint(self, layers: Layers, settings: Settings, region: str) -> str:
        """Of a fit's layers, region and settings."""
        files = self.files_of(layers)
        if settings.bias is not None:  # a raster's values may lie in other files
            files += self.files((settings.bias,))
        sums = self.files_fingerprint(files, settings, "fit", region)
        return fingerprint(
            layers.names,
            sums,
            [str(band.period) for band in layers.bands],
            [band.version for band in layers.bands],
            self.arrays_fingerprint(layers.bands),
        )

    def arrays_fingerprint(self, bands: Iterable[Band]) -> list[str]:
        """Of the bands that are in memory, and so have no file to tell by."""

        def digest(band: Band) -> str:
            layers = open_layers([band], continuous=[band.name], nodata={band.name: "none"})
            values = hashlib.sha256(f"{band.name} {band.crs} {band.transform}".encode())
            for window in layers.windows():
                values.update(layers.read(window).data)
            return values.hexdigest()

        unfiled = [band for band in bands if not band.store.files]
        return [
            band.version or self.once(("values", band.identity), partial(digest, band))
            for band in unfiled
        ]

    def files_fingerprint(
        self, layer_files: tuple[Path, ...], settings: Settings, command: str, region: str
    ) -> str:
        """Of some files, a region and a command's settings, wherever the files lie."""

        def digest() -> str:
            files = input_files(None, layer_files, settings)
            for name in FILES:
                if isinstance(path := getattr(settings, name), Path) and path.is_dir():
                    files += filter(Path.is_file, path.iterdir())
            for path in filter(None, (recipe.file for recipe in given_recipes(settings))):
                # A scenario may have its own file of that name.
                for each in {path, *(file.with_name(path.name) for file in layer_files)}:
                    parts = [each, each.with_suffix(".dbf")] if each.suffix == ".shp" else [each]
                    files += filter(Path.is_file, parts)
            sums = self._checksums_of(files)
            content = {(file.name, self._content_digest(file) or sums[str(file)]) for file in files}
            shapes = self.regions[region]
            outline = None if shapes is None else [str(shapes.crs), *shapes.to_wkb(hex=True)]
            return fingerprint(sorted(content), outline, described)

        described = {
            name: value.name if isinstance(value := getattr(settings, name), Path) else plain
            for name, plain in settings.described(command).items()
            if name not in OF_THE_RUN
        }
        described |= {name: [Path(each).name for each in described[name]] for name in RECIPES}
        return self.once(("fingerprint", layer_files, _key(settings, described), region), digest)

    def rows_fingerprint(self, rows: np.ndarray, settings: Settings) -> str:
        """Of some of the records, wherever in the file they stand."""

        def row_hashes() -> np.ndarray:
            x, y = coordinates_of(records)
            table = records.drop(columns=["row", *XY])
            table = table.set_axis(range(table.shape[1]), axis=1).assign(x=x, y=y)
            return pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy()

        records = self._records(settings)
        hashes = self.once(("hashes", id(records)), row_hashes)[rows]
        return fingerprint(str(crs_of(records)), hashlib.sha256(hashes).hexdigest())

    def whole_fingerprint(self, settings: Settings) -> str:
        """Of all the records."""
        records = self._records(settings)
        rows = np.arange(len(records))
        return self.once(("whole", id(records)), lambda: self.rows_fingerprint(rows, settings))

    def _records(self, settings: Settings) -> pd.DataFrame:
        if self.tables:
            return self.tables.records
        key = "records", settings.key(Stage.READING)
        return self.once(key, lambda: read_records(self.study.records, settings))

    def _opened(self, sources: tuple[Any, ...], settings: Settings) -> Layers:
        def opened() -> Layers:
            if self.study.regions and settings.area in (None, "all"):
                union = pd.concat(self.regions.values())
                return read_layers(sources, replace(settings, area=union))
            return read_layers(list(sources), settings)

        return self.once(("layers", sources, settings.key(Stage.OPENING)), opened)

    def _in_region(self, layers: Layers, settings: Settings, region: str) -> Layers:
        if (shapes := self.regions[region]) is None:
            return layers
        with concerning(f"The region {region}"):
            is_masked = settings.area not in (None, "all")
            return layers.narrowed(shapes) if is_masked else layers.within(shapes)

    def _content_digest(self, file: Path) -> str | None:
        return self.once(("content", file), lambda: content_digest(file))

    def _checksums_of(self, files: list[Path]) -> dict[str, str]:
        if new := [file for file in dict.fromkeys(files) if str(file) not in self._checksums]:
            self._checksums |= checksums(new)
        return {str(file): self._checksums[str(file)] for file in files}

    def once(self, key: tuple[Any, ...], make: Any) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def _key(settings: Settings, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(repr(getattr(settings, name)) for name in names)


def _regions(study: Study) -> dict[str, gpd.GeoSeries | None]:
    if study.regions is None:
        return {WHOLE: None}
    with concerning("[regions]"):
        regions = read_regions(study.regions.file, study.regions.name_column)
        for name in study.regions.names:
            if name not in regions:
                raise unknown_name("region", name, regions)
    return {name: regions[name] for name in study.regions.names or regions}
