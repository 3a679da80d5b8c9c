"""What a result's folder records of itself: its files, its inputs and how it was made."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PureWindowsPath
from platform import python_version
from typing import Any, Self

import numpy as np
import rasterio

from sdm_maxent import __version__
from sdm_maxent.files import checksum_of, replacing
from sdm_maxent.layers.sources import RASTER_SUFFIXES
from sdm_maxent.layers.stack import Layers
from sdm_maxent.notes import Note
from sdm_maxent.scenarios.scenario import READING
from sdm_maxent.settings import FILES, Settings
from sdm_maxent.summaries import Provenance
from sdm_maxent.threads import in_order

MANIFEST = ".sdm-maxent.json"
SUMMARY = "summary.json"  # what scripts take for "finished": first to go and last to come
_STUDY_OF_0_2 = ".sdm-maxent-study.json"  # up to 0.2.0, a study kept its part of the manifest here


@dataclass(frozen=True)
class LayerFiles:
    """Where a fit's layers are, by paths from its folder, and how they were read."""

    sources: list[str]
    checksums: dict[str, str]
    reading: dict[str, Any]

    @classmethod
    def of(
        cls,
        folder: Path,
        sources: Iterable[Path],
        layers: Layers,
        inputs: dict[str, str],
        settings: dict[str, Any],
    ) -> Self:
        files = sorted({file for band in layers.bands for file in band.store.files})
        sums = {way_to(file, folder): inputs[str(file)] for file in files if str(file) in inputs}
        reading = {name: settings[name] for name in READING}
        return cls([way_to(each, folder) for each in sources], sums, reading)

    @classmethod
    def of_older_fit(cls, folder: Path) -> Self | None:
        """Up to 0.2.0 only the summary named the layers, among the other inputs."""
        try:
            summary = json.loads((folder / SUMMARY).read_bytes())
            settings, inputs = summary["settings"], summary["inputs"]
            others = {Path(str(settings.get(name))).name for name in FILES}
            sums = {
                name: checksum
                for name, checksum in inputs.items()
                if Path(name).suffix.lower() in RASTER_SUFFIXES and Path(name).name not in others
            }
            return cls([*sums], sums, {name: settings.get(name) for name in READING})
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def unchanged_sources(self, folder: Path) -> tuple[Path, ...]:
        """None if a file has changed or gone."""

        def at(name: str) -> Path:
            return Path(os.path.normpath(folder.resolve() / os.path.expanduser(name)))

        files = [*map(at, self.checksums)]
        is_whole = all(map(Path.is_file, files))
        is_same = is_whole and [*checksums(files).values()] == [*self.checksums.values()]
        return tuple(map(at, self.sources)) if is_same else ()


@dataclass(frozen=True)
class Manifest:
    """A hidden file, by which our files are told from the user's, and fresh ones from stale."""

    owner: str | None = None  # such as the species
    fingerprint: str = ""  # of all that the result depends on
    study: str | None = None  # the way to the study file, if one made the result
    layers: LayerFiles | None = None
    files: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """An empty one, if the folder has none that can be read."""
        try:
            found = json.loads((folder / MANIFEST).read_bytes())
            if _STUDY_OF_0_2 in found["files"]:
                with suppress(OSError, ValueError):
                    older = json.loads((folder / _STUDY_OF_0_2).read_bytes())
                    found |= {"study": older["study"], "checksums": older["files"]}
            return cls(
                found["owner"],
                found.get("fingerprint", ""),
                found.get("study"),
                found.get("layers") and LayerFiles(**found["layers"]),
                [name for name in found["files"] if _is_inside(name)],
                dict(found.get("checksums", {})),
            )
        except (OSError, ValueError, KeyError, TypeError):
            return cls()

    def seal(self, draft: Path) -> list[str]:
        """Put the draft's files on disk for certain, and write the manifest that lists them."""
        files = files_in(draft)
        for name in files:
            with (draft / name).open("r+b") as file:
                os.fsync(file.fileno())  # some file systems report a full disk only now
        sums = dict(zip(files, checksums([draft / name for name in files]).values(), strict=True))
        with replacing(draft / MANIFEST) as path:
            whole = replace(self, files=files, checksums=sums)
            path.write_text(json.dumps(asdict(whole), indent=1), "utf-8")
        return files

    def altered(self, folder: Path, names: Collection[str]) -> list[str]:
        """Those of these files that are not as they were written."""
        known = [name for name in names if name in self.checksums]
        found = checksums([folder / name for name in known]).values()
        return [name for name, now in zip(known, found, strict=True) if now != self.checksums[name]]


def _is_inside(name: str) -> bool:
    """A manifest is only data: it cannot have anything outside its folder removed."""
    return not PureWindowsPath(name).anchor and ".." not in PureWindowsPath(name).parts


def written_files(folder: Path) -> list[str]:
    """The files of an earlier result that are still in the folder, relative to it."""
    return [name for name in Manifest.read(folder).files if (folder / name).is_file()]


def owner_of(folder: Path) -> str | None:
    """Whose result the folder holds, if it holds one that has an owner."""
    return Manifest.read(folder).owner if written_files(folder) else None


def files_in(folder: Path) -> list[str]:
    """Every file below the folder, in the order in which they may appear."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(set(names) - {MANIFEST}, key=lambda name: (name == SUMMARY, name))


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([__version__, *parts], sort_keys=True).encode()).hexdigest()


def provenance(settings: dict[str, Any], seed: int, inputs: dict[str, str]) -> Provenance:
    return {"settings": settings, "seed": seed, "inputs": inputs, "versions": versions()}


def versions() -> dict[str, str]:
    return {
        "sdm_maxent": __version__,
        "python": python_version(),
        "numpy": np.__version__,
        "rasterio": rasterio.__version__,
        "gdal": rasterio.__gdal_version__,
    }


def input_files(source: Any, layer_files: Iterable[Path], settings: Settings) -> list[Path]:
    """Every file that a result depends on. `source` is the records, or a model."""
    given = [source, *(getattr(settings, name) for name in FILES)]
    paths = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
    # A shapefile keeps its attributes and its CRS in files of their own.
    parts = [
        p.with_suffix(s) for p in paths if p.suffix.lower() == ".shp" for s in (".dbf", ".prj")
    ]
    return [path for path in dict.fromkeys([*paths, *parts, *layer_files]) if path.is_file()]


def checksums(files: list[Path]) -> dict[str, str]:
    return dict(zip(map(str, files), in_order(checksum_of, files), strict=True))


def way_to(path: Path, folder: Path) -> str:
    """A path from the folder that names no user, and holds when the whole project is moved."""
    folder, home = folder.resolve(), Path.home().resolve()
    path = path.parent.resolve() / path.name
    if path.is_relative_to(home) and not folder.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()


@dataclass(frozen=True)
class TypedPaths:
    """Paths as the user typed them. The work needs absolute ones, which results must not tell."""

    short: dict[str, str]  # for each folder, what stands in its place

    @classmethod
    def of(cls, base: Path, out: Path | None = None) -> Self:
        """`base` is the folder from which the typed paths start, and `out` that of the results."""
        names = {Path.home(): "~", base: "."}
        if out and out != base:
            names[out] = out.relative_to(base).as_posix() if base in out.parents else out.name
        spellings = {
            spelling: name
            for folder, name in names.items()
            if folder != folder.parent
            for spelling in (str(folder), folder.as_posix(), os.path.realpath(folder))
        }
        return cls(dict(sorted(spellings.items(), key=lambda pair: -len(pair[0]))))

    def __call__(self, value: Any) -> Any:
        """The value with each path in it shortened, at any depth."""
        if isinstance(value, dict):
            return {self(key): self(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self(each) for each in value]
        if not isinstance(value, str) or not any(folder in value for folder in self.short):
            return value
        folders = "|".join(map(re.escape, self.short))
        text = re.sub(rf"(?<![\w.-])({folders})([/\\]|(?![\w-]))", self._shortened, value)
        return Note(text, value.code, **value.fields) if isinstance(value, Note) else text

    def _shortened(self, found: re.Match[str]) -> str:
        name, slash = self.short[found[1]], found[2]
        return "" if name == "." and slash else name + slash
