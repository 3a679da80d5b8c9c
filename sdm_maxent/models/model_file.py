"""The model file: a zip of one JSON document and the arrays that it names."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.limits import MAX_MODEL_BYTES, MAX_MODEL_TEXT_BYTES
from sdm_maxent.models.about import About
from sdm_maxent.models.gaps import gap_method
from sdm_maxent.models.sample import Sample

FORMAT, VERSION = "sdm-maxent model", 1
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)

Model = TypeVar("Model")


def _parts(missing: str) -> dict[str, Any]:
    """The estimator's fitted attributes, with their types."""
    return {
        "layers": tuple[str, ...],
        "categorical": np.ndarray,
        "sample": Sample | None,
        "method": gap_method(missing),
        "scale": OutputScale,
        "labels": dict,
        "columns": list,
        "about": About,
    }


def write(model: Any, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    state = {name: getattr(model, f"{name}_") for name in _parts(model.missing)}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "parameters": model.get_params(),
        "state": {name: _flatten(value, name, arrays) for name, value in state.items()},
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        text = json.dumps(document, indent=1, default=lambda value: np.array(value).tolist())
        archive.writestr(zipfile.ZipInfo("model.json"), text)
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), buffer.getvalue(), zipfile.ZIP_DEFLATED, 1)


def read(path: Path, estimator: Callable[..., Model]) -> Model:
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Give the model.sdm that `fit` wrote.")
    try:
        with zipfile.ZipFile(path) as archive:
            document = _open(archive, path)
            model, state = estimator(**document["parameters"]), document["state"]
            for name, kind in _parts(document["parameters"]["missing"]).items():
                setattr(model, f"{name}_", _rebuild(kind, state[name], archive))
        _verify(model)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a model file ({error}). Fit the model again."
        ) from error
    return model


def _open(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_MODEL_BYTES or archive.getinfo("model.json").file_size > MAX_MODEL_TEXT_BYTES:
        raise InputError(
            f"{path} is too large for a model file: the limit is {MAX_MODEL_BYTES >> 30} GB "
            f"unpacked, of which {MAX_MODEL_TEXT_BYTES >> 20} MB may be text."
        )
    document = json.loads(archive.read("model.json"))
    if document["format"] != FORMAT:
        raise ValueError("it is of another format")
    if document["version"] > VERSION:
        raise InputError(
            f"{path} has format version {document['version']}, from a newer sdm-maxent; this one "
            f"reads up to version {VERSION}. Upgrade sdm-maxent."
        )
    return document


def _flatten(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if is_dataclass(value):
        return {
            field.name: _flatten(getattr(value, field.name), f"{name}/{field.name}", arrays)
            for field in fields(value)
        }
    if isinstance(value, np.ndarray):
        stored = next((other for other, array in arrays.items() if array is value), f"{name}.npy")
        arrays[stored] = value
        return stored
    return value


def _rebuild(kind: Any, entry: Any, archive: zipfile.ZipFile) -> Any:
    """Our own type annotations say what is built; the file only supplies the values."""
    if isinstance(kind, UnionType):
        kind, *others = get_args(kind)
        return entry if entry is None or others != [NoneType] else _rebuild(kind, entry, archive)
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: _rebuild(hints[name], each, archive) for name, each in entry.items()})
    if kind is not np.ndarray:
        return kind(entry)
    with archive.open(entry) as member:  # np.load would allocate whatever the header claims
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype.kind not in "bif":
            raise ValueError(f"{entry} does not hold numbers")
        return np.frombuffer(member.read(), dtype, math.prod(shape)).reshape(shape).copy()


def _verify(model: Any) -> None:
    """A whole model gives its own background the scores that were stored with it."""
    if model.sample_ is None:
        model.predict_values(np.zeros((len(model.layers_), 1)))
        return
    scores = model.log_score(model.sample_.values[:, model.sample_.informed.pool[:200]])
    scores = scores[~np.isnan(scores)]
    if not np.allclose(scores, model.scale_.scores[: len(scores)], atol=1e-6):
        raise ValueError("its parts do not agree")
