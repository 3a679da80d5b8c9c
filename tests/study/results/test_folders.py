"""Results appear whole or not at all, in folders that are safe everywhere."""

import itertools
import json
import os
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.study.results.folders import MANIFEST, check_free, safe_names, staged
from sdm_maxent.study.results.tables import write_csv

OLD = {"map.tif": "old", "plots/old.png": "old", "summary.json": "old"}
NEW = {"map.tif": "new", "extra.tif": "new", "summary.json": "new"}
MINE = {"notes.txt": "mine"}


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
    assert {path.name for path in folder.iterdir()} == {*NEW, *MINE, MANIFEST}
    with pytest.raises(InputError, match=r"notes\.txt is in the way"):
        produce(folder, {"notes.txt": "new"}, overwrite=True)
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
            assert contents(tmp_path) == OLD
    assert step >= 4
    assert contents(tmp_path) == NEW


RUN = f"""
import itertools, os, sys
from sdm_maxent.study.results.folders import staged

def pause():
    print("paused", flush=True)
    sys.stdin.readline()

moves, replace = itertools.count(1), os.replace
os.replace = lambda *paths: (next(moves) == int(sys.argv[2]) and pause(), replace(*paths))
with staged(sys.argv[1], True) as draft:
    for name, text in {NEW}.items():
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
