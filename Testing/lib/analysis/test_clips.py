"""Clips contain the selected frames, masked, and nothing that identifies their source."""

import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from CataractAILib.analysis.clips import export_clip
from CataractAILib.analysis.fingerprints import compute_recording_id
from CataractAILib.domain.clip_selection import ClipSelection
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.records import Eye, FrameRecord, Interval, Region
from CataractAILib.report.clip_segments import select_segments
from CataractAILib.report.drawing import LENS_COLOR
from CataractAILib.report.panel import PANEL_WIDTH

SIZE = (320, 180)
FPS = 5
FIRST_FRAME_INDEX = 5  # of the trial in its video
FRAME_COUNT = 20
HIGHLIGHTS = ClipSelection(highlights=True)


def render_frame(index):
    """Return a frame with a green caption across the field. The gray level at its center encodes `index`."""
    image = Image.new("RGB", SIZE, (150, 60, 60))
    draw = ImageDraw.Draw(image)
    draw.rectangle((150, 80, 170, 100), (10 * index,) * 3)
    draw.text((70, 30), "DOE JANE 1950-01-31", (0, 255, 0), ImageFont.load_default(16))
    return np.asarray(image)


def read_source_indices(path):
    return [round(frame.rgb[90, 160].mean() / 10) for frame in VideoReader(path).read_frames()]


def has_caption(rgb):
    return bool((rgb[..., 1].astype(int) - rgb[..., ::2].max(axis=2) > 70).any())


def build_summary(**overrides):
    return {
        "name": "DOE_JANE",
        "duration": 300.0,
        "metrics": {},
        "incomplete": {},
        "names_checked": True,
        "forecasts_calibrated": False,
        "feedback": {"practise": [], "strengths": []},
        "feedback_note": None,
        **{key: [] for key in ("steps", "errors", "alerts", "markers")},
        **overrides,
    }


def write_records(trial, indices_without_eye=()):
    lens = Region((130, 60, 190, 120), 1.0)
    records = [FrameRecord(index, index / FPS, *SIZE, lens, eye=Eye((160, 90), 0.1)) for index in range(FRAME_COUNT)]
    for index in indices_without_eye:
        records[index] = replace(records[index], lens=None, eye=None)
    trial.records_path.write_text("".join(f"{record.to_json()}\n" for record in records))


def create_trial(parent, video_path):
    trial = TrialDirectory.create(parent, "DOE_JANE")
    write_records(trial)
    steps = [("viscoelastic", 0.0, 0.6), ("capsulorhexis", 0.6, 3.4), ("viscoelastic", 3.4, 3.8)]
    start = 0.9  # between two frames
    summary = build_summary(
        start=start,
        end=None,
        duration=3.8,
        frames=FRAME_COUNT,
        recording_id=compute_recording_id(TrialRow("DOE_JANE", video=video_path, start=start)),
        steps=[{"name": name, "start": start, "end": end} for name, start, end in steps],
    )
    trial.write_summary(summary)
    return trial


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / "DOE_JANE.mp4"
    with VideoWriter(path, SIZE, "DOE_JANE's rig", FPS) as writer:
        for index in range(FIRST_FRAME_INDEX + FRAME_COUNT):
            writer.write(render_frame(index), index / FPS)
    assert all(has_caption(frame.rgb) for frame in VideoReader(path).read_frames())
    return path


@pytest.fixture
def trial(video_path, tmp_path):
    return create_trial(tmp_path, video_path)


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out" / "clip.mp4"


@pytest.mark.parametrize(
    ("selection", "expected_indices"),
    [
        (ClipSelection(), list(range(5, 25))),
        (ClipSelection(start=1, end=2), [10, 11, 12, 13, 14]),
        (ClipSelection(start=3.3, end=99), [22, 23, 24]),
        (ClipSelection(step="viscoelastic"), [5, 6, 7, 22, 23, 24]),
    ],
)
def test_clip_has_the_selected_frames_masked(trial, video_path, output_path, selection, expected_indices):
    export_clip(trial, output_path, selection, video_path=video_path)
    assert read_source_indices(output_path) == expected_indices
    frames = list(VideoReader(output_path).read_frames())
    assert [frame.time for frame in frames] == pytest.approx(np.arange(len(expected_indices)) / FPS)
    assert not any(has_caption(frame.rgb) for frame in frames)
    assert all(frame.rgb[:, :50].max() < 10 for frame in frames)
    assert b"DOE_JANE" not in output_path.read_bytes()
    with av.open(output_path) as container:
        assert container.metadata.keys() == {"major_brand", "minor_version", "compatible_brands", "encoder"}


def test_image_directory_is_read_at_the_analysis_frame_rate(tmp_path, output_path):
    image_directory = tmp_path / "images"
    image_directory.mkdir()
    for index in range(FIRST_FRAME_INDEX + FRAME_COUNT):
        Image.fromarray(render_frame(index)).save(image_directory / f"{index:03}.png")
    trial = create_trial(tmp_path, image_directory)
    export_clip(trial, output_path, ClipSelection(start=1, end=1.5), video_path=image_directory)
    assert read_source_indices(output_path) == [10, 11, 12]


def test_clip_that_starts_in_a_tracking_dropout_keeps_the_field(trial, video_path, output_path):
    write_records(trial, indices_without_eye=(5, 6))
    export_clip(trial, output_path, ClipSelection(start=1, end=1.5), video_path=video_path)
    assert read_source_indices(output_path) == [10, 11, 12]


@pytest.mark.slow
def test_command_draws_the_overlay_on_the_trials_own_video(cataractai, trial, video_path, output_path):
    shutil.copyfile(video_path, trial.path / "video.mp4")
    process = cataractai("clip", trial.path, "--out", output_path, "--start", 1, "--end", 1.4, "--overlay")
    assert (process.returncode, process.stdout) == (0, f"Saved {output_path}: 1.0 to 1.4 s\n")
    frames = [frame.rgb for frame in VideoReader(output_path).read_frames()]
    assert [rgb.shape for rgb in frames] == [(720, 1280 + PANEL_WIDTH, 3)] * 2
    assert not any(map(has_caption, frames))
    assert (np.abs(frames[0][:, :1280] - np.array(LENS_COLOR)).max(axis=2) < 60).any()


def test_wrong_or_missing_video_is_refused(trial, video_path, output_path, tmp_path):
    other_path = tmp_path / video_path.name
    other_path.write_bytes(video_path.read_bytes() + b"\0")
    with pytest.raises(InputError, match="is not the recording"):
        export_clip(trial, output_path, ClipSelection(), video_path=other_path)
    with pytest.raises(InputError, match="holds no video"):
        export_clip(trial, output_path, ClipSelection())
    assert not output_path.exists()


def test_no_file_is_overwritten(trial, video_path, output_path):
    with pytest.raises(InputError, match="already exists"):
        export_clip(trial, video_path, ClipSelection(), video_path=video_path)
    with pytest.raises(InputError, match="reserved for the recording"):
        export_clip(trial, trial.path / "video.mp4", ClipSelection(), video_path=video_path, replace=True)
    with pytest.raises(InputError, match="already exists"):
        export_clip(
            trial,
            output_path,
            ClipSelection(end=0.4),
            video_path=video_path,
            progress=lambda *_: output_path.write_text("created during encoding"),
        )
    assert [path.read_text() for path in output_path.parent.iterdir()] == ["created during encoding"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"step": "phaco"}, "its steps are: viscoelastic, capsulorhexis$"),
        ({"step": "viscoelastic", "start": 0}, "only one of"),
        ({"start": 2, "end": 2}, "must be greater than start"),
        ({"start": float("nan")}, "finite number"),
        ({"start": -1}, "at least 0"),
        ({"start": 4}, r"duration \(3.8 s\)"),
        ({"end": 0.4}, "would be black"),
    ],
)
def test_invalid_selection_is_refused(trial, video_path, output_path, fields, message):
    write_records(trial, indices_without_eye=(0, 1))
    with pytest.raises(InputError, match=message):
        export_clip(trial, output_path, ClipSelection(**fields), video_path=video_path)
    assert not list(output_path.parent.glob("*"))


def test_highlights_are_padded_merged_and_in_time_order():
    summary = build_summary(
        markers=[{"time": 299.0}, {"time": 1.0}],
        errors=[{"start": 50.0, "end": 80.0}],
        alerts=[{"start": 47.0, "end": 48.0}],
        steps=[{"start": 100.0, "end": 200.0}],
        feedback={"practise": [{"time": 20.0}], "strengths": [{"time": None}]},
    )
    assert select_segments(summary, HIGHLIGHTS) == [(0, 3), (18, 22), (45, 56), (148, 152), (297, 300)]


def test_highlights_drop_alerts_first_at_the_duration_limit():
    alerts = [{"start": time, "end": time} for time in range(10, 280, 10)]
    segments = select_segments(build_summary(alerts=alerts, markers=[{"time": 290}]), HIGHLIGHTS)
    assert sum(end - start for start, end in segments) == 60
    assert segments[-1] == (288, 292)


def test_marked_errors_replace_detected_errors_in_highlights():
    summary = build_summary(errors=[{"start": 50.0, "end": 51.0}])
    assert select_segments(summary, HIGHLIGHTS, [Interval("tear", 90.0, 90.0)]) == [(88, 92)]
    with pytest.raises(InputError, match="no highlights"):
        select_segments(summary, HIGHLIGHTS, [])
