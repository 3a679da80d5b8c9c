"""Result folders: safe names, one writer at a time, and writing that leaves a whole result."""

from sdm_maxent.study.results.folders.manifest import MANIFEST, owner_of, written_files
from sdm_maxent.study.results.folders.names import safe_names
from sdm_maxent.study.results.folders.staging import check_free, exclusive, staged

__all__ = [
    "MANIFEST",
    "check_free",
    "exclusive",
    "owner_of",
    "safe_names",
    "staged",
    "written_files",
]
