"""The public names are typed and explained, and their examples run."""

import doctest
import inspect
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sdm_maxent as sdm
from sdm_maxent import evaluation
from sdm_maxent.report import figures

ROOT = Path(__file__).parent.parent
PUBLIC = {
    name: getattr(module, name) for module in (sdm, evaluation, figures) for name in module.__all__
}


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in (PUBLIC[name].__doc__ or "")])
def test_the_example_runs(name, demo, tmp_path, monkeypatch, keywords):
    shutil.copytree(demo, tmp_path / "data/demo")
    monkeypatch.chdir(tmp_path)
    names = PUBLIC | {"sdm": sdm, "evaluation": evaluation, "figures": figures}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    assert not doctest.DocTestRunner().run(example).failed


@pytest.mark.parametrize("name", [n for n in sdm.__all__ if inspect.isfunction(PUBLIC[n])])
def test_every_parameter_is_explained(name):
    doc = PUBLIC[name].__doc__
    assert ">>>" in doc
    assert [each for each in inspect.signature(PUBLIC[name]).parameters if each not in doc] == []


def test_the_keywords_and_the_reference_follow_the_settings():
    pytest.importorskip("ruff")
    for name, make in runpy.run_path(ROOT / "examples/make_reference.py")["FILES"].items():
        written = (ROOT / name).read_text(encoding="utf-8")
        assert written == make(), "run python examples/make_reference.py"


def test_mypy_catches_a_misspelt_name_or_keyword(tmp_path):
    lines = [
        "import sdm_maxent as sdm",
        "model = sdm.fit('records.csv', 'layers', species='frog', max_vif=10)",
        "sdm.project(model, 'future', present='layers').change.plot",
        "sdm.fitt",
        "sdm.fit('records.csv', 'layers', speceis='frog')",
        "sdm.predict_map(model, 'layers', dispersal=10)",
        "sdm.assess(model, 'layers').suitabilty",
        "from sdm_maxent import evaluation; evaluation.cross_validate(model).head",
        "evaluation.cross_validat",
    ]
    (script := tmp_path / "script.py").write_text("\n".join(lines))
    command = sys.executable, "-m", "mypy", "--follow-imports=silent", script
    said = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    assert [n for n in range(1, 10) if f"script.py:{n}: error" in said] == [4, 5, 6, 7, 9], said
