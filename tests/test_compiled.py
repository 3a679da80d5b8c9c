"""Kernels are compiled once on a machine, wherever it lets their code be kept."""

import os
import subprocess
import sys

import numpy as np
import pytest

from sdm_maxent.compiled import kernel

PROGRAM = """
import sys
from pathlib import Path
import numpy as np
from sdm_maxent import compiled

FACTOR = {factor}

def scaled(value):
    return FACTOR * value

@compiled.kernel
def scale(values):
    for at in range(len(values)):
        values[at] = scaled(values[at])

compiled._folders = lambda: map(Path, sys.argv[1:])
scale(values := np.arange(4.0))
print(values.sum(), "numba" in sys.modules)
"""


def run(*folders, factor=2):
    """The result, and whether it took the compiler."""
    command = [sys.executable, "-c", PROGRAM.format(factor=factor), *map(os.fspath, folders)]
    total, compiled = subprocess.check_output(command, text=True).split()
    return float(total), compiled == "True"


def test_code_is_kept_until_it_changes_or_is_damaged(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == [(12, True), (12, False)]
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:-100])
    assert run(tmp_path) == (12, True)
    assert run(tmp_path, factor=3) == (18, True)


def test_a_folder_that_cannot_be_written_is_passed_over(tmp_path):
    (tmp_path / "file").touch()
    closed, own = tmp_path / "file" / "cache", tmp_path / "own"
    assert [run(closed), run(closed, own), run(closed, own)] == [(12, True)] * 2 + [(12, False)]


def test_a_kernel_that_fails_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    @kernel
    def fill(values, step):
        for at in range(0, len(values), step):
            values[at] = 1

    fill(values := np.zeros(4), 2)
    assert values.tolist() == [1, 0, 1, 0]
    with pytest.raises(RuntimeError, match="fill"):
        fill(values, 0)
