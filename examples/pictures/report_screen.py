"""Take docs/images/report.png: the first screen of the demo frog's report. It needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "data" / "demo"
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]

with tempfile.TemporaryDirectory() as out, sync_playwright() as playwright:
    fit = [sys.executable, "-m", "sdm_maxent", "fit", DEMO / "records.csv", DEMO / "layers"]
    subprocess.run([*fit, "--species=Cloud frog", "--out", out], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    page = browser.new_page(offline=True, viewport={"width": 1180, "height": 820})
    page.goto(Path(out, "Cloud_frog", "report.html").as_uri())
    page.screenshot(path=ROOT / "docs" / "images" / "report.png")
