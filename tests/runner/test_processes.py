"""Runs with real worker processes."""

import os
import re
import subprocess
import sys
from contextlib import closing
from functools import partial
from urllib.parse import unquote
from xml.etree import ElementTree

import pandas as pd
import psutil
import pytest
from studies import assert_same_maps, done_by, finished, many_species, wait_until

from sdm_maxent.runner import workers as engines
from sdm_maxent.runner.run import run
from sdm_maxent.threads import thread_count, using_threads


def test_the_demo_study_and_its_script_agree(demo, tmp_path, cli):
    out = tmp_path / "file"
    assert cli("run", demo / "study.toml", "--out", out, "--workers", 2).status == 0
    # It has no __main__ guard.
    script = demo.parent.parent / "examples" / "run_study.py"
    process = subprocess.run([sys.executable, script, "script"], cwd=tmp_path, capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
    assert_same_maps(out, tmp_path / "script")

    table = pd.read_csv(out / "results.csv")
    assert len(table) == 12
    assert (table["suitable_km2"] > 0).all()
    links = re.findall(r'<a href="([^#"]+)"', (out / "index.html").read_text(encoding="utf-8"))
    assert len({link for link in links if link.endswith("report.html")}) == 12
    assert all((out / unquote(link)).exists() for link in links)
    sources = [each.text for each in ElementTree.parse(out / "project.qgs").iter("datasource")]
    assert len(sources) >= 4 + 12
    assert all((out / source.split("|")[0]).is_file() for source in sources)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_run_leaves_no_worker_and_resumes(study, demo, tmp_path):
    many_species(tmp_path, demo, 24)
    path, out = study(), tmp_path / "out"
    with psutil.Popen([sys.executable, "-m", "sdm_maxent", "run", path, "--workers", "2"]) as first:
        try:
            wait_until(lambda: finished(out))
            workers = first.children(recursive=True)
        finally:
            first.kill()
    assert len(workers) >= 2
    wait_until(lambda: all(map(is_gone, workers)))

    before = finished(out)
    assert 0 < len(before) < 24
    assert len(done_by(run(path, workers=2))) == 24 - len(before)
    assert finished(out).items() > before.items()
    assert not list(out.rglob(".unfinished*/new"))
    assert_same_maps(out, run(path, tmp_path / "unbroken", workers=1).out)


def test_a_fit_of_several_species_has_a_helper_that_leaves_no_trace(demo, tmp_path, cli):
    layers = [demo / "layers" / f"{name}.tif" for name in ("rainfall", "slope")]
    fit = ["fit", demo / "records.csv", *layers, "--background=300", "--fold-count=2", "--out"]
    out = tmp_path / "out"
    with psutil.Popen([sys.executable, "-m", "sdm_maxent", *fit, out, "--threads=2"]) as first:
        try:
            wait_until(lambda: list(out.rglob(".unfinished*/new/model.sdm")))
            helpers = first.children()
        finally:
            first.terminate()
    assert helpers
    wait_until(lambda: all(map(is_gone, helpers)))
    assert os.name == "nt" or not list(out.rglob(".unfinished*"))

    cli(*fit, out, "--threads=2")
    assert cli(*fit, tmp_path / "alone", "--threads=1").status == 0
    assert_same_maps(out, tmp_path / "alone")


def test_a_species_that_kills_its_worker_fails_alone(study, monkeypatch):
    submit = engines.Local.submit

    def poisoned(engine, batch, jobs):
        is_fatal = any(job.species == "Cloud frog" for job in batch.jobs)
        return submit(engine, partial(os._exit, 9) if is_fatal else batch, jobs)

    monkeypatch.setattr(engines.Local, "submit", poisoned)
    results = run(study(), workers=1)
    assert list(results.table["status"]) == ["done", "failed", "done", "done"]
    assert "worker died twice" in results.failures["message"].item()


@pytest.mark.parametrize(("jobs", "threads"), [(1, 8), (2, 4), (100, 1)])
def test_spare_cores_go_to_tiles(jobs, threads):
    with using_threads(8), closing(engines.Local(None)) as engine:
        assert engine.submit(thread_count, jobs).result() == threads
