from dataclasses import replace

import cv2
import numpy as np
import pytest

from CataractAILib.domain.frame import Frame
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.perception.detector import Detection
from CataractAILib.perception.gaps import DetectedFrame, GapDetector, mark_gaps
from CataractAILib.records import FrameRecord, Region, ToolDetection, find_gaps

SIZE = (160, 120)
FPS = 10
EYE = Region((30, 10, 130, 110), 1.0)
TEXTURES = [
    cv2.resize(np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8), SIZE, interpolation=cv2.INTER_CUBIC)
    for seed in range(2)
]


def render_scene(phase):
    """Return an image that changes smoothly with `phase`, and is unrelated to itself 1.5 later."""
    image = 128 + (TEXTURES[0] - 128.0) * np.cos(phase) + (TEXTURES[1] - 128.0) * np.sin(phase)
    return image.clip(0, 255).astype(np.uint8)


def make_detection(phase=0.0, *, has_tool=True):
    tool = ToolDetection("cystotome", (0, 0, 80, 60), (80 + 20 * np.cos(phase), 60 + 20 * np.sin(phase)), 1.0)
    return Detection(EYE, EYE, (tool,) if has_tool else ())


def make_frames(phases, *, has_tool=True):
    return [(render_scene(phase), make_detection(phase, has_tool=has_tool)) for phase in phases]


def make_motion(start, count, **options):
    return make_frames(start + 0.06 * np.arange(count), **options)


def detect_frames(frames, times=None):
    times = np.arange(len(frames)) / FPS if times is None else times
    return [
        DetectedFrame.create(Frame(index, float(time), rgb), rgb, rgb.shape[1::-1], detection)
        for index, (time, (rgb, detection)) in enumerate(zip(times, frames, strict=True))
    ]


def find_recorded_gaps(frames, times=None):
    marked = list(mark_gaps(detect_frames(frames, times)))
    assert [frame.index for frame, _, _ in marked] == list(range(len(frames)))
    records = [FrameRecord(frame.index, frame.time, *SIZE, gap=gap) for frame, _, gap in marked]
    return [(gap.name, round(gap.start, 2), round(gap.end, 2)) for gap in find_gaps(records)]


def compress_frames(frames, path, crf):
    with VideoWriter(path, SIZE, fps=FPS, crf=crf) as writer:
        for index, (rgb, _) in enumerate(frames):
            writer.write(rgb, index / FPS)
    return [
        (frame.rgb, detection) for frame, (_, detection) in zip(VideoReader(path).read_frames(), frames, strict=True)
    ]


def add_noise(frames, deviation):
    generator = np.random.default_rng(0)
    return [
        ((rgb + generator.normal(0, deviation, rgb.shape)).clip(0, 255).astype(np.uint8), detection)
        for rgb, detection in frames
    ]


@pytest.mark.parametrize("fps", [1, 6, 30, 60])
def test_lost_frames_are_found_at_any_frame_rate(fps):
    times = np.arange(20) / fps
    assert find_recorded_gaps(make_motion(0, 20), times) == []
    times[1:] += 4
    assert find_recorded_gaps(make_motion(0, 20), times) == [("lost", 0, round(4 + 1 / fps, 2))]


def test_frames_that_live_analysis_skipped_are_not_lost():
    detector = GapDetector()
    frames = detect_frames(make_motion(0, 40))
    assert [detector.update(frame) for frame in frames[:5] + frames[30:]] == [None] * 15
    late_frame = replace(frames[0], frame=Frame(45, 9.0, frames[0].frame.rgb))
    assert detector.update(late_frame) == "lost"


@pytest.mark.parametrize("crf", [14, 28])
@pytest.mark.parametrize("has_tool", [True, False])
def test_a_frozen_image_is_marked_from_its_start(tmp_path, crf, has_tool):
    before = make_motion(0, 10, has_tool=has_tool)
    frames = before + before[-1:] * 40 + make_motion(2.5, 10, has_tool=has_tool)
    [(name, start, end)] = find_recorded_gaps(compress_frames(frames, tmp_path / "video.mp4", crf))
    assert (name, end) == ("frozen", 5.0)
    assert 0.9 <= start <= 1.7  # the encoder goes on refining the image at first


def test_frozen_frames_have_no_detections_even_if_the_video_never_returns():
    before = make_motion(0, 10)
    marked = list(mark_gaps(detect_frames(before + before[-1:] * 30)))
    assert [detection.lens is None for _, detection, _ in marked] == [False] * 10 + [True] * 30


def test_a_compressed_image_that_stays_frozen_to_the_end_is_a_gap(tmp_path):
    before = make_motion(0, 10)
    frames = compress_frames(before + before[-1:] * 40, tmp_path / "video.mp4", 28)
    assert [(name, end) for name, _, end in find_recorded_gaps(frames)] == [("frozen", 4.9)]


def test_a_clock_beside_a_frozen_image_does_not_hide_it():
    before = make_motion(0, 10)
    frames = [(rgb.copy(), detection) for rgb, detection in before + before[-1:] * 30]
    for index, (rgb, _) in enumerate(frames):
        rgb[:8, :24] = 255 * (index % 2)
    assert find_recorded_gaps(frames) == [("frozen", 0.9, 3.9)]


def test_a_camera_that_repeats_its_last_frame_is_reported_live_within_a_second():
    static_frames = add_noise(make_frames([0] * 10, has_tool=False), 2)
    detector = GapDetector()
    gaps = [detector.update(frame) for frame in detect_frames(static_frames + static_frames[-1:] * 15)]
    assert gaps[:19] == [None] * 19
    assert gaps[20:] == ["frozen"] * 5


@pytest.mark.parametrize("crf", [14, 23, 32])
@pytest.mark.parametrize("has_tool", [True, False])
def test_an_eye_that_is_still_from_the_start_is_not_frozen(tmp_path, crf, has_tool):
    frames = add_noise(make_frames([0] * 50, has_tool=has_tool), 2) + make_motion(0, 10)
    assert find_recorded_gaps(compress_frames(frames, tmp_path / "video.mp4", crf)) == []


def test_an_artificial_eye_that_is_still_between_tools_is_not_frozen():
    frames = make_motion(0, 11) + make_frames([0.66] * 50, has_tool=False) + make_motion(0.72, 10)
    assert find_recorded_gaps(frames) == []


def test_duplicates_from_a_raised_frame_rate_are_neither_frozen_nor_cuts():
    frames = [frame for frame in make_frames(0.2 * np.arange(20)) for _ in range(4)]
    assert find_recorded_gaps(frames, np.arange(80) / 60) == []


@pytest.mark.parametrize("color", [(0, 0, 255), (0, 0, 0)])
def test_a_blank_screen_with_a_caption_is_a_gap(color):
    blank = np.full((SIZE[1], SIZE[0], 3), color, np.uint8)
    cv2.putText(blank, "NO SIGNAL", (50, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255, 255, 255))
    frames = make_motion(0, 10) + [(blank, Detection())] * 5 + make_motion(2, 10)
    assert find_recorded_gaps(frames) == [("blank", 0.9, 1.5)]


def test_a_cut_is_a_gap_but_a_shift_or_a_change_of_brightness_is_not():
    before = make_motion(0, 10, has_tool=False)
    after = make_motion(0.6, 10, has_tool=False)
    assert find_recorded_gaps(before + make_motion(2.5, 10)) == [("cut", 0.9, 1.0)]
    assert find_recorded_gaps(before + [(np.roll(rgb, 4, axis=1), detection) for rgb, detection in after]) == []
    assert find_recorded_gaps(before + [(rgb // 2, detection) for rgb, detection in after]) == []


def test_real_surgery_has_no_gap_until_part_of_it_is_cut_out(real_data):
    video = VideoReader(real_data / "cataract1k" / "operations" / "case_4695_irrigation_aspiration.mp4")
    frames = [(frame.rgb, make_detection(has_tool=False)) for frame in video.read_frames(SIZE, end=14)]
    assert find_recorded_gaps(frames, np.arange(len(frames)) / 30) == []
    del frames[150:330]
    assert find_recorded_gaps(frames, np.arange(len(frames)) / 30) == [("cut", 4.97, 5.0)]
