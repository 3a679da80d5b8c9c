"""Doing the jobs of a plan, and accounting for the species and the rows that no job holds."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing, write_csv
from sdm_maxent.notes import OpenQuestions, concerning, option
from sdm_maxent.progress import track
from sdm_maxent.records.fates import Fate, write_records
from sdm_maxent.report.qgis.projects import write_styles
from sdm_maxent.results.folders import exclusive, sweep
from sdm_maxent.runner import overview
from sdm_maxent.runner.batches import Outcome, Status
from sdm_maxent.runner.plan import OTHER_RECORDS, Plan, Planned, StudyPlan
from sdm_maxent.runner.study import Study, load_study
from sdm_maxent.runner.workers import Engine, InProcess, Local, helpers_for, work_through
from sdm_maxent.sampling.training import TooFewRecords
from sdm_maxent.threads import using_threads

MAX_WORKERS = 1024

log = logging.getLogger("sdm_maxent")


@dataclass(frozen=True, eq=False)
class StudyResults:
    out: Path
    table: pd.DataFrame  # a row for each species, region and scenario
    notes: list[str]

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of the jobs that were tried and have no result."""
        fine = Status.DONE, Status.UP_TO_DATE, Status.TO_DO
        return self.table[~self.table["status"].isin(fine)]


def run(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> StudyResults:
    """Map many species over regions and scenarios, redoing only what has changed.

    Parameters
    ----------
    study
        A study file, or a dict with the same keys, whose paths start from the working directory.
        Its records may be a DataFrame, and its layers an xarray Dataset or `Layers`.
    out
        The folder for results, in place of the study's.
    workers
        Processes on this machine; by default one a core, up to eight.
    scheduler
        The address of a Dask scheduler, whose workers then do the work.
    dry_run
        Only check the study and list its jobs.
    overwrite
        Also replace results that this study did not write.

    Returns
    -------
    `.table` has a row for each job, and `.failures` the rows of those that gave no result.

    Examples
    --------
    >>> study = {"records": "data/demo/records.csv", "layers": "data/demo/layers"}
    >>> list(sdm.run(study, "results", dry_run=True).table["species"])
    ['Acid orchid', 'Cloud frog', 'Dry lark', 'Summit beetle']
    """
    results = run_study(study, out, workers, scheduler, dry_run, overwrite)
    if failed := len(results.failures):
        log.warning("%s of %s jobs gave no result; see `.failures`.", failed, len(results.table))
    return results


def run_study(
    source: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None,
    workers: int | None,
    scheduler: str | None,
    dry_run: bool,
    overwrite: bool,
) -> StudyResults:
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
        raise InputError(f"{option('workers')} must be from 1 to {MAX_WORKERS}, not {workers!r}.")
    if workers and scheduler:
        raise InputError(
            f"A cluster has its own workers. Give {option('workers')} or {option('scheduler')}, "
            f"not both."
        )
    study = load_study(source)
    study = replace(
        study,
        out=study.out if out is None else Path(out).expanduser().absolute(),
        settings=replace(study.settings, overwrite=overwrite or study.settings.overwrite),
    )
    # From planning on, or another run could finish between what is found and what is written.
    alone = nullcontext() if dry_run else exclusive(study.out)
    with alone, using_threads(study.settings.threads):
        try:
            with concerning(study.file and source):
                plan = StudyPlan(study)
        except OpenQuestions as error:
            raise (error.for_study_file(source) if study.file else error) from None
        outcomes = _so_far(plan)
        if dry_run:
            return StudyResults(study.out, overview.job_table(plan, outcomes), [*plan.notes])
        with _using(_engine(study, plan, workers, scheduler), plan) as engine:
            _work(plan, outcomes, engine)
            engine.rest()
            for section in track(plan.sections, "Counting species", len(plan.sections)):
                if jobs := overview.finished(section, outcomes):
                    overview.map_richness(section, jobs, engine.spread)
        table = overview.job_table(plan, outcomes)
        notes = overview.write_overview(plan, outcomes, table)
    return StudyResults(study.out, table, notes)


def run_command(plan: Plan) -> dict[Path, Outcome]:
    """Do a single command's jobs. It goes on where a stopped run left off."""
    if not (left := [each for each in plan.jobs if not each.is_done]):
        raise plan.jobs[0].job.destination.refusal()
    with _using(InProcess(helpers_for(left)), plan) as engine:
        _work(plan, outcomes := _so_far(plan), engine)
    return outcomes


@contextmanager
def _using(engine: Engine, plan: Plan) -> Iterator[Engine]:
    try:
        with closing(engine):
            yield engine
    except BaseException:
        for each in plan.jobs:  # a worker that was killed has left its drafts
            sweep(each.job.folder)
        raise


def _so_far(plan: Plan) -> dict[Path, Outcome]:
    return {
        each.job.folder: Outcome(
            each.job.folder, Status.UP_TO_DATE if each.is_done else Status.TO_DO
        )
        for each in plan.jobs
    }


def _engine(study: Study, plan: StudyPlan, workers: int | None, scheduler: str | None) -> Engine:
    if scheduler is None:
        return Local(workers)
    from sdm_maxent.runner.cluster import Cluster

    files = {file for section in plan.sections for file in section.layers.files}
    for other in study.scenarios.values():
        files.update(*map(plan.inputs.files, other.found.members.values()))
    results = next(path for path in (study.out, *study.out.parents) if path.exists())
    return Cluster(scheduler, [results, *sorted(files)])


def _work(plan: Plan, outcomes: dict[Path, Outcome], engine: Engine) -> None:
    def do(label: str, jobs: list[Planned]) -> None:
        if jobs:
            coming = work_through(jobs, plan.inputs, engine)
            outcomes.update((each.folder, each) for each in track(coming, label, len(jobs)))

    do("Fitting", [each for each in plan.jobs if not each.is_done and not each.job.model_file])
    projections = []
    for each in plan.jobs:
        model, folder = each.job.model_file, each.job.folder
        if model and each.job.labels and not outcomes[model.parent].status.has_result:
            why = InputError("The species has no model in this region.")
            outcomes[folder] = Outcome(folder, Status.NO_MODEL, why)
        elif model and not each.is_done:
            projections.append(each)
    do("Projecting", projections)


MOST_LISTED = 3  # species with too few records; more go into a table


def account_for_the_rest(plan: Plan, outcomes: dict[Path, Outcome]) -> tuple[list[str], list[str]]:
    """Write or count the rows that no folder holds. Returns the failures in words, and notes."""
    jobs = [each.job for each in plan.jobs]
    failures = {job.species: error for job in jobs if (error := outcomes[job.folder].error)}
    said = {name: str(e) if name in str(e) else f"{name}: {e}" for name, e in failures.items()}
    if len(failures) == len(jobs):
        lead = f"None of the {len(jobs)} species could be fitted. " * (len(jobs) > 1)
        raise InputError(lead + said[jobs[0].species])
    notes = lookalike_notes(plan.species)
    if earlier := sum(each.status == Status.UP_TO_DATE for each in outcomes.values()):
        were = "was" if earlier == 1 else "were"
        notes.insert(0, f"{earlier:,} species {were} done already, by an earlier run.")
    records, out, overwrite = plan.inputs.records, plan.study.out, plan.study.settings.overwrite
    if (names := records["species"]).nunique() == 1:
        return [], notes
    rest = records[names.isna() | names.isin([*failures])].copy()
    rare = {name: why for name, why in failures.items() if isinstance(why, TooFewRecords)}
    for name, error in rare.items():
        if error.records is not None:
            rest.loc[rest["species"] == name, "fate"] = error.records["fate"].to_numpy()
    if unasked := int((names.notna() & ~names.isin(plan.species)).sum()):
        notes.append(f"Rows of species that {option('species')} left out: {unasked:,}.")
    if len(rare) > MOST_LISTED:
        _write_too_few(path := _free_path(out / "too-few-records.csv", overwrite), rare, rest)
        notes.append(f"Not modelled: {len(rare):,} species with too few records. See {path}.")
        said = {name: words for name, words in said.items() if name not in rare}
    if len(rest):
        fates = rest["fate"].replace(Fate.USED.value, Fate.NOT_MODELLED.value)
        write_records(rest.assign(fate=fates), path := _free_path(out / OTHER_RECORDS, overwrite))
        write_styles(path)
        notes.append(f"{path} has the rows of no species or of failed ones: {len(rest):,}.")
    return [*said.values()], notes


def _write_too_few(path: Path, rare: dict[str, TooFewRecords], records: pd.DataFrame) -> None:
    counts = (records["fate"] == Fate.USED).groupby(records["species"]).agg(["size", "sum"])
    rows = [(name, *counts.loc[name], str(why)) for name, why in rare.items()]
    with replacing(path) as draft:
        write_csv(draft, pd.DataFrame(rows, columns=["species", "read", "usable", "message"]))


def _free_path(path: Path, overwrite: bool) -> Path:
    paths = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(path for path in paths if overwrite or not path.exists())


def lookalike_notes(species: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in species:
        spellings[name.replace("_", " ").casefold()].append(repr(name))
    return [
        f"{' and '.join(names)} are taken as different species. If they are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]
