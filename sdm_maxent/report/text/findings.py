"""Findings in words and tables, written once for both the terminal and a page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sdm_maxent.summaries import Summary

UNKNOWN = "n/a"
LEAST_SHIFT_KM = 0.05


@dataclass(frozen=True)
class Section:
    title: str
    sentences: Sequence[str]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    text_columns: int = 1  # these come first; the others hold numbers


def number(value: float | None, decimals: int = 2) -> str:
    if value is None or not math.isfinite(value):
        return UNKNOWN
    return f"{value:z,.{decimals}f}"


def percent(share: float | None) -> str:
    """Never 0% for some, nor 100% for nearly all."""
    if share is None or not math.isfinite(share):
        return UNKNOWN
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def signed_percent(share: float | None) -> str:
    if share is None or not math.isfinite(share):
        return UNKNOWN
    return f"{share:+,.0%}" if abs(share) > 0.005 else "0%"


def size(km2: float | None) -> str:
    if km2 is None:
        return UNKNOWN
    return f"{km2:,.0f}" if km2 >= 100 else f"{float(f'{km2:.3g}'):.6f}".rstrip("0").rstrip(".")


def area(km2: float | None, summary: Summary) -> str:
    """One of a summary's *_km2 figures, which count cells where the layers have no known unit."""
    if km2 is None:
        return UNKNOWN
    unit = "cell" + "s" * (km2 != 1) if summary.get("area_unit") == "cells" else "km²"
    return f"{size(km2)} {unit}"


def shift_of(summary: Summary) -> str:
    """Such as "9.7 km to the south". Empty if the range's centre stays where it is."""
    if not (shift := summary.get("shift")) or shift["km"] < LEAST_SHIFT_KM:
        return ""
    return f"{number(shift['km'], 0 if shift['km'] >= 10 else 1)} km to the {shift['direction']}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def share(part: float, whole: float) -> str:
    return percent(part / (whole or 1)).replace("<", "under ").replace(">", "over ")


def count_and_share(part: int, whole: int) -> str:
    return f"{part:,} ({share(part, whole)})" if part else "0"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c and 5 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
