"""Loading of cached images as model input, with memory use that is independent of the dataset's size."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np
import torch

from CataractAILib.core.jobs import get_cpu_count
from CataractAILib.forecasting.pixel_view import View, compute_cumulative_histogram, normalize_appearance, resize_square
from CataractAITraining.forecasting.pixels.data.cache import Clip

REFERENCE_IMAGE_COUNT = 10
_RESIDENT_CPU_BYTES = 2**30
_RESIDENT_GPU_FRACTION = 0.1
_MIN_PIXELS_FOR_THREADS = 200**2


class FrameLoader:
    """Loads the samples of several clips, which are indexed consecutively across the clips.

    A set that fits in `max_resident_bytes` is decoded once and cached on the device, for later runs of a study too.
    """

    _resident: ClassVar[dict[object, torch.Tensor]] = {}

    def __init__(self, clips: Sequence[Clip], view: View, size: int, device: torch.device) -> None:
        self.clips = clips
        self.device = device
        self.size = size
        self._view = view
        self.starts = np.cumsum([0, *(len(clip.times) for clip in clips)])
        self._key = (tuple(clip.images_path for clip in clips), view, size, device)
        self.max_resident_bytes = _RESIDENT_CPU_BYTES
        if device.type == "cuda":
            self.max_resident_bytes = int(
                torch.cuda.get_device_properties(device).total_memory * _RESIDENT_GPU_FRACTION
            )
        self._resident_images: torch.Tensor | None = None

    def load_images(self, sample_indices: np.ndarray) -> torch.Tensor:
        """Return uint8 images of shape (*sample_indices.shape, size, size, 3)."""
        if self._byte_count <= self.max_resident_bytes // 2:
            if self._resident_images is None:
                self._resident_images = self._load_resident()
            return self._resident_images[torch.from_numpy(sample_indices).to(self.device)]
        return self._decode_images(sample_indices.ravel()).unflatten(0, sample_indices.shape)

    @property
    def _byte_count(self) -> int:
        return int(self.starts[-1]) * self.size**2 * 3

    def _load_resident(self) -> torch.Tensor:
        images = self._resident.pop(self._key, None)
        if images is None:
            while (
                sum(tensor.numel() for tensor in self._resident.values()) + self._byte_count > self.max_resident_bytes
            ):
                del self._resident[next(iter(self._resident))]
            images = self._decode_images(np.arange(self.starts[-1]))
        self._resident[self._key] = images
        return images

    def _decode_images(self, sample_indices: np.ndarray) -> torch.Tensor:
        images = np.empty((len(sample_indices), self.size, self.size, 3), np.uint8)
        clip_indices = np.searchsorted(self.starts, sample_indices, side="right") - 1

        def decode_image(index: int) -> None:
            square = self.clips[clip_indices[index]].read_image(
                sample_indices[index] - self.starts[clip_indices[index]]
            )
            images[index] = normalize_appearance(resize_square(square, self.size), self._view)

        with ThreadPoolExecutor(min(8, get_cpu_count())) as executor:
            list(
                (executor.map if self.size**2 >= _MIN_PIXELS_FOR_THREADS else map)(
                    decode_image, range(len(sample_indices))
                )
            )
        return torch.from_numpy(images).to(self.device)


def compute_reference_histogram(clips: Sequence[Clip]) -> tuple[tuple[float, ...], ...]:
    """Return the cumulative histogram of the middle frames of clips spread evenly over the collection."""
    reference_clips = [clips[round(index)] for index in np.linspace(0, len(clips) - 1, REFERENCE_IMAGE_COUNT)]
    return tuple(
        map(
            tuple,
            compute_cumulative_histogram(clip.read_image(len(clip.times) // 2) for clip in reference_clips).tolist(),
        )
    )
