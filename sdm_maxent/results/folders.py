"""Result folders: safe names, and writing that leaves a whole result or none.

The earlier files are moved aside and the new ones in, the manifest last.

A result is built in a hidden "unfinished" workspace. A new result folder is that draft renamed, and
one that exists has its files exchanged. What a killed run leaves is cleared up by the next.
"""

import hashlib
import os
import re
import shutil
import sys
import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from sdm_maxent.errors import InputError
from sdm_maxent.files import move
from sdm_maxent.notes import option
from sdm_maxent.results.locks import SILENT_MINUTES, examining, is_silent, locking
from sdm_maxent.results.manifest import (
    MANIFEST,
    SUMMARY,
    Manifest,
    files_in,
    owner_of,
    written_files,
)

_LONGEST_NAME = 60  # bytes, which leaves room in the 260 characters of a Windows path
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def safe_names(names: Iterable[str], parent: Path | None = None) -> dict[str, str]:
    """A folder name for each name: distinct and legal on Windows, macOS and Linux.

    An ordinary name keeps its spelling, with underscores for spaces. Any other, and any that would
    share a folder, gets a suffix made from that name alone. Given the `parent` that the folders go
    in, a name keeps the folder that it owns there and avoids those that others own.
    """
    plain = {name: _plain(name) for name in names}
    claims = Counter(folder.casefold() for folder in plain.values())
    siblings = sorted(parent.iterdir()) if parent and parent.is_dir() else []
    owners = {path.name: owner for path in siblings if (owner := owner_of(path)) is not None}
    taken = {folder.casefold() for folder in owners}

    def choose(name: str, folder: str) -> str:
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        marked = f"{folder}-{digest}"
        for candidate in (folder, marked):
            if owners.get(candidate) == name:
                return candidate
        is_ordinary = (
            folder == name.replace(" ", "_")
            and not _DEVICES.fullmatch(folder)
            and not re.search(r"-[0-9a-f]{8}$", folder.casefold())
        )
        is_free = claims[folder.casefold()] == 1 and folder.casefold() not in taken
        return folder if is_ordinary and is_free else marked

    return {name: choose(name, folder) for name, folder in plain.items()}


def _plain(name: str) -> str:
    letters = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFKC", name))
    encoding = sys.getfilesystemencoding()  # on some servers it lacks most letters
    short = letters.encode(encoding, "ignore").strip(b"_-")[:_LONGEST_NAME]
    return short.decode(encoding, "ignore") or "species"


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
    files = Manifest.read(new).files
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


UNFINISHED = ".unfinished-sdm-maxent-"
RUNNING = ".running-sdm-maxent-"
_LOCK = "lock"  # of a workspace


# A result is still up to date when these have been restyled or annotated.
_EDITABLE = (".qml", ".qgs", "results.csv")
_SECONDS_TO_COPY = 10  # by which the dates in a folder that was copied may differ


@dataclass(frozen=True)
class Destination:
    """The folder that a result goes to, and the manifest that it will have there."""

    folder: Path
    manifest: Manifest
    overwrite: bool = False

    def is_current(self) -> bool:
        """Whether the folder holds this very result, whole."""
        found = Manifest.read(self.folder)
        if not found.fingerprint or found.fingerprint != self.manifest.fingerprint:
            return False
        fixed = [name for name in found.files if not name.endswith(_EDITABLE)]
        return written_files(self.folder) == found.files and not found.altered(self.folder, fixed)

    def check(self, files: Iterable[str] = ()) -> None:
        """Refuse a folder that `staged` would refuse. `files` are names that the result will have.

        A study replaces its own results, and any run mends its own. All else takes `overwrite`.
        """
        folder, own = self.folder, self.manifest
        _check_writable(folder)
        sweep(folder)
        found, earlier = Manifest.read(folder), written_files(folder)
        is_own = found.study == own.study and (
            own.study or (own.fingerprint and found.fingerprint == own.fingerprint)
        )
        if earlier and found.owner != own.owner:
            whose = f"the result for {found.owner!r}" if found.owner else "another kind of result"
            raise InputError(
                f"{folder} holds {whose}. Choose another {option('out')}, or remove that result."
            )
        if earlier and not (self.overwrite or is_own):
            is_other = found.study and own.study
            raise self.refusal(f"holds results of another study, {found.study}" if is_other else "")
        for name in sorted({*files, SUMMARY} - set(earlier)):
            path = _nearest_existing(folder / name)
            if path == folder / name or not path.is_dir():
                raise InputError(
                    f"{path} is in the way, and sdm-maxent replaces only files that it wrote. "
                    f"Move it, or choose another {option('out')}."
                )
        for name in earlier:
            check_closed(folder / name)

    def refusal(self, why: str = "") -> InputError:
        return InputError(
            f"{self.folder} {why or 'already holds a result'}. Add {option('overwrite', True)} to "
            f"replace it, or choose another {option('out')}."
        )

    @contextmanager
    def staged(self, kept: list[str] | None = None) -> Iterator[Path]:
        """Yield an empty folder, whose files become the result if the block succeeds.

        Files that the user edited are first copied aside, and their new names added to `kept`.
        """
        self.check()
        target = self.folder.resolve()
        with _workspace(target if target.is_dir() else target.parent, target) as workspace:
            draft = workspace / NEW
            draft.mkdir()
            yield draft
            files = self.manifest.seal(draft)
            if not (workspace / _LOCK).exists():
                raise OSError(f"The draft of {self.folder} was removed while it was being written.")
            self.check(files)  # another run may have finished meanwhile
            if not target.exists():
                return move(draft, target)
            if self.manifest.study or not self.overwrite:
                ([] if kept is None else kept).extend(_copy_edits(target))
            exchange(workspace, target, files)


def _copy_edits(folder: Path) -> list[str]:
    """An altered raster is taken as damaged. Where there is no checksum, the date must tell."""
    names = [name for name in written_files(folder) if not name.endswith(".tif")]
    found, copies = Manifest.read(folder), []
    edited = found.altered(folder, names) + [
        name
        for name in names
        if name not in found.checksums
        and (folder / name).stat().st_mtime > (folder / MANIFEST).stat().st_mtime + _SECONDS_TO_COPY
    ]
    for path in (folder / name for name in edited):
        spares = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
        spare = next(each for each in spares if not each.exists())
        copies.append(Path(shutil.copy2(path, spare)).name)
    return copies


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse any other run that asks for the folder before the block ends."""
    folder = Path(folder)
    _check_writable(folder)
    with _made(folder), ExitStack() as held:
        others = {path: path.name.removeprefix(RUNNING) for path in folder.glob(RUNNING + "*")}
        for path in others:
            with suppress(FileNotFoundError), examining(path) as lock:
                if not lock.is_abandoned:
                    raise _in_use(folder, lock.machine)
        # Runs that start together choose one number, and only one of them can make the file.
        number = 1 + max((int(text) for text in others.values() if text.isdecimal()), default=0)
        own = folder / f"{RUNNING}{number}"
        removal = held.enter_context(ExitStack())  # Windows removes a file only once it is closed
        try:
            held.enter_context(locking(own))
        except FileExistsError:
            raise _in_use(folder) from None
        except PermissionError:
            raise _unwritable(folder) from None
        removal.callback(_remove, [*others, own])
        yield


def _remove(locks: list[Path]) -> None:
    for path in locks:
        with suppress(OSError):  # another user's, or being read: either way it is abandoned
            path.unlink()


def _in_use(folder: Path, machine: str = "") -> InputError:
    return InputError(
        f"Another run{machine and f' on {machine}'} is writing to {folder}. Wait for it to end, or "
        f"choose another {option('out')}. A run that was killed on another machine gives up the "
        f"folder after {SILENT_MINUTES} minutes."
    )


def _unwritable(folder: Path) -> InputError:
    return InputError(f"{folder} cannot be written to. Choose another {option('out')}.")


def _nearest_existing(path: Path) -> Path:
    """The path, or the nearest of its parents that exists. A missing drive has none."""
    places = (path, *path.absolute().parents)
    return next((place for place in places if os.path.lexists(place)), places[-1])


def _check_writable(folder: Path) -> None:
    existing = _nearest_existing(folder)
    if existing.is_file():
        raise InputError(f"{existing} is a file, not a folder. Choose another {option('out')}.")
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise _unwritable(existing)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, and afterwards remove those of them that are empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            # Not `mkdtemp`: on Windows only its owner could read the results that come out of it.
            folder.mkdir(parents=True, exist_ok=True)
        except PermissionError:  # `os.access` knows nothing of Windows' permissions
            raise _unwritable(_nearest_existing(folder)) from None
        yield
    finally:
        for path in missing:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _workspace(home: Path, target: Path) -> Iterator[Path]:
    """A hidden folder, locked for as long as this process lives."""
    workspace = home / f"{UNFINISHED}{uuid.uuid4().hex[:10]}"
    with _made(workspace):
        try:
            with locking(workspace / _LOCK, str(target.relative_to(home))):
                try:
                    yield workspace
                finally:
                    undo_exchange(workspace, target)
        finally:
            if not is_exchanging(workspace):  # else it holds earlier results, for the next run
                shutil.rmtree(workspace, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Undo and remove what killed runs left in and beside the folder."""
    folder = folder.resolve()
    for workspace in [*folder.glob(UNFINISHED + "*"), *folder.parent.glob(UNFINISHED + "*")]:
        with suppress(OSError):  # gone already, or another user's
            if _recover(workspace, folder):
                shutil.rmtree(workspace)


def _recover(workspace: Path, folder: Path) -> bool:
    """If the workspace's run is gone, put back what it had half exchanged, and return True."""
    if not (workspace / _LOCK).exists():
        return is_silent(workspace)
    with examining(workspace / _LOCK) as lock:
        target = workspace.parent / Path(lock.subject).name
        if lock.is_abandoned:
            undo_exchange(workspace, target)
        elif target == folder and is_exchanging(workspace):
            raise _in_use(folder, lock.machine)
        return lock.is_abandoned
