"""The manual's commands, its Python examples and the notebook, run as they are written."""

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


def run_examples(page):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
        exec(code, names)
    return names


def test_the_tutorial_on_time_follows_the_warbler_through_the_year(project_folder, cli):
    follow("time.md", cli)
    areas = pd.read_csv("tutorial/seasons/Hill_warbler/times.csv", index_col="time")["suitable_km2"]
    assert areas[7] > 3 * areas[1]  # the lowlands are cool enough only in the southern winter
    winter = pd.read_csv("tutorial/winter/times.csv", index_col="time")["suitable_km2"]
    assert winter.to_dict() == pytest.approx(areas[[6, 7, 8]].to_dict())

    names = run_examples("time.md")
    assert names["maps"].sizes["time"] == 12
    assert (
        names["filled"]["temperature"].count() > names["layers"].to_xarray()["temperature"].count()
    )


def test_the_page_on_python_runs(project_folder, keywords):
    names = run_examples("python.md")
    assert Path("frog/report.html").exists() and names["solution"].converged


def test_the_notebook_draws_a_range_change_and_writes_no_file(project_folder):
    import nbclient  # which does not load under Wine
    import nbformat

    notebook = nbformat.read(DOCS.parent / "examples/range_change.ipynb", 4)
    Path("examples").mkdir()
    before = set(Path().rglob("*"))

    def pictures():
        outputs = (each for cell in notebook.cells for each in cell.get("outputs", ()))
        return sum("image/png" in each.get("data", {}) for each in outputs)

    stored = pictures()
    nbclient.execute(notebook, cwd="examples")
    assert pictures() == stored == 3
    assert set(Path().rglob("*")) == before


def test_the_python_example_draws_its_figures(project_folder):
    run_examples("evaluation.md")
    assert {path.name for path in Path().glob("*.pdf")} == {"importance.pdf", "responses.pdf"}
