"""A model's two files: model.sdm, rounded for sharing, and the exact model with its table.

Each is a zip of one JSON document and the arrays that it names. A dataclass's field that has the
metadata `private` is left out of the shared one.
"""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.core.scoring import Basis
from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.limits import MAX_MODEL_BYTES, MAX_MODEL_TEXT_BYTES
from sdm_maxent.models.gaps import gap_method
from sdm_maxent.models.gaps.aware import Aware, Solutions, StandIns
from sdm_maxent.models.metadata import About
from sdm_maxent.models.sample import TRAINING_SUFFIX, Sample, Seen
from sdm_maxent.models.sharing import for_sharing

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


FORMAT, VERSION = "sdm-maxent model", 3
TRAINING_FORMAT = "sdm-maxent training table"
MADE_UP_CELLS = 8

Model = TypeVar("Model")


def training_file(model_file: Path) -> Path:
    return model_file.with_name(model_file.name + TRAINING_SUFFIX)


def write(model: Any, path: Path) -> None:
    shared = for_sharing(model)
    heading = {
        "format": FORMAT,
        "version": VERSION,
        "parameters": model.get_params(),
        "check": _made_up_scores(shared),
    }
    state = {name: getattr(shared, f"{name}_") for name in _parts(model.missing)}
    with replacing(path) as draft:
        write_archive(draft, heading, state, shared=True)
        if model.sample_ is None:
            training_file(path).unlink(missing_ok=True)  # that of the model which this one replaces
            return
        heading = {"format": TRAINING_FORMAT, "version": VERSION, "model": _digest(draft)}
        method = model.method_
        exact = {
            "sample": model.sample_,
            "about": model.about_,
            "method": method.standalone() if isinstance(method, Aware) else method,
            "scale": replace(model.scale_, scores=np.empty(0), p=np.empty(0)),
        }
        with replacing(training_file(path)) as beside:
            write_archive(beside, heading, exact, shared=False)


def read(path: Path, estimator: Callable[..., Model]) -> Model:
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Give the model.sdm that `fit` wrote.")
    with open_archive(path, "a model file", "Fit the model again.") as archive:
        document = archive.document
        _check_format(document, path)
        model: Any = estimator(**document["parameters"])
        if document["version"] == 1:
            return _from_format_1(model, archive)
        for name, kind in _parts(model.missing).items():
            setattr(model, f"{name}_", archive.part(name, kind))
        model.sample_ = None
        if not np.allclose(_made_up_scores(model), document["check"], atol=1e-6, equal_nan=True):
            raise ValueError("its parts do not agree")
    if training_file(path).is_file():
        _add_training(model, path)
    return model


def _parts(missing: str) -> dict[str, Any]:
    """The estimator's fitted attributes that are shared, with their types."""
    return {
        "layers": tuple[str, ...],
        "categorical": np.ndarray,
        "informed": np.ndarray,
        "method": gap_method(missing),
        "scale": OutputScale,
        "thresholds": dict[str, float],
        "seen": dict[str, Seen],
        "labels": dict,
        "columns": list,
        "about": About,
    }


def _check_format(document: dict[str, Any], path: Path) -> None:
    if document["format"] == TRAINING_FORMAT:
        raise InputError(f"{path} is a model's training table. Give the model.sdm beside it.")
    if document["format"] != FORMAT:
        raise ValueError("it is of another format")
    if document["version"] > VERSION:
        raise InputError(
            f"{path} has format version {document['version']}, from a newer sdm-maxent; this one "
            f"reads up to version {VERSION}. Upgrade sdm-maxent."
        )


def _add_training(model: Any, path: Path) -> None:
    """With its table, a model has the exact form of what the shared file holds coarsely."""
    remedy = "Put the one that was saved with the model there, or move it away: maps need none."
    with open_archive(training_file(path), "a training table", remedy) as archive:
        if archive.document["model"] != _digest(path):
            raise InputError(f"{training_file(path)} belongs to another model. {remedy}")
        if "method" in archive.document["state"]:  # in format 2, the shared file's was exact
            model.method_ = archive.part("method", gap_method(model.missing))
            model.scale_ = archive.part("scale", OutputScale)
        stored = model.scale_
        model.learned_from(archive.part("sample", Sample))
        if not np.isclose(model.scale_.log_total, stored.log_total, rtol=0, atol=1e-6):
            raise ValueError("it does not agree with the model")
        model.scale_ = replace(model.scale_, log_total=stored.log_total, entropy=stored.entropy)
        model.about_ = archive.part("about", About)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _made_up_scores(model: Any) -> list[float]:
    """Of cells across the layers' ranges, some with a gap. A whole file gives them again."""
    basis = model.method_.complete.basis
    low, high = np.nan_to_num([basis.low, basis.high], posinf=1, neginf=1)
    values = np.ones((len(model.layers_), 2 * MADE_UP_CELLS))
    values[model.informed_] = np.tile(np.linspace(low, high, MADE_UP_CELLS, axis=1), 2)
    values[np.arange(MADE_UP_CELLS) % len(values), np.arange(MADE_UP_CELLS)] = np.nan
    return model.log_score(values).tolist()


# Format 1 left these to the code. They are as they were then, whatever new fits use.
SUPPORT, TOLERATED_LOSS = (0.005, 0.05), 24


def _from_format_1(model: Any, archive: Archive) -> Any:
    """Give a new estimator the state of a file that held its training table."""
    parts = {
        "layers": tuple[str, ...],
        "categorical": np.ndarray,
        "sample": Sample | None,
        "scale": OutputScale,
        "labels": dict,
        "columns": list,
        "about": About,
    }
    for name, kind in parts.items():
        setattr(model, f"{name}_", archive.part(name, kind))
    model.averaging = False
    sample, about, method = model.sample_, model.about_, gap_method(model.missing)
    model.method_ = (
        _aware_of_format_1(archive) if method is Aware else archive.part("method", method)
    )
    model.informed_ = np.ones(len(model.layers_), bool) if sample is None else sample.in_background
    if sample is None:
        model.predict_values(np.zeros((len(model.layers_), 1)))
        return model
    if about.landmarks and (sample.area == 1).all():  # the mark of a background that the user gave
        model.about_ = replace(about, landmarks=replace(about.landmarks, may_be_records=True))
    scores = model.log_score(sample.values[:, sample.informed.pool[:200]])
    scores = scores[~np.isnan(scores)]
    if not np.allclose(scores, model.scale_.scores[: len(scores)], atol=1e-6):
        raise ValueError("its parts do not agree")
    return model


def _aware_of_format_1(archive: Archive) -> Aware:
    entries = dict(archive.document["state"]["method"])
    sample = archive.build(Sample, entries.pop("sample"))
    basis = archive.build(Basis, entries.pop("basis"))
    old = {name: archive.build(np.ndarray, entry) for name, entry in entries.items()}
    solutions = Solutions(
        old["lacking"],
        np.interp(old["support"], SUPPORT, (0, 1)),
        old["gains"],
        old["coefficients"],
        old["intercepts"],
        float(sample.presence.sum() / TOLERATED_LOSS),
        float(old["gains"][0]),
    )
    background = sample.values.take(sample.pool, axis=1)
    return Aware(
        sample.names,
        basis,
        old["m"],
        solutions,
        old["gap_layers"],
        old["gap_coefficients"],
        StandIns.of(basis.features, old["m"], background, old["p"], old["gains"][0]),
    )
