import pytest

from CataractAILib.ipc.tasks import CancelledError, Task, TaskProgress, run_with_idle_callback


def count_up(log, count=3):
    try:
        for index in range(count):
            yield TaskProgress(str(index))
            yield None
        return "counted"
    finally:
        log.append("cleaned up")


def test_waiting_reports_progress_and_returns_the_result():
    received = []
    log = []
    task = Task(run_with_idle_callback(count_up(log), lambda: log.append("idle")))
    assert task.wait(lambda progress: received.append(progress.text)) == "counted"
    assert received == ["0", "1", "2"]
    assert log == ["idle"] * 3 + ["cleaned up"]


def test_cancelling_from_the_progress_callback_cleans_up():
    log = []
    task = Task(run_with_idle_callback(count_up(log, 1000), lambda: None))
    with pytest.raises(CancelledError):
        task.wait(lambda _: task.cancel())
    assert log == ["cleaned up"]


def test_a_poll_from_inside_the_generator_does_nothing():
    def open_dialog():
        task.poll()  # as Slicer's timer does while a dialog is open
        yield None
        return "answered"

    task = Task(open_dialog())
    assert task.wait() == "answered"
