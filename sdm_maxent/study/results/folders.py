"""Result folders: safe names, and writing that leaves a whole result or none.

A result is built in a hidden "unfinished" folder. A new result folder is that folder renamed. In
one that exists, the earlier files are moved aside and the new ones in, the manifest last; if that
is cut short, the moves are undone, by this process or else by the next.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing

MANIFEST = ".sdm-maxent.json"
UNFINISHED = ".unfinished-sdm-maxent-"
_SUMMARY = "summary.json"  # what scripts take for "finished": first to go and last to come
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
    short = letters.strip("_-").encode()[:_LONGEST_NAME].decode(errors="ignore")
    return short or "species"


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        # A manifest is only data: it cannot have anything outside its folder removed.
        files = [
            name
            for name in manifest["files"]
            if not PureWindowsPath(name).anchor and ".." not in PureWindowsPath(name).parts
        ]
        return {"owner": manifest["owner"], "files": files}
    except (OSError, ValueError, KeyError, TypeError):
        return {"owner": None, "files": []}


def written_files(folder: Path) -> list[str]:
    """The files of an earlier result that are still in the folder, relative to it."""
    return [name for name in _manifest(folder)["files"] if (folder / name).is_file()]


def owner_of(folder: Path) -> str | None:
    """Whose result the folder holds, if it holds one that was staged with an owner."""
    return _manifest(folder)["owner"] if written_files(folder) else None


def check_free(
    folder: Path, overwrite: bool, owner: str | None = None, files: Iterable[str] = ()
) -> None:
    """Refuse a folder that `staged` would refuse. `files` are names that the result will have."""
    folder = Path(folder)
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, not a folder. Choose another --out.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} cannot be written to. Choose another --out.")
    _sweep(folder)
    earlier = written_files(folder)
    if earlier and (other := owner_of(folder)) != owner:
        whose = "another kind of result" if other is None else f"the result for {other!r}"
        raise InputError(f"{folder} holds {whose}. Choose another --out, or remove that result.")
    if earlier and not overwrite:
        raise InputError(
            f"{folder} already holds a result. Add --overwrite to replace it, or choose another "
            "--out."
        )
    for name in files:
        if name not in earlier and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} is in the way, and sdm-maxent replaces only files that it wrote. "
                "Move it, or choose another --out."
            )


@contextmanager
def staged(folder: Path, overwrite: bool, owner: str | None = None) -> Iterator[Path]:
    """Yield an empty folder whose files become the result in `folder` if the block succeeds."""
    check_free(folder, overwrite, owner)
    target = Path(folder).resolve()
    missing = [parent for parent in target.parents if not parent.exists()]
    home = target if target.is_dir() else target.parent
    try:
        home.mkdir(parents=True, exist_ok=True)
        with _workspace(home, target) as workspace:
            new = workspace / "new"
            new.mkdir()
            yield new
            files = _seal(new, owner)
            check_free(folder, overwrite, owner, files)  # another run may have finished meanwhile
            if target.exists():
                _exchange(workspace, target, files)
            else:
                new.rename(target)
    except BaseException:
        for parent in missing:
            with suppress(OSError):  # not empty: another run is using it
                parent.rmdir()
        raise


@contextmanager
def _workspace(home: Path, target: Path) -> Iterator[Path]:
    """A hidden folder, locked for as long as this process lives."""
    workspace = Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=home))
    try:
        with (workspace / "lock").open("wb", buffering=0) as lock:
            _try_lock(lock)
            lock.write(os.fsencode(target.relative_to(home)))  # only now may others test the lock
            try:
                yield workspace
            finally:
                _undo_exchange(workspace, target)
    finally:
        if not _is_exchanging(workspace):  # else it holds earlier results, for the next run
            shutil.rmtree(workspace, ignore_errors=True)


def _try_lock(file: IO[bytes]) -> bool:
    """Take a lock that the system releases however the process ends."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _sweep(folder: Path) -> None:
    """Undo and remove what killed runs left in and beside the folder."""
    folder = folder.resolve()
    for workspace in [*folder.glob(UNFINISHED + "*"), *folder.parent.glob(UNFINISHED + "*")]:
        with suppress(OSError):  # gone already, or another user's
            lock_path = workspace / "lock"
            if lock_path.exists() and lock_path.stat().st_size:
                with lock_path.open("r+b") as lock:
                    if not _try_lock(lock):
                        continue
                    _undo_exchange(
                        workspace, workspace.parent / Path(os.fsdecode(lock.read())).name
                    )
            elif time.time() - workspace.stat().st_mtime < 60:
                continue  # a live run that is about to take its lock
            shutil.rmtree(workspace)


def _seal(new: Path, owner: str | None) -> list[str]:
    """Put the files on disk for certain, and list them in a manifest."""
    paths = [path for path in new.rglob("*") if path.is_file() and path != new / MANIFEST]
    for path in paths:
        with path.open("r+b") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
    files = sorted(path.relative_to(new).as_posix() for path in paths)
    files.sort(key=lambda name: name == _SUMMARY)
    with replacing(new / MANIFEST) as manifest:
        manifest.write_text(json.dumps({"owner": owner, "files": files}, indent=1), "utf-8")
    return files


def _move(name: str | Path, source: Path, destination: Path) -> None:
    (destination / name).parent.mkdir(parents=True, exist_ok=True)
    os.replace(source / name, destination / name)


def _exchange(workspace: Path, target: Path, files: list[str]) -> None:
    earlier = written_files(target)
    (workspace / "earlier").mkdir()
    for name in reversed(earlier):
        _move(name, target, workspace / "earlier")
    for name in (*files, MANIFEST):
        _move(name, workspace / "new", target)
    for name in earlier:
        for emptied in Path(name).parents[:-1]:
            with suppress(OSError):
                (target / emptied).rmdir()


def _is_exchanging(workspace: Path) -> bool:
    return (workspace / "earlier").exists() and (workspace / "new" / MANIFEST).exists()


def _undo_exchange(workspace: Path, target: Path) -> None:
    """Put back the earlier result if an exchange stopped short. Safe to repeat if cut short too."""
    if not _is_exchanging(workspace):
        return
    new, earlier = workspace / "new", workspace / "earlier"
    for name in reversed(_manifest(new)["files"]):
        if not (new / name).exists() and (target / name).exists():
            _move(name, target, new)
    for name in _manifest(target)["files"]:
        if (earlier / name).exists():
            _move(name, earlier, target)
    shutil.rmtree(earlier)
