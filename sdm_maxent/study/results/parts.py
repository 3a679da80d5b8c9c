"""Rasters that a job builds on, mapped before it in passes that several jobs share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from sdm_maxent.errors import InputError
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.maps.writing import Map, Totals
from sdm_maxent.study.results.folders import staged
from sdm_maxent.study.results.jobs import Job, Key, Results, run_jobs
from sdm_maxent.summaries import Summary
from sdm_maxent.threads import in_order


@dataclass(eq=False)
class Part:
    """A job whose folder is only kept until the job that it is part of has been made."""

    layers: Layers
    rasters: list[Map]  # with bare file names
    folder: Path = Path()
    owner: str | None = None
    totals: dict[str, Totals] = field(default_factory=dict)

    def maps(self, draft: Path) -> list[Map]:
        return [replace(each, path=draft / each.path) for each in self.rasters]

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        self.totals = totals
        return {}

    def move(self, name: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).rename(folder / name)


def run_with_parts(
    jobs: Mapping[Key, Job],
    parts: Mapping[Key, list[Part]],
    overwrite: bool,
    tolerated: type[Exception] = InputError,
    spread: Spread = in_order,
) -> Results[Key]:
    """As `run_jobs`. Parts with the same layers are read together, and no others are open then."""
    alike = defaultdict(list)
    for key, own in parts.items():
        for part in own:
            alike[part.layers.identity].append((key, part))
    if not alike:
        return run_jobs(jobs, jobs.__getitem__, overwrite, tolerated, spread)
    order = [pair for group in alike.values() for pair in group]
    with _scratch(next(iter(jobs.values())), overwrite) as scratch:
        for number, (_, part) in enumerate(order):
            part.folder = scratch / str(number)
        failures = run_jobs(order, lambda pair: pair[1], False, tolerated, spread).failures
        failed = {key: error for (key, _), error in failures.items()}
        rest = [key for key in jobs if key not in failed]
        results = run_jobs(rest, jobs.__getitem__, overwrite, tolerated, spread)
    results.failures |= failed
    return results


class _Discard(Exception):
    pass


@contextmanager
def _scratch(job: Job, overwrite: bool) -> Iterator[Path]:
    """A draft that is never kept: a cluster's workers see it, and a killed run's is swept away."""
    with suppress(_Discard), staged(job.folder, overwrite, job.owner) as draft:
        yield draft
        raise _Discard
