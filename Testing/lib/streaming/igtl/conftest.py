import threading
from collections import Counter

import pytest

from CataractAILib.domain.samples import ImageSample, PoseSample, StreamError, TextSample
from CataractAILib.streaming.igtl.receiver import IgtlSource


class Listener:
    def __init__(self, addresses, **settings):
        self.samples = []
        self.stop = threading.Event()
        source = IgtlSource(addresses, **settings)
        self.thread = threading.Thread(target=source.run, args=[self.samples.append, self.stop], daemon=True)
        self.thread.start()

    def get_samples(self, kind):
        return [sample for sample in self.samples if isinstance(sample, kind)]

    images = property(lambda self: self.get_samples(ImageSample))
    poses = property(lambda self: self.get_samples(PoseSample))
    texts = property(lambda self: self.get_samples(TextSample))
    faults = property(lambda self: Counter(error.kind for error in self.get_samples(StreamError)))
    error_messages = property(lambda self: " ".join(error.message or "" for error in self.get_samples(StreamError)))

    def wait_for_end(self):
        self.thread.join(60)
        assert not self.thread.is_alive()
        return self


@pytest.fixture
def listen():
    listeners = []

    def start(*addresses, **settings):
        listeners.append(Listener(addresses, **settings))
        return listeners[-1]

    yield start
    for listener in listeners:
        listener.stop.set()
        listener.wait_for_end()


@pytest.fixture
def receive(server, listen):
    """Send messages over a real socket, and return the listener that received them."""

    def run(*messages, **settings):
        server.play(*messages)
        return listen(server.address, once=True, **settings).wait_for_end()

    return run
