"""The stored data of each setup: its name, its crop, the frames selected for labeling, and its fitted models."""

import hashlib
import operator
import shutil
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from CataractAILib.core.files import move_path, read_versioned_json, write_json
from CataractAILib.core.setup_name import validate_setup_name
from CataractAILib.domain.trial_directory import iter_directory_names
from CataractAILib.errors import InputError
from CataractAILib.inference.manifest import Role
from CataractAILib.inference.models import MANIFEST_FILE, Model, open_model
from CataractAILib.records import Crop
from CataractAILib.store.database import Database

LABELS_FILE = "labels.json"
LABELS_FORMAT = 1
CROP_FILE = "crop.json"
CROP_FORMAT = 1
_MIN_CROP_SIDE = 16


class SetupRepository:
    """Keeps setup names in the database, and the files of each setup in a directory under `root`."""

    def __init__(self, database: Database, root: Path) -> None:
        self._database = database
        self._root = root

    def names(self) -> list[str]:
        return [name for (name,) in self._database.execute("SELECT name FROM setups ORDER BY name COLLATE NOCASE")]

    def add(self, name: str) -> str:
        """Add setup `name` if it is new, and return its stored spelling. Names are case-insensitive."""
        name = " ".join(name.split())
        if not name:
            raise InputError("A setup needs a name.")
        validate_setup_name(name)
        name = next((existing for existing in self.names() if existing.casefold() == name.casefold()), name)
        self._database.execute("INSERT OR IGNORE INTO setups VALUES (?)", name)
        return name

    def get_directory(self, setup: str) -> Path:
        """Return the directory of `setup`, which may not exist. A digest keeps sanitized names distinct."""
        safe_name = next(iter_directory_names(setup))[:40]
        digest = hashlib.sha256(setup.encode()).hexdigest()[:6]
        return self._root / f"{safe_name}-{digest}"

    def get_crop(self, setup: str | None) -> Crop | None:
        """Return the crop that the user set for `setup`, or None if the microscope's image is to be detected."""
        if not setup or not (path := self.get_directory(setup) / CROP_FILE).exists():
            return None
        return validate_crop(read_versioned_json(path, CROP_FORMAT).get("crop"), path)

    def set_crop(self, setup: str, crop: Sequence[int] | None) -> None:
        """Store `crop` (x, y, width, height) for `setup`, which is added if it is new. None clears it."""
        validated_crop = None if crop is None else validate_crop(crop, setup)
        path = self.get_directory(self.add(setup)) / CROP_FILE
        if validated_crop is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, {"format": CROP_FORMAT, "crop": validated_crop})

    def find_frames_directory(self, setup: str) -> Path | None:
        """Return the latest directory of frames selected for labeling, if there is one."""
        return max((path.parent for path in self.get_directory(setup).glob(f"frames-*/{LABELS_FILE}")), default=None)

    def make_frames_path(self, setup: str) -> Path:
        """Return a timestamped path for a new directory of frames, without creating it."""
        return self.get_directory(setup) / f"frames-{datetime.now():%Y%m%d-%H%M%S-%f}"

    def find_models_directory(self, setup: str | None) -> Path | None:
        """Return the directory to pass as `--models`, or None if `setup` has no model of its own."""
        directory = self.get_directory(setup) / "models" if setup else None
        return directory if directory is not None and any(directory.glob(f"*/{MANIFEST_FILE}")) else None

    def find_model(self, setup: str, role: Role) -> Model | None:
        directory = self.get_directory(setup) / "models" / role
        return open_model(directory) if directory.is_dir() else None

    def install_model(self, setup: str, source: Path) -> Model:
        """Copy the model in `source` to `setup`. The model that it replaces is moved under `retired`."""
        role = open_model(source).manifest["role"]
        timestamped_name = f"{next(iter_directory_names(role))}-{datetime.now():%Y%m%d-%H%M%S-%f}"
        staged_path = shutil.copytree(source, self.get_directory(setup) / "retired" / f"{timestamped_name}-new")
        target = self.get_directory(setup) / "models" / next(iter_directory_names(role))
        target.parent.mkdir(exist_ok=True)
        if target.exists():
            move_path(target, staged_path.with_name(timestamped_name))
        return open_model(move_path(staged_path, target))

    def delete_trial_frames(self, trial: str) -> None:
        """Delete the frames that were copied from the video of `trial` for labeling, and their labels."""
        for path in self._root.glob(f"*/frames-*/{LABELS_FILE}"):
            labels = read_versioned_json(path, LABELS_FORMAT)
            trial_frames = [frame for frame in labels["frames"] if frame["video"] == trial.replace("-", "_")]
            for frame in trial_frames:
                (path.parent / "images" / Path(frame["image"]).name).unlink(missing_ok=True)
            if trial_frames:
                write_json(
                    path, labels | {"frames": [frame for frame in labels["frames"] if frame not in trial_frames]}
                )


def validate_crop(crop: Any, source: object) -> Crop:
    """Return `crop` as a tuple, or raise an `InputError` that names `source`. The frame's size is not known here."""
    try:
        x, y, width, height = map(operator.index, crop)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: the crop must be four integers (x, y, width, height), not {crop!r}") from error
    if min(x, y) < 0 or min(width, height) < _MIN_CROP_SIDE:
        raise InputError(
            f"{source}: the crop {x},{y},{width},{height} needs an x and y of at least 0, "
            f"and a width and height of at least {_MIN_CROP_SIDE} pixels"
        )
    return x, y, width, height
