"""Infers the video that a labeled frame came from.

An ambiguous name merges videos, because dividing one video between splits would leak training data.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

_UPLOAD_PREFIX = re.compile(r"([0-9a-f]{8})(?:-|__)(?=.)")  # Label Studio's, different for each file
_ROBOFLOW_SUFFIX = re.compile(r"_[a-z]+\.rf\.\w+$", re.IGNORECASE)
_COPY_SUFFIX = re.compile(r"( ?\(\d+\)|[ _-]+copy( \d+)?)+$", re.IGNORECASE)
_VIDEO_FILE_NAME = re.compile(r"(.+?)\.(?:mp4|m4v|mov|avi|mkv|mpe?g|wmv|mts)(?![a-z])", re.IGNORECASE)
_TIMESTAMP = re.compile(
    r"[\W_]*(\d{4}-\d\d-\d\d\D{1,4})?(?<!\d)(\d\d?[-.:h]\d\d[-.:m]\d\d|00_\d\d_\d\d)(s\d*|[._-]\d+)?$"
)
_FRAME_NUMBER = re.compile(r"[\W_]*((?<![a-z])(frame|image|img|t)[\W_]*)?\d+(\.\d+s)?\D*$", re.IGNORECASE)
_ANONYMOUS_NAME = re.compile(
    r"(vlcsnap|mpv-shot|snapshot|screen[ _-]?shot|bildschirmfoto|capture[ _]d|captura[ _]de).*"
    r"|(?=.*[a-f])([0-9a-f]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})",
    re.IGNORECASE,
)
_GENERIC_DIRECTORY = re.compile(
    r"images?|img|frames?|labels|ann|annotations|default|(obj_)?(train|val|valid|test)(_data)?"
    r"|(snap|screen)shots?|pictures|upload|\.\.",
    re.IGNORECASE,
)


def infer_videos(images: Sequence[Path], label_file: Path, roots: Sequence[Path]) -> list[str | None]:
    """Return each image's video: its name without the frame number, or else its directory.

    A player's snapshot or a hashed name says nothing about its video. It gives None, unless it is in a subdirectory
    of one of `roots`, the directories that the user named.
    """
    videos: list[str | None] = []
    for image, stem in zip(images, _strip_upload_prefixes([image.stem for image in images]), strict=True):
        stem = _COPY_SUFFIX.sub("", _ROBOFLOW_SUFFIX.sub("", stem))
        if _ANONYMOUS_NAME.fullmatch(stem):
            directory = image.parent.absolute()
            parts = next((directory.relative_to(root).parts for root in roots if directory.is_relative_to(root)), ())
            videos.append(_find_specific_name(parts[::-1]))
        else:
            directories = [directory.name for directory in (*image.parents, *label_file.absolute().parents)]
            videos.append(_strip_frame_number(stem) or _find_specific_name(directories) or "video")
    return videos


def _strip_upload_prefixes(stems: Sequence[str]) -> list[str]:
    """Keep prefixes that are all decimal, such as dates, or that frames share, such as a video's id."""
    matches = [_UPLOAD_PREFIX.match(stem) for stem in stems]
    counts = Counter(match[1] for match in matches if match)
    if all(map(str.isdecimal, counts)):
        return list(stems)
    return [
        stem[match.end() :] if match and counts[match[1]] == 1 and not _ANONYMOUS_NAME.fullmatch(stem) else stem
        for stem, match in zip(stems, matches, strict=True)
    ]


def _strip_frame_number(stem: str) -> str:
    """Return "" for a `stem` that has no frame number, which would otherwise be a video of one frame."""
    if video_file := _VIDEO_FILE_NAME.match(stem):
        return video_file[1]
    suffix_match = _TIMESTAMP.search(stem) or _FRAME_NUMBER.search(stem)
    return stem[: suffix_match.start()] if suffix_match else ""


def _find_specific_name(directories: Sequence[str]) -> str | None:
    return next((name for name in directories if name and not _GENERIC_DIRECTORY.fullmatch(name)), None)
