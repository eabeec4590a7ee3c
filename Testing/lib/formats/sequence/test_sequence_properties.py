import contextlib
import gzip
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import read_poses, read_sequence_frames, write_poses

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)
videos = arrays(np.uint8, st.tuples(st.integers(1, 4), st.integers(2, 6), st.integers(2, 6), st.sampled_from([1, 3])))

pytestmark = pytest.mark.slow


@st.composite
def generate_tracks(draw):
    milliseconds = np.array(sorted(draw(st.sets(st.integers(0, 50), min_size=1, max_size=12))))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    matrices = np.tile(np.eye(4), (len(milliseconds), 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(rng.normal(size=(len(matrices), 3))).as_matrix()
    matrices[:, :3, 3] = rng.uniform(-2000, 2000, (len(matrices), 3))
    return PoseTrack(1.8e9 + milliseconds / 1000, matrices, rng.random(len(matrices)) < 0.7)


def encode_sequence(video, is_nrrd, is_compressed):
    count, height, width, channels = video.shape
    if is_nrrd:
        lines = ["NRRD0004", "type: uint8", f"sizes: {channels} {width} {height} {count}"]
        lines += ["kinds: vector domain domain list", f"encoding: {'gz' if is_compressed else 'raw'}"]
    else:
        lines = [f"DimSize = {width} {height} {count}", f"ElementNumberOfChannels = {channels}"]
        lines += ["ElementType = MET_UCHAR", f"CompressedData = {is_compressed}"]
    separator = ":=" if is_nrrd else " = "
    for index in range(count):
        lines += [f"Seq_Frame{index:04d}_Timestamp{separator}{7 + index}"]
        lines += [f"Seq_Frame{index:04d}_AToBTransform{separator}1 0 0 {index + 1} 0 1 0 0 0 0 1 0 0 0 0 1"]
    compress = (lambda data: gzip.compress(data, mtime=0)) if is_nrrd else zlib.compress
    header = "\n".join([*lines, "\n" if is_nrrd else "ElementDataFile = LOCAL\n"]).encode()
    return header + (compress if is_compressed else bytes)(video.tobytes())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("sequences") / "a.igs.mha"


@seeded
@given(st.dictionaries(st.sampled_from(["AToB", "ToolToTracker", "PinçeToRef2"]), generate_tracks()))
def test_poses_round_trip(path, expected):
    write_poses(path, expected)
    actual = read_poses(path)
    assert actual.keys() == expected.keys()
    for name, track in expected.items():
        assert actual[name].times == pytest.approx(track.times, abs=1e-6)
        assert np.array_equal(actual[name].valid, track.valid)
        assert actual[name].select_valid().matrices == pytest.approx(track.select_valid().matrices, abs=1e-3)


@seeded
@given(videos, st.booleans(), st.booleans())
def test_metaimage_and_nrrd_give_the_same_video(path, video, is_nrrd, is_compressed):
    path.write_bytes(encode_sequence(video, is_nrrd, is_compressed))
    frames = list(read_sequence_frames(path))
    assert [frame.time for frame in frames] == list(range(len(video)))
    assert (np.array([frame.rgb for frame in frames]) == video).all()
    assert read_poses(path)["AToB"].positions[:, 0].tolist() == list(range(1, len(video) + 1))


@seeded
@given(videos, st.booleans(), st.booleans(), st.floats(0, 1))
def test_truncated_file_gives_correct_frames_or_an_input_error(path, video, is_nrrd, is_compressed, fraction):
    data = encode_sequence(video, is_nrrd, is_compressed)
    path.write_bytes(data[: int(fraction * len(data))])
    with contextlib.suppress(InputError):
        for frame in read_sequence_frames(path):
            assert (frame.rgb == video[frame.index]).all()


@settings(seeded, max_examples=400)
@given(
    st.booleans(),
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 400), st.sampled_from(b"09-. =:e\n\0\xff#")), max_size=4),
)
def test_corrupted_file_gives_valid_data_or_an_input_error(path, is_nrrd, is_compressed, corruptions):
    data = bytearray(encode_sequence(np.ones((2, 2, 3, 3), np.uint8), is_nrrd, is_compressed))
    for offset, value in corruptions:
        data[offset % len(data)] = value
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        assert all(frame.rgb.shape[2] == 3 for frame in read_sequence_frames(path))
    with contextlib.suppress(InputError):
        for track in read_poses(path).values():
            assert np.isfinite(track.matrices).all()
            assert (np.diff(track.times) > 0).all()
