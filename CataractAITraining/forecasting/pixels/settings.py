"""The settings that determine what a run learns. The defaults are the paper's, apart from the corrections noted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from CataractAILib.core.constants import HORIZONS_S
from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import CropMode, View
from CataractAILib.forecasting.windows import BASE_RATE_HZ

Protocol = Literal["sound", "paper"]
Temporal = Literal["lstm", "cnn", "transformer"]
Strategy = Literal["joint", "sequential", "sequential_blind"]
Alignment = Literal["coral", "mmd", "mse", "batch_norm"]  # batch_norm: target frames join the batch, with no loss
Pretext = Literal["frame_order", "reconstruction"]

EFFICIENTNET_B0 = "tf_efficientnet_b0.ns_jft_in1k"
X3D_M = "x3d_m"
SOURCE_VIEW = View()  # the preprocessing of labeled videos
PAPER_RUN_COUNT = 5  # the paper keeps the best of these runs


@dataclass(frozen=True)
class PixelSettings:
    """The settings of one run. The field names and their order are stored in manifests and hashed in fingerprints."""

    protocol: Protocol = "sound"

    encoder: str = EFFICIENTNET_B0  # a timm name, or x3d_m
    encoder_stage: int | None = None  # cut the encoder after this one of timm's feature stages
    temporal: Temporal = "lstm"
    width: int = 256
    image_size: int = 600

    # In frames at 30 Hz, whatever the video's own rate.
    length: int = 10
    stride: int = 3
    shift: int = 3  # between training snippets
    evaluation_shift: int = 3
    target_shift: int = 3  # between snippets of the target videos
    history: int = 0  # minimum frames before the first snippet's end, so that all lengths share their end times

    horizons: tuple[int, ...] = HORIZONS_S
    strategy: Strategy = "joint"

    epochs: int = 10  # for each stage
    patience: int = 2  # epochs without improvement before early stopping
    snippets_per_epoch: int | None = None  # None means all snippets
    batch_size: int = 32
    micro_batch: int | None = None  # snippets in memory at once; None derives it from their pixel count
    encoder_rate: float = 5e-5  # the encoder's learning rate
    head_rate: float = 5e-4  # the learning rate of all other parameters
    current_weight: float = 0.1  # λ1
    bfloat16: bool = True  # in the encoder, where the hardware has it
    augment: bool = False
    seed: int = 0

    alignment: Alignment | None = None
    alignment_weight: float = 1.0  # λ2
    pretext: Pretext | None = None
    target_crop: CropMode = "eye"

    def __post_init__(self) -> None:
        if not self.horizons or not set(self.horizons) <= set(HORIZONS_S):
            raise InputError(
                f"horizons are whole seconds from {HORIZONS_S[0]} to {HORIZONS_S[-1]}, got {list(self.horizons)}"
            )
        if self.pretext == "frame_order" and self.length < 2:
            raise InputError(f"the frame-order task needs snippets of at least two frames, got length {self.length}")

    @property
    def sample_stride(self) -> int:
        """The largest sampling stride of a labeled video that includes every frame of every snippet."""
        return math.gcd(self.stride, self.shift, self.evaluation_shift)

    @property
    def target_sample_stride(self) -> int:
        return math.gcd(self.stride, self.target_shift)

    @property
    def duration_s(self) -> float:
        return self.length * self.stride / BASE_RATE_HZ

    @property
    def stages(self) -> list[tuple[int, ...]]:
        """The horizons of each training stage. Joint training converges slowly unless the nearest horizon is first."""
        single_horizons = [(horizon,) for horizon in self.horizons]
        return list(dict.fromkeys([single_horizons[0], self.horizons] if self.strategy == "joint" else single_horizons))

    @property
    def uses_target(self) -> bool:
        return self.alignment is not None or self.pretext is not None

    def apply_protocol(self, protocol: Protocol) -> "PixelSettings":
        """Return these settings, with the paper's shifts, crop and batch size if `protocol` is "paper"."""
        if protocol == "sound":
            return self
        batch_size = 8 if self.uses_target else 32
        return replace(
            self,
            protocol=protocol,
            target_crop="central",
            batch_size=batch_size,
            shift=2,
            evaluation_shift=2,
            target_shift=1,
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "PixelSettings":
        """Build the settings from a manifest's `settings` object, ignoring unknown keys."""
        values = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        return replace(cls(**values), horizons=tuple(stored["horizons"]))


FULL = PixelSettings()
SMALL = PixelSettings(
    encoder="resnet18.a1_in1k",
    encoder_stage=2,
    width=128,
    image_size=48,
    length=3,
    stride=6,
    shift=6,
    evaluation_shift=30,
    target_shift=6,
    epochs=2,
    snippets_per_epoch=3072,
    batch_size=32,
    encoder_rate=3e-4,
    head_rate=1e-3,
)
PRESETS = {"full": FULL, "small": SMALL}
