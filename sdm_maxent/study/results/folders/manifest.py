"""The hidden list of a result's files, by which ours are told from the user's."""

import json
import os
from pathlib import Path, PureWindowsPath
from typing import Any

from sdm_maxent.files import replacing

MANIFEST = ".sdm-maxent.json"
SUMMARY = "summary.json"  # what scripts take for "finished": first to go and last to come


def read_manifest(folder: Path) -> dict[str, Any]:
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
    return [name for name in read_manifest(folder)["files"] if (folder / name).is_file()]


def owner_of(folder: Path) -> str | None:
    """Whose result the folder holds, if it holds one that was staged with an owner."""
    return read_manifest(folder)["owner"] if written_files(folder) else None


def files_in(folder: Path) -> list[str]:
    """Every file below the folder, in the order in which they may appear."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(set(names) - {MANIFEST}, key=lambda name: (name == SUMMARY, name))


def seal(draft: Path, owner: str | None) -> list[str]:
    """Put the files on disk for certain, and list them in a manifest."""
    files = files_in(draft)
    for name in files:
        with (draft / name).open("r+b") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
    with replacing(draft / MANIFEST) as manifest:
        manifest.write_text(json.dumps({"owner": owner, "files": files}, indent=1), "utf-8")
    return files
