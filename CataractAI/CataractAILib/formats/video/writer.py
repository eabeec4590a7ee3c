"""Writes H.264 video with per-frame timestamps."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
from av.video.reformatter import Colorspace, VideoReformatter

from CataractAILib.domain.frame import Rgb, Size

SETUP_COMMENT = "CataractAI setup: "
_TIME_BASE = Fraction(1, 90_000)
_MIN_PTS_STEP = 90  # Matroska counts in milliseconds, and no two frames may share one
_BT601 = 6


class VideoWriter:
    """Writes an `.mp4`, which is playable once closed, or an `.mkv`, which is flushed twice a second.

    Args:
        path: The output file. An `.mkv` survives a crash.
        size: The video's size, to which other frames are scaled.
        setup: The setup name to store in the metadata.
        fps: The nominal rate that players report. It does not affect the timestamps.
        crf: The x264 constant rate factor.
        preset: The x264 preset.
        threads: With more than one, encoding overlaps the caller's work and frames reach the file later.
    """

    def __init__(
        self,
        path: Path,
        size: Size,
        setup: str | None = None,
        fps: float = 30.0,
        *,
        crf: int = 20,
        preset: str = "ultrafast",
        threads: int = 1,
    ) -> None:
        is_recording = path.suffix == ".mkv"
        options = {"cluster_time_limit": "500", "flush_packets": "1"} if is_recording else {"movflags": "faststart"}
        self._container = av.open(str(path.absolute()), "w", container_options=options)
        if setup is not None:
            self._container.metadata["comment"] = SETUP_COMMENT + setup
        # No look-ahead, and a fixed thread count, so that the same frames give the same file on any machine.
        settings = {"crf": str(crf), "preset": preset, "tune": "zerolatency", "threads": str(threads), "g": "60"}
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), settings)
        codec = self._stream.codec_context
        self._size = size
        codec.width, codec.height = size
        self._pixel_format = "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"
        codec.pix_fmt = self._pixel_format
        self._stream.codec_context.thread_type = "FRAME"
        self._stream.codec_context.time_base = _TIME_BASE
        self._stream.codec_context.colorspace = _BT601  # matches the conversion in `write`
        self._reformatter = VideoReformatter()
        self._last_pts = -_MIN_PTS_STEP

    def write(self, rgb: Rgb, time: float) -> None:
        """Encode one frame. `time` is in seconds from the first frame."""
        packed = av.VideoFrame.from_numpy_buffer(rgb if rgb.flags.c_contiguous else rgb.copy(), format="rgb24")
        frame = self._reformatter.reformat(
            packed, *self._size, self._pixel_format, dst_colorspace=Colorspace.ITU601, threads=1
        )
        frame.time_base = _TIME_BASE
        self._last_pts = max(round(time / _TIME_BASE), self._last_pts + _MIN_PTS_STEP)
        frame.pts = self._last_pts
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Flush the encoder and close the file."""
        with self._container:
            self._container.mux(self._stream.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
