"""The one loop over species: making jobs, and writing those that can share a pass together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from sdm_maxent.errors import InputError
from sdm_maxent.layers.stack import Layers
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.maps.writing import Map, Totals, write_maps
from sdm_maxent.report.qgis.projects import add_qgis_files
from sdm_maxent.scenarios.layers import opening_once
from sdm_maxent.study.results.folders import staged
from sdm_maxent.summaries import Summary, to_json
from sdm_maxent.threads import in_order

JOBS_A_PASS = 16  # enough to make reading cheap; few enough to bound memory and open files
PASSES_WAITING = 2  # species that keep to the land may take turns with ones that do not

Key = TypeVar("Key")


class Job(Protocol):
    """The making of one folder, such as a species' fit or a projection."""

    folder: Path
    owner: str | None

    @property
    def layers(self) -> Layers | None:
        """What its rasters are made from, if it has any."""

    def maps(self, draft: Path) -> list[Map]:
        """The rasters to write into the draft folder."""

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        """Write the other files, given each raster's totals by its stem."""


@dataclass
class Results(Generic[Key]):
    summaries: dict[Key, Any] = field(default_factory=dict)
    failures: dict[Key, Exception] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@opening_once()
def run_jobs(
    keys: Iterable[Key],
    make: Callable[[Key], Job],
    overwrite: bool,
    tolerated: type[Exception] = InputError,
    spread: Spread = in_order,
    together: int = JOBS_A_PASS,
) -> Results[Key]:
    """Make and write each key's job. A `tolerated` error stays with its own job."""
    results: Results[Key] = Results()

    def write(jobs: dict[Key, Job]) -> None:
        try:
            for key, summary in zip(jobs, _write([*jobs.values()], overwrite, spread), strict=True):
                results.summaries[key] = summary
        except tolerated as error:
            if len(jobs) == 1:
                results.failures |= dict.fromkeys(jobs, error)
                return
            for key in jobs:  # the pass is lost, so find out whose fault it was
                if key not in results.summaries:
                    write({key: jobs[key]})

    order: list[Key] = []
    passes: list[tuple[Any, dict[Key, Job]]] = []
    for key in keys:
        order.append(key)
        try:
            job = make(key)
        except tolerated as error:
            results.failures[key] = error
            continue
        if _reads(job) not in (reads := [each for each, _ in passes]):
            reads.append(_reads(job))
            passes.append((_reads(job), {}))
        _, jobs = passes[at := reads.index(_reads(job))]
        jobs[key] = job
        if len(jobs) == together or len(passes) > PASSES_WAITING:
            write(passes.pop(at if len(jobs) == together else 0)[1])
    for _, jobs in passes:
        write(jobs)
    results.summaries = {key: results.summaries[key] for key in order if key in results.summaries}
    return results


def run_job(job: Job, overwrite: bool, spread: Spread = in_order) -> Any:
    (summary,) = _write([job], overwrite, spread)
    return summary


def _reads(job: Job) -> Any:
    return job.layers and job.layers.identity


def _write(jobs: Sequence[Job], overwrite: bool, spread: Spread) -> Iterator[Summary]:
    """Each folder appears, whole, as soon as its job is finished."""
    with ExitStack() as unfinished:
        stages = [unfinished.enter_context(ExitStack()) for _ in jobs]
        drafts = [
            stage.enter_context(staged(job.folder, overwrite, job.owner))
            for job, stage in zip(jobs, stages, strict=True)
        ]
        maps = [each for job, draft in zip(jobs, drafts, strict=True) for each in job.maps(draft)]
        totals = write_maps(jobs[0].layers, maps, spread) if jobs[0].layers else {}
        for job, draft, stage in zip(jobs, drafts, stages, strict=True):
            own = {path.stem: counts for path, counts in totals.items() if path.parent == draft}
            summary = job.finish(draft, own)
            add_qgis_files(draft, summary.get("species") or job.folder.name)
            (draft / "summary.json").write_text(to_json(summary), encoding="utf-8")
            stage.close()
            yield summary
