"""Findings in words and tables, written once for both the terminal and a page."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    title: str
    sentences: Sequence[str]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    text_columns: int = 1  # these come first; the others hold numbers


def share(part: float, whole: float) -> str:
    """A percentage that never rounds some to none, or nearly all to all."""
    if 0 < part < 0.005 * whole:
        return "under 1%"
    return "over 99%" if 0.995 * whole <= part < whole else f"{part / (whole or 1):.0%}"


def count_and_share(part: int, whole: int) -> str:
    return f"{part:,} ({share(part, whole)})" if part else "0"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c and 5 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
