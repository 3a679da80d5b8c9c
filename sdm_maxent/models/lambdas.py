"""Maxent's .lambdas files: reading one to project it, and writing one for complete cells."""

import math
import re
from os import PathLike
from pathlib import Path

import numpy as np

from sdm_maxent.core.features import Features, Kind
from sdm_maxent.core.outputs import OutputScale
from sdm_maxent.core.scoring import Basis, LogLinear
from sdm_maxent.errors import InputError
from sdm_maxent.limits import MAX_LAYERS, MAX_MODEL_TEXT_BYTES
from sdm_maxent.models.gaps.baselines import Listwise
from sdm_maxent.models.maxent import Maxent
from sdm_maxent.models.metadata import About
from sdm_maxent.models.sharing import for_sharing

_CONSTANTS = ("linearPredictorNormalizer", "densityNormalizer", "numBackgroundPoints", "entropy")
_NAME = r"[^*^=<'`,\n]+"  # Maxent tells the kinds of feature apart by these signs
_FORMS = {
    Kind.PRODUCT: rf"(?P<a>{_NAME})\*(?P<b>{_NAME})",
    Kind.QUADRATIC: rf"(?P<a>{_NAME})\^2",
    Kind.CLASS: rf"\((?P<a>{_NAME})=(?P<at>{_NAME})\)",
    Kind.THRESHOLD: rf"\((?P<at>{_NAME})<(?P<a>{_NAME})\)",
    Kind.HINGE: rf"['`](?P<a>{_NAME})",
    Kind.LINEAR: rf"(?P<a>{_NAME})",
}

Term = tuple[Kind, str, str, float, float, float]  # kind, layer, other, zero, one, coefficient


def read_lambdas(path: str | PathLike[str]) -> Maxent:
    """Maxent's model. As in Maxent, a cell that lacks one of its layers gets no value."""
    terms, constants = _parse(Path(path))
    names = sorted({name for term in terms for name in term[1:3]})
    if len(names) > MAX_LAYERS:
        raise InputError(f"{path} has {len(names)} layers, and the limit is {MAX_LAYERS}.")
    low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    categorical = np.zeros(len(names), bool)
    parts, coefficients = [], []
    for kind, a, b, zero, one, coefficient in terms:
        layer = names.index(a)
        categorical[layer] |= kind == Kind.CLASS
        if kind == Kind.LINEAR:
            low[layer], high[layer] = zero, one
        if coefficient and zero != one:
            parts.append(Features.of(kind, layer, zero, one, names.index(b)))
            coefficients.append(coefficient)

    offset, total, size, entropy = constants
    model = Maxent("listwise", categorical=np.array(names)[categorical].tolist(), averaging=False)
    basis = Basis(Features.join(parts), low, high)
    model.method_ = Listwise(
        LogLinear(basis, np.array(coefficients), np.zeros(len(parts)), math.nan)
    )
    model.scale_ = OutputScale(offset + math.log(total), entropy, int(size), *np.empty((2, 0)))
    model.layers_, model.categorical_, model.sample_ = tuple(names), categorical, None
    model.informed_ = np.ones(len(names), bool)
    model.labels_, model.columns_, model.about_ = {}, names, About(Path(path).stem, is_rounded=True)
    return model


def _parse(path: Path) -> tuple[list[Term], list[float]]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_MODEL_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_MODEL_TEXT_BYTES >> 20} MB: not a .lambdas file.")
    terms, constants = [], {}
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, 1):
        name, *fields = (field.strip() for field in line.split(","))
        try:
            numbers = [float(field) for field in fields]
            if not np.isfinite(numbers).all():
                raise ValueError(line)
            if name in _CONSTANTS:
                (constants[name],) = numbers
            elif name:
                terms.append(_term(name, *numbers))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not a line of a Maxent .lambdas file."
            ) from error
    if not terms or len(constants) < len(_CONSTANTS) or constants["densityNormalizer"] <= 0:
        raise InputError(f"{path} is cut short: it needs features, then {', '.join(_CONSTANTS)}.")
    return terms, [constants[name] for name in _CONSTANTS]


def _term(name: str, coefficient: float, zero: float, one: float) -> Term:
    for kind, form in _FORMS.items():
        if match := re.fullmatch(form, name):
            found = match.groupdict()
            if "at" in found:
                zero, one = float(found["at"]), float(found["at"]) + 1
            elif name.startswith("`"):
                zero, one = one, zero
            return kind, found["a"], found.get("b", found["a"]), zero, one, coefficient
    raise ValueError(name)


def write_lambdas(model: Maxent, path: str | PathLike[str]) -> None:
    """Write the model of complete cells, rounded for sharing as model.sdm is.

    The format has no place for what is done in gaps.

    Parameters
    ----------
    model
        A fitted model whose classes are numbers.
    path
        The .lambdas file to write, which Maxent and `load_model` can read.

    Examples
    --------
    >>> model = sdm.fit("data/demo/records.csv", "data/demo/layers", species="Cloud frog")
    >>> sdm.write_lambdas(model, "frog.lambdas")
    >>> set(sdm.load_model("frog.lambdas").layers_) <= set(model.layers_)
    True
    """
    model = for_sharing(model)
    complete, scale = model.method_.complete.in_maxents_terms(), model.scale_
    features, low, high = complete.basis.features, complete.basis.low, complete.basis.high
    names = model.informed_layers_
    for name in names:
        if name in model.labels_ or not re.fullmatch(_NAME, name):
            raise InputError(
                f"A .lambdas file cannot hold the layer {name!r}: classes must be numbers, and "
                "names must avoid * ^ = < ' ` and commas."
            )

    # Maxent clamps by the linear lines, so every continuous layer has one, ahead of its others.
    linear = dict.fromkeys(np.flatnonzero(np.isfinite(low)).tolist(), 0.0)
    others = []
    for j in np.argsort(features.kind, kind="stable"):
        kind, a, b = features.kind[j], names[features.layer[j]], names[features.other[j]]
        zero, one = float(features.zero[j]), float(features.one[j])
        if kind == Kind.LINEAR:
            linear[features.layer[j]] = complete.coefficients[j]
            continue
        label, ends = {
            Kind.QUADRATIC: (f"{a}^2", (zero, one)),
            Kind.PRODUCT: (f"{a}*{b}", (zero, one)),
            Kind.HINGE: (f"'{a}", (zero, one)) if zero < one else (f"`{a}", (one, zero)),
            Kind.THRESHOLD: (f"({zero}<{a})", (0, 1)),
            Kind.CLASS: (f"({a}={zero})", (0, 1)),
        }[kind]
        others.append((label, complete.coefficients[j], *ends))
    rows = [(names[layer], c, low[layer], high[layer]) for layer, c in linear.items()] + others
    lines = [", ".join([label, *(repr(float(x)) for x in numbers)]) for label, *numbers in rows]

    offset = scale.log_total - complete.intercept - complete.offsets.sum()
    constants = float(offset - math.log(scale.size)), float(scale.size), scale.size, scale.entropy
    lines += [f"{name}, {value!r}" for name, value in zip(_CONSTANTS, constants, strict=True)]
    Path(path).write_text("\n".join(lines) + "\n", encoding="utf-8")
