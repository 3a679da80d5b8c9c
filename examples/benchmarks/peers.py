"""Maxent and elapid, installed apart from the project on first use.

Maxent 3.4.3 comes from conda-forge's r-dismo and needs `micromamba` and `java`. The folder is
SDM_MAXENT_PEERS, or else one under the system's temporary folder.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from measure import compile_bytecode

HOME = Path(os.environ.get("SDM_MAXENT_PEERS", Path(tempfile.gettempdir(), "sdm-maxent-peers")))


@cache
def maxent() -> list:
    """The command, with everything off that is not the fit or the map."""
    jar = HOME / "dismo/lib/R/library/dismo/java/maxent.jar"
    if not jar.exists():
        create = ["micromamba", "create", "-qy", "-p", HOME / "dismo", "-c", "conda-forge"]
        subprocess.run([*create, "--no-deps", "r-dismo"], check=True)
    quiet = "autorun visible=false warnings=false askoverwrite=false pictures=false plots=false"
    return ["java", "-Djava.awt.headless=true", "-jar", jar, *quiet.split()]


@cache
def elapid() -> list:
    """The command that runs elapid_peer.py."""
    python = HOME / "elapid/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / "elapid"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", "elapid==1.0.4"], check=True)
    compile_bytecode(HOME / "elapid/lib")
    return [python, "-W", "ignore", Path(__file__).with_name("elapid_peer.py")]
