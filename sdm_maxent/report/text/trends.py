"""A species' change of range over the periods of a study, like with like."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from sdm_maxent.report.text.findings import listed
from sdm_maxent.summaries import Summary

PRESENT = 2010  # a period whose middle is earlier lies in the past
SAME_RANGE = 0.95  # the least of the compared ranges, as a share of the most
_EPOCHS = {  # years ago, only for their order
    "(mid.?)?pliocene": 3_200_000,
    "lig|last.?interglacial": 130_000,
    "lgm|last.?glacial.?maximum": 21_000,
    "heinrich(.?stadial)?(.?1)?": 16_000,
    "younger.?dryas": 12_300,
    "early.?holocene": 10_000,
    "late.?holocene": 2000,
    "mh|(mid(dle)?.?)?holocene": 6000,
}
_YEAR = "(?:1[89]|2[0-3])[0-9][0-9]"
_YEARS = rf"(?i)(?<!\d)({_YEAR})(?:\s?(?:[-_\u2010-\u2015]|to)?\s?({_YEAR})|'?s(?![a-z]))?(?!\d)"
_AGO = r"(?i)(?<![\d.])(\d+(?:\.\d+)?)[ _]?(?:(ka|kya|kyr|k(?=.?bp))(?:.?bp)?|bp)(?![a-z])"


@dataclass(frozen=True, order=True)
class Period:
    year: float  # its middle
    name: str

    @property
    def is_past(self) -> bool:
        return self.year < PRESENT


def pathway_and_period(scenario: str, field: str = "") -> tuple[str, Period]:
    """The time in a scenario's name is its period, and the rest is its pathway.

    `field` is what a pattern's {period} stood for, which is a period even if it tells no year.
    """
    named = (
        (found, 1950 - ago)
        for words, ago in _EPOCHS.items()
        if (found := re.search(f"(?i)(?<![a-z])({words})(?![a-z])", scenario))
    )
    if found := re.search(_AGO, scenario):
        name, year = found[0], 1950 - float(found[1]) * (1000 if found[2] else 1)
    elif found := re.search(_YEARS, scenario):
        name, year = found[0], fmean(int(end) for end in found.groups() if end)
    elif epoch := next(named, None):
        name, year = epoch[0][0], epoch[1]
    else:
        name, year = field if field in scenario else "", PRESENT
    return scenario.replace(name, "", 1).strip(" _-,"), Period(year, name)


@dataclass(frozen=True)
class Trend:
    """One species on one pathway in one region.

    A line through periods that have other members, or that compare other parts of the range,
    would show that difference and not time.
    """

    species: str
    region: str
    pathway: str
    results: dict[Period, Summary]  # in the order of time

    @cached_property
    def shared(self) -> list[str]:
        """The members that every period has, over the same range. A lone one's name is empty."""

        def is_alike(name: str) -> bool:
            if not all(name in members for members in self._members):
                return False
            ranges = [_present_range(members[name]) for members in self._members]
            return min(ranges) >= SAME_RANGE * max(ranges)

        return [*filter(is_alike, self._members[0])]

    @property
    def is_whole(self) -> bool:
        """Whether the periods' own maps can be set side by side."""
        return all(len(members) == len(self.shared) for members in self._members)

    @cached_property
    def changes(self) -> dict[Period, tuple[float, float] | None]:
        """The net share with unlimited dispersal and with none, if there is a like to compare."""
        parts = [[each["change"]] for each in self.results.values()]
        if not self.is_whole:
            parts = [[members[name] for name in self.shared] for members in self._members]
        return dict(zip(self.results, map(_net_shares, parts), strict=True))

    @property
    def caveat(self) -> str:
        if self.is_whole:
            return ""
        unlike = "in their members, or in how much of the range they compare"
        where = (
            f"The periods of {', '.join(filter(None, [self.pathway, self.region])) or 'the study'}"
        )
        if not self.shared:
            return f"{where} differ {unlike}, so no trend is given."
        return (
            f"{where} differ {unlike}. The trend is the mean change of those that are alike in "
            f"every period: {listed(self.shared, 8)}."
        )

    @cached_property
    def _members(self) -> list[dict[str, Summary]]:
        return [
            {own["member"]: own for own in each.get("members", ())} or {"": each["change"]}
            for each in self.results.values()
        ]


def _present_range(change: Summary) -> float:
    return change["lost_km2"] + change["kept_km2"]


def _net_shares(changes: list[Summary]) -> tuple[float, float] | None:
    if not (before := sum(map(_present_range, changes))):
        return None
    lost, gained = (sum(each[f"{way}_km2"] for each in changes) for way in ("lost", "gained"))
    return (gained - lost) / before, -lost / before


def trends_of(results: Iterable[Summary]) -> list[Trend]:
    """From the summaries of a study's jobs."""
    found: dict[tuple[str, str, str], dict[Period, Summary]] = defaultdict(dict)
    for each in (each for each in results if "change" in each):
        field = each.get("scenario_fields", {}).get("period", "")
        pathway, period = pathway_and_period(each["scenario"], field)
        if period in found[each["species"], each["region"], pathway]:  # as "a 2050" and "2050 a"
            pathway = each["scenario"]
        found[each["species"], each["region"], pathway][period] = each
    return [
        Trend(*key, {period: own[period] for period in sorted(own)}) for key, own in found.items()
    ]
