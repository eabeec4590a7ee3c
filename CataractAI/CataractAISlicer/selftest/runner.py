"""Runs a module's checks, each in a temporary workspace, and prints the report."""

import logging
import tempfile
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from CataractAILib.ipc.client import EngineClient
from CataractAISlicer.logic.base import BaseLogic
from CataractAISlicer.selftest.report import CheckResult, format_failure, format_report
from CataractAISlicer.selftest.scene_checks import check_parentless_widget
from CataractAISlicer.selftest.support import Check, MissingPrerequisiteError, open_temporary_workspace


class SelfTest(ScriptedLoadableModuleTest):
    """The base class of each module's test."""

    def run_checks(self, widget_type: type, check_by_title: Mapping[str, Check]) -> None:
        """Check `widget_type`, run every check in `check_by_title`, and print the report in the Python console.

        Raises:
            InputError: A trial is being recorded or saved.
            AssertionError: A check failed. The message is the report.
        """
        user_workspace = BaseLogic().workspace
        user_workspace.ensure_no_active_session()
        widget_check: Check = partial(check_parentless_widget, widget_type)
        checks = {"Widget with no parent": widget_check, **check_by_title}
        with (
            tempfile.TemporaryDirectory(prefix="cataractai-", ignore_cleanup_errors=True) as temporary_directory,
            # A separate process, so that closing it interrupts none of the user's tasks.
            closing(EngineClient(user_workspace.engine.installation)) as engine,
        ):
            result_by_title = {
                title: _run_check(check, Path(temporary_directory, str(index)), engine)
                for index, (title, check) in enumerate(checks.items())
            }
        report = format_report(widget_type.__name__.removesuffix("Widget"), result_by_title)
        print(report)  # noqa: T201
        if any(result.status == "failed" for result in result_by_title.values()):
            raise AssertionError(report)
        self.delayDisplay("No check failed. The report is in the Python console.")


def _run_check(check: Check, home_directory: Path, engine: EngineClient) -> CheckResult:
    try:
        with open_temporary_workspace(home_directory, engine) as workspace:
            check(workspace)
    except MissingPrerequisiteError as error:
        return CheckResult("skipped", str(error))
    except Exception as error:
        logging.getLogger("CataractAI").exception("A self-test check failed")
        return CheckResult("failed", format_failure(error))
    return CheckResult("passed")
