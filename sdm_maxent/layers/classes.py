"""Which layers hold classes."""

from dataclasses import replace

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import Band, Sample
from sdm_maxent.limits import MAX_CLASSES

# With a colour table, this many values are classes whatever their colours...
_SURELY_FEW = 16
# ...and this many, unless the colours form a ramp: steps under _RAMP_STEP in red + green + blue.
_FEW = 64
_RAMP_STEP = 32

# With no word from its file, a layer may have this many codes. Few need less evidence.
_MOST_CODES, _FEW_CODES = 250, 30
_FEWEST_BORDERS = 100


def detect_type(band: Band, sample: Sample) -> tuple[Band, list[str]]:
    """The band with the type that its file or its values suggest, and a note on why."""
    if evidence := _evidence_of_classes(band, sample):
        return replace(band, categorical=True), [
            f"{band.name} is taken as categorical because it has {evidence}; "
            f"--continuous {band.name} overrides that."
        ]
    if band.palette:
        return band, [
            f"{band.name} has a colour table, but its values look like a scale, so it is "
            f"taken as continuous; --categorical {band.name} overrides that."
        ]
    return band, []


def check_class_count(band: Band, sample: Sample) -> None:
    if len(sample.values) > MAX_CLASSES:
        raise InputError(
            f"{band.name} ({band.origin}) is declared categorical, but has more than "
            f"{MAX_CLASSES:,} different values, the limit for classes. If it is a measurement, "
            "leave out --categorical; otherwise merge its classes."
        )


def _evidence_of_classes(band: Band, sample: Sample) -> str | None:
    values = sample.values
    # Measurements can have names for a few special codes, such as cloud and water.
    if band.class_names and np.isin(values, list(band.class_names)).sum() >= len(values) / 2:
        return "category names"
    if (band.scale, band.offset) != (1, 0):
        return None
    if band.palette:
        is_few = len(values) <= _SURELY_FEW or (len(values) <= _FEW and not _is_ramp(band, values))
        return "a colour table and few different values" if is_few else None
    could_be_codes = 2 < len(values) <= _MOST_CODES and not (values % 1).any()
    if could_be_codes and _jumps(_adjacency(sample), has_zero=values[0] == 0):
        return f"{len(values)} whole numbers, between which neighbouring cells jump"
    return None


def _is_ramp(band: Band, values: np.ndarray) -> bool:
    colours = np.array([band.palette.get(int(value), (0, 0, 0))[:3] for value in values])
    return np.median(np.abs(np.diff(colours, axis=0)).sum(axis=1)) < _RAMP_STEP


def _adjacency(sample: Sample) -> np.ndarray:
    """How often each two values lie side by side, in the order of the values."""
    size = len(sample.values)
    counts = np.zeros((size + 1) ** 2)  # NaN sorts last
    ranks = Sample([sample.values.searchsorted(patch) for patch in sample.patches])
    for first, second in ranks.runs(2):
        counts += np.bincount((first * (size + 1) + second).ravel("K"), minlength=len(counts))
    table = counts.reshape(size + 1, size + 1)[:-1, :-1]
    return table + table.T


def _jumps(adjacency: np.ndarray, has_zero: bool) -> bool:
    """Whether values meet without regard to their order.

    In a measurement, two values meet less often the farther apart they are. The bounds here lie
    between real class maps and real layers that were rounded or made coarse.
    """
    in_patches = np.median(np.diag(adjacency) / adjacency.sum(axis=0).clip(1)) > 0.3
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
