"""The self-test's report. Users publish it, so it has only constants, versions and identifiers from source code."""

import platform
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import slicer
import vtk

from CataractAILib import __version__
from CataractAISlicer import application

_PACKAGE_PREFIXES = ("CataractAILib.", "CataractAISlicer.")


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check. `detail` is the reason for a skip, or the result of `format_failure`."""

    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


def format_failure(error: Exception) -> str:
    """Return the type of `error`, and the module and line number of its innermost frame in this extension.

    The message is omitted: it can contain a path, or the name of a user, host or node, in any format.
    """
    locations = [
        f" in {module_name}, line {line_number}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if (module_name := frame.f_globals.get("__name__", "")).startswith(_PACKAGE_PREFIXES)
    ]
    return type(error).__name__ + (locations[-1] if locations else "")


def format_report(module_name: str, result_by_title: Mapping[str, CheckResult]) -> str:
    """Return the versions, then one line for each check."""
    has_slicer_igt = application.create_pivot_calibration_logic() is not None
    lines = [
        f"Self-test of the {module_name} module",
        f"CataractAI {__version__}, Slicer {slicer.app.applicationVersion}, {platform.system()} {platform.machine()}",
        f"Python {platform.python_version()}, NumPy {np.__version__}, VTK {vtk.vtkVersion.GetVTKVersion()}",
        f"SlicerIGT: {'installed' if has_slicer_igt else 'not installed'}",
    ]
    for title, result in result_by_title.items():
        detail = f" ({result.detail})" if result.detail else ""
        lines.append(f"{result.status:<8}{title}{detail}")
    return "\n".join(lines)
