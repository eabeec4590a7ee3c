"""The spatial encoder: any timm network with its input normalization, which takes uint8 frames."""

from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import nn

from CataractAILib.errors import InputError
from CataractAITraining.forecasting.pixels.settings import X3D_M, PixelSettings
from CataractAITraining.precision import has_bfloat16

# Sources of an encoder's initial weights. Any other value is a safetensors file, or a directory of them.
CACHED = "cached"
DOWNLOAD = "download"
RANDOM = "random"


class Normalize(nn.Module):
    """Converts (frames, size, size, 3) uint8 to normalized (frames, 3, size, size), channels-last in memory."""

    def __init__(self, mean: tuple[float, ...], deviation: tuple[float, ...]) -> None:
        super().__init__()
        self.scale = nn.Buffer(1 / (255 * torch.tensor(deviation)), persistent=False)
        self.offset = nn.Buffer(-torch.tensor(mean) / torch.tensor(deviation), persistent=False)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return (frames.float() * self.scale + self.offset).permute(0, 3, 1, 2)


class SpatialEncoder(nn.Module):
    """Encodes (frames, size, size, 3) uint8 images as (frames, feature_count) features."""

    def __init__(self, settings: PixelSettings) -> None:
        super().__init__()
        self.network = _create_backbone(settings)
        self._bfloat16 = settings.bfloat16
        self.normalise = Normalize(self.network.pretrained_cfg["mean"], self.network.pretrained_cfg["std"])
        with torch.no_grad():
            try:
                blank = torch.zeros(1, settings.image_size, settings.image_size, 3, dtype=torch.uint8)
                self.feature_count: int = self.eval()(blank).shape[1]
            except RuntimeError as error:
                raise InputError(f"{settings.encoder} cannot read images of {settings.image_size} pixels") from error

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        with autocast_bfloat16(frames, self._bfloat16, self.training):
            features = self.network(self.normalise(frames))
        return features[0].float().mean(dim=(2, 3)) if isinstance(features, list) else features.float()

    def load_pretrained(self, path: Path) -> None:
        try:
            weights = load_file(path)
            if isinstance(
                self.network, timm.models.VisionTransformer
            ):  # resamples the position embeddings to `image_size`
                weights = checkpoint_filter_fn({name: value.float() for name, value in weights.items()}, self.network)
            missing_keys = self.network.load_state_dict(weights, strict=False).missing_keys
        except (SafetensorError, RuntimeError) as error:
            raise InputError(f"{path}: not safetensors weights for this encoder") from error
        if missing_keys:
            raise InputError(f"{path}: not weights for this encoder (it has no {missing_keys[0]})")


def autocast_bfloat16(frames: torch.Tensor, enabled: bool, training: bool) -> torch.autocast:
    """Return a bfloat16 autocast context. It is disabled for CPU inference, to match the engine's precision."""
    is_active = enabled and (training or frames.is_cuda) and has_bfloat16(frames.device)
    return torch.autocast(frames.device.type, torch.bfloat16, is_active)


def find_weights(encoder: str, source: str) -> Path | None:
    """Return the path of the encoder's initial weights, or None for random ones, which X3D-M always starts from.

    Only the source `download` uses the network.
    """
    if source == RANDOM or encoder == X3D_M:
        return None
    _validate_encoder_name(encoder)
    if source not in (CACHED, DOWNLOAD):
        path = Path(source) / f"{encoder}.safetensors" if Path(source).is_dir() else Path(source)
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        return path
    repository = timm.get_pretrained_cfg(encoder).hf_hub_id
    try:
        if repository:
            return Path(hf_hub_download(repository, "model.safetensors", local_files_only=source == CACHED))
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        cause = "are not on this computer; pass --weights download," if source == CACHED else "cannot be fetched; pass"
        raise InputError(f"the weights of {encoder} {cause} --weights FILE or --weights random") from error
    raise InputError(f"{encoder} has no published weights; pass --weights FILE or --weights random")


def _validate_encoder_name(encoder: str) -> None:
    try:
        is_known = timm.is_model(encoder) and timm.get_pretrained_cfg(encoder) is not None
    except RuntimeError:
        is_known = False
    if not is_known:
        raise InputError(f"{encoder} is not {X3D_M} or the name of a timm model")


def _create_backbone(settings: PixelSettings) -> Any:
    _validate_encoder_name(settings.encoder)
    options: dict[str, object] = {"num_classes": 0}
    if settings.encoder_stage is not None:
        options = {"features_only": True, "out_indices": [settings.encoder_stage]}
    if timm.get_pretrained_cfg(settings.encoder).fixed_input_size:
        options["img_size"] = settings.image_size
    return timm.create_model(settings.encoder, **options)
