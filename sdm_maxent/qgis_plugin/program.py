"""Finding, running and stopping the sdm-maxent program."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication

SETTING = "SDM_MAXENT_PROGRAM"
# Written into the zip by the program: where it was installed, and the settings of its commands.
ABOUT = json.loads(Path(__file__).with_name("program.json").read_text(encoding="utf-8"))
SECONDS_TO_TIDY_UP = 10

_WHERE = "Settings > Options > Processing > Providers > SDM Maxent"
_NOT_FOUND = (
    "The sdm-maxent program was not found. Install it outside QGIS: in a terminal, run 'uv tool "
    "install .' or 'pipx install .' in the project's folder. Then give the program's path in "
    f"{_WHERE}."
)
# These would make the program load QGIS's libraries and data in place of its own.
_QGIS_VARIABLES = ("PYTHON", "GDAL", "OGR_", "CPL_", "GEOTIFF_", "PROJ_", "QGIS", "QT_", "DYLD_")


def find_program() -> str:
    if chosen := ProcessingConfig.getSetting(SETTING):
        if program := shutil.which(chosen):
            return program
        raise QgsProcessingException(f"{chosen} is not a program. Correct it in {_WHERE}.")
    # On Windows and macOS, QGIS does not see the PATH of the user's terminal.
    folders = [*os.get_exec_path(), ABOUT["folder"]]
    if program := shutil.which("sdm-maxent", path=os.pathsep.join(folders)):
        return program
    raise QgsProcessingException(_NOT_FOUND)


def run(command: list[str], scratch: Path, feedback: QgsProcessingFeedback) -> Any:
    """Run a command to its end, passing on what it says, and return the JSON it prints."""
    printed, said = scratch / "summary.json", scratch / "messages.txt"
    with printed.open("wb") as stdout, said.open("wb") as stderr:
        process = _start(command, stdout, stderr)
    try:
        with said.open("rb") as messages:
            error = _follow(process, messages, feedback)
    finally:
        _stop(process)
    if feedback.isCanceled():
        raise QgsProcessingException("Cancelled.")
    if process.returncode not in (0, 1) or not printed.stat().st_size:
        raise QgsProcessingException(
            error or f"sdm-maxent stopped with status {process.returncode}. See the log above."
        )
    if process.returncode:
        feedback.reportError("A part of the work failed. The log above says which, and why.")
    return json.loads(printed.read_text(encoding="utf-8"))


def _start(command: list[str], stdout: Any, stderr: Any) -> subprocess.Popen[bytes]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(_QGIS_VARIABLES)
    }
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=environment | {"PYTHONIOENCODING": "utf-8"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(f"{command[0]} cannot be started: {error}") from error


def _follow(
    process: subprocess.Popen[bytes], messages: Any, feedback: QgsProcessingFeedback
) -> str:
    """Show progress and messages until the process ends or is cancelled. Returns its error."""
    error, stage, unfinished = "", "", b""
    while process.returncode is None and not feedback.isCanceled():
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
        *lines, unfinished = (unfinished + messages.read()).split(b"\n")
        for line in (line.decode(errors="replace").rstrip() for line in lines):
            if progress := re.fullmatch(r"(\S.*): (\d+)%", line):
                if progress[1] != stage:
                    stage = progress[1]
                    feedback.setProgressText(stage)
                feedback.setProgress(int(progress[2]))
            elif error or line.startswith("Error: "):
                error = f"{error}\n{line.removeprefix('Error: ')}".strip()
            else:
                feedback.pushInfo(line)
        QCoreApplication.processEvents()  # batch mode runs in the thread of its Cancel button
    return error


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End the process and its children, if it still runs."""
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        # The .exe only launches Python, so the whole tree must go. It cannot be asked to tidy up:
        # its draft stays in a folder named "unfinished", which the next run there removes.
        subprocess.run(
            ["taskkill", "/T", "/F", "/PID", str(process.pid)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
    else:
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(SECONDS_TO_TIDY_UP)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
