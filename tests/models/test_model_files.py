import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from virtual import landscape

import sdm_maxent as sdm
from sdm_maxent.models import model_file
from sdm_maxent.models.sharing import for_sharing

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def saved(tmp_path):
    sdm.Maxent(categorical=["cover"]).fit(*landscape(cells=300)[:2]).save(tmp_path / "model.sdm")
    return tmp_path / "model.sdm"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=True)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "missing", ["aware", "aware-single", "listwise", "mean", "em", "direct-ml"]
)
def test_a_reloaded_model_predicts_the_same_even_for_new_patterns(tmp_path, missing):
    X, y, _ = landscape(cells=500)
    X["cover"] = X["cover"].map({1: "bog", 2: "fen", 3: "heath", 4: "wood"})
    model = sdm.Maxent(missing, categorical=("cover",)).fit(X, y)
    model.save(tmp_path / "model.sdm")
    loaded = sdm.load_model(tmp_path / "model.sdm")
    X.loc[::3, ["soil", "height"]] = np.nan
    for output in ("cloglog", "cumulative"):
        np.testing.assert_array_equal(loaded.predict(X, output), model.predict(X, output))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.sdm", "model.sdm.training"]


def test_a_cut_or_altered_file_is_refused(saved):
    whole = saved.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + b"\0" * 50 + whole[middle + 50 :]):
        saved.write_bytes(damaged)
        with pytest.raises(sdm.InputError, match="damaged"):
            sdm.load_model(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda _: npy(np.array([print], object)),
        lambda data: npy(np.load(io.BytesIO(data))[:, :-1]),
        lambda data: npy(np.load(io.BytesIO(data)) * 2),
        lambda data: data.replace(b"), }" + b" " * 12, b"000000000000), }", 1),
    ],
    ids=["pickle", "wrong shape", "other numbers", "vast claimed shape"],
)
def test_arrays_that_do_not_belong_are_refused(saved, change):
    rewrite(saved, "method/solutions/coefficients.npy", change)
    with pytest.raises(sdm.InputError, match="damaged"):
        sdm.load_model(saved)


def test_newer_and_oversized_files_are_refused(saved, monkeypatch):
    rewrite(saved, "model.json", lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(sdm.InputError, match="Upgrade"):
        sdm.load_model(saved)
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(sdm.InputError, match="too large"):
        sdm.load_model(saved)


@pytest.mark.parametrize("missing", ["aware", "aware-single", "em"])
def test_a_lambdas_file_that_we_write_reproduces_our_complete_cells(tmp_path, missing):
    X, y, _ = landscape()
    model = sdm.Maxent(missing, "lqpht", categorical=["cover"]).fit(X, y)
    sdm.write_lambdas(model, tmp_path / "ours.lambdas")
    cells = X.dropna()
    cells = pd.concat([cells, cells.assign(rain=cells["rain"] * 3, heat=cells["heat"] - 15)])
    loaded = sdm.load_model(tmp_path / "ours.lambdas")
    assert loaded.predict(cells) == pytest.approx(for_sharing(model).predict(cells), abs=1e-9)
    # A cell at a threshold feature's step may change sides.
    assert np.quantile(abs(loaded.predict(cells) - model.predict(cells)), 0.99) < 0.02
    loaded.save(tmp_path / "again.sdm")
    assert (sdm.load_model(tmp_path / "again.sdm").predict(cells) == loaded.predict(cells)).all()


@pytest.mark.parametrize(
    ("text", "cause"), [("a, 1.0, 0.0, 2.0\n", "cut short"), ("a, 1, 0, 2\nb, one, 0, 1", "line 2")]
)
def test_a_broken_lambdas_file_is_refused(tmp_path, text, cause):
    (tmp_path / "x.lambdas").write_text(text)
    with pytest.raises(sdm.InputError, match=cause):
        sdm.load_model(tmp_path / "x.lambdas")


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.sdm")), ids=lambda path: path.stem)
def test_released_files_open_and_predict_as_they_did(path):
    cells = pd.read_csv(RELEASED / "predictions.csv")
    np.testing.assert_allclose(sdm.load_model(path).predict(cells), cells[path.stem], atol=1e-8)


@pytest.mark.parametrize(
    "missing", ["aware", "aware-single", "listwise", "mean", "em", "direct-ml"]
)
def test_every_method_of_format_2_keeps_its_map_and_threshold(missing):
    folder = RELEASED / "format-2-methods"
    model, cells = (
        sdm.load_model(folder / f"{missing}.sdm"),
        pd.read_csv(folder / "predictions.csv"),
    )
    np.testing.assert_allclose(model.predict(cells), cells[missing], atol=1e-8)
    then = pd.read_csv(folder / "thresholds.csv", index_col=0).loc[missing, "threshold"]
    assert model.thresholds_["max-sss"] == pytest.approx(then, abs=1e-7)


def test_a_format_2_file_opens_with_its_table_and_predicts_as_it_did():
    model = sdm.load_model(RELEASED / "format-2/aware.sdm")
    cells = pd.read_csv(RELEASED / "format-2/predictions.csv")
    np.testing.assert_allclose(model.predict(cells), cells["cloglog"], atol=1e-8)
    assert model.sample_.presence.sum() == 20
