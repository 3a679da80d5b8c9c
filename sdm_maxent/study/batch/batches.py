"""Jobs that share a pass over the layers, as they are sent to a worker and run there."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.models.loading import load_model
from sdm_maxent.sampling.region import Region
from sdm_maxent.sampling.training import RasterTraining, TooFewRecords
from sdm_maxent.scenarios.layers import opening_once
from sdm_maxent.scenarios.scenario import Scenario
from sdm_maxent.settings import Settings
from sdm_maxent.study.batch.stamps import Stamp, Stamped
from sdm_maxent.study.commands.fit import SpeciesFit
from sdm_maxent.study.results.jobs import Job, run_jobs
from sdm_maxent.study.results.parts import run_with_parts
from sdm_maxent.study.results.projection import Projection
from sdm_maxent.study.results.provenance import checksums
from sdm_maxent.threads import in_order


class Status(StrEnum):
    TO_DO = "to do"
    DONE = "done"
    UP_TO_DATE = "up to date"
    TOO_FEW = "too few records"
    FAILED = "failed"
    NO_MODEL = "no model"

    @property
    def has_result(self) -> bool:
        return self in (Status.DONE, Status.UP_TO_DATE)


@dataclass(frozen=True, eq=False)
class Task:
    species: str
    region: str
    scenario: str
    settings: Settings
    stamp: Stamp
    inputs: dict[str, str]
    model_file: Path | None = None  # for a projection
    fields: Mapping[str, str] | None = None  # of its scenario's name, if that had any


@dataclass(frozen=True)
class Outcome:
    folder: Path
    status: Status
    message: str = ""

    @classmethod
    def of_error(cls, task: Task, error: Exception) -> Self:
        status = Status.TOO_FEW if isinstance(error, TooFewRecords) else Status.FAILED
        is_expected = isinstance(error, InputError | OSError)
        message = str(error) if is_expected else f"Unexpected {type(error).__name__}: {error}"
        return cls(task.stamp.folder, status, message)


@dataclass(frozen=True, eq=False)
class Batch(ABC):
    tasks: tuple[Task, ...]

    def __call__(self, spread: Spread = in_order) -> list[Outcome]:
        """Safe to repeat, as when a worker was lost part-way. A failure stays with its own job."""

        to_do = [task for task in self.tasks if not task.stamp.is_current()]
        failures = self._run(to_do, spread)
        return [
            Outcome.of_error(task, failures[task])
            if task in failures
            else Outcome(task.stamp.folder, Status.DONE)
            for task in self.tasks
        ]

    def one_by_one(self) -> list[Self]:
        return [replace(self, tasks=(task,)) for task in self.tasks]

    @abstractmethod
    def _run(self, tasks: list[Task], spread: Spread) -> dict[Task, Exception]: ...


def _stamped(task: Task, job: SpeciesFit | Projection) -> Stamped:
    task.stamp.check_replaceable(task.settings.overwrite)
    index = "../" * (3 if task.region else 2) + "index.html"
    job.in_study = {"region": task.region, "scenario": task.scenario, "study_page": index}
    if task.fields:
        job.in_study["scenario_fields"] = task.fields
    return Stamped(job, task.stamp, job.in_study)


class Share(Region):
    """A sampled region with the records of only a few species."""

    @classmethod
    def of(cls, region: Region, rows: np.ndarray, tasks: Iterable[Task] = ()) -> Self:
        parts: dict[str, Any] = {each.name: getattr(region, each.name) for each in fields(Region)}
        parts["records"] = region.records.iloc[rows].reset_index(drop=True)
        parts["values"], parts["effort"] = region.values[:, rows], region.effort[rows]
        parts["as_read"] = region.as_read.iloc[rows]
        share, chosen = cls(**parts), (task.settings for task in tasks)
        if any(each.neighbours and each.missing == DEFAULT and not each.buffer for each in chosen):
            # Tested and estimated once, and not by every batch.
            fill = vars(share)["neighbours"] = region.neighbours
            share._filled[fill] = cls.of(region.filled(fill), rows)
        return share

    def doubtful_gap(self) -> None:
        """The plan has judged that by all the records. These few would judge otherwise."""


@dataclass(frozen=True, eq=False)
class Fits(Batch):
    region: Share

    def _run(self, tasks: list[Task], spread: Spread) -> dict[Task, Exception]:
        return run_jobs(tasks, self._fit, True, Exception, spread).failures

    def _fit(self, task: Task) -> Job:
        training = RasterTraining.of(self.region, task.species, task.settings)
        return _stamped(task, SpeciesFit(training, task.stamp.folder, task.inputs.copy))


@dataclass(frozen=True, eq=False)
class Projections(Batch):
    scenario: Scenario

    def _run(self, tasks: list[Task], spread: Spread) -> dict[Task, Exception]:
        jobs, parts, failures = {}, {}, {}
        with opening_once():
            for task in tasks:
                try:
                    job = self._projection(task, spread)
                    jobs[task], parts[task] = _stamped(task, job), [*job.parts.values()]
                except Exception as error:
                    failures[task] = error
        return failures | run_with_parts(jobs, parts, True, Exception, spread).failures

    def _projection(self, task: Task, spread: Spread) -> Projection:
        assert task.model_file
        model = load_model(task.model_file)
        without = tuple(name for name in task.settings.without if name in model.layers_)
        model, settings = model.without(*without), replace(task.settings, without=without)
        job = Projection(model, self.scenario, task.stamp.folder, settings, spread)
        job.inputs = task.stamp.typed(checksums([task.model_file])) | task.inputs
        return job
