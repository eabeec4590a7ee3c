import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from CataractAILib.errors import InputError
from CataractAILib.ipc.protocol import CapturedFrameMetadata
from CataractAILib.ipc.ring import FrameRing, create_ring

WRITER_SCRIPT = """
import sys, numpy as np
from CataractAILib.ipc.protocol import CapturedFrameMetadata
from CataractAILib.ipc.ring import FrameRing
ring = FrameRing(sys.argv[1], CapturedFrameMetadata)
for index in range(1, 3001):
    ring.write(np.full((120, 160, 3), index % 251, np.uint8), CapturedFrameMetadata(index))
"""


def write_frames(ring, indices):
    for index in indices:
        ring.write(np.full((2, 3, 3), index, np.uint8), CapturedFrameMetadata(index))


def read_times(ring):
    return [frame.metadata.time for frame in iter(ring.read_next, None)]


def test_read_latest_skips_to_the_latest_frame_and_returns_it_once():
    with (
        create_ring(CapturedFrameMetadata, max_pixels=6) as ring,
        closing(FrameRing(ring.path, CapturedFrameMetadata)) as reader,
    ):
        assert reader.read_latest() is None
        write_frames(ring, range(9))
        frame = reader.read_latest()
        assert (frame.metadata, frame.rgb.shape, frame.rgb.max()) == (CapturedFrameMetadata(8), (2, 3, 3), 8)
        assert reader.read_latest() is None
    assert not ring.path.exists()


def test_read_next_returns_frames_in_order_and_resumes_after_an_overrun():
    with create_ring(CapturedFrameMetadata, slot_count=4, max_pixels=6) as ring:
        write_frames(ring, range(3))
        assert read_times(ring) == [0, 1, 2]
        write_frames(ring, range(3, 20))
        assert read_times(ring) == [17, 18, 19]


@pytest.mark.slow
def test_no_torn_frame_is_read_while_another_process_writes():
    with create_ring(CapturedFrameMetadata, slot_count=2, max_pixels=120 * 160) as ring:
        sequences = []
        with subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, ring.path]) as writer:
            while writer.poll() is None or not sequences:
                if (frame := ring.read_latest()) is not None:
                    assert (frame.rgb == frame.metadata.time % 251).all()
                    sequences.append(frame.sequence)
                assert not writer.returncode
    assert sequences == sorted(set(sequences))


def test_a_frame_larger_than_a_slot_is_rejected():
    with create_ring(CapturedFrameMetadata, max_pixels=5) as ring, pytest.raises(InputError, match="3×2"):
        write_frames(ring, [1])
