"""Folder names for users' words, such as species."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from sdm_maxent.study.results.folders.manifest import owner_of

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
