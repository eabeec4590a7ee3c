"""Reads labels of any supported format into validated frames with canonical class names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from CataractAILib.errors import InputError
from CataractAITraining.datasets.class_names import IGNORE, map_classes, normalize_class_name
from CataractAITraining.datasets.discovery import discover_labels
from CataractAITraining.datasets.image_resolver import ImageResolver, read_image_size
from CataractAITraining.datasets.labels import LENS, LabeledFrame, LabeledObject, merge_tool_outlines
from CataractAITraining.datasets.source_videos import infer_videos
from CataractAITraining.datasets.validation import clip_to_frame, fit_to_image

_MAX_PROBLEMS_IN_MESSAGE = 3


@dataclass
class LabelSet:
    """The frames that were read, with the problems and the class counts."""

    frames: list[LabeledFrame] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each names a file and a row
    classes: Counter[tuple[str, str]] = field(default_factory=Counter)  # object count by (source, canonical) name
    unlabeled_count: int = 0  # frames that are listed with no objects

    def require_frames(self) -> list[LabeledFrame]:
        """Return the frames, or raise `InputError` if any problem was found."""
        if not self.problems:
            return self.frames
        unlisted_count = len(self.problems) - _MAX_PROBLEMS_IN_MESSAGE
        trailer = (
            [f"and {unlisted_count} more, which `cataractai-train detector check` lists"] if unlisted_count > 0 else []
        )
        raise InputError("; ".join(self.problems[:_MAX_PROBLEMS_IN_MESSAGE] + trailer))

    def list_notices(self) -> list[str]:
        """Return a sentence for each assumption that was made about the labels."""
        notices = []
        if any(
            normalize_class_name(source_name) == "iris" and canonical_name == LENS
            for source_name, canonical_name in self.classes
        ):
            notices.append("The iris is the only part of the eye labeled, so its box is used for the lens.")
        if ignored := sorted({source_name for source_name, canonical_name in self.classes if canonical_name == IGNORE}):
            notices.append(f"Not used, being neither a tool nor the lens or limbus: {', '.join(ignored)}.")
        if self.unlabeled_count:
            notices.append(
                f"Frames with nothing marked are taken as not labeled, and left out: {self.unlabeled_count}."
            )
        return notices


def read_labels(source: Path, images: Path | None = None, *, require_images: bool = True) -> list[LabeledFrame]:
    """Return the frames of one source, or raise `InputError` if it has a problem."""
    return read_label_set([source], images, require_images=require_images).require_frames()


def read_label_set(
    sources: Sequence[Path],
    images: Path | None = None,
    classes: Mapping[str, str] | None = None,
    *,
    require_images: bool = True,
    encoding: str | None = None,
) -> LabelSet:
    """Read all `sources`, collecting problems instead of raising them, so that the user can fix them together."""
    labels = LabelSet()
    for source in sources:
        previous_problem_count = len(labels.problems)
        groups = discover_labels(source, labels.problems, encoding)
        if not any(frame.objects for group in groups.values() for frame in group):
            labels.problems[previous_problem_count:] = labels.problems[previous_problem_count:] or [
                f"{source}: no labels here (YOLO with its class list, COCO, CVAT, Supervisely, a Perk Lab table, "
                "or picked frames once they are checked)"
            ]
        roots = [root.absolute() for root in (images, source if source.is_dir() else source.parent) if root]
        for path, frames in groups.items():
            valid_frames = _validate_group(
                labels, frames, ImageResolver(path, images), classes or {}, require_images=require_images
            )
            videos = infer_videos([frame.image for frame in valid_frames], path, roots)
            valid_frames = [
                replace(frame, video=frame.video or video) for frame, video in zip(valid_frames, videos, strict=True)
            ]
            if require_images and (frames_without_video := [frame for frame in valid_frames if frame.video is None]):
                first = frames_without_video[0]
                labels.problems.append(
                    f"{first.origin}: the name {first.image.name} does not identify its source video "
                    f"({len(frames_without_video)} such frames), so held-out frames could come from a training video; "
                    "name frames VIDEO_NUMBER, or put each video's frames in a subdirectory named after it"
                )
            labels.frames += valid_frames
    _report_duplicates(labels)
    return labels


def _validate_group(
    labels: LabelSet,
    frames: Sequence[LabeledFrame],
    resolver: ImageResolver,
    classes: Mapping[str, str],
    *,
    require_images: bool,
) -> list[LabeledFrame]:
    """Return the usable `frames` with canonical class names, and record the problems and counts in `labels`."""
    valid_frames = []
    origin_by_class = {item.name: item.origin for frame in reversed(frames) for item in frame.objects}
    names = map_classes(origin_by_class, classes)
    labels.problems += [
        f"{origin}: unknown class {name!r} (say what it is in a --classes table)"
        for name, origin in origin_by_class.items()
        if name not in names
    ]
    for frame in frames:
        # Sparse labeling leaves most frames empty. Only the panel's format, which states the video, confirms them.
        if not frame.objects and frame.video is None:
            labels.unlabeled_count += 1
            continue
        labels.classes.update((item.name, names[item.name]) for item in frame.objects if item.name in names)
        try:
            resolved_frame = _attach_image(frame, resolver, require_images=require_images)
        except InputError as error:
            labels.problems.append(str(error))
            continue
        objects = _map_objects(resolved_frame, names, labels.problems)
        valid_frames.append(replace(resolved_frame, objects=objects))
    return valid_frames


def _attach_image(frame: LabeledFrame, resolver: ImageResolver, *, require_images: bool) -> LabeledFrame:
    image_path, exists = resolver.resolve_path(frame.image)
    if not exists:
        if require_images:
            raise InputError(f"{frame.origin}: the image {image_path.name} is missing (--images names its directory)")
        return frame
    try:
        return fit_to_image(replace(frame, image=image_path), read_image_size(image_path))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{frame.origin}: {image_path} is damaged, or not an image") from error


def _map_objects(frame: LabeledFrame, names: Mapping[str, str], problems: list[str]) -> tuple[LabeledObject, ...]:
    renamed = [replace(item, name=names.get(item.name, IGNORE)) for item in frame.objects]
    objects = []
    for item in merge_tool_outlines([item for item in renamed if item.name != IGNORE]):
        try:
            objects.append(clip_to_frame(item, frame.size))
        except InputError as error:
            problems.append(str(error))
    return tuple(objects)


def _report_duplicates(labels: LabelSet) -> None:
    first_labels: dict[tuple[str | None, Path], LabeledFrame] = {}
    for frame in labels.frames:
        first = first_labels.setdefault((frame.video, frame.image), frame)
        if first is not frame:
            labels.problems.append(f"{frame.origin}: {frame.image.name} is already labeled by {first.origin}")
