"""The `run` command."""

from argparse import Namespace
from typing import Any

from sdm_maxent.cli.terminal import say, showing_progress
from sdm_maxent.settings import Settings
from sdm_maxent.study.batch.batches import Status
from sdm_maxent.study.batch.overview import records_of
from sdm_maxent.study.batch.plan import INDEX, TABLE
from sdm_maxent.study.batch.run import run_study

MOST_FAILURES_SHOWN = 20


def run(options: Namespace, settings: Settings) -> tuple[Any, int]:
    with showing_progress():
        results = run_study(
            options.study,
            options.out,
            options.workers,
            options.scheduler,
            options.dry_run,
            settings.overwrite,
        )
    jobs, counts = records_of(results.table), results.table["status"].value_counts()
    tally = ", ".join(f"{counts[status]:,} {status}" for status in Status if status in counts)
    if options.dry_run:
        say(*(f"{job['status']:10}  {_named(job)}" for job in jobs), "", *results.notes)
        say(f"The study is in order. Jobs: {tally}. Results would go to {results.out}")
    else:
        failures = [job for job in records_of(results.failures) if job["status"] != Status.NO_MODEL]
        for job in failures[:MOST_FAILURES_SHOWN]:
            say(f"No result for {_named(job)}. {job['message']}", "")
        if more := len(failures[MOST_FAILURES_SHOWN:]):
            say(f"{more:,} more are listed in {TABLE}.", "")
        say(f"Jobs: {tally}.", *results.notes, f"Open {results.out / INDEX}")
    summary = {"out": str(results.out), "jobs": jobs, "notes": results.notes}
    return summary, int(len(results.failures) > 0)


def _named(job: dict[str, Any]) -> str:
    return f"{job['species']} ({', '.join(filter(None, [job['region'], job['scenario']]))})"
