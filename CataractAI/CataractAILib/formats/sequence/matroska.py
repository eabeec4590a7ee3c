"""Reads the poses of a PLUS MKV recording, which stores each frame field as a subtitle track of that name."""

from pathlib import Path

import av

from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.frame_fields import FrameFields


def read_matroska_fields(path: Path) -> FrameFields:
    """Return the transform fields, with timestamps on the video's clock, which starts at zero."""
    fields = FrameFields()
    try:
        with path.open("rb") as file, av.open(file, "r", format="matroska") as container:
            tracks = [track for track in container.streams.subtitles if "Transform" in track.metadata.get("title", "")]
            for packet in container.demux(tuple(tracks)) if tracks else ():
                if packet.pts is not None and packet.time_base is not None and packet.stream is not None:
                    fields.timestamps[packet.pts] = float(packet.pts * packet.time_base)
                    fields.add_field(packet.pts, packet.stream.metadata["title"], bytes(packet).rstrip(b"\0").decode())
    except (av.FFmpegError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not an MKV recording ({error})") from error
    return fields
