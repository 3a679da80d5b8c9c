"""The tutorial's commands and the evaluation page's example, run as they are written."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parent.parent / "docs"


@pytest.fixture
def project_folder(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path / "data" / "demo")
    monkeypatch.chdir(tmp_path)


def follow(page, cli):
    """Run a page's commands, and return its text."""
    text = (DOCS / page).read_text(encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    for command in commands:
        assert not set(command) & set("'\\$*~&|;%`"), "Windows shells read these differently"
        program, *arguments = shlex.split(command)
        run = cli(*arguments)
        assert (program, run.status) == ("sdm-maxent", 0), run.err
    assert [path for path in re.findall(r"`(tutorial/\S+)`", text) if not Path(path).exists()] == []
    return text


def test_the_second_tutorial_finds_what_the_newt_needs(project_folder, cli):
    follow("derived-layers.md", cli)
    importance = pd.read_csv("tutorial/valley/Brook_newt/importance.csv", index_col="layer")
    leading = set(importance["importance"].nlargest(4).index)
    assert {"distance_to_rivers", "elevation_northness", "landcover_forest"} <= leading


def test_the_tutorial_leads_to_a_consensus_map(project_folder, cli):
    text = follow("tutorial.md", cli)
    now, future = (
        json.loads(Path("tutorial", name, "summary.json").read_text(encoding="utf-8"))
        for name in ("now/Cloud_frog", "future")
    )
    change = future["change"]
    assert now["verdict"]["grade"] == "good" and len(future["members"]) == 3
    assert change["lost_km2"] > change["gained_km2"]  # a frog of cool, wet places
    assert change["lost_km2"] + change["kept_km2"] == pytest.approx(now["suitable_km2"])
    assert change["gained_km2"] + change["kept_km2"] == pytest.approx(future["suitable_km2"])

    (shown,) = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    assert shown == Path("data/demo/climate.toml").read_text(encoding="utf-8")
    jobs = pd.read_csv("tutorial/study/results.csv", index_col="scenario")
    assert list(jobs["members"].dropna()) == [3] * 4
    assert jobs["lost_km2"].max() == pytest.approx(change["lost_km2"])  # of the same future


def test_the_python_example_draws_its_figures(project_folder):
    text = (DOCS / "evaluation.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(code, {})
    assert {path.name for path in Path().glob("*.pdf")} == {"importance.pdf", "responses.pdf"}
