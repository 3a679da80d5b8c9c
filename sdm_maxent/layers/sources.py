"""Finding the layers among what the user points at, and joining the tiles of one product."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from glob import escape, glob
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.transform import Affine
from rasterio.windows import Window

from sdm_maxent.errors import InputError
from sdm_maxent.files import exists, members, open_bytes, web_file
from sdm_maxent.layers.arrays import array_bands, as_dataset
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.extent import cell_offset
from sdm_maxent.layers.formats import file_bands, web_bands
from sdm_maxent.layers.grid import overlap
from sdm_maxent.layers.names import fits
from sdm_maxent.limits import MAX_LAYERS
from sdm_maxent.notes import option

# In a folder, only these are layers. A file named outright can be anything that GDAL reads.
RASTER_SUFFIXES = frozenset(
    {".tif", ".tiff", ".asc", ".bil", ".bip", ".bsq", ".flt", ".grd", ".vrt", ".nc", ".nc4"}
    | {".img", ".rst", ".sdat", ".envi", ".jp2", ".hgt"}
)
FIELD = re.compile(r"\{([^\W\d]\w*)\}")


def source_bands(
    sources: Iterable[Any], wanted: Sequence[str] = ()
) -> tuple[list[Band], list[str]]:
    """The bands of all sources, and notes on the rasters that were passed over.

    `wanted` are the patterns by which some will be chosen. With none, all must be usable.
    """
    files: dict[str, list[Band]] = {}  # a file that is reached twice counts once
    others: list[Band] = []
    notes: list[str] = []
    for source in sources:
        if file := web_file(source):
            files[file.url] = web_bands(file)
        elif isinstance(source, str | os.PathLike):
            for path in expanded(source):
                found = _path_bands(path, wanted, notes)
                files |= {os.path.abspath(file): bands for file, bands in found.items()}
        elif isinstance(source, Band):
            others.append(source)
        elif hasattr(source, "coords"):
            others += array_bands(as_dataset(source))
        elif hasattr(source, "bands"):  # Layers
            others += source.bands
        else:
            raise InputError(
                f"Layers cannot be a {type(source).__name__}. Give raster files, folders, or an "
                "xarray Dataset."
            )
    in_files = joined([band for bands in files.values() for band in bands])
    return [*in_files, *others], sorted(set(notes))


def expanded(source: str | os.PathLike[str]) -> list[Path]:
    """The path, or the rasters and folders that its wildcards match. Windows leaves that to us."""
    path = Path(source).expanduser()
    if path.exists() or not re.search(r"[*?]", str(path)):
        return [path]
    matches = sorted(map(Path, glob(str(path).replace("[", "[[]"), recursive=True)))
    rasters = [each for each in matches if _is_raster(each) or _zipped(each)]
    if not (found := rasters or [each for each in matches if each.is_dir()]):
        raise InputError(f"No raster matches {path}. Check the path.")
    return found


def names_a_raster(path: Path) -> bool:
    """Of a file that may be a raster or a vector file."""
    return path.suffix.lower() in RASTER_SUFFIXES | {".txt"} or (path / "hdr.adf").exists()


def in_name_order(bands: Iterable[Band]) -> list[Band]:
    named: dict[str, Band] = {}
    for band in bands:
        if band.name in named:
            raise InputError(
                f"Two layers are named {band.name!r}: in {named[band.name].origin} and in "
                f"{band.origin}. Layers are matched by name, so rename one or leave it out."
            )
        named[band.name] = band
    if not named:
        raise InputError("No layers were given. Name raster files, or a folder of them.")
    if (count := len({band.label for band in named.values()})) > MAX_LAYERS:
        raise InputError(
            f"The input has {count} layers, and the limit is {MAX_LAYERS}. Choose fewer with "
            f"{option('layer')}."
        )
    return [named[name] for name in sorted(named)]


def _path_bands(path: Path, wanted: Sequence[str], notes: list[str]) -> dict[Path, list[Band]]:
    if path.is_dir() and not _is_raster(path):
        return _folder_bands(path, wanted, notes)
    if path.suffix.lower() == ".zip" and path.is_file():
        if not (paths := _zipped(path)):
            raise InputError(f"{path} holds no rasters (.tif, .asc, .bil, .grd or .nc).")
        return _collected(path, paths, wanted, notes)
    path = _main_file(path)
    bands = file_bands(path)
    if bands[0].is_result:  # a shell's *.tif names it outright too
        notes.append(f"{path.name} is a result of this program, and is used as a layer.")
    return {path: bands}


def _folder_bands(folder: Path, wanted: Sequence[str], notes: list[str]) -> dict[Path, list[Band]]:
    try:
        paths = sorted(path for path in folder.iterdir() if _is_raster(path))
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check it.") from error
    archives = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".zip")
    if not paths:
        paths = [path for archive in archives for path in _zipped(archive)]
    for archive in archives if paths and paths[0].parent == folder else ():
        with suppress(InputError):  # it may be the download that the rasters came from
            if {path.name for path in _zipped(archive)} - {path.name for path in paths}:
                notes.append(f"{archive.name} is passed over. To use its rasters, name it.")
    if not paths:
        raise InputError(
            f"{folder} holds no rasters (.tif, .asc, .bil, .grd, .vrt or .nc). Folders inside it "
            "are not searched: name the one that has the layers."
        )
    return _collected(folder, paths, wanted, notes)


def _zipped(path: Path) -> list[Path]:
    is_zip = path.suffix.lower() == ".zip" and path.is_file()
    return [member for member in members(path) if _is_raster(member)] if is_zip else []


def _collected(
    folder: Path, paths: list[Path], wanted: Sequence[str], notes: list[str]
) -> dict[Path, list[Band]]:
    virtual = {p: _bands_if_wanted(p, wanted) for p in paths if p.suffix.lower() == ".vrt"}
    in_folder = {path.resolve(): path for path in paths}
    passed_over = set()
    for path, bands in virtual.items():
        needed = (file.resolve() for band in bands[:1] for file in band.store.files[1:])
        parts = {in_folder[file] for file in needed if file in in_folder}
        if len(parts) == len(bands) > 1 and bands[0].name == f"{path.stem}_1":
            passed_over.add(path)  # the files have better names than its bands
            notes.append(f"{path.name} only stacks other files in its folder, so those are read.")
        elif parts:
            passed_over |= parts
            notes.append(f"The rasters that {path.name} is made of are not layers of their own.")
    paths = [path for path in paths if path not in passed_over]
    found = {path: virtual.get(path) or _bands_if_wanted(path, wanted) for path in paths}
    return _without_results(folder, found, wanted, notes)


def _without_results(
    folder: Path, found: dict[Path, list[Band]], wanted: Sequence[str], notes: list[str]
) -> dict[Path, list[Band]]:
    """A map made from the records would predict them better than any layer, and mean nothing."""
    results = [
        path
        for path, bands in found.items()
        if bands and bands[0].is_result and not {path.stem, path.name} & {*wanted}
    ]
    names = ", ".join(path.name for path in results)
    if results and len(results) == len(found):
        raise InputError(
            f"{folder} holds only results of this program ({names}). Give the folder of the "
            "layers, or name a file outright to use it as one."
        )
    if results:
        notes.append(
            f"Passed over in {folder.absolute().name}, as results of this program and not layers: "
            f"{names}. To use one, name its file."
        )
    return {path: bands for path, bands in found.items() if path not in results}


def _bands_if_wanted(path: Path, wanted: Sequence[str]) -> list[Band]:
    """A faulty file is no obstacle to a study that does not ask for it."""
    try:
        return file_bands(path)
    except InputError:
        if wanted and not any(fits(each, n) for each in wanted for n in (path.stem, path.name)):
            return []
        raise


def _is_raster(path: Path) -> bool:
    if path.name.startswith(".") and path.name != "..":
        return False
    if path.is_dir():
        return (path / "hdr.adf").is_file()  # an ArcInfo grid
    if path.suffix.lower() == ".txt":  # as ArcGIS names its ASCII grids
        with open_bytes(path) as file:
            return file.read(5).lower() == b"ncols"
    if path.suffix.lower() == ".dat":  # ENVI
        return exists(path.with_suffix(".hdr"))
    return path.suffix.lower() in RASTER_SUFFIXES


def _main_file(path: Path) -> Path:
    """R's rasters are pairs of files, and either one names the pair."""
    return path.with_suffix(".grd") if path.suffix == ".gri" else path


def path_fields(path: Path) -> set[str]:
    """The names in braces, in the part of a path that does not exist as it is."""
    return set(FIELD.findall(_split(path)[1]))


def field_matches(
    path: Path, shapes: Mapping[str, str] | None = None
) -> list[tuple[dict[str, str], list[Path]]]:
    """The files of each set of values of the {fields} in a path. With a *, there may be several.

    A field is any text, unless `shapes` has a regular expression for it.
    """
    root, pattern = _split(path)
    wild, exact, seen = "", "", set()
    for piece in re.split(r"(\*|\{[^\W\d]\w*\})", pattern):
        if piece == "*":
            wild, exact = wild.removesuffix("*") + "*", exact + "[^/]*?"
        elif FIELD.fullmatch(piece):
            wild = wild.removesuffix("*") + "*"
            shape = (shapes or {}).get(name := piece[1:-1], "[^/]+")
            exact += f"(?P={name})" if piece in seen else f"(?P<{name}>{shape})"
            seen.add(piece)
        else:
            wild, exact = wild + escape(piece), exact + re.escape(piece)
    found = defaultdict(list)
    for name in sorted(glob(wild, root_dir=root)):
        file = root / name
        # A pattern with an open end also meets the files that accompany rasters.
        is_layers = wild[-1] != "*" or file.is_dir() or file.suffix.lower() in RASTER_SUFFIXES
        if is_layers and (match := re.fullmatch(exact, Path(name).as_posix(), re.IGNORECASE)):
            found[tuple(match.groupdict().items())].append(file)
    if not found:
        raise InputError(f"No file matches {path}. Check the folder, and the text around {{...}}.")
    return [(dict(values), files) for values, files in found.items()]


def _split(path: Path) -> tuple[Path, str]:
    """The part that exists, whose braces are only text, and the rest."""
    root = next((each for each in (path, *path.parents) if each.exists()), path)
    return root, path.relative_to(root).as_posix()


# The day on which a MODIS or a Landsat file was processed says nothing of the image.
PROCESSED = re.compile(r"(?<=\.\d{3})\.\d{13}(?!\d)|(?<=_\d{8})_\d{8}(?=_0\d_(?:T\d|RT))")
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
    """The bands, with each set of tiles as one.

    Tiles have the same cells, lie side by side, and differ in name only by words for the place.
    """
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
        for name, tiles in (layers := _by_layer(group)).items():
            if len(tiles) > 1 and (mosaic := _mosaic(name, tiles)):
                mosaics |= dict.fromkeys(tiles, mosaic)
        if not mosaics.keys().isdisjoint(group):  # a date may have only one of the tiles
            mosaics |= {own[0]: own[0].named(n) for n, own in layers.items() if n and len(own) == 1}
    return list(dict.fromkeys(mosaics.get(band, band) for band in bands))


def _by_layer(bands: Sequence[Band]) -> dict[str, list[Band]]:
    """The bands by their names without the words that change with the place, and only with it."""
    places = [(band.transform, band.shape) for band in bands]
    names = [_PLACE.split(PROCESSED.sub("", band.name)) for band in bands]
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
