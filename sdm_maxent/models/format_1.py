"""Model files of format 1, which held the training table and left some constants to the code."""

from dataclasses import replace
from typing import Any

import numpy as np

from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.core.scoring import Basis
from sdm_maxent.models.archive import Archive
from sdm_maxent.models.gaps import gap_method
from sdm_maxent.models.gaps.aware import Aware, Solutions, StandIns
from sdm_maxent.models.metadata import About
from sdm_maxent.models.sample import Sample

# As they were then, whatever new fits use.
SUPPORT, TOLERATED_LOSS = (0.005, 0.05), 24


def restore(model: Any, archive: Archive) -> Any:
    """Give a new estimator the file's state."""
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
    model.method_ = _aware(archive) if method is Aware else archive.part("method", method)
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


def _aware(archive: Archive) -> Aware:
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
