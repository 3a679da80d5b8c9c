"""Which layers hold classes: their files say so, or their names and values agree, or we ask."""

import re
from dataclasses import replace

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import Band, Excerpt
from sdm_maxent.layers.names import words
from sdm_maxent.limits import MAX_CLASSES
from sdm_maxent.notes import Answer, Decision, option

# A colour table shows classes if they are no more than this, and the colours are no ramp, whose
# steps are under _RAMP_STEP in red + green + blue.
_FEW_COLOURS, _RAMP_STEP = 64, 32

_VERY_FEW_CODES, _FEW_CODES = 12, 30
_FEWEST_BORDERS = 100

# Words of a name: for a class map, for what often is one, and for a measurement.
_CLASSES = re.compile(
    "landcover|landforms?|lulc|lc|lccs|clc|nlcd|corine|igbp|biomes?|"
    "eco(reg|zone).*|geolog.*|litholog.*|geomorph.*|koe?ppen|class(es)?|.*types?|categor(y|ies)"
)
_OFTEN_CLASSES = re.compile(
    "labels?|codes?|zones?|regions?|soils?|sediments?|substrates?|habitats?|veg(etation)?|use"
)
_MEASURES = re.compile(
    "temp.*|t(min|max|mean|avg|as)|sst|rain.*|pre?c.*|bio|elev.*|alt(itude)?|dem|depth|height|"
    "slope|aspect|dist.*|age|years?|days?|months?|counts?|n|num(ber)?|richness|diversity|density|"
    "percent.*|pct|frac.*|share|prop.*|index|ndvi|evi|ph|mean|min|max|sum|sd|thickness|frost"
)
_NO_UNIT = re.compile("(?i)|1|-|n/?a|none|no.?units?|unitless|class.*|categor.*")


def detect_type(band: Band, excerpt: Excerpt) -> tuple[Band, Decision | None]:
    """The band with its likeliest type, and a question if that is open."""
    name, values = band.label, excerpt.values
    answers = {
        True: Answer("it holds classes", "categorical", name),
        False: Answer("it is a measurement", "continuous", name),
    }

    def decided(is_class: bool, evidence: str) -> tuple[Band, None]:
        text = f"{name} is taken as {answers[is_class].setting} because {evidence}."
        typed = replace(band, categorical=is_class)
        return typed.because("classes", text, answers[not is_class]), None

    def asked(is_class: bool, evidence: str) -> tuple[Band, Decision]:
        text = f"{name} ({band.origin}) {evidence}."
        ways = answers[is_class], answers[not is_class]
        return replace(band, categorical=is_class), Decision("classes", name, text, others=ways)

    # Measurements can have names for a few special codes, such as cloud and water.
    if band.class_names and np.isin(values, list(band.class_names)).sum() >= len(values) / 2:
        return decided(True, "it has category names")
    says = _name_says(band)
    if (band.scale, band.offset) != (1, 0) or (values % 1).any():
        return band, None
    is_coloured = band.palette and 1 < len(values) <= _FEW_COLOURS and not _is_ramp(band, values)
    if is_coloured and says != "measurement":
        return decided(True, "its colour table gives its few values unlike colours")
    if not 2 < len(values) <= MAX_CLASSES:
        return band, None

    is_few = len(values) <= _FEW_CODES
    held = f"holds {'only ' * is_few}{len(values)} whole numbers"
    in_patches, jumps = _pattern(excerpt)
    if says == "classes" and (jumps or len(values) <= _VERY_FEW_CODES or _are_codes(excerpt)):
        return decided(True, f"its name says so, and it {held}")
    if not in_patches and _is_a_count(excerpt):
        return decided(False, f"it {held} that run like a count") if is_few else (band, None)
    if jumps and in_patches and says == "often classes" and is_few:
        return decided(True, f"its name suggests so, and it {held} in patches of no order")
    if jumps and (in_patches or says != "measurement"):
        evidence = f"{held}, between which neighbouring cells jump"
        return asked(says != "measurement" and (is_few or bool(says)), evidence)
    if says != "measurement" and (_are_codes(excerpt) or (says == "classes" and is_few)):
        return asked(bool(says) or np.ptp(values) >= len(values), held)
    return decided(False, f"it {held} that lie in order") if is_few else (band, None)


def may_be_classes(band: Band) -> bool:
    """By what shows without a look at the values."""
    says = _name_says(band)
    return "classes" in says or (band.stored_dtype.kind in "iu" and says != "measurement")


def is_angle(band: Band, excerpt: Excerpt) -> bool:
    """Whether the values are degrees of a circle: by name, or by passing from 360 to 0."""
    values, parts = band.measured(excerpt.values), words(band.label)
    if len(values) <= _FEW_CODES or not (values[0] >= -1 and 180 < values[-1] <= 360):
        return False
    if {"aspect", "asp", "exposition", "orientation", "azimuth", "direction"} & {*parts}:
        return True
    if values[0] > 20 or values[-1] < 340 or _name_says(band) == "measurement":
        return False
    steps = [np.abs(a - b)[np.minimum(a, b) > excerpt.values[0]] for a, b in excerpt.runs(2)]
    counts, _ = np.histogram(np.concatenate(steps) * abs(band.scale), [240, 300, 360])
    return bool(counts[1] > 1.5 * counts[0] + 20)


def angle_question(band: Band) -> Decision:
    evidence = (
        f"{band.label} ({band.origin}) looks like a direction in degrees, such as aspect. A "
        "straight line would put 1 and 359 at opposite ends."
    )
    answers = (
        Answer(
            "it is a direction, to be turned into northness and eastness", "terrain", band.label
        ),
        Answer("it is an ordinary measurement", "continuous", band.label),
    )
    return Decision("classes", band.label, evidence, others=answers)


def check_class_count(band: Band, excerpt: Excerpt) -> None:
    if len(excerpt.values) > MAX_CLASSES:
        raise InputError(
            f"{band.name} ({band.origin}) is declared categorical, but has more than "
            f"{MAX_CLASSES:,} different values, the limit for classes. If it is a measurement, "
            f"leave out {option('categorical')}; otherwise merge its classes."
        )


def _name_says(band: Band) -> str:
    """ "classes", "often classes", "measurement", or nothing if the name is silent or torn."""
    parts = words(re.sub("(?i)(land|world|glob)[ _.-]*(cover|use)", "_landcover_", band.label))
    classes, often, measures = (
        any(map(pattern.fullmatch, parts)) for pattern in (_CLASSES, _OFTEN_CLASSES, _MEASURES)
    )
    # Soil depth is a measurement, but an age class may not be.
    if measures or not _NO_UNIT.fullmatch(band.unit):
        return "" if classes or parts[-1:] in (["zone"], ["zones"]) else "measurement"
    return "classes" if classes else "often classes" if often else ""


def _are_codes(excerpt: Excerpt) -> bool:
    """Whether few values are spaced or shared out as no rounded measurement's need be."""
    values, counts = excerpt.values, excerpt.counts
    if len(values) > _FEW_CODES or counts.sum() < 10 * len(values):
        return False
    if len(values) <= _VERY_FEW_CODES and values[0] in (0, 1):
        return True
    # A measurement may pile up at either end, and one with very few values in its middle.
    beside = np.fmin(counts[:-2], counts[2:])
    is_ragged = len(values) > 6 and (counts[1:-1] > 10 * beside + 100).any()
    return bool(is_ragged or np.mean(np.diff(values) == 1) < 0.8)


def _is_a_count(excerpt: Excerpt) -> bool:
    """Whether values become rarer step by step on either side of the commonest."""
    counts, peak = excerpt.counts, excerpt.counts.argmax()
    if len(counts) < 5 or np.mean(np.diff(excerpt.values) == 1) < 0.8:
        return False
    rises = np.diff(counts) * np.where(np.arange(len(counts) - 1) < peak, -1, 1)
    return bool((rises < 3 * np.sqrt(counts[1:])).all() and counts[peak] > 5 * counts[-1])


def _pattern(excerpt: Excerpt) -> tuple[bool, bool]:
    """Whether equal values lie in patches, and whether values meet without regard to order."""
    if len(excerpt.values) > _FEW_CODES:  # a quick way out for most measurements
        same = sum(np.count_nonzero(first == second) for first, second in excerpt.runs(2))
        if same < 0.3 * 2 * excerpt.counts.sum():
            return False, False
    adjacency = _adjacency(excerpt)
    in_patches = bool(np.median(np.diag(adjacency) / adjacency.sum(axis=0).clip(1)) > 0.3)
    return in_patches, _jumps(adjacency, in_patches, has_zero=excerpt.values[0] == 0)


def _is_ramp(band: Band, values: np.ndarray) -> bool:
    colours = np.array([band.palette.get(int(value), (0, 0, 0))[:3] for value in values])
    return np.median(np.abs(np.diff(colours, axis=0)).sum(axis=1)) < _RAMP_STEP


def _adjacency(excerpt: Excerpt) -> np.ndarray:
    """How often each two values lie side by side, in the order of the values."""
    size = len(excerpt.values)
    counts = np.zeros((size + 1) ** 2)  # NaN sorts last
    ranks = Excerpt([excerpt.values.searchsorted(patch) for patch in excerpt.patches])
    for first, second in ranks.runs(2):
        counts += np.bincount((first * (size + 1) + second).ravel("K"), minlength=len(counts))
    table = counts.reshape(size + 1, size + 1)[:-1, :-1]
    return table + table.T


def _jumps(adjacency: np.ndarray, in_patches: bool, has_zero: bool) -> bool:
    """Whether values meet without regard to their order.

    In a measurement, two values meet less often the farther apart they are. The bounds here lie
    between real class maps and real layers that were rounded or made coarse.
    """
    if has_zero and len(adjacency) > 4:  # tree cover, too, drops to nothing at a forest's edge
        adjacency = adjacency[1:, 1:]
    borders = np.triu(adjacency, 1)
    if borders.sum() < _FEWEST_BORDERS:
        return False
    borders /= borders.sum()
    lengths = borders.sum(axis=0) + borders.sum(axis=1)
    chance = np.triu(np.outer(lengths, lengths), 1)
    chance /= chance.sum()
    order = np.arange(len(borders))
    skipped = (order - order[:, None] - 1).clip(0)  # the values that lie between two
    if not borders[skipped > 0].any():
        return False
    how_often = borders[skipped > 0].sum() / chance[skipped > 0].sum()
    how_far = (borders * skipped).sum() / (chance * skipped).sum()
    is_few = len(borders) <= _FEW_CODES
    if how_far > 0.85:
        return bool(in_patches or is_few)
    far_enough = how_often > 0.5 and how_far > (0.35 if is_few else 0.6)
    return bool(in_patches and far_enough and _out_of_order(borders) > 0.2)


def _out_of_order(borders: np.ndarray) -> float:
    """The share of the borders by which two values meet more often than a closer pair does.

    Like classes have like codes, so this shows classes even where most jumps are short.
    """
    groups = np.arange(0, len(borders), -(-len(borders) // 16))  # or chance would do as much
    borders = np.add.reduceat(np.add.reduceat(borders, groups, axis=0), groups, axis=1)
    closer = np.minimum(np.roll(borders, 1, axis=1), np.roll(borders, -1, axis=0))
    return np.triu(borders - closer, 2).clip(0).sum()
