"""The metadata that Slicer's module list and Help panel display."""

from typing import Any

import qt

from CataractAILib.core.resources import get_resource_path

_DISCLAIMER = "<p>For training and research. Not a medical device.</p>"
_ACKNOWLEDGMENT = (
    "Error forecasting follows Faure et al., and skill assessment Hisey et al. Scores are on the International "
    "Council of Ophthalmology's ICO-OSCAR:SICS rubric. Built on 3D Slicer, SlicerIGT, PLUS and OpenIGTLink; "
    "the trainee sessions take after Perk Tutor."
)


def set_module_metadata(module: Any, name: str, help_text: str) -> None:
    """Set the title, help text and icon of `module`, a `qSlicerScriptedLoadableModule`."""
    module.title = name
    module.categories = ["Training"]
    module.dependencies = []
    module.contributors = ["The CataractAI contributors"]
    module.helpText = f"<p>{help_text}</p>{_DISCLAIMER}"
    module.acknowledgementText = _ACKNOWLEDGMENT
    module.icon = qt.QIcon(str(get_resource_path("Icons", f"{name}.png")))
