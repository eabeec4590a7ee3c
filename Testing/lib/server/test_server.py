"""The client against a real server process."""

import json
import os
import signal
import sys

import numpy as np
import pytest

from CataractAILib.errors import InputError
from CataractAILib.ipc import protocol
from CataractAILib.ipc.client import EngineClient, EngineStoppedError
from CataractAILib.ipc.installation import Installation
from CataractAILib.ipc.process import EngineError, Interpreter
from CataractAILib.ipc.ring import create_ring
from CataractAILib.ipc.tasks import CancelledError, Task
from CataractAILib.server.handlers import handle_request
from CataractAILib.store.trial_store import TrialStore


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    python = Interpreter(sys.executable, os.environ, [])
    client = EngineClient(Installation(python, tmp_path_factory.mktemp("engine"), [], bool))
    yield client
    client.close()


@pytest.fixture
def store(tmp_path):
    return TrialStore(tmp_path / "store")


@pytest.fixture
def context(store):
    return protocol.RequestContext(store_directory=store.root, false_alerts_per_minute=2.0, target_diameter_mm=4.5)


@pytest.fixture
def stalled_import(client, context, tmp_path):
    """The task of a sequence import that has read the first of its two frames."""
    np.savez(tmp_path / "poses.npz")
    with create_ring(protocol.CapturedFrameMetadata, max_pixels=64 * 64) as ring:
        ring.write(np.zeros((64, 64, 3), np.uint8), protocol.CapturedFrameMetadata(0.0))
        request = protocol.ImportSequenceRequest(
            ring_path=ring.path, frame_count=2, poses_path=tmp_path / "poses.npz", trainee=None, setup=None, origin="a"
        )
        yield Task(client.call(request, context))


def test_every_request_has_a_handler():
    assert set(protocol.Request.__subclasses__()) == handle_request.registry.keys() - {object}


@pytest.mark.slow
def test_an_import_reports_progress_and_its_trial_replays(client, context, store, save_clip, tmp_path, wait_until):
    video = save_clip(tmp_path / "a.mp4", 30, 31)
    request = protocol.ImportVideosRequest(input_paths=[video], trainee=None, setup=None, encoding=None)
    reported = []
    trial_id = Task(client.call(request, context)).wait(reported.append)["trials"]["a"]
    assert any(progress.text.endswith(" a (1 of 1)") and progress.fraction for progress in reported)
    assert store.folder(trial_id).summary()["target_diameter_mm"] == 4.5

    events = []
    with create_ring(protocol.DisplayFrameMetadata) as ring:
        request = protocol.ReplayRequest(trial_id=trial_id, ring_path=ring.path, masked=False)
        call = Task(client.start_call(request, context)).wait()
        task = Task(call.receive_result(events.append))
        call.send(protocol.StartPlayback(time=0.0, speed=10.0))
        wait_until(lambda: task.poll() or task.done or events)
        assert (task.error, events) == (None, [protocol.PlaybackEndedEvent()])
        assert json.loads(ring.read_latest().metadata.record_json)["index"] == 4
        assert client.is_running(protocol.ReplayRequest)
        call.stop()
        assert task.wait() is None
    assert not client.is_running(protocol.ReplayRequest)


@pytest.mark.slow
def test_bad_input_and_a_failure_raise_different_errors(client, context):
    with pytest.raises(InputError, match="missing"):
        Task(client.call(protocol.TrialChartsRequest(trial_id="missing"), context)).wait()
    with pytest.raises(EngineError, match=r"^TypeError: no handler is registered for Request$"):
        Task(client.call(protocol.Request(), context)).wait()


@pytest.mark.slow
def test_canceling_a_task_stops_its_handler(client, store, stalled_import, wait_until):
    with pytest.raises(CancelledError):
        stalled_import.wait(lambda progress: progress.fraction == 0.5 and stalled_import.cancel())
    wait_until(lambda: not client.is_running(protocol.ImportSequenceRequest))
    assert store.trials() == []


@pytest.mark.slow
def test_a_killed_server_fails_its_calls_and_the_next_call_restarts_it(client, context, stalled_import, tmp_path):
    with pytest.raises(EngineStoppedError, match="The engine stopped"):
        stalled_import.wait(lambda progress: progress.fraction == 0.5 and os.kill(client.process.pid, signal.SIGTERM))
    Task(client.call(protocol.ExportCohortRequest(setup=None, output_path=tmp_path / "cohort.csv"), context)).wait()
    assert (tmp_path / "cohort.csv").read_text("utf-8-sig").split() == ["trial,participant,setup"]
