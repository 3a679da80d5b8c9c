"""Swapping a new result for an earlier one, in a way that can be undone at any step.

The earlier files are moved aside and the new ones in, the manifest last.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from sdm_maxent.errors import InputError
from sdm_maxent.files import move
from sdm_maxent.study.results.folders.manifest import (
    MANIFEST,
    files_in,
    read_manifest,
    written_files,
)

NEW, EARLIER = "new", "earlier"  # the two folders of a workspace

# What a GIS leaves beside a file that it has opened, and would apply to the next of that name.
_COMPANIONS = {
    ".gpkg": ("-wal", "-shm", "-journal", ".aux.xml"),
    ".tif": (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".vat.dbf", ".vat.cpg"),
}


def check_closed(path: Path) -> None:
    """Refuse a file that another program keeps us from replacing, or would lose its edits."""
    with suppress(FileNotFoundError):
        move(path, path)  # fails where Windows would fail later, and otherwise does nothing
    if path.suffix == ".gpkg" and _is_being_edited(path):
        raise InputError(
            f"{path} has been edited in a program that still has it open, such as QGIS. Save a "
            "copy of the layer if you want the edits, close it there, and run again."
        )


def _is_being_edited(geopackage: Path) -> bool:
    """Saved edits stay in the -wal file until the last program closes the GeoPackage."""
    log = Path(f"{geopackage}-wal")
    if not (log.is_file() and log.stat().st_size):
        return False
    import sqlite3

    try:
        with closing(sqlite3.connect(geopackage, timeout=0)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def exchange(workspace: Path, target: Path, files: list[str]) -> None:
    earlier = written_files(target)
    companions = [
        name + ending
        for name in (*earlier, *files)
        for ending in _COMPANIONS.get(Path(name).suffix, ())
        if (target / (name + ending)).is_file()
    ]
    (workspace / EARLIER).mkdir()
    for name in dict.fromkeys((*reversed(earlier), *companions)):
        _move(name, target, workspace / EARLIER)
    for name in (*files, MANIFEST):
        _move(name, workspace / NEW, target)
    _remove_emptied(target, earlier)


def is_exchanging(workspace: Path) -> bool:
    return (workspace / EARLIER).exists() and (workspace / NEW / MANIFEST).exists()


def undo_exchange(workspace: Path, target: Path) -> None:
    """Put back the earlier result if an exchange stopped short. Safe to repeat if cut short too."""
    if not is_exchanging(workspace):
        return
    new, earlier = workspace / NEW, workspace / EARLIER
    files = read_manifest(new)["files"]
    for name in reversed(files):
        if not (new / name).exists() and (target / name).exists():
            _move(name, target, new)
    for name in files_in(earlier):
        _move(name, earlier, target)
    _remove_emptied(target, files)
    shutil.rmtree(earlier)


def _move(name: str, source: Path, destination: Path) -> None:
    (destination / name).parent.mkdir(parents=True, exist_ok=True)
    move(source / name, destination / name)


def _remove_emptied(folder: Path, files: Iterable[str]) -> None:
    for name in files:
        for subfolder in Path(name).parents[:-1]:
            with suppress(OSError):
                os.rmdir(folder / subfolder)
