import threading

import pytest

from sdm_maxent import progress


@pytest.fixture
def told():
    steps = []
    token = progress.listener.set(lambda label, done, total: steps.append((label, done, total)))
    yield steps
    progress.listener.reset(token)


def test_watched_work_moves_and_is_whole_only_at_its_end(told, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOOKS", 0)
    guesses, all_seen = [0, 40, 130], threading.Event()

    def done():
        if len(guesses) == 1:
            all_seen.set()
            return guesses[0]
        return guesses.pop(0)

    with progress.watching("Compressing", done, 100):
        assert all_seen.wait(60)
    assert [*dict.fromkeys(done for _, done, _ in told)] == [0, 1, 40, 99, 100]


def test_watched_work_that_fails_is_not_called_done(told):
    with pytest.raises(OSError), progress.watching("Compressing", lambda: 100, 100):
        raise OSError
    assert ("Compressing", 100, 100) not in told


@pytest.mark.parametrize(("patience", "steps"), [(3600, []), (-1, [1, 2, 3])])
def test_only_a_slow_step_is_mentioned(told, monkeypatch, patience, steps):
    monkeypatch.setattr(progress, "SECONDS_UNMENTIONED", patience)
    assert [*progress.track_if_slow("abc", "Solving", 3)] == [*"abc"]
    assert told == [("Solving", step, 3) for step in steps]
