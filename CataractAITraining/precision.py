"""Detection of hardware support for bfloat16, which about doubles the speed of training."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
