import importlib
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from CataractAILib.core.constants import STEPS
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.metrics.trial import trial_metrics
from CataractAILib.store.grades import Grade

FAKES_DIRECTORY = Path(__file__).parent / "fakes"


@pytest.fixture(scope="session")
def application():
    """The fake Slicer application. The extension can be imported only after it exists."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FAKES_DIRECTORY)
        return importlib.import_module("slicer_application").Application()


@pytest.fixture(scope="session")
def _session_workspace(application, tmp_path_factory):
    """Owns the engine, which is shared between tests as it is between trials."""
    from CataractAISlicer.workspace import Workspace

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CATARACTAI_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("CATARACTAI_PYTHON", sys.executable)
        workspace = Workspace()
    yield workspace
    workspace.dispose()


@pytest.fixture
def qt(application):
    """The `qt` module. Qt discards a slot's exception, so it is raised here when the test ends."""
    module = sys.modules["qt"]
    yield module
    errors = list(module.slot_errors)
    module.slot_errors.clear()
    if errors:
        raise errors[0]


@pytest.fixture
def workspace(application, qt, _session_workspace, tmp_path, tmp_path_factory, monkeypatch):
    """A new workspace with an empty store. Logic that is created with no argument, as in the console, gets it too."""
    from CataractAISlicer.workspace import Workspace

    monkeypatch.setenv("CATARACTAI_PYTHON", sys.executable)
    workspace = Workspace(tmp_path_factory.mktemp("home"), engine=_session_workspace.engine)
    monkeypatch.setattr("CataractAISlicer.logic.base.get_default_workspace", lambda: workspace)
    workspace.open_store(tmp_path / "Wet lab – Zürich")
    application.shown_charts.clear()
    yield workspace
    if workspace.has_active_session:
        workspace.close()
    workspace.dispose()
    workspace.result_nodes.remove()


@pytest.fixture
def red_slice_view(application):
    return application.layout_manager.slice_widgets["Red"]


@pytest.fixture
def user(application, workspace, monkeypatch):
    monkeypatch.syspath_prepend(FAKES_DIRECTORY)
    return importlib.import_module("user").User(application)


@pytest.fixture
def open_module(application, user):
    widgets = []

    def open_module(name):
        for previous_widget in widgets:
            previous_widget.exit()
        widgets[:] = [application.open_module(importlib.import_module(name))]
        return widgets[0]

    yield open_module
    for widget in widgets:
        widget.exit()


@pytest.fixture
def tutor(workspace):
    return importlib.import_module("CataractTutor").CataractTutorLogic()


@pytest.fixture(scope="session")
def make_clip(tmp_path_factory):
    """A function that writes part of the bundled sample as a small video, at a few frames a second."""
    from CataractAILib.core.resources import get_resource_path
    from CataractAILib.formats.video.reader import VideoReader
    from CataractAILib.formats.video.writer import VideoWriter

    def write_clip(start=None, end=None, setup="simulator", stride=6, size=(480, 270)):
        path = tmp_path_factory.mktemp("clip") / "Müller, 1st try.mp4"
        with VideoWriter(path, size, setup) as writer:
            for frame in VideoReader(get_resource_path("Sample", "video.mp4")).read_frames(size, start, end):
                if frame.index % stride == 0:
                    writer.write(frame.rgb, frame.time - (start or 0))
        return path

    return write_clip


@pytest.fixture(scope="session")
def short_video(make_clip):
    return make_clip(2, 6)


@pytest.fixture
def plus_server(short_video):
    """A loopback server that plays as PLUS would, until the test ends."""
    from CataractAILib.streaming.igtl.replay import ReplayServer

    with ReplayServer(short_video, loop=True) as server:
        yield server


@pytest.fixture(scope="session")
def _template_store(_session_workspace, make_clip, tmp_path_factory):
    from CataractTutor import CataractTutorLogic

    logic = CataractTutorLogic(_session_workspace)
    logic.open_store(tmp_path_factory.mktemp("store"))
    logic.store.add_trainee("Ada Okafor")
    (trial,) = logic.import_videos(make_clip(setup=None), "Ada Okafor", "Rig A").wait()["trials"].values()
    # Steps are assigned by time, so that the tests do not depend on how well the pretrained model classifies tools.
    directory = logic.store.folder(trial)
    records = [replace(record, step=STEPS[min(int(record.time // 6), 3)]) for record in directory.read_records()]
    directory.records_path.write_text("".join(f"{record.to_json()}\n" for record in records))
    steps = [{"name": step, "start": 6 * index, "end": 6 * index + 6} for index, step in enumerate(STEPS)]
    directory.write_summary(directory.summary() | {"steps": steps, "metrics": trial_metrics(records)})
    return logic.store.root


@pytest.fixture
def trial(_template_store, workspace):
    """The id of the store's one trial: the whole sample, by Ada Okafor on Rig A."""
    shutil.copytree(_template_store, workspace.store.root, dirs_exist_ok=True)
    return workspace.store.trials()[0].id


@pytest.fixture
def graded(trial, workspace):
    """Three trials each by five more participants: copies of `trial`, in which a faster trial has a better grade."""
    store = workspace.store
    rng = np.random.default_rng(0)
    trials = []
    summary = store.folder(trial).summary()
    for participant_index in range(5):
        pseudonym = store.add_trainee(f"Resident {participant_index}").pseudonym
        for day in range(3):
            copy_id = store.add_trial(pseudonym, "Rig A", date=f"2026-03-0{day + 1}T09:00:00")
            trials.append(copy_id)
            shutil.copytree(store.folder(trial).path, store.folder(copy_id).path, dirs_exist_ok=True)
            skill = 2 + 0.6 * participant_index + 0.3 * day
            metrics = {
                key: value and (value if key.endswith("percent") else value * 3 / skill * rng.lognormal(0, 0.05))
                for key, value in summary["metrics"].items()
            }
            store.folder(copy_id).write_summary(
                summary | {"name": copy_id, "participant": pseudonym, "metrics": metrics}
            )
            store.index_trial(copy_id)
            store.grades.save(
                Grade(copy_id, "Dr Lund", {criterion.number: round(skill) for criterion in load_rubric().criteria})
            )
    return trials
