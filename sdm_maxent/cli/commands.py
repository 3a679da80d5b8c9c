"""The commands that model: each runs a plan, and says what came of it."""

from argparse import Namespace
from glob import glob
from pathlib import Path
from typing import Any

from sdm_maxent.cli import messages
from sdm_maxent.cli.terminal import paragraph, say, section_lines, showing_progress
from sdm_maxent.report.text.gaps import ROWS_LISTED, findings, headline
from sdm_maxent.runner.batches import Status, read_summary
from sdm_maxent.runner.overview import records_of
from sdm_maxent.runner.plan import INDEX, TABLE, ProjectionPlan, SpeciesPlan
from sdm_maxent.runner.run import account_for_the_rest, run_command, run_study
from sdm_maxent.runner.study import Study
from sdm_maxent.settings import Settings

Ending = tuple[Any, int]  # the summary, and the exit status
MOST_FAILURES_SHOWN = 20


def fit(options: Namespace, settings: Settings) -> Ending:
    """`compare` too. A species that fails is reported, and the rest go on."""
    with showing_progress():
        plan = SpeciesPlan(_study(options.occurrences, options, settings), options.command)
        outcomes = run_command(plan)
        failures, notes = account_for_the_rest(plan, outcomes)
    summaries: dict[Path, Any] = {
        folder: read_summary(folder) for folder, each in outcomes.items() if not each.error
    }
    if options.command == "fit":
        say(*messages.layer_lines(next(iter(summaries.values()))))
    for folder, summary in summaries.items():
        if options.command == "fit":
            say("", *messages.fit_lines(summary, options.out))
        else:
            say(*messages.comparison_lines(summary), f"  See {folder / 'report.html'}")
    for failure in failures:
        say("", f"Not modelled: {failure}")
    say(*notes)
    found = [*summaries.values()]
    return found[0] if len(outcomes) == 1 else found, int(len(found) < len(outcomes))


compare = fit


def predict(options: Namespace, settings: Settings) -> Ending:
    model = options.model / "model.sdm" if options.model.is_dir() else options.model
    with showing_progress():
        (outcome,) = run_command(ProjectionPlan(_study(model, options, settings))).values()
    if outcome.error:
        raise outcome.error
    summary: Any = read_summary(options.out)
    if rows := summary.get("rows"):
        path = options.out / "predictions.csv"
        say(f"Predicted {rows['predicted']:,} of {rows['read']:,} rows. They are in {path}")
    else:
        say(*messages.layer_lines(summary), "", *messages.projection_lines(summary, options.out))
    return summary, 0


def inspect(options: Namespace, settings: Settings) -> Ending:
    from sdm_maxent.results.inspection import inspect_gaps

    with showing_progress():
        summary: Any = inspect_gaps(options.occurrences, options.layers, options.out, settings)
    for sentence in (*summary["notes"], headline(summary)):
        say(*paragraph(sentence, ""))
    if summary["cells"]["partial"] and not options.out:
        say("", "Where the gaps are ( . none   + some cells   # most cells )")
        say(*(f"  {row}" for row in summary["sketch"]))
    for section in findings(summary, ROWS_LISTED):
        say(*section_lines(section))
    if options.out:
        say("", f"The map of the gaps is in {options.out / 'report.html'}")
    say("", "Advice")
    for advice in summary["advice"]:
        say(*paragraph(advice, "  - "))
    return summary, 0


def run(options: Namespace, settings: Settings) -> Ending:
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


def _study(records: Path, options: Namespace, settings: Settings) -> Study:
    if not records.exists() and len(found := glob(str(records))) == 1:  # Windows leaves a * to us
        records = Path(found[0])
    return Study(None, Path.cwd(), "", records, tuple(options.layers), options.out, settings)


def _named(job: dict[str, Any]) -> str:
    return f"{job['species']} ({', '.join(filter(None, [job['region'], job['scenario']]))})"
