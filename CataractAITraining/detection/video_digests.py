"""Digests that identify videos in a model's manifest. Models are shared, and a video's name may identify a patient."""

import hashlib
from collections.abc import Iterable

_PREFIX = "sha256:"
_DIGEST_LENGTH = 20


def digest_video_name(name: str) -> str:
    """Return the digest of `name`. A digest is returned unchanged, because release 0.1.0 stored plain names."""
    return name if name.startswith(_PREFIX) else _PREFIX + hashlib.sha256(name.encode()).hexdigest()[:_DIGEST_LENGTH]


def digest_video_names(names: Iterable[str]) -> list[str]:
    """Return the sorted, distinct digests of `names`."""
    return sorted(set(map(digest_video_name, names)))
