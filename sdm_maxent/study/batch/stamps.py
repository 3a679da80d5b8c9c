"""Knowing which results are up to date.

A job's fingerprint is a digest of all that it depends on. Its stamp is a hidden file that holds the
fingerprint and the checksums of the results, and that enters the folder together with them.
"""

import hashlib
import json
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from sdm_maxent import __version__
from sdm_maxent.errors import InputError
from sdm_maxent.maps.writing import Map, Totals
from sdm_maxent.study.batch.typed_paths import TypedPaths
from sdm_maxent.study.results.folders import MANIFEST, check_free, written_files
from sdm_maxent.study.results.jobs import Job
from sdm_maxent.study.results.provenance import checksums
from sdm_maxent.summaries import Summary, to_json

STAMP = ".sdm-maxent-study.json"
SECONDS_TO_COPY = 10  # by which the dates in a folder that was copied may differ


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([__version__, *parts], sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Stamp:
    folder: Path
    owner: str
    study: str  # which study file the result belongs to
    fingerprint: str
    typed: TypedPaths

    def is_current(self, editable: Collection[str] = ()) -> bool:
        """Whether the folder holds this very result, whole. QGIS files may have been restyled."""
        try:
            stamp = self.read()
            return (
                stamp["fingerprint"] == self.fingerprint
                and all((self.folder / name).is_file() for name in self._listed())
                and stamp["summary"] == fingerprint(self.summary())
                and not self._altered([name for name in stamp["files"] if name not in editable])
            )
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def check_replaceable(self, overwrite: bool, files: tuple[str, ...] = ()) -> None:
        """A study replaces its own results. Any other takes `overwrite`."""
        try:
            study = self.read()["study"]
        except (OSError, ValueError, KeyError, TypeError):
            study = self.study
        if study != self.study and not overwrite:
            raise InputError(
                f"{self.folder} holds results of another study, {study}. Add --overwrite to "
                "replace them, or choose another --out."
            )
        is_own = STAMP in self._listed()
        check_free(self.folder, overwrite or is_own, self.owner, (*files, "summary.json"))

    def keep_edits(self) -> list[str]:
        """Copy aside what was edited since it was written, and return the copies' names.

        An altered raster is taken as damaged. Styles have no checksum, so their dates must tell.
        """
        try:
            summed = self.read()["files"]
            sealed = (self.folder / MANIFEST).stat().st_mtime + SECONDS_TO_COPY
        except (OSError, ValueError, KeyError, TypeError):
            return []
        names = [name for name in written_files(self.folder) if not name.endswith(".tif")]
        edited = self._altered([name for name in names if name in summed])
        edited += [
            n for n in names if n not in summed and (self.folder / n).stat().st_mtime > sealed
        ]
        copies = []
        for name in edited:
            path = self.folder / name
            spares = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
            spare = next(each for each in spares if not each.exists())
            copies.append(Path(shutil.copy2(path, spare)).name)
        return copies

    def write(self, draft: Path, summary: Summary) -> None:
        names = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
        stamp = {
            "study": self.study,
            "fingerprint": self.fingerprint,
            "summary": fingerprint(json.loads(to_json(summary))),
            "files": _checksums(draft, sorted(names)),
        }
        (draft / STAMP).write_text(to_json(stamp), encoding="utf-8")

    def read(self) -> dict[str, Any]:
        return json.loads((self.folder / STAMP).read_bytes())

    def summary(self) -> Summary:
        return json.loads((self.folder / "summary.json").read_bytes())

    def _altered(self, names: list[str]) -> list[str]:
        written, found = self.read()["files"], _checksums(self.folder, names)
        return [name for name in names if written.get(name) != found[name]]

    def _listed(self) -> list[str]:
        try:
            return json.loads((self.folder / MANIFEST).read_bytes())["files"]
        except (OSError, ValueError, KeyError, TypeError):
            return []


@dataclass
class Stamped:
    """A job that also leaves its stamp."""

    job: Job
    stamp: Stamp
    labels: Mapping[str, Any]  # for its summary

    def __post_init__(self) -> None:
        self.folder, self.layers = self.stamp.folder, self.job.layers
        self.owner: str | None = self.stamp.owner

    def maps(self, draft: Path) -> list[Map]:
        return self.job.maps(draft)

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        summary = self.stamp.typed({**self.job.finish(draft, totals), **self.labels})
        self.stamp.keep_edits()
        self.stamp.write(draft, summary)
        return summary


def _checksums(folder: Path, names: list[str]) -> dict[str, str]:
    return dict(zip(names, checksums([folder / name for name in names]).values(), strict=True))
