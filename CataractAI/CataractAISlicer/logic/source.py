"""The video source of a live trial."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from CataractAILib.core.resources import get_resource_path
from CataractAILib.errors import InputError
from CataractAISlicer.scene.recordings import read_volume_frame


@dataclass(frozen=True)
class Source:
    """A video source. Create one with a class method."""

    kind: Literal["plus", "camera", "file", "volume"]
    value: Any  # by kind: a list of addresses, a device name, a path, or a volume node

    @classmethod
    def plus(cls, addresses: str) -> Self:
        """Use one or more OpenIGTLink servers, such as `127.0.0.1:18944, 127.0.0.1:18945`."""
        if not (address_list := re.findall(r"[^\s,;]+", addresses)):
            raise InputError("Give the address of the PLUS server, such as 127.0.0.1:18944.")
        return cls("plus", address_list)

    @classmethod
    def camera(cls, device: int | str = 0) -> Self:
        """Use a camera or a frame grabber."""
        return cls("camera", str(device))

    @classmethod
    def file(cls, path: Path | str) -> Self:
        """Play a video or a trial directory in real time."""
        if not str(path):
            raise InputError("Choose a video file.")
        if not Path(path).exists():
            raise InputError(f"{path}: no such file")
        return cls("file", Path(path).absolute())

    @classmethod
    def volume(cls, node: Any) -> Self:
        """Use a volume node that another module updates, such as OpenIGTLinkIF or Sequences."""
        if node is None:
            raise InputError("Choose a volume that is showing video.")
        read_volume_frame(node)  # raises `InputError` if the volume is not a video frame
        return cls("volume", node)

    @classmethod
    def demo(cls) -> Self:
        """Play the bundled simulated trial."""
        return cls.file(get_resource_path("Sample"))

    def __str__(self) -> str:
        match self.kind:
            case "plus":
                return f"PLUS at {' and '.join(self.value)}"
            case "camera":
                return f"camera {self.value}"
            case "file":
                return "the file"
            case "volume":
                return f"the volume {self.value.GetName()}"
