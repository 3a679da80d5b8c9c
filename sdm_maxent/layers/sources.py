"""Finding the layers among what the user points at."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from glob import escape, glob
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.files import web_file
from sdm_maxent.layers.addresses import exists, members, open_bytes
from sdm_maxent.layers.arrays import array_bands, as_dataset
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.formats import file_bands, web_bands
from sdm_maxent.layers.mosaics import joined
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


def field_matches(path: Path) -> list[tuple[dict[str, str], list[Path]]]:
    """The files of each set of values of the {fields} in a path. With a *, there may be several."""
    root, pattern = _split(path)
    wild, exact, seen = "", "", set()
    for piece in re.split(r"(\*|\{[^\W\d]\w*\})", pattern):
        if piece == "*":
            wild, exact = wild.removesuffix("*") + "*", exact + "[^/]*?"
        elif FIELD.fullmatch(piece):
            wild = wild.removesuffix("*") + "*"
            exact += f"(?P={piece[1:-1]})" if piece in seen else f"(?P<{piece[1:-1]}>[^/]+)"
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
