import gzip
import zlib

import av
import numpy as np
import pytest

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import (
    read_poses,
    read_sequence,
    read_sequence_frames,
    read_setup,
    write_poses,
)

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 4, 6, 3), np.uint8)
POSE = "1 0 0 {} 0 1 0 0 0 0 1 0 0 0 0 1"


def write_metaimage(path, data, *lines, size="6 4 3", data_file="LOCAL"):
    fields = [f"DimSize = {size}", "ElementType = MET_UCHAR", "ElementNumberOfChannels = 3"]
    fields += [f"Seq_Frame{index:04d}_Timestamp = {10 + index / 2}" for index in range(3)]
    path.write_bytes("\n".join([*fields, *lines, f"ElementDataFile = {data_file}\n"]).encode() + data)
    return path


def read_all_images(path):
    return np.array([frame.rgb for frame in read_sequence_frames(path)])


def test_real_plus_poses_keep_their_times_and_status(real_data):
    poses = read_poses(real_data / "tracking/plus/TransformInterpolationTest.igs.mha")
    assert list(poses) == ["ProbeToTracker", "ReferenceToTracker"]
    probe = poses["ProbeToTracker"]
    assert (len(probe), probe.valid.sum(), probe.times[0]) == (500, 499, 1898165.1)
    assert probe.positions[0].tolist() == [-300.321, -83.1709, -1481.09]


@pytest.mark.parametrize(
    ("name", "count", "shape", "last_time"),
    [
        ("SyntheticVideoBuffer20.igs.mha", 20, (240, 320, 3), 9.5),
        ("ColorNrrdSample.igs.nrrd", 1, (648, 1152, 3), 0),
        ("NrrdSample.igs.nrrd", 1, (256, 256, 3), 0),
    ],
)
def test_real_plus_images_are_read(real_data, name, count, shape, last_time):
    frames = list(read_sequence_frames(real_data / "tracking/plus" / name))
    assert (len(frames), frames[-1].rgb.shape, frames[-1].time) == (count, shape, last_time)
    assert frames[-1].rgb.std() > 5


def test_pose_recording_is_rejected_as_video(real_data):
    with pytest.raises(InputError, match="holds no video"):
        read_all_images(real_data / "tracking/plus/SyntheticTrackerBuffer20.igs.mha")


def test_poses_in_the_subtitle_tracks_of_an_mkv_are_read(real_data, tmp_path):
    original = real_data / "tracking/plus/uncompressedRV24.mkv"
    path = tmp_path / "poses.mkv"
    assert read_poses(original) == {}
    fields = {
        "ToolToTrackerTransform": [POSE.format(5), POSE.format(6)],
        "ToolToTrackerTransformStatus": ["OK", "INVALID"],
    }
    with av.open(original) as source, av.open(path, "w") as output:
        tracks = {title: output.add_stream_from_template(source.streams.subtitles[0], opaque=True) for title in fields}
        for title, track in tracks.items():
            track.metadata["title"] = title
        for index in range(2):
            for title, track in tracks.items():
                packet = av.Packet(f"{fields[title][index]}\0".encode())
                packet.stream, packet.time_base = track, source.streams.subtitles[0].time_base
                packet.pts = packet.dts = 100 * index
                output.mux(packet)
    track = read_poses(path)["ToolToTracker"]
    assert (track.times.tolist(), track.valid.tolist(), track.positions[0, 0]) == ([0, 0.1], [True, False], 5)


def test_frames_appended_as_separate_compressed_streams_are_all_read(tmp_path):
    data = b"".join(zlib.compress(image.tobytes()) for image in IMAGES)
    assert np.array_equal(read_all_images(write_metaimage(tmp_path / "a.mha", data, "CompressedData = True")), IMAGES)


def test_flipped_image_is_read_upright(tmp_path):
    path = write_metaimage(tmp_path / "a.mha", IMAGES.tobytes(), "UltrasoundImageOrientation = UNA")
    assert np.array_equal(read_all_images(path), IMAGES[:, ::-1, ::-1])


def test_time_starts_at_the_first_frame_that_has_an_image(tmp_path):
    path = write_metaimage(tmp_path / "a.mha", IMAGES.tobytes(), "Seq_Frame0000_ImageStatus = INVALID")
    assert [(frame.index, frame.time) for frame in read_sequence_frames(path)] == [(0, 0), (1, 0.5)]
    assert read_sequence(path).start == 10.5


def test_detached_header_reads_only_from_its_own_directory(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.raw").write_bytes(IMAGES.tobytes())
    assert np.array_equal(read_all_images(write_metaimage(tmp_path / "a.mhd", b"", data_file="a.raw")), IMAGES)
    with pytest.raises(InputError, match="missing"):
        read_all_images(write_metaimage(tmp_path / "inner/a.mhd", b"", data_file="../a.raw"))


def test_an_older_slicer_sequence_with_time_as_its_first_axis_is_read(tmp_path):
    gray = IMAGES[..., 0]
    path = tmp_path / "a.seq.nrrd"
    header = "NRRD0005\ntype: unsigned char\nsizes: 3 6 4 1\nkinds: list domain domain domain\nencoding: gzip\n"
    path.write_bytes(
        f"{header}axis 0 index values:=0 0.5 2\n\n".encode() + gzip.compress(gray.transpose(1, 2, 0).tobytes())
    )
    assert np.array_equal(read_all_images(path)[..., 1], gray)
    assert [frame.time for frame in read_sequence_frames(path)] == [0, 0.5, 2]


def test_truncated_file_gives_its_complete_images(tmp_path):
    assert np.array_equal(read_all_images(write_metaimage(tmp_path / "a.mha", IMAGES.tobytes()[:-1])), IMAGES[:2])


def test_windows_line_endings_and_nan_notation_are_read(tmp_path):
    lines = [f"Seq_Frame000{index}_AToBTransform = {POSE.format(x)}" for index, x in enumerate(["2.8e-005", "-1.#IND"])]
    path = write_metaimage(tmp_path / "a.mha", b"", *lines)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_poses(path)["AToB"].valid.tolist() == [True, False]


@pytest.mark.parametrize(
    ("line", "size", "message"),
    [
        ("Seq_Frame0000_AToBTransform = 1 0 0", "6 4 3", "line 7.*3 numbers"),
        (f"Seq_Frame0009_AToBTransform = {POSE.format(1)}", "6 4 3", "frame 9 has a pose but no timestamp"),
        ("Note = x", "90000 90000 3", "limit of 8192"),
        ("Note = x", "6 4 5 3", "3-D volumes"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, line, size, message):
    path = write_metaimage(tmp_path / "a.mha", IMAGES.tobytes(), line, size=size)
    with pytest.raises(InputError, match=f"a.mha.*{message}"):
        read_poses(path), read_all_images(path)


def test_setup_name_with_special_characters_round_trips(tmp_path):
    path = tmp_path / "a.igs.mha"
    setup = "Zeiss é\nElementDataFile = 眼"
    write_poses(path, {"AToB": PoseTrack(np.zeros(1), 2 * np.eye(4)[None], np.ones(1, bool))}, setup)
    assert (read_setup(path), list(read_poses(path))) == (setup, ["AToB"])
