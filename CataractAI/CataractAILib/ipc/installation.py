"""Installs the engine's dependencies in a private directory, named by their digest. Slicer's are not changed."""

import hashlib
import platform
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from CataractAILib.core.files import move_path
from CataractAILib.core.resources import get_resource_path
from CataractAILib.errors import InputError
from CataractAILib.ipc.process import Interpreter, run_command
from CataractAILib.ipc.tasks import TaskGenerator

_PIP_OPTIONS = ("--prefer-binary", "--no-input", "--disable-pip-version-check", "--no-warn-conflicts")


def get_code_directories() -> list[Path]:
    """Return the parents of CataractAILib and CataractAITraining: one directory once installed, two in a checkout."""
    module_directory = Path(__file__).resolve().parents[2]
    if (module_directory / "CataractAITraining").is_dir():
        return [module_directory]
    return [module_directory, module_directory.parent]


def read_requirements(training: bool) -> list[str]:
    """Return the requirements in pyproject.toml, including the `train` extra if `training`."""
    if training and (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        raise InputError(
            "PyTorch is no longer made for Slicer's Python on a Mac, which is an Intel build. Set CATARACTAI_PYTHON "
            'to an Apple silicon Python in which you have run pip install ".[train]", or fine-tune on another computer.'
        )
    project = tomllib.loads((get_resource_path().parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return project["dependencies"] + (project["optional-dependencies"]["train"] if training else [])


class Installation:
    """A set of packages for `python`, installed in a subdirectory of `root`.

    Args:
        requirements: Empty if `python` already has the packages.
        confirm: Asks the user a question before anything is downloaded, and returns whether they agree.
    """

    def __init__(
        self, python: Interpreter, root: Path, requirements: list[str], confirm: Callable[[str], bool]
    ) -> None:
        digest = hashlib.sha256("\n".join([platform.machine(), *requirements]).encode()).hexdigest()[:8]
        self.directory = root / f"py{sys.version_info.major}{sys.version_info.minor}-{digest}"
        self._python = python
        self._requirements = requirements
        self._confirm = confirm

    @property
    def is_ready(self) -> bool:
        """Whether the packages are installed."""
        return not self._requirements or self.directory.is_dir()

    def prepare_interpreter(self) -> TaskGenerator[Interpreter]:
        """Return the interpreter to run the engine with. Missing packages are installed first, if the user agrees."""
        if not self.is_ready:
            question = (
                f"CataractAI needs to download these Python packages, once:\n\n{', '.join(self._requirements)}\n\n"
                f"They go into {self.directory}. Slicer's own packages are not changed."
            )
            if not self._confirm(question):
                raise InputError("Nothing was installed. CataractAI cannot do this without its packages.")
            yield from self.install()
        return replace(self._python, module_directories=[*get_code_directories(), self.directory])

    def install(self) -> TaskGenerator[None]:
        """Install the packages. `directory` is created atomically, so an interrupted download leaves no trace."""
        if self.is_ready:
            return
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(tempfile.mkdtemp(prefix="partial-", dir=self.directory.parent))
        try:
            arguments = ["install", *_PIP_OPTIONS, "--target", staging_directory, *self._requirements]
            yield from run_command(self._python, "Installing the engine", "pip", *arguments, show_output=True)
            if not self.is_ready:  # another Slicer may have installed them meanwhile
                move_path(staging_directory, self.directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
