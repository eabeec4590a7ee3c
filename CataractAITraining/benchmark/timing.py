"""Measure the time of a call, and the time and memory of a child process."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

CATARACTAI = (sys.executable, "-m", "CataractAILib")
CATARACTAI_TRAIN = (sys.executable, "-m", "CataractAITraining")
STARTUP_ENVIRONMENT = dict(os.environ)  # copied now, since importing ultralytics changes the thread settings
MEMORY_POLL_INTERVAL_S = 0.25


@dataclass(frozen=True)
class ProcessUsage:
    """The wall-clock time of a process, and its peak resident memory including its children."""

    seconds: float
    peak_mb: float


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_resident_mb(pid: int) -> float:
    """Return the resident memory of a process and all its descendants."""
    parent = psutil.Process(pid)
    processes = [parent, *parent.children(recursive=True)]
    return float(sum(process.memory_info().rss for process in processes) / 1e6)


def measure_process(*command: str | Path) -> ProcessUsage:
    """Run `command` to completion. Raise `RuntimeError` with its standard error if it fails."""
    with TemporaryFile("w+") as stderr:
        peak_mb = 0.0
        start_time = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr, env=STARTUP_ENVIRONMENT)
        waiter = threading.Thread(target=process.wait)
        waiter.start()
        while waiter.is_alive():
            with suppress(psutil.NoSuchProcess):
                peak_mb = max(peak_mb, measure_resident_mb(process.pid))
            waiter.join(MEMORY_POLL_INTERVAL_S)
        elapsed_s = time.perf_counter() - start_time
        if process.returncode:
            stderr.seek(0)
            command_line = " ".join(map(str, command))
            raise RuntimeError(f"{command_line} exited with status {process.returncode}:\n{stderr.read()}")
        return ProcessUsage(elapsed_s, peak_mb)
