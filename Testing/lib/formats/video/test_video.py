"""Common container, codec and metadata variants give the reference frames and timestamps."""

import socket
from fractions import Fraction

import av
import av.filter
import cv2
import numpy as np
import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter

SIZE = (160, 96)
TIMES = [index / 25 for index in range(50)]


def render_frame(time):
    """Render a red patch at the top left and a white bar whose position encodes `time`."""
    rgb = np.full((SIZE[1], SIZE[0], 3), (30, 90, 160), np.uint8)
    rgb[:24, :40] = (220, 30, 30)
    left = 10 + round(time * 50)
    rgb[40:, left : left + 12] = 255
    return rgb


def write_video(path, codec="libx264", times=TIMES, pix_fmt="yuv420p", store=None, prepare=None, sound_s=0, **settings):
    first_time = settings.get("first_time", 0)
    rate = settings.get("rate", 25)
    images = [np.ascontiguousarray((store or np.asarray)(render_frame(time))) for time in times]
    with av.open(str(path), "w", container_options=settings.get("container", {})) as container:
        audio_stream = container.add_stream("aac", 8000, layout="mono") if sound_s else None
        stream = container.add_stream(codec, rate, settings.get("options", {}))
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.bit_rate = pix_fmt, 1_000_000
        if prepare:
            prepare(stream)
        if audio_stream:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio_stream.encode(silence), *audio_stream.encode()])
        for time, rgb in zip(times, images, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb).reformat(format=pix_fmt, dst_colorspace=settings.get("matrix"))
            frame.pts, frame.time_base = round((first_time + time) * rate), Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_reads_reference_frames(path, times=TIMES, **options):
    video = VideoReader(path, **options)
    frames = list(video.read_frames())
    assert video.size == SIZE
    assert [frame.index for frame in frames] == list(range(len(times)))
    assert [frame.time for frame in frames] == pytest.approx(times, abs=0.002)
    assert max(np.abs(frame.rgb - render_frame(frame.time).astype(int)).mean() for frame in frames) < 5
    assert video.notes == []


def set_wide_pixels(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


def set_bt709(stream):
    stream.codec_context.colorspace = 1


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("plain.mp4", {}),
        ("plain.mov", {}),
        ("plain.mkv", {}),
        ("reordered.avi", {}),
        ("xvid.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("mjpeg.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
        ("program.mpg", {"codec": "mpeg2video", "options": {"bf": "2"}}),
        ("interlaced.avi", {"codec": "mpeg2video", "options": {"flags": "+ilme+ildct"}}),
        ("transport.ts", {"codec": "mpeg2video"}),
        ("windows.wmv", {"codec": "wmv2"}),
        ("bare.h264", {}),
        ("late.mp4", {"first_time": 3600}),
        ("late.mkv", {"first_time": 3600}),
        ("ten-bit.mp4", {"pix_fmt": "yuv420p10le"}),
        ("hd-color.mp4", {"matrix": "ITU709", "prepare": set_bt709}),
        ("hd-fields.ts", {"matrix": "ITU709", "prepare": set_bt709, "options": {"x264-params": "tff=1"}}),
        ("sound first and longer.mp4", {"sound_s": 4}),
        ("sound first and longer.mkv", {"sound_s": 4}),
        ("squeezed.mp4", {"store": lambda rgb: cv2.resize(rgb, (80, 96)), "prepare": set_wide_pixels}),
        ("Ünï 白内障 100%d.MP4", {}),
    ],
)
def test_common_encodings_give_the_reference_frames(tmp_path, name, settings):
    assert_reads_reference_frames(write_video(tmp_path / name, **settings))


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_metadata_is_applied(tmp_path, turns):
    path = write_video(
        tmp_path / "phone.mp4",
        store=lambda rgb: np.rot90(rgb, -turns),
        prepare=lambda stream: stream.set_display_rotation(90 * turns),
    )
    assert_reads_reference_frames(path)
    assert next(VideoReader(path).read_frames((80, 48))).size == (80, 48)


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_mirroring_metadata_is_applied(tmp_path, turns):
    path = write_video(
        tmp_path / "mirrored.mp4",
        store=lambda rgb: np.rot90(rgb[:, ::-1], -turns),
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=True),
    )
    assert_reads_reference_frames(path)


@pytest.mark.parametrize(
    ("rate", "times"),
    [(4, [n / 4 for n in range(8)]), (60, [n / 60 for n in range(90)]), (25, TIMES[:10] + TIMES[20:40:3] + TIMES[45:])],
)
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_timestamps_are_read_at_constant_and_variable_frame_rates(tmp_path, rate, times, suffix):
    assert_reads_reference_frames(write_video(tmp_path / f"rate{suffix}", times=times, rate=rate), times)


def test_gray_video_gives_three_equal_channels(tmp_path):
    rgb = next(VideoReader(write_video(tmp_path / "gray.mkv", "ffv1", pix_fmt="gray")).read_frames()).rgb
    assert np.abs(rgb - cv2.cvtColor(render_frame(0), cv2.COLOR_RGB2GRAY)[..., None].astype(int)).max() <= 2


def interlace(rgb):
    rgb[41::2] = np.roll(rgb[41::2], 8, axis=1)
    return rgb


def measure_combing(rgb):
    return np.abs(np.diff(rgb[50:90, :, 0].astype(int), axis=0)).mean()


def test_interlaced_video_shows_no_combing(tmp_path):
    times = TIMES[::10]
    path = tmp_path / "fields.mp4"
    frames = list(
        VideoReader(write_video(path, times=times, store=interlace, options={"x264-params": "tff=1"})).read_frames()
    )
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert measure_combing(frames[2].rgb) < 2


def test_scan_type_and_size_may_change_within_a_file(tmp_path):
    parts = [{}, {"store": interlace}, {"store": lambda rgb: cv2.resize(rgb, (320, 192))}]
    paths = [
        write_video(
            tmp_path / f"{index}.ts", times=TIMES[::10], options={"x264-params": "tff=1"} if part else {}, **part
        )
        for index, part in enumerate(parts)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(path.read_bytes() for path in paths))
    frames = list(VideoReader(tmp_path / "joined.ts").read_frames())
    assert [frame.size for frame in frames] == [SIZE] * 15
    assert measure_combing(frames[7].rgb) < 2


def test_concatenated_recordings_have_increasing_times(tmp_path):
    part = write_video(tmp_path / "part.ts").read_bytes()
    (tmp_path / "joined.ts").write_bytes(part + part)
    times = [frame.time for frame in VideoReader(tmp_path / "joined.ts").read_frames()]
    assert times == pytest.approx([index / 25 for index in range(100)])


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi", "cut.wmv"])
def test_truncated_file_gives_its_complete_frames_and_a_note(tmp_path, name):
    codec = "wmv2" if name.endswith("wmv") else "mpeg4"
    path = write_video(
        tmp_path / name, codec, options={"g": "1"}, container={"movflags": "faststart"} if "mp4" in name else {}
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = VideoReader(path)
    assert 10 < len(list(video.read_frames())) < 40
    assert "cut off" in " ".join(video.notes)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_time_range_keeps_the_original_timestamps(tmp_path, suffix):
    path = write_video(
        tmp_path / f"long{suffix}", times=[n / 25 for n in range(150)], options={"g": "10"}, first_time=0
    )
    frames = list(VideoReader(path).read_frames(start=4.0, end=4.2))
    assert [(frame.index, frame.time) for frame in frames] == [(0, 4.0), (1, 4.04), (2, 4.08), (3, 4.12), (4, 4.16)]


def test_images_are_read_in_natural_order(tmp_path):
    for index, time in enumerate(TIMES[:12], start=1):
        cv2.imwrite(str(tmp_path / f"frame {index}.PNG"), render_frame(time)[..., ::-1])
    (tmp_path / "._frame 1.PNG").write_bytes(b"left by macOS")
    assert_reads_reference_frames(tmp_path, TIMES[:12], fps=25)
    assert not VideoReader(tmp_path).has_timestamps
    assert "--fps" in VideoReader(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"", "empty"), (b"plain words\n" * 99, "not a video"), ("half", "before its index")],
)
def test_unreadable_file_error_names_the_file_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "bad.mp4"
    if content == "half":
        content = write_video(path).read_bytes()[: path.stat().st_size // 2]
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.mp4: .*{cause}"):
        VideoReader(path)


@pytest.mark.slow
def test_4k_is_read_and_oversized_frames_are_rejected(tmp_path):
    for name, size in (("4k.mp4", (3840, 2160)), ("wide.mp4", (8200, 16))):
        with VideoWriter(tmp_path / name, size) as writer:
            writer.write(render_frame(0), 0)
    video = VideoReader(tmp_path / "4k.mp4")
    assert video.size == (3840, 2160)
    assert np.abs(next(video.read_frames(SIZE)).rgb - render_frame(0).astype(int)).mean() < 5
    with pytest.raises(InputError, match="8200×16 exceed the limit"):
        VideoReader(tmp_path / "wide.mp4")
    cv2.imwrite(str(tmp_path / "1.png"), np.zeros((16, 8200), np.uint8))
    with pytest.raises(InputError, match=r"1\.png: .*exceed the limit"):
        VideoReader(tmp_path)


def test_a_playlist_cannot_make_the_decoder_connect(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        path = tmp_path / "list.m3u8"
        address = f"http://127.0.0.1:{server.getsockname()[1]}/part.ts"
        path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        with pytest.raises(InputError, match="not a video"):
            VideoReader(path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_writer_stores_timestamps_and_the_setup(tmp_path, suffix):
    times = TIMES[:5] + TIMES[30:]
    with VideoWriter(tmp_path / f"out{suffix}", SIZE, "Labo nº 2") as writer:
        for time in times:
            writer.write(render_frame(time), time)
    assert_reads_reference_frames(tmp_path / f"out{suffix}", times)
    assert VideoReader(tmp_path / f"out{suffix}").setup == "Labo nº 2"


def test_unclosed_mkv_lacks_at_most_its_last_second(tmp_path):
    with VideoWriter(tmp_path / "live.mkv", SIZE) as writer:
        for time in TIMES:
            writer.write(render_frame(time), time)
        (tmp_path / "crashed.mkv").write_bytes((tmp_path / "live.mkv").read_bytes())
    video = VideoReader(tmp_path / "crashed.mkv")
    assert list(video.read_frames())[-1].time >= TIMES[-1] - 1
    assert "cut off" in video.notes[0]


def test_uncompressed_plus_mkv_is_read_as_the_rgb_that_it_stores(real_data):
    directory = real_data / "tracking" / "plus"
    raw = next(VideoReader(directory / "uncompressedRV24.mkv").read_frames())
    with av.open(str(directory / "uncompressedRV24.mkv")) as container:
        stored = np.frombuffer(bytes(next(container.demux(video=0))), np.uint8)
    assert raw.rgb.std(axis=2).max() > 10
    assert np.array_equal(raw.rgb.ravel(), stored)
