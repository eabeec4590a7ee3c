import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.records import Interval

pytestmark = pytest.mark.slow


def count_frames(path):
    return sum(1 for _ in VideoReader(path).read_frames())


def test_export_menu_saves_a_span_with_the_overlay(trial, open_module, user, tmp_path):
    open_module("CataractTutor")
    user.open_tab("Review")
    user.select_row("Ada Okafor")
    user.trigger_menu_item("Export", "Clip", ["Time span…", "0:5"])
    user.wait_for_text("Expected a time such as 1:30 or 90, got '0:5'.")
    output_path = tmp_path / "clip.mp4"
    user.trigger_menu_item("Export", "Clip", ["Time span…", "0:05", "5,6", "With overlay", output_path])
    user.wait_for_text(f"Saved {output_path}")
    assert VideoReader(output_path).size[1] == 720
    assert count_frames(output_path) == 3


def test_console_call_includes_marked_errors_and_replaces_only_on_request(trial, tutor, tmp_path):
    directory = tutor.store.folder(trial)
    no_events = {"steps": [], "alerts": [], "feedback": {"practise": [], "strengths": []}}
    directory.write_summary(directory.summary() | no_events)
    tutor.grade(trial, "Rater", {7: 3}, [Interval("tear", 4.0, 4.0)])
    output_path = tmp_path / "clip.mp4"
    tutor.export_clip(trial, output_path, highlights=True).wait()
    assert count_frames(output_path) == 20
    with pytest.raises(InputError, match="already exists"):
        tutor.export_clip(trial, output_path, end=1).wait()
    tutor.export_clip(trial, output_path, end=1, replace=True).wait()
    assert count_frames(output_path) == 5
