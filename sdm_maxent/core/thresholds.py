"""Maxent's rules for the suitability from which a cell counts as suitable."""

from decimal import ROUND_DOWN, Context

import numpy as np

from sdm_maxent.core.outputs import cumulative_shares


def apply_rules(
    presence: np.ndarray,
    background: np.ndarray,
    raw: np.ndarray,
    area: np.ndarray,
    effort: np.ndarray,
) -> dict[str, float]:
    """Each rule's threshold, from known predictions. The last three arrays are the background's."""
    candidates = np.unique(np.concatenate([presence, background]))

    def below(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        ascending, shares = cumulative_shares(values, weights)
        return shares[ascending.searchsorted(candidates)]

    def first(reached: np.ndarray) -> int:
        return int(reached.argmax()) if reached.any() else -1

    # Omission is of records, which follow effort; so the area that it is traded against does too.
    omitted, searched = below(presence), 1 - below(background, area * effort)
    mass = raw * area / (raw @ area)
    cumulative = 100 * np.append(below(background, mass)[1:], 1)
    held = mass > 0
    spread = np.exp(-mass[held] @ np.log(mass[held] * area.sum() / area[held]))
    ascending = np.sort(presence)
    chosen = {
        "max-sss": (omitted + searched).argmin(),
        "equal-ss": np.abs(omitted - searched).argmin(),
        "min-presence": candidates.searchsorted(ascending[0]),
        "10-percentile": candidates.searchsorted(ascending[len(ascending) // 10]),
        **{f"cumulative-{value}": first(cumulative >= value) for value in (1, 5, 10)},
        "balance": (6 * omitted + 0.04 * cumulative + 1.6 * searched).argmin(),
        "entropy": first(1 - below(background, area) < spread),
    }
    return {rule: _round_down(candidates[at]) for rule, at in chosen.items()}


def blurred(threshold: float) -> float:
    """Down to three digits. Most rules give a record's own score, which would mark its cell."""
    return float(Context(3, ROUND_DOWN).create_decimal(repr(threshold)))


def _round_down(value: float) -> float:
    """To a float32, as maps are: the record that sets a threshold must pass it there too."""
    single = np.float32(value)
    return float(single if float(single) <= value else np.nextafter(single, np.float32(0)))
