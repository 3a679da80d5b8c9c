"""Results appear whole or not at all, in folders that are safe everywhere."""

import itertools
import json
import os
import re
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing, write_csv
from sdm_maxent.results import locks
from sdm_maxent.results.folders import Destination, exclusive, safe_names
from sdm_maxent.results.manifest import MANIFEST, Manifest

OLD = {"map.tif": "old", "plots/old.png": "old", "summary.json": "old"}
NEW = {"map.tif": "new", "figures/new.png": "new", "summary.json": "new"}
MINE = {"notes.txt": "mine"}
STATISTICS = {"map.tif.aux.xml": "old", "map.tif.ovr": "old"}


def staged(folder, overwrite, owner=None):
    return Destination(folder, Manifest(owner), overwrite).staged()


def check_free(folder, overwrite):
    Destination(folder, Manifest(), overwrite).check()


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def produce(folder, files, overwrite=False, owner=None):
    with staged(folder, overwrite, owner) as draft:
        fill(draft, files)


def contents(folder, hidden=True):
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return {
        name: path.read_text()
        for name, path in files.items()
        if path.name != MANIFEST and (hidden or not name.startswith("."))
    }


def test_ordinary_names_stay_recognisable():
    names = ["Ctenocidaris_nutrix", "Bradypus variegatus", "Aloë vera", "../x", "CON", "Carex sp."]
    folders = [re.sub("-[0-9a-f]{8}$", "-#", folder) for folder in safe_names(names).values()]
    assert folders == [
        "Ctenocidaris_nutrix",
        "Bradypus_variegatus",
        "Aloë_vera",
        "x-#",
        "CON-#",
        "Carex_sp-#",
    ]
    assert safe_names(["../x"])["../x"] == safe_names([*names, "x"])["../x"]


@given(st.lists(st.text(max_size=300) | st.text("aA _.", max_size=3), max_size=8))
def test_any_names_get_distinct_legal_folders(names):
    names += ["", "..", "=1+1", "<b>", "nul.txt", "COM1", "a b", "a_b", "A B", "é", "e\u0301"]
    folders = safe_names(names)
    alike = {unicodedata.normalize("NFD", folder).casefold() for folder in folders.values()}
    assert len(alike) == len(set(names))
    assert all(re.fullmatch(r"\w[\w-]*", f) and len(f.encode()) < 70 for f in folders.values())
    assert not alike & {"nul", "com1"}
    assert safe_names(reversed(names)) == folders


def test_names_keep_to_the_letters_that_the_file_system_has(monkeypatch):
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: "ascii")
    folders = safe_names(["Aloë vera", "Aloé vera", "Лягушка"]).values()
    assert all(folder.isascii() for folder in folders) and len({*folders}) == 3


def test_a_later_species_never_takes_an_earlier_ones_folder(tmp_path):
    produce(tmp_path / "Bufo_bufo", OLD, owner="Bufo bufo")
    for name in ("bufo bufo", "Bufo_bufo"):
        assert safe_names([name], tmp_path)[name].casefold() != "bufo_bufo"
    assert safe_names(["Bufo bufo", "bufo bufo"], tmp_path)["Bufo bufo"] == "Bufo_bufo"
    for owner in ("Bufo_bufo", None):
        with pytest.raises(InputError, match="the result for 'Bufo bufo'"):
            produce(tmp_path / "Bufo_bufo", NEW, overwrite=True, owner=owner)
    assert contents(tmp_path / "Bufo_bufo") == OLD


def test_overwrite_removes_only_what_was_written(tmp_path):
    folder = tmp_path / "out" / "species"
    produce(folder, OLD)
    fill(folder, MINE)
    with pytest.raises(InputError, match="--overwrite"):
        check_free(folder, overwrite=False)
    produce(folder, NEW, overwrite=True)
    assert contents(folder) == NEW | MINE
    assert {path.name for path in folder.iterdir()} == {
        "map.tif",
        "figures",
        "summary.json",
        *MINE,
        MANIFEST,
    }
    with pytest.raises(InputError, match=r"notes\.txt is in the way"):
        produce(folder, {"notes.txt": "new"}, overwrite=True)
    with pytest.raises(InputError, match=r"notes\.txt is in the way"):
        produce(folder, {"notes.txt/below": "new"}, overwrite=True)
    with pytest.raises(InputError, match="is a file"):
        check_free(folder / "notes.txt" / "below", overwrite=True)
    assert contents(folder) == NEW | MINE


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    files = ["../notes.txt", str(tmp_path / "notes.txt")]
    fill(tmp_path, MINE | {f"out/{MANIFEST}": json.dumps({"owner": None, "files": files})})
    produce(tmp_path / "out", NEW, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_current_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill(tmp_path, MINE)
    produce(Path(), NEW)
    assert contents(Path()) == NEW | MINE


def test_a_failure_leaves_no_new_directory(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "a" / "b" / "c", False) as draft:
        fill(draft, NEW)
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_full_disk_at_any_step_leaves_the_earlier_result(tmp_path, monkeypatch, call):
    produce(tmp_path, OLD)
    fill(tmp_path, STATISTICS)
    real = getattr(os, call)
    for step in itertools.count():
        calls = itertools.count()

        def failing(*arguments, calls=calls, step=step):
            if next(calls) == step:
                raise OSError(28, "No space left on device")
            real(*arguments)

        monkeypatch.setattr(os, call, failing)
        try:
            produce(tmp_path, NEW, overwrite=True)
            break
        except OSError:
            assert contents(tmp_path) == OLD | STATISTICS
            assert not (tmp_path / "figures").exists()
    assert step >= 4
    assert contents(tmp_path) == NEW


RUN = f"""
import itertools, os, sys
from pathlib import Path
from sdm_maxent.results.folders import Destination, exclusive
from sdm_maxent.results.manifest import Manifest
staged = lambda folder, overwrite: Destination(Path(folder), Manifest(), overwrite).staged()

def pause():
    print("paused", flush=True)
    sys.stdin.readline()

moves, replace = itertools.count(1), os.replace
os.replace = lambda a, b: (a != b and next(moves) == int(sys.argv[2]) and pause(), replace(a, b))
if sys.argv[2] == "exclusive":
    with exclusive(sys.argv[1]):
        sys.exit(pause())
with staged(sys.argv[1], True) as draft:
    for name, text in {NEW}.items():
        (draft / name).parent.mkdir(exist_ok=True)
        (draft / name).write_text(text)
    if sys.argv[2] == "0":
        pause()
"""


def paused_run(folder, move):
    """A process that waits inside `staged`: in the block (0), or before its nth move of a file."""
    command = [sys.executable, "-c", RUN, str(folder), str(move)]
    run = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert run.stdout.readline() == "paused\n"
    return run


@pytest.mark.parametrize("move", range(9))
def test_a_kill_at_any_step_loses_nothing(tmp_path, move):
    produce(tmp_path, OLD)
    fill(tmp_path, MINE)
    with paused_run(tmp_path, move) as run:
        run.kill()
    visible = contents(tmp_path, hidden=False)
    if move < 3:
        assert visible == OLD | MINE
    assert "summary.json" not in visible or visible in (OLD | MINE, NEW | MINE)
    assert not {"old", "new"} <= set(visible.values())
    check_free(tmp_path, overwrite=True)
    assert contents(tmp_path) == OLD | MINE


def test_a_killed_first_run_leaves_no_folder_and_the_next_cleans_up(tmp_path):
    with paused_run(tmp_path / "species", 0) as run:
        run.kill()
    assert [path.name[:11] for path in tmp_path.iterdir()] == [".unfinished"]
    produce(tmp_path / "species", OLD)
    assert [path.name for path in tmp_path.iterdir()] == ["species"]


def test_a_live_run_is_left_alone(tmp_path):
    with paused_run(tmp_path / "first", 0) as run:
        produce(tmp_path / "second", OLD)
        run.communicate("\n")
    assert (contents(tmp_path / "first"), contents(tmp_path / "second")) == (NEW, OLD)


@pytest.fixture
def on_another_node(monkeypatch):
    """As on a shared disk whose locks each node keeps to itself."""
    monkeypatch.setattr(locks.platform, "node", lambda: "another node")
    monkeypatch.setattr(locks, "_lock", lambda file: True)


def grow_old(folder):
    then = time.time() - 60 * locks.SILENT_MINUTES - 1
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


def test_a_run_on_another_node_is_left_alone(tmp_path, on_another_node):
    with paused_run(tmp_path / "first", 0) as run:
        produce(tmp_path / "second", OLD)
        run.communicate("\n")
    assert contents(tmp_path / "first") == NEW


def test_another_nodes_half_done_exchange_is_undone_after_a_silence(tmp_path, on_another_node):
    produce(tmp_path, OLD)
    with paused_run(tmp_path, 6) as run:
        run.kill()
    with pytest.raises(InputError, match="Another run on"):
        produce(tmp_path, NEW, overwrite=True)
    grow_old(tmp_path)
    check_free(tmp_path, overwrite=True)
    assert contents(tmp_path) == OLD


def test_a_live_claim_is_never_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_SECONDS_A_TOUCH", 0.01)
    with locks.locking(tmp_path / "claim"):
        grow_old(tmp_path)
        for _ in range(1000):
            if not locks.is_silent(tmp_path / "claim"):
                break
            time.sleep(0.01)
        assert not locks.is_silent(tmp_path / "claim")


@pytest.mark.skipif(sys.platform == "win32", reason="an open claim cannot be removed there")
def test_a_draft_that_was_swept_is_not_published(tmp_path):
    with pytest.raises(OSError, match="was removed"), staged(tmp_path / "a", False) as draft:
        shutil.rmtree(draft.parent)
        fill(draft, NEW)
    assert contents(tmp_path) == {}


def test_one_run_has_a_folder_until_it_is_killed(tmp_path):
    with paused_run(tmp_path, "exclusive") as run:
        grow_old(tmp_path)
        with pytest.raises(InputError, match="Another run on"), exclusive(tmp_path):
            pass
        run.kill()
    with exclusive(tmp_path):
        produce(tmp_path, NEW)
    assert contents(tmp_path) == NEW


def test_a_run_on_another_node_has_its_folder_until_it_is_silent(tmp_path, on_another_node):
    with paused_run(tmp_path, "exclusive") as run:
        with pytest.raises(InputError, match="Another run on"), exclusive(tmp_path):
            pass
        run.kill()
    grow_old(tmp_path)
    with exclusive(tmp_path):
        pass
    assert contents(tmp_path) == {}


def test_of_runs_that_start_together_one_gets_the_folder(tmp_path):
    start, end = Barrier(6), Barrier(6)

    def gets_it(folder):
        start.wait()
        try:
            with exclusive(folder):
                end.wait()
            return True
        except InputError:
            end.wait()
            return False

    with ThreadPoolExecutor(6) as pool:
        for attempt in range(20):
            assert sum(pool.map(gets_it, [tmp_path / str(attempt)] * 6)) == 1


def test_a_run_that_wrote_nothing_leaves_no_folder(tmp_path):
    with exclusive(tmp_path / "a" / "b"):
        pass
    assert list(tmp_path.iterdir()) == []


def edited_geopackage(path):
    """An open connection whose saved edit is still in the -wal file, as QGIS leaves it."""
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; UPDATE records SET fate = 'edited'")
    return database


def produce_geopackage(folder, fate):
    with staged(folder, True) as draft, closing(sqlite3.connect(draft / "records.gpkg")) as new:
        new.executescript(f"CREATE TABLE records AS SELECT '{fate}' AS fate")


def fate_in(folder):
    with closing(sqlite3.connect(folder / "records.gpkg")) as database:
        return database.execute("SELECT fate FROM records").fetchone()[0]


def test_edits_in_an_open_geopackage_are_not_replaced(tmp_path):
    produce_geopackage(tmp_path, "old")
    with (
        closing(edited_geopackage(tmp_path / "records.gpkg")),
        pytest.raises(InputError, match=r"records\.gpkg .* QGIS"),
    ):
        produce_geopackage(tmp_path, "new")
    assert fate_in(tmp_path) == "edited"


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_leftover_log_does_not_bring_the_old_table_back(tmp_path, is_deleted):
    produce_geopackage(tmp_path, "old")
    with closing(edited_geopackage(tmp_path / "records.gpkg")):
        log = (tmp_path / "records.gpkg-wal").read_bytes()
    (tmp_path / "records.gpkg-wal").write_bytes(log)
    (tmp_path / "records.gpkg-shm").touch()
    if is_deleted:
        (tmp_path / "records.gpkg").unlink()
    produce_geopackage(tmp_path, "new")
    assert {path.name for path in tmp_path.iterdir()} == {"records.gpkg", MANIFEST}
    assert fate_in(tmp_path) == "new"


def test_statistics_and_overviews_go_with_our_rasters_only(tmp_path):
    mine = {"mine.tif": "mine", "mine.tif.aux.xml": "mine"}
    produce(tmp_path, OLD | {"members/a/gone.tif": "old"})
    fill(tmp_path, STATISTICS | mine | {"members/a/gone.tif.ovr": "old"})
    produce(tmp_path, NEW, overwrite=True)
    assert contents(tmp_path) == NEW | mine
    assert not (tmp_path / "members").exists()


@pytest.mark.skipif(sys.platform != "win32", reason="other systems replace an open file")
def test_a_file_that_is_open_on_windows_is_named_at_once(tmp_path):
    produce(tmp_path, OLD)
    with (tmp_path / "map.tif").open(), pytest.raises(InputError, match=r"map\.tif is open"):
        check_free(tmp_path, overwrite=True)
    assert contents(tmp_path) == OLD


def test_a_file_that_is_opened_at_the_last_moment_is_named(tmp_path, monkeypatch):
    produce(tmp_path, OLD)
    replace, held = os.replace, tmp_path / "map.tif"

    def as_on_windows(source, destination):
        if source == held != destination:
            raise PermissionError(13, "The file is being used by another process")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", as_on_windows)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with pytest.raises(InputError, match=f"{re.escape(str(held))} is open"):
        produce(tmp_path, NEW, overwrite=True)
    assert contents(tmp_path) == OLD


def test_a_draft_is_as_open_to_colleagues_as_any_new_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with staged(tmp_path / "a", False) as draft:
        modes = {stat.S_IMODE(p.stat().st_mode) for p in (draft, draft.parent, tmp_path / "plain")}
    assert len(modes) == 1


def test_a_folder_that_only_windows_knows_to_be_closed_is_refused(tmp_path, monkeypatch):
    def denied(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "mkdir", denied)
    with pytest.raises(InputError, match="cannot be written to"):
        produce(tmp_path / "a", NEW)


def test_a_result_that_appeared_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="--overwrite"), staged(tmp_path / "a", False) as draft:
        fill(draft, NEW)
        produce(tmp_path / "a", OLD)
    assert contents(tmp_path) == {f"a/{name}": text for name, text in OLD.items()}


def test_text_is_written_whole(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(UnicodeError), replacing(tmp_path / "a.txt") as draft:
        draft.write_text("half \ud800", encoding="utf-8")
    assert contents(tmp_path) == {"a.txt": "old"}


def test_csv_keeps_text_as_text(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "Aloë, sp", None], "gain": [-1.5, None, 2.0]})
    write_csv(tmp_path / "t.csv", table)
    expected = "\ufeff'=name,gain\r\n'=1+1,-1.5\r\n\"Aloë, sp\",\r\n,2.0\r\n"
    assert (tmp_path / "t.csv").read_bytes() == expected.encode()
