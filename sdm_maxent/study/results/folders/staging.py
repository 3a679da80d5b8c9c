"""Writing that leaves a whole result or none.

A result is built in a hidden "unfinished" workspace. A new result folder is that draft renamed, and
one that exists has its files exchanged. What a killed run leaves is cleared up by the next.
"""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sdm_maxent.errors import InputError
from sdm_maxent.files import move
from sdm_maxent.study.results.folders.claims import SILENT_MINUTES, claiming, examining, is_silent
from sdm_maxent.study.results.folders.exchange import (
    NEW,
    check_closed,
    exchange,
    is_exchanging,
    undo_exchange,
)
from sdm_maxent.study.results.folders.manifest import owner_of, seal, written_files

UNFINISHED = ".unfinished-sdm-maxent-"
RUNNING = ".running-sdm-maxent-"
_CLAIM = "lock"  # of a workspace


def check_free(
    folder: Path, overwrite: bool, owner: str | None = None, files: Iterable[str] = ()
) -> None:
    """Refuse a folder that `staged` would refuse. `files` are names that the result will have."""
    folder = Path(folder)
    _check_writable(folder)
    _sweep(folder.resolve())
    earlier = written_files(folder)
    if earlier and (other := owner_of(folder)) != owner:
        whose = "another kind of result" if other is None else f"the result for {other!r}"
        raise InputError(f"{folder} holds {whose}. Choose another --out, or remove that result.")
    if earlier and not overwrite:
        raise InputError(
            f"{folder} already holds a result. Add --overwrite to replace it, or choose another "
            "--out."
        )
    for name in sorted(set(files) - set(earlier)):
        path = _nearest_existing(folder / name)
        if path == folder / name or not path.is_dir():
            raise InputError(
                f"{path} is in the way, and sdm-maxent replaces only files that it wrote. "
                "Move it, or choose another --out."
            )
    for name in earlier:
        check_closed(folder / name)


@contextmanager
def staged(folder: Path, overwrite: bool, owner: str | None = None) -> Iterator[Path]:
    """Yield an empty folder whose files become the result in `folder` if the block succeeds."""
    check_free(folder, overwrite, owner)
    target = Path(folder).resolve()
    home = target if target.is_dir() else target.parent
    with _workspace(home, target) as workspace:
        draft = workspace / NEW
        draft.mkdir()
        yield draft
        files = seal(draft, owner)
        if not (workspace / _CLAIM).exists():
            raise OSError(f"The draft of {folder} was removed while it was being written.")
        check_free(folder, overwrite, owner, files)  # another run may have finished meanwhile
        if target.exists():
            exchange(workspace, target, files)
        else:
            move(draft, target)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse any other run that asks for the folder before the block ends."""
    folder = Path(folder)
    _check_writable(folder)
    with _made(folder), ExitStack() as held:
        others = {path: path.name.removeprefix(RUNNING) for path in folder.glob(RUNNING + "*")}
        for path in others:
            with suppress(FileNotFoundError), examining(path) as claim:
                if not claim.is_abandoned:
                    raise _in_use(folder, claim.machine)
        # Runs that start together choose one number, and only one of them can make the file.
        number = 1 + max((int(text) for text in others.values() if text.isdecimal()), default=0)
        own = folder / f"{RUNNING}{number}"
        removal = held.enter_context(ExitStack())  # Windows removes a file only once it is closed
        try:
            held.enter_context(claiming(own))
        except FileExistsError:
            raise _in_use(folder) from None
        except PermissionError:
            raise _unwritable(folder) from None
        removal.callback(_remove, [*others, own])
        yield


def _remove(claims: list[Path]) -> None:
    for path in claims:
        with suppress(OSError):  # another user's, or being read: either way it is abandoned
            path.unlink()


def _in_use(folder: Path, machine: str = "") -> InputError:
    return InputError(
        f"Another run{machine and f' on {machine}'} is writing to {folder}. Wait for it to end, or "
        "choose another --out. A run that was killed on another machine gives up the folder after "
        f"{SILENT_MINUTES} minutes."
    )


def _unwritable(folder: Path) -> InputError:
    return InputError(f"{folder} cannot be written to. Choose another --out.")


def _nearest_existing(path: Path) -> Path:
    """The path, or the nearest of its parents that exists. A missing drive has none."""
    places = (path, *path.absolute().parents)
    return next((place for place in places if os.path.lexists(place)), places[-1])


def _check_writable(folder: Path) -> None:
    existing = _nearest_existing(folder)
    if existing.is_file():
        raise InputError(f"{existing} is a file, not a folder. Choose another --out.")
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
    """A hidden folder, claimed for as long as this process lives."""
    workspace = home / f"{UNFINISHED}{uuid.uuid4().hex[:10]}"
    with _made(workspace):
        try:
            with claiming(workspace / _CLAIM, str(target.relative_to(home))):
                try:
                    yield workspace
                finally:
                    undo_exchange(workspace, target)
        finally:
            if not is_exchanging(workspace):  # else it holds earlier results, for the next run
                shutil.rmtree(workspace, ignore_errors=True)


def _sweep(folder: Path) -> None:
    """Undo and remove what killed runs left in and beside the folder."""
    for workspace in [*folder.glob(UNFINISHED + "*"), *folder.parent.glob(UNFINISHED + "*")]:
        with suppress(OSError):  # gone already, or another user's
            if _recover(workspace, folder):
                shutil.rmtree(workspace)


def _recover(workspace: Path, folder: Path) -> bool:
    """If the workspace's run is gone, put back what it had half exchanged, and return True."""
    if not (workspace / _CLAIM).exists():
        return is_silent(workspace)
    with examining(workspace / _CLAIM) as claim:
        target = workspace.parent / Path(claim.subject).name
        if claim.is_abandoned:
            undo_exchange(workspace, target)
        elif target == folder and is_exchanging(workspace):
            raise _in_use(folder, claim.machine)
        return claim.is_abandoned
