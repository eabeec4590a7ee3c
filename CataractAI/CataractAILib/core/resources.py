"""Locates the bundled resources and the user's data directory."""

import os
from pathlib import Path


def get_home_directory() -> Path:
    """Return `$CATARACTAI_HOME`, or `~/.cataractai` if it is unset."""
    return Path(os.environ.get("CATARACTAI_HOME") or Path.home() / ".cataractai")


def get_resource_path(*parts: str) -> Path:
    """Return a path under `Resources/`, which is inside the installed package or at the root of a checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    installed_directory = package_directory / "Resources"
    if installed_directory.is_dir():
        return installed_directory.joinpath(*parts)
    return package_directory.parents[1].joinpath("Resources", *parts)
