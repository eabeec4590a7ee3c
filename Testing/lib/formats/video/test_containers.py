"""DICOM, raw bitstreams, files with several video tracks, and the tags that a container carries."""

from datetime import UTC, datetime
from fractions import Fraction

import av
import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from CataractAILib.core.resources import get_resource_path
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader, is_video_file
from CataractAILib.formats.video.writer import SETUP_COMMENT

SIZE = (176, 96)
FRAME_COUNT = 20


def render_frame(index):
    rgb = np.full((SIZE[1], SIZE[0], 3), (30, 90, 160), np.uint8)
    rgb[40:, 6 * index : 6 * index + 24] = 255
    return rgb


FRAMES = [render_frame(index) for index in range(FRAME_COUNT)]


def write_tracks(path, tracks=(FRAMES,), codec="libx264", rate=10, container_format=None, metadata=(), options=None):
    with av.open(str(path), "w", container_format) as container:
        container.metadata.update(metadata)
        streams = [container.add_stream(codec, rate, options or {}) for _ in tracks]
        for stream, images in zip(streams, tracks, strict=True):
            stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
            stream.codec_context.pix_fmt = "yuv420p"
        for stream, images in zip(streams, tracks, strict=True):
            for index, rgb in enumerate(images):
                frame = av.VideoFrame.from_ndarray(rgb)
                frame.pts, frame.time_base = index, Fraction(1, rate)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def write_dicom(path, transfer_syntax, pixel_data, **tags):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = transfer_syntax
    dataset.update(
        {
            "SOPClassUID": uid.VideoMicroscopicImageStorage,
            "SOPInstanceUID": "1.2.3",
            "PatientName": "DOE^JANE",
            "PatientID": "MRN123456",
            "ContentDate": "20260331",
            "ContentTime": "143005.25",
            "Rows": SIZE[1],
            "Columns": SIZE[0],
            "NumberOfFrames": FRAME_COUNT,
            "FrameTime": 100,
            "SamplesPerPixel": 3,
            "PhotometricInterpretation": "RGB",
            "PlanarConfiguration": 0,
            "BitsAllocated": 8,
            "BitsStored": 8,
            "HighBit": 7,
            "PixelRepresentation": 0,
            "PixelData": pixel_data,
        }
        | tags
    )
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_raw_dicom(path, **tags):
    return write_dicom(path, uid.ExplicitVRLittleEndian, np.stack(FRAMES).tobytes(), **tags)


def assert_reads_all_frames(path, fps=10):
    assert is_video_file(path)
    video = VideoReader(path)
    frames = list(video.read_frames())
    assert video.size == SIZE
    assert [frame.time for frame in frames] == pytest.approx(np.arange(FRAME_COUNT) / fps, abs=0.002)
    assert np.abs(np.array([frame.rgb for frame in frames], int) - FRAMES).mean(axis=(1, 2, 3)).max() < 5
    assert [frame.time for frame in video.read_frames(start=4.5 / fps, end=6.5 / fps)] == pytest.approx(
        [5 / fps, 6 / fps]
    )
    assert video.notes == []
    return video


@pytest.mark.parametrize(
    ("name", "codec", "container_format"),
    [("a.3gp", "mpeg4", "3gp"), ("a.h264", "libx264", "h264"), ("a.hevc", "libx265", "hevc")],
)
def test_3gp_and_raw_bitstreams_are_read(name, codec, container_format, tmp_path):
    assert_reads_all_frames(write_tracks(tmp_path / name, codec=codec, container_format=container_format))


def test_bitstream_without_a_frame_rate_adds_a_note_and_accepts_fps(tmp_path):
    options = {"x265-params": "vui-timing-info=0"}
    path = write_tracks(tmp_path / "a.hevc", codec="libx265", container_format="hevc", options=options)
    assert not VideoReader(path).has_timestamps
    assert "--fps" in VideoReader(path).notes[0]
    assert [frame.time for frame in VideoReader(path, fps=50).read_frames()][:3] == [0, 0.02, 0.04]


@pytest.mark.parametrize(
    ("transfer_syntax", "codec", "container_format", "fragment_count"),
    [
        (uid.MPEG2MPML, "mpeg2video", "mpeg2video", 1),
        (uid.MPEG2MPHL, "mpeg2video", "mpegts", 1),
        (uid.MPEG4HP41, "libx264", "mp4", 1),
        (uid.MPEG4HP41F, "libx264", "mp4", 7),
        (uid.MPEG4HP41, "libx264", "h264", 1),
        (uid.HEVCMP51, "libx265", "mp4", 1),
    ],
)
def test_dicom_with_an_mpeg_stream_is_read(transfer_syntax, codec, container_format, fragment_count, tmp_path):
    content = write_tracks(tmp_path / "stream", codec=codec, rate=25, container_format=container_format).read_bytes()
    pixel_data = encapsulate([content], fragment_count, has_bot=False)
    video = assert_reads_all_frames(write_dicom(tmp_path / "a.dcm", transfer_syntax, pixel_data, FrameTime=40), fps=25)
    assert video.date == "2026-03-31T14:30:05"


@pytest.mark.parametrize("name", ["a.dcm", "IM0001", "1.2.840.7"])
def test_uncompressed_dicom_is_read_under_any_common_name(name, tmp_path):
    assert assert_reads_all_frames(write_raw_dicom(tmp_path / name)).duration == pytest.approx(2)


def test_jpeg_dicom_is_read_in_true_color(tmp_path):
    pixel_data = encapsulate([cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes() for rgb in FRAMES])
    path = write_dicom(tmp_path / "a.dcm", uid.JPEGBaseline8Bit, pixel_data, PhotometricInterpretation="YBR_FULL_422")
    assert len(list(assert_reads_all_frames(path).sample_frames(4, SIZE))) == 4


def test_dicom_frame_times_come_from_the_vector_or_are_assumed_with_a_note(tmp_path):
    video = VideoReader(write_raw_dicom(tmp_path / "a.dcm", FrameTime=None, FrameTimeVector=[0, 40, 200, *[40] * 17]))
    assert [frame.time for frame in video.read_frames()][:4] == [0, 0.04, 0.24, 0.28]
    video = VideoReader(write_raw_dicom(tmp_path / "b.dcm", FrameTime=None))
    assert not video.has_timestamps
    assert "--fps" in video.notes[0]


def test_a_dicom_still_is_not_a_video(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", uid.ExplicitVRLittleEndian, FRAMES[0].tobytes(), NumberOfFrames=1)
    assert not is_video_file(path)
    with pytest.raises(InputError, match="holds no video"):
        VideoReader(path)


def test_truncated_dicom_is_rejected_or_read_with_a_note_and_names_no_patient(tmp_path):
    path = write_raw_dicom(tmp_path / "a.dcm")
    content = path.read_bytes()
    for length in range(140, 700, 23):
        path.write_bytes(content[:length])
        with pytest.raises(InputError) as error:
            VideoReader(path)
        assert "DOE" not in str(error.value)
    path.write_bytes(content[: len(content) // 2])
    video = VideoReader(path)
    assert len(list(video.read_frames())) == FRAME_COUNT // 2 - 1
    assert "cut off" in video.notes[0]


def render_gauges():
    rgb = np.full((180, 320, 3), (20, 30, 60), np.uint8)
    for x in (80, 240):
        cv2.circle(rgb, (x, 90), 60, (0, 200, 255), 6)
        cv2.circle(rgb, (x, 90), 40, (255, 255, 255), 2)
        cv2.putText(rgb, "350", (x - 28, 100), 0, 0.9, (255, 255, 255), 2)
    return rgb


def render_clutter():
    noise = np.random.default_rng(0).integers(256, size=(18, 32, 3), dtype=np.uint8)
    return cv2.resize(noise, (320, 180), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("render_other", [render_gauges, render_clutter])
@pytest.mark.parametrize("eye_index", [0, 1])
def test_the_track_that_shows_the_eye_is_read(eye_index, render_other, tmp_path):
    eye = next(VideoReader(get_resource_path("Sample", "video.mp4")).read_frames(SIZE)).rgb
    tracks = [[render_other()] * 5]
    tracks.insert(eye_index, [eye] * 5)
    video = VideoReader(write_tracks(tmp_path / "a.mkv", tracks))
    assert [frame.size for frame in video.read_frames()] == [SIZE] * 5
    assert np.abs(next(video.read_frames()).rgb - eye.astype(int)).mean() < 8
    assert f"2 video tracks; track {eye_index + 1}" in video.notes[0]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_date_is_the_creation_time_in_local_time(name, tmp_path):
    path = write_tracks(tmp_path / name, metadata={"creation_time": "2026-03-31T12:30:05Z"})
    assert datetime.fromisoformat(VideoReader(path).date).astimezone(UTC) == datetime(
        2026, 3, 31, 12, 30, 5, tzinfo=UTC
    )
    assert VideoReader(write_tracks(path)).date is None
    assert VideoReader(write_tracks(path, metadata={"creation_time": "1980-01-01T00:00:09Z"})).date is None


def test_tags_that_are_not_utf8_give_text_that_can_be_stored(tmp_path):
    path = write_tracks(tmp_path / "a.mkv", metadata={"comment": f"{SETUP_COMMENT}Rig ###", "date": "###"})
    path.write_bytes(path.read_bytes().replace(b"###", b"\xff\xe9A").replace(b"00:00:02.0", b"\xff0:00:02.0"))
    video = VideoReader(path)
    assert (video.setup, video.date) == ("Rig ??A", None)
    assert len(list(video.read_frames())) == FRAME_COUNT
