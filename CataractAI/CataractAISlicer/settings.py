"""The user's settings, which persist in `settings.json`."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Self

from CataractAILib.core.constants import DEFAULT_FALSE_ALERTS_PER_MINUTE, TARGET_DIAMETER_MM
from CataractAILib.core.files import read_versioned_json, write_json

SETTINGS_FORMAT = 1


@dataclass
class UserSettings:
    """The field names are the keys of `settings.json`, and the keywords of the logic's `configure`."""

    store: str = ""  # the trial store's directory; empty for the default
    setup: str = ""
    source: str = "plus"
    addresses: str = "127.0.0.1:18944, 127.0.0.1:18945"  # PLUS listens on IPv4 only; localhost may resolve to ::1
    camera: str = "0"
    hidden_layers: list[str] = field(default_factory=list)
    target_diameter_mm: float = TARGET_DIAMETER_MM
    sound: bool = False
    false_alerts_per_minute: float = DEFAULT_FALSE_ALERTS_PER_MINUTE
    show_3d: bool = False
    start_key: str = "F9"
    marker_key: str = "F8"

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the settings in `path`. A missing file or key gives the default; an unknown key is ignored."""
        stored = read_versioned_json(path, SETTINGS_FORMAT) if path.exists() else {}
        names = [setting.name for setting in fields(cls)]
        return cls(**{name: stored[name] for name in names if name in stored})

    def write(self, path: Path) -> None:
        write_json(path, {"format": SETTINGS_FORMAT} | asdict(self))
