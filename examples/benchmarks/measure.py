"""What the benchmarks share: where the data is, and how a process is measured."""

import compileall
import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "data"
SDM = [sys.executable, "-m", "sdm_maxent"]


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    peak_bytes: int
    output: str = ""


@cache
def compile_bytecode(folder: Path) -> None:
    """Without bytecode, imports are several times slower, for us and for the peers."""
    compileall.compile_dir(folder, quiet=2, workers=0)


def peak_of(process: psutil.Process) -> int:
    """Not `ru_maxrss`, which starts at the size of whatever launched the process."""
    with open(f"/proc/{process.pid}/status", encoding="utf-8") as status:
        return int(next(line for line in status if line.startswith("VmHWM")).split()[1]) * 1024


def run_process(command: list, cores: int | None = None) -> Usage:
    """Run a command, on so many cores if given. Memory is its largest process's. Linux only."""
    compile_bytecode(ROOT / "sdm_maxent")
    compile_bytecode(Path(sysconfig.get_path("purelib")))
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    finished, peak = threading.Event(), 0

    def watch(root: psutil.Process) -> None:
        nonlocal peak
        while not finished.wait(0.25):
            with suppress(psutil.Error, OSError, StopIteration):
                for each in (root, *root.children(recursive=True)):
                    peak = max(peak, peak_of(each))

    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            [str(part) for part in command],
            stdout=log,
            stderr=log,
            preexec_fn=(lambda: os.sched_setaffinity(0, allowed)) if cores else None,
        )
        threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
        _, status, used = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        finished.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{output[-3000:]}")
    return Usage(wall, used.ru_utime + used.ru_stime, peak, output)


def median_run(command: list, repeats: int = 3, cores: int | None = None) -> Usage:
    runs = sorted((run_process(command, cores) for _ in range(repeats)), key=lambda run: run.wall)
    return runs[repeats // 2]


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    memory = psutil.virtual_memory().total / 2**30
    return f"{name}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GB, {platform.system()}"
