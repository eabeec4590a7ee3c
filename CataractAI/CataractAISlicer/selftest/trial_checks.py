"""Checks that record the demo with the engine, and then use the stored trial."""

from CataractAISlicer.logic.calibration import CalibrationLogic
from CataractAISlicer.logic.guidance import GuidanceLogic
from CataractAISlicer.logic.source import Source
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.selftest.support import Check, require_engine, wait_for_result, wait_until
from CataractAISlicer.workspace import Workspace

_TEST_NAME = "Self-test"
_MARGIN_PIXELS = 32


def check_demo(workspace: Workspace) -> None:
    """Check that the demo is tracked, recorded and reported."""
    trial_id = _record_demo(workspace)
    assert workspace.store.folder(trial_id).report_path.is_file()


def check_review_and_transfer(workspace: Workspace) -> None:
    """Check that a trial is replayed and graded, and survives export, deletion and import."""
    logic = TutorLogic(workspace)
    archive_path = workspace.home_directory / "trainee.zip"
    pseudonym = logic.store.add_trainee(_TEST_NAME).pseudonym
    trial_id = _record_demo(workspace, trainee=pseudonym)
    review = logic.review(trial_id, blind=True)
    review.seek(0.5)
    wait_until(lambda: review.time >= 0.5, review.players[0].task)
    logic.grade(trial_id, _TEST_NAME, {7: 4})
    wait_for_result(logic.export_trainee(pseudonym, archive_path))
    wait_for_result(logic.delete_trainee(pseudonym))
    assert wait_for_result(logic.import_trainee(archive_path))["trials"] == [trial_id]
    assert logic.store.grades.all()[0].scores == {"7": 4}


def check_clip_export(workspace: Workspace) -> None:
    """Check that `export_clip` writes an MP4 file with the overlay."""
    output_path = workspace.home_directory / "clip.mp4"
    trial_id = _record_demo(workspace)
    wait_for_result(TutorLogic(workspace).export_clip(trial_id, output_path, end=0.5, overlay=True))
    content = output_path.read_bytes()
    assert content[4:8] == b"ftyp"
    assert b"moov" in content, "the MP4 file has no index, so it was not finalized"


def check_crop(workspace: Workspace) -> None:
    """Check that `set_crop` stores a crop and reanalyzes the setup's trial, and that the editor's handles move it."""
    logic = CalibrationLogic(workspace)
    _record_demo(workspace, setup=_TEST_NAME)
    record = logic.read_latest_record(_TEST_NAME)
    assert record is not None
    crop = (_MARGIN_PIXELS, 0, record.width - _MARGIN_PIXELS, record.height)
    dragged_crops: list[object] = []
    editor = logic.edit_crop(_TEST_NAME, (0, 0, record.width, record.height), dragged_crops.append)
    wait_until(lambda: editor.view.overlay_state.record)
    editor.handles.node.SetNthControlPointPosition(0, -_MARGIN_PIXELS, 0, 0)
    assert dragged_crops[-1:] == [crop]
    workspace.close_views()
    wait_for_result(logic.set_crop(_TEST_NAME, crop))
    assert logic.get_crop(_TEST_NAME) == crop
    cropped_record = logic.read_latest_record(_TEST_NAME)
    assert cropped_record is not None
    assert cropped_record.image_box == (_MARGIN_PIXELS, 0, record.width, record.height)


def _record_demo(workspace: Workspace, *, trainee: str | None = None, setup: str | None = None) -> str:
    """Record over a second of the demo, and return the trial's id."""
    require_engine(workspace)
    logic = GuidanceLogic(workspace)
    task = logic.start(Source.demo(), trainee, setup)
    wait_until(lambda: logic.record and logic.record.lens and logic.record.time > 1, task)
    return wait_for_result(logic.stop())


GUIDANCE_CHECKS: dict[str, Check] = {"Demo recording and report": check_demo}
TUTOR_CHECKS: dict[str, Check] = {
    "Replay, grading, export and import": check_review_and_transfer,
    "Clip export": check_clip_export,
}
CROP_CHECKS: dict[str, Check] = {"Crop": check_crop}
