"""A training image with its masks, and its encoding as compact arrays."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from CataractAILib.core.constants import TOOL_NAMES
from CataractAILib.perception import output_channels as maps

TRAINING_SIZE = (320, 224)
MAX_TOOL_COUNT = 3
_MIN_TOOL_PIXELS = 20
_ABSENT_POINT = np.array([-1e3, -1e3])


@dataclass
class ToolMask:
    name: str
    mask: np.ndarray  # uint8 coverage
    tip: np.ndarray


@dataclass
class DetectionExample:
    rgb: np.ndarray
    lens: np.ndarray  # uint8 coverage
    limbus: np.ndarray | None  # None where it was not labeled
    tools: list[ToolMask] = field(default_factory=list)
    glint: np.ndarray | None = None  # the reflection of a coaxial lamp; None for real images

    @classmethod
    def create_negative(cls, rgb: np.ndarray) -> "DetectionExample":
        return cls(rgb, np.zeros(rgb.shape[:2], np.uint8), np.zeros(rgb.shape[:2], np.uint8))

    def list_masks(self) -> list[np.ndarray]:
        return [self.lens, *([] if self.limbus is None else [self.limbus]), *(tool.mask for tool in self.tools)]

    def erase_region(self, region: np.ndarray, level: int) -> None:
        """Set the pixels in the boolean `region` to the gray `level`, and remove them from every mask."""
        self.rgb[region] = level
        for mask in self.list_masks():
            mask[region] = 0

    def warp_affine(self, transform: np.ndarray, size: tuple[int, int]) -> "DetectionExample":
        """Return a copy of `size`, warped by the (2, 3) `transform` in pixel-corner coordinates."""
        centered = transform + np.column_stack([np.zeros((2, 2)), transform[:, :2].sum(axis=1) / 2 - 0.5])

        def warp(image: np.ndarray) -> np.ndarray:
            return np.asarray(cv2.warpAffine(image, centered, size))

        tools = [ToolMask(tool.name, warp(tool.mask), transform @ (*tool.tip, 1)) for tool in self.tools]
        limbus = None if self.limbus is None else warp(self.limbus)
        glint = None if self.glint is None else transform @ (*self.glint, 1)
        return DetectionExample(warp(self.rgb), warp(self.lens), limbus, tools, glint)

    def encode(self) -> dict[str, np.ndarray]:
        """Return the fixed-shape arrays from which the losses are computed."""
        height, width = self.lens.shape
        grid_size = (width // maps.STRIDE, height // maps.STRIDE)
        half_size = (width // 2, height // 2)
        cover = np.zeros(half_size[::-1], np.uint8)
        owner = np.full(grid_size[::-1], -1, np.int8)
        tips = np.full((MAX_TOOL_COUNT, 2), _ABSENT_POINT, np.float32)
        names = np.zeros(MAX_TOOL_COUNT, np.int64)
        visible = [tool for tool in self.tools if cv2.countNonZero(tool.mask) >= _MIN_TOOL_PIXELS][:MAX_TOOL_COUNT]
        for index, tool in enumerate(visible):
            cover = np.maximum(cover, cv2.resize(tool.mask, half_size, interpolation=cv2.INTER_AREA))
            owner[cv2.resize(tool.mask, grid_size, interpolation=cv2.INTER_AREA) > 16] = index
            tips[index] = _find_visible_tip(tool)
            names[index] = TOOL_NAMES.index(tool.name)
        eye = (self.lens, self.lens if self.limbus is None else self.limbus)
        return {
            "rgb": self.rgb,
            "eye": np.stack([cv2.resize(mask, grid_size, interpolation=cv2.INTER_AREA) for mask in eye]),
            "cover": cover,
            "owner": owner,
            "tips": tips,
            "names": names,
            "glint": np.array([_ABSENT_POINT if self.glint is None else self.glint], np.float32),
            "has_glint": np.array(self.glint is not None),
            "has_limbus": np.array(self.limbus is not None),
        }


def _find_visible_tip(tool: ToolMask) -> np.ndarray:
    """Return the tip or, if it is outside the image, the tool's nearest visible point."""
    height, width = tool.mask.shape
    if 0 <= tool.tip[0] < width and 0 <= tool.tip[1] < height:
        return tool.tip
    points = cv2.findNonZero(tool.mask).reshape(-1, 2) + 0.5
    return np.asarray(points[np.linalg.norm(points - tool.tip, axis=1).argmin()])
