"""The title of a trial in outputs that leave the computer. A trial's name may be a source file name; a title is not."""

import re
from pathlib import PurePosixPath

from CataractAILib.domain.trial_directory import TrialSummary

STORE_TRIAL_ID = re.compile(r"\d{8}-\d{6}-[0-9A-Z]{4}")
_RECORDING_ID_LENGTH = 8
_MIN_SOURCE_NAME_LENGTH = 4


def get_title(summary: TrialSummary) -> str:
    """Return the title that the user gave, else the trial's id in a store, else a code derived from the video."""
    if title := summary.get("title"):
        return str(title)
    if STORE_TRIAL_ID.fullmatch(name := str(summary.get("name"))):
        return name
    return f"Trial {summary.get('recording_id', '')[:_RECORDING_ID_LENGTH]}".strip()


def remove_source_name(text: str, origin: str) -> str:
    """Replace each whole-word occurrence in `text` of `origin`, the name that a trial was imported under.

    Its directories and its stem are replaced too, unless they are as short as the words and numbers of any note.
    """
    path = PurePosixPath(origin.replace("\\", "/"))
    names = sorted({origin, *path.parts, path.stem}, key=len, reverse=True)
    pattern = "|".join(re.escape(name) for name in names if len(name) >= _MIN_SOURCE_NAME_LENGTH)
    return re.sub(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", "[file]", text, flags=re.IGNORECASE) if pattern else text
