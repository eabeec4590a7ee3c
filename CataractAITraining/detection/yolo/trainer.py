"""An ultralytics trainer that reads `LabeledFrame` objects and writes its checkpoints atomically."""

import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch

from CataractAILib.core.files import write_atomically
from CataractAILib.core.progress import ProgressCallback
from CataractAITraining.datasets.labels import LabeledFrame
from CataractAITraining.detection.yolo.offline import DetectionTrainer, YOLODataset
from CataractAITraining.precision import has_bfloat16

RESUME_CHECKPOINT = "resume.pt"
BEST_CHECKPOINT = "best.pt"


class FrameDataset(YOLODataset):
    """Reads images from their original paths, without copying them or writing caches beside them."""

    def get_img_files(self, frames: Sequence[LabeledFrame]) -> list[str]:
        return [str(frame.image) for frame in frames]

    def get_labels(self) -> list[dict[str, Any]]:
        names = list(self.data["names"].values())
        return [_to_ultralytics_label(frame, names) for frame in self.img_path]


class FrameTrainer(DetectionTrainer):
    """Maintains `BEST_CHECKPOINT` in `directory`, and `RESUME_CHECKPOINT` while epochs remain.

    `progress` is called after each batch. `log` receives a line that starts with `title` after each epoch's checkpoint
    is saved.
    """

    def __init__(
        self,
        arguments: dict[str, Any],
        data: dict[str, Any],
        directory: Path,
        *,
        title: str,
        progress: ProgressCallback | None,
        log: Callable[[str], None] | None,
    ) -> None:
        self._data = data
        self._directory = directory
        self._title = title
        self._progress = progress
        self._log = log
        self._epoch_batch_count = 0
        super().__init__(overrides=arguments | {"save_dir": str(directory / "ultralytics")})

    def get_dataset(self) -> dict[str, Any]:
        return self._data

    def build_dataset(self, frames: Sequence[LabeledFrame], mode: str, batch: int) -> FrameDataset:
        is_training = mode == "train"
        return FrameDataset(
            img_path=frames,
            data=self.data,
            hyp=self.args,
            imgsz=self.args.imgsz,
            cache=self.args.cache,
            batch_size=batch,
            augment=is_training,
            rect=self.args.rect or not is_training,
            pad=0.0,
        )

    def train(self) -> None:
        with redirect_stdout(sys.stderr):
            super().train()

    def run_callbacks(self, event: str) -> None:
        """Handle `event` in place of ultralytics' callbacks, some of which upload training data."""
        if event == "on_train_start" and self.device.type == "cpu":
            _optimize_for_cpu(self.model)
        elif event == "on_train_epoch_start":
            self._epoch_batch_count = 0
        elif event == "on_train_batch_end" and self._progress is not None:
            self._epoch_batch_count += 1
            completed_epochs = self.epoch + self._epoch_batch_count / len(self.train_loader)
            self._progress(completed_epochs / self.epochs, f"Training on {self.device}")
        elif event == "on_model_save":
            self._save_checkpoints()
            if self._log is not None:
                self._log(self._format_epoch_summary())

    def _format_epoch_summary(self) -> str:
        summary = f"{self._title}: epoch {self.epoch + 1}/{self.epochs} on {self.device}"
        if self.args.val or self.stop:
            summary += f", validation mAP50 {self.metrics['metrics/mAP50(B)']:.1%}"
        return summary

    def final_eval(self) -> None:
        """Skip ultralytics' final validation, because the exported model is evaluated instead."""

    def _save_checkpoints(self) -> None:
        # ultralytics overwrites its checkpoints in place, so a killed process can leave a truncated file.
        if not self.stop:
            self._copy_last_checkpoint(RESUME_CHECKPOINT)
        if self.best_fitness == self.fitness or not (self._directory / BEST_CHECKPOINT).exists():
            self._copy_last_checkpoint(BEST_CHECKPOINT)
        if self.stop:
            (self._directory / RESUME_CHECKPOINT).unlink(missing_ok=True)

    def _copy_last_checkpoint(self, name: str) -> None:
        with write_atomically(self._directory / name) as temporary_path:
            shutil.copyfile(self.last, temporary_path)


def _optimize_for_cpu(network: Any) -> None:
    """Enable channels-last and bfloat16, which ultralytics uses only on GPUs. The loss and the EMA stay float32."""
    network.to(memory_format=torch.channels_last)
    predict = torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(torch.device("cpu")))(network.predict)

    def predict_as_float32(*arguments: Any, **options: Any) -> dict[str, Any]:
        output = predict(*arguments, **options)
        features = [level.float() for level in output["feats"]]
        return {"boxes": output["boxes"].float(), "scores": output["scores"].float(), "feats": features}

    network.predict = predict_as_float32


def _to_ultralytics_label(frame: LabeledFrame, names: list[str]) -> dict[str, Any]:
    boxes = np.array([item.box for item in frame.objects], np.float32)
    corners = boxes.reshape(-1, 2, 2) / np.array(frame.size, np.float32)
    return {
        "im_file": str(frame.image),
        "shape": frame.size[::-1],
        "cls": np.array([names.index(item.name) for item in frame.objects], np.float32).reshape(-1, 1),
        "bboxes": np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]]),
        "segments": [],
        "keypoints": None,
        "normalized": True,
        "bbox_format": "xywh",
    }
