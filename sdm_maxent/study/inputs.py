"""Opening the records and layers that the settings describe."""

import hashlib
import os
from collections import UserDict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import geopandas as gpd

from sdm_maxent.errors import InputError, unknown_name
from sdm_maxent.geo.layers import Layers, open_layers
from sdm_maxent.geo.occurrences import read_occurrences
from sdm_maxent.geo.placement import check_axes, explain_no_records, settle_crs
from sdm_maxent.study.settings import Settings
from sdm_maxent.threads import in_order


def read_records(source: Any, settings: Settings, keep: Iterable[str] = ()) -> gpd.GeoDataFrame:
    return read_occurrences(
        source,
        occurrence_crs=settings.occurrence_crs,
        species_column=settings.species_column,
        x_column=settings.x_column,
        y_column=settings.y_column,
        keep=[*keep, *filter(None, [settings.fold_column])],
    )


def read_layers(sources: Any, settings: Settings) -> Layers:
    return open_layers(
        sources,
        categorical=settings.categorical,
        continuous=settings.continuous,
        layer_crs=settings.layer_crs,
        grid=settings.grid,
        area=settings.area,
    )


def open_inputs(
    occurrences: Any, sources: Any, settings: Settings
) -> tuple[gpd.GeoDataFrame, Layers]:
    """Records and layers that are known to fit together."""
    records = read_records(occurrences, settings)
    layers = settle_crs(read_layers(sources, settings), records)
    with layers:
        check_axes(records, layers)
        if records["species"].isna().all():
            raise InputError(explain_no_records(records, layers))
    return records, layers


def chosen_species(records: gpd.GeoDataFrame, settings: Settings) -> list[str]:
    """The species asked for, or all. An underscore may stand for a space, and the reverse."""
    names = sorted(records["species"].dropna().unique())
    chosen = []
    for asked in settings.species:
        alike = [name for name in names if name.replace("_", " ") == asked.replace("_", " ")]
        if asked not in names and len(alike) != 1:
            raise unknown_name("species", asked, names)
        chosen.append(asked if asked in names else alike[0])
    return sorted(set(chosen)) or names


def one_species(records: gpd.GeoDataFrame, settings: Settings) -> str:
    first, *others = chosen_species(records, settings)
    if others:
        raise InputError(
            f"The records hold {len(others) + 1} species, and this takes one. Choose it with "
            f"--species, or species={first!r} in Python."
        )
    return first


def input_files(source: Any, layers: Layers, settings: Settings) -> list[Path]:
    """Every file that a result depends on. `source` is the records, or a model."""
    given = [source, *(getattr(settings, name) for name in Settings.files())]
    paths = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
    # A shapefile keeps its attributes and its CRS in files of their own.
    parts = [
        p.with_suffix(s) for p in paths if p.suffix.lower() == ".shp" for s in (".dbf", ".prj")
    ]
    return [path for path in dict.fromkeys([*paths, *parts, *layers.files]) if path.is_file()]


def checksums(files: list[Path]) -> dict[str, str]:
    return dict(zip(map(str, files), in_order(_sha256, files), strict=True))


@contextmanager
def checksums_meanwhile(files: list[Path]) -> Iterator[Mapping[str, str]]:
    """Checksums that are worked out beside the block, and waited for when they are looked up."""
    pool = ThreadPoolExecutor(1)
    try:
        yield _Awaited({str(path): pool.submit(_sha256, path) for path in files})
    finally:
        pool.shutdown(cancel_futures=True)


class _Awaited(UserDict[str, Any]):
    def __getitem__(self, name: str) -> str:
        return self.data[name].result()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
