"""Result folders that share one pass over the layers."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from sdm_maxent.geo.layers import Layers
from sdm_maxent.geo.maps import Map, Totals, write_maps
from sdm_maxent.geo.tiles import Spread
from sdm_maxent.report.qgis import add_qgis_files
from sdm_maxent.study.folders import staged
from sdm_maxent.study.summaries import Summary, to_json
from sdm_maxent.threads import in_order


class Job(Protocol):
    """The making of one folder, such as a species' fit or a projection."""

    folder: Path
    owner: str | None

    def maps(self, draft: Path) -> list[Map]:
        """The rasters to write into the draft folder."""

    def finish(self, draft: Path, totals: dict[str, Totals]) -> Summary:
        """Write the other files, given each raster's totals by its stem."""


def run_jobs(
    jobs: Sequence[Job], layers: Layers, overwrite: bool, spread: Spread = in_order
) -> list[Summary]:
    """Each folder appears, whole, as soon as its job is finished."""
    with ExitStack() as unfinished:
        stages = [unfinished.enter_context(ExitStack()) for _ in jobs]
        drafts = [
            stage.enter_context(staged(job.folder, overwrite, job.owner))
            for job, stage in zip(jobs, stages, strict=True)
        ]
        maps = [each for job, draft in zip(jobs, drafts, strict=True) for each in job.maps(draft)]
        totals = write_maps(layers, maps, spread)
        summaries = []
        for job, draft, stage in zip(jobs, drafts, stages, strict=True):
            own = {path.stem: counts for path, counts in totals.items() if path.parent == draft}
            summary = job.finish(draft, own)
            add_qgis_files(draft, summary.get("species") or job.folder.name)
            (draft / "summary.json").write_text(to_json(summary), encoding="utf-8")
            stage.close()
            summaries.append(summary)
        return summaries
