"""Jobs that share a pass over the layers, as they are sent to a worker and run there."""

import json
from collections.abc import Iterable, Mapping
from contextvars import copy_context
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.layers.tiles import Spread
from sdm_maxent.models.gaps import DEFAULT
from sdm_maxent.models.loading import load_model
from sdm_maxent.notes import as_flags
from sdm_maxent.results.fit import FitResult
from sdm_maxent.results.folders import Destination
from sdm_maxent.results.manifest import SUMMARY, TypedPaths, checksums
from sdm_maxent.results.result import Result, save_all
from sdm_maxent.sampling.region import Region
from sdm_maxent.sampling.swd import Tables
from sdm_maxent.sampling.training import TooFewRecords, Training
from sdm_maxent.scenarios.layers import opening_once
from sdm_maxent.scenarios.pairing import left_out
from sdm_maxent.scenarios.scenario import Scenario
from sdm_maxent.settings import Settings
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
class Job:
    """The making of one folder."""

    command: str  # "fit", "compare" or "predict"
    species: str
    settings: Settings
    destination: Destination
    inputs: dict[str, str]  # each file's checksum
    typed: TypedPaths
    labels: Mapping[str, Any] = field(default_factory=dict)  # its place in a study
    model_file: Path | None = None  # for a projection
    modelled: tuple[str, ...] = ()  # the first two species of the run

    @property
    def folder(self) -> Path:
        return self.destination.folder


@dataclass(frozen=True)
class Outcome:
    folder: Path
    status: Status
    error: InputError | None = None

    @classmethod
    def of_error(cls, job: Job, error: Exception) -> Self:
        status = Status.TOO_FEW if isinstance(error, TooFewRecords) else Status.FAILED
        if not isinstance(error, InputError):
            kind = "" if isinstance(error, OSError) else f"Unexpected {type(error).__name__}: "
            error = InputError(f"{kind}{error}")
        return cls(job.folder, status, error)


class Share(Region):
    """A sampled region with the records of only a few species."""

    @classmethod
    def of(cls, region: Region, rows: np.ndarray, jobs: Iterable[Job] = ()) -> Self:
        parts: dict[str, Any] = {each.name: getattr(region, each.name) for each in fields(Region)}
        parts["records"] = region.records.iloc[rows].reset_index(drop=True)
        parts["values"], parts["effort"] = region.values[:, rows], region.effort[rows]
        parts["as_read"] = region.as_read.iloc[rows]
        share, chosen = cls(**parts), (job.settings for job in jobs)
        if any(each.neighbours and each.missing == DEFAULT and not each.buffer for each in chosen):
            # Tested and estimated once, and not by every batch.
            fill = vars(share)["neighbours"] = region.neighbours
            if not region.layers.series:  # in which each species has its own background
                share._filled[fill] = cls.of(region.filled(fill), rows)
        return share

    def doubtful_gap(self) -> None:
        """The plan has judged that by all the records. These few would judge otherwise."""


@dataclass(frozen=True, eq=False)
class Batch:
    jobs: tuple[Job, ...]
    source: Share | Tables | Scenario | Path  # a path is an SWD table to predict
    names_flags: bool = field(default_factory=as_flags.get)  # a worker words messages as we do

    def __call__(
        self, spread: Spread = in_order, tolerated: type[Exception] = Exception
    ) -> list[Outcome]:
        """Safe to repeat, as when a worker was lost. A `tolerated` error stays with its own job."""
        return copy_context().run(self._run, spread, tolerated)

    def one_by_one(self) -> list[Self]:
        return [replace(self, jobs=(job,)) for job in self.jobs]

    def _run(self, spread: Spread, tolerated: type[Exception]) -> list[Outcome]:
        as_flags.set(self.names_flags)
        outcomes: dict[Job, Outcome] = {}
        results: dict[Job, Result] = {}

        def save(jobs: list[Job]) -> None:
            try:
                saving = save_all([(results[job], job.destination) for job in jobs], spread)
                for _, job in zip(saving, jobs, strict=True):
                    outcomes[job] = Outcome(job.folder, Status.DONE)
            except tolerated as error:
                if len(jobs) == 1:
                    outcomes[jobs[0]] = Outcome.of_error(jobs[0], error)
                for job in [job for job in jobs if job not in outcomes]:
                    save([job])  # the pass is lost, so find out whose fault it was

        with opening_once():
            for job in self.jobs:
                try:
                    results[job] = result = self._result(job)
                except tolerated as error:
                    outcomes[job] = Outcome.of_error(job, error)
                    continue
                model = checksums([job.model_file]) if job.model_file else {}
                result.inputs, result.labels, result.typed = (
                    model | job.inputs,
                    job.labels,
                    job.typed,
                )
        save([*results])
        return [outcomes[job] for job in self.jobs]

    def _result(self, job: Job) -> Result:
        source, settings = self.source, job.settings
        if isinstance(source, Scenario | Path):
            from sdm_maxent.results.projection import Projection, TablePredictions

            assert job.model_file
            model = load_model(job.model_file)
            without = left_out(settings.without, model.layers_, model.about_.decisions)
            if job.labels:  # a study's species may have layers of their own
                without = tuple(name for name in without if name in model.layers_)
                settings = replace(settings, without=without)
            model = model.without(*without)
            if isinstance(source, Path):
                return TablePredictions(model, source, settings)
            return Projection(model, source, settings, job.modelled)
        if isinstance(source, Tables):
            training = source.training(job.species)
        else:
            training = Training.on(source, job.species, settings)
        if job.command == "compare":
            from sdm_maxent.results.comparison import Comparison

            return Comparison(training)
        layers = training.region.layers if training.region else None
        return FitResult(*training.described(training.fit()), layers, settings, [*job.modelled])


def read_summary(folder: Path) -> dict[str, Any]:
    return json.loads((folder / SUMMARY).read_bytes())
