"""Expands inputs (videos, directories and trials tables) into trial rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from CataractAILib.core.tables import TABLE_SUFFIXES
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import is_sequence_file
from CataractAILib.formats.trials_table import TrialRow, derive_trial_name, read_trials
from CataractAILib.formats.video.image_sequence import list_images, sort_naturally
from CataractAILib.formats.video.reader import is_video_file

_TRIALS_TABLE = "trials.csv"
# Written by CataractAI or by the operating system, so never reported as skipped.
_AUXILIARY_FILES = re.compile(
    r"(trial|figures|calibrations|recording|live)\.json|frames\.jsonl|report\.html|overlay\.mp4|poses\.igs\.mha"
    r"|(errors|marked|metrics(-earlier(-\d+)?)?)\.csv|thumbs\.db|desktop\.ini|~\$.*",
    re.IGNORECASE,
)
_MAX_LISTED_NAMES = 20


@dataclass
class InputScanner:
    """Finds the trials in inputs, and collects warnings about the files that it skips."""

    encoding: str | None = None  # of CSV tables
    notes: list[str] = field(default_factory=list)  # on skipped files
    listed_rows: set[TrialRow] = field(default_factory=set)  # those that a table or the caller named

    def find_trials(self, source: Path | str | TrialRow) -> list[TrialRow]:
        """Return the rows of one input.

        A directory yields its `trials.csv`, or else every video and directory of images below it.
        """
        if isinstance(source, TrialRow):
            self.listed_rows.add(source)
            return [source]
        path = Path(source)
        if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir():
            return self.read_table(path)
        if not path.is_dir():
            return [TrialRow(derive_trial_name(path), video=path)]
        if not _is_analysis_output(path) and (rows := self._scan_directory(path)):
            return rows
        raise InputError(f"{path}: holds no videos, pictures or {_TRIALS_TABLE}")

    def read_table(self, path: Path) -> list[TrialRow]:
        rows = read_trials(path, encoding=self.encoding)
        self.listed_rows.update(rows)
        return rows

    def _scan_directory(self, directory: Path) -> list[TrialRow]:
        if (directory / _TRIALS_TABLE).is_file():
            rows = self.read_table(directory / _TRIALS_TABLE)
            listed_videos = {row.video.resolve() for row in rows if row.video}
            unlisted_videos = [
                video for video in _find_videos_recursively(directory) if video.resolve() not in listed_videos
            ]
            self._report_skipped(directory, unlisted_videos, f"not listed in {_TRIALS_TABLE}")
            return rows
        entries = sort_naturally(directory.iterdir())
        videos = _select_videos(entries)
        used_paths = {*videos, *map(_get_sidecar_pose_path, videos)}
        if not videos and (images := list_images(directory)):
            videos = [directory]
            used_paths = set(images)
        files = [path for path in entries if not path.is_dir() and not _AUXILIARY_FILES.fullmatch(path.name)]
        self._report_skipped(directory, [path for path in files if path not in used_paths], "not a known video format")
        subdirectories = [path for path in entries if path.is_dir()]
        self._report_skipped(directory, list(filter(Path.is_symlink, subdirectories)), "a link to a directory")
        nested = [row for path in subdirectories if _is_scannable(path) for row in self._scan_directory(path)]
        return [TrialRow(derive_trial_name(video), video=video) for video in videos] + nested

    def _report_skipped(self, directory: Path, paths: Sequence[Path], reason: str) -> None:
        if paths:
            names = format_names([path.relative_to(directory).as_posix() for path in paths])
            self.notes.append(f"{directory}: skipped {names} ({reason})")


def discover_trials(source: Path | str | TrialRow, encoding: str | None = None) -> list[TrialRow]:
    """Return the trials of one input, without the notes that `InputScanner` collects."""
    return InputScanner(encoding).find_trials(source)


def format_names(names: Sequence[str]) -> str:
    """Join `names` with commas, and count those past `_MAX_LISTED_NAMES`."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def describe_duplicate_names(rows: Iterable[TrialRow]) -> dict[TrialRow, str]:
    """Map each row that shares its name with another to its video's path, from the group's common directory."""
    groups: defaultdict[str, dict[TrialRow, Path]] = defaultdict(dict)
    for row in rows:
        if row.video is not None:
            groups[row.trial.casefold()][row] = row.video.absolute()
    sources: dict[TrialRow, str] = {}
    for videos in (group for group in groups.values() if len(group) > 1):
        common_depth = len(set.intersection(*(set(video.parents) for video in videos.values())))
        sources |= {row: str(Path(*video.parts[common_depth:])) for row, video in videos.items()}
    return sources


def merge_table_rows(table: Sequence[TrialRow], rows: Iterable[TrialRow]) -> list[TrialRow]:
    """Replace each of `rows` with the rows of `table` that describe its video.

    They are matched by path, or by name where the table's row refers to no existing file.
    """
    by_path: dict[Path, list[TrialRow]] = {}
    by_name: dict[str, list[TrialRow]] = {}
    for entry in table:
        if entry.video is not None and entry.video.exists():
            by_path.setdefault(entry.video.resolve(), []).append(entry)
        else:
            by_name.setdefault(derive_trial_name(entry.video) if entry.video else entry.trial, []).append(entry)
    merged_rows = []
    for row in rows:
        entries = (by_path.get(row.video.resolve()) if row.video else None) or by_name.pop(row.trial, [row])
        merged_rows += [replace(entry, video=row.video) for entry in entries]
    return merged_rows


def resolve_pose_file(row: TrialRow) -> TrialRow:
    """Return `row` with its default pose file, if it names none: a sidecar file, or else the video, as PLUS records."""
    if row.poses is not None or row.video is None:
        return row
    sidecar_path = _get_sidecar_pose_path(row.video)
    if sidecar_path != row.video and sidecar_path.is_file():
        return replace(row, poses=sidecar_path)
    if is_sequence_file(row.video) or row.video.suffix.lower() == ".mkv":
        return replace(row, poses=row.video)
    return row


def _select_videos(entries: Sequence[Path]) -> list[Path]:
    """Return the recordings among one directory's `entries`. An overlay and a video's poses are not recordings."""
    files = [path for path in entries if not path.is_dir() and path != TrialDirectory(path.parent).overlay_path]
    videos = list(filter(is_video_file, files))
    poses = set(map(_get_sidecar_pose_path, videos))
    return videos + [path for path in files if is_sequence_file(path) and path not in poses]


def _find_videos_recursively(directory: Path) -> list[Path]:
    entries = sort_naturally(directory.iterdir())
    nested = [video for path in entries if _is_scannable(path) for video in _find_videos_recursively(path)]
    return [video for video in _select_videos(entries) if not is_sequence_file(video)] + nested


def _is_scannable(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and not _is_analysis_output(path)


def _is_analysis_output(directory: Path) -> bool:
    """Return whether `directory` is an analyzed trial without a recording of its own."""
    trial_directory = TrialDirectory(directory)
    return trial_directory.is_finished and trial_directory.video_path is None


def _get_sidecar_pose_path(video: Path) -> Path:
    return TrialDirectory(video.parent).poses_path if video.stem == "video" else video.parent / f"{video.stem}.igs.mha"
