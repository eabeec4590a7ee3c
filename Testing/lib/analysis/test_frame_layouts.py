"""`analyze` gives a video's own results when that video is only a part of the frame."""

import json

import cv2
import numpy as np
import pytest

from CataractAILib.core.resources import get_resource_path
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter

pytestmark = pytest.mark.slow

SIZE = (384, 216)
LAYOUTS = {
    "base": lambda rgb: rgb,
    "stereo": lambda rgb: np.hstack([rgb, np.roll(rgb, 12, axis=1)]),
    "squeezed": lambda rgb: cv2.resize(LAYOUTS["stereo"](rgb), SIZE, interpolation=cv2.INTER_AREA),
    "side_panel": lambda rgb: cv2.copyMakeBorder(rgb, 0, 0, 0, 128, cv2.BORDER_CONSTANT, value=(32, 48, 64)),
    "portrait": lambda rgb: cv2.copyMakeBorder(rgb, 100, 366, 0, 0, cv2.BORDER_CONSTANT, value=0),
}


@pytest.fixture(scope="module")
def summaries(tmp_path_factory, cataractai):
    directory = tmp_path_factory.mktemp("layouts")
    sample = VideoReader(get_resource_path("Sample", "video.mp4"))
    frames = [frame for frame in sample.read_frames(SIZE) if frame.index % 5 == 0]
    for name, compose in LAYOUTS.items():
        with VideoWriter(directory / f"{name}.mp4", compose(frames[0].rgb).shape[1::-1], None, crf=14) as writer:
            for frame in frames:
                writer.write(compose(frame.rgb), frame.time)
    result = cataractai("analyze", *directory.glob("*.mp4"), "--out", directory / "results")
    assert result.returncode == 0, result.stderr
    return {name: json.loads((directory / "results" / name / "trial.json").read_bytes()) for name in LAYOUTS}


@pytest.mark.parametrize("layout", list(LAYOUTS)[1:])
def test_a_layout_gives_the_results_of_the_base_video(layout, summaries):
    base = summaries["base"]
    summary = summaries[layout]
    for metric in ("eye_path_mm", "decentration_mm", "max_decentration_mm"):
        assert base["metrics"][metric] > 0
        assert summary["metrics"][metric] == pytest.approx(base["metrics"][metric], rel=0.03)
    assert base["errors"]
    assert [error["name"] for error in summary["errors"]] == [error["name"] for error in base["errors"]]
    for kind in ("strengths", "practise"):
        assert [point["text"] for point in summary["feedback"][kind]] == [
            point["text"] for point in base["feedback"][kind]
        ]
    (note,) = set(summary["notes"]) - set(base["notes"])
    assert ("stereo pair" in note) == (layout in ("stereo", "squeezed"))
