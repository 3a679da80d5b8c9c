"""Dataclasses of arrays, as a zip of one JSON document and the arrays that it names.

A field with the metadata `{"private": True}` is left out of a file that is meant to be shared.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.limits import MAX_MODEL_BYTES, MAX_MODEL_TEXT_BYTES

DOCUMENT = "model.json"
RETIRED = {"common"}  # fields that older files have, and that nothing needs now
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def write_archive(path: Path, heading: dict[str, Any], state: dict[str, Any], shared: bool) -> None:
    arrays: dict[str, np.ndarray] = {}

    def flatten(value: Any, name: str) -> Any:
        if is_dataclass(value):
            kept = [each for each in fields(value) if not (shared and each.metadata.get("private"))]
            return {f.name: flatten(getattr(value, f.name), f"{name}/{f.name}") for f in kept}
        if isinstance(value, dict):  # by number, since keys are users' text
            return {key: flatten(value[key], f"{name}/{n}") for n, key in enumerate(value)}
        if isinstance(value, list | tuple):
            if all(type(each) is float for each in value):  # long, and nothing to look into
                return value
            return [flatten(each, f"{name}/{n}") for n, each in enumerate(value)]
        if isinstance(value, np.ndarray):
            arrays[f"{name}.npy"] = value
            return f"{name}.npy"
        return value

    document = heading | {"state": {name: flatten(value, name) for name, value in state.items()}}
    with zipfile.ZipFile(path, "w") as archive:
        text = json.dumps(document, indent=1, default=lambda value: np.array(value).tolist())
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), buffer.getvalue(), zipfile.ZIP_DEFLATED, 1)


@dataclass(frozen=True)
class Archive:
    document: dict[str, Any]
    members: zipfile.ZipFile

    def part(self, name: str, kind: Any) -> Any:
        return self.build(kind, self.document["state"][name])

    def build(self, kind: Any, entry: Any) -> Any:
        """Our own type annotations say what is built; the file only supplies the values."""
        origin, arguments = get_origin(kind), get_args(kind)
        if kind is Any:
            return entry
        if isinstance(kind, UnionType):
            plain = entry is None or arguments[1:] != (NoneType,)
            return entry if plain else self.build(arguments[0], entry)
        if origin is dict:
            return {arguments[0](k): self.build(arguments[1], v) for k, v in entry.items()}
        if origin is tuple and arguments[-1] is not ...:
            return tuple(self.build(*each) for each in zip(arguments, entry, strict=True))
        if origin in (list, tuple):
            return origin(self.build(arguments[0], each) for each in entry)
        if isinstance(kind, type) and is_dataclass(kind):
            hints = get_type_hints(kind)
            entry = {name: each for name, each in entry.items() if name not in RETIRED}
            return kind(**{name: self.build(hints[name], each) for name, each in entry.items()})
        return self._array(entry) if kind is np.ndarray else kind(entry)

    def _array(self, name: str) -> np.ndarray:
        with self.members.open(name) as member:  # np.load would allocate whatever the header claims
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            if dtype.kind not in "biuf":
                raise ValueError(f"{name} does not hold numbers")
            return np.frombuffer(member.read(), dtype, math.prod(shape)).reshape(shape).copy()


@contextmanager
def open_archive(path: Path, what: str, remedy: str) -> Iterator[Archive]:
    """Whatever goes wrong inside the block is put down to the file."""
    try:
        with zipfile.ZipFile(path) as members:
            size = sum(member.file_size for member in members.infolist())
            if size > MAX_MODEL_BYTES or members.getinfo(DOCUMENT).file_size > MAX_MODEL_TEXT_BYTES:
                raise InputError(
                    f"{path} is too large for {what}: the limit is {MAX_MODEL_BYTES >> 30} GB "
                    f"unpacked, of which {MAX_MODEL_TEXT_BYTES >> 20} MB may be text."
                )
            yield Archive(json.loads(members.read(DOCUMENT)), members)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not {what} ({error}). {remedy}") from error
