"""The entry point of every child process of Slicer: `python launch.py MODULE ARGUMENT...`.

Slicer's Python launcher puts Slicer's packages first on `sys.path`, whatever the environment says, so this script
prepends the engine's directories. It is run by path, and imports nothing from the project.
"""

import os
import runpy
import sys
import threading
from io import FileIO

PATH_VARIABLE = "CATARACTAI_PATH"
SERVER_MODULE = "CataractAILib.server.main"


def detach_standard_input() -> FileIO:
    """Move standard input to a private descriptor, and return it.

    On Windows, libraries hang while loading if another thread is reading descriptor 0.
    """
    private_input = os.fdopen(os.dup(0), "rb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return private_input


def _exit_with_parent(parent_pipe: FileIO) -> None:
    parent_pipe.read()
    os._exit(1)


def main() -> None:
    """Run the module named by the first argument as `__main__`."""
    directories = os.environ[PATH_VARIABLE].split(os.pathsep)
    sys.path[:1] = directories
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*directories, os.environ.get("PYTHONPATH")]))
    del sys.argv[0]
    module = sys.argv[0]
    if module != SERVER_MODULE:  # the server reads its own input, and saves any live trial before it exits
        threading.Thread(target=_exit_with_parent, args=[detach_standard_input()], daemon=True).start()
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
