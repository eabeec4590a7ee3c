"""The base class of every module's logic."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, Literal

from CataractAILib.ipc.process import CommandOutput, run_command
from CataractAILib.ipc.tasks import Task, TaskGenerator
from CataractAILib.store.trial_store import TrialStore
from CataractAISlicer.workspace import Workspace, get_default_workspace


def run_as_task[LogicT: "BaseLogic", **Parameters, ResultT](
    method: Callable[Concatenate[LogicT, Parameters], TaskGenerator[ResultT]],
) -> Callable[Concatenate[LogicT, Parameters], Task[ResultT]]:
    """Decorate a generator method, so that calling it starts it in the background and returns its `Task`."""

    @wraps(method)
    def start_task(logic: LogicT, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Task[ResultT]:
        return logic.workspace.start_task(method(logic, *args, **kwargs))

    return start_task


class BaseLogic:
    """Access to the store and to the command-line programs.

    Args:
        workspace: Default: the one that Slicer's modules share.
    """

    def __init__(self, workspace: Workspace | None = None) -> None:
        self.workspace = workspace or get_default_workspace()

    @property
    def store(self) -> TrialStore:
        """The open trial store."""
        return self.workspace.store

    def open_store(self, folder: Path | str, remember: bool = False) -> None:
        """Open or create the trial store in `folder`. With `remember`, use it after Slicer restarts too."""
        self.workspace.open_store(folder, remember)

    @run_as_task
    def install(self, training: bool = False) -> TaskGenerator[None]:
        """Download the engine's packages without asking for confirmation; with `training`, PyTorch too."""
        yield from self.workspace.create_installation(training).install()

    @run_as_task
    def run(self, *arguments: object) -> TaskGenerator[str]:
        """Run a `cataractai` command. The result is what it printed."""
        output = yield from self._run_command("Running", "CataractAILib", *arguments)
        return output.stdout

    @run_as_task
    def train(self, *arguments: object, torch: bool = False) -> TaskGenerator[str]:
        """Run a `cataractai-train` command; pass `torch` for one that needs PyTorch. The result is what it printed."""
        output = yield from self._run_command("Training", "CataractAITraining", *arguments, needs_torch=torch)
        return output.stdout

    def _run_command(
        self,
        title: str,
        package: Literal["CataractAILib", "CataractAITraining"],
        *arguments: object,
        needs_torch: bool = False,
    ) -> TaskGenerator[CommandOutput]:
        interpreter = yield from self.workspace.create_installation(needs_torch).prepare_interpreter()
        return (yield from run_command(interpreter, title, package, *arguments))
