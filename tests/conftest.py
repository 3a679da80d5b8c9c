import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from sdm_maxent.notes import as_flags

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def flags():
    """Messages name the command line's flags, unless a test asks for `keywords`."""
    as_flags.set(True)


@pytest.fixture
def keywords():
    token = as_flags.set(False)
    yield
    as_flags.reset(token)


@pytest.fixture(scope="session")
def require():
    """Skip where something optional is absent, except in CI, which must have it all."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def shared(require):
    folder = ROOT.parent / "shared" / "data"
    require(folder.is_dir(), "../shared/data")
    return folder


@pytest.fixture(scope="session")
def demo():
    return ROOT / "data" / "demo"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return its status and its messages."""
    from sdm_maxent.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(status=status, out=captured.out, err=captured.err)

    return run


@pytest.fixture(scope="session")
def cases(shared, tmp_path_factory):
    """The folder of each case in ../shared/cases, written once."""
    folder = tmp_path_factory.mktemp("cases")
    subprocess.run([sys.executable, shared.parent / "cases" / "make.py", folder], check=True)
    return folder


@pytest.fixture
def case(cases, tmp_path, monkeypatch):
    """Work in a copy of the case of this name."""
    return lambda name: monkeypatch.chdir(shutil.copytree(cases / name, tmp_path / name))
