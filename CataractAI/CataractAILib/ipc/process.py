"""Python child processes that Slicer polls without blocking."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from CataractAILib.errors import InputError
from CataractAILib.ipc import launch
from CataractAILib.ipc.event_channel import EVENTS_PATH_VARIABLE
from CataractAILib.ipc.protocol import (
    INPUT_ERROR_STATUS,
    Envelope,
    FailureEvent,
    InputErrorEvent,
    ProgressEvent,
    ResultEvent,
)
from CataractAILib.ipc.serialization import decode_message, encode_message
from CataractAILib.ipc.tasks import TaskGenerator, TaskProgress

_EXIT_TIMEOUT_S = 5.0
_LOG_TAIL_BYTES = 2000
_MAX_PROGRESS_TEXT_LENGTH = 120


class EngineError(Exception):
    """The engine failed for a reason other than its input."""


@dataclass(frozen=True)
class Interpreter:
    """A Python executable and the environment to run it in."""

    executable: str
    environment: Mapping[str, str]
    module_directories: Sequence[Path]  # prepended to `sys.path`


@dataclass(frozen=True)
class CommandOutput:
    """The output of a command that succeeded."""

    stdout: str
    result: Any  # the value of its last `ResultEvent`, or None


class _LineReader:
    """An incremental reader of a file that another process appends to."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path = path
        self._file = path.open("rb", buffering=0)
        self._partial_line = b""

    def read_lines(self) -> list[bytes]:
        """Return the complete lines that were appended since the previous call."""
        *lines, self._partial_line = (self._partial_line + self._file.read()).split(b"\n")
        return lines

    def close(self) -> None:
        self._file.close()


class ChildProcess:
    """A process that runs `python -m module`.

    Its output and events go to files, not pipes, so it can finish a trial while Slicer is frozen or has exited.
    """

    def __init__(self, interpreter: Interpreter, module: str, *arguments: object) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="cataractai-", ignore_cleanup_errors=True)
        directory = Path(self._temporary_directory.name)
        self._log_path = directory / "log"
        self._output_reader = _LineReader(directory / "output")
        self._event_reader = _LineReader(directory / "events")
        environment = {
            **interpreter.environment,
            launch.PATH_VARIABLE: os.pathsep.join(map(str, interpreter.module_directories)),
            EVENTS_PATH_VARIABLE: str(self._event_reader.path),
            "PYTHONUTF8": "1",
            "PYTHONUNBUFFERED": "1",
        }
        with self._output_reader.path.open("ab") as stdout, self._log_path.open("ab") as stderr:
            self._popen = subprocess.Popen(
                [interpreter.executable, launch.__file__, module, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                bufsize=0,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        assert self._popen.stdin is not None
        self._stdin = self._popen.stdin
        self.pid = self._popen.pid

    @property
    def exit_status(self) -> int | None:
        """The exit status, or None while the process is running."""
        return self._popen.poll()

    def send(self, envelope: Envelope) -> None:
        """Write `envelope` to the process's standard input."""
        line = encode_message(envelope)
        with contextlib.suppress(OSError, ValueError):  # `exit_status` reports a process that has exited
            self._stdin.write(line.encode() + b"\n")

    def read_events(self) -> list[Envelope]:
        """Return the events that were emitted since the previous call."""
        return [decode_message(line, Envelope) for line in self._event_reader.read_lines()]

    def read_output_lines(self) -> list[str]:
        """Return the lines that were printed on standard output since the previous call."""
        return [line.decode(errors="replace").rstrip() for line in self._output_reader.read_lines()]

    def read_last_log_line(self) -> str:
        """Return the last line on standard error, to show to the user if the process fails without an event."""
        with self._log_path.open("rb") as log:
            log.seek(max(0, self._log_path.stat().st_size - _LOG_TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
        return re.split(r"[\r\n]", tail)[-1]

    def close(self, timeout_s: float = _EXIT_TIMEOUT_S) -> None:
        """Close standard input, which asks the process to exit, and kill it if it is running after `timeout_s`."""
        self._stdin.close()
        try:
            self._popen.wait(timeout_s)
        except subprocess.TimeoutExpired:
            self._popen.kill()
            self._popen.wait()
        self._output_reader.close()
        self._event_reader.close()
        self._temporary_directory.cleanup()


def run_command(
    interpreter: Interpreter, title: str, module: str, *arguments: object, show_output: bool = False
) -> TaskGenerator[CommandOutput]:
    """Run `python -m module` with `arguments`.

    Args:
        title: The prefix of the progress text and of a failure's message.
        show_output: Show each printed line as progress text, for a program such as pip that emits no events.

    Raises:
        InputError: The command rejected its input.
        EngineError: The command failed in any other way.
    """
    process = ChildProcess(interpreter, module, *arguments)
    output_lines: list[str] = []
    result = None
    error: InputErrorEvent | FailureEvent | None = None
    try:
        yield _create_progress(title, "")
        while True:
            exit_status = process.exit_status  # read first, so that no output of an exited process is missed
            new_lines = process.read_output_lines()
            output_lines += new_lines
            if show_output and new_lines:
                yield _create_progress(title, new_lines[-1])
            for envelope in process.read_events():
                match envelope.message:
                    case ProgressEvent(text, fraction):
                        yield _create_progress(title, text, fraction)
                    case ResultEvent(value):
                        result = value
                    case InputErrorEvent() | FailureEvent() as event:
                        error = event
            if exit_status is not None:
                break
            yield None
        if exit_status == 0:
            return CommandOutput("\n".join(output_lines), result)
        if exit_status == INPUT_ERROR_STATUS and isinstance(error, InputErrorEvent):
            raise InputError(error.message)
        reason = error.message if isinstance(error, FailureEvent) else process.read_last_log_line()
        raise EngineError(f"{title} failed: {reason or f'exit status {exit_status}'}")
    finally:
        process.close()


def _create_progress(title: str, text: str, fraction: float | None = None) -> TaskProgress:
    return TaskProgress(f"{title}… {text.strip()[:_MAX_PROGRESS_TEXT_LENGTH]}", fraction)
