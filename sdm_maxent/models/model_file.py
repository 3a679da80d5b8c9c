"""A model's two files: model.sdm, rounded for sharing, and the exact model with its table."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.models import format_1
from sdm_maxent.models.archive import open_archive, write_archive
from sdm_maxent.models.gaps import gap_method
from sdm_maxent.models.gaps.aware import Aware
from sdm_maxent.models.metadata import About
from sdm_maxent.models.sample import TRAINING_SUFFIX, Sample
from sdm_maxent.models.sharing import for_sharing
from sdm_maxent.models.training_ranges import Seen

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
            return format_1.restore(model, archive)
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
