"""The study in data/demo/study.toml, as a script: python examples/run_study.py [OUT]"""

import sys
from pathlib import Path

import sdm_maxent as sdm

DEMO = Path(__file__).resolve().parents[1] / "data" / "demo"

study = {
    "title": "Demo island",
    "records": DEMO / "records.csv",
    "layers": [DEMO / "layers"],
    "species": ["Acid orchid", "Cloud frog", "Dry lark"],
    "regions": {"file": DEMO / "regions.geojson", "name_column": "name"},
    "scenarios": {"warmer": {"layers": [DEMO / "future"]}},
    "overrides": {"Acid orchid": {"regularization": 1.5}},
}
results = sdm.run(study, out=sys.argv[1] if len(sys.argv) > 1 else "out/study-from-python")

areas = results.table.pivot(index=["species", "region"], columns="scenario", values="suitable_km2")
print(f"Suitable km2:\n{areas.round()}\nOpen {results.out / 'index.html'}")
sys.exit(0 if results.failures.empty else 1)
