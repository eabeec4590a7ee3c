import contextlib
import itertools
import socket
import threading

import numpy as np
import pyigtl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from CataractAILib.domain.samples import ImageSample, PoseSample
from CataractAILib.streaming.igtl.clock import SenderClock
from CataractAILib.streaming.igtl.decoding import decode_message
from CataractAILib.streaming.igtl.encoding import encode_sample
from CataractAILib.streaming.igtl.message_stream import MessageStream
from CataractAILib.streaming.igtl.wire import MessageError, parse_header, unpack_message

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
timestamps = st.floats(1, 4e9)
versions = st.sampled_from([1, 2])
images = arrays(np.uint8, st.tuples(st.integers(2, 9), st.integers(2, 9), st.just(3)))
TYPES = ["IMAGE", "TRANSFORM", "POSITION", "TDATA", "STRING", "STATUS", "VIDEO", "BIND"]


def decode_bytes(message):
    return decode_message(unpack_message(parse_header(message[:58]), memoryview(message[58:])))


def decode_with_pyigtl(message):
    header = pyigtl.MessageBase.parse_header(message[:58])
    decoded = pyigtl.MessageBase.create_message(header["message_type"])
    decoded.unpack(header, message[58:])
    assert int.from_bytes(message[50:58]) == pyigtl.messages.CRC64(message[58:])
    return decoded


@seeded
@given(images, timestamps, versions)
@pytest.mark.slow
def test_any_image_round_trips_with_pyigtl(wire, rgb, timestamp, version):
    (sample,) = decode_bytes(wire.image(timestamp, rgb, version=version))
    pyigtl_message = decode_with_pyigtl(encode_sample(ImageSample("Image", timestamp, rgb), version))
    assert np.array_equal(sample.rgb, rgb)
    assert np.array_equal(pyigtl_message.image[0], rgb)
    assert [sample.timestamp, pyigtl_message.timestamp] == pytest.approx([timestamp] * 2, abs=1e-5)


@seeded
@given(arrays(float, 3, elements=st.floats(-3, 3)), arrays(float, 3, elements=st.floats(1, 2000)), st.integers(1, 40))
@pytest.mark.slow
def test_any_pose_and_name_round_trip(rotation_vector, translation, name_length):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_rotvec(rotation_vector).as_matrix(), translation])
    (pose,) = decode_bytes(encode_sample(PoseSample(f"{'A' * name_length}ToTracker", 1, matrix), 2))
    assert pose.device == f"{'A' * name_length}ToTracker"
    assert pose.matrix == pytest.approx(matrix, abs=1e-3)


@seeded
@given(st.lists(st.integers(1, 200), min_size=1, max_size=20))
def test_fragmentation_does_not_change_the_messages(wire, sizes):
    messages = [wire.transform(1), wire.image(2, np.ones((4, 4, 3), np.uint8), version=2), wire.string("Note", "x")]
    data = b"".join(messages)
    sender, receiver = socket.socketpair()

    def send():
        offsets = [0, *np.cumsum(sizes), None]
        for start, end in itertools.pairwise(offsets):
            sender.sendall(data[start:end])

    with sender, receiver:
        sender_thread = threading.Thread(target=send)
        sender_thread.start()
        stream = MessageStream(receiver, threading.Event(), 60)
        assert [bytes(stream.read_message()[1]) for _ in messages] == [message[58:] for message in messages]
        sender_thread.join()


@seeded
@given(st.data())
def test_any_flipped_bit_in_a_body_is_caught(wire, data):
    message = bytearray(wire.transform(1, TransformStatus="OK"))
    message[data.draw(st.integers(58, len(message) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(MessageError, match="bad_checksum"):
        decode_bytes(bytes(message))


@pytest.mark.filterwarnings("error")
@settings(seeded, max_examples=400)
@given(st.sampled_from(TYPES), versions, st.data())
@pytest.mark.slow
def test_any_body_gives_usable_samples_or_a_counted_fault(wire, kind, version, data):
    image = np.ones((2, 4, 3), np.uint8)
    valid_messages = [
        wire.image(1, image, version=version),
        wire.transform(1, Key="value"),
        wire.transform(1),
        bytes(58 + 70),
    ]
    body = bytearray(data.draw(st.sampled_from(valid_messages))[58:])
    for offset, value in data.draw(st.lists(st.tuples(st.integers(0, len(body) - 1), st.integers(0, 255)), max_size=6)):
        body[offset] = value
    body = body[: data.draw(st.sampled_from([None, None, 0, 12, 24, 28, 47]))]
    with contextlib.suppress(MessageError):
        for sample in decode_bytes(wire.raw(kind, bytes(body), version=version)):
            if isinstance(sample, ImageSample):
                assert (sample.rgb.dtype, sample.rgb.shape[2]) == (np.uint8, 3)
            elif isinstance(sample, PoseSample) and sample.matrix is not None:
                assert np.isfinite(np.linalg.inv(sample.matrix)).all()


@seeded
@given(st.binary(min_size=58, max_size=58), st.booleans())
def test_any_header_is_rejected_or_within_the_size_limit(wire, header, has_valid_prefix):
    with contextlib.suppress(MessageError):
        assert parse_header(wire.image(1)[:14] + header[14:] if has_valid_prefix else header).body_size <= 128 << 20


@seeded
@given(st.lists(st.tuples(st.sampled_from("AB"), st.sampled_from([0, 0.03, 0.03, -0.01, -1, 3, -900, 900]))))
def test_corrected_timestamps_increase_for_any_sender_clock(steps):
    clock = SenderClock([])
    sender_time = 1e6
    times = {"A": [], "B": []}
    for index, (device, step) in enumerate(steps):
        sender_time += step
        times[device].append(clock.correct_timestamp(device, sender_time, index * 0.03, lambda error: None))
    assert all((np.diff(device_times) > 0).all() for device_times in times.values())
