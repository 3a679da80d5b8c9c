import pytest
from studies import write_study

from sdm_maxent.runner import run as running
from sdm_maxent.runner.workers import Local


@pytest.fixture
def in_process(monkeypatch):
    """Run batches in the test's process: quicker to start, and within reach of monkeypatch."""
    from concurrent.futures import Future

    class InProcess(Local):
        def submit(self, batch, jobs):
            future = Future()
            future.set_result(batch())
            return future

    monkeypatch.setattr(running, "Local", InProcess)


@pytest.fixture
def study(tmp_path, demo):
    """Write a quick study of a copy of the demo's records, with these further lines."""
    return lambda lines="": write_study(tmp_path, demo, lines)


@pytest.fixture
def no_pictures(monkeypatch):
    """Leave out what takes most of a small study's time: the index's maps, projections' pages."""
    monkeypatch.setattr("sdm_maxent.report.pages.study.MOST_PICTURES", 0)
    monkeypatch.setattr("sdm_maxent.report.pages.reports.projection_page", lambda *_: "")
