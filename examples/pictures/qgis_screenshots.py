"""Take the screenshots of docs/qgis.md in the real QGIS window. Needs qgis and xvfb-run."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
DEMO, IMAGES = ROOT / "data" / "demo", ROOT / "docs" / "images"
# A clean profile that contacts no host.
PROFILE = r"""
[core]
NewsFeed\httpsfeedqgisorg\disabled=true
[qgis]
checkVersion=false
[app]
plugin_installer\checkOnStart=false
"""


def sdm_maxent(*arguments):
    subprocess.run([sys.executable, "-m", "sdm_maxent", *arguments], check=True)


with tempfile.TemporaryDirectory() as scratch:
    settings = Path(scratch, "profiles", "default", "QGIS", "QGIS3.ini")
    settings.parent.mkdir(parents=True)
    settings.write_text(PROFILE, encoding="utf-8")
    sdm_maxent(
        "fit", DEMO / "records.csv", DEMO / "layers", "--species=Cloud frog", "--out", scratch
    )
    shutil.copytree(DEMO, Path(scratch, "demo"))  # QGIS writes statistics beside what it opens
    sdm_maxent("qgis-plugin", "--out", scratch)
    qgis = ["qgis", "--nologo", "--noversioncheck", "--profiles-path", scratch]
    qgis += ["--project", Path(scratch, "Cloud_frog", "project.qgs")]
    qgis += ["--code", Path(__file__).with_name("in_qgis_window.py")]
    subprocess.run(
        ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x900x24", *qgis],
        cwd=scratch,
        env={
            "PATH": os.defpath,
            "HOME": scratch,
            "XDG_RUNTIME_DIR": scratch,
            "TMPDIR": Path(scratch, "profiles"),
            "LANG": "C.UTF-8",
        },
        check=True,
        timeout=180,
    )
    for name in ("qgis-project.png", "qgis-fit.png"):
        Image.open(Path(scratch, name)).convert("RGB").quantize(256).save(
            IMAGES / name, optimize=True
        )
