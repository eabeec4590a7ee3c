import contextlib
import json
import socket
import struct
import threading
import time

import numpy as np
import pyigtl
import pytest
from pyigtl.messages import CRC64
from typer.testing import CliRunner

from CataractAILib import batch
from CataractAILib.cli import commands
from CataractAILib.cli.runner import build_app
from CataractAILib.core.resources import get_resource_path
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.pipeline import AnalysisOptions


@pytest.fixture(scope="session")
def command_json():
    """Run a command in this process with --json, and return what it printed. Bad input raises InputError."""
    app = build_app(commands, "")

    def run(*arguments):
        return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False).stdout)

    return run


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, timeout=60):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, "the condition was still false after the timeout"
            time.sleep(0.01)

    return wait


class Wire:
    """OpenIGTLink messages packed by pyigtl, or by hand from the specification: never by the code under test."""

    @staticmethod
    def image(timestamp, pixels=None, device="Image_Reference", version=1):
        pixels = np.full((24, 32, 3), 90, np.uint8) if pixels is None else pixels
        message = pyigtl.ImageMessage(pixels[None], timestamp=timestamp, device_name=device)
        message.header_version = version
        return message.pack()

    @staticmethod
    def transform(timestamp, x=1.0, device="CystotomeToTracker", **metadata):
        matrix = np.eye(4)
        matrix[0, 3] = x
        message = pyigtl.TransformMessage(matrix, timestamp, device)
        message.header_version, message.metadata = 2 if metadata else 1, metadata
        return message.pack()

    @staticmethod
    def string(device, text):
        return pyigtl.StringMessage(text, device_name=device).pack()

    @staticmethod
    def raw(kind, body, timestamp=1, device="Device", version=1, size=None, crc=None):
        size, crc = len(body) if size is None else size, CRC64(body) if crc is None else crc
        return struct.pack(">H12s20sIIQQ", version, kind.encode(), device.encode(), timestamp, 0, size, crc) + body


@pytest.fixture(scope="session")
def wire():
    return Wire


class ScriptedServer:
    """A loopback server that the test controls directly."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(60)
        self.port = self.listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.connections = []

    def accept(self):
        """Return the next client once it has sent its handshake."""
        connection = self.listener.accept()[0]
        self.connections.append(connection)
        self.greeting = []
        for _ in range(2):
            self.greeting.append(pyigtl.MessageBase.parse_header(connection.recv(58, socket.MSG_WAITALL)))
            connection.recv(self.greeting[-1]["body_size"], socket.MSG_WAITALL)
        return connection

    def play(self, *messages):
        """Send `messages` to the next client and disconnect, on a background thread."""

        def send():
            with contextlib.suppress(OSError), self.accept() as connection:
                connection.sendall(b"".join(messages))

        threading.Thread(target=send, daemon=True).start()

    def close(self):
        for open_socket in self.listener, *self.connections:
            open_socket.close()


@pytest.fixture
def new_server():
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(ScriptedServer()))


@pytest.fixture
def server(new_server):
    return new_server()


SIZE = (480, 270)


@pytest.fixture(scope="session")
def sample_frames():
    """The bundled trial, small and at five frames a second."""
    return [
        (frame.time, frame.rgb)
        for frame in VideoReader(get_resource_path("Sample", "video.mp4")).read_frames(SIZE)
        if frame.index % 6 == 0
    ]


@pytest.fixture(scope="session")
def save_clip(sample_frames):
    """Return a function that saves a span of the sample: by default, two seconds of its capsulorhexis."""

    def save(path, start=30, end=32, setup=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        frames = [(timestamp, rgb) for timestamp, rgb in sample_frames if start <= timestamp < end]
        with VideoWriter(path, SIZE, setup, fps=5) as writer:
            for timestamp, rgb in frames:
                writer.write(rgb, timestamp - frames[0][0])
        return path

    return save


@pytest.fixture(scope="session")
def whole_trial(save_clip, tmp_path_factory):
    """The analyzed trial with all four steps. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("whole")
    video = save_clip(directory / "whole.mp4", 0, 99, "simulator")
    return batch.analyze([video], directory / "out", AnalysisOptions(participant="P1"))[0].folder


@pytest.fixture(scope="session")
def cluster():
    """The address of a real scheduler on loopback, with two worker processes."""
    from distributed import LocalCluster

    only_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **only_loopback) as local:
        yield local.scheduler_address
