"""The recipe of docs/architecture.md: one module and one registration."""

import json
from dataclasses import dataclass, replace

import numpy as np
from studies import read

import sdm_maxent as sdm
from sdm_maxent.core.scoring import LogLinear
from sdm_maxent.models.gaps import METHODS


@dataclass(frozen=True)
class Lowest:
    in_brief = "fills with the lowest value"
    in_a_paper = "Missing values were replaced by the layer's minimum."

    complete: LogLinear
    low: np.ndarray

    @classmethod
    def fit(cls, sample, recipe):
        low = np.nanmin(sample.background, axis=1, keepdims=True)
        filled = replace(sample, values=np.where(np.isnan(sample.values), low, sample.values))
        return cls(filled.problem(recipe).fit(), low)

    def score(self, values, clamp):
        return self.complete.score(np.where(np.isnan(values), self.low, values), clamp)


def test_a_registered_method_is_fitted_stored_described_and_compared(
    cli, demo, tmp_path, monkeypatch
):
    monkeypatch.setattr(f"{METHODS['aware'].split(':')[0]}.Lowest", Lowest, raising=False)
    monkeypatch.setitem(METHODS, "lowest", METHODS["aware"].replace("Aware", "Lowest"))
    layers = [demo / "layers" / f"{name}.tif" for name in ("greenness", "slope")]
    quick = demo / "records.csv", *layers, "--species=Dry lark", "--background=400", "--features=l"
    assert cli("fit", *quick, "--missing=lowest", "--out", tmp_path).status == 0
    folder = tmp_path / "Dry_lark"
    assert "replaced by the layer" in (folder / "report.html").read_text(encoding="utf-8")
    again = sdm.predict_map(sdm.load_model(folder / "model.sdm"), layers)
    np.testing.assert_array_equal(again, read(folder / "suitability.tif"))

    compared = cli("compare", *quick, "--json", "--out", tmp_path / "compared")
    assert json.loads(compared.out)["methods"]["lowest"]["auc_all"]["score"] > 0.5
    assert Lowest.in_brief in (tmp_path / "compared/report.html").read_text(encoding="utf-8")
