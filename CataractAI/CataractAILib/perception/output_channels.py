"""The channel layout of the heatmap network's output, shared by training and the engine."""

from typing import Any

import numpy as np

from CataractAILib.core.constants import TOOL_NAMES

STRIDE = 4  # input pixels per output cell

LENS = 0  # segmentation logits, including the parts that a tool occludes
LIMBUS = 1
TIP = 2  # logit of a peak at each tool's tip
TOOL = slice(3, 7)  # logits of the cell's four quarters, since a cannula is thinner than a cell
TO_TIP = slice(7, 9)  # offset from each tool cell to that tool's tip, which separates touching tools
GLINT = 9  # logit of a peak at the lamp's reflection in the cornea
NAME = slice(10, 10 + len(TOOL_NAMES))
CHANNEL_COUNT = NAME.stop

_OFFSET_UNIT = 16.0


def assemble_tool_logits(output: np.ndarray) -> np.ndarray:
    """Interleave the four `TOOL` channels into one map at half the input's resolution."""
    _, rows, columns = output.shape
    logits = np.empty((2 * rows, 2 * columns), output.dtype)
    logits[::2, ::2], logits[::2, 1::2], logits[1::2, ::2], logits[1::2, 1::2] = output[TOOL]
    return logits


def encode_offset(dx: Any, dy: Any) -> tuple[Any, Any]:
    """Compress offsets, as arrays or tensors, to the square root of their length, for precision near the tip."""
    scale = (_OFFSET_UNIT * (dx * dx + dy * dy + 1e-6) ** 0.5) ** -0.5
    return dx * scale, dy * scale


def decode_offset(x: Any, y: Any) -> tuple[Any, Any]:
    """Invert `encode_offset`."""
    scale = _OFFSET_UNIT * (x * x + y * y) ** 0.5
    return x * scale, y * scale


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Compute the logistic function without SciPy's `expit`, whose import would double the engine's start-up time."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
