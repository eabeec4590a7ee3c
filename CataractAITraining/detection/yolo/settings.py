"""The settings of a YOLO training run, and the resolution of its initial weights."""

import hashlib
import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from CataractAILib.errors import InputError

COCO = "coco"
RANDOM = "random"
COCO_WEIGHTS_URL = "https://github.com/ultralytics/assets/releases/download/v8.3.0"
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class YoloSettings:
    """The parameters of a training run. The field names are stored keys."""

    weights: str = COCO  # or RANDOM, or a .pt file
    scale: str = "s"  # n, s, m, l or x; a weights file has its own
    size: int = 640  # the image's long side
    epochs: int = 100
    batch: int = 16
    seed: int = 0
    overrides: dict[str, Any] = field(default_factory=dict)  # ultralytics' own training arguments

    def resolve_initial_weights(self) -> str:
        """Return the path or architecture for ultralytics to load. Missing weights raise `InputError`."""
        if self.weights == RANDOM:
            return f"yolov8{self.scale}.yaml"
        path = _download_coco_weights(f"yolov8{self.scale}.pt") if self.weights == COCO else Path(self.weights)
        return str(validate_weights_path(path))

    def to_json(self) -> dict[str, object]:
        """Return the settings for the manifest. A weights file is identified by name and checksum, never by path."""
        settings = asdict(self)
        if self.weights != RANDOM:
            path = Path(self.resolve_initial_weights())
            settings["weights_sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
            if self.weights != COCO:
                settings |= {"weights": path.name, "scale": None}
        return settings


def validate_weights_path(path: Path) -> Path:
    """Return the absolute `path` of an existing .pt file. ultralytics would try to download a missing one."""
    if not path.is_file() or path.suffix != ".pt":
        raise InputError(f"{path}: no such .pt file")
    if "'" in str(path.absolute()):
        raise InputError(f"{path}: ultralytics cannot open a path with an apostrophe in it")
    return path.absolute()


def _download_coco_weights(name: str) -> Path:
    """Return the path of the COCO weights `name` in torch's cache, downloading them if absent."""
    from torch import hub

    path = Path(hub.get_dir(), "checkpoints", name)
    url = f"{COCO_WEIGHTS_URL}/{name}"
    if not path.is_file():
        _LOG.warning("Downloading the COCO weights, once, from %s", url)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise InputError(
                f"{url}: cannot be downloaded ({error}); fetch it elsewhere and give --weights FILE, "
                f"or ask for --weights {RANDOM}"
            ) from error
    return path
