"""Helpers for scripts that run as `Slicer --no-main-window --python-script SCRIPT ARGUMENT...`."""

import inspect
import sys
import traceback
from collections.abc import Callable

import slicer

from CataractAILib.errors import InputError
from CataractAILib.ipc.protocol import INPUT_ERROR_STATUS
from CataractAILib.ipc.tasks import TaskProgress
from CataractAISlicer.workspace import get_default_workspace


def print_progress(progress: TaskProgress) -> None:
    """Print a task's progress on stderr. Pass this to `Task.wait`."""
    percentage = "" if progress.fraction is None else f" {progress.fraction:.0%}"
    print(f"{progress.text}{percentage}", file=sys.stderr)


def run_script(main: Callable[..., None]) -> None:
    """Call `main` with the script's arguments, then quit: with no window, a failed script would leave Slicer open."""
    exit_status = 0
    arguments = sys.argv[1:]
    try:
        parameter_names = inspect.signature(main).parameters
        if len(arguments) != len(parameter_names):
            raise InputError(f"this script takes {' '.join(map(str.upper, parameter_names))}")
        main(*arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        exit_status = INPUT_ERROR_STATUS
    except Exception:
        traceback.print_exc()
        exit_status = 1
    get_default_workspace().close()
    slicer.util.exit(exit_status)
